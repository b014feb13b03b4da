"""A cluster's queue as it is forecast, and as filter's own answers then play it out on virtual time."""

import math

import numpy as np
from msgspec.structs import replace

from firstdone.cache.choice import choose
from firstdone.cache.demand import plan_snapshot
from firstdone.cache.holds import max_wait
from firstdone.cache.reach import with_room
from firstdone.cache.wait_state import WaitState
from firstdone.forecast.outlook import Outlook
from firstdone.forecast.rows import forecast
from tests.builders import NOW, node, pod, running, snapshot_of, timestamp


def forecast_of(*cluster, **settings):
    cache = snapshot_of(*cluster, **settings)
    cache.rescale()
    return forecast(Outlook(cache, NOW))


def slots(*cluster, **settings):
    found = forecast_of(*cluster, **settings)
    return {each.pod.name: each for each in (*found.bound, *found.pending)}


def played(*cluster):
    """Each pending pod's node and finish. kube-scheduler tries them all whenever anything changes."""
    cache, now, outcome, ends = snapshot_of(*cluster), NOW, {}, {}
    while cache.pending:
        plans = plan_snapshot(cache, now)
        if placed := _place_one(cache, plans, now):
            outcome[placed.pod.name] = placed.node, now + placed.timing.total - NOW
            continue
        ends = {uid: each.start + each.timing.total for uid, each in cache.occupants.items()}
        patience = {uid: left for plan in plans.values() for uid, left in plan.patience.items()}
        limits = [limit for each in cache.pending.values() if (limit := max_wait(cache, each).ends) > now]
        before, now = (
            now,
            min(*ends.values(), *limits, now + max(min(patience.values(), default=math.inf), 1)),
        )
        for uid in patience:
            cache.histories.setdefault(uid, WaitState()).idled += now - before
        for uid in [uid for uid, end in ends.items() if end <= now]:
            speeds = cache.estimator.speeds
            speeds.recent = (*speeds.recent, cache.occupants[uid].timing.total)
            cache.remove_pod(uid)
    return outcome


def _place_one(cache, plans, now):
    for each in sorted(cache.pending.values(), key=lambda each: (-each.priority, each.created, each.uid)):
        if (offered := with_room(cache, each)).any():
            estimates = cache.estimate(each.work, now)
            passed = choose(cache, each, estimates, plans, offered=offered, now=now).passed
            if passed.any():
                row = int(np.where(passed, estimates.total, np.inf).argmin())
                cache.put_pod(replace(each, node=cache.fleet.nodes[row].name), now)
                return cache.occupants[each.uid]
    return None


def busy_cluster(seed, *, pods, nodes=4, node_gpus=(1,), pod_gpus=(1,), cpus=(1,), priorities=(0,)):
    random = np.random.default_rng(seed)
    cluster = []
    for number in range(nodes):
        name, gpus = f"node-{number}", int(random.choice(node_gpus)) if number else max(node_gpus)
        memory = random.choice(["24Gi", "80Gi"]) if number else "80Gi"
        cluster.append(
            node(
                name,
                gpus=gpus,
                gpu_memory=memory,
                decode_speed=round(random.lognormal(4.5, 0.8)),
                cold_load_speed="2GB/s",
            )
        )
        for gpu in range(random.integers(gpus + 1) if gpus > 1 else int(random.random() < 0.8)):
            cluster.append(
                running(
                    f"{name}-{gpu}",
                    name,
                    tokens=random.integers(2000, 30_000),
                    spec={"priority": max(priorities)},
                )
            )
    return cluster + [
        pod(
            f"job-{number:04}",
            gpus=int(random.choice(pod_gpus)),
            cpu=str(random.choice(cpus)),
            tokens=round(random.lognormal(9, 1)),
            model_size=random.choice(["5G", "5G", "40G"]),
            meta={"creationTimestamp": timestamp(NOW - random.integers(600))},
            spec={"priority": int(random.choice(priorities)), "preemptionPolicy": "Never"},
        )
        for number in range(pods)
    ]
