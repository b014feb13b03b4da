"""A figure taken beside other work on the host is flagged."""

import os
import subprocess
import sys
import tempfile

import pytest

from firstdone.formats.profile import Device, Figure
from firstdone_probe.bench import Bench
from firstdone_probe.collectors import collect, collectors
from firstdone_probe.host.activity import read_activity
from firstdone_probe.messages import MeasureTask, Readings, ScratchFile

CPU, DISK = "probably low: the CPU was busy", "probably low: the disk was busy"


def test_a_real_process_that_spins_on_our_cpu_is_noticed():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        start = read_activity(None)
        subprocess.run([sys.executable, "-Sc", "import time\nwhile time.process_time() < 0.3: pass"])
        assert read_activity(None).busy_since(start) == {"CPU"}
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.fixture
def flags(machine):
    """The flags that a collector's figures get, if the host's counters move so in ten seconds."""

    def run(collector, kind, *, busy_share=0.0, own_mb=0, disk_mb=0):
        with tempfile.TemporaryFile() as file:
            number = os.fstat(file.fileno()).st_dev
            partition = machine.root / "sys/block/sda/sda1"
            machine.write(partition / "partition", 1)
            (machine.root / "sys/dev/block").mkdir(parents=True)
            (machine.root / f"sys/dev/block/{os.major(number)}:{os.minor(number)}").symlink_to(partition)

            def count(part):
                busy, idle = int(1000 * part * busy_share), int(1000 * part * (1 - busy_share))
                cpus = (f"cpu{cpu} {busy} 0 0 {idle} 0 0 0 0 0 0" for cpu in os.sched_getaffinity(0))
                machine.write("proc/stat", "\n".join(["cpu  1 1 1 1 1 1 1 1 0 0", *cpus, "intr 5 0"]))
                machine.write("proc/self/io", f"read_bytes: {part * own_mb * 10**6}\nwrite_bytes: 0")
                machine.write("sys/block/sda/stat", f"1 0 {part * disk_mb * 10**6 // 512} 0 1 0 0 0 0 0 0")

            def measure(bench):
                count(1)
                return Readings(**{each.field: Figure(value=1) for each in collectors()[collector].readouts})

            count(0)
            device, scratch = (
                Device(id="a", kind=kind, name="a"),
                ScratchFile(descriptor=file.fileno(), size=1),
            )
            task = MeasureTask(root=str(machine.root), devices=(device,), collectors=(), scratch=scratch)
            bench = Bench(task=task, backends={}, monitors={})
            found = collect(collectors()[collector]._replace(collect=measure), bench)
        return [getattr(found, each.field).flags for each in collectors()[collector].readouts]

    return run


def test_the_probes_own_reads_and_a_nodes_daemons_flag_nothing(flags):
    assert flags("load", "cuda", busy_share=0.1, own_mb=4000, disk_mb=4100) == [(), ()]


def test_traffic_on_any_partition_of_the_disk_flags_the_cold_load(flags):
    assert flags("load", "cuda", own_mb=4000, disk_mb=6000) == [(DISK,), ()]


@pytest.mark.parametrize(
    ("collector", "kind", "flagged"),
    [("load", "cuda", (CPU,)), ("compute", "cpu", (CPU,)), ("compute", "cuda", ())],
)
def test_a_busy_cpu_flags_the_figures_that_it_makes(flags, collector, kind, flagged):
    assert flags(collector, kind, busy_share=0.6) == [flagged, flagged]
