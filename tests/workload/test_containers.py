"""A bound pod that is going nowhere, and when its work started."""

import msgspec
import pytest

from firstdone.kube.objects import PodObject
from firstdone.workload.containers import Stall
from firstdone.workload.pod import read_pod, stall_of
from tests.builders import NOW, timestamp

BOUND = NOW - 3000
SCHEDULED = {"type": "PodScheduled", "status": "True", "lastTransitionTime": timestamp(BOUND)}


def waiting(reason, **more):
    return {"state": {"waiting": {"reason": reason}}} | more


def running(since=BOUND + 10, **more):
    return {"state": {"running": {"startedAt": timestamp(since)}}} | more


def exited(code, since=BOUND + 10, until=NOW - 600, **more):
    run = {"exitCode": code, "startedAt": timestamp(since), "finishedAt": timestamp(until)}
    return {"state": {"terminated": run}} | more


def bound(work, *, proxy=None, init=None, policy="OnFailure", conditions=(), **meta):
    statuses = [{"name": name} | each for name, each in (("proxy", proxy), ("work", work)) if each]
    containers = [{"name": "proxy"}] * bool(proxy)
    containers.append({"name": "work", "resources": {"limits": {"nvidia.com/gpu": 1}}})
    document = {
        "metadata": {"name": "p"} | meta,
        "spec": {"nodeName": "n", "restartPolicy": policy, "containers": containers},
        "status": {
            "startTime": timestamp(BOUND),
            "conditions": [SCHEDULED, *({"type": each, "status": "True"} for each in conditions)],
            "containerStatuses": statuses,
            "initContainerStatuses": [{"name": "init"} | init] if init else [],
        },
    }
    return read_pod(msgspec.convert(document, PodObject), now=NOW)


@pytest.mark.parametrize(
    ("reason", "stall"),
    [
        ("ErrImagePull", Stall.IMAGE),
        ("ImagePullBackOff", Stall.IMAGE),
        ("InvalidImageName", Stall.IMAGE),
        ("ErrImageNeverPull", Stall.IMAGE),
        ("CreateContainerConfigError", Stall.CONFIG),
        ("CreateContainerError", Stall.RUNTIME),
        ("RunContainerError", Stall.RUNTIME),
        ("PostStartHookError", Stall.RUNTIME),
        ("CrashLoopBackOff", Stall.CRASH_LOOP),
    ],
)
def test_a_container_that_cannot_start(reason, stall):
    for pod in (bound(waiting(reason)), bound(waiting("PodInitializing"), init=waiting(reason))):
        assert (pod.stall, pod.started) == (stall, None)
    assert stall.text.startswith("it")


def test_a_sidecar_stalls_the_pod_only_if_it_can_never_start():
    assert bound(running(), proxy=waiting("ImagePullBackOff")).stall is Stall.IMAGE
    assert bound(running(), proxy=waiting("CrashLoopBackOff")).stall is None
    assert bound(running(), init=waiting("CrashLoopBackOff")).stall is None


def test_work_that_has_ended_beside_a_proxy():
    assert bound(exited(0), proxy=running()).stall is Stall.WORK_ENDED
    assert bound(exited(1), proxy=running(), policy="Never").stall is Stall.WORK_ENDED
    assert bound(exited(0), proxy=exited(0)).stall is None
    assert bound(running(), proxy=exited(0)).stall is None
    # Kubernetes stops its own kind of sidecar.
    assert bound(exited(0), init=running()).stall is None


def test_the_start_is_that_of_the_current_try_of_the_work():
    assert bound(running(NOW - 50, restartCount=1), proxy=running(NOW - 5)).started == NOW - 50
    assert bound(waiting("ContainerCreating"), proxy=running()).started is None
    between_tries = bound(exited(1), proxy=running())
    assert (between_tries.started, between_tries.stall) == (None, None)


def test_a_crash_loop_holds_until_a_try_outlasts_the_last():
    assert bound(exited(1, restartCount=3)).stall is Stall.CRASH_LOOP
    last = exited(137, NOW - 400, NOW - 370)["state"]
    again = bound(running(NOW - 5, restartCount=5, lastState=last))
    assert (stall_of(again, NOW), stall_of(again, NOW + 90)) == (Stall.CRASH_LOOP, None)
    assert stall_of(bound(running(NOW - 5, restartCount=1, lastState=last)), NOW) is None


def test_so_does_that_of_an_init_container_or_of_one_whose_last_try_is_forgotten():
    again = running(NOW - 5, restartCount=5, lastState=exited(1, NOW - 400, NOW - 370)["state"])
    for pod in (bound(waiting("PodInitializing"), init=again), bound(running(NOW - 5, restartCount=14))):
        assert (stall_of(pod, NOW), stall_of(pod, NOW + 600)) == (Stall.CRASH_LOOP, None)
    assert stall_of(bound(running(), init=again), NOW) is None


def test_a_volume_that_never_mounts_is_told_from_a_slow_pull():
    mounting = bound(waiting("ContainerCreating"))
    assert (stall_of(mounting, BOUND + 60), stall_of(mounting, NOW)) == (None, Stall.SANDBOX)
    pulling = bound(waiting("ContainerCreating"), conditions=["PodReadyToStartContainers"])
    assert stall_of(pulling, NOW) is None
    assert stall_of(bound(waiting("PodInitializing"), init=running()), NOW) is None


def test_a_deleted_pod_stalls_only_once_it_outstays_its_grace():
    deleted = bound(waiting("CrashLoopBackOff"), deletionTimestamp=timestamp(NOW + 30))
    assert (stall_of(deleted, NOW), stall_of(deleted, NOW + 600)) == (None, Stall.TERMINATING)
