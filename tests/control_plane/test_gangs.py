"""Gangs on the real kube-scheduler, made by Kubernetes' own Job controller."""

import time

import pytest

from firstdone.cache.pending import MEMBERS_WAIT_S
from firstdone.demo.patience import wait_until
from tests.builders import node, pod, running
from tests.control_plane.busy import SOON
from tests.control_plane.observing import add_all, bound_node, metric, node_of, refusal_of, replanned, settle
from tests.scheduler.commands import TORCHRUN

GATED = {"schedulingGates": [{"name": "example.com/turn"}]}


@pytest.fixture
def submit(plane, api):
    plane.start_controllers("job-controller")

    def submit(name, pool, *, spec=None, **work):
        """An Indexed Job of two pods for the nodes of one pool. Returns the pods' names."""
        template = pod(container=TORCHRUN, spec={"nodeSelector": {"pool": pool}} | (spec or {}), **work)
        job = {"completionMode": "Indexed", "completions": 2, "parallelism": 2, "template": template}
        api.create({"kind": "Job", "metadata": {"name": name}, "spec": job})
        pods = wait_until(lambda: (found := api.list("Pod", labels=f"job-name={name}"))[1:] and found)
        return sorted(each["metadata"]["name"] for each in pods)

    return submit


def nodes(pool, *names, gpu="NVIDIA A10"):
    return [node(name, gpu=gpu, labels={"pool": pool}) for name in names]


def lift_gate(api, name):
    api.patch("Pod", name, {"spec": {"schedulingGates": None}})


def finish(api, *names):
    for name in names:
        api.patch("Pod", name, {"status": {"phase": "Succeeded"}}, status=True)


def nodes_of(api, names, **patience):
    return {node_of(api, name, **SOON | patience) for name in names}


def waits_whole_while_a_short_job_fills_in(api, extender, submit):
    add_all(api, extender, *nodes("fill", "a", "b"), running("ahead", "b", since=time.time(), duration="10m"))
    gang = submit("whole", "fill", duration="1h")
    for name in gang:
        refusal_of(api, name)
    replanned(extender)
    here = {"nodeSelector": {"pool": "fill"}}
    api.create(pod("long", duration="9h", spec=here))
    refusal_of(api, "long", "firstdone")
    api.create(pod("short", duration="1m", spec=here))
    assert node_of(api, "short", **SOON) == "a"
    finish(api, "short")
    settle(api, extender)
    assert not any(bound_node(api, name) for name in (*gang, "long"))
    finish(api, "ahead")
    assert nodes_of(api, gang) == {"a", "b"}


def two_that_arrive_in_turn_do_not_deadlock(api, extender, submit):
    add_all(api, extender, *nodes("turns", "c", "d"))
    one, other = (submit(name, "turns", spec=GATED) for name in ("one", "other"))
    for name in (one[0], other[0]):
        lift_gate(api, name)
        refusal_of(api, name, "firstdone")
    for name in (one[1], other[1]):
        lift_gate(api, name)
    first = wait_until(lambda: next((each for each in (one, other) if bound_node(api, each[0])), None))
    assert nodes_of(api, first) == {"c", "d"}
    finish(api, *first)
    assert nodes_of(api, other if first is one else one) == {"c", "d"}


def takes_like_gpus_and_leaves_the_fast_one(api, extender, submit):
    add_all(api, extender, *nodes("mixed", "h100", gpu="NVIDIA H100 80GB HBM3"), *nodes("mixed", "e", "f"))
    assert nodes_of(api, submit("like", "mixed")) == {"e", "f"}


def test_a_gang_starts_whole_and_a_lone_member_is_let_go(api, start_firstdone, submit):
    """Each scene has its own nodes, and the lone member waits while the others play."""
    extender = start_firstdone()
    add_all(api, extender, *nodes("lone", "g", "h"))
    began, (lone, _) = time.time(), submit("lone", "lone", spec=GATED)
    lift_gate(api, lone)
    refusal_of(api, lone, "firstdone")

    waits_whole_while_a_short_job_fills_in(api, extender, submit)
    two_that_arrive_in_turn_do_not_deadlock(api, extender, submit)
    takes_like_gpus_and_leaves_the_fast_one(api, extender, submit)

    assert node_of(api, lone, timeout_s=MEMBERS_WAIT_S + 15) in ("g", "h")
    assert time.time() - began > MEMBERS_WAIT_S - 1


def test_an_extender_that_is_killed_halfway_strands_nothing(api, start_firstdone, start_extender, submit):
    extender = start_firstdone()
    add_all(api, extender, *nodes("one", "a", "b"), running("ahead", "b", since=time.time(), duration="10m"))
    first, second = submit("half", "one", duration="9h")
    api.create(pod("rival", duration="30m", spec={"nodeSelector": {"kubernetes.io/hostname": "b"}}))
    for name in (first, second, "rival"):
        refusal_of(api, name)
    # A try that overlaps the binding below would not see it, and would take `a` too.
    replanned(extender)

    # What a death between the two bindings leaves. It is bound first, since with no extender both want `a`.
    binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": first}, "target": {"name": "a"}}
    api.request("POST", f"/api/v1/namespaces/default/pods/{first}/binding", binding)
    settle(api, extender)
    extender.child.stop()
    assert metric(start_extender(port=extender.port), "firstdone_plan_duration_seconds_count")
    finish(api, "ahead")

    assert node_of(api, second, **SOON) == "b"
    assert not bound_node(api, "rival")
