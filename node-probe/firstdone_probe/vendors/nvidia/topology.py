"""The path that NCCL would choose between two GPUs, and what rules out a better one."""

import pynvml

from firstdone.formats.profile import P2PObstacle, Pair
from firstdone_probe.vendors.nvidia.nvml import SWITCH, NvmlCard


def choose_path(one: NvmlCard, other: NvmlCard, *, amd_host: bool, gpus: int) -> Pair:
    devices = (one.uuid, other.uuid)
    status = one.p2p_status(other)
    refused = status not in (pynvml.NVML_P2P_STATUS_OK, pynvml.NVML_P2P_STATUS_UNKNOWN, None)
    switched = SWITCH in one.nvlink_ends and SWITCH in other.nvlink_ends
    if (switched or other.bus_id in one.nvlink_ends) and not refused:
        return Pair(devices=devices, path="nvlink", through_switch=switched)

    ancestor = one.common_ancestor(other)
    # NCCL keeps P2P below the host bridge, except between the only two GPUs of an AMD machine.
    may_cross_host = amd_host and gpus <= 2
    too_far = ancestor is not None and ancestor > pynvml.NVML_TOPOLOGY_MULTIPLE and not may_cross_host
    if status == pynvml.NVML_P2P_STATUS_OK and not too_far:
        return Pair(devices=devices, path="p2p")

    # A stock driver blames the chipset when it withholds P2P from a consumer card.
    board_refuses = status == pynvml.NVML_P2P_STATUS_IOH_TOPOLOGY_NOT_SUPPORTED or (
        status == pynvml.NVML_P2P_STATUS_CHIPSET_NOT_SUPPORTED and "GeForce" not in one.name
    )
    obstacles: list[P2PObstacle] = []
    if refused and not board_refuses:
        obstacles.append("driver")
    if too_far or board_refuses:
        obstacles.append("topology")
    return Pair(devices=devices, path="shm", p2p_obstacles=tuple(obstacles))
