"""A forecast, drawn for a terminal. Not as a rich Table, which takes seconds for 5,000 rows."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from rich.text import Text

from firstdone.cli.listing import printable
from firstdone.forecast.forecast import gpus_of
from firstdone.forecast.idle import Idle
from firstdone.forecast.rows import ForecastRow, PodState, Timetable
from firstdone.kube.keys import GPU_RESOURCE
from firstdone.kube.units import duration, some_of
from firstdone.scheduler.settings import Settings

_STYLES = {PodState.HELD: "cyan", PodState.UNPLANNED: "yellow", PodState.STUCK: "red"}


def timetable(forecast: Timetable, settings: Settings) -> Text:
    slots = [*forecast.bound, *forecast.pending]
    text = Text(no_wrap=True, overflow="ellipsis", end="\n")
    if slots:
        # The namespace is left out where it is the same for all.
        first = int(len({slot.pod.namespace for slot in slots}) == 1)
        headings = "NAMESPACE", "POD", "STATE", "GPUS", "NODE", "START", "FINISH", "REASON"
        heading, *lines = _aligned([row[first:] for row in (headings, *map(_cells, slots))])
        text.append(heading, "dim")
        for slot, line in zip(slots, lines, strict=True):
            text.append(line, _STYLES.get(slot.state))
        text.append("\n")
    if forecast.idle:
        heading, *lines = _aligned([("IDLE GPUS", "NODE", "REASON"), *_idle_rows(forecast.idle)])
        text.append(heading, "dim").append("".join(lines) + "\n")
    return text.append(_summary(slots), "bold").append(f" In {settings.mode} mode.", "dim")


def _cells(slot: ForecastRow) -> tuple[str, ...]:
    pod, times = slot.pod, map(_when, (slot.start, slot.finish))
    return pod.namespace, pod.name, slot.state, str(gpus_of(pod)), slot.node or "-", *times, slot.reason


def _when(seconds: float | None) -> str:
    if seconds is None:
        return "?"
    if abs(seconds) < 0.05:
        return "now"
    return f"in {duration(seconds)}" if seconds > 0 else f"{duration(-seconds)} ago"


def _idle_rows(idle: Sequence[Idle]) -> list[tuple[str, str, str]]:
    """Nodes with the same reason share a line."""
    alike: dict[tuple[str, str], list[Idle]] = defaultdict(list)
    for each in sorted(idle, key=lambda each: not each.cause.is_wanted):
        alike["" if each.resource == GPU_RESOURCE else f" {each.resource}", each.reason].append(each)
    return [
        (f"{sum(each.gpus for each in nodes)}{resource}", some_of([each.node for each in nodes]), reason)
        for (resource, reason), nodes in alike.items()
    ]


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return [printable(line) + "\n" for line in lines]


def _summary(slots: Sequence[ForecastRow]) -> str:
    if not slots:
        return "No GPU pod is running or pending."
    counts = Counter(slot.state for slot in slots)
    text = ", ".join(f"{counts[state]:,} {state}" for state in PodState if counts[state])
    known = [slot.finish for slot in slots if slot.finish is not None]
    if not known:
        return f"{text}."
    which = "All" if len(known) == len(slots) else f"{len(known):,} of them"
    return f"{text}. {which} should be done in {duration(max(known))}."
