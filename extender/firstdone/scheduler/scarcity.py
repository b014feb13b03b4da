"""Leaves scarce GPUs to those who need them: the one large card, or a whole node."""

from typing import NamedTuple

import numpy as np

from firstdone.estimate.arrays import Floats, Ints, Mask
from firstdone.scheduler.candidates import Candidate
from firstdone.scheduler.snapshot import Snapshot

# A job runs at most this much longer so that others may have a node. One that gains more there takes it.
MOST_TOLL = 0.3
TIE_BREAK = 1e-3
# One job is no demand. The commonest few needs bound the work.
FEWEST_JOBS, MOST_NEEDS = 2, 8


class _Need(NamedTuple):
    """Recent jobs that only some nodes could run, or that took several GPUs of one."""

    nodes: Mask
    gpus: int
    # How many came for each place that would suit them.
    jobs: float


class Scarcity:
    """Goes by the jobs that have started lately. With no such demand, it changes no choice."""

    def __init__(self, snapshot: Snapshot, resource: str, now: float) -> None:
        self._alike, starts = 1 + snapshot.settings.tie / 4, snapshot.starts
        self._span, self._needs = now - starts.latest[0].at if starts.latest else 0.0, []
        for (wanted, gpus, reach), jobs in starts.needs.most_common(MOST_NEEDS):
            if wanted == resource and jobs >= FEWEST_JOBS:
                nodes, places = snapshot.usage.places_among(reach, resource, gpus)
                # Jobs that could have had any GPU need none in particular.
                if places and (gpus > 1 or places < snapshot.usage.places_among(None, resource, 1)[1]):
                    self._needs.append(_Need(nodes, gpus, jobs / places))

    def __bool__(self) -> bool:
        return bool(self._needs)

    def spare(self, job: Candidate, free: Mask, pick: int, idle: Ints) -> tuple[int, Mask]:
        """The free node to take in place of `pick`, and those that others need no more than that one."""
        if not self._needs:
            return pick, free
        (rows,) = (free & (job.cost <= job.cost[pick] * (1 + MOST_TOLL) * self._alike)).nonzero()
        toll = self._toll(job, rows, idle, job.seconds[pick])
        price, own = job.cost[rows] * (1 + np.minimum(toll - toll.min(), MOST_TOLL)), rows.searchsorted(pick)
        if len(better := np.flatnonzero((toll < toll[own]) & (price <= price[own] * self._alike))):
            better = better[price[better] <= price[better].min() * self._alike]
            own = better[np.lexsort((price[better], toll[better]))[0]]
        spared = np.zeros_like(free)
        spared[rows[toll <= toll[own]]] = True
        return int(rows[own]), spared

    def _toll(self, job: Candidate, rows: Ints, idle: Ints, seconds: float) -> Floats:
        """The jobs that would come for each node meanwhile, each to wait for half of this one's run."""
        toll, meanwhile = np.zeros(len(rows)), seconds / max(self._span, seconds, 1e-9)
        for nodes, gpus, jobs in self._needs:
            # The emptier a node, the nearer it is to holding a wider job.
            wanted = nodes[rows] * (np.minimum(idle[rows] / gpus, 1) if gpus > job.gpus else 1)
            # The first finds another place, so less demand than that only breaks ties.
            toll += wanted * (max(jobs * meanwhile - 1, 0) / 2 + TIE_BREAK)
        return toll
