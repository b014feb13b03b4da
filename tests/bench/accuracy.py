"""The error of first estimates against public measurements. Exits 1 if one is over its limit.

    python -m tests.bench.accuracy DATA_DIR

The error is that of the time. Where a GPU or a source is left out, the constants are fitted again without it.
"""

import sys
from collections import defaultdict
from itertools import permutations
from unittest import mock

import numpy as np

from firstdone.estimate.estimator import Estimator
from firstdone.estimate.formula import FORMULA
from firstdone.estimate.hardware import catalogue
from firstdone.estimate.hardware.fleet import Fleet
from firstdone.workload.node import Node
from tests.bench.fit import STAGES, fitted
from tests.bench.published import chips_of, data_dir, ratios, read_runs

# For each kind of work: the stages that it rests on, the error that sets its range, and its limit.
KINDS = {
    "decode": (STAGES[:1], FORMULA["decode"].error, 0.10),
    "prefill": (STAGES[:2], FORMULA["prefill"].error, 0.20),
    "batched": (STAGES[4:], FORMULA["decode"].batched_error, 0.25),
    "train": (STAGES[4:5], FORMULA["train"].error, 0.20),
    "duration": (STAGES[3:4], FORMULA["run"].error, 0.20),
}
FEWEST_PAIRS_IN_ORDER = 0.9
# Closer times than this are a tie, so their order does not matter.
APART = 1.10


def left_out(runs, every_run, field):
    """Each run's ratio, by constants that have seen nothing of its GPU, or of its source."""
    found, stages = np.empty(len(runs)), KINDS[runs[0].kind][0]
    for name in {getattr(run, field) for run in runs}:
        own = [index for index, run in enumerate(runs) if getattr(run, field) == name]
        with fitted(stages, [run for run in every_run if name not in (getattr(run, field), run.timed_on)]):
            found[own] = ratios([runs[index] for index in own])
    return found


def in_order(runs, found):
    """For each pair of GPUs that were given the same work."""
    tasks = defaultdict(list)
    for run, ratio in zip(runs, found, strict=True):
        if run.timed_on and max(run.seconds, 1 / run.seconds) > APART:
            yield (run.seconds > 1) == (run.seconds * ratio > 1)
        elif not (run.timed_on or run.is_outdated):
            tasks[run.task].append((run, run.seconds * ratio))
    for alike in tasks.values():
        for (slow, slows), (fast, fasts) in permutations(alike, 2):
            if slow.gpu != fast.gpu and slow.seconds > APART * fast.seconds:
                yield slows > fasts


def refused(runs):
    """On nodes that have only the GPU's name and memory, as labels."""
    for run in runs:
        labels = {"nvidia.com/gpu.product": run.gpu, "nvidia.com/gpu.memory": str(round(run.memory / 2**20))}
        node = Node(name="n", labels=labels, allocatable={"nvidia.com/gpu": run.work.gpus})
        yield Estimator(Fleet([node])).refuses(run.work)[0]


def report(title, runs, found):
    _, error, limit = KINDS[runs[0].kind]
    errors, pairs = np.abs(found - 1), list(in_order(runs, found))
    held = np.mean(np.abs(np.log(found)) <= np.log(1 + 2 * error))
    print(
        f"{title:46} {len(runs):4} {len({run.gpu for run in runs}):4} {np.median(errors):7.1%}",
        f"{np.quantile(errors, 0.9):7.1%} {np.median(found):6.2f} {held:8.0%}",
        f" {np.mean(pairs):6.1%} of {len(pairs)}" if pairs else "",
        flush=True,
    )
    return np.median(errors) <= limit and bool(pairs) and np.mean(pairs) >= FEWEST_PAIRS_IN_ORDER


def one_stream(runs, every_run):
    board = [run for run in runs if run.source == "scoreboard"]
    met = report("scoreboard, each GPU left out", board, left_out(board, every_run, "gpu"))
    chips_of.cache_clear()
    with mock.patch.object(catalogue, "look_up", return_value=None):
        report("  knowing only the card's family", board, left_out(board, every_run, "gpu"))
    chips_of.cache_clear()
    report("  knowing only the bandwidth (shipped)", board, ratios([run._replace(gpu="") for run in board]))
    report("all sources (shipped)", runs, ratios(runs))
    by_set(
        runs, ratios(runs), lambda run: f"{run.source}, {run.work.engine}{', several' * (run.work.gpus > 1)}"
    )
    return met


def on_labels(runs, every_run):
    met = report("each GPU left out", runs, left_out(runs, every_run, "gpu"))
    report("each source left out", runs, found := left_out(runs, every_run, "source"))
    by_set(runs, found, lambda run: run.source + ", MI300X" * run.is_outdated)
    print(f"refused: {(count := sum(refused({(run.gpu, run.work): run for run in runs}.values())))}")
    return met and not count


def by_set(runs, found, name):
    names = np.array([name(run) for run in runs])
    for each in sorted(set(names)):
        report(f"  {each}", [run for run in runs if name(run) == each], found[names == each])


def main():
    every_run, missed = read_runs(data_dir()), []
    for kind, (_, error, _) in KINDS.items():
        title = f"{kind}, range {(1 + 2 * error) ** 2:.1f} times"
        print(f"\n{title:46} runs GPUs  median     90%  ratio in range  in order")
        check = one_stream if kind in ("decode", "prefill") else on_labels
        if not check([run for run in every_run if run.kind == kind], every_run):
            missed.append(kind)
    sys.exit(f"Over the limit: {', '.join(missed)}." if missed else 0)


if __name__ == "__main__":
    main()
