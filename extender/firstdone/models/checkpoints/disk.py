"""Folders on a local disk, where anything may lie: pipes, rings of links, and data sets of any size."""

import os
import stat
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from firstdone.models.checkpoints import gguf
from firstdone.models.checkpoints.folders import GGUF, holds_weights

# Room for the shards of the largest model, and whatever lies beside them.
USUAL_ENTRIES = 4096
# More files of one kind than this are a data set.
MOST_OF_A_KIND = 1000
# Bounds the memory that one listing takes.
MOST_FOLDERS = 10_000
# The safetensors library's own limit is higher, but real headers stay under a few megabytes.
LONGEST_HEADER = 16 * 2**20
_LFS_POINTER = b"version https://git-lfs"


class DiskFile(NamedTuple):
    """A plain file, with what tells one state of it from the next."""

    path: Path
    size: int
    modified: int

    def open(self) -> BinaryIO:
        # A pipe may have taken its place since, and would block an ordinary open.
        descriptor = os.open(self.path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0))
        stream = os.fdopen(descriptor, "rb")
        if sys.platform == "linux":
            # Reading ahead would put megabytes of a cold model in the cache.
            with suppress(OSError):
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)
        return stream

    def is_whole(self) -> bool:
        """False only on evidence: a file in a form that is not understood counts as whole."""
        try:
            return self.size > 0 and self.size >= _promised_size(self)
        except OSError:
            # The pod that loads it may have rights that this process lacks.
            return True


class _Tensor(msgspec.Struct):
    """Where one entry of a safetensors header lies in its file."""

    data_offsets: tuple[int, int] = (0, 0)


@lru_cache(maxsize=16384)
def _promised_size(file: DiskFile) -> int:
    """By its header, the least that the file must hold. Zero for a form that is not understood."""
    with file.open() as stream:
        start = stream.read(len(_LFS_POINTER))
        if start == _LFS_POINTER:
            return file.size + 1
        if start.startswith(gguf.MAGIC):
            header = gguf.read_header(file)
            return header.least_size if header else 0
        return _safetensors_size(stream, file.size) if start[8:9] == b"{" else 0


def _safetensors_size(stream: BinaryIO, size: int) -> int:
    stream.seek(0)
    length: int = struct.unpack("<Q", stream.read(8))[0]
    if length > LONGEST_HEADER:
        return 0
    if (end := stream.tell() + length) > size:
        return end
    try:
        tensors = msgspec.json.decode(stream.read(length), type=dict[str, _Tensor | None])
    except (ValueError, RecursionError):
        return 0
    return end + max((each.data_offsets[1] for each in tensors.values() if each), default=0)


def plain_file(path: Path) -> DiskFile | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return DiskFile(path, status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None


class DiskFolder:
    """A folder's entries, taken in as many at a time as the caller can afford."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.folders: list[str] = []
        self.links: set[str] = set()
        self._kinds: dict[str, list[str]] = {}

    def take(self, entries: Iterator[os.DirEntry[str]], most: int) -> int:
        """Returns how many there were. A plain file costs no system call."""
        count = 0
        for entry in islice(entries, most):
            count += 1
            is_folder = not entry.is_file(follow_symlinks=False) and self._took_as_folder(entry)
            if not is_folder and holds_weights(entry.name):
                alike = self._kinds.setdefault(entry.name.rpartition(".")[2], [])
                if len(alike) <= MOST_OF_A_KIND:
                    alike.append(entry.name)
        self.folders.sort()
        return count

    @property
    def names(self) -> list[str]:
        # Nobody keeps data as GGUF, so of too many of those the first are kept.
        kept = (
            each for each in self._kinds.values() if len(each) <= MOST_OF_A_KIND or each[0].endswith(GGUF)
        )
        return sorted(chain.from_iterable(kept))

    @property
    def left_out(self) -> bool:
        return len(self.folders) == MOST_FOLDERS or any(
            len(each) > MOST_OF_A_KIND for each in self._kinds.values()
        )

    def _took_as_folder(self, entry: os.DirEntry[str]) -> bool:
        # Unlike the entry's own method, this does not raise for a link that leads only to itself.
        if len(self.folders) == MOST_FOLDERS or not os.path.isdir(entry):  # noqa: PTH112
            return False
        self.folders.append(entry.name)
        if entry.is_symlink():
            self.links.add(entry.name)
        return True

    def file(self, name: str) -> DiskFile | None:
        return plain_file(self.path / name)

    def child(self, name: str) -> "DiskFolder":
        return read_folder(self.path / name)


def read_folder(path: Path) -> DiskFolder:
    folder = DiskFolder(path)
    with os.scandir(path) as entries:
        folder.take(entries, USUAL_ENTRIES)
    return folder
