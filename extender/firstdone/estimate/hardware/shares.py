"""The part of a card that one GPU of a request stands for: all of it, a partition, or a replica."""

import math
import re
from typing import Generic, NamedTuple, TypeVar

from firstdone.estimate.hardware import labels
from firstdone.estimate.hardware.catalogue import architecture_by_name, look_up, memories, vgpu_memory
from firstdone.workload.node import Node

T = TypeVar("T")

_MIG_PROFILE = re.compile(r"mig-(?:[0-9]c\.)?([1-7])g\.([1-9][0-9]{0,3})gb", re.IGNORECASE)
_USUAL_MIG_SLICES = 7
# No other card has these profiles, so they name one that has no label.
_A30_PROFILES = ((1, 6), (2, 12), (4, 24))
_AMD_PROFILE = re.compile(r"([dtqc])px_nps", re.IGNORECASE)
_AMD_PARTITIONS = {"d": 2, "t": 3, "q": 4, "c": 8}
_AMD_RESOURCE = "amd.com/gpu"
_PARTITIONED_INSTINCTS = "CDNA 3", "CDNA 4"
_MOST_INSTINCT_CARDS = 8
# Half of a card as it is sold is a little over half of what error correction leaves.
_HALF_WITH_SLACK = 0.55


class Division(NamedTuple):
    """How one node's cards are cut up. A fleet has few that differ."""

    card: str
    partition: str
    # By resource.
    replicas: tuple[tuple[str, float], ...] = ()
    uses_mps: bool = False
    part_of_card: float = 1.0
    # The part that a hypervisor gives the node. Whatever is measured there is that part's already.
    virtual: float = 1.0


class Share(NamedTuple, Generic[T]):
    """What one GPU of a request gets of a card, or a column of that with one value for each node."""

    # Parts of the card's speed, in decoding and in matrix work.
    bandwidth: T
    compute: T
    # The most bytes that its partition has, or inf; and the part of those that is the pod's.
    partition_memory: T
    memory: T
    # How many of the request's GPUs may be one and the same, and so add no memory.
    repeats: T
    virtual: T


def division_of(node: Node, card: str) -> Division:
    facts, memory = look_up(card), vgpu_memory(card) or _fraction_by_label(node, card)
    virtual = (
        1 / max(round(facts.memory_bytes / memory), 1) if facts and memory else labels.part_of_card(node)
    )
    replicas, part = tuple(labels.replicas(node).items()), virtual / _unnamed_partitions(node, card)
    return Division(card, labels.partition(node), replicas, labels.uses_mps(node), part, virtual)


def is_partition(node: Node, resource: str) -> bool:
    profiles = f"{resource} {labels.partition(node)}"
    return bool(_MIG_PROFILE.search(profiles) or _AMD_PROFILE.search(profiles))


def can_be_partitioned(card: str) -> bool:
    """True of a card that is not known."""
    facts, design = look_up(card), architecture_by_name(card)
    known = facts or design
    return known is None or known.mig_slices > 0 or bool(design and design.name in _PARTITIONED_INSTINCTS)


def share_of(division: Division, resource: str) -> Share[float]:
    """Replicas may leave each other an equal part of the speed. Only MPS divides the memory among them."""
    bandwidth, compute, memory = _partition(division, resource)
    replicas, mps = dict(division.replicas).get(resource, 1.0), division.uses_mps
    return Share(
        bandwidth / replicas,
        compute / replicas,
        memory,
        1 / replicas if mps else 1.0,
        1.0 if mps else replicas,
        division.virtual,
    )


def _fraction_by_label(node: Node, card: str) -> float | None:
    """Its memory, where an NVIDIA card is labelled with half or less of what any of that name has."""
    is_cut = node.devices or is_partition(node, "") or _AMD_RESOURCE in node.allocatable
    memory = labels.memory(node) if card == labels.product(node) and not is_cut else None
    return memory if memory and memory <= min(memories(card), default=0) * _HALF_WITH_SLACK else None


def _unnamed_partitions(node: Node, card: str) -> int:
    """Of each card. AMD's plugin counts them as `amd.com/gpu`, and its labeller need not name the mode."""
    offered, facts = node.allocatable.get(_AMD_RESOURCE), look_up(card)
    is_whole = "spx" in labels.partition(node).lower()
    if is_whole or not (offered and facts and facts.architecture.name in _PARTITIONED_INSTINCTS):
        return 1
    probed = (
        sum(each.kind != "cpu" and each.name == card for each in node.profile.devices) if node.profile else 0
    )
    # The labeller gives the memory of one partition.
    by_memory = round(facts.memory_bytes / (labels.memory(node) or facts.memory_bytes))
    return max(math.ceil(offered / (probed or _MOST_INSTINCT_CARDS)), by_memory)


def _partition(division: Division, resource: str) -> tuple[float, float, float]:
    facts, profiles = look_up(division.card), f"{resource} {division.partition}"
    if mig := _MIG_PROFILE.search(profiles):
        taken, gib = int(mig[1]), int(mig[2])
        usual = 4 if (taken, gib) in _A30_PROFILES else _USUAL_MIG_SLICES
        slices = max(facts.mig_slices if facts and facts.mig_slices else usual, taken)
        # Bandwidth goes with the memory. Seven slices have eight parts of it, and 3g gets half, as 4g does.
        parts = {3: 4, 7: 8}.get(taken, taken) / 8 if slices == 7 else taken / slices
        if facts and slices == 7:
            # One slice may come with two parts, as 1g.20gb does.
            parts = max(parts, min(round(8 * gib * 2**30 / facts.memory_bytes) / 8, 2 * parts, 1))
        return parts, taken / slices, gib * 2.0**30
    amd = _AMD_PROFILE.search(profiles)
    part = 1 / _AMD_PARTITIONS[amd[1].lower()] if amd else division.part_of_card
    memory = facts.memory_bytes * part if facts and part < 1 else math.inf
    return part, part, vgpu_memory(division.card) or memory
