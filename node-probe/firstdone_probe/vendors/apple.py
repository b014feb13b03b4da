"""The GPU of an Apple silicon Mac."""

import platform
import sys
from pathlib import Path

from firstdone.formats.profile import Device
from firstdone_probe.bench import Backend
from firstdone_probe.host.limits import read_memory
from firstdone_probe.messages import Survey
from firstdone_probe.vendors import Vendor


class Mps(Backend):
    """Metal, of which torch drives one device."""

    address = "mps"

    def synchronize(self) -> None:
        self.runtime.synchronize()

    def free_bytes(self) -> int:
        return int(self.runtime.recommended_max_memory() - self.runtime.driver_allocated_memory())


def survey(root: Path) -> Survey:
    gpu = Device(id="mps", kind="mps", name="Apple GPU", memory_bytes=read_memory(root).total, unified=True)
    return Survey(devices=(gpu,) if (sys.platform, platform.machine()) == ("darwin", "arm64") else ())


VENDOR = Vendor("mps", survey, Mps, child_bytes=2**30)
