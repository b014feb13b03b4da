"""What kube-scheduler's latest calls to filter have shown: its pace, and the pods on their way to a node."""

import math
from typing import NamedTuple

from firstdone.cache.cache import Cache
from firstdone.estimate.arrays import Mask

# Pods on their way to a node.
MOST_SENT = 32
# Calls further apart than this mean that the scheduler had run out of pods to try.
LONGEST_TRY_S = 0.25
# The weight of each try in the running mean of their lengths.
TRY_WEIGHT = 0.05


class _Sent(NamedTuple):
    """A pod that filter let through. The rows are those of the fleet at `membership`."""

    membership: int
    passed: Mask


class Attempts:
    """The scheduler's recent tries."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self.last = -math.inf
        # The mean length of one.
        self.seconds_each = 0.0
        self._sent: dict[str, _Sent] = {}

    @property
    def in_flight(self) -> int:
        """Pods that filter has let through, and whose bindings have yet to be heard of."""
        return sum(uid in self._cache.occupants for uid in self._sent)

    def begin(self, uid: str, now: float) -> None:
        if 0 <= (gap := now - self.last) < LONGEST_TRY_S:
            self.seconds_each += TRY_WEIGHT * (gap - self.seconds_each)
        self.last = now
        self._sent.pop(uid, None)

    def send(self, uid: str, passed: Mask) -> None:
        self._sent[uid] = _Sent(self._cache.fleet.membership, passed)
        if len(self._sent) > MOST_SENT:
            del self._sent[next(iter(self._sent))]

    def arrived(self, uid: str) -> None:
        self._sent.pop(uid, None)

    def surely_free(self, nodes: Mask) -> Mask:
        """Less those that a pod in flight may have got: among ties, the scheduler need not take our pick."""
        for uid, sent in self._sent.items() if nodes.any() else ():
            if uid in self._cache.occupants and sent.membership == self._cache.fleet.membership:
                nodes = nodes & ~sent.passed
        return nodes
