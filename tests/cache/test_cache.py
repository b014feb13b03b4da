"""Waits, eligibility and holds, on virtual time."""

import math

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from firstdone.cache.cache import Cache
from firstdone.cache.pending import held_until, take_snapshot
from firstdone.kube.objects import NodeObject
from firstdone.scheduler.plan import plan
from firstdone.scheduler.scores import scores
from firstdone.workload.node import read_node
from firstdone.workload.workload import Workload
from tests.builders import GPU, NOW, node, pod, running, snapshot_of, timestamp
from tests.scheduler.asking import FAST, OWNER, SLOW, explained, parsed

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@given(st.lists(st.floats(0, 1e9), min_size=1, max_size=20), st.floats(0, 1))
def test_the_tie_gets_10_and_no_slower_node_gets_more(seconds, tie):
    seconds = np.sort(seconds)
    marks = scores(seconds, np.ones(len(seconds), bool), tie)
    assert (marks[seconds <= seconds[0] * (1 + tie)] == 10).all()
    assert (marks[seconds > seconds[0] * (1 + tie) * 1.000001 + 1e-200] <= 9).all()
    assert (np.diff(marks) <= 0).all()
    assert marks.min() >= 0


def test_a_pod_waits_for_a_busy_node_that_would_finish_it_much_sooner():
    found = explained(FAST, SLOW, OWNER)
    assert (found.nodes[0].name, found.nodes[0].wait) == ("fast", approx(20))
    assert found.verdict == "Held, waiting about 20 s for fast: done in 2 min, against 33 min on slow."


@pytest.mark.parametrize(("max_wait", "passed"), [("20m", []), ("10m", ["slow"]), ("1m", [])])
def test_it_waits_for_a_gpu_due_after_its_max_wait_only_if_that_costs_little(max_wait, passed):
    owner = running("owner", "fast", tokens=200 * 900)
    assert explained(FAST, SLOW, owner, max_wait=max_wait).passed == passed


def test_pods_that_can_run_nowhere_do_not_crowd_others_out_of_the_plan():
    ghosts = [pod(f"ghost-{number}", tokens=100, cpu="1000") for number in range(200)]
    plans = plan(take_snapshot(snapshot_of(FAST, *ghosts, pod("real", tokens="20k")), NOW), NOW)
    assert list(plans["nvidia.com/gpu"].booked) == ["default/real"]


def test_shorter_pending_pods_are_ahead_of_it():
    assert explained(FAST, OWNER, pod("ahead", tokens="2k")).nodes[0].wait == approx(30)


def test_a_pod_that_has_overrun_is_expected_to_go_on():
    assert explained(FAST, running("late", "fast", since=NOW - 600, tokens="12k")).nodes[0].wait > 60


@pytest.mark.parametrize(
    "cluster",
    [
        (FAST, SLOW, running("server", "fast", model="9b")),
        (FAST, SLOW, running("unannotated", "fast")),
        (FAST, node("slow"), OWNER),
        (FAST, node("slow", decode_speed="160"), OWNER),
        (FAST, SLOW, OWNER, node("other"), running("placeholder", "other", spec={"priority": -1})),
        (
            FAST,
            SLOW,
            OWNER,
            running(
                "aloof",
                "fast",
                gpus=0,
                spec={"affinity": {"podAntiAffinity": {REQUIRED: [{"labelSelector": {}}]}}},
            ),
        ),
    ],
    ids=["a server", "no estimate", "a guessed node", "a small gain", "could evict", "anti-affinity"],
)
def test_it_does_not_wait_on(cluster):
    assert explained(*cluster).passed == ["slow"]


def test_it_does_not_wait_on_inference_alone():
    assert explained(FAST, SLOW, OWNER, container={"command": ["vllm", "serve", "org/m"]}).passed == ["slow"]


def test_max_wait_defaults_to_an_hour_and_to_a_tenth_of_any_deadline():
    job = {
        "kind": "Job",
        "metadata": {"name": "j"},
        "spec": {"activeDeadlineSeconds": 600},
        "status": {"startTime": timestamp(NOW - 10)},
    }
    cache = snapshot_of(FAST, job)

    def held_for(**options):
        return held_until(cache, parsed(pod(tokens=1, **options)), NOW) - NOW

    assert held_for() == 3600
    assert held_for(spec={"activeDeadlineSeconds": 300}) == 30
    assert held_for(meta={"ownerReferences": [{"kind": "Job", "name": "j"}]}) == 50
    assert held_for(max_wait="2h", spec={"activeDeadlineSeconds": 300}) == 7200
    assert held_for(max_wait="0s") == -math.inf


def requiring(*terms):
    selector = {
        "nodeSelectorTerms": [
            {
                "matchExpressions": [
                    dict(zip(("key", "operator", "values"), each, strict=False)) for each in term
                ]
            }
            for term in terms
        ]
    }
    return {"affinity": {"nodeAffinity": {REQUIRED: selector}}}


@pytest.mark.parametrize(
    ("spec", "usable"),
    [
        ({}, "ab"),
        ({"nodeSelector": {"n": "1"}}, "a"),
        (requiring([("n", "Gt", ["1"])]), "b"),
        (requiring([("n", "Lt", ["2"])], [("zone", "Exists")]), "ab"),
        (requiring([("zone", "NotIn", ["x"]), ("zone", "DoesNotExist")]), "a"),
        (requiring([]), ""),
        ({"tolerations": [{"key": "mine", "value": "yes"}]}, "abc"),
        (
            {"tolerations": [{"key": "mine", "value": "no"}, {"operator": "Exists", "effect": "NoExecute"}]},
            "ab",
        ),
        ({"tolerations": [{"operator": "Exists"}]}, "abcd"),
    ],
)
def test_selectors_affinity_and_taints_follow_the_schedulers_rules(spec, usable):
    fleet = (
        node("a", labels={"n": "1"}),
        node(
            "b",
            labels={"n": "2", "zone": "x"},
            spec={"taints": [{"key": "soft", "effect": "PreferNoSchedule"}]},
        ),
        node("c", spec={"taints": [{"key": "mine", "value": "yes", "effect": "NoSchedule"}]}),
        node("d", spec={"unschedulable": True}),
    )
    assert "".join(each.name for each in explained(*fleet, spec=spec).nodes if not each.reason) == usable


_CHANGES = st.one_of(
    st.tuples(st.just("node"), st.sampled_from("abc"), st.sampled_from([None, 1, 4])),
    st.tuples(
        st.just("pod"), st.sampled_from("pqrs"), st.sampled_from([None, "", "a", "b", "c"]), st.booleans()
    ),
)


@given(st.lists(_CHANGES, max_size=25))
def test_changes_applied_in_place_leave_what_a_fresh_list_would(changes):
    cache, nodes, pods = Cache(), {}, {}
    for kind, name, value, *serves in changes:
        if kind == "node" and value is None:
            nodes.pop(name, None)
            cache.remove_node(name)
        elif kind == "node":
            nodes[name] = node(name, gpus=value, decode_speed=value)
            cache.put_node(read_node(msgspec.convert(nodes[name], NodeObject)), NOW)
        elif value is None or pods.get(name, {}).get("spec", {}).get("nodeName"):
            pods.pop(name, None)
            cache.remove_pod(f"default/{name}")
        else:
            pods[name] = running(name, value, cpu="100m", tokens=100, serves="m" if serves[0] else None)
            cache.put_pod(parsed(pods[name]), NOW)

    def state(of):
        free = {
            name: (of.usage.free(GPU)[row], round(of.usage.free("cpu")[row], 6))
            for name, row in of.fleet.rows.items()
        }
        asked = parsed(pod(tokens=8))
        totals = {name: of.estimate(asked, NOW).total[row] for name, row in of.fleet.rows.items()}
        return (
            free,
            totals,
            set(of.pending),
            set(of.occupants),
            {server.node for server in of.servers_for(Workload(model="m", reuse_server=True))},
        )

    assert state(cache) == state(snapshot_of(*nodes.values(), *pods.values()))
