"""Where a model's bytes are while it runs: its weights on the GPUs and in host memory, and its cache.

Fit and speed both read this. Each figure is for the whole model, over all the pods that share it.
"""

import math
from typing import NamedTuple

import numpy as np

from firstdone.estimate.arrays import Floats
from firstdone.estimate.speed.engines import engine_named
from firstdone.formats.work import Precision
from firstdone.models.model_names import (
    FULL_BITS,
    Parameters,
    is_quantised,
    named_parameters,
    named_precision,
)
from firstdone.workload.workload import Workload

# A count in a name is believed only if, with the size, it implies between 2 and 36 bits a weight.
PLAUSIBLE_BYTES_PER_PARAMETER = (0.25, 4.5)
# No model is sparser than this, and a smaller share would round to reading nothing.
SMALLEST_ACTIVE_SHARE = 1e-3
# With no shape known, a model is taken to be built as Llama 3: 128 KiB of cache a token at 8 billion active
# parameters, and 320 KiB at 70 billion.
LLAMA_PARAMETERS, LLAMA_CACHE_BYTES, GROWTH = 8e9, 2**17, 0.42
# Models grow wider faster than deeper: 24 layers up to 3 billion parameters, 32 at 7 and 80 at 70.
FEWEST_LAYERS, LAYERS_AT_7B, DEPTH_EXPONENT = 24, 32, 0.37
# A layer has this many times the square of the hidden size in active parameters.
LAYER_SQUARES = 13

# In public llama.cpp runs, no model with weights over this share of memory loaded.
WEIGHTS_SHARE = 0.93
NARROW_BITS = {"fp8": 8, "fp4": 4}
# NF4 with its scales, and the embeddings that are left in 16 bits.
QLORA_BITS = 4.5

# A number of layers this near to a guessed one is more likely all of them.
NEARLY_ALL_LAYERS = 0.85
# People ask for this many, or more, to mean all.
SURELY_ALL_LAYERS = 99
# In a sparse model, nearly all the weights are the experts'. In a dense one, most are feed-forward.
EXPERTS_SHARE, FEED_FORWARD_SHARE = 0.93, 0.78


class Layout(NamedTuple):
    """How a model that generates is spread over its GPUs, in this pod and in the others of its model."""

    # The GPUs that share each layer, the groups of them that the layers are divided among, and the copies.
    tensor: int
    stages: int
    copies: int


def layout(work: Workload) -> Layout:
    flags, gpus = work.flags, work.container_gpus or work.gpus
    tensor = flags.tensor_gpus or (max(gpus, 1) * work.model_pods if work.multi_gpu == "tensor" else 1)
    stages = max((flags.copy_gpus or gpus) // tensor, 1)
    if flags.copies and engine_named(work.engine).shares_experts and active_share(work) < 1:
        # There is one set of experts, however many copies of the rest.
        return Layout(tensor * flags.copies, stages, 1)
    return Layout(tensor, stages, flags.copies or 1)


def active_share(work: Workload) -> float:
    share = work.active_size / work.model_size if work.active_size and work.model_size else 1.0
    return min(max(share, SMALLEST_ACTIVE_SHARE), 1.0)


def active_parameters(work: Workload, usual_bytes_per_parameter: float) -> float:
    """A size alone does not say whether it holds many small weights or few large ones; a name often does."""
    named = _plausible_parameters(work)
    return (named.total if named else (work.model_size or 0) / usual_bytes_per_parameter) * active_share(work)


def layers_of(work: Workload) -> float:
    if work.model_shape and work.model_shape.layers:
        return work.model_shape.layers
    # A sparse model is deeper than a dense one of its active size, and not as deep as one of its whole size.
    parameters = _parameters(work) / math.sqrt(active_share(work))
    return float(max(LAYERS_AT_7B * (parameters / 7e9) ** DEPTH_EXPONENT, FEWEST_LAYERS))


def activations(work: Workload) -> float:
    """The layers times the hidden size: the numbers that stand for one token on its way through."""
    return math.sqrt(_parameters(work) * layers_of(work) / LAYER_SQUARES)


def loaded_bytes(work: Workload, usual_bits: float | None = None) -> float:
    """The weights, once the engine has converted them to the precision it was told, or else the usual."""
    size, bits = work.model_size or 0, work.flags.loaded_bits or usual_bits
    bits = QLORA_BITS if work.trains and work.method == "qlora" else bits
    if not bits or (work.model and is_quantised(work.model)):
        return size
    named = _plausible_parameters(work)
    stored = 8 * size / named.total if named else FULL_BITS
    if stored < 0.75 * FULL_BITS:
        return size
    if work.flags.spares_experts and active_share(work) < 1:
        bits += (FULL_BITS - bits) * EXPERTS_SHARE
    return size * bits / (2 * FULL_BITS if stored > 1.5 * FULL_BITS else FULL_BITS)


def precision_of(work: Workload) -> Precision | None:
    told = work.precision or work.flags.precision
    if told in NARROW_BITS or work.trains or not work.model:
        return told
    return named_precision(work.model) or told


def host_share(work: Workload) -> float:
    """The share of the weights that stays in host memory."""
    flags, loaded = work.flags, loaded_bytes(work) / work.model_pods
    if not work.gpus or not loaded or work.trains:
        return 0.0
    share = (flags.offloaded_bytes or 0) * work.gpus / loaded
    if flags.gpu_layers is not None or flags.host_expert_layers or flags.host_ffn_layers:
        share += _layers_share(work)
    # A size that only a name gave may as well be wrong as be offloaded.
    if not share and work.gpu_memory_needed and not work.model_size_guessed:
        share = 1 - work.gpu_memory_needed / loaded
    return min(max(share, 0.0), 1.0)


def spills(work: Workload) -> bool:
    """Whether its engine leaves in host memory whatever does not fit."""
    return engine_named(work.engine).spills and work.flags.gpu_layers is None and not work.trains


def host_share_on(work: Workload, card_memory: Floats) -> Floats | float:
    """`host_share`, with what is spilt on each node. Nothing is, where the memory is not known."""
    told = host_share(work)
    if not (spills(work) and work.gpus) or work.gpu_memory_needed:
        return told
    tensor, stages, _ = layout(work)
    room = card_memory * (tensor * stages * WEIGHTS_SHARE) - cache_bytes(work, work.flags.context or 0)
    share: Floats = np.minimum(np.fmax(1 - room / (loaded_bytes(work) / work.model_pods), told), 1)
    return share


def host_share_is_sure(work: Workload) -> bool:
    """False if it may leave less on the GPUs than `host_share` and `loaded_bytes` say."""
    flags, shape = work.flags, work.model_shape
    by_layer = flags.gpu_layers is not None and flags.gpu_layers < SURELY_ALL_LAYERS
    by_part = flags.host_expert_layers or flags.host_ffn_layers
    # A trainer's recipe, in a file, may quantise or offload.
    is_settled = work.method in ("full", "qlora") or (work.method and work.stated("method"))
    is_unread = flags.spills or spills(work) or (work.trains and flags.partial and not is_settled)
    return not (is_unread or by_part or (by_layer and not (shape and shape.layers)))


def cache_bytes(work: Workload, tokens: float) -> float:
    """For one request of that many tokens."""
    shape = work.model_shape
    if shape and knows_cache(work):
        windowed = (shape.window_cache_bytes or 0) * min(tokens, shape.window or tokens)
        full = (shape.cache_bytes or 0) * tokens + windowed
    else:
        full = LLAMA_CACHE_BYTES * float((_parameters(work) / LLAMA_PARAMETERS) ** GROWTH) * tokens
    return full * (work.flags.cache_bits or FULL_BITS) / FULL_BITS


def cache_repeats(work: Workload) -> float:
    """With more GPUs to a layer than heads, each head's cache is kept several times."""
    heads = work.model_shape and work.model_shape.cache_heads
    return max((work.flags.tensor_gpus or layout(work).tensor) / heads, 1) if heads else 1


def knows_cache(work: Workload) -> bool:
    return bool((shape := work.model_shape) and (shape.cache_bytes or shape.window_cache_bytes))


def _layers_share(work: Workload) -> float:
    flags, known = work.flags, work.model_shape and work.model_shape.layers
    layers = layers_of(work)
    on_gpu = 1.0
    if flags.gpu_layers is not None:
        all_from = known or min(layers * NEARLY_ALL_LAYERS, SURELY_ALL_LAYERS)
        on_gpu = 1.0 if flags.gpu_layers >= all_from else flags.gpu_layers / layers
    experts = EXPERTS_SHARE * min((flags.host_expert_layers or 0) / layers, 1)
    return max(1 - on_gpu, experts, FEED_FORWARD_SHARE * min((flags.host_ffn_layers or 0) / layers, 1))


def _parameters(work: Workload) -> float:
    usual = FULL_BITS / 8 if work.trains else engine_named(work.engine).bytes_per_parameter
    return active_parameters(work, usual) or LLAMA_PARAMETERS


def _plausible_parameters(work: Workload) -> Parameters | None:
    named, (fewest, most) = work.model and named_parameters(work.model), PLAUSIBLE_BYTES_PER_PARAMETER
    return named if named and named.total * fewest <= (work.model_size or 0) <= named.total * most else None
