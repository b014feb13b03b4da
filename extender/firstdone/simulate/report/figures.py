"""The figures that need no replay: waits, run times, GPU hours and the estimates' error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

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
