"""The `models` annotation: the models on a node's disk, and how much of each is in RAM."""

from typing import Annotated

import msgspec

from firstdone.formats.profile import Count, Positive
from firstdone.formats.versions import decode_versioned
from firstdone.kube.quantities import BadValueError

# Readers ignore the fields that they do not know, so `shape` needed no new version.
INVENTORY_VERSION = 1
Tokens = Annotated[int, msgspec.Meta(ge=1, le=10**9)]


class Shape(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a model's configuration says of it, beyond its size. None is what it does not say."""

    layers: Count | None = None
    # Bytes of 16-bit cache for one token, over the layers that keep every token.
    cache_bytes: Positive | None = None
    # The same over the layers that keep only the last `window` tokens.
    window_cache_bytes: Positive | None = None
    window: Tokens | None = None
    longest_context: Tokens | None = None
    # Bytes read for one token, for a mixture of experts.
    active_bytes: Positive | None = None
    # Tensor parallel divides the cache among at most this many GPUs. Latent attention has one head.
    cache_heads: Count | None = None


class StoredModel(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Weights that are all there on the disk, under the name that a pod would use."""

    name: str
    bytes: Positive
    # The share of the weights in the page cache, or None where the probe cannot tell.
    cached: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    shape: Shape | None = None


class Inventory(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a node could load without a download."""

    version: int
    models: tuple[StoredModel, ...] = ()
    # True when the whole models folder was read and nothing was left out, so that absence means something.
    complete: bool = False


def read_inventory(text: str) -> Inventory:
    return decode_versioned(text, Inventory, version=INVENTORY_VERSION)


def parse_shape(text: str) -> Shape:
    """A pod's `model-shape`, which is one model's `shape` as the probe would write it."""
    try:
        return msgspec.json.decode(text, type=Shape)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        raise BadValueError(
            'write JSON such as {"layers":32,"cache_bytes":131072}, or let `firstdone annotate` write it'
        ) from None
