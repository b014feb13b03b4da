"""Builders for jobs and supplies."""

import math

import numpy as np

from firstdone.scheduler.backlog import Job
from firstdone.scheduler.decision import decide
from firstdone.scheduler.plan import NO_PLAN, make_plan
from firstdone.scheduler.supply import Supply

NOW = 10_000.0
TIE = 0.1
INF = math.inf
AGEING_TIME = 1000.0


def job(key, seconds, *, gpus=1, priority=0, age=0.0, holdable=True, uncertainty=0.05, **more):
    seconds = np.array(seconds, float)
    uncertainty = np.broadcast_to(np.array(uncertainty, float), seconds.shape)
    more = {"ageing_time": AGEING_TIME} | more
    return Job(key, priority, NOW - age, INF if holdable else -INF, gpus, seconds, uncertainty, **more)


def overdue(key, seconds, *, age=4000, **more):
    """Past the default `max-wait`, unless `yields` says that the limit is its own."""
    return job(key, seconds, age=age, holdable=False, overdue_from=NOW, **{"yields": True} | more)


def supply(free, *busy):
    """Each of `busy` is a running pod's row, GPUs and seconds left."""
    rows, gpus, seconds = np.array(busy, float).reshape(-1, 3).T
    return Supply(np.array(free, np.intp), rows.astype(np.intp), gpus.astype(np.intp), seconds.copy())


def planned(jobs, gpus):
    return make_plan(jobs, gpus, now=NOW, tie=TIE)


def starts(jobs, gpus):
    return {key: verdict.row for key, verdict in planned(jobs, gpus).verdicts.items() if verdict.starts}


def decided(pod, gpus, plan=NO_PLAN, offered=None, lag=0.0):
    offered = gpus.free >= pod.gpus if offered is None else np.array(offered, bool)
    return decide(pod, gpus, plan, offered=offered, now=NOW, tie=TIE, lag=lag)


def random_supply(random, *, nodes, most_gpus, busy_share):
    """One pod on each busy GPU."""
    gpus = random.integers(1, most_gpus + 1, nodes)
    busy = random.binomial(gpus, busy_share)
    rows = random.permutation(np.repeat(np.arange(nodes), busy))
    return Supply(gpus - busy, rows, np.ones_like(rows), random.lognormal(4, 1.3, len(rows)))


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
