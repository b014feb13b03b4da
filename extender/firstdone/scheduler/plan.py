"""Which pending pod goes to which node, and when, for the whole backlog."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from firstdone.scheduler.assignment import assign
from firstdone.scheduler.backlog import (
    FRONT,
    Job,
    Rank,
    may_hold,
    rank,
)
from firstdone.scheduler.bets import best_node, rather_than_wait, stake
from firstdone.scheduler.gathering import overtakers
from firstdone.scheduler.supply import Supply
from firstdone.scheduler.timeline import Timeline

# Jobs that overtake a wide one may send it to gather on another node. What is left waits for the next plan.
MOST_REBOOKINGS = 3


@dataclass(frozen=True, slots=True)
class Verdict:
    """The node that a job is meant for, and whether it starts there now."""

    row: int
    wait: float
    starts: bool


@dataclass(frozen=True, slots=True)
class Booking:
    """What `decide` needs to know of another job's verdict."""

    job: Job
    rank: Rank
    verdict: Verdict
    # When each GPU of the node is free, after this job and those booked before it.
    free_times: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Plan:
    """The verdicts for one GPU resource, and the order in which they were reached."""

    # A job for which no GPU will ever come free has no verdict.
    verdicts: Mapping[str, Verdict]
    bookings: Sequence[Booking] = ()
    # The jobs that wait while a GPU that they could use is left idle, and for how much longer they will.
    patience: Mapping[str, float] = field(default_factory=dict)

    def starting(self) -> Iterator[tuple[Job, int]]:
        """Each job that has a free GPU, and its node."""
        return ((each.job, each.verdict.row) for each in self.bookings if each.verdict.starts)


NO_PLAN = Plan({})


def make_plan(jobs: Sequence[Job], supply: Supply, *, now: float, tie: float) -> Plan:
    """Book the jobs on the supply in queue order, solving each run of like jobs as a whole."""
    if not len(supply.free):
        return NO_PLAN
    queue = sorted(jobs, key=lambda job: rank(job, now))
    first: list[tuple[Job, int]] = []
    bookings, timeline = _book(queue, first, supply, now=now, tie=tie)
    for _ in range(MOST_REBOOKINGS):
        starting, waiting = (_lines(bookings, starts=starts) for starts in (True, False))
        if not (more := list(overtakers(starting, waiting, supply, timeline, now=now))):
            break
        first = [(job, row) for row, line in starting.items() for job in line] + more
        bookings, timeline = _book(queue, first, supply, now=now, tie=tie)
    verdicts = {booking.job.key: booking.verdict for booking in bookings}
    return Plan(verdicts, bookings, dict(_patience(bookings, timeline)))


def _book(
    queue: Sequence[Job], first: Sequence[tuple[Job, int]], supply: Supply, *, now: float, tie: float
) -> tuple[list[Booking], Timeline]:
    """The jobs in `first` start where it says, and the rest of the queue follows."""
    timeline = Timeline(supply, sizes={job.gpus for job in queue}, now=now)
    bookings = []

    def book(job: Job, verdict: Verdict) -> None:
        (timeline.start if verdict.starts else timeline.queue)(job, verdict.row)
        bookings.append(Booking(job, rank(job, now), verdict, tuple(timeline.free_times(verdict.row))))

    for job, row in first:
        book(job, Verdict(row, 0.0, starts=True))
    started = {job.key for job, _ in first}
    narrowest = min((job.gpus for job in queue if job.planned), default=queue[0].gpus if queue else 0)
    for job, aim in _aims([job for job in queue if job.key not in started], timeline, now=now):
        wait, free = float(timeline.waits(job.gpus)[aim]), timeline.open_to(job)
        if may_hold(job, now) and free[aim]:
            book(job, Verdict(aim, 0.0, starts=True))
        elif (instead := rather_than_wait(job, free, aim, wait, now=now, tie=tie)) is not None:
            book(job, Verdict(instead, 0.0, starts=True))
        # Nothing is gathered for a job that is not planned, so a narrower one would get there before it.
        elif job.planned or timeline.waits(narrowest)[aim] >= wait:
            book(job, Verdict(aim, wait, starts=False))
    return bookings, timeline


def _lines(bookings: Sequence[Booking], *, starts: bool) -> dict[int, list[Job]]:
    lines: dict[int, list[Job]] = {}
    for booking in bookings:
        if booking.verdict.starts == starts:
            lines.setdefault(booking.verdict.row, []).append(booking.job)
    return lines


def _patience(bookings: Sequence[Booking], timeline: Timeline) -> Iterator[tuple[str, float]]:
    for booking in bookings if timeline.idle.any() else ():
        job, verdict = booking.job, booking.verdict
        if not verdict.starts and (idle := timeline.open_to(job)).any():
            yield job.key, stake(job, idle, verdict.row) - job.idled


def _aims(queue: Sequence[Job], timeline: Timeline, *, now: float) -> Iterator[tuple[Job, int]]:
    """The node each job should head for. The caller books each on the timeline before asking for more."""
    for (_, _, holdable), run in groupby(queue, lambda job: (job.priority, job.gpus, may_hold(job, now))):
        jobs = list(run)
        if holdable and len(jobs) > 1:
            for first in range(0, len(jobs), FRONT):
                yield from assign(jobs[first : first + FRONT], timeline, now=now)
        else:
            for job in jobs:
                if (row := best_node(job, timeline.waits(job.gpus), now=now)) is not None:
                    yield job, row
