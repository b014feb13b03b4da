"""Files and folders as this package sees them, so that a disk and a hub are read by the same rules."""

from collections.abc import Hashable, Sequence
from typing import BinaryIO, Protocol

GGUF = ".gguf"
# What the kinds of weights file end in.
SUFFIXES = (
    *(GGUF, ".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".onnx"),
    *(".engine", ".plan", ".nemo", ".h5", ".keras", ".msgpack", ".npz", ".tensors"),
)
# An ONNX graph of over 2 GB keeps its weights beside it.
ONNX_DATA = (".onnx_data", ".onnx.data")


class File(Hashable, Protocol):
    """One file as it is now. It equals no earlier state of itself, so what is read from it can be cached."""

    @property
    def size(self) -> int: ...

    def open(self) -> BinaryIO: ...

    def is_whole(self) -> bool: ...


class Folder(Protocol):
    """One folder's entries, each in the order of their names."""

    @property
    def names(self) -> Sequence[str]:
        """The files that may hold weights."""

    @property
    def folders(self) -> Sequence[str]: ...

    def file(self, name: str) -> File | None:
        """None unless a plain file has that name."""

    def child(self, name: str) -> "Folder": ...


def holds_weights(name: str) -> bool:
    return name.endswith(SUFFIXES + ONNX_DATA) and not name.startswith(".")


def contents(file: File | None, *, most: int) -> bytes:
    """Empty if the file is absent or longer than `most`."""
    if file is None or file.size > most:
        return b""
    with file.open() as stream:
        return stream.read(file.size)
