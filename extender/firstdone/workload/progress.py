"""How far a running job says it has come: in its `progress` annotation, or in the tail of its log.

Logs hold secrets, so only numbers leave this module.
"""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise, takewhile
from typing import NamedTuple
from unicodedata import normalize

from firstdone.kube.objects import PodSpec
from firstdone.kube.quantities import LONGEST_QUANTITY, BadValueError, parse_count

# containerd passes on a line that has no end yet in pieces of 16 KiB, each once it has 4 KiB more.
_LEAST_WITHHELD, _MOST_WITHHELD = 4096, 20_480
# These bound the work that a log can make.
_LONGEST_TAIL, _MOST_LINES, _LONGEST_LINE = 2**16, 400, 1000


class Point(NamedTuple):
    """So many steps were done at this time, by the job's own clock."""

    done: float
    clock: float


class Sighting(NamedTuple):
    """One counter of steps, over as much of it as one look shows."""

    total: float
    first: Point
    last: Point
    # It counts the whole job. A plain bar may be an evaluation's or an epoch's.
    is_whole: bool = True
    # Something says what it counts.
    is_labelled: bool = True
    # Its clock began with its first step.
    from_zero: bool = True
    # The seconds a step that it gives itself, and the longest between two of its lines.
    pace: float | None = None
    gap: float = 0.0
    # How old its newest line is when it reaches the log, at least and at most.
    lag: tuple[float, float] = 0.0, 0.0


_COUNT = r"[0-9]{1,12}(?:\.[0-9]{1,3})?[kMG]?"
_SPAN = r"[0-9]{1,5}:[0-9]{2}(?::[0-9]{2})?"
# A bar of bytes is a download.
_RATE = r"(?![^,]*(?:B/s|s/B\b)).*\]"
_BAR = rf"\| *(?P<done>{_COUNT})/(?P<total>{_COUNT}) \[(?P<elapsed>{_SPAN})<(?P<left>{_SPAN}|\?), {_RATE}"
_AT = r".{0,40}?(?P<at>[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9]{2}:[0-9]{2}:[0-9]{2})"
# torchrun, mpirun, Ray and vLLM may say which process printed a line.
_RANK = r"(?:[\[(].{1,60}?[\])](?:<std...>)?:? ?)?"
# Transformers' Trainer has no label. Any but these is of loading, evaluation or one epoch.
_LABEL = r"(?i:(?P<label>steps|epochs?|processed prompts): |train(?:ing)?: )?"
# Each has `done`, perhaps `total`, and the time `elapsed` or the moment at which it was written.
_FORMATS = (
    # tqdm
    re.compile(rf"{_RANK}{_LABEL} *[0-9]{{1,3}}%\|[^|]*{_BAR}"),
    # vllm run-batch
    re.compile(rf"{_RANK}Running batch: +[0-9]{{1,3}}% Completed {_BAR}"),
    # torchtitan
    re.compile(rf"{_AT}.{{0,80}}? - step: *(?P<done>[0-9]{{1,12}}) +loss:"),
    # Megatron
    re.compile(rf"{_AT}[.0-9]*\] iteration +(?P<done>[0-9]{{1,12}})/ *(?P<total>[0-9]{{1,12}}) \|"),
)
# torchtitan says this once, as it starts.
_TOTAL = re.compile(r"\btotal steps ([0-9]{1,12})\b")
# Beside such a heading, a bar is of that epoch.
_EPOCH = re.compile(r"[-=* ]*epoch:? *\[?[0-9]+\]? *(?:/|of\b|$)", re.IGNORECASE)
# Not `--num_train_epochs`: the programs that spell it so have one bar for all their epochs.
_EPOCHS_GIVEN = re.compile(r"(?<![\w-])-*(?:(?:n|num|max|total)[-_]?)?epochs[= ]+(\S+)", re.IGNORECASE)
# So has Transformers' Trainer, whatever script calls it, and it prints this.
_TRAINERS_METRICS = re.compile(r"\{'loss': .{0,500}'epoch': ")
_ESCAPE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_WORDS = re.compile(r"\b[A-Za-z]{3,}:?|\s")
# A comma before three digits groups thousands.
_FRACTION = re.compile(r"[0-9]*\.[0-9]*|[0-9]+,[0-9]{1,2}")


class Tail(NamedTuple):
    """All that is taken from a piece of a log."""

    sightings: tuple[Sighting, ...] = ()
    # It has steps whose total is elsewhere in the log.
    lacks_total: bool = False
    by_epochs: bool = False
    by_trainer: bool = False


def parse_progress(text: str) -> tuple[float, float] | None:
    """The steps done and their total, from `420/1000` or `42%`."""
    text = _WORDS.sub("", normalize("NFKC", text[: LONGEST_QUANTITY + 1])).replace("%", "/100").strip("\"'")
    with suppress(BadValueError, ValueError):
        done, total = (
            float(each.replace(",", ".")) if _FRACTION.fullmatch(each) else parse_count(each)
            for each in re.split("/|of", text)
        )
        return (done, total) if total and done <= total else None
    return None


def epochs_given(spec: PodSpec) -> float:
    """By a flag or a variable. 1 if nothing says, and inf if it is no plain number."""
    for container in spec.containers:
        variables = (f"{each.name}={each.value}" for each in container.env)
        if found := _EPOCHS_GIVEN.search(" ".join((*container.command, *container.args, *variables))):
            return float(count) if re.fullmatch("[0-9]+", count := found[1].strip("\"';")) else math.inf
    return 1.0


def total_in(log: str) -> int | None:
    return int(found[1]) if (found := _TOTAL.search(log)) else None


def read_tail(log: str, total: int | None = None) -> Tail:
    """`total` is for a format whose lines lack it."""
    lines, total = re.findall(r"([^\r\n]+)(\r?\n|\r|$)", log[-_LONGEST_TAIL:]), total_in(log) or total
    # A piece of a bar may have lost its label.
    is_cut = len(log) > _LONGEST_TAIL or bool(lines and lines[0][1] == "\r" and log[0] not in "\r\n")
    counters: dict[tuple[re.Pattern[str], str | None, float], list[_Line]] = {}
    by_epochs = by_trainer = False
    for raw, end in lines[is_cut:][-_MOST_LINES:]:
        text = _ESCAPE.sub("", raw[:_LONGEST_LINE])
        by_epochs = by_epochs or bool(_EPOCH.match(text))
        by_trainer = by_trainer or bool(_TRAINERS_METRICS.search(text))
        for form in _FORMATS:
            if (found := form.match(text)) and (line := _line(found, len(raw.encode()) + 1, end)):
                said = found.groupdict()
                counter = counters.setdefault(
                    (form, said.get("label"), _count(said.get("total")) or total or 0), []
                )
                # A new bar of the same length. Several ranks' clocks differ a little.
                if counter and line.point.clock < counter[-1].point.clock - 2:
                    counter.clear()
                counter.append(line)
    seen = [_sighting(form, label, steps, each) for (form, label, steps), each in counters.items() if steps]
    sound = tuple(each for each in seen if each.last.done <= each.total)
    return Tail(sound, any(not steps for *_, steps in counters), by_epochs, by_trainer)


class _Line(NamedTuple):
    """One line of a counter."""

    point: Point
    left_s: float | None
    size: int
    is_ended: bool


def _line(found: re.Match[str], size: int, end: str) -> _Line | None:
    said = found.groupdict()
    try:
        at = said.get("at")
        clock = datetime.fromisoformat(at).replace(tzinfo=UTC).timestamp() if at else _span(said["elapsed"])
    except ValueError:
        return None
    left = said.get("left", "?")
    return _Line(Point(_count(said["done"]), clock), None if left == "?" else _span(left), size, "\n" in end)


def _sighting(form: re.Pattern[str], label: str | None, total: float, lines: list[_Line]) -> Sighting:
    # The first step includes the warming up, or leaps to a checkpoint.
    lines = [line for line in lines if line.point.done] or lines
    first, last = lines[0].point, lines[-1].point
    is_bare = last.done < total and 2 * sum(line.is_ended for line in lines[:-1]) < len(lines) - 1
    per_byte = (last.clock - first.clock) / sum(line.size for line in lines) if is_bare else 0.0
    # The end of a line releases all that was held back, as when a bar is drawn below this one.
    unended = sum(line.size for line in takewhile(lambda line: not line.is_ended, reversed(lines)))
    left = lines[-1].left_s
    return Sighting(
        total,
        first,
        last,
        is_whole="label" not in form.groupindex,
        is_labelled="label" not in form.groupindex or bool(label),
        from_zero="elapsed" in form.groupindex,
        pace=left / (total - last.done) if left and last.done < total else None,
        gap=max((after.point.clock - before.point.clock for before, after in pairwise(lines)), default=0.0),
        lag=(_LEAST_WITHHELD * per_byte if unended > _LEAST_WITHHELD else 0.0, _MOST_WITHHELD * per_byte),
    )


def _count(text: str | None) -> float:
    return float(text.replace("k", "e3").replace("M", "e6").replace("G", "e9")) if text else 0.0


def _span(text: str) -> float:
    return sum(float(part) * 60.0**power for power, part in enumerate(reversed(text.split(":"))))
