"""Whether a model fits in the memory of the GPUs that a pod asks for. A certainty refuses; a doubt ranks."""

from typing import NamedTuple

import numpy as np

from firstdone.estimate import footprint
from firstdone.estimate.arrays import Floats, Mask
from firstdone.estimate.hardware.allotment import Allotment
from firstdone.estimate.seconds import ALL_ROWS, Rows
from firstdone.estimate.speed.engines import engine_named
from firstdone.kube.keys import PREFIX
from firstdone.models.model_names import FULL_BITS
from firstdone.workload.workload import Workload

# In public llama.cpp runs, no model with weights over this share of memory loaded.
WEIGHTS_SHARE = 0.93
GIB = 2**30
# Any GPU that runs models has this much memory.
LEAST_MEMORY = 4 * GIB


class Need(NamedTuple):
    """The bytes that one pod puts on its GPUs."""

    weights: float
    cache: float


class Doubts(NamedTuple):
    """The nodes that are not refused, and where the pod may not fit all the same."""

    # Of any kind, and those of them where even the weights may not fit.
    some: Mask
    grave: Mask


def capacity(work: Workload, cards: Allotment, rows: Rows = ALL_ROWS) -> Floats:
    """The most memory that the pod could use on each node. Only a layer split fills unlike cards unevenly."""
    if work.multi_gpu == "layer" or (work.selection and work.selection.vague):
        return cards.most_memory[rows]
    return np.minimum(cards.most_memory[rows], cards.most_card_memory[rows] * work.gpus)


def too_small(work: Workload, cards: Allotment, rows: Rows = ALL_ROWS) -> Mask:
    """Where it is certain to fail. False wherever the memory is unknown."""
    memory = capacity(work, cards, rows)
    if work.gpu_memory_needed:
        return memory < work.gpu_memory_needed
    weights, cache = _certain_need(work)
    small: Mask = memory < max(weights / WEIGHTS_SHARE, weights + cache)
    if weights and not work.flags.partial and (share := work.flags.memory_share):
        # It is a share of the whole card, even where MPS gives the pod a part.
        small |= memory * share < (weights + cache) * cards.share.memory[rows]
    return small


def doubts(work: Workload, cards: Allotment, rows: Rows, seconds: Floats, tie: float) -> Doubts | None:
    """`seconds` are the pod's on those rows. None if there are no doubts."""
    weights, cache = Need(work.gpu_memory_needed, 0) if work.gpu_memory_needed else _likely_need(work)
    if not work.gpus or not weights + cache:
        return None
    everywhere = _likely_room(work, cards)
    room = everywhere[rows]
    some = room < weights + cache
    if (unproven := _unproven(weights + cache, room, seconds, tie)) is not None:
        some |= unproven
    if not some.any():
        return None
    # If the model seems to fit nowhere, the largest cards are still its best chance.
    largest = np.fmax.reduce(everywhere)
    return Doubts(some, room < (weights if largest >= weights else largest * WEIGHTS_SHARE))


def misfit_reason(work: Workload, memory: float) -> str:
    """`memory` is the node's `capacity`."""
    if work.reuse_server:
        return f"no Ready pod here has {PREFIX}serves with {work.model}"
    even = " when split evenly" if work.gpus > 1 and work.multi_gpu in ("tensor", "fsdp") else ""
    has = f"{memory / GIB:.3g} GiB of GPU memory{even}"
    if work.gpu_memory_needed:
        return (
            f"{PREFIX}gpu-memory-needed is {work.gpu_memory_needed / GIB:.4g} GiB, "
            f"and the pod would get {memory / GIB:.4g} GiB{even}"
        )
    weights, cache = _certain_need(work)
    what = f"{weights / _copies(work) / GIB:.3g} GiB of weights"
    if _copies(work) > 1:
        what += f", on each of {work.gpus} GPUs,"
    elif work.model_pods > 1:
        what += f", in each of {work.model_pods} pods,"
    if weights > memory * WEIGHTS_SHARE:
        return f"{what} exceed {WEIGHTS_SHARE:.0%} of {has} (if it offloads, set {PREFIX}gpu-memory-needed)"
    if cache:
        what += f" and {cache / GIB:.3g} GiB of cache for {_certain_tokens(work):,} tokens"
    if (share := work.flags.memory_share) and weights + cache <= memory:
        has = f"the {share:.0%} of {has} that {work.engine} is told to use"
    return f"{what} exceed {has} (if it fits all the same, set {PREFIX}gpu-memory-needed)"


def _copies(work: Workload) -> int:
    """DDP keeps a whole copy of the weights on each GPU."""
    return work.gpus if work.multi_gpu == "ddp" else 1


def _pods_share(work: Workload) -> float:
    return _copies(work) if work.multi_gpu == "ddp" else 1 / work.model_pods


def _certain_need(work: Workload) -> Need:
    if not work.size_is_sure or not footprint.host_share_is_sure(work):
        return Need(0, 0)
    # A flag can be trusted to shrink the weights, but the files may be as wide as it asks already.
    loaded = min(footprint.loaded_bytes(work), work.model_size or 0)
    tokens, on_host = _certain_tokens(work), footprint.host_share(work)
    cache = footprint.cache_bytes(work, tokens) if tokens and not on_host else 0
    return Need(loaded * (1 - on_host) * _pods_share(work), cache / work.model_pods)


def _certain_tokens(work: Workload) -> int:
    """Those of one request, for which the engine must have room."""
    flags = work.flags
    if not footprint.knows_cache(work) or work.trains or flags.partial:
        return 0
    stated = work.context_tokens if work.stated("context-tokens") else 0
    checked = flags.context if engine_named(work.engine).checks_context else 0
    return max(stated or 0, checked or 0)


def _likely_need(work: Workload) -> Need:
    flags, shape = work.flags, work.model_shape
    if flags.spills:
        return Need(0, 0)
    halves = engine_named(work.engine).halves_float32 and not work.size_is_sure
    loaded = footprint.loaded_bytes(work, FULL_BITS if halves else None)
    weights = loaded * (1 - footprint.host_share(work)) * _pods_share(work)
    reserved = flags.context or (flags.whole_context and shape and shape.longest_context) or 0
    if work.trains or not (reserved or work.context_tokens):
        return Need(weights, 0)
    cache = footprint.cache_bytes(work, reserved)
    if work.context_tokens and work.stated("context-tokens"):
        requests = work.concurrency if work.stated("concurrency") else 1
        cache = max(cache, requests * footprint.cache_bytes(work, work.context_tokens))
    if work.multi_gpu == "tensor" and shape and shape.cache_heads:
        # With more GPUs than heads, each head's cache is kept several times.
        cache *= max(1, footprint.tensor_gpus(work) / shape.cache_heads)
    return Need(weights, cache / work.model_pods)


def _likely_room(work: Workload, cards: Allotment) -> Floats:
    """What the pod can count on, on every node."""
    flags, memory = work.flags, cards.memory
    if work.gpus > 1 and (work.multi_gpu != "layer" or flags.copy_gpus):
        # An engine leaves idle the GPUs that it is not told to use.
        told = flags.copy_gpus if work.multi_gpu == "layer" and not work.gpu_memory_needed else None
        memory = np.minimum(memory, cards.card_memory * min(work.gpus, told or work.gpus))
    if work.gpu_memory_needed:
        return memory
    if share := flags.memory_share:
        return memory * np.minimum(share / cards.share.memory, WEIGHTS_SHARE)
    return memory * min(engine_named(work.engine).memory_share, WEIGHTS_SHARE)


def _unproven(needed: float, room: Floats, seconds: Floats, tie: float) -> Mask | None:
    """The nodes of unknown memory that would tie with, or beat, a node known to have enough."""
    unknown = np.isnan(room)
    if needed <= LEAST_MEMORY * WEIGHTS_SHARE or not unknown.any() or not (enough := room >= needed).any():
        return None
    rivals: Mask = unknown & (seconds <= seconds[enough].max() * (1 + tie))
    return rivals
