"""Reads YAML in bounded time and memory, from libyaml's events.

PyYAML's loader keeps a node and two marks for every value of a document, which makes a dump of a cluster
eight times as large as its JSON and twenty times as slow. Nor has it a limit on what aliases stand for.
"""

from collections.abc import Iterator
from typing import Any, BinaryIO

import yaml
from yaml import (
    AliasEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

# Aliases may stand for this many values, and one more for each character so far. That is room for
# 5,000 nodes made from one template, and is read in about a second.
MOST_REPEATED = 1_000_000
# Text also counts as one value for each this many characters, which take about as much memory.
_CHARACTERS_A_VALUE = 64
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_MERGE = "<<"


def check_yaml(text: str | BinaryIO) -> None:
    """Raises `yaml.YAMLError` for what would be ruinous to load."""
    for _ in read_yaml(text):
        pass


def read_yaml(text: str | BinaryIO, *, items_first: bool = False) -> Iterator[Any]:
    """Each document. Scalars stay as they were typed, since `50.000` and `50.0` are different annotations.

    With `items_first`, a List's objects come one by one as they end, and then the List without them.
    """
    count = repeated = 0
    # What each anchor names and the count of values in it, or None until it ends.
    anchors: dict[str, tuple[Any, int] | None] = {}
    # Of the innermost list or mapping that has not ended. A mapping has its keys and values by turns.
    values: list[Any] = []
    # For each that has not ended: its first event, and `count` and `values` as they were before it.
    unfinished: list[tuple[Any, int, list[Any]]] = []
    event: Any
    for event in iter(yaml.CSafeLoader(text).get_event, None):
        if (kind := type(event)) is ScalarEvent:
            value: Any = event.value
            values.append(None if value in _NULLS and event.implicit[0] else value)
            if event.anchor:
                anchors[event.anchor] = values[-1], _size(event, event)
        elif kind is MappingStartEvent or kind is SequenceStartEvent:
            unfinished.append((event, count, values))
            values = []
            if event.anchor:
                anchors[event.anchor] = None
        elif kind is MappingEndEvent or kind is SequenceEndEvent:
            count += len(values)
            start, before, outer = unfinished.pop()
            value, values = _mapping(values, start) if kind is MappingEndEvent else values, outer
            if start.anchor:
                anchors[start.anchor] = value, count - before + _size(start, event)
            if items_first and not values and len(unfinished) == 2 and _is_item(value, unfinished):
                yield value
            else:
                values.append(value)
        elif kind is AliasEvent:
            if (named := anchors.get(event.anchor)) is None:
                fault = "is inside what it names" if event.anchor in anchors else "names nothing"
                raise _error(event, f"the alias *{event.anchor} {fault}")
            count, repeated = count + named[1], repeated + named[1]
            if repeated > MOST_REPEATED + event.start_mark.index:
                raise _error(event, f"its aliases repeat over {MOST_REPEATED:,} values; use fewer")
            values.append(named[0])
        elif values:
            anchors.clear()
            yield values.pop()


def _size(first: Any, last: Any) -> int:
    return int(1 + (last.end_mark.index - first.start_mark.index) // _CHARACTERS_A_VALUE)


def _mapping(values: list[Any], start: Any) -> dict[Any, Any]:
    try:
        by_turns = iter(values)
        mapping = {key: next(by_turns) for key in by_turns}
    except TypeError:
        raise _error(start, "a key is a list or a mapping; is this a template not yet filled in?") from None
    if _MERGE not in mapping:
        return mapping
    merged: dict[Any, Any] = {}
    for value in (value for key, value in zip(values[::2], values[1::2], strict=True) if key == _MERGE):
        for other in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(other, dict):
                raise _error(start, f"{_MERGE} merges only mappings")
            merged |= other
    del mapping[_MERGE]
    return merged | mapping


def _is_item(value: Any, unfinished: list[tuple[Any, int, list[Any]]]) -> bool:
    """kubectl writes a List's `kind` after its items, so each must tell its own."""
    start, _, top = unfinished[1]
    is_in_items = top[-1:] == ["items"] and isinstance(start, SequenceStartEvent) and not start.anchor
    is_list = "kind" not in top[:-1] or str(top[top.index("kind") + 1]).endswith("List")
    return is_in_items and is_list and isinstance(value, dict) and bool(value.get("kind"))


def _error(event: Any, message: str) -> yaml.YAMLError:
    return yaml.YAMLError(f"line {event.start_mark.line + 1}: {message}.")
