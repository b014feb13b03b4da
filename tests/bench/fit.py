"""Fit the constants of the speed prediction to public measurements, and print them beside the shipped ones.

python -m tests.bench.fit DATA_DIR
"""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from operator import attrgetter
from typing import NamedTuple
from unittest import mock

import numpy as np
from scipy.optimize import least_squares

from firstdone.estimate.hardware import chip
from firstdone.estimate.speed import engines, prediction, training
from firstdone.estimate.terms import run as pace
from tests.bench.published import Run, data_dir, ratios, read_runs

# Errors beyond this count linearly, so that one mislabelled card cannot drag the fit.
OUTLIER_ERROR = 0.05
# A constant that no run bears on stays at its first guess, and so knows nothing of the runs left out.
PULL = 0.02
OUTDATED_WEIGHT = 0.5
MODULES = {"chip": chip, "pace": pace, "prediction": prediction, "training": training}
VLLMS = ("vllm", "sglang", "tgi")


class Stage(NamedTuple):
    """Constants that are fitted together, with a first guess at each: fields of `engines`, or of MODULES."""

    title: str
    engines: tuple[str, ...]
    constants: dict[str, float]
    wants: Callable[[Run], bool]
    # A source of n runs counts as n to this power, since its runs share one machine and one release.
    source_power: float = 0.4


def _of(kinds, names):
    return lambda run: run.kind in kinds and run.work.engine in names


# In order: each stage rests on the ones before.
STAGES = (
    Stage(
        "llama.cpp's decode",
        ("llama.cpp",),
        {"layer_seconds": 50e-6, "decode.shader_operations": 8, "prediction.READ_SHARE": 0.9}
        | {"chip.PRE_VOLTA_SHADER_COST": 2},
        lambda run: (run.source, run.kind) == ("scoreboard", "decode"),
    ),
    Stage(
        "llama.cpp's prefill",
        ("llama.cpp",),
        {"prefill.shader_operations": 0.5, "prefill.bytes_moved": 0.01},
        lambda run: (run.source, run.kind) == ("scoreboard", "prefill"),
    ),
    Stage(
        "Transformers' decode",
        ("transformers",),
        {"layer_seconds": 1e-3},
        lambda run: _of(["decode"], ["transformers"])(run) and run.work.gpus == 1,
    ),
    Stage(
        "any job",
        (),
        {"pace.MEMORY_PART": 0.4, "pace.ARITHMETIC_PART": 0.4},
        lambda run: run.kind == "duration",
        # Its runs are all the pairs of a few GPUs.
        source_power=0,
    ),
    Stage(
        "training",
        (),
        {"training.MATMUL_SHARE": 0.7, "training.NARROWED": 0.8, "training.ACTIVATION_BYTES": 50}
        | {"training.LORA_PASSES": 2, "training.QLORA_COST": 1, "prediction.EXPERTS_COST": 1},
        lambda run: run.kind == "train",
    ),
    Stage(
        "TensorRT-LLM, and tensor parallel",
        ("tensorrt-llm",),
        {"layer_seconds": 50e-6, "token_seconds": 10e-6, "prefill.tensor_operations": 2}
        | {
            "prediction.NARROWED": 0.8,
            "prediction.ALL_REDUCE_SECONDS": 10e-6,
            "prediction.EXPOSED_EXCHANGE": 1,
        },
        _of(["decode", "batched"], ["tensorrt-llm"]),
    ),
    Stage(
        "vLLM, SGLang and TGI",
        VLLMS,
        {"step_seconds": 1e-3, "token_seconds": 50e-6, "eager_layer_seconds": 400e-6},
        _of(["decode", "batched"], VLLMS),
    ),
)


def shipped(stage):
    values = []
    for name in stage.constants:
        module, _, constant = name.partition(".")
        is_global = module in MODULES
        values.append(
            getattr(MODULES[module], constant)
            if is_global
            else attrgetter(name)(engines.ENGINES[stage.engines[0]])
        )
    return np.array(values)


def _with_field(record, path, value):
    field, _, inner = path.partition(".")
    return record._replace(**{field: _with_field(getattr(record, field), inner, value) if inner else value})


@contextmanager
def using(stage, values):
    with ExitStack() as patches:
        for name, value in zip(stage.constants, values.tolist(), strict=True):
            module, _, constant = name.partition(".")
            if module in MODULES:
                patches.enter_context(mock.patch.object(MODULES[module], constant, value))
            else:
                changed = {key: _with_field(engines.ENGINES[key], name, value) for key in stage.engines}
                patches.enter_context(mock.patch.dict(engines.ENGINES, changed))
        yield


def fit(stage, runs, ratios=ratios):
    """The constants with the least relative error on these runs."""
    guess, sizes = (
        np.array([*stage.constants.values()]),
        Counter((run.source, run.is_outdated) for run in runs),
    )
    weights = np.array(
        [
            sizes[run.source, run.is_outdated] ** (stage.source_power - 1)
            * (OUTDATED_WEIGHT if run.is_outdated else 1)
            for run in runs
        ]
    )

    def errors(logarithms):
        with using(stage, guess * np.exp(logarithms)):
            wrong = np.log(ratios(runs)) / OUTLIER_ERROR
        softened = np.sign(wrong) * np.sqrt(2 * weights * (np.sqrt(1 + wrong**2) - 1))
        return np.concatenate((softened, np.sqrt(PULL) * logarithms))

    return guess * np.exp(least_squares(errors, np.log(shipped(stage) / guess), ftol=1e-4).x)


@contextmanager
def fitted(stages, runs):
    """With every constant of these stages fitted to these runs alone."""
    with ExitStack() as so_far:
        found = []
        for stage in stages:
            found.append(fit(stage, list(filter(stage.wants, runs))))
            so_far.enter_context(using(stage, found[-1]))
        yield found


def main():
    runs, before = read_runs(data_dir()), [shipped(stage) for stage in STAGES]
    with fitted(STAGES, runs) as found:
        for stage, values, old in zip(STAGES, found, before, strict=True):
            chosen = list(filter(stage.wants, runs))
            print(f"{stage.title}: {len(chosen)} runs on {len({run.gpu for run in chosen})} GPUs")
            for name, value, was in zip(stage.constants, values, old, strict=True):
                print(f"  {name:34} fitted {value:<10.3g} shipped {was:.3g}")


if __name__ == "__main__":
    main()
