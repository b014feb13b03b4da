"""Where one job may go now, given the latest plan. Filter asks this for each pod, so it must be quick."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from firstdone.estimate.arrays import Floats, Ints, Mask
from firstdone.scheduler.backlog import (
    STARVING,
    Job,
    Rank,
    ageing,
    is_overdue,
    may_hold,
    rank,
)
from firstdone.scheduler.bets import best_node, rather_than_wait
from firstdone.scheduler.plan import Booking, Plan
from firstdone.scheduler.supply import Supply

# The wait for a GPU whose release the scheduler has yet to hear of.
MOMENT_S = 0.5


@dataclass(slots=True)
class _Taken:
    """What the jobs ahead of one job have of a node."""

    # Until they leave it room.
    wait: float = 0.0
    # What they would lose in all if it took GPUs that they are gathering; inf if it may not.
    delay: float = math.inf
    # One of them is gathering, and has waited so long that even an overdue job may have to give way.
    starving: bool = False


@dataclass(frozen=True, slots=True)
class Decision:
    """What one job may do now."""

    # The offered nodes that the job may take now.
    rows: Ints
    # The expected wait on every node, behind the pods ahead of it.
    waits: Floats
    # With no rows, the node it waits for, if any will have it.
    held_for: int | None


def decide(
    job: Job,
    supply: Supply,
    plan: Plan,
    *,
    offered: Mask,
    now: float,
    tie: float,
    lag: float = 0.0,
    coming: Mask | None = None,
) -> Decision:
    """Where one job may go now, given a plan that may be a little old and may not know of it.

    `lag` is how long a free GPU would stand idle before the scheduler came to the job that it is meant for.
    The nodes that are `coming` were not offered, but may be in a moment.
    """
    own = plan.verdicts.get(job.key)
    waits = supply.waits(job.gpus)
    np.putmask(waits, offered, 0.0)
    if coming is not None:
        np.putmask(waits, coming & (waits == 0), MOMENT_S)
    usable = offered & (job.seconds < np.inf)
    free, claims = usable.copy(), _claimed(job, supply, plan, waits, now=now)
    for row, claim in claims.items():
        waits[row] = max(waits[row], claim.wait)
        free[row] = False
    if not may_hold(job, now) and not free.any():
        free = usable.copy()
        free[[row for row, claim in claims.items() if claim.starving and job.yields]] = False
        waits[free] = 0

    if own and (free[own.row] or waits[own.row] > 0) and waits[own.row] + job.seconds[own.row] < np.inf:
        aim: int | None = own.row
    else:
        # A node that has room and was not offered has something else against it, so is never waited for.
        aim = best_node(job, np.where(free | (waits > 0), waits, np.inf), now=now)
    if aim is None:
        return Decision(np.empty(0, np.intp), waits, None)
    if not free[aim] and rather_than_wait(job, free, aim, waits[aim], now=now, tie=tie) is None:
        no_later = usable & (job.seconds <= waits[aim] + job.seconds[aim])
        instead = _stands_in(job, plan, no_later, now=now, tie=tie, lag=lag)
        if instead is None and not own:
            instead = _overtakes(job, claims, no_later, finish=waits[aim] + job.seconds[aim])
        if instead is None:
            return Decision(np.empty(0, np.intp), waits, aim)
        waits[instead] = 0
        return Decision(np.array([instead], np.intp), waits, None)

    (rows,) = free.nonzero()
    seconds = job.seconds[rows]
    best = seconds <= seconds.min() * (1 + tie)
    # The plan may leave a faster node to a job that gains more, but none is kept for one that is not planned.
    if all(other.planned for other, _ in plan.starting()):
        best |= rows == aim
    return Decision(rows[best], waits, None)


def _stands_in(job: Job, plan: Plan, rows: Mask, *, now: float, tie: float, lag: float) -> int | None:
    """The best of `rows` whose next job is so like this one that a swap costs less than the lag.

    Up to as much again may be within the tie, where the estimates cannot tell the two apart.
    """
    next_on = {booking.verdict.row: booking.job for booking in reversed(plan.bookings)}
    alike = [
        row
        for row, other in next_on.items()
        if rows[row]
        and (other.priority, other.gpus) == (job.priority, job.gpus)
        and abs(other.seconds[row] - job.seconds[row]) < lag + min(lag, tie * other.seconds[row])
        and may_hold(other, now)
        and ageing(other, now) <= ageing(job, now) * (1 + tie)
    ]
    return min(alike, key=lambda row: float(job.seconds[row]), default=None)


def _overtakes(job: Job, claims: Mapping[int, _Taken], rows: Mask, *, finish: float) -> int | None:
    """The best of `rows` where the job gains more on idle GPUs than the jobs gathering them would lose."""
    gains = {row: finish - job.seconds[row] - claim.delay for row, claim in claims.items() if rows[row]}
    return max((row for row, gain in gains.items() if gain > 0), key=gains.__getitem__, default=None)


def _claimed(job: Job, supply: Supply, plan: Plan, waits: Floats, *, now: float) -> dict[int, _Taken]:
    """The nodes where the jobs ahead of this one leave it no room. `waits` are those with nobody ahead."""
    taken: Counter[int] = Counter()
    claims: dict[int, _Taken] = {}
    own_rank = rank(job, now)
    for booking in _ahead(job, own_rank, plan):
        other, verdict, row = booking.job, booking.verdict, booking.verdict.row
        idle = supply.free[row] - taken[row]
        gathering = not verdict.starts and job.gpus <= idle < other.gpus
        if gathering and job.seconds[row] <= verdict.wait:
            continue
        if not other.planned and (job.gpus <= idle or (job.gpus < other.gpus and waits[row] < verdict.wait)):
            continue
        taken[row] += other.gpus
        claim = claims.setdefault(row, _Taken())
        claim.wait = booking.free_times[job.gpus - 1] if job.gpus <= len(booking.free_times) else np.inf
        if verdict.starts:
            continue
        if gathering:
            claim.delay = job.seconds[row] - verdict.wait
        elif claim.delay < math.inf:
            # Those behind the wide job are put back with it.
            claim.delay += max(job.seconds[row] - verdict.wait, 0)
        if is_overdue(other, now) and job.gpus < other.gpus:
            claim.delay = math.inf
            claim.starving |= booking.rank < own_rank and now - other.created > STARVING * job.seconds[row]
    # Either view may show room that the other misses: jobs in the plan may since have started, and so be
    # counted twice, and running pods may have ended early.
    return {
        row: claim
        for row, claim in claims.items()
        if claim.wait > 0 and supply.free[row] - taken[row] < job.gpus
    }


def _ahead(job: Job, own_rank: Rank, plan: Plan) -> Iterator[Booking]:
    own = plan.verdicts.get(job.key)
    passed_own = False
    for other in plan.bookings:
        if other.job.key == job.key:
            passed_own = True
        elif own:
            # The plan has weighed this job against the rest, so it pushes in nowhere.
            if other.verdict.row != own.row or not (own.starts or passed_own):
                yield other
        elif other.rank < own_rank or (other.verdict.starts and other.job.priority >= job.priority):
            yield other
