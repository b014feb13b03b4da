"""What about a pod keeps it out of the plan, and what limits its wait."""

import math

from firstdone.cache.cache import Cache
from firstdone.cache.occupant import is_server
from firstdone.cache.reach import accepting
from firstdone.kube.keys import PREFIX
from firstdone.scheduler.reasons import Cause, Reason
from firstdone.scheduler.settings import DEADLINE_SHARE
from firstdone.workload.pod import Pod

# A third of the time in which Kueue, by default, wants the pods that it admitted to be ready.
KUEUE_WAIT_S = 600.0
# The labels, or their beginnings, of pods whose makers give up on them after a minute or two of Pending:
# Airflow, JupyterHub, GitLab's runner and Prefect.
_IMPATIENT = ("kubernetes_pod_operator", "hub.jupyter.org/", "job.runner.gitlab.com/", "prefect.io/")

_UNTRACKED = {Cause.POD_AFFINITY: "rules about other pods", Cause.HOST_PORT: "a host port"}
_TOO_FEW = "too few jobs like it have finished to guess its length"


def why_left_out(cache: Cache, pod: Pod) -> Reason | None:
    """Why the plan only counts this pod as demand, so that it never waits and no GPU is kept for it."""
    work, scheduling = cache.work_of(pod), pod.scheduling
    if work is None:
        return Reason(Cause.NO_ANNOTATIONS, f"it has no valid {PREFIX} annotations, and no past runs")
    if scheduling.restarts_by_mistake:
        return Reason(Cause.RESTART_POLICY, "its restartPolicy is Always, so it never ends")
    if is_server(pod):
        return Reason(Cause.SERVER, "it is not expected to end")
    if not work.gpus or work.reuse_server:
        return Reason(Cause.NO_GPU, "it needs no GPU of its own")
    if scheduling.dormant:
        return Reason(Cause.GATED, "it is gated, or being deleted")
    gang = cache.gang_of(pod)
    if gang and gang.size is None:
        return Reason(Cause.GANG, f"it runs with the rest of its {gang.system} gang, whose size is not fixed")
    if work.model_pods > 1 and not gang:
        return Reason(Cause.GANG, "it must run together with the other pods that share its model")
    # Members that each fill a node keep apart anyway, and half a gang costs more than a wait in vain.
    is_apart = gang and _fills_a_node(cache, pod)
    if scheduling.untracked and not is_apart:
        cause = Cause(scheduling.untracked)
        return Reason(cause, f"it has {_UNTRACKED[cause]}, so a busy node might refuse it")
    if not is_apart and cache.is_repelled(pod):
        return Reason(Cause.POD_AFFINITY, "another pod's anti-affinity may apply to it")
    return _why_claims_are_unsure(cache, pod) or cache.storage.why_unmountable(pod)


def _fills_a_node(cache: Cache, pod: Pod) -> bool:
    return bool(2 * pod.gpus > cache.usage.offered(pod.gpu_resource)[accepting(cache, pod)].max(initial=0))


def why_untimed(cache: Cache, pod: Pod) -> Reason | None:
    """Why its own words give no time to wait on. The jobs like it may still give one."""
    if (work := pod.work) is None:
        lack = f"its {PREFIX} annotations are not valid, and " * bool(pod.scheduling.error)
        return Reason(Cause.NO_ANNOTATIONS, lack + _TOO_FEW)
    if pod.ends:
        is_unsized = work.tokens is not None and not work.duration and work.model_size is None
        is_doubted = is_unsized and "model" in work.inferred and not work.trains
        return Reason(Cause.INFERRED_MODEL, "its model was only inferred") if is_doubted else None
    series = cache.estimator.speeds.series.of(work)
    # Any Job has a series by its name, and most are never run again.
    if series and (len(series.runs) > 1 or work.stated("series")):
        lack = "has run only once" if len(series.runs) == 1 else "has run times that differ too much"
        return Reason(Cause.SERIES, f"its series {lack}")
    if not work.annotated:
        return Reason(Cause.NO_ANNOTATIONS, _TOO_FEW)
    return Reason(Cause.NO_TOKENS, f"it has no {PREFIX}tokens or duration, and {_TOO_FEW}")


def is_scored(cache: Cache, pod: Pod) -> bool:
    """Scores outweigh the scheduler's own. A server keeps its node for good, so gets them only if it asks."""
    return cache.is_a_job(pod) or bool(pod.work and pod.work.annotated and not pod.scheduling.spreads)


def due(cache: Cache, pod: Pod) -> float:
    """When any more waiting could cost it a deadline, its next run, or its place with whatever made it."""
    if pod.work and pod.work.max_wait is not None:
        return math.inf
    if any(label.startswith(_IMPATIENT) for label in pod.scheduling.labels):
        return -math.inf
    job, limits = cache.job_of(pod), [math.inf]
    admitted = pod.scheduling.admitted or pod.created
    if pod.scheduling.kueue:
        limits.append(admitted + KUEUE_WAIT_S)
    if pod.ends_by:
        limits.append(admitted + (pod.ends_by - admitted) * DEADLINE_SHARE)
    if job and job.deadline:
        limits.append((job.start or pod.created) + job.deadline * DEADLINE_SHARE)
    if job and job.cron_job and cache.settings.max_wait is None:
        limits.append(
            pod.created + cache.periods.get((pod.namespace, job.cron_job), math.inf) * DEADLINE_SHARE
        )
    return min(limits)


def _why_claims_are_unsure(cache: Cache, pod: Pod) -> Reason | None:
    if pod.ask is None:
        return None
    if (pod.ask.selection or not pod.ask.settled) and (trouble := cache.devices.trouble()):
        return Reason(Cause.RIGHTS, f"it has a resource claim, and {trouble}")
    if pod.ask.caveat:
        return Reason(Cause.RESOURCE_CLAIM, pod.ask.caveat)
    if cache.claimants.shares_a_claim(pod):
        return Reason(Cause.RESOURCE_CLAIM, "it shares its claim with another pending pod")
    return None
