"""A report's pods, and the figures that need no replay: waits, GPU hours and the errors of forecasts."""

from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from firstdone.controller.accuracy import MOMENTS, misses
from firstdone.controller.lessons import SHORTEST_S
from firstdone.formats.history import Fate, FinishedPod, PodHistory
from firstdone.simulate.pods import Gathered, is_job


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


class Period:
    """The pods that firstdone's scheduler placed and that ended between two moments."""

    def __init__(
        self, gathered: Gathered, history: PodHistory, *, since: float, until: float, namespace: str | None
    ) -> None:
        self.gathered, self.history, self.namespace = gathered, history, namespace
        # It never reaches back to where the history has dropped pods: those that are left would mislead.
        self.since, self.until = max(since, history.dropped_until + 1 if history.dropped_until else 0), until
        # Of all namespaces, since they compete for the same GPUs. In the order of their arrival.
        self.jobs: list[FinishedPod] = []
        # All else that had GPUs.
        self.others: list[FinishedPod] = []
        for pod in gathered.pods:
            is_counted = pod.ours and is_job(pod) and self.since <= pod.ended <= until
            (self.jobs if is_counted else self.others).append(pod)

    def concerns(self, pod: FinishedPod) -> bool:
        return self.namespace in (None, pod.namespace)

    @property
    def counted(self) -> list[FinishedPod]:
        return list(filter(self.concerns, self.jobs))

    @property
    def running(self) -> int:
        return sum(pod.outcome is Fate.RUNNING for pod in self.others)

    @property
    def ended_otherwise(self) -> int:
        """Servers that were stopped, and the pods of other schedulers."""
        return sum(
            pod.outcome is not Fate.RUNNING and self.since <= pod.ended <= self.until for pod in self.others
        )
