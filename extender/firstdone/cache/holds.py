"""Whether it is safe to keep a pod from a free node, and until when. In uncertainty, it is not."""

import math
from typing import NamedTuple

from firstdone.cache.cache import Cache
from firstdone.cache.preemption import has_victim, would_make_a_victim
from firstdone.kube.keys import PREFIX
from firstdone.scheduler.reasons import Cause, Reason
from firstdone.workload.gangs import Gang
from firstdone.workload.pod import Pod

# With no `max-wait` of its own, a pod is held for at most this share of its deadline, and under `auto`
# of its CronJob's period.
DEADLINE_SHARE = 0.1

_UNTRACKED = {Cause.POD_AFFINITY: "rules about other pods", Cause.HOST_PORT: "a host port"}


class MaxWait(NamedTuple):
    """When a pod's hold must end."""

    # -inf for a pod that may not be held at all, which no difference between clocks can change.
    ends: float
    # It is only the default: neither the pod's own, nor set by a deadline or a period.
    is_default: bool


class Terms(NamedTuple):
    """How the plan treats a pending pod. `Job` says what each field means."""

    planned: bool
    hold_until: float = -math.inf
    overdue_from: float = math.inf
    yields: bool = False

    def may_be_refused(self, now: float) -> bool:
        return now < self.hold_until or self.yields


def terms(cache: Cache, pod: Pod) -> Terms:
    if why_left_out(cache, pod):
        return Terms(planned=False)
    ends, is_default = max_wait(cache, pod)
    if _why_unsafe(cache, pod):
        return Terms(planned=True, overdue_from=ends)
    return Terms(planned=True, hold_until=ends, overdue_from=ends, yields=is_default)


def why_unplanned(cache: Cache, pod: Pod, now: float) -> Reason | None:
    """None if the plan orders this pod and may hold it."""
    if reason := why_left_out(cache, pod) or _why_unsafe(cache, pod):
        return reason
    if now >= (ends := max_wait(cache, pod).ends):
        return Reason(Cause.MAX_WAIT, "its max-wait is " + ("0s" if ends == -math.inf else "over"))
    return None


def why_left_out(cache: Cache, pod: Pod) -> Reason | None:
    """Why the plan only counts this pod as demand, so that it never waits and no GPU is kept for it."""
    work, scheduling = pod.work, pod.scheduling
    if work is None:
        return Reason(Cause.NO_ANNOTATIONS, f"it has no valid {PREFIX} annotations, and no past runs")
    if scheduling.restarts_by_mistake:
        return Reason(Cause.RESTART_POLICY, "its restartPolicy is Always, so it never ends")
    if pod.lasting or work.serves:
        return Reason(Cause.SERVER, "it is not expected to end")
    if not pod.ends:
        if series := cache.estimator.speeds.series.of(work):
            lack = "has run only once" if len(series.runs) == 1 else "has run times that differ too much"
            return Reason(Cause.SERIES, f"its series {lack}")
        return Reason(Cause.NO_TOKENS, f"it has no {PREFIX}tokens or duration, and no past runs")
    if not work.gpus or work.reuse_server:
        return Reason(Cause.NO_GPU, "it needs no GPU of its own")
    if scheduling.dormant:
        return Reason(Cause.GATED, "it is gated, or being deleted")
    if work.model_pods > 1:
        return Reason(Cause.GANG, "it must run together with the other pods that share its model")
    for gang in scheduling.gangs:
        if _size(cache, pod, gang) != 1:
            return Reason(Cause.GANG, f"it must run together with the rest of its {gang.system} gang")
    if scheduling.untracked:
        cause = Cause(scheduling.untracked)
        return Reason(cause, f"it has {_UNTRACKED[cause]}, so a busy node might refuse it")
    if cache.is_repelled(pod):
        return Reason(Cause.POD_AFFINITY, "another pod's anti-affinity may apply to it")
    return _why_claims_are_unsure(cache, pod) or cache.storage.why_unmountable(pod)


def max_wait(cache: Cache, pod: Pod) -> MaxWait:
    default = pod.created + cache.settings.default_max_wait(cache.scale)
    if pod.work and pod.work.max_wait is not None:
        ends, default = pod.created + pod.work.max_wait, math.nan
    else:
        ends = min(default, pod.created + (pod.deadline or math.inf) * DEADLINE_SHARE)
        if (job := cache.job_of(pod)) and job.deadline:
            ends = min(ends, (job.start or pod.created) + job.deadline * DEADLINE_SHARE)
        if job and job.cron_job and cache.settings.max_wait is None:
            period = cache.periods.get((pod.namespace, job.cron_job), math.inf)
            ends = min(ends, pod.created + period * DEADLINE_SHARE)
    return MaxWait(ends, ends == default) if ends > pod.created else MaxWait(-math.inf, False)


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


def _why_unsafe(cache: Cache, pod: Pod) -> Reason | None:
    """Why a pod that has its place in the plan takes the best free node all the same."""
    if pod.scheduling.nominated or (pod.scheduling.may_preempt and has_victim(cache, pod)):
        return Reason(Cause.PREEMPTION, "holding it could evict a pod of lower priority")
    if pod.scheduling.may_preempt and would_make_a_victim(cache, pod):
        return Reason(
            Cause.PREEMPTION, "a pending pod of lower priority could take the GPU that it turned down"
        )
    work = pod.work
    is_timed_by_tokens = work and work.tokens is not None and not work.duration
    if work and is_timed_by_tokens and "model" in work.inferred and work.model_size is None:
        return Reason(Cause.INFERRED_MODEL, "its model was only inferred")
    return None


def _size(cache: Cache, pod: Pod, gang: Gang) -> int | None:
    if gang.is_job:
        return job.width if (job := cache.job_of(pod)) else None
    return cache.group_sizes.get(gang.system, {}).get((pod.namespace, gang.group or ""))
