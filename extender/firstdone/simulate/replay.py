"""Run a scenario on virtual time, with a policy choosing what starts."""

import heapq
import math
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from firstdone.estimate.arrays import Ints, Mask
from firstdone.scheduler.scale import REMEMBERED, time_scale
from firstdone.scheduler.supply import Supply, remaining
from firstdone.simulate.scenario import Scenario, Taken, Task


class Execution(NamedTuple):
    """One job on one node. These sort by their finish."""

    finish: float
    key: str
    start: float
    row: int
    task: Task


class Cluster:
    """What a policy may see and do."""

    def __init__(self, scenario: Scenario) -> None:
        self.tie = scenario.settings.tie
        self.now = 0.0
        # Below zero where a bystander has come before the job that has its GPUs here is done.
        self.free = scenario.gpus.copy()
        # By key, in order of arrival.
        self.waiting: dict[str, Task] = {}
        self.runs: dict[str, Execution] = {}
        # The jobs that now wait beside an idle GPU, and for how long each has done so.
        self.idling: Collection[str] = ()
        self.idled: dict[str, float] = defaultdict(float)
        self._running: list[Execution] = []
        self._finished: deque[float] = deque(maxlen=REMEMBERED)
        # Bystanders that have yet to take their GPUs, those that have them, and the GPUs that are left.
        self._coming = deque(scenario.taken)
        self._staying: list[tuple[float, Taken]] = []
        self._left = scenario.gpus.copy()

    def room_for(self, task: Task) -> Mask:
        return task.fits & (self.free >= task.job.gpus)

    def with_room(self, tasks: Iterable[Task]) -> Iterator[Task]:
        """Those that could start, each judged after the caller has dealt with the one before."""
        full: set[int] = set()
        for task in tasks:
            if task.pending.reach in full:
                continue
            if self.room_for(task).any():
                yield task
            else:
                full.add(task.pending.reach)

    def free_without(self, *, below: int) -> Ints:
        """The GPUs that each node would have free with no job of lower priority."""
        free = self.free.copy()
        for run in self._running:
            if run.task.job.priority < below:
                free[run.row] += run.task.job.gpus
        return free

    def scale(self) -> float | None:
        return time_scale(list(self._finished), [run.task.job.seconds[run.row] for run in self._ending()])

    def supply(self) -> Supply:
        ending = self._ending()
        return Supply(
            np.maximum(self.free, 0),
            np.array([run.row for run in ending], np.intp),
            np.array([run.task.job.gpus for run in ending], np.intp),
            remaining(
                seconds=np.array([run.task.job.seconds[run.row] for run in ending]),
                elapsed=np.array([self.now - run.start for run in ending]),
            ),
        )

    def start(self, task: Task, row: int) -> None:
        del self.waiting[task.job.key]
        self.free[row] -= task.job.gpus
        run = Execution(self.now + float(task.actual[row]), task.job.key, self.now, row, task)
        self.runs[run.key] = run
        heapq.heappush(self._running, run)

    def advance(self, *, at_most: float) -> None:
        """Move to the next finish, or to `at_most` if that is sooner."""
        ends = [heap[0][0] for heap in (self._running, self._staying) if heap]
        before, self.now = self.now, min([at_most, *ends])
        for key in self.idling:
            self.idled[key] += self.now - before
        self.idling = ()
        while self._running and self._running[0].finish <= self.now:
            run = heapq.heappop(self._running)
            self.free[run.row] += run.task.job.gpus
            self._finished.append(run.finish - run.start)

    def seat_bystanders(self) -> None:
        """They come and go as they really did, but none takes the last room of a job that came before it."""
        while self._staying and self._staying[0][0] <= self.now:
            _, gone = heapq.heappop(self._staying)
            self._give(gone, gone.gpus)
        put_off = []
        while self._coming and self._coming[0].start <= self.now:
            if (taken := self._coming.popleft()).end <= self.now:
                continue
            self._give(taken, -taken.gpus)
            if any(self._is_shut_out(task, taken) for task in self.waiting.values()):
                put_off.append(taken)
            else:
                heapq.heappush(self._staying, (taken.end, taken))
        for taken in reversed(put_off):
            self._give(taken, taken.gpus)
            self._coming.appendleft(taken)

    def _give(self, taken: Taken, gpus: int) -> None:
        self.free[taken.row] += gpus
        self._left[taken.row] += gpus

    def _is_shut_out(self, task: Task, taken: Taken) -> bool:
        came_first = task.job.created <= taken.start and task.fits[taken.row]
        return bool(came_first and not (self._left[task.fits] >= task.job.gpus).any())

    def _ending(self) -> list[Execution]:
        """As in a cluster, nobody waits for a pod whose end is a guess."""
        return [run for run in self._running if run.task.job.uncertainty[run.row] < math.inf]


# Starts what it will, given the jobs that have just arrived. Returns when to ask again if nothing happens.
Dispatcher = Callable[[Cluster, Sequence[Task]], float]


def replay(scenario: Scenario, dispatch: Dispatcher) -> list[Execution]:
    """One run for each task, in the scenario's order."""
    cluster = Cluster(scenario)
    future = deque(sorted(scenario.tasks, key=lambda task: task.job.created))
    ask_again = math.inf
    while future or cluster.waiting:
        cluster.advance(at_most=min(ask_again, future[0].job.created if future else math.inf))
        arrived = []
        while future and future[0].job.created <= cluster.now:
            arrived.append(future.popleft())
        cluster.waiting |= {task.job.key: task for task in arrived}
        cluster.seat_bystanders()
        ask_again = dispatch(cluster, arrived)
    return [cluster.runs[task.job.key] for task in scenario.tasks]
