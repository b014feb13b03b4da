"""Puts each pod's forecast in an Event, within a fixed budget of writes.

Nothing is written on the pod itself, since any change to a pending pod makes kube-scheduler try it again.
"""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import msgspec

from firstdone.cache.cache import Cache
from firstdone.cache.occupant import Occupant
from firstdone.cluster.writer import Write, standing_event
from firstdone.forecast.forecast import Forecast
from firstdone.forecast.notice import REASON, Notice, When
from firstdone.forecast.rows import ForecastRow, PodState, Timetable
from firstdone.formats.history import FirstForecast
from firstdone.kube import keys
from firstdone.kube.units import duration
from firstdone.scheduler.capacity import LATE_SHARE
from firstdone.workload.pod import Pod

# Half go to the front of the queue. The rest go to the pods that have gone longest without, so that a front
# that never settles leaves room to renew the Events of 5,000 others.
WRITES_A_SECOND = 6
# The API server drops an Event an hour after its last write, by default.
RENEW_S = 2400.0
# A pod is not late while its kubelet has yet to say that it has ended.
EXITING_S = 3.0


class _Told(NamedTuple):
    """A pod's Event as it stands."""

    notice: Notice
    first: float
    last: float
    writes: int


class Changes(NamedTuple):
    """What one forecast leaves to be written."""

    # Both have the same pods: the front of the queue first, and those longest untold first.
    by_place: deque[tuple[Pod, Notice]]
    by_age: deque[tuple[Pod, Notice]]
    late: deque[Occupant]


class ForecastWriter:
    """`changes` runs in the forecast's thread, and the rest on the event loop."""

    def __init__(self, cache: Cache, *, keep_first: Callable[[str, FirstForecast], None]) -> None:
        self._cache, self._keep_first = cache, keep_first
        self._told: dict[str, _Told] = {}
        self._told_late: set[str] = set()
        self._due = Changes(deque(), deque(), deque())

    def changes(self, forecast: Forecast, timetable: Timetable) -> Changes:
        by_end = sorted(timetable.bound, key=lambda row: (row.finish is None, row.finish))
        rows = filter(None, chain.from_iterable(zip_longest(timetable.pending, by_end)))
        notices = ((row.pod, Notice.of(row, forecast.now)) for row in rows if self._is_told(forecast, row))
        due = [(pod, notice) for pod, notice in notices if self._is_due(pod, notice)]
        by_age = sorted(due, key=lambda each: self._last_told(each[0]))
        ours = (each for each in forecast.occupants if each.pod.uid in forecast.ours)
        late = (each for each in ours if _has_overrun(each, forecast.now))
        return Changes(deque(due), deque(by_age), deque(late))

    def take(self, changes: Changes) -> None:
        self._due = changes
        self._told = {uid: told for uid, told in self._told.items() if self._cache.pod(uid)}
        self._told_late &= self._cache.occupants.keys()
        for pod, notice in changes.by_place:
            if notice.start:
                self._keep_first(pod.uid, first_forecast(notice.made, notice.start, notice.end))

    def next_writes(self, now: float) -> list[Write]:
        """Those of one second."""
        by_place, by_age, late = self._due
        oldest = chain(self._overruns(late, now), self._rewrites(by_age, now))
        writes = list(islice(self._rewrites(by_place, now), WRITES_A_SECOND // 2))
        return [*writes, *islice(oldest, WRITES_A_SECOND - len(writes))]

    def _is_told(self, forecast: Forecast, row: ForecastRow) -> bool:
        """A pod that is about to be bound hears once it is, and one that will not end has nothing to hear."""
        if row.pod.uid not in forecast.ours:
            return False
        if row.pod.node:
            return row.finish is not None or bool(row.progress) or row.pod.uid in self._told
        return row.state is not PodState.STARTING and row.start != 0

    def _last_told(self, pod: Pod) -> float:
        told = self._told.get(pod.uid)
        return told.last if told else pod.created - RENEW_S

    def _is_due(self, pod: Pod, notice: Notice) -> bool:
        told = self._told.get(pod.uid)
        return told is None or notice.made - told.last > RENEW_S or notice.is_news_after(told.notice)

    def _rewrites(self, due: deque[tuple[Pod, Notice]], now: float) -> Iterator[Write]:
        while due:
            pod, notice = due.popleft()
            current = self._cache.pod(pod.uid)
            if current is None or current.node != pod.node or not self._is_due(pod, notice):
                continue
            old = self._told.get(pod.uid) or _Told(notice, now, now, 0)
            told = self._told[pod.uid] = _Told(notice, old.first, now, old.writes + 1)
            yield standing_event(
                pod,
                reason=REASON,
                message=notice.words(now),
                now=now,
                since=told.first,
                count=told.writes,
                annotations={keys.FORECAST: msgspec.json.encode(notice).decode()},
            )

    def _overruns(self, late: deque[Occupant], now: float) -> Iterator[Write]:
        while late:
            pod, node, _, _, timing, *_ = late.popleft()
            if timing and pod.uid in self._cache.occupants and pod.uid not in self._told_late:
                self._told_late.add(pod.uid)
                said = duration(timing.total - timing.pull)
                message = f"It has run past its {keys.PREFIX}duration, which comes to {said} on {node}."
                yield standing_event(pod, reason="Overrun", message=message, now=now, warning=True)


def first_forecast(made: float, start: When, end: When | None) -> FirstForecast:
    """Rounded down, as Kubernetes' own times are."""
    first = FirstForecast(
        made=int(made), start=int(start.at), start_low=int(start.low), start_high=int(start.high)
    )
    if end is None:
        return first
    return msgspec.structs.replace(first, end=int(end.at), end_low=int(end.low), end_high=int(end.high))


def _has_overrun(occupant: Occupant, now: float) -> bool:
    pod, timing = occupant.pod, occupant.timing
    if not (timing and pod.described and pod.described.duration) or occupant.stall or pod.deleted_by:
        return False
    return now > occupant.start + timing.total * (1 + LATE_SHARE) + EXITING_S
