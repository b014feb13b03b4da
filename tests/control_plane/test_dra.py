"""DRA on the real kube-scheduler and resource-claim controller. Tests write the slices, as a driver would."""

import time

import pytest

from firstdone.demo.control_plane import WITHOUT_KUBELETS, ControlPlane
from firstdone.demo.installation import Installation
from firstdone.demo.patience import wait_until
from tests.builders import GPU, pod
from tests.cache.dra.selectors import SELECTORS
from tests.claims import H100, T4, claim_template, claiming, device_class, dra_node, request, resource_claim
from tests.control_plane.busy import SOON, WORTH_WAITING
from tests.control_plane.observing import (
    add_all,
    delete_all,
    estimate_of,
    explained,
    metric,
    node_of,
    refusal_of,
)
from tests.estimate.learned.finishing import succeeded


@pytest.fixture(autouse=True)
def dra(api):
    api.create(device_class())
    api.create(claim_template())
    yield
    delete_all(api, "Pod", "ResourceClaim", "ResourceClaimTemplate", "ResourceSlice", "DeviceClass")


def test_claimed_gpus_are_fitted_held_for_woken_for_and_learned_from(plane, api, start_firstdone):
    plane.start_controllers("resourceclaim-controller")
    extender = start_firstdone()
    add_all(api, extender, *dra_node("t4", T4), *dra_node("h100", H100))

    api.create(pod("large", model_size="40Gi", tokens="2k", **claiming()))
    assert node_of(api, "large") == "h100"
    assert estimate_of(api, "large")["terms"]["decode"]["source"] == "predicted"

    work = {"model_size": "8Gi", "tokens": "100k"} | claiming()
    api.create(pod("patient", **work))
    assert "for h100" in refusal_of(api, "patient", "waiting about")
    assert explained(plane, "patient")["planned"]

    api.patch("Pod", "large", {"status": succeeded(150, start=time.time() - 150)}, status=True)
    assert node_of(api, "patient", **SOON) == "h100"

    # Its claim is deleted as it ends.
    api.patch("Pod", "patient", {"status": succeeded(900, start=time.time() - 900)}, status=True)
    wait_until(
        lambda: metric(extender, "firstdone_finished_pods_total", result="learned") == 2, "two lessons"
    )
    api.create(pod("again", **work))
    assert estimate_of(api, "again")["terms"]["decode"]["source"] == "learned"


def test_a_hold_ends_with_a_wake_and_a_shared_claim_takes_one_gpu(api, start_firstdone):
    extender = start_firstdone()
    nodes = *dra_node("fast", H100, H100, decode_speed="200"), *dra_node("slow", T4, decode_speed="10")
    add_all(api, extender, *nodes, *map(resource_claim, ("shared", "own", "late")))
    for name, claim in (("first", "shared"), ("second", "shared"), ("third", "own")):
        api.create(pod(name, tokens="1k", **claiming(claim)))
        assert node_of(api, name) == "fast"

    api.create(pod("hasty", **WORTH_WAITING, max_wait="4s", **claiming("late")))
    refusal_of(api, "hasty", "waiting about")
    assert node_of(api, "hasty", **SOON) == "slow"
    assert metric(extender, "firstdone_writes_total", kind="wake", result="ok") >= 1


def test_the_scheduler_reads_each_selector_as_firstdone_does(api, start_scheduler, recorder):
    start_scheduler(extender_port=recorder.server_port)
    for each in (*dra_node("t4", T4), *dra_node("h100", H100)):
        api.create(each)
    for number, expression in enumerate(SELECTORS):
        api.create(resource_claim(f"job-{number}", request(expression)))
        api.create(pod(f"job-{number}", **claiming(f"job-{number}")))

    expected = {f"job-{number}": "".join(sorted(nodes)) for number, nodes in enumerate(SELECTORS.values())}
    wait_until(lambda: recorder.offers == expected, "the scheduler to offer the nodes that were foreseen")


def test_a_plain_request_that_dra_serves_is_fitted_held_and_counted_once(kubernetes_version):
    gate = "--feature-gates=DRAExtendedResource=true"
    with ControlPlane(version=kubernetes_version, api_flags=(*WITHOUT_KUBELETS, gate)) as plane:
        api, installation = plane.api, Installation(plane)
        installation._scheduler_flags = [*installation._scheduler_flags, gate]
        plane.start_controllers("resourceclaim-controller")
        extender = installation.start_firstdone()
        serving = device_class(extendedResourceName=GPU)
        add_all(api, extender, serving, *dra_node("t4", T4), *dra_node("h100", H100, H100))
        for name in ("first", "second"):
            api.create(pod(name, model_size="40Gi", tokens="2k"))
            assert node_of(api, name) == "h100"

        api.create(pod("patient", model_size="8Gi", tokens="100k"))
        assert "for h100" in refusal_of(api, "patient", "waiting about")
        api.patch("Pod", "first", {"status": succeeded(150, start=time.time() - 150)}, status=True)
        # While the feature is alpha, the controller does not do this for a pod that has only finished.
        made = api.get("Pod", "first")["status"]["extendedResourceClaimStatus"]["resourceClaimName"]
        api.patch("ResourceClaim", made, {"status": {"allocation": None, "reservedFor": None}}, status=True)
        assert node_of(api, "patient", **SOON) == "h100"
