"""A pod of any priority is held, unless that could cost another pod its place."""

import pytest

from firstdone.cache.pending import MOST_RIVALS
from tests.builders import bound, ephemeral, mounting, node, pod, running, storage_class
from tests.scheduler.asking import BUSY, FAST, SLOW, outcome, owner

HELD, NOT_HELD = ("held", None), (["slow"], "preemption")
HIGH, LOW = {"priority": 1000}, {"priority": -10}
OTHER = node("other", decode_speed="10", labels={"pool": "b"})


def test_a_pod_that_outranks_nobody_is_held():
    assert outcome(FAST, SLOW, owner(spec=HIGH), spec=HIGH) == HELD


def test_one_that_outranks_a_pod_with_a_gpu_is_not_unless_it_never_preempts():
    assert outcome(*BUSY, spec=HIGH) == NOT_HELD
    assert outcome(*BUSY, spec=HIGH | {"preemptionPolicy": "Never"}) == HELD


@pytest.mark.parametrize("on", ["fast", "slow"])
def test_a_bystander_whose_eviction_would_not_help_changes_nothing(on):
    assert outcome(*BUSY, running("cache", on, gpus=0, cpu="1", spec=LOW)) == HELD


def test_a_pod_with_no_gpu_is_a_victim_if_it_has_the_cpu_beside_a_free_one():
    assert outcome(*BUSY, OTHER, running("hog", "other", gpus=0, cpu="64", spec=LOW), cpu="1") == NOT_HELD


def test_a_victim_counts_only_where_the_scheduler_would_put_the_pod():
    victim = running("victim", "other", spec=LOW)
    tainted = node("other", spec={"taints": [{"key": "mine", "effect": "NoSchedule"}]})
    zoned = node("other", labels={"topology.kubernetes.io/zone": "far"})
    near = bound("data", labels={"topology.kubernetes.io/zone": "near"})
    assert outcome(*BUSY, tainted, victim) == HELD
    assert outcome(*BUSY, zoned, victim, *near, spec=mounting("data")) == HELD
    assert outcome(*BUSY, node("other", cpu="1"), victim, cpu="2") == HELD
    # The scheduler does not know that the model is too large.
    assert outcome(*BUSY, node("other", gpu_memory="1Gi"), victim, model_size="2Gi")[1] == "preemption"


def test_evicting_too_few_gpus_is_no_use_to_a_wide_pod():
    nodes = node("fast", gpus=2, decode_speed=200), node("slow", gpus=2, decode_speed=10)
    assert outcome(*nodes, owner(), running("low", "fast", tokens=100, spec=LOW), gpus=2) == HELD


@pytest.mark.parametrize(
    ("lower", "expected"),
    [
        ({}, NOT_HELD),
        ({"tokens": "20k"}, NOT_HELD),
        ({"spec": {"schedulerName": "default-scheduler"}}, NOT_HELD),
        ({"spec": {"nodeSelector": {"kubernetes.io/hostname": "fast"}}}, HELD),
        ({"spec": {"schedulingGates": [{"name": "example.com/quota"}]}}, HELD),
        ({"spec": mounting("missing")}, HELD),
        ({"gpus": 0}, HELD),
        ({"gpus": 2}, HELD),
        ({"model_size": "70Gi"}, HELD),
    ],
)
def test_it_is_not_held_while_a_pending_pod_of_lower_priority_could_take_its_gpu(lower, expected):
    small = node("slow", decode_speed="10", gpu_memory="24Gi")
    waiting = pod("lower", **lower | {"spec": LOW | lower.get("spec", {})})
    assert outcome(FAST, small, owner(), waiting) == expected


def test_no_number_of_lower_pods_that_cannot_have_the_gpu_prevents_a_hold():
    spec = LOW | ephemeral() | {"nodeSelector": {"kubernetes.io/hostname": "fast"}}
    crowd = [pod(f"lower-{number}", spec=spec) for number in range(2 * MOST_RIVALS)]
    assert outcome(*BUSY, storage_class("standard", default=True), *crowd) == HELD
