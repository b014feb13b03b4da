"""Connects an extender to a live cluster: its watches, its writers and its leadership."""

import asyncio
import logging
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from firstdone.cache.cache import Cache
from firstdone.cluster.kinds import DRA, NODES, PODS, STORAGE, Related
from firstdone.cluster.mirror import Mirror
from firstdone.cluster.presence import Leadership
from firstdone.cluster.writer import Write, Writer, annotate
from firstdone.controller.forecast_writer import ForecastWriter
from firstdone.controller.forecaster import Forecaster
from firstdone.controller.history_writer import HistoryWriter
from firstdone.controller.learner import Learner
from firstdone.controller.log_reader import LogReader
from firstdone.controller.metrics import Metrics
from firstdone.controller.pacing import Pacer
from firstdone.controller.queue import Queue
from firstdone.controller.replanner import Board, Replanner
from firstdone.controller.reporter import Reporter
from firstdone.kube import keys
from firstdone.kube.client import Api
from firstdone.kube.watch import Watch
from firstdone.workload.pod import Pod

log = logging.getLogger(__name__)

# Only the leading scheduler calls its extender, and that news comes sooner than the Lease's.
CALLED_S = 3.0
# For the last writes on SIGTERM, well within the default grace period of 30 s.
DRAIN_S = 8.0


class Controller:
    """Owns the threads and tasks that keep a cache and its board current, from start to shutdown."""

    def __init__(
        self,
        cache: Cache,
        board: Board,
        queue: Queue,
        metrics: Metrics,
        *,
        api: Api,
        clock: Callable[[], float],
        lease: tuple[str, str] | None,
    ) -> None:
        self._cache, self._board, self._queue, self._clock = cache, board, queue, clock
        self._stop = threading.Event()
        self._replanner = Replanner(cache, board, metrics, clock=clock, queue=queue, wake=self._wake)
        self.leadership = lease and Leadership(
            api, namespace=lease[0], name=lease[1], host=socket.gethostname()
        )
        self._reports = Writer(api, defer=lambda: queue.in_burst(clock()))
        # Wakes have their own thread, so that they never queue behind reports.
        self._wakes = Writer(api)
        # So do forecasts, which would otherwise pile up during a burst and then break their budget.
        self._forecasts = Writer(api)
        self._writers = self._reports, self._wakes, self._forecasts
        self._learner = Learner(
            cache, api, metrics, clock=clock, synced=lambda: board.synced, leading=lambda: self.leading
        )
        self._history_writer = HistoryWriter(cache, api, metrics, clock=clock, leading=lambda: self.leading)
        self._forecast_writer = ForecastWriter(cache, keep_first=self._history_writer.pod_forecast)
        self.forecaster = Forecaster(cache, queue, metrics, clock=clock, writer=self._forecast_writer)
        self._forecasting = Pacer("writing forecasts", metrics.errors.labels("forecast"))
        self._log_reader = LogReader(
            cache, api, clock=clock, leading=lambda: self.leading, changed=cache.progressed
        )
        self._keeping: list[asyncio.Task[None]] = []
        reporter = Reporter(
            cache,
            queue,
            metrics,
            clock=clock,
            write=self._report,
            learn=self._learner.pod_finished,
            learn_gone=self._learner.pod_gone,
            history_writer=self._history_writer,
        )
        mirror = Mirror(cache, reporter, clock=clock, busy=lambda: queue.attempts.in_flight > 1)
        self._nodes = Watch(api, NODES, mirror.nodes, clock=time.monotonic)
        self._pods = Watch(api, PODS, mirror.pods, clock=time.monotonic)
        self._related = {
            kind: Watch(api, kind, feed, clock=time.monotonic) for kind, feed in mirror.related.items()
        }
        self._writing: list[threading.Thread] = []
        board.is_fresh = lambda: self._nodes.fresh and self._pods.fresh
        cache.storage.trouble = partial(self._trouble, STORAGE)
        cache.devices.trouble = partial(self._trouble, DRA)
        metrics.at_scrape(self._state)

    @property
    def leading(self) -> bool:
        called = self._clock() - self._queue.attempts.last < CALLED_S
        return self.leadership is None or self.leadership.leading or called

    async def run(self) -> None:
        self._writing = [self._start(writer.run) for writer in self._writers]
        if self.leadership:
            self._start(self.leadership.run)
        self._keeping = [asyncio.create_task(each.run()) for each in (self._learner, self._history_writer)]
        for related in self._related.values():
            self._start(related.run)
        # Speeds, the related kinds and nodes first, so that each running pod can be estimated on its own.
        # Readiness needs only nodes and pods: the rest get one try.
        await self._learner.looked.wait()
        await self._history_writer.looked.wait()
        while not all(related.tried for related in self._related.values()):
            await asyncio.sleep(0.02)
        watches: tuple[Watch[Any], ...] = self._nodes, self._pods
        for watch in watches:
            self._start(watch.run)
            while not watch.synced.is_set():
                await asyncio.sleep(0.02)
        await self._learner.warm_up()
        # With no plan, the first pod to come would take a GPU that a half-bound gang needs.
        await self._replanner.replan()
        cache, self._board.synced = self._cache, True
        log.info(
            "synced %d nodes and %d pods",
            len(cache.fleet.rows),
            len(cache.occupants) + len(cache.pending),
        )
        forecasting = self._forecasting.repeat(self._write_forecasts, rest=1.0)
        await asyncio.gather(self._replanner.run(), self._log_reader.run(), forecasting)

    async def drain(self) -> None:
        self._stop.set()
        self._learner.stop()
        self._history_writer.stop()
        deadline = time.monotonic() + DRAIN_S
        if self._keeping:
            await asyncio.wait(self._keeping, timeout=DRAIN_S)
        for thread in self._writing:
            await asyncio.to_thread(thread.join, max(0.0, deadline - time.monotonic()))

    async def _write_forecasts(self) -> None:
        """While a watch or a write is failing, the Events stay as they are."""
        if self.leading and self._board.is_fresh() and not len(self._forecasts):
            await self.forecaster.keep_current()
            for write in self._forecast_writer.next_writes(self._clock()):
                self._forecasts.submit(write)

    def _start(self, run: Callable[[threading.Event], None]) -> threading.Thread:
        thread = threading.Thread(target=run, args=(self._stop,), daemon=True)
        thread.start()
        return thread

    def _trouble(self, kinds: tuple[Related[Any], ...]) -> str | None:
        return next(filter(None, (self._related[kind].trouble for kind in kinds)), None)

    def _report(self, write: Write) -> bool:
        if leading := self.leading:
            self._reports.submit(write)
        return leading

    def _wake(self, pod: Pod) -> None:
        if self.leading:
            moment = datetime.fromtimestamp(self._clock(), UTC).isoformat(timespec="milliseconds")
            self._wakes.submit(annotate("wake", pod, keys.WOKEN, moment))

    def _state(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("firstdone_leader", "1 on the replica that writes.", self.leading)
        yield CounterMetricFamily(
            "firstdone_no_shows", "Pods that did not come for a GPU kept for them.", self._queue.no_shows
        )
        yield GaugeMetricFamily(
            "firstdone_queued_writes",
            "Writes waiting for the API server.",
            sum(map(len, self._writers)),
        )
        writes = CounterMetricFamily(
            "firstdone_writes", "Writes to the API server.", labels=["kind", "result"]
        )
        results = sum((Counter(dict(each.results)) for each in self._writers), Counter[tuple[str, str]]())
        for kind in ("estimate", "event", "forecast", "wake"):
            for result in ("ok", "gone", "retried", "failed", "dropped"):
                writes.add_metric([kind, result], results[kind, result])
        yield writes
        failures = CounterMetricFamily(
            "firstdone_watch_failures", "Lists and watches that broke.", labels=["resource"]
        )
        watches: tuple[Watch[Any], ...] = self._nodes, self._pods, *self._related.values()
        for watch in watches:
            failures.add_metric([watch.kind.name], watch.failures)
        yield failures
