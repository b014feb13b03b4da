"""The forecast of `firstdone queue`, for the metrics and for the pods' Events.

A deep queue takes seconds to play out. So that is done in a thread, which comes back to the event loop for
each small read of the cache, and a scrape that cannot wait is given the one before.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from prometheus_client.core import Metric

from firstdone.cache.cache import Cache
from firstdone.cache.pending import Reading
from firstdone.controller.forecast_writer import Changes, ForecastWriter
from firstdone.controller.metrics import Metrics, gauge
from firstdone.controller.pacing import Cooldown
from firstdone.controller.queue import Queue
from firstdone.controller.recent_scores import LONGEST_LABEL
from firstdone.controller.replanner import KEPT_ENTRIES, in_a_thread
from firstdone.forecast.forecast import Forecast
from firstdone.forecast.idle import Idle, Idleness
from firstdone.forecast.rows import ForecastRow, PodState, Timetable, timetable_of
from firstdone.scheduler.settings import Mode

log = logging.getLogger(__name__)

# These bound the series: the next pods to start, some whose start is unknown, and nodes with idle GPUs.
MOST_TIMED, MOST_UNTIMED, MOST_IDLE_NODES = 50, 10, 50
# Well within Prometheus' default timeout of 10 s.
PATIENCE_S = 2.0
# A forecast that took longer than a moment is followed by this many times as long a rest.
MOMENT_S, REST = 0.2, 10
# For the Events it rests longer, by its CPU time, so that a busy machine does not hold them up too. It is
# made this often even if nothing changes, since time passes.
BACKGROUND_REST, REFRESH_S = 20, 3.0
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
        self,
        cache: Cache,
        queue: Queue | None,
        metrics: Metrics,
        *,
        clock: Callable[[], float],
        writer: ForecastWriter | None = None,
    ) -> None:
        self._cache, self._queue, self._metrics, self._clock = cache, queue, metrics, clock
        self._writer, self._digest = writer, self._of_no_queue()
        self._task: asyncio.Task[None] | None = None
        self._rest = Cooldown(lambda took: REST * took * (took > MOMENT_S))
        self._background_rest = Cooldown(lambda _: BACKGROUND_REST * (self._cpu_s - MOMENT_S))
        # The cache's revision at the latest forecast, and its moment.
        self._revision, self._made = -1, clock()
        self._is_scraped, self._cpu_s = False, 0.0

    async def refresh(self) -> None:
        """For a scrape."""
        self._is_scraped = True
        if self._is_under_way:
            return
        if not any(pod.gpus for pod in self._cache.pending.values()):
            self._digest = self._of_no_queue()
        elif self._rest.is_over and not self._gives_way():
            self._task = asyncio.create_task(self._forecast())
            await asyncio.wait([self._task], timeout=PATIENCE_S)

    async def keep_current(self) -> None:
        """Starts a forecast for the Events if one is due, and gives a quick one time to finish."""
        is_stale = self._revision != self._cache.revision or self._clock() - self._made >= REFRESH_S
        if is_stale and self._background_rest.is_over and not (self._is_under_way or self._gives_way()):
            self._task = asyncio.create_task(self._forecast())
            await asyncio.wait([self._task], timeout=MOMENT_S)

    def families(self) -> Iterator[Metric]:
        digest, cache = self._digest, self._cache
        states = {state: digest.states[state] for state in PodState if state is not PodState.RUNNING}
        yield gauge("queue_pods", "Pending GPU pods of any scheduler.", states, "state")
        idle = Counter({cause: 0 for cause in Idleness if cause.is_wanted})
        by_node = Counter[tuple[str, str]]()
        for each in digest.idle:
            if each.cause.is_wanted:
                idle[each.cause] += each.gpus
            if len(by_node) < MOST_IDLE_NODES and each.node in cache.fleet.rows:
                by_node[each.node, each.cause] += each.gpus
        yield gauge("idle_gpus", "GPUs that are free while a pod that could use them waits.", idle, "reason")
        yield gauge("node_idle_gpus", "A node's free GPUs, while any pod waits.", by_node, "node", "reason")
        shown = [row for row in digest.shown if row.pod.uid in cache.pending]
        yield from _moments(shown, digest.made)
        yield gauge(
            "queue_remaining_seconds",
            "The time until each pending pod finishes, summed: by the plan, and in order of arrival.",
            digest.remaining,
            "order",
        )
        end = max(digest.made + digest.end - self._clock(), 0)
        yield gauge("queue_drain_seconds", "Until the last pending pod with a known end finishes.", end)
        yield gauge("forecast_timestamp_seconds", "When the queue was last forecast.", digest.made)

    @property
    def _is_under_way(self) -> bool:
        return self._task is not None and not self._task.done()

    def _gives_way(self) -> bool:
        now = self._clock()
        is_busy = self._queue is not None and now - self._queue.attempts.last < MOMENT_S
        return is_busy and len(self._cache.pending) > DEEP and now - self._made < LONGEST_DEFERRAL_S

    def _of_no_queue(self) -> Digest:
        return Digest(self._clock(), Counter(), [], [], 0.0, dict.fromkeys(_ORDERS.values(), 0.0))

    async def _forecast(self) -> None:
        self._revision, self._made = self._cache.revision, self._clock()
        try:
            with self._rest.timed(), self._background_rest.timed():
                work = partial(self._work, self._made)
                self._digest, changes = await in_a_thread(work, gives_way=self._gives_way)
                if self._writer and changes:
                    self._writer.take(changes)
        except Exception:
            log.exception("the forecast failed, so the queue's metrics and Events are as they were")
            self._metrics.errors.labels("forecast").inc()

    def _work(self, now: float, reading: Reading) -> tuple[Digest, Changes | None]:
        began = time.thread_time()
        forecast = Forecast(self._cache, now, kept_entries=KEPT_ENTRIES, reading=reading)
        timetable = timetable_of(forecast, private=True)
        # It takes a second play, which only the metrics need.
        remaining = _remaining(forecast) if self._is_scraped else {}
        changes = self._writer.changes(forecast, timetable) if self._writer else None
        self._cpu_s = time.thread_time() - began
        return _digest(timetable, now, remaining), changes


def _remaining(forecast: Forecast) -> dict[str, float]:
    ends = {
        order: {key: each.end - forecast.now for key, each in forecast.in_mode(mode).items() if each.timed}
        for mode, order in _ORDERS.items()
    }
    both = set.intersection(*map(set, ends.values()))
    return {order: sum(seconds[key] for key in both) for order, seconds in ends.items()}


def _digest(timetable: Timetable, now: float, remaining: dict[str, float]) -> Digest:
    rows = timetable.pending
    timed = [row for row in rows if row.start is not None]
    idle = [each for each in timetable.idle if rows and each.cause is not Idleness.NO_DEMAND]
    return Digest(
        now,
        Counter(row.state for row in rows),
        timed[:MOST_TIMED] + rows[len(timed) :][:MOST_UNTIMED],
        sorted(idle, key=lambda each: (not each.cause.is_wanted, -each.gpus)),
        max((row.finish or 0 for row in rows), default=0.0),
        remaining,
    )


def _moments(rows: list[ForecastRow], made: float) -> Iterator[Metric]:
    labelled = {
        (
            row.pod.name[:LONGEST_LABEL],
            row.pod.namespace[:LONGEST_LABEL],
            row.state,
            row.node or "unknown",
        ): row
        for row in rows
    }
    for name, text, seconds in (
        ("created", "was created", {labels: row.pod.created - made for labels, row in labelled.items()}),
        ("start", "should start", {labels: row.start for labels, row in labelled.items()}),
        ("finish", "should finish", {labels: row.finish for labels, row in labelled.items()}),
    ):
        yield gauge(
            f"queue_{name}_timestamp_seconds",
            f"When a pod at the front of the queue {text}.",
            {labels: made + each for labels, each in seconds.items() if each is not None},
            *("workload", "workload_namespace", "state", "node"),
        )
