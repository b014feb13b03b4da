"""Reads the tails of running pods' logs for their progress, in the namespaces where it has the right.

One read at a time, in a thread, which hands back nothing but numbers.
"""

import asyncio
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus

from firstdone.cache.cache import Cache
from firstdone.controller.pacing import Pacer
from firstdone.kube.client import Api, ApiError
from firstdone.workload.pod import Pod
from firstdone.workload.progress import Tail, read_tail, total_in

log = logging.getLogger(__name__)

# The kubelet counts each 16 KiB of a bare bar as a line, and cuts off the newest text at the limit.
MOST_BYTES, MANY_LINES, FEW_LINES = 2**18, 200, 8
READS_A_ROUND, ROUND_S = 10, 2.0
# A pod is read again after a tenth of its age, or sooner if it is near its end, within these.
SOONEST_S, LATEST_S = 2.0, 120.0
# As many times more seldom, if no pod waits for its kind of GPU.
UNAWAITED = 4
# A namespace that has refused is tried again after this long.
REFUSED_S = 60.0
TIMEOUT_S = 5.0


@dataclass(slots=True)
class _Reads:
    """What is remembered of the reads of one pod."""

    last: float = -math.inf
    # From the head of its log, which is read once for each start of its container. 0 if it is not there.
    total: int | None = None
    started: float | None = None


class LogReader:
    """`changed` is told of each pod whose log has been read."""

    def __init__(
        self,
        cache: Cache,
        api: Api,
        *,
        clock: Callable[[], float],
        leading: Callable[[], bool],
        changed: Callable[[str, float], None],
    ) -> None:
        self._cache, self._api = cache, api
        self._clock, self._leading, self._changed = clock, leading, changed
        self._reads: dict[str, _Reads] = {}
        self._refused: dict[str, float] = {}

    async def run(self) -> None:
        await Pacer("reading progress").repeat(self.read_round, rest=ROUND_S)

    async def read_round(self) -> None:
        for pod in await self._due(self._clock()) if self._leading() else ():
            if pod.namespace in self._refused:
                continue
            reads = self._reads.setdefault(pod.uid, _Reads())
            if reads.started != pod.started:
                reads.total, reads.started = None, pod.started
            reads.last = self._clock()
            try:
                tail, reads.total = await asyncio.to_thread(self._read, pod, reads.total)
            except ApiError as error:
                # Its message may quote the log.
                log.debug("the log of %s/%s was not read: status %d", pod.namespace, pod.name, error.status)
                if error.status == HTTPStatus.FORBIDDEN:
                    self._refused[pod.namespace] = self._clock() + REFUSED_S
                continue
            if (current := self._cache.pod(pod.uid)) and current.started == pod.started:
                self._cache.progress.note_log(current, tail, now := self._clock())
                if pod.uid in self._cache.progress.uids:
                    self._changed(pod.uid, now)

    async def _due(self, now: float) -> list[Pod]:
        """The most overdue first, so that every pod has its turn however many there are."""
        cache = self._cache
        self._refused = {name: until for name, until in self._refused.items() if now < until}
        self._reads = {uid: reads for uid, reads in self._reads.items() if uid in cache.occupants}
        wanted = {pod.gpu_resource for pod in cache.pending.values() if pod.gpus}
        due: list[tuple[float, Pod]] = []
        for count, occupant in enumerate(list(cache.occupants.values()), start=1):
            if count % 200 == 0:
                await asyncio.sleep(0)
            pod = occupant.pod
            is_readable = pod.gpus and pod.namespace not in self._refused
            if not (is_readable and pod.started) or pod.lasting or pod.progress:
                continue
            found = cache.progress.expected(pod.uid, now)
            left = found.end - now if found and not found.stopped else math.inf
            interval = min(max(min((now - pod.started) / 10, left / 4), SOONEST_S), LATEST_S)
            interval *= 1 if pod.gpu_resource in wanted else UNAWAITED
            last = max(self._reads[pod.uid].last if pod.uid in self._reads else -math.inf, pod.started)
            if (lateness := (now - last) / interval) >= 1:
                due.append((lateness, pod))
        return [pod for _, pod in sorted(due, key=lambda each: -each[0])[:READS_A_ROUND]]

    def _read(self, pod: Pod, total: int | None) -> tuple[Tail, int | None]:
        for lines in (MANY_LINES, FEW_LINES):
            if len(data := self._fetch(pod, tailLines=lines)) < MOST_BYTES:
                break
        else:
            return Tail(), total
        tail = read_tail(text := data.decode(errors="replace"), total)
        if tail.lacks_total and total is None:
            total = total_in(self._fetch(pod).decode(errors="replace")) or 0
            tail = read_tail(text, total)
        return tail, total

    def _fetch(self, pod: Pod, **query: int) -> bytes:
        return self._api.call(
            "GET",
            f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/log",
            query={"container": pod.container, "limitBytes": MOST_BYTES, **query},
            timeout=TIMEOUT_S,
        )
