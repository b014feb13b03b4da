"""Jobs and nodes, brought together by the extender's own estimator."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from firstdone.cache.cache import Cache
from firstdone.cache.pending import pending_pod, take_snapshot
from firstdone.cache.reach import accepting
from firstdone.cache.repeats import with_past_runs
from firstdone.cluster.contents import Objects, build_cache
from firstdone.estimate.arrays import Floats, Ints, Mask
from firstdone.estimate.estimator import Estimator
from firstdone.estimate.learned.lengths import JobKind, Lengths, Rung
from firstdone.estimate.memory import misfit_reason
from firstdone.kube.quantities import BadValueError
from firstdone.scheduler.pods import PendingPod, RunningPod, packed
from firstdone.scheduler.reasons import Cause
from firstdone.scheduler.settings import Settings
from firstdone.scheduler.snapshot import Snapshot
from firstdone.scheduler.visits import Visit
from firstdone.simulate.run_times import Lessons, run_times
from firstdone.simulate.submission import OTHER_SCHEDULER, Bystander, Submission
from firstdone.workload.node import Node
from firstdone.workload.pod import Pod
from firstdone.workload.resources import Ask
from firstdone.workload.scheduling import Constraints, Scheduling

# Jobs times nodes. Each pair keeps three numbers, so this is about 120 MB.
MOST_PAIRS = 5_000_000
# A cordon, unreadiness or pressure. The rows of a job list tolerate any other taint.
_UNWELL = "node.kubernetes.io/"
# Of a length that is supposed to be known, as of a declared one.
SUPPOSED_ERROR = 0.05
# A bystander is never evicted, and is charged to no team.
_ABOVE_ALL, _NOBODY = 2**31, JobKind("", basis=Rung.LEARNED)


class Arrival(NamedTuple):
    """A job of the list, as the engine sees it and as it really runs."""

    name: str
    pod: PendingPod
    # How long it really takes on each node. No strategy reads this.
    actual: Floats
    # Its place among the submissions.
    number: int = 0
    # As in `Submission`.
    obstacle: str | None = None

    @property
    def scored(self) -> bool:
        """False if the extender leaves it to Kubernetes."""
        return self.pod.ours


@dataclass
class Scenario:
    """All that a replay needs, whichever the strategy."""

    # By row: the nodes' names, and the GPUs that they offer to these jobs.
    nodes: list[str]
    gpus: Ints
    # One ranking of the nodes' GPUs, as node affinity could hold: lower is faster.
    slowness: Floats
    # The empty cluster.
    start: Snapshot
    # In the job list's order.
    jobs: list[Arrival] = field(default_factory=list)
    visits: list[Visit] = field(default_factory=list)
    # Why each job that fits nowhere does not, by name.
    unplaced: dict[str, str] = field(default_factory=dict)
    # Nodes on which some job's time is a guess, and the first such job.
    guessed: list[str] = field(default_factory=list)
    first_guessed: Submission | None = None


def empty_cluster(nodes: Iterable[Node], settings: Settings, known: Objects | None = None) -> Cache:
    """With the learned speeds, volumes and so on that are `known`, and no pods."""
    known = known or Objects()
    cache = build_cache(Objects(related=known.related, speeds=known.speeds), settings, 0)
    for node in sorted(nodes, key=lambda node: node.name):
        cache.put_node(node, 0)
    return cache


def build_scenario(
    nodes: Sequence[Node],
    submissions: Sequence[Submission],
    settings: Settings,
    *,
    known: Objects | None = None,
    bystanders: Iterable[Bystander] = (),
    closed: Collection[str] = (),
    lengths_known: bool = False,
) -> Scenario:
    """The nodes that are `closed` take no jobs, but still give the speed of those that ran there."""
    cache = empty_cluster(nodes, settings, known)
    builder = _Builder(cache, submissions, bystanders, closed, lengths_known)
    lessons = Lessons(cache, submissions)
    starts = [job.ran.start if job.ran else 0 for job in submissions]
    for index in sorted(range(len(starts)), key=starts.__getitem__):
        lessons.teach(submissions[index])
        builder.add(index, submissions[index])
    builder.scenario.jobs.sort(key=lambda job: job.number)
    return builder.scenario


class _Builder:
    """Fills a scenario."""

    def __init__(
        self,
        cache: Cache,
        jobs: Sequence[Submission],
        bystanders: Iterable[Bystander],
        closed: Collection[str],
        lengths_known: bool,
    ) -> None:
        self._cache, self._lengths_known, nodes = cache, lengths_known, cache.fleet.nodes
        is_open = np.array([node.name not in closed and not _is_unwell(node) for node in nodes], np.bool_)
        self._gpus = {
            resource: cache.usage.offered(resource).astype(np.intp) * is_open
            for resource in sorted({job.work.gpu_resource for job in jobs})
        }
        if not (gpus := np.sum([*self._gpus.values()], axis=0)).any():
            raise BadValueError(f"no node that is ready and not cordoned offers {' or '.join(self._gpus)}")
        if len(nodes) * len(jobs) > MOST_PAIRS:
            raise BadValueError(
                f"jobs times nodes is over the limit of {MOST_PAIRS:,}; simulate fewer of either"
            )
        self._guessed = np.zeros(len(nodes), np.bool_)
        if any(job.ran for job in jobs):
            # What is stored was learned from these very jobs, which the replay learns from as they end.
            cache.usage.use_lengths(Lengths())
        names, slowness = [node.name for node in nodes], _slowness(cache.estimator, jobs)
        self.scenario = Scenario(names, gpus, slowness, take_snapshot(cache, 0))
        for key, (start, end, node, resource, count) in enumerate(bystanders):
            if (row := cache.fleet.rows.get(node)) is not None:
                pod = RunningPod(key, row, _ABOVE_ALL, {resource: count}, resource, _NOBODY, start)
                self.scenario.visits.append(Visit(pod, end))

    def add(self, number: int, job: Submission) -> None:
        cache, scenario, pod = self._cache, self.scenario, self._pod(job)
        if isinstance(fits := self._fits(job, pod), str):
            scenario.unplaced[job.name] = fits
            return
        found, real = cache.estimated(pod), run_times(cache, job)
        (reach, times), basis = found.on(fits), found.basis
        if self._supposes(job):
            exact, error = np.where(fits, real.seconds, np.inf), np.full(len(fits), SUPPOSED_ERROR)
            times, basis = times._replace(seconds=exact, uncertainty=error, doubt=None), Rung.LEARNED
        self._note_guesses(job, (real.guessed | (found.estimates.unknown & job.work.ends)) & fits)
        # Its volumes are already in `fits`, and it ran although a file may lack them.
        entry = pending_pod(cache, structs.replace(pod, claims=()), job.arrival)
        # A job list's run times are defined without any sharing of disks.
        times = times if job.ran else times._replace(per_loader=None, loaded=None)
        entry = replace(
            entry,
            # Jobs that arrive together stand in the file's order.
            key=f"{number:09}",
            kind=entry.kind._replace(gpus=pod.gpus * job.pods, basis=basis),
            reach=reach,
            accepted=packed(fits) if job.constraints is None else entry.accepted,
            least=float(times.seconds.min()),
            times=lambda: times,
            planned=entry.planned and not job.obstacle,
            ours=job.obstacle != OTHER_SCHEDULER,
            size=job.pods,
        )
        scenario.jobs.append(Arrival(job.name, entry, real.seconds, number, job.obstacle))

    def _supposes(self, job: Submission) -> bool:
        return self._lengths_known and not job.work.ends and not job.obstacle

    def _pod(self, job: Submission) -> Pod:
        work = structs.replace(job.work, images=(), gang_pods=job.pods)
        if self._supposes(job):
            work = structs.replace(work, duration=(("", 1.0),), series=None, bare=False)
        pod = Pod(
            uid="",
            name=job.name,
            namespace=work.namespace,
            scheduler=self._cache.settings.scheduler,
            priority=job.priority,
            created=job.arrival,
            requests={work.gpu_resource: work.gpus, "pods": 1},
            gpus=work.gpus,
            gpu_resource=work.gpu_resource,
            ask=work.selection and Ask(work.gpu_resource, work.gpus, work.selection),
            claims=job.claims,
            described=work,
            work=None if work.bare else work,
            ends=work.ends,
            lasting=job.obstacle in (Cause.SERVER, Cause.RESTART_POLICY),
            scheduling=Scheduling(constraints=job.constraints or Constraints(), may_preempt=job.may_preempt),
        )
        pod = with_past_runs(pod, None, self._cache.estimator.speeds.series, self._cache.settings)
        return structs.replace(pod, ends=pod.ends and not pod.lasting)

    def _fits(self, job: Submission, pod: Pod) -> Mask | str:
        """The nodes that could run it, or else why there is none. The node that really ran it can."""
        cache, gpus = self._cache, self._gpus[pod.gpu_resource]
        if not (nodes := gpus >= pod.gpus).any():
            if not gpus.any():
                return f"no node offers {pod.gpu_resource}"
            return f"it needs {pod.gpus} GPUs, and no node has more than {gpus.max()}"
        own = cache.fleet.named([job.ran.node, *job.ran.others] if job.ran else [])
        expected = cache.estimated(pod).estimates
        if job.constraints is not None and not (nodes := nodes & (accepting(cache, pod) | own)).any():
            return "its selectors, tolerations or volumes rule out every node"
        largest = float(expected.memory[nodes].max())
        if not (nodes := nodes & (expected.fits | own)).any():
            return "on the largest node, " + misfit_reason(expected.work, largest)
        if (places := (gpus[nodes] // pod.gpus).sum()) < job.pods:
            return f"it is a gang of {job.pods}, and the nodes that suit it hold {places}"
        left = gpus.copy()
        for visit in self.scenario.visits:
            if visit.end == math.inf and visit.pod.start < job.arrival:
                left[visit.pod.row] -= visit.pod.requests.get(pod.gpu_resource, 0)
        if (np.maximum(left[nodes], 0) // pod.gpus).sum() < job.pods:
            return "pods that still run have the GPUs that it needs"
        return nodes

    def _note_guesses(self, job: Submission, rows: Mask) -> None:
        if (rows & ~self._guessed).any():
            self._guessed |= rows
            self.scenario.guessed = [self.scenario.nodes[row] for row in np.flatnonzero(self._guessed)]
            self.scenario.first_guessed = self.scenario.first_guessed or job


def as_if_well(node: Node) -> Node:
    taints = tuple(taint for taint in node.taints if not taint.key.startswith(_UNWELL))
    return structs.replace(node, taints=taints, ready=True)


def _is_unwell(node: Node) -> bool:
    return any(taint.key.startswith(_UNWELL) for taint in node.taints)


def _slowness(estimator: Estimator, submissions: Sequence[Submission]) -> Floats:
    """Seconds a token on one GPU, for the smallest model: the one that most nodes have a speed for."""
    smallest = min((each.work for each in submissions), key=lambda work: work.model_size or np.inf)
    one_token = structs.replace(
        smallest, tokens=1, duration=(), series=None, task="generate", gpus=1, multi_gpu="layer"
    )
    return estimator.estimate(one_token).terms["decode"].seconds
