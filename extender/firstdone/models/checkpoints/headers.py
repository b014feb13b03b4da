"""Telling a weights file that was cut short from a whole one, by its header alone."""

import struct
from functools import lru_cache
from typing import BinaryIO

import msgspec

from firstdone.models.checkpoints import gguf
from firstdone.models.checkpoints.folders import File

# The safetensors library's own limit is higher, but real headers stay under a few megabytes.
LONGEST_HEADER = 16 * 2**20
_LFS_POINTER = b"version https://git-lfs"


class _Tensor(msgspec.Struct):
    """Where one entry of a safetensors header lies in its file."""

    data_offsets: tuple[int, int] = (0, 0)


@lru_cache(maxsize=16384)
def promised_size(file: File) -> int:
    """The least that the file must hold, which is zero for a form that is not understood."""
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
