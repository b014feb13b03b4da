"""What a kubelet says of a pod's containers: when its work started, and whether it is going nowhere."""

import math
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from firstdone.kube.objects import Container, ContainerRun, ContainerStatus, PodObject
from firstdone.workload.resources import amounts, gpus_in

# A kubelet forgives a container's crashes once it has run for this long.
_FORGIVEN_S = 600.0
# It tries to mount volumes for two minutes at a time, and a cloud takes six to free one from a lost node.
_MOUNTING_S = 600.0
# After the grace period, to stop the containers and say so.
_STOPPING_S = 120.0


class Stall(StrEnum):
    """Why a bound pod is going nowhere, so that its GPUs are not expected back."""

    IMAGE = "it cannot pull its image"
    CONFIG = "it lacks a Secret or ConfigMap, or a container is set up wrongly"
    RUNTIME = "its container cannot be started"
    CRASH_LOOP = "it is in a crash loop"
    SANDBOX = "it is still being created, and may lack a Secret, a ConfigMap or a volume"
    WORK_ENDED = "its work has ended, and another container keeps it running"
    TERMINATING = "it is deleted, and does not stop"

    @property
    def text(self) -> str:
        return self.value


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
    # Until the work has started, its init containers can hold it up.
    before = () if started else pod.status.init_container_statuses
    stall = _stall(pod, before, working)
    # With its volumes and its network a pod is pulling its image, which may rightly take long.
    unmade = None if "PodReadyToStartContainers" in met else _unmade(pod, bound)
    suspicion = _relapse((*before, *working), lead) or unmade
    if deleted_by := seconds(pod.metadata.deletion_timestamp):
        stall, suspicion = None, Suspicion(Stall.TERMINATING, since=deleted_by + _STOPPING_S)
    return Run(bound, started, stall, suspicion, working[0].name if working else "")


def _unmade(pod: PodObject, bound: float | None) -> Suspicion | None:
    everything = (*pod.status.init_container_statuses, *pod.status.container_statuses)
    is_creating = everything and all(each.state.waiting and not each.restart_count for each in everything)
    since = bound or seconds(pod.metadata.creation_timestamp)
    return Suspicion(Stall.SANDBOX, since=since + _MOUNTING_S) if is_creating and since else None


def _is_over(pod: PodObject, status: ContainerStatus) -> bool:
    """It has exited, and will not be run again."""
    if not (end := status.state.terminated):
        return False
    own = next((each.restart_policy for each in pod.spec.containers if each.name == status.name), "")
    policy = own or pod.spec.restart_policy
    return policy == "Never" or (policy == "OnFailure" and not end.exit_code)


def _stall(pod: PodObject, before: Sequence[ContainerStatus], working: list[ContainerStatus]) -> Stall | None:
    statuses = pod.status.container_statuses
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


def _relapse(statuses: Sequence[ContainerStatus], lead: float) -> Suspicion | None:
    """A crash loop looks healthy during each try, so a try must well outlast the one before."""
    for status in statuses:
        run, last = status.state.running, status.last_state.terminated or ContainerRun()
        if status.restart_count > 1 and run and (started := seconds(run.started_at)):
            began, ended = seconds(last.started_at), seconds(last.finished_at)
            # The record of the last try may have been cleared away.
            if (lasted := ended - began if began and ended else _FORGIVEN_S / 2) < _FORGIVEN_S:
                return Suspicion(Stall.CRASH_LOOP, until=started - lead + min(2 * lasted + 10, _FORGIVEN_S))
    return None
