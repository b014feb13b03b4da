"""Where one pod may go now. Filter and `explain` both ask this, and neither has logic of its own."""

from typing import NamedTuple

import numpy as np

from firstdone.cache.cache import Cache
from firstdone.cache.demand import Plans, job_for
from firstdone.cache.holds import Terms, max_wait, terms
from firstdone.cache.reach import choices, could_run, favoured, handicapped
from firstdone.estimate.arrays import Floats, Mask
from firstdone.estimate.totals import Estimates
from firstdone.kube.keys import WAITING
from firstdone.kube.units import duration
from firstdone.scheduler.decision import Decision, decide
from firstdone.scheduler.plan import NO_PLAN
from firstdone.scheduler.scores import ties
from firstdone.workload.pod import Pod


class Choice(NamedTuple):
    """Filter's answer for one pod."""

    # The offered nodes that the pod may take.
    passed: Mask
    # Why it takes none, although some would fit.
    hold: str | None = None
    # For a held pod that has been refused before: the nodes that have just come free for another.
    changing_hands: Mask | None = None
    # For a held pod: the row of the node that it waits for, and the seconds until then.
    awaited: tuple[int, float] | None = None


def choose(
    cache: Cache,
    pod: Pod,
    estimates: Estimates,
    plans: Plans,
    *,
    offered: Mask,
    now: float,
    holds: bool = True,
    lag: float = 0.0,
) -> Choice:
    """`offered` are the nodes with room for the pod now, which only kube-scheduler knows for sure."""
    fitting = offered & estimates.fits
    if not pod.ends:
        return Choice(fitting)
    tie = cache.settings.tie
    fastest = Choice(ties(estimates.total, favoured(cache, pod, fitting), tie))
    limit = max_wait(cache, pod)
    if not holds or not fitting.any() or (now >= limit.ends and not limit.is_default):
        return fastest
    unopposed = not plans.get(pod.gpu_resource, NO_PLAN).verdicts
    if (
        unopposed
        and (ties(handicapped(cache, pod, estimates.total), estimates.fits, tie) & fastest.passed).any()
    ):
        return fastest
    if not (treated := terms(cache, pod)).may_be_refused(now):
        return fastest
    decision = _decide(cache, pod, treated, estimates, plans, offered, now, lag)
    passed = np.zeros_like(offered)
    passed[decision.rows] = True
    if passed.any():
        return Choice(passed)
    if decision.held_for is None or not np.isfinite(decision.waits[decision.held_for]):
        # With nothing certain to wait for, a pod is never kept from a GPU.
        return fastest
    if (attached := cache.storage.attached(pod)) is not None and not attached[decision.held_for]:
        return fastest
    reason = _hold_reason(cache, pod, estimates, fitting, decision.held_for, decision.waits)
    # The scheduler may offer a GPU before our watch has heard that it is free.
    is_news = cache.ledger.just_freed(now) | ~cache.ledger.has_room(pod.gpu_resource, pod.gpus)
    changing_hands = fitting & (decision.waits > 0) & is_news
    applies = pod.scheduling.refused and changing_hands.any()
    awaited = decision.held_for, float(decision.waits[decision.held_for])
    return Choice(passed, reason, changing_hands if applies else None, awaited)


def is_scored(pod: Pod) -> bool:
    """Scores outweigh the scheduler's own, so they would pile up a server that asks to be spread."""
    return pod.ends or not pod.scheduling.spreads


def expected_waits(
    cache: Cache, pod: Pod, estimates: Estimates, plans: Plans, *, offered: Mask, now: float
) -> Floats:
    """Seconds until each node has a GPU for this pod, behind the pods ahead of it; inf for never."""
    if not estimates.work.gpus:
        return np.where(offered, 0.0, np.inf)
    return _decide(cache, pod, terms(cache, pod), estimates, plans, offered, now).waits


def _decide(
    cache: Cache,
    pod: Pod,
    treated: Terms,
    estimates: Estimates,
    plans: Plans,
    offered: Mask,
    now: float,
    lag: float = 0.0,
) -> Decision:
    work = estimates.work
    # A node that has room and was not offered has something against the pod that we cannot see, unless
    # the scheduler has yet to hear of that room.
    coming = cache.ledger.just_freed(now) & ~offered
    busy = coming | ~cache.ledger.has_room(work.gpu_resource, work.gpus)
    busy &= could_run(cache, pod) & ~offered
    nodes = choices(cache, pod, free=offered & estimates.fits, busy=busy & estimates.fits)
    job = job_for(cache, pod, treated, estimates, nodes)
    supply, plan = cache.supply(work.gpu_resource, now), plans.get(work.gpu_resource, NO_PLAN)
    return decide(job, supply, plan, offered=offered, now=now, tie=cache.settings.tie, lag=lag, coming=coming)


def _hold_reason(cache: Cache, pod: Pod, estimates: Estimates, fitting: Mask, row: int, waits: Floats) -> str:
    nodes, total = cache.fleet.nodes, estimates.total
    wait, done = waits[row], waits[row] + total[row]
    waiting = f"{WAITING} {duration(wait)} for {nodes[row].name}: done in {duration(done)}"
    free = int(np.where(fitting, total, np.inf).argmin())
    if handicapped(cache, pod, total)[free] > total[free]:
        return f"{waiting}; it might not start on {nodes[free].name}"
    if waits[free] > 0 or total[free] <= done:
        return f"{waiting}; {nodes[free].name} goes to a pod that is ahead in the plan"
    return f"{waiting}, against {duration(total[free])} on {nodes[free].name}"
