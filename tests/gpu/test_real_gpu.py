"""The probe on real NVIDIA GPUs, which must be idle. `tests/gpu/run` runs these with few packages."""

import json
import statistics
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from firstdone.formats.profile import read_profile
from firstdone.kube import keys
from firstdone_probe import updates
from firstdone_probe.checkpoint import write_checkpoint
from firstdone_probe.prober import Prober, reason_to_skip
from tests.bench.load import GOAL, evict, seconds_to_load

pytestmark = pytest.mark.gpu

SIZE = 2**30
SHARDS = 4
HOLD_THE_GPU = "import sys, torch; torch.ones(1, device='cuda').item(); print(flush=True); sys.stdin.read()"


@pytest.fixture(scope="module", autouse=True)
def cuda():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")


@pytest.fixture(scope="module")
def folder():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        yield Path(name)


@pytest.fixture(scope="module")
def profile(folder):
    command = [
        sys.executable,
        "-m",
        "firstdone_probe",
        "once",
        f"--size={SIZE}",
        f"--models-dir={folder}",
        "-ojson",
    ]
    node = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return read_profile(node["metadata"]["annotations"][keys.PROFILE])


@pytest.fixture(scope="module")
def gpus(profile):
    found = [device for device in profile.devices if device.kind == "cuda"]
    assert found, profile.problems
    return found


@pytest.fixture
def first_gpu(gpus, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpus[0].id)
    return gpus[0]


def nvidia_smi(gpu, field):
    command = ["nvidia-smi", f"--id={gpu.id}", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


@contextmanager
def another_process():
    with subprocess.Popen(
        [sys.executable, "-c", HOLD_THE_GPU], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        assert other.stdout.readline()
        yield


def test_every_collector_succeeds_on_every_gpu(gpus):
    for gpu in gpus:
        assert (gpu.skipped, gpu.failures) == (None, {})
        assert {"cold_load", "warm_load", "memory_bandwidth", "matmul_flops"} <= gpu.figures.keys()
        assert (gpu.link_speed is None) == gpu.unified


def test_the_cards_are_as_nvidia_smi_describes_them(gpus):
    for gpu in gpus:
        assert gpu.name == nvidia_smi(gpu, "name")
        assert gpu.compute_capability == float(nvidia_smi(gpu, "compute_cap"))
        if not gpu.unified:
            assert gpu.memory_bytes == pytest.approx(float(nvidia_smi(gpu, "memory.total")) * 2**20, rel=0.01)


def test_no_load_outruns_the_link_and_the_link_wakes_under_load(gpus):
    for gpu in gpus:
        if gpu.link_speed:
            assert max(gpu.cold_load.value, gpu.warm_load.value) < gpu.link_speed.value * 1.05
            assert gpu.link.loaded.paper_speed >= (gpu.link.idle.paper_speed or 0)


def test_memory_bandwidth_is_most_of_what_the_bus_allows(first_gpu):
    code = "import torch; p = torch.cuda.get_device_properties(0)\n"
    code += "print(p.memory_bus_width * p.memory_clock_rate)"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    if "AttributeError" in result.stderr:
        pytest.skip("this torch does not give the memory bus")
    # Bits times kilohertz, and two transfers a cycle.
    peak = int(result.stdout) / 8 * 1000 * 2
    assert 0.6 * peak < first_gpu.memory_bandwidth.value < 1.02 * peak


def test_the_figures_predict_a_load_in_a_new_process(first_gpu, folder):
    # Several shards, as a real model has: a new process pays once for the loader's pinned buffers.
    shards, size = [folder / f"model-{index}.safetensors" for index in range(SHARDS)], 0
    for shard in shards:
        with shard.open("wb") as file:
            size += write_checkpoint(file.fileno(), SIZE)
    cold, warm = [], []
    for _ in range(3):
        evict(shards)
        cold.append(seconds_to_load("cuda", shards))
        warm.append(seconds_to_load("cuda", shards))
    for shard in shards:
        shard.unlink()

    assert size / first_gpu.cold_load.value == pytest.approx(statistics.median(cold), rel=GOAL)
    assert size / first_gpu.warm_load.value == pytest.approx(statistics.median(warm), rel=GOAL)


def test_every_pair_has_a_bandwidth(profile, gpus):
    if len(gpus) < 2:
        pytest.skip("there is one GPU")
    assert len(profile.pairs) == len(gpus) * (len(gpus) - 1) // 2
    assert all(pair.bandwidth for pair in profile.pairs)


def test_a_gpu_is_skipped_only_while_another_process_holds_it(first_gpu):
    assert reason_to_skip(first_gpu, Prober().survey()) is None
    with another_process():
        assert reason_to_skip(first_gpu, Prober().survey()) == "it is in use"
    assert reason_to_skip(first_gpu, Prober().survey()) is None


def test_a_measurement_gives_way_to_a_process_that_came_after_the_survey(first_gpu, folder):
    prober = Prober(size=SIZE)
    start = updates.with_survey(updates.EMPTY, prober.survey())

    with another_process():
        *_, profile = prober.measure(start, [first_gpu], folder=folder)

    assert (profile.devices[0].skipped, profile.devices[0].figures) == (
        "another process started on the GPU",
        {},
    )


def test_a_measurement_tells_a_newcomer_from_its_own_child(first_gpu, folder):
    prober = Prober(size=SIZE)
    results = prober.measure(updates.with_survey(updates.EMPTY, prober.survey()), [first_gpu], folder=folder)
    assert next(results).devices[0].skipped is None

    with another_process():
        *_, profile = results

    assert profile.devices[0].skipped == "another process started on the GPU"
