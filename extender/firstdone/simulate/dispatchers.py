"""The ways of choosing which job starts where."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from firstdone.estimate.arrays import Floats
from firstdone.scheduler.backlog import Job, Pending, may_hold, shortlist
from firstdone.scheduler.plan import NO_PLAN, Plan, make_plan
from firstdone.scheduler.scale import ageing_time
from firstdone.scheduler.tries import QUIET_SECONDS, node_taken
from firstdone.simulate.replay import Cluster, Dispatcher
from firstdone.simulate.scenario import Scenario, Task

# How little a policy likes each node for a job.
_Cost = Callable[[Task], Floats]


class Strategy(StrEnum):
    """The values of `--policy`."""

    ANY_FREE = "any-free"
    FASTEST_FREE = "fastest-free"
    SCORE = "score"
    PLAN = "plan"


def dispatcher(name: Strategy, scenario: Scenario, *, seed: int) -> Dispatcher:
    random = np.random.default_rng(seed)

    def at_random(task: Task) -> Floats:
        return random.random(len(task.fits))

    def by_score(task: Task) -> Floats:
        return task.job.seconds if task.scored else at_random(task)

    match name:
        case Strategy.ANY_FREE:
            return _in_arrival_order(at_random)
        case Strategy.FASTEST_FREE:
            return _in_arrival_order(lambda task: scenario.slowness)
        case Strategy.SCORE:
            return _in_arrival_order(by_score)
        case Strategy.PLAN:
            return _ByPlan(scenario, by_score)


def _in_arrival_order(cost: _Cost) -> Dispatcher:
    def dispatch(cluster: Cluster, arrived: Sequence[Task]) -> float:
        for task in _in_turn(cluster):
            _start_cheapest(cluster, task, cost)
        return math.inf

    return dispatch


def _in_turn(cluster: Cluster) -> Iterator[Task]:
    """As kube-scheduler tries them: one with no room blocks nobody."""
    return cluster.with_room(sorted(cluster.waiting.values(), key=lambda task: -task.job.priority))


def _start_cheapest(cluster: Cluster, task: Task, cost: _Cost) -> None:
    cluster.start(task, int(np.where(cluster.room_for(task), cost(task), np.inf).argmin()))


@dataclass(frozen=True, slots=True)
class _Queued(Pending):
    """A waiting job, on the terms that the time scale now gives it."""

    overdue_from: float = math.inf


class _ByPlan:
    """What the extender does in `plan` mode, with a scheduler that never preempts."""

    def __init__(self, scenario: Scenario, cost: _Cost) -> None:
        """`cost` places the jobs that are not planned."""
        self._settings, self._cost = scenario.settings, cost
        self._lowest = min((task.job.priority for task in scenario.tasks), default=0)
        self._plans_all = all(task.job.planned for task in scenario.tasks)

    def __call__(self, cluster: Cluster, arrived: Sequence[Task]) -> float:
        while not self._plans_all and any(cluster.with_room(_unplanned(cluster))):
            self._start_the_first_to_pass(cluster)
            arrived = ()
        # A new pod reaches filter before any plan covers it. Jobs that arrive together are planned together.
        if len(arrived) == 1 and any(cluster.with_room(arrived)):
            queue = self._queue(cluster)
            new = queue.pop(arrived[0].job.key)
            _filter(cluster, new, _plan(cluster, queue))

        while any(cluster.with_room(cluster.waiting.values())):
            queue = self._queue(cluster)
            plan = _plan(cluster, queue)
            for job, row in plan.starting():
                cluster.start(cluster.waiting[job.key], row)
            if len(cluster.waiting) < len(queue):
                continue
            left_out = [
                cluster.waiting[key]
                for key, pending in queue.items()
                if key not in plan.verdicts and not may_hold(pending, cluster.now)
            ]
            for task in cluster.with_room(left_out):
                _filter(cluster, queue[task.job.key], plan)
            cluster.idling = plan.patience.keys()
            return _next_review(cluster, queue, plan)
        return math.inf

    def _start_the_first_to_pass(self, cluster: Cluster) -> None:
        """Nothing holds an unplanned job, and no GPU is kept for it, so the scheduler's order decides."""
        queue: dict[str, _Queued] = {}
        plan, front = NO_PLAN, set()
        for task in _in_turn(cluster):
            if not task.job.planned:
                _start_cheapest(cluster, task, self._cost)
                return
            if not queue:
                queue = self._queue(cluster)
                plan, front = _plan(cluster, queue), set(_front(cluster, queue))
            if task.job.key in front or not may_hold(queue[task.job.key], cluster.now):
                _filter(cluster, queue[task.job.key], plan)
            if task.job.key not in cluster.waiting:
                return

    def _queue(self, cluster: Cluster) -> dict[str, _Queued]:
        """As in a cluster, a job is not held if that could cost a job of lower priority its GPU."""
        scale = cluster.scale()
        default, ages = self._settings.default_max_wait(scale), ageing_time(scale)
        queue = {}
        unsafe: dict[tuple[int, int], bool] = {}
        for key, task in cluster.waiting.items():
            job, reach = task.job, task.pending.reach
            if job.priority > self._lowest and (job.priority, reach) not in unsafe:
                unsafe[job.priority, reach] = _could_make_a_victim(cluster, task)
            due = job.created + default if job.hold_until == math.inf else job.overdue_from
            until = due if job.planned and not unsafe.get((job.priority, reach)) else -math.inf
            queue[key] = _Queued(
                key, job.priority, job.created, until, task.pending.typical, reach, ages, due
            )
        return queue


def _unplanned(cluster: Cluster) -> Iterator[Task]:
    return (task for task in cluster.waiting.values() if not task.job.planned)


def _could_make_a_victim(cluster: Cluster, task: Task) -> bool:
    job, room = task.job, cluster.room_for(task)
    if ((cluster.free < job.gpus) & (cluster.free_without(below=job.priority) >= job.gpus)).any():
        return True
    lower = {
        each.pending.reach: each for each in cluster.waiting.values() if each.job.priority < job.priority
    }
    return any((room & cluster.room_for(each)).any() for each in lower.values())


def _job(cluster: Cluster, queued: _Queued) -> Job:
    job = cluster.waiting[queued.key].job
    return replace(
        job,
        hold_until=queued.hold_until,
        overdue_from=queued.overdue_from,
        yields=job.yields and queued.hold_until > -math.inf,
        idled=cluster.idled.get(job.key, 0.0),
        ageing_time=queued.ageing_time,
    )


def _front(cluster: Cluster, queue: Mapping[str, _Queued]) -> list[str]:
    """Jobs that are only demand have a shortlist of their own, as in the extender."""
    lines: dict[bool, list[_Queued]] = {}
    for key, queued in queue.items():
        lines.setdefault(cluster.waiting[key].job.planned, []).append(queued)
    return [key for line in lines.values() for key in shortlist(line, now=cluster.now)]


def _plan(cluster: Cluster, queue: Mapping[str, _Queued]) -> Plan:
    jobs = [_job(cluster, queue[key]) for key in _front(cluster, queue)]
    return make_plan(jobs, cluster.supply(), now=cluster.now, tie=cluster.tie)


def _filter(cluster: Cluster, queued: _Queued, plan: Plan) -> None:
    task, job = cluster.waiting[queued.key], _job(cluster, queued)
    offered = cluster.room_for(task)
    row = node_taken(job, cluster.supply(), plan, offered=offered, now=cluster.now, tie=cluster.tie)
    if row is not None:
        cluster.start(task, row)


def _next_review(cluster: Cluster, queue: Mapping[str, _Queued], plan: Plan) -> float:
    """When a hold may stop being right: its `max-wait` or its patience ends, or a running job is late."""
    held = [queue[task.job.key].overdue_from for task in cluster.with_room(cluster.waiting.values())]
    if not held:
        return math.inf
    soonest = min([float(cluster.supply().busy_for.min(initial=math.inf)), *plan.patience.values()])
    return min([cluster.now + max(soonest, QUIET_SECONDS), *(until for until in held if until > cluster.now)])
