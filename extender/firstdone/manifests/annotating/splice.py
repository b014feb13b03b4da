"""Changing what a YAML or JSON text says, and leaving every other character of it as it is.

Loading and dumping would not: even a round-trip library evens out indentation, and respells nulls and braces.
"""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from firstdone.cluster.files import is_json
from firstdone.kube.quantities import BadValueError
from firstdone.kube.yaml_limits import read_yaml

# What no version of YAML reads as anything but text.
_PLAIN = re.compile(r"(?!(?:y|n|yes|no|on|off|true|false|null)$)[a-z/][a-z0-9_./@+-]*|[0-9.]+[kMGT]", re.I)
_COMMENT_LINE = re.compile(r"[ \t]*(#.*)?\r?")
# All that they hold is text, so a copy of one means what it meant.
_COPIABLE = ("metadata", "annotations")


@dataclass
class Span:
    """Where a scalar, an alias, a list or a mapping is in the text. A loaded document no longer knows."""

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
    return list(read_yaml(_as_yaml(text)))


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


class _Edit(NamedTuple):
    """Text to put in place of the characters from `start` to `end`."""

    start: int
    end: int
    text: str


def spliced(text: str, wanted: list[Any]) -> str:
    """`wanted` is the text's documents, with keys added and scalars changed."""
    if "\r" in text and "\n" not in text:
        return spliced(text.replace("\r", "\n"), wanted).replace("\n", "\r")
    with suppress(yaml.YAMLError):
        # A change under an anchor reaches its aliases, so they are looked at only afterwards.
        for through_aliases in (False, True):
            if (have := values_in(text)) == wanted:
                return text
            text = _Splicer(text, through_aliases).applied(have, wanted)
        if values_in(text) == wanted:
            return text
    raise BadValueError(
        "a pod template shares a YAML anchor with something that must not change; write it out in full"
    )


class _Splicer:
    """One pass of edits over a text, in the style that the text has."""

    def __init__(self, text: str, through_aliases: bool) -> None:
        self._text, self._through_aliases, self._is_json = text, through_aliases, is_json(text)
        self._newline = "\r\n" if "\r\n" in text else "\n"
        indent = re.search(r"^([ \t]*)[^\s#-].*[:{][ \t\r]*\n\1([ \t]+)[^\s#-]", text, re.MULTILINE)
        self._step = indent[2] if indent else "  "

    def applied(self, have: list[Any], wanted: list[Any]) -> str:
        documents = zip(spans_of(self._text), have, wanted, strict=True)
        edits = [edit for span, old, new in documents for edit in self._edits(span, old, new)]
        pieces, done = [], 0
        # Of two at one place, the inner mapping's was made first.
        for edit in sorted(edits, key=lambda each: each.start):
            pieces += [self._text[done : edit.start], edit.text.replace("\n", self._newline)]
            done = edit.end
        return "".join(pieces) + self._text[done:]

    def _edits(self, span: Span, have: Any, want: Any) -> Iterator[_Edit]:
        if have == want or span.is_alias:
            return
        if not span.is_mapping:
            for item, old, new in zip(span.inner, have, want, strict=False):
                yield from self._edits(item, old, new)
            return
        written = {key.text: (key, value) for key, value in zip(span.keys, span.values, strict=True)}
        added = {}
        for name, new in want.items():
            if have.get(name) == new:
                continue
            if name in written:
                yield from self._changed(span, *written[name], have[name], new)
            elif name not in have or (self._through_aliases and _is_copiable(name, new)):
                # If it has the key all the same, that came by `<<`.
                added[name] = new
        yield from self._additions(span, added)

    def _changed(self, parent: Span, key: Span, value: Span, old: Any, new: Any) -> Iterator[_Edit]:
        if value.is_alias and isinstance(old, dict):
            own = {name: each for name, each in new.items() if old.get(name) != each}
            alias = self._text[value.start : value.end]
            if not self._through_aliases:
                return
            if old.keys() <= new.keys() and all(_is_copiable(*each) for each in own.items()):
                yield self._replaced(parent, key, value, {_Verbatim("<<"): _Verbatim(alias)} | own)
            elif key.text in _COPIABLE:
                yield self._replaced(parent, key, value, new)
        elif old and isinstance(old, dict | list):
            yield from self._edits(value, old, new)
        else:
            yield self._replaced(parent, key, value, new)

    def _replaced(self, parent: Span, key: Span, value: Span, new: Any) -> _Edit:
        if parent.is_flow or not isinstance(new, dict) or not new:
            gap = " " if value.start == value.end else ""
            ending = "\n" if value.is_block_scalar else ""
            return _Edit(value.start, value.end, gap + self._flow(new, self._margin(parent)) + ending)
        # A comment after the old value stays on the key's line.
        end = self._line_end(value.end)
        rest = self._text[value.end : end]
        return _Edit(key.end, end, ":" + rest + self._block(new, " " * key.column + self._step))

    def _additions(self, span: Span, added: dict[str, Any]) -> Iterator[_Edit]:
        names = [key.text for key in span.keys]
        for name, value in added.items():
            # Where people write them: `metadata` before `spec`, and the scheduler above the long lists.
            if name == "metadata":
                place = names.index("spec") if "spec" in names else 1
            else:
                place = 0 if name == "schedulerName" else len(names)
            yield (
                self._in_flow(span, name, value)
                if span.is_flow
                else self._in_block(span, place, {name: value})
            )

    def _in_flow(self, span: Span, name: str, value: Any) -> _Edit:
        margin, end = self._margin(span), span.inner[-1].end
        gap = " " if margin is None else "\n" + margin
        return _Edit(end, end, f",{gap}{self._flow(name)}: {self._flow(value, margin)}")

    def _in_block(self, span: Span, place: int, entry: dict[str, Any]) -> _Edit:
        first = span.keys[0]
        lines = self._block(entry, " " * first.column)
        before = span.values[max(place, 1) - 1].last
        if before.is_block_scalar and self._text[before.end - 1] != "\n":
            # The file ends in it, and a line's end would become part of it.
            place = 0
        end = first.start - first.column - 1
        # A list's item begins on the line of its dash, and has no line above of its own.
        if place == 0 and end > 0 and not self._text[end : first.start].strip():
            # A comment stays with the key under it.
            while (
                _COMMENT_LINE.fullmatch(self._text, (start := self._text.rfind("\n", 0, end) + 1), end)
                and start
            ):
                end = start - 1
            end = self._line_end(start)
        else:
            end = self._line_end(before.end - before.is_block_scalar * len(self._newline))
        return _Edit(end, end, lines)

    def _line_end(self, position: int) -> int:
        end = re.compile(r"\r?\n|\Z").search(self._text, position)
        return end.start() if end else position

    def _margin(self, span: Span) -> str | None:
        """What stands before the keys of a mapping in braces, if they have a line each."""
        last = span.keys[-1]
        margin = self._text[last.start - last.column : last.start]
        return margin if span.is_flow and not margin.strip() else None

    def _block(self, entries: dict[str, Any], margin: str) -> str:
        """Each line begins with the end of the line before."""
        return "".join(
            f"\n{margin}{self._flow(name)}:"
            + (
                self._block(value, margin + self._step)
                if value and isinstance(value, dict)
                else f" {self._flow(value)}"
            )
            for name, value in entries.items()
        )

    def _flow(self, value: Any, margin: str | None = None) -> str:
        if isinstance(value, _Verbatim):
            return value
        if self._is_json or not isinstance(value, str | dict):
            text = json.dumps(value, ensure_ascii=False, indent=None if margin is None else self._step)
            return text.replace("\n", f"\n{margin}")
        if isinstance(value, dict):
            return (
                "{"
                + ", ".join(f"{self._flow(name)}: {self._flow(each)}" for name, each in value.items())
                + "}"
            )
        if _PLAIN.fullmatch(value):
            return value
        quote = "'" if '"' in value and value.isprintable() else '"'
        return yaml.dump(value, default_style=quote, width=math.inf, allow_unicode=True).rstrip("\n")


class _Verbatim(str):
    """YAML that is written as it is."""


def _is_copiable(name: str, value: Any) -> bool:
    return name in _COPIABLE or isinstance(value, str)
