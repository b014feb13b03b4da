"""What holds a node back, and what would help by how much, in sentences."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from firstdone.diagnosis.bottleneck import NOTHING_DECLARED, LoadSplit
from firstdone.diagnosis.links import link_findings, pair_findings
from firstdone.formats.profile import Device, Profile
from firstdone.workload.annotations import Declared

# A smaller gain is within the spread of the measurements.
WORTHWHILE_GAIN = 1.15


class Diagnosis(NamedTuple):
    """Where a node's load time goes, and the sentences that explain it."""

    split: LoadSplit
    findings: tuple[str, ...]


def diagnose(profile: Profile | None, declared: Declared = NOTHING_DECLARED) -> Diagnosis:
    """Of the node's GPUs, or of its CPU if it has none."""
    devices = profile.devices if profile else ()
    gpus = [device for device in devices if device.kind != "cpu"]
    subjects = gpus if gpus or declared.gpu or declared.gpu_memory else devices
    split = LoadSplit.of(subjects, declared)
    pairs = profile.pairs if profile else ()
    findings = (
        *_bottlenecks(split),
        *_remedies(split),
        *_by_device(subjects),
        *pair_findings(pairs, gpus, declared),
        *(f"Not every GPU answers: {problem}." for problem in (profile.problems if profile else ())),
    )
    return Diagnosis(split, findings)


def _bottlenecks(split: LoadSplit) -> Iterator[str]:
    if split.disk_s is None:
        missing = " and ".join(name for name in ("cold", "warm") if getattr(split, name) is None)
        yield f"There is no figure for {missing} loads, so their time cannot be split."
        return
    shares = f"{split.disk_s:.2f} s from the disk"
    if split.link_s is not None:
        shares += f", {split.loader_s:.2f} s in the loader and {split.link_s:.2f} s on the link"
    elif split.linkless:
        shares += f" and {split.loader_s:.2f} s in the loader; there is no link"
    else:
        shares += f" and {split.loader_s:.2f} s for the loader and the link, which has no figure of its own"
    yield f"Each GB takes {shares}."
    cold, warm = (
        "loader or link" if each == "loader" and not split.tells_loader_from_link else each
        for each in (split.cold_bottleneck, split.warm_bottleneck)
    )
    if cold == warm:
        yield f"The {cold} holds back both cold and warm loads."
    else:
        yield f"The {cold} holds back cold loads, and the {warm} warm ones."


def _remedies(split: LoadSplit) -> Iterator[str]:
    if split.other_s is None or split.loader_s is None:
        return
    warm_s, disk_s = split.other_s, split.disk_s

    def gain(saved_s: float) -> str:
        cold = f" and {(warm_s + disk_s) / (warm_s + disk_s - saved_s):.1f}× cold" if disk_s else ""
        return f"{warm_s / (warm_s - saved_s):.1f}× warm{cold}"

    def is_worthwhile(saved_s: float) -> bool:
        return warm_s / (warm_s - saved_s) >= WORTHWHILE_GAIN

    if disk_s is not None and (warm_s + disk_s) / warm_s >= WORTHWHILE_GAIN:
        in_ram, doubled = (warm_s + disk_s) / warm_s, (warm_s + disk_s) / (warm_s + disk_s / 2)
        yield f"Keeping weights in RAM gains {in_ram:.1f}×; a disk twice as fast gains {doubled:.1f}×."
    elif disk_s is not None:
        yield "A faster disk gains nothing: cold loads are about as fast as warm ones."
    if split.link_s is not None:
        used = f"this node uses {split.link_s / warm_s:.0%} of its link"
        if is_worthwhile(split.link_s / 2):
            yield f"A link twice as fast gains {gain(split.link_s / 2)}: {used}."
        else:
            yield f"A wider slot gains nothing worth having: {used}."
    if split.tells_loader_from_link and is_worthwhile(split.loader_s / 2):
        yield f"A loader twice as fast gains {gain(split.loader_s / 2)}."


def _by_device(devices: Sequence[Device]) -> Iterator[str]:
    """What is true of several devices is said once."""
    subjects: dict[str, list[Device]] = defaultdict(list)
    for device in devices:
        for finding in (*link_findings(device, devices), *_flags(device)):
            subjects[finding].append(device)
    alike = len(devices) > 1 and all(each.name == devices[0].name and each.bus_id for each in devices)
    for finding, some in subjects.items():
        if len(some) == len(devices) > 1:
            yield f"All {len(some)} GPUs: {finding}."
        elif alike:
            yield f"GPU {', '.join(str(device.bus_id) for device in some)}: {finding}."
        else:
            yield f"{', '.join(device.label for device in some)}: {finding}."


def _flags(device: Device) -> Iterator[str]:
    for name, figure in device.figures.items():
        if figure.flags:
            yield f"{name.replace('_', ' ')} is unreliable ({'; '.join(figure.flags)})"
    for error, collectors in device.errors.items():
        yield f"could not measure {', '.join(collectors)}: {error.rstrip('.')}"
    if device.skipped:
        yield f"not measured{' again' if device.measured_at else ''}: {device.skipped}"
