"""The host's processors, as many as this process may use."""

import ctypes
import platform
import sys
from pathlib import Path
from typing import Any

from firstdone.formats.profile import Device
from firstdone_probe.bench import Backend
from firstdone_probe.host import read_fields
from firstdone_probe.host.limits import read_memory
from firstdone_probe.messages import Survey
from firstdone_probe.vendors import Vendor


class Cpu(Backend):
    """The host's cores, working in its RAM."""

    address = "cpu"
    # Most processors only emulate 16-bit products.
    matmul_dtype = "float32"
    matmul_side = 1024

    def free_bytes(self) -> int:
        memory = read_memory()
        return min(memory.available, memory.limit)

    def release(self) -> None:
        # Left alone, glibc reuses pages that are already mapped, and a second load runs far too fast.
        if sys.platform == "linux":
            ctypes.CDLL(None).malloc_trim(0)

    def load(self, path: Path) -> dict[str, Any]:
        # On a CPU the loader only maps the file. The copy is what reads it.
        return {name: tensor.clone() for name, tensor in super().load(path).items()}


def survey(root: Path) -> Survey:
    name = read_fields(root / "proc/cpuinfo").get("model name", platform.machine())
    memory = read_memory(root).total
    return Survey(devices=(Device(id="cpu", kind="cpu", name=name, memory_bytes=memory),))


VENDOR = Vendor("cpu", survey, Cpu, child_bytes=384 * 2**20)
