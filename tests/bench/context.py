"""Fit how a long context slows decode, and print the error with each GPU left out. Exits 1 over 15%.

    python -m tests.bench.context DATA_DIR

DATA_DIR holds decode_context.csv beside the files of tests.bench.fit. No run is given its model's shape, so
the cache is the guess from the number of parameters.
"""

import sys
from collections import defaultdict

import numpy as np
from msgspec.structs import replace

from firstdone.models.model_names import size_from_name
from firstdone.workload.workload import EngineFlags, Workload
from tests.bench import fit as fitting
from tests.bench import published
from tests.bench.fit import Stage, shipped, using
from tests.bench.published import Run, data_dir, read_bandwidths, rows_of

MOST_MEDIAN_ERROR = 0.15
LONG = 16_384
STAGE = Stage("context", ("llama.cpp",), {"attention.shader_operations": 10}, bool)


def read_sweeps(folder):
    """Each model on each machine, as its runs from the shortest context to the longest."""
    bandwidths, sweeps = read_bandwidths(folder), defaultdict(list)
    rows = [row for row in rows_of(folder / "decode_context.csv") if row["decode_tps"]]
    for row in sorted(rows, key=lambda row: int(row["tokens"])):
        name = f"{row['model']}-{row['quant']}.gguf"
        size = size_from_name(name)
        work = Workload(
            model=name,
            model_size=size.bytes,
            active_size=size.active_bytes,
            engine="llama.cpp",
            gpus=int(row["gpu_count"]),
            context_tokens=int(row["tokens"]) or None,
            flags=EngineFlags(gpu_layers=999),
        )
        run = Run(
            row["source"], "decode", row["gpu"], work, 1 / float(row["decode_tps"]), bandwidths[row["gpu"]]
        )
        sweeps[row["source"], row["gpu"], work.gpus, name].append(run)
    return list(sweeps.values())


def ratios(sweeps):
    """Predicted over measured, for every run but the shortest: of its speed, and of its slowing."""
    runs = [run for sweep in sweeps for run in sweep[1:]]
    shortest = [sweep[0] for sweep in sweeps for _ in sweep[1:]]
    speed, at_first = (1 / published.ratios(each) for each in (runs, shortest))
    return speed, speed / at_first, np.array([run.work.context_tokens for run in runs])


def fit(sweeps):
    """On the slowing alone, so that an error in the speed at a short context is not made up for here."""
    return fitting.fit(STAGE, [run for sweep in sweeps for run in sweep[1:]], lambda _: ratios(sweeps)[1])


def left_out(sweeps):
    parts = []
    for gpu in sorted({sweep[0].gpu for sweep in sweeps}):
        with using(STAGE, fit([sweep for sweep in sweeps if sweep[0].gpu != gpu])):
            parts.append(ratios([sweep for sweep in sweeps if sweep[0].gpu == gpu]))
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


def report(title, speed, slowing):
    errors = np.abs(speed - 1)
    figures = np.median(errors), np.quantile(errors, 0.9), np.median(np.abs(slowing - 1))
    print(f"{title:44} {len(speed):4}", *(f"{each:7.1%}" for each in figures))
    return np.median(errors)


def main():
    sweeps = read_sweeps(data_dir())
    for name, value, was in zip(STAGE.constants, fit(sweeps), shipped(STAGE), strict=True):
        print(f"{name:34} fitted {value:<10.3g} shipped {was:.3g}")
    speed, slowing, tokens = left_out(sweeps)
    print(f"\n{'':44} runs  median     90% slowing")
    error = report("leaving each GPU out", speed, slowing)
    long = tokens >= LONG
    report(f"  from {LONG:,} tokens", speed[long], slowing[long])
    unaware = [[run._replace(work=replace(run.work, context_tokens=1)) for run in sweep] for sweep in sweeps]
    speed, slowing, _ = ratios(unaware)
    tokens = ratios(sweeps)[2]
    report("with no context stated", speed, slowing)
    report(f"  from {LONG:,} tokens", speed[tokens >= LONG], slowing[tokens >= LONG])
    sys.exit(0 if error <= MOST_MEDIAN_ERROR else "The error at long contexts misses its target.")


if __name__ == "__main__":
    main()
