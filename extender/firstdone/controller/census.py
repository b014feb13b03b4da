"""The pending pods, counted afresh for each scrape, so that no gauge waits for the scheduler's next try."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator

from prometheus_client.core import GaugeMetricFamily, Metric

from firstdone.cache.cache import Cache
from firstdone.cache.pending import held_until, why_unplanned
from firstdone.cache.reach import could_take, unoffered
from firstdone.controller.queue import Queue
from firstdone.scheduler.reasons import Cause
from firstdone.workload.pod import Pod

# Pods counted between two chances for a request to be answered.
STRIDE = 10


class Census:
    """How many pods are held and how many are not planned, when last counted."""

    def __init__(self, cache: Cache, queue: Queue | None, *, clock: Callable[[], float]) -> None:
        self._cache, self._queue, self._clock = cache, queue, clock
        self._unplanned: Counter[Cause] = Counter()
        self._holds: list[float] = []
        # The longest of the holds that have outlasted their pod's `max-wait`.
        self._overdue = 0.0

    async def take(self) -> None:
        """On the event loop, since it reads the snapshot."""
        cache, queue, now = self._cache, self._queue, self._clock()
        unplanned: Counter[Cause] = Counter()
        holds, overdue = [], 0.0
        pods = [pod for pod in cache.unplaced() if (pod.gpus or pod.work) and cache.is_ours(pod)]
        for count, pod in enumerate(pods, start=1):
            if reason := why_unplanned(cache, pod, now):
                unplanned[reason.cause] += 1
            if queue and queue.is_held(pod) and _is_kept_from_a_gpu(cache, pod):
                holds.append(now - (cache.wait_state(pod).first_held or now))
                if now >= held_until(cache, pod, now):
                    overdue = max(overdue, holds[-1])
            if count % STRIDE == 0:
                await asyncio.sleep(0)
        self._unplanned, self._holds, self._overdue = unplanned, holds, overdue

    def families(self) -> Iterator[Metric]:
        unplanned = GaugeMetricFamily(
            "firstdone_unplanned_pods", "Pending pods that the plan may not hold, by why.", labels=["reason"]
        )
        for cause in Cause:
            unplanned.add_metric([cause], self._unplanned[cause])
        yield unplanned
        scale = self._cache.typical_run
        yield GaugeMetricFamily(
            "firstdone_time_scale_seconds",
            "The median run time of recent jobs; 0 until one has finished.",
            scale or 0,
        )
        yield GaugeMetricFamily(
            "firstdone_default_max_wait_seconds",
            "How long a job of that length may be held, if it has no max-wait, deadline or CronJob.",
            self._cache.settings.default_max_wait(scale),
        )
        if self._queue:
            holds = self._holds
            yield GaugeMetricFamily(
                "firstdone_held_pods", "Pods kept from a free node by the plan.", len(holds)
            )
            yield GaugeMetricFamily(
                "firstdone_longest_hold_seconds",
                "How long the oldest held pod has waited.",
                max(holds, default=0),
            )
            yield GaugeMetricFamily(
                "firstdone_longest_overdue_hold_seconds",
                "The same, among the held pods that are past their own max-wait.",
                self._overdue,
            )


def _is_kept_from_a_gpu(cache: Cache, pod: Pod) -> bool:
    """No try follows when another pod takes the GPU that this one turned down, so its state cannot tell."""
    return not pod.scheduling.dormant and bool((could_take(cache, pod) & ~unoffered(cache, pod)).any())
