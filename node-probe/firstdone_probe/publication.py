"""The probe's annotations, and the Node object that carries them without a cluster."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from firstdone.diagnosis.bottleneck import LoadSplit
from firstdone.formats.inventory import Inventory
from firstdone.formats.profile import Device, Figure, Profile
from firstdone.kube import keys
from firstdone_probe.vendors import ids_by_vendor

# The kubelet's default.
POD_CAPACITY = 110


def annotations(profile: Profile | None, inventory: Inventory | None) -> dict[str, str]:
    """What is not known yet is left out, so that what stands on the node stays."""
    known = {}
    if profile and profile.devices:
        known = {keys.PROFILE: msgspec.json.encode(profile).decode(), keys.SUMMARY: summary(profile)}
    if inventory:
        known[keys.MODELS] = msgspec.json.encode(inventory).decode()
    return known


def summary(profile: Profile) -> str:
    """Of the GPUs if there are any: the figures of the one that loads slowest, and the troubles of each."""
    devices = [device for device in profile.devices if device.kind != "cpu"] or list(profile.devices)
    counts = Counter(device.name for device in devices)
    names = " + ".join(name if count == 1 else f"{count}× {name}" for name, count in counts.items())
    slowest = min(devices, key=lambda device: (_cold_speed(device), not device.figures))
    parts = [*_figures(slowest), *_troubles(devices), *profile.problems]
    return f"{names}: {'; '.join(parts) or 'not measured yet'}"


def _cold_speed(device: Device) -> float:
    return device.cold_load.value if device.cold_load else float("inf")


def _figures(device: Device) -> Iterator[str]:
    if (cold := device.cold_load) and (warm := device.warm_load):
        split = LoadSplit.of([device])
        yield (
            f"loads {cold.value / 1e9:.2f} GB/s cold (held by the {split.cold_bottleneck}), "
            f"{warm.value / 1e9:.2f} warm ({split.warm_bottleneck}){_mark(cold, warm)}"
        )
    if device.link and (speed := device.link_speed):
        yield f"{device.link.loaded} at {speed.value / 1e9:.2f} GB/s{_mark(speed)}"
    if bandwidth := device.memory_bandwidth:
        yield f"memory {bandwidth.value / 1e9:.0f} GB/s{_mark(bandwidth)}"


def _mark(*figures: Figure) -> str:
    return " (flagged)" if any(figure.flags for figure in figures) else ""


def _troubles(devices: Sequence[Device]) -> Iterator[str]:
    """Each is said once, with the cards that have it unless all do."""
    troubled: dict[tuple[str, str], list[str]] = defaultdict(list)
    for device in devices:
        troubles = [(f"could not measure {', '.join(names)}", why) for why, names in device.errors.items()]
        if device.skipped:
            troubles.append(("waiting to measure", device.skipped))
        for trouble in troubles:
            troubled[trouble].append(device.bus_id or device.id)
    for (what, why), cards in troubled.items():
        which = "" if len(cards) == len(devices) else f" on GPU {', '.join(cards)}"
        yield f"{what}{which}: {why}"


def node_object(name: str, profile: Profile, inventory: Inventory | None, *, cpus: int, memory: int) -> Any:
    allocatable = {"cpu": str(cpus), "memory": f"{memory // 1024}Ki", "pods": str(POD_CAPACITY)}
    for vendor, ids in ids_by_vendor(profile.devices).items():
        if vendor.resource and ids:
            allocatable[vendor.resource] = str(len(ids))
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "annotations": annotations(profile, inventory)},
        "status": {"capacity": dict(allocatable), "allocatable": allocatable},
    }
