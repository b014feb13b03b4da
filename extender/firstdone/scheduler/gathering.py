"""Whether GPUs that stand idle while a wide job gathers the rest would be better used by other jobs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from firstdone.scheduler.candidates import Candidate
from firstdone.scheduler.capacity import Capacity
from firstdone.scheduler.timeline import Timeline, occupy

# By row, the jobs of a plan in the order in which they get that node's GPUs.
Lines = Mapping[int, Sequence[Candidate]]


def overtakers(
    starting: Lines, waiting: Lines, capacity: Capacity, timeline: Timeline
) -> Iterator[tuple[Candidate, int]]:
    """The waiting jobs that should start at once on kept GPUs, since that lowers total completion time."""
    kept = [
        row
        for row, line in waiting.items()
        if 0 < timeline.idle[row] < line[0].gpus and not any(job.overdue or job.is_gang for job in line)
    ]
    if not kept:
        return
    lines = _Lines(starting, waiting, capacity, timeline)
    for row in kept:
        # Together they may gain more than the wide job loses, although none does alone.
        blocked = sorted(lines.blocked_on(row), key=lambda job: job.seconds[row])
        gains = [lines.gain(blocked[:count], row) for count in range(len(blocked) + 1)]
        chosen = blocked[: int(np.argmax(gains))]
        lines.start(chosen, row)
        yield from ((job, row) for job in chosen)


class _Lines:
    """A plan in which jobs can be moved to the front of a node, while the rest keep their order."""

    def __init__(self, starting: Lines, waiting: Lines, capacity: Capacity, timeline: Timeline) -> None:
        self._timeline, self._waiting = timeline, {row: list(line) for row, line in waiting.items()}
        self._rows = {job.key: row for row, line in waiting.items() for job in line}
        self._times = {row: _after(capacity.free_times(row), starting.get(row, ()), row) for row in waiting}
        self._finishes = {
            job.key: finish for row, line in waiting.items() for job, finish in self._run(line, row)
        }

    def blocked_on(self, row: int) -> Iterator[Candidate]:
        """As many of the jobs that would finish sooner on the node's idle GPUs as those have room for."""
        idle = int(self._timeline.idle[row])
        jobs = [job for line in self._waiting.values() for job in line if not job.is_gang]
        for job in sorted(jobs, key=lambda job: (-job.pod.priority, job.gpus * job.seconds[row], job.key)):
            if job.gpus <= idle and job.cost[row] < self._finishes[job.key] < np.inf:
                idle -= job.gpus
                yield job

    def gain(self, jobs: Sequence[Candidate], row: int) -> float:
        """By how much total completion time falls if these jobs start there now."""
        keys = {job.key for job in jobs}
        finishes = [(job, float(job.seconds[row])) for job in jobs]
        for each in {row} | {self._rows[key] for key in keys}:
            rest = [job for job in self._waiting[each] if job.key not in keys]
            finishes += self._run(rest, each, ahead=jobs if each == row else ())
        return sum(
            self._finishes[job.key] - self._or_elsewhere(job, finish)
            for job, finish in finishes
            if job.pod.planned and finish != self._finishes[job.key]
        )

    def start(self, jobs: Sequence[Candidate], row: int) -> None:
        self._times[row] = _after(self._times[row], jobs, row)
        for job in jobs:
            self._waiting[self._rows[job.key]].remove(job)
        for each in {row} | {self._rows[job.key] for job in jobs}:
            self._finishes |= {job.key: finish for job, finish in self._run(self._waiting[each], each)}

    def _run(
        self, line: Iterable[Candidate], row: int, ahead: Iterable[Candidate] = ()
    ) -> list[tuple[Candidate, float]]:
        times = _after(self._times[row], ahead, row)
        return [(job, occupy(times, job.gpus, job.occupies(row)) + float(job.seconds[row])) for job in line]

    def _or_elsewhere(self, job: Candidate, finish: float) -> float:
        """A job that is put back may do better at the end of another node's line."""
        if finish <= self._finishes[job.key]:
            return finish
        others = self._timeline.waits(job.gpus) + job.seconds
        others[self._rows[job.key]] = finish
        return max(float(others.min()), self._finishes[job.key])


def _after(times: Sequence[float], jobs: Iterable[Candidate], row: int) -> list[float]:
    times = list(times)
    for job in jobs:
        occupy(times, job.gpus, job.occupies(row))
    return times
