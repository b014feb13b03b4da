"""Seconds to train on a token. tests.bench.fit gives the constants that are not counts."""

import numpy as np

from firstdone.estimate import footprint
from firstdone.estimate.arrays import Floats
from firstdone.estimate.hardware.chip import TYPICAL_CHIP, Chip, or_shared_memory
from firstdone.estimate.speed import prediction
from firstdone.estimate.speed.prediction import ATTENTION_OPERATIONS, FORWARD_OPERATIONS, matmul_share
from firstdone.workload.workload import Workload

# The backward pass is twice the forward one. LoRA leaves out the weights' gradients, and adds its adapters.
PASSES, LORA_PASSES = 3, 2.49
_ADAPTERS = ("lora", "qlora")
# Unpacking 4-bit weights for each pass.
QLORA_COST = 1.19
# The share of the sustained matrix rate that a trainer reaches, and the part of that work that FP8 shortens.
MATMUL_SHARE = 0.804
NARROWED = 0.803
# Bytes to and from memory in one pass, for each number that stands for a token in a layer.
ACTIVATION_BYTES = 72.4

BYTES_PER_PARAMETER = 2
USUAL_SEQUENCE = 2048
# The tokens of one GPU's step on an RTX 3090, where that is not known; a batch grows with the memory. They
# make two such cards gain from NVLink what "When is NVLink Worth It?" measured: nearly 3, and under 3%.
SHARDED_STEP, COPIED_STEP = 1810, 6900


def train_seconds(work: Workload, chips: Chip[Floats]) -> Floats:
    """Seconds for each token that the whole pod trains on, or its whole gang."""
    gpus = prediction.with_typical_compute(chips)
    seconds, width = _one_gpus_seconds(work, gpus), (work.container_gpus or work.gpus) * work.gang_pods
    if work.multi_gpu == "layer" and work.gang_pods == 1:
        seconds *= prediction.PIPELINE_SERIAL_SHARE + (1 - prediction.PIPELINE_SERIAL_SHARE) / max(width, 1)
    elif width > 1:
        exchange = _bytes_sent(work, gpus, width) / or_shared_memory(gpus.peer_bandwidth, gpus.link_speed)
        seconds = prediction.overlapped(seconds, exchange) / width
    if (on_cpu := chips.cpu == 1).any():
        return np.where(on_cpu, PASSES * prediction.cpu_forward_seconds(work, chips), seconds)
    return seconds


def _one_gpus_seconds(work: Workload, gpus: Chip[Floats]) -> Floats:
    # Recomputation runs the forward pass again.
    passes = PASSES + work.recompute
    on_weights = (LORA_PASSES if work.method in _ADAPTERS else PASSES) + work.recompute
    parameters = footprint.active_parameters(work, BYTES_PER_PARAMETER) * prediction.experts_cost(work)
    activations = footprint.activations(work)
    operations = on_weights * FORWARD_OPERATIONS * parameters * matmul_share(work, gpus, narrowed=NARROWED)
    operations += passes * ATTENTION_OPERATIONS * activations * (work.context_tokens or USUAL_SEQUENCE)
    seconds = (
        operations / MATMUL_SHARE / gpus.flops + passes * ACTIVATION_BYTES * activations / gpus.bandwidth
    )
    return seconds * QLORA_COST if work.method == "qlora" else seconds


def _bytes_sent(work: Workload, gpus: Chip[Floats], width: int) -> Floats | float:
    """By one GPU, for one GPU's worth of work on a token. A ring passes on all but its own part."""
    if work.multi_gpu == "tensor":
        return 2 * prediction.RING_BYTES * footprint.activations(work) * (width - 1)
    weights, is_sharded = footprint.loaded_bytes(work), work.multi_gpu == "fsdp"
    gradients = 0 if work.method in _ADAPTERS else weights
    # FSDP gathers the weights for each of two passes and scatters the gradients. DDP all-reduces them.
    each_step = 2 * weights + gradients if is_sharded else 2 * gradients
    memory = np.nan_to_num(gpus.memory / TYPICAL_CHIP.memory, nan=1)
    step = work.step_tokens or (SHARDED_STEP if is_sharded else COPIED_STEP) * memory
    return each_step * (1 - 1 / width) / step
