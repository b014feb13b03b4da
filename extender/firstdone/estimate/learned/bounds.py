"""Keeps the table within a ConfigMap's 1 MiB, so that what is lost is what matters least."""

import heapq
from collections.abc import Callable, Iterable
from typing import TypeVar

import msgspec

from firstdone.formats.speeds import Entry, Series, Table
from firstdone.workload.description import DIGEST_MARK

T = TypeVar("T", Entry, Series)

MOST_ENTRY_BYTES = 700_000
# A job that has run once has room of its own, so that no number of them pushes out one that repeats.
MOST_SERIES_BYTES, MOST_ONE_OFF_BYTES = 180_000, 60_000
# Pods are listed again within minutes of ending, or else are older than all of these.
MOST_COUNTED = 2000
MOST_RECENT = 500


def bounded(table: Table) -> Table:
    counted, until = dict(table.counted), table.counted_until
    for mark in heapq.nsmallest(len(counted) - MOST_COUNTED, counted, key=counted.__getitem__):
        until = max(until, counted.pop(mark))
    repeated = _trimmed((each for each in table.series if each.jobs > 1), MOST_SERIES_BYTES)
    # One with a name of its own, or a CronJob's, is meant to come again.
    once = _trimmed(
        (each for each in table.series if each.jobs <= 1),
        MOST_ONE_OFF_BYTES,
        is_dear=lambda each: DIGEST_MARK not in each.key.name,
    )
    return Table(
        entries=_trimmed(table.entries, MOST_ENTRY_BYTES),
        series=(*repeated, *once),
        counted=counted,
        counted_until=until,
        recent=table.recent[-MOST_RECENT:],
    )


def _trimmed(
    source: Iterable[T], room: int, is_dear: Callable[[T], bool] = lambda each: True
) -> tuple[T, ...]:
    """The namespace that takes the most room loses its stalest item, so none can crowd out a smaller one."""
    items = tuple(source)
    excess = len(msgspec.json.encode(items)) - room
    if excess <= 0:
        return items
    # An item's depth is the room taken by it and by the dearer or fresher items of its namespace.
    taken: dict[str, int] = {}
    depths = []
    for *_, index in sorted(
        ((is_dear(each), each.updated, index) for index, each in enumerate(items)), reverse=True
    ):
        namespace, size = items[index].namespace, len(msgspec.json.encode(items[index])) + 1
        taken[namespace] = taken.get(namespace, 0) + size
        depths.append((taken[namespace], index, size))
    dropped = set()
    for _, index, size in sorted(depths, reverse=True):
        if excess <= 0:
            break
        dropped.add(index)
        excess -= size
    return tuple(each for index, each in enumerate(items) if index not in dropped)
