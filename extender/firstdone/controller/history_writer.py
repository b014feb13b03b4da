"""Keeps the history of finished pods for `firstdone report`, off the path of any request.

Both replicas note every pod, and only the leader writes. The standby forgets a pod once the stored history
has it, so whatever a leader had not saved when it died, the next one saves.
"""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace
from prometheus_client import Gauge

from firstdone.cache.cache import Cache
from firstdone.cluster.config_map import HISTORY, Stored
from firstdone.cluster.contents import record_on
from firstdone.controller.accuracy import ForecastAccuracy
from firstdone.controller.metrics import Metrics
from firstdone.controller.pacing import Cooldown, Pacer
from firstdone.controller.past import as_it_asked, recall, recall_deleted, with_record
from firstdone.formats.history import MOST_PODS, FinishedPod, FirstForecast, PodHistory, packed
from firstdone.formats.record import Record
from firstdone.formats.speeds import pod_mark
from firstdone.kube.client import Api
from firstdone.kube.keys import ESTIMATE
from firstdone.kube.objects import PodObject
from firstdone.workload.pod import pod_uid

# Between two writes: this long, and a second more for each 2 kB. So a full history is written every 4 to
# 5 minutes at most, and etcd never gets more than 2 kB a second from here.
SAVE_S = 10.0
BYTES_A_SECOND = 2000
TICK_S = 1.0


class HistoryWriter:
    """Notes each pod that gives GPUs back, and now and then adds those notes to the stored history."""

    def __init__(
        self,
        cache: Cache,
        api: Api,
        metrics: Metrics,
        *,
        clock: Callable[[], float],
        leading: Callable[[], bool],
    ) -> None:
        self._cache, self._api, self._clock, self._leading = cache, api, clock, leading
        self._pacer = Pacer(f"keeping {HISTORY}", metrics.errors.labels("history"))
        self._cooldown = Cooldown(lambda took: SAVE_S + self._bytes / BYTES_A_SECOND)
        self._accuracy = ForecastAccuracy(metrics.registry)
        self._unsaved: dict[str, FinishedPod] = {}
        # By uid, what this extender itself expected of the pods that have not ended.
        self._records: dict[str, Record] = {}
        self._forecasts: dict[str, FirstForecast] = {}
        # The marks of the stored pods, and whether each has its estimate.
        self._stored: dict[str, bool] = {}
        self._began, self._dropped_until = int(clock()), 0
        self._bytes = 0
        # Set once the stored history has been read, or has failed to be.
        self.looked = asyncio.Event()
        Gauge(
            "firstdone_history_unsaved",
            "Finished pods that the stored history lacks as yet.",
            registry=metrics.registry,
        ).set_function(lambda: len(self._unsaved))

    def pod_placed(self, uid: str, record: Record) -> None:
        self._records[uid] = record

    def pod_forecast(self, uid: str, forecast: FirstForecast) -> None:
        if uid in self._cache.pending:
            self._forecasts.setdefault(uid, forecast)

    def pod_finished(self, source: PodObject) -> None:
        """Called before the cache drops the pod, and again whenever the pod is listed or changes."""
        cache, uid, now = self._cache, pod_uid(source), self._clock()
        record, forecast = self._records.pop(uid, None), self._forecasts.pop(uid, None)
        if (seen := cache.pod(uid)) and not seen.gpus:
            return
        # A short pod may end before its estimate is written on it.
        mark, has_estimate = pod_mark(uid), ESTIMATE in (source.metadata.annotations or {})
        if noted := self._unsaved.get(mark):
            if has_estimate and noted.mode is None:
                self._unsaved[mark] = self._with_annotation(noted, source)
        elif mark not in self._stored or (has_estimate and not self._stored[mark]):
            with self._pacer.guarded():
                if pod := recall(cache, source, as_it_asked(cache, source, now), now):
                    pod = with_record(pod, record) if record else self._with_annotation(pod, source)
                    self._note(replace(pod, forecast=forecast))

    def pod_gone(self, uid: str) -> None:
        """Called before the cache drops the pod."""
        record, forecast = self._records.pop(uid, None), self._forecasts.pop(uid, None)
        if (occupant := self._cache.occupants.get(uid)) and occupant.pod.gpus and occupant.pod.node:
            with self._pacer.guarded():
                pod = with_record(recall_deleted(self._cache, occupant, self._clock()), record)
                self._note(replace(pod, forecast=forecast))

    async def run(self) -> None:
        """Returns after `stop`, once what is left has been saved."""
        await self.sync()
        self.looked.set()
        await self._pacer.repeat(self._sync_if_due, rest=TICK_S)
        if self._unsaved and self._leading():
            await self.sync()

    def stop(self) -> None:
        self._pacer.stop()

    async def sync(self) -> None:
        """One exchange with the API server. Whatever it cannot save waits for the next."""
        noted = dict(self._unsaved) if self._leading() else {}
        with self._pacer.guarded():
            history, self._bytes = await asyncio.to_thread(self._exchange, noted)
            self._pacer.recovered()
            self._dropped_until = max(self._dropped_until, history.dropped_until)
            self._stored = {pod.mark: pod.mode is not None for pod in history.pods}
            self._unsaved = {
                mark: pod
                for mark, pod in self._unsaved.items()
                if pod is not noted.get(mark) and self._is_news(pod)
            }

    async def _sync_if_due(self) -> None:
        if self._unsaved and self._cooldown.is_over:
            with self._cooldown.timed():
                await self.sync()

    def _exchange(self, noted: dict[str, FinishedPod]) -> tuple[PodHistory, int]:
        """The stored history afterwards, and its size. It runs in a thread."""
        after = PodHistory()

        def with_noted(stored: Stored) -> bytes | None:
            nonlocal after
            after = history = stored.history()
            if not noted:
                return None
            dropped_until = max(history.dropped_until, self._dropped_until)
            after, data = packed(
                PodHistory(history.began or self._began, dropped_until, history.pods), noted.values()
            )
            return None if after == history else data

        in_base64 = HISTORY.content(HISTORY.change(self._api, with_noted)) or ""
        return after, len(in_base64) * 3 // 4

    def _with_annotation(self, pod: FinishedPod, source: PodObject) -> FinishedPod:
        """For a pod that another replica placed. Its owner may have written this, so what we know wins."""
        told = with_record(pod, record_on(source))
        if told is pod or pod.bound < self._began:
            return told
        return replace(told, mode=self._cache.settings.mode.value) if pod.ours else pod

    def _is_news(self, pod: FinishedPod) -> bool:
        has_estimate = self._stored.get(pod.mark)
        return pod.ended > self._dropped_until and (has_estimate is None or bool(pod.mode) > has_estimate)

    def _note(self, pod: FinishedPod) -> None:
        if not self._is_news(pod):
            return
        self._unsaved[pod.mark] = pod
        self._accuracy.check(pod)
        # In one go, so that the sorting is paid for once in a thousand pods.
        if len(self._unsaved) > MOST_PODS * 1.2:
            pods = sorted(self._unsaved.values(), key=lambda each: each.ended)
            self._dropped_until = pods[-MOST_PODS - 1].ended
            self._unsaved = {each.mark: each for each in pods[-MOST_PODS:]}
