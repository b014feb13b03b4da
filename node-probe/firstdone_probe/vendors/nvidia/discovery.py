"""Which NVIDIA cards the node has and which are in use, learned without opening a context on any."""

import re
from itertools import combinations
from pathlib import Path

import pynvml
from msgspec.structs import replace

from firstdone.formats.profile import Device, P2PObstacle, Pair, Pcie
from firstdone_probe.host import read_fields
from firstdone_probe.host.limits import read_memory
from firstdone_probe.host.pci import read_route
from firstdone_probe.messages import Survey
from firstdone_probe.vendors.nvidia.nvml import SWITCH, NvmlCard, driver_version, open_cards

_INTEGRATED = re.compile(r"\b(GB10|Orin|Thor|Tegra)\b")
_PLACEHOLDER_LINK = Pcie(generation=1, width=1)
# The first follows a reload of systemd, and the others a change of driver.
_CUT_OFF = (
    pynvml.NVML_ERROR_UNKNOWN,
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH,
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED,
)


def survey_cards(root: Path) -> Survey:
    try:
        return _survey(root)
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            return Survey(cut_off=True)
        return Survey(problems=(f"NVML: {error}",), cut_off=error.value in _CUT_OFF)


def _survey(root: Path) -> Survey:
    amd_host = read_fields(root / "proc/cpuinfo").get("vendor_id") == "AuthenticAMD"
    cards, problems = open_cards()
    healthy, in_use, partitioned = [], set(), set()
    for card in cards:
        try:
            if card.is_partitioned():
                partitioned.add(card.uuid)
            if card.usage().in_use:
                in_use.add(card.uuid)
            healthy.append((card, _describe(card, root, idle=card.uuid not in in_use)))
        except pynvml.NVMLError as error:
            problems.append(f"{card.uuid}: {error}")
    # NVML's order can change from one boot to the next.
    healthy.sort(key=lambda each: (each[1].bus_id or "", each[1].id))
    return Survey(
        devices=tuple(device for _, device in healthy),
        pairs=tuple(
            _choose_path(one, other, amd_host=amd_host, gpus=len(healthy))
            for (one, _), (other, _) in combinations(healthy, 2)
        ),
        driver=driver_version(),
        in_use=frozenset(in_use),
        partitioned=frozenset(partitioned),
        problems=tuple(problems),
    )


def _describe(card: NvmlCard, root: Path, *, idle: bool) -> Device:
    memory = card.memory_bytes()
    device = Device(
        id=card.uuid,
        kind="cuda",
        name=card.name,
        memory_bytes=memory,
        compute_capability=card.compute_capability(),
        bus_id=card.bus_id,
    )
    now = card.current_link()
    # A real card on a one-lane riser reads the same as the placeholder, but it has memory of its own.
    if _INTEGRATED.search(card.name) or (memory is None and now == _PLACEHOLDER_LINK):
        return replace(device, unified=True, memory_bytes=memory or read_memory(root).total)
    route, best = read_route(card.bus_id, root), card.best_link()
    card_link = Pcie(
        generation=best.generation or route.card.generation, width=route.card.width or best.width
    )
    return replace(device, link=replace(route, card=card_link, idle=now if idle else Pcie()))


def _choose_path(one: NvmlCard, other: NvmlCard, *, amd_host: bool, gpus: int) -> Pair:
    """The path that NCCL would choose between two GPUs, and what rules out a better one."""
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
