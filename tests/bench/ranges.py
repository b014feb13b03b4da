"""How often the range of a pod's first forecast holds, on virtual time.

    python -m tests.bench.ranges [SEED]

Generated jobs come to a generated fleet, and each starts when the forecast has a GPU free for it. Those that
are bound at once count only for their ends. No pod tells its progress.
"""

import heapq
import math
import sys
from collections import deque
from itertools import product

import msgspec
import numpy as np

from firstdone.forecast.forecast import Forecast
from firstdone.forecast.rows import timetable_of
from firstdone.kube.objects import PodObject
from firstdone.workload.pod import read_pod
from tests.builders import NOW, node, pod, snapshot_of, timestamp

JOBS, UNCOUNTED = 260, 50
CARDS = "NVIDIA A100-SXM4-80GB", "NVIDIA H100 80GB HBM3", "NVIDIA A10"
# Nodes and the GPUs of each, the share of their time that is asked for, and whether jobs give a duration.
SCENES = list(product([(4, 1), (12, 1), (4, 4)], [0.8, 1.0], [False, True]))


def arrivals(random, gpus, width, load, annotated):
    """Each with its true seconds on an A100. Four teams each have three programs, and send some in sweeps."""
    medians, sigmas = random.lognormal(7.5, 0.9, 12), random.uniform(0.1, 0.6, 12)
    widths = random.choice([each for each in (1, 1, 1, 2, 4) if each <= width], 12)
    gap, now, made = np.mean(medians * np.exp(sigmas**2 / 2) * widths) / gpus / load, NOW, 0
    while made < JOBS:
        family, sweep = random.integers(12), random.choice([1, 1, 1, 2, 5])
        now += round(random.exponential(2 * gap)) + 1
        for made in range(made + 1, made + sweep + 1):  # noqa: B020
            seconds = medians[family] * random.lognormal(0, sigmas[family])
            document = pod(
                f"job-{made}",
                gpus=int(widths[family]),
                container={"command": ["python", f"program_{chr(97 + family)}.py"]},
                meta={"namespace": f"team-{family % 4}", "creationTimestamp": timestamp(now)},
                duration=f"a100={seconds * random.lognormal(0, 0.15):.0f}s" if annotated else None,
            )
            yield read_pod(msgspec.convert(document, PodObject), now=now), seconds


def first_forecasts(seed, fleet, load, annotated):
    """For each pod: its first row, and the real seconds from then until its start and its end."""
    random, (nodes, width) = np.random.default_rng(seed), fleet
    cache = snapshot_of(*(node(f"n{n}", gpus=width, gpu=CARDS[n % 3]) for n in range(nodes)))
    jobs = list(arrivals(random, nodes * width, width, load, annotated))
    future, truth, ends, firsts, now = (
        deque(each for each, _ in jobs),
        {p.uid: s for p, s in jobs},
        [],
        {},
        NOW,
    )
    while future:
        while future and future[0].created <= now:
            cache.put_pod(future.popleft(), now)
        while ends and ends[0][0] <= now:
            _, uid, seconds = heapq.heappop(ends)
            cache.usage.lengths.learn(
                cache.past_job(cache.pod(uid), seconds=seconds, ended=now, succeeded=True)
            )
            cache.remove_pod(uid)
            cache.usage.use_lengths(cache.usage.lengths)
        is_news = cache.pending.keys() - firsts.keys()
        forecast = Forecast(cache, now)
        for row in timetable_of(forecast).pending if is_news else ():
            firsts.setdefault(row.pod.uid, (row, now))
        for uid, placed in forecast.placements.items():
            if placed.start == now:
                seconds = (
                    truth[uid] * float(placed.pod.times().pace[placed.rows[0]]) * random.lognormal(0, 0.1)
                )
                cache.put_pod(
                    msgspec.structs.replace(cache.pod(uid), node=forecast.names[placed.rows[0]]), now
                )
                heapq.heappush(ends, (now + seconds, uid, seconds))
                row, made = firsts[uid]
                if int(row.pod.name[4:]) > UNCOUNTED:
                    yield row, now - made, now + seconds - made
        now = min(future[0].created if future else math.inf, ends[0][0] if ends else math.inf)


def summary(triples):
    """Of each forecast, its range and the truth."""
    said, low, high, real = np.array([(at, *within, real) for at, within, real in triples]).reshape(-1, 4).T
    error, early, late = np.median(abs(said / real - 1)), np.mean(real < low - 1), np.mean(real > high + 1)
    width = np.median(high / np.maximum(low, 1))
    return f"{len(real):5} {error:6.0%} {1 - early - late:6.0%} {early:6.0%} {late:6.0%} {width:6.1f}"


def show(name, results):
    starts = [(row.start, row.start_range, max(real, 1)) for row, real, _ in results if row.start]
    ends = [(row.finish, row.finish_range, real) for row, _, real in results if row.finish]
    print(f"{name:34}{summary(starts)}  {summary(ends)}", flush=True)


if __name__ == "__main__":
    headings = " pods  error   held  early   late  width"
    print(f"{'':34}{'starts':42}ends\n{'':34}{headings}  {headings}")
    everything = []
    for seed, (fleet, load, annotated) in enumerate(SCENES, int(sys.argv[1]) if sys.argv[1:] else 0):
        everything += (results := list(first_forecasts(seed, fleet, load, annotated)))
        show(f"{fleet[0]} nodes of {fleet[1]}, {load:.0%}, {'durations' if annotated else 'plain'}", results)
    show("all", everything)
