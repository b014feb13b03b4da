"""What it costs several GPUs in one node to exchange data, by the path between them."""

from math import log2, nan

import numpy as np

from firstdone.estimate.arrays import Floats
from firstdone.estimate.hardware.catalogue import Architecture
from firstdone.formats.profile import Interconnect

# A healthy PCIe 4.0 x16 link, which measures 84% of its paper rate. Each generation doubles it.
PCIE_4_SPEED = 26.4e9
# The same share of NVLink's paper rate.
NVLINK_SHARE = 0.84
# The paper rate of an RTX 3090's bridge, one way, for a card whose own is unknown.
BRIDGE_BANDWIDTH = 56e9
# A copy through host memory crosses the link twice, one crossing after the other.
STAGED_COPY_SHARE = 0.5
# A collective sends both ways at once. Peers do so at full speed; through the host the two ways share.
STAGED_COLLECTIVE_SHARE = 0.5

# Bytes that one of two GPUs sends for each operation that it computes. Set so that two RTX 3090s in PCIe 4.0
# x16 slots gain from NVLink what "When is NVLink Worth It?" measured: 1.3, nearly 3, and under 3%.
BYTES_PER_OPERATION = {"tensor": 1.09e-4, "fsdp": 2.7e-4, "ddp": 0.45e-4}
# An all-reduce, however small, waits this long for each doubling of the GPUs. Fitted by tests.bench.fit.
ALL_REDUCE_SECONDS = 46.6e-6


def slot_speed(architecture: Architecture) -> float:
    """What the link of such a card measures in a full-width slot of its own generation."""
    return PCIE_4_SPEED * 2.0 ** (architecture.pcie_generation - 4)


def collective_bandwidth(
    *,
    path: Interconnect | None,
    measured: float | None,
    link_speed: float | None,
    architecture: Architecture | None,
) -> float:
    """Bytes a second in a collective, from a measured GPU-to-GPU copy, else from the path, else NaN."""
    link_speed = link_speed or PCIE_4_SPEED
    if path == "nvlink":
        paper = (architecture.nvlink_bandwidth if architecture else None) or BRIDGE_BANDWIDTH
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


def exchange_ratio(split: str, *, gpus: int, flops: Floats, peer_bandwidth: Floats) -> Floats:
    """Seconds spent exchanging for each second spent computing."""
    # A ring moves 2(n - 1)/n of the data through each GPU. Tensor parallel also divides the computing by n.
    traffic = gpus - 1 if split == "tensor" else 2 * (gpus - 1) / gpus
    return BYTES_PER_OPERATION[split] * traffic * flops / peer_bandwidth


def layer_latency(gpus: int) -> float:
    """Seconds that a tensor-parallel layer waits for its two all-reduces, on any path."""
    return 2 * ALL_REDUCE_SECONDS * log2(gpus)


def overlapped(ratio: Floats) -> Floats:
    """The slowdown when exchanging overlaps computing: the longer of the two, and more if they are close."""
    slowdown: Floats = np.sqrt(np.sqrt(1 + np.square(np.square(ratio))))
    return slowdown
