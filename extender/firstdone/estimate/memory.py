"""Whether a pod can run on a node's GPUs, by memory and precision. A certainty refuses; a doubt ranks."""

from typing import NamedTuple

import numpy as np

from firstdone.estimate import footprint
from firstdone.estimate.arrays import Floats, Mask
from firstdone.estimate.footprint import WEIGHTS_SHARE
from firstdone.estimate.hardware.allotment import Allotment
from firstdone.estimate.seconds import ALL_ROWS, Rows
from firstdone.estimate.speed.engines import engine_named
from firstdone.kube.keys import PREFIX
from firstdone.models.model_names import FULL_BITS, named_parameters
from firstdone.workload.workload import Workload

GIB = 2**30
# Any GPU that runs models has this much memory.
LEAST_MEMORY = 4 * GIB
# Beside each weight, full training keeps its gradient and the optimizer's two moments.
TRAINING_STATE = 3


class Capability(NamedTuple):
    """NVIDIA's compute capability: that below which a pod fails, and that from which it should run."""

    certain: float = 0
    likely: float = 0


# An engine exits on a card without bfloat16, but keeps narrow weights in memory and computes in 16 bits.
_TO_GENERATE = {"bf16": Capability(8.0, 8.0), "fp8": Capability(7.5, 8.0), "fp4": Capability(7.5, 8.0)}
_TO_GENERATE |= {"awq": Capability(7.5, 7.5)}
# A trainer may exit, or may fall back on a slow emulation.
_TO_TRAIN = {"bf16": 8.0, "fp8": 8.9, "fp4": 10.0}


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
    gpus = _pooled_gpus(work)
    if gpus == work.gpus and (work.multi_gpu == "layer" or (work.selection and work.selection.vague)):
        return cards.most_memory[rows]
    return np.minimum(cards.most_memory[rows], cards.most_card_memory[rows] * gpus)


def cannot_run(work: Workload, cards: Allotment, rows: Rows = ALL_ROWS) -> Mask:
    """Where it is certain to fail. False wherever what decides that is unknown."""
    small = _too_small(work, capacity(work, cards, rows), cards.share.memory[rows])
    least = _capability_needed(work).certain
    return small | _older_than(least, cards, rows) if least else small


def _too_small(work: Workload, memory: Floats, part_of_card: Floats) -> Mask:
    if work.gpu_memory_needed:
        return memory < work.gpu_memory_needed
    weights, cache = _certain_need(work)
    small: Mask = memory < max(weights / WEIGHTS_SHARE, weights + cache)
    if weights and not work.flags.partial and (share := work.flags.memory_share):
        # It is a share of the whole card, even where MPS gives the pod a part.
        small |= memory * share < (weights + cache) * part_of_card
    return small


def doubts(work: Workload, cards: Allotment, rows: Rows, seconds: Floats, tie: float) -> Doubts | None:
    """`seconds` are the pod's on those rows. None if there are no doubts."""
    found = _memory_doubts(work, cards, rows, seconds, tie)
    if (least := _capability_needed(work).likely) and (old := _older_than(least, cards, rows)).any():
        return Doubts(*(old | each for each in found or (old, old)))
    return found


def _capability_needed(work: Workload) -> Capability:
    if not work.gpus or not (precision := footprint.precision_of(work) or work.flags.needs):
        return Capability()
    if work.trains:
        least = _TO_TRAIN.get(precision, 0)
        return Capability(least if work.stated("precision") else 0, least)
    if engine_named(work.engine).computes_on_host:
        return Capability()
    # What only a name says refuses nothing.
    told = _TO_GENERATE.get(work.precision or work.flags.needs or "", Capability())
    return Capability(told.certain, max(_TO_GENERATE.get(precision, told).likely, told.likely))


def _older_than(capability: float, cards: Allotment, rows: Rows) -> Mask:
    older: Mask = (cards.chips(ALL_ROWS).capability[rows] < capability - 0.01) & cards.has_chip[rows]
    return older


def _memory_doubts(
    work: Workload, cards: Allotment, rows: Rows, seconds: Floats, tie: float
) -> Doubts | None:
    weights, cache = Need(work.gpu_memory_needed, 0) if work.gpu_memory_needed else _likely_need(work)
    if not work.gpus or not weights + cache:
        return None
    everywhere = _likely_room(work, cards)
    room, largest = everywhere[rows], np.fmax.reduce(everywhere, initial=np.nan)
    # A trainer with no room anywhere for more than its weights must be sharding or offloading.
    some = room < max(
        [weights + cache, *(each for each in _trainers_needs(work, weights) if each <= largest)]
    )
    if (unproven := _unproven(weights + cache, room, seconds, tie)) is not None:
        some |= unproven
    if not some.any():
        return None
    # If the model seems to fit nowhere, the largest cards are still its best chance.
    return Doubts(some, room < (weights if largest >= weights else largest * WEIGHTS_SHARE))


def misfit_reason(work: Workload, memory: float) -> str:
    """`memory` is the node's `capacity`."""
    if work.reuse_server:
        return f"no Ready pod here has {PREFIX}serves with {work.model}"
    if (least := _capability_needed(work).certain) and not _too_small(work, np.array([memory]), np.ones(1))[
        0
    ]:
        told = work.precision or work.flags.needs
        return f"it is told to use {told}, which needs a GPU of compute capability {least} or more"
    even = " when split evenly" if work.gpus > 1 and work.multi_gpu in ("tensor", "fsdp") else ""
    has = f"{memory / GIB:.3g} GiB of GPU memory{even}"
    if _pooled_gpus(work) < work.gpus:
        has += " in one container" if work.container_gpus else " for each copy"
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


def _pooled_gpus(work: Workload) -> int:
    """The most of the pod's GPUs that hold one copy of the weights between them."""
    # Where experts would be shared, the name or the shape must show that the model has none.
    is_known = work.model_shape or (work.model and named_parameters(work.model))
    is_whole = is_known or not engine_named(work.engine).shares_experts
    if is_whole and work.flags.copy_gpus and footprint.layout(work).copies > 1:
        return min(work.flags.copy_gpus, work.gpus)
    return work.container_gpus or work.gpus


def _copies(work: Workload) -> int:
    """DDP keeps a whole copy of the weights on each GPU. Where it was inferred, the script may yet shard."""
    return work.gpus if work.multi_gpu == "ddp" and work.stated("multi-gpu") else 1


def _pods_share(work: Workload) -> float:
    if work.multi_gpu == "ddp":
        return _copies(work) if work.stated("multi-gpu") else 1 / work.gang_pods
    return 1 / max(work.model_pods, work.gang_pods if work.multi_gpu == "fsdp" else 1)


def _trainers_needs(work: Workload, weights: float) -> tuple[float, ...]:
    """What it needs with a copy on each GPU, and with the optimizer's state too."""
    if not work.trains or work.gpu_memory_needed:
        return ()
    copied = weights * work.gpus / _pods_share(work) if work.multi_gpu == "ddp" else weights
    return copied, copied * (1 + TRAINING_STATE * (work.method == "full"))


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
    if flags.spills or footprint.spills(work):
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
    return Need(weights, cache * footprint.cache_repeats(work) / work.model_pods)


def _likely_room(work: Workload, cards: Allotment) -> Floats:
    """What the pod can count on, on every node."""
    flags, memory = work.flags, cards.memory
    if work.gpus > 1 and (work.multi_gpu != "layer" or flags.copy_gpus or work.container_gpus):
        gpus = _pooled_gpus(work)
        # An engine leaves idle the GPUs that it is not told to use.
        if flags.copy_gpus and work.multi_gpu == "layer" and not work.gpu_memory_needed:
            tensor, stages, _ = footprint.layout(work)
            gpus = min(gpus, tensor * stages)
        memory = np.minimum(memory, cards.card_memory * gpus)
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
