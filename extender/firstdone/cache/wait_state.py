"""What is kept of pending pods beside their objects."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from firstdone.estimate.learned.lengths import JobKind
from firstdone.scheduler.pods import Nodes, Requests
from firstdone.workload.pod import Pod
from firstdone.workload.scheduling import Constraints


@dataclass(slots=True)
class WaitState:
    """The facts about a pod's wait that outlast each try, and that decide how it may be held."""

    # When it last reached filter. If it ever has, this extender places it, whatever scheduler it names.
    came: float = -math.inf
    first_held: float | None = None
    # When, as of its latest hold, time alone would change filter's answer.
    held_until: float = math.inf
    # Seconds spent waiting while a GPU that it could use stood idle.
    idled: float = 0.0
    # The part of that which was only supposed, after a restart.
    supposed_idled: float = 0.0
    # Nodes that had room for it and that kube-scheduler did not offer, for a reason that cannot be seen.
    unoffered: set[str] = field(default_factory=set)
    # It has left a free GPU untouched for so long that it is not expected to take any.
    stuck: bool = False


NEVER_TRIED = WaitState()


class Outline(NamedTuple):
    """Enough of a pod's estimate to give it a place in the order. `PendingPod` says what each field means."""

    made: float
    # The fleet's, to which the rows belong.
    membership: int
    kind: JobKind
    least: float
    reach: Nodes
    accepted: Nodes


class Likeness(NamedTuple):
    """What the pods of one template have in common."""

    priority: int
    gpu_resource: str
    constraints: Constraints
    requests: Requests


class Contenders(dict[Likeness, dict[str, Pod]]):
    """The pending pods that could take a GPU, by likeness and then by uid."""

    def add(self, pod: Pod) -> None:
        if likeness := _likeness(pod):
            self.setdefault(likeness, {})[pod.uid] = pod

    def remove(self, pod: Pod) -> None:
        if likeness := _likeness(pod):
            del self[likeness][pod.uid]
            if not self[likeness]:
                del self[likeness]


def _likeness(pod: Pod) -> Likeness | None:
    if not pod.gpus or pod.scheduling.dormant:
        return None
    return Likeness(pod.priority, pod.gpu_resource, pod.scheduling.constraints, tuple(pod.requests.items()))
