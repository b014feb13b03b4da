"""The figures that need no replay: waits, run times, GPU hours and the errors of estimates and forecasts."""

from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from firstdone.controller.accuracy import MOMENTS, misses
from firstdone.controller.lessons import SHORTEST_S
from firstdone.formats.history import Fate, FinishedPod


class Times(NamedTuple):
    """A summary of some seconds."""

    mean: float
    median: float
    p90: float
    longest: float


class EstimateError(NamedTuple):
    """How far run times were from their estimates, as shares of the run time."""

    pods: int
    median: float
    p90: float
    # The median of run time over estimate: above 1, estimates are too short.
    ratio: float


class ForecastError(NamedTuple):
    """How far starts, or ends, were from their first forecasts."""

    pods: int
    median_s: float
    # As a share of the time from the forecast to the real moment.
    median: float
    # The share of pods whose range held.
    in_range: float


def forecast_errors(pods: Sequence[FinishedPod]) -> dict[str, ForecastError]:
    """For each of `MOMENTS` that was forecast."""
    found, errors = [miss for pod in pods for miss in misses(pod)], {}
    for moment in MOMENTS:
        if rows := [miss[1:] for miss in found if miss.moment == moment]:
            seconds, shares, in_range = zip(*rows, strict=True)
            errors[moment] = ForecastError(len(rows), median(seconds), median(shares), fmean(in_range))
    return errors


def times(seconds: Sequence[float]) -> Times | None:
    if not seconds:
        return None
    p90 = np.percentile(seconds, 90, method="higher")
    return Times(float(np.mean(seconds)), float(np.median(seconds)), float(p90), float(max(seconds)))


def gpu_seconds(pods: Sequence[FinishedPod]) -> float:
    return float(sum(pod.gpus * (pod.ended - pod.bound) for pod in pods))


def estimate_error(pods: Sequence[FinishedPod]) -> EstimateError | None:
    """Over the pods that succeeded, and ran for long enough that Kubernetes' whole seconds can time them."""
    pairs = [
        (pod.estimated_s, pod.ended - pod.started)
        for pod in pods
        if pod.estimated_s and pod.outcome is Fate.SUCCEEDED and pod.ended - pod.started >= SHORTEST_S
    ]
    if not pairs:
        return None
    estimated, actual = np.array(pairs).T
    errors = np.abs(estimated - actual) / actual
    p90 = np.percentile(errors, 90, method="higher")
    return EstimateError(
        len(pairs), float(np.median(errors)), float(p90), float(np.median(actual / estimated))
    )
