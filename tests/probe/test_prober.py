"""Rounds of measurement in real child processes, and what happens when they go wrong."""

import sys
from pathlib import Path

import msgspec
import pytest

from firstdone.formats.profile import Device, Figure, Outcome, read_profile
from firstdone_probe import updates
from firstdone_probe.prober import Prober
from firstdone_probe.publication import summary
from firstdone_probe.scratch import SMALLEST_SIZE
from firstdone_probe.vendors import survey
from tests.probe.machines import GIB, Gpu, rtx3090

SIMULATED = (sys.executable, str(Path(__file__).with_name("simulated_cuda.py")))
CPU = Device(
    id="cpu",
    kind="cpu",
    name="CPU",
    cold_load=Figure(value=1e9),
    collectors={"load": Outcome(duration_s=1, measured_at=100)},
)
LAST_GOOD = msgspec.structs.replace(updates.EMPTY, devices=(CPU,))


def python(code):
    return sys.executable, "-S", "-c", code


def test_a_gpu_is_measured_by_every_collector_and_against_its_free_neighbour(machine, disk_dir):
    machine.install(rtx3090(1), rtx3090(2), rtx3090(3, processes=1))
    prober = Prober(size=SMALLEST_SIZE, root=machine.root, command=SIMULATED, clock=lambda: 1000.0)
    found = survey(machine.root)
    first, second, busy, _ = found.devices

    start = updates.with_survey(updates.EMPTY, found)
    *_, profile = prober.measure(start, [first], folder=disk_dir, free=[first.id, second.id])

    gpu = profile.devices[0]
    assert gpu.failures == {}
    assert set(gpu.figures) == {"cold_load", "warm_load", "link_speed", "memory_bandwidth", "matmul_flops"}
    assert {name: each.measured_at for name, each in gpu.collectors.items()} == dict.fromkeys(
        ("link", "compute", "load", "interconnect"), 1000
    )
    assert [pair.devices for pair in profile.pairs if pair.bandwidth] == [(first.id, second.id)]
    assert profile.devices[2] == busy
    assert read_profile(msgspec.json.encode(profile).decode()) == profile
    assert summary(profile).startswith("3× NVIDIA GeForce RTX 3090: loads ")


@pytest.mark.parametrize(
    "arrival", [("processes", 2), ("memory", f"{24 * GIB} {20 * GIB}")], ids=["seen", "hidden"]
)
def test_a_measurement_gives_way_to_a_process_that_arrives(machine, disk_dir, arrival):
    machine.install(Gpu())
    prober = Prober(size=4 * GIB, root=machine.root, command=SIMULATED)
    found = survey(machine.root)

    start = updates.with_survey(updates.EMPTY, found)
    for profile in prober.measure(start, found.devices[:1], folder=disk_dir):
        assert "link" in profile.devices[0].collectors
        machine.answer(f"0/{arrival[0]}", arrival[1])

    gpu = profile.devices[0]
    assert gpu.skipped == "another process started on the GPU"
    assert (gpu.cold_load, gpu.failures) == (None, {})


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("import time; time.sleep(60)", "it hung, and was killed"),
        ("import os; os.kill(os.getpid(), 9)", "was it out of memory?"),
        ("print('noise'); raise SystemExit('CUDA error: device lost')", "CUDA error: device lost"),
    ],
)
def test_a_child_that_fails_is_reported_and_the_last_good_figures_stay(
    machine, tmp_path, caplog, monkeypatch, code, error
):
    monkeypatch.setattr("firstdone_probe.prober.LOAD_S_PER_BYTE", 0)
    prober = Prober(root=machine.root, command=python(code), deadline_s=0.3 if "hung" in error else 60)

    *_, profile = prober.measure(LAST_GOOD, [CPU], folder=tmp_path)

    [cpu] = profile.devices
    assert error in cpu.failures["load"]
    assert (cpu.cold_load, cpu.measured_at) == (CPU.cold_load, 100)
    assert "could not measure load of CPU" in caplog.text
    *_, again = prober.measure(profile, [CPU], folder=tmp_path)
    assert again == profile


def test_a_child_is_ended_at_once_when_a_pod_arrives(machine, tmp_path):
    note = tmp_path / "pid"
    code = f"import os, time; os.symlink(str(os.getpid()), {str(note)!r}); time.sleep(60)"
    prober = Prober(root=machine.root, command=python(code))

    [profile] = prober.measure(
        LAST_GOOD, [CPU], folder=tmp_path, stop_reason=lambda: "a pod arrived" if note.is_symlink() else None
    )

    assert profile.devices[0].skipped == "a pod arrived"
    assert not Path("/proc", note.readlink()).exists()


def test_with_no_room_for_the_file_the_other_collectors_still_run(machine, tmp_path):
    machine.write("proc/meminfo", "MemTotal: 300000 kB\nMemFree: 1000 kB\nMemAvailable: 1000 kB")
    reply = '{"type": "Collected", "collector": "compute", "duration_s": 1}'
    prober = Prober(root=machine.root, command=python(f"print({reply!r})"))

    *_, profile = prober.measure(LAST_GOOD, [CPU], folder=tmp_path)

    assert list(profile.devices[0].failures) == ["load"]
    assert profile.devices[0].collectors["compute"].measured_at


def test_a_survey_that_hangs_is_a_problem_and_not_an_empty_machine():
    found = Prober(command=python("import time; time.sleep(60)"), deadline_s=0.1).survey()

    profile = updates.with_survey(LAST_GOOD, found)

    assert "it hung" in profile.problems[0]
    assert profile.devices[0].cold_load == CPU.cold_load
