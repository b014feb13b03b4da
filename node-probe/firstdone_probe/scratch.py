"""The file that loads are timed on: where it goes, and how large it may be."""

import logging
import os
import shutil
import tempfile
import threading
from pathlib import Path
from typing import IO

from firstdone.formats.profile import Device
from firstdone_probe.host.limits import Memory
from firstdone_probe.host.volumes import answer_of
from firstdone_probe.messages import ScratchFile
from firstdone_probe.models.stores import usual_folders
from firstdone_probe.vendors import vendors

log = logging.getLogger(__name__)

DEFAULT_SIZE = 4 * 2**30
# Below this the loader's fixed costs swamp the figure.
SMALLEST_SIZE = 16 * 2**20
# The free shares at which a kubelet starts to evict: by default on its image and root disks, and in k3s.
EVICTION_THRESHOLDS = (0.15, 0.10, 0.05)
# On its way to a GPU each tensor lies in pinned memory, rounded up to a power of two, which torch keeps.
PINNED_SHARE = 0.25
# The most of the host's or the card's spare memory to take, which leaves as much again for others.
MEMORY_SHARE = 0.5
# On a node whose cache has filled its RAM, the file may displace this much, as any program starting would.
SIZE_WITH_FULL_CACHE = 256 * 2**20
# /tmp is often held in RAM.
_ON_DISK = Path("/var/tmp")


class Scratch:
    """One unnamed file for a round of measurements. The kernel frees it however the probe ends."""

    def __init__(self, folder: Path | None, *, size: int, memory: Memory) -> None:
        self._folder, self._size, self._memory = folder, size, memory
        self._file: IO[bytes] | None = None
        self._flags: tuple[str, ...] = ()

    def for_device(self, device: Device) -> ScratchFile:
        """Raises OSError if the folder fails, or the disk or the memory cannot spare the smallest file."""
        size = min(self._size, _room_in_memory(device, self._memory))
        if size < SMALLEST_SIZE:
            raise OSError("too little memory for a test file; raise the probe's memory limit")
        if not self._file:
            self._file, self._flags = answer_of(_open_in, self._folder, folder=self._folder)
        descriptor = self._file.fileno()
        try:
            size = min(size, answer_of(_room_on_disk, self._file, folder=self._folder))
        except TimeoutError:
            self.close()
            raise
        if size < SMALLEST_SIZE:
            raise OSError(
                "the disk is too full, or too near the kubelet's eviction threshold, for a test file"
            )
        return ScratchFile(
            descriptor=descriptor, size=size // SMALLEST_SIZE * SMALLEST_SIZE, flags=self._flags
        )

    def close(self) -> None:
        if self._file:
            # Closing waits for the volume too.
            threading.Thread(target=self._file.close, daemon=True).start()
        self._file = None


def _open_in(models: Path | None) -> tuple[IO[bytes], tuple[str, ...]]:
    """The file, and the flags for a figure that is measured on it."""
    models = models or next(iter(usual_folders()), None)
    writable = (each for each in (models, _ON_DISK) if each and os.access(each, os.W_OK))
    folder = next(writable, None) or tempfile.gettempdir()
    log.info("timing loads on the disk that holds %s", folder)
    file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    is_elsewhere = models and models.stat().st_dev != os.fstat(file.fileno()).st_dev
    return file, ("measured on another volume: the models folder is read-only",) if is_elsewhere else ()


def _room_in_memory(device: Device, memory: Memory) -> int:
    # Without memory of its own, a device's copy of the weights lies in RAM beside the cached file.
    copies = 2 if device.kind == "cpu" or device.unified else 1 + PINNED_SHARE
    return int(
        min(
            max(memory.free * MEMORY_SHARE / copies, SIZE_WITH_FULL_CACHE),
            memory.available * MEMORY_SHARE / copies,
            (memory.limit * 0.9 - vendors()[device.kind].child_bytes) / copies,
            (device.memory_bytes or memory.total) * MEMORY_SHARE,
        )
    )


def _room_on_disk(file: IO[bytes]) -> int:
    """Half the way to the next threshold. One that the disk is already past cannot be the kubelet's."""
    disk = shutil.disk_usage(file.fileno())
    free, total = disk.free + os.fstat(file.fileno()).st_size, disk.total
    return next((int(free - share * total) // 2 for share in EVICTION_THRESHOLDS if free > share * total), 0)
