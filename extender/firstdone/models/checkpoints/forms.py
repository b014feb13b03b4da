"""Which files of a folder an engine would load. A folder often holds the same weights in several forms."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from firstdone.models.checkpoints.folders import GGUF, ONNX_DATA, SUFFIXES, File, Folder, contents
from firstdone.models.names import QUANTIZATION

# The index of a model with a trillion parameters is over 20 MB.
LONGEST_INDEX = 32 * 2**20
# No pipeline has nearly so many networks.
MOST_PARTS = 32
# In the order that loaders prefer them. A folder with one of the first is a model whatever else it holds.
_SURE_NAMES = (
    *("model.safetensors", "diffusion_pytorch_model.safetensors", "consolidated.safetensors"),
    *("pytorch_model.bin", "diffusion_pytorch_model.bin"),
    *("model.fp16.safetensors", "diffusion_pytorch_model.fp16.safetensors"),
    *("pytorch_model.fp16.bin", "diffusion_pytorch_model.fp16.bin"),
)
_OTHER_NAMES = (
    *("consolidated.pth", "open_clip_pytorch_model.bin", "openvino_model.bin", "tf_model.h5"),
    *("flax_model.msgpack", "weights.npz", "rank.engine", "rank.safetensors"),
    *(f"model{suffix}" for suffix in SUFFIXES if suffix not in (GGUF, ".safetensors")),
)
_CONFIGS = ("config.json", "params.json")
# Data sets have these endings too, so such a file is weights only under a usual name or beside a config.
_AMBIGUOUS = (".bin", ".h5", ".msgpack", ".npz")
# A projector belongs to the model beside it, and the rest is what training leaves behind.
_NO_MODEL = re.compile(
    r"mmproj|optim_states|^(imatrix|optimizer|scheduler|scaler|rng_state|random_states|training_args|tokenizer)"
)
# Hugging Face's shards say how many they are. Meta's, TensorRT-LLM's and vLLM's are one for each GPU.
_SHARD = re.compile(
    r"(?:-[0-9]+-of-([0-9]+)|(?<=^consolidated)\.[0-9]+|(?<=^rank)[0-9]+|-rank-[0-9]+-part-[0-9]+)(?=\.[a-z]+$)"
)
_WEIGHTS_FILE = re.compile(r"[^/\0]+\.(safetensors|bin)")


class Checkpoint(NamedTuple):
    """One model's weights, as an engine would load them."""

    # Empty if some are missing.
    files: tuple[File, ...]
    config: File | None = None
    # Nothing but the ending of a file's name says that this is a model.
    is_bare: bool = False
    is_gguf: bool = False

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


class _ShardIndex(msgspec.Struct):
    """Which file of a checkpoint holds each tensor."""

    weight_map: dict[str, str]


def checkpoint(folder: Folder) -> Checkpoint | None:
    """The one model that a folder is, or None if it is not one. GGUF files are models of their own."""
    if folder.folders and (pipeline := folder.file("model_index.json")):
        return _pipeline(folder, pipeline)
    if not folder.names:
        return None
    config = next(filter(None, map(folder.file, _CONFIGS)), None)
    groups = _groups(name for name in folder.names if not name.endswith(GGUF))
    for name in _SURE_NAMES:
        indexed = _indexed(index) if (index := folder.file(f"{name}.index.json")) else ()
        if not set(indexed).isdisjoint(folder.names):
            return Checkpoint(_whole(folder, indexed), config)
        if name in groups:
            return Checkpoint(_whole(folder, groups[name]), config)
    safetensors = [name for name in groups if name.endswith(".safetensors")]
    usual = [name for name in _OTHER_NAMES if name in groups]
    for names in (safetensors, usual[:1]):
        if len(names) == 1:
            return Checkpoint(_whole(folder, groups[names[0]]), config, is_bare=config is None)
    if config and len(groups) == 1:
        return Checkpoint(_whole(folder, *groups.values()), config, is_bare=True)
    return None


def repository_models(name: str, top: Folder, subfolders: Sequence[Folder]) -> dict[str, Checkpoint]:
    """What one revision of a hub's repository holds, with each GGUF named as llama.cpp's -hf flag would."""
    models = {}
    for folder in (top, *subfolders):
        for file_name, weights in gguf_files(folder).items():
            quantization = QUANTIZATION.search(file_name.removesuffix(GGUF))
            if weights.files:
                models[f"{name}:{quantization[1]}" if quantization else file_name] = weights
    own = checkpoint(top)
    others = [*models.values()]
    if not others and own is None:
        # Such as an export under onnx/, or one file with a name of its own.
        others = [*filter(None, map(checkpoint, subfolders)), *loose_files(top).values()]
    if own and own.files:
        models[name] = own
    elif len(others) == 1 and others[0].files:
        models[name] = others[0]
    return models


def _pipeline(folder: Folder, index: File) -> Checkpoint:
    """A diffusion pipeline keeps each of its networks in a folder of its own, beside others' exports."""
    text = contents(index, most=2**20).decode(errors="replace")
    names = [name for name in folder.folders if f'"{name}"' in text] or folder.folders
    parts = [part.files for name in names[:MOST_PARTS] if (part := _network(folder.child(name)))]
    return Checkpoint(sum(parts, ()) if all(parts) else ())


def _network(folder: Folder) -> Checkpoint | None:
    # A pipeline in a pipeline can only be a link back to it.
    return None if folder.file("model_index.json") else checkpoint(folder)


def gguf_files(folder: Folder) -> dict[str, Checkpoint]:
    groups = _groups(name for name in folder.names if name.endswith(GGUF))
    return {name: Checkpoint(_whole(folder, shards), is_gguf=True) for name, shards in groups.items()}


def loose_files(folder: Folder) -> dict[str, Checkpoint]:
    """The other files that are each a model, in a folder that is not one."""
    groups = _groups(
        name for name in folder.names if not name.endswith((GGUF, *_AMBIGUOUS)) or name.startswith("ggml-")
    )
    return {name: Checkpoint(_whole(folder, shards), is_bare=True) for name, shards in groups.items()}


def whole_name(name: str) -> str:
    """The name that a shard's file would have whole."""
    return name[: -len(".data")] if name.endswith(ONNX_DATA) else _SHARD.sub("", name)


def _groups(names: Iterable[str]) -> dict[str, list[str]]:
    """Files by their whole name. Of several sets of shards with one name, a complete one is kept."""
    sets: dict[tuple[str, int], list[str]] = defaultdict(list)
    for name in names:
        if not _NO_MODEL.search(name):
            sets[whole_name(name), _shard_count(name)].append(name)
    fullest_last = sorted(sets, key=lambda key: (key[0], len(sets[key]) >= key[1], -key[1]))
    return {name: sets[name, count] for name, count in fullest_last}


def _shard_count(name: str) -> int:
    shard = _SHARD.search(name)
    return int(shard[1]) if shard and shard[1] else 1


def _whole(folder: Folder, names: Sequence[str]) -> tuple[File, ...]:
    files = tuple(file for name in names if (file := folder.file(name)) and file.is_whole())
    return files if len(files) == len(names) >= _shard_count(names[0]) else ()


@lru_cache(maxsize=1024)
def _indexed(index: File) -> tuple[str, ...]:
    try:
        shards = msgspec.json.decode(contents(index, most=LONGEST_INDEX), type=_ShardIndex).weight_map
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return ()
    return tuple(sorted(filter(_WEIGHTS_FILE.fullmatch, set(shards.values()))))
