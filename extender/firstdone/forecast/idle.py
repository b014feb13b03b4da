"""Why each free GPU stays free, once the pods that can start have started."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from firstdone.estimate.arrays import Ints, Mask
from firstdone.forecast.outlook import Outlook, Reach
from firstdone.kube.units import duration
from firstdone.scheduler.stock import covers
from firstdone.workload.pod import Pod


class Idleness(StrEnum):
    """Why a GPU is idle. docs/queue.md says what to do about each."""

    HOLD = "hold"
    GATHERING = "gathering"
    FRAGMENTED = "fragmented"
    RESOURCES = "resources"
    NOT_READY = "not-ready"
    CORDONED = "cordoned"
    UNSUITED = "unsuited"
    NO_DEMAND = "no-demand"

    @property
    def is_wanted(self) -> bool:
        """A pod that could use the GPU is waiting. These are the labels of `firstdone_idle_gpus`."""
        return self in (Idleness.HOLD, Idleness.GATHERING, Idleness.FRAGMENTED, Idleness.RESOURCES)


class Idle(NamedTuple):
    """One node's free GPUs of one resource."""

    node: str
    resource: str
    gpus: int
    cause: Idleness
    reason: str


class Vacancies:
    """What is free after the starts that are due now, and which of it each kind of pod could take."""

    def __init__(self, outlook: Outlook) -> None:
        self._outlook, self._reaches = outlook, list(outlook.reaches)
        self.gpus: dict[str, Ints] = {name: each.free.copy() for name, each in outlook.supplies.items()}
        self._others = outlook.others.copy()
        # The pods that go on waiting, the next to start first.
        self._waiting: list[Pod] = []
        for uid, turn in outlook.turns.items():
            pod = outlook.pending[uid].pod
            if turn.start == outlook.now:
                self.gpus[pod.gpu_resource][turn.row] -= pod.gpus
                self._others[:, turn.row] -= outlook.needs(pod, pod.gpu_resource)
            else:
                self._waiting.append(pod)
        self._waiting += [each.pod for uid, each in outlook.pending.items() if uid not in outlook.turns]

    def open_to(self, reach: Reach) -> Mask:
        """The nodes that such a pod could have now."""
        enough = covers(self._others, np.array(reach.needs))
        nodes: Mask = reach.mask & enough & (self.gpus[reach.resource] >= reach.gpus)
        return nodes

    def idle(self) -> Iterator[Idle]:
        for resource, free in sorted(self.gpus.items()):
            left = free > 0
            for cause, nodes, reason in self._causes(resource):
                for row in np.flatnonzero(left & nodes).tolist():
                    yield Idle(self._outlook.names[row], resource, int(free[row]), cause, reason)
                if not (left := left & ~nodes).any():
                    break

    def _causes(self, resource: str) -> Iterator[tuple[Idleness, Mask, str]]:
        """A node has the first that applies to it."""
        outlook, free = self._outlook, self.gpus[resource]
        waiting = [pod for pod in self._waiting if pod.gpu_resource == resource]
        yield Idleness.NOT_READY, ~outlook.ready, "the node is not Ready"
        firsts: dict[Reach, Pod] = {}
        next_on: dict[int, Pod] = {}
        for pod in waiting:
            if entrant := outlook.pending[pod.uid].entrant:
                firsts.setdefault(self._reaches[entrant.reach], pod)
                if entrant.planned and (turn := outlook.turns.get(pod.uid)):
                    next_on.setdefault(turn.row, pod)
        for row, pod in next_on.items():
            if 0 < free[row] < pod.gpus:
                wait = duration(outlook.turns[pod.uid].start - outlook.now)
                reason = f"kept for {pod.name}, which needs {pod.gpus} GPUs and starts in about {wait}"
                yield Idleness.GATHERING, np.arange(len(free)) == row, reason
        for reach, pod in firsts.items():
            turn = outlook.turns.get(pod.uid)
            aim = f"for {outlook.names[turn.row]}, to finish sooner" if turn else "for another node"
            yield Idleness.HOLD, self.open_to(reach), f"{pod.name} could start here, and waits {aim}"
        for reach, pod in firsts.items():
            suited = np.frombuffer(reach.suited, np.bool_)
            yield (
                Idleness.FRAGMENTED,
                suited & (free < pod.gpus),
                f"too few for {pod.name}, which needs {pod.gpus}",
            )
            yield (
                Idleness.RESOURCES,
                suited,
                f"too little CPU, memory or another resource is free for {pod.name}",
            )
        yield Idleness.CORDONED, outlook.cordoned, "the node is cordoned"
        everywhere = np.ones(len(free), np.bool_)
        if waiting:
            yield Idleness.UNSUITED, everywhere, "no waiting pod fits the node, or may run on it"
        yield Idleness.NO_DEMAND, everywhere, "no pod is waiting"
