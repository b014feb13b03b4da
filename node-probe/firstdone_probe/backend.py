"""What a collector may ask of a device."""

from pathlib import Path
from typing import Any, NamedTuple, Protocol

from firstdone.formats.profile import Pcie
from firstdone_probe.host.limits import usable_cpus

# More than a desktop holds.
DESKTOP_BYTES = 2**30
# Less than the context of any engine.
HEADLESS_BYTES = 256 * 2**20
# The most that the child's context and its libraries take, beside the memory that torch accounts for.
CONTEXT_BYTES = 1.5 * 2**30


class Usage(NamedTuple):
    """Whether anything but the probe is using a card, from what its driver shows at one moment.

    Process ids are of no use in a pod. An older NVIDIA driver lists every process under the host's ids, and a
    newer one lists only the pod's own. So processes are counted, and a hidden one is found by its memory.
    """

    # The bytes of each compute process that the driver lists; 0 where it does not say.
    processes: tuple[int, ...] = ()
    # None where the card's used memory is unknown, or is no sign of a process.
    used_bytes: int | None = None
    # What may be used with no process at work.
    idle_bytes: int = DESKTOP_BYTES
    # Kernels are running. Asked only where memory tells nothing, since a driver that is waking looks so too.
    working: bool = False

    @property
    def in_use(self) -> bool:
        return bool(self.processes) or self.working or (self.used_bytes or 0) > self.idle_bytes

    def has_newcomer(self, torch_bytes: int) -> bool:
        """For a child that has opened the card. It found the card idle, so a lone process is the child."""
        own_bytes = sum(self.processes) or torch_bytes + CONTEXT_BYTES
        return len(self.processes) > 1 or (self.used_bytes or 0) - own_bytes > self.idle_bytes


class Monitor(Protocol):
    """A card as its driver reports it during a measurement."""

    def usage(self) -> Usage: ...

    def current_link(self) -> Pcie: ...


class Backend:
    """A device opened in torch. As it stands it suits a card that torch drives as it does CUDA."""

    # Both as torch names them. In the address, {} is the device's place among those that the child sees.
    address: str
    matmul_dtype = "float16"
    # Large enough to fill the device, and small enough to take a fraction of a second on a slow one.
    matmul_side = 4096

    def __init__(self, index: int) -> None:
        import torch

        self.place = self.address.format(index)
        self.runtime = getattr(torch, torch.device(self.place).type)
        # torch knows nothing of a cgroup's quota, and even a load into a GPU copies on the host.
        self.threads = min(torch.get_num_threads(), usable_cpus())
        torch.set_num_threads(self.threads)
        # Opens the context now, outside every timer.
        torch.ones(1, device=self.place)
        self.synchronize()

    def synchronize(self) -> None:
        """Waits for everything queued on the device."""
        self.runtime.synchronize(self.place)

    def free_bytes(self) -> int:
        return int(self.runtime.mem_get_info(self.place)[0])

    def held_bytes(self) -> int:
        """What torch has taken of the device's memory."""
        return int(self.runtime.memory_reserved(self.place))

    def release(self) -> None:
        """Hands freed memory back, so that the next run pays for allocation as a new process would."""
        self.runtime.empty_cache()

    def load(self, path: Path) -> dict[str, Any]:
        from safetensors.torch import load_file

        return load_file(path, device=self.place)
