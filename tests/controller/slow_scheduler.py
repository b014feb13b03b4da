"""kube-scheduler's queue on virtual time, where each try takes a while, in front of a real extender."""

import heapq
import json

from firstdone.cache.pending import take_snapshot
from firstdone.controller.queue import Queue
from firstdone.scheduler.plan import plan
from firstdone.server.extender import Extender
from tests.builders import NOW, snapshot_of, timestamp
from tests.scheduler.asking import parsed

REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False"}]}
BACKOFF_S, TICK_S = 1.0, 0.1
# A pod whose reasons have changed has its status written, which takes this many times as long as a try.
WRITE_TRIES = 4


class SlowScheduler:
    """`jobs` are those of `demo.lab`. A refused pod is tried again after a pod's end or a wake."""

    def __init__(self, nodes, jobs, *, try_s):
        self.now, self.starts, self.ends, self._try_s = NOW, {}, {}, try_s
        self._cache = cache = snapshot_of(*nodes)
        self._queue = Queue(cache)
        self._extender = Extender(cache, clock=lambda: self.now, queue=self._queue)
        self._extender.board.synced = True
        self._jobs, self._pods, self._said = {job.name: job for job in jobs}, {}, {}
        self._free = {node.name: node.allocatable["nvidia.com/gpu"] for node in cache.fleet.nodes}
        self._events = sorted((NOW + job.arrives, job.name) for job in jobs)
        # By name: when each may be tried again.
        self._active, self._parked, self._planned = {}, {}, (NOW, -1)

    def run(self):
        while len(self.ends) < len(self._jobs):
            while self._events and self._events[0][0] <= self.now:
                name = heapq.heappop(self._events)[1]
                (self._end if name in self.starts else self._create)(name)
            self._tick()
            name = min(self._active, key=self._active.get, default=None)
            if name and self._active[name] <= self.now:
                self._try(name)
            else:
                self.now += TICK_S
        return self

    def _create(self, name):
        self._pods[name] = pod = self._jobs[name].pod()
        pod["metadata"] |= {"uid": name, "creationTimestamp": timestamp(int(self.now))}
        pod["spec"]["schedulerName"], self._active[name] = "firstdone", self.now
        self._tell(name)

    def _tell(self, name):
        self._cache.put_pod(pod := parsed(self._pods[name]), self.now)
        if pod.node:
            self._queue.forget(name)
        else:
            self._queue.confirm(pod, self.now)

    def _end(self, name):
        cache, pod, self.ends[name] = self._cache, self._cache.pod(name), self.now
        ran = cache.past_job(pod, seconds=self.now - self.starts[name], ended=self.now, succeeded=True)
        cache.usage.lengths.learn(ran)
        cache.usage.use_lengths(cache.usage.lengths)
        cache.remove_pod(name, self.now)
        self._free[pod.node] += pod.gpus
        self._active, self._parked = self._active | self._parked, {}

    def _tick(self):
        cache, queue, board, (made, revision) = self._cache, self._queue, self._extender.board, self._planned
        queue.expire(self.now)
        if self.now - made >= (1 if revision == cache.revision else 2 * TICK_S):
            self._planned = self.now, cache.revision
            board.plans = plan(take_snapshot(cache, self.now, pods=queue.waiting), self.now)
        for pod in queue.due(board.plans, self.now, holds=True):
            if pod.name in self._parked:
                self._active[pod.name] = self._parked.pop(pod.name)

    def _try(self, name):
        job, pod, _ = self._jobs[name], self._pods[name], self._active.pop(name)
        reply = {"NodeNames": [], "FailedAndUnresolvableNodes": {}}
        if offered := [node for node, free in self._free.items() if free >= job.gpus]:
            reply = json.loads(self._extender.filter(json.dumps({"Pod": pod, "NodeNames": offered}).encode()))
        self.now += self._try_s
        if reply["NodeNames"]:
            node = pod["spec"]["nodeName"] = min(reply["NodeNames"], key=job.seconds.get)
            self._free[node] -= job.gpus
            self.starts[name] = self.now
            heapq.heappush(self._events, (self.now + job.seconds[node], name))
            self._tell(name)
            return
        if self._said.get(name) != (reasons := sorted(reply["FailedAndUnresolvableNodes"].values())):
            self._said[name], pod["status"] = reasons, REFUSED
            self.now += WRITE_TRIES * self._try_s
            self._tell(name)
        self._parked[name] = self.now + BACKOFF_S
