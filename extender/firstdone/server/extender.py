"""Filter, prioritize and preempt. Whatever goes wrong in here, Kubernetes is left to schedule as it would."""

import logging
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from itertools import compress
from typing import TypeVar

import numpy as np

from firstdone.cache.cache import Cache
from firstdone.cache.limits import is_scored
from firstdone.cache.pending import pending_pod, snapshot_around
from firstdone.controller.account import describe_hold
from firstdone.controller.metrics import Metrics
from firstdone.controller.queue import Queue
from firstdone.controller.replanner import Board
from firstdone.estimate.arrays import Floats, Mask
from firstdone.estimate.totals import Estimates
from firstdone.kube.objects import PodObject
from firstdone.scheduler.candidates import favoured, node_costs
from firstdone.scheduler.decide import NO_LAG, Decision, decide
from firstdone.scheduler.holds import next_limit
from firstdone.scheduler.pods import PendingPod
from firstdone.scheduler.reasons import Hold
from firstdone.scheduler.scores import TOP_SCORE, scores
from firstdone.scheduler.settings import Mode
from firstdone.scheduler.snapshot import Snapshot
from firstdone.scheduler.usage import NEWS_S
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
        return self._cache.estimate(self.pod, self.began)

    @cached_property
    def entry(self) -> PendingPod:
        return pending_pod(self._cache, self.pod, self.began, self.offer.offered)

    @cached_property
    def snapshot(self) -> Snapshot:
        return snapshot_around(self._cache, self.pod, self.began)

    @cached_property
    def costs(self) -> Floats:
        return node_costs(self.snapshot, self.entry, self.began)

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
        if not (self.cache.work_of(pod) or pod.gpus) or not call.names:
            return None

        offer, estimates, decision = cycle.offer, cycle.estimates, self._decide(cycle)
        handed_over = self._changing_hands(cycle, decision)
        hold = self._note(cycle, decision, keep_reason=handed_over is not None)
        if self.mode is Mode.SHADOW:
            return None

        narrows = self.mode is Mode.PLAN and cycle.entry.ends
        welcome = not estimates.work.reuse_server and not (
            narrows and offer.has_unknown_nodes and _knows_better(cycle)
        )
        passed = offer.in_order(decision.passed, for_unknown_nodes=welcome)
        refused, full = refusals(offer, estimates, passed, hold), {}
        if handed_over is not None:
            full = as_full(offer, estimates.work, handed_over)
            refused = {name: reason for name, reason in refused.items() if name not in full}
        if call.nodes is None:
            return protocol.filter_reply(names=offer.keeping(passed), refused=refused, full=full)
        nodes = list(compress(call.nodes, passed.tolist()))
        return protocol.filter_reply(nodes=nodes, refused=refused, full=full)

    def _decide(self, cycle: Cycle) -> Decision:
        pod, offered, now, queue = cycle.pod, cycle.offer.offered, cycle.began, self.queue
        plans = self.board.plans if self.board.may_hold and not cycle.offer.has_unknown_nodes else None
        if queue:
            queue.recall_offer(pod, offered)
        decision = decide(
            cycle.snapshot, plans, cycle.entry, offered, now, lag=queue.lag(now) if queue else NO_LAG
        )
        # On a node that was not offered although it has room, the scheduler may see a victim that we did not.
        if decision.hold and queue and queue.note_unoffered(pod, offered, now):
            del cycle.entry
            return self._decide(cycle)
        return decision

    def _note(self, cycle: Cycle, decision: Decision, *, keep_reason: bool) -> str | None:
        """Tells the queue and the metrics of the answer. Returns the reason for a hold."""
        pod, offered, now = cycle.pod, cycle.offer.offered, cycle.began
        queue, (passed, hold, _) = self.queue, decision
        if is_scored(self.cache, pod) or pod.work:
            self._record_scores(cycle, hold)
        if hold is None:
            if queue:
                best = int(np.where(passed, cycle.costs, np.inf).argmin()) if passed.any() else None
                queue.answered(pod, offered, passed, best, now)
            return None
        words = partial(describe_hold, hold, self.cache.fleet.nodes)
        if queue is None:
            return words()
        queue.held(pod, offered, next_limit(cycle.snapshot, cycle.entry, now), now)
        return queue.steady_reason(pod, words, now, keep=keep_reason)

    def _record_scores(self, cycle: Cycle, hold: Hold | None = None) -> None:
        awaited = None
        if hold and hold.awaited is not None and hold.wait < np.inf:
            awaited = hold.awaited, hold.wait
        self.metrics.decisions.record(
            cycle.pod, cycle.estimates, cycle.costs, cycle.offer.offered, self.cache, cycle.began, awaited
        )

    def _changing_hands(self, cycle: Cycle, decision: Decision) -> Mask | None:
        """For a held pod that has been refused before: the nodes that have just come free for another."""
        pod, usage = cycle.pod, self.cache.usage
        if not (decision.hold and decision.waits is not None and pod.scheduling.refused):
            return None
        # The scheduler may offer a GPU before our watch has heard that it is free.
        is_news = usage.just_freed(cycle.began) | ~usage.has_room(pod.gpu_resource, pod.gpus)
        is_news[self.queue.changing_hands(cycle.began) if self.queue else []] = True
        nodes: Mask = cycle.offer.offered & cycle.estimates.fits & (decision.waits > 0) & is_news
        return nodes if nodes.any() else None

    def _prioritize(self, call: Call) -> bytes | None:
        now, cycle, self._cycle = self.clock(), self._cycle, None
        if cycle and cycle.call.pod is call.pod and self._still_holds(cycle, now):
            cycle.continue_with(call)
        else:
            cycle = Cycle(call, self.cache, self._directory(), now)
            if cycle.pod.work:
                self._record_scores(cycle)
        if self.mode is Mode.SHADOW or not is_scored(self.cache, cycle.pod) or not call.names:
            return None

        offer = cycle.offer
        among = favoured(cycle.snapshot, cycle.entry, offer.offered & cycle.estimates.fits)
        marks = scores(cycle.costs, among, self.cache.settings.tie)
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
        if self.mode is Mode.SHADOW:
            return set()
        cache, state = self.cache, self.cache.wait_state(pod)
        if self.queue and self.queue.is_held(pod) and now - state.came < SAME_CYCLE_S:
            # It has just turned down a free GPU, so the scheduler sees a victim that our watch has yet to.
            return set(victims)
        fits, rows = cache.estimated(pod).estimates.fits if pod.work else None, cache.fleet.rows
        # A pod must not evict the server that it came to call.
        servers = {server.pod.uid for server in cache.servers_for(pod.work)} if pod.work else set()
        held = state.first_held or pod.scheduling.held_since
        return {
            name
            for name, uids in victims.items()
            if (fits is not None and name in rows and not fits[rows[name]])
            or servers.intersection(uids)
            or (held and any(self._came_since(held, uid) for uid in uids))
        }

    def _came_since(self, held: float, victim: str) -> bool:
        """Whether it may be there only because of a hold. True if its binding has yet to be heard of."""
        occupant = self.cache.occupants.get(victim)
        return occupant is None or max(occupant.since, occupant.pod.created) >= held - NEWS_S


def _read(source: PodObject, cache: Cache, now: float) -> Pod:
    previous = cache.pending.get(source.metadata.uid)
    return cache.informed(read_pod(source, now=now, scheduler=cache.settings.scheduler, previous=previous))


def _knows_better(cycle: Cycle) -> bool:
    """Whether a node with real figures is on offer, which outranks a node that the cache lacks."""
    return bool((cycle.offer.offered & cycle.estimates.fits & ~cycle.estimates.unknown).any())
