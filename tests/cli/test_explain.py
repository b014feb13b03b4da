"""`firstdone explain`, and the files that it reads."""

import json
import subprocess
import sys
import time

import pytest
import yaml
from typer.testing import CliRunner

from firstdone.cli.main import app
from firstdone.controller.account import describe_length
from firstdone.explain.node_results import explain as explanation
from tests.builders import (
    NOW,
    annotations,
    bound,
    claim,
    miner,
    mounting,
    node,
    pod,
    priority_class,
    rtx4090,
    running,
    snapshot_of,
    storage_class,
)
from tests.scheduler.asking import FAST, SLOW, parsed

FLEET = [rtx4090(), miner()]
FLAGS = ["--model", "9b", "--model-size", "20Gi", "--tokens", "5k"]
WORK = {"model": "9b", "model_size": "20Gi", "tokens": "5k"}


@pytest.fixture
def explain(tmp_path):
    def run(*arguments, fleet=FLEET, manifest=None):
        path = tmp_path / "fleet"
        path.write_bytes(fleet if isinstance(fleet, bytes) else yaml.safe_dump_all(fleet).encode())
        if manifest:
            (tmp_path / "pod.yaml").write_text(
                manifest if isinstance(manifest, str) else yaml.safe_dump(manifest)
            )
            arguments += ("-f", str(tmp_path / "pod.yaml"))
        return CliRunner().invoke(app, ["explain", "--fleet", str(path), *arguments])

    return run


def ranking(result):
    assert result.exit_code == 0, result.stderr
    return [
        (each["name"], round(each["total_s"], 1))
        for each in json.loads(result.stdout)["nodes"]
        if each["fits"]
    ]


EXPECTED = [("rtx4090", 50.2), ("miner", 64.1)]


def test_json_has_every_key_for_every_node_best_first(explain):
    result = explain(*FLAGS, "-o", "json", fleet=[node("tiny", gpu_memory="8Gi"), *FLEET])
    best, _, out = json.loads(result.stdout)["nodes"]
    terms = ["wait_s", "pull_s", "startup_s", "load_s", "prefill_s", "decode_s", "train_s"]
    assert best.keys() == out.keys() >= {"name", "fits", "reason", "score", "total_s", *terms}
    assert best["load_s"] == pytest.approx(20 * 2**30 / 1.88e9, rel=1e-12)
    assert sum(best[term] for term in terms) == pytest.approx(best["total_s"])
    assert (out["name"], out["fits"], out["score"], out["total_s"]) == ("tiny", False, 0, None)


def test_the_table_has_bars_sources_and_why_a_node_is_out(explain):
    text = explain(*FLAGS, fleet=[*FLEET, node("[red]tiny", gpu_memory="8Gi"), node("cpu", gpus=0)]).stdout
    assert text.index("rtx4090") < text.index("miner")
    assert "█" in text
    assert "declared" in text
    assert "Out: [red]tiny: 20 GiB of weights exceed 93% of 8 GiB" in text
    assert "Out: cpu: it offers no nvidia.com/gpu" in text
    assert text.endswith("Goes to rtx4090.\n")


@pytest.mark.parametrize(
    "saved",
    [
        json.dumps({"kind": "List", "items": FLEET}).encode("utf-16"),
        json.dumps({"kind": "NodeList", "items": [{**each, "kind": None} for each in FLEET]}).encode(
            "utf-8-sig"
        ),
        "\n".join(map(json.dumps, FLEET)).encode(),
        ("---\n# mine\n" + yaml.safe_dump_all(FLEET) + "---\n")
        .replace("'", "")
        .replace("\n", "\r\n")
        .encode(),
    ],
    ids=["a List from PowerShell", "a NodeList", "several JSON documents", "YAML with unquoted numbers"],
)
def test_a_fleet_may_be_saved_in_any_usual_way(explain, saved):
    assert ranking(explain(*FLAGS, "-o", "json", fleet=saved)) == EXPECTED


def test_a_pod_comes_from_a_manifest_or_by_name_and_flags_override_it(explain):
    template = {key: pod(**WORK)[key] for key in ("metadata", "spec")}
    cron = {"kind": "CronJob", "spec": {"jobTemplate": {"spec": {"template": template}}}}
    for manifest in (pod(**WORK), {"kind": "Deployment", "spec": {"template": template}}, cron):
        assert ranking(explain("-o", "json", manifest=manifest)) == EXPECTED
    placed = [*FLEET, running("mine", "rtx4090", **WORK)]
    assert ranking(explain("mine", "-o", "json", fleet=placed)) == EXPECTED
    assert ranking(explain("default/mine", "--tokens", "150k", "-o", "json", fleet=placed))[0][0] == "miner"


class TestWhetherAPodIsPlanned:
    @staticmethod
    def asked(explain, *manifest, fleet=()):
        busy = [FAST, SLOW, running("owner", "fast", since=time.time(), tokens="4k"), *fleet]
        result = explain("-o", "json", fleet=busy, manifest=yaml.safe_dump_all(manifest))
        found = json.loads(result.stdout)
        assert found["planned"] is (found["unplanned_reason"] is None)
        return found["passed"], found["unplanned_reason"] or "planned", result.stderr

    @staticmethod
    def job(spec=None, container=None, **job_spec):
        template = pod(tokens="20k", spec=spec, container=container)
        return {"kind": "Job", "metadata": {"name": "j"}, "spec": {"template": template} | job_spec}

    def test_flags_describe_a_job_that_ends(self, explain):
        assert json.loads(explain(*FLAGS, "-o", "json").stdout)["planned"] is True
        assert "Not planned: its max-wait is 0s." in explain(*FLAGS, "--max-wait=0s").stdout

    def test_a_bare_pod_with_tokens_is_warned_of_its_restart_policy(self, explain):
        bare = pod(tokens="20k")
        del bare["spec"]["restartPolicy"]
        passed, reason, warnings = self.asked(explain, bare)
        assert passed == ["slow"] and "restartPolicy" in reason and "set restartPolicy: Never" in warnings

    @pytest.mark.parametrize(
        ("name", "classes", "held"),
        [
            ("urgent", [priority_class("urgent", 1000)], False),
            ("urgent", [priority_class("urgent", 1000, preemptionPolicy="Never")], True),
            ("cheap", [priority_class("cheap", -5)], True),
            ("system-node-critical", [], False),
            ("seen", [running("x", "slow", gpus=0, spec={"priorityClassName": "seen", "priority": 0})], True),
        ],
    )
    def test_a_priority_class_is_resolved(self, explain, name, classes, held):
        passed, reason, warnings = self.asked(explain, self.job({"priorityClassName": name}), fleet=classes)
        assert (passed == [], reason == "planned", warnings) == (held, held, "")

    def test_so_is_the_default_class_and_an_unknown_one_is_warned_of(self, explain):
        default, zero = (
            priority_class("all", 5, globalDefault=True),
            running("x", "third", spec={"priority": 0}),
        )
        assert "evict" in self.asked(explain, self.job(), fleet=[default, node("third"), zero])[1]
        _, reason, warnings = self.asked(explain, self.job({"priorityClassName": "typo"}))
        assert "evict" in reason and "PriorityClass typo is not known" in warnings

    def test_the_claim_and_the_class_may_be_in_the_same_file(self, explain):
        job = self.job(mounting("data") | {"priorityClassName": "cheap"})
        beside = claim("data"), priority_class("cheap", -5)
        cloud = [storage_class("standard", late=False, default=True)]
        assert self.asked(explain, *beside, job, fleet=cloud) == ([], "planned", "")
        assert self.asked(explain, *beside, job, fleet=bound("data", on="slow"))[:2] == (["slow"], "planned")
        assert self.asked(explain, job, beside[1], fleet=cloud)[1] == "its claim data is not known"

    def test_the_namespace_flag_is_for_a_manifest_that_names_none(self, explain):
        data = bound("data")
        data[1]["metadata"]["namespace"] = "team"
        for flags, planned in (((), False), (("-n", "team"), True)):
            job = self.job(mounting("data"))
            del job["spec"]["template"]["metadata"]["namespace"]
            result = explain("-o", "json", *flags, fleet=[FAST, *data], manifest=job)
            assert json.loads(result.stdout)["planned"] is planned

    def test_a_jobs_own_settings_count(self, explain):
        ranks = {"env": [{"name": "MASTER_ADDR", "value": "j-0.j"}]}
        indexed = {"completionMode": "Indexed", "completions": 2, "parallelism": 2}
        for container, gang in ((ranks, ["miner", "miner"]), (None, None)):
            result = explain("-o", "json", manifest=self.job(container=container, **indexed), fleet=[miner()])
            assert json.loads(result.stdout)["gang"] == gang


def test_a_caller_described_by_flags_needs_no_gpu_beside_its_server(explain):
    fleet = [rtx4090(), running("server", "rtx4090", serves="9b")]
    result = explain("--model=9b", "--tokens=5k", "--reuse-server=true", "-o", "json", fleet=fleet)
    assert json.loads(result.stdout)["passed"] == ["rtx4090"]


class TestWithNoAnnotations:
    CARDS = tuple(
        node(name, gpu=f"NVIDIA {card}") for name, card in (("l", "L4"), ("h", "H200"), ("a", "A40"))
    )

    def test_a_job_takes_the_fastest_free_gpu_and_has_no_seconds(self, explain):
        found = json.loads(explain("-o", "json", fleet=self.CARDS, manifest=pod()).stdout)
        assert found["passed"] == ["h"] and "fastest free GPU" in found["verdict"]
        assert {value for each in found["nodes"] for key, value in each.items() if key[-2:] == "_s"} == {None}

    def test_the_rung_of_a_guess_is_named(self):
        cache = snapshot_of(*self.CARDS)
        ran = parsed(pod(on="h", container={"command": ["python", "train.py", "--seed", "1"]}))
        for _ in range(3):
            cache.usage.lengths.learn(cache.past_job(ran, seconds=600, ended=NOW, succeeded=True))
        for program, rung in (("train.py", "family"), ("other.py", "namespace")):
            found = explanation(cache, parsed(pod(container={"command": ["python", program]})), NOW)
            assert (found.rung, found.nodes[0].total) == (rung, pytest.approx(600))
            assert rung in describe_length(found.length)

    def test_a_server_may_go_anywhere_and_no_node_is_favoured(self, explain):
        server = pod(spec={"restartPolicy": "Always"}, container={"command": ["vllm", "serve", "org/m-1b"]})
        found = json.loads(explain("-o", "json", fleet=self.CARDS, manifest=server).stdout)
        assert len(found["passed"]) == 3 and len({each["score"] for each in found["nodes"]}) == 1


def test_a_guess_at_the_task_is_said(explain):
    assert "taken to generate its tokens" in explain(*FLAGS).stdout
    assert (
        "taken to generate" not in explain(*FLAGS, "--task=train", "--method=lora", "--recompute=true").stdout
    )


def test_what_was_inferred_is_shown(explain):
    result = explain(manifest=pod(container={"command": ["vllm", "serve", "org/m"]}))
    assert "Inferred: model org/m, engine vllm" in result.stdout


def test_a_bad_figure_on_a_node_is_a_warning_beside_clean_json(explain):
    result = explain(*FLAGS, "-o", "json", fleet=[rtx4090(), miner(cold_load_speed="quick")])
    assert [name for name, _ in ranking(result)] == ["rtx4090", "miner"]
    assert "node miner: firstdone.dev/cold-load-speed is 'quick'" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["--model-size", "7B"], {}, "--model-size is '7B': that reads as a parameter count"),
        ([], {"manifest": yaml.safe_dump(pod(tokens="50.000")).replace("'", "")}, "tokens is '50.000'"),
        (
            [],
            {
                "manifest": {
                    "kind": "Job",
                    "metadata": {"annotations": annotations(WORK)},
                    "spec": {"template": {}},
                }
            },
            "move them to spec.template",
        ),
        ([], {"manifest": pod(gpus=0)}, "leaves this pod alone"),
        ([], {}, "give a pod's name"),
        (["nobody"], {}, "no pod named 'nobody'"),
        ([*FLAGS, "--tie", "10"], {}, "such as 0.1 or 10%"),
        (FLAGS, {"fleet": b""}, "holds no Node"),
        (FLAGS, {"fleet": b"a: [b"}, "line 1"),
        (FLAGS, {"fleet": b"just words"}, "not a Kubernetes object"),
        (FLAGS, {"fleet": [miner(), rtx4090() | {"kind": "node"}]}, "kind 'node'; write Node"),
        (FLAGS, {"fleet": [miner(), miner()]}, "two nodes named 'miner'"),
        (FLAGS, {"fleet": [miner(spec={"taints": "none"})]}, "Node 'miner' is malformed"),
    ],
)
def test_bad_input_is_status_2_and_a_line_that_names_it(explain, arguments, options, message):
    result = explain(*arguments, **options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_the_extender_imports_no_torch():
    script = (
        "import sys, firstdone.cli.serve, firstdone.controller.controller; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_it_shows_the_max_wait_by_the_jobs_own_length_or_its_cron_jobs_period(explain):
    template = {key: pod(tokens="20k")[key] for key in ("metadata", "spec")}
    spec = {"schedule": "*/30 * * * *", "jobTemplate": {"spec": {"template": template}}}
    cron_job = {"kind": "CronJob", "metadata": {"name": "often"}, "spec": spec}
    fleet = [FAST, SLOW, running("owner", "fast", tokens="120k", since=time.time())]
    assert "Its max-wait is 10 h." in explain("--tokens=200k", fleet=fleet).stdout
    found = json.loads(explain("-o", "json", fleet=fleet, manifest=cron_job).stdout)
    assert found["max_wait_s"] == 180
    assert "or write auto" in explain("--tokens=20k", "--default-max-wait=soon").stderr
