"""When each GPU will be free, as a plan books jobs on the capacity."""

import math
from bisect import bisect_right

import numpy as np

from firstdone.estimate.arrays import Floats, Mask
from firstdone.scheduler.candidates import Candidate
from firstdone.scheduler.capacity import Capacity

# In a long overload all jobs are overdue, and serving each wide one in turn idles many GPUs. So a job that
# is overdue itself gives way only to one that has waited this many times its run time.
STARVING = 5


class Timeline:
    """The capacity, less the jobs booked on it so far."""

    def __init__(self, capacity: Capacity, now: float) -> None:
        self._capacity, self._now = capacity, now
        self._waits: dict[int, Floats] = {}
        # Filled a node at a time: a plan touches few of thousands.
        self._free_times: dict[int, list[float]] = {}
        # The GPUs on which no job has started.
        self.idle = capacity.free.copy()
        # When the first job that waits for each node is due to start. The idle GPUs that it needs are kept.
        self._kept_until = np.full(len(capacity.free), np.inf)
        self._overdue_wait = np.zeros(len(capacity.free))

    def waits(self, gpus: int) -> Floats:
        """Seconds until each node has this many GPUs free, after every job booked so far."""
        if gpus not in self._waits:
            self._waits[gpus] = self._capacity.waits(gpus)
            for row in self._free_times:
                self._update(row)
        return self._waits[gpus]

    def free_times(self, row: int) -> list[float]:
        """The same for each GPU of one node, soonest first."""
        if row not in self._free_times:
            self._free_times[row] = self._capacity.free_times(row)
        return self._free_times[row]

    def open_to(self, job: Candidate, members: int = 1) -> Mask:
        """Where the job could start now. It may borrow a kept GPU if it will give it back in time."""
        gpus = members * job.gpus
        room: Mask = (self.idle >= gpus) & (job.seconds < np.inf)
        if not room.any() or not (job.may_idle(self._now) or job.yields):
            return room
        harmless: Mask = self.waits(gpus) == 0
        if job.stretch < math.inf:
            harmless |= job.seconds * job.stretch <= self._kept_until
        if gives_way_to_gathering(job, self._now):
            return room & harmless
        return room & (harmless | (self._overdue_wait <= STARVING * job.seconds))

    def start(self, job: Candidate, row: int, seconds: float) -> None:
        self.idle[row] -= job.gpus
        times = self.free_times(row)
        # Any others that it takes are borrowed, and already booked for longer.
        if unkept := min(bisect_right(times, 0), job.gpus):
            occupy(times, unkept, seconds)
            self._update(row)

    def queue(self, job: Candidate, row: int, wait: float, seconds: float) -> None:
        self._kept_until[row] = min(self._kept_until[row], wait)
        if job.overdue:
            self._overdue_wait[row] = max(self._overdue_wait[row], self._now - job.pod.created)
        occupy(self.free_times(row), job.gpus, seconds, wait)
        self._update(row)

    def _update(self, row: int) -> None:
        times = self._free_times[row]
        for gpus, waits in self._waits.items():
            waits[row] = times[gpus - 1] if gpus <= len(times) else np.inf


def gives_way_to_gathering(job: Candidate, now: float) -> bool:
    """Whether it leaves alone the idle GPUs of any job ahead, and not just those of a starving one."""
    return job.may_idle(now) and not job.overdue


def occupy(times: list[float], gpus: int, seconds: float, earliest: float = 0.0) -> float:
    """Run a job as soon as enough of one node's GPUs are free, and return its start.

    It takes those that come free last before it starts, so no GPU is idle for it that need not be.
    """
    if gpus > len(times):
        return np.inf
    start = max(times[gpus - 1], earliest)
    last = bisect_right(times, start)
    times[last - gpus : last] = [start + seconds] * gpus
    times.sort()
    return start
