"""Jobs and nodes, brought together by the extender's own estimator."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from firstdone.cache.cache import Cache
from firstdone.cache.holds import why_left_out, why_unplanned
from firstdone.cache.reach import accepting
from firstdone.cache.repeats import with_past_runs
from firstdone.cluster.contents import Objects, build_cache
from firstdone.estimate.arrays import Floats, Ints, Mask
from firstdone.estimate.estimator import Estimator
from firstdone.estimate.memory import misfit_reason
from firstdone.estimate.totals import Estimates
from firstdone.kube.quantities import BadValueError
from firstdone.scheduler.backlog import Job, Pending
from firstdone.scheduler.reasons import Cause
from firstdone.scheduler.settings import Settings
from firstdone.simulate.run_times import Lessons, run_times
from firstdone.simulate.submission import Bystander, Submission
from firstdone.workload.node import Node
from firstdone.workload.pod import Constraints, Pod, Scheduling
from firstdone.workload.resources import Ask

# Jobs times nodes. Each pair keeps three numbers, so this is about 120 MB.
MOST_PAIRS = 5_000_000
# A cordon, unreadiness or pressure. The rows of a job list tolerate any other taint.
_UNWELL = "node.kubernetes.io/"
# Of a length that is supposed to be known, as of a declared one.
SUPPOSED_ERROR = 0.05


@dataclass(frozen=True, slots=True, eq=False)
class Task:
    """A job of the list, as the planner sees it and as it really runs."""

    name: str
    job: Job
    pending: Pending
    fits: Mask
    # How long it really takes. Only the replay reads this.
    actual: Floats
    # Its place among the submissions.
    index: int = 0
    # Why the plan may not hold it, as a `reason` of `firstdone_unplanned_pods`.
    unplanned: str | None = None
    # False if the extender leaves it to Kubernetes.
    scored: bool = True


class Taken(NamedTuple):
    """GPUs that a bystander has."""

    start: float
    end: float
    row: int
    gpus: int


@dataclass
class Scenario:
    """All that a replay needs, whichever the policy."""

    # A row for each kind of GPU that a node offers.
    nodes: list[str]
    gpus: Ints
    # One ranking of the nodes' GPUs, as node affinity could hold: lower is faster.
    slowness: Floats
    settings: Settings
    # In the job list's order.
    tasks: list[Task] = field(default_factory=list)
    # In the order of their starts.
    taken: list[Taken] = field(default_factory=list)
    # Why each job that fits nowhere does not, by name.
    unplaced: dict[str, str] = field(default_factory=dict)
    # Nodes on which some job's time is a guess, and the first such job.
    guessed: list[str] = field(default_factory=list)
    first_guessed: Submission | None = None
    # By the node's name and the GPUs' resource.
    rows: dict[tuple[str, str], int] = field(default_factory=dict)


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
    builder.scenario.tasks.sort(key=lambda task: task.index)
    return builder.scenario


class _Builder:
    """Fills a scenario. Its rows are those of the fleet that offer GPUs, once for each kind of them."""

    def __init__(
        self,
        cache: Cache,
        jobs: Sequence[Submission],
        bystanders: Iterable[Bystander],
        closed: Collection[str],
        lengths_known: bool,
    ) -> None:
        self._cache, self._lengths_known, nodes = cache, lengths_known, cache.fleet.nodes
        resources = sorted({job.work.gpu_resource for job in jobs})
        offered = np.array([cache.ledger.offered(each)[: len(nodes)] for each in resources], np.intp)
        offered[:, [node.name in closed or _is_unwell(node) for node in nodes]] = 0
        kinds, self._rows = offered.nonzero()
        if not len(kinds):
            raise BadValueError(f"no node that is ready and not cordoned offers {' or '.join(resources)}")
        if len(kinds) * len(jobs) > MOST_PAIRS:
            raise BadValueError(
                f"jobs times nodes is over the limit of {MOST_PAIRS:,}; simulate fewer of either"
            )
        self._resources = np.array(resources)[kinds]
        self._reaches: dict[tuple[int, bytes], int] = {}
        self._guessed = np.zeros(len(kinds), np.bool_)
        self.scenario = Scenario(
            [nodes[row].name for row in self._rows],
            offered[kinds, self._rows],
            _slowness(cache.estimator, jobs)[self._rows],
            cache.settings,
        )
        places = zip(self.scenario.nodes, self._resources.tolist(), strict=True)
        rows = self.scenario.rows = {place: row for row, place in enumerate(places)}
        self.scenario.taken = sorted(
            Taken(each.start, each.end, rows[place], each.gpus)
            for each in bystanders
            if (place := (each.node, each.gpu_resource)) in rows
        )
        for_good = [each for each in self.scenario.taken if each.end == math.inf]
        self._for_good = np.array(for_good).reshape(-1, len(Taken._fields))

    def add(self, index: int, submission: Submission) -> None:
        cache, scenario, rows = self._cache, self.scenario, self._rows
        pod = self._pod(submission)
        expected = cache.estimate(pod.work, 0) if pod.work else None
        if isinstance(fits := self._fits(submission, pod, expected), str):
            scenario.unplaced[submission.name] = fits
            return
        real = run_times(cache, submission)
        actual, guessed = real.seconds[rows], real.guessed[rows]
        seconds: Floats = np.zeros(len(rows))
        uncertainty: Floats = np.full(len(rows), np.inf)
        if self._supposes(submission):
            seconds, uncertainty = actual, np.full(len(rows), SUPPOSED_ERROR)
        elif expected and pod.ends:
            seconds, uncertainty = expected.total[rows], expected.uncertainty[rows]
            guessed = guessed | expected.unknown[rows]
        elif expected:
            seconds = expected.total[rows]
        self._note_guesses(submission, guessed & fits)

        # Its volumes are already in `fits`, and it ran although a file may lack them.
        pod = replace(pod, claims=())
        reason = why_unplanned(cache, pod, pod.created)
        cause = reason and reason.cause.value
        planned = not (submission.obstacle or why_left_out(cache, pod))
        max_wait = 0 if cause == Cause.INFERRED_MODEL else submission.work.max_wait
        # The default moves, so the dispatcher sets it.
        due = submission.arrival + (np.inf if max_wait is None else max_wait)
        job = Job(
            # Jobs that arrive together stand in the file's order.
            key=f"{index:09}",
            priority=submission.priority,
            created=submission.arrival,
            hold_until=due if planned else -np.inf,
            gpus=pod.gpus,
            seconds=np.where(fits, seconds, np.inf),
            uncertainty=uncertainty,
            overdue_from=due if planned else np.inf,
            yields=planned and max_wait is None and cache.settings.max_wait != 0,
            planned=planned,
            ends=pod.ends,
        )
        reach = self._reaches.setdefault((job.gpus, fits.tobytes()), len(self._reaches))
        pending = Pending(job.key, job.priority, job.created, job.hold_until, job.typical, reach)
        unplanned = submission.obstacle or cause
        scenario.tasks.append(
            Task(submission.name, job, pending, fits, actual, index, unplanned, bool(pod.work))
        )

    def _supposes(self, job: Submission) -> bool:
        return self._lengths_known and not job.work.ends and not job.obstacle

    def _pod(self, job: Submission) -> Pod:
        work = replace(job.work, images=())
        if self._supposes(job):
            work = replace(work, duration=(("", 1.0),), series=None, bare=False)
        pod = Pod(
            uid="",
            name=job.name,
            namespace=work.namespace,
            priority=job.priority,
            created=job.arrival,
            gpus=work.gpus,
            gpu_resource=work.gpu_resource,
            ask=work.selection and Ask(work.gpu_resource, work.gpus, work.selection),
            claims=job.claims,
            described=work,
            work=None if work.bare else work,
            ends=work.ends,
            lasting=job.obstacle in (Cause.SERVER, Cause.RESTART_POLICY),
            scheduling=Scheduling(constraints=job.constraints or Constraints()),
        )
        pod = with_past_runs(pod, None, self._cache.estimator.speeds.series, self._cache.settings)
        return replace(pod, ends=pod.ends and not pod.lasting)

    def _fits(self, job: Submission, pod: Pod, expected: Estimates | None) -> Mask | str:
        """The rows that could run it, or else why there is none. The node that really ran it can."""
        rows, gpus = self._rows, np.where(self._resources == pod.gpu_resource, self.scenario.gpus, 0)
        if not (nodes := gpus >= pod.gpus).any():
            if not gpus.any():
                return f"no node offers {pod.gpu_resource}"
            return f"it needs {pod.gpus} GPUs, and no node has more than {gpus.max()}"
        own = rows == self._cache.fleet.rows.get(job.ran.node if job.ran else "")
        if job.constraints is not None:
            nodes &= accepting(self._cache, pod)[rows] | own
            if not nodes.any():
                return "its selectors, tolerations or volumes rule out every node"
        if expected:
            largest = float(expected.memory[rows][nodes].max())
            nodes &= expected.fits[rows] | own
            if not nodes.any():
                return "on the largest node, " + misfit_reason(expected.work, largest)
        start, _, row, taken = self._for_good.T
        left = gpus - np.bincount(row.astype(np.intp), taken * (start < job.arrival), len(rows))
        if not (nodes & (left >= pod.gpus)).any():
            return "pods that still run have the GPUs that it needs"
        return nodes

    def _note_guesses(self, job: Submission, rows: Mask) -> None:
        if (rows & ~self._guessed).any():
            self._guessed |= rows
            self.scenario.guessed = [self.scenario.nodes[row] for row in np.flatnonzero(self._guessed)]
            self.scenario.first_guessed = self.scenario.first_guessed or job


def as_if_well(node: Node) -> Node:
    taints = tuple(taint for taint in node.taints if not taint.key.startswith(_UNWELL))
    return replace(node, taints=taints, ready=True)


def _is_unwell(node: Node) -> bool:
    return any(taint.key.startswith(_UNWELL) for taint in node.taints)


def _slowness(estimator: Estimator, submissions: Sequence[Submission]) -> Floats:
    """Seconds a token on one GPU, for the smallest model: the one that most nodes have a speed for."""
    smallest = min((each.work for each in submissions), key=lambda work: work.model_size or np.inf)
    one_token = replace(
        smallest, tokens=1, duration=(), series=None, task="generate", gpus=1, multi_gpu="layer"
    )
    return estimator.estimate(one_token).terms["decode"].seconds
