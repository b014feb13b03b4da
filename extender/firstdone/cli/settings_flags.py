"""The flags of `serve` that decide placement, which the commands that must agree with it take too."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

from firstdone.cli import common
from firstdone.kube.keys import SCHEDULER_NAME
from firstdone.kube.quantities import BadValueError, parse_count, parse_duration, parse_named
from firstdone.scheduler.settings import AUTO, Mode

# The fields of `Settings` that the command line set.
Overrides = dict[str, Any]
Command = Callable[..., None]


def settings_flags(*left_out: str) -> Callable[[Command], Command]:
    """Gives a command the flags of `read_overrides`, less those named, in place of its `overrides`."""
    flags = {
        name: each for name, each in signature(read_overrides).parameters.items() if name not in left_out
    }

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> None:
            with common.refusing_bad_input():
                overrides = read_overrides(**{name: given.pop(name) for name in flags})
            command(overrides=overrides, **given)

        own = [each for name, each in signature(command).parameters.items() if name != "overrides"]
        every = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in (*own, *flags.values())]
        run.__signature__ = Signature(every)  # type: ignore[attr-defined]
        return run

    return decorate


def _flag(metavar: str, text: str, default: str | bool = False) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=default, case_sensitive=False)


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
