"""The devices that a collector is given, what it may ask of them, and how it times them."""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from firstdone.formats.profile import Device, Figure, Pcie
from firstdone_probe.host.limits import usable_cpus
from firstdone_probe.messages import MeasureTask

RUNS = 3
# Two periods of a cgroup's CPU quota, so that throttling shows; also time for a GPU to raise its clocks.
RUN_S = 0.2
# Beyond this spread something else was using the hardware.
UNSTEADY_SPREAD = 0.5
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


@dataclass(frozen=True, kw_only=True)
class Bench:
    """The devices of one task, opened and ready to be timed."""

    task: MeasureTask
    # Both by device id.
    backends: dict[str, Backend]
    monitors: dict[str, Monitor]

    @property
    def device(self) -> Device:
        return self.task.devices[0]

    @property
    def backend(self) -> Backend:
        return self.backends[self.device.id]


def summarize(rates: Sequence[float], flags: Iterable[str] = ()) -> Figure:
    median = statistics.median(rates)
    spread = (max(rates) - min(rates)) / median
    unsteady = ["runs disagree"] if spread > UNSTEADY_SPREAD else []
    return Figure(
        value=float(f"{median:.4g}"), spread=round(spread, 3), flags=(*sorted(set(flags)), *unsteady)
    )


def sustained_rate(work: Callable[[], object], *backends: Backend, amount: float) -> Figure:
    """How much a second the backends get through, where each call of `work` queues `amount`."""

    def seconds_each(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        for backend in backends:
            backend.synchronize()
        return (time.perf_counter() - start) / repeats

    # The first call loads kernels, and waits for whatever the set-up left queued.
    seconds_each(1)
    repeats = 1
    while (each := seconds_each(repeats)) * repeats < RUN_S / 4:
        repeats *= 4
    repeats = math.ceil(RUN_S / each)
    return summarize([amount / seconds_each(repeats) for _ in range(RUNS)])
