"""Share GPUs among jobs of one priority and size, so that their completion times add up to the least.

A *lane* is as many GPUs of one node as each job asks for, and runs its jobs one after another. A job with
k others behind it in a lane adds the lane's wait and k + 1 times its own run time to the total. That makes
the best schedule an assignment of jobs to (lane, k), which is solved exactly (Horn, 1973).
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from firstdone.estimate.arrays import Floats, Ints
from firstdone.scheduler.candidates import Candidate
from firstdone.scheduler.timeline import Timeline

# Each job proposes this many lanes, and each lane gets this many more places than a greedy schedule fills.
# That leaves the solver room to trade, and bounds its work whatever the size of the cluster.
LANES_A_JOB = 2
SPARE_PLACES = 3
# Like GPUs make many schedules cost the same. This much favour for the front of the queue, and for the
# lanes named first, picks one of them, and the same one at the next replan.
FAVOUR = 1e-4


def assign(jobs: Sequence[Candidate], timeline: Timeline) -> list[tuple[Candidate, int]]:
    """A node for each job that can get one, in the order they would start. `jobs` are in queue order."""
    rows, waits = _lanes(jobs, timeline)
    jobs = [job for job in jobs if np.isfinite(job.seconds[rows]).any()]
    if not jobs:
        return []
    seconds = np.array([job.seconds[rows] for job in jobs])
    favour = np.linspace(1 + FAVOUR, 1, len(jobs))[:, None]
    weight = favour * [[job.weight or 1.0] for job in jobs]
    own = (waits + FAVOUR * np.arange(len(rows)) + [job.cost[rows] for job in jobs]) * favour
    # What a job costs each one behind it: less if the order favours it, which moves it forward.
    delay = np.where(np.isfinite(seconds), seconds, 0) * (weight.mean() / weight)

    lane, behind = _places(own, delay)
    _, place = linear_sum_assignment(own[:, lane] + delay[:, lane] * behind)
    lane, behind = lane[place], behind[place]

    starts = np.empty(len(jobs))
    for index in np.argsort(-behind):
        starts[index] = waits[lane[index]]
        waits[lane[index]] += seconds[index, lane[index]]
    return [(jobs[index], int(rows[lane[index]])) for index in np.argsort(starts, kind="stable")]


def _lanes(jobs: Sequence[Candidate], timeline: Timeline) -> tuple[Ints, Floats]:
    """The node and the wait of each lane worth considering: the jobs take turns to name their best."""
    gpus = jobs[0].gpus
    next_wait = timeline.waits(gpus).copy()
    named: Counter[int] = Counter()
    rows, waits = [], []
    for job in [*jobs] * LANES_A_JOB:
        finish = next_wait + job.cost
        row = int(finish.argmin())
        if finish[row] < np.inf:
            rows.append(row)
            waits.append(next_wait[row])
            named[row] += 1
            times, last_gpu = timeline.free_times(row), (named[row] + 1) * gpus - 1
            next_wait[row] = times[last_gpu] if last_gpu < len(times) else np.inf
    return np.array(rows, np.intp), np.array(waits)


def _places(own: Floats, delay: Floats) -> tuple[Ints, Ints]:
    """The lane and the k of each place worth considering: those that filling from the back would use."""
    depth = np.zeros(own.shape[1], np.intp)
    for index in reversed(range(len(own))):
        depth[(own[index] + delay[index] * depth).argmin()] += 1
    depth += SPARE_PLACES
    lane, behind = np.nonzero(np.arange(depth.max()) < depth[:, None])
    return lane, behind
