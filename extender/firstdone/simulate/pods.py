"""Jobs for a replay from pods that have run: those of a cluster or a file, and those of the history."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from firstdone.cache.cache import Cache
from firstdone.cluster.contents import Objects, record_on
from firstdone.controller.past import as_it_asked, recall, with_record
from firstdone.formats.history import Fate, FinishedPod, PodHistory
from firstdone.formats.versions import recast
from firstdone.kube.objects import PodObject
from firstdone.kube.priorities import PriorityClasses
from firstdone.kube.units import counted
from firstdone.simulate.submission import OTHER_SCHEDULER, Bystander, RealRun, Submission
from firstdone.workload.pod import has_finished
from firstdone.workload.scheduling import Constraints
from firstdone.workload.workload import Workload

MOST_REFUSALS = 5


@dataclass
class Gathered:
    """The pods that have had GPUs, in the order of their arrival, and a count of the rest."""

    pods: list[FinishedPod] = field(default_factory=list)
    pending: int = 0
    # Finished, with no time for their end.
    untimed: int = 0
    # With a claim whose volume is not known, and so might tie it to its node.
    loose: int = 0
    # None of them was sent to firstdone, so all are taken as if they had been.
    supposed: bool = False
    # Why annotations were refused.
    refusals: list[str] = field(default_factory=list)

    def warnings(self) -> Iterator[str]:
        for refusal in self.refusals[:MOST_REFUSALS]:
            yield f"{refusal}. It counts as having no annotations"
        if more := self.refusals[MOST_REFUSALS:]:
            yield f"annotations are refused on {counted(len(more), 'more pod')}"
        if self.untimed:
            yield f"left out: {counted(self.untimed, 'finished pod')} with no time for any container's end"
        if self.loose:
            yield (
                f"the volumes of {counted(self.loose, 'pod')} are not known, so any node is taken to mount "
                "them; if they are local, the gain is too high. `kubectl get pvc,pv -A -o json` lists them"
            )


class FinishedJob(NamedTuple):
    """A pod on its own, or the members of a gang that ran together."""

    members: list[FinishedPod]

    @property
    def whole(self) -> FinishedPod:
        """As one pod, on its first member's node. It has its GPUs once all its members have."""
        first, pods = self.members[0], self.members
        if first.gang is None or len(pods) == 1:
            return first
        return replace(
            first,
            name=first.gang.name,
            created=min(pod.created for pod in pods),
            bound=max(pod.bound for pod in pods),
            started=max(pod.started for pod in pods),
            ended=max(pod.ended for pod in pods),
            mode=next(filter(None, (pod.mode for pod in pods)), None),
            outcome=next((pod.outcome for pod in pods if pod.outcome is not Fate.SUCCEEDED), Fate.SUCCEEDED),
        )


def as_jobs(pods: Iterable[FinishedPod]) -> list[FinishedJob]:
    """In the order given. A member that came after one of the others had ended is of another attempt."""
    jobs: list[FinishedJob] = []
    attempts: dict[str, FinishedJob] = {}
    for pod in pods:
        job = attempts.get(pod.gang.mark) if pod.gang else None
        if job and all(pod.bound < each.ended and each.bound < pod.ended for each in job.members):
            job.members.append(pod)
            continue
        jobs.append(FinishedJob([pod]))
        if pod.gang:
            attempts[pod.gang.mark] = jobs[-1]
    return jobs


def gather(cache: Cache, objects: Objects, history: PodHistory, now: float) -> Gathered:
    """`cache` has the nodes, and what else bears on the pods. The history saw each pod end, so it wins."""
    scheduler, classes = cache.settings.scheduler, PriorityClasses(objects.priority_classes, objects.pods)
    is_installed = any(pod.ours for pod in history.pods) or any(
        pod.spec.scheduler_name == scheduler or record_on(pod) for pod in objects.pods
    )
    found = Gathered(supposed=not is_installed)
    by_mark = {pod.mark: pod if is_installed else replace(pod, ours=True) for pod in history.pods}
    for source in map(classes.admit, objects.pods):
        source = source if is_installed else _sent_to(scheduler, source)
        if not (pod := as_it_asked(cache, source, now)).gpus:
            continue
        if pod.scheduling.error:
            found.refusals.append(f"pod {pod.namespace}/{pod.name}: {pod.scheduling.error}")
        if not source.spec.node_name:
            found.pending += not has_finished(source)
        elif (past := recall(cache, source, pod, now)) is None:
            found.untimed += 1
        else:
            found.loose += is_job(past) and cache.storage.why_unmountable(pod) is not None
            if past.mark not in by_mark or found.supposed:
                by_mark[past.mark] = with_record(past, record_on(source))
    found.pods = sorted(by_mark.values(), key=lambda pod: (pod.created, pod.bound))
    return found


def is_job(pod: FinishedPod) -> bool:
    """It has a length of its own. A server that was stopped has none."""
    return pod.outcome is not Fate.RUNNING and not (pod.lasting and pod.outcome is Fate.INTERRUPTED)


def as_replayed(pods: Iterable[FinishedPod]) -> list[FinishedJob]:
    """A gang that the extender would not have started whole is replayed pod by pod."""
    jobs: list[FinishedJob] = []
    for job in as_jobs(pods):
        needs = {(pod.gpus, pod.gpu_resource, pod.priority, pod.constraints) for pod in job.members}
        is_whole = len(needs) == 1 and all(pod.gang and pod.gang.size for pod in job.members)
        jobs += [job] if is_whole else [FinishedJob([pod]) for pod in job.members]
    return jobs


def submissions(jobs: Sequence[FinishedJob], origin: float) -> list[Submission]:
    """Times count from `origin`. Names carry their namespace if there are several."""
    is_mixed = len({job.members[0].namespace for job in jobs}) > 1
    return [_submission(job, is_mixed, origin) for job in jobs]


def bystanders(pods: Iterable[FinishedPod], origin: float) -> list[Bystander]:
    return [
        Bystander(
            pod.bound - origin,
            math.inf if pod.outcome is Fate.RUNNING else pod.ended - origin,
            pod.node,
            pod.gpu_resource,
            pod.gpus,
        )
        for pod in pods
    ]


def _submission(job: FinishedJob, is_mixed: bool, origin: float) -> Submission:
    pod, others = job.whole, tuple(each.node for each in job.members[1:])
    work = recast(pod.work, Workload) if pod.work and pod.ours else Workload(annotated=False, bare=True)
    succeeded = pod.outcome is Fate.SUCCEEDED
    fixed = (pod.started if succeeded else pod.ended) - pod.bound
    return Submission(
        name=f"{pod.namespace}/{pod.name}" if is_mixed else pod.name,
        arrival=pod.created - origin,
        work=replace(work, namespace=pod.namespace, gpus=pod.gpus, gpu_resource=pod.gpu_resource),
        ran=RealRun(pod.node, pod.bound - origin, pod.ended - origin, fixed, succeeded, others),
        pods=len(job.members),
        priority=pod.priority,
        may_preempt=pod.may_preempt,
        constraints=recast(pod.constraints, Constraints),
        claims=pod.claims,
        obstacle=pod.obstacle if pod.ours else OTHER_SCHEDULER,
    )


def _sent_to(scheduler: str, source: PodObject) -> PodObject:
    return replace(source, spec=replace(source.spec, scheduler_name=scheduler))
