"""The file to annotate: its objects, where each lies in it, and saving it so that a failure loses nothing."""

import copy
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from firstdone.cluster.files import Document, each_document
from firstdone.kube.quantities import BadValueError
from firstdone.manifests.annotating.splice import spliced, values_in
from firstdone.manifests.templates import Steps, dotted

# Every chart of a large cluster comes to less, and this much takes about a minute.
LARGEST_MANIFEST = 32 * 2**20


class Manifest:
    """A file as it was read, and the values that it is to gain."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            if str(path) != "-" and path.stat().st_size > LARGEST_MANIFEST:
                raise BadValueError(
                    f"cannot read {path}: it is over the limit of {LARGEST_MANIFEST // 2**20} MiB"
                )
            self._data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
            documents = list(each_document(path, self._data))
            self._encoding = json.detect_encoding(self._data)
            self._text = self._data.decode(self._encoding)
            self._wanted = values_in(self._text)
        except OSError as error:
            raise BadValueError(f"cannot read {path}: {error.strerror}") from None
        except yaml.YAMLError:
            raise BadValueError(
                f"cannot read {path}: put its JSON objects in one List, or write it as YAML"
            ) from None
        # Each with the steps that lead to it, from the list of the file's documents.
        self.objects: list[tuple[Steps, Document]] = list(
            zip(_places(self._wanted, ()), documents, strict=True)
        )

    def set(self, path: Steps, value: str) -> None:
        holder: Any = self._wanted
        for depth, step in enumerate(path[:-1]):
            inner = holder[step] if isinstance(step, int) else holder.get(step)
            if inner is not None and not isinstance(
                inner, list if isinstance(path[depth + 1], int) else dict
            ):
                raise BadValueError(f"in {self.path}, {dotted(path[1 : depth + 1])} is not a mapping")
            # What an alias stands for is one object in both places, and only this place is to change.
            holder[step] = {} if inner is None else copy.copy(inner)
            holder = holder[step]
        holder[path[-1]] = value

    def text(self) -> str:
        try:
            return spliced(self._text, self._wanted)
        except BadValueError as error:
            raise BadValueError(f"cannot change {self.path}: {error}") from None

    def save(self, text: str) -> bool:
        """Whether there was anything to change. The file is whole at every moment, either old or new."""
        if text == self._text:
            return False
        # A link stays a link.
        target = self.path.resolve()
        try:
            if not os.access(target, os.W_OK):
                raise BadValueError(f"cannot write {self.path}: it is read-only")
            if not target.is_file() or target.read_bytes() != self._data:
                raise BadValueError(f"cannot write {self.path}: it is no longer what was read")
            with tempfile.TemporaryDirectory(prefix=".firstdone-", dir=target.parent) as folder:
                with (draft := Path(folder, target.name)).open("wb") as file:
                    file.write(text.encode(self._encoding))
                    file.flush()
                    os.fsync(file.fileno())
                shutil.copymode(target, draft)
                with suppress(PermissionError):
                    os.chown(draft, target.stat().st_uid, target.stat().st_gid)
                draft.replace(target)
        except OSError as error:
            raise BadValueError(f"cannot write {self.path}: {error.strerror}") from None
        return True


def _places(value: Any, path: Steps) -> Iterator[Steps]:
    """Of the objects, in the order in which `each_document` gives them."""
    if isinstance(value, list):
        for place, item in enumerate(value):
            yield from _places(item, (*path, place))
    elif isinstance(value, dict) and str(value.get("kind")).endswith("List"):
        yield from _places(value.get("items"), (*path, "items"))
    elif value is not None:
        yield path
