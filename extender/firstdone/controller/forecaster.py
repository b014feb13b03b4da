"""The forecast of `firstdone queue`, as metrics.

A deep queue takes seconds to play out. So a scrape starts it in a thread, which comes back to the event loop
for each small read of the snapshot, and a scrape that cannot wait is given the one before.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from prometheus_client.core import GaugeMetricFamily, Metric

from firstdone.cache.cache import Cache
from firstdone.cache.pending import Reading
from firstdone.controller.metrics import Metrics
from firstdone.controller.pacing import Cooldown
from firstdone.controller.queue import Queue
from firstdone.controller.recent_scores import LONGEST_LABEL
from firstdone.controller.replanner import KEPT_ENTRIES, in_a_thread
from firstdone.forecast.forecast import Forecast
from firstdone.forecast.idle import Idle, Idleness
from firstdone.forecast.rows import ForecastRow, PodState, timetable_of
from firstdone.scheduler.settings import Mode

log = logging.getLogger(__name__)

# These bound the series: the next pods to start, some whose start is unknown, and nodes with idle GPUs.
MOST_TIMED, MOST_UNTIMED, MOST_IDLE_NODES = 50, 10, 50
# Well within Prometheus' default timeout of 10 s.
PATIENCE_S = 2.0
# A forecast that took longer than a moment is followed by this many times as long a rest.
MOMENT_S, REST = 0.2, 10
# A queue that is deeper than this waits, for a while, until the scheduler has not called for a moment.
DEEP, LONGEST_DEFERRAL_S = 200, 60.0
# The `order` label. The second is what `score` mode does: each pod in turn takes the fastest free node.
_ORDERS = {Mode.PLAN: "plan", Mode.SCORE: "arrival"}


class Digest(NamedTuple):
    """As much of one forecast as the metrics show."""

    made: float
    states: Counter[PodState]
    shown: list[ForecastRow]
    idle: list[Idle]
    # Seconds until the last pod with a known end has ended.
    end: float
    # By order: the seconds until each pod ends, summed over those whose end is known in both.
    remaining: dict[str, float]


class Forecaster:
    """Keeps the latest digest. `refresh` runs on the event loop, and `families` in a scrape's thread."""

    def __init__(
        self, cache: Cache, queue: Queue | None, metrics: Metrics, *, clock: Callable[[], float]
    ) -> None:
        self._cache, self._queue, self._metrics, self._clock = cache, queue, metrics, clock
        self._digest = self._of_no_queue()
        self._task: asyncio.Task[None] | None = None
        self._rest = Cooldown(lambda took: REST * took * (took > MOMENT_S))

    async def refresh(self) -> None:
        if self._task and not self._task.done():
            return
        if not any(pod.gpus for pod in self._cache.pending.values()):
            self._digest = self._of_no_queue()
        elif self._rest.is_over and not self._gives_way():
            self._task = asyncio.create_task(self._forecast())
            await asyncio.wait([self._task], timeout=PATIENCE_S)

    def families(self) -> Iterator[Metric]:
        digest, cache = self._digest, self._cache
        states = (state for state in PodState if state is not PodState.RUNNING)
        yield _gauge(
            "queue_pods",
            "Pending GPU pods of any scheduler.",
            ["state"],
            {(each,): digest.states[each] for each in states},
        )
        idle: Counter[tuple[str, ...]] = Counter({(cause,): 0 for cause in Idleness if cause.is_wanted})
        by_node: Counter[tuple[str, ...]] = Counter()
        for each in digest.idle:
            if each.cause.is_wanted:
                idle[each.cause,] += each.gpus
            if len(by_node) < MOST_IDLE_NODES and each.node in cache.fleet.rows:
                by_node[each.node, each.cause] += each.gpus
        yield _gauge(
            "idle_gpus", "GPUs that are free while a pod that could use them waits.", ["reason"], idle
        )
        yield _gauge(
            "node_idle_gpus", "A node's free GPUs, while any pod waits.", ["node", "reason"], by_node
        )
        moments: dict[str, dict[tuple[str, ...], float]] = {"created": {}, "start": {}, "finish": {}}
        for pod, state, node, start, finish, _ in digest.shown:
            if pod.uid in cache.pending:
                labels = pod.name[:LONGEST_LABEL], pod.namespace[:LONGEST_LABEL], state, node or "unknown"
                for name, seconds in zip(moments, (pod.created - digest.made, start, finish), strict=True):
                    moments[name] |= {} if seconds is None else {labels: digest.made + seconds}
        for name, text in (
            ("created", "was created"),
            ("start", "should start"),
            ("finish", "should finish"),
        ):
            yield _gauge(
                f"queue_{name}_timestamp_seconds",
                f"When a pod at the front of the queue {text}.",
                ["workload", "workload_namespace", "state", "node"],
                moments[name],
            )
        yield _gauge(
            "queue_remaining_seconds",
            "The time until each pending pod finishes, summed: by the plan, and in order of arrival.",
            ["order"],
            {(order,): seconds for order, seconds in digest.remaining.items()},
        )
        end = max(digest.made + digest.end - self._clock(), 0)
        yield _gauge(
            "queue_drain_seconds", "Until the last pending pod with a known end finishes.", [], {(): end}
        )
        yield _gauge("forecast_timestamp_seconds", "When the queue was last forecast.", [], {(): digest.made})

    def _gives_way(self) -> bool:
        now = self._clock()
        is_busy = self._queue is not None and now - self._queue.attempts.last < MOMENT_S
        return is_busy and len(self._cache.pending) > DEEP and now - self._digest.made < LONGEST_DEFERRAL_S

    def _of_no_queue(self) -> Digest:
        return Digest(self._clock(), Counter(), [], [], 0.0, dict.fromkeys(_ORDERS.values(), 0.0))

    async def _forecast(self) -> None:
        try:
            with self._rest.timed():
                self._digest = await in_a_thread(partial(_digest, self._cache, self._clock()))
        except Exception:
            log.exception("the forecast failed, so the queue's metrics are as they were")
            self._metrics.errors.labels("forecast").inc()


def _digest(cache: Cache, now: float, reading: Reading) -> Digest:
    forecast = Forecast(cache, now, kept_entries=KEPT_ENTRIES, reading=reading)
    _, slots, idle = timetable_of(forecast)
    ends = {
        order: {key: placed.end - now for key, placed in forecast.in_mode(mode).items() if placed.timed}
        for mode, order in _ORDERS.items()
    }
    both = set.intersection(*map(set, ends.values()))
    timed, untimed = (
        [each for each in slots if (each.start is None) == unknown] for unknown in (False, True)
    )
    return Digest(
        now,
        Counter(each.state for each in slots),
        timed[:MOST_TIMED] + untimed[:MOST_UNTIMED],
        sorted(
            (each for each in idle if each.cause is not Idleness.NO_DEMAND),
            key=lambda each: (not each.cause.is_wanted, -each.gpus),
        ),
        max((each.finish or 0 for each in slots), default=0.0),
        {order: sum(seconds[uid] for uid in both) for order, seconds in ends.items()},
    )


def _gauge(name: str, text: str, labels: list[str], values: Mapping[tuple[str, ...], float]) -> Metric:
    family = GaugeMetricFamily(f"firstdone_{name}", text, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
