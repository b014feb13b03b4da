"""Keeps the plan up to date in the background, so that filter only reads it."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable

from firstdone.cache.cache import Cache
from firstdone.cache.demand import Demand, Plans, Problems, solve
from firstdone.controller.board import Board
from firstdone.controller.metrics import Metrics
from firstdone.controller.queue import MANY_PODS, QUIET_S, Queue
from firstdone.scheduler.settings import Mode
from firstdone.workload.pod import Pod

log = logging.getLogger(__name__)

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
        self._demand = Demand(cache)
        self._revision = self._scaled = -1
        self._planned = self._rested = 0.0

    async def run(self) -> None:
        while True:
            await self.tick()
            await asyncio.sleep(BURST_TICK_S if self._is_plain_burst() else TICK_S)

    async def tick(self) -> None:
        # Apart, so that held pods are woken although planning fails.
        for step in (self._replan, self._wake_due):
            try:
                await step()
            except Exception:
                log.exception("planning failed, so no pod is held and each is placed on its own")
                self._metrics.errors.labels("plan").inc()
                self._board.plans, self._board.can_plan = {}, False
                await asyncio.sleep(REFRESH_S)

    def _is_plain_burst(self) -> bool:
        queue = self._queue
        return bool(
            queue
            and not self._board.plans
            and len(queue.tickets) > MANY_PODS
            and queue.in_burst(self._clock())
        )

    async def _give_way(self, until: float) -> None:
        await asyncio.sleep(0)
        while (queue := self._queue) and len(queue.tickets) > DEEP and time.monotonic() < until:
            if self._clock() - queue.attempts.last > TICK_S:
                return
            await asyncio.sleep(TICK_S)

    async def _replan(self) -> None:
        queue = self._queue
        if queue:
            queue.expire(self._clock())
        outdated = self._revision != self._cache.revision or time.monotonic() - self._planned > REFRESH_S
        if self._scaled != self._cache.revision:
            self._scaled = self._cache.revision
            self._cache.rescale()
        if self._cache.settings.mode is Mode.PLAN and outdated and time.monotonic() >= self._rested:
            self._revision, began = self._cache.revision, time.monotonic()
            self._board.plans, self._board.can_plan = await self._plan(), True
            self._planned = time.monotonic()
            self._rested = self._planned + min(REST * (self._planned - began), REFRESH_S)

    async def _wake_due(self) -> None:
        if self._queue:
            for pod in self._queue.due(self._board.plans, self._clock(), holds=self._board.may_hold):
                self._wake(pod)

    async def _plan(self) -> Plans:
        cache, queue = self._cache, self._queue
        if queue:
            pods = queue.waiting()
            if not self._board.is_fresh() or not _needs_a_plan(cache, queue, pods, self._clock()):
                return {}
        else:
            pods = cache.unplaced()
        with self._metrics.planning.time():
            now, until = self._clock(), time.monotonic() + GIVE_WAY_S
            steps = self._demand.gather(pods, now)
            try:
                while True:
                    next(steps)
                    await self._give_way(until)
            except StopIteration as done:
                problems: Problems = done.value
            return await asyncio.to_thread(solve, problems, now=now, tie=cache.settings.tie)


def _needs_a_plan(cache: Cache, queue: Queue, pods: list[Pod], now: float) -> bool:
    """While there is a GPU for everyone and nobody waits, a plan would only slow the scheduler down."""
    wanted: Counter[str] = Counter()
    for pod in pods:
        if queue.is_held(pod) or pod.scheduling.refused or now - queue.attempts.last > QUIET_S:
            return True
        wanted[pod.gpu_resource] += pod.gpus
    return any(gpus > cache.ledger.free(resource).sum() for resource, gpus in wanted.items())
