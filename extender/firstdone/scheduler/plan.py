"""Which pending pod goes to which node, and when, for the front of the queue."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

from firstdone.estimate.arrays import Floats, Ints
from firstdone.scheduler.assignment import assign
from firstdone.scheduler.bets import best_node, rather_than_wait, stake
from firstdone.scheduler.candidates import Candidate, candidate
from firstdone.scheduler.capacity import Capacity
from firstdone.scheduler.gangs import Spread, best_spread
from firstdone.scheduler.gathering import overtakers
from firstdone.scheduler.order import FRONT, Order
from firstdone.scheduler.pods import PendingPod
from firstdone.scheduler.scarcity import Scarcity
from firstdone.scheduler.snapshot import Snapshot
from firstdone.scheduler.timeline import Timeline

# Jobs that overtake a wide one may send it to gather on another node. What is left waits for the next plan.
MOST_REBOOKINGS = 3


class Booking(NamedTuple):
    """The node that a job, or one member of a gang, is meant for."""

    job: Candidate
    row: int
    wait: float
    # It has a free GPU.
    starts: bool
    seconds: float
    # When each GPU of the node is free, after this job and those booked before it.
    free_times: tuple[float, ...]


@dataclass(frozen=True)
class Plan:
    """For one GPU resource."""

    made: float
    capacity: Capacity
    order: Order
    # The pods that it covers, in their order.
    queue: Sequence[Candidate]
    # In the order in which they were made, and by key. A job for which no GPU will come free has none.
    bookings: Sequence[Booking]
    booked: Mapping[str, Sequence[Booking]]
    # The jobs that wait while a GPU that they could use is left idle, and for how much longer they will.
    patience: Mapping[str, float]
    _waits: dict[int, Floats] = field(default_factory=dict)

    def starting(self) -> Iterator[Booking]:
        return (each for each in self.bookings if each.starts)

    def expected_waits(self, gpus: int) -> Floats:
        """As things stood when it was made, with nobody ahead."""
        if gpus not in self._waits:
            self._waits[gpus] = self.capacity.waits(gpus)
        return self._waits[gpus]


# By GPU resource: pods that ask for different ones never compete.
Plans = Mapping[str, Plan]


def plan(snapshot: Snapshot, now: float) -> Plans:
    queues: dict[str, list[PendingPod]] = {}
    for pod in snapshot.pending.values() if snapshot.usage.size else ():
        if now >= pod.complete_at:
            queues.setdefault(pod.resource, []).append(pod)
    return {resource: _plan(snapshot, pods, now) for resource, pods in queues.items()}


def _plan(snapshot: Snapshot, pods: Sequence[PendingPod], now: float) -> Plan:
    """Book the jobs on the capacity in queue order, solving each run of like jobs as a whole."""
    order, capacity = Order(snapshot, pods, now), snapshot.usage.capacity(pods[0].resource, now)
    queue = [candidate(snapshot, pod, order.place(pod), now) for pod in order.shortlist()]
    queue.sort(key=lambda job: job.rank)
    draft = _Draft(snapshot, capacity, queue, [], now)
    for _ in range(MOST_REBOOKINGS):
        starting, waiting = draft.lines(starts=True), draft.lines(starts=False)
        if not (more := list(overtakers(starting, waiting, capacity, draft.timeline))):
            break
        first = [(each.job, each.row, each.seconds) for each in draft.bookings if each.starts]
        first += [(job, row, job.occupies(row)) for job, row in more]
        draft = _Draft(snapshot, capacity, queue, first, now)
    booked: dict[str, list[Booking]] = {}
    for booking in draft.bookings:
        booked.setdefault(booking.job.key, []).append(booking)
    return Plan(now, capacity, order, queue, draft.bookings, booked, draft.patience())


class _Draft:
    """The jobs in `first` start where it says, and the rest of the queue follows."""

    def __init__(
        self,
        snapshot: Snapshot,
        capacity: Capacity,
        queue: Sequence[Candidate],
        first: Sequence[tuple[Candidate, int, float]],
        now: float,
    ) -> None:
        self._snapshot, self._now, self._tie = snapshot, now, snapshot.settings.tie
        self.timeline, self.bookings = Timeline(capacity, now), list[Booking]()
        self._narrowest = min((job.gpus for job in queue if job.pod.planned), default=queue[0].gpus)
        for job, row, seconds in first:
            self._book(job, row, None, seconds)
        started = {job.key for job, *_ in first}
        for (*_, together), run in groupby((job for job in queue if job.key not in started), self._likeness):
            jobs = list(run)
            if together and len(jobs) > 1:
                for at in range(0, len(jobs), FRONT):
                    for job, row in assign(jobs[at : at + FRONT], self.timeline):
                        self._head_for(job, row)
                continue
            for job in jobs:
                if job.is_gang:
                    self._spread(job)
                elif (aim := best_node(job, self.timeline.waits(job.gpus), now=now)) is not None:
                    self._head_for(job, aim)

    def lines(self, *, starts: bool) -> dict[int, list[Candidate]]:
        lines: dict[int, list[Candidate]] = {}
        for booking in self.bookings:
            if booking.starts == starts:
                lines.setdefault(booking.row, []).append(booking.job)
        return lines

    def patience(self) -> dict[str, float]:
        found = {}
        for job, row, _, starts, seconds, _ in self.bookings if self.timeline.idle.any() else ():
            if starts or job.key in found:
                continue
            if job.is_gang and (at_once := self._spread_at_once(job)):
                found[job.key] = float(job.seconds[at_once.slowest]) - seconds - job.pod.idled
            elif not job.is_gang and (idle := self.timeline.open_to(job)).any():
                found[job.key] = stake(job, idle, row) - job.pod.idled
        return found

    def _likeness(self, job: Candidate) -> tuple[object, ...]:
        together = job.weight is not None and job.may_idle(self._now) and not job.is_gang
        return job.pod.priority, job.rank.tier, job.gpus, together

    def _head_for(self, job: Candidate, aim: int) -> None:
        timeline = self.timeline
        wait, free = float(timeline.waits(job.gpus)[aim]), timeline.open_to(job)
        if job.may_idle(self._now) and free[aim]:
            row: int | None = aim
        else:
            row = rather_than_wait(job, free, aim, wait, now=self._now, tie=self._tie)
        if row is not None:
            if job.pod.ours and job.pod.ends:
                row, _ = scarcity(self._snapshot, job.pod, self._now).spare(job, free, row, timeline.idle)
            self._book(job, row, None, job.occupies(row))
        # Nothing is gathered for a job that is not planned, so a narrower one would get there before it.
        elif job.pod.planned or timeline.waits(self._narrowest)[aim] >= wait:
            self._book(job, aim, wait, job.occupies(aim))

    def _spread(self, job: Candidate) -> None:
        usage, timeline = self._snapshot.usage, self.timeline
        now, later = self._places(job), usage.places_for(job.pod.requests, later=True)

        def waits(gpus: int) -> Floats:
            """A node that has the GPUs and lacks the CPUs for them is not waited for, as for any pod."""
            return np.where(
                (timeline.waits(gpus) == 0) & (now * job.gpus < gpus), np.inf, timeline.waits(gpus)
            )

        aim, at_once = best_spread(job, later, waits, tie=self._tie), self._spread_at_once(job)
        if at_once and aim and aim.wait:
            free = np.arange(usage.size) == at_once.slowest
            if rather_than_wait(job, free, aim.slowest, aim.wait, now=self._now, tie=self._tie) is None:
                at_once = None
        if spread := at_once or aim:
            for row in spread.rows:
                self._book(job, row, None if at_once else spread.wait, job.occupies(spread.slowest))

    def _spread_at_once(self, job: Candidate) -> Spread | None:
        places = self._places(job)

        def waits(gpus: int) -> Floats:
            return np.where(self.timeline.open_to(job, gpus // job.gpus), 0.0, np.inf)

        return best_spread(job, places, waits, tie=self._tie)

    def _places(self, job: Candidate) -> Ints:
        """For its members, beside the jobs that start. The timeline counts only GPUs."""
        starting = [(each.row, each.job.pod.requests) for each in self.bookings if each.starts]
        return self._snapshot.usage.places_for(job.pod.requests, beside=starting)

    def _book(self, job: Candidate, row: int, wait: float | None, seconds: float) -> None:
        """With no `wait`, it starts."""
        if wait is None:
            self.timeline.start(job, row, seconds)
        else:
            self.timeline.queue(job, row, wait, seconds)
        free_times = tuple(self.timeline.free_times(row))
        self.bookings.append(Booking(job, row, wait or 0.0, wait is None, seconds, free_times))


def scarcity(snapshot: Snapshot, pod: PendingPod, now: float) -> Scarcity:
    return snapshot.remembered(("scarcity", pod.resource), lambda: Scarcity(snapshot, pod.resource, now))
