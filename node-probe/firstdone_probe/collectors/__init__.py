"""The sources of a device's figures. Each file here is one, and defines a `COLLECTOR`.

A child runs them. The daemon imports them too, to learn what they need and how their figures are shown,
so they import torch inside their functions.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from firstdone.formats.profile import Device
from firstdone_probe.bench import Bench
from firstdone_probe.host.activity import HostPart, read_activity
from firstdone_probe.messages import Readings
from firstdone_probe.plugins import plugins

# Any device, one with a PCIe link, one with room for the test file, or the idle GPUs together.
Need = Literal["device", "link", "file", "pairs"]


class Readout(NamedTuple):
    """One field of `Measurements`: what can spoil it, and how it is shown, in `once` and as a gauge."""

    field: str
    title: str
    metric: str
    help: str
    labels: Mapping[str, str] = {}
    unit: Callable[[Device], tuple[str, float]] = lambda _: ("GB/s", 1e9)
    note: Callable[[Device], str] = lambda _: ""
    # What other work on the host can slow a GPU's figure through. A CPU's always needs the CPU.
    slowed_by: Sequence[HostPart] = ()


class Collector(NamedTuple):
    """A measurement that succeeds or fails on its own. Its name is in profiles and metrics."""

    name: str
    collect: Callable[[Bench], Readings]
    needs: Need = "device"
    readouts: Sequence[Readout] = ()


@cache
def collectors() -> dict[str, Collector]:
    return {each.name: each for each in plugins(__name__, "COLLECTOR")}


def collect(collector: Collector, bench: Bench) -> Readings:
    """Its readings, with a flag on each figure that had to compete with other work on the host."""
    scratch, root = bench.task.scratch, Path(bench.task.root)
    file = scratch.descriptor if scratch else None
    start = read_activity(file, root)
    readings = collector.collect(bench)
    busy = read_activity(file, root).busy_since(start)
    for readout in collector.readouts:
        needed = {*readout.slowed_by, "CPU"} if bench.device.kind == "cpu" else set(readout.slowed_by)
        if figure := getattr(readings, readout.field):
            flags = (f"probably low: the {part} was busy" for part in sorted(busy & needed))
            readings = replace(readings, **{readout.field: replace(figure, flags=(*figure.flags, *flags))})
    return readings


def needing(*needs: Need) -> tuple[str, ...]:
    return tuple(name for need in needs for name, each in collectors().items() if each.needs == need)


def readouts() -> dict[str, Readout]:
    return {readout.field: readout for each in collectors().values() for readout in each.readouts}
