"""When the last pod of a Job ends, although only a few of its pods exist at a time."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from firstdone.cache.cache import Cache
from firstdone.forecast.outlook import JobPods, Outlook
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
    pods = list(filter(None, map(cache.pod, made)))
    at_once = max(parallelism, len(pods))
    pods += [replace(like, uid=f"{like.uid}#{n:05}", created=now) for n in range(played - len(pods))]
    outlook = Outlook(cache, now, job=JobPods(pods, at_once))
    turns = [outlook.turns[pod.uid] for pod in pods if pod.uid in outlook.turns]
    ends = sorted(
        [*(turn.end for turn in turns), *(outlook.ends.get(pod.uid, math.inf) for pod in pods if pod.node)]
    )
    nodes = Counter([*(pod.node for pod in pods if pod.node), *(outlook.names[turn.row] for turn in turns)])
    if len(ends) < played or ends[-1] == math.inf:
        return Completions(count, parallelism, None, dict(nodes.most_common()))
    half = played // 2
    rest = (count - played) * (ends[-1] - ends[-1 - half]) / half if count > played else 0.0
    cut_short = not all(turn.timed for turn in turns)
    return Completions(count, parallelism, ends[-1] + rest - now, dict(nodes.most_common()), cut_short)
