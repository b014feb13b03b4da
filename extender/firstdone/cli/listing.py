"""What `firstdone speeds` lists: speeds, the jobs that repeat, lengths, and each namespace's use."""

import time
from collections.abc import Sequence
from statistics import median
from typing import Any

from msgspec.structs import asdict
from rich.table import Column
from rich.table import Table as Grid

from firstdone.cli import common
from firstdone.estimate.learned.lengths import FEWEST_JOBS, JobKind, Length, Rung
from firstdone.estimate.learned.series import agrees, scatter
from firstdone.estimate.learned.table import lengths_of
from firstdone.formats.speeds import Entry, Sample, Series, Summary, Table, WorkKind
from firstdone.kube.keys import GPU_RESOURCE
from firstdone.kube.units import duration, printable


def print_table(table: Table, *, as_json: bool) -> None:
    entries = sorted(table.entries, key=lambda entry: (entry.work.namespace, _work(entry.work), entry.node))
    series = sorted(table.series, key=lambda each: (each.namespace, each.key.name))
    samples, lengths, now = sorted(table.samples, key=lambda each: each.key), lengths_of(table), time.time()
    teams = [
        (name, lengths.used_by(name, now), lengths.of(JobKind(name, basis=Rung.DECLARED)))
        for name in sorted(lengths.used)
    ]
    if as_json:
        common.print_json(
            {
                "speeds": list(map(_as_json, entries)),
                "series": list(map(_series_as_json, series)),
                "lengths": list(map(asdict, samples)),
                "namespaces": [
                    {"namespace": name, "gpu_s": used, "declared_jobs": said.jobs, "correction": said.factor}
                    for name, used, said in teams
                ],
            }
        )
        return
    grids = [
        _grid(
            ("namespace", "work", "node"),
            ("jobs", "start-up\ns", "load\ns", "tokens\n/s", "spread", "last\njob"),
            [(*_entry_cells(each), duration(max(0, now - each.updated))) for each in entries],
        ),
        _grid(
            ("namespace", "series", "latest run"),
            ("jobs", "runs\nagree", "last\njob"),
            [(*_series_cells(each), duration(max(0, now - each.updated))) for each in series],
        ),
        _grid(
            ("namespace", "family"),
            ("GPUs", "jobs", "shortest\non an A100", "median", "longest"),
            [_sample_cells(each) for each in samples if len(each.seconds) >= FEWEST_JOBS],
        ),
        _grid(
            ("namespace",),
            ("recent GPU hours", "declared lengths"),
            [(name, f"{used / 3600:,.1f}", _correction(said)) for name, used, said in teams],
        ),
    ]
    console = common.console()
    parts = [part for grid in grids if grid.row_count for part in ("", grid)]
    console.print(*parts[1:] or ["Nothing has been learned."], sep="\n")
    if any(entry.suspects for entry in entries):
        console.print("\n?: the latest jobs were outliers, and count only if the change lasts.", style="dim")


def _grid(names: tuple[str, ...], numbers: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> Grid:
    columns = [Column(each, overflow="fold") for each in names]
    columns += [Column(each, justify="right", no_wrap=True) for each in numbers]
    grid = Grid(*columns, box=None, pad_edge=False, header_style="dim")
    for row in rows:
        grid.add_row(*map(printable, row))
    return grid


def _entry_cells(entry: Entry) -> tuple[str, ...]:
    jobs = f"{entry.jobs}" + (f"+{len(entry.suspects)}?" if entry.suspects else "")
    return entry.namespace, _work(entry.work), entry.node, jobs, *_figures(entry.summary)


def _series_cells(series: Series) -> tuple[str, ...]:
    latest = f"{duration(series.runs[-1].seconds)} on {series.runs[-1].node}"
    return series.namespace, series.key.name, latest, f"{series.jobs}", "yes" if agrees(series) else "no"


def _sample_cells(sample: Sample) -> tuple[str, ...]:
    names = (f"{each or '(any)'}" for each in sample.key)
    return *names, f"{len(sample.seconds)}", *(duration(of(sample.seconds)) for of in (min, median, max))


def _correction(declared: Length) -> str:
    return f"× {declared.factor:.2g}" if declared.factor != 1 else "believed" if declared.jobs else "-"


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
        work.method,
        work.precision,
        work.recompute and "recompute",
        work.step_tokens and f"steps of {work.step_tokens:,}",
        work.concurrency > 1 and f"{work.concurrency} at once",
        work.context_tokens and f"context {work.context_tokens:,}",
        work.flags,
        work.model_pods > 1 and f"over {work.model_pods} pods",
        work.gang_pods > 1 and f"gang of {work.gang_pods}",
        {0: "no GPU", 1: None}.get(work.gpus, f"{work.gpus} GPUs"),
        (work.gpus > 1 or work.multi_gpu != "layer") and work.multi_gpu,
        work.gpus and work.gpu_resource != GPU_RESOURCE and work.gpu_resource,
    ]
    return ", ".join(str(part) for part in parts if part) or "unnamed"
