"""What a collector may ask of a device."""

from pathlib import Path
from typing import Any, Protocol

from firstdone.formats.profile import Pcie
from firstdone_probe.host.limits import usable_cpus
from firstdone_probe.usage import Usage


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
