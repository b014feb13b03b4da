"""Where each value of a YAML text stands in it. A loaded document no longer knows."""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from firstdone.cluster.files import is_json, yaml_documents


@dataclass
class Span:
    """One value as it was written: a scalar, an alias, a list or a mapping."""

    start: int
    # After its last character. What follows a block, such as a comment, is not part of it.
    end: int
    column: int
    is_alias: bool = False
    is_mapping: bool = False
    # Written with braces or brackets, as JSON is.
    is_flow: bool = False
    # A scalar of several lines after `|` or `>`, which ends with its last line.
    is_block_scalar: bool = False
    text: str = ""
    # Of a mapping, its keys and values by turns.
    inner: list["Span"] = field(default_factory=list)

    @property
    def keys(self) -> list["Span"]:
        return self.inner[::2]

    @property
    def values(self) -> list["Span"]:
        return self.inner[1::2]

    @property
    def last(self) -> "Span":
        return self.inner[-1].last if self.inner and not self.is_flow else self


def values_in(text: str) -> list[Any]:
    """One for each document. They are for comparing, and an emoji that JSON has escaped is not kept."""
    return list(yaml_documents(_as_yaml(text)))


def _as_yaml(text: str) -> str:
    """JSON is YAML, but for its escaped surrogates. Every character keeps its place."""
    return re.sub(r"(?<=\\u)[dD](?=[89a-fA-F])", "e", text) if is_json(text) else text


def spans_of(text: str) -> list[Span]:
    """One for each document."""
    unfinished = [Span(0, 0, 0)]
    events: Any = yaml.parse(_as_yaml(text), yaml.CSafeLoader)
    for event in events:
        if isinstance(event, yaml.CollectionEndEvent):
            span, mark = unfinished.pop(), event.end_mark
            span.end = mark.index if mark and span.is_flow else span.inner[-1].end
        elif isinstance(event, yaml.NodeEvent):
            unfinished[-1].inner.append(span := _span(event))
            if isinstance(event, yaml.CollectionStartEvent):
                unfinished.append(span)
    return unfinished[0].inner


def _span(event: Any) -> Span:
    return Span(
        event.start_mark.index,
        event.end_mark.index,
        event.start_mark.column,
        is_alias=isinstance(event, yaml.AliasEvent),
        is_mapping=isinstance(event, yaml.MappingStartEvent),
        is_flow=bool(getattr(event, "flow_style", False)),
        is_block_scalar=getattr(event, "style", None) in ("|", ">"),
        text=getattr(event, "value", ""),
    )
