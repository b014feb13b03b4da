"""Pods as the engine sees them. A node is a row of the fleet."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from firstdone.estimate.arrays import Floats, Mask
from firstdone.estimate.learned.lengths import JobKind
from firstdone.scheduler.reasons import Reason

# A mask in bits, which is small, and equal for pods that can run on the same nodes.
Nodes = bytes
Requests = tuple[tuple[str, float], ...]


def packed(mask: Mask) -> Nodes:
    return np.packbits(mask).tobytes().rstrip(b"\0")


@lru_cache(maxsize=256)
def unpacked(nodes: Nodes, size: int) -> Mask:
    """Nodes that have joined since are left out. Do not write to the result."""
    return np.unpackbits(np.frombuffer(nodes or b"\0", np.uint8), count=size).astype(np.bool_)


class RunTimes(NamedTuple):
    """A pod's figures on each node, which like pods share. Its kind's `Length` multiplies the seconds."""

    # inf where it cannot run.
    seconds: Floats
    # Relative, and inf where the node's figures are guessed.
    uncertainty: Floats
    pace: Floats
    # Multiplies the seconds wherever nodes are compared, so that a doubted one comes after all the rest.
    doubt: Floats | None = None
    # What each other pod that reads the node's disk adds, and how long after its binding this one does so.
    per_loader: Floats | None = None
    loaded: Floats | None = None


class Evicts(Enum):
    """What kube-scheduler would evict pods of lower priority to get for a pod."""

    NOTHING = auto()
    # CPU and memory, but no GPU: nobody is evicted to free a DRA device.
    OTHERS = auto()
    ANYTHING = auto()
    # It has evicted some already.
    ALREADY = auto()


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class PendingPod:
    """A pod that waits for GPUs, or all the waiting members of a gang."""

    key: str
    kind: JobKind
    priority: int = 0
    created: float
    # Of one member.
    resource: str
    gpus: int
    requests: Requests
    # Where it could run if the node were empty, and where kube-scheduler thinks so.
    reach: Nodes
    accepted: Nodes
    # The least of its `RunTimes.seconds`. Thousands of pods cannot all keep those, so they are asked for.
    least: float
    times: Callable[[], RunTimes]

    # False for a pod that only counts as demand: it is never made to wait, and no GPU is kept for it.
    planned: bool = True
    # Why that is so, or else why its own words give no time to wait on.
    reason: Reason | None = None
    # False for another scheduler's.
    ours: bool = True
    # False for a server.
    ends: bool = True
    evicts: Evicts = Evicts.ANYTHING
    max_wait: float | None = None
    # From when any more waiting could cost it a deadline.
    due: float = math.inf
    # Kubernetes ends it this long after its start, or else at this moment.
    deadline: float = math.inf
    ends_by: float = math.inf

    # A gang's pods, and how many of them must start together.
    members: tuple[str, ...] = ()
    size: int = 1
    # Until then its missing members are waited for.
    complete_at: float = -math.inf
    # If part of it is bound: the `RunTimes.seconds` of the slowest of those.
    slowest: float | None = None

    # It has been held, and for this long beside an idle GPU that it could use.
    held: bool = False
    idled: float = 0.0
    # The part of that which rests on an annotation, and so buys no place.
    supposed_idled: float = 0.0
    # Nodes that had room and were not offered; and those that would take it, but might not start it.
    unoffered: Nodes = b""
    unsound: Nodes = b""

    @property
    def namespace(self) -> str:
        return self.kind.namespace

    @property
    def uids(self) -> tuple[str, ...]:
        return self.members or (self.key,)


class RunningPod(NamedTuple):
    """What a pod, or a claim, has of one node, and until when."""

    key: Hashable
    row: int
    priority: int
    requests: Mapping[str, float]
    # Its GPUs are among the requests, under this name.
    resource: str
    kind: JobKind
    start: float
    # As `RunTimes.seconds`; inf if it is not expected to end.
    seconds: float = math.inf
    # When Kubernetes ends it at the latest.
    ends_by: float = math.inf
    loading_until: float = -math.inf

    @property
    def leaves(self) -> bool:
        return min(self.seconds, self.ends_by) < math.inf
