"""`firstdone-probe once`, as a person runs it."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from firstdone.cli.main import app as firstdone
from firstdone.demo.patience import wait_until
from firstdone.formats.inventory import read_inventory
from firstdone.formats.profile import read_profile
from firstdone.kube import keys
from firstdone_probe.cli import app
from firstdone_probe.host.pagecache import cached_share
from tests.probe.machines import Gpu
from tests.probe.models.test_walk import GGUF

ONCE = (Path(sys.executable).with_name("firstdone-probe"), "once")


def test_it_prints_a_node_that_serves_as_a_fleet_and_touches_no_model(machine, disk_dir, tmp_path):
    machine.install(Gpu(processes=1))
    model = disk_dir / "small.gguf"
    model.write_bytes(GGUF)
    os.sync()
    flags = ["--size", "16 MiB", "--models-dir", disk_dir, "--node-name", "Here", "-o", "yaml"]
    one_core = {min(os.sched_getaffinity(0))}

    result = subprocess.run(
        [*ONCE, *flags], capture_output=True, text=True, preexec_fn=lambda: os.sched_setaffinity(0, one_core)
    )

    assert result.returncode == 0, result.stderr
    assert "measured load of" in result.stderr
    node = yaml.safe_load(result.stdout)
    annotations, allocatable = node["metadata"]["annotations"], node["status"]["allocatable"]
    gpu, cpu = read_profile(annotations[keys.PROFILE]).devices
    assert (gpu.skipped, gpu.figures) == ("it is in use", {})
    assert set(cpu.figures) == {"cold_load", "warm_load", "memory_bandwidth", "matmul_flops"}
    assert (cpu.threads, allocatable["cpu"], allocatable[keys.GPU_RESOURCE]) == (1, "1", "1")
    assert [each.name for each in read_inventory(annotations[keys.MODELS]).models] == ["small.gguf"]
    assert (list(disk_dir.iterdir()), cached_share(model)) == ([model], 1)

    fleet = tmp_path / "fleet.yaml"
    fleet.write_text(result.stdout)
    job = ["--model-size", "1GB", "--tokens", "1k", "--gpus", "0"]
    explained = CliRunner().invoke(firstdone, ["explain", "--fleet", str(fleet), *job, "-o", "json"])
    [row] = json.loads(explained.stdout)["nodes"]
    assert (row["name"], row["load_s"]) == ("here", pytest.approx(1e9 / cpu.cold_load.value))


def test_it_prints_figures_models_and_a_diagnosis_for_people(machine, disk_dir):
    (disk_dir / "[bold]small.gguf").write_bytes(GGUF)

    result = subprocess.run(
        [*ONCE, "--size=16Mi", f"--models-dir={disk_dir}"], capture_output=True, text=True
    )

    for text in ("cold load", "GB/s", "[bold]small.gguf", "100% in RAM", "there is no link", "holds back"):
        assert text in result.stdout


def test_killing_it_mid_measurement_leaves_no_file_and_no_process(machine, disk_dir):
    def holders():
        """The processes that have a file in the folder open."""
        found = set()
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if any(disk_dir in each.readlink().parents for each in (process / "fd").iterdir()):
                    found.add(process.name)
        return found

    with subprocess.Popen([*ONCE, f"--models-dir={disk_dir}"], stderr=subprocess.DEVNULL) as probe:
        wait_until(lambda: len(holders()) == 2, "the probe and its child to hold the test file")
        probe.send_signal(signal.SIGKILL)

    wait_until(lambda: not holders(), "the child to exit", timeout_s=10)
    assert list(disk_dir.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["once", "--size", "4"], "--size is '4': it needs a unit"),
        (["once", "--size", "1Mi"], "write 16Mi or more"),
        (
            ["once", "--models-dir", "/no/such/place"],
            "--models-dir is '/no/such/place': there is no such folder",
        ),
        (["once", "--node-name", "a/b"], "--node-name is 'a/b'"),
        (["run", "--node-name", "a", "--metrics-listen", "localhost"], "write an address such as :9889"),
        (["run", "--node-name", "a", "--kubeconfig", "/no/such/file"], "cannot use /no/such/file"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, cause):
    result = CliRunner().invoke(app, arguments)

    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
