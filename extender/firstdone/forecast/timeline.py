"""Timelines: a lane for each GPU in use, and a bar for each pod. This needs matplotlib."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.typing import ColorType

from firstdone.forecast.rows import PodState, Timetable
from firstdone.kube.quantities import BadValueError, quoted
from firstdone.kube.units import time_unit

# Colours that colour-blind readers tell apart.
_COLOURS = {
    PodState.RUNNING: "#bbbbbb",
    PodState.STARTING: "#009e73",
    PodState.HELD: "#e69f00",
    PodState.QUEUED: "#56b4e9",
    PodState.UNPLANNED: "#cc79a7",
}
# More than this would overlap.
MOST_NAMED_LANES = 48
# About this many letters fit across the figure.
LETTERS = 170


class Bar(NamedTuple):
    """A pod's time on its GPUs."""

    start: float
    end: float
    node: str
    gpus: int
    colour: ColorType
    label: str = ""


def draw(file: Path, forecast: Timetable) -> None:
    every = [*forecast.bound, *forecast.pending]
    rows = [row for row in every if row.node and row.start is not None]
    edge = max(1.05 * max((time for row in rows for time in (row.start, row.finish) if time), default=0), 60)
    unit, length = time_unit(edge)
    bars = [
        Bar(
            max(row.start or 0, 0) / length,
            (edge if row.finish is None else row.finish) / length,
            row.node or "",
            row.pod.gpus,
            _COLOURS[row.state],
            row.pod.name + (", end unknown" if row.finish is None else ""),
        )
        for row in rows
    ]
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    figure.set_size_inches(12, 1.6 + 0.3 * min(draw_lanes(axes, bars, edge / length), MOST_NAMED_LANES))
    left_out = f"; {len(every) - len(rows):,} with no known start are left out" * (len(rows) < len(every))
    axes.set_title(f"A lane for each GPU, and a bar for each pod{left_out}", loc="left")
    axes.set_xlabel(f"{unit} from now")
    key = [Patch(color=colour, label=state) for state, colour in _COLOURS.items()]
    figure.legend(handles=key, loc="outside upper right", ncols=len(key), frameon=False)
    save(figure, file)


def draw_lanes(axes: Axes, bars: Sequence[Bar], edge: float, gpus: dict[str, int] | None = None) -> int:
    """Returns how many there are: those in use, and any more of `gpus`. A pod gets any that is free."""
    lanes = defaultdict[str, list[list[Bar]]](list)
    lanes.update({node: [[] for _ in range(count)] for node, count in (gpus or {}).items()})
    for bar in sorted(bars, key=lambda bar: bar[:2]):
        free = [lane for lane in lanes[bar.node] if not lane or lane[-1].end <= bar.start]
        lanes[bar.node] += (more := [list[Bar]() for _ in range(bar.gpus - len(free))])
        for lane in [*free, *more][: bar.gpus]:
            lane.append(bar)
    ordered = [(node, lane) for node in sorted(lanes) for lane in lanes[node]]
    placed = [(y, bar) for y, (_, lane) in enumerate(ordered) for bar in lane]
    boxes = [[(b.start, y - 0.4), (b.end, y - 0.4), (b.end, y + 0.4), (b.start, y + 0.4)] for y, b in placed]
    colours = [bar.colour for _, bar in placed]
    axes.add_collection(PolyCollection(boxes, facecolors=colours, edgecolors="white", linewidths=0.3))
    for y, bar in placed if len(ordered) <= MOST_NAMED_LANES else ():
        if bar.label and len(bar.label) + 1 < LETTERS * (bar.end - bar.start) / edge:
            axes.text(bar.start, y, f" {bar.label}", va="center", fontsize="small", parse_math=False)
    # Each node at its first lane.
    ticks = {node: y for y, (node, _) in reversed(list(enumerate(ordered)))}
    ticks = ticks if len(ticks) <= MOST_NAMED_LANES else {}
    axes.set_yticks(list(ticks.values()), list(ticks), fontsize="small", parse_math=False)
    axes.set(xlim=(0, edge), ylim=(max(len(ordered), 1) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    return len(ordered)


def save(figure: Figure, file: Path) -> None:
    try:
        figure.savefig(file, dpi=110, format=file.suffix.removeprefix(".").lower() or "png")
    except (OSError, ValueError) as error:
        raise BadValueError(f"--plot is {quoted(str(file))}: {error}") from None
