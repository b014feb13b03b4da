"""Gangs, pods that never end, and GPUs that do not come back, on the real kube-scheduler."""

import time

from firstdone.demo.dict_api import path
from firstdone.demo.patience import wait_until
from tests.builders import pod, timestamp
from tests.control_plane.busy import SOON, WORTH_WAITING, fast, owner, slow
from tests.control_plane.observing import (
    add_all,
    event_of,
    metric,
    node_of,
    place,
    refusal_of,
    replanned,
    settle,
)

ON_FAST = {"nodeSelector": {"kubernetes.io/hostname": "fast"}}


def test_no_member_of_a_gang_of_unknown_size_is_held_and_its_event_says_so(api, busy_fast):
    marks = ("scheduling.x-k8s.io/pod-group", "kueue.x-k8s.io/pod-group-name", "ray.io/cluster")
    for number, mark in enumerate(marks):
        api.create(pod(name := f"member-{number}", **WORTH_WAITING, meta={"labels": {mark: "team"}}))
        assert node_of(api, name, **SOON) == "slow"
        assert "gang, whose size is not fixed" in event_of(api, name, "Estimated")["message"]
        api.delete("Pod", name)
        settle(api, busy_fast)


def test_an_indexed_jobs_pods_are_a_gang_only_if_they_train_together(plane, api, start_firstdone):
    plane.start_controllers("job-controller")
    extender = start_firstdone()
    add_all(api, extender, fast(), slow(gpus=2), owner())

    def submit(name, command):
        template = pod(**WORTH_WAITING, container={"command": command.split()})
        spec = {"completionMode": "Indexed", "completions": 2, "parallelism": 2, "template": template}
        api.create({"kind": "Job", "metadata": {"name": name}, "spec": spec})
        pods = wait_until(lambda: (found := api.list("Pod", labels=f"job-name={name}"))[1:] and found)
        return [each["metadata"]["name"] for each in pods]

    for name in submit("shards", "python embed.py"):
        refusal_of(api, name, "waiting about")
    assert [node_of(api, name, **SOON) for name in submit("ranks", "torchrun --nnodes=2 train.py")] == [
        "slow"
    ] * 2


def test_a_pod_group_of_one_is_no_gang(plane, api, start_firstdone):
    names = {"plural": "podgroups", "kind": "PodGroup"}
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1beta1", "served": True, "storage": True, "schema": schema}
    definition = {
        "metadata": {"name": "podgroups.scheduling.volcano.sh"},
        "spec": {
            "group": "scheduling.volcano.sh",
            "scope": "Namespaced",
            "names": names,
            "versions": [version],
        },
    }
    definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    api.request("POST", definitions, definition)
    try:
        plane.kubectl("wait", "--for=condition=Established", "crd/podgroups.scheduling.volcano.sh")
        group = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup", "spec": {"minMember": 1}}
        groups = "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups"
        api.request("POST", groups, group | {"metadata": {"name": "solo"}})
        extender = start_firstdone()
        add_all(api, extender, fast(), slow(), owner())

        api.create(pod("solo", **WORTH_WAITING, meta={"labels": {"scheduling.k8s.io/group-name": "solo"}}))

        refusal_of(api, "solo", "waiting about")
        assert metric(extender, "firstdone_watch_failures_total") == 0
    finally:
        api.request("DELETE", f"{definitions}/podgroups.scheduling.volcano.sh")


def test_a_bare_pod_is_warned_that_it_never_ends_and_is_not_waited_for_until_it_is_deleted(
    api, start_firstdone
):
    extender = start_firstdone()
    add_all(api, extender, fast(), slow())
    bare = pod("bare", tokens="2k")
    del bare["spec"]["restartPolicy"]
    api.create(bare)
    warning = event_of(api, "bare", "NeverEnds")
    assert (warning["type"], node_of(api, "bare")) == ("Warning", "fast")
    assert "set restartPolicy: Never" in warning["message"]
    assert place(api, pod("first", **WORTH_WAITING)) == "slow"

    api.request("DELETE", path("Pod", "bare", "default"), {"gracePeriodSeconds": 60})
    api.create(pod("second", **WORTH_WAITING))

    assert " s for fast" in refusal_of(api, "second", "waiting about")


def test_a_pod_that_tolerates_everything_stops_waiting_for_a_node_that_dies(api, busy_fast):
    api.create(pod("tolerant", **WORTH_WAITING, spec={"tolerations": [{"operator": "Exists"}]}))
    refusal_of(api, "tolerant", "waiting about")

    api.patch(
        "Node", "fast", {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}, status=True
    )

    assert node_of(api, "tolerant", **SOON) == "slow"


def test_a_start_time_in_the_future_does_not_hide_an_overrun(api, start_firstdone):
    add_all(api, start_firstdone(), fast(), slow(decode_speed="100"), owner(tokens="600"))
    api.create(pod("patient", tokens="1500"))
    refusal_of(api, "patient", "waiting about")

    future = timestamp(time.time() + 3600)
    running_since = [{"name": "main", "state": {"running": {"startedAt": future}}}]
    api.patch(
        "Pod", "owner", {"status": {"startTime": future, "containerStatuses": running_since}}, status=True
    )

    assert node_of(api, "patient", timeout_s=25) == "slow"


def test_nobody_waits_for_a_gpu_that_an_unplanned_pod_will_take(api, busy_fast):
    api.create(pod("notebook", spec=ON_FAST))
    refusal_of(api, "notebook")
    replanned(busy_fast)
    assert metric(busy_fast, "firstdone_unplanned_pods", reason="no-annotations") == 1

    api.create(pod("job", **WORTH_WAITING))

    assert node_of(api, "job", **SOON) == "slow"
