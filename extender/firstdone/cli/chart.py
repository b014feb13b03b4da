"""Time against tokens for two nodes, and below it how far apart they are."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from firstdone.estimate.crossover import Crossover, Line
from firstdone.forecast.timeline import save
from firstdone.workload.workload import Workload

# Blue and orange, which colour-blind readers tell apart.
COLOURS = ("#0072b2", "#d55e00")
TIE_COLOUR = "#ebebeb"
# The axis runs this many times past the points of interest, either way.
MARGIN = 8
USUAL_TOKENS = (1e3, 1e5)
MOST_SPAN_FOR_FINE_TICKS = 1e4


def draw(file: Path, lines: Sequence[Line], result: Crossover, *, work: Workload, tie: float) -> None:
    marks = [mark for mark in (result.tie_from, result.tokens, result.tie_until) if mark] or USUAL_TOKENS
    tokens = np.geomspace(min(marks) / MARGIN, max(marks) * MARGIN, 200)
    one, other = (line.fixed_s + line.token_s * tokens for line in lines)

    figure = Figure(figsize=(8, 6), dpi=150, layout="constrained")
    times, gaps = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    job = [work.model, f"{work.model_size / 2**30:.3g} GiB of weights" if work.model_size else None]
    title = ", ".join(part for part in (f"{lines[0].node} against {lines[1].node}", *job) if part)
    times.set_title(title, loc="left", parse_math=False)
    for line, seconds, colour in zip(lines, (one, other), COLOURS, strict=True):
        label = f"{line.node}: {line.fixed_s:,.1f} s, then {1 / line.token_s:,.0f} tokens/s"
        times.loglog(tokens, seconds, color=colour, linewidth=2, label=label)
        # On a log scale, lines 10% apart all but touch. The lower panel is where the gap can be read.
        lead = np.maximum(one, other) / seconds - 1
        gaps.plot(tokens, np.where(lead > 0, lead, np.nan), color=colour, linewidth=2)

    if result.ties:
        for axes in (times, gaps):
            start, end = result.tie_from or tokens[0], result.tie_until or tokens[-1]
            axes.axvspan(start, end, color=TIE_COLOUR, zorder=0, label=f"a tie: within {tie * 100:g}%")
    for edge, side in ((result.tie_from, "left"), (result.tie_until, "right")):
        if edge:
            gaps.text(edge, 0.95, f" {edge:,.0f} ", transform=gaps.get_xaxis_transform(), ha=side, va="top")
    if result.tokens:
        point = (result.tokens, lines[0].at(result.tokens))
        times.plot(*point, "o", color="black")
        times.annotate(f"{result.tokens:,.0f} tokens", point, xytext=(8, -14), textcoords="offset points")

    times.set_ylabel("seconds to finish")
    times.yaxis.set_major_formatter(FuncFormatter(lambda seconds, _: f"{seconds:,.10g}"))
    for axis in (times.yaxis, gaps.xaxis):
        low, high = axis.get_data_interval()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < MOST_SPAN_FOR_FINE_TICKS else (1,)))
        axis.set_minor_formatter(NullFormatter())
    times.legend(frameon=False, loc="upper left")
    gaps.axhline(tie, color="grey", linewidth=0.8, linestyle=":")
    gaps.set(xlabel="tokens", ylabel="the winner's lead", xlim=(tokens[0], tokens[-1]), ylim=(0, None))
    gaps.xaxis.set_major_formatter(EngFormatter(sep=""))
    gaps.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    for axes in (times, gaps):
        axes.spines[["top", "right"]].set_visible(False)
    save(figure, file)
