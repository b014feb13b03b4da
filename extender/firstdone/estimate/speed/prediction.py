"""Seconds to read or to generate a token, for a model that has never run on the device.

docs/estimating.md explains the model, and tests.bench.fit gives its constants.
"""

from math import isnan, log2

import numpy as np

from firstdone.estimate import footprint
from firstdone.estimate.arrays import Floats
from firstdone.estimate.footprint import WEIGHTS_SHARE, active_parameters, active_share, layout
from firstdone.estimate.hardware.chip import TYPICAL_CHIP, Chip, or_shared_memory
from firstdone.estimate.speed.engines import engine_named
from firstdone.models.model_names import FULL_BITS
from firstdone.workload.workload import Workload

# The share of the data sheet's bandwidth at which a GPU reads weights.
READ_SHARE = 0.964
# The shares of a CPU's bandwidth and matrix rate that small models reached under Transformers, on one core.
CPU_READ_SHARE = 0.5
CPU_MATMUL_SHARE = 0.9
# Stand-ins for an unknown matrix rate, in operations for each byte of bandwidth.
GPU_FLOPS_PER_BYTE = TYPICAL_CHIP.flops / TYPICAL_CHIP.bandwidth
CPU_FLOPS_PER_BYTE = 8.0

# A token meets each parameter in one multiplication and one addition.
FORWARD_OPERATIONS = 2
# It meets the key and the value of each token before it in the same way, and those are half of a sequence.
ATTENTION_OPERATIONS = 2
# The part of an engine's arithmetic that FP8 or FP4 shortens.
NARROWED = 0.703
# Experts are many small matrices, among which tokens must be sorted: they take this many times as long.
EXPERTS_COST = 2.36

# Under tensor parallel a layer has two all-reduces. Each waits this long for every doubling of the GPUs…
ALL_REDUCE_SECONDS = 13.6e-6
# …and sends two bytes of each number twice around the ring, of which this part overlaps no arithmetic.
RING_BYTES = 8
EXPOSED_EXCHANGE = 0.559

# That of each further request in a batch, if none is stated.
USUAL_CONTEXT = 1000
# A layer split overlaps only part of a prompt's batches; the rest stays serial, for a gain of 1.2 to 1.4.
PIPELINE_SERIAL_SHARE = 0.65


def decode_seconds(work: Workload, chips: Chip[Floats]) -> Floats:
    """Seconds for each token that the whole pod generates."""
    engine, gpus, layers = engine_named(work.engine), with_typical_compute(chips), footprint.layers_of(work)
    tensor, copies, requests = layout(work).tensor, _busy_copies(work), requests_at_once(work, chips)
    # A pipeline keeps its stages busy with a smaller batch for each.
    batch = np.maximum(requests / _busy_stages(work), 1) if work.concurrency > 1 else 1.0
    weights = weights_read(work, batch) * (1 - footprint.host_share_on(work, chips.memory))
    cache = _request_cache(work) * (batch if any(request_tokens(work)) else batch - 1)
    read = weights + cache
    unpacking = zip(engine.decode, engine.attention, strict=True)
    on_tensors, on_shaders, _ = (weights * each + cache * for_cache for each, for_cache in unpacking)
    step = _seconds(gpus, on_tensors, on_shaders, read / READ_SHARE)
    doublings = log2(tensor)
    if tensor > 1:
        step = step / tensor + _exchange_seconds(work, gpus)
    if work.concurrency > 1:
        # The first request's arithmetic is in the engine's decode cost.
        step += (batch - 1) * _forward_seconds(work, gpus)
    step += layers * (engine.layer_seconds + 2 * ALL_REDUCE_SECONDS * doublings)
    if work.flags.eager:
        step = overlapped(step, layers * engine.eager_layer_seconds)
    step += engine.step_seconds + requests * engine.token_seconds
    if (on_cpu := chips.cpu == 1).any():
        cpu_step = read / CPU_READ_SHARE / chips.bandwidth + layers * engine.cpu_layer_seconds
        step = np.where(on_cpu, cpu_step + (batch - 1) * cpu_forward_seconds(work, chips), step)
    return step / (requests * copies) if work.concurrency > 1 else step


def prefill_seconds(work: Workload, chips: Chip[Floats]) -> Floats:
    """Seconds for each token of prompt that the whole pod reads."""
    gpus, (tensor, stages, _) = with_typical_compute(chips), layout(work)
    seconds = _forward_seconds(work, gpus)
    if prompt := request_tokens(work)[0]:
        seconds += ATTENTION_OPERATIONS * footprint.activations(work) * prompt / tensor / gpus.flops
    split = min(PIPELINE_SERIAL_SHARE + (1 - PIPELINE_SERIAL_SHARE) / stages, 1 / _busy_stages(work))
    seconds *= split / _busy_copies(work)
    if (on_cpu := chips.cpu == 1).any():
        return np.where(on_cpu, cpu_forward_seconds(work, chips), seconds)
    return seconds


def requests_at_once(work: Workload, chips: Chip[Floats]) -> Floats | float:
    """In one copy of the model: those that it is sent, or as many as its cache has room for."""
    if work.concurrency == 1:
        return 1.0
    engine, (tensor, stages, _) = engine_named(work.engine), layout(work)
    # An engine's own limit is for each copy.
    sent = work.concurrency / (_busy_copies(work) if work.stated("concurrency") else 1)
    if footprint.spills(work):
        return sent
    share = min(work.flags.memory_share or engine.memory_share, WEIGHTS_SHARE)
    gpus = max(tensor * stages, work.gpus * work.model_pods if work.model_pods > 1 else 1)
    room = chips.memory * (gpus * share) - footprint.loaded_bytes(work) * (1 - footprint.host_share(work))
    # Where even the weights seem not to fit, the room is not known.
    return np.where(room > 0, np.clip(room / _request_cache(work), 1, sent), sent)


def weights_read(work: Workload, batch: Floats | float) -> Floats | float:
    """In one decode step. Each request picks its own experts, so that a large batch reads them all."""
    size, share = footprint.loaded_bytes(work), active_share(work)
    return size if share == 1 else size * (1 - (1 - share) ** batch)


def with_typical_compute(chips: Chip[Floats]) -> Chip[Floats]:
    """Where only the bandwidth is known, the rest is in a typical card's proportion to it."""
    if not isnan(chips.flops @ chips.shader_cost):  # One pass over both columns, for the usual case.
        return chips
    return chips._replace(
        flops=np.where(np.isnan(chips.flops), chips.bandwidth * GPU_FLOPS_PER_BYTE, chips.flops),
        shader_cost=np.where(np.isnan(chips.shader_cost), TYPICAL_CHIP.shader_cost, chips.shader_cost),
    )


def cpu_forward_seconds(work: Workload, chips: Chip[Floats]) -> Floats:
    parameters = active_parameters(work, engine_named(work.engine).cpu_bytes_per_parameter)
    flops = np.where(np.isnan(chips.flops), chips.bandwidth * CPU_FLOPS_PER_BYTE, chips.flops)
    return FORWARD_OPERATIONS * parameters / CPU_MATMUL_SHARE / flops


def matmul_share(work: Workload, chips: Chip[Floats], *, narrowed: float) -> Floats | float:
    """The time of its arithmetic, over that at 16 bits. Only the `narrowed` part is done in fewer bits."""
    if not (bits := footprint.NARROW_BITS.get(footprint.precision_of(work) or "")):
        return 1.0
    return np.where(chips.narrowest_bits <= bits, 1 - narrowed * (1 - bits / FULL_BITS), 1.0)


def overlapped(seconds: Floats, other: Floats | float) -> Floats:
    """Two things done at once take the longer of their times, and more if those are close."""
    stretch: Floats = np.sqrt(np.sqrt(1 + np.square(np.square(other / seconds))))
    return seconds * stretch


def experts_cost(work: Workload) -> float:
    return EXPERTS_COST if active_share(work) < 1 else 1.0


def _forward_seconds(work: Workload, gpus: Chip[Floats]) -> Floats:
    """For one token among many to go through all the layers, attention apart."""
    engine, tensor = engine_named(work.engine), layout(work).tensor
    parameters = active_parameters(work, engine.bytes_per_parameter) * experts_cost(work) / tensor
    seconds = _seconds(gpus, *engine.prefill) * (parameters * matmul_share(work, gpus, narrowed=NARROWED))
    return seconds + _exchange_seconds(work, gpus) if tensor > 1 else seconds


def _exchange_seconds(work: Workload, gpus: Chip[Floats]) -> Floats:
    """For one token, under tensor parallel."""
    sent = RING_BYTES * footprint.activations(work) * (1 - 1 / layout(work).tensor)
    return EXPOSED_EXCHANGE * sent / or_shared_memory(gpus.peer_bandwidth, gpus.link_speed)


def _busy_copies(work: Workload) -> int:
    return min(layout(work).copies, work.concurrency)


def _busy_stages(work: Workload) -> int:
    """Only an engine that is told of a pipeline overlaps requests in it."""
    return min(layout(work).stages, work.concurrency) if work.flags.copy_gpus else 1


def request_tokens(work: Workload) -> tuple[float, float]:
    """Those of one request's prompt and of its answer, or zeros. An engine's limit says nothing of them."""
    context = (work.stated("context-tokens") and work.context_tokens) or 0
    # With no prompts stated, the whole context is there from the start.
    generated = work.tokens / (work.tokens + work.prompt_tokens) if work.tokens and work.prompt_tokens else 0
    return context * (1 - generated), context * generated


def _request_cache(work: Workload) -> float:
    """The bytes of one request, halfway through its answer, over all the GPUs."""
    prompt, answer = request_tokens(work)
    return footprint.cache_bytes(work, prompt + answer / 2 or USUAL_CONTEXT) * footprint.cache_repeats(work)


def _seconds(
    gpus: Chip[Floats], on_tensors: Floats | float, on_shaders: Floats | float, moved: Floats | float
) -> Floats:
    """For the parts of a `Cost`."""
    seconds = on_shaders * gpus.shader_cost
    seconds += on_tensors
    seconds /= gpus.flops
    seconds += moved / gpus.bandwidth
    return seconds
