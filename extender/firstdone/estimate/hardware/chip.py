"""What decides the speed of a device and its links, from whatever was declared, measured or looked up."""

from math import nan
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from firstdone.estimate.arrays import Floats
from firstdone.estimate.hardware import catalogue
from firstdone.estimate.hardware.catalogue import Architecture, GpuFacts
from firstdone.formats.profile import DeviceKind, Interconnect

T = TypeVar("T")

# The share of the data sheet's bandwidth that the probe's test reaches. DRAM refresh costs a GPU a
# little; a CPU's cores cannot keep all its channels busy.
STREAMED_SHARE = {"cuda": 0.92, "rocm": 0.92, "mps": 0.85, "cpu": 0.7}
# Tensor cores faster than this many times the shaders reach the power limit before their data-sheet rate.
UNTHROTTLED_TENSOR_RATIO = 2.5

# Before Volta, integer work such as unpacking weights took the floating-point units' turns and had no fast
# cache. Fitted by tests.bench.fit.
PRE_VOLTA_SHADER_COST = 2.37
VOLTA = 7.0

# A healthy PCIe 4.0 x16 link, which measures 84% of its paper rate. Each generation doubles it.
PCIE_4_SPEED = 26.4e9
# The same share of NVLink's paper rate.
NVLINK_SHARE = 0.84
# The paper rate of an RTX 3090's bridge, one way, for a card whose own is unknown.
BRIDGE_BANDWIDTH = 56e9
# A copy through host memory crosses the link twice, one crossing after the other.
STAGED_COPY_SHARE = 0.5
# A collective sends both ways at once. Peers do so at full speed; through the host the two ways share. This
# makes two RTX 3090s read prompts 1.3 times as fast over NVLink, as "When is NVLink Worth It?" measured.
STAGED_COLLECTIVE_SHARE = 0.38

# For each GPU of a node that declares no `network-speed`: 100 Gb/s.
NETWORK_SPEED = 12.5e9


class Chip(NamedTuple, Generic[T]):
    """One device's traits, or a column of them with one value for each node. NaN is unknown."""

    # Bytes a second, on the scale of a data sheet.
    bandwidth: T
    # Operations a second sustained in a dense matrix product: 16-bit on a GPU, 32-bit on a CPU.
    flops: T
    # How many of those operations take as long as one shader operation. A ratio, so it holds for a slice.
    shader_cost: T
    # 1 for a CPU, 0 for a GPU.
    cpu: T
    # Bytes a second between this GPU and the host.
    link_speed: T
    # Bytes a second that a collective operation moves between two of the node's GPUs.
    peer_bandwidth: T
    memory: T
    # NVIDIA's compute capability, and the narrowest floating-point numbers that the tensor cores take.
    capability: T
    narrowest_bits: T


def describe_chip(
    *,
    kind: DeviceKind,
    name: str | None = None,
    sheet_bandwidth: float | None = None,
    measured_bandwidth: float | None = None,
    measured_flops: float | None = None,
    compute_capability: float | None = None,
    interconnect: Interconnect | None = None,
    peer_bandwidth: float | None = None,
    link_speed: float | None = None,
) -> Chip[float]:
    """A declared figure outranks a measured one, which outranks the catalogue's."""
    card, architecture = _identify(name, compute_capability) if kind in ("cuda", "rocm") else (None, None)
    streamed = measured_bandwidth and measured_bandwidth / STREAMED_SHARE[kind]
    bandwidth = sheet_bandwidth or streamed or (card.bandwidth if card else nan)
    flops = shader_cost = nan
    if architecture:
        shader_flops = card.shader_flops if card else bandwidth * architecture.shader_per_byte
        shader_cost = card.tensor_flops / card.shader_flops if card else architecture.tensor_ratio
        if shader_cost > UNTHROTTLED_TENSOR_RATIO:
            shader_cost *= architecture.throttled_share
        flops = shader_flops * shader_cost
        if (architecture.compute_capability or VOLTA) < VOLTA:
            shader_cost *= PRE_VOLTA_SHADER_COST
        # What such a card measures in a full-width slot of its own generation.
        link_speed = link_speed or PCIE_4_SPEED * 2.0 ** (architecture.pcie_generation - 4)
    path = interconnect or (card.path if card else None)
    return Chip(
        bandwidth=bandwidth,
        flops=measured_flops or flops,
        shader_cost=shader_cost,
        cpu=float(kind == "cpu"),
        link_speed=link_speed or nan,
        peer_bandwidth=_collective_bandwidth(path, peer_bandwidth, link_speed, architecture),
        memory=card.memory_bytes if card else nan,
        capability=(architecture.compute_capability if architecture else None) or nan,
        narrowest_bits=architecture.narrowest_bits if architecture else nan,
    )


def _collective_bandwidth(
    path: Interconnect | None, measured: float | None, link_speed: float | None, design: Architecture | None
) -> float:
    """Bytes a second in a collective, from a measured GPU-to-GPU copy, else from the path, else NaN."""
    link_speed = link_speed or PCIE_4_SPEED
    if path == "nvlink":
        paper = (design.nvlink_bandwidth if design else None) or BRIDGE_BANDWIDTH
        return measured or paper * NVLINK_SHARE
    if path == "p2p":
        return measured or link_speed
    if path is None and measured is None:
        return nan
    return (measured or link_speed * STAGED_COPY_SHARE) * STAGED_COLLECTIVE_SHARE


def or_shared_memory(peer_bandwidth: Floats, link_speed: Floats) -> Floats:
    """Fill the unknown paths with shared host memory, the one that every node has."""
    link = np.where(np.isnan(link_speed), PCIE_4_SPEED, link_speed)
    staged = link * (STAGED_COPY_SHARE * STAGED_COLLECTIVE_SHARE)
    return np.where(np.isnan(peer_bandwidth), staged, peer_bandwidth)


def _identify(name: str | None, capability: float | None) -> tuple[GpuFacts | None, Architecture | None]:
    if name and (card := catalogue.look_up(name)):
        return card, card.architecture
    if capability:
        return None, catalogue.architecture_by_capability(capability)
    return None, catalogue.architecture_by_name(name) if name else None


TYPICAL_CHIP = describe_chip(kind="cuda", name="RTX 3090", interconnect="shm")
