"""The models on the node, and how much of each is in RAM. It reads headers, and never weights."""

import os
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import cast

import msgspec
from msgspec.structs import replace

from firstdone.formats.inventory import INVENTORY_VERSION, Inventory, StoredModel
from firstdone.models.checkpoints.disk import DiskFile
from firstdone.models.checkpoints.forms import Checkpoint
from firstdone.models.checkpoints.shapes import shape_of
from firstdone.models.names import LONGEST_NAME
from firstdone_probe.host.pagecache import cached_share
from firstdone_probe.host.volumes import answer_of
from firstdone_probe.models.search import Search
from firstdone_probe.models.stores import usual_folders

# About 200 models, or 100 with their shapes. Every watcher of nodes pays for each byte, and a node's
# annotations share 256 KiB.
MOST_ANNOTATION_BYTES = 16 * 1024
# What is kept for shapes, of a list that cannot name every model anyway.
SHAPES_SHARE = 0.25
# Over twice as many as the annotation could ever hold. No more are looked for in the page cache.
MOST_MODELS = 1000
# A smaller change in the cached share moves an estimate too little to be worth a write.
CACHED_STEP = 0.1
# In multiples of the patience for one request: two minutes.
SLOWEST_SEARCH = 8


def collect(models_dir: Path | None) -> Inventory:
    """Raises OSError if `models_dir` itself cannot be read, or if anything in it hangs."""
    if models_dir:
        # No cache answers this one, so a hang shows without the long wait that a slow search needs.
        answer_of(os.statvfs, models_dir, folder=models_dir)
    return answer_of(_collect, models_dir, folder=models_dir, requests=SLOWEST_SEARCH)


def _collect(models_dir: Path | None) -> Inventory:
    searches = [Search(top) for top in ([models_dir] if models_dir else usual_folders())]
    found: dict[str, Checkpoint] = {}
    for name, weights in (each for search in searches for each in search.models):
        if name.isprintable() and len(name) <= LONGEST_NAME:
            found.setdefault(name, weights)
    largest = sorted(found, key=lambda name: (found[name].is_bare, -found[name].size, name))
    models = [_stored(name, found[name]) for name in largest[:MOST_MODELS]]
    # Knowing of those in RAM saves the most time. A bare file may be only a part of a data set.
    models.sort(key=lambda model: (found[model.name].is_bare, (model.cached or 0) < CACHED_STEP))
    kept = _bounded(models)
    return Inventory(
        version=INVENTORY_VERSION,
        models=tuple(sorted(kept, key=lambda model: model.name)),
        complete=models_dir is not None and searches[0].complete and len(kept) == len(found),
    )


def differs(new: Inventory, old: Inventory) -> bool:
    def contents(inventory: Inventory) -> object:
        return inventory.complete, [
            (each.name, each.bytes, each.shape, each.cached is None) for each in inventory.models
        ]

    return contents(new) != contents(old) or any(
        abs((one.cached or 0) - (other.cached or 0)) >= CACHED_STEP
        for one, other in zip(new.models, old.models, strict=True)
    )


def _stored(name: str, weights: Checkpoint) -> StoredModel:
    files = cast(tuple[DiskFile, ...], weights.files)
    shares = [cached_share(file.path) for file in files]
    cached = sum(file.size * (share or 0) for file, share in zip(files, shares, strict=True)) / weights.size
    model = StoredModel(name=name, bytes=weights.size, cached=None if None in shares else round(cached, 2))
    with suppress(OSError):
        return replace(model, shape=shape_of(weights))
    return model


def _bounded(models: Sequence[StoredModel]) -> list[StoredModel]:
    """As many of the first as fit. Names come before shapes, since any node's shape serves the fleet."""
    empty = msgspec.json.encode(Inventory(version=INVENTORY_VERSION, complete=True))
    room = MOST_ANNOTATION_BYTES - len(empty) - len(',"models":[]')
    plain = [_length(replace(model, shape=None)) for model in models]
    extras = [_length(model) - length for model, length in zip(models, plain, strict=True)]
    reserved = min(sum(extras), int(SHAPES_SHARE * room)) if sum(plain) > room else 0
    count = bisect_right(list(accumulate(plain)), room - reserved)
    room -= sum(plain[:count])
    # By size alone, so that the page cache does not move shapes in and out of the list.
    largest = sorted(range(count), key=lambda place: (-models[place].bytes, models[place].name))
    shaped = set(largest[: bisect_right(list(accumulate(extras[place] for place in largest)), room)])
    return [
        model if place in shaped else replace(model, shape=None) for place, model in enumerate(models[:count])
    ]


def _length(model: StoredModel) -> int:
    return len(msgspec.json.encode(model)) + len(",")
