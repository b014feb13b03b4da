"""Pending pods, the order they stand in, and which of them are worth planning."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from firstdone.estimate.arrays import Floats, Ints

# Steep, so that ageing costs nothing in a short queue and is felt in a long one.
AGEING_POWER = 3
# Planning further down the queue than this gains nothing measurable.
FRONT = 64
# From behind the front, a few pods for each set of nodes, so that GPUs the front cannot use still get work.
EACH_REACH = 4
MOST_PLANNED = 2 * FRONT
# In a long overload all jobs are past the default `max-wait`, and serving each wide one in turn idles many
# GPUs. So a job that is overdue itself gives way only to one that has waited this many times its run time.
STARVING = 5

Rank = tuple[int, bool, float, float, str]


@dataclass(frozen=True, slots=True, eq=False)
class Job:
    """A pending pod. From `hold_until` on it takes the best free GPU that it fits."""

    key: str
    priority: int
    created: float
    hold_until: float
    gpus: int
    # Run time on each node; inf where it cannot run.
    seconds: Floats
    # The relative uncertainty of each run time; inf where the node's figures are guessed.
    uncertainty: Floats
    # The end of its `max-wait`, from which it gathers GPUs at any cost to others.
    overdue_from: float = math.inf
    # Its limit is only the default, so even past it, it leaves alone the GPUs that a starving job gathers.
    yields: bool = False
    # How long it has waited so far while a GPU that it could use stood idle.
    idled: float = 0.0
    # False for a pod that only counts as demand: it will take a GPU, but none is kept for it.
    planned: bool = True
    ends: bool = True
    # Having waited this long it counts as half its length, and after twice as long as a ninth.
    ageing_time: float = math.inf

    @property
    def typical(self) -> float:
        return self.gpus * float(self.seconds.min(initial=math.inf))

    def occupies(self, row: int) -> float:
        """For how long it would have GPUs of that node."""
        return float(self.seconds[row]) if self.ends else math.inf


@dataclass(frozen=True, slots=True)
class Pending:
    """What `shortlist` needs of a pod: much less than a `Job`, which has arrays over the nodes."""

    key: str
    priority: int
    created: float
    hold_until: float
    # Run time on its best node, times its GPUs.
    typical: float
    # Equal for pods that ask for as many GPUs and can run on the same nodes.
    reach: int
    ageing_time: float = math.inf


def may_hold(pod: Job | Pending, now: float) -> bool:
    return now < pod.hold_until


def is_overdue(job: Job, now: float) -> bool:
    return now >= job.overdue_from


def overdue_wait(job: Job, now: float) -> float:
    """How long it has waited if it is overdue, and otherwise 0."""
    return now - job.created if is_overdue(job, now) else 0.0


def ageing(pod: Job | Pending, now: float) -> float:
    """How many times shorter a pod counts for having waited."""
    return 1 + (max(now - pod.created, 0) / pod.ageing_time) ** AGEING_POWER


def rank(pod: Job | Pending, now: float) -> Rank:
    """Lower goes first: by priority; then pods that may not be held, oldest first; then the shortest."""
    holdable = may_hold(pod, now)
    length = pod.typical / ageing(pod, now) if holdable else 0.0
    return -pod.priority, holdable, length, pod.created, pod.key


def queue_order(
    *, priority: Ints, created: Floats, hold_until: Floats, typical: Floats, ageing_time: float, now: float
) -> Ints:
    """`rank` for thousands of pods at once: their positions, the first to go first. Ties keep their order."""
    holdable = now < hold_until
    aged = 1 + (np.maximum(now - created, 0) / ageing_time) ** AGEING_POWER
    return np.lexsort((created, np.where(holdable, typical / aged, 0.0), holdable, -priority))


def shortlist(pending: Sequence[Pending], *, now: float) -> list[str]:
    """The keys of at most `MOST_PLANNED` pods. Those that had nowhere to go when last looked at come last."""
    queue = sorted(pending, key=lambda pod: (pod.typical == math.inf, rank(pod, now)))
    return [queue[place].key for place in worth_planning([pod.reach for pod in queue])]


def worth_planning(reaches: Sequence[int]) -> list[int]:
    """Places in the queue, given the reach of the pod at each."""
    seen = Counter(reaches[:FRONT])
    extra: list[list[int]] = [[] for _ in range(EACH_REACH)]
    for place, reach in enumerate(reaches[FRONT:], start=FRONT):
        if seen[reach] < EACH_REACH:
            extra[seen[reach]].append(place)
            seen[reach] += 1
    # Every reach gets its first pod before any gets a second.
    return [*range(min(FRONT, len(reaches))), *(place for turn in extra for place in turn)][:MOST_PLANNED]
