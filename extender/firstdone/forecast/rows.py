"""Each GPU pod's state, node, start and finish, with the reason in words."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from enum import StrEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from firstdone.cache.occupant import Occupant, is_server
from firstdone.cache.progress import Expected
from firstdone.estimate.learned.lengths import Length, Rung
from firstdone.forecast.forecast import Forecast
from firstdone.forecast.idle import Idle, Vacancies
from firstdone.forecast.ranges import Ranges
from firstdone.kube.units import counted, duration
from firstdone.scheduler.candidates import run_seconds
from firstdone.scheduler.holds import has_victim, why_unplanned
from firstdone.scheduler.order import Order
from firstdone.scheduler.play import Placement
from firstdone.scheduler.pods import Nodes, PendingPod
from firstdone.scheduler.reasons import Cause
from firstdone.scheduler.settings import Mode
from firstdone.workload.pod import Pod

_GUESSES = {
    Rung.FAMILY: "its family (same image and program)",
    Rung.NAMESPACE: "its namespace's recent jobs",
    Rung.CLUSTER: "the cluster's recent jobs",
}
_BY_DEADLINE = "it ends by its deadline at the latest"


class PodState(StrEnum):
    """Where a pod stands: its `state` in `firstdone queue`."""

    RUNNING = "running"
    # It is bound and its containers have yet to start, or it has a free GPU and is about to be bound.
    STARTING = "starting"
    HELD = "held"
    QUEUED = "queued"
    UNPLANNED = "unplanned"
    STUCK = "stuck"


class GangSummary(NamedTuple):
    """What the rows of a gang's members have in common."""

    name: str
    pods: int
    nodes: tuple[str, ...]


class ForecastRow(NamedTuple):
    """One pod in a forecast. Seconds count from now, and are None if unknown."""

    pod: Pod
    state: PodState
    node: str | None = None
    start: float | None = None
    finish: float | None = None
    reason: str = ""
    # The soonest and the latest, of a moment that is yet to come.
    start_range: tuple[float, float] | None = None
    finish_range: tuple[float, float] | None = None
    # From 1, among the jobs that wait for its kind of GPU.
    place: int | None = None
    gang: GangSummary | None = None
    # What its own progress says, for a running pod.
    progress: Expected | None = None
    # Since its forecast was made, if it has one.
    age: float | None = 0.0


class Timetable(NamedTuple):
    """All that `firstdone queue` says."""

    # Each in the order of their starts.
    bound: list[ForecastRow]
    pending: list[ForecastRow]
    idle: list[Idle]


def timetable_of(forecast: Forecast, *, preparing: Collection[str] = (), private: bool = False) -> Timetable:
    """`preparing` are the uids of the bound pods whose phase is still Pending.

    With `private`, no pod's reason names a pod of another namespace.
    """
    vacancies, ranges = Vacancies(forecast), Ranges(forecast)
    bound = [_bound_row(forecast, ranges, each, preparing) for each in forecast.occupants]
    rows = _with_gangs([*bound, *_Waits(forecast, vacancies, ranges, private).rows()], forecast.gangs)
    return Timetable(in_order(rows[: len(bound)]), in_order(rows[len(bound) :]), sorted(vacancies.idle()))


def guessed_from(length: Length) -> str:
    return f"guessed from {_GUESSES[length.rung]}"


def in_order(rows: list[ForecastRow]) -> list[ForecastRow]:
    def key(row: ForecastRow) -> tuple[object, ...]:
        turn = row.place or math.inf, row.state is PodState.STUCK
        return row.start is None, row.start, *turn, row.pod.created, row.pod.name

    return sorted(rows, key=key)


def _bound_row(
    forecast: Forecast, ranges: Ranges, occupant: Occupant, preparing: Collection[str]
) -> ForecastRow:
    pod, now, row = occupant.pod, forecast.now, forecast.rows.get(occupant.node)
    state = PodState.STARTING if pod.uid in preparing or not pod.node else PodState.RUNNING
    found = ForecastRow(pod, state, occupant.node, occupant.since - now, progress=occupant.progress)
    if row is None or not forecast.snapshot.usage.ready[row]:
        return found._replace(reason="its node is not Ready")
    reason = _why_it_ends_then(forecast, occupant)
    if pod.uid not in forecast.ends:
        return found._replace(reason=reason)
    left = forecast.ends[pod.uid] - now
    return found._replace(reason=reason, finish=left, finish_range=ranges.ends[pod.uid].around(left))


def _why_it_ends_then(forecast: Forecast, occupant: Occupant) -> str:
    pod, length = occupant.pod, forecast.snapshot.usage.lengths.of(occupant.kind)
    total = math.inf if length.rung is Rung.NONE else occupant.seconds * length.factor
    if occupant.stall:
        return f"going nowhere: {occupant.stall.text}"
    if occupant.progress and occupant.progress.stopped:
        return "its progress has stopped"
    if pod.uid not in forecast.ends:
        return _why_endless(pod)
    if pod.deleted_by:
        return "it is being deleted"
    if occupant.ends_by < (occupant.progress.end if occupant.progress else occupant.start + total):
        return _BY_DEADLINE
    if occupant.progress:
        return "by its progress"
    if length.rung in _GUESSES:
        return guessed_from(length)
    is_late = forecast.now > occupant.start + total
    return f"{'past its estimate of' if is_late else 'estimated at'} {duration(total)}"


def _why_endless(pod: Pod) -> str:
    return "it is not expected to end" if is_server(pod) else "its length is unknown"


def _with_gangs(rows: list[ForecastRow], gangs: Collection[str]) -> list[ForecastRow]:
    members = defaultdict[str, list[int]](list)
    for index, row in enumerate(rows):
        if row.pod.gang and row.pod.gang.key in gangs:
            members[row.pod.gang.key].append(index)
    for indexes in members.values():
        mark = rows[indexes[0]].pod.gang
        assert mark
        nodes = sorted({node for index in indexes if (node := rows[index].node)})
        summary = GangSummary(mark.name, len(indexes), tuple(nodes))
        for index in indexes:
            rows[index] = rows[index]._replace(gang=summary)
    return rows


class _Blocker(NamedTuple):
    """A pod that has GPUs of a node, or will from its `start`, and whose end nothing tells."""

    pod: Pod
    row: int
    start: float
    # What keeps it from getting on, if anything does.
    trouble: str | None = None


class _Waits:
    """Words each pending pod's wait. What like pods have in common is worked out once."""

    def __init__(self, forecast: Forecast, vacancies: Vacancies, ranges: Ranges, private: bool) -> None:
        self._forecast, self._snapshot = forecast, forecast.snapshot
        self._vacancies, self._ranges, self._private = vacancies, ranges, private
        self._blockers = sorted(self._all_blockers(), key=lambda each: is_server(each.pod))
        self._blocker = cache(self._find_blocker)
        self._places = self._number_the_queue()

    def rows(self) -> Iterator[ForecastRow]:
        forecast = self._forecast
        for uid, pod in forecast.pods.items():
            if (entry := forecast.entries.get(uid)) is None:
                node = pod.ask.node if pod.ask else None
                yield ForecastRow(pod, PodState.UNPLANNED, node, reason=forecast.why_absent(pod))
            elif (placed := forecast.placements.get(entry.key)) and uid in entry.uids[: entry.size]:
                yield self._explained(entry, self._timed(pod, placed), list(self._reasons(pod, placed)))
            elif stuck := self._why_stuck(pod, entry):
                yield ForecastRow(pod, PodState.STUCK, reason=stuck)
            else:
                row = ForecastRow(pod, PodState.QUEUED, place=self._places.get(entry.key))
                yield self._explained(entry, row, [f"start unknown: {self._why_unknown(pod, entry)}"])

    def _number_the_queue(self) -> dict[str, int]:
        """By their starts, and then those with none as they stand now."""
        forecast, lines = self._forecast, defaultdict[str, list[str]](list)
        for key, placed in forecast.placements.items():
            if placed.start > forecast.now:
                lines[placed.pod.resource].append(key)
        untimed = defaultdict[str, list[PendingPod]](list)
        for key, entry in self._snapshot.pending.items():
            if key not in forecast.placements and entry.reach:
                untimed[entry.resource].append(entry)
        for resource, pods in untimed.items():
            lines[resource] += [pods[at].key for at in Order(self._snapshot, pods, forecast.now).sequence]
        return {key: place for line in lines.values() for place, key in enumerate(line, 1)}

    def _why_stuck(self, pod: Pod, entry: PendingPod) -> str | None:
        """Another scheduler may know of resources that no node lists, as HAMi's does."""
        offered = self._snapshot.usage.offered
        if not entry.ours and any("/" in name and not offered(name).any() for name, _ in entry.requests):
            return None
        return self._forecast.why_stuck(pod, entry)

    def _is_held(self, entry: PendingPod) -> bool:
        return entry.planned and self._vacancies.has_any_for(entry)

    def _timed(self, pod: Pod, placed: Placement) -> ForecastRow:
        entry, now, ranges = placed.pod, self._forecast.now, self._ranges
        start, finish = placed.start - now, placed.end - now if placed.end < math.inf else None
        waiting = PodState.HELD if self._is_held(entry) else PodState.QUEUED
        return ForecastRow(
            pod,
            waiting if start else PodState.STARTING,
            self._forecast.names[placed.rows[entry.uids.index(pod.uid)]],
            start,
            finish,
            start_range=ranges.starts[entry.key].around(start),
            finish_range=None if finish is None else ranges.ends[entry.key].around(finish),
            place=self._places.get(entry.key),
        )

    def _reasons(self, pod: Pod, placed: Placement) -> Iterator[str]:
        entry, waits = placed.pod, placed.start > self._forecast.now
        if not waits:
            yield "a GPU is free for it"
        elif self._is_held(entry):
            yield self._why_held(placed)
        else:
            yield f"no node has {'a GPU' if pod.gpus == 1 else counted(pod.gpus, 'GPU')} free for it"
        # One that is itself behind this pod is not in its way.
        other = self._blocker(entry.resource, entry.reach) if waits else None
        if other and not is_server(other.pod) and other.start < placed.start:
            node = self._forecast.names[other.row]
            yield f"{self._name(other.pod, to=pod)}, of unknown length, may leave {node} sooner"
        if not placed.timed:
            yield _BY_DEADLINE if placed.end < math.inf else _why_endless(pod)
        elif (length := self._snapshot.length(entry)).rung in _GUESSES:
            yield f"its length is {guessed_from(length)}"
        if self._snapshot.settings.mode is Mode.SHADOW:
            yield "Kubernetes may choose another node"

    def _why_unknown(self, pod: Pod, entry: PendingPod) -> str:
        if not entry.reach:
            return "it asks for a resource that only its scheduler knows"
        if (other := self._blocker(entry.resource, entry.reach)) is None:
            return "no Ready node is expected to have room for it"
        behind = f"it is behind {self._name(other.pod, to=pod)} on {self._forecast.names[other.row]}"
        if other.trouble:
            particulars = "" if self._is_hidden(other.pod, pod) else f": {other.trouble}"
            return f"{behind}, which is going nowhere{particulars}"
        return f"{behind}, which is {'not expected to end' if is_server(other.pod) else 'of unknown length'}"

    def _explained(self, entry: PendingPod, row: ForecastRow, reasons: list[str]) -> ForecastRow:
        if row.start != 0 and has_victim(self._snapshot, entry):
            reasons.append("it may evict a pod of lower priority, and start sooner")
        unplanned = why_unplanned(self._snapshot, entry, self._forecast.now)
        if not entry.ours:
            reasons.insert(0, f"it goes to {row.pod.scheduler}")
        # Nobody need annotate, so a lack of annotations is not held against a pod.
        elif unplanned and not (entry.planned and unplanned.cause is Cause.NO_ANNOTATIONS):
            reasons.append(unplanned.text)
        state = PodState.UNPLANNED if unplanned or not entry.ours else row.state
        return row._replace(state=state, reason="; ".join(dict.fromkeys(reasons)))

    def _why_held(self, placed: Placement) -> str:
        entry, names, now = placed.pod, self._forecast.names, self._forecast.now
        if now < entry.complete_at:
            return "it waits for the rest of its gang to be made"
        if entry.size > 1:
            return "it waits to start with the rest of its gang"
        seconds = np.where(self._vacancies.open_to(entry), run_seconds(self._snapshot, entry, now), np.inf)
        if seconds[row := int(seconds.argmin())] <= placed.end - now:
            return f"{names[row]} is kept for a pod that is ahead in the plan"
        return f"{names[row]} is free, but would take {duration(seconds[row])}"

    def _is_hidden(self, other: Pod, reader: Pod) -> bool:
        return self._private and other.namespace != reader.namespace

    def _name(self, other: Pod, *, to: Pod) -> str:
        return "another team's pod" if self._is_hidden(other, to) else other.name

    def _all_blockers(self) -> Iterator[_Blocker]:
        forecast = self._forecast
        for each in forecast.occupants:
            if each.pod.gpus and each.pod.uid not in forecast.ends and each.node in forecast.rows:
                stopped = "its progress has stopped" if each.progress else None
                trouble = each.stall.text if each.stall else stopped
                yield _Blocker(each.pod, forecast.rows[each.node], -math.inf, trouble)
        for placed in (each for each in forecast.placements.values() if each.end == math.inf):
            for uid, row in zip(placed.pod.uids, placed.rows, strict=False):
                if pod := forecast.pods.get(uid):
                    yield _Blocker(pod, row, placed.start)

    def _find_blocker(self, resource: str, reach: Nodes) -> _Blocker | None:
        suited = self._snapshot.nodes(reach)
        blockers = (each for each in self._blockers if each.pod.gpu_resource == resource)
        return next((each for each in blockers if suited[each.row]), None)
