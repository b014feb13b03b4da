"""How long `firstdone queue` takes on a deep queue, and what its short cut costs in accuracy.

    python -m tests.bench.forecast

The baseline reads the same file and forecasts nothing. Times are CPU seconds, since other work may share the
machine. It takes about three minutes.
"""

import json
import resource
import subprocess
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

from firstdone.demo.installation import FIRSTDONE
from firstdone.scheduler import rollout
from tests.bench.workloads import show
from tests.builders import NOW, node, pod, running
from tests.forecast.playing import slots

PENDING = 5000
# Nodes, and the GPUs of each. Where there are eight, pods ask for one to eight.
FLEETS = ((12, 1), (500, 8), (5000, 1))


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


def cpu_seconds(*words):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*FIRSTDONE, *words], check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def speed(file):
    show(f"{PENDING:,} pending pods on", ["queue", "nodes", "ratio"])
    for nodes, gpus in FLEETS:
        file.write_text(
            json.dumps({"kind": "List", "items": cluster(nodes, gpus, pending=PENDING, now=time.time())})
        )
        ours, baseline = (cpu_seconds(name, f"--fleet={file}", "-o", "json") for name in ("queue", "nodes"))
        show(f"{nodes:,} nodes of {gpus}", [ours, baseline, ours / baseline])


def short_cut():
    show("against planning at every end", ["median", "90th percentile", "the last pod"])
    for (nodes, gpus), pending in zip(FLEETS, (PENDING, 1000), strict=False):
        documents = cluster(min(nodes, 20), gpus, pending=pending, now=NOW)
        quick = slots(*documents)
        with patch.object(rollout, "LEAST_CLOSE_PLANS", 10**9):
            exact = slots(*documents)
        said, real = (np.array([found[name].finish for name in exact]) for found in (quick, exact))
        errors = [*np.quantile(abs(said / real - 1), [0.5, 0.9]), abs(said.max() / real.max() - 1)]
        show(f"{pending:,} pods, {min(nodes, 20)} nodes of {gpus}", [f"{each:.1%}" for each in errors])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        speed(Path(folder) / "fleet.json")
    short_cut()
