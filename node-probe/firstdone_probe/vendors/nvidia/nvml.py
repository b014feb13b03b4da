"""NVIDIA's management library. Any call may be unsupported, and then the answer is None."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import pynvml

from firstdone.formats.profile import Pcie
from firstdone_probe.bench import DESKTOP_BYTES, HEADLESS_BYTES, Usage
from firstdone_probe.host.pci import sysfs_address

# The binding's constant for the first is a tuple by mistake, and passing it raises.
_P2P_READ, _P2P_WRITE = 0, 1
_FATAL = (pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_RESET_REQUIRED)
SWITCH = "switch"
# More of its time than a desktop keeps a GPU at work.
WORKING_PERCENT = 20


def ask(call: Callable[..., Any], *arguments: Any) -> Any:
    """Raises only for a GPU that is gone."""
    try:
        return call(*arguments)
    except pynvml.NVMLError as error:
        if error.value in _FATAL:
            raise
        return None


class NvmlCard:
    """A GPU as the driver reports it, with no context opened on it."""

    def __init__(self, index: int) -> None:
        self._handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        self.uuid: str = pynvml.nvmlDeviceGetUUID(self._handle)

    def _ask(self, call: Callable[..., Any], *arguments: Any) -> Any:
        return ask(call, self._handle, *arguments)

    @cached_property
    def name(self) -> str:
        return self._ask(pynvml.nvmlDeviceGetName) or "NVIDIA GPU"

    @cached_property
    def bus_id(self) -> str | None:
        pci = self._ask(pynvml.nvmlDeviceGetPciInfo)
        return sysfs_address(pci.busId) if pci else None

    def compute_capability(self) -> float | None:
        version = self._ask(pynvml.nvmlDeviceGetCudaComputeCapability)
        return float("{}.{}".format(*version)) if version else None

    def memory_bytes(self) -> int | None:
        info = self._ask(pynvml.nvmlDeviceGetMemoryInfo)
        return (info and info.total) or None

    def usage(self) -> Usage:
        # Before the processes, so that what the child allocates between the two calls is not a stranger's.
        used, idle = self._used_memory()
        # The name without a version turns a call that the driver lacks into an error of another class.
        listed = self._ask(pynvml.nvmlDeviceGetComputeRunningProcesses_v3) or ()
        processes = tuple(each.usedGpuMemory or 0 for each in listed)
        rates = self._ask(pynvml.nvmlDeviceGetUtilizationRates) if used is None else None
        return Usage(processes, used, idle, working=bool(rates and rates.gpu >= WORKING_PERCENT))

    def _used_memory(self) -> tuple[int | None, int]:
        """What is used, and how much may be on an idle card."""
        if self._memory_is_the_kernels:
            return None, DESKTOP_BYTES
        if (info := self._ask(pynvml.nvmlDeviceGetMemoryInfo, pynvml.nvmlMemory_v2)) and info.total:
            # Right whether or not the driver counts its own reserve as used, on which its documents differ.
            used = min(info.used, info.total - info.free - info.reserved)
            return used, HEADLESS_BYTES if self._is_headless else DESKTOP_BYTES
        # The older call cannot tell the reserve apart.
        info = self._ask(pynvml.nvmlDeviceGetMemoryInfo)
        return info.used if info and info.total else None, DESKTOP_BYTES

    @cached_property
    def _memory_is_the_kernels(self) -> bool:
        """A Grace superchip's is a NUMA node, which holds page cache and keeps pages after a process ends."""
        # The GH200 is older than the call.
        return self._ask(pynvml.nvmlDeviceGetNumaNodeId) is not None or "GH200" in self.name

    @cached_property
    def _is_headless(self) -> bool:
        display = self._ask(pynvml.nvmlDeviceGetDisplayActive)
        draws = self._ask(pynvml.nvmlDeviceGetGraphicsRunningProcesses_v3)
        return display == pynvml.NVML_FEATURE_DISABLED and not draws

    def is_partitioned(self) -> bool:
        modes = self._ask(pynvml.nvmlDeviceGetMigMode)
        return bool(modes and modes[0] == pynvml.NVML_DEVICE_MIG_ENABLE)

    def current_link(self) -> Pcie:
        return Pcie(
            generation=self._ask(pynvml.nvmlDeviceGetCurrPcieLinkGeneration) or None,
            width=self._ask(pynvml.nvmlDeviceGetCurrPcieLinkWidth) or None,
        )

    def best_link(self) -> Pcie:
        """The card's own generation. The width may already be cut down by the slot."""
        return Pcie(
            generation=self._ask(pynvml.nvmlDeviceGetGpuMaxPcieLinkGeneration) or None,
            width=self._ask(pynvml.nvmlDeviceGetMaxPcieLinkWidth) or None,
        )

    @cached_property
    def nvlink_ends(self) -> set[str]:
        """The bus id at the far end of each active NVLink, or SWITCH."""
        ends = set()
        for link in range(pynvml.NVML_NVLINK_MAX_LINKS):
            if not self._ask(pynvml.nvmlDeviceGetNvLinkState, link):
                continue
            kind = self._ask(pynvml.nvmlDeviceGetNvLinkRemoteDeviceType, link)
            to_switch = kind == pynvml.NVML_NVLINK_DEVICE_TYPE_SWITCH
            remote = None if to_switch else self._ask(pynvml.nvmlDeviceGetNvLinkRemotePciInfo, link)
            # A virtual machine hides the switch, and NCCL takes an end that it cannot see for one.
            ends.add((remote and sysfs_address(remote.busId)) or SWITCH)
        return ends

    def p2p_status(self, other: "NvmlCard") -> int | None:
        """The first of reading and writing that is not allowed, else NVML_P2P_STATUS_OK."""
        for access in (_P2P_READ, _P2P_WRITE):
            status: int | None = self._ask(pynvml.nvmlDeviceGetP2PStatus, other._handle, access)
            if status != pynvml.NVML_P2P_STATUS_OK:
                break
        return status

    def common_ancestor(self, other: "NvmlCard") -> int | None:
        level: int | None = self._ask(pynvml.nvmlDeviceGetTopologyCommonAncestor, other._handle)
        return level


def driver_version() -> str | None:
    version: str | None = ask(pynvml.nvmlSystemGetDriverVersion)
    return version


def open_cards() -> tuple[list[NvmlCard], list[str]]:
    """The cards that answer, and what is wrong with the others. Raises if NVML itself does not start."""
    pynvml.nvmlInit()
    cards, problems = [], []
    for index in range(pynvml.nvmlDeviceGetCount()):
        try:
            cards.append(NvmlCard(index))
        except pynvml.NVMLError as error:
            # The count includes cards that this container was not given.
            if error.value != pynvml.NVML_ERROR_NO_PERMISSION:
                problems.append(f"GPU {index}: {error}")
    return cards, problems
