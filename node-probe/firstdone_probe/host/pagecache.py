"""Looking at the page cache without changing it, and dropping the probe's own file from it."""

import ctypes
import mmap
import os
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from firstdone_probe.host import ROOT, read_fields, read_text

# A large file is sampled in evenly spaced stripes, so a terabyte of models costs milliseconds.
STRIPE_BYTES = 2 * 2**20
MOST_STRIPES = 256

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64)
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
_libc.mincore.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p)
_MAP_FAILED = ctypes.c_void_p(-1).value
_RESIDENT_BIT = bytes(flags & 1 for flags in range(256))


def cached_share(path: Path) -> float | None:
    """The share of a file that is in RAM, or None where the kernel will not tell."""
    if not _mincore_is_truthful():
        return None
    try:
        # To a caller who neither owns a file nor may write it, mincore says that all of it is cached.
        # O_NOATIME is refused by the same test of ownership, so an open that succeeds vouches for the answer.
        owner_only = 0 if os.access(path, os.W_OK) else getattr(os, "O_NOATIME", 0)
        descriptor = os.open(path, os.O_RDONLY | owner_only)
    except OSError:
        return None
    try:
        return _resident_share(descriptor, os.fstat(descriptor).st_size, mmap.MAP_SHARED)
    finally:
        os.close(descriptor)


@cache
def _mincore_is_truthful() -> bool:
    """gVisor calls every mapped page resident, even one that was never touched."""
    return _resident_share(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS) == 0


def _resident_share(descriptor: int, size: int, kind: int) -> float | None:
    address = _libc.mmap(None, size, mmap.PROT_READ, kind, descriptor, 0)
    if address == _MAP_FAILED:
        return None
    stripes = -(-size // STRIPE_BYTES)
    sampled = min(stripes, MOST_STRIPES)
    resident = pages = 0
    try:
        for index in range(sampled):
            offset = index * stripes // sampled * STRIPE_BYTES
            length = min(STRIPE_BYTES, size - offset)
            flags = ctypes.create_string_buffer(-(-length // mmap.PAGESIZE))
            if _libc.mincore(address + offset, length, flags) != 0:
                return None
            resident += flags.raw.translate(_RESIDENT_BIT).count(1)
            pages += len(flags)
    finally:
        _libc.munmap(address, size)
    return resident / pages


def evict(descriptor: int) -> None:
    """Asks the kernel to drop a file. It reports success even if it drops nothing, so check afterwards."""
    os.fsync(descriptor)
    if sys.platform == "linux":
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def bytes_read_from_disk() -> int | None:
    count = read_fields(ROOT / "proc/self/io").get("read_bytes")
    return int(count) if count else None


class Mount(NamedTuple):
    """The file system that holds a file."""

    type: str
    source: str


def mount_of(descriptor: int) -> Mount | None:
    mount_id = read_fields(ROOT / f"proc/self/fdinfo/{descriptor}").get("mnt_id")
    for line in read_text(ROOT / "proc/self/mountinfo").splitlines():
        if line.split()[0] == mount_id:
            return Mount(*line.partition(" - ")[2].split(" ")[:2])
    return None
