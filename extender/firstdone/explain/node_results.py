"""Everything that would decide one pod's placement, node by node."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from firstdone.cache.cache import Cache
from firstdone.cache.limits import is_scored
from firstdone.cache.pending import pending_pod, snapshot_around, take_snapshot
from firstdone.cache.reach import obstacles, unsound, with_room
from firstdone.controller.account import describe_hold, recorded_terms
from firstdone.estimate.arrays import Mask
from firstdone.estimate.learned.lengths import Length, Rung
from firstdone.estimate.memory import misfit_reason
from firstdone.forecast.forecast import Forecast
from firstdone.formats.record import RecordedTerm
from firstdone.kube.units import duration, some_of
from firstdone.scheduler.candidates import favoured, node_costs
from firstdone.scheduler.decide import decide, expected_waits
from firstdone.scheduler.holds import hold_until, why_unplanned
from firstdone.scheduler.plan import plan
from firstdone.scheduler.reasons import Cause, Reason
from firstdone.scheduler.scores import scores
from firstdone.workload.pod import Pod
from firstdone.workload.workload import Workload

_ENDLESS = "pods that are not expected to end"


class Exclusion(NamedTuple):
    """Why a node is out."""

    text: str
    # It would do, but for the pods that it has; and those are not expected to leave.
    busy: bool = False
    for_good: bool = False


@dataclass(frozen=True)
class NodeResult:
    """The pod's future on one node."""

    name: str
    excluded: Exclusion | None = None
    score: int = 0
    wait: float = 0.0
    terms: dict[str, RecordedTerm] = field(default_factory=dict)
    # inf where nothing says how long it runs.
    total: float = math.inf
    low: float = math.inf
    high: float = math.inf
    # Like this one, that have finished on the node.
    jobs: int = 0

    @property
    def reason(self) -> str | None:
        return self.excluded.text if self.excluded else None


@dataclass(frozen=True)
class Explanation:
    """All that `firstdone explain` says of one pod."""

    work: Workload
    # Best first.
    nodes: list[NodeResult]
    # The nodes that filter would pass now, in plan mode. For a gang, those of all its members.
    passed: list[str]
    verdict: str
    # None if the plan orders the pod and may hold it.
    unplanned: Reason | None
    length: Length
    # How long jobs have run here, if any has, and how long after its creation this pod may be held.
    typical_run: float | None
    max_wait: float
    # What ranks it, if it gives no length.
    default_tokens: float
    # For a gang: its key, and a node for each member if any are in sight.
    gang: str | None = None
    gang_nodes: list[str] | None = None

    @property
    def rung(self) -> str | None:
        """What its length rests on."""
        if not self.length.is_known:
            return None
        return "series" if self.work.series and self.length.rung is Rung.LEARNED else self.length.rung.value


def explain(cache: Cache, pod: Pod, now: float) -> Explanation:
    return _Question(cache, pod, now).answer()


class _Question:
    """Asks the engine as filter would, and then the forecast for a pod that has to wait."""

    def __init__(self, cache: Cache, pod: Pod, now: float) -> None:
        self._cache, self._pod, self._now = cache, pod, now
        self._names = [node.name for node in cache.fleet.nodes]
        self._estimates, self._offered = cache.estimate(pod, now), with_room(cache, pod)
        self._entry = entry = pending_pod(cache, pod, now, self._offered)
        self._snapshot, plans = snapshot_around(cache, pod, now), plan(take_snapshot(cache, now), now)
        self._decision = decide(self._snapshot, plans, entry, self._offered, now)
        self._waits = expected_waits(self._snapshot, plans, entry, self._offered, now)
        own = plans[entry.resource].booked.get(entry.key, ()) if entry.resource in plans else ()
        self._members = [booking.row for booking in own] if entry.size > 1 else None
        self._stuck: str | None = None
        self._gang_wait = own[0].wait if own else math.inf
        if not self._decision.passed.any() and pod.gpus and cache.pending.keys() - {pod.uid}:
            self._behind_the_whole_queue()

    def answer(self) -> Explanation:
        cache, entry, now, excluded = self._cache, self._entry, self._now, self._exclusions()
        usable = cache.fleet.present
        usable[list(excluded)] = False
        costs = np.where(usable, self._waits + node_costs(self._snapshot, entry, now), np.inf)
        marks = scores(costs, usable, cache.settings.tie) * is_scored(cache, self._pod)
        rows = sorted(cache.fleet.rows.values(), key=lambda row: (costs[row], self._names[row]))
        nodes = [
            NodeResult(self._names[row], excluded[row])
            if row in excluded
            else self._result(row, int(marks[row]))
            for row in rows
        ]
        passing = self._decision.passed.copy()
        if self._members and passing.any():
            passing[self._members] = True
        passed = [self._names[row] for row in rows if passing[row]]
        unplanned = why_unplanned(self._snapshot, entry, now)
        return Explanation(
            work=self._estimates.work,
            nodes=nodes,
            passed=passed,
            verdict=self._gang_verdict(passed) or self._verdict(nodes, passed, unplanned),
            unplanned=unplanned,
            length=self._snapshot.length(entry),
            typical_run=cache.typical_run,
            max_wait=max(hold_until(self._snapshot, entry) - entry.created, 0),
            default_tokens=cache.settings.default_tokens,
            gang=entry.key if entry.size > 1 else None,
            gang_nodes=None if self._members is None else [self._names[row] for row in self._members],
        )

    def _result(self, row: int, score: int) -> NodeResult:
        estimates, wait = self._estimates, float(self._waits[row])
        if not estimates.terms:
            return NodeResult(self._names[row], None, score, wait)
        total, low, high = (wait + each for each in (float(estimates.total[row]), *estimates.bounds(row)))
        terms = recorded_terms(estimates, row)
        return NodeResult(self._names[row], None, score, wait, terms, total, low, high, estimates.jobs(row))

    def _behind_the_whole_queue(self) -> None:
        """One plan sees only the front of the queue, in its present order. The forecast sees the rest."""
        cache, pod, now, waits, hold = self._cache, self._pod, self._now, self._waits, self._decision.hold
        # kube-scheduler tries it after the pods that are there already, although a file may not date those.
        newest = replace(pod, created=math.nextafter(pod.created, math.inf))
        new = [] if pod.uid in cache.pending else [newest]
        forecast = Forecast(cache, now, pods=lambda: [*cache.unplaced(), *new], watched=self._entry.key)
        if (entry := forecast.entries.get(pod.uid)) is None:
            return
        if (placed := forecast.placements.get(entry.key)) is None or placed.chances is None:
            self._waits = np.where(waits > 0, np.inf, waits)
            if entry.size > 1:
                self._stuck, self._members = forecast.why_stuck(pod, entry), []
            return
        row, wait = placed.rows[0], placed.start - now
        if entry.size > 1:
            self._members, self._gang_wait = list(placed.rows), wait
        if wait and not math.isclose(waits[row], wait, rel_tol=0.01):
            self._waits = np.where(waits > 0, np.maximum(placed.chances - now, wait), 0)
            self._waits[list(placed.rows)] = wait
            hold = hold and hold._replace(awaited=row, wait=wait, done=placed.end - now)
            self._decision = self._decision._replace(hold=hold)

    def _exclusions(self) -> dict[int, Exclusion]:
        found: dict[int, Exclusion] = {}
        for exclusion, rows in self._rules():
            found = dict.fromkeys(np.flatnonzero(rows).tolist(), exclusion) | found
        for row in self._cache.fleet.rows.values():
            if not self._estimates.fits[row] and (row not in found or found[row].busy):
                found[row] = Exclusion(
                    misfit_reason(self._estimates.work, float(self._estimates.memory[row]))
                )
            elif self._waits[row] == np.inf:
                found.setdefault(row, Exclusion(f"its GPUs go to {_ENDLESS}", busy=True, for_good=True))
        return found

    def _rules(self) -> Iterator[tuple[Exclusion, Mask]]:
        """Each reason why the pod would not have a node even after a wait, and the nodes it applies to."""
        cache, pod, usage = self._cache, self._pod, self._cache.usage
        yield from ((Exclusion(text), rows) for text, rows in obstacles(cache, pod))
        needs_no_wait = usage.has_room(pod.gpu_resource, pod.gpus)
        for resource, amount in pod.requests.items():
            never = ~usage.has_room(resource, amount, later=True)
            yield Exclusion(f"its {resource} is in use by {_ENDLESS}", busy=True, for_good=True), never
            lacking = needs_no_wait & ~usage.has_room(resource, amount)
            yield Exclusion(f"too much of its {resource} is in use", busy=True), lacking
        # kube-scheduler accepts these, but the pod goes there only if it has no other.
        others = ~favoured(self._snapshot, self._entry, self._offered & self._estimates.fits)
        yield Exclusion("it is not Ready"), others & ~usage.ready
        yield from ((Exclusion(text), others & rows) for text, rows in unsound(cache, pod, self._now))

    def _gang_verdict(self, passed: list[str]) -> str | None:
        gang = f"Its gang of {self._entry.size}"
        if self._stuck:
            return f"It is stuck: {self._stuck}."
        if not self._members:
            return None
        names = some_of(sorted({self._names[row] for row in self._members}))
        if passed:
            return f"{gang} starts together on {names}."
        state = "Held" if self._decision.hold else "No GPU is free"
        return f"{state}. {gang} should start together on {names}, in about {duration(self._gang_wait)}."

    def _verdict(self, nodes: list[NodeResult], passed: list[str], unplanned: Reason | None) -> str:
        best = nodes[0] if nodes and not nodes[0].excluded else None
        if hold := self._decision.hold:
            return f"Held, {describe_hold(hold, self._cache.fleet.nodes)}."
        if best is None:
            if busy := [each.name for each in nodes if each.excluded and each.excluded.for_good]:
                behind = "servers, or pods of unknown length"
                return f"Its start is unknown: on {some_of(busy)} it is behind {behind}."
            return "No node can take it."
        if not passed and best.total == math.inf:
            return f"No GPU is free. It should start on {best.name} in about {duration(best.wait)}."
        if not passed:
            return f"No GPU is free. It would finish first on {best.name}, in about {duration(best.total)}."
        if not self._entry.ends:
            steering = self._steering(passed)
            return f"It is not expected to end, so any free node that fits may take it; {steering}."
        names = some_of(passed)
        text = (
            f"Goes to {names}"
            if len(passed) == 1
            else f"A tie of {names}: the scheduler's other criteria decide"
        )
        if unplanned and unplanned.cause is Cause.VOLUME:
            return f"{text}. But Kubernetes binds it only once its claims exist."
        if best.total == math.inf:
            return f"{text}. With no length to go by, it takes the fastest free GPU that suits it."
        if best.name in passed:
            return f"{text}."
        if not best.wait:
            return f"{text}. It leaves {best.name} to jobs that need it more."
        why = unplanned.text if unplanned else "the gain is too uncertain"
        if not unplanned and best.wait > (left := hold_until(self._snapshot, self._entry) - self._now):
            why = f"it may be held for only {duration(left)}"
        return f"{text}. It does not wait for {best.name}: {why}."

    def _steering(self, passed: list[str]) -> str:
        if is_scored(self._cache, self._pod):
            return f"scores favour {passed[0]}"
        asked = self._pod.work and self._pod.work.annotated
        return f"it {'asks to be spread' if asked else 'has no annotations'}, so gets no scores"
