"""Keeps the table within a ConfigMap's 1 MiB, so that what is lost is what matters least."""

import heapq
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from firstdone.estimate.learned.lengths import MOST_GROUPS, MOST_NAMESPACES
from firstdone.formats.speeds import Entry, Series, Table
from firstdone.workload.description import DIGEST_MARK

T = TypeVar("T", Entry, Series)

# Entries have what the rest leaves of this.
MOST_BYTES = 1_000_000
# A job that has run once has room of its own, so that no number of them pushes out one that repeats.
MOST_SERIES_BYTES, MOST_ONE_OFF_BYTES = 180_000, 60_000
# A namespace with more than this much of a room that is full makes room from its own.
OWN_SHARE = 0.1
# Pods are listed again within minutes of ending, or else are older than all of these.
MOST_COUNTED = 2000
MOST_RECENT = 500


def bounded(table: Table) -> Table:
    counted, until = dict(table.counted), table.counted_until
    for mark in heapq.nsmallest(len(counted) - MOST_COUNTED, counted, key=counted.__getitem__):
        until = max(until, counted.pop(mark))
    repeated = _trimmed((each for each in table.series if each.jobs > 1), MOST_SERIES_BYTES)
    # One with a name of its own, or a CronJob's, is meant to come again, and does not give way to the rest.
    once = _trimmed(
        (each for each in table.series if each.jobs <= 1),
        MOST_ONE_OFF_BYTES,
        owner=lambda each: (each.namespace, DIGEST_MARK in each.key.name),
    )
    rest = replace(
        table,
        entries=(),
        series=(*repeated, *once),
        samples=table.samples[-MOST_GROUPS:],
        teams=table.teams[-MOST_NAMESPACES:],
        counted=counted,
        counted_until=until,
        recent=table.recent[-MOST_RECENT:],
    )
    return replace(rest, entries=_trimmed(table.entries, MOST_BYTES - _size(rest)))


def _trimmed(
    source: Iterable[T], room: int, owner: Callable[[T], Hashable] = lambda each: each.namespace
) -> tuple[T, ...]:
    """The stalest go: first from the owner that is furthest over its share, and then from any."""
    items = tuple(source)
    if (excess := _size(items) - room) <= 0:
        return items
    taken, order = Counter[Hashable](), []
    for age, index in enumerate(sorted(range(len(items)), key=lambda at: (-items[at].updated, -at))):
        fresher, size = taken[owner(items[index])], _size(items[index]) + 1
        taken[owner(items[index])] += size
        order.append((max(fresher, room * OWN_SHARE), age, index, size))
    dropped = set()
    for *_, index, size in sorted(order, reverse=True):
        if excess <= 0:
            break
        dropped.add(index)
        excess -= size
    return tuple(each for index, each in enumerate(items) if index not in dropped)


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))
