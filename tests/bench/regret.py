"""Searches small made-up fleets and job lists for those on which planning loses most to Kubernetes alone.

    python -m tests.bench.regret [CASES [FIRST_SEED]]
    python -m tests.bench.regret show SEED               each job of one case

A ratio is a completion time under `plan` over the same under `any-free`, so above 1 is a loss.
"""

import sys
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from firstdone.simulate.strategies import Strategy, simulate
from tests.bench.workloads import show
from tests.simulate.generating import ERRORS, small_case

CASES = 600
# In a small case one lucky draw of any-free would pass for a loss, so it is the mean of many.
SEEDS = range(10)


class Regret(NamedTuple):
    seed: int
    mean: float
    # The worst ratio of any one job.
    job: float


def completions(runs):
    return np.array([run.finish - run.job.pod.created for run in runs])


def compare(scenario):
    """Each job's run under the plan, and its completion time under any-free."""
    alone = [completions(simulate(scenario, Strategy.ANY_FREE, seed=seed).runs) for seed in SEEDS]
    return simulate(scenario, Strategy.PLAN).runs, np.mean(alone, axis=0)


def judge(seed):
    runs, alone = compare(small_case(seed))
    planned = completions(runs)
    return Regret(seed, planned.mean() / alone.mean(), (planned / alone).max())


def search(cases=CASES, first=0):
    results = [judge(seed) for seed in range(int(first), int(first) + int(cases))]
    show("declared tokens", ["cases", "typical mean", "means over 1.1", "worst mean", "worst job"])
    for number, name in enumerate(ERRORS):
        some = [result for result in results if result.seed % len(ERRORS) == number]
        mean, job = max(some, key=lambda each: each.mean), max(some, key=lambda each: each.job)
        show(
            name,
            [
                str(len(some)),
                geometric_mean(each.mean for each in some),
                str(sum(each.mean > 1.1 for each in some)),
                f"{mean.mean:.2f} #{mean.seed}",
                f"{job.job:.1f} #{job.seed}",
            ],
        )


def show_case(seed):
    scenario = small_case(int(seed))
    print("GPUs by node:", scenario.gpus.tolist())
    print("job  GPUs priority   arrives  node     waits  expected      runs   any-free  ratio  by node")
    for run, alone in sorted(zip(*compare(scenario), strict=True), key=lambda pair: pair[0].start):
        job = run.job.pod
        times = run.start - job.created, job.times().seconds[run.rows[0]], run.finish - run.start, alone
        print(
            f"{run.job.name:5}{job.gpus:4}{job.priority:9}{job.created:10.0f}{run.rows[0]:6}",
            *(f"{seconds:9.0f}" for seconds in times),
            f"{(run.finish - job.created) / alone:7.2f} ",
            job.times().seconds.round().tolist(),
        )


if __name__ == "__main__":
    show_case(*sys.argv[2:]) if sys.argv[1:2] == ["show"] else search(*sys.argv[1:])
