"""The metrics of learning, and of how well estimates and forecasts came true."""

from collections.abc import Iterator
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from firstdone.formats.history import Fate, FinishedPod
from firstdone.workload.termination import Result

_RATIO_BUCKETS = (0.1, 0.25, 0.5, 0.67, 0.8, 0.9, 0.95, 1, 1.05, 1.1, 1.25, 1.5, 2, 4, 10)
_ERROR_BUCKETS = (0.05, 0.1, 0.2, 0.35, 0.5, 1, 2, 5)
MOMENTS = "start", "end"


class Miss(NamedTuple):
    """How far a pod's start or end was from its first forecast."""

    moment: str
    seconds: float
    # Of the time from the forecast to the real moment.
    share: float
    in_range: bool


def misses(pod: FinishedPod) -> Iterator[Miss]:
    """A pod that failed or was stopped says nothing of its end. Kubernetes' times are whole seconds."""
    if (told := pod.forecast) is None:
        return
    moments = []
    # One that was bound before any forecast had it would make starts look perfect.
    if told.start_high > told.made + 1 or pod.bound > told.made + 1:
        moments.append(("start", pod.bound, told.start, told.start_low, told.start_high))
    if told.end is not None and pod.outcome is Fate.SUCCEEDED:
        moments.append(("end", pod.ended, told.end, told.end_low or told.end, told.end_high or told.end))
    for moment, real, expected, low, high in moments:
        off = abs(real - expected)
        yield Miss(moment, off, off / max(real - told.made, 1), low - 1 <= real <= high + 1)


class ForecastAccuracy:
    """Counts each pod's first forecast when the pod ends."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._error = Histogram(
            "firstdone_forecast_error_ratio",
            "How far off a pod's first forecast was, over the time from the forecast to the real moment.",
            ["moment"],
            buckets=_ERROR_BUCKETS,
            registry=registry,
        )
        self._in_range = Counter(
            "firstdone_forecasts_in_range", "Those whose range held.", ["moment"], registry=registry
        )
        for moment in MOMENTS:
            self._error.labels(moment)
            self._in_range.labels(moment)

    def check(self, pod: FinishedPod) -> None:
        for miss in misses(pod):
            self._error.labels(miss.moment).observe(miss.share)
            self._in_range.labels(miss.moment).inc(miss.in_range)


class Accuracy:
    """Present only where there is a cluster to learn from."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._ratio = Histogram(
            "firstdone_actual_to_estimate_ratio",
            "A finished pod's run time over its estimate, both without the image pull.",
            buckets=_RATIO_BUCKETS,
            registry=registry,
        )
        self._estimated = Counter(
            "firstdone_finished_estimated_seconds", "Estimated run time of finished pods.", registry=registry
        )
        self._actual = Counter(
            "firstdone_finished_actual_seconds", "Real run time of the same pods.", registry=registry
        )
        self.finished = Counter(
            "firstdone_finished_pods",
            "Finished pods that had annotations or a series: learned from, or why not.",
            ["result"],
            registry=registry,
        )
        self.entries = Gauge("firstdone_speeds_entries", "Entries in the table of speeds.", registry=registry)
        self.unreadable = Gauge(
            "firstdone_speeds_unreadable",
            "1 while the stored table is corrupt or from a newer release, and so left alone.",
            registry=registry,
        )
        self.unsaved = Gauge(
            "firstdone_speeds_unsaved", "Finished pods that the stored table lacks as yet.", registry=registry
        )
        for result in Result:
            self.finished.labels(result)

    def compare(self, *, estimated: float, actual: float) -> None:
        self._ratio.observe(actual / estimated)
        self._estimated.inc(estimated)
        self._actual.inc(actual)
