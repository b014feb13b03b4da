"""Learns from pods as they finish, and keeps the stored table in step, off the path of any request.

The table in use is always the stored one plus the lessons that it lacks. So whoever else writes it, be it
another replica or `firstdone speeds`, those lessons are simply added to the new one.
"""

import asyncio
import heapq
import logging
from collections.abc import Callable, Iterable
from http import HTTPStatus
from itertools import count, islice
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from firstdone.cache.cache import Cache
from firstdone.cache.occupant import Occupant
from firstdone.cluster.config_map import MOST_TRIES, SPEEDS, Stored
from firstdone.controller.accuracy import Accuracy
from firstdone.controller.lessons import Ended, may_teach, note_end, study
from firstdone.controller.metrics import Metrics
from firstdone.controller.pacing import Pacer
from firstdone.estimate.learned.bounds import MOST_COUNTED
from firstdone.estimate.learned.table import Lesson, learn
from firstdone.formats.speeds import Table, WorkKind, pod_mark, table_text
from firstdone.formats.versions import UnreadableError
from firstdone.kube.client import Api, ApiError
from firstdone.kube.objects import PodObject
from firstdone.workload.pod import pod_uid
from firstdone.workload.termination import Result, ended_at
from firstdone.workload.workload import EngineFlags, Workload

log = logging.getLogger(__name__)

TICK_S = 0.1
# Between two exchanges with the API server: a second, and more for a big table, to spare etcd.
SYNC_S = 1.0
SYNC_S_PER_ENTRY = 0.01
# Pods to review, and lessons to save. The latest are kept, and more than a table counts one by one.
MOST_WAITING = MOST_COUNTED + 500
# Reviewing rests this long after each pod, so that thousands of them do not slow the scheduler.
REST_S = 0.002
# Between two kinds, so that hundreds of them do not slow the scheduler.
WARMING_REST_S = 0.001


class Learner:
    """Turns finished pods into lessons, gives them to the estimator, and saves them."""

    def __init__(
        self,
        cache: Cache,
        api: Api,
        metrics: Metrics,
        *,
        clock: Callable[[], float],
        synced: Callable[[], bool],
        leading: Callable[[], bool],
    ) -> None:
        self._cache, self._api, self._clock = cache, api, clock
        self._synced, self._leading = synced, leading
        self._metrics = Accuracy(metrics.registry)
        self._pacer = Pacer(f"learning into {SPEEDS}", metrics.errors.labels("learn"))
        # A heap, by when each pod ended.
        self._waiting: list[tuple[int, int, Ended]] = []
        self._order = count()
        self._table = Table()
        self._unsaved: dict[str, Lesson] = {}
        # The kinds whose entries have changed since they were last fitted.
        self._cold: set[WorkKind] = set()
        self._changing = asyncio.Lock()
        # Of the ConfigMap on which the table rests.
        self._version = ""
        self._readable = True
        # Set once the stored table has been read, or has failed to be.
        self.looked = asyncio.Event()

    def pod_finished(self, source: PodObject) -> None:
        """Called before the cache drops the pod, and again whenever the pod is listed or changes."""
        self._note(pod_uid(source), source)

    def pod_gone(self, uid: str) -> None:
        """Called before the cache drops the pod."""
        if (occupant := self._cache.occupants.get(uid)) and occupant.pod.node:
            self._note(uid, None)

    async def run(self) -> None:
        """Returns after `stop`, once what is left has been saved."""
        await asyncio.gather(
            self._pacer.repeat(self._sync, rest=self._sync_rest),
            self._pacer.repeat(self._study, rest=TICK_S),
            self._pacer.repeat(self._warm_if_synced, rest=TICK_S),
        )
        with self._pacer.guarded():
            await self._study()
            if self._unsaved and self._leading():
                await self._sync()

    def stop(self) -> None:
        self._pacer.stop()

    async def warm_up(self) -> None:
        """Called once the nodes are known, and before any request is answered."""
        with self._pacer.guarded():
            await self._warm()

    async def _warm_if_synced(self) -> None:
        """The standby estimates nothing, and would otherwise have it all to do when it takes over."""
        if self._synced():
            await self._warm()

    async def _warm(self) -> None:
        kinds, self._cold = self._cold, set()
        await warm(self._cache, kinds)

    def _note(self, uid: str, source: PodObject | None) -> None:
        cache, now = self._cache, self._clock()
        if self._table.has_counted(pod_mark(uid), ended_at(source) if source else int(now)):
            return
        with self._pacer.guarded():
            ended = note_end(cache, source, cache.occupants.get(uid), now)
            # Pods that have nothing to do with firstdone must not take the room of those that do.
            if ended.pod.gpus or may_teach(cache, ended.pod):
                keep = heapq.heappush if len(self._waiting) < MOST_WAITING else heapq.heappushpop
                keep(self._waiting, (ended.ended, next(self._order), ended))

    async def _study(self) -> None:
        if not self._waiting or not self._synced():
            return
        batch, self._waiting = sorted(self._waiting), []
        lessons: list[tuple[Lesson, Ended]] = []
        for *_, ended in batch:
            if self._table.has_counted(pod_mark(ended.pod.uid), ended.ended):
                continue
            with self._pacer.guarded():
                lesson, refusal = study(self._cache, ended)
                lessons += [(lesson, ended)] if lesson else []
                if refusal and ended.occupant:
                    self._count(refusal)
            await asyncio.sleep(0 if self._pacer.stopping else REST_S)
        if not lessons:
            return
        async with self._changing:
            table, results = await asyncio.to_thread(learn, self._table, [lesson for lesson, _ in lessons])
            for lesson, ended in lessons:
                if result := results.pop(lesson.mark, None):
                    self._unsaved[lesson.mark] = lesson
                    if lesson.seconds:
                        self._count(result, ended.occupant, lesson.seconds)
            for mark in list(islice(self._unsaved, max(0, len(self._unsaved) - MOST_WAITING))):
                del self._unsaved[mark]
            self._use(table)

    def _count(self, result: Result, occupant: Occupant | None = None, actual: float = 0) -> None:
        """Both replicas see every pod, and their metrics are summed."""
        if not self._leading():
            return
        self._metrics.finished.labels(result).inc()
        # The estimate of a pod that is not expected to end was made only to rank the nodes.
        timing = occupant.timing if occupant and occupant.pod.ends else None
        if timing and timing.trusted and timing.total > timing.pull:
            self._metrics.compare(estimated=timing.total - timing.pull, actual=actual)

    def _sync_rest(self) -> float:
        return SYNC_S + SYNC_S_PER_ENTRY * (
            len(self._table.entries) + len(self._table.series) + len(self._table.samples)
        )

    async def _sync(self) -> None:
        """On a conflict, tries again at once: the other writer has just finished."""
        for _ in range(MOST_TRIES):
            try:
                await self._exchange()
                self._pacer.recovered()
                return
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT:
                    raise
            finally:
                self.looked.set()

    async def _exchange(self) -> None:
        stored = await asyncio.to_thread(SPEEDS.fetch, self._api)
        if stored.version != self._version:
            await self._rest_on(stored)
        if self._unsaved and self._readable and self._leading():
            saving, table = list(self._unsaved), self._table
            saved = await asyncio.to_thread(lambda: SPEEDS.save(self._api, table_text(table), over=stored))
            self._version = saved.version
            for mark in saving:
                self._unsaved.pop(mark, None)
            self._metrics.unsaved.set(len(self._unsaved))

    async def _rest_on(self, stored: Stored) -> None:
        async with self._changing:
            try:
                table = await asyncio.to_thread(stored.table)
            except UnreadableError as error:
                log.error("%s is left alone, and nothing new is saved: %s", SPEEDS, error)
                self._readable = False
            else:
                if not table.counted:
                    table = self._emptied(table)
                table, lacking = await asyncio.to_thread(learn, table, list(self._unsaved.values()))
                self._unsaved = {mark: self._unsaved[mark] for mark in lacking}
                self._readable = True
                self._use(table)
            self._version = stored.version
            self._metrics.unreadable.set(not self._readable)

    def _emptied(self, table: Table) -> Table:
        """Whoever deleted the ConfigMap does not want it filled again from the same old pods."""
        counted = {mark: ended for mark, ended in self._table.counted.items() if mark not in self._unsaved}
        return replace(table, counted=counted, counted_until=self._table.counted_until)

    def _use(self, table: Table) -> None:
        earlier = {entry.key: entry.runs for entry in self._table.entries}
        self._cold.update(entry.work for entry in table.entries if earlier.get(entry.key) != entry.runs)
        self._table = table
        self._cache.use_speeds(table, self._clock())
        self._metrics.entries.set(len(table.entries) + len(table.series))
        self._metrics.unsaved.set(len(self._unsaved))


async def warm(cache: Cache, kinds: Iterable[WorkKind]) -> None:
    """Fits the learned table before a request needs it.

    The first estimate for a kind of work fits all its entries, which takes a third of a second for the most
    that a table holds. Asking for that estimate ahead of time leaves the fits behind.
    """
    for kind in kinds:
        if len(cache.fleet):
            cache.estimator.estimate(work_of(kind), rows=np.array([0]), doubts_fit=False)
        await asyncio.sleep(WARMING_REST_S)


def work_of(kind: WorkKind) -> Workload:
    """A job of this kind."""
    flags = (flag.partition("=") for flag in (kind.flags or "").split())
    told = msgspec.convert(
        {name.replace("-", "_"): value for name, _, value in flags}, EngineFlags, strict=False
    )
    fields: dict[str, Any] = msgspec.structs.asdict(kind) | {"flags": told}
    return Workload(**fields, tokens=1)
