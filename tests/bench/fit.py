"""Fit the constants of the speed prediction to public measurements, and print them beside the shipped ones.

    python -m tests.bench.fit DATA_DIR

DATA_DIR holds decode.csv and gpus.csv; docs/prediction.md describes them. The fit runs the product's own
formulas with trial constants patched in, so there is no second copy of them to drift.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from scipy.optimize import least_squares

from firstdone.estimate.hardware import chip, interconnect
from firstdone.estimate.speed import engines, prediction
from firstdone.workload.workload import Workload

# Errors beyond this count linearly, so that one mislabelled card cannot drag the fit.
OUTLIER_ERROR = 0.05
MODULE_OF = {"READ_SHARE": prediction, "PRE_VOLTA_SHADER_COST": chip, "ALL_REDUCE_SECONDS": interconnect}
PREDICTORS = {"decode": prediction.decode_seconds, "prefill": prediction.prefill_seconds}
# Sources whose machines have NVLink.
NVLINKED = ("splitwise", "qwen2.5", "qwen3")


class PublishedRun(NamedTuple):
    source: str
    gpu: str
    bandwidth: float
    work: Workload
    # Tokens a second, by phase.
    speeds: dict[str, float]


class Stage(NamedTuple):
    """Constants that are fitted together. Each is a field of the engines, or a name in MODULE_OF."""

    phase: str
    engines: tuple[str, ...]
    constants: tuple[str, ...]
    wants: Callable[[PublishedRun], bool]

    def runs(self, runs):
        timed = (run for run in runs if self.phase in run.speeds and run.work.engine in self.engines)
        return [run for run in timed if self.wants(run)]


def on_scoreboard(run):
    return run.source == "scoreboard"


def on_one_gpu(run):
    return run.work.gpus == 1


# In order: each stage rests on the ones before.
STAGES = (
    Stage(
        "decode",
        ("llama.cpp",),
        ("layer_seconds", "decode.shader_operations", "READ_SHARE", "PRE_VOLTA_SHADER_COST"),
        on_scoreboard,
    ),
    Stage("prefill", ("llama.cpp",), ("prefill.shader_operations", "prefill.bytes_moved"), on_scoreboard),
    Stage("decode", ("vllm", "sglang"), ("layer_seconds", "decode.tensor_operations"), on_one_gpu),
    Stage("decode", ("tensorrt-llm",), ("layer_seconds",), on_one_gpu),
    Stage(
        "prefill", ("vllm", "tensorrt-llm"), ("prefill.tensor_operations",), lambda run: run.work.gpus <= 2
    ),
    Stage("decode", ("vllm",), ("ALL_REDUCE_SECONDS",), lambda run: run.work.gpus > 1),
    Stage("decode", ("transformers",), ("layer_seconds",), on_one_gpu),
)


def data_dir():
    parser = argparse.ArgumentParser()
    parser.add_argument("data_dir", type=Path, metavar="DATA_DIR", help="holds the measurements")
    return parser.parse_args().data_dir


def read_bandwidths(folder):
    with (folder / "gpus.csv").open() as gpus:
        return {row["gpu"]: float(row["mem_bandwidth_gbps"]) * 1e9 for row in csv.DictReader(gpus)}


def read_runs():
    """The runs of dense models of a known size, from the folder named on the command line."""
    bandwidths = read_bandwidths(folder := data_dir())
    with (folder / "decode.csv").open() as decode:
        rows = [row for row in csv.DictReader(decode) if row["decode_tps"] and row["weights_gb"]]
    # The data has no active size for experts, and firstdone has no word for llama.cpp's old row split.
    return [
        _run(row, bandwidths[row["gpu"]]) for row in rows if row["moe"] != "true" and row["split"] != "row"
    ]


def _run(row, bandwidth):
    speeds = {"decode": float(row["decode_tps"])}
    if row["prefill_tps"] and "prefill_anomaly" not in row["flag"]:
        speeds["prefill"] = float(row["prefill_tps"])
    # The one source that does not name its engine ran a server with tensor parallelism.
    label = row["engine"].replace("unstated", "vllm")
    work = Workload(
        model=row["model"],
        model_size=float(row["weights_gb"]) * 1e9,
        engine=next((name for name in engines.ENGINES if label.startswith(name)), label),
        gpus=int(row["gpu_count"]),
        multi_gpu="tensor" if row["split"] == "tensor" else "layer",
    )
    return PublishedRun(row["source"], row["gpu"], bandwidth, work, speeds)


def predicted_speeds(runs, phase):
    """Tokens a second, for nodes that declare the GPU's name and its data-sheet bandwidth."""
    indices = defaultdict(list)
    for index, run in enumerate(runs):
        indices[run.work].append(index)
    speeds = np.empty(len(runs))
    for work, alike in indices.items():
        chips = [
            chip.describe_chip(
                kind="cuda",
                name=runs[index].gpu,
                sheet_bandwidth=runs[index].bandwidth,
                interconnect="nvlink" if runs[index].source in NVLINKED else None,
            )
            for index in alike
        ]
        speeds[alike] = 1 / PREDICTORS[phase](work, chip.Chip(*np.array(chips).T))
    return speeds


def measured_speeds(runs, phase):
    return np.array([run.speeds[phase] for run in runs])


def current_values(stage):
    engine = engines.ENGINES[stage.engines[0]]
    return np.array([attrgetter(name)(MODULE_OF.get(name, engine)) for name in stage.constants])


def _with_field(record, path, value):
    field, _, inner = path.partition(".")
    return record._replace(**{field: _with_field(getattr(record, field), inner, value) if inner else value})


@contextmanager
def using(stage, values):
    with ExitStack() as patches:
        for name, value in zip(stage.constants, values, strict=True):
            if name in MODULE_OF:
                patches.enter_context(mock.patch.object(MODULE_OF[name], name, value))
            else:
                changed = {key: _with_field(engines.ENGINES[key], name, value) for key in stage.engines}
                patches.enter_context(mock.patch.dict(engines.ENGINES, changed))
        yield


def fit(stage, runs):
    """The constants with the least relative error on these runs."""
    start, measured = current_values(stage), measured_speeds(runs, stage.phase)

    def errors(logarithms):
        with using(stage, start * np.exp(logarithms)):
            return np.log(predicted_speeds(runs, stage.phase) / measured)

    return start * np.exp(
        least_squares(errors, np.zeros(len(start)), loss="soft_l1", f_scale=OUTLIER_ERROR).x
    )


def main():
    runs = read_runs()
    with ExitStack() as fitted_so_far:
        for stage in STAGES:
            chosen = stage.runs(runs)
            values = fit(stage, chosen)
            gpus = len({run.gpu for run in chosen})
            print(f"{', '.join(stage.engines)} {stage.phase}: {len(chosen)} runs on {gpus} GPUs")
            for name, value, shipped in zip(stage.constants, values, current_values(stage), strict=True):
                print(f"  {name:34} fitted {value:<10.3g} shipped {shipped:.3g}")
            fitted_so_far.enter_context(using(stage, values))


if __name__ == "__main__":
    main()
