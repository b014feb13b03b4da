"""What every collector and maker must keep to, and what the registries give them for it."""

import subprocess
import sys

from msgspec.structs import fields, replace

from firstdone.formats.profile import DEVICE_KINDS, Device, Figure, Measurements, Outcome
from firstdone_probe import updates
from firstdone_probe.collectors import readouts
from firstdone_probe.messages import Collected
from firstdone_probe.plugins import plugins


def test_each_figure_in_the_profile_has_a_collector_that_shows_it():
    assert readouts().keys() == {each.name for each in fields(Measurements) if each.type == Figure | None}


def test_each_kind_in_the_profile_has_one_maker():
    assert sorted(each.kind for each in plugins("firstdone_probe.vendors", "VENDOR")) == sorted(DEVICE_KINDS)


def test_the_daemon_reads_both_registries_without_importing_torch_or_a_driver():
    code = """
import sys
from firstdone_probe import cli, collectors, daemon, metrics, vendors
collectors.collectors(), vendors.vendors()
print(*{"torch", "safetensors", "pynvml"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_no_data_is_no_error_and_leaves_the_figure_unknown():
    figure, failed = Figure(value=1e9), Outcome(duration_s=1, error="it hung", measured_at=100)
    gpu = Device(
        id="GPU-1", kind="cuda", name="GPU", link_speed=figure, cold_load=figure, collectors={"link": failed}
    )
    nothing = Collected(collector="link", duration_s=0)

    [after] = updates.with_result(replace(updates.EMPTY, devices=(gpu,)), [gpu.id], nothing, now=200).devices

    assert (after.failures, after.figures, after.measured_at) == ({}, {"cold_load": figure}, 200)
