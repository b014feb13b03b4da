"""AMD's GPUs: found and watched through the sysfs of amdgpu and its KFD, and measured through torch for ROCm.

It was written from the kernel's and ROCm's sources, and has not met the hardware. A card's id is its PCI
address, since many Radeon cards have no unique id.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path

from msgspec.structs import replace

from firstdone.formats.profile import Device, Pair, Pcie
from firstdone_probe.bench import Backend, Monitor, Usage
from firstdone_probe.host import read_int, read_text
from firstdone_probe.host.pci import read_link, read_route
from firstdone_probe.messages import Survey
from firstdone_probe.vendors import Vendor

KFD = "sys/class/kfd/kfd"
# The graphics in any Ryzen are a node too. With so little memory, or under 12 compute units, they are
# there to drive a display.
DISPLAY_ADAPTER_BYTES = 4 * 2**30
LEAST_SIMDS = 24
# A process keeps a little on every card that it can see, and far more on one that it works on.
PROCESS_BYTES = 32 * 2**20
_NAMES = "share/libdrm/amdgpu.ids"


class KfdCard:
    """A compute node of KFD's topology: a card, or one partition of it."""

    def __init__(self, node: Path, properties: dict[str, int], root: Path) -> None:
        self._node, self._root = node, root
        location = properties.get("location_id", 0)
        bus, slot, function = location >> 8 & 0xFF, location >> 3 & 0x1F, location & 7
        # A card's later partitions have its address, or on older kernels a function that does not exist.
        self.bus_id = f"{properties.get('domain', 0):04x}:{bus:02x}:{slot:02x}.{function}"
        self._pci = root / "sys/bus/pci/devices" / self.bus_id
        self._gpu_id = read_text(node / "gpu_id")
        self.render_node = f"dev/dri/renderD{properties.get('drm_render_minor')}"
        # Equal on cards that Infinity Fabric joins; 0 on others.
        self.hive = properties.get("hive_id", 0)
        self.simds = properties.get("simd_count", 0)
        own = read_int(self._pci / "mem_info_vram_total") or 0
        banks = node.glob("mem_banks/*") if self._pci.exists() else ()
        pool = sum(_read_properties(bank).get("size_in_bytes", 0) for bank in banks)
        # An APU's own memory is what the firmware sets aside. KFD gives it the host's RAM if that is more.
        self.memory_bytes, self.unified = max(own, pool), pool > own

    @property
    def can_be_opened(self) -> bool:
        return all(os.access(self._root / each, os.R_OK | os.W_OK) for each in ("dev/kfd", self.render_node))

    @property
    def is_partitioned(self) -> bool:
        return read_text(self._pci / "current_compute_partition") in ("DPX", "TPX", "QPX", "CPX")

    def describe(self) -> Device:
        idle = Pcie() if self.usage().in_use else self.current_link()
        return Device(
            id=self.bus_id,
            kind="rocm",
            name=read_text(self._pci / "product_name") or self._listed_name(),
            memory_bytes=self.memory_bytes,
            bus_id=self.bus_id,
            unified=self.unified,
            link=None if self.unified else replace(read_route(self.bus_id, self._root), idle=idle),
        )

    def _listed_name(self) -> str:
        """Only server cards know their name. libdrm lists the others, and ROCm's torch carries its list."""
        device, revision = (read_text(self._pci / each)[2:].upper() for each in ("device", "revision"))
        torch = find_spec("torch")
        for folder in (*((torch and torch.submodule_search_locations) or ()), self._root / "usr"):
            for line in read_text(Path(folder, _NAMES)).splitlines():
                *numbers, name = (part.strip() for part in line.split(",", 2))
                if numbers == [device, revision] and name:
                    return name
        return f"AMD GPU {device}".strip()

    def usage(self) -> Usage:
        """KFD lists the processes of every container. A desktop, or a Vulkan engine, shows only as memory."""
        used = read_int(self._pci / ("mem_info_gtt_used" if self.unified else "mem_info_vram_used"))
        held = (read_int(each) or 0 for each in (self._root / KFD).glob(f"proc/*/vram_{self._gpu_id}"))
        return Usage(tuple(size for size in held if size >= PROCESS_BYTES), used)

    def current_link(self) -> Pcie:
        return read_link(self.bus_id, self._root)

    def reaches(self, other: "KfdCard") -> bool:
        """Whether the kernel lets it address the other's memory over PCIe."""
        links = map(_read_properties, self._node.glob("p2p_links/*"))
        return any(link.get("node_to") == int(other._node.name) for link in links)


def compute_nodes(root: Path) -> list[KfdCard]:
    """In KFD's order. It shows nothing of a card that this container's cgroup may not open."""
    nodes = sorted((root / KFD).glob("topology/nodes/[0-9]*"), key=lambda node: int(node.name))
    described = ((node, _read_properties(node)) for node in nodes)
    return [KfdCard(node, properties, root) for node, properties in described if properties.get("simd_count")]


def find_cards(root: Path) -> list[KfdCard]:
    """One node for each card that could run a model, by address."""
    first = {node.bus_id: node for node in reversed(compute_nodes(root))}
    cards = (card for _, card in sorted(first.items()))
    return [card for card in cards if card.memory_bytes > DISPLAY_ADAPTER_BYTES and card.simds >= LEAST_SIMDS]


def _read_properties(folder: Path) -> dict[str, int]:
    lines = (line.partition(" ") for line in read_text(folder / "properties").splitlines())
    return {key: int(value) for key, _, value in lines if value.strip().isdecimal()}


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
