"""A gang is planned as one job, from its manifest or from its pods."""

import pytest

from tests.builders import pod
from tests.cli.workloads import job_set, pytorch_job, template, workload
from tests.scheduler.commands import Commands, a10, h100, on_node, ranks

TIMES = "h100=1h, a10=3h"


@pytest.fixture
def commands(tmp_path):
    return Commands(tmp_path)


def test_both_members_start_when_the_last_gpu_comes_free(commands):
    fleet = h100("a", gpus=4), h100("b", gpus=4), on_node("ahead", "b", duration="10m")
    found = commands.queue(*fleet, *ranks(gpus=4, duration="2h"))
    members = [found["train-0"], found["train-1"]]
    assert {(each["start_s"], each["finish_s"]) for each in members} == {(600, 7800)}
    assert {each["node"] for each in members} == {"a", "b"}


@pytest.mark.parametrize(("gpus", "starts"), [(4, {600}), (2, {0})])
def test_members_that_must_keep_apart_are_planned_if_each_fills_a_node(commands, gpus, starts):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {}}
    apart = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}
    fleet = h100("a", gpus=4), h100("b", gpus=4), on_node("ahead", "b", duration="10m")
    found = commands.queue(*fleet, *ranks(gpus=gpus, duration="2h", spec=apart))
    assert {found[name]["start_s"] for name in ("train-0", "train-1")} == starts
    assert (found["train-0"]["state"] == "unplanned") == (gpus == 2)


@pytest.mark.parametrize(("duration", "start"), [("5m", 0), ("90m", 7800)])
def test_only_a_job_that_should_end_in_time_borrows_what_is_gathered(commands, duration, start):
    fleet = h100("a"), h100("b"), on_node("ahead", "b", duration="10m")
    first = ranks(duration="2h", spec={"priority": 10, "preemptionPolicy": "Never"})
    found = commands.queue(*fleet, *first, pod("small", duration=duration))
    assert (found["small"]["start_s"], found["train-0"]["start_s"]) == (start, 600)


def test_a_member_waits_a_while_for_those_that_are_missing(commands):
    assert commands.queue(h100(gpus=2), *ranks(count=1, duration="1h"))["train-0"]["start_s"] == 30


@pytest.mark.parametrize("work", [{}, {"duration": TIMES}])
def test_it_leaves_a_faster_gpu_that_only_one_member_could_have(commands, work):
    found = commands.queue(h100(), a10("x"), a10("y"), *ranks(**work))
    assert {found[name]["node"] for name in ("train-0", "train-1")} == {"x", "y"}


def test_one_that_can_never_fit_is_stuck_and_gathers_nothing(commands):
    found = commands.queue(h100(), *ranks(duration="2h"), pod("small", duration="9h"))
    assert (found["train-0"]["state"], found["small"]["start_s"]) == ("stuck", 0)


@pytest.mark.parametrize(
    "make", [lambda each: pytorch_job(each, workers=1), lambda each: job_set(each, replicas=2)]
)
def test_a_manifest_of_a_gang_is_explained_as_one(commands, make):
    found = commands.explain([h100(), a10("x"), a10("y")], make(template(duration=TIMES)))
    assert found["planned"] and found["gang"] and set(found["passed"]) <= {"x", "y"} and found["passed"]


@pytest.mark.parametrize(
    "options",
    [
        {"meta": {"labels": {"scheduling.x-k8s.io/pod-group": "g"}}},
        {"spec": {"schedulingGroup": {"podGroupName": "g"}}},
        {"container": {"command": ["torchrun", "--nnodes=1:4", "train.py"]}},
    ],
)
def test_one_whose_size_is_not_ours_to_know_is_only_ranked(commands, options):
    fleet = [h100(), a10(), on_node("ahead", "h100", duration="1m")]
    found = commands.explain(fleet, pod(duration=TIMES, **options))
    assert (found["passed"], found["planned"]) == (["a10"], False)
    assert not commands.explain(fleet, pod(duration=TIMES))["passed"]


def test_a_rayjob_that_shuts_down_waits_for_a_faster_gpu_like_any_job(commands):
    cluster = {"headGroupSpec": {"template": template(duration=TIMES)}}
    ray_job = workload("ray.io/v1", "RayJob", shutdownAfterJobFinishes=True, rayClusterSpec=cluster)
    found = commands.explain([h100(), a10(), on_node("ahead", "h100", duration="1m")], ray_job)
    assert (found["planned"], found["passed"], found["nodes"][0]["total_s"]) == (True, [], 3660)


def test_a_trainjob_takes_its_runtime_from_the_file_or_the_fleet(commands):
    jobs = job_set(template(duration=TIMES, gpus=0, container={"name": "node"}))
    runtime = workload("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime", template=jobs)
    trainer = {"resourcesPerNode": {"limits": {"nvidia.com/gpu": 1}}}
    train_job = workload(
        "trainer.kubeflow.org/v1alpha1", "TrainJob", runtimeRef={"name": "w"}, trainer=trainer
    )
    assert commands.explain([h100(), a10()], runtime, train_job)["passed"] == ["h100"]
    assert commands.explain([h100(), a10(), runtime], train_job)["passed"] == ["h100"]
