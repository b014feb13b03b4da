"""From a snapshot to the plan for its pending pods."""

from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from firstdone.cache.cache import Cache
from firstdone.cache.holds import Terms, terms
from firstdone.cache.reach import choices, could_run, handicapped, will_be_tried
from firstdone.estimate.arrays import Floats, Mask
from firstdone.estimate.totals import Estimates
from firstdone.scheduler.backlog import Job, Pending, shortlist
from firstdone.scheduler.plan import Plan, make_plan
from firstdone.scheduler.scale import ageing_time
from firstdone.scheduler.supply import Supply
from firstdone.workload.pod import Pod
from firstdone.workload.workload import Workload

# By GPU resource: pods that ask for different ones never compete.
Plans = Mapping[str, Plan]
Problems = dict[str, tuple[list[Job], Supply]]

# A pod's typical duration only ranks it for the shortlist, so it may be this old.
SUMMARY_LIFE_S = 30.0


def job_for(cache: Cache, pod: Pod, treated: Terms, estimates: Estimates | None, nodes: Mask) -> Job:
    """A pod with no estimate would be as content with any of the nodes, and is not expected to leave."""
    return Job(
        key=pod.uid,
        priority=pod.priority,
        created=pod.created,
        gpus=pod.gpus,
        seconds=np.where(nodes, handicapped(cache, pod, estimates.total) if estimates else 0.0, np.inf),
        uncertainty=estimates.uncertainty if estimates else np.full(len(nodes), np.inf),
        idled=cache.history(pod).idled,
        ends=pod.ends,
        ageing_time=ageing_time(cache.scale),
        **treated._asdict(),
    )


class _Outline(NamedTuple):
    """Enough of a pod's estimate to rank it for the shortlist."""

    work: Workload | None
    made: float
    typical: float
    reach: int


@dataclass
class Demand:
    """Poses the planning problem. It remembers enough that only the shortlist is estimated again."""

    cache: Cache
    _summaries: dict[str, _Outline] = field(default_factory=dict)

    def gather(self, pods: Iterable[Pod], now: float) -> Generator[None, None, Problems]:
        """Yields after each estimate, so that a server can answer requests meanwhile."""
        cache, known, self._summaries = self.cache, self._summaries, {}
        # Pods that are only demand have a shortlist of their own, so that they crowd no planned pod out.
        queues: dict[tuple[str, bool], list[Pending]] = {}
        found: dict[str, tuple[Pod, Terms]] = {}
        for count, pod in enumerate(pods):
            if count % 25 == 0:
                yield
            if not pod.gpus or not will_be_tried(cache, pod):
                continue
            treated = terms(cache, pod) if cache.is_ours(pod) else Terms(planned=False)
            summary = known.get(pod.uid)
            if summary is None or summary.work != pod.work or now - summary.made > SUMMARY_LIFE_S:
                job = self._job(pod, treated, now)
                summary = _Outline(
                    pod.work, now, job.typical, hash((pod.gpus, np.isfinite(job.seconds).tobytes()))
                )
                yield
            self._summaries[pod.uid], found[pod.uid] = summary, (pod, treated)
            entry = Pending(
                pod.uid,
                pod.priority,
                pod.created,
                treated.hold_until,
                summary.typical,
                summary.reach,
                ageing_time(cache.scale),
            )
            queues.setdefault((pod.gpu_resource, treated.planned), []).append(entry)
        jobs: dict[str, list[Job]] = {}
        for (resource, _), queue in queues.items():
            for uid in shortlist(queue, now=now):
                jobs.setdefault(resource, []).append(self._job(*found[uid], now))
                yield
        return {
            resource: (self._current(each), cache.supply(resource, now)) for resource, each in jobs.items()
        }

    def _job(self, pod: Pod, treated: Terms, now: float) -> Job:
        cache = self.cache
        estimates = cache.estimate(pod.work, now) if pod.work else None
        nodes = could_run(cache, pod)
        if estimates and cache.is_ours(pod):
            nodes &= estimates.fits
            free = cache.ledger.has_room(pod.gpu_resource, pod.gpus)
            nodes = choices(cache, pod, free=nodes & free, busy=nodes & ~free)
        return job_for(cache, pod, treated, estimates, nodes)

    def _current(self, jobs: list[Job]) -> list[Job]:
        """Pods may have been placed, and nodes added, while the jobs were being made."""
        cache = self.cache

        def padded(values: Floats) -> Floats:
            missing = len(cache.fleet) - len(values)
            return np.append(values, [np.inf] * missing) if missing else values

        return [
            replace(job, seconds=padded(job.seconds), uncertainty=padded(job.uncertainty))
            for job in jobs
            if job.key in cache.pending and job.key not in cache.occupants
        ]


def solve(problems: Problems, *, now: float, tie: float) -> Plans:
    return {
        resource: make_plan(jobs, supply, now=now, tie=tie) for resource, (jobs, supply) in problems.items()
    }


def plan_snapshot(cache: Cache, now: float) -> Plans:
    """The plan for every pending pod."""
    cache.rescale()
    steps = Demand(cache).gather(cache.unplaced(), now)
    while True:
        try:
            next(steps)
        except StopIteration as done:
            return solve(done.value, now=now, tie=cache.settings.tie)
