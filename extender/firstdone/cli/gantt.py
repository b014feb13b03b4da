"""A forecast as a timeline: a lane for each GPU in use, and a bar for each pod."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from firstdone.forecast.rows import ForecastRow, PodState, Timetable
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


def draw(file: Path, forecast: Timetable) -> None:
    every = [*forecast.bound, *forecast.pending]
    slots = [slot for slot in every if slot.node and slot.start is not None]
    edge = 1.05 * max((time for slot in slots for time in (slot.start, slot.finish) if time), default=0)
    edge = edge if edge > 0 else 60.0
    unit, length = time_unit(edge)
    lanes = list(_lanes(slots))
    figure = Figure(
        figsize=(12, 1.6 + 0.3 * min(len(lanes), MOST_NAMED_LANES)), dpi=110, layout="constrained"
    )
    axes = figure.subplots()
    boxes, colours = [], []
    for place, (_, lane) in enumerate(lanes):
        for slot in lane:
            left, right = max(slot.start or 0, 0), edge if slot.finish is None else slot.finish
            corners = (left, -0.4), (right, -0.4), (right, 0.4), (left, 0.4)
            boxes.append([(time / length, place + side) for time, side in corners])
            colours.append(_COLOURS[slot.state])
            label = " " + slot.pod.name + (", end unknown" if slot.finish is None else "")
            if len(lanes) <= MOST_NAMED_LANES and len(label) < LETTERS * (right - left) / edge:
                axes.text(left / length, place, label, va="center", fontsize="small", parse_math=False)
    axes.add_collection(PolyCollection(boxes, facecolors=colours, edgecolors="white", linewidths=0.5))
    named = lanes if len(lanes) <= MOST_NAMED_LANES else []
    axes.set_yticks(range(len(named)), [node for node, _ in named], parse_math=False)
    axes.set(xlim=(0, edge / length), ylim=(max(len(lanes), 1) - 0.5, -0.5), xlabel=f"{unit} from now")
    left_out = f"; {len(every) - len(slots):,} with no known start are left out" * (len(slots) < len(every))
    axes.set_title(f"A lane for each GPU, and a bar for each pod{left_out}", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    key = [Patch(color=colour, label=state) for state, colour in _COLOURS.items()]
    figure.legend(handles=key, loc="outside upper right", ncols=len(key), frameon=False)
    try:
        figure.savefig(file, format=file.suffix.removeprefix(".").lower() or "png")
    except (OSError, ValueError) as error:
        raise BadValueError(f"--plot is {quoted(str(file))}: {error}") from None


def _lanes(slots: Sequence[ForecastRow]) -> Iterator[tuple[str, list[ForecastRow]]]:
    """Each GPU's node and pods. Which of a node's GPUs a pod gets is not known, so it is any that is free."""
    nodes: dict[str, list[list[ForecastRow]]] = defaultdict(list)
    for slot in sorted(slots, key=lambda slot: slot.start or 0):
        lanes = nodes[slot.node or ""]
        free = [lane for lane in lanes if (lane[-1].finish or math.inf) <= (slot.start or 0)]
        lanes += (more := [list[ForecastRow]() for _ in range(slot.pod.gpus - len(free))])
        for lane in [*free, *more][: slot.pod.gpus]:
            lane.append(slot)
    return ((node, lane) for node in sorted(nodes) for lane in nodes[node])
