"""`firstdone report`: what became of the finished pods, and what firstdone gained on them."""

import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from firstdone.cli import common
from firstdone.cli.flags import Overrides, settings_flags
from firstdone.cluster import config_map, contents
from firstdone.cluster.stored_settings import running_policy
from firstdone.formats.history import PodHistory
from firstdone.formats.versions import UnreadableError
from firstdone.kube.client import Api, ApiError
from firstdone.kube.moments import EXAMPLE, is_moment, parse_moment, unix_time
from firstdone.kube.quantities import BadValueError, parse_duration, parse_named
from firstdone.scheduler.settings import Settings
from firstdone.simulate.report.page import page
from firstdone.simulate.report.summary import as_json, make_report

app = typer.Typer(add_completion=False)


@app.command()
@settings_flags("mode", "default_tokens", "series_for_all")
def command(
    overrides: Overrides,
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Pods that ended after this: a time, or how long ago, such as 7d."),
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help="Pods that ended before this.")] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="Only this namespace's pods. Default: all.")
    ] = None,
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", hidden=True)] = False,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    fleet: common.FleetFile = None,
    output: common.Output = common.Format.TABLE,
) -> None:
    """Sum up the finished GPU pods, and compare them with a replay under Kubernetes alone.

    It uses the running extender's flags. Those given here override them.
    """
    now = time.time()
    with common.refusing_bad_input():
        first = parse_named("--since", since, lambda text: _parse_when(text, now)) if since else 0
        last = parse_named("--until", until, lambda text: _parse_when(text, now)) if until else math.inf
        if first >= last:
            raise BadValueError("--since is not before --until; for yesterday, write --since 2d --until 1d")
        source = common.open_source(kubeconfig, fleet, context)
        objects = contents.objects_of(source)
        history = _history(source, objects.history)
        running, warnings = running_policy(source, objects, now)
        with Console(stderr=True).status("Replaying the pods"):
            report = make_report(
                objects,
                history,
                replace(running or Settings(), **overrides),
                now,
                since=first,
                until=last,
                namespace=None if all_namespaces else namespace,
            )
    # Where no pod was ever sent to firstdone, nobody expects an extender.
    gathered = report.period.gathered
    for warning in (*(() if gathered.supposed else warnings), *gathered.warnings()):
        common.warn(warning)
    if output is common.Format.JSON:
        common.print_json(as_json(report))
    else:
        Console(highlight=False).print(page(report))


def _parse_when(text: str, now: float) -> float:
    if is_moment(text):
        return unix_time(parse_moment(text))
    try:
        return max(now - abs(parse_duration(text.strip().removesuffix("ago"))), 0)
    except BadValueError:
        raise BadValueError(f"write how long ago, such as 12h or 7d, or a time such as {EXAMPLE}") from None


def _history(source: Api | Path, in_file: config_map.Stored) -> PodHistory:
    """The pods that are still there make a report too."""
    try:
        return (config_map.HISTORY.fetch(source) if isinstance(source, Api) else in_file).history()
    except (ApiError, UnreadableError) as error:
        common.warn(f"cannot read the {config_map.HISTORY}: {error}")
        return PodHistory()
