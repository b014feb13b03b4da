"""`firstdone explain` on what people hold: other kinds, names, whole files, and pods that have run."""

import json
from types import SimpleNamespace

import pytest
import yaml
from typer.testing import CliRunner

from firstdone.cli.main import app
from firstdone.cluster.config_map import SETTINGS
from firstdone.cluster.stored_settings import settings_text
from firstdone.explain import request
from firstdone.forecast import completions
from firstdone.scheduler.settings import Mode, Settings
from tests import claims
from tests.builders import NOW, node, owned_by, pod, running, timestamp
from tests.cli import workloads
from tests.scheduler.asking import BUSY, FAST, SLOW, owner

EACH = workloads.template(tokens="20k")
RECORD = {"version": 1, "node": "fast", "mode": "plan", "total_s": 100, "low_s": 80, "high_s": 125}
PLACED = {
    "on": "fast",
    "tokens": "20k",
    "estimate": json.dumps(RECORD | {"terms": {"decode": {"seconds": 100, "source": "declared"}}}),
}


@pytest.fixture
def explain(tmp_path, monkeypatch):
    monkeypatch.setattr(request, "time", SimpleNamespace(time=lambda: NOW))

    def run(*arguments, fleet=(FAST, SLOW), manifest=(), status=0):
        (tmp_path / "fleet").write_text(json.dumps(list(fleet)))
        words = ["explain", f"--fleet={tmp_path / 'fleet'}", *arguments, *["-f", "-"] * bool(manifest)]
        text, result = (
            CliRunner().invoke(app, [*words, "-o", output], input=yaml.safe_dump_all(manifest))
            for output in ("table", "json")
        )
        assert (text.exit_code, result.exit_code) == (status, status), result.output
        return SimpleNamespace(text=text.stdout, warnings=result.stderr, **json.loads(result.stdout or "{}"))

    return run


def of_job(name, **meta):
    return {"meta": owned_by("Job", name) | meta}


@pytest.mark.parametrize(
    ("document", "gang", "why"),
    [
        (workloads.job_set(EACH), None, None),
        (workloads.job_set(EACH, replicas=2), ["fast", "fast"], None),
        (workloads.pytorch_job(EACH), None, None),
        (workloads.pytorch_job(EACH, workers=1), ["fast", "fast"], None),
        (workloads.volcano_job(EACH), None, None),
        (workloads.volcano_job(EACH, replicas=2), ["fast", "fast"], None),
        (workloads.workflow(EACH), None, None),
        (workloads.ray_job(EACH), None, "not expected to end"),
        (workloads.leader_worker_set(EACH), None, "not expected to end"),
    ],
)
def test_each_kind_is_ranked_and_is_planned_only_if_its_pods_would_be(explain, document, gang, why):
    found = explain(fleet=[node("fast", gpus=2, decode_speed="200"), SLOW], manifest=[document])
    assert (found.passed[0], found.gang, found.job) == ("fast", gang, None)
    assert found.planned if why is None else why in found.unplanned_reason


def test_a_gang_is_shown_once_with_its_nodes_and_the_wait_for_all_of_them(explain):
    fleet = FAST, node("twin", decode_speed="200"), owner()
    found = explain(
        fleet=fleet, manifest=[workloads.pytorch_job(workloads.template(duration="1h"), workers=1)]
    )
    assert found.verdict == "Held. Its gang of 2 should start together on fast, twin, in about 20 s."
    assert found.text.count(found.verdict) == 1 and "It is in one gang with" in found.text


def test_no_workload_of_a_file_is_passed_over_in_silence(explain):
    found = explain(
        manifest=[
            {"kind": "Service", "metadata": {"name": "front"}},
            workloads.batch_job(workloads.template(gpus=0), "tidy"),
            workloads.batch_job(EACH, "first"),
            {"kind": "TrainJob", "metadata": {"name": "tune"}},
            workloads.batch_job(workloads.template(tokens="2k"), "second"),
        ]
    )
    totals = {each["name"]: each["nodes"] and each["nodes"][0]["total_s"] for each in found.workloads}
    assert totals == {"first": 100, "second": 10, "tidy": [], "tune": []}
    assert found.nodes == found.workloads[0]["nodes"]
    assert "Job tidy: firstdone leaves" in found.warnings and "TrainJob tune: its pods" in found.warnings
    assert all(title in found.text for title in ("Job first", "Job second", "Job tidy", "TrainJob tune"))


def test_nor_is_a_step_of_a_workflow(explain):
    flow = workloads.workflow(EACH)
    flow["spec"]["templates"][0]["steps"].append([{"name": "shared", "templateRef": {"name": "library"}}])
    flow["spec"]["templates"].append({"name": "spawn", "resource": {"manifest": yaml.safe_dump(pod())}})
    found = explain(manifest=[flow]).workloads
    assert {each["role"]: bool(each["skipped"]) for each in found} == {
        "infer": False,
        "shared": True,
        "spawn": True,
    }


def test_a_bad_annotation_names_its_workload(explain):
    manifest = [workloads.batch_job(EACH), workloads.batch_job(workloads.template(tokens="-1"), "bad")]
    assert "Job bad: firstdone.dev/tokens" in explain(manifest=manifest, status=2).warnings


def test_flags_go_to_the_pods_with_gpus_and_not_to_their_launcher(explain):
    found = explain("--duration=1h", manifest=[workloads.ray_job(workloads.template())])
    assert [(each["role"], bool(each["nodes"])) for each in found.workloads] == [
        ("gpu", True),
        ("head", False),
    ]


def test_a_pod_behind_one_of_unknown_length_is_told_from_one_that_no_node_can_take(explain):
    fleet = FAST, running("mystery", "fast")
    assert explain("--tokens=20k", fleet=fleet).verdict.startswith("Its start is unknown: on fast")
    assert explain("--tokens=20k", "--gpus=2", fleet=fleet).verdict == "No node can take it."


def test_a_wait_that_its_max_wait_rules_out_is_not_called_uncertain(explain):
    fleet = FAST, SLOW, owner(tokens="200k")
    verdict = explain("--tokens=20k", "--max-wait=5m", fleet=fleet).verdict
    assert verdict == "Goes to slow. It does not wait for fast: it may be held for only 5 min."


def test_the_running_extenders_flags_are_used_unless_one_is_given(explain):
    fleet = *BUSY, SETTINGS.document(settings_text(Settings(mode=Mode.SHADOW, max_wait=0), NOW))
    found = explain("--tokens=20k", fleet=fleet)
    assert (found.planned, found.passed) == (False, ["slow"]) and "in shadow mode" in found.warnings
    assert explain("--tokens=20k", "--default-max-wait=1h", fleet=fleet).verdict.startswith("Held")


class TestByName:
    FLEET = (
        # Room for all, or the server that is pending would keep `fast` for good.
        node("fast", gpus=8, decode_speed="200"),
        SLOW,
        workloads.batch_job(workloads.template(tokens="2k"), "unmade"),
        running("train-old", "slow", tokens="20k", **of_job("train")),
        pod("train-new", tokens="20k", **of_job("train")),
        {"kind": "Job", "metadata": {"name": "nightly-1"} | owned_by("CronJob", "nightly")},
        pod("nightly-1-x", tokens="4k", **of_job("nightly-1")),
        pod(
            "web-abc-x",
            tokens="1k",
            meta=owned_by("ReplicaSet", "web-abc") | {"labels": {"pod-template-hash": "abc"}},
        ),
        pod("set-x", tokens="6k", meta={"labels": {"jobset.sigs.k8s.io/jobset-name": "set"}}),
        pod("train", tokens="8k", meta={"namespace": "jobs"}),
    )

    @pytest.mark.parametrize(
        ("name", "its_pod", "decode"),
        [
            ("job/train", "train-new", 100),
            ("Job.batch/train", "train-new", 100),
            ("jobs/train", "train", 40),
            ("default/train-old", "train-old", 100),
            ("job/unmade", None, 10),
            ("cj/nightly", "nightly-1-x", 20),
            ("deploy/web", "web-abc-x", 5),
            ("jobset/set", "set-x", 30),
        ],
    )
    def test_a_name_leads_to_its_pod_or_else_its_template(self, explain, name, its_pod, decode):
        (found,) = explain(name, fleet=self.FLEET).workloads
        assert found["pod"] == its_pod
        assert {each["name"]: each["decode_s"] for each in found["nodes"]}["fast"] == decode

    def test_one_that_is_missing_or_in_two_namespaces_is_refused(self, explain):
        assert "no Job named 'x'" in explain("job/x", fleet=self.FLEET, status=2).warnings
        twice = *self.FLEET, pod("other", tokens="1k", **of_job("train", namespace="team"))
        assert "each of default, team" in explain("job/train", fleet=twice, status=2).warnings
        assert explain("job/train", "-n", "team", fleet=twice).workloads[0]["pod"] == "other"


class TestPodsThatHaveRun:
    @staticmethod
    def status(phase, **state):
        containers = [{"name": "main", "state": state}]
        status = {"phase": phase, "startTime": timestamp(NOW - 130), "containerStatuses": containers}
        return {"status": status, "meta": {"creationTimestamp": timestamp(NOW - 150)}}

    def ended(self, phase, code):
        run = {"exitCode": code, "startedAt": timestamp(NOW - 130), "finishedAt": timestamp(NOW - 10)}
        return self.status(phase, terminated=run)

    def test_a_finished_pod_is_set_against_its_estimate(self, explain):
        found = explain("job", fleet=[FAST, SLOW, pod(**PLACED, **self.ended("Succeeded", 0))])
        assert {
            "node": "fast",
            "waited_s": 20,
            "ran_s": 120,
            "finish_s": None,
        }.items() <= found.placement.items()
        assert found.placement["expected"]["total_s"] == 100 and found.nodes[0]["name"] == "fast"
        assert "When it was placed: fast in 1.7 min" in found.text
        assert "succeeded on fast after running for 2 min: 20% over its estimate, and within" in found.text

    def test_a_failed_pod_is_not_and_one_with_no_annotations_still_has_its_story(self, explain):
        found = explain("job", fleet=[FAST, pod(on="fast", **self.ended("Failed", 1))])
        assert (found.placement["expected"], found.placement["ran_s"]) == (None, 120)
        assert "It waited 20 s, and failed on fast after running for 2 min." in found.text

    def test_a_container_that_could_not_start_did_not_run_since_1970(self, explain):
        run = {"exitCode": 128, "startedAt": timestamp(0), "finishedAt": timestamp(NOW - 10)}
        found = explain("job", fleet=[FAST, pod(on="fast", **self.status("Failed", terminated=run))])
        assert found.placement["ran_s"] is None and "failed on fast." in found.text

    def test_a_running_pod_has_its_end(self, explain):
        late = pod(**PLACED, **self.status("Running", running={"startedAt": timestamp(NOW - 130)}))
        found = explain("job", fleet=[FAST, late])
        assert (found.placement["ran_s"], found.placement["finish_s"]) == (130, pytest.approx(36))
        assert "past its estimate" in found.text and found.passed == ["fast"]


class TestManyCompletions:
    def test_a_job_is_followed_to_its_last_pod(self, explain):
        found = explain(fleet=BUSY, manifest=[workloads.batch_job(EACH, completions=7, parallelism=2)])
        assert (found.job["finish_s"], found.job["pods_by_node"]) == (720, {"fast": 7})
        assert "The last of the 7 pods still to complete, 2 at a time, should be done in 12 min" in found.text

    def test_no_more_run_at_once_than_it_allows(self, explain):
        fleet, job = (
            [node("big", gpus=8, decode_speed="200")],
            workloads.batch_job(EACH, completions=7, parallelism=3),
        )
        assert explain(fleet=fleet, manifest=[job]).job["finish_s"] == 300

    def test_one_under_way_counts_what_has_succeeded_and_what_is_running(self, explain):
        job = workloads.batch_job(EACH, completions=5) | {"status": {"succeeded": 2}}
        fleet = FAST, job, running("w-x", "fast", since=NOW - 40, tokens="20k", **of_job("w"))
        assert explain("job/w", fleet=fleet).job["finish_s"] == 260

    def test_a_very_long_one_is_carried_on_at_its_pace(self, explain, monkeypatch):
        monkeypatch.setattr(completions, "PLAYED", 20)
        job = workloads.batch_job(EACH, completions=1_000_000)
        assert explain(fleet=[FAST], manifest=[job]).job["finish_s"] == pytest.approx(1e8)

    def test_a_deadline_or_a_pod_of_unknown_length_in_its_way_is_said(self, explain):
        hurried = workloads.batch_job(EACH, completions=5, activeDeadlineSeconds=250)
        assert "A deadline would stop" in explain(fleet=[FAST], manifest=[hurried]).text
        blocked = explain(fleet=[FAST, running("mystery", "fast")], manifest=[hurried])
        assert blocked.job["finish_s"] is None


def test_a_pod_far_down_the_queue_waits_for_all_that_are_ahead(explain):
    ahead = [pod(f"job-{n:03}", tokens="20k") for n in range(200)]
    found = explain("job-150", fleet=[FAST, owner(), *ahead])
    assert found.nodes[0]["wait_s"] == pytest.approx(15_020) and "4.2 h" in found.verdict


def test_gpus_that_only_slices_offer_are_ranked_by_flags_and_by_a_claim_in_the_file(explain):
    fleet = *claims.dra_node("t4", claims.T4), *claims.dra_node("h100", claims.H100)
    by_flags = explain("--model-size=30G", "--tokens=5k", fleet=fleet)
    job = workloads.batch_job(workloads.template(model_size="30G", tokens="5k", **claims.claiming()))
    by_claim = explain(fleet=fleet, manifest=[job, claims.claim_template(), claims.device_class()])
    for found in (by_flags, by_claim):
        assert [(each["name"], each["fits"]) for each in found.nodes] == [("h100", True), ("t4", False)]
        assert found.passed == ["h100"]


def test_a_flag_says_which_resource_is_a_gpu(explain):
    fleet = [node("odd", resource="example.com/card", decode_speed="200")]
    assert explain("--tokens=20k", "--gpu-resource=example.com/card", fleet=fleet).planned


def test_a_file_given_as_a_name_is_pointed_to_its_flag(tmp_path):
    (path := tmp_path / "job.yaml").touch()
    result = CliRunner().invoke(app, ["explain", str(path), "--fleet", str(path)])
    assert (result.exit_code, "give it with -f" in result.stderr) == (2, True)
