"""The proof that cold was cold, and warm was warm."""

import tempfile
from pathlib import Path

import pytest

from firstdone.formats.profile import Device
from firstdone_probe.bench import Bench, summarize
from firstdone_probe.collectors import load
from firstdone_probe.collectors.load import TimedLoad, cold_flag, warm_flag
from firstdone_probe.host import pagecache
from firstdone_probe.messages import MeasureTask, ScratchFile
from firstdone_probe.scratch import SMALLEST_SIZE
from firstdone_probe.vendors.cpu import Cpu
from tests.probe.simulated_cuda import small_and_quick

CPU = Device(id="cpu", kind="cpu", name="CPU")


def measure(folder):
    with tempfile.TemporaryFile(dir=folder) as file, small_and_quick():
        scratch = ScratchFile(descriptor=file.fileno(), size=SMALLEST_SIZE)
        task = MeasureTask(root="/", devices=(CPU,), collectors=("load",), scratch=scratch)
        return load.collect(Bench(task=task, backends={"cpu": Cpu(0)}, monitors={}))


def cache_flags(figure):
    return [flag for flag in figure.flags if flag != "runs disagree"]


class TestProof:
    def test_on_a_disk_cold_runs_read_it_and_warm_runs_do_not(self, disk_dir):
        before = pagecache.bytes_read_from_disk()
        found = measure(disk_dir)
        read = pagecache.bytes_read_from_disk() - before

        assert cache_flags(found.cold_load) == cache_flags(found.warm_load) == []
        assert read >= found.loader.runs * found.loader.file_bytes
        assert found.loader.name.startswith("safetensors 0.")

    def test_on_tmpfs_the_cold_figure_is_flagged(self):
        found = measure(Path("/dev/shm"))

        assert cache_flags(found.cold_load) == ["probably high: the cache could not be dropped on tmpfs"]
        assert cache_flags(found.warm_load) == []

    @pytest.mark.parametrize(
        ("run", "filesystem", "flag"),
        [
            (TimedLoad(1, cached_before=0, read_from_disk=1), "nfs4", "nfs4 has a cache of its own"),
            (TimedLoad(1, cached_before=0, read_from_disk=0), "zfs", "zfs has a cache of its own"),
            (TimedLoad(1, cached_before=0, read_from_disk=0.5), "ext4", "not seen to reach a disk"),
            (TimedLoad(1, cached_before=1, read_from_disk=None), None, "could not be dropped"),
            (TimedLoad(1, cached_before=None, read_from_disk=None), "9p", "cannot be inspected"),
        ],
    )
    def test_a_cold_run_that_cannot_be_proved_is_flagged(self, run, filesystem, flag):
        assert flag in cold_flag(run, filesystem)

    def test_a_warm_run_that_a_memory_limit_made_partly_cold_is_flagged(self):
        assert "probably low" in warm_flag(TimedLoad(1, cached_before=0.6, read_from_disk=0))
        assert "probably low" in warm_flag(TimedLoad(1, cached_before=1, read_from_disk=0.3))

    def test_the_figure_is_the_median_and_a_wide_spread_is_flagged(self):
        steady, wild = summarize([110, 100, 90]), summarize([100, 10, 105])

        assert (steady.value, steady.spread, steady.flags) == (100, 0.2, ())
        assert (wild.value, wild.flags) == (100, ("runs disagree",))
