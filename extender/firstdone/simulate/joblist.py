"""The job list: one row for each job, with its arrival and what its annotations would say."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

from msgspec import structs

from firstdone.kube.moments import EXAMPLE, is_moment, parse_moment, unix_time
from firstdone.kube.quantities import BadValueError, parse_count, parse_named, quoted
from firstdone.models.names import parse_name
from firstdone.simulate.sheet import Sheet, read_sheet
from firstdone.simulate.submission import RealRun, Submission
from firstdone.workload.annotations import POD_KEYS, parse_durations, parse_workload
from firstdone.workload.commandline.programs import family_of
from firstdone.workload.resources import MOST_GPUS

MOST_JOBS = 20_000
# Room for Unix time in seconds. Past it the number is more likely milliseconds.
LATEST_ARRIVAL = 1e11

REQUIRED = ("arrival_s",)
_TIMES = ("arrival_s", "start_s", "finish_s")
# As accounting tools name them. Each counts only in a list that lacks those before it.
_OTHER_NAMES = {
    "arrival_s": ("arrival", "arrival_time", "submit", "submit_time", "submitted", "created", "created_at"),
    "start_s": ("start", "start_time", "started", "started_at"),
    "finish_s": ("finish", "finish_time", "finished", "finished_at", "end", "end_time"),
}
_LENGTHS = ("tokens", "duration", "actual_duration", "finish_s")
# Servers never finish, so neither they nor their callers have a place in a replay.
_ANNOTATIONS = {key.replace("-", "_"): key for key in POD_KEYS if key not in ("reuse-server", "serves")}
_WITH_DECIMALS = (*_TIMES, "model_size", "active_size", "gpu_memory_needed")
# The days that spreadsheets count, from the year 2009 to 2064.
_SERIAL_DATES = 40_000, 60_000
_IN_SECONDS = re.compile(r"[\W_](s|secs?|seconds)\W*$", re.IGNORECASE)
_SUMS = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)
_GROUPED = re.compile(r"[1-9]\d{0,2}([,\s]\d{3})+(\.\d*)?")


def _parse_time(text: str) -> float | datetime:
    if is_moment(text):
        return parse_moment(text)
    number = text.removesuffix("s").strip()
    try:
        seconds = float(re.sub(r"[,\s]", "", number) if _GROUPED.fullmatch(number) else number)
    except ValueError:
        seconds = -1
    if not 0 <= seconds <= LATEST_ARRIVAL:
        raise BadValueError(
            f"write the seconds since the start, such as 0 or 12.5, or a time such as {EXAMPLE}"
        )
    return seconds


def _parse_namespace(text: str) -> str:
    """Kubernetes' have no capitals or dots, so `Vision` and `vision.` are one team."""
    return parse_name(unicodedata.normalize("NFKC", text).lower().rstrip("."))


def _parse_gpus(text: str) -> int:
    if not 1 <= (gpus := parse_count(text)) <= MOST_GPUS:
        raise BadValueError(f"write 1 to {MOST_GPUS}")
    return gpus


def _parse_priority(text: str) -> int:
    return -parse_count(text[1:]) if text.startswith(("-", "−")) else parse_count(text)


_COLUMNS: Mapping[str, Callable[[str], Any]] = {
    "name": parse_name,
    "namespace": _parse_namespace,
    "node": parse_name,
    "image": str,
    "command": str,
    "pods": _parse_gpus,
    **dict.fromkeys(_TIMES, _parse_time),
    "actual_tokens": parse_count,
    "actual_duration": parse_durations,
    "gpus": _parse_gpus,
    "priority": _parse_priority,
    **{column: POD_KEYS[key] for column, key in _ANNOTATIONS.items()},
}


def read_jobs(path: Path, data: bytes | None = None) -> tuple[list[Submission], list[str]]:
    """The jobs in the file's order, and warnings. `data` saves reading the file."""
    try:
        sheet = read_sheet(path, data, required=REQUIRED, other_names=_OTHER_NAMES)
        columns = _COLUMNS.keys() & sheet.headings
        if not columns >= set(_TIMES):
            columns -= {"start_s", "finish_s", "node"}
        if not (lengths := [column for column in _LENGTHS if column in columns]):
            raise BadValueError(
                "it needs a column tokens or duration, for how long each job is; or actual_duration, "
                "or start and finish, for how long it took"
            )
        if not 1 <= len(sheet.rows) <= MOST_JOBS:
            raise BadValueError(f"it has {len(sheet.rows):,} jobs; list 1 to {MOST_JOBS:,}")
        for column in _WITH_DECIMALS:
            sheet.use_decimal_points(column)
        values = {row: _values(sheet, row, columns, lengths) for row in sheet.rows}
        _count_in_seconds(sheet, values)
        jobs = {row: _submission(sheet, row, values[row]) for row in sheet.rows}
        _refuse_repeated_names(sheet, jobs)
    except BadValueError as error:
        raise BadValueError(f"{path}: {error}") from None
    unknown = [column for column in sheet.headings if column not in columns]
    return list(jobs.values()), [f"{path}: {_ignored(sheet, column)}" for column in unknown]


def _values(sheet: Sheet, row: int, columns: set[str], lengths: list[str]) -> dict[str, Any]:
    cells = {column: cell for column, cell in sheet.rows[row].items() if column in columns}
    if _SUMS.fullmatch(name := cells.get("name", "")):
        raise BadValueError(
            f"{sheet.where(row, 'name')} is {quoted(name)}, which reads as a sum; delete the row"
        )
    for either in (REQUIRED, lengths):
        if not cells.keys() & either:
            needed = " or ".join(["it", *(sheet.headings[column] for column in either[1:])])
            raise BadValueError(f"{sheet.where(row, either[0])} is empty; every job needs {needed}")
    if "finish_s" in cells and "start_s" not in cells:
        raise BadValueError(f"{sheet.where(row, 'start_s')} is empty; a job that finished needs it")
    return {
        column: parse_named(sheet.where(row, column), cell, _COLUMNS[column])
        for column, cell in cells.items()
    }


def _count_in_seconds(sheet: Sheet, rows: Mapping[int, dict[str, Any]]) -> None:
    """Dates count from the first arrival. Times written in unlike ways cannot be put in one order."""

    def way(time: float | datetime) -> str:
        if not isinstance(time, datetime):
            return "in seconds"
        return "a date with a zone" if time.tzinfo else "a date with no zone"

    first = next(iter(rows.values()))["arrival_s"]
    times = [(row, column) for row, values in rows.items() for column in _TIMES if column in values]
    for row, column in times:
        if way(time := rows[row][column]) != way(first):
            raise BadValueError(
                f"{sheet.where(row, column)} is {way(time)}, and the first arrival {way(first)}; "
                "write all times alike"
            )
    if not isinstance(first, datetime):
        _refuse_serial_dates(sheet, rows, times)
    else:
        origin = min(unix_time(values["arrival_s"]) for values in rows.values())
        for row, column in times:
            rows[row][column] = round(unix_time(rows[row][column]) - origin, 6)


def _refuse_serial_dates(
    sheet: Sheet, rows: Mapping[int, dict[str, Any]], times: list[tuple[int, str]]
) -> None:
    """Unless a heading says seconds, such numbers could be days, and so 86,400 times off."""
    unnamed = [(row, column) for row, column in times if not _IN_SECONDS.search(sheet.headings[column])]
    if unnamed and all(_SERIAL_DATES[0] <= rows[row][column] < _SERIAL_DATES[1] for row, column in unnamed):
        row, column = unnamed[0]
        if not sheet.rows[row][column].endswith("s"):
            raise BadValueError(
                f"{sheet.where(row, column)} is {quoted(sheet.rows[row][column])}, which looks like a "
                f"spreadsheet's serial date; format the times as dates, such as {EXAMPLE}, or if they are "
                "seconds name the columns arrival_s, start_s and finish_s"
            )


def _submission(sheet: Sheet, row: int, values: Mapping[str, Any]) -> Submission:
    cells = sheet.rows[row]
    annotations = {key: cells[column] for column, key in _ANNOTATIONS.items() if column in cells}
    work = parse_workload(
        annotations,
        prefix=f"row {row}, column ",
        namespace=values.get("namespace", "default"),
        gpus=values.get("gpus", 1),
        bare=not annotations,
    )
    if "image" in values or "command" in values:
        work = structs.replace(work, family=family_of(values.get("image", ""), values.get("command", "")))
    job = Submission(
        name=values.get("name", f"row-{row}"),
        arrival=values["arrival_s"],
        work=work,
        pods=values.get("pods", 1),
        actual_tokens=values.get("actual_tokens"),
        actual_duration=values.get("actual_duration", ()),
        priority=values.get("priority", 0),
    )
    if "finish_s" not in values:
        return job
    for earlier, later in pairwise(_TIMES):
        if values[later] < values[earlier]:
            raise BadValueError(f"{sheet.where(row, later)} is before its {sheet.headings[earlier]}")
    return replace(job, ran=RealRun(values.get("node", ""), values["start_s"], values["finish_s"]))


def _refuse_repeated_names(sheet: Sheet, jobs: Mapping[int, Submission]) -> None:
    rows: dict[str, int] = {}
    for row, job in jobs.items():
        if (first := rows.setdefault(job.name, row)) != row:
            raise BadValueError(
                f"{sheet.where(row, 'name')} is {quoted(job.name)}, as in row {first}; give each job its own"
            )


def _ignored(sheet: Sheet, column: str) -> str:
    if column in _COLUMNS:
        return f"column {quoted(sheet.headings[column])} is ignored without both start and finish"
    close = difflib.get_close_matches(column[:64], _COLUMNS, n=1)
    return f"column {quoted(sheet.headings[column])} is ignored" + (
        f"; did you mean {close[0]}?" if close else ""
    )
