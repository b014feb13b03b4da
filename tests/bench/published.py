"""Public measurements of GPUs, as work that firstdone could be asked about.

docs/benchmarks.md describes the files. DATA_DIR holds decode.csv, decode_context.csv and gpus.csv, and in
throughput/, batched.csv, training.csv and other.csv.
"""

import argparse
import csv
from collections import defaultdict
from functools import cache
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from firstdone.estimate.hardware import chip
from firstdone.estimate.speed import engines, prediction, training
from firstdone.estimate.terms import run as pace
from firstdone.formats.inventory import Shape
from firstdone.workload.workload import EngineFlags, Workload


class Run(NamedTuple):
    source: str
    # One of PREDICTORS.
    kind: str
    gpu: str
    work: Workload
    # For each token; for a `duration`, for each second on the GPU that it was `timed_on`.
    seconds: float
    # What the node says beside the GPU's name.
    bandwidth: float | None = None
    memory: float | None = None
    timed_on: str | None = None
    # Equal for runs of the same work on other GPUs.
    task: object = None

    @property
    def is_outdated(self):
        """Argonne's software ran an MI300X slower than an A100, and the later sources contradict it."""
        return self.source == "argonne" and "MI300X" in self.gpu


def _batched(work, chips):
    prompts = work.prompt_tokens / work.tokens
    return prediction.decode_seconds(work, chips) + prompts * prediction.prefill_seconds(work, chips)


PREDICTORS = {
    "decode": prediction.decode_seconds,
    "prefill": prediction.prefill_seconds,
    "batched": _batched,
    "train": training.train_seconds,
    "duration": lambda _, chips: pace.chip_pace(chips),
}


def predicted(runs):
    """Seconds by the product's own formulas, so that there is no second copy of them to drift."""
    alike, seconds = defaultdict(list), np.empty(len(runs))
    for index, run in enumerate(runs):
        alike[run.kind, run.work, run.timed_on].append(index)
    for (kind, work, timed_on), indices in alike.items():
        nodes = tuple((runs[index].gpu, runs[index].bandwidth, runs[index].memory) for index in indices)
        seconds[indices] = PREDICTORS[kind](work, chips_of(nodes, chip.PRE_VOLTA_SHADER_COST))
        if timed_on:
            seconds[indices] /= pace.chip_pace(
                chips_of(((timed_on, None, None),), chip.PRE_VOLTA_SHADER_COST)
            )
    return seconds


def ratios(runs):
    """Predicted over measured time."""
    return predicted(runs) / [run.seconds for run in runs]


@cache
def chips_of(nodes, _constant_that_they_rest_on):
    found = [
        (chip.describe_chip(kind="cuda", name=name, sheet_bandwidth=sheet), memory)
        for name, sheet, memory in nodes
    ]
    return chip.Chip(*np.array([each._replace(memory=memory or each.memory) for each, memory in found]).T)


def data_dir():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path, metavar="DATA_DIR")
    return parser.parse_args().data_dir


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def read_bandwidths(folder):
    return {row["gpu"]: float(row["mem_bandwidth_gbps"]) * 1e9 for row in rows_of(folder / "gpus.csv")}


def read_runs(folder):
    return [
        *_single_streams(folder),
        *map(_batch, rows_of(folder / "throughput/batched.csv")),
        *map(_training, rows_of(folder / "throughput/training.csv")),
        *_durations(rows_of(folder / "throughput/other.csv")),
    ]


def _single_streams(folder):
    bandwidths = read_bandwidths(folder)
    for row in rows_of(folder / "decode.csv"):
        # The data has no active size for experts, and firstdone has no word for llama.cpp's old row split.
        if not (row["decode_tps"] and row["weights_gb"]) or row["moe"] == "true" or row["split"] == "row":
            continue
        # The one source that does not name its engine ran a server with tensor parallelism.
        label = row["engine"].replace("unstated", "vllm")
        work = Workload(
            model=row["model"],
            model_size=float(row["weights_gb"]) * 1e9,
            engine=next((name for name in engines.ENGINES if label.startswith(name)), label),
            gpus=int(row["gpu_count"]),
            multi_gpu="tensor" if row["split"] == "tensor" else "layer",
            # vLLM had no CUDA graphs until the last weeks of 2023, after these runs.
            flags=EngineFlags(gpu_layers=999, eager=row["engine"] in ("unstated", "vllm-2023")),
        )
        for kind in ("decode", "prefill"):
            if (speed := row[f"{kind}_tps"]) and f"{kind}_anomaly" not in row["flag"]:
                yield Run(
                    row["source"], kind, row["gpu"], work, 1 / float(speed), bandwidths[row["gpu"]], task=work
                )


def _sizes(row, size):
    share = float(row["active_b"]) / float(row["params_b"])
    return {"model": row["model"], "model_size": size, "active_size": size * share if share < 1 else None}


def _on_labels(row, kind, work, speed, task):
    memory = float(row["gpu_memory_mib"]) * 2**20
    return Run(row["source"], kind, row["gpu"], work, 1 / float(speed), memory=memory, task=task)


def _batch(row):
    layers, heads, tensor = (int(row[key]) for key in ("layers", "kv_heads", "tensor_parallel"))
    prompt, answer = float(row["prompt_tokens"]), float(row["output_tokens"])
    work = Workload(
        **_sizes(row, float(row["weights_gb"]) * 1e9),
        model_shape=Shape(
            layers=layers, cache_bytes=4 * layers * heads * int(row["head_dim"]), cache_heads=heads
        ),
        engine=row["engine"],
        gpus=int(row["gpus"]),
        multi_gpu="tensor" if tensor == int(row["gpus"]) > 1 else "layer",
        tokens=answer,
        prompt_tokens=prompt,
        context_tokens=round(prompt + answer),
        concurrency=int(row["concurrency"]),
        flags=EngineFlags(
            tensor_gpus=tensor,
            copy_gpus=tensor * int(row["pipeline_parallel"]),
            cache_bits=8 if row["kv_dtype"] == "fp8" else None,
            eager="--enforce-eager" in row["flags"],
        ),
    )
    return _on_labels(row, "batched", work, row["output_tokens_per_s"], (row["source"], work))


def _training(row):
    work = Workload(
        **_sizes(row, 2e9 * float(row["params_b"])),
        task="train",
        gpus=int(row["gpus"]),
        multi_gpu=row["parallelism"] or "layer",
        method=row["method"],
        precision=row["dtype"],
        recompute=row["recompute"] == "1",
        context_tokens=int(row["seq_len"]),
        step_tokens=int(row["step_tokens"] or 0) // int(row["gpus"]) or None,
        inferred=("precision",),
    )
    task = tuple(row[key] for key in ("source", "trainer", "model", "gpus", "method", "dtype", "seq_len"))
    return _on_labels(row, "train", work, row["tokens_per_s"], task)


def _durations(rows):
    jobs = defaultdict(list)
    for row in rows:
        jobs[row["source"], row["workload"]].append(row)
    for alike in jobs.values():
        for timed, row in permutations(alike, 2):
            speed = float(row["throughput"]) / float(timed["throughput"])
            yield _on_labels(row, "duration", Workload(), speed, None)._replace(timed_on=timed["gpu"])
