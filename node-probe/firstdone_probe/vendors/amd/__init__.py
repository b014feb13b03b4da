"""AMD's GPUs: found and watched through sysfs, and measured through torch's ROCm build.

It was written from the kernel's and ROCm's sources, and has not met the hardware. A card's id is its PCI
address, since many Radeon cards have no unique id.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from pathlib import Path

from firstdone.formats.profile import Pair
from firstdone_probe.backend import Backend, Monitor
from firstdone_probe.host.files import read_text
from firstdone_probe.messages import Survey
from firstdone_probe.vendors import Vendor
from firstdone_probe.vendors.amd.kfd import KfdCard, compute_nodes, find_cards


class Rocm(Backend):
    """A card, by its place in the child's ROCR_VISIBLE_DEVICES. torch drives it under CUDA's name."""

    address = "cuda:{}"
    matmul_side = 8192

    def __init__(self, index: int) -> None:
        import torch

        if not torch.version.hip:
            raise RuntimeError(f"torch {torch.__version__} was built without ROCm; install a ROCm build")
        super().__init__(index)


def survey(root: Path) -> Survey:
    found = find_cards(root)
    cards = [card for card in found if card.can_be_opened]
    driver = read_text(root / "sys/module/amdgpu/version") or os.uname().release
    return Survey(
        devices=tuple(card.describe() for card in cards),
        pairs=tuple(_choose_path(one, other) for one, other in combinations(cards, 2)),
        driver=f"amdgpu {driver}" if cards else None,
        in_use=frozenset(card.bus_id for card in cards if card.usage().in_use),
        partitioned=frozenset(card.bus_id for card in cards if card.is_partitioned),
        problems=tuple(
            f"{card.bus_id}: cannot open /dev/kfd and /{card.render_node}; run as a member of their group"
            for card in found
            if card not in cards
        ),
    )


def _choose_path(one: KfdCard, other: KfdCard) -> Pair:
    devices = (one.bus_id, other.bus_id)
    if one.hive and one.hive == other.hive:
        return Pair(devices=devices, path="nvlink")
    return Pair(devices=devices, path="p2p" if one.reaches(other) and other.reaches(one) else "shm")


def monitors(ids: Collection[str], root: Path) -> Mapping[str, Monitor]:
    return {card.bus_id: card for card in find_cards(root) if card.bus_id in ids}


def environment(ids: Sequence[str], root: Path) -> Mapping[str, str]:
    """ROCm numbers the nodes that it can open, partitions and display adapters among them."""
    order = [node.bus_id for node in compute_nodes(root) if node.can_be_opened]
    return {
        "ROCR_VISIBLE_DEVICES": ",".join(str(order.index(each)) for each in ids),
        # Without this HIP would obey CUDA_VISIBLE_DEVICES, which hides NVIDIA's cards from the child.
        "HIP_VISIBLE_DEVICES": ",".join(map(str, range(len(ids)))),
    }


VENDOR = Vendor(
    "rocm",
    survey,
    Rocm,
    child_bytes=3 * 2**30,
    monitors=monitors,
    environment=environment,
    resource="amd.com/gpu",
)
