"""Why each free GPU stays free, once the pods that can start have started."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from firstdone.estimate.arrays import Mask
from firstdone.forecast.forecast import Forecast
from firstdone.kube.units import duration
from firstdone.scheduler.pods import PendingPod, RunningPod


class Idleness(StrEnum):
    """Why a GPU is idle. docs/commands.md says what to do about each."""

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

    def __init__(self, forecast: Forecast) -> None:
        self._forecast, usage = forecast, forecast.snapshot.usage.copy()
        # The pods that go on waiting, the next to start first.
        self._waiting: list[PendingPod] = []
        for pod, rows, start, *_ in forecast.placements.values():
            if start > forecast.now:
                self._waiting.append(pod)
            for member, row in enumerate(rows if start == forecast.now else ()):
                usage.add(RunningPod((pod.key, member), row, 0, dict(pod.requests), "", pod.kind, start))
        self._waiting += [
            pod for key, pod in forecast.snapshot.pending.items() if key not in forecast.placements
        ]
        self._after = replace(forecast.snapshot, usage=usage)

    def open_to(self, pod: PendingPod) -> Mask:
        """The nodes that such a pod could have now."""
        return self._after.open_to(pod) & self._after.usage.ready

    def has_any_for(self, pod: PendingPod) -> bool:
        key = "any", pod.reach, pod.requests, pod.unoffered
        return self._after.remembered(key, lambda: bool(self.open_to(pod).any()))

    def idle(self) -> Iterator[Idle]:
        for resource in self._forecast.resources:
            free = self._after.usage.free(resource)
            left = free > 0
            for cause, nodes, reason in self._causes(resource):
                for row in np.flatnonzero(left & nodes).tolist():
                    yield Idle(self._forecast.names[row], resource, int(free[row]), cause, reason)
                if not (left := left & ~nodes).any():
                    break

    def _causes(self, resource: str) -> Iterator[tuple[Idleness, Mask, str]]:
        """A node has the first that applies to it."""
        forecast, free = self._forecast, self._after.usage.free(resource)
        yield Idleness.NOT_READY, ~self._after.usage.ready, "the node is not Ready"

        firsts: dict[Hashable, PendingPod] = {}
        next_on: dict[int, PendingPod] = {}
        for pod in (each for each in self._waiting if each.resource == resource):
            placed = forecast.placements.get(pod.key)
            if placed or pod.size == 1:
                firsts.setdefault((pod.reach, pod.requests), pod)
            for row in placed.rows if placed and pod.planned else ():
                next_on.setdefault(row, pod)
        for row, pod in next_on.items():
            if 0 < free[row] < pod.gpus or pod.size > 1:
                wait, gpus = duration(forecast.placements[pod.key].start - forecast.now), pod.gpus * pod.size
                reason = f"kept for {self._name(pod)}, which needs {gpus} GPUs and starts in about {wait}"
                yield Idleness.GATHERING, np.arange(len(free)) == row, reason
        for pod in firsts.values():
            placed = forecast.placements.get(pod.key)
            aim = f"for {forecast.names[placed.rows[0]]}, to finish sooner" if placed else "for another node"
            yield Idleness.HOLD, self.open_to(pod), f"{self._name(pod)} could start here, and waits {aim}"
        for pod in firsts.values():
            suited, name = self._after.nodes(pod.reach), self._name(pod)
            yield (
                Idleness.FRAGMENTED,
                suited & (free < pod.gpus),
                f"too few for {name}, which needs {pod.gpus}",
            )
            yield Idleness.RESOURCES, suited, f"too little CPU, memory or another resource is free for {name}"
        yield Idleness.CORDONED, forecast.cordoned, "the node is cordoned"
        everywhere = np.ones(len(free), np.bool_)
        if any(pod.gpu_resource == resource and self._waits(pod.uid) for pod in forecast.pods.values()):
            yield Idleness.UNSUITED, everywhere, "no waiting pod fits the node, or may run on it"
        yield Idleness.NO_DEMAND, everywhere, "no pod is waiting"

    def _waits(self, uid: str) -> bool:
        entry = self._forecast.entries.get(uid)
        placed = entry and self._forecast.placements.get(entry.key)
        return not placed or placed.start > self._forecast.now

    def _name(self, entry: PendingPod) -> str:
        pod = next(filter(None, map(self._forecast.pods.get, entry.uids)))
        return pod.gang.name if pod.gang and entry.members else pod.name
