"""The cluster at one moment, as the engine reads it."""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from firstdone.estimate.arrays import Mask
from firstdone.estimate.learned.lengths import Length
from firstdone.scheduler.pods import Nodes, PendingPod, unpacked
from firstdone.scheduler.settings import Settings
from firstdone.scheduler.usage import Usage

T = TypeVar("T")

# Ageing and scarcity go by this many of the latest jobs to start.
REMEMBERED = 500


class Start(NamedTuple):
    """A job that was given GPUs."""

    at: float
    row: int
    created: float
    # Its expected run time; inf if nothing says.
    seconds: float
    namespace: str
    # What one member needed: its GPUs, on one of these nodes. None if that was not seen.
    resource: str
    gpus: int
    reach: Nodes | None


class Starts:
    """The latest jobs to start, and how many of them had each need."""

    def __init__(self, starts: Iterable[Start] = ()) -> None:
        self.latest = deque[Start]()
        self.needs = Counter[tuple[str, int, Nodes | None]]()
        for start in starts:
            self.add(start)

    def copy(self) -> "Starts":
        return Starts(self.latest)

    def add(self, start: Start) -> None:
        self.latest.append(start)
        self.needs[start[-3:]] += 1
        if len(self.latest) > REMEMBERED:
            self.needs[need := self.latest.popleft()[-3:]] -= 1
            if not self.needs[need]:
                del self.needs[need]


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """It is never written to, and lasts only while its parts stay as they are."""

    settings: Settings
    usage: Usage
    pending: Mapping[str, PendingPod]
    starts: Starts = field(default_factory=Starts)
    # The weight of each namespace that has a `share`.
    shares: Mapping[str, float] = field(default_factory=dict)
    # By GPU resource: the lowest priority of a pod that another scheduler has been seen to bind.
    foreign: Mapping[str, int] = field(default_factory=dict)
    _found: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def remembered(self, key: Hashable, find: Callable[[], T]) -> T:
        """For what many pods ask alike. Do not write to the result."""
        if key not in self._found:
            self._found[key] = find()
        found: T = self._found[key]
        return found

    @cached_property
    def lowest_priority(self) -> float:
        """Of any pod that runs, waits, or may come through another scheduler."""
        pending = (each.priority for each in self.pending.values())
        return min([self.usage.lowest_priority, *self.foreign.values(), *pending])

    def length(self, pod: PendingPod) -> Length:
        return self.usage.lengths.of(pod.kind)

    def nodes(self, nodes: Nodes) -> Mask:
        return unpacked(nodes, self.usage.size)

    def room_for(self, pod: PendingPod) -> Mask:
        """The nodes with enough free for one such pod, whether or not it may run there."""
        return self.remembered(pod.requests, lambda: self.usage.has_room_for(pod.requests))

    def places_if_empty(self, pod: PendingPod) -> int:
        """How many such pods the nodes that suit it could ever hold."""
        offered, nodes = self.usage.offered, self.nodes(pod.reach)
        places = np.min([offered(name)[nodes] / amount for name, amount in pod.requests if amount], axis=0)
        return int(np.floor(places).sum())

    def open_to(self, pod: PendingPod) -> Mask:
        """Where it would go now if nobody held it."""
        nodes = self.room_for(pod) & self.nodes(pod.reach)
        return nodes & ~self.nodes(pod.unoffered) if pod.unoffered else nodes
