"""What each node has free as a rollout goes on, and when the rest comes back."""

import heapq
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from firstdone.estimate.arrays import Floats, Ints, Mask
from firstdone.scheduler.scale import time_scale
from firstdone.scheduler.supply import Supply

# Sums of millicores are not exact in floating point.
_ROUNDING = 1e-6


class Tenancy(NamedTuple):
    """What one pod has of one node, and until when."""

    key: str
    row: int
    gpus: int
    # Of CPU, memory and the rest, in the order of `Stock.others`.
    needs: Floats
    # inf for a pod of unknown length.
    until: float
    # Its estimate, which the time scale follows; inf if it has none.
    seconds: float = math.inf


def covers(free: Floats, needs: Floats) -> Mask:
    """The nodes with enough of each resource. `free` has a line for each, and a column for each node."""
    enough: Mask = np.logical_and.reduce(free >= needs[:, None] - _ROUNDING)
    return enough


class Stock:
    """The GPUs of one resource, and what else pods need beside them."""

    def __init__(
        self, gpus: Ints, others: Floats, running: Sequence[Tenancy], finished: Sequence[float], *, room: int
    ) -> None:
        """`gpus` and `others` are what is free beside the `running` pods. `room` more will come."""
        self.gpus, self.others = gpus.copy(), others.copy()
        self._finished = list(finished)
        self._tenancies: list[Tenancy] = []
        self._by_end: list[tuple[float, int]] = []
        # A column for each tenancy, so that a supply is made with no loop. One that is over has inf.
        self._places = np.zeros((2, len(running) + room), np.intp)
        self._times = np.full((2, len(running) + room), np.inf)
        for tenancy in running:
            self._note(tenancy)

    @property
    def next_end(self) -> float:
        return self._by_end[0][0] if self._by_end else math.inf

    def has_room(self, row: int, gpus: int, needs: Floats) -> bool:
        return bool(self.gpus[row] >= gpus and covers(self.others[:, row : row + 1], needs)[0])

    def cramped(self, gpus: int, needs: Floats) -> Mask | None:
        """Any nodes that have the GPUs and lack the rest, which elsewhere may come back with the GPUs."""
        nodes: Mask = (self.gpus >= gpus) & ~covers(self.others, needs)
        return nodes if nodes.any() else None

    def let(self, tenancy: Tenancy) -> None:
        self.gpus[tenancy.row] -= tenancy.gpus
        self.others[:, tenancy.row] -= tenancy.needs
        self._note(tenancy)

    def end_until(self, now: float) -> Iterator[Tenancy]:
        while self.next_end <= now:
            slot = heapq.heappop(self._by_end)[1]
            tenancy, self._times[:, slot] = self._tenancies[slot], np.inf
            self.gpus[tenancy.row] += tenancy.gpus
            self.others[:, tenancy.row] += tenancy.needs
            if tenancy.seconds < math.inf:
                self._finished.append(tenancy.seconds)
            yield tenancy

    def supply(self, now: float) -> Supply:
        (ending,) = ((self._times[0] < np.inf) & (self._places[1] > 0)).nonzero()
        rows, gpus = self._places[:, ending]
        return Supply(self.gpus.copy(), rows, gpus, self._times[0, ending] - now)

    def scale(self) -> float | None:
        return time_scale(self._finished, self._times[1, self._times[1] < np.inf].tolist())

    def _note(self, tenancy: Tenancy) -> None:
        if tenancy.until < math.inf:
            slot = len(self._tenancies)
            self._tenancies.append(tenancy)
            self._places[:, slot] = tenancy.row, tenancy.gpus
            self._times[:, slot] = tenancy.until, tenancy.seconds
            heapq.heappush(self._by_end, (tenancy.until, slot))
