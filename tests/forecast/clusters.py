"""Clusters with a queue, and their forecasts."""

import numpy as np

from firstdone.forecast.forecast import Forecast
from firstdone.forecast.rows import timetable_of
from tests.builders import NOW, node, pod, running, snapshot_of, timestamp


def forecast_of(*cluster, **settings):
    return timetable_of(Forecast(snapshot_of(*cluster, **settings), NOW))


def rows(*cluster, **settings):
    found = forecast_of(*cluster, **settings)
    return {each.pod.name: each for each in (*found.bound, *found.pending)}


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
