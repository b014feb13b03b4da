"""What a kubelet says of a pod's containers: when its work started, and whether it is going nowhere."""

import math
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from firstdone.kube.objects import Container, ContainerStatus, PodObject
from firstdone.workload.resources import amounts, gpus_in

# A kubelet forgives a container's crashes once it has run for this long.
_FORGIVEN_S = 600.0
# It tries to mount volumes for two minutes at a time, and a cloud takes six to free one from a lost node.
_MOUNTING_S = 600.0
# After the grace period, to stop the containers and say so.
_STOPPING_S = 120.0


class Stall(StrEnum):
    """Why a bound pod is going nowhere, so that its GPUs are not expected back."""

    IMAGE = "image"
    CONFIG = "config"
    RUNTIME = "runtime"
    CRASH_LOOP = "crash-loop"
    SANDBOX = "sandbox"
    WORK_ENDED = "work-ended"
    TERMINATING = "terminating"

    @property
    def text(self) -> str:
        return _TEXTS[self]


_TEXTS = {
    Stall.IMAGE: "it cannot pull its image",
    Stall.CONFIG: "it lacks a Secret or ConfigMap, or a container is set up wrongly",
    Stall.RUNTIME: "its container cannot be started",
    Stall.CRASH_LOOP: "it is in a crash loop",
    Stall.SANDBOX: "it is still being created, and may lack a Secret, a ConfigMap or a volume",
    Stall.WORK_ENDED: "its work has ended, and another container keeps it running",
    Stall.TERMINATING: "it is deleted, and does not stop",
}


class Suspicion(NamedTuple):
    """A stall that holds only between two moments, with no change to the pod to mark them."""

    stall: Stall
    since: float = -math.inf
    until: float = math.inf


class Run(NamedTuple):
    """How far a pod has come on its node, by the API server's clock."""

    bound: float | None
    # Of the current try of the containers that do its work.
    started: float | None
    stall: Stall | None
    suspicion: Suspicion | None
    container: str


def seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None


def has_gpus(container: Container) -> bool:
    resources = container.resources
    return bool(resources.claims or gpus_in(amounts(resources.limits or resources.requests)))


def workers(pod: PodObject) -> list[ContainerStatus]:
    """The containers with the GPUs, or else all of them."""
    statuses = pod.status.container_statuses
    names = {each.name for each in pod.spec.containers if has_gpus(each)} if len(statuses) > 1 else ()
    return [each for each in statuses if each.name in names] or list(statuses)


def read_run(pod: PodObject) -> Run:
    met = {each.type: each.last_transition_time for each in pod.status.conditions if each.status == "True"}
    scheduled, taken_up = seconds(met.get("PodScheduled")), seconds(pod.status.start_time)
    # A kubelet takes a pod up within seconds of its binding. Any more between the two is its clock's lead.
    lead = max(taken_up - scheduled, 0) if taken_up and scheduled else 0
    bound, working = taken_up - lead if taken_up else scheduled, workers(pod)
    tries = [
        each.state.running or (each.state.terminated if _is_over(pod, each) else None) for each in working
    ]
    starts = [each.started_at.timestamp() - lead for each in tries if each and each.started_at]
    started = max(starts) if starts and all(tries) else None
    stall = None if pod.metadata.deletion_timestamp else _stall(pod, working, started)
    suspicion = _suspicion(pod, working, bound, started, has_sandbox="PodReadyToStartContainers" in met)
    return Run(bound, started, stall, suspicion, working[0].name if working else "")


def _suspicion(
    pod: PodObject,
    working: list[ContainerStatus],
    bound: float | None,
    started: float | None,
    *,
    has_sandbox: bool,
) -> Suspicion | None:
    if deleted_by := seconds(pod.metadata.deletion_timestamp):
        return Suspicion(Stall.TERMINATING, since=deleted_by + _STOPPING_S)
    if started:
        return _relapse(working, started)
    everything = (*pod.status.init_container_statuses, *pod.status.container_statuses)
    is_creating = everything and all(each.state.waiting and not each.restart_count for each in everything)
    # With its volumes and its network a pod is pulling its image, which may rightly take long.
    if is_creating and not has_sandbox and (since := bound or seconds(pod.metadata.creation_timestamp)):
        return Suspicion(Stall.SANDBOX, since=since + _MOUNTING_S)
    return None


def _is_over(pod: PodObject, status: ContainerStatus) -> bool:
    """It has exited, and will not be run again."""
    if not (end := status.state.terminated):
        return False
    own = next((each.restart_policy for each in pod.spec.containers if each.name == status.name), "")
    policy = own or pod.spec.restart_policy
    return policy == "Never" or (policy == "OnFailure" and not end.exit_code)


def _stall(pod: PodObject, working: list[ContainerStatus], started: float | None) -> Stall | None:
    statuses, before = pod.status.container_statuses, () if started else pod.status.init_container_statuses
    # A pod ends only once all its containers have, so any that cannot start keeps the GPUs.
    for status in (*before, *statuses):
        reason = status.state.waiting.reason if status.state.waiting else ""
        if "Image" in reason or reason in ("RegistryUnavailable", "SignatureValidationFailed"):
            return Stall.IMAGE
        if reason.endswith("Error"):
            return Stall.CONFIG if "Config" in reason else Stall.RUNTIME
    for status in (*before, *working):
        waiting, end = status.state.waiting, status.state.terminated
        has_crashed_again = status.restart_count and end and end.exit_code and not _is_over(pod, status)
        if has_crashed_again or (waiting and waiting.reason == "CrashLoopBackOff"):
            return Stall.CRASH_LOOP
    if len(working) < len(statuses) and all(_is_over(pod, each) for each in working):
        return None if all(_is_over(pod, each) for each in statuses) else Stall.WORK_ENDED
    return None


def _relapse(working: list[ContainerStatus], started: float) -> Suspicion | None:
    """A crash loop looks healthy during each try, so a try must well outlast the one before."""
    for status in working:
        last = status.last_state.terminated
        if status.restart_count > 1 and last and last.exit_code and last.started_at and last.finished_at:
            lasted = (last.finished_at - last.started_at).total_seconds()
            if lasted < _FORGIVEN_S:
                return Suspicion(Stall.CRASH_LOOP, until=started + min(2 * lasted + 10, _FORGIVEN_S))
    return None
