"""What is worth remembering of a pod that has had GPUs. The history, `report` and `simulate` share it."""

import math
from functools import partial

from msgspec.structs import replace

from firstdone.cache.cache import Cache
from firstdone.cache.limits import due, why_left_out
from firstdone.cache.occupant import Occupant
from firstdone.cache.repeats import series_work
from firstdone.estimate.formula import FORMULA
from firstdone.estimate.seconds import Source
from firstdone.formats.history import Fate, FinishedPod, StoredGang
from firstdone.formats.record import Record
from firstdone.formats.speeds import pod_mark
from firstdone.formats.versions import recast
from firstdone.formats.work import StoredConstraints, StoredWork
from firstdone.kube.objects import PodObject
from firstdone.workload.pod import Pod, as_pending, has_finished, pod_uid, read_pod
from firstdone.workload.termination import Result, read_ending
from firstdone.workload.workload import Workload

# Its creation, binding, start and end.
_Moments = tuple[float, float, float, float]


def as_it_asked(cache: Cache, source: PodObject, now: float) -> Pod:
    """With what mattered before its binding. One that the cache has is not parsed again."""
    read = partial(read_pod, now=now, scheduler=cache.settings.scheduler)
    pod = cache.informed(read(source, previous=cache.pod(pod_uid(source))))
    return replace(pod, scheduling=read(as_pending(source), previous=pod).scheduling) if pod.gpus else pod


def recall(cache: Cache, source: PodObject, pod: Pod, now: float) -> FinishedPod | None:
    """`pod` is `as_it_asked`. None if it had no GPUs, or if there is no telling when it ended."""
    if not pod.gpus or not source.spec.node_name:
        return None
    if (moments := moments_of(source, pod, cache.occupants.get(pod.uid), now)) is None:
        return None
    return replace(
        _past(cache, pod, source.spec.node_name, moments, _outcome(source)),
        constraints=recast(pod.scheduling.constraints, StoredConstraints),
        may_preempt=pod.scheduling.may_preempt,
        obstacle=_obstacle(cache, pod),
    )


def recall_deleted(cache: Cache, occupant: Occupant, now: float) -> FinishedPod:
    """Of a pod that went without ever being seen to end, the selectors are not known."""
    moments = moments_of(None, occupant.pod, occupant, now)
    assert moments
    return _past(cache, occupant.pod, occupant.node, moments, Fate.INTERRUPTED)


def with_record(pod: FinishedPod, record: Record | None) -> FinishedPod:
    if record is None or record.node != pod.node or record.terms.keys() - FORMULA.keys():
        return pod
    pull = record.terms["pull"].seconds if "pull" in record.terms else 0.0
    # `cpu-only` is stored where a GPU was ranked by its node's CPU.
    is_trusted = all(term.source not in ("cpu-only", Source.GUESSED.word) for term in record.terms.values())
    is_timed = "run" in record.terms or bool(pod.work and (pod.work.tokens is not None or pod.work.duration))
    return replace(
        pod,
        ours=True,
        mode=record.mode,
        estimated_s=round(max(record.total_s - pull, 0), 1) if is_trusted and is_timed else None,
        held_s=round(min(record.held_s, pod.bound - pod.created + 1), 1),
        unplanned=record.unplanned,
    )


def moments_of(source: PodObject | None, pod: Pod, seen: Occupant | None, now: float) -> _Moments | None:
    """There is no `source` for a pod that went without being seen to end."""
    if source is None:
        return (pod.created, seen.since, seen.start, now) if seen else None
    runs = [each.state.terminated or each.state.running for each in source.status.container_statuses]
    # A container that never started has the time zero.
    starts = [time for run in runs if run and run.started_at and (time := run.started_at.timestamp()) > 0]
    ends = [time for run in runs if run and run.finished_at and (time := run.finished_at.timestamp()) > 0]
    if has_finished(source) and not ends and not seen:
        return None
    bound = pod.bound or min(starts, default=seen.since if seen else pod.created)
    created = pod.created if source.metadata.creation_timestamp else bound
    # A node's clock may differ from the API server's. That moves a run, and must not change its length.
    taken_up = min([source.status.start_time.timestamp() if source.status.start_time else bound, *starts])
    shift = max(bound, created) - taken_up
    ended = max(ends) + shift if ends and has_finished(source) else now
    return created, bound, min(starts, default=taken_up) + shift, ended


def _past(cache: Cache, pod: Pod, node: str, moments: _Moments, outcome: Fate) -> FinishedPod:
    work = series_work(pod, cache.cron_job_of(pod), cache.settings)
    if work and work.max_wait is None and (limit := due(cache, pod)) < math.inf:
        work = replace(work, max_wait=max(limit - pod.created, 0.0))
    created, bound, started, ended = (max(math.floor(max(moments[: n + 1])), 0) for n in range(4))
    gang = cache.gang_of(pod)
    return FinishedPod(
        mark=pod_mark(pod.uid),
        namespace=pod.namespace,
        name=pod.name,
        node=node,
        gpus=pod.gpus,
        gpu_resource=pod.gpu_resource,
        priority=pod.priority,
        gang=StoredGang(mark=pod_mark(gang.key), name=gang.name, size=gang.size) if gang else None,
        created=created,
        bound=bound,
        started=started,
        ended=ended,
        outcome=outcome,
        ours=pod.scheduler == cache.settings.scheduler,
        lasting=pod.lasting or bool(work and work.serves),
        work=recast(work, StoredWork) if work else None,
        claims=pod.claims,
    )


def _outcome(source: PodObject) -> Fate:
    if not has_finished(source):
        return Fate.RUNNING
    if read_ending(source) is Result.INTERRUPTED:
        return Fate.INTERRUPTED
    return Fate.SUCCEEDED if source.status.phase == "Succeeded" else Fate.FAILED


def _obstacle(cache: Cache, pod: Pod) -> str | None:
    """It ran, so no gate or volume kept it out, whatever has become of those since."""
    work = pod.described or Workload(gpus=pod.gpus)
    timed = replace(pod, work=work, ends=True, claims=(), scheduling=replace(pod.scheduling, dormant=False))
    return reason.cause.value if (reason := why_left_out(cache, timed)) else None
