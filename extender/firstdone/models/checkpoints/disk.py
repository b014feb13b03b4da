"""Folders on a local disk, where anything may lie: pipes, rings of links, and data sets of any size."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

from firstdone.models.checkpoints.folders import GGUF, holds_weights
from firstdone.models.checkpoints.headers import promised_size

# Room for the shards of the largest model, and whatever lies beside them.
USUAL_ENTRIES = 4096
# More files of one kind than this are a data set.
MOST_OF_A_KIND = 1000
# Bounds the memory that one listing takes.
MOST_FOLDERS = 10_000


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
            return self.size > 0 and self.size >= promised_size(self)
        except OSError:
            # The pod that loads it may have rights that this process lacks.
            return True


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
