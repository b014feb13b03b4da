"""Refuses YAML whose aliases stand for far more than was written. PyYAML has no limit of its own."""

from typing import Any, BinaryIO

import yaml

# Aliases may stand for this many values, and one more for each character so far. That is room for
# 5,000 nodes made from one template, and is read in about a second.
MOST_REPEATED = 1_000_000
# A long string counts as one value for each this many characters, which take about as much memory.
_CHARACTERS_A_VALUE = 64


def check_yaml(text: str | BinaryIO) -> None:
    """Raises `yaml.YAMLError`. Counts as the text is parsed, so nothing is built."""
    values = repeated = 0
    # The values under each anchor, or None until it ends.
    sizes: dict[str | None, int | None] = {}
    # The lists and mappings that have not ended: the anchor of each, and the values before it.
    unfinished: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = size = 1 + len(event.value) // _CHARACTERS_A_VALUE
            values += size
        elif isinstance(event, yaml.CollectionStartEvent):
            unfinished.append((event.anchor, values))
            sizes[event.anchor], values = None, values + 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unfinished.pop()
            sizes[anchor] = values - before
        elif isinstance(event, yaml.AliasEvent):
            mark: Any = event.start_mark
            line = f"line {mark.line + 1}"
            if (named := sizes.get(event.anchor, 0)) is None:
                raise yaml.YAMLError(f"{line}: the alias *{event.anchor} is inside what it names.")
            values, repeated = values + named, repeated + named
            if repeated > MOST_REPEATED + mark.index:
                raise yaml.YAMLError(f"{line}: its aliases repeat over {MOST_REPEATED:,} values; use fewer.")
