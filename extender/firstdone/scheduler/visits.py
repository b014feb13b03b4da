"""The pods of a replay that no strategy moves, such as servers. They come and go as they really did."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from firstdone.scheduler.pods import PendingPod, RunningPod, unpacked
from firstdone.scheduler.usage import Usage


class Visit(NamedTuple):
    """A pod that has its GPUs from its `start` until then. Its key is a number, as no job's is."""

    pod: RunningPod
    end: float


class Visitors:
    """Those that are yet to come."""

    def __init__(self, visits: Iterable[Visit], usage: Usage) -> None:
        self._visits, self._usage = deque(sorted(visits, key=lambda visit: visit.pod.start)), usage

    def are_due(self, now: float) -> bool:
        return bool(self._visits) and self._visits[0].pod.start <= now

    def seat(self, pending: Sequence[PendingPod], now: float) -> Iterator[Visit]:
        """Yields each as it gets its GPUs. None takes the last room of a job that came before it."""
        put_off = []
        while self.are_due(now):
            if (visit := self._visits.popleft()).end <= now:
                continue
            self._usage.add(visit.pod)
            if any(self._is_shut_out(pod, visit.pod) for pod in pending):
                self._usage.remove(visit.pod.key)
                put_off.append(visit)
            else:
                yield visit
        self._visits.extendleft(reversed(put_off))

    def _is_shut_out(self, pod: PendingPod, visitor: RunningPod) -> bool:
        reach = unpacked(pod.reach, self._usage.size)
        if pod.created > visitor.start or not reach[visitor.row]:
            return False
        left = self._usage.offered(pod.resource).copy()
        for each in self._usage.running.values():
            left[each.row] -= each.requests.get(pod.resource, 0) * isinstance(each.key, int)
        return bool((np.maximum(left[reach], 0) // pod.gpus).sum() < pod.size)
