"""From a snapshot to the rollout of its pending pods."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from firstdone.cache.cache import Cache
from firstdone.cache.demand import job_for
from firstdone.cache.holds import Terms, terms, why_unplanned
from firstdone.cache.ledger import Runs
from firstdone.cache.obstacles import why_stuck
from firstdone.cache.occupant import Occupant
from firstdone.cache.preemption import has_victim
from firstdone.cache.reach import accepting, choices, unoffered, will_be_tried
from firstdone.estimate.arrays import Floats, Mask
from firstdone.estimate.totals import Estimates
from firstdone.kube.keys import GPU_RESOURCE
from firstdone.scheduler.backlog import MOST_PLANNED, Job
from firstdone.scheduler.rollout import Entrant, Rollout, Turn
from firstdone.scheduler.settings import Mode
from firstdone.scheduler.stock import Stock, Tenancy
from firstdone.scheduler.supply import Supply
from firstdone.workload.node import CORDON
from firstdone.workload.pod import Pod

# Calls a function where the snapshot may be read, which in the extender is only on its event loop.
Reading = Callable[[Callable[[], Any]], Any]

# Jobs are kept until their arrays have this many entries, which is 48 MB. The rest are made again.
KEPT_ENTRIES = 3_000_000
# Pods from one template are mostly neighbours, and share an estimate.
KEPT_ESTIMATES = 16


def gpus_of(pod: Pod) -> int:
    """Those that it runs on, although it may share their claim with other pods."""
    return pod.ask.gpus if pod.ask else pod.gpus


class Prospectus(NamedTuple):
    """What the snapshot alone says of a pending pod."""

    pod: Pod
    # None for a pod that no scheduler will bind as things are.
    entrant: Entrant | None
    # Why the plan may not hold it, and why no node can ever take it.
    unplanned: str | None
    stuck: str | None = None
    # It may make room by evicting a pod of lower priority, which the rollout does not follow.
    preempts: bool = False


class Reach(NamedTuple):
    """What like pods ask for, and where they could run once the pods that end have ended."""

    resource: str
    gpus: int
    needs: tuple[float, ...]
    # Masks, as bytes: those nodes, and the nodes that could take it if they were empty and Ready.
    nodes: bytes
    suited: bytes

    @property
    def mask(self) -> Mask:
        return np.frombuffer(self.nodes, np.bool_)


class JobPods(NamedTuple):
    """Pods of one Job, bound, pending or yet to be made. The first `at_once` exist now."""

    pods: Sequence[Pod]
    at_once: int


class Outlook:
    """The rollout of each GPU resource, with what it was made from. It changes nothing in the snapshot."""

    def __init__(
        self,
        cache: Cache,
        now: float,
        *,
        job: JobPods | None = None,
        mode: Mode | None = None,
        pending: bool = True,
        kept_entries: int = KEPT_ENTRIES,
        reading: Reading = lambda read: read(),
    ) -> None:
        """`waits` are those of the first pod of `job`. With no `pending`, only `ends` is found."""
        self.now, self._cache, self._reading = now, cache, reading
        self.settings = replace(cache.settings, mode=mode or cache.settings.mode)
        self._job = job or JobPods((), 0)
        reading(self._copy)
        self._estimate = lru_cache(KEPT_ESTIMATES)(partial(cache.estimate, now=now))
        self._kept: dict[str, Job] = {}
        self._most_kept = kept_entries // max(len(self.names), 1)
        # A pod stays on the shortlist for many plans.
        self.job_of = lru_cache(2 * MOST_PLANNED)(self._job_of)
        self.reaches: dict[Reach, int] = {}
        self._places = {pod.uid: place for place, pod in enumerate(self._job.pods)}
        self.pending: dict[str, Prospectus] = {
            uid: reading(partial(self._look_at, pod)) for uid, pod in self._pods.items() if pending
        }
        # When each running pod is expected to give back what it has.
        self.ends = self._ends()
        self.turns: dict[str, Turn] = {}
        self.waits: Floats | None = None
        for resource in {each.pod.gpu_resource for each in self.pending.values() if each.entrant}:
            self._roll(resource)

    def _copy(self) -> None:
        """All at one moment, and quickly. What is read later may be a little newer."""
        cache, ledger, nodes = self._cache, self._cache.ledger, self._cache.fleet.nodes
        self._pods = {
            pod.uid: pod for pod in (*cache.unplaced(), *self._job.pods) if gpus_of(pod) and not pod.node
        }
        self.occupants: list[Occupant] = list(cache.occupants.values())
        self.names, self.rows = [node.name for node in nodes], dict(cache.fleet.rows)
        self.ready: Mask = ledger.ready.copy()
        self.cordoned: Mask = np.array([CORDON in node.taints for node in nodes], np.bool_)
        self._finished = list(cache.estimator.speeds.recent)
        self._resources = sorted({name for pod in self._pods.values() for name in pod.requests})
        self.others: Floats = np.array([ledger.free(name) for name in self._resources])
        offered = filter(self.settings.is_gpu_resource, set().union(*(node.allocatable for node in nodes)))
        in_slices = {model.resource for node in nodes for model in node.devices}
        asked = {pod.gpu_resource for pod in self._pods.values()}
        self.supplies: dict[str, Supply] = {
            name: cache.supply(name, self.now) for name in {GPU_RESOURCE, *offered, *in_slices, *asked}
        }

    def _look_at(self, pod: Pod) -> Prospectus:
        cache, ours = self._cache, self._cache.is_ours(pod)
        reason = why_unplanned(cache, pod, self.now)
        unplanned = (reason and reason.text) if ours else f"it goes to {pod.scheduler}"
        # One whose claim has its GPUs, or is unknown, takes none that are free.
        if not pod.gpus or not will_be_tried(cache, pod):
            return Prospectus(pod, None, unplanned)
        job, treated, suited = self._read_job(pod)
        if not suited.any():
            return Prospectus(
                pod, None, unplanned, why_stuck(cache, pod, self._fit(pod)) or "no node can take it"
            )
        if len(self._kept) < self._most_kept:
            self._kept[pod.uid] = job
        needs = self.needs(pod, pod.gpu_resource)
        reach = Reach(
            pod.gpu_resource, pod.gpus, tuple(needs), np.isfinite(job.seconds).tobytes(), suited.tobytes()
        )
        limits, place = cache.job_of(pod), self._places.get(pod.uid)
        entrant = Entrant(
            key=pod.uid,
            priority=pod.priority,
            created=pod.created,
            planned=treated.planned,
            hold_until=treated.hold_until,
            yields=treated.yields,
            typical=job.typical,
            reach=self.reaches.setdefault(reach, len(self.reaches)),
            needs=needs,
            may_preempt=pod.scheduling.may_preempt,
            deadline=pod.deadline or math.inf,
            ends_by=(limits.start or pod.created) + limits.deadline
            if limits and limits.deadline
            else math.inf,
            unmade=place is not None and place >= self._job.at_once,
        )
        return Prospectus(
            pod, entrant, unplanned, preempts=pod.scheduling.may_preempt and has_victim(cache, pod)
        )

    def needs(self, pod: Pod, resource: str) -> Floats:
        """All that it asks for but GPUs of that resource, in the order of `others`."""
        return np.array(
            [0.0 if name == resource else pod.requests.get(name, 0.0) for name in self._resources]
        )

    def _fit(self, pod: Pod) -> Estimates | None:
        """Its estimates, if filter will refuse the nodes that are too small."""
        filtered = self._cache.is_ours(pod) and self.settings.mode is not Mode.SHADOW
        return self._estimate(pod.work) if pod.work and filtered else None

    def _job_of(self, uid: str) -> Job:
        job: Job = self._kept.get(uid) or self._reading(partial(self._read_job, self._pods[uid]))[0]
        return job

    def _read_job(self, pod: Pod) -> tuple[Job, Terms, Mask]:
        """Its job, its terms, and the nodes that suit it. The job keeps nodes that lack CPU only for now."""
        cache, ledger, size = self._cache, self._cache.ledger, len(self.names)
        if len(cache.fleet) != size:
            raise FleetChangedError
        plans = cache.is_ours(pod) and self.settings.mode is Mode.PLAN
        treated, fit = terms(cache, pod) if plans else Terms(planned=False), self._fit(pod)
        suited = accepting(cache, pod) & (fit.fits if fit else True)
        nodes = self.ready & ~unoffered(cache, pod)
        for resource, amount in pod.requests.items():
            suited &= ledger.offered(resource) >= amount
            nodes &= ledger.will_have_room(resource, amount)
        nodes &= suited
        if fit:
            free = ledger.has_room(pod.gpu_resource, pod.gpus)
            nodes = choices(cache, pod, free=nodes & free, busy=nodes & ~free)
        job = job_for(cache, pod, treated, self._estimate(pod.work) if pod.work else None, nodes)
        return job, treated, suited

    def _ends(self) -> dict[str, float]:
        leaving, runs = [each for each in self.occupants if each.leaves], Runs()
        for each in leaving:
            runs.add(
                each.pod.uid, row=0, gpus=0, start=each.start, seconds=each.seconds, ends_by=each.ends_by
            )
        left = runs.supply(np.zeros(0), self.now).busy_for.tolist()
        return {each.pod.uid: self.now + seconds for each, seconds in zip(leaving, left, strict=True)}

    def _roll(self, resource: str) -> None:
        entrants = [
            each.entrant
            for each in self.pending.values()
            if each.entrant and each.pod.gpu_resource == resource
        ]
        # GPUs come back as the supply says, since a claim may hold them. The rest comes back with each pod.
        supply, nothing = self.supplies[resource], np.zeros(len(self._resources))
        running = [
            Tenancy("", row, gpus, nothing, self.now + left)
            for row, gpus, left in zip(
                supply.busy_row, supply.busy_gpus, supply.busy_for.tolist(), strict=True
            )
        ]
        running += [
            Tenancy(
                pod.uid, self.rows[each.node], 0, self.needs(pod, resource), self.ends[pod.uid], each.seconds
            )
            for each in self.occupants
            if (pod := each.pod).uid in self.ends and each.node in self.rows
        ]
        stock = Stock(supply.free, self.others, running, self._finished, room=len(entrants))
        rollout = Rollout(entrants, self.job_of, stock, self.settings, now=self.now, job=list(self._places))
        rollout.run()
        self.turns |= rollout.turns
        self.waits = self.waits if rollout.waits is None else rollout.waits


class FleetChangedError(Exception):
    """A node was added while a forecast was being made from a live snapshot."""
