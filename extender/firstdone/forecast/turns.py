"""Each GPU pod's state, node, start and finish, with the reason in words."""

import functools
import math
from collections.abc import Collection, Iterator
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from firstdone.cache.occupant import Occupant
from firstdone.estimate.arrays import Ints
from firstdone.forecast.idle import Idle, Vacancies
from firstdone.forecast.outlook import Outlook, Prospectus, gpus_of
from firstdone.kube.units import duration
from firstdone.scheduler.rollout import Turn
from firstdone.scheduler.settings import Mode
from firstdone.workload.pod import Pod

_PAST = Turn(0, -math.inf, math.inf, timed=False)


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


class Forecast(NamedTuple):
    """All that `firstdone queue` says."""

    # Each in the order of their starts.
    bound: list[ForecastRow]
    pending: list[ForecastRow]
    idle: list[Idle]


def forecast(outlook: Outlook, *, preparing: Collection[str] = ()) -> Forecast:
    """`preparing` are the uids of the bound pods whose phase is still Pending."""
    bound = [slot_of(outlook, each, preparing) for each in outlook.occupants if gpus_of(each.pod)]
    return Forecast(_in_order(bound), *waiting(outlook))


def waiting(outlook: Outlook) -> tuple[list[ForecastRow], list[Idle]]:
    vacancies = Vacancies(outlook)
    return _in_order(list(_Waits(outlook, vacancies).slots())), sorted(vacancies.idle())


def _in_order(slots: list[ForecastRow]) -> list[ForecastRow]:
    return sorted(
        slots,
        key=lambda each: (
            each.start is None,
            each.start,
            each.state is PodState.STUCK,
            each.pod.created,
            each.pod.name,
        ),
    )


def slot_of(outlook: Outlook, occupant: Occupant, preparing: Collection[str] = ()) -> ForecastRow:
    pod, now, end = occupant.pod, outlook.now, outlook.ends.get(occupant.pod.uid)
    total = occupant.seconds
    if occupant.node not in outlook.rows or not outlook.ready[outlook.rows[occupant.node]]:
        end, reason = None, "its node is not Ready"
    elif end is None:
        reason = _endless(pod)
    elif pod.deleted_by:
        reason = "it is being deleted"
    elif occupant.ends_by < occupant.start + total:
        reason = "it ends by its deadline at the latest"
    else:
        reason = (
            f"{'past its estimate of' if now > occupant.start + total else 'estimated at'} {duration(total)}"
        )
    state = PodState.STARTING if pod.uid in preparing or not pod.node else PodState.RUNNING
    return ForecastRow(
        pod, state, occupant.node, occupant.since - now, None if end is None else end - now, reason
    )


def _is_server(pod: Pod) -> bool:
    return pod.lasting or bool(pod.work and pod.work.serves)


def _endless(pod: Pod) -> str:
    return "it is not expected to end" if _is_server(pod) else "its length is unknown"


class _Waits:
    """Words each pending pod's wait. What like pods have in common is worked out once."""

    def __init__(self, outlook: Outlook, vacancies: Vacancies) -> None:
        self._outlook, self._reaches = outlook, list(outlook.reaches)
        self._open = functools.cache(lambda reach: np.flatnonzero(vacancies.open_to(self._reaches[reach])))
        self._blocker = functools.cache(self._find_blocker)
        # By GPU resource and row: a pod that has GPUs there, or will, and whose end nothing tells.
        self._endless: dict[str, dict[int, Pod]] = {}
        later = [
            (outlook.pending[uid].pod, turn.row)
            for uid, turn in outlook.turns.items()
            if turn.end == math.inf
        ]
        placed = [
            (each.pod, outlook.rows[each.node])
            for each in outlook.occupants
            if each.pod.gpus and not each.leaves and each.node in outlook.rows
        ]
        for pod, row in sorted([*placed, *later], key=lambda each: _is_server(each[0])):
            self._endless.setdefault(pod.gpu_resource, {}).setdefault(row, pod)

    def slots(self) -> Iterator[ForecastRow]:
        outlook = self._outlook
        yield from (self._with_turn(outlook.pending[uid], turn) for uid, turn in outlook.turns.items())
        yield from (self._without(each) for uid, each in outlook.pending.items() if uid not in outlook.turns)

    def _with_turn(self, prospectus: Prospectus, turn: Turn) -> ForecastRow:
        outlook, pod, entrant = self._outlook, prospectus.pod, prospectus.entrant
        assert entrant
        node, start, finish = outlook.names[turn.row], turn.start - outlook.now, turn.end - outlook.now
        if not start:
            state, reasons = PodState.STARTING, ["a GPU is free for it"]
        elif entrant.planned and len(free := self._open(entrant.reach)):
            state, reasons = PodState.HELD, [self._hold(pod, turn, free)]
        else:
            state, reasons = PodState.QUEUED, [f"no node has {_gpus(pod)} free for it"]
        blocker = self._blocker(entrant.reach) if start else None
        # One that is itself behind this pod is not in its way.
        if (
            blocker
            and not _is_server(blocker[1])
            and outlook.turns.get(blocker[1].uid, _PAST).start < turn.start
        ):
            reasons.append(f"{blocker[1].name}, of unknown length, may leave {blocker[0]} sooner")
        if not turn.timed:
            reasons.append("it ends by its deadline at the latest" if finish < math.inf else _endless(pod))
        if outlook.settings.mode is Mode.SHADOW:
            reasons.append("Kubernetes may choose another node")
        return self._slot(
            ForecastRow(pod, state, node, start, finish if finish < math.inf else None, ""), reasons
        )

    def _without(self, prospectus: Prospectus) -> ForecastRow:
        pod, entrant = prospectus.pod, prospectus.entrant
        if prospectus.stuck:
            return ForecastRow(pod, PodState.STUCK, None, None, None, prospectus.stuck)
        reasons = []
        if entrant and (blocker := self._blocker(entrant.reach)):
            length = "is not expected to end" if _is_server(blocker[1]) else "is of unknown length"
            reasons = [f"start unknown: it is behind {blocker[1].name} on {blocker[0]}, which {length}"]
        elif entrant:
            reasons = ["start unknown: no Ready node is expected to have room for it"]
        node = pod.ask.node if pod.ask else None
        return self._slot(ForecastRow(pod, PodState.QUEUED, node, None, None, ""), reasons)

    def _slot(self, slot: ForecastRow, reasons: list[str]) -> ForecastRow:
        prospectus = self._outlook.pending[slot.pod.uid]
        if prospectus.preempts and slot.start != 0:
            reasons.append("it may evict a pod of lower priority, and start sooner")
        if prospectus.unplanned:
            slot, reasons = slot._replace(state=PodState.UNPLANNED), [prospectus.unplanned, *reasons]
        return slot._replace(reason="; ".join(dict.fromkeys(reasons)))

    def _hold(self, pod: Pod, turn: Turn, free: Ints) -> str:
        outlook = self._outlook
        seconds = outlook.job_of(pod.uid).seconds
        row = int(free[seconds[free].argmin()])
        waits = f"it waits for {outlook.names[turn.row]}"
        if seconds[row] <= turn.end - outlook.now:
            return f"{waits}; {outlook.names[row]} is kept for a pod that is ahead in the plan"
        return f"{waits}; {outlook.names[row]} is free, but would take {duration(seconds[row])}"

    def _find_blocker(self, reach: int) -> tuple[str, Pod] | None:
        """A node that would suit such a pod, and the pod there whose end nothing tells."""
        resource, *_, suited = self._reaches[reach]
        endless = self._endless.get(resource, {})
        return next(((self._outlook.names[row], pod) for row, pod in endless.items() if suited[row]), None)


def _gpus(pod: Pod) -> str:
    return "a GPU" if pod.gpus == 1 else f"{pod.gpus} GPUs"
