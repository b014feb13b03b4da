"""The precision of a pod's arithmetic: which cards have it, and what they gain by it."""

from typing import NamedTuple

import numpy as np

from firstdone.estimate.arrays import Floats
from firstdone.estimate.hardware.chip import Chip
from firstdone.estimate.speed.engines import engine_named
from firstdone.models.model_names import FULL_BITS, named_precision
from firstdone.workload.workload import Precision, Workload

_BITS = {"fp8": 8, "fp4": 4}


class Capability(NamedTuple):
    """NVIDIA's compute capability: that below which a pod fails, and that from which it should run."""

    certain: float = 0
    likely: float = 0


# An engine exits on a card without bfloat16, but keeps narrow weights in memory and computes in 16 bits.
_TO_GENERATE = {"bf16": Capability(8.0, 8.0), "fp8": Capability(7.5, 8.0), "fp4": Capability(7.5, 8.0)}
# A trainer may exit, or may fall back on a slow emulation.
_TO_TRAIN = {"bf16": 8.0, "fp8": 8.9, "fp4": 10.0}


def precision_of(work: Workload) -> Precision | None:
    told = work.precision or work.flags.precision
    if told in _BITS or work.trains or not work.model:
        return told
    return named_precision(work.model) or told


def capability_needed(work: Workload) -> Capability:
    if not work.gpus or not (precision := precision_of(work)):
        return Capability()
    if work.trains:
        least = _TO_TRAIN.get(precision, 0)
        return Capability(least if work.stated("precision") else 0, least)
    if engine_named(work.engine).computes_on_host:
        return Capability()
    # What only a name says refuses nothing.
    told = _TO_GENERATE.get(work.precision or work.flags.precision or "", Capability())
    return Capability(told.certain, _TO_GENERATE.get(precision, told).likely)


def matmul_share(work: Workload, chips: Chip[Floats], *, narrowed: float) -> Floats | float:
    """The time of its arithmetic, over that at 16 bits. Only the `narrowed` part is done in fewer bits."""
    if not (bits := _BITS.get(precision_of(work) or "")):
        return 1.0
    return np.where(chips.narrowest_bits <= bits, 1 - narrowed * (1 - bits / FULL_BITS), 1.0)
