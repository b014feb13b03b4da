"""What a running pod's status and progress, and a node's failures, do to the pods that wait."""

import pytest

from firstdone.cluster.contents import objects_in, read_in
from firstdone.explain.node_results import explain
from firstdone.workload.containers import Stall
from firstdone.workload.progress import read_tail
from tests.builders import NOW, pod, snapshot_of, timestamp
from tests.cache.logs import Container
from tests.scheduler.commands import Commands, a10, h100, on_node, ranks

JOB = pod(duration="h100=1h, a10=3h")
RUNS = {"running": {"startedAt": timestamp(NOW - 3300)}}
ENDED = {
    "terminated": {"exitCode": 0, "startedAt": timestamp(NOW - 3300), "finishedAt": timestamp(NOW - 600)}
}


@pytest.fixture
def commands(tmp_path):
    return Commands(tmp_path)


def behind(*states, **options):
    """The H100's job has five minutes of its hour left, by its word."""
    return [
        h100(),
        a10(),
        on_node("ahead", "h100", *states, **{"since": NOW - 3300, "duration": "1h"} | options),
    ]


def wait_for_h100(found):
    return next(each["wait_s"] for each in found["nodes"] if each["name"] == "h100")


def test_a_healthy_pod_is_waited_for(commands):
    found = commands.explain(behind(), JOB)
    assert (found["passed"], wait_for_h100(found)) == ([], 300)


@pytest.mark.parametrize(
    ("states", "stall"),
    [
        ([{"waiting": {"reason": "ImagePullBackOff"}}], Stall.IMAGE),
        ([{"waiting": {"reason": "CrashLoopBackOff"}}], Stall.CRASH_LOOP),
        ([{"waiting": {"reason": "CreateContainerConfigError"}}], Stall.CONFIG),
        ([{"waiting": {"reason": "ContainerCreating"}}], Stall.SANDBOX),
        ([ENDED, RUNS], Stall.WORK_ENDED),
    ],
)
def test_a_pod_that_is_going_nowhere_is_not_and_queue_says_why(commands, states, stall):
    found = commands.explain(behind(*states), JOB)
    assert (found["passed"], wait_for_h100(found)) == (["a10"], None)
    ahead = commands.queue(*behind(*states))["ahead"]
    assert ahead["finish_s"] is None and stall.text in ahead["reason"]


@pytest.mark.parametrize(("grace_left", "wait"), [(30, 30), (-1800, None)])
def test_a_deleted_pod_is_waited_for_until_it_outstays_its_grace(commands, grace_left, wait):
    fleet = behind(RUNS)
    fleet[-1]["metadata"]["deletionTimestamp"] = timestamp(NOW + grace_left)
    assert wait_for_h100(commands.explain(fleet, JOB)) == wait


def test_a_pod_that_is_still_pulling_has_all_of_its_work_ahead(commands):
    status = {"conditions": [{"type": "PodReadyToStartContainers", "status": "True"}]}
    fleet = behind({"waiting": {"reason": "ContainerCreating"}}, status=status)
    assert wait_for_h100(commands.explain(fleet, JOB)) == 3600


def test_a_node_that_refuses_every_pod_ranks_last(commands):
    status = {"phase": "Failed", "reason": "UnexpectedAdmissionError", "startTime": timestamp(NOW - 60)}
    fleet = [h100(), a10(), *(pod(f"try-{n}", on="h100", status=status) for n in range(20))]
    assert commands.explain(fleet, JOB)["passed"] == ["a10"]
    assert commands.explain(fleet[:1] + fleet[2:], JOB)["passed"] == ["h100"]


@pytest.mark.parametrize(
    ("duration", "own", "passed"), [("3h", {}, ["a10"]), ("5m", {}, []), ("3h", {"max_wait": "4h"}, [])]
)
def test_a_pod_that_kueue_admitted_is_not_held_until_it_is_evicted(commands, duration, own, passed):
    admitted = pod(duration="h100=1h, a10=8h", meta={"labels": {"kueue.x-k8s.io/podset": "main"}}, **own)
    assert commands.explain(behind(since=NOW, duration=duration), admitted)["passed"] == passed


def test_a_nomination_without_preemption_does_not_forbid_a_hold(commands):
    found = commands.explain(behind(), JOB | {"status": {"nominatedNodeName": "a10"}})
    assert (found["passed"], found["unplanned_reason"]) == ([], None)


def test_progress_ends_a_hold_and_begins_one(commands):
    assert commands.explain(behind(progress="10%"), JOB)["passed"] == ["a10"]
    found = commands.explain(behind(duration="2d", progress="11/12"), JOB)
    assert (found["passed"], wait_for_h100(found)) == ([], pytest.approx(300))


@pytest.mark.parametrize(("progress", "borrows"), [({}, False), ({"progress": "25%"}, True)])
def test_progress_shows_room_for_backfill(commands, progress, borrows):
    fleet = h100(gpus=2), on_node("ahead", "h100", since=NOW - 3300, duration="1h", **progress)
    wide = ranks(duration="1h", spec={"priority": 10, "preemptionPolicy": "Never"})
    assert (commands.queue(*fleet, *wide, pod("small", duration="1h"))["small"]["start_s"] == 0) is borrows


def test_a_sweep_has_a_length_before_its_first_trial_ends(commands):
    def trial(rate):
        return {"command": ["python", "train.py", f"--lr={rate}"]}

    def next_trial(**progress):
        first = on_node("first", "h100", since=NOW - 600, container=trial(0.1), **progress)
        return commands.queue(h100(), first, pod("next", container=trial(0.3)))["next"]

    found = next_trial(progress="250/1000")
    assert (found["start_s"], found["finish_s"]) == pytest.approx((1800, 4200), rel=0.05)
    assert next_trial()["finish_s"] is None


def test_a_pod_whose_log_has_stopped_is_not_waited_for():
    cache, container = snapshot_of(*behind(since=NOW, duration="2d")), Container(NOW)
    container.steps(container.bar(1000, position=-1), 500, 2)

    def passed_after(seconds):
        container.sleep(seconds)
        now, (source,) = container.now, objects_in([JOB]).pods
        cache.progress.note_log(cache.pod("default/ahead"), read_tail(container.log().decode()), now)
        cache.progressed("default/ahead", now)
        return explain(cache, read_in(cache, source, now), now).passed

    assert [passed_after(0), passed_after(300)] == [[], ["a10"]]
