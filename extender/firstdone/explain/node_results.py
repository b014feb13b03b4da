"""Everything that would decide one pod's placement, node by node."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from firstdone.cache.cache import Cache
from firstdone.cache.choice import Choice, choose, expected_waits, is_scored
from firstdone.cache.demand import plan_snapshot
from firstdone.cache.holds import max_wait, why_unplanned
from firstdone.cache.obstacles import obstacles
from firstdone.cache.reach import favoured, with_room
from firstdone.controller.account import recorded_terms
from firstdone.estimate.arrays import Floats, Mask
from firstdone.estimate.memory import misfit_reason
from firstdone.estimate.totals import Estimates
from firstdone.forecast.outlook import JobPods, Outlook
from firstdone.formats.record import RecordedTerm
from firstdone.kube.keys import WAITING
from firstdone.kube.units import duration
from firstdone.scheduler.reasons import Cause, Reason
from firstdone.scheduler.scores import scores
from firstdone.workload.pod import Pod
from firstdone.workload.workload import Workload

# A sentence names this many nodes, and counts the rest.
NAMED = 3
_ENDLESS = "pods that are not expected to end"


@dataclass(frozen=True)
class NodeResult:
    """The pod's future on one node."""

    name: str
    # Why the node is out.
    reason: str | None = None
    score: int = 0
    wait: float = 0.0
    terms: dict[str, RecordedTerm] = field(default_factory=dict)
    total: float = math.inf
    low: float = math.inf
    high: float = math.inf
    # Like this one, that have finished on the node.
    jobs: int = 0


@dataclass(frozen=True)
class Explanation:
    """All that `firstdone explain` says of one pod."""

    work: Workload
    # Best first.
    prospects: list[NodeResult]
    # The nodes that filter would pass now, in plan mode.
    passed: list[str]
    verdict: str
    # None if the plan orders the pod and may hold it.
    unplanned: Reason | None
    # How long jobs run here, if any has been seen, and how long after its creation this pod may be held.
    scale: float | None
    max_wait: float


def explain(cache: Cache, pod: Pod, work: Workload, now: float) -> Explanation:
    nodes, plans = cache.fleet.nodes, plan_snapshot(cache, now)
    estimates = cache.estimate(work, now)
    reasons: dict[int, str] = {}
    for reason, rows in _obstacles(cache, pod, work):
        reasons = dict.fromkeys(np.flatnonzero(rows).tolist(), reason) | reasons
    offered = with_room(cache, pod)
    for reason, rows in _dead_ends(cache, pod, offered & estimates.fits):
        reasons = dict.fromkeys(np.flatnonzero(rows).tolist(), reason) | reasons
    waits = expected_waits(cache, pod, estimates, plans, offered=offered, now=now)
    choice = choose(cache, pod, estimates, plans, offered=offered, now=now)
    if not choice.passed.any():
        waits, choice = _behind_the_whole_queue(cache, pod, estimates, waits, choice, now)
    for row in cache.fleet.rows.values():
        if not estimates.fits[row] and (row not in reasons or "in use" in reasons[row]):
            reasons[row] = misfit_reason(estimates.work, float(estimates.memory[row]))
        elif waits[row] == np.inf:
            reasons.setdefault(row, f"its GPUs go to {_ENDLESS}")
    usable = cache.fleet.present
    usable[list(reasons)] = False
    marks = scores(np.where(usable, waits, 0) + estimates.total, usable, cache.settings.tie)
    marks *= is_scored(pod)

    def prospect(row: int) -> NodeResult:
        if row in reasons:
            return NodeResult(nodes[row].name, reasons[row])
        wait, (low, high) = float(waits[row]), estimates.bounds(row)
        total = wait + float(estimates.total[row])
        terms, jobs = recorded_terms(estimates, row), estimates.jobs(row)
        return NodeResult(
            nodes[row].name, None, int(marks[row]), wait, terms, total, wait + low, wait + high, jobs
        )

    prospects = sorted(map(prospect, cache.fleet.rows.values()), key=lambda each: (each.total, each.name))
    passed = [each.name for each in prospects if choice.passed[cache.fleet.rows[each.name]]]
    unplanned = why_unplanned(cache, pod, now)
    verdict = _verdict(pod, choice, prospects, passed, unplanned)
    limit = max(max_wait(cache, pod).ends - pod.created, 0)
    return Explanation(estimates.work, prospects, passed, verdict, unplanned, cache.scale, limit)


def _behind_the_whole_queue(
    cache: Cache, pod: Pod, estimates: Estimates, waits: Floats, choice: Choice, now: float
) -> tuple[Floats, Choice]:
    """One plan sees only the front of the queue, in the order that it now has. The forecast sees the rest."""
    if not pod.gpus or all(each.uid == pod.uid for each in cache.pending.values()):
        return waits, choice
    if pod.uid not in cache.pending:
        # kube-scheduler tries it after the pods that are there already, although a file may not date those.
        pod = replace(pod, created=math.nextafter(pod.created, math.inf))
    outlook = Outlook(cache, now, job=JobPods([pod], 1))
    if outlook.pending[pod.uid].entrant is None:
        return waits, choice
    if (turn := outlook.turns.get(pod.uid)) is None or outlook.waits is None:
        return np.where(waits > 0, np.inf, waits), choice
    if (wait := turn.start - now) == 0 or math.isclose(waits[turn.row], wait, rel_tol=0.01):
        return waits, choice
    waits = np.where(waits > 0, outlook.waits, 0)
    waits[turn.row], done = wait, duration(wait + estimates.total[turn.row])
    hold = f"{WAITING} {duration(wait)} for {outlook.names[turn.row]}: done in {done}"
    return waits, choice._replace(hold=choice.hold and hold)


def some_of(names: Sequence[str]) -> str:
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED} more" if len(names) > NAMED else "")


def _obstacles(cache: Cache, pod: Pod, work: Workload) -> Iterator[tuple[str, Mask]]:
    """Each reason why kube-scheduler would refuse a node even after a wait, and the nodes it applies to."""
    ledger = cache.ledger
    yield from obstacles(cache, pod)
    needs_no_wait = ledger.has_room(work.gpu_resource, work.gpus)
    for resource, amount in pod.requests.items():
        yield (
            f"its {resource} is in use by {_ENDLESS}",
            ~ledger.will_have_room(resource, amount),
        )
        yield f"too much of its {resource} is in use", needs_no_wait & ~ledger.has_room(resource, amount)


def _dead_ends(cache: Cache, pod: Pod, free: Mask) -> Iterator[tuple[str, Mask]]:
    """The nodes that kube-scheduler accepts but where the pod would not start, unless it has no other."""
    others = ~favoured(cache, pod, free)
    yield "it is not Ready", others & ~cache.ledger.ready
    if (attached := cache.storage.attached(pod)) is not None:
        yield "the pod's ReadWriteOnce claim is mounted on another node", others & ~attached


def _verdict(
    pod: Pod, choice: Choice, prospects: list[NodeResult], passed: list[str], unplanned: Reason | None
) -> str:
    best = prospects[0] if prospects and prospects[0].reason is None else None
    if choice.hold:
        return f"Held, {choice.hold}."
    if best is None:
        if busy := [each.name for each in prospects if each.reason and each.reason.endswith(_ENDLESS)]:
            return (
                f"Its start is unknown: on {some_of(busy)} it is behind servers, or pods of unknown length."
            )
        return "No node can take it."
    if not passed:
        return f"No GPU is free. It would finish first on {best.name}, in about {duration(best.total)}."
    names = some_of(passed)
    if not pod.ends:
        steering = (
            f"scores favour {passed[0]}" if is_scored(pod) else "it asks to be spread, so gets no scores"
        )
        return f"It is not expected to end, so any free node that fits may take it; {steering}."
    text = (
        f"Goes to {names}."
        if len(passed) == 1
        else f"A tie of {names}: the scheduler's other criteria decide."
    )
    if unplanned and unplanned.cause is Cause.VOLUME:
        return f"{text} But Kubernetes binds it only once its claims exist."
    if best.name not in passed and best.wait:
        why = unplanned.text if unplanned else "the gain is too uncertain"
        text += f" It does not wait for {best.name}: {why}."
    return text
