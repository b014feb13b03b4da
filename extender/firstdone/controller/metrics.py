"""The extender's metrics. docs/metrics.md lists them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, disable_created_metrics
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from firstdone.controller.recent_scores import RecentScores
from firstdone.scheduler.reasons import Cause

VERBS = ("filter", "prioritize", "preempt")
# From a small cluster's usual answer to kube-scheduler's timeout.
_LATENCY_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2)
_HOLD_BUCKETS = (1, 5, 15, 60, 300, 900, 1800, 3600, 7200)


def gauge(name: str, text: str, values: float | Mapping[Any, float], *labels: str) -> Metric:
    """With `labels`, `values` is by their value, or by a tuple of them."""
    family = GaugeMetricFamily(f"firstdone_{name}", text, labels=labels)
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        family.add_metric(key if isinstance(key, tuple) else [key], value)
    return family


class _AtScrape(Collector):
    """Metrics that are worked out when they are asked for."""

    def __init__(self, families: Callable[[], Iterable[Metric]]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families()


class Metrics:
    """The registry, and the counters that the server and the controller share."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(namespace="firstdone", registry=registry)
        self.decisions = RecentScores()
        self.latency = Histogram(
            "firstdone_request_duration_seconds",
            "Time taken to answer kube-scheduler.",
            ["verb"],
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self.bad_requests = Counter(
            "firstdone_bad_requests", "Requests refused as malformed or too large.", registry=registry
        )
        self.errors = Counter(
            "firstdone_errors",
            "Unexpected exceptions. Kubernetes decided alone for each pod concerned.",
            ["stage"],
            registry=registry,
        )
        self.placements = Counter(
            "firstdone_placements", "Estimated pods that were bound to a node.", ["node"], registry=registry
        )
        self.unplanned_placements = Counter(
            "firstdone_unplanned_placements",
            "Those of them that were not planned, by why.",
            ["reason"],
            registry=registry,
        )
        self.bad_annotations = Counter(
            "firstdone_bad_annotations", "Warnings given about pods' annotations.", registry=registry
        )
        self.holds = Histogram(
            "firstdone_hold_duration_seconds",
            "From a pod's first hold to its binding.",
            buckets=_HOLD_BUCKETS,
            registry=registry,
        )
        self.planning = Histogram(
            "firstdone_plan_duration_seconds",
            "Time taken to plan the backlog, in the background.",
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        for verb in VERBS:
            self.latency.labels(verb)
        for cause in Cause:
            self.unplanned_placements.labels(cause)
        for stage in (*VERBS, "plan", "forecast"):
            self.errors.labels(stage)

    def at_scrape(self, families: Callable[[], Iterable[Metric]]) -> None:
        """`families` is called in a thread, so it must copy what the event loop may change."""
        self.registry.register(_AtScrape(families))
