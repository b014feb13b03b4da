"""The only loop on virtual time. Forecasts and replays both do as kube-scheduler and filter would."""

import heapq
import math
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from firstdone.estimate.arrays import Floats, Mask
from firstdone.estimate.learned.lengths import PastJob, Rung
from firstdone.scheduler.candidates import node_costs, run_seconds
from firstdone.scheduler.decide import decide, expected_waits
from firstdone.scheduler.holds import next_limit, why_unplanned
from firstdone.scheduler.order import FRONT
from firstdone.scheduler.plan import Booking, Plans, plan
from firstdone.scheduler.pods import PendingPod, RunningPod
from firstdone.scheduler.reasons import Reason
from firstdone.scheduler.settings import Mode
from firstdone.scheduler.snapshot import Snapshot, Start
from firstdone.scheduler.visits import Visit, Visitors

# With nothing happening, the extender plans again no sooner than this.
QUIET_S = 1.0
# A forecast's first plans are made just when the extender would make them: this many, or fewer in a deep
# queue. After that each is followed for several pods, so that about `FAR_PLANS` more reach its end.
CLOSE_PLANS, LEAST_CLOSE_PLANS, DEEP, FAR_PLANS = 256, 24, 250, 64
# Such a plan looks only at this many pods of each team and need. All are sorted again before those run low.
NEAR = 8 * FRONT

# Seconds, or a dislike, for each node.
ByNode = Callable[[PendingPod], Floats]


class Placement(NamedTuple):
    """When and where a pod, or each member of a gang, gets its GPUs."""

    pod: PendingPod
    rows: tuple[int, ...]
    start: float
    # inf if nothing says when.
    end: float
    # Its end is by its length, and not by its deadline.
    timed: bool
    # In a replay, as of its start.
    unplanned: Reason | None = None
    # For the pod that is watched: the moment at which each node would have had room for it.
    chances: Floats | None = None
    # As `RunTimes.uncertainty`, on its first node.
    uncertainty: float = 0.0


def play(
    snapshot: Snapshot,
    now: float,
    *,
    arrivals: Iterable[PendingPod] = (),
    run_time: ByNode | None = None,
    strategy: ByNode | None = None,
    learns: bool = True,
    visits: Iterable[Visit] = (),
    successor: Callable[[str, float], PendingPod | None] | None = None,
    watched: str | None = None,
    pause: Callable[[], object] = lambda: None,
) -> dict[str, Placement]:
    """By key, in the order of their starts. A pod with none is behind pods that are not expected to end.

    With a `run_time` it is a replay, which `learns` as the extender would. With none, every estimate comes
    true. `strategy` picks among the nodes that pass, in place of the fastest. `successor` gives the pod, if
    any, that a controller makes when that one ends. `pause` is called before each plan.
    """
    return _Play(snapshot, now, run_time, strategy, learns, successor, watched, pause).run(arrivals, visits)


def scheduler_order(pod: PendingPod) -> tuple[int, float, str]:
    """Lower is tried first."""
    return -pod.priority, pod.created, pod.key


class _Play:
    """A copy of the snapshot on its way to the end of the queue."""

    def __init__(
        self,
        snapshot: Snapshot,
        now: float,
        run_time: ByNode | None,
        strategy: ByNode | None,
        learns: bool,
        successor: Callable[[str, float], PendingPod | None] | None,
        watched: str | None,
        pause: Callable[[], object],
    ) -> None:
        self._now, self._run_time, self._strategy = now, run_time, strategy
        self._learns, self._successor, self._watched, self._pause = learns, successor, watched, pause
        self._usage, self._pending = snapshot.usage.copy(), dict[str, PendingPod]()
        self._foreign = dict(snapshot.foreign)
        self._first = replace(
            snapshot,
            usage=self._usage,
            pending=self._pending,
            starts=snapshot.starts.copy(),
            foreign=self._foreign,
        )
        self._plans_ahead = snapshot.settings.mode is Mode.PLAN
        # The keys of the pods near the front, and how many starts they will do for.
        self._near, self._near_until = list[str](), 0
        # Pods that kube-scheduler would offer the same nodes, oldest first.
        self._alike: dict[Hashable, dict[str, None]] = {}
        for pod in sorted(snapshot.pending.values(), key=scheduler_order):
            self._add(pod)
        self._count = count()
        self._ends = sorted((end, next(self._count), key) for key, end in self._usage.ends(now).items())
        self._placements: dict[str, Placement] = {}
        deep = max(len(self._pending), DEEP)
        self._close_plans = math.inf if run_time else max(CLOSE_PLANS * DEEP // deep, LEAST_CLOSE_PLANS)

    def run(self, arrivals: Iterable[PendingPod], visits: Iterable[Visit]) -> dict[str, Placement]:
        future = deque(sorted(arrivals, key=lambda pod: pod.created))
        visitors = Visitors(visits, self._usage)
        while True:
            arrived = []
            while future and future[0].created <= self._now:
                arrived.append(future.popleft())
            if visitors.are_due(self._now):
                for visit in visitors.seat([*self._pending.values(), *arrived], self._now):
                    self._end_at(visit.end, visit.pod.key)
            review, idling = self._start_all_that_may(arrived)
            next_end = self._ends[0][0] if self._ends else math.inf
            until = min(review, next_end, future[0].created if future else math.inf)
            if until == math.inf or not (future or self._pending or self._successor):
                return self._placements
            for pod in map(self._pending.__getitem__, idling):
                self._pending[pod.key] = replace(pod, idled=pod.idled + until - self._now)
            self._advance(until)

    def _start_all_that_may(self, arrived: Sequence[PendingPod]) -> tuple[float, list[str]]:
        """Returns when a hold may stop being right, and the pods that wait beside an idle GPU until then."""
        # A new pod reaches filter before any plan covers it. Pods that arrive together are planned together.
        if self._plans_ahead and len(arrived) == 1 and arrived[0].size == 1:
            snapshot = replace(self._first)
            if snapshot.open_to(new := arrived[0]).any():
                plans = plan(snapshot, self._now)
                self._add(new)
                self._try(replace(self._first), plans, new)
                arrived = ()
        for pod in arrived:
            self._add(pod)
        while True:
            snapshot = replace(self._first)
            lines = [keys for keys in self._alike.values() if snapshot.open_to(self._head(keys)).any()]
            if not lines:
                return math.inf, []
            self._pause()
            if len(self._placements) < self._near_until:
                near = {key: self._pending[key] for key in self._near if key in self._pending}
                if self._follow(snapshot, plan(replace(snapshot, pending=near), self._now)):
                    self._close_plans -= 1
                    continue
            plans = plan(snapshot, self._now) if self._plans_ahead else {}
            self._close_plans -= bool(plans)
            if self._close_plans < 0 and self._follow(snapshot, plans):
                self._note_the_front(plans)
                continue
            if not any(self._try(snapshot, plans, pod) for pod in self._worth_trying(snapshot, plans, lines)):
                idling = {key: left for each in plans.values() for key, left in each.patience.items()}
                return self._next_review(snapshot, plans, lines, idling.values()), list(idling)

    def _worth_trying(
        self, snapshot: Snapshot, plans: Plans, lines: Sequence[dict[str, None]]
    ) -> list[PendingPod]:
        """Filter refuses a pod that a fresh plan has wait, and answers like pods beyond the plan alike."""
        covered = {job.key: job for each in plans.values() for job in each.queue}
        firsts = (next((key for key in keys if key not in covered), None) for keys in lines)
        pods = [self._pending[key] for key in firsts if key is not None]
        for each in plans.values():
            is_firm = all(booking.job.pod.planned for booking in each.starting())
            for job in each.queue:
                own = each.booked.get(job.key)
                if not (own and not own[0].starts and job.gives_way and is_firm):
                    pods.append(job.pod)
        return sorted(pods, key=scheduler_order)

    def _try(self, snapshot: Snapshot, plans: Plans, pod: PendingPod) -> bool:
        offered = snapshot.open_to(pod)
        is_asked = pod.ours and offered.any()
        passed = decide(snapshot, plans, pod, offered, self._now).passed if is_asked else offered
        if not passed.any():
            return False
        own = plans[pod.resource].booked.get(pod.key) if pod.resource in plans else None
        if pod.size == 1:
            rows = [int(np.where(passed, self._dislike(snapshot, pod), np.inf).argmin())]
        elif own and own[0].starts:
            rows = [each.row for each in own]
        elif len(rows := self._first_places(snapshot, pod, offered)) < pod.size:
            return False
        self._start(snapshot, plans, pod, rows)
        return True

    def _dislike(self, snapshot: Snapshot, pod: PendingPod) -> Floats:
        return self._strategy(pod) if self._strategy else node_costs(snapshot, pod, self._now)

    def _first_places(self, snapshot: Snapshot, pod: PendingPod, offered: Mask) -> list[int]:
        """Each member in turn takes the best node with room. A gang still starts whole, or not at all."""
        places, dislike = self._usage.places_for(pod.requests) * offered, self._dislike(snapshot, pod)
        rows: Iterator[int] = (row for row in dislike.argsort().tolist() for _ in range(places[row]))
        return list(islice(rows, pod.size))

    def _start(self, snapshot: Snapshot, plans: Plans, pod: PendingPod, rows: Sequence[int]) -> None:
        now, times, length = self._now, pod.times(), snapshot.length(pod)
        chances, unplanned = None, why_unplanned(snapshot, pod, now) if self._run_time else None
        if pod.key == self._watched:
            chances = now + expected_waits(snapshot, plans, pod, snapshot.open_to(pod), now)
        is_guessed = pod.kind.basis is Rung.NONE
        is_known = pod.ends and (is_guessed or all(times.uncertainty[row] < math.inf for row in rows))
        own = max(float(run_seconds(snapshot, pod, now)[row]) for row in rows) if is_known else math.inf
        expected = math.inf if length.rung is Rung.NONE else own
        seconds = max(float(self._run_time(pod)[row]) for row in rows) if self._run_time else expected
        ends_by = min(now + pod.deadline, max(pod.ends_by, now))
        end = min(now + seconds, ends_by)
        for member, row in enumerate(rows):
            loading = -math.inf if times.loaded is None else now + float(times.loaded[row])
            key, held = (pod.key, member) if member else pod.key, dict(pod.requests)
            about = pod.priority, held, pod.resource, pod.kind, now, own / length.factor, ends_by, loading
            self._usage.add(RunningPod(key, row, *about))
            self._end_at(end, key)
        self._first.starts.add(
            Start(now, rows[0], pod.created, expected, pod.namespace, pod.resource, pod.gpus, pod.reach)
        )
        if not pod.ours:
            foreign = self._foreign
            foreign[pod.resource] = min(foreign.get(pod.resource, pod.priority), pod.priority)
        timed = end == now + seconds < math.inf
        self._placements[pod.key] = Placement(
            pod, tuple(rows), now, end, timed, unplanned, chances, float(times.uncertainty[rows[0]])
        )
        del self._pending[pod.key], (keys := self._alike[_shape(pod)])[pod.key]
        if not keys:
            del self._alike[_shape(pod)]

    def _advance(self, until: float) -> set[int]:
        """Returns the nodes on which a pod has ended."""
        self._now, rows = until, set()
        while self._ends and self._ends[0][0] <= until:
            pod = self._usage.remove(key := heapq.heappop(self._ends)[2])
            assert pod
            rows.add(pod.row)
            if self._successor and isinstance(key, str) and (made := self._successor(key, until)):
                self._add(made)
            if self._learns and pod.resource in pod.requests and not isinstance(key, tuple):
                self._learn(pod)
        return rows

    def _learn(self, pod: RunningPod) -> None:
        """A forecast has nothing to learn but who has used the GPUs."""
        placed = self._placements.get(str(pod.key)) if self._run_time else None
        pace = max(placed.pod.times().pace[row] for row in placed.rows) if placed else 1.0
        declared = pod.seconds if pod.kind.basis is Rung.DECLARED and pod.seconds < math.inf else None
        lengths = self._usage.lengths
        lengths.learn(PastJob(pod.kind, self._now - pod.start, pace, self._now, declared, bool(placed)))
        if placed:
            self._usage.use_lengths(lengths)

    def _follow(self, snapshot: Snapshot, plans: Plans) -> bool:
        """The one shortcut: start each node's pods in the plan's order, for its share of the queue."""
        before, lines = len(self._placements), dict[int, deque[Booking]]()
        bookings = [booking for each in plans.values() for booking in each.bookings]
        left = max(FAR_PLANS + self._close_plans, FAR_PLANS / 8)
        waits = sorted(each.wait for each in bookings if each.wait < math.inf)
        horizon = self._now + max(waits[: math.ceil(len(self._pending) / left)], default=0.0)
        for each in bookings:
            if each.starts and each.job.key in self._pending:
                rows = [member.row for member in plans[each.job.pod.resource].booked[each.job.key]]
                self._start_if_there_is_room(plans, each.job.pod, rows)
            elif not each.starts:
                lines.setdefault(each.row, deque()).append(each)
        if len(self._placements) == before:
            return False
        while self._ends and self._ends[0][0] <= horizon:
            for row in self._advance(self._ends[0][0]):
                while (line := lines.get(row)) and not line[0].job.is_gang:
                    if not self._start_if_there_is_room(plans, line[0].job.pod, [row]):
                        break
                    line.popleft()
        return True

    def _note_the_front(self, plans: Plans) -> None:
        seen, self._near = Counter[Hashable](), []
        for order in (each.order for each in plans.values()):
            for pod in map(order.pods.__getitem__, order.sequence):
                seen[need := (pod.namespace, pod.resource, pod.gpus, pod.reach, pod.planned)] += 1
                if seen[need] <= NEAR and pod.key in self._pending:
                    self._near.append(pod.key)
        self._near_until = 0 if self._successor else len(self._placements) + NEAR - 2 * FRONT

    def _start_if_there_is_room(self, plans: Plans, pod: PendingPod, rows: Sequence[int]) -> bool:
        """A plan counts only GPUs, so it may send a node more pods than its CPUs or memory have room for."""
        if has_room := all(self._usage.places_on(row, pod.requests) >= rows.count(row) for row in rows):
            self._start(replace(self._first), plans, pod, rows)
        return has_room

    def _next_review(
        self, snapshot: Snapshot, plans: Plans, lines: Sequence[dict[str, None]], patience: Iterable[float]
    ) -> float:
        """When a `max-wait` or a pod's patience ends, or a running pod is late."""
        pods = [job.pod for each in plans.values() for job in each.queue] + [*map(self._head, lines)]
        limits = [next_limit(snapshot, pod, self._now) for pod in pods if pod.planned]
        late = [each.capacity.busy_for.min(initial=math.inf) for each in plans.values() if self._run_time]
        soonest = self._now + max(min([*patience, *late], default=math.inf), QUIET_S)
        return min([soonest, *limits])

    def _end_at(self, end: float, key: Hashable) -> None:
        if end < math.inf:
            heapq.heappush(self._ends, (end, next(self._count), key))

    def _add(self, pod: PendingPod) -> None:
        self._pending[pod.key] = pod
        self._alike.setdefault(_shape(pod), {})[pod.key] = None

    def _head(self, keys: dict[str, None]) -> PendingPod:
        return self._pending[next(iter(keys))]


def _shape(pod: PendingPod) -> Hashable:
    return pod.priority, pod.planned, pod.size, pod.reach, pod.requests, pod.unoffered
