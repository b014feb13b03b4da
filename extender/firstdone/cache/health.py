"""Which nodes have just failed to start GPU pods.

Such a node is always free, and if it is also fast it would get every pod until their Jobs ran out of tries.
"""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from firstdone.kube.objects import ContainerStatus, PodObject
from firstdone.workload.containers import has_gpus, seconds, workers
from firstdone.workload.pod import pod_uid

# The pause doubles with each failure. A device plugin that restarts is back within the first.
FIRST_PAUSE_S, LONGEST_PAUSE_S = 120.0, 1800.0
MOST_KEPT = 64

_REFUSED, _UNSTARTED = "its kubelet refuses GPU pods", "its GPU runtime cannot start containers"
_DEVICES_FAILED = "UnexpectedAdmissionError"
# The kubelet's other reasons to refuse a pod.
_DISAGREES = ("OutOf", "TopologyAffinityError", "SMTAlignmentError", "NodeAffinity")
# Anybody can bring such a refusal about, by naming a full node or by asking for what it cannot give.
_ASKED_AMISS = re.compile(r"request|not enough|insufficient", re.IGNORECASE)
_START_ERRORS = ("StartError", "ContainerCannotRun", "RunContainerError", "CreateContainerError")
_GPU_RUNTIME = re.compile(
    r"nvidia-(container|persistenced)|nvml|CDI device|/dev/(nvidia|kfd|dri)", re.IGNORECASE
)
# The image wants a newer driver.
_IMAGES_FAULT = "requirement error"


class Failure(NamedTuple):
    """Why a node is doubted, on the word of how many pods, and until when."""

    reason: str
    pods: int
    until: float
    # Set if one namespace's pods could have brought it about by themselves. Then it binds no other.
    namespace: str | None = None

    def applies_to(self, namespace: str) -> bool:
        return self.namespace in (None, namespace)


class _Fault(NamedTuple):
    """One pod that a node did not start."""

    at: float
    namespace: str
    reason: str
    # Nothing in a pod's spec could have caused it.
    is_the_nodes: bool


class NodeHealth:
    """Goes by the times in each pod's status, so pods may be noted in any order, and again."""

    def __init__(self) -> None:
        # By node: its faults by pod, and when it last started a GPU pod, which wipes out those before.
        self._faults: dict[str, dict[str, _Fault]] = {}
        self._worked: dict[str, float] = {}
        self._failures: dict[str, Failure] = {}

    def note(self, source: PodObject, now: float) -> bool:
        """Whether this changes what is held against the pod's node."""
        if not (node := source.spec.node_name) or not any(map(has_gpus, source.spec.containers)):
            return False
        faults, worked = self._faults.get(node, {}), self._worked.get(node, -math.inf)
        if fault := _fault(source, now):
            faults = {pod_uid(source): fault} | faults
        elif starts := [start for each in workers(source) if (start := _start(each))]:
            worked = self._worked[node] = max(worked, min(max(starts), now))
        if not faults:
            return False
        newest = sorted(faults.items(), key=lambda each: each[1])[-MOST_KEPT:]
        self._faults[node] = {uid: each for uid, each in newest if each.at >= worked}
        old, new = self._failures.pop(node, None), _judged(list(self._faults[node].values()))
        if new:
            self._failures[node] = new
        return new != old

    def failing(self, now: float) -> Mapping[str, Failure]:
        return {node: failure for node, failure in self._failures.items() if now < failure.until}

    def forget(self, node: str) -> None:
        for known in (self._faults, self._worked, self._failures):
            known.pop(node, None)


def _judged(faults: list[_Fault]) -> Failure | None:
    """`faults` are in order of time. One alone may be a race, or its pod's own doing."""
    if len(faults) < 2 and not any(each.is_the_nodes for each in faults):
        return None
    last, pause = faults[-1], min(FIRST_PAUSE_S * 2 ** (len(faults) - 1), LONGEST_PAUSE_S)
    # Old faults lengthen the pause, but do not back up what another namespace says now.
    recent = [each for each in faults if each.at > last.at - pause]
    binds_all = any(each.is_the_nodes or each.namespace != last.namespace for each in recent)
    return Failure(last.reason, len(faults), last.at + pause, None if binds_all else last.namespace)


def _fault(pod: PodObject, now: float) -> _Fault | None:
    status, namespace = pod.status, pod.metadata.namespace
    is_refused = status.phase == "Failed" and status.reason.startswith((_DEVICES_FAILED, *_DISAGREES))
    if not is_refused and not any(map(_is_gpu_runtime_error, workers(pod))):
        return None
    moments = [status.start_time, *(each.last_transition_time for each in status.conditions)]
    at = max(filter(None, map(seconds, [*moments, pod.metadata.creation_timestamp])), default=now)
    is_the_nodes = status.reason == _DEVICES_FAILED and not _ASKED_AMISS.search(status.message)
    return _Fault(min(at, now), namespace, _REFUSED if is_refused else _UNSTARTED, is_the_nodes)


def _is_gpu_runtime_error(status: ContainerStatus) -> bool:
    states = status.state.waiting, status.state.terminated, status.last_state.terminated
    errors = [each.message for each in states if each and each.reason in _START_ERRORS]
    return not status.state.running and any(
        _GPU_RUNTIME.search(each) and _IMAGES_FAULT not in each for each in errors
    )


def _start(status: ContainerStatus) -> float | None:
    run = status.state.running or status.state.terminated
    return seconds(run.started_at) if run and run.reason not in _START_ERRORS else None
