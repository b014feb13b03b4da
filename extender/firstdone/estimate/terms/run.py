"""The container's whole time, by the pod's `duration` or by the past runs of its series."""

from functools import lru_cache

import numpy as np

from firstdone.estimate.arrays import Floats, known_median
from firstdone.estimate.hardware.chip import Chip, describe_chip
from firstdone.estimate.seconds import ALL_ROWS, Source, Term
from firstdone.estimate.speed.pace import chip_pace, pace_on
from firstdone.estimate.speed.rates import chip_rate, declares_speed, predicted_rates, token_rate
from firstdone.estimate.terms.inputs import Inputs
from firstdone.models.names import gpu_words
from firstdone.workload.workload import Durations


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
    return bool(work.engine and not work.trains) or declares_speed(work, inputs.cards)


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
