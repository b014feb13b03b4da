"""The picture of a replay: the unfinished jobs, and what each GPU ran, without firstdone and with it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from firstdone.forecast.timeline import MOST_NAMED_LANES, Bar, draw_lanes, save
from firstdone.kube.units import duration, time_unit
from firstdone.simulate.scenario import Scenario
from firstdone.simulate.strategies import Outcome

_NAMES_AND_COLOURS = {
    "any-free": ("Kubernetes alone", "#555555"),
    "fastest-free": ("the fastest free GPU", "#e69f00"),
    "score": ("firstdone in score mode", "#8e2a72"),
    "plan": ("firstdone", "#0072b2"),
}
_KEY_TICKS = (1, 10, 30, 60, 180, 600, 1800, 7200, 21_600, 86_400, 432_000, 2_592_000)


def plot(scenario: Scenario, outcomes: Sequence[Outcome], path: Path) -> None:
    """Of several policies, it draws the first and the last."""
    outcomes = [*outcomes[:1], *outcomes[1:][-1:]]
    gpus = {node: int(count) for node, count in zip(scenario.nodes, scenario.gpus, strict=True) if count}
    height = max(2.4, 0.15 * min(len(gpus), MOST_NAMED_LANES))
    figure = Figure(figsize=(12, height * (len(outcomes) + 1)), layout="constrained")
    backlog, *lanes = figure.subplots(len(outcomes) + 1, sharex=True)
    origin = min(job.pod.created for job in scenario.jobs)
    edge = max(1, *(run.finish - origin for outcome in outcomes for run in outcome.runs))
    unit, length = time_unit(edge)
    # A job keeps its colour under every policy. A logarithmic scale cannot show zero.
    best = np.array([max(job.actual[scenario.start.nodes(job.pod.reach)].min(), 1) for job in scenario.jobs])
    scale = ScalarMappable(LogNorm(best.min(), best.max()), "viridis_r")
    for outcome, axes in zip(outcomes, lanes, strict=True):
        moments = np.array([(run.job.pod.created, run.start, run.finish) for run in outcome.runs])
        created, starts, ends = (moments.T - origin) / length
        order = np.argsort(times := np.concatenate([created, ends]), kind="stable")
        counts = np.repeat([1, -1], len(ends))[order].cumsum()
        name, colour = _NAMES_AND_COLOURS[outcome.strategy]
        backlog.step(times[order], counts, where="post", label=name, color=colour)
        bars = [
            Bar(start, end, scenario.nodes[row], run.job.pod.gpus, tuple(shade))
            for run, start, end, shade in zip(outcome.runs, starts, ends, scale.to_rgba(best), strict=True)
            for row in run.rows
        ]
        draw_lanes(axes, bars, edge / length, gpus)
        title = f"{name}: a job takes {duration(outcome.mean)} on average, and {duration(outcome.p99)} at p99"
        axes.set_title(title, loc="left")
    backlog.set(ylabel="unfinished jobs", ylim=(0, None))
    backlog.set_title("The area under each line is the total completion time", loc="left")
    backlog.legend(frameon=False)
    lanes[-1].set_xlabel(f"{unit} from the first arrival")
    key = figure.colorbar(
        scale, ax=lanes, ticks=_KEY_TICKS, format=lambda seconds, _: duration(seconds), aspect=40, pad=0.01
    )
    key.set_label("a bar is a job, coloured by its time on its best node")
    key.minorticks_off()
    save(figure, path)
