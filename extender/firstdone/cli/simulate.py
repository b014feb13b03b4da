"""`firstdone simulate`: what each policy would make of a job list on a fleet."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import numpy as np
import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from firstdone.cli import common
from firstdone.cli.replayed import Replayed, load_replayed
from firstdone.estimate.estimator import DEFAULT_TIE, DEFAULT_TOKENS
from firstdone.kube.keys import PREFIX, SCHEDULER_NAME
from firstdone.kube.quantities import BadValueError, quoted
from firstdone.kube.units import counted
from firstdone.scheduler.reasons import Cause
from firstdone.simulate import EXAMPLE_FLEET, EXAMPLE_JOBS
from firstdone.simulate.purchases import added_nodes
from firstdone.simulate.scenario import Scenario, build_scenario
from firstdone.simulate.strategies import Outcome, Run, Strategy, simulate
from firstdone.workload.node import Node

# A warning names this many jobs or nodes, and counts the rest.
MOST_NAMED = 10
_LEGEND = """
any-free      Kubernetes alone: in arrival order, any free node that fits
fastest-free  node affinity: the free node with the fastest GPU
score, plan   firstdone's modes; plan, the default, also orders the queue
gain          how many times lower the mean is than with any-free"""

app = typer.Typer(add_completion=False)


@app.command()
def main(
    jobs: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A CSV of jobs, or `kubectl get pods -o json`; - for stdin. Default: an example.",
        ),
    ] = None,
    fleet: common.FleetFile = None,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    strategy: Annotated[
        Strategy | None,
        typer.Option(
            "--policy", case_sensitive=False, help="Run one and list its jobs. Default: compare all four."
        ),
    ] = None,
    add_node: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", help="Cards such as 8xH100, a node to copy, or a file of nodes."),
    ] = None,
    remove_node: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A node to do without.")
    ] = None,
    assume_durations: Annotated[
        bool,
        typer.Option("--assume-durations", help="As if jobs that give no length had given their real one."),
    ] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the timeline, as .png, .svg or .pdf.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For the random choices of any-free.")] = 0,
    tie: common.Tie = str(DEFAULT_TIE),
    default_max_wait: common.DefaultMaxWait = "auto",
    scheduler_name: common.SchedulerName = SCHEDULER_NAME,
    gpu_resource: common.GpuResources = None,
    not_gpu_resource: common.OtherResources = None,
    output: common.Output = common.Format.TABLE,
) -> None:
    """Replay a job list or a cluster's own pods on a fleet, and compare firstdone with plain scheduling.

    With no jobs, fleet or kubeconfig, it runs a small example.
    """
    with common.refusing_bad_input():
        settings = common.parse_policy(
            tie=tie,
            default_tokens=str(DEFAULT_TOKENS),
            default_max_wait=default_max_wait,
            scheduler=scheduler_name,
        )
        settings = common.with_resources(settings, gpu_resource, not_gpu_resource)
        draw = _plotter() if plot else None
        if not jobs:
            jobs, fleet = EXAMPLE_JOBS, fleet or (None if kubeconfig or context else EXAMPLE_FLEET)
            print(f"firstdone: no --jobs, so this is the example in {jobs.parent}", file=sys.stderr)
        given = load_replayed(jobs, settings, kubeconfig=kubeconfig, fleet=fleet, context=context)
        added, removed = (
            added_nodes(given.nodes, given.known, add_node or ()),
            _removed(given, remove_node or ()),
        )
        common.warn_of_nodes(added)
        build = partial(
            build_scenario,
            submissions=given.jobs,
            settings=settings,
            known=given.known,
            bystanders=given.bystanders,
            lengths_known=assume_durations,
        )
        scenario, names = build([*given.nodes, *added], closed=removed), [strategy] if strategy else Strategy
        _report_gaps(scenario)
        _report_unusable(scenario, added)
        outcomes = [simulate(scenario, name, seed=seed) for name in names]
        before = _before(lambda: build(given.nodes), names, seed) if added or removed else {}
        if draw and plot:
            draw(scenario, outcomes, plot)

    unplanned = Counter(run.unplanned for run in outcomes[-1].runs if run.unplanned)
    if output == common.Format.JSON:
        results = [
            _as_json(scenario, outcome) | _before_as_json(before.get(outcome.strategy))
            for outcome in outcomes
        ]
        rest = {
            "unplaced": [{"name": name, "reason": reason} for name, reason in scenario.unplaced.items()],
            "unplanned": dict(unplanned),
            "added": [node.name for node in added],
            "removed": removed,
        }
        common.print_json((results[0] if strategy else {"policies": results}) | rest)
        return
    console = Console(highlight=False, markup=False, emoji=False)
    if strategy:
        console.print(_job_table(scenario, outcomes[0]), "")
    console.print(
        f"Time from arrival to finish, for {counted(len(scenario.jobs), 'job')} "
        f"on {counted(int(scenario.gpus.sum()), 'GPU')}"
    )
    console.print(_summary_table(outcomes))
    if not strategy:
        console.print(_LEGEND, style="dim")
    if len(outcomes) > 1 and len(outcomes[0].by_namespace()) > 1:
        console.print("\nThe mean for each namespace")
        console.print(_team_table(outcomes[0], outcomes[-1]))
    if before:
        changes = [f"with {node.name}" for node in added] + [f"without {name}" for name in removed]
        console.print(f"\nThat is {' and '.join(changes)}. The mean of the jobs that run on both fleets:")
        console.print(_change_table(before, outcomes))
    if unplanned:
        console.print(f"\n{_unplanned_note(unplanned, len(scenario.jobs))}")


def _removed(given: Replayed, names: Sequence[str]) -> list[str]:
    known, names = [node.name for node in given.nodes], [name.strip() for name in names]
    if missing := [name for name in names if name not in known]:
        some = ", ".join(sorted(known)[:MOST_NAMED])
        raise BadValueError(
            f"--remove-node is {quoted(missing[0])}, which is no node of the fleet; it has {some}"
        )
    return list(dict.fromkeys(names))


def _before(build: Callable[[], Scenario], names: Iterable[Strategy], seed: int) -> dict[Strategy, Outcome]:
    """On the fleet as it is. Empty if that can run no job."""
    try:
        scenario = build()
    except BadValueError:
        return {}
    return {name: simulate(scenario, name, seed=seed) for name in names if scenario.jobs}


def _unplanned_note(unplanned: Counter[str], jobs: int) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in unplanned.most_common())
    note = f"The extender would not plan {unplanned.total():,} of the {jobs:,} jobs: {reasons}."
    if unplanned.keys() & {Cause.NO_ANNOTATIONS, Cause.NO_TOKENS, Cause.SERIES}:
        note += f" --assume-durations shows the most that {PREFIX}duration on them could gain."
    return note


def _plotter() -> Callable[[Scenario, Sequence[Outcome], Path], None]:
    try:
        from firstdone.simulate.plot import plot
    except ModuleNotFoundError:
        raise BadValueError("--plot needs matplotlib; install firstdone[plot]") from None
    return plot


def _report_gaps(scenario: Scenario) -> None:
    unplaced = list(scenario.unplaced.items())
    for name, reason in unplaced[:MOST_NAMED]:
        common.warn(f"job {name} fits on no node, and is left out: {reason}")
    if unplaced[MOST_NAMED:]:
        common.warn(f"{len(unplaced) - MOST_NAMED:,} more jobs fit on no node; -o json lists them all")
    if not scenario.jobs:
        raise BadValueError("no job fits on any node")
    if job := scenario.first_guessed:
        guessed = scenario.guessed
        model = f"model {quoted(job.work.model)}" if job.work.model else "no model"
        more = f" and {len(guessed) - MOST_NAMED:,} more" if guessed[MOST_NAMED:] else ""
        common.warn(
            f"run times on {', '.join(guessed[:MOST_NAMED])}{more} are guesses, and so is this result; "
            f"the first is job {job.name}, with {model}. Run the probe there, or declare their figures"
        )


def _report_unusable(scenario: Scenario, added: Sequence[Node]) -> None:
    wanted = np.logical_or.reduce([scenario.start.nodes(job.pod.reach) for job in scenario.jobs])
    usable = set(compress(scenario.nodes, wanted))
    for name in [node.name for node in added if node.name not in usable][:MOST_NAMED]:
        common.warn(
            f"no job can use {name}, for its GPUs, labels or taints; describe it in a file, and give "
            "that to --add-node"
        )


def _as_json(scenario: Scenario, outcome: Outcome) -> dict[str, Any]:
    return {
        "policy": outcome.strategy,
        "mean_s": outcome.mean,
        "median_s": outcome.median,
        "p99_s": outcome.p99,
        "gpu_s": outcome.gpu_seconds,
        "gpu_use": outcome.gpu_use,
        "namespaces": {name: _team_as_json(runs) for name, runs in outcome.by_namespace().items()},
        "jobs": [
            {
                "name": run.job.name,
                "namespace": run.job.pod.namespace,
                "node": scenario.nodes[run.rows[0]],
                "nodes": [scenario.nodes[row] for row in run.rows],
                "arrival_s": run.job.pod.created,
                "start_s": run.start,
                "finish_s": run.finish,
            }
            for run in outcome.runs
        ],
    }


def _team_as_json(runs: Sequence[Run]) -> dict[str, float]:
    return {
        "jobs": len(runs),
        "mean_s": fmean(run.completion for run in runs),
        "wait_s": fmean(run.start - run.job.pod.created for run in runs),
        "gpu_s": sum(run.gpu_seconds for run in runs),
    }


def _before_as_json(outcome: Outcome | None) -> dict[str, Any]:
    if outcome is None:
        return {}
    times = {"mean_s": outcome.mean, "median_s": outcome.median, "p99_s": outcome.p99}
    return {"before": times | {"jobs": len(outcome.runs)}}


def _table(words: Sequence[str], numbers: Sequence[str]) -> Table:
    columns = [Column(heading, overflow="fold") for heading in words]
    columns += [Column(heading, justify="right", no_wrap=True) for heading in numbers]
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


def _job_table(scenario: Scenario, outcome: Outcome) -> Table:
    table = _table(["job", "node"], ["arrives", "starts", "finishes"])
    for run in outcome.runs:
        times = (run.job.pod.created, run.start, run.finish)
        table.add_row(
            Text(run.job.name),
            Text(", ".join(scenario.nodes[row] for row in dict.fromkeys(run.rows))),
            *map(_seconds, times),
        )
    return table


def _summary_table(outcomes: Sequence[Outcome]) -> Table:
    compares = len(outcomes) > 1 and all(outcome.mean for outcome in outcomes)
    table = _table(["policy"], ["mean", "median", "p99", "GPU hours", "GPU use", *["gain"] * compares])
    for outcome in outcomes:
        table.add_row(
            outcome.strategy,
            *map(_seconds, (outcome.mean, outcome.median, outcome.p99)),
            f"{outcome.gpu_seconds / 3600:,.2f}",
            f"{outcome.gpu_use:.0%}",
            *([f"{outcomes[0].mean / outcome.mean:.2f}×"] if compares else []),
        )
    return table


def _team_table(alone: Outcome, planned: Outcome) -> Table:
    table, before = (
        _table(["namespace"], ["jobs", alone.strategy, planned.strategy, "gain"]),
        alone.by_namespace(),
    )
    for name, runs in planned.by_namespace().items():
        was, now = (fmean(run.completion for run in each) for each in (before[name], runs))
        table.add_row(
            Text(name), f"{len(runs):,}", _seconds(was), _seconds(now), f"{was / now:.2f}×" if now else ""
        )
    return table


def _change_table(before: Mapping[Strategy, Outcome], outcomes: Sequence[Outcome]) -> Table:
    table = _table(["policy"], ["before", "after", "change"])
    for outcome in outcomes:
        old, new = (
            {run.job.number: run.completion for run in each.runs}
            for each in (before[outcome.strategy], outcome)
        )
        if both := old.keys() & new.keys():
            was, now = (fmean(times[key] for key in both) for times in (old, new))
            table.add_row(
                outcome.strategy, _seconds(was), _seconds(now), f"{now / was - 1:+.0%}" if was else ""
            )
    return table


def _seconds(seconds: float) -> str:
    return f"{seconds:,.1f} s"
