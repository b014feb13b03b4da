"""Flags that several commands take: those of `serve` that decide placement, and those of a pod's work."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

from firstdone.cli import common
from firstdone.kube.keys import SCHEDULER_NAME
from firstdone.kube.quantities import BadValueError, parse_count, parse_duration, parse_named
from firstdone.scheduler.settings import AUTO, Mode
from firstdone.workload.annotations import POD_KEYS

# The fields of `Settings` that the command line set.
Overrides = dict[str, Any]
Command = Callable[..., None]

# What a pod's annotation takes, and what it means.
_ANNOTATIONS = {
    "model-size": ("SIZE", "Bytes of weights, such as 20Gi."),
    "tokens": ("COUNT", "Generated in the pod's life, such as 5k."),
    "duration": ("TIMES", "Its run time: 2h, or h100=2h, a100=5h."),
    "series": ("NAME", "Whose past runs give its time."),
    "task": ("WORD", "generate or train."),
    "prompt-tokens": ("COUNT", "Read in the pod's life."),
    "model": ("NAME", "The key for speeds, caches and learning."),
    "model-source": ("WORD", "node, shared or download."),
    "gpu-memory-needed": ("SIZE", "Replaces the fit rule."),
    "concurrency": ("COUNT", "Requests run at once."),
    "context-tokens": ("COUNT", "The longest context of one request."),
    "model-pods": ("COUNT", "Pods that share one copy of the model."),
    "active-size": ("SIZE", "Bytes read a token, for a mixture of experts."),
    "engine": ("WORD", "Such as vllm or llama.cpp."),
    "multi-gpu": ("WORD", "layer, tensor, ddp or fsdp."),
    "method": ("WORD", "full, lora or qlora."),
    "precision": ("WORD", "fp16, bf16, fp8 or fp4."),
    "recompute": ("BOOL", "true: it recomputes activations."),
    "step-tokens": ("COUNT", "Tokens in one training step."),
    "max-wait": ("DURATION", "How long it may be held."),
    "reuse-server": ("BOOL", "true: it calls a server on its node."),
    "serves": ("NAMES", "The models that it keeps resident."),
}


def settings_flags(*left_out: str) -> Callable[[Command], Command]:
    """Gives a command the flags of `read_overrides`, less those named, in place of its `overrides`."""
    flags = [each for name, each in signature(read_overrides).parameters.items() if name not in left_out]
    return _in_place_of("overrides", flags, read_overrides)


def annotation_flags(*only: str) -> Callable[[Command], Command]:
    """Gives a command a flag for each annotation, or `only` for those, in place of its `annotations`."""

    def flag(key: str) -> Parameter:
        option = _flag(*_ANNOTATIONS[key], panel="The pod's annotations")
        name, kind = key.replace("-", "_"), Parameter.KEYWORD_ONLY
        return Parameter(name, kind, default=None, annotation=Annotated[str | None, option])

    def read(**given: str | None) -> dict[str, str]:
        values = {name.replace("_", "-"): value for name, value in given.items() if value is not None}
        for key, value in values.items():
            parse_named(f"--{key}", value, POD_KEYS[key])
        return values

    return _in_place_of("annotations", [*map(flag, only or _ANNOTATIONS)], read)


def _in_place_of(
    name: str, flags: list[Parameter], read: Callable[..., object]
) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> None:
            with common.refusing_bad_input():
                value = read(**{each.name: given.pop(each.name) for each in flags})
            command(**{name: value}, **given)

        own = [each for each in signature(command).parameters.values() if each.name != name]
        every = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in (*own, *flags)]
        run.__signature__ = Signature(every)  # type: ignore[attr-defined]
        return run

    return decorate


def _flag(metavar: str, text: str, default: str | bool = False, panel: str | None = None) -> Any:
    return typer.Option(
        metavar=metavar, help=text, show_default=default, case_sensitive=False, rich_help_panel=panel
    )


def read_overrides(
    mode: Annotated[
        Mode | None, _flag("MODE", "plan may hold pods, score ranks, shadow records.", "plan")
    ] = None,
    tie: Annotated[
        str | None, _flag("SHARE", "Estimates this close to the best all score 10.", "10%")
    ] = None,
    default_tokens: Annotated[
        str | None, _flag("COUNT", "Ranks the pods that give no `tokens`.", "1M")
    ] = None,
    default_max_wait: Annotated[
        str | None, _flag("DURATION", "For pods that give no `max-wait`. `auto` follows their length.", AUTO)
    ] = None,
    scheduler_name: Annotated[
        str | None, _flag("NAME", "The one that calls the extender.", SCHEDULER_NAME)
    ] = None,
    series_for_all: Annotated[
        bool,
        typer.Option("--series-for-all", help="Under default-scheduler, learn unannotated GPU jobs too."),
    ] = False,
    gpu_resource: Annotated[
        list[str] | None, _flag("NAME", "A resource or DRA driver that is a GPU. Repeatable.")
    ] = None,
    not_gpu_resource: Annotated[
        list[str] | None, _flag("NAME", "One that only looks like a GPU. Repeatable.")
    ] = None,
) -> Overrides:
    gpus, others = (
        None if each is None else frozenset(" ".join(each).replace(",", " ").split())
        for each in (gpu_resource, not_gpu_resource)
    )
    if gpus and others and (both := gpus & others):
        raise BadValueError(f"{min(both)} is given to both --gpu-resource and --not-gpu-resource; keep one")
    plain = {"mode": mode, "scheduler": scheduler_name, "gpu_names": gpus, "other_names": others}
    overrides: Overrides = {field: value for field, value in plain.items() if value is not None}
    if series_for_all:
        overrides["series_for_all"] = True
    if tie is not None:
        overrides["tie"] = common.parse_tie(tie)
    if default_tokens is not None:
        overrides["default_tokens"] = parse_named("--default-tokens", default_tokens, parse_count)
    if default_max_wait is not None:
        overrides["max_wait"] = parse_named("--default-max-wait", default_max_wait, _parse_max_wait)
    return overrides


def _parse_max_wait(text: str) -> float | None:
    try:
        return None if text.strip().lower() == AUTO else parse_duration(text)
    except BadValueError as error:
        raise BadValueError(f"{error}; or write {AUTO}") from None
