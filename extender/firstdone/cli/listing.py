"""What `firstdone speeds` lists: the learned speeds, and the jobs that repeat."""

import time
from typing import Any

from msgspec.structs import asdict, astuple
from rich.console import Console
from rich.table import Table as Grid

from firstdone.cli import common
from firstdone.estimate.learned.series import agrees, scatter
from firstdone.formats.speeds import Entry, Series, Summary, Table, WorkKind
from firstdone.kube.keys import GPU_RESOURCE
from firstdone.kube.units import duration


def print_table(table: Table, *, as_json: bool) -> None:
    entries = sorted(table.entries, key=lambda entry: (entry.work.namespace, _work(entry.work), entry.node))
    series = sorted(table.series, key=lambda each: (each.namespace, each.key.name))
    if as_json:
        common.print_json(
            {"speeds": list(map(_as_json, entries)), "series": list(map(_series_as_json, series))}
        )
        return
    grid = Grid(box=None, pad_edge=False, header_style="dim")
    for heading in ("namespace", "work", "node"):
        grid.add_column(heading, overflow="fold")
    for heading in ("jobs", "start-up\ns", "load\ns", "tokens\n/s", "spread", "last\njob"):
        grid.add_column(heading, justify="right", no_wrap=True)
    now = time.time()
    for entry in entries:
        jobs = f"{entry.jobs}" + (f"+{len(entry.suspects)}?" if entry.suspects else "")
        age = duration(max(0, now - entry.updated))
        grid.add_row(entry.work.namespace, _work(entry.work), entry.node, jobs, *_figures(entry.summary), age)
    # Names come from users, so nothing here is read as markup.
    console = Console(markup=False, highlight=False, emoji=False)
    if entries or not series:
        console.print(grid if entries else "Nothing has been learned.")
    if any(entry.suspects for entry in entries):
        console.print("\n?: the latest jobs were outliers, and count only if the change lasts.", style="dim")
    if series:
        console.print(*[""] * bool(entries), _series_grid(series, now), sep="\n")


def _series_grid(series: list[Series], now: float) -> Grid:
    grid = Grid(
        "namespace",
        "series",
        "jobs",
        "latest run",
        "runs agree",
        "last job",
        box=None,
        pad_edge=False,
        header_style="dim",
    )
    for each in series:
        seconds, node, _ = astuple(each.runs[-1])
        cells = each.namespace, each.key.name, f"{each.jobs}", f"{duration(seconds)} on {node}"
        grid.add_row(
            *map(printable, cells), "yes" if agrees(each) else "no", duration(max(0, now - each.updated))
        )
    return grid


def _series_as_json(series: Series) -> dict[str, Any]:
    return asdict(series.key) | {
        "duration": dict(series.key.duration),
        "jobs": series.jobs,
        "updated": series.updated,
        "agrees": agrees(series),
        "scatter": scatter(series.runs),
        "runs": [asdict(run) for run in series.runs],
    }


def _as_json(entry: Entry) -> dict[str, Any]:
    figures = asdict(entry.summary) if entry.summary else dict.fromkeys(Summary.__struct_fields__)
    return {
        **asdict(entry.work),
        "node": entry.node,
        "gpu": entry.gpu or None,
        "jobs": entry.jobs,
        "outliers": len(entry.suspects),
        "updated": entry.updated,
        **figures,
        "runs": [asdict(run) for run in entry.runs],
    }


def _figures(summary: Summary | None) -> list[str]:
    if summary is None:
        return ["-"] * 4
    speed = "-" if summary.tokens_per_s is None else f"{summary.tokens_per_s:,.1f}"
    return [f"{summary.startup_s:,.1f}", f"{summary.load_s:,.1f}", speed, f"±{summary.spread:.0%}"]


def _work(work: WorkKind) -> str:
    parts = [
        work.model,
        work.model_size and f"{work.model_size / 2**30:.3g} GiB",
        work.active_size and f"{work.active_size / 2**30:.3g} GiB active",
        work.model_source != "node" and work.model_source,
        work.engine,
        work.task,
        work.concurrency > 1 and f"{work.concurrency} at once",
        work.context_tokens and f"context {work.context_tokens:,}",
        work.flags,
        work.model_pods > 1 and f"over {work.model_pods} pods",
        {0: "no GPU", 1: None}.get(work.gpus, f"{work.gpus} GPUs"),
        (work.gpus > 1 or work.multi_gpu != "layer") and work.multi_gpu,
        work.gpus and work.gpu_resource != GPU_RESOURCE and work.gpu_resource,
    ]
    return printable(", ".join(str(part) for part in parts if part) or "unnamed")


def printable(text: str) -> str:
    """Names come from users, and must not be able to drive the terminal."""
    return text if text.isprintable() else "".join(each if each.isprintable() else "?" for each in text)
