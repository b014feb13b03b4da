"""Keeps the plan up to date in the background, so that filter only reads it."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from firstdone.cache.cache import Cache
from firstdone.cache.pending import Reading, take_snapshot
from firstdone.controller.metrics import Metrics
from firstdone.controller.pacing import Cooldown
from firstdone.controller.queue import MANY_PODS, QUIET_S, Queue
from firstdone.scheduler.plan import Plans, plan
from firstdone.scheduler.settings import Mode
from firstdone.workload.pod import Pod

log = logging.getLogger(__name__)
T = TypeVar("T")

# How soon a change is noticed.
TICK_S = 0.05
# With no change the plan is made again this often, since running pods overrun and pending ones age.
REFRESH_S = 1.0
# Planning rests for this many times as long as it took, so it never has more than a fifth of a core.
REST = 4
# A tick reads every pending pod. In a burst that needs no plan, it would only slow the scheduler down.
BURST_TICK_S = 0.5
# While the scheduler tries this many pods for a GPU that has come free, the old plan serves, for a while.
DEEP, GIVE_WAY_S = 500, 0.5
# Memory counts for more here than in a command, and time for less.
KEPT_ENTRIES = 250_000


@dataclass
class Board:
    """What the background work leaves for requests: the latest plan, and how far it can be relied on."""

    plans: Plans = field(default_factory=dict)
    # Until the cache is whole and has been planned, the extender has no opinion.
    synced: bool = False
    # False while a watch is failing.
    is_fresh: Callable[[], bool] = lambda: True
    can_plan: bool = True

    @property
    def may_hold(self) -> bool:
        return self.can_plan and self.is_fresh()


async def in_a_thread(work: Callable[[Reading], T], *, gives_way: Callable[[], bool] = lambda: False) -> T:
    """`work` comes back to the event loop for each small read of the cache, so requests go on meanwhile."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()

    async def call(read: Callable[[], Any]) -> Any:
        while gives_way():
            await asyncio.sleep(TICK_S)
        # At shutdown, so that the thread does not go on to the end of the queue.
        if task and task.cancelling():
            raise asyncio.CancelledError
        return read()

    return await asyncio.to_thread(
        work, lambda read: asyncio.run_coroutine_threadsafe(call(read), loop).result()
    )


class Replanner:
    """Puts each new plan on the board, and wakes the pods that it sets going."""

    def __init__(
        self,
        cache: Cache,
        board: Board,
        metrics: Metrics,
        *,
        clock: Callable[[], float],
        queue: Queue | None = None,
        wake: Callable[[Pod], None] = lambda pod: None,
    ) -> None:
        self._cache, self._board, self._metrics = cache, board, metrics
        self._clock, self._queue, self._wake = clock, queue, wake
        self._revision = -1
        self._rest, self._refresh = (
            Cooldown(lambda took: min(REST * took, REFRESH_S)),
            Cooldown(lambda _: REFRESH_S),
        )

    async def run(self) -> None:
        while True:
            await self.tick()
            await asyncio.sleep(BURST_TICK_S if self._is_plain_burst() else TICK_S)

    async def tick(self) -> None:
        # Apart, so that held pods are woken although planning fails.
        await self.replan()
        await self._guarded(self._wake_due)

    async def replan(self) -> None:
        await self._guarded(self._replan)

    async def _guarded(self, step: Callable[[], Awaitable[None]]) -> None:
        try:
            await step()
        except Exception:
            log.exception("planning failed, so no pod is held and each is placed on its own")
            self._metrics.errors.labels("plan").inc()
            self._board.plans, self._board.can_plan = {}, False
            await asyncio.sleep(REFRESH_S)

    def _is_plain_burst(self) -> bool:
        queue = self._queue
        is_unplanned = queue is not None and not self._board.plans and len(queue.entries) > MANY_PODS
        return bool(queue and is_unplanned and queue.in_burst(self._clock()))

    async def _replan(self) -> None:
        cache = self._cache
        if self._queue:
            self._queue.expire(self._clock())
        if self._refresh.is_over:
            with self._refresh.timed():
                cache.review(self._clock())
                self._revision = -1
        if cache.settings.mode is Mode.PLAN and self._revision != cache.revision and self._rest.is_over:
            with self._rest.timed():
                self._revision, begun = cache.revision, cache.gangs_begun
                plans = await self._plan()
                # Otherwise it may give another gang the GPUs that the rest of that one needs.
                if begun == cache.gangs_begun:
                    self._board.plans, self._board.can_plan = plans, True

    async def _wake_due(self) -> None:
        if self._queue:
            for pod in self._queue.due(self._board.plans, self._clock(), holds=self._board.may_hold):
                self._wake(pod)

    async def _plan(self) -> Plans:
        cache, queue, now, until = self._cache, self._queue, self._clock(), time.monotonic() + GIVE_WAY_S
        if queue and not (self._board.is_fresh() and _needs_a_plan(cache, queue, now)):
            return {}

        def work(reading: Reading) -> Plans:
            pods = queue.waiting if queue else None
            return plan(take_snapshot(cache, now, pods=pods, reading=reading, kept_entries=KEPT_ENTRIES), now)

        def is_handing_over() -> bool:
            is_deep = queue is not None and len(queue.entries) > DEEP and time.monotonic() < until
            return bool(queue and is_deep and self._clock() - queue.attempts.last <= TICK_S)

        with self._metrics.planning.time():
            return await in_a_thread(work, gives_way=is_handing_over)


def _needs_a_plan(cache: Cache, queue: Queue, now: float) -> bool:
    """While there is a GPU for everyone and nobody waits, a plan would only slow the scheduler down."""
    wanted: Counter[str] = Counter()
    for pod in queue.waiting():
        if queue.is_held(pod) or pod.scheduling.refused or now - queue.attempts.last > QUIET_S:
            return True
        wanted[pod.gpu_resource] += pod.gpus
    return any(gpus > cache.usage.free(resource).sum() for resource, gpus in wanted.items())
