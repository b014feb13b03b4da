"""Filter, prioritize and preempt. Whatever goes wrong in here, Kubernetes is left to schedule as it would."""

import logging
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from itertools import compress
from typing import TypeVar

from firstdone.cache.cache import Cache
from firstdone.cache.choice import Choice, choose, is_scored
from firstdone.cache.holds import max_wait
from firstdone.cache.preemption import came_during_hold
from firstdone.cache.reach import favoured
from firstdone.controller.board import Board
from firstdone.controller.metrics import Metrics
from firstdone.controller.queue import Queue
from firstdone.estimate.totals import Estimates
from firstdone.kube.objects import PodObject
from firstdone.scheduler.scores import TOP_SCORE, scores
from firstdone.scheduler.settings import Mode
from firstdone.server import protocol
from firstdone.server.names import Directory
from firstdone.server.offer import Offer
from firstdone.server.protocol import Call
from firstdone.server.refusals import as_full, refusals
from firstdone.workload.pod import Pod, read_pod

log = logging.getLogger(__name__)
T = TypeVar("T")

# How long filter's estimates serve the prioritize call that follows it.
SAME_CYCLE_S = 1.0


class Cycle:
    """One attempt to schedule one pod. Filter begins it, and prioritize reuses its work."""

    def __init__(self, call: Call, cache: Cache, directory: Directory, now: float) -> None:
        self.call, self.began, self.directory, self._cache = call, now, directory, cache
        self.pod = _read(call.pod, cache, now)

    @cached_property
    def offer(self) -> Offer:
        return Offer(self.call.names, self.directory)

    @cached_property
    def estimates(self) -> Estimates:
        assert self.pod.work
        return self._cache.estimate(self.pod.work, self.began)

    def continue_with(self, call: Call) -> None:
        if call.names is not self.call.names:
            self.offer = self.offer.narrowed(call.names)
        self.call = call


class Extender:
    """The three verbs. With no `queue`, as for a fleet file, no call leaves a mark on the next."""

    def __init__(self, cache: Cache, *, clock: Callable[[], float], queue: Queue | None = None) -> None:
        self.cache, self.mode, self.queue, self.clock = cache, cache.settings.mode, queue, clock
        self.board, self.metrics = Board(), Metrics()
        self._cycle: Cycle | None = None
        self._listed = -1, Directory([])

    def filter(self, body: bytes) -> bytes:
        call = protocol.read_call(body, None)
        return self._guarded("filter", lambda: self._filter(call)) or protocol.passing_all(call)

    def prioritize(self, body: bytes) -> bytes:
        call = protocol.read_call(body, self._cycle.call if self._cycle else None)
        return self._guarded("prioritize", lambda: self._prioritize(call)) or protocol.NO_SCORES

    def preempt(self, body: bytes) -> bytes:
        """Keeps the scheduler from evicting pods because of a hold, or on a node that filter would refuse."""
        pod, victims = protocol.read_victims(body)
        uids = protocol.victim_uids(victims)
        spared = self._guarded("preempt", lambda: self._spared(pod, uids)) or ()
        return protocol.victims_reply({name: each for name, each in victims.items() if name not in spared})

    def _guarded(self, verb: str, answer: Callable[[], T | None]) -> T | None:
        if not self.board.synced:
            return None
        try:
            return answer()
        except Exception:
            log.exception("%s failed, so Kubernetes decides alone for this pod", verb)
            self.metrics.errors.labels(verb).inc()
            return None

    def _filter(self, call: Call) -> bytes | None:
        now = self.clock()
        cycle = self._cycle = Cycle(call, self.cache, self._directory(), now)
        pod = cycle.pod
        if self.queue:
            self.queue.arrive(pod, now)
        if pod.work is None or not call.names:
            return None
        offer, estimates = cycle.offer, cycle.estimates
        choice = Choice(offer.offered & estimates.fits)
        if self.mode is Mode.PLAN:
            choice = self._choose(cycle)
        self.metrics.decisions.record(pod, estimates, offer.offered, self.cache, now, choice.awaited)
        if self.queue:
            self.queue.attempt(
                pod, estimates, offer.offered, choice, now, steers=self.mode is not Mode.SHADOW
            )
        if self.mode is Mode.SHADOW:
            return None
        narrows = self.mode is Mode.PLAN and pod.ends
        welcome = not pod.work.reuse_server and not (
            narrows and offer.has_unknown_nodes and _knows_better(cycle)
        )
        passed = offer.in_order(choice.passed, for_unknown_nodes=welcome)
        hold = self.queue.steady_reason(pod, choice, now) if self.queue else choice.hold
        refused, full = refusals(offer, estimates, passed, hold), {}
        if choice.changing_hands is not None:
            full = as_full(offer, estimates.work, choice.changing_hands)
            refused = {name: reason for name, reason in refused.items() if name not in full}
        if call.nodes is None:
            return protocol.filter_reply(names=offer.keeping(passed), refused=refused, full=full)
        nodes = list(compress(call.nodes, passed.tolist()))
        return protocol.filter_reply(nodes=nodes, refused=refused, full=full)

    def _choose(self, cycle: Cycle) -> Choice:
        pod, offered, now, queue = cycle.pod, cycle.offer.offered, cycle.began, self.queue
        decide = partial(
            choose,
            self.cache,
            pod,
            cycle.estimates,
            self.board.plans,
            offered=offered,
            now=now,
            holds=self.board.may_hold and not cycle.offer.has_unknown_nodes,
            lag=queue.lag if queue else 0.0,
        )
        if queue is None:
            return decide()
        queue.recall_offer(pod, offered)
        choice = decide()
        # On a node that was not offered although it has room, the scheduler may see a victim that we did not.
        return decide() if choice.hold and queue.note_unoffered(pod, offered, now) else choice

    def _prioritize(self, call: Call) -> bytes | None:
        now, cycle, self._cycle = self.clock(), self._cycle, None
        if cycle and cycle.call.pod is call.pod and self._still_holds(cycle, now):
            cycle.continue_with(call)
        else:
            cycle = Cycle(call, self.cache, self._directory(), now)
            if cycle.pod.work:
                self.metrics.decisions.record(
                    cycle.pod, cycle.estimates, cycle.offer.offered, self.cache, now
                )
        pod = cycle.pod
        if pod.work is None or self.mode is Mode.SHADOW or not is_scored(pod) or not call.names:
            return None
        offer, estimates = cycle.offer, cycle.estimates
        among = favoured(self.cache, pod, offer.offered & estimates.fits)
        marks = scores(estimates.total, among, self.cache.settings.tie)
        unknown_score = 0 if not offer.has_unknown_nodes or _knows_better(cycle) else TOP_SCORE
        return offer.scored(offer.in_order(marks, for_unknown_nodes=unknown_score))

    def _directory(self) -> Directory:
        fleet = self.cache.fleet
        if self._listed[0] != fleet.membership:
            self._listed = fleet.membership, Directory([node.name for node in fleet.nodes])
        return self._listed[1]

    def _still_holds(self, cycle: Cycle, now: float) -> bool:
        return now - cycle.began < SAME_CYCLE_S and cycle.directory is self._directory()

    def _spared(self, source: PodObject, victims: Mapping[str, list[str]]) -> set[str]:
        now = self.clock()
        pod = _read(source, self.cache, now)
        if pod.work is None or self.mode is Mode.SHADOW:
            return set()
        fits, rows = self.cache.estimate(pod.work, now).fits, self.cache.fleet.rows
        if self.queue and self.queue.is_held(pod) and now - self.cache.history(pod).came < SAME_CYCLE_S:
            # It has just turned down a free GPU, so the scheduler sees a victim that our watch has yet to.
            return set(victims)
        # The pod that took the GPU may itself have raised the time scale, which must not prolong its guard.
        is_guarded = now < min(max_wait(self.cache, pod).ends, self.cache.history(pod).held_until)
        # A pod must not evict the server that it came to call.
        servers = {server.pod.uid for server in self.cache.servers_for(pod.work)}
        return {
            name
            for name, uids in victims.items()
            if (name in rows and not fits[rows[name]])
            or servers.intersection(uids)
            or (is_guarded and any(came_during_hold(self.cache, pod, uid) for uid in uids))
        }


def _read(source: PodObject, cache: Cache, now: float) -> Pod:
    previous = cache.pending.get(source.metadata.uid)
    return cache.informed(read_pod(source, now=now, scheduler=cache.settings.scheduler, previous=previous))


def _knows_better(cycle: Cycle) -> bool:
    """Whether a node with real figures is on offer, which outranks a node that the snapshot lacks."""
    return bool((cycle.offer.offered & cycle.estimates.fits & ~cycle.estimates.unknown).any())
