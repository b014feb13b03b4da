"""The work itself: by its tokens, or the container's whole time by a `duration` or by past runs."""

from functools import lru_cache

import numpy as np

from firstdone.estimate.arrays import Floats, known_median
from firstdone.estimate.hardware.allotment import Allotment
from firstdone.estimate.hardware.chip import PRE_VOLTA_SHADER_COST, VOLTA, Chip, describe_chip
from firstdone.estimate.seconds import ALL_ROWS, Source, Term
from firstdone.estimate.speed.prediction import with_typical_compute
from firstdone.estimate.speed.rates import (
    chip_rate,
    declared_decode,
    declared_slowness,
    predicted_rates,
    prefill_rate,
    token_rate,
)
from firstdone.estimate.terms.inputs import Inputs
from firstdone.formats.work import Durations
from firstdone.models.names import gpu_words

# Stored lengths are seconds on this card, so it must never change.
REFERENCE = describe_chip(kind="cuda", name="A100-SXM4-80GB")

# The parts of a job's time on that card that go on memory traffic and on arithmetic. The host holds back the
# rest, which no GPU shortens.
MEMORY_PART = 0.416
ARITHMETIC_PART = 0.467


def seconds(inputs: Inputs) -> Term | None:
    if inputs.past:
        return inputs.past.seconds.at(inputs.rows)
    return stated(inputs).at(inputs.rows) if inputs.work.duration else None


def slowness(inputs: Inputs) -> Term:
    """How every node compares for work of which only the whole time is known."""
    if not _goes_by_tokens(inputs):
        return pace_on(inputs.cards)
    rate = token_rate(inputs.work, inputs.cards, ALL_ROWS)
    return Term(rate.seconds, np.where(rate.source == Source.GUESSED, rate.source, np.int8(Source.PREDICTED)))


def _goes_by_tokens(inputs: Inputs) -> bool:
    """Its engine, or a speed that nodes declare, says more than the rule for any job does."""
    work = inputs.work
    return not work.trains and bool(work.engine or declared_decode(work, inputs.cards))


def stated(inputs: Inputs) -> Term:
    """On every node. A GPU that is not named is scaled from the named one that is nearest to it in speed."""
    durations = inputs.work.duration
    times = np.array([time for _, time in durations])
    matches = inputs.cards.by_name(lambda name: _match(durations, name))
    named = ~np.isnan(matches)
    declared = Term(
        times[np.nan_to_num(matches).astype(np.intp)], np.full(len(named), Source.DECLARED, np.int8)
    )
    if named.all():
        return declared
    rates, sources = slowness(inputs)
    anchors = _anchors(inputs, matches, np.where(sources == Source.PREDICTED, rates, np.nan))
    if np.isnan(anchors).all():
        scaled, sources = np.full(len(named), times.max()), np.full(len(named), Source.GUESSED, np.int8)
    else:
        nearest = np.nanargmin(np.abs(np.log(rates[:, None] / anchors)), axis=1)
        scaled = times[nearest] * rates / anchors[nearest]
    return Term(np.where(named, declared.seconds, scaled), np.where(named, declared.source, sources))


def _anchors(inputs: Inputs, matches: Floats, rates: Floats) -> Floats:
    """The rate of each GPU that the pod names: as in the fleet, or else by the catalogue. NaN if unknown."""
    work, cards = inputs.work, inputs.cards
    anchors = np.array([known_median(rates[matches == index]) for index in range(len(work.duration))])
    if not np.isnan(anchors).any():
        return anchors
    chips = Chip(*np.array([describe_chip(kind="cuda", name=gpu) for gpu, _ in work.duration]).T)
    if not _goes_by_tokens(inputs):
        return np.where(np.isnan(anchors), chip_pace(chips), anchors)
    # Declared speeds may be on another scale than predicted ones.
    scale = np.nan_to_num(known_median((rates / predicted_rates(work, cards)[1])[cards.has_chip]), nan=1)
    return np.where(np.isnan(anchors), chip_rate(work, chips) * scale, anchors)


@lru_cache(maxsize=1024)
def _match(durations: Durations, name: str) -> float:
    """The index of the longest key that matches whole words of the name, or NaN. An empty key matches any."""
    words = gpu_words(name)
    # `rtx4090` and `RTX 4090` are one card.
    joined = {"".join(words[first:last]) for last in range(len(words) + 1) for first in range(last)}
    found = [
        (len(key), index)
        for index, (key, _) in enumerate(durations)
        if joined >= set(key.split()) or key.replace(" ", "") in joined
    ]
    return max(found)[1] if found else np.nan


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


def prefill(inputs: Inputs) -> Term | None:
    work, rows, learned = inputs.work, inputs.rows, inputs.learned
    if not work.prompt_tokens:
        return None
    rate = learned.prompt_token.at(rows) if learned else prefill_rate(work, inputs.cards, rows)
    return rate.times(work.prompt_tokens)


def decode(inputs: Inputs) -> Term | None:
    return None if inputs.work.trains else _on_tokens(inputs)


def train(inputs: Inputs) -> Term | None:
    return _on_tokens(inputs) if inputs.work.trains else None


def _on_tokens(inputs: Inputs) -> Term | None:
    work, rows, learned = inputs.work, inputs.rows, inputs.learned
    if not inputs.tokens:
        return None
    return (learned.token.at(rows) if learned else token_rate(work, inputs.cards, rows)).times(inputs.tokens)
