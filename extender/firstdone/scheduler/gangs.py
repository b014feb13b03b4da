"""Where a gang finishes first. Its members start together, and all run at the slowest one's pace."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from firstdone.estimate.arrays import Floats, Ints
from firstdone.scheduler.candidates import Candidate

# Nodes are sorted into at most this many speeds, which bounds the work.
MOST_SPEEDS = 12


class Spread(NamedTuple):
    """A node for each member, the slowest of them, and the wait until all have room."""

    rows: tuple[int, ...]
    slowest: int
    wait: float


def best_spread(job: Candidate, places: Ints, waits: Callable[[int], Floats], *, tie: float) -> Spread | None:
    """`places` counts the members that each node could hold, and `waits` gives those for so many GPUs.

    A faster GPU is taken only if the whole gang gains by it.
    """
    size, (rows,) = job.pod.size, ((places > 0) & (job.cost < np.inf)).nonzero()
    if places[rows].sum() < size:
        return None
    # A line for each member more on one node, and a column for each node.
    counts = np.arange(1, min(size, places[rows].max()) + 1)
    slots = np.array([waits(count * job.gpus)[rows] for count in counts])
    slots[counts[:, None] > places[rows]] = np.inf
    cost = job.cost[rows]
    speeds = _speeds(cost, tie)
    options = [
        (start + cost[speeds <= speed].max(), speed, start)
        for speed in range(speeds.max() + 1)
        if (among := slots[:, speeds <= speed].ravel()).size >= size
        and (start := np.partition(among, size - 1)[size - 1]) < np.inf
    ]
    if not options:
        return None
    _, speed, start = min(options)
    ready = np.where(speeds <= speed, (slots <= start).sum(axis=0), 0)
    chosen, slowness = list[int](), _speeds(own := job.pod.times().seconds[rows], tie)
    while (left := size - len(chosen)) > 0:
        # The slowest that will do, on the fewest nodes, and then those that fit it most closely.
        at = np.lexsort((-own, ready, -np.minimum(ready, left), -slowness, ready == 0))[0]
        chosen += [int(rows[at])] * min(left, ready[at])
        ready[at] = 0
    return Spread(tuple(chosen), max(chosen, key=lambda row: job.cost[row]), float(start))


def _speeds(cost: Floats, tie: float) -> Ints:
    """A number for each node, from 0 for the fastest. Those within a tie of each other share one."""
    speeds, edge = np.zeros(len(cost), np.intp), cost.min() * (1 + tie)
    step = max(1 + tie, (cost.max() / max(cost.min(), 1e-9)) ** (1 / MOST_SPEEDS))
    while (slower := cost > edge).any():
        speeds += slower
        edge = cost[slower].min() * (1 + tie if speeds.max() < MOST_SPEEDS else step)
    return speeds
