"""Finding a model's files: in a folder here, on the hub, or in this user's cache of the hub."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from firstdone.formats.inventory import Shape
from firstdone.manifests.annotating import hub
from firstdone.models.checkpoints.disk import read_folder
from firstdone.models.checkpoints.folders import GGUF, Folder
from firstdone.models.checkpoints.forms import (
    Checkpoint,
    gguf_files,
    loose_files,
    repository_models,
    whole_name,
)
from firstdone.models.checkpoints.shapes import config_of, shape_of
from firstdone.models.model_names import GGUF_ENGINES
from firstdone.models.names import is_hub_name, is_path

# Far more than the quantizations of any repository, each of which may have a folder.
MOST_SUBFOLDERS = 64
_ON_HUB = re.compile(r"(?:hf://|hf\.co/|huggingface\.co/)?(?P<name>\w[\w.-]*/[\w.-]+)(?::(?P<tag>[\w.-]+))?")
_HUB_FILE = re.compile(
    r"https://huggingface\.co/(?P<name>[\w.-]+/[\w.-]+)/resolve/(?P<revision>[\w.-]+)/(?P<file>[^?]+).*"
)
_HUB_HOSTS = ("hf.co/", "huggingface.co/")
_SNAPSHOT = re.compile(r".*/models--(?P<name>[\w.-]+)/snapshots/(?P<revision>\w+)/?")
# What llama.cpp and Ollama take from a repository when they are told no quantization.
_USUAL_QUANTIZATION = "Q4_K_M"


class Wanted(NamedTuple):
    """A model as a pod asks for it."""

    location: str
    engine: str | None = None
    # The engine itself is told to fetch it, so that even a name with no publisher is the hub's.
    is_fetched: bool = False
    revision: str | None = None
    file: str | None = None


class Reading(NamedTuple):
    """What a model's files say."""

    size: int
    shape: Shape | None
    # Most engines run such weights in 16 bits.
    is_32_bit: bool
    source: str


class NotReadError(Exception):
    """A model's files could not be read. The message says why, in words that follow the model's name."""


class Lookup:
    """Each model is looked up once, however many pods name it."""

    def __init__(self, folders: Mapping[str, Path], *, offline: bool) -> None:
        self._folders, self._offline = folders, offline
        self._known: dict[Wanted, Reading | NotReadError] = {}

    def read(self, wanted: Wanted) -> Reading:
        if wanted not in self._known:
            try:
                self._known[wanted] = self._read(wanted)
            except NotReadError as error:
                self._known[wanted] = error
            except OSError as error:
                self._known[wanted] = NotReadError(f"cannot be read here: {error.strerror}")
        if isinstance(known := self._known[wanted], NotReadError):
            raise known
        return known

    def _read(self, wanted: Wanted) -> Reading:
        location = wanted.location.removeprefix("file://")
        inside = location.rstrip("/") + "/"
        for prefix in sorted(self._folders, key=len, reverse=True):
            if inside.startswith(start := prefix.rstrip("/") + "/"):
                return _on_disk(self._folders[prefix] / inside.removeprefix(start), wanted)
        if (cache := _SNAPSHOT.fullmatch(location)) and not Path(location).exists():
            name = cache["name"].replace("--", "/")
            return self._on_hub(name, wanted._replace(revision=cache["revision"]))
        if is_path(location) or _is_relative_path(location):
            return _on_disk(Path(location), wanted)
        if address := _HUB_FILE.fullmatch(location):
            return self._on_hub(
                address["name"], wanted._replace(revision=address["revision"], file=address["file"])
            )
        # Ollama's own registry has names of the same form.
        is_ollamas = wanted.engine == "ollama" and not location.startswith(_HUB_HOSTS)
        if not is_ollamas and (named := _ON_HUB.fullmatch(location)):
            return self._on_hub(named["name"], wanted)
        if not is_ollamas and wanted.is_fetched and re.fullmatch(r"[\w.-]+", location):
            return self._on_hub(location, wanted)
        raise NotReadError("is neither a path nor a name on the Hugging Face hub")

    def _on_hub(self, name: str, wanted: Wanted) -> Reading:
        try:
            if self._offline:
                raise hub.HubError(hub.OFFLINE)
            with hub.asking():
                folder = hub.repository(name, wanted.revision)
        except hub.HubError as error:
            if (cached := hub.cached_snapshot(name, wanted.revision)) and (
                weights := _chosen(read_folder(cached), wanted)
            ):
                return _reading(weights, "the hub's cache here")
            raise NotReadError(str(error)) from None
        try:
            with hub.asking():
                weights = _chosen(folder, wanted)
                found = _reading(weights, "the hub") if weights else None
        except hub.HubError as error:
            weights = _chosen(folder.weights_only(), wanted)
            source = f"the hub's list of files; its shape is unknown, as it {error}"
            found = Reading(weights.size, None, False, source) if weights else None
        if found is None:
            raise NotReadError("has no one set of weights on the hub that this pod would load")
        return found


def _is_relative_path(location: str) -> bool:
    is_plain = ":" not in location and not location.startswith(_HUB_HOSTS)
    return is_plain and (location.endswith(GGUF) or ("/" in location and not is_hub_name(location)))


def _on_disk(path: Path, wanted: Wanted) -> Reading:
    if path.is_dir():
        weights = _chosen(read_folder(path), wanted)
    elif path.is_file():
        beside = read_folder(path.parent)
        weights = (gguf_files(beside) | loose_files(beside)).get(whole_name(path.name))
    else:
        raise NotReadError(f"is not at {path} here (--folder says where it is)")
    if weights is None or not weights.files:
        raise NotReadError(f"has no one whole set of weights at {path}")
    return _reading(weights, str(path))


def _chosen(folder: Folder, wanted: Wanted) -> Checkpoint | None:
    """Of the sets of weights in a repository, the one that the engine would take."""
    # An adapter is a few percent of the model that it needs.
    if folder.file("adapter_config.json") and not folder.file("config.json"):
        return None
    subfolders = [folder.child(name) for name in folder.folders[:MOST_SUBFOLDERS]]
    if wanted.file:
        files = {
            name: weights for each in (folder, *subfolders) for name, weights in gguf_files(each).items()
        }
        weights = files.get(whole_name(wanted.file.rpartition("/")[2]))
        return weights if weights and weights.files else None
    models = {name.upper(): each for name, each in repository_models("", folder, subfolders).items()}
    named = _ON_HUB.fullmatch(wanted.location)
    if named and named["tag"] and named["tag"] != "latest":
        return models.get(":" + named["tag"].upper())
    if wanted.engine not in GGUF_ENGINES:
        return models.get("")
    return models.get(":" + _USUAL_QUANTIZATION) or next(
        (each for each in models.values() if each.is_gguf), None
    )


def _reading(weights: Checkpoint, source: str) -> Reading:
    return Reading(weights.size, shape_of(weights), config_of(weights).dtype == "float32", source)
