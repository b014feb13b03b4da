"""How fast GPUs exchange data, by the path between them."""

from math import nan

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
# A collective sends both ways at once. Peers do so at full speed; through the host the two ways share. This
# makes two RTX 3090s read prompts 1.3 times as fast over NVLink, as "When is NVLink Worth It?" measured.
STAGED_COLLECTIVE_SHARE = 0.38

# For each GPU of a node that declares no `network-speed`: 100 Gb/s.
NETWORK_SPEED = 12.5e9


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
