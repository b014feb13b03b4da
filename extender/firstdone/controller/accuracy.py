"""The metrics of learning, and of how well estimates came true."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from firstdone.workload.termination import Result

_RATIO_BUCKETS = (0.1, 0.25, 0.5, 0.67, 0.8, 0.9, 0.95, 1, 1.05, 1.1, 1.25, 1.5, 2, 4, 10)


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
