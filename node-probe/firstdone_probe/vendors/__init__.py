"""The makers. Each file or folder here finds one's cards, their use and their links, and defines a `VENDOR`.

The rest of the probe knows makers only through this module. The daemon imports them all, so they import
torch and their own libraries inside their functions.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from firstdone.formats.profile import DEVICE_KINDS, Device, DeviceKind
from firstdone_probe.bench import Backend, Monitor
from firstdone_probe.host import read_text
from firstdone_probe.messages import Survey
from firstdone_probe.plugins import plugins


class Vendor(NamedTuple):
    """All that the probe needs to find and measure the devices of one kind."""

    kind: DeviceKind
    # Given the file system's root. It opens no context, and is empty on a machine with no such device.
    survey: Callable[[Path], Survey]
    backend: type[Backend]
    # The RAM that a child takes: torch, and on a GPU also its context and pinned buffers.
    child_bytes: int
    # For the devices with these ids, given the root. One that has a link needs a monitor.
    monitors: Callable[[Collection[str], Path], Mapping[str, Monitor]] = lambda ids, root: {}
    # The variables that show a process only those devices, in that order.
    environment: Callable[[Sequence[str], Path], Mapping[str, str]] = lambda ids, root: {}
    # What a pod asks for.
    resource: str | None = None


@cache
def vendors() -> dict[DeviceKind, Vendor]:
    found = {each.kind: each for each in plugins(__name__, "VENDOR")}
    return {kind: found[kind] for kind in DEVICE_KINDS}


def ids_by_vendor(devices: Sequence[Device]) -> dict[Vendor, list[str]]:
    return {vendor: [each.id for each in devices if each.kind == kind] for kind, vendor in vendors().items()}


def survey(root: Path) -> Survey:
    found = [vendor.survey(root) for vendor in vendors().values()]
    return Survey(
        devices=tuple(device for each in found for device in each.devices),
        pairs=tuple(pair for each in found for pair in each.pairs),
        driver=", ".join(each.driver for each in found if each.driver) or None,
        in_use=frozenset(card for each in found for card in each.in_use),
        partitioned=frozenset(card for each in found for card in each.partitioned),
        problems=tuple(problem for each in found for problem in each.problems),
        cut_off=any(each.cut_off for each in found),
        kernel_module=read_text(root / "sys/module/nvidia/version"),
    )
