"""Pods with volumes, on the real kube-scheduler."""

import pytest

from firstdone.demo.patience import wait_until
from tests.builders import bound, claim, ephemeral, mounting, pod, running, storage_class, volume
from tests.cache.volume_cases import CASES, DATA, NODES
from tests.control_plane.busy import SOON, WORTH_WAITING, fast, owner, slow
from tests.control_plane.observing import (
    STORAGE_KINDS,
    add_all,
    add_storage,
    delete_all,
    estimate_of,
    event_of,
    explained,
    metric,
    node_of,
    refusal_of,
)


def test_explain_agrees_with_the_scheduler_on_every_case(plane, api, start_scheduler, recorder):
    start_scheduler(extender_port=recorder.server_port)
    plane.start_controllers("ephemeral-volume-controller")
    for each in NODES:
        api.create(each)
    for number, (case, (objects, spec, nodes)) in enumerate(CASES.items()):
        add_storage(api, *objects)
        asked = pod(f"job-{number}", tokens=100, spec=spec)
        foreseen = explained(plane, manifest=asked)["passed"]

        api.create(asked)
        name = asked["metadata"]["name"]
        if nodes:
            # The scheduler's watches of the volumes may lag behind that of the pod.
            wait_until(
                lambda name=name, nodes=nodes: recorder.offers.get(name) == nodes, f"the offer in {case}"
            )
        else:
            refusal_of(api, name)
        assert "".join(foreseen) == recorder.offers.get(name, ""), case
        delete_all(api, "Pod", *STORAGE_KINDS)


def test_a_pod_with_a_claim_is_held_for_a_node_that_can_mount_it_and_no_other(api, busy_fast):
    add_storage(api, *bound("shared", mode="ReadWriteMany"), *bound("local", on="slow"))
    api.create(pod("roaming", **WORTH_WAITING, spec=mounting("shared")))
    refusal_of(api, "roaming", "waiting about")

    api.create(pod("tied", **WORTH_WAITING, spec=mounting("local")))
    assert node_of(api, "tied", **SOON) == "slow"
    assert "not planned" not in event_of(api, "tied", "Estimated")["message"]
    api.delete("Pod", "owner")
    assert node_of(api, "roaming", **SOON) == "fast"


@pytest.mark.parametrize("spec", [DATA, ephemeral(storageClassName="local")], ids=["a claim", "ephemeral"])
def test_a_claim_that_binds_late_is_bound_where_the_held_pod_goes(plane, api, busy_fast, spec):
    plane.start_controllers("persistentvolume-binder-controller", "ephemeral-volume-controller")
    add_storage(api, storage_class("local", provisioner="kubernetes.io/no-provisioner"))
    for name in ("fast", "slow"):
        api.create(volume(name, on=name, storageClassName="local"))
    api.create(claim("data", storageClassName="local"))
    wait_until(lambda: {each["status"]["phase"] for each in api.list("PersistentVolume")} == {"Available"})

    api.create(pod("patient", **WORTH_WAITING, spec=spec))
    refusal_of(api, "patient", "waiting about")
    api.delete("Pod", "owner")

    assert node_of(api, "patient", **SOON) == "fast"
    assert api.get("PersistentVolume", "fast")["status"]["phase"] == "Bound"


def test_a_node_that_comes_free_and_is_not_offered_is_not_waited_for_again(api, busy_fast):
    """Two pods may not have one iSCSI disk on a node, which firstdone does not foresee."""
    target = {"targetPortal": "192.0.2.1:3260", "iqn": "iqn.2026-01.com.example:disk", "lun": 0}
    disk = {"volumes": [{"name": "disk", "iscsi": target}]}
    add_all(api, busy_fast, running("user", "fast", gpus=0, spec=disk))
    api.create(pod("misled", **WORTH_WAITING, spec=disk))
    refusal_of(api, "misled", "waiting about")

    api.delete("Pod", "owner")

    assert node_of(api, "misled", **SOON) == "slow"


def test_a_pod_joins_the_one_that_has_its_read_write_once_claim(api, start_firstdone):
    add_storage(api, *bound("data"))
    add_all(api, start_firstdone(), fast(), slow(), running("user", "slow", gpus=0, spec=DATA))
    api.create(pod("second", **WORTH_WAITING, spec=DATA))
    assert node_of(api, "second", **SOON) == "slow"


def test_weights_on_a_network_volume_load_at_the_shared_speed(api, start_firstdone):
    add_storage(api, *bound("data", mode="ReadOnlyMany"))
    add_all(api, start_firstdone(), fast(cold_load_speed="5GB/s", shared_load_speed="100MB/s"))
    engine = {"command": ["vllm", "serve", "/m/chat"], "volumeMounts": [{"name": "data", "mountPath": "/m"}]}

    api.create(pod("reader", model_size="20G", tokens=1, spec=DATA, container=engine))

    estimate = estimate_of(api, "reader")
    assert (estimate["terms"]["load"]["seconds"], estimate["inferred"]["model-source"]) == (200, "shared")


def test_a_pod_whose_claim_is_unknown_says_so_until_it_is_made(plane, api, busy_fast):
    api.create(pod("early", **WORTH_WAITING, spec=DATA))

    assert event_of(api, "early", "Unplanned")["message"] == "not planned: its claim data is not known"
    assert explained(plane, "early")["unplanned_reason"] == "its claim data is not known"
    assert metric(busy_fast, "firstdone_unplanned_pods", reason="volume") == 1

    add_storage(api, *bound("data"))
    wait_until(lambda: metric(busy_fast, "firstdone_unplanned_pods") == 0)


def test_without_the_right_to_see_claims_only_pods_that_have_one_are_unplanned(
    plane, api, start_extender, start_scheduler
):
    account = "--serviceaccount=default:old"
    plane.kubectl("create", "serviceaccount", "old")
    plane.kubectl(
        "create", "clusterrole", "old", "--verb=list,watch,patch,create", "--resource=nodes,pods,events"
    )
    plane.kubectl("create", "clusterrolebinding", "old", "--clusterrole=old", account)
    extender = start_extender(
        f"--kubeconfig={plane.kubeconfig_for(plane.issue_token('old', namespace='default'))}"
    )
    start_scheduler(extender_port=extender.port)
    add_storage(api, *bound("data"))
    add_all(api, extender, fast(), slow(), owner())

    api.create(pod("bare", **WORTH_WAITING))
    refusal_of(api, "bare", "waiting about")
    api.create(pod("mounting", **WORTH_WAITING, spec=DATA))

    assert node_of(api, "mounting", **SOON) == "slow"
    assert (
        "lacks the right to list and watch persistentvolumeclaims"
        in event_of(api, "mounting", "Estimated")["message"]
    )
    assert metric(extender, "firstdone_unplanned_placements_total", reason="rights") == 1
