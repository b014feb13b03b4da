"""Builders for pending pods and the GPUs that they compete for, with no Kubernetes object behind them."""

import math
from typing import NamedTuple

import numpy as np

from firstdone.estimate.learned.lengths import JobKind, Rung
from firstdone.scheduler.capacity import Capacity
from firstdone.scheduler.decide import Lag, decide
from firstdone.scheduler.order import AGEING_RUNS
from firstdone.scheduler.plan import plan
from firstdone.scheduler.pods import Evicts, PendingPod, RunningPod, RunTimes, packed
from firstdone.scheduler.settings import Settings
from firstdone.scheduler.snapshot import REMEMBERED, Snapshot, Start, Starts
from firstdone.scheduler.usage import Usage

NOW = 10_000.0
TIE = 0.1
INF = math.inf
GPU = "gpu"
KIND = JobKind("default", basis=Rung.LEARNED)
# Jobs have been passing every pod at such a rate that it counts as half its length after this long.
AGEING_TIME = 1000.0


class Verdict(NamedTuple):
    row: int
    wait: float
    starts: bool


def job(key, seconds, *, gpus=1, age=0.0, holdable=True, uncertainty=0.05, **more):
    seconds = np.array(seconds, float)
    times = RunTimes(seconds, np.broadcast_to(np.array(uncertainty, float), seconds.shape), seconds)
    fields = {
        "kind": KIND,
        "reach": packed(seconds < INF),
        "accepted": packed(seconds < INF),
        "least": seconds.min(initial=INF),
        "due": INF if holdable else -INF,
        "evicts": Evicts.NOTHING,
    }
    requests = ((GPU, gpus),)
    return PendingPod(
        key=key,
        created=NOW - age,
        resource=GPU,
        gpus=gpus,
        requests=requests,
        times=lambda: times,
        **fields | more,
    )


def overdue(key, seconds, *, age=4000, **more):
    return job(key, seconds, age=age, **more)


def supply(free, *busy):
    """Each of `busy` is a running pod's row, GPUs and seconds left."""
    rows, gpus, seconds = np.array(busy, float).reshape(-1, 3).T
    return Capacity(np.array(free, np.intp), rows.astype(np.intp), gpus.astype(np.intp), seconds.copy())


def snapshot_with(jobs, capacity):
    usage, nodes = Usage(), len(capacity.free)
    offered = capacity.free + np.bincount(capacity.busy_row, capacity.busy_gpus, nodes)
    for row in range(nodes):
        usage.offer(row, {GPU: offered[row]})
    for key, (row, gpus, left) in enumerate(
        zip(capacity.busy_row.tolist(), capacity.busy_gpus, capacity.busy_for, strict=True)
    ):
        usage.add(RunningPod(key, row, 0, {GPU: gpus}, GPU, KIND, NOW, left))
    passing = AGEING_TIME / AGEING_RUNS
    passers = (
        Start(NOW, n % nodes, NOW + 1, passing, "default", GPU, 1, None)
        for n in range(REMEMBERED * bool(nodes))
    )
    pending = {each.key: each for each in jobs}
    return Snapshot(settings=Settings(tie=TIE), usage=usage, pending=pending, starts=Starts(passers))


def planned(jobs, capacity, now=NOW):
    return plan(snapshot_with(jobs, capacity), now)


def verdicts(plans):
    booked = plans[GPU].booked if plans else {}
    return {key: Verdict(own[0].row, own[0].wait, own[0].starts) for key, own in booked.items()}


def starts(jobs, capacity):
    return {key: verdict.row for key, verdict in verdicts(planned(jobs, capacity)).items() if verdict.starts}


def decided(pod, capacity, plans=None, offered=None, lag=0.0, spent=None):
    offered = capacity.free >= pod.gpus if offered is None else np.array(offered, bool)
    return decide(snapshot_with([], capacity), plans or {}, pod, offered, NOW, lag=Lag(lag, spent or {}))


def outcome(decision):
    """The rows that pass, and the one that is awaited."""
    return np.flatnonzero(decision.passed).tolist(), decision.hold and decision.hold.awaited


def random_supply(random, *, nodes, most_gpus, busy_share):
    """One pod on each busy GPU."""
    gpus = random.integers(1, most_gpus + 1, nodes)
    busy = random.binomial(gpus, busy_share)
    rows = random.permutation(np.repeat(np.arange(nodes), busy))
    return Capacity(gpus - busy, rows, np.ones_like(rows), random.lognormal(4, 1.3, len(rows)))


def random_jobs(random, count, *, nodes, sizes=(1,), priorities=1, holdable_share=1.0):
    """No two times are equal, so no result rests on a tie."""
    speeds = random.uniform(1, 4, nodes)
    return [
        job(
            f"job-{n}",
            np.where(
                random.random(nodes) < 0.2,
                INF,
                random.lognormal(4, 1.3) * speeds + random.uniform(1, 20, nodes),
            ),
            gpus=int(random.choice(sizes)),
            priority=int(random.integers(priorities)),
            age=random.uniform(0, 600),
            holdable=random.random() < holdable_share,
        )
        for n in range(count)
    ]
