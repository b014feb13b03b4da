"""How much of the CPUs and of a disk other processes took while the probe measured."""

import os
import time
from pathlib import Path
from typing import Literal, NamedTuple

from firstdone_probe.host import ROOT, read_fields, read_text
from firstdone_probe.host.pagecache import mount_of

HostPart = Literal["CPU", "disk"]

# Of the time of the CPUs that the probe may run on. A node's own daemons stay well below it.
BUSY_CPU_SHARE = 0.25
# Of the probe's own traffic.
BUSY_DISK_SHARE = 0.1
# What the counters' ticks and the file system's journal may add to a short measurement.
CPU_NOISE_S = 0.05
DISK_NOISE_BYTES = 8 * 2**20
SECTOR_BYTES = 512


class Activity(NamedTuple):
    """The host's counters at one moment. One that the kernel does not give stays at 0."""

    # Seconds that the probe's CPUs have existed, have worked, and have worked for this process.
    cpu_s: float
    busy_s: float
    own_s: float
    # Bytes to and from the disk: in all, and for this process.
    disk_bytes: int
    own_bytes: int

    def busy_since(self, start: "Activity") -> set[HostPart]:
        spent = Activity._make(now - then for now, then in zip(self, start, strict=True))
        busy: set[HostPart] = set()
        if spent.busy_s - spent.own_s > spent.cpu_s * BUSY_CPU_SHARE + CPU_NOISE_S:
            busy.add("CPU")
        if spent.disk_bytes - spent.own_bytes > spent.own_bytes * BUSY_DISK_SHARE + DISK_NOISE_BYTES:
            busy.add("disk")
        return busy


def read_activity(descriptor: int | None, root: Path = ROOT) -> Activity:
    """The disk is the one that holds this open file."""
    total = idle = 0
    for name, *ticks in map(str.split, read_text(root / "proc/stat").splitlines()):
        if name[3:].isdigit() and int(name[3:]) in os.sched_getaffinity(0):
            # The eighth is what a hypervisor gave to other guests. Those after it are counted in the first.
            total += sum(map(int, ticks[:8]))
            idle += int(ticks[3]) + int(ticks[4])
    per_second = os.sysconf("SC_CLK_TCK")
    own = read_fields(root / "proc/self/io")
    return Activity(
        cpu_s=total / per_second,
        busy_s=(total - idle) / per_second,
        own_s=time.process_time(),
        disk_bytes=_disk_bytes(descriptor, root) if own and descriptor is not None else 0,
        own_bytes=sum(int(own.get(key, 0)) for key in ("read_bytes", "write_bytes")),
    )


def _disk_bytes(descriptor: int, root: Path) -> int:
    number, mount = os.fstat(descriptor).st_dev, mount_of(descriptor)
    devices = [root / f"sys/dev/block/{os.major(number)}:{os.minor(number)}"]
    if mount:
        # Btrfs gives its files a number that belongs to no device.
        devices.append(root / "sys/class/block" / Path(mount.source).name)
    for device in devices:
        disk = device.resolve().parent if (device / "partition").exists() else device
        if counts := read_text(disk / "stat").split():
            return (int(counts[2]) + int(counts[6])) * SECTOR_BYTES
    return 0
