"""When the last pod of a Job ends, although only a few of its pods exist at a time."""

import math
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from firstdone.cache.cache import Cache
from firstdone.cache.pending import pending_pod, take_snapshot
from firstdone.scheduler.play import play
from firstdone.scheduler.pods import PendingPod
from firstdone.workload.pod import Pod

# At least this many pods are played out, or four rounds of a wide Job, up to the most. The rest are taken
# to go at the pace of the second half.
PLAYED, ROUNDS, MOST_PLAYED = 1000, 4, 5000


class Completions(NamedTuple):
    """A Job's pods that have yet to succeed."""

    pods: int
    parallelism: int
    # Seconds from now until the last ends; None if that is unknown.
    finish: float | None
    # How many go to each node, of those that were played out.
    nodes: dict[str, int]
    # Its deadline or its pods' would end one before it was done.
    cut_short: bool = False


def play_job(
    cache: Cache, like: Pod, made: Sequence[str], *, count: int, parallelism: int, now: float
) -> Completions:
    """`made` are the uids of the pods that exist. Those still to come are `like` that one."""
    if not parallelism:
        return Completions(count, parallelism, None, {})
    played = max(min(count, max(PLAYED, ROUNDS * parallelism), MOST_PLAYED), len(made))
    existing, snapshot = list(filter(None, map(cache.pod, made))), take_snapshot(cache, now)
    unmade = deque(f"{like.uid}#{number:05}" for number in range(played - len(existing)))
    keys, template = {*(pod.uid for pod in existing), *unmade}, pending_pod(cache, like, now)

    def make(moment: float) -> PendingPod:
        return replace(
            template, key=unmade.popleft(), created=moment, due=template.due + moment - like.created
        )

    first = [make(now) for _ in range(min(parallelism - len(existing), len(unmade)))]
    placements = play(
        snapshot, now, arrivals=first, successor=lambda key, at: make(at) if unmade and key in keys else None
    )
    placed, running = [placements[key] for key in keys & placements.keys()], snapshot.usage.ends(now)
    bound = [pod for pod in existing if pod.node]
    ends = sorted([*(each.end for each in placed), *(running.get(pod.uid, math.inf) for pod in bound)])
    names = [*(pod.node for pod in bound), *(cache.fleet.nodes[each.rows[0]].name for each in placed)]
    nodes = dict(Counter(sorted(names)).most_common())
    if len(ends) < played or ends[-1] == math.inf:
        return Completions(count, parallelism, None, nodes)
    half = played // 2
    rest = (count - played) * (ends[-1] - ends[-1 - half]) / half if count > played else 0.0
    return Completions(count, parallelism, ends[-1] + rest - now, nodes, not all(e.timed for e in placed))
