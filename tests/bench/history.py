"""What the history of finished pods costs, and the first estimate after a restart. All in CPU time.

python -m tests.bench.history
"""

import asyncio
import time
import uuid

import msgspec
import numpy as np

from firstdone.cluster.contents import objects_in, record_on
from firstdone.controller.history_writer import HistoryWriter
from firstdone.controller.learner import warm
from firstdone.controller.metrics import Metrics
from firstdone.controller.past import as_it_asked, recall, with_record
from firstdone.estimate.learned.bounds import bounded
from firstdone.estimate.learned.keys import kind_of
from firstdone.formats.history import MOST_PODS, PodHistory, packed, unpacked
from firstdone.formats.speeds import Entry, Run, Table
from firstdone.kube.objects import PodObject
from firstdone.scheduler.settings import Settings
from firstdone.simulate.report.summary import make_report
from firstdone.workload.pod import read_pod
from firstdone.workload.workload import Workload
from tests.builders import NOW, node, snapshot_of
from tests.simulate.finished import DAWN, estimate, ran

NODES, GPUS = 20, 4
LEARNED_NODES = 5000
TOLERATIONS = [
    {"key": key, "operator": "Exists", "effect": "NoExecute"}
    for key in ("nvidia.com/gpu", "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
]


def timed(step, *arguments):
    began = time.process_time()
    result = step(*arguments)
    return result, time.process_time() - began


def finished_pods(random, speeds, mode):
    """Bursts of inference jobs, each on the GPU that came free first."""
    free, names = np.zeros((NODES, GPUS), int), list(speeds)
    bursts = random.integers(0, 40_000, MOST_PODS // 100)
    for arrives in np.sort(random.choice(bursts, MOST_PODS) + random.integers(0, 60, MOST_PODS)).tolist():
        row, gpu = np.unravel_index(free.argmin(), free.shape)
        tokens, starts = int(random.lognormal(9.5, 1)), max(arrives, int(free[row, gpu]))
        seconds = 10 + tokens / speeds[names[row]]
        free[row, gpu] = ends = starts + round(seconds * random.lognormal(0, 0.2))
        yield ran(
            f"batch-{random.integers(10**8)}-{random.bytes(3).hex()}",
            names[row],
            *(arrives, starts, ends),
            meta={"uid": str(uuid.UUID(bytes=random.bytes(16)))},
            spec={"tolerations": TOLERATIONS},
            placed=estimate(seconds, mode),
            model="9b",
            model_size="10GB",
            tokens=tokens,
        )


def history_costs():
    random = np.random.default_rng(0)
    speeds = {f"node-{n}": random.uniform(50, 150) for n in range(NODES)}
    fleet = [
        node(name, gpus=GPUS, decode_speed=f"{each:.0f}", cold_load_speed="1GB/s")
        for name, each in speeds.items()
    ]
    cache = snapshot_of(*fleet)
    for mode in ("plan", "shadow"):
        sources = [msgspec.convert(each, PodObject) for each in finished_pods(random, speeds, mode)]
        pods = [
            with_record(recall(cache, each, as_it_asked(cache, each, NOW), NOW), record_on(each))
            for each in sources
        ]
        history, data = packed(PodHistory(DAWN), pods)
        _, seconds = timed(make_report, objects_in(fleet), history, Settings(), NOW)
        print(
            f"a report on {len(history.pods):,} pods in {mode} mode, on {NODES * GPUS} GPUs: {seconds:.1f} s"
        )
    _, seconds = timed(lambda: packed(unpacked(data)))
    print(f"the history: {len(data) / 2**10:.0f} KiB, read and written again in {seconds * 1e3:.0f} ms")

    _, watching = timed(lambda: [cache.put_pod(read_pod(each, now=NOW), NOW) for each in sources])
    history_writer = HistoryWriter(cache, None, Metrics(), clock=lambda: NOW, leading=lambda: True)
    _, noting = timed(lambda: [history_writer.pod_finished(each) for each in sources])
    each = noting / len(sources)
    print(f"noting a pod: {each * 1e6:.0f} µs, {noting / watching:.2f}× adding one to the snapshot")


def first_estimate():
    fleet, work = [node(f"node-{n}", decode_speed=100) for n in range(LEARNED_NODES)], Workload(tokens=5000)
    runs = [tuple(Run(50 + n % 7 + run, 5000 + n + run) for run in range(3)) for n in range(LEARNED_NODES)]
    entries = [
        Entry(work=kind_of(work), node=f"node-{n}", runs=each, exact=True) for n, each in enumerate(runs)
    ]
    table = bounded(Table(entries=tuple(entries)))
    times = []
    for is_warmed in (False, True):
        cache = snapshot_of(*fleet)
        cache.use_speeds(table, NOW)
        asyncio.run(warm(cache, [kind_of(work)] if is_warmed else []))
        times.append(timed(cache.estimator.estimate, work)[1])
    print(
        f"the first estimate, with {len(table.entries):,} entries: {times[1] * 1e3:.1f} ms, "
        f"and {times[0] / times[1]:,.0f}× that with no fitting beforehand"
    )


if __name__ == "__main__":
    history_costs()
    first_estimate()
