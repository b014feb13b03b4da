"""The latest decisions, as the `firstdone_node_score` and `firstdone_estimate_seconds` metrics."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from prometheus_client.core import GaugeMetricFamily

from firstdone.cache.cache import Cache
from firstdone.estimate.arrays import Floats, Mask
from firstdone.estimate.totals import Estimates
from firstdone.scheduler.scores import scores
from firstdone.workload.pod import Pod

# These bound the series at 50 × 5 × 9.
MOST_DECISIONS = 50
BEST_NODES = 5
LIFE_S = 600.0
# The longest name that Kubernetes allows.
LONGEST_LABEL = 253


class _Ranking(NamedTuple):
    """One pod's terms on its best nodes."""

    uid: str
    made: float
    tie: float
    nodes: list[str]
    # What the nodes are compared by.
    cost: Floats
    seconds: dict[str, Floats]


def _best_first(totals: Floats) -> Iterator[int]:
    """Uses up `totals`. For a few rows, this is several times faster than a partition."""
    while len(totals) and totals[row := int(totals.argmin())] < np.inf:
        totals[row] = np.inf
        yield row


class RecentScores:
    """Written on the event loop and read by a scrape's thread, which takes a copy first."""

    def __init__(self) -> None:
        self._by_pod: dict[tuple[str, str], _Ranking] = {}

    def record(
        self,
        pod: Pod,
        estimates: Estimates,
        cost: Floats,
        offered: Mask,
        cache: Cache,
        now: float,
        awaited: tuple[int, float] | None = None,
    ) -> None:
        """`awaited` is the row that a held pod waits for, which was not offered, and the wait."""
        totals = np.where(offered & estimates.fits, cost, np.inf)
        if awaited:
            totals[awaited[0]] = -np.inf
        rows = np.fromiter(islice(_best_first(totals), BEST_NODES), np.intp)
        seconds = {name: term.seconds[rows] for name, term in estimates.terms.items()}
        seconds["total"], cost = estimates.total[rows], cost[rows]
        if awaited:
            seconds["wait"] = np.where(rows == awaited[0], awaited[1], 0.0)
            seconds["total"], cost = seconds["total"] + seconds["wait"], cost + seconds["wait"]
        key = pod.name[:LONGEST_LABEL], pod.namespace[:LONGEST_LABEL]
        self._by_pod.pop(key, None)
        nodes = [cache.fleet.nodes[row].name for row in rows.tolist()]
        self._by_pod[key] = _Ranking(
            pod.uid, now, cache.settings.tie, nodes, cost, seconds if estimates.terms else {}
        )
        if len(self._by_pod) > MOST_DECISIONS:
            del self._by_pod[next(iter(self._by_pod))]

    def forget(self, uid: str) -> None:
        for key in [key for key, decision in self._by_pod.items() if decision.uid == uid]:
            del self._by_pod[key]

    def families(self, *, exists: Callable[[str], bool], now: float) -> Iterator[GaugeMetricFamily]:
        labels = ["node", "workload", "workload_namespace"]
        score = GaugeMetricFamily(
            "firstdone_node_score", "A node's score for a recent pod, from 0 to 10.", labels=labels
        )
        estimate = GaugeMetricFamily(
            "firstdone_estimate_seconds",
            "Each term of a recent pod's estimate on its best nodes. The term `total` is their sum.",
            labels=[*labels, "term"],
        )
        moment = GaugeMetricFamily(
            "firstdone_decision_timestamp_seconds", "When a recent pod was last estimated.", labels=labels[1:]
        )
        for pod, decision in self._by_pod.copy().items():
            if now - decision.made > LIFE_S:
                continue
            moment.add_metric(pod, decision.made)
            marks = scores(decision.cost, np.ones(len(decision.nodes), np.bool_), decision.tie)
            for place, node in enumerate(decision.nodes):
                if exists(node):
                    score.add_metric([node, *pod], marks[place])
                    for term, seconds in decision.seconds.items():
                        estimate.add_metric([node, *pod, term], seconds[place])
        yield from (score, estimate, moment)
