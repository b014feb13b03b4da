"""Cold and warm load of a checkpoint through the real loader, with proof of which was which."""

import time
from pathlib import Path
from typing import NamedTuple

from firstdone.formats.profile import Loader
from firstdone_probe.bench import RUNS, Backend, Bench, summarize
from firstdone_probe.checkpoint import write_checkpoint
from firstdone_probe.collectors import Collector, Readout
from firstdone_probe.host import pagecache
from firstdone_probe.messages import Readings

# A small file gives noisy runs, so it gets more of them while they are cheap.
MOST_RUNS = 7
CHEAP_S = 2.0
# A real cold load fills memory that has lain unused, which a virtual machine hands back to its host after
# two seconds. Straight after an eviction, a run would refill the pages just freed, up to twice as fast.
SETTLE_S = 3.0
# A smaller file is asked for when a quick look matters more.
SETTLE_FROM_BYTES = 200 * 2**20
# The share of the file that may come from the wrong place before a run is flagged.
TOLERANCE = 0.05
# These keep a cache of their own, here or on a server, which nothing unprivileged can empty.
_SELF_CACHING = ("zfs", "nfs", "cifs", "smb", "ceph", "lustre", "fuse", "9p", "virtiofs")


class TimedLoad(NamedTuple):
    """One load of the test file, with the evidence of where its bytes came from."""

    speed: float
    # Shares of the file, or None where the system does not say.
    cached_before: float | None
    read_from_disk: float | None


def collect(bench: Bench) -> Readings:
    import safetensors
    import torch

    scratch = bench.task.scratch
    assert scratch is not None
    size = write_checkpoint(scratch.descriptor, scratch.size)
    path = Path(f"/dev/fd/{scratch.descriptor}")
    # Untimed: the loader sets up its buffers, and the system backs memory that was never touched.
    _load(bench.backend, path, size)

    colds: list[TimedLoad] = []
    warms: list[TimedLoad] = []
    start = time.perf_counter()
    while len(colds) < RUNS or (len(colds) < MOST_RUNS and time.perf_counter() - start < CHEAP_S):
        pagecache.evict(scratch.descriptor)
        if size >= SETTLE_FROM_BYTES:
            time.sleep(SETTLE_S)
        colds.append(_load(bench.backend, path, size))
        warms.append(_load(bench.backend, path, size))
    pagecache.evict(scratch.descriptor)

    mount = pagecache.mount_of(scratch.descriptor)
    filesystem = mount.type if mount else None
    cold_flags = [flag for run in colds if (flag := cold_flag(run, filesystem))]
    warm_flags = [flag for run in warms if (flag := warm_flag(run))]
    return Readings(
        cold_load=summarize([run.speed for run in colds], [*cold_flags, *scratch.flags]),
        warm_load=summarize([run.speed for run in warms], warm_flags),
        loader=Loader(
            name=f"safetensors {safetensors.__version__} (mmap), torch {torch.__version__}",
            file_bytes=size,
            runs=len(colds),
        ),
    )


def _load(backend: Backend, path: Path, size: int) -> TimedLoad:
    cached = pagecache.cached_share(path)
    read_before = pagecache.bytes_read_from_disk()
    start = time.perf_counter()
    tensors = backend.load(path)
    backend.synchronize()
    seconds = time.perf_counter() - start
    read_after = pagecache.bytes_read_from_disk()
    # Pages that are still mapped cannot be evicted.
    del tensors
    backend.release()
    read = None if read_before is None or read_after is None else (read_after - read_before) / size
    return TimedLoad(speed=size / seconds, cached_before=cached, read_from_disk=read)


def cold_flag(run: TimedLoad, filesystem: str | None) -> str | None:
    if run.cached_before is None:
        return "probably high: the page cache cannot be inspected"
    if run.cached_before > TOLERANCE:
        return "probably high: the cache could not be dropped" + (f" on {filesystem}" if filesystem else "")
    if filesystem and filesystem.startswith(_SELF_CACHING):
        return f"probably high: {filesystem} has a cache of its own"
    if run.read_from_disk is None or run.read_from_disk < 1 - TOLERANCE:
        return "probably high: the reads were not seen to reach a disk"
    return None


def warm_flag(run: TimedLoad) -> str | None:
    if run.cached_before is None:
        return "unproven: the page cache cannot be inspected"
    if run.cached_before < 1 - TOLERANCE or (run.read_from_disk or 0) > TOLERANCE:
        return "probably low: the file did not stay in the page cache"
    return None


_COLD = Readout(
    field="cold_load",
    title="cold load",
    metric="load_bytes_per_second",
    help="Speed of loading a checkpoint into the device.",
    labels={"cache": "cold"},
    slowed_by=("CPU", "disk"),
    note=lambda it: f"{it.loader.file_bytes / 1e9:.2f} GB, {it.loader.runs} runs" if it.loader else "",
)
_WARM = _COLD._replace(
    field="warm_load",
    title="warm load",
    labels={"cache": "warm"},
    slowed_by=("CPU",),
    note=lambda it: it.loader.name if it.loader else "",
)
COLLECTOR = Collector("load", collect, needs="file", readouts=[_COLD, _WARM])
