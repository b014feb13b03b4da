"""The whole backlog played out on virtual time, if no other pod comes and every estimate is right.

One plan covers only the front of the queue, and knows nothing of the ageing that will reorder it. So the
rollout does as the extender will: it starts what the plan starts, waits for a pod to end, and plans again.
"""

import heapq
import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from firstdone.estimate.arrays import Floats, Mask
from firstdone.scheduler.backlog import Job, queue_order, worth_planning
from firstdone.scheduler.decision import decide
from firstdone.scheduler.plan import Plan, make_plan
from firstdone.scheduler.scale import ageing_time
from firstdone.scheduler.settings import Settings
from firstdone.scheduler.stock import Stock, Tenancy
from firstdone.scheduler.supply import Supply
from firstdone.scheduler.tries import QUIET_SECONDS, node_taken, scheduler_order

# The first plans are made just when the extender would make them: this many, or fewer in a deep queue.
CLOSE_PLANS = 128
LEAST_CLOSE_PLANS = 24
DEEP = 500
# After that each is followed for several pods, so that about this many more reach the end of the queue.
FAR_PLANS = 96


@dataclass(frozen=True, slots=True)
class Entrant:
    """A pending pod, less the arrays over the nodes, which thousands of pods could not all keep."""

    key: str
    priority: int
    created: float
    planned: bool
    hold_until: float
    # Its limit is the default one, which moves with the time scale.
    yields: bool
    typical: float
    # Equal for pods that ask for the same and can run on the same nodes.
    reach: int
    needs: Floats
    may_preempt: bool
    # Kubernetes ends it this long after its start, or else at this moment.
    deadline: float = math.inf
    ends_by: float = math.inf
    # It comes only when another pod of its Job has ended.
    unmade: bool = False


class Turn(NamedTuple):
    """When and where a pod gets its GPUs."""

    row: int
    start: float
    # inf if nothing says when.
    end: float
    # Its end is by its estimate, and not by its deadline.
    timed: bool


class Rollout:
    """One GPU resource's queue on its way to the end.

    `run` fills `turns`. A pod with none is behind pods that are not expected to end.
    """

    def __init__(
        self,
        entrants: Sequence[Entrant],
        job_of: Callable[[str], Job],
        stock: Stock,
        settings: Settings,
        *,
        now: float,
        job: Sequence[str] = (),
    ) -> None:
        """`job` has the keys of one Job's pods, of which the first is watched."""
        self._job, self._watched = set(job), job[0] if job else ""
        self._entrants = sorted(entrants, key=lambda each: each.key)
        self._job_of, self._stock, self._settings = job_of, stock, settings
        self._began = self._now = now
        self._places = {each.key: place for place, each in enumerate(self._entrants)}
        self._created, self._hold_until, self._typical = (
            self._column(name, float) for name in ("created", "hold_until", "typical")
        )
        self._priority, self._reach = self._column("priority", int), self._column("reach", int)
        self._yields, self._waiting = self._column("yields", bool), ~self._column("unmade", bool)
        self._planned = self._column("planned", bool)
        self._unmade = deque(np.flatnonzero(~self._waiting).tolist())
        self._idled = np.zeros(len(entrants))
        self._close_plans = max(CLOSE_PLANS * DEEP // max(len(entrants), DEEP), LEAST_CLOSE_PLANS)
        self.turns: dict[str, Turn] = {}
        # The watched pod's wait for each node, by the plan that starts it.
        self.waits: Floats | None = None

    def run(self) -> None:
        while self._waiting.any() or (self._unmade and self._stock.next_end < math.inf):
            if self._waiting.any() and self._stock.gpus.any():
                self._step()
            elif self._stock.next_end < math.inf:
                self._advance(self._stock.next_end)
            else:
                return

    def _step(self) -> None:
        supply, planned_at, before = self._stock.supply(self._now), self._now, len(self.turns)
        jobs = self._shortlist()
        plan = make_plan(jobs, supply, now=self._now, tie=self._settings.tie)
        self._close_plans -= 1
        if self._close_plans < 0 or not self._start_the_first_to_pass(jobs, supply, plan):
            # In kube-scheduler's order, which decides who has a node's last CPUs.
            for job, row in sorted(plan.starting(), key=lambda each: scheduler_order(each[0])):
                if not self._start(job, row) and self._close_plans >= 0:
                    break
        if self._close_plans < 0:
            self._follow(plan)
        if len(self.turns) > before:
            self._note_waits(jobs, plan, supply, planned_at)
        elif self._now > planned_at:
            return
        elif self._stock.next_end == math.inf:
            self._give_up(jobs)
        elif hopeless := [
            job for job in jobs if job.key not in plan.verdicts and self._is_shut_out(job, supply)
        ]:
            self._give_up(hopeless)
        else:
            self._wait(plan)

    def _start_the_first_to_pass(self, jobs: Sequence[Job], supply: Supply, plan: Plan) -> bool:
        """The plan expects an unplanned pod to go first, but an older pod is not kept from its GPU."""
        if len({job.planned for job in jobs}) < 2 or all(job.planned for job, _ in plan.starting()):
            return False
        for job in sorted(jobs, key=scheduler_order):
            if (offered := (supply.free >= job.gpus) & (job.seconds < np.inf)).any():
                row = node_taken(job, supply, plan, offered=offered, now=self._now, tie=self._settings.tie)
                if row is not None and self._start(job, row):
                    return True
        return False

    def _shortlist(self) -> list[Job]:
        scale = self._stock.scale()
        (waiting,) = self._waiting.nonzero()
        created, priority = self._created[waiting], self._priority[waiting]
        default = created + self._settings.default_max_wait(scale)
        limits = np.where(self._yields[waiting], default, self._hold_until[waiting])
        # Such a pod is not held beside a free GPU, which one of lower priority could take and then lose.
        unsafe = (priority > priority.min()) & (self._now > self._began)
        unsafe[unsafe] = [self._entrants[place].may_preempt for place in waiting[unsafe].tolist()]
        order = queue_order(
            priority=priority,
            created=created,
            hold_until=np.where(unsafe, -np.inf, limits),
            typical=self._typical[waiting],
            ageing_time=ageing_time(scale),
            now=self._now,
        )
        jobs, cramped, ages = [], dict[int, Mask | None](), ageing_time(scale)
        # As in the extender, pods that are only demand have a shortlist of their own.
        planned = self._planned[waiting[order]]
        fronts = [
            line[worth_planning(self._reach[waiting[line]].tolist())]
            for line in (order[planned], order[~planned])
        ]
        for at in np.concatenate(fronts).tolist():
            entrant = self._entrants[waiting[at]]
            job = self._job_of(entrant.key)
            if entrant.reach not in cramped:
                cramped[entrant.reach] = self._stock.cramped(job.gpus, entrant.needs)
            shut = cramped[entrant.reach]
            jobs.append(
                replace(
                    job,
                    created=float(created[at]),
                    seconds=job.seconds if shut is None else np.where(shut, np.inf, job.seconds),
                    hold_until=-math.inf if unsafe[at] else float(limits[at]),
                    overdue_from=float(limits[at]) if job.hold_until > -math.inf else job.overdue_from,
                    yields=job.yields and not unsafe[at],
                    idled=job.idled + float(self._idled[waiting[at]]),
                    ageing_time=ages,
                )
            )
        return jobs

    def _start(self, job: Job, row: int) -> bool:
        """A plan counts only GPUs, so it may send a node more pods than its CPUs or memory have room for."""
        entrant = self._entrants[place := self._places[job.key]]
        if not self._stock.has_room(row, job.gpus, entrant.needs):
            return False
        seconds = job.occupies(row) if job.uncertainty[row] < math.inf else math.inf
        end = min(self._now + min(seconds, entrant.deadline), max(entrant.ends_by, self._now))
        self._stock.let(Tenancy(job.key, row, job.gpus, entrant.needs, end, seconds))
        self.turns[job.key] = Turn(row, self._now, end, end == self._now + seconds < math.inf)
        self._waiting[place] = False
        return True

    def _follow(self, plan: Plan) -> None:
        """Start each node's pods in the plan's order, until this plan has served its share of the queue."""
        booked: dict[int, tuple[list[Job], list[Job]]] = {}
        for booking in plan.bookings:
            if booking.job.key not in self.turns:
                booked.setdefault(booking.verdict.row, ([], []))[booking.job.planned].append(booking.job)
        # Of a node's next planned pod and its next unplanned one, the first to be tried has the GPU.
        lines = {row: deque(heapq.merge(*both, key=scheduler_order)) for row, both in booked.items()}
        left = max(FAR_PLANS + self._close_plans, FAR_PLANS / 8)
        share = math.ceil(np.count_nonzero(self._waiting) / left)
        waits = sorted(each.verdict.wait for each in plan.bookings if each.verdict.wait < math.inf)
        horizon = self._now + max(waits[:share], default=0.0)
        while self._stock.next_end <= horizon:
            for row in self._advance(self._stock.next_end):
                while (line := lines.get(row)) and self._start(line[0], row):
                    line.popleft()

    def _wait(self, plan: Plan) -> None:
        """Until a pod ends, or a hold does: at its `max-wait`, or when its stake is spent."""
        limits = [each.job.overdue_from for each in plan.bookings if each.job.overdue_from > self._now]
        patience = max(min(plan.patience.values(), default=math.inf), QUIET_SECONDS)
        until = min(self._stock.next_end, self._now + patience, *limits)
        self._idled[[self._places[key] for key in plan.patience]] += until - self._now
        self._advance(until)

    def _advance(self, until: float) -> set[int]:
        """Returns the nodes on which a pod has ended."""
        self._now, rows = until, set()
        for tenancy in self._stock.end_until(until):
            rows.add(tenancy.row)
            if self._unmade and tenancy.key in self._job:
                place = self._unmade.popleft()
                self._hold_until[place] += until - self._created[place]
                self._created[place], self._waiting[place] = until, True
        return rows

    def _is_shut_out(self, job: Job, supply: Supply) -> bool:
        return not np.isfinite(supply.waits(job.gpus) + self._job_of(job.key).seconds).any()

    def _give_up(self, jobs: Sequence[Job]) -> None:
        """On these and all that are like them, so that the shortlist reaches those behind."""
        self._waiting &= ~np.isin(self._reach, self._reach[[self._places[job.key] for job in jobs]])

    def _note_waits(self, jobs: Sequence[Job], plan: Plan, supply: Supply, planned_at: float) -> None:
        if self.waits is None and (turn := self.turns.get(self._watched)):
            job = next(each for each in jobs if each.key == self._watched)
            offered = supply.free >= job.gpus
            waits = decide(job, supply, plan, offered=offered, now=planned_at, tie=self._settings.tie).waits
            self.waits = np.maximum(waits + planned_at, turn.start) - self._began
            self.waits[turn.row] = turn.start - self._began

    def _column(self, name: str, kind: type) -> NDArray[Any]:
        return np.array([getattr(each, name) for each in self._entrants], kind)
