"""What kube-scheduler does with filter's answers, as the forecast and the simulator play it."""

from firstdone.estimate.arrays import Mask
from firstdone.scheduler.backlog import Job
from firstdone.scheduler.decision import decide
from firstdone.scheduler.plan import Plan
from firstdone.scheduler.supply import Supply

# With nothing happening, the extender plans again no sooner than this.
QUIET_SECONDS = 1.0


def scheduler_order(job: Job) -> tuple[int, float, str]:
    """Lower is tried first."""
    return -job.priority, job.created, job.key


def node_taken(job: Job, supply: Supply, plan: Plan, *, offered: Mask, now: float, tie: float) -> int | None:
    """The fastest node that filter passes, if any. Nothing holds a job that is not planned."""
    if job.planned:
        rows = decide(job, supply, plan, offered=offered, now=now, tie=tie).rows
    else:
        (rows,) = offered.nonzero()
    return int(rows[job.seconds[rows].argmin()]) if len(rows) else None
