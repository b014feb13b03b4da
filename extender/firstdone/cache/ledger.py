"""What each node offers, what its pods hold, and when its GPUs come back."""

import heapq
import math
from collections import Counter
from collections.abc import Hashable, Mapping

import numpy as np

from firstdone.estimate.arrays import Floats, Ints, Mask, grown
from firstdone.scheduler.supply import Supply, remaining

# Every real node has these, so one from a hand-written file that omits them has plenty.
_UNIVERSAL = ("cpu", "memory", "pods", "ephemeral-storage")
# Sums of millicores are not exact in floating point.
_ROUNDING = 1e-6
# kube-scheduler's watch may hear of a pod's end this much later than ours.
NEWS_S = 2.0
_OFFERED, _HELD, _LASTING = range(3)
_NOTHING = np.zeros(0)


class Ledger:
    """Amounts of each resource, by row."""

    def __init__(self) -> None:
        self.size = 0
        self._books: dict[str, Floats] = {}
        self._last_ending: Floats = np.zeros(0)
        self._ready: Mask = np.zeros(0, np.bool_)
        self.any_unready = False
        # What the pods of each priority hold, and how many there are.
        self._by_priority: dict[int, dict[str, Floats]] = {}
        self._priorities: Counter[int] = Counter()

    def offer(self, row: int, allocatable: Mapping[str, float], *, ready: bool = True) -> None:
        self.size = max(self.size, row + 1)
        self._ready = grown(self._ready, row, True)
        if self._ready[row] != ready:
            self._ready[row] = ready
            self.any_unready = not self._ready.all()
        self._last_ending = grown(self._last_ending, row, -math.inf)
        for resource in {*self._books, *allocatable, *_UNIVERSAL}:
            absent = math.inf if resource in _UNIVERSAL else 0.0
            self._book(resource)[_OFFERED, row] = allocatable.get(resource, absent)

    def hold(
        self, row: int, requests: Mapping[str, float], *, priority: int, lasting: bool, sign: int = 1
    ) -> None:
        """A `lasting` pod is not expected to give anything back. A `sign` of -1 undoes the hold."""
        level = self._by_priority.setdefault(priority, {})
        for resource, amount in requests.items():
            level[resource] = grown(level.get(resource, _NOTHING), row, 0)
            level[resource][row] += sign * amount
            book = self._book(resource)
            book[_HELD, row] += sign * amount
            if lasting:
                book[_LASTING, row] += sign * amount
        self._priorities[priority] += sign
        if not self._priorities[priority]:
            del self._priorities[priority], self._by_priority[priority]

    @property
    def ready(self) -> Mask:
        """Do not write to it."""
        return self._ready[: self.size]

    @property
    def lowest_priority(self) -> float:
        return min(self._priorities, default=math.inf)

    def note_ending(self, row: int, now: float) -> None:
        self._last_ending[row] = now

    def just_freed(self, now: float) -> Mask:
        """The nodes that kube-scheduler may still take to be full."""
        return self._last_ending[: self.size] > now - NEWS_S

    def offered(self, resource: str) -> Floats:
        return self._line(resource, _OFFERED)

    def free(self, resource: str) -> Floats:
        return self._line(resource, _OFFERED) - self._line(resource, _HELD)

    def has_room(self, resource: str, amount: float) -> Mask:
        return self.free(resource) >= amount - _ROUNDING

    def has_room_for(self, requests: Mapping[str, float]) -> Mask:
        rooms: Mask = np.logical_and.reduce([self.has_room(*request) for request in requests.items()])
        return rooms

    def has_room_by_evicting(self, requests: Mapping[str, float], *, below: int) -> Mask:
        """The nodes that have pods of lower priority, and would have room without them."""
        nodes = self._held_below("pods", below) > 0
        for resource, amount in requests.items():
            nodes &= self.free(resource) + self._held_below(resource, below) >= amount - _ROUNDING
        return nodes

    def will_have_room(self, resource: str, amount: float) -> Mask:
        """Once the pods that are expected to end have ended."""
        return self._line(resource, _OFFERED) - self._line(resource, _LASTING) >= amount - _ROUNDING

    def _held_below(self, resource: str, priority: int) -> Floats:
        total = np.zeros(self.size)
        for level, held in self._by_priority.items():
            if level < priority and resource in held:
                total[: len(held[resource])] += held[resource][: self.size]
        return total

    def _line(self, resource: str, line: int) -> Floats:
        return self._book(resource)[line, : self.size] if resource in self._books else np.zeros(self.size)

    def _book(self, resource: str) -> Floats:
        book = self._books.get(resource)
        if book is None or book.shape[1] < self.size:
            book = self._books[resource] = grown(np.zeros((3, 0)) if book is None else book, self.size, 0)
        return book


class Runs:
    """The pods, by uid, and the claims that hold one GPU resource and are expected to end."""

    def __init__(self) -> None:
        self._slots: dict[Hashable, int] = {}
        self._uids: list[Hashable] = []
        self._places: Ints = np.zeros((2, 0), np.intp)
        self._times: Floats = np.zeros((3, 0))

    def add(
        self, uid: Hashable, *, row: int, gpus: int, start: float, seconds: float, ends_by: float
    ) -> None:
        """`seconds` is inf with no estimate, and `ends_by` for a pod that nothing will stop."""
        slot = self._slots[uid] = len(self._uids)
        self._uids.append(uid)
        self._places, self._times = grown(self._places, slot, 0), grown(self._times, slot, 0)
        self._places[:, slot], self._times[:, slot] = (row, gpus), (start, seconds, ends_by)

    def remove(self, uid: Hashable) -> None:
        slot, last = self._slots.pop(uid), self._uids.pop()
        if last != uid:
            self._uids[slot], self._slots[last] = last, slot
            self._places[:, slot] = self._places[:, len(self._uids)]
            self._times[:, slot] = self._times[:, len(self._uids)]

    def supply(self, free: Floats, now: float) -> Supply:
        rows, gpus = self._places[:, : len(self._uids)].copy()
        start, seconds, ends_by = self._times[:, : len(self._uids)]
        busy_for = remaining(seconds=seconds, elapsed=np.maximum(now - start, 0))
        if len(leaving := np.flatnonzero(ends_by < np.inf)):
            # One that outstays that is stuck, whatever its estimate was.
            overstay = now - ends_by[leaving]
            grace = remaining(seconds=np.zeros(len(leaving)), elapsed=overstay)
            busy_for[leaving] = np.where(overstay < 0, np.minimum(busy_for[leaving], grace), grace)
        return Supply(np.maximum(free, 0).astype(np.intp), rows, gpus, busy_for)


class Loads:
    """How many pods are still reading their weights on each node."""

    def __init__(self) -> None:
        self._counts: Floats = np.zeros(0)
        self._loading: dict[str, tuple[int, float]] = {}
        self._by_end: list[tuple[float, str]] = []

    def add(self, uid: str, *, row: int, until: float, now: float) -> None:
        self._expire(now)
        if until > now:
            self._counts = grown(self._counts, row, 0)
            self._counts[row] += 1
            self._loading[uid] = row, until
            heapq.heappush(self._by_end, (until, uid))

    def remove(self, uid: str) -> None:
        if uid in self._loading:
            self._counts[self._loading.pop(uid)[0]] -= 1
            if len(self._by_end) > 2 * len(self._loading):
                self._by_end = sorted((until, uid) for uid, (_, until) in self._loading.items())

    def counts(self, size: int, now: float) -> Floats | None:
        self._expire(now)
        if not self._loading:
            return None
        self._counts = grown(self._counts, size, 0)
        return self._counts[:size]

    def _expire(self, now: float) -> None:
        while self._by_end and self._by_end[0][0] <= now:
            until, uid = heapq.heappop(self._by_end)
            if uid in self._loading and self._loading[uid][1] == until:
                self.remove(uid)
