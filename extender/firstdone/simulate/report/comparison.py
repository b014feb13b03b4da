"""The period's pods against a replay of the same arrivals under Kubernetes alone."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from firstdone.cluster.contents import Objects
from firstdone.formats.history import FinishedPod
from firstdone.scheduler.settings import Mode, Settings
from firstdone.simulate import pods
from firstdone.simulate.joblist import MOST_JOBS
from firstdone.simulate.report.idle import idle_gpu_seconds
from firstdone.simulate.report.period import Period
from firstdone.simulate.scenario import MOST_PAIRS, Scenario, as_if_well, build_scenario, empty_cluster
from firstdone.simulate.strategies import Strategy, simulate
from firstdone.simulate.submission import Bystander
from firstdone.workload.node import Node, read_node

# any-free chooses at random, so its mean is of several replays: more where there are few pods.
FEWEST_SEEDS, MOST_SEEDS = 5, 50
SEEDED_PODS = 5000


class Gain(NamedTuple):
    """Mean seconds from creation to end, for the pods that were placed in one mode."""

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
        return Comparison([], 0.0, {}, [])

    origin = jobs[0].created
    bystanders = pods.bystanders(others, origin)
    for name, joined in _late_nodes(known, period):
        bystanders += [
            Bystander(-math.inf, joined - origin, name, resource, int(gpus[rows[name]]))
            for resource, gpus in offered.items()
        ]
    scenario = build_scenario(
        nodes, pods.submissions(jobs, origin), settings, known=known, bystanders=bystanders
    )
    ran = [(job, jobs[job.number]) for job in scenario.jobs]
    counted = {pod.mark for pod in period.counted}
    return Comparison(
        list(_gains(scenario, [pod for _, pod in ran], counted)),
        idle_gpu_seconds(scenario, ran, counted, origin),
        {jobs[run.job.number].mark: run.unplanned for run in simulate(scenario, Strategy.SCORE).runs},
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


def _gains(scenario: Scenario, ran: Sequence[FinishedPod], counted: set[str]) -> Iterator[Gain]:
    """`ran` has the pod of each task."""
    groups: dict[str | None, list[int]] = {}
    for index, (pod, mode) in enumerate(zip(ran, _modes(ran), strict=True)):
        if pod.mark in counted:
            groups.setdefault(mode, []).append(index)
    if not groups:
        return

    def completions(strategy: Strategy, seed: int) -> list[float]:
        return [run.completion for run in simulate(scenario, strategy, seed=seed).runs]

    seeds = range(min(max(SEEDED_PODS // len(ran), FEWEST_SEEDS), MOST_SEEDS))
    alone = [completions(Strategy.ANY_FREE, seed) for seed in seeds]
    planned: list[list[float]] = []
    if groups.keys() - {Mode.PLAN, Mode.SCORE}:
        # Pods that it leaves to Kubernetes go to random nodes under the plan too. Planning is slow.
        is_random = not all(job.scored for job in scenario.jobs)
        draws = SEEDED_PODS // (1 + sum(job.pod.planned for job in scenario.jobs)) if is_random else 1
        planned = [completions(Strategy.PLAN, seed) for seed in seeds[: max(draws, 1)]]
    for mode, members in groups.items():
        means = [fmean(each[index] for index in members) for each in alone]
        plan = None
        if mode not in (Mode.PLAN, Mode.SCORE):
            plan = fmean(fmean(each[index] for index in members) for each in planned)
        measured = fmean(ran[index].ended - ran[index].created for index in members)
        yield Gain(mode, len(members), measured, fmean(means), (min(means), max(means)), plan)


def _modes(ran: Sequence[FinishedPod]) -> list[str | None]:
    """A pod that the extender left alone does not say, and counts with the last before it that does."""
    mode = next((pod.mode for pod in ran if pod.mode), None)
    return [mode := pod.mode or mode for pod in ran]
