"""Nodes that have just failed to start pods."""

import itertools

import msgspec
import pytest

from firstdone.cache.health import FIRST_PAUSE_S, LONGEST_PAUSE_S, NodeHealth
from firstdone.kube.objects import PodObject
from tests.builders import NOW, node, pod, snapshot_of, timestamp

PLUGIN_DOWN = "Allocate failed due to rpc error: code = Unavailable desc = connection refused"
NODE_FULL = "Allocate failed due to requested number of devices unavailable for nvidia.com/gpu"
NO_DRIVER = "error running hook #0: nvidia-container-cli: initialization error: nvml error: driver not loaded"


def on_node(name, status, *, at=NOW - 10, namespace="a", gpus=1):
    container = {"name": "c", "resources": {"limits": {"nvidia.com/gpu": gpus}}}
    document = {
        "metadata": {"name": name, "namespace": namespace, "creationTimestamp": timestamp(at - 7200)},
        "spec": {"nodeName": "n", "containers": [container]},
        "status": {"startTime": timestamp(at)} | status,
    }
    return msgspec.convert(document, PodObject)


def refused(name, message=PLUGIN_DOWN, reason="UnexpectedAdmissionError", **options):
    return on_node(name, {"phase": "Failed", "reason": reason, "message": message}, **options)


def ended(name, reason, message, **options):
    state = {"terminated": {"exitCode": 128, "reason": reason, "message": message}}
    return on_node(name, {"phase": "Failed", "containerStatuses": [{"name": "c", "state": state}]}, **options)


def started(name, at, **options):
    state = {"running": {"startedAt": timestamp(at)}}
    return on_node(name, {"containerStatuses": [{"name": "c", "state": state}]}, at=at, **options)


def failure(*pods, now=NOW):
    health = NodeHealth()
    for each in pods:
        health.note(each, NOW)
    return health.failing(now).get("n")


def test_the_pause_grows_with_each_refusal_up_to_a_limit():
    def pause(count):
        return failure(*(refused(f"p{n}", at=NOW) for n in range(count))).until - NOW

    assert [pause(1), pause(2), pause(200)] == [FIRST_PAUSE_S, 2 * FIRST_PAUSE_S, LONGEST_PAUSE_S]
    assert failure(refused("p")).applies_to("another")
    assert failure(refused("p"), now=NOW + FIRST_PAUSE_S) is None


def test_noting_a_pod_again_changes_nothing():
    health, ahead = NodeHealth(), refused("p", at=NOW + 900)
    assert [health.note(ahead, NOW), health.note(ahead, NOW + 60)] == [True, False]
    assert health.failing(NOW)["n"][1:3] == (1, NOW + FIRST_PAUSE_S)
    health.forget("n")
    assert not health.failing(NOW)


def test_a_later_start_of_a_gpu_pod_clears_the_node_in_any_order():
    for pods in itertools.permutations([refused("p"), refused("q"), started("r", NOW - 5)]):
        assert failure(*pods) is None
    assert failure(refused("p"), started("old", NOW - 500), started("cpu", NOW - 5, gpus=0))


@pytest.mark.parametrize(
    ("reason", "message"),
    [
        ("Error", NO_DRIVER),
        ("OOMKilled", ""),
        ("StartError", 'exec: "pyhton": executable file not found in $PATH'),
        ("StartError", "nvidia-container-cli: requirement error: unsatisfied condition: cuda>=13"),
    ],
)
def test_a_pods_own_error_says_nothing(reason, message):
    assert failure(*(ended(f"p{n}", reason, message, namespace=f"n{n}") for n in range(5))) is None


def test_a_plugin_with_no_healthy_devices_is_the_nodes_fault():
    message = "Allocate failed due to no healthy devices present; cannot allocate unhealthy devices"
    assert failure(refused("p", message)).applies_to("another")


@pytest.mark.parametrize("reason", ["Evicted", "DeadlineExceeded", "SysctlForbidden"])
def test_a_pod_that_is_ended_for_its_own_doing_says_nothing(reason):
    assert failure(*(refused(f"p{n}", "", reason, namespace=f"n{n}") for n in range(5))) is None


@pytest.mark.parametrize(
    "failed",
    [
        lambda name, **options: refused(name, NODE_FULL, **options),
        lambda name, **options: refused(name, "", "OutOfnvidia.com/gpu", **options),
        lambda name, **options: refused(name, "", "TopologyAffinityError", **options),
        lambda name, **options: ended(name, "StartError", NO_DRIVER, **options),
    ],
)
def test_what_a_tenant_could_bring_about_binds_others_only_if_it_befalls_them_too(failed):
    own = [failed(f"p{n}") for n in range(20)]
    assert failure(own[0]) is None
    assert (failure(*own).applies_to("a"), failure(*own).applies_to("b")) == (True, False)
    assert failure(*own, failed("q", namespace="b")).applies_to("c")
    assert not failure(*own, failed("q", namespace="b", at=NOW - 86400)).applies_to("c")


def test_a_fleet_file_tells_of_a_failing_node():
    refusal = pod(on="n", status={"phase": "Failed", "reason": "UnexpectedAdmissionError"})
    assert snapshot_of(node("n"), refusal).health.failing(NOW)["n"].reason == "its kubelet refuses GPU pods"
