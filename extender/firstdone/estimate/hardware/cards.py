"""One node's cards, from what it declares and what its probe found. The first outranks the second."""

import math
import re
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from firstdone.diagnosis.bottleneck import lowest
from firstdone.estimate.hardware import labels
from firstdone.estimate.hardware.catalogue import look_up
from firstdone.estimate.hardware.chip import Chip, describe_chip
from firstdone.estimate.hardware.shares import can_be_partitioned, is_partition
from firstdone.estimate.seconds import Source
from firstdone.formats.profile import Device, Figure, Pair, Profile
from firstdone.models.names import gpu_words
from firstdone.workload.annotations import Declared
from firstdone.workload.node import Node
from firstdone.workload.resources import is_gpu_resource

_WORST_PATH_FIRST = ("shm", "p2p", "nvlink")
_KINDS = {"nvidia.com": "cuda", "amd.com": "rocm"}


class Known(NamedTuple):
    """One figure, and where it came from."""

    value: float = math.nan
    source: Source = Source.NONE


class Figures(NamedTuple):
    """Bytes, bytes a second and seconds, for one device."""

    memory: Known = Known()
    cold_load: Known = Known()
    warm_load: Known = Known()
    shared_load: Known = Known()
    download: Known = Known()
    startup: Known = Known()
    network: Known = Known()
    # What a probe measured of the chip, in bytes and operations a second.
    bandwidth: Known = Known()
    flops: Known = Known()


class Hardware(NamedTuple):
    """The device that stands for all of a node's cards, or for its CPU."""

    figures: Figures
    chip: Chip[float]


def gpu_name(node: Node) -> str | None:
    """What the node's type of GPU is called, and learned under. A DRA driver's coming does not rename it."""
    return node.declared.gpu or names(gpu_devices(node)) or labels.product_label(node) or labels.product(node)


def offered_name(node: Node) -> str:
    return node.declared.gpu or names(offered_gpus(node)) or labels.product(node) or ""


def names(cards: Iterable[Device]) -> str:
    return " + ".join(sorted({card.name for card in cards}))


def gpu_devices(node: Node) -> list[Device]:
    return [device for device in node.profile.devices if device.kind != "cpu"] if node.profile else []


def gpu_resources(node: Node) -> dict[str, float]:
    return {name: amount for name, amount in node.allocatable.items() if amount and is_gpu_resource(name)}


def gpus_offered(node: Node) -> float:
    """Under all names, replicas and partitions included."""
    return sum(gpu_resources(node).values()) or len(node.devices)


def offered_gpus(node: Node) -> list[Device]:
    """The probe also sees cards that no pod can get, such as a display card."""
    cards = gpu_devices(node)
    if node.devices:
        return _called(cards, [model.name for model in node.devices]) or cards
    if len(cards) < 2:
        return cards
    served = {id(card) for resource in gpu_resources(node) for card in serving(node, cards, resource)}
    return [card for card in cards if id(card) in served] or cards


def serving(node: Node, cards: list[Device], resource: str) -> list[Device]:
    """The cards behind a resource. If it counts fewer, they are those that the node names, or the largest."""
    maker = resource.partition("/")[0]
    cards = [card for card in cards if card.kind == _KINDS.get(maker)] or cards
    cards = named_by(resource, cards) or cards
    if is_partition(node, resource):
        return [card for card in cards if can_be_partitioned(card.name)] or cards
    count = math.ceil(node.allocatable.get(resource, 0) / labels.replicas(node).get(resource, 1))
    named = _called(cards, [node.declared.gpu or labels.product(node) or ""])
    ranked = sorted(cards, key=lambda card: (card in named, by_memory(card)))
    if count > len(cards):
        # They are shared in a way that no label tells, so the count says nothing.
        return [card for card in ranked if card.name == ranked[-1].name]
    return ranked[-count:]


def named_by(resource: str, cards: list[Device]) -> list[Device]:
    """Those of the resource's model, if it is named for one, as `nvidia.com/a100` is."""
    words = [word for word in gpu_words(resource.partition("/")[2]) if word not in ("gpu", "shared")]
    patterns = [re.compile(rf"\b{' ?'.join(word)}\b") for word in words]
    return [card for card in cards if all(each.search(" ".join(gpu_words(card.name))) for each in patterns)]


def by_memory(card: Device) -> float:
    return card.memory_bytes or 0


def has_gpu(node: Node) -> bool:
    return bool(gpus_offered(node) or gpu_devices(node) or node.declared.gpu or node.declared.gpu_memory)


def condensed(profile: Profile) -> Profile:
    """Only what estimates read. A whole profile of eight GPUs takes 30 kB, and a fleet has thousands."""

    def bare(figure: Figure | None) -> Figure | None:
        return figure and Figure(value=figure.value)

    devices = tuple(
        Device(
            id="",
            kind=device.kind,
            name=sys.intern(device.name),
            memory_bytes=device.memory_bytes,
            compute_capability=device.compute_capability,
            cold_load=bare(device.cold_load),
            warm_load=bare(device.warm_load),
            link_speed=bare(device.link_speed),
            memory_bandwidth=bare(device.memory_bandwidth),
            matmul_flops=bare(device.matmul_flops),
        )
        for device in profile.devices
    )
    by_speed = sorted(profile.pairs, key=lambda pair: -pair.bandwidth.value if pair.bandwidth else -math.inf)
    slowest = {pair.path: pair.bandwidth for pair in by_speed}
    pairs = tuple(Pair(devices=("", ""), path=path, bandwidth=bare(each)) for path, each in slowest.items())
    return Profile(version=profile.version, devices=devices, pairs=pairs)


def gpu_hardware(node: Node) -> Hardware:
    """With unlike cards, the worst of each figure, since a pod could get any of them."""
    declared, cards = node.declared, offered_gpus(node)
    facts = look_up(declared.gpu) if declared.gpu else None
    memory = _first(
        (declared.gpu_memory, Source.DECLARED),
        (min((card.memory_bytes for card in cards if card.memory_bytes), default=None), Source.MEASURED),
        (labels.memory(node), Source.MEASURED),
        (facts.memory_bytes if facts else None, Source.PREDICTED),
    )
    streamed = None if declared.memory_bandwidth else lowest(card.memory_bandwidth for card in cards)
    figures = _loading(declared, cards)._replace(
        memory=memory,
        bandwidth=_first((streamed, Source.MEASURED)),
        flops=_first((lowest(card.matmul_flops for card in cards), Source.MEASURED)),
    )
    return Hardware(figures, worst_chip(node, cards))


def worst_chip(node: Node, cards: Sequence[Device]) -> Chip[float]:
    declared, pairs = node.declared, node.profile.pairs if node.profile else ()
    chips = [_chip(declared, card, pairs) for card in cards]
    unprobed = _chip(declared, None, pairs, name=labels.product(node))
    if not (declared.memory_bandwidth or declared.gpu):
        # A name from a label is left for `labelled_hardware`, so that a measured twin outranks it. It still
        # says how fast a declared path is.
        nameless = _chip(declared, None, pairs)
        is_told = declared.interconnect or declared.link_speed or pairs
        unprobed = nameless._replace(peer_bandwidth=unprobed.peer_bandwidth) if is_told else nameless
    chip = min(
        (chip for chip in chips if chip.bandwidth > 0), key=lambda chip: chip.bandwidth, default=unprobed
    )
    flops = min((chip.flops for chip in chips if chip.flops > 0), default=chip.flops)
    return chip._replace(flops=flops)


def labelled_hardware(node: Node) -> Hardware:
    """What the catalogue says of the card that the node's labels name."""
    name = labels.product(node)
    facts = look_up(name) if name else None
    return Hardware(
        Figures(memory=_first((facts.memory_bytes if facts else None, Source.PREDICTED))),
        _chip(node.declared, None, (), name=name),
    )


def cpu_hardware(node: Node) -> Hardware:
    devices = [device for device in node.profile.devices if device.kind == "cpu"] if node.profile else []
    chip = describe_chip(
        kind="cpu",
        # On a node with a GPU, the declared bandwidth is the GPU's.
        sheet_bandwidth=None if has_gpu(node) else node.declared.memory_bandwidth,
        measured_bandwidth=lowest(device.memory_bandwidth for device in devices),
        measured_flops=lowest(device.matmul_flops for device in devices),
    )
    # The disk is the same one, whichever device the probe loaded into.
    loaded = [device for device in devices if device.cold_load] or offered_gpus(node)
    return Hardware(_loading(node.declared, loaded), chip)


def _called(cards: list[Device], titles: Iterable[str]) -> list[Device]:
    """A label may add words to the driver's name, such as SHARED, or leave some out."""
    spellings = [words for title in set(titles) if (words := set(gpu_words(title)))]
    return [
        card
        for card in cards
        if any((own := set(gpu_words(card.name))) <= words or words <= own for words in spellings)
    ]


def _chip(
    declared: Declared, card: Device | None, pairs: Sequence[Pair], name: str | None = None
) -> Chip[float]:
    path = min((pair.path for pair in pairs), key=_WORST_PATH_FIRST.index, default=None)
    interconnect = declared.interconnect or path
    return describe_chip(
        kind=card.kind if card else "cuda",
        name=declared.gpu or (card.name if card else name),
        sheet_bandwidth=declared.memory_bandwidth,
        measured_bandwidth=lowest([card.memory_bandwidth]) if card else None,
        measured_flops=lowest([card.matmul_flops]) if card else None,
        compute_capability=card.compute_capability if card else None,
        interconnect=interconnect,
        peer_bandwidth=lowest(pair.bandwidth for pair in pairs if pair.path == interconnect),
        link_speed=declared.link_speed or (lowest([card.link_speed]) if card else None),
    )


def _loading(declared: Declared, devices: Sequence[Device]) -> Figures:
    return Figures(
        cold_load=_first(
            (declared.cold_load_speed, Source.DECLARED),
            (lowest(device.cold_load for device in devices), Source.MEASURED),
        ),
        warm_load=_first(
            (declared.warm_load_speed, Source.DECLARED),
            (lowest(device.warm_load for device in devices), Source.MEASURED),
        ),
        shared_load=_first((declared.shared_load_speed, Source.DECLARED)),
        download=_first((declared.download_speed, Source.DECLARED)),
        startup=_first((declared.startup_time, Source.DECLARED)),
        network=_first((declared.network_speed, Source.DECLARED)),
    )


def _first(*candidates: tuple[float | None, Source]) -> Known:
    return next((Known(value, source) for value, source in candidates if value is not None), Known())
