"""Priorities on the real kube-scheduler: no pod is evicted while a GPU is free, or because of a hold."""

import time
from functools import partial

import pytest

from firstdone.demo.patience import wait_until
from tests.builders import pod, priority_class, running
from tests.control_plane.busy import SOON, WORTH_WAITING, fast, owner, slow
from tests.control_plane.observing import (
    add_all,
    annotation,
    bound_node,
    event_of,
    explained,
    metric,
    node_of,
    place,
    refusal_of,
    settle,
)

HIGH, LOW = {"priorityClassName": "high"}, {"priorityClassName": "low"}


@pytest.fixture(autouse=True)
def classes(api):
    api.create(priority_class("high", 1000))
    api.create(priority_class("polite", 1000, preemptionPolicy="Never"))
    api.create(priority_class("low", -10))


def evicted(api):
    return [each["metadata"]["name"] for each in api.list("Pod") if "deletionTimestamp" in each["metadata"]]


def test_a_pod_that_has_no_victim_is_held_at_any_priority(plane, api, start_firstdone):
    bystanders = [running(f"cache-{name}", name, gpus=0, spec=LOW) for name in ("fast", "slow")]
    add_all(api, start_firstdone(), fast(), slow(), owner(spec=HIGH), *bystanders)
    asked = pod("patient", **WORTH_WAITING, spec=HIGH)
    assert explained(plane, manifest=asked)["planned"]

    api.create(asked)
    refusal_of(api, "patient", "waiting about")
    api.delete("Pod", "owner")

    assert (node_of(api, "patient", **SOON), evicted(api)) == ("fast", [])


def test_one_that_has_takes_the_free_gpu_unless_it_never_preempts(plane, api, busy_fast):
    urgent = pod("urgent", **WORTH_WAITING, spec=HIGH)
    assert explained(plane, manifest=urgent)["passed"] == ["slow"]
    assert place(api, urgent) == "slow"
    settle(api, busy_fast)

    api.create(pod("polite", **WORTH_WAITING, spec={"priorityClassName": "polite"}))
    refusal_of(api, "polite", "waiting about")
    assert evicted(api) == []


def test_a_pod_is_not_held_while_one_of_lower_priority_could_take_its_gpu(
    api, start_extender, start_scheduler
):
    extender = start_extender()
    add_all(api, extender, fast(), slow(), owner(), pod("lower", spec=LOW), pod("higher", **WORTH_WAITING))

    start_scheduler(extender_port=extender.port)

    assert node_of(api, "higher", **SOON) == "slow"
    assert "a pending pod of lower priority" in event_of(api, "higher", "Estimated")["message"]
    assert evicted(api) == []


def try_again(api):
    """Any pod's end brings the scheduler's next try forward."""
    api.create(running("passer-by", "slow", gpus=0, spec=HIGH))
    api.delete("Pod", "passer-by")


@pytest.mark.parametrize("scene", ["no extender", "the hold runs out", "it dies", "it restarts"])
def test_a_hold_evicts_nobody_just_as_the_stock_scheduler(api, start_firstdone, start_scheduler, scene):
    """The job ahead never ends, and a pod of lower priority comes for the GPU that was turned down."""
    extender = start_firstdone() if scene != "no extender" else None
    ahead = fast(), slow(), owner(spec=HIGH)
    if extender:
        add_all(api, extender, *ahead)
    else:
        start_scheduler(extender_port=None)
        list(map(api.create, ahead))
    api.create(pod("high", **WORTH_WAITING, max_wait="3s" if "runs out" in scene else None, spec=HIGH))
    refusal_of(api, "high", "waiting about") if extender else node_of(api, "high")
    api.create(pod("low", **WORTH_WAITING))
    wait_until(lambda: bound_node(api, "high") or bound_node(api, "low"), "slow to be taken", **SOON)

    match scene:
        case "the hold runs out":
            time.sleep(2)
        case "it dies":
            extender.child.stop()
        case "it restarts":
            extender.child.restart()
    try_again(api)
    assert (node_of(api, "high", **SOON), evicted(api)) == ("slow", [])
    refusal_of(api, "low", "Insufficient")


def test_another_schedulers_first_pod_is_spared_even_after_a_restart_and_then_nobody_is_held(api, busy_fast):
    def is_spared():
        calls = partial(metric, busy_fast, "firstdone_request_duration_seconds_count", verb="preempt")
        before = calls()
        try_again(api)
        wait_until(lambda: calls() > before, "the scheduler to look for a victim", **SOON)
        return refusal_of(api, "patient", "no candidate node for preemption") and evicted(api) == []

    api.create(pod("patient", **WORTH_WAITING, max_wait="3s"))
    refusal_of(api, "patient", "waiting about")
    add_all(api, busy_fast, running("newcomer", "slow", spec=LOW | {"schedulerName": "default-scheduler"}))
    assert is_spared()
    wait_until(lambda: annotation(api, "patient", "held-since"), "the hold to be recorded", **SOON)
    # Its max-wait runs out meanwhile.
    time.sleep(1)
    busy_fast.child.restart()
    assert is_spared()

    api.delete("Pod", "patient")
    api.delete("Pod", "newcomer")
    settle(api, busy_fast)
    api.create(pod("next", **WORTH_WAITING))
    assert node_of(api, "next", **SOON) == "slow"
    assert "another scheduler's pods of lower priority" in event_of(api, "next", "Estimated")["message"]


def test_with_no_gpu_free_preemption_works_as_it_always_did(api, busy_fast):
    add_all(api, busy_fast, running("cheap", "slow", spec=LOW))

    api.create(pod("urgent", **WORTH_WAITING, spec=HIGH))

    assert wait_until(lambda: evicted(api), **SOON) == ["cheap"]
    api.delete("Pod", "cheap")
    assert node_of(api, "urgent", **SOON) == "slow"
