"""The period's pods against a replay of the same arrivals under Kubernetes alone."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from firstdone.cluster.contents import Objects
from firstdone.estimate.arrays import Floats, Ints
from firstdone.formats.history import FinishedPod
from firstdone.scheduler.pods import unpacked
from firstdone.scheduler.settings import Mode, Settings
from firstdone.simulate import pods
from firstdone.simulate.joblist import MOST_JOBS
from firstdone.simulate.pods import FinishedJob
from firstdone.simulate.report.figures import Period
from firstdone.simulate.scenario import (
    MOST_PAIRS,
    Arrival,
    Scenario,
    as_if_well,
    build_scenario,
    empty_cluster,
)
from firstdone.simulate.strategies import Strategy, simulate
from firstdone.simulate.submission import Bystander
from firstdone.workload.node import Node, read_node

# any-free chooses at random, so its mean is of several replays: more where there are few pods.
FEWEST_SEEDS, MOST_SEEDS = 5, 50
SEEDED_PODS = 5000
# In these modes firstdone chose the nodes, so what was measured is its own result.
_CHOOSING = {Mode.PLAN, Mode.SCORE}


class Gain(NamedTuple):
    """Mean seconds from creation to end, for the jobs that were placed in one mode."""

    # None where no pod says: firstdone placed none of them.
    mode: str | None
    pods: int
    measured: float
    any_free: float
    # The lowest and the highest mean among any-free's replays.
    any_free_range: tuple[float, float]
    # Only where Kubernetes chose the nodes, so that the gain is one to expect.
    plan: float | None

    @property
    def judged(self) -> float:
        return self.measured if self.plan is None else self.plan

    @property
    def factor(self) -> float | None:
        """Below 1 it is a loss."""
        return self.any_free / self.judged if self.judged and self.any_free else None


class Comparison(NamedTuple):
    """All that the report takes from a replay."""

    gains: list[Gain]
    # By namespace, over all modes.
    teams: dict[str, float | None]
    idle_gpu_seconds: float
    # What the extender would have said of each pod, by mark.
    unplanned: dict[str, str | None]
    # The nodes on which run times are guesses.
    guessed: list[str]


def compare(period: Period, known: Objects, settings: Settings) -> Comparison:
    """Pods whose GPUs the cluster no longer has are left out, and so are the oldest of too many."""
    nodes = list(_nodes(known, period))
    cache = empty_cluster(nodes, settings, known)
    offered = {each: cache.usage.offered(each) for each in {pod.gpu_resource for pod in period.jobs}}
    rows, places = cache.fleet.rows, sum(int((gpus > 0).sum()) for gpus in offered.values())
    jobs = [p for p in period.jobs if p.node in rows and offered[p.gpu_resource][rows[p.node]] >= p.gpus]
    most = min(MOST_JOBS, MOST_PAIRS // max(places, 1))
    jobs, others = jobs[-most:], [*period.others, *jobs[:-most]]
    if not jobs:
        return Comparison([], {}, 0.0, {}, [])

    origin = jobs[0].created
    bystanders = pods.bystanders(others, origin)
    for name, joined in _late_nodes(known, period):
        bystanders += [
            Bystander(-math.inf, joined - origin, name, resource, int(gpus[rows[name]]))
            for resource, gpus in offered.items()
        ]
    replayed = pods.as_replayed(jobs)
    submissions = pods.submissions(replayed, origin)
    scenario = build_scenario(nodes, submissions, settings, known=known, bystanders=bystanders)
    if not (ran := [replayed[job.number] for job in scenario.jobs]):
        return Comparison([], {}, 0.0, {}, [])
    members = [(arrival, pod) for arrival, job in zip(scenario.jobs, ran, strict=True) for pod in job.members]
    runs = () if all(pod.mode for pod in jobs) else simulate(scenario, Strategy.SCORE).runs
    return Comparison(
        *_gains(scenario, ran, period),
        idle_gpu_seconds(scenario, members, {pod.mark for pod in period.counted}, origin),
        {pod.mark: run.unplanned for run in runs for pod in replayed[run.job.number].members},
        scenario.guessed,
    )


def _nodes(known: Objects, period: Period) -> Iterator[Node]:
    """One that is cordoned or down today was not when it ran the period's pods."""
    used = {pod.node for pod in period.jobs}
    for node in map(read_node, known.nodes):
        yield as_if_well(node) if node.name in used else node


def _late_nodes(known: Objects, period: Period) -> Iterator[tuple[str, float]]:
    """When each node joined, so that the replay does not use it sooner than anyone could."""
    first_used: dict[str, float] = {}
    for pod in period.gathered.pods:
        first_used[pod.node] = min(pod.bound, first_used.get(pod.node, math.inf))
    for meta in (node.metadata for node in known.nodes):
        if meta.creation_timestamp:
            yield meta.name, min(meta.creation_timestamp.timestamp(), first_used.get(meta.name, math.inf))


def _gains(
    scenario: Scenario, ran: Sequence[FinishedJob], period: Period
) -> tuple[list[Gain], dict[str, float | None]]:
    """For each mode, and for each namespace. `ran` is in the order of the scenario's jobs."""
    wholes = [job.whole for job in ran]
    groups: dict[str | None, list[int]] = {}
    for index, mode in enumerate(_modes(wholes)):
        if period.concerns(wholes[index]):
            groups.setdefault(mode, []).append(index)
    if not groups:
        return [], {}

    def completions(strategy: Strategy, seeds: int) -> Floats:
        outcomes = (simulate(scenario, strategy, seed=seed) for seed in range(seeds))
        return np.array([[run.completion for run in outcome.runs] for outcome in outcomes])

    seeds = min(max(SEEDED_PODS // len(ran), FEWEST_SEEDS), MOST_SEEDS)
    alone = completions(Strategy.ANY_FREE, seeds)
    planned = measured = np.array([pod.ended - pod.created for pod in wholes], np.float64)
    if groups.keys() - _CHOOSING:
        # Pods that it leaves to Kubernetes go to random nodes under the plan too. Planning is slow.
        is_random = not all(job.scored for job in scenario.jobs)
        draws = SEEDED_PODS // (1 + sum(job.pod.planned for job in scenario.jobs)) if is_random else 1
        planned = completions(Strategy.PLAN, min(max(draws, 1), seeds)).mean(axis=0)
    gains, before, after = [], defaultdict[str, float](float), defaultdict[str, float](float)
    for mode, members in groups.items():
        means, judged = alone[:, members].mean(axis=1), measured if mode in _CHOOSING else planned
        gains.append(
            Gain(
                mode,
                sum(len(ran[index].members) for index in members),
                float(measured[members].mean()),
                float(means.mean()),
                (float(means.min()), float(means.max())),
                None if mode in _CHOOSING else float(planned[members].mean()),
            )
        )
        for index in members:
            before[wholes[index].namespace] += float(alone[:, index].mean())
            after[wholes[index].namespace] += float(judged[index])
    return gains, {name: was / after[name] if was and after[name] else None for name, was in before.items()}


def _modes(ran: Sequence[FinishedPod]) -> list[str | None]:
    """A pod that the extender left alone does not say, and counts with the last before it that does."""
    mode = next((pod.mode for pod in ran if pod.mode), None)
    return [mode := pod.mode or mode for pod in ran]


def idle_gpu_seconds(
    scenario: Scenario, ran: Iterable[tuple[Arrival, FinishedPod]], counted: set[str], origin: float
) -> float:
    """Free GPUs that the `counted` pods could have taken while held. Two pods beside one GPU count once."""
    visits = [(pod.start, end, pod.row, int(pod.requests[pod.resource])) for pod, end in scenario.visits]
    changes = [(start, row, -gpus) for start, _, row, gpus in visits]
    changes += [(end, row, gpus) for _, end, row, gpus in visits]
    rows, reaches = {name: row for row, name in enumerate(scenario.nodes)}, dict[object, int]()
    holds: list[tuple[float, int, int]] = []
    kinds: dict[int, Arrival] = {}
    for task, pod in ran:
        row, start = rows[pod.node], pod.bound - origin
        changes += [(start, row, -pod.gpus), (pod.ended - origin, row, pod.gpus)]
        if pod.held_s and pod.mark in counted:
            kinds[reach := reaches.setdefault((task.pod.reach, task.pod.gpus), len(reaches))] = task
            holds += [(start - pod.held_s, reach, 1), (start, reach, -1)]

    free, held, idle, before = scenario.gpus.copy(), Counter[int](), 0.0, 0.0
    events = sorted([*((*each, False) for each in changes), *((*each, True) for each in holds)])
    for moment, subject, change, is_hold in events:
        if held and moment > before:
            idle += (moment - before) * _usable(free, held, kinds)
        before = moment
        if is_hold:
            held += Counter({subject: change})
        else:
            free[subject] += change
    return idle


def _usable(free: Ints, held: Mapping[int, int], kinds: Mapping[int, Arrival]) -> int:
    nodes, wanted = np.zeros(len(free), np.bool_), 0
    for reach, count in held.items():
        task = kinds[reach]
        room = unpacked(task.pod.reach, len(free)) & (free >= task.pod.gpus)
        nodes |= room
        wanted += min(count, int((free[room] // task.pod.gpus).sum())) * task.pod.gpus
    return min(wanted, int(free[nodes].sum()))
