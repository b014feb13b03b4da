"""Where a model's bytes are while it runs: its weights on the GPUs and in host memory, and its cache.

Fit and speed both read this. Each figure is for the whole model, over all the pods that share it.
"""

from firstdone.estimate.speed.engines import engine_named
from firstdone.models.model_names import FULL_BITS, Parameters, is_quantised, named_parameters
from firstdone.workload.workload import Workload

# A count in a name is believed only if, with the size, it implies between 2 and 36 bits a weight.
PLAUSIBLE_BYTES_PER_PARAMETER = (0.25, 4.5)
# No model is sparser than this, and a smaller share would round to reading nothing.
SMALLEST_ACTIVE_SHARE = 1e-3
# With no shape known, a model is taken to be built as Llama 3 is: at 8 billion active parameters, 32 layers
# and 128 KiB of cache a token; at 70 billion, 80 layers and 320 KiB.
LLAMA_PARAMETERS, LLAMA_LAYERS, LLAMA_CACHE_BYTES, GROWTH = 8e9, 32, 2**17, 0.42
# A number of layers this near to a guessed one is more likely all of them.
NEARLY_ALL_LAYERS = 0.85
# People ask for this many, or more, to mean all.
SURELY_ALL_LAYERS = 99
# In a sparse model, nearly all the weights are the experts'.
EXPERTS_SHARE = 0.93


def active_share(work: Workload) -> float:
    share = work.active_size / work.model_size if work.active_size and work.model_size else 1.0
    return min(max(share, SMALLEST_ACTIVE_SHARE), 1.0)


def active_parameters(work: Workload, usual_bytes_per_parameter: float) -> float:
    """A size alone does not say whether it holds many small weights or few large ones; a name often does."""
    named = _plausible_parameters(work)
    return (named.total if named else (work.model_size or 0) / usual_bytes_per_parameter) * active_share(work)


def loaded_bytes(work: Workload, usual_bits: float | None = None) -> float:
    """The weights, once the engine has converted them to the precision it was told, or else the usual."""
    size, bits = work.model_size or 0, work.flags.loaded_bits or usual_bits
    if not bits or (work.model and is_quantised(work.model)):
        return size
    named = _plausible_parameters(work)
    stored = 8 * size / named.total if named else FULL_BITS
    if stored < 0.75 * FULL_BITS:
        return size
    return size * bits / (2 * FULL_BITS if stored > 1.5 * FULL_BITS else FULL_BITS)


def host_share(work: Workload) -> float:
    """The share of the weights that stays in host memory."""
    flags, loaded = work.flags, loaded_bytes(work) / work.model_pods
    if not work.gpus or not loaded or work.trains:
        return 0.0
    share = (flags.offloaded_bytes or 0) * work.gpus / loaded
    if flags.gpu_layers is not None or flags.host_expert_layers:
        share += _layers_share(work)
    # A size that only a name gave may as well be wrong as be offloaded.
    if not share and work.gpu_memory_needed and not work.model_size_guessed:
        share = 1 - work.gpu_memory_needed / loaded
    return min(max(share, 0.0), 1.0)


def host_share_is_sure(work: Workload) -> bool:
    """False if its flags may leave more in host memory than `host_share` says."""
    flags, shape = work.flags, work.model_shape
    by_layer = flags.gpu_layers is not None and flags.gpu_layers < SURELY_ALL_LAYERS
    return not (flags.spills or flags.host_expert_layers or (by_layer and not (shape and shape.layers)))


def cache_bytes(work: Workload, tokens: int) -> float:
    """For one request of that many tokens."""
    shape = work.model_shape
    if shape and knows_cache(work):
        windowed = (shape.window_cache_bytes or 0) * min(tokens, shape.window or tokens)
        full = (shape.cache_bytes or 0) * tokens + windowed
    else:
        full = LLAMA_CACHE_BYTES * _relative_depth(work) * tokens
    return full * (work.flags.cache_bits or FULL_BITS) / FULL_BITS


def knows_cache(work: Workload) -> bool:
    return bool((shape := work.model_shape) and (shape.cache_bytes or shape.window_cache_bytes))


def tensor_gpus(work: Workload) -> int:
    """Those that share each layer, in this pod and in the others of its model."""
    return work.flags.tensor_gpus or work.gpus * work.model_pods


def _layers_share(work: Workload) -> float:
    flags, known = work.flags, work.model_shape and work.model_shape.layers
    layers = known or LLAMA_LAYERS * _relative_depth(work)
    on_gpu = 1.0
    if flags.gpu_layers is not None:
        all_from = known or min(layers * NEARLY_ALL_LAYERS, SURELY_ALL_LAYERS)
        on_gpu = 1.0 if flags.gpu_layers >= all_from else flags.gpu_layers / layers
    experts = EXPERTS_SHARE * min((flags.host_expert_layers or 0) / layers, 1)
    return max(1 - on_gpu, experts)


def _relative_depth(work: Workload) -> float:
    parameters = active_parameters(work, engine_named(work.engine).bytes_per_parameter)
    return float(((parameters or LLAMA_PARAMETERS) / LLAMA_PARAMETERS) ** GROWTH)


def _plausible_parameters(work: Workload) -> Parameters | None:
    named, (fewest, most) = work.model and named_parameters(work.model), PLAUSIBLE_BYTES_PER_PARAMETER
    return named if named and named.total * fewest <= (work.model_size or 0) <= named.total * most else None
