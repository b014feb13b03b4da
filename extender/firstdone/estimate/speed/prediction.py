"""Seconds a token takes, for a model that has never run on the device. See docs/prediction.md."""

from math import isnan

import numpy as np

from firstdone.estimate.arrays import Floats
from firstdone.estimate.footprint import (
    active_parameters,
    active_share,
    cache_bytes,
    host_share,
    loaded_bytes,
    tensor_gpus,
)
from firstdone.estimate.hardware import interconnect
from firstdone.estimate.hardware.chip import TYPICAL_CHIP, Chip
from firstdone.estimate.speed.engines import Cost, engine_named
from firstdone.workload.workload import Workload

# The share of the data sheet's bandwidth at which a GPU reads weights. Fitted by tests.bench.fit.
READ_SHARE = 0.963
# The shares of a CPU's bandwidth and matrix rate that small models reached under Transformers, on one core.
CPU_READ_SHARE = 0.5
CPU_MATMUL_SHARE = 0.9
# Stand-ins for an unknown matrix rate, in operations for each byte of bandwidth.
GPU_FLOPS_PER_BYTE = TYPICAL_CHIP.flops / TYPICAL_CHIP.bandwidth
CPU_FLOPS_PER_BYTE = 8.0

# Models grow wider faster than deeper: about 24 layers at 1 GB, 32 at 14 GB and 80 at 140 GB.
LAYERS_AT_14_GB = 32
DEPTH_EXPONENT = 0.25
# Each further request in a batch reads its own cache. With no context stated that is, as at 1,000 tokens,
# about this share of the weights.
CACHE_SHARE = 0.01
# A layer split overlaps only part of a prompt's batches; the rest stays serial, for a gain of 1.2 to 1.4.
PIPELINE_SERIAL_SHARE = 0.65
# A token meets each parameter in one multiplication and one addition.
FORWARD_OPERATIONS = 2
# Training computes three times the forward pass, in 16 bits, at about half of the matrix rate.
TRAIN_PASSES = 3
TRAIN_MATMUL_SHARE = 0.5
TRAIN_BYTES_PER_PARAMETER = 2


def decode_seconds(work: Workload, chips: Chip[Floats]) -> Floats:
    """Seconds for each token that the whole pod generates."""
    engine = engine_named(work.engine)
    layers = LAYERS_AT_14_GB * (_size(work) / 14e9) ** DEPTH_EXPONENT
    # The first request's arithmetic is in the engine's decode cost. Each further one costs as in prefill.
    further = work.concurrency - 1
    weights = weights_read(work) * (1 - host_share(work))
    context = work.context_tokens if work.stated("context-tokens") else None
    cache = work.concurrency * cache_bytes(work, context) if context else 0
    read = weights + (cache or further * _size(work) * CACHE_SHARE)
    parameters = active_parameters(work, engine.bytes_per_parameter)

    gpus = with_typical_compute(chips)
    cost = Cost(
        *(
            weights * per_byte + further * parameters * per_parameter + cache * per_cached_byte
            for per_byte, per_parameter, per_cached_byte in zip(
                engine.decode, engine.prefill, engine.attention, strict=True
            )
        )
    )
    step = _seconds(cost._replace(bytes_moved=cost.bytes_moved + read / READ_SHARE), gpus)
    if work.multi_gpu == "tensor" and (width := tensor_gpus(work)) > 1:
        # Too small to overlap with anything, so the exchange adds to the step.
        exchange = (
            work.concurrency
            * FORWARD_OPERATIONS
            * parameters
            / gpus.flops
            * _exchange_ratio(work, gpus, width)
        )
        step = (step + exchange) / width + layers * interconnect.layer_latency(width)
    step += layers * engine.layer_seconds

    if (on_cpu := chips.cpu == 1).any():
        cpu_step = read / CPU_READ_SHARE / chips.bandwidth + layers * engine.cpu_layer_seconds
        step = np.where(on_cpu, cpu_step + further * _cpu_forward_seconds(work, chips), step)
    return step / work.concurrency if further else step


def prefill_seconds(work: Workload, chips: Chip[Floats]) -> Floats:
    """Seconds for each token of prompt that the whole pod reads."""
    engine = engine_named(work.engine)
    gpus = with_typical_compute(chips)
    parameters = active_parameters(work, engine.bytes_per_parameter)
    seconds = _seconds(engine.prefill, gpus) * (parameters * _split_factor(work, gpus))
    if (on_cpu := chips.cpu == 1).any():
        return np.where(on_cpu, _cpu_forward_seconds(work, chips), seconds)
    return seconds


def train_seconds(work: Workload, chips: Chip[Floats]) -> Floats:
    """Seconds for each token that the whole pod trains on."""
    gpus = with_typical_compute(chips)
    operations = TRAIN_PASSES * FORWARD_OPERATIONS * active_parameters(work, TRAIN_BYTES_PER_PARAMETER)
    seconds = operations / TRAIN_MATMUL_SHARE * _split_factor(work, gpus) / gpus.flops
    if (on_cpu := chips.cpu == 1).any():
        return np.where(on_cpu, TRAIN_PASSES * _cpu_forward_seconds(work, chips), seconds)
    return seconds


def weights_read(work: Workload) -> float:
    """In one decode step. Each request picks its own experts, so that a large batch reads them all."""
    return loaded_bytes(work) * (1 - (1 - active_share(work)) ** work.concurrency)


def _size(work: Workload) -> float:
    assert work.model_size is not None, "the caller substitutes a nominal size"
    return work.model_size


def with_typical_compute(chips: Chip[Floats]) -> Chip[Floats]:
    """Where only the bandwidth is known, the rest is in a typical card's proportion to it."""
    if not isnan(chips.flops @ chips.shader_cost):  # One pass over both columns, for the usual case.
        return chips
    return chips._replace(
        flops=np.where(np.isnan(chips.flops), chips.bandwidth * GPU_FLOPS_PER_BYTE, chips.flops),
        shader_cost=np.where(np.isnan(chips.shader_cost), TYPICAL_CHIP.shader_cost, chips.shader_cost),
    )


def _seconds(cost: Cost, gpus: Chip[Floats]) -> Floats:
    seconds = cost.shader_operations * gpus.shader_cost
    seconds += cost.tensor_operations
    seconds /= gpus.flops
    seconds += cost.bytes_moved / gpus.bandwidth
    return seconds


def _cpu_forward_seconds(work: Workload, chips: Chip[Floats]) -> Floats:
    parameters = active_parameters(work, engine_named(work.engine).cpu_bytes_per_parameter)
    flops = np.where(np.isnan(chips.flops), chips.bandwidth * CPU_FLOPS_PER_BYTE, chips.flops)
    return FORWARD_OPERATIONS * parameters / CPU_MATMUL_SHARE / flops


def _exchange_ratio(work: Workload, gpus: Chip[Floats], width: int) -> Floats:
    peer_bandwidth = interconnect.or_shared_memory(gpus.peer_bandwidth, gpus.link_speed)
    return interconnect.exchange_ratio(
        work.multi_gpu, gpus=width, flops=gpus.flops, peer_bandwidth=peer_bandwidth
    )


def _split_factor(work: Workload, gpus: Chip[Floats]) -> Floats | float:
    """The time that the pod's GPUs take over a batch of tokens, as a multiple of one GPU's."""
    # A pod that trains gives its own tokens, so the other pods' GPUs do not count.
    width = tensor_gpus(work) if work.multi_gpu == "tensor" and not work.trains else work.gpus
    if width <= 1:
        return 1.0
    if work.multi_gpu == "layer":
        return PIPELINE_SERIAL_SHARE + (1 - PIPELINE_SERIAL_SHARE) / width
    return interconnect.overlapped(_exchange_ratio(work, gpus, width)) / width
