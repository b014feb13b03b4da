"""How much CPU and memory this process may use: the machine's, cut down by affinity and cgroups."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from firstdone_probe.host import ROOT, read_fields, read_int, read_text


class Memory(NamedTuple):
    """The host's RAM in bytes, by how freely the probe may take it."""

    total: int
    # Unused, so taking it pushes nothing out of the page cache.
    free: int
    # What could be had by also reclaiming the cache.
    available: int
    # The cgroup's limit, or the total.
    limit: int


def read_memory(root: Path = ROOT) -> Memory:
    fields = read_fields(root / "proc/meminfo")
    if fields:
        total, free, available = (
            int(fields[key].split()[0]) * 1024 for key in ("MemTotal", "MemFree", "MemAvailable")
        )
    else:
        # macOS tells only the total.
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        free = available = total // 2
    limits = [
        read_int(group / name)
        for group in _cgroups("memory", root)
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes")
    ]
    return Memory(total, free, available, limit=min([total, *filter(None, limits)]))


def usable_cpus(root: Path = ROOT) -> int:
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for group in _cgroups("cpu", root):
        quota, period = read_text(group / "cpu.max").split() or (
            read_text(group / "cpu.cfs_quota_us"),
            read_text(group / "cpu.cfs_period_us"),
        )
        if quota.isdigit():
            cpus = min(cpus, math.ceil(int(quota) / int(period)))
    return cpus


def _cgroups(controller: str, root: Path) -> Iterator[Path]:
    """This process's cgroup and its ancestors, under both versions: a limit on any of them binds."""
    for line in read_text(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / each for each in (group, *group.parents))
