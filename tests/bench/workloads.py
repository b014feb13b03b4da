"""What planning gains, what could be gained, and what it costs.

    python -m tests.bench.workloads gains WORKLOADS_DIR    exits 1 if a gain has fallen
    python -m tests.bench.workloads teams WORKLOADS_DIR
    python -m tests.bench.workloads bound WORKLOADS_DIR
    python -m tests.bench.workloads generated
    python -m tests.bench.workloads speed

WORKLOADS_DIR holds job lists named SHAPE-LOAD-N.csv, each for fleet-N.json; SHAPE is bursty or steady.
Its folder long/ holds more, all for the fleet.json there, and so does teams/.
"""

import sys
import time
import timeit
from dataclasses import replace
from pathlib import Path
from statistics import fmean, geometric_mean, median

import numpy as np
from msgspec import structs

from firstdone.cluster.contents import objects_in_file
from firstdone.scheduler.decide import decide
from firstdone.scheduler.order import FRONT, MOST_PLANNED
from firstdone.scheduler.plan import plan
from firstdone.scheduler.settings import Settings
from firstdone.simulate.joblist import read_jobs
from firstdone.simulate.scenario import build_scenario
from firstdone.simulate.strategies import Strategy, simulate
from firstdone.workload.node import read_node
from tests.bench.bound import lowest_mean
from tests.scheduler.building import NOW, random_jobs, random_supply, snapshot_with
from tests.simulate import generating

# In the mean, and in p99.
LEAST_GAINS = {"long": (2.15, 1.5), "bursty": (1.82, 0.98), "steady": (1.28, 1.0)}
# With every time this many times longer, the gain may move by at most this share.
STRETCH, MOST_DRIFT = 60, 0.05
STRETCHED = f"bursty, every time × {STRETCH}"
# Of the log-normal errors put into declared lengths.
SIGMAS = (0.5, 1)
MOST_LOSS_TO_FASTEST_FREE = 1.03
MOST_SECONDS = 10
# any-free is random, so its figures are averages.
SEEDS = range(5)
GENERATED = {
    "bursts on 12 one-GPU nodes": {},
    "no bursts": {"burst": 1},
    "12 identical nodes": {"alike": True},
    "3 nodes": {"nodes": 3},
    "40 nodes": {"nodes": 40, "burst": 200},
    "nodes of 1 to 8 GPUs": {"nodes": 6, "node_gpus": (1, 2, 4, 8)},
    "and jobs of 1 to 4": {"nodes": 6, "node_gpus": (2, 4, 8), "job_gpus": (1, 1, 1, 1, 1, 2, 2, 4)},
    "more work than GPUs": {"load": 1.3},
}


def load_nodes(path):
    return [read_node(node) for node in objects_in_file(path).nodes]


def workloads(folder, shape):
    paths = sorted(Path(folder).glob(f"{shape}-*.csv"))
    if not paths:
        sys.exit(f"{folder} holds no {shape}-*.csv")
    for path in paths:
        nodes = load_nodes(path.with_name(f"fleet-{path.stem.rpartition('-')[2]}.json"))
        yield path.stem, build_scenario(nodes, read_jobs(path)[0], Settings())


def long_workloads(folder, sigma=0):
    """With a `sigma`, each job runs as long as ever but declares another length, in several draws."""
    paths = sorted(Path(folder, "long").glob("*.csv"))
    if not paths:
        sys.exit(f"{folder} holds no long/*.csv")
    nodes, random = load_nodes(Path(folder, "long", "fleet.json")), np.random.default_rng(0)
    for path in paths:
        jobs = read_jobs(path)[0]
        for _ in SEEDS if sigma else [0]:
            declared = [misdeclared(job, random.lognormal(0, sigma)) for job in jobs]
            yield path.stem, build_scenario(nodes, declared, Settings())


def misdeclared(job, factor):
    work = structs.replace(job.work, tokens=job.work.tokens * factor)
    return replace(job, work=work, actual_tokens=job.actual_tokens or job.work.tokens)


def any_free(scenario):
    outcomes = [simulate(scenario, Strategy.ANY_FREE, seed=seed) for seed in SEEDS]
    return np.mean([(outcome.mean, outcome.p99) for outcome in outcomes], axis=0)


def compare(scenario):
    """How many times lower plan's mean and p99 are than any-free's, and its mean than fastest-free's."""
    mean, p99 = any_free(scenario)
    began = time.process_time()
    planned = simulate(scenario, Strategy.PLAN)
    took = time.process_time() - began
    return (
        mean / planned.mean,
        p99 / planned.p99,
        simulate(scenario, Strategy.FASTEST_FREE).mean / planned.mean,
        took,
    )


def show(name, cells):
    print(f"{name:32}", *(f"{cell:>14}" if isinstance(cell, str) else f"{cell:14.2f}" for cell in cells))


def overall(results):
    return [geometric_mean(column) for column in zip(*results, strict=True)]


def gains(folder):
    bursty = list(workloads(folder, "bursty"))
    families = {
        "long": long_workloads(folder),
        "bursty": bursty,
        STRETCHED: [(f"{name} × {STRETCH}", generating.stretched(each, STRETCH)) for name, each in bursty],
        "steady": workloads(folder, "steady"),
        **{f"long, wrong by sigma {sigma}": long_workloads(folder, sigma) for sigma in SIGMAS},
    }
    show("", ["mean gain", "p99 gain", "over fastest", "CPU seconds"])
    met, summaries = True, {}
    for family, scenarios in families.items():
        results = []
        for name, scenario in scenarios:
            results.append(compare(scenario))
            if family in LEAST_GAINS:
                show(name, results[-1])
                met &= results[-1][2] >= 1 / MOST_LOSS_TO_FASTEST_FREE and results[-1][3] < MOST_SECONDS
        summaries[family] = overall(results)
    least = LEAST_GAINS | {STRETCHED: (summaries["bursty"][0] * (1 - MOST_DRIFT), None)}
    print()
    show("geometric means", ["mean gain", "must reach", "p99 gain", "must reach", "over fastest"])
    for family, (mean, p99, over_fastest, _) in summaries.items():
        least_mean, least_p99 = least.get(family, (None, None))
        show(family, [f"{mean:.3f}", least_mean or "", f"{p99:.3f}", least_p99 or "", over_fastest])
        met &= mean >= (least_mean or 0) and p99 >= (least_p99 or 0)
    met &= summaries[STRETCHED][0] <= summaries["bursty"][0] * (1 + MOST_DRIFT)
    return 0 if met else 1


def teams(folder):
    """Gains in the mean: of all jobs, of the team that gains least, and of the gangs."""
    nodes = load_nodes(Path(folder, "teams", "fleet.json"))
    cases = {
        "no annotations": ("plain", lambda job: job),
        "exact durations": ("plain", lambda job: declaring(job, job.actual_duration)),
        "gangs, exact durations": ("gangs", lambda job: job),
        "gangs, no annotations": ("gangs", lambda job: declaring(job, ())),
    }
    show("geometric means", ["all jobs", "least team", "gangs", "fastest-free"])
    for name, (shape, told) in cases.items():
        results = []
        for path in sorted(Path(folder, "teams").glob(f"{shape}-*.csv")):
            scenario = build_scenario(nodes, list(map(told, read_jobs(path)[0])), Settings())
            alone = np.mean(
                [means(simulate(scenario, Strategy.ANY_FREE, seed=seed)) for seed in SEEDS], axis=0
            )
            everyone, gangs, *each_team = alone / means(simulate(scenario, Strategy.PLAN))
            results.append(
                (everyone, min(each_team), gangs, alone[0] / simulate(scenario, Strategy.FASTEST_FREE).mean)
            )
        everyone, least, gangs, fastest = overall(results)
        show(name, [everyone, least, gangs if shape == "gangs" else "", fastest])


def declaring(job, duration):
    return replace(job, work=structs.replace(job.work, duration=duration, bare=not duration))


def means(outcome):
    gangs = [run for run in outcome.runs if len(run.rows) > 1] or outcome.runs
    return [
        fmean(run.completion for run in runs)
        for runs in (outcome.runs, gangs, *outcome.by_namespace().values())
    ]


def bound(folder):
    show("", ["plan's gain", "most possible"])
    results = []
    for name, scenario in workloads(folder, "bursty"):
        mean, reached = any_free(scenario)[0], simulate(scenario, Strategy.PLAN).mean
        results.append((mean / reached, mean / lowest_mean(scenario, reached=reached)))
        show(name, results[-1])
    show("geometric mean", overall(results))


def generated():
    show("", ["mean gain", "p99 gain", "over fastest", "CPU seconds"])
    for name, shape in GENERATED.items():
        show(name, overall([compare(generating.scenario(seed, **shape)) for seed in SEEDS]))


def speed():
    random = np.random.default_rng(0)
    large = random_supply(random, nodes=5000, most_gpus=4, busy_share=0.8)
    small = random_supply(random, nodes=12, most_gpus=1, busy_share=0.9)
    like = random_jobs(random, FRONT, nodes=5000)
    mixed = random_jobs(random, MOST_PLANNED, nodes=5000, sizes=(1, 1, 2, 4), priorities=3)
    queue = random_jobs(random, 1000, nodes=12)
    empty = snapshot_with([], large)

    def planning(jobs, capacity):
        snapshot = snapshot_with(jobs, capacity)
        return lambda: plan(replace(snapshot), NOW)

    def ask(job, plans):
        return lambda: decide(replace(empty), plans, job, large.free >= job.gpus, NOW)

    backlog = planning(mixed, large)()
    cases = {
        "baseline: sort running pods": large.busy_for.argsort,
        "plan 64 like jobs": planning(like, large),
        "plan 128 mixed jobs": planning(mixed, large),
        "12 nodes, 1,000 pending": planning(queue, small),
        "decide, no backlog": ask(like[0], {}),
        "decide, backlog": ask(like[0], backlog),
        "decide, backlog, 4 GPUs": ask(next(job for job in mixed if job.gpus == 4), backlog),
    }
    print(f"5,000 nodes and {len(large.busy_row):,} running pods, unless said")
    show("", ["microseconds", "× baseline"])
    medians = [
        median(timeit.repeat(case, number=5, repeat=15, timer=time.process_time)) / 5
        for case in cases.values()
    ]
    for name, seconds in zip(cases, medians, strict=True):
        show(name, [f"{seconds * 1e6:,.0f}", seconds / medians[0]])


if __name__ == "__main__":
    commands = {"gains": gains, "teams": teams, "bound": bound, "generated": generated, "speed": speed}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    sys.exit(commands[sys.argv[1]](*sys.argv[2:]))
