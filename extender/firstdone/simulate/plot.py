"""The timeline: how many jobs are unfinished under each policy, and what each GPU ran."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from firstdone.kube.quantities import BadValueError
from firstdone.simulate.scenario import Arrival, Scenario
from firstdone.simulate.strategies import Outcome

# More names than this would overlap on the axis.
MOST_NAMED_NODES = 16
# Colour and width. Policies often agree, and a wider line still shows under a later one.
_POLICY_LINES = {
    "any-free": ("#555555", 1.2),
    "fastest-free": ("#e69f00", 2.8),
    "score": ("#8e2a72", 1.0),
    "plan": ("#0072b2", 1.8),
}
_MINUTE = 60


def plot(scenario: Scenario, outcomes: Sequence[Outcome], path: Path) -> None:
    figure = Figure(figsize=(12, 2.4 * (len(outcomes) + 1)), layout="constrained")
    backlog, *lanes = figure.subplots(len(outcomes) + 1, sharex=True)
    origin = min(job.pod.created for job in scenario.jobs)
    # A job keeps its colour under every policy, so that it can be followed from one to the next.
    lengths = [_length(scenario, job) for job in scenario.jobs]
    scale = LogNorm(min(lengths), max(lengths))
    for outcome, axes in zip(outcomes, lanes, strict=True):
        _draw_unfinished(backlog, outcome, origin)
        bars = _draw_gpus(axes, scenario, outcome, origin)
        bars.set_norm(scale)
    backlog.set(ylabel="unfinished jobs", ylim=(0, None))
    backlog.set_title("The area under each line is the total completion time", loc="left")
    backlog.legend(frameon=False)
    lanes[-1].set(xlabel="minutes from the first arrival", xlim=(0, None))
    key = figure.colorbar(
        bars, ax=lanes, ticks=LogLocator(subs=(1, 2, 5)), format="{x:,.0f}", aspect=40, pad=0.01
    )
    key.set_label("each bar is a job; its colour is the seconds it takes on its best node")
    key.minorticks_off()
    try:
        figure.savefig(path, dpi=110, format=path.suffix[1:] or "png")
    except (OSError, ValueError) as error:
        raise BadValueError(f"cannot write {path}: {getattr(error, 'strerror', error)}") from None


def _length(scenario: Scenario, job: Arrival) -> float:
    """Never zero, which a logarithmic scale cannot show."""
    return max(float(job.actual[scenario.start.nodes(job.pod.reach)].min()), 1.0)


def _draw_unfinished(axes: Axes, outcome: Outcome, origin: float) -> None:
    times = np.array([run.job.pod.created for run in outcome.runs] + [run.finish for run in outcome.runs])
    order = np.argsort(times, kind="stable")
    counts = np.repeat([1, -1], len(outcome.runs))[order].cumsum()
    colour, width = _POLICY_LINES[outcome.strategy]
    minutes = (times[order] - origin) / _MINUTE
    axes.step(minutes, counts, where="post", label=outcome.strategy, color=colour, linewidth=width)


def _draw_gpus(axes: Axes, scenario: Scenario, outcome: Outcome, origin: float) -> PolyCollection:
    first = np.concatenate([[0], scenario.gpus.cumsum()])
    free_at = np.full(first[-1], -np.inf)
    boxes, lengths = [], []
    runs = sorted(outcome.runs, key=lambda run: (run.start, run.finish))
    for run, row in [(each, row) for each in runs for row in each.rows]:
        idle = first[row] + np.flatnonzero(free_at[first[row] : first[row + 1]] <= run.start)
        left, right = (run.start - origin) / _MINUTE, (run.finish - origin) / _MINUTE
        for gpu in idle[: run.job.pod.gpus]:
            free_at[gpu] = run.finish
            boxes.append([(left, gpu + 0.1), (right, gpu + 0.1), (right, gpu + 0.9), (left, gpu + 0.9)])
            lengths.append(_length(scenario, run.job))
    bars = PolyCollection(boxes, array=lengths, cmap="viridis_r", edgecolors="white", linewidths=0.2)
    axes.add_collection(bars)
    axes.set_ylim(first[-1], 0)
    axes.set_title(f"{outcome.strategy}: mean {outcome.mean:,.0f} s, p99 {outcome.p99:,.0f} s", loc="left")
    rows = np.flatnonzero(scenario.gpus)
    if len(rows) <= MOST_NAMED_NODES:
        names = [scenario.nodes[row] for row in rows]
        axes.set_yticks(first[rows] + scenario.gpus[rows] / 2, names, parse_math=False, fontsize="small")
    else:
        axes.set_ylabel("GPU")
    return bars
