"""What one policy made of a scenario."""

from dataclasses import dataclass

import numpy as np

from firstdone.simulate.dispatchers import Strategy, dispatcher
from firstdone.simulate.replay import Execution, replay
from firstdone.simulate.scenario import Scenario


@dataclass(frozen=True, kw_only=True)
class PolicyResult:
    """Each job's run under one policy, and their summary."""

    strategy: Strategy
    runs: list[Execution]
    # Of the completion times, from arrival to finish.
    mean: float
    median: float
    p99: float
    gpu_seconds: float
    # The share of the fleet's GPU time, from the first arrival to the last finish, that jobs held.
    gpu_use: float


def simulate(scenario: Scenario, strategy: Strategy, *, seed: int = 0) -> PolicyResult:
    runs = replay(scenario, dispatcher(strategy, scenario, seed=seed))
    completions = np.array([run.finish - run.task.job.created for run in runs])
    gpu_seconds = sum((run.finish - run.start) * run.task.job.gpus for run in runs)
    span = max(run.finish for run in runs) - min(run.task.job.created for run in runs)
    return PolicyResult(
        strategy=strategy,
        runs=runs,
        mean=float(completions.mean()),
        median=float(np.median(completions)),
        p99=float(np.percentile(completions, 99, method="higher")),
        gpu_seconds=gpu_seconds,
        gpu_use=gpu_seconds / (span * int(scenario.gpus.sum())) if span else 0.0,
    )
