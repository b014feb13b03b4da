"""What a forecast of a deep queue costs in CPU and in writes, and what its shortcut costs in accuracy.

    python -m tests.bench.forecast [CHECKOUT]

The baseline reads the same file and forecasts nothing. A checkout of another release is measured in the same
run. Times are CPU seconds, since other work may share the machine. It takes about four minutes.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

from firstdone.controller.forecast_writer import ForecastWriter
from firstdone.forecast.forecast import Forecast
from firstdone.forecast.rows import timetable_of
from firstdone.scheduler import play
from tests.builders import NOW, node, pod, running, snapshot_of
from tests.forecast.clusters import rows

PENDING = 5000
# Nodes, and the GPUs of each. Where there are eight, pods ask for one to eight.
FLEETS = ((12, 1), (500, 8), (5000, 1))


def show(name, cells):
    print(f"{name:32}", *(f"{cell:>14}" if isinstance(cell, str) else f"{cell:14.2f}" for cell in cells))


def cluster(nodes, gpus, *, pending, now):
    """Every GPU is busy, and no two pods are alike."""
    random = np.random.default_rng(0)
    names = [f"node-{number}" for number in range(nodes)]
    widths = [width for width in (1, 1, 2, 4, 8) if width <= gpus]

    def work():
        return {"tokens": random.integers(1000, 50_000), "cpu": str(random.integers(1, 8))}

    return [
        *(node(name, gpus=gpus, decode_speed=random.integers(50, 200)) for name in names),
        *(running(f"{name}-{gpu}", name, since=now, **work()) for name in names for gpu in range(gpus)),
        *(pod(f"job-{number}", gpus=int(random.choice(widths)), **work()) for number in range(pending)),
    ]


def cpu_seconds(checkout, *words):
    program = [sys.executable, "-c", "from firstdone.cli.main import app; app()"]
    paths = {"PYTHONPATH": f"{checkout}/extender"} if checkout else {}
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*program, *words], check=True, capture_output=True, env=os.environ | paths)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def speed(file, other):
    show(
        f"{PENDING:,} pending pods on",
        ["queue", "nodes", "ratio", *(["its queue", "ratio"] if other else [])],
    )
    for nodes, gpus in FLEETS:
        items = cluster(nodes, gpus, pending=PENDING, now=time.time())
        file.write_text(json.dumps({"kind": "List", "items": items}))
        words = f"--fleet={file}", "-o", "json"
        ours, baseline = (cpu_seconds(None, name, *words) for name in ("queue", "nodes"))
        theirs = other and cpu_seconds(other, "queue", *words)
        show(
            f"{nodes:,} nodes of {gpus}",
            [ours, baseline, ours / baseline, *([theirs, ours / theirs] if other else [])],
        )


def writes(seconds=1800, every=120):
    """Every running pod overruns, so the front of the queue keeps moving."""
    cache = snapshot_of(*cluster(12, 1, pending=PENDING, now=NOW))
    writer, counts, told = ForecastWriter(cache, keep_first=lambda uid, first: None), [], {}
    for second in range(seconds):
        if second % every == 0:
            forecast = Forecast(cache, NOW + second)
            writer.take(writer.changes(forecast, timetable_of(forecast, private=True)))
        counts.append(len(made := writer.next_writes(NOW + second)))
        for each in made:
            told.setdefault(each.path, second)
    show("Events", ["most a second", "mean", "pods told", "all by, min"])
    show(f"{PENDING:,} pending pods", [max(counts), np.mean(counts), len(told), max(told.values()) / 60])


def short_cut():
    show("against planning at every end", ["median", "90th percentile", "the last pod"])
    for (nodes, gpus), pending in zip(FLEETS, (PENDING, 1000), strict=False):
        documents = cluster(min(nodes, 20), gpus, pending=pending, now=NOW)
        quick = rows(*documents)
        with patch.object(play, "LEAST_CLOSE_PLANS", 10**9):
            exact = rows(*documents)
        said, real = (np.array([found[name].finish for name in exact]) for found in (quick, exact))
        errors = [*np.quantile(abs(said / real - 1), [0.5, 0.9]), abs(said.max() / real.max() - 1)]
        show(f"{pending:,} pods, {min(nodes, 20)} nodes of {gpus}", [f"{each:.1%}" for each in errors])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        speed(Path(folder) / "fleet.json", sys.argv[1] if sys.argv[1:] else None)
    writes()
    short_cut()
