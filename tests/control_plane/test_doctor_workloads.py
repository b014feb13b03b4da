"""`firstdone doctor` on nodes and on users' workloads, as a real API server stores them."""

import json
import sys
import time
from pathlib import Path

import pytest
from rich.text import Text

from firstdone.cache.health import LONGEST_PAUSE_S
from firstdone.demo.patience import wait_until
from firstdone.doctor.figures import STALE_S
from firstdone.doctor.manifests import RECENT_S, SETTLE_S
from firstdone.formats.profile import Device, Figure, Outcome, Profile
from tests.builders import annotations, bound, mounting, node, pod, rtx4090
from tests.claims import H100, claim_template, claiming, device_class, dra_node
from tests.control_plane.doctoring import Checkup, examine, run_doctor
from tests.control_plane.observing import add_storage
from tests.probe.machines import Machine
from tests.simulate.finished import listed

JOB = {"model_size": "20Gi", "tokens": "5k"}
TWINS = {"nvidia.com/gpu.product": "NVIDIA-L4"}
DEFAULT = {"schedulerName": "default-scheduler"}


def probed(name, *, labels=None, problems=(), ages=None, error=None, skipped=None):
    """`ages` has the seconds since each collector last succeeded."""
    collectors = {
        collector: Outcome(duration_s=1, measured_at=int(time.time() - age), error=error)
        for collector, age in (ages or {"load": 0}).items()
    }
    figures = {"cold_load": Figure(value=2e9), "memory_bandwidth": Figure(value=250e9)}
    gpu = Device(id="GPU-1", kind="cuda", name="L4", collectors=collectors, skipped=skipped, **figures)
    return node(name, labels=labels, probe={"profile": Profile(version=1, devices=(gpu,), problems=problems)})


def job(name, *, on_job, on_template):
    template = pod(**on_template)
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "annotations": annotations(on_job)},
        "spec": {"template": {key: template[key] for key in ("metadata", "spec")}},
    }


def create(api, *documents):
    for document in documents:
        api.create(document)


def subjects(report, check):
    return [(finding["status"], *finding["subjects"]) for finding in report.findings(check)]


def test_a_real_probe_that_sees_no_gpu_on_a_node_that_has_one(plane, api, probe_token, tmp_path):
    create(api, node("blind"), probed("sighted"))
    plane.nursery.start(
        "probe",
        [
            Path(sys.executable).with_name("firstdone-probe"),
            "run",
            "--node-name=blind",
            "--size=16Mi",
            f"--models-dir={tmp_path}",
            f"--kubeconfig={plane.kubeconfig_for(probe_token('blind'))}",
            "--metrics-listen=127.0.0.1:0",
        ],
        environment=Machine(tmp_path / "machine").environment,
    )
    wait_until(lambda: "cpu" in str(api.get("Node", "blind")["metadata"].get("annotations")), "a profile")

    report = examine(plane)
    assert subjects(report, "gpus") == [("problem", "blind")]
    assert "deploy/overlays/gpu-operator" in report.only("gpus")["mend"]
    assert "the probe sees no GPU" in report.only("figures")["cause"]


def test_a_probe_that_lost_a_gpu(plane, api):
    api.create(probed("lossy", problems=("GPU is lost",)))
    assert examine(plane).only("gpus")["cause"].endswith("GPU is lost")


def test_nodes_with_no_figures_are_worse_off_with_no_twin(plane, api):
    create(api, node("a"), node("b"), node("twin", labels=TWINS), probed("lender", labels=TWINS))
    create(api, rtx4090(), node("no-gpu", gpus=0), node("half", decode_speed="100"))
    report = examine(plane)
    assert subjects(report, "figures") == [("problem", "a", "b"), ("warning", "half"), ("warning", "twin")]
    assert "no probe has reported" in report.findings("figures")[0]["cause"]


def test_a_card_that_its_labels_name_is_no_problem_without_a_probe(tmp_path):
    nodes = node("known", labels=TWINS), node("odd", labels={"nvidia.com/gpu.product": "Prototype"})
    report = Checkup("--fleet", listed(tmp_path / "fleet.json", *nodes))
    assert subjects(report, "figures") == [("problem", "odd"), ("warning", "known")]
    assert "data sheet" in report.findings("figures")[1]["cause"]


def test_old_figures_are_a_fault_unless_a_gpu_is_busy(plane, api):
    old = STALE_S + 60
    create(
        api,
        probed("abandoned", ages={"load": old}),
        probed("busy", ages={"load": old}, skipped="it is in use"),
        probed("busy-neighbour", ages={"load": 60, "interconnect": old}),
        probed("failing", error="no room for the test file"),
    )
    report = examine(plane)
    assert subjects(report, "measurements") == [("problem", "abandoned"), ("problem", "failing")]
    assert "no room for the test file" in report.findings("measurements")[1]["cause"]


def test_a_node_whose_kubelet_has_just_refused_a_pod(plane, api):
    create(api, rtx4090(), pod("refused", on="rtx4090"))
    status = {
        "phase": "Failed",
        "reason": "UnexpectedAdmissionError",
        "message": "Allocate failed: rpc error",
    }
    api.patch("Pod", "refused", {"status": status}, status=True)
    assert subjects(examine(plane), "nodes") == [("problem", "rtx4090")]
    assert examine(plane, later=LONGEST_PAUSE_S).findings("nodes") == []


def test_a_bad_figure_and_a_profile_from_a_newer_probe(plane, api):
    create(api, rtx4090(link_speed="fast"), node("upgraded", probe={"profile": '{"version": 2}'}))
    figure, profile = examine(plane).findings("node-annotations")
    assert "link-speed" in figure["cause"] and "kubectl annotate" in figure["mend"]
    assert "same release" in profile["mend"]


def test_annotations_on_a_job_in_place_of_its_template(plane, api):
    create(
        api,
        job("wrong", on_job=JOB, on_template={}),
        job("right", on_job={}, on_template=JOB),
        job("both", on_job=JOB, on_template=JOB),
    )
    assert examine(plane).only("templates") == {
        "status": "problem",
        "cause": "Annotations on the Job itself never reach its pods: "
        "firstdone.dev/model-size, firstdone.dev/tokens.",
        "mend": "Move them to spec.template.metadata.annotations.",
        "subjects": ["default/wrong"],
    }


def test_annotations_on_a_cronjobs_job_template(plane, api, request):
    target, template = "/apis/batch/v1/namespaces/default/cronjobs", job("x", on_job=JOB, on_template={})
    spec = {"schedule": "@daily", "jobTemplate": {key: template[key] for key in ("metadata", "spec")}}
    api.request("POST", target, {"metadata": {"name": "nightly"}, "spec": spec})
    request.addfinalizer(lambda: api.request("DELETE", f"{target}/nightly"))
    assert "spec.jobTemplate.spec.template.metadata" in examine(plane).only("templates")["mend"]


def test_annotated_pods_sent_to_another_scheduler_until_they_are_long_over(plane, api):
    create(
        api,
        pod("astray", on="n", spec=DEFAULT, **JOB),
        pod("ours", **JOB),
        pod("plain", spec=DEFAULT),
        pod("server", spec=DEFAULT, serves="9b"),
    )
    api.patch("Pod", "astray", {"status": {"phase": "Succeeded"}}, status=True)
    report = examine(plane)
    assert subjects(report, "routing") == [("problem", "default/astray")]
    assert "schedulerName: firstdone" in report.only("routing")["mend"]
    assert examine(plane, later=RECENT_S + 1).findings("routing") == []


def test_bad_and_misspelt_annotations_even_on_a_bound_pod(plane, api):
    create(api, pod("bad", on="n", model_size="7B"), pod("fine", **JOB), pod("misspelt", token="5k"))
    bad, misspelt = examine(plane).findings("pod-annotations")
    assert "'7B'" in bad["cause"] and bad["subjects"] == ["default/bad"]
    assert "did you mean firstdone.dev/tokens?" in misspelt["cause"]


def test_pods_that_no_scheduler_has_tried(plane, api):
    create(
        api,
        pod("a-waiting", **JOB),
        pod("b-misspelt", spec={"schedulerName": "first-done"}),
        pod("gated", spec={"schedulingGates": [{"name": "example.com/quota"}]}, **JOB),
        pod("not-ours", spec={"schedulerName": "volcano"}),
    )
    assert examine(plane).findings("pending") == []
    report = examine(plane, later=SETTLE_S + 1)
    assert subjects(report, "pending") == [
        ("problem", "default/a-waiting"),
        ("problem", "default/b-misspelt"),
    ]


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_what_kubectl_saved_gives_the_same_findings(plane, api, tmp_path, form):
    create(api, node("bare"), pod("astray", spec=DEFAULT, **JOB), job("wrong", on_job=JOB, on_template={}))
    (saved := tmp_path / "saved").write_text(plane.kubectl("get", "nodes,pods,jobs", "-A", "-o", form))
    live, offline = examine(plane), Checkup("--fleet", saved)
    for check in ("figures", "routing", "templates"):
        assert offline.only(check) == live.only(check)
    assert offline.checks["rights"]["skipped"] == "it needs a cluster"


def test_a_long_report_is_cut_short_and_the_clusters_text_stays_text(tmp_path):
    nodes = [node(f"n{n:02}") for n in range(20)] + [probed("x", problems=("[red]\x1b[2Jlost",))]
    (fleet := tmp_path / "fleet.json").write_text(json.dumps(nodes))
    printed = run_doctor("--fleet", fleet).stdout
    assert "n07 and 12 more\n" in printed
    assert "[red]?[2Jlost" in printed


@pytest.mark.parametrize("columns", [80, 120])
def test_a_terminal_gets_lines_that_fit_under_their_labels(tmp_path, monkeypatch, columns):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", str(columns))
    printed = run_doctor("--fleet", listed(tmp_path / "fleet.json", node("bare"))).stdout
    *lines, _, _ = Text.from_ansi(printed.rstrip()).plain.splitlines()
    assert columns - 15 < max(map(len, lines)) <= columns
    assert {line[:9].strip() for line in lines} == {"", "ok", "skipped", "problem", "cause", "where", "fix"}


def test_a_missing_kubeconfig_is_bad_input(tmp_path):
    result = run_doctor("--kubeconfig", tmp_path / "none")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "cannot load" in result.stderr


def test_an_empty_file_is_not_called_healthy(tmp_path):
    (fleet := tmp_path / "fleet.yaml").touch()
    result = run_doctor("--fleet", fleet)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "holds no objects" in result.stderr


def test_gpu_jobs_that_are_not_planned_are_listed_by_reason(plane, api):
    add_storage(api, *bound("data"))
    create(
        api,
        rtx4090(),
        pod("fine", **JOB, spec=mounting("data")),
        pod("unannotated", container={"command": ["vllm", "run-batch", "--model", "team/own"]}),
        pod("server", model_size="20Gi", spec={"restartPolicy": "Always"}),
        pod("bare", **JOB, on="rtx4090", spec={"restartPolicy": "Always"}),
        pod("member", **JOB, meta={"labels": {"ray.io/cluster": "c"}}),
        pod("early", **JOB, spec=mounting("missing")),
    )

    found = {each["subjects"][0]: each for each in examine(plane).findings("planned")}

    assert found.keys() == {"default/bare", "default/member", "default/early"}
    assert {each["status"] for each in found.values()} == {"warning"}
    assert "restartPolicy: Never" in found["default/bare"]["mend"]
    assert "its claim missing is not known" in found["default/early"]["cause"]


def test_gpus_that_are_offered_and_asked_for_through_dra_are_checked_too(tmp_path):
    cluster = device_class(), claim_template(), *dra_node("dra", H100), node("cpu-only", gpus=0)
    report = Checkup("--fleet", listed(tmp_path / "fleet.json", *cluster, pod(model="9b", **claiming())))
    assert report.only("figures")["subjects"] == ["dra"]
    assert "no firstdone.dev/tokens" in report.only("planned")["cause"]
