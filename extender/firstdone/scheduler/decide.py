"""Where one pod may go now. Filter asks this for each pod, so it must be quick."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from firstdone.estimate.arrays import Floats, Mask
from firstdone.scheduler.bets import best_node, rather_than_wait
from firstdone.scheduler.candidates import Candidate, candidate, favoured, run_seconds
from firstdone.scheduler.claims import Claim, claims_on
from firstdone.scheduler.holds import turned_down
from firstdone.scheduler.order import Place, Rank
from firstdone.scheduler.plan import Plan, Plans, scarcity
from firstdone.scheduler.pods import PendingPod
from firstdone.scheduler.reasons import Hold, HoldCause
from firstdone.scheduler.scores import ties
from firstdone.scheduler.settings import Mode
from firstdone.scheduler.snapshot import Snapshot
from firstdone.scheduler.timeline import gives_way_to_gathering

# The wait for a GPU whose release the scheduler has yet to hear of.
MOMENT_S = 0.5

_ALONE = Place(Rank(0, 0, 0.0, 0.0, 0.0, ""), 1.0, False)


class Decision(NamedTuple):
    """Filter's answer for one pod."""

    # The offered nodes that it may take.
    passed: Mask
    # Why it takes none, although some would fit.
    hold: Hold | None = None
    # Seconds until each node has room for it, behind the pods ahead, if that was worked out.
    waits: Floats | None = None


class Lag(NamedTuple):
    """How long free GPUs stand idle until kube-scheduler comes to the pods that they are meant for."""

    expected: float
    # By row: so far, where that is longer than it takes a scheduler that keeps up.
    spent: Mapping[int, float]


NO_LAG = Lag(0.0, {})


def decide(
    snapshot: Snapshot, plans: Plans | None, pod: PendingPod, offered: Mask, now: float, *, lag: Lag = NO_LAG
) -> Decision:
    """`offered` are the nodes with room for the pod now, which only kube-scheduler knows for sure.

    The plan may be a little old, and may not know of the pod. With none at all, nothing is held.
    """
    mode, usable = snapshot.settings.mode, offered & (pod.times().seconds < np.inf)
    if mode is not Mode.PLAN or not usable.any():
        return Decision(offered if mode is Mode.SHADOW else usable)
    if plans is not None and pod.gpus and (closed := turned_down(snapshot, pod)) is not None:
        if not (usable & ~closed).any():
            seconds = np.where(usable, run_seconds(snapshot, pod, now), np.inf)
            return Decision(usable & False, Hold(HoldCause.PRIORITY, int(seconds.argmin()), seconds.min()))
        offered, usable = offered & ~closed, usable & ~closed
    if not pod.ends:
        return Decision(usable)
    plan = plans.get(pod.resource) if plans else None
    job = candidate(snapshot, pod, plan.order.place(pod) if plan else _ALONE, now, offered)
    free = favoured(snapshot, pod, usable)
    if job.is_gang and (plans is not None or pod.slowest is not None):
        return _for_a_member(snapshot, plan, job, free, now)
    is_best_free = (free & (job.cost <= job.cost.min() * (1 + snapshot.settings.tie))).any()
    if plans is None or not job.gives_way or (is_best_free and not (plan and plan.queue)):
        return Decision(_best_of(snapshot, job, free, None, now))
    return _against_the_plan(snapshot, plan, job, offered, now, lag)


def expected_waits(snapshot: Snapshot, plans: Plans, pod: PendingPod, offered: Mask, now: float) -> Floats:
    """Seconds until each node has GPUs for this pod, behind the pods ahead of it; inf for never."""
    if not pod.gpus:
        return np.where(offered, 0.0, np.inf)
    plan = plans.get(pod.resource)
    job = candidate(snapshot, pod, plan.order.place(pod) if plan else _ALONE, now, offered)
    waits = _against_the_plan(snapshot, plan, job, offered, now, NO_LAG).waits
    assert waits is not None
    return waits


def _against_the_plan(
    snapshot: Snapshot, plan: Plan | None, job: Candidate, offered: Mask, now: float, lag: Lag
) -> Decision:
    capacity, tie = snapshot.usage.capacity(job.pod.resource, now), snapshot.settings.tie
    waits = capacity.waits(job.gpus)
    np.putmask(waits, (waits == 0) & snapshot.usage.just_freed(now), MOMENT_S)
    np.putmask(waits, offered, 0.0)
    usable, idle = offered & (job.seconds < np.inf), np.maximum(capacity.free, offered * job.gpus)
    claims = claims_on(job, plan, free=idle, offered=offered, waits=waits, now=now, tie=tie) if plan else {}
    free = usable.copy()
    for row, claim in claims.items():
        waits[row], free[row] = max(waits[row], claim.wait), False
    if not free.any() and not gives_way_to_gathering(job, now):
        for row, claim in claims.items():
            is_kept = idle[row] - claim.at_once < job.gpus or (claim.starving and job.yields)
            if usable[row] and not (job.gives_way and is_kept):
                waits[row], free[row] = 0, True

    own = plan.booked[job.key][0] if plan and job.key in plan.booked else None
    if own and (free[own.row] or waits[own.row] > 0) and waits[own.row] + job.seconds[own.row] < np.inf:
        aim: int | None = own.row
    else:
        # A node that has room and was not offered has something else against it, so is never waited for.
        aim = best_node(job, np.where(free | (waits > 0), waits, np.inf), now=now)
    if aim is not None and (
        free[aim] or rather_than_wait(job, free, aim, waits[aim], now=now, tie=tie) is not None
    ):
        # The plan may leave a faster node to a job that gains more, but none is kept for an unplanned one.
        follows = free[aim] and not (plan and any(not each.job.pod.planned for each in plan.starting()))
        return Decision(_best_of(snapshot, job, free, aim if follows else None, now), None, waits)
    if not usable.any():
        return Decision(usable, None, waits)
    if plan:
        finish = math.inf if aim is None else waits[aim] + job.seconds[aim]
        no_later = usable & (job.seconds <= finish)
        instead = _stands_in(job, plan, no_later, now=now, tie=tie, lag=lag)
        if instead is None and not own and aim is not None:
            instead = _overtakes(job, claims, no_later, finish=finish)
        if instead is not None:
            waits[instead] = 0
            return Decision(np.arange(len(waits)) == instead, None, waits)
    return Decision(usable & False, _hold(snapshot, job, usable, aim, waits, now), waits)


def _best_of(snapshot: Snapshot, job: Candidate, free: Mask, aim: int | None, now: float) -> Mask:
    """The ties for the best of the free nodes and its `aim`, less any that other jobs need more."""
    pick = int(np.where(free, job.cost, np.inf).argmin()) if aim is None else aim
    if job.gpus and (scarce := scarcity(snapshot, job.pod, now)):
        idle = snapshot.usage.free(job.pod.resource).astype(np.intp)
        pick, free = scarce.spare(job, free, pick, idle)
    best = ties(job.cost, free, snapshot.settings.tie)
    best[pick] = True
    return best


def _for_a_member(snapshot: Snapshot, plan: Plan | None, job: Candidate, free: Mask, now: float) -> Decision:
    """The first member goes only when a plan has GPUs for all. The rest follow, whatever happens."""
    pod, own = job.pod, plan.booked.get(job.key, ()) if plan else ()
    meant = next((each.row for each in own if each.starts and free[each.row]), None)
    needed = Counter(each.row for each in own) if pod.slowest is None else {}
    # The plan may be old: others may since have taken the room that it saw.
    if meant is not None and all(
        snapshot.usage.places_on(row, pod.requests) >= n for row, n in needed.items()
    ):
        return Decision(np.arange(len(free)) == meant)
    # One that can never fit is let go by a limit of its own, which an autoscaler needs in order to see it.
    is_limited = not (job.may_idle(now) or job.yields) and now >= pod.complete_at
    gives_up = is_limited and not own and snapshot.places_if_empty(pod) < pod.size
    if pod.slowest is not None or not job.gives_way or gives_up:
        # Of the nodes that keep up with the rest, the slowest.
        keeping_up, seconds = ties(job.cost, free, snapshot.settings.tie), pod.times().seconds
        return Decision(np.arange(len(free)) == np.where(keeping_up, seconds, -1).argmax())
    best = int(np.where(free, job.cost, np.inf).argmin())
    hold = Hold(HoldCause.MEMBERS if now < pod.complete_at else HoldCause.GANG, best, job.seconds[best])
    if own:
        hold = hold._replace(awaited=own[0].row, wait=own[0].wait, done=own[0].wait + own[0].seconds)
    return Decision(free & False, hold)


def _hold(
    snapshot: Snapshot, job: Candidate, usable: Mask, aim: int | None, waits: Floats, now: float
) -> Hold:
    free = int(np.where(usable, job.cost, np.inf).argmin())
    there = float(run_seconds(snapshot, job.pod, now)[free])
    if aim is None:
        return Hold(HoldCause.AHEAD, free, there)
    wait, done = float(waits[aim]), float(waits[aim]) + job.occupies(aim)
    if job.seconds[free] > there:
        cause = HoldCause.UNSOUND
    else:
        cause = HoldCause.AHEAD if waits[free] > 0 or there <= done else HoldCause.FASTER
    return Hold(cause, free, there, aim, wait, done)


def _stands_in(job: Candidate, plan: Plan, rows: Mask, *, now: float, tie: float, lag: Lag) -> int | None:
    """The best of `rows` where taking the place of the next job costs less than waiting for that one."""

    def is_cheap(other: Candidate, row: int) -> bool:
        if other.is_gang or other.pod.priority > job.pod.priority:
            return False
        # Whichever pods the plans name meanwhile, a GPU loses at most a tie of each run to the lag.
        if lag.spent.get(row, 0) > tie * job.seconds[row]:
            return True
        # Up to as much again may be within the tie, where the estimates cannot tell the two apart.
        slack = lag.expected + min(lag.expected, tie * other.seconds[row])
        return bool(
            (other.rank[:2], other.gpus, other.pod.namespace) == (job.rank[:2], job.gpus, job.pod.namespace)
            and abs(other.seconds[row] - job.seconds[row]) < slack
            and other.may_idle(now)
            and (other.weight or math.inf) <= (job.weight or 0) * (1 + tie)
        )

    next_on = {booking.row: booking.job for booking in reversed(plan.bookings)} if any(lag) else {}
    cheap = [row for row, other in next_on.items() if rows[row] and is_cheap(other, row)]
    return min(cheap, key=lambda row: float(job.seconds[row]), default=None)


def _overtakes(job: Candidate, claims: Mapping[int, Claim], rows: Mask, *, finish: float) -> int | None:
    """The best of `rows` where the job gains more on idle GPUs than the jobs gathering them would lose."""
    gains = {row: finish - job.seconds[row] - claim.delay for row, claim in claims.items() if rows[row]}
    return max((row for row, gain in gains.items() if gain > 0), key=gains.__getitem__, default=None)
