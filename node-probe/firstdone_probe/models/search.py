"""Finding the models in a tree of folders, for a bounded amount of work that its branches share evenly."""

import heapq
import os
from collections.abc import Generator, Iterable, Iterator
from itertools import accumulate, islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from firstdone.models.checkpoints.disk import DiskFolder, plain_file
from firstdone.models.checkpoints.folders import contents
from firstdone.models.checkpoints.forms import (
    Checkpoint,
    checkpoint,
    gguf_files,
    loose_files,
    repository_models,
)
from firstdone_probe.models.stores import ollama_model, ollama_name

# Room for a cache under a home folder on the mount, without walking a data set that lies beside it.
MOST_DEPTH = 6
# Work is counted in entries of a folder, which take about a microsecond each.
BUDGET = 500_000
FOLDER_COST, FILE_COST, LINK_COST = 60, 30, 10
# A glance reads a model's folder whole. A fuller folder is read later, in long turns so that few stand open.
GLANCE, LONG_TURN = 256, 4096
# A folder with more files of weights than this lets its neighbours go first.
FEW_FILES = 16
_SKIPPED = frozenset({".git", ".locks", "lost+found"})
# An Ollama manifest lies under its registry, its namespace and its model.
_MANIFEST_DEPTH = 4

T = TypeVar("T")
# Work that pauses after each step to say what the step cost, and ends with a result.
Steps = Generator[int, None, T]


class Found(NamedTuple):
    """A model that is all there."""

    name: str
    weights: Checkpoint


class _Way(NamedTuple):
    """How the search came to a folder."""

    # The device and inode of each folder above it.
    above: tuple[tuple[int, int], ...] = ()
    links: int = 0


def _in_turns(branches: Iterable[Steps[None]]) -> Steps[None]:
    """Each step goes to the branch that has spent least. A branch may share its own turns in the same way."""
    waiting: list[tuple[int, int, Steps[None]]] = []
    fresh = ((0, place, branch) for place, branch in enumerate(branches))
    while turn := next(fresh, None) or (heapq.heappop(waiting) if waiting else None):
        spent, place, branch = turn
        if (cost := next(branch, None)) is not None:
            heapq.heappush(waiting, (spent + cost, place, branch))
            yield cost


class Search:
    """One pass over a tree, and whether it missed anything. Raises OSError if `top` cannot be read."""

    def __init__(self, top: Path) -> None:
        self._top, self._missed = top, False
        self._found: list[tuple[Path, Found]] = []
        # Of each folder that a link has led to.
        self._has_weights: dict[tuple[int, int], bool] = {}
        has_ended = all(spent <= BUDGET for spent in accumulate(self._folder(top, _Way())))
        self.complete = has_ended and not self._missed
        # Of two with one name the first is kept, which must not depend on whose turn came first.
        self.models = [found for _, found in sorted(self._found, key=lambda each: each[0])]

    def _add(self, place: Path, models: dict[str, Checkpoint]) -> None:
        self._found += [(place, Found(name, weights)) for name, weights in models.items() if weights.size]

    def _each(self, branches: Iterator[Steps[None]]) -> Steps[None]:
        return _in_turns(map(self._or_missed, branches))

    def _or_missed(self, steps: Steps[None]) -> Steps[None]:
        try:
            yield from steps
        except OSError:
            self._missed = True

    def _list(self, path: Path) -> Steps[tuple[DiskFolder, int]]:
        """With the cost that is not yet paid: a small folder is listed and read in one step."""
        with os.scandir(path) as entries:
            count = (folder := DiskFolder(path)).take(entries, GLANCE)
        if count == GLANCE:
            yield FOLDER_COST + count
            folder = DiskFolder(path)
            with os.scandir(path) as entries:
                # Half is kept for the folders under it.
                for _ in range(BUDGET // 2 // LONG_TURN):
                    if (count := folder.take(entries, LONG_TURN)) < LONG_TURN:
                        break
                    yield count
                else:
                    self._missed = True
        self._missed |= folder.left_out
        if (files := len(folder.names)) > FEW_FILES:
            yield count
            count = 0
        return folder, FOLDER_COST + count + FILE_COST * files + LINK_COST * len(folder.links)

    def _folder(self, path: Path, way: _Way, *, is_link: bool = False) -> Steps[None]:
        status = path.stat()
        identity = status.st_dev, status.st_ino
        # Folders that link to one another have endless ways through them, with nothing new but aliases.
        goes_round = is_link and way.links and identity in self._has_weights
        if identity in way.above or (goes_round and not self._has_weights[identity]):
            yield FILE_COST
            return
        if len(way.above) > MOST_DEPTH:
            self._missed = True
            return
        folder, cost = yield from self._list(path)
        count = len(self._found)
        branches = self._branches(folder, _Way((*way.above, identity), way.links + is_link))
        if is_link:
            self._has_weights[identity] = len(self._found) > count
        yield cost
        if not goes_round:
            yield from self._each(branches)

    def _branches(self, folder: DiskFolder, way: _Way) -> Iterator[Steps[None]]:
        """Takes the models that lie in the folder itself, and returns the work that is left under it."""
        path = folder.path
        if path.name.startswith("models--"):
            return iter([self._repository(path)] if "snapshots" in folder.folders else [])
        self._add(path, gguf_files(folder))
        weights = checkpoint(folder)
        if weights and (path != self._top or weights.config):
            name = path.relative_to(self._top).as_posix() if path != self._top else path.resolve().name
            self._add(path, {name: weights})
            # The folders in a checkpoint hold the same weights in other forms.
            if not weights.is_bare:
                return iter(())
        else:
            self._add(path, loose_files(folder))
        is_ollamas = "manifests" in folder.folders and "blobs" in folder.folders
        return (
            self._manifests(path, path / name, _MANIFEST_DEPTH)
            if is_ollamas and name == "manifests"
            else self._folder(path / name, way, is_link=name in folder.links)
            for name in folder.folders
            if name not in _SKIPPED
            and not name.startswith("datasets--")
            and not (is_ollamas and name == "blobs")
        )

    def _repository(self, path: Path) -> Steps[None]:
        """Of a Hugging Face cache: the revision that `main` names, else the newest that has weights."""
        name = path.name.removeprefix("models--").replace("--", "/")
        main = contents(plain_file(path / "refs/main"), most=1024).decode(errors="replace").strip()
        listed, cost = yield from self._list(path / "snapshots")
        yield cost
        snapshots = [listed.path / each for each in listed.folders]
        for snapshot in sorted(snapshots, key=lambda each: (each.name != main, -each.stat().st_mtime)):
            if models := (yield from self._snapshot(name, snapshot)):
                self._add(path, models)
                return

    def _snapshot(self, name: str, path: Path) -> Steps[dict[str, Checkpoint]]:
        top, cost = yield from self._list(path)
        subfolders: list[DiskFolder] = []
        yield cost
        yield from self._each(self._gather(path / each, subfolders) for each in top.folders)
        return repository_models(name, top, sorted(subfolders, key=lambda each: each.path))

    def _gather(self, path: Path, with_weights: list[DiskFolder]) -> Steps[None]:
        folder, cost = yield from self._list(path)
        if folder.names:
            with_weights.append(folder)
        yield cost

    def _manifests(self, store: Path, path: Path, depth: int) -> Steps[None]:
        """Of Ollama's store. Each tag of a model is a file, `depth` steps under `path`."""
        if not path.is_dir():
            weights = ollama_model(store, path) if depth == 0 else Checkpoint(())
            self._add(path, {ollama_name(path): weights})
            yield FOLDER_COST + FILE_COST * len(weights.files)
        elif depth:
            with os.scandir(path) as entries:
                names = [entry.name for entry in islice(entries, LONG_TURN)]
            self._missed |= len(names) == LONG_TURN
            yield FOLDER_COST + len(names)
            yield from self._each(self._manifests(store, path / name, depth - 1) for name in names)
