"""A hold must be safe. Each test runs on the real kube-scheduler."""

import time
from datetime import datetime

import pytest
import urllib3

from firstdone.demo.patience import wait_until
from tests.builders import node, pod, running
from tests.control_plane.busy import SOON, WORTH_WAITING, fast, owner, slow
from tests.control_plane.observing import (
    add_all,
    annotation,
    bound_node,
    estimate_of,
    metric,
    node_of,
    refusal_of,
    replanned,
    settle,
)


def test_a_pod_waits_for_the_faster_gpu_says_why_and_is_not_written_to_meanwhile(api, busy_fast):
    api.create(pod("patient", **WORTH_WAITING))

    reason = refusal_of(api, "patient", "waiting about")
    assert " s for fast: done in 2." in reason
    assert "min, against 33 min on slow" in reason
    time.sleep(2)
    assert metric(busy_fast, "firstdone_held_pods") == 1
    assert metric(busy_fast, "firstdone_writes_total", kind="wake") == 0

    api.patch("Pod", "owner", {"status": {"phase": "Succeeded"}}, status=True)
    assert node_of(api, "patient", **SOON) == "fast"
    assert estimate_of(api, "patient")["held_s"] > 2


def test_a_held_pod_is_woken_when_the_plan_changes_with_no_event(api, start_firstdone):
    """The owner is due in a moment, and then overruns, which no object records."""
    extender = start_firstdone()
    add_all(api, extender, fast(), node("slow", decode_speed="100"), owner(tokens="600"))

    api.create(pod("patient", tokens="1500"))

    refusal_of(api, "patient", "waiting about")
    assert node_of(api, "patient", timeout_s=25) == "slow"
    assert 1 <= metric(extender, "firstdone_writes_total", kind="wake") <= 2


def test_the_count_of_held_pods_follows_a_cluster_in_which_no_pod_is_tried(api, busy_fast):
    api.create(pod("patient", **WORTH_WAITING))
    refusal_of(api, "patient", "waiting about")
    assert metric(busy_fast, "firstdone_held_pods") == 1

    add_all(api, busy_fast, running("intruder", "slow"))

    assert (
        metric(busy_fast, "firstdone_held_pods") == metric(busy_fast, "firstdone_longest_hold_seconds") == 0
    )


def test_a_pod_never_waits_for_a_node_it_could_not_run_on(api, start_firstdone):
    extender = start_firstdone()
    add_all(
        api,
        extender,
        fast(cpu="8"),
        slow(labels={"zone": "a"}),
        owner(),
        running("hog", "fast", gpus=0, cpu="6"),
    )
    elsewhere = {
        "matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["fast"]}]
    }
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "other"}}}
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    pods = {
        "selector": {"spec": {"nodeSelector": {"zone": "a"}}},
        "affinity": {"spec": {"affinity": {"nodeAffinity": {required: {"nodeSelectorTerms": [elsewhere]}}}}},
        "cpu": {"cpu": "4"},
        "inter-pod": {"spec": {"affinity": {"podAntiAffinity": {required: [apart]}}}},
        "server": {"tokens": None, "model_size": "1Gi"},
        "unannotated": {"tokens": None},
        "impatient": {"max_wait": "0s"},
    }
    for name, options in pods.items():
        api.create(pod(name, **WORTH_WAITING | options))
        assert node_of(api, name, **SOON) == "slow"
        api.delete("Pod", name)
        settle(api, extender)

    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    troubles = {
        "tainted": {"spec": {"taints": [{"key": "mine", "effect": "NoSchedule"}]}},
        "cordoned": {"spec": {"unschedulable": True}},
        "unready": {"status": {"conditions": [{"type": "Ready", "status": "False"}]}},
        "small": {"status": {"allocatable": {"memory": "1Gi"}}},
    }
    hungry = {"resources": {"limits": {"nvidia.com/gpu": "1", "memory": "2Gi"}}}
    for name, trouble in troubles.items():
        api.patch("Node", "fast", {"spec": {"taints": None, "unschedulable": None}})
        api.patch("Node", "fast", {"status": ready}, status=True)
        time.sleep(0.2)
        api.create(pod(name, **WORTH_WAITING, container=hungry))
        refusal_of(api, name, "waiting about")
        api.patch("Node", "fast", trouble, status="status" in trouble)
        assert node_of(api, name, **SOON) == "slow"
        api.delete("Pod", name)
        settle(api, extender)


def test_no_gpu_is_kept_for_pods_that_do_not_come(api, start_firstdone):
    extender = start_firstdone()
    add_all(api, extender, fast(), owner(tokens="200"))
    api.create(pod("gated", tokens="100", spec={"schedulingGates": [{"name": "example.com/gate"}]}))
    # Pods that reached filter once, and that no scheduler will ever try again.
    for number in range(5):
        ghost = api.create(pod(f"ghost-{number}", tokens="100", spec={"schedulerName": "nobody"}))
        urllib3.request("POST", f"{extender.url}/filter", json={"Pod": ghost, "NodeNames": []})
    api.create(pod("long", tokens="200k"))
    refusal_of(api, "long")

    api.delete("Pod", "owner")

    assert node_of(api, "long", timeout_s=8) == "fast"
    assert metric(extender, "firstdone_no_shows_total") == 1


def test_a_deleted_pod_frees_its_claim_and_another_scheduler_only_causes_a_new_plan(api, busy_fast):
    api.create(pod("first", **WORTH_WAITING))
    api.create(pod("second", tokens="30k"))
    refusal_of(api, "second", "waiting about")

    api.delete("Pod", "first")
    api.create(running("intruder", "fast", spec={"schedulerName": "default-scheduler"}))
    api.delete("Pod", "owner")

    assert node_of(api, "second", **SOON) == "slow"


@pytest.mark.parametrize("restart", [False, True], ids=["quiet cluster", "across a restart"])
def test_max_wait_is_honoured(api, busy_fast, restart):
    wait = 8 if restart else 3
    created = api.create(pod("limited", **WORTH_WAITING, max_wait=f"{wait}s"))["metadata"][
        "creationTimestamp"
    ]
    due = datetime.fromisoformat(created).timestamp() + wait
    refusal_of(api, "limited", "waiting about")
    if restart:
        busy_fast.child.restart()
    back = time.time()

    assert node_of(api, "limited", **SOON) == "slow"

    woken = datetime.fromisoformat(annotation(api, "limited", "woken")).timestamp()
    assert due <= woken <= max(due, back) + 2


def test_a_jobs_deadline_shortens_the_hold(api, busy_fast):
    template = {"spec": pod()["spec"]}
    job = api.create(
        {
            "kind": "Job",
            "metadata": {"name": "j"},
            "spec": {"activeDeadlineSeconds": 30, "template": template},
        }
    )
    owners = [{"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": job["metadata"]["uid"]}]

    api.create(pod("hurried", **WORTH_WAITING, meta={"ownerReferences": owners}))

    assert node_of(api, "hurried", **SOON) == "slow"


def test_a_freed_gpu_goes_to_the_shortest_waiting_pod_within_priority(api, start_firstdone):
    api.create(
        {"kind": "PriorityClass", "metadata": {"name": "first"}, "value": 10, "preemptionPolicy": "Never"}
    )
    extender = start_firstdone()
    add_all(api, extender, fast(), owner())
    waiting = {"long": "90k", "middle": "30k", "short": "3k"}
    for name, tokens in waiting.items():
        api.create(pod(name, tokens=tokens))
    api.create(pod("important", tokens="200k", spec={"priorityClassName": "first"}))
    refusal_of(api, "important")
    replanned(extender)

    order, last = [], "owner"
    while len(order) < 4:
        api.delete("Pod", last)
        left = {*waiting, "important"} - {*order}
        last = wait_until(
            lambda left=left: next((name for name in left if bound_node(api, name)), None), **SOON
        )
        order.append(last)

    assert order == ["important", "short", "middle", "long"]
