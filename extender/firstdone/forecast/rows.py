"""Each GPU pod's state, node, start and finish, with the reason in words."""

import math
from collections.abc import Collection, Iterator
from enum import StrEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from firstdone.cache.occupant import Occupant, is_server
from firstdone.estimate.learned.lengths import Length, Rung
from firstdone.forecast.forecast import Forecast
from firstdone.forecast.idle import Idle, Vacancies
from firstdone.kube.units import duration
from firstdone.scheduler.candidates import run_seconds
from firstdone.scheduler.holds import has_victim, why_unplanned
from firstdone.scheduler.play import Placement
from firstdone.scheduler.pods import Nodes, PendingPod
from firstdone.scheduler.settings import Mode
from firstdone.workload.pod import Pod

_GUESSES = {
    Rung.FAMILY: "its family, the jobs with its image and program",
    Rung.NAMESPACE: "its namespace's recent jobs of that width",
    Rung.CLUSTER: "the cluster's recent jobs",
}


class PodState(StrEnum):
    """Where a pod stands: its `state` in `firstdone queue`."""

    RUNNING = "running"
    # It is bound and its containers have yet to start, or it has a free GPU and is about to be bound.
    STARTING = "starting"
    HELD = "held"
    QUEUED = "queued"
    UNPLANNED = "unplanned"
    STUCK = "stuck"


class ForecastRow(NamedTuple):
    """One pod in a forecast. Seconds count from now, and are None if unknown."""

    pod: Pod
    state: PodState
    node: str | None
    start: float | None
    finish: float | None
    reason: str


class Timetable(NamedTuple):
    """All that `firstdone queue` says."""

    # Each in the order of their starts.
    bound: list[ForecastRow]
    pending: list[ForecastRow]
    idle: list[Idle]


def timetable_of(forecast: Forecast, *, preparing: Collection[str] = ()) -> Timetable:
    """`preparing` are the uids of the bound pods whose phase is still Pending."""
    bound, vacancies = [row_of(forecast, each, preparing) for each in forecast.occupants], Vacancies(forecast)
    pending = list(_Waits(forecast, vacancies).rows())
    return Timetable(_in_order(bound), _in_order(pending), sorted(vacancies.idle()))


def guessed_from(length: Length) -> str:
    return f"guessed from {_GUESSES[length.rung]}"


def row_of(forecast: Forecast, occupant: Occupant, preparing: Collection[str] = ()) -> ForecastRow:
    pod, now, end = occupant.pod, forecast.now, forecast.ends.get(occupant.pod.uid)
    length, row = forecast.snapshot.usage.lengths.of(occupant.kind), forecast.rows.get(occupant.node)
    total = math.inf if length.rung is Rung.NONE else occupant.seconds * length.factor
    if row is None or not forecast.snapshot.usage.ready[row]:
        end, reason = None, "its node is not Ready"
    elif occupant.stall:
        reason = occupant.stall.text
    elif occupant.progress:
        reason = "its progress has stopped" if occupant.progress.stopped else "by its progress"
    elif end is None:
        reason = _endless(pod)
    elif pod.deleted_by:
        reason = "it is being deleted"
    elif occupant.ends_by < occupant.start + total:
        reason = "it ends by its deadline at the latest"
    elif length.rung in _GUESSES:
        reason = guessed_from(length)
    else:
        is_late = now > occupant.start + total
        reason = f"{'past its estimate of' if is_late else 'estimated at'} {duration(total)}"
    state = PodState.STARTING if pod.uid in preparing or not pod.node else PodState.RUNNING
    return ForecastRow(
        pod, state, occupant.node, occupant.since - now, None if end is None else end - now, reason
    )


def _in_order(rows: list[ForecastRow]) -> list[ForecastRow]:
    def key(row: ForecastRow) -> tuple[object, ...]:
        return row.start is None, row.start, row.state is PodState.STUCK, row.pod.created, row.pod.name

    return sorted(rows, key=key)


def _endless(pod: Pod) -> str:
    return "it is not expected to end" if is_server(pod) else "its length is unknown"


class _Blocker(NamedTuple):
    """A pod that has GPUs of a node, or will from its `start`, and whose end nothing tells."""

    pod: Pod
    row: int
    start: float
    why: str


class _Waits:
    """Words each pending pod's wait. What like pods have in common is worked out once."""

    def __init__(self, forecast: Forecast, vacancies: Vacancies) -> None:
        self._forecast, self._vacancies, self._snapshot = forecast, vacancies, forecast.snapshot
        self._blocker = cache(self._find_blocker)
        blockers = [
            _Blocker(each.pod, forecast.rows[each.node], -math.inf, _why_it_blocks(each))
            for each in forecast.occupants
            if each.pod.gpus and each.pod.uid not in forecast.ends and each.node in forecast.rows
        ]
        for placed in (each for each in forecast.placements.values() if each.end == math.inf):
            for uid, row in zip(placed.pod.uids, placed.rows, strict=False):
                pod = forecast.pods.get(uid)
                blockers += [_Blocker(pod, row, placed.start, _length_of(pod))] if pod else []
        self._blockers = sorted(blockers, key=lambda each: is_server(each.pod))

    def rows(self) -> Iterator[ForecastRow]:
        forecast = self._forecast
        for uid, pod in forecast.pods.items():
            if (entry := forecast.entries.get(uid)) is None:
                node = pod.ask.node if pod.ask else None
                yield ForecastRow(pod, PodState.UNPLANNED, node, None, None, forecast.why_absent(pod))
            elif (placed := forecast.placements.get(entry.key)) and uid in entry.uids[: entry.size]:
                yield self._explained(entry, *self._placed(pod, entry, placed))
            elif stuck := self._why_stuck(pod, entry):
                yield ForecastRow(pod, PodState.STUCK, None, None, None, stuck)
            else:
                row = ForecastRow(pod, PodState.QUEUED, None, None, None, "")
                yield self._explained(entry, row, [self._why_unknown(entry)])

    def _why_stuck(self, pod: Pod, entry: PendingPod) -> str | None:
        """Another scheduler may know of resources that no node lists, as HAMi's does."""
        offered = self._snapshot.usage.offered
        if not entry.ours and any("/" in name and not offered(name).any() for name, _ in entry.requests):
            return None
        return self._forecast.why_stuck(pod, entry)

    def _placed(self, pod: Pod, entry: PendingPod, placed: Placement) -> tuple[ForecastRow, list[str]]:
        forecast, length = self._forecast, self._snapshot.length(entry)
        start, finish = placed.start - forecast.now, placed.end - forecast.now
        if not start:
            state, reasons = PodState.STARTING, ["a GPU is free for it"]
        elif entry.planned and self._vacancies.open_to(entry).any():
            state, reasons = PodState.HELD, [self._hold(entry, placed)]
        else:
            gpus = "a GPU" if pod.gpus == 1 else f"{pod.gpus} GPUs"
            state, reasons = PodState.QUEUED, [f"no node has {gpus} free for it"]
        # One that is itself behind this pod is not in its way.
        other = self._blocker(entry.resource, entry.reach) if start else None
        if other and not is_server(other.pod) and other.start < placed.start:
            reasons.append(
                f"{other.pod.name}, of unknown length, may leave {forecast.names[other.row]} sooner"
            )
        if not placed.timed:
            reasons.append("it ends by its deadline at the latest" if finish < math.inf else _endless(pod))
        elif length.rung in _GUESSES:
            reasons.append(f"its length is {guessed_from(length)}")
        if self._snapshot.settings.mode is Mode.SHADOW:
            reasons.append("Kubernetes may choose another node")
        node = forecast.names[placed.rows[entry.uids.index(pod.uid)]]
        return ForecastRow(pod, state, node, start, finish if finish < math.inf else None, ""), reasons

    def _why_unknown(self, entry: PendingPod) -> str:
        if not entry.reach:
            return "start unknown: it asks for a resource that only its scheduler knows"
        if other := self._blocker(entry.resource, entry.reach):
            node = self._forecast.names[other.row]
            return f"start unknown: it is behind {other.pod.name} on {node}, {other.why}"
        return "start unknown: no Ready node is expected to have room for it"

    def _explained(self, entry: PendingPod, row: ForecastRow, reasons: list[str]) -> ForecastRow:
        snapshot = self._snapshot
        if row.start != 0 and has_victim(snapshot, entry):
            reasons.append("it may evict a pod of lower priority, and start sooner")
        if not entry.ours:
            row, reasons = (
                row._replace(state=PodState.UNPLANNED),
                [f"it goes to {row.pod.scheduler}", *reasons],
            )
        elif unplanned := why_unplanned(snapshot, entry, self._forecast.now):
            row, reasons = row._replace(state=PodState.UNPLANNED), [unplanned.text, *reasons]
        return row._replace(reason="; ".join(dict.fromkeys(reasons)))

    def _hold(self, entry: PendingPod, placed: Placement) -> str:
        names, now = self._forecast.names, self._forecast.now
        waits = f"it waits for {', '.join(names[row] for row in dict.fromkeys(placed.rows))}"
        if now < entry.complete_at:
            return "it waits for the rest of its gang to be made"
        if entry.size > 1:
            return f"{waits}, to start with the rest of its gang"
        seconds = np.where(self._vacancies.open_to(entry), run_seconds(self._snapshot, entry, now), np.inf)
        if seconds[row := int(seconds.argmin())] <= placed.end - now:
            return f"{waits}; {names[row]} is kept for a pod that is ahead in the plan"
        return f"{waits}; {names[row]} is free, but would take {duration(seconds[row])}"

    def _find_blocker(self, resource: str, reach: Nodes) -> _Blocker | None:
        suited = self._snapshot.nodes(reach)
        return next((e for e in self._blockers if e.pod.gpu_resource == resource and suited[e.row]), None)


def _why_it_blocks(occupant: Occupant) -> str:
    if occupant.stall:
        return f"which is going nowhere: {occupant.stall.text}"
    return "whose progress has stopped" if occupant.progress else _length_of(occupant.pod)


def _length_of(pod: Pod) -> str:
    return "which is not expected to end" if is_server(pod) else "which is of unknown length"
