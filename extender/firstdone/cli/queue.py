"""`firstdone queue`: when each GPU pod will start and finish, and why any GPU is idle."""

import json
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import Annotated

import typer
from rich.console import Console
from rich.live import Live

from firstdone.cli import common
from firstdone.cli.flags import Overrides, settings_flags
from firstdone.cli.timetable import timetable, width_of
from firstdone.explain.as_json import queue_as_json
from firstdone.explain.queue import QueueView, look_at
from firstdone.explain.written import context_namespace
from firstdone.kube.client import ApiError
from firstdone.kube.quantities import BadValueError, parse_duration, parse_named

app = typer.Typer(add_completion=False)

# `--watch` rests this many times as long as a look took, to spare a large cluster's API server.
REST = 4


@app.command()
@settings_flags()
def command(
    overrides: Overrides,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="List only its pods. The rest still count.")
    ] = None,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="The default, with the right to list them.")
    ] = False,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Look again until Ctrl-C.")] = False,
    interval: Annotated[str, typer.Option(metavar="DURATION", help="Between the looks of --watch.")] = "2s",
    plot: common.Plot = None,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    fleet: common.FleetFile = None,
    output: common.Output = common.Format.TABLE,
) -> None:
    """List each GPU pod with its node, start, finish and reason, and each idle GPU with why.

    It uses the running extender's mode and flags. Those given here override them, to ask "what if?".
    """
    with common.refusing_bad_input():
        pause = parse_named("--interval", interval, parse_duration)
        if watch and str(fleet) == "-":
            raise BadValueError("--watch reads the fleet again and again, so give it a file and not -")
        source = common.open_source(kubeconfig, fleet, context)
        own = None if all_namespaces else partial(context_namespace, kubeconfig, context)

        def look() -> QueueView:
            view = look_at(source, overrides, None if all_namespaces else namespace, own_namespace=own)
            if plot:
                # Matplotlib takes longer to import than the rest takes to run.
                from firstdone.forecast.timeline import draw

                draw(plot, view.timetable)
            return view

        if watch:
            with suppress(KeyboardInterrupt):
                _watch(look, output, pause)
            return
        view = look()
    for warning in view.warnings:
        common.warn(warning)
    if output is common.Format.JSON:
        common.print_json(queue_as_json(view))
    else:
        print_view(view)


def print_view(view: QueueView) -> None:
    console = Console(soft_wrap=True)
    console.print(timetable(view, width_of(console)))


def _watch(look: Callable[[], QueueView], output: common.Format, pause: float) -> None:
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
                live.update(timetable(view, console.width), refresh=True)
            elif view and output is common.Format.JSON:
                print(json.dumps(queue_as_json(view), allow_nan=False))
            elif view:
                print_view(view)
                print()
            sys.stdout.flush()
            said, looks = set(warnings), looks + 1
            time.sleep(max(pause, REST * (time.monotonic() - began)))
