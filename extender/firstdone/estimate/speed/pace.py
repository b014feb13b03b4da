"""How nodes compare for a job of which only the whole time is known, or nothing at all."""

import numpy as np

from firstdone.estimate.arrays import Floats, known_median
from firstdone.estimate.hardware.allotment import Allotment
from firstdone.estimate.hardware.chip import PRE_VOLTA_SHADER_COST, VOLTA, Chip, describe_chip
from firstdone.estimate.seconds import ALL_ROWS, Source, Term
from firstdone.estimate.speed.prediction import with_typical_compute
from firstdone.estimate.speed.rates import declared_slowness

# Stored lengths are seconds on this card, so it must never change.
REFERENCE = describe_chip(kind="cuda", name="A100-SXM4-80GB")

# The parts of a job's time on that card that go on memory traffic and on arithmetic. The host holds back the
# rest, which no GPU shortens.
MEMORY_PART = 0.416
ARITHMETIC_PART = 0.467


def pace_on(cards: Allotment) -> Term:
    """Seconds on each node for one on the reference card. A node with no figures gets the median."""
    return cards.kept("pace", lambda: _pace(cards))


def _pace(cards: Allotment) -> Term:
    ratio = chip_pace(cards.chips(ALL_ROWS), cards.share.bandwidth, cards.share.compute)
    ratio = np.where(cards.has_chip, ratio, ratio * declared_slowness(cards))
    known = ~np.isnan(ratio)
    return Term(
        np.where(known, ratio, np.nan_to_num(known_median(ratio), nan=1)),
        np.where(known, np.int8(Source.PREDICTED), np.int8(Source.GUESSED)),
    )


def chip_pace(chips: Chip[Floats], bandwidth: Floats | float = 1, compute: Floats | float = 1) -> Floats:
    """`bandwidth` and `compute` are the job's shares of the card."""
    gpus = with_typical_compute(chips)
    # A job may run on the tensor cores or on the shaders, so its rate is taken halfway between, by ratio.
    tensor_ratio = gpus.shader_cost / np.where(gpus.capability < VOLTA, PRE_VOLTA_SHADER_COST, 1)
    arithmetic: Floats = REFERENCE.flops / gpus.flops * np.sqrt(tensor_ratio / REFERENCE.shader_cost)
    memory = REFERENCE.bandwidth / gpus.bandwidth
    host = 1 - MEMORY_PART - ARITHMETIC_PART
    return MEMORY_PART * memory / bandwidth + ARITHMETIC_PART * arithmetic / compute + host
