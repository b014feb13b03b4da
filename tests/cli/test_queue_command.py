"""`firstdone queue`, on files."""

import json
import time
from types import SimpleNamespace

import pytest
import yaml
from typer.testing import CliRunner

from firstdone.cli import queue as command
from firstdone.cli.main import app
from firstdone.cluster.config_map import SETTINGS
from firstdone.explain import queue as looking
from tests.builders import NOW, miner, node, pod, rtx4090, running
from tests.control_plane.checkout import ROOT
from tests.scheduler.asking import BUSY, FAST, SLOW, owner

HELD = [*BUSY, pod(tokens="20k")]
# As the first release to have them wrote them.
SETTINGS_V1 = (
    '{"version":1,"renewed":1800000000.0,"policy":{"mode":"score","tie":0.2,"default_tokens":1000000.0,'
    '"max_wait":600.0,"scheduler":"firstdone","series_for_all":false}}'
)


@pytest.fixture
def clock(monkeypatch):
    stopped = SimpleNamespace(time=lambda: NOW, monotonic=time.monotonic)
    for module in (command, looking):
        monkeypatch.setattr(module, "time", stopped)
    return stopped


@pytest.fixture
def queue(tmp_path, clock):
    def run(*arguments, fleet=HELD):
        (tmp_path / "fleet").write_text(yaml.safe_dump_all(fleet))
        return CliRunner().invoke(app, ["queue", "--fleet", str(tmp_path / "fleet"), *arguments])

    return run


def states(result):
    assert result.exit_code == 0, result.output
    return {each["name"]: each["state"] for each in json.loads(result.stdout)["pods"]}


def test_json_has_each_pod_and_each_idle_gpu(queue):
    found = json.loads(queue("-o", "json").stdout)
    held = {
        "name": "job",
        "namespace": "default",
        "state": "held",
        "node": "fast",
        "start_s": 20,
        "finish_s": 120,
        "place": 1,
    }
    assert held.items() <= found["pods"][1].items() and "slow" in found["pods"][1]["reason"]
    assert found["pods"][1]["finish_low_s"] < 120 < found["pods"][1]["finish_high_s"]
    assert {"node": "slow", "gpus": 1, "cause": "hold"}.items() <= found["idle"][0].items()
    assert (found["mode"], found["time_scale_s"], found["settings_read"]) == ("plan", None, False)


def test_the_table_gives_times_in_words_and_names_as_text(queue):
    lines = queue(fleet=[*BUSY, pod("[red]\x1b[2J", tokens="20k"), pod("cpu", gpus=0)]).stdout.splitlines()
    assert " ".join(lines[1].split()) == "owner running - 1 fast 40 s ago in 20 s estimated at 60 s"
    assert " ".join(lines[2].split()).startswith("[red]?[2J held 1 1 fast in 20 s in 2 min slow is free")
    assert lines[-2] == "1 running, 1 held. All should be done in 2 min."
    assert "No GPU pod is running or pending." in queue(fleet=[FAST]).stdout


def test_the_manual_shows_what_it_prints(queue, monkeypatch):
    monkeypatch.setenv("COLUMNS", "110")
    work = {"model": "9b", "model_size": "20Gi"}
    fleet = [
        rtx4090(),
        miner(),
        running("summarise", "rtx4090", since=NOW - 45, tokens="5k", **work),
        running("translate", "miner", since=NOW - 600, tokens="150k", **work),
        pod("classify", tokens="100", **work),
        pod("finetune", gpus=3, duration="2h"),
        pod("evaluate", gpus=4, duration="1h"),
        SETTINGS.document(
            SETTINGS_V1.replace("score", "plan").replace("0.2", "0.1").replace("600.0", "null")
        ),
    ]
    assert f"$ firstdone queue\n{queue(fleet=fleet).output}" in (ROOT / "docs/commands.md").read_text()


@pytest.mark.parametrize("columns", [80, 120])
@pytest.mark.parametrize("longer", [0, 20, 50])
def test_it_fits_the_terminal_and_loses_no_word(queue, monkeypatch, columns, longer):
    fast, name = "f" * (4 + longer), "j" * (3 + longer)
    waiting = pod(name, tokens="20k", meta={"namespace": "vision"})
    fleet = [node(fast, decode_speed="200"), SLOW, running("owner", fast, tokens="4k"), waiting, pod(gpus=9)]
    unlimited = queue(fleet=fleet).stdout
    monkeypatch.setenv("COLUMNS", str(columns))
    fitted = queue(fleet=fleet).stdout
    assert max(map(len, fitted.splitlines())) <= columns
    assert set(unlimited.split()) - {"NODE", "REASON"} <= {*fitted.split(), *fitted.replace(":", "").split()}


def test_a_gang_is_one_row_with_its_nodes_and_json_has_each_member(queue):
    group = {"labels": {"kueue.x-k8s.io/pod-group-name": "train"}}
    group["annotations"] = {"kueue.x-k8s.io/pod-group-total-count": "2", "firstdone.dev/duration": "1h"}
    fleet = [FAST, node("twin", decode_speed="200"), owner(), pod("a", meta=group), pod("b", meta=group)]
    line = " ".join(queue(fleet=fleet).stdout.splitlines()[2].split())
    assert line.startswith("train (2 pods) held 1 2 fast, twin in 20 s in 60 min")
    members = json.loads(queue("-o", "json", fleet=fleet).stdout)["pods"][1:]
    assert {(each["name"], each["start_s"], each["place"]) for each in members} == {
        ("a", 20, 1),
        ("b", 20, 1),
    }
    assert members[0]["gang"] == members[1]["gang"] == {"name": "train", "pods": 2, "nodes": ["fast", "twin"]}


def test_a_bound_pod_is_starting_until_it_runs(queue):
    assert states(queue("-o", "json", fleet=[FAST, pod(on="fast", tokens="1k")])) == {"job": "starting"}


def test_a_namespace_narrows_the_list_but_not_the_queue(queue):
    fleet = [FAST, owner(), pod("ahead", tokens="2k"), pod("mine", tokens="20k", meta={"namespace": "team"})]
    (mine,) = json.loads(queue("-o", "json", "-n", "team", fleet=fleet).stdout)["pods"]
    assert (mine["name"], mine["start_s"]) == ("mine", 30)
    assert len(states(queue("-o", "json", "-n", "team", "-A", fleet=fleet))) == 3
    assert queue(fleet=fleet).stdout.startswith("NAMESPACE")


def test_the_extenders_settings_are_used_unless_a_flag_overrides_them(queue):
    fleet = [*HELD, SETTINGS.document(SETTINGS_V1)]
    result = queue("-o", "json", fleet=fleet)
    assert (states(result)["job"], result.stderr) == ("starting", "")
    result = queue("-o", "json", "--mode=plan", fleet=fleet)
    assert (states(result)["job"], json.loads(result.stdout)["default_max_wait_s"]) == ("held", 600)


@pytest.mark.parametrize(
    ("beside", "why"),
    [
        ([], "the file has no ConfigMap"),
        ([SETTINGS.document("{")], "corrupt"),
        ([SETTINGS.document('{"version":9}')], "version 9"),
    ],
)
def test_settings_that_cannot_be_read_are_a_warning(queue, beside, why):
    result = queue("-o", "json", fleet=[*HELD, *beside])
    assert states(result)["job"] == "held"
    assert "could not read the extender's mode and flags" in result.stderr and why in result.stderr


def test_watch_follows_changes_and_outlasts_a_bad_read(queue, clock, tmp_path):
    steps = iter(["a: [b", yaml.safe_dump_all([FAST, SLOW, pod(tokens="20k")])])

    def sleep(_):
        if (text := next(steps, None)) is None:
            raise KeyboardInterrupt
        (tmp_path / "fleet").write_text(text)

    clock.sleep = sleep
    result = queue("--watch", "-o", "json")
    assert [json.loads(line)["pods"][-1]["state"] for line in result.stdout.splitlines()] == [
        "held",
        "starting",
    ]
    assert result.exit_code == 0 and "trying again" in result.stderr


def test_the_plot_names_nodes_and_pods(queue, tmp_path):
    fleet = [*HELD, pod("$odd_$", on="slow"), pod("wide", gpus=9)]
    assert queue("--plot", str(tmp_path / "q.svg"), fleet=fleet).exit_code == 0
    drawn = (tmp_path / "q.svg").read_text()
    assert all(text in drawn for text in ("fast", " job", "$odd_$, end unknown", "1 with no known start"))
    result = queue("--plot", str(tmp_path / "missing/q.png"), fleet=[FAST])
    assert result.exit_code == 2 and "--plot" in result.stderr
