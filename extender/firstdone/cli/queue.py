"""`firstdone queue`: when each GPU pod will start and finish, and why any GPU is idle."""

import json
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from rich.console import Console
from rich.live import Live

from firstdone.cli import common
from firstdone.cli.running import given_flags
from firstdone.cli.timetable import timetable
from firstdone.cluster.contents import build_cache, objects_in_cluster, objects_in_file
from firstdone.cluster.stored_settings import running_policy
from firstdone.forecast.forecast import Forecast, gpus_of
from firstdone.forecast.rows import ForecastRow, Timetable, timetable_of
from firstdone.kube import keys
from firstdone.kube.client import Api, ApiError
from firstdone.kube.quantities import BadValueError, parse_duration, parse_named
from firstdone.scheduler.settings import Mode, Settings
from firstdone.workload.pod import pod_uid

app = typer.Typer(add_completion=False)

# `--watch` rests this many times as long as a look took, to spare a large cluster's API server.
REST = 4


class View(NamedTuple):
    """One look at the queue."""

    # The moment from which its seconds count.
    now: float
    forecast: Timetable
    settings: Settings
    scale: float | None
    # They are those of the running extender, but for any that a flag overrode.
    settings_read: bool
    warnings: list[str]


@app.command()
def command(
    invocation: typer.Context,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="List only its pods. The rest still count.")
    ] = None,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="The default. It outranks -n, as in kubectl.")
    ] = False,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Look again until Ctrl-C.")] = False,
    interval: Annotated[str, typer.Option(metavar="DURATION", help="Between the looks of --watch.")] = "2s",
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the timeline, as .png, .svg or .pdf.")
    ] = None,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    fleet: common.FleetFile = None,
    output: common.Output = common.Format.TABLE,
    mode: Annotated[Mode, typer.Option(case_sensitive=False, help="As for serve.")] = Mode.PLAN,
    tie: common.Tie = "0.1",
    default_tokens: common.DefaultTokens = "1M",
    default_max_wait: common.DefaultMaxWait = "auto",
    scheduler_name: common.SchedulerName = keys.SCHEDULER_NAME,
    series_for_all: common.SeriesForAll = False,
    gpu_resource: common.GpuResources = None,
    not_gpu_resource: common.OtherResources = None,
) -> None:
    """List each GPU pod with its node, start, finish and reason, and each idle GPU with why.

    It uses the running extender's mode and flags. Those given here override them, to ask "what if?".
    """
    with common.refusing_bad_input():
        flags = common.parse_policy(tie, default_tokens, default_max_wait, scheduler_name, series_for_all)
        flags = replace(common.with_resources(flags, gpu_resource, not_gpu_resource), mode=mode)
        pause = parse_named("--interval", interval, parse_duration)
        if watch and str(fleet) == "-":
            raise BadValueError("--watch reads the fleet again and again, so give it a file and not -")
        source = common.open_source(kubeconfig, fleet, context)
        look = partial(
            _look_and_draw,
            source,
            given_flags(invocation, flags),
            None if all_namespaces else namespace,
            plot,
        )
        if watch:
            with suppress(KeyboardInterrupt):
                _watch(look, output, pause)
            return
        view = look()
    for warning in view.warnings:
        common.warn(warning)
    if output is common.Format.JSON:
        common.print_json(_as_json(view))
    else:
        print_view(view)


def look_at(source: Api | Path, given: dict[str, Any] | None = None, namespace: str | None = None) -> View:
    """`given` has the fields of `Settings` that override the extender's."""
    objects = objects_in_file(source) if isinstance(source, Path) else objects_in_cluster(source)
    now = time.time()
    running, warnings = running_policy(source, objects, now)
    settings = replace(running or Settings(), **given or {})
    preparing = {pod_uid(pod) for pod in objects.pods if pod.status.phase == "Pending"}
    cache = build_cache(objects, settings, now)
    warnings += [f"node {node.name}: {each}" for node in cache.fleet.nodes for each in node.warnings]
    bound, pending, idle = timetable_of(Forecast(cache, now), preparing=preparing)
    bound, pending = (
        [each for each in slots if namespace in (None, each.pod.namespace)] for slots in (bound, pending)
    )
    return View(
        now, Timetable(bound, pending, idle), settings, cache.typical_run, running is not None, warnings
    )


def print_view(view: View) -> None:
    Console(soft_wrap=True).print(timetable(view.forecast, view.settings))


def _look_and_draw(
    source: Api | Path, given: dict[str, Any], namespace: str | None, plot: Path | None
) -> View:
    view = look_at(source, given, namespace)
    if plot:
        # Matplotlib takes longer to import than the rest takes to run.
        from firstdone.cli.gantt import draw

        draw(plot, view.forecast)
    return view


def _watch(look: Callable[[], View], output: common.Format, pause: float) -> None:
    """A terminal is drawn over. Anything else gets one table after another, or a line of JSON for each."""
    console, said, looks = Console(), set[str](), 0
    redraws = console.is_terminal and output is common.Format.TABLE
    with Live(console=console, auto_refresh=False) if redraws else nullcontext() as live:
        while True:
            began, view = time.monotonic(), None
            try:
                warnings = (view := look()).warnings
            except (ApiError, BadValueError) as error:
                if not looks:
                    raise
                warnings = [f"{error}; trying again"]
            for warning in (each for each in warnings if each not in said):
                common.warn(warning)
            if view and live:
                live.update(timetable(view.forecast, view.settings), refresh=True)
            elif view and output is common.Format.JSON:
                print(json.dumps(_as_json(view), allow_nan=False))
            elif view:
                print_view(view)
                print()
            sys.stdout.flush()
            said, looks = set(warnings), looks + 1
            time.sleep(max(pause, REST * (time.monotonic() - began)))


def _as_json(view: View) -> dict[str, Any]:
    return {
        "pods": [_row_as_json(row) for row in (*view.forecast.bound, *view.forecast.pending)],
        "idle": [each._asdict() for each in view.forecast.idle],
        "settings_read": view.settings_read,
        "mode": view.settings.mode,
        "time_scale_s": view.scale,
        "default_max_wait_s": view.settings.default_max_wait(view.scale),
    }


def _row_as_json(row: ForecastRow) -> dict[str, Any]:
    start_low, start_high = row.start_range or (None, None)
    finish_low, finish_high = row.finish_range or (None, None)
    return {
        "name": row.pod.name,
        "namespace": row.pod.namespace,
        "state": row.state,
        "node": row.node,
        "start_s": row.start,
        "start_low_s": start_low,
        "start_high_s": start_high,
        "finish_s": row.finish,
        "finish_low_s": finish_low,
        "finish_high_s": finish_high,
        "place": row.place,
        "reason": row.reason,
        "gpus": gpus_of(row.pod),
        "gang": row.gang and row.gang._asdict(),
    }
