"""`firstdone simulate`: what each policy would make of a job list on a fleet."""

import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer
from rich import box
from rich.table import Column, Table
from rich.text import Text

from firstdone.cli import common
from firstdone.cli.flags import Overrides, settings_flags
from firstdone.kube.keys import PREFIX
from firstdone.kube.units import counted
from firstdone.scheduler.reasons import Cause
from firstdone.scheduler.settings import Settings
from firstdone.simulate import EXAMPLE_FLEET, EXAMPLE_JOBS
from firstdone.simulate.purchases import added_nodes
from firstdone.simulate.scenario import Scenario
from firstdone.simulate.sources import load_replayed
from firstdone.simulate.strategies import Outcome, Strategy
from firstdone.simulate.trial import Trial, run_trial

# A table's times are in the largest unit of which its longest has at least this many.
_LEAST_UNITS = 100
_UNITS = (("h", 3600), ("min", 60))

_LEGEND = """
any-free      Kubernetes alone: in arrival order, any free node that fits
fastest-free  node affinity: the free node with the fastest GPU
score, plan   firstdone's modes; plan, the default, also orders the queue
gain          how many times lower the mean is than with any-free"""

_Unit = Callable[[float], str]

app = typer.Typer(add_completion=False)


@app.command()
@settings_flags("mode", "default_tokens", "series_for_all")
def main(
    overrides: Overrides,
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
    plot: common.Plot = None,
    seed: Annotated[int, typer.Option(min=0, help="For the random choices of any-free.")] = 0,
    output: common.Output = common.Format.TABLE,
) -> None:
    """Replay a job list or a cluster's own pods on a fleet, and compare firstdone with plain scheduling.

    With no jobs, fleet or kubeconfig, it runs a small example.
    """
    with common.refusing_bad_input():
        settings = Settings(**overrides)
        if not jobs:
            jobs, fleet = EXAMPLE_JOBS, fleet or (None if kubeconfig or context else EXAMPLE_FLEET)
            print(f"firstdone: no --jobs, so this is the example in {jobs.parent}", file=sys.stderr)
        source = common.open_source(kubeconfig, fleet, context) if kubeconfig or fleet or context else None
        given = load_replayed(jobs, source, settings, common.warn)
        added = added_nodes(given.nodes, given.known, add_node or ())
        common.warn_of_nodes([*given.nodes, *added])
        trial = run_trial(
            given,
            settings,
            [strategy] if strategy else list(Strategy),
            added=added,
            removed=remove_node or (),
            lengths_known=assume_durations,
            seed=seed,
            warn=common.warn,
        )
        if plot:
            from firstdone.simulate.plot import plot as draw

            draw(trial.scenario, trial.outcomes, plot)
    if output == common.Format.JSON:
        common.print_json(trial.as_json())
    else:
        _print(trial)


def _print(trial: Trial) -> None:
    scenario, outcomes, before, added, removed = trial
    is_one, longest = len(outcomes) == 1, max(each.p99 for each in (*outcomes, *before.values()))
    console = common.console()
    if is_one:
        console.print(_job_table(scenario, outcomes[0]), "")
    console.print(
        f"Time from arrival to finish, for {counted(len(scenario.jobs), 'job')} "
        f"on {counted(int(scenario.gpus.sum()), 'GPU')}"
    )
    console.print(_summary_table(outcomes, _unit(longest)))
    if not is_one:
        console.print(_LEGEND, style="dim")
    if not is_one and len(outcomes[0].by_namespace()) > 1:
        console.print("\nThe mean for each namespace")
        console.print(_team_table(outcomes[0], outcomes[-1], _unit(longest)))
    if before:
        changes = [f"with {name}" for name in added] + [f"without {name}" for name in removed]
        console.print(f"\nThat is {' and '.join(changes)}. The mean of the jobs that run on both fleets:")
        console.print(_change_table(before, outcomes, _unit(longest)))
    if unplanned := trial.unplanned:
        console.print(f"\n{_unplanned_note(unplanned, len(scenario.jobs))}")


def _unplanned_note(unplanned: Counter[str], jobs: int) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in unplanned.most_common())
    note = f"{unplanned.total():,} of the {jobs:,} jobs could not be ordered by their length ({reasons})."
    if unplanned.keys() & {Cause.NO_ANNOTATIONS, Cause.NO_TOKENS, Cause.SERIES}:
        note += f" --assume-durations shows the most that {PREFIX}duration on them could gain."
    return note


def _table(words: Sequence[str], numbers: Sequence[str]) -> Table:
    columns = [Column(heading, overflow="fold") for heading in words]
    columns += [Column(heading, justify="right", no_wrap=True) for heading in numbers]
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


def _job_table(scenario: Scenario, outcome: Outcome) -> Table:
    table = _table(["job", "node"], ["arrives", "starts", "finishes"])
    time = _unit(max(run.finish for run in outcome.runs))
    for run in outcome.runs:
        times = (run.job.pod.created, run.start, run.finish)
        table.add_row(
            Text(run.job.name),
            Text(", ".join(scenario.nodes[row] for row in dict.fromkeys(run.rows))),
            *map(time, times),
        )
    return table


def _summary_table(outcomes: Sequence[Outcome], time: _Unit) -> Table:
    compares = len(outcomes) > 1 and all(outcome.mean for outcome in outcomes)
    table = _table(["policy"], ["mean", "median", "p99", "GPU hours", "GPU use", *["gain"] * compares])
    for outcome in outcomes:
        table.add_row(
            outcome.strategy,
            *map(time, (outcome.mean, outcome.median, outcome.p99)),
            f"{outcome.gpu_seconds / 3600:,.2f}",
            f"{outcome.gpu_use:.0%}",
            *([f"{outcomes[0].mean / outcome.mean:.2f}×"] if compares else []),
        )
    return table


def _team_table(alone: Outcome, planned: Outcome, time: _Unit) -> Table:
    table, before = (
        _table(["namespace"], ["jobs", alone.strategy, planned.strategy, "gain"]),
        alone.by_namespace(),
    )
    for name, runs in planned.by_namespace().items():
        was, now = (fmean(run.completion for run in each) for each in (before[name], runs))
        table.add_row(Text(name), f"{len(runs):,}", time(was), time(now), f"{was / now:.2f}×" if now else "")
    return table


def _change_table(before: Mapping[Strategy, Outcome], outcomes: Sequence[Outcome], time: _Unit) -> Table:
    table = _table(["policy"], ["before", "after", "change"])
    for outcome in outcomes:
        old, new = (
            {run.job.number: run.completion for run in each.runs}
            for each in (before[outcome.strategy], outcome)
        )
        if both := old.keys() & new.keys():
            was, now = (fmean(times[key] for key in both) for times in (old, new))
            table.add_row(outcome.strategy, time(was), time(now), f"{now / was - 1:+.0%}" if was else "")
    return table


def _unit(longest: float) -> _Unit:
    name, length = next((unit for unit in _UNITS if longest >= _LEAST_UNITS * unit[1]), ("s", 1))
    return lambda seconds: f"{seconds / length:,.1f} {name}"
