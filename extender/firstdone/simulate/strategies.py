"""The ways of choosing which job starts where, and what each makes of a scenario."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from firstdone.estimate.arrays import Floats
from firstdone.scheduler.play import play
from firstdone.scheduler.pods import PendingPod
from firstdone.scheduler.settings import Mode
from firstdone.simulate.scenario import Arrival, Scenario


class Strategy(StrEnum):
    """The values of `--policy`."""

    ANY_FREE = "any-free"
    FASTEST_FREE = "fastest-free"
    SCORE = "score"
    PLAN = "plan"


class Run(NamedTuple):
    """One job's, on a node for each member."""

    job: Arrival
    rows: tuple[int, ...]
    start: float
    finish: float
    # Why the plan could not hold it, as a `reason` of `firstdone_unplanned_pods`.
    unplanned: str | None

    @property
    def completion(self) -> float:
        return self.finish - self.job.pod.created

    @property
    def gpu_seconds(self) -> float:
        return (self.finish - self.start) * self.job.pod.gpus * len(self.rows)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """Each job's run under one strategy, in the scenario's order, and their summary."""

    strategy: Strategy
    runs: list[Run]
    # Of the completion times, from arrival to finish.
    mean: float
    median: float
    p99: float
    gpu_seconds: float
    # The share of the fleet's GPU time, from the first arrival to the last finish, that jobs held.
    gpu_use: float

    def by_namespace(self) -> dict[str, list[Run]]:
        teams: dict[str, list[Run]] = {}
        for run in self.runs:
            teams.setdefault(run.job.pod.namespace, []).append(run)
        return dict(sorted(teams.items()))


def simulate(scenario: Scenario, strategy: Strategy, *, seed: int = 0) -> Outcome:
    jobs, random = {job.pod.key: job for job in scenario.jobs}, np.random.default_rng(seed)

    def dislike(pod: PendingPod) -> Floats:
        if strategy is Strategy.FASTEST_FREE:
            return scenario.slowness
        if strategy is Strategy.ANY_FREE or not jobs[pod.key].scored:
            return random.random(len(scenario.nodes))
        times = pod.times()
        return times.seconds if times.doubt is None else times.seconds * times.doubt

    settings = replace(scenario.start.settings, mode=Mode.PLAN if strategy is Strategy.PLAN else Mode.SCORE)
    placed = play(
        replace(scenario.start, settings=settings),
        min([job.pod.created for job in scenario.jobs]),
        arrivals=[job.pod for job in scenario.jobs],
        run_time=lambda pod: jobs[pod.key].actual,
        strategy=dislike,
        learns=strategy in (Strategy.SCORE, Strategy.PLAN),
        visits=scenario.visits,
    )
    runs = [
        Run(job, rows, start, end, job.obstacle or (unplanned and unplanned.cause.value))
        for key, job in jobs.items()
        for _, rows, start, end, _, unplanned, *_ in [placed[key]]
    ]
    completions, gpu_seconds = np.array([run.completion for run in runs]), sum(r.gpu_seconds for r in runs)
    span = max(run.finish for run in runs) - min(run.job.pod.created for run in runs)
    return Outcome(
        strategy=strategy,
        runs=runs,
        mean=float(completions.mean()),
        median=float(np.median(completions)),
        p99=float(np.percentile(completions, 99, method="higher")),
        gpu_seconds=gpu_seconds,
        gpu_use=gpu_seconds / (span * int(scenario.gpus.sum())) if span else 0.0,
    )
