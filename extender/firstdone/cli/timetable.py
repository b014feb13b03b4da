"""A forecast, drawn for a terminal. Not as a rich Table, which takes seconds for 5,000 rows."""

import os
import textwrap
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from firstdone.explain.queue import QueueView
from firstdone.forecast.forecast import gpus_of
from firstdone.forecast.idle import Idle
from firstdone.forecast.rows import ForecastRow, PodState
from firstdone.kube.keys import GPU_RESOURCE
from firstdone.kube.units import duration, printable, some_of

_STYLES = {PodState.HELD: "cyan", PodState.UNPLANNED: "yellow", PodState.STUCK: "red"}
_GAP, _INDENT = "  ", "    "
# With less room than this beside its row, a reason goes under it.
_NARROWEST_REASON = 32
_UNLIMITED = 10**6


class _Line(NamedTuple):
    """A row of a table, by its columns' headings."""

    cells: dict[str, str]
    reason: str
    style: str = ""


def width_of(console: Console) -> int:
    """In a pipe each row is one line, however long."""
    return console.width if console.is_terminal or "COLUMNS" in os.environ else _UNLIMITED


def timetable(view: QueueView, width: int) -> Text:
    jobs, text = _as_jobs(view.rows), Text(no_wrap=True, end="\n")
    for lines in (_job_lines(jobs), _idle_lines(view.timetable.idle)):
        for part, style in _table(lines, width) if lines else ():
            text.append(f"{part}\n", style)
        text.append("\n" if lines else "")
    text.append(textwrap.fill(_summary(jobs), width), "bold")
    return text.append("\n" + textwrap.fill(_origin(view), width), "dim")


def _as_jobs(rows: Sequence[ForecastRow]) -> list[list[ForecastRow]]:
    """A gang's members share a row, as far as they are in the same state."""
    jobs = defaultdict[Hashable, list[ForecastRow]](list)
    for row in rows:
        jobs[(row.pod.namespace, row.gang, row.state, row.start is None) if row.gang else row.pod.uid].append(
            row
        )
    return list(jobs.values())


def _job_lines(jobs: Sequence[Sequence[ForecastRow]]) -> list[_Line]:
    several, lines = len({members[0].pod.namespace for members in jobs}) > 1, []
    for members in jobs:
        row = members[0]
        name = f"{row.gang.name} ({len(members)} pods)" if row.gang and members[1:] else row.pod.name
        cells = {
            "NAMESPACE/POD" if several else "POD": f"{row.pod.namespace}/{name}" if several else name,
            "STATE": row.state,
            "PLACE": str(row.place or "-"),
            "GPUS": str(sum(gpus_of(each.pod) for each in members)),
            "NODE": some_of(sorted({each.node for each in members if each.node})) or "-",
            "START": _when(row.start),
            "FINISH": _when(row.finish),
        }
        lines.append(_Line(cells, row.reason, _STYLES.get(row.state, "")))
    return lines


def _when(seconds: float | None) -> str:
    if seconds is None:
        return "?"
    if abs(seconds) < 0.05:
        return "now"
    return f"in {duration(seconds)}" if seconds > 0 else f"{duration(-seconds)} ago"


def _idle_lines(idle: Sequence[Idle]) -> list[_Line]:
    """Nodes with the same reason share a line."""
    alike = defaultdict[tuple[str, str], list[Idle]](list)
    for each in sorted(idle, key=lambda each: not each.cause.is_wanted):
        alike["" if each.resource == GPU_RESOURCE else f" {each.resource}", each.reason].append(each)
    lines = []
    for (resource, reason), nodes in alike.items():
        gpus, names = sum(each.gpus for each in nodes), some_of([each.node for each in nodes])
        lines.append(_Line({"IDLE GPUS": f"{gpus}{resource}", "NODE": names}, reason))
    return lines


def _table(lines: Sequence[_Line], width: int) -> Iterator[tuple[str, str]]:
    """Nothing is cut. As room runs out, the reason goes under its row, then the node, then the name above."""
    widths = {key: max(len(key), *(len(line.cells[key]) for line in lines)) for key in lines[0].cells}

    def room() -> int:
        return width - sum(widths.values()) - len(_GAP) * len(widths)

    if room() + len(_GAP) < 0:
        del widths["NODE"]
        first = next(iter(widths))
        widths[first] = max(widths[first] + min(room() + len(_GAP), 0), len(first))
    beside = "NODE" in widths and room() >= min(_NARROWEST_REASON, max(len(line.reason) for line in lines))
    heading = _Line({key: key for key in widths}, "REASON" if beside else "", "dim")
    for cells, reason, style in (heading, *lines):
        name, *rest = (printable(cells[key]).ljust(each) for key, each in widths.items())
        if len(name) > (allowed := next(iter(widths.values()))):
            yield from ((name[at : at + width], style) for at in range(0, len(name), width))
            name = " " * allowed
        row = _GAP.join([name, *rest])
        if "NODE" not in widths and cells.get("NODE", "-") != "-":
            reason = f"{cells['NODE']}: {reason}"
        if beside:
            wrapped = _wrapped(reason, width, row + _GAP, " " * len(row + _GAP))
            yield from ((part, style) for part in wrapped or [row.rstrip()])
        else:
            yield row.rstrip(), style
            yield from ((part, f"{style} dim") for part in _wrapped(reason, width, _INDENT, _INDENT))


def _wrapped(text: str, width: int, first: str, others: str) -> list[str]:
    if text and len(first) + len(text) <= width:
        return [first + printable(text)]
    return textwrap.wrap(
        printable(text), width, initial_indent=first, subsequent_indent=others, break_on_hyphens=False
    )


def _summary(jobs: Sequence[Sequence[ForecastRow]]) -> str:
    if not jobs:
        return "No GPU pod is running or pending."
    counts = Counter(members[0].state for members in jobs)
    text = ", ".join(f"{counts[state]:,} {state}" for state in PodState if counts[state])
    known = [members[0].finish for members in jobs if members[0].finish is not None]
    if not known:
        return f"{text}."
    which = "All" if len(known) == len(jobs) else f"{len(known):,} of them"
    return f"{text}. {which} should be done in {duration(max(known))}."


def _origin(view: QueueView) -> str:
    if view.settings:
        return f"In {view.settings.mode} mode, if no other pod comes."
    ages = [row.age for row in view.rows if row.age is not None]
    when = f", up to {duration(max(ages))} ago. It rewrites a forecast that moves" if ages else ""
    return f"With your rights, this is only what firstdone wrote in {view.written_in}{when}."
