"""What the jobs ahead of one job have of each node, by a plan that may be a little old."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from firstdone.estimate.arrays import Floats, Ints, Mask
from firstdone.scheduler.candidates import Candidate
from firstdone.scheduler.plan import Booking, Plan
from firstdone.scheduler.timeline import STARVING

# Of the nodes that have come free sooner than the plan expected. More wait for the next plan.
MOST_SURPRISES = 8


@dataclass(slots=True)
class Claim:
    """On a node where they leave it no room."""

    # Until they do.
    wait: float = 0.0
    # What they would lose in all if it took GPUs that they are gathering; inf if it may not.
    delay: float = math.inf
    # The GPUs that they take at once, so that none is idle if it gives way.
    at_once: int = 0
    # One of them is gathering, and has waited so long that even an overdue job has to give way.
    starving: bool = False


def claims_on(
    job: Candidate, plan: Plan, *, free: Ints, offered: Mask, waits: Floats, now: float, tie: float
) -> dict[int, Claim]:
    """`free` counts the GPUs that are free now, and `waits` are those with nobody ahead."""
    taken: Counter[int] = Counter()
    claims: dict[int, Claim] = {}
    early = _come_early(job, plan, offered, now, tie)
    for booking in _ahead(job, plan):
        other, row, wait, starts, _, free_times = booking
        idle = free[row] - taken[row]
        gathering = not starts and job.gpus <= idle and (idle < other.gpus or other.is_gang)
        if gathering and job.stretch < math.inf and job.seconds[row] * job.stretch <= wait:
            continue
        if not other.pod.planned and (job.gpus <= idle or (job.gpus < other.gpus and waits[row] < wait)):
            continue
        if row in early and not gathering and _comes_before(job, other, plan):
            continue
        taken[row] += other.gpus
        claim = claims.setdefault(row, Claim())
        claim.wait = free_times[job.gpus - 1] if job.gpus <= len(free_times) else np.inf
        claim.at_once += other.gpus * (starts or (other.gpus <= idle and not other.is_gang))
        if starts:
            continue
        if gathering:
            claim.delay = job.seconds[row] - wait
        elif claim.delay < math.inf:
            # Those behind the wide job are put back with it.
            claim.delay += max(job.seconds[row] - wait, 0)
        if other.is_gang or (other.overdue and job.gpus < other.gpus):
            claim.delay = math.inf
            has_waited = other.overdue and now - other.pod.created > STARVING * job.seconds[row]
            claim.starving |= other.rank < job.rank and has_waited
    for row in early:
        for other in plan.queue:
            if other.gpus <= free[row] - taken[row] and _would_rather(other, row, job, plan):
                taken[row] += other.gpus
                claim = claims.setdefault(row, Claim())
                claim.wait, claim.at_once = max(claim.wait, other.occupies(row)), claim.at_once + other.gpus
    # Either view may show room that the other misses: jobs in the plan may since have started, and so be
    # counted twice, and running pods may have ended early.
    return {row: each for row, each in claims.items() if each.wait > 0 and free[row] - taken[row] < job.gpus}


def _ahead(job: Candidate, plan: Plan) -> Iterator[Booking]:
    own = plan.booked[job.key][0] if job.key in plan.booked else None
    passed_own = False
    for other in plan.bookings:
        if other.job.key == job.key:
            passed_own = True
        elif own:
            # The plan has weighed this job against the rest, so it pushes in nowhere.
            if other.row != own.row or not (own.starts or passed_own):
                yield other
        elif other.job.rank < job.rank or (other.starts and other.job.pod.priority >= job.pod.priority):
            yield other


def _come_early(job: Candidate, plan: Plan, offered: Mask, now: float, tie: float) -> list[int]:
    """The nodes that the plan did not expect to be free yet. Where lengths are guessed, most are such."""
    expected = plan.expected_waits(job.gpus) - (now - plan.made)
    known = slice(len(expected))
    rows: list[int] = np.flatnonzero(offered[known] & (expected > tie * job.seconds[known])).tolist()
    return rows[:MOST_SURPRISES]


def _comes_before(job: Candidate, other: Candidate, plan: Plan) -> bool:
    """By the order alone. Among one team's jobs of known length, the plan's line for a node still stands."""
    is_weighed = job.key in plan.booked and job.weight is not None and other.weight is not None
    return job.rank < other.rank and not (is_weighed and job.pod.namespace == other.pod.namespace)


def _would_rather(other: Candidate, row: int, job: Candidate, plan: Plan) -> bool:
    """Whether it comes before the job, and would finish sooner on that node than where it is meant for."""
    if not other.pod.planned or other.seconds[row] == np.inf or not _comes_before(other, job, plan):
        return False
    own = plan.booked[other.key][0] if other.key in plan.booked else None
    if own is None:
        return True
    is_sure = other.uncertainty[row] < np.inf
    is_better = not is_sure or other.seconds[row] <= own.wait + other.seconds[own.row]
    return not own.starts and own.row != row and bool(is_better)
