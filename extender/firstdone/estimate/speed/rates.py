"""Seconds a token on each node: declared, else predicted and compared like with like."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from firstdone.estimate.arrays import Floats, known_median
from firstdone.estimate.footprint import host_share_on, layout, loaded_bytes
from firstdone.estimate.hardware.allotment import Allotment
from firstdone.estimate.hardware.chip import NETWORK_SPEED, TYPICAL_CHIP, Chip, or_shared_memory
from firstdone.estimate.seconds import ALL_ROWS, Rows, Source, Term, or_guessed
from firstdone.estimate.speed.engines import engine_named
from firstdone.estimate.speed.prediction import (
    CPU_READ_SHARE,
    decode_seconds,
    prefill_seconds,
    request_tokens,
    requests_at_once,
    weights_read,
)
from firstdone.estimate.speed.training import train_seconds
from firstdone.workload.workload import Workload

Predict = Callable[[Workload, Allotment, Rows], Floats]

# Stands in for a size that nobody gave: a mid-sized model, so that nodes still rank by bandwidth.
NOMINAL_SIZE = 8e9
# The factor carried from declared speeds is a median, which this many nodes settle.
CARRIED_FROM = 33
# For a node that no probe has measured: the data sheet's figure for two channels of DDR5.
HOST_BANDWIDTH = 90e9
# A prompt goes through in batches, and the weights cross the link once for each.
PROMPT_BATCH = 512


def _decode(work: Workload, cards: Allotment, rows: Rows) -> Floats:
    seconds = decode_seconds(work, _chips(work, cards, rows))
    if np.any(share := host_share_on(work, cards.card_memory[rows])):
        seconds = seconds + share * _host_seconds(work, cards, rows)
    return _among_models(work, seconds)


def _prefill(work: Workload, cards: Allotment, rows: Rows) -> Floats:
    seconds = prefill_seconds(work, _chips(work, cards, rows))
    if np.any(share := host_share_on(work, cards.card_memory[rows])):
        seconds = seconds + share * loaded_bytes(work) / _link_speed(work, cards, rows) / PROMPT_BATCH
    return _among_models(work, seconds)


def _train(work: Workload, cards: Allotment, rows: Rows) -> Floats:
    return train_seconds(work, _chips(work, cards, rows))


def _host_seconds(work: Workload, cards: Allotment, rows: Rows) -> Floats:
    """For each token, were all the weights in host memory. This has not been fitted to runs."""
    requests = requests_at_once(work, cards.chips(rows))
    if not engine_named(work.engine).computes_on_host:
        return loaded_bytes(work) / _link_speed(work, cards, rows) / requests
    measured = Chip(*cards.fleet.cpu.chips[:, : len(cards.fleet)]).bandwidth[rows]
    bandwidth: Floats = np.nan_to_num(measured, nan=HOST_BANDWIDTH) * CPU_READ_SHARE
    return weights_read(work, requests) / bandwidth / requests


def _link_speed(work: Workload, cards: Allotment, rows: Rows) -> Floats:
    """Under tensor parallel, each GPU fetches its own part over its own link."""
    return np.nan_to_num(cards.chips(rows).link_speed, nan=TYPICAL_CHIP.link_speed) * layout(work).tensor


def _among_models(work: Workload, seconds: Floats) -> Floats:
    """A gang's tokens are shared among its models, each of `model-pods` pods."""
    return seconds * (work.model_pods / work.gang_pods) if work.gang_pods > work.model_pods else seconds


def _chips(work: Workload, cards: Allotment, rows: Rows) -> Chip[Floats]:
    """Pods that one node cannot hold exchange no faster than the network lets them."""
    chips, pods = cards.chips(rows), work.gang_pods if work.trains else work.model_pods
    if pods == 1 or not work.gpus:
        return chips
    on_a_node = np.maximum(cards.fleet.trait("gpus")[rows] // work.gpus, 1) * work.gpus
    declared = cards.network_speed[rows]
    network = np.where(np.isnan(declared), NETWORK_SPEED * on_a_node, declared)
    within = or_shared_memory(chips.peer_bandwidth, chips.link_speed)
    across = np.where(on_a_node > 1, np.minimum(within, network), network)
    return chips._replace(peer_bandwidth=np.where(on_a_node < pods * work.gpus, across, within))


def token_rate(work: Workload, cards: Allotment, rows: Rows) -> Term:
    """For each token that the pod generates, or trains on."""
    if work.trains:
        return _rate(work, cards, rows, _train, None, cards.share.compute)
    return _rate(work, cards, rows, _decode, declared_decode(work, cards), cards.share.bandwidth)


def prefill_rate(work: Workload, cards: Allotment, rows: Rows) -> Term:
    declared = cards.declared(cards.fleet.prefill_speeds, work.model)
    return _rate(work, cards, rows, _prefill, declared, cards.share.compute)


def predicted_rates(work: Workload, cards: Allotment) -> tuple[Floats, Floats]:
    """Seconds for a token of prompt and for any other, by each node's hardware alone."""
    work = _sized(work)
    predict, share = (_train, cards.share.compute) if work.trains else (_decode, cards.share.bandwidth)
    return _prefill(work, cards, ALL_ROWS) / cards.share.compute, predict(work, cards, ALL_ROWS) / share


def batch_gain(work: Workload, cards: Allotment, rows: Rows) -> Floats:
    """How many times faster the pod's requests decode together than one by one."""
    work, chips = _sized(work), cards.chips(rows)
    return decode_seconds(replace(work, concurrency=1), chips) / decode_seconds(work, chips)


def declared_slowness(cards: Allotment) -> Floats | float:
    """How each node's declared decode speed, for any model, compares with its chip's. NaN if it has none."""
    work = _sized(Workload())
    declared = declared_decode(work, cards)
    return declared.seconds / _decode(work, cards, ALL_ROWS) if declared else np.nan


def chip_rate(work: Workload, chips: Chip[Floats]) -> Floats:
    """Predicted seconds a token on cards that the fleet need not have."""
    return (train_seconds if work.trains else decode_seconds)(_sized(work), chips)


def declared_decode(work: Workload, cards: Allotment) -> Term | None:
    return cards.declared(cards.fleet.decode_speeds, work.model)


def _sized(work: Workload) -> Workload:
    if work.model_size:
        return work
    return replace(work, model_size=work.active_size or NOMINAL_SIZE, model_size_guessed=True)


def _rate(
    work: Workload, cards: Allotment, rows: Rows, predict: Predict, declared: Term | None, share: Floats
) -> Term:
    if rows is not ALL_ROWS:
        return _rate_anew(work, cards, rows, predict, declared, share)
    any_job = replace(
        work, tokens=None, prompt_tokens=None, namespace="", series=None, family=None, images=()
    )
    key = predict, any_job, request_tokens(work)
    return cards.kept(key, lambda: _rate_anew(work, cards, rows, predict, declared, share))


def _rate_anew(
    work: Workload, cards: Allotment, rows: Rows, predict: Predict, declared: Term | None, share: Floats
) -> Term:
    sized = _sized(work)
    if declared is None:
        rate = _predicted(sized, cards, rows, predict)
        if sized is not work:
            rate = Term(rate.seconds, np.maximum(rate.source, np.int8(Source.ASSUMED)))
    else:
        rate = _with_declared(sized, cards, rows, predict, declared)
    if np.isnan(rate.seconds).any():
        rate = or_guessed(rate, default=predict(sized, cards, rows))
    return Term(rate.seconds / share[rows], rate.source)


def _with_declared(work: Workload, cards: Allotment, rows: Rows, predict: Predict, declared: Term) -> Term:
    """A declared speed is for one short request on one GPU. Anything more scales it as predicted."""
    seconds, source = declared.at(rows)
    alone = _alone(work)
    if alone != work:
        seconds = seconds * (predict(work, cards, rows) / predict(alone, cards, rows))
    missing = np.isnan(seconds)
    if not missing.any():
        return Term(seconds, source)
    predicted = _predicted(work, cards, rows, predict)
    factor = _carried_factor(alone, cards, predict, declared)
    return Term(
        np.where(missing, predicted.seconds * factor, seconds), np.where(missing, predicted.source, source)
    )


def _carried_factor(work: Workload, cards: Allotment, predict: Predict, declared: Term) -> float:
    """How the declared speeds compare with the predictions for the same nodes.

    An engine can run several times faster than predicted. If that were not carried over, the node with a
    declared speed would always win.
    """
    rows = np.flatnonzero((declared.source == Source.DECLARED) & (cards.has_chip | (predict is not _decode)))
    if len(rows) > CARRIED_FROM:
        by_speed = rows[np.argsort(declared.seconds[rows])]
        rows = by_speed[np.linspace(0, len(rows) - 1, CARRIED_FROM).astype(np.intp)]
    logs = np.log(declared.seconds[rows] / _predicted(work, cards, rows, predict).seconds)
    middle = known_median(logs)
    return 1.0 if np.isnan(middle) else float(np.exp(middle))


def _predicted(work: Workload, cards: Allotment, rows: Rows, predict: Predict) -> Term:
    """NaN on a node of which nothing is known."""
    seconds, source, has_chip = predict(work, cards, rows), cards.chip_source[rows], cards.has_chip[rows]
    if has_chip.all():
        return Term(seconds, source)
    # A declared decode speed alone says how a node compares with the typical card that stands in for it.
    declared = declared_decode(work, cards)
    slowness = declared.seconds[rows] / _decode(_alone(work), cards, rows) if declared else np.nan
    return Term(
        np.where(has_chip, seconds, seconds * slowness), np.where(has_chip, source, np.int8(Source.PREDICTED))
    )


def _alone(work: Workload) -> Workload:
    flags = replace(work.flags, tensor_gpus=None, copy_gpus=None, copies=None)
    one_gpu = replace(work, gpus=min(work.gpus, 1), container_gpus=None, gang_pods=1, multi_gpu="layer")
    return replace(one_gpu, concurrency=1, context_tokens=None, flags=flags)
