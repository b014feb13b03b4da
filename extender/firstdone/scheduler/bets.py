"""For one job: which node to head for, and whether waiting for it beats a GPU that is free."""

import numpy as np

from firstdone.estimate.arrays import Floats, Mask
from firstdone.scheduler.candidates import Candidate

# Waiting for a GPU that is due after `max-wait` is a bet that it comes early. It is made only if losing
# costs no more than a tie, or than kube-scheduler's own longest backoff between two tries of a pod.
SCHEDULER_BACKOFF_S = 10.0


def best_node(job: Candidate, waits: Floats, *, now: float) -> int | None:
    """The node that would finish the job first; if it may not wait, of those that come free first."""
    finish = waits + job.cost
    if not job.may_idle(now):
        finish[waits > waits.min(where=finish < np.inf, initial=np.inf)] = np.inf
    return int(finish.argmin()) if finish.min(initial=np.inf) < np.inf else None


def rather_than_wait(
    job: Candidate, free: Mask, aim: int, wait: float, *, now: float, tie: float
) -> int | None:
    """The job's best free node, unless waiting for `aim` clearly beats every free node."""
    (rows,) = free.nonzero()
    if not len(rows):
        return None
    seconds = job.seconds[rows]
    margin = 1 + tie + np.maximum(job.uncertainty[rows], job.uncertainty[aim])
    left = job.hold_until - now
    # Time before a deadline is worth more than that.
    stakes = 0.0 if job.hold_until >= job.pod.due else tie * float(seconds.min())
    hopeful = wait < left or left <= max(stakes, SCHEDULER_BACKOFF_S)
    pays = hopeful and (wait + job.seconds[aim] < seconds / margin).all()
    if job.may_idle(now) and pays and job.pod.idled < stake(job, free, aim):
        return None
    return int(rows[job.cost[rows].argmin()])


def stake(job: Candidate, free: Mask, aim: int) -> float:
    """The most that waiting for `aim` could save, and so the most that may be spent beside an idle GPU."""
    return float(job.seconds.min(where=free, initial=np.inf) - job.seconds[aim])
