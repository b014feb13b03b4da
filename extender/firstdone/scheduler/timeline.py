"""When each GPU will be free, as a plan books jobs on the supply."""

from bisect import bisect_right
from collections.abc import Iterable

import numpy as np

from firstdone.estimate.arrays import Floats, Mask
from firstdone.scheduler.backlog import STARVING, Job, may_hold, overdue_wait
from firstdone.scheduler.supply import Supply


class Timeline:
    """The supply, less the jobs booked on it so far."""

    def __init__(self, supply: Supply, *, sizes: Iterable[int], now: float) -> None:
        self._supply, self._now = supply, now
        self._waits = {gpus: supply.waits(gpus) for gpus in sizes}
        # Filled a node at a time: a plan touches few of thousands.
        self._free_times: dict[int, list[float]] = {}
        # The GPUs on which no job has started.
        self.idle = supply.free.copy()
        # When the first job that waits for each node is due to start. The idle GPUs that it needs are kept.
        self._kept_until = np.full(len(supply.free), np.inf)
        self._overdue_wait = np.zeros(len(supply.free))

    def waits(self, gpus: int) -> Floats:
        """Seconds until each node has this many GPUs free, after every job booked so far."""
        return self._waits[gpus]

    def free_times(self, row: int) -> list[float]:
        """The same for each GPU of one node, soonest first."""
        if row not in self._free_times:
            self._free_times[row] = self._supply.free_times(row)
        return self._free_times[row]

    def open_to(self, job: Job) -> Mask:
        """Where the job could start now. It may borrow a kept GPU if it will give it back in time."""
        room: Mask = (self.idle >= job.gpus) & (job.seconds < np.inf)
        harmless: Mask = (job.seconds <= self._kept_until) | (self._waits[job.gpus] == 0)
        if may_hold(job, self._now):
            return room & harmless
        return room & (harmless | (self._overdue_wait <= STARVING * job.seconds)) if job.yields else room

    def start(self, job: Job, row: int) -> None:
        self.idle[row] -= job.gpus
        times = self.free_times(row)
        # Any others that it takes are borrowed, and already booked for longer.
        if unkept := min(bisect_right(times, 0), job.gpus):
            occupy(times, unkept, job.occupies(row))
            self._update(row)

    def queue(self, job: Job, row: int) -> None:
        self._kept_until[row] = min(self._kept_until[row], self._waits[job.gpus][row])
        self._overdue_wait[row] = max(self._overdue_wait[row], overdue_wait(job, self._now))
        occupy(self.free_times(row), job.gpus, job.occupies(row))
        self._update(row)

    def _update(self, row: int) -> None:
        times = self._free_times[row]
        for gpus, waits in self._waits.items():
            waits[row] = times[gpus - 1] if gpus <= len(times) else np.inf


def occupy(times: list[float], gpus: int, seconds: float) -> float:
    """Run a job as soon as enough of one node's GPUs are free, and return its start.

    It takes those that come free last before it starts, so no GPU is idle for it that need not be.
    """
    if gpus > len(times):
        return np.inf
    start = times[gpus - 1]
    last = bisect_right(times, start)
    times[last - gpus : last] = [start + seconds] * gpus
    times.sort()
    return start
