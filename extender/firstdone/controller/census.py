"""Pending pods, teams and failing nodes, counted afresh for each scrape, so that no gauge waits for a try."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from prometheus_client.core import Metric

from firstdone.cache.cache import Cache
from firstdone.cache.pending import held_until, why_unplanned
from firstdone.cache.reach import could_take, unoffered
from firstdone.controller.metrics import gauge
from firstdone.controller.queue import Queue
from firstdone.scheduler.reasons import Cause
from firstdone.workload.pod import Pod

# Pods counted between two chances for a request to be answered.
STRIDE = 10
# These bound the series. No namespace can have that name.
MOST_TEAMS, OTHERS = 20, "(others)"


@dataclass
class _Team:
    """One namespace, or several together."""

    gpus: int = 0
    used: float = 0.0
    # 0 unless it holds or awaits a GPU.
    weight: float = 0.0
    pending: int = 0
    longest_wait: float = 0.0


class Census:
    """The gauges as they were when last counted."""

    def __init__(self, cache: Cache, queue: Queue | None, *, clock: Callable[[], float]) -> None:
        self._cache, self._queue, self._clock = cache, queue, clock
        self._families: list[Metric] = []

    def families(self) -> list[Metric]:
        return self._families

    async def take(self) -> None:
        """On the event loop, since it reads the cache."""
        cache, queue, now = self._cache, self._queue, self._clock()
        unplanned: Counter[Cause] = Counter()
        holds, overdue = [], 0.0
        pods = [pod for pod in cache.unplaced() if (pod.gpus or pod.work) and cache.is_ours(pod)]
        for count, pod in enumerate(pods, start=1):
            if reason := why_unplanned(cache, pod, now):
                unplanned[reason.cause] += 1
            if queue and queue.is_held(pod) and _is_kept_from_a_gpu(cache, pod):
                holds.append(now - (cache.wait_state(pod).first_held or now))
                if now >= held_until(cache, pod, now):
                    overdue = max(overdue, holds[-1])
            if count % STRIDE == 0:
                await asyncio.sleep(0)
        by_cause = {cause: unplanned[cause] for cause in Cause}
        failing = {node: 1 for node in cache.health.failing(now) if node in cache.fleet.rows}
        run, most = cache.typical_run, cache.settings.default_max_wait
        families = [
            gauge("unplanned_pods", "Pending pods that the plan may not hold, by why.", by_cause, "reason"),
            gauge("time_scale_seconds", "The median run of recent jobs; 0 until one has ended.", run or 0),
            gauge("default_max_wait_seconds", "The longest hold of such a job, by default.", most(run)),
            gauge("node_failing", "1 while a node that failed to start pods is paused.", failing, "node"),
            *_of_teams(_teams(cache, now)),
        ]
        if queue:
            families += [
                gauge("held_pods", "Pods kept from a free node by the plan.", len(holds)),
                gauge("longest_hold_seconds", "The oldest held pod's wait.", max(holds, default=0)),
                gauge("longest_overdue_hold_seconds", "The same, of those past their max-wait.", overdue),
            ]
        self._families = families


def _is_kept_from_a_gpu(cache: Cache, pod: Pod) -> bool:
    """No try follows when another pod takes the GPU that this one turned down, so its state cannot tell."""
    return not pod.scheduling.dormant and bool((could_take(cache, pod) & ~unoffered(cache, pod)).any())


def _teams(cache: Cache, now: float) -> dict[str, _Team]:
    """Those that hold or await GPUs come first, and then those that have used most."""
    teams: defaultdict[str, _Team] = defaultdict(_Team)
    for name, (gpus, used) in cache.usage.by_namespace(now).items():
        teams[name] = _Team(gpus, used)
    for name in cache.usage.lengths.used:
        teams[name].used += cache.usage.lengths.used_by(name, now)
    for pod in cache.unplaced():
        if pod.gpus and not pod.scheduling.dormant:
            team = teams[pod.namespace]
            team.pending, team.longest_wait = team.pending + 1, max(team.longest_wait, now - pod.created)
    for name, team in teams.items():
        team.weight = cache.shares.get(("", name), 1) if team.gpus or team.pending else 0
    known = [name for name, team in teams.items() if team.weight or team.used]
    known.sort(key=lambda name: (not teams[name].weight, -teams[name].used, name))
    shown, rest = {name: teams[name] for name in known[:MOST_TEAMS]}, [teams[n] for n in known[MOST_TEAMS:]]
    if rest:
        sums = (sum(getattr(team, each) for team in rest) for each in ("gpus", "used", "weight", "pending"))
        shown[OTHERS] = _Team(*sums, longest_wait=max(team.longest_wait for team in rest))  # type: ignore[misc]
    return shown


def _of_teams(teams: dict[str, _Team]) -> Iterator[Metric]:
    used, weight = sum(each.used for each in teams.values()), sum(each.weight for each in teams.values())
    figures: dict[str, tuple[str, Callable[[_Team], float]]] = {
        "gpus": ("GPUs that its pods hold.", lambda team: team.gpus),
        "used_ratio": ("Its part of recent GPU time.", lambda team: team.used / (used or 1)),
        "share_ratio": ("Its weight's part among the active.", lambda team: team.weight / (weight or 1)),
        "pending_pods": ("Its pods that wait for a GPU.", lambda team: team.pending),
        "longest_wait_seconds": ("How long the oldest has waited.", lambda team: team.longest_wait),
    }
    for name, (text, read) in figures.items():
        values = {namespace: read(team) for namespace, team in teams.items()}
        yield gauge(f"namespace_{name}", text, values, "workload_namespace")
