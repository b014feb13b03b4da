"""Whether users' GPU jobs get the planner's gain, or only the best free node."""

from collections.abc import Iterator

from firstdone.cache.pending import why_unplanned
from firstdone.controller.past import as_it_asked
from firstdone.doctor.evidence import Evidence
from firstdone.doctor.findings import CannotCheckError, Finding, warning
from firstdone.doctor.manifests import recent_pods
from firstdone.kube import keys
from firstdone.scheduler.reasons import Cause
from firstdone.workload.pod import has_finished

_AS_IT_IS = "Nothing, if that is needed: such a pod goes to the best free node, and never waits for a better."
# The causes that are left out are what the user asked for, or another check's.
_ADVICE = {
    Cause.NO_TOKENS: f"Add {keys.PREFIX}tokens or {keys.PREFIX}duration to the pod's template.",
    Cause.SERIES: f"Let it run again, or add {keys.PREFIX}duration to the pod's template.",
    Cause.RESTART_POLICY: "Set `restartPolicy: Never` in the pod's spec.",
    Cause.GANG: _AS_IT_IS,
    Cause.POD_AFFINITY: _AS_IT_IS,
    Cause.HOST_PORT: _AS_IT_IS,
    Cause.RESOURCE_CLAIM: _AS_IT_IS,
    Cause.VOLUME: "`kubectl describe pvc` says what the claim is waiting for.",
    Cause.PREEMPTION: "If they need not evict others, give their PriorityClass `preemptionPolicy: Never`.",
    Cause.INFERRED_MODEL: f"Add {keys.PREFIX}model-size to the pod's template.",
}
# These depend on the cluster as it is now, which says nothing of a pod that has ended.
_PASSING = (Cause.VOLUME, Cause.PREEMPTION)
# No fault in a job with no annotations, whose length is learned in time.
_OF_LENGTH = (Cause.NO_TOKENS, Cause.SERIES, Cause.INFERRED_MODEL)


def jobs_are_planned(evidence: Evidence) -> Iterator[Finding]:
    ours = evidence.scheduler_name
    sources = [pod for pod in recent_pods(evidence) if pod.spec.scheduler_name == ours]
    if not sources:
        return
    cache, unreadable = evidence.cache, None
    for source in sources:
        pod = as_it_asked(cache, source, evidence.now)
        if not pod.gpus or not (reason := why_unplanned(cache, pod, evidence.now)):
            continue
        if reason.cause in _OF_LENGTH and not (pod.work and pod.work.annotated):
            continue
        if reason.cause is Cause.RIGHTS:
            unreadable = cache.storage.trouble() or cache.devices.trouble()
        elif reason.cause in _ADVICE and not (has_finished(source) and reason.cause in _PASSING):
            cause = f"A GPU pod is not planned: {reason.text}."
            yield warning(cause, _ADVICE[reason.cause], f"{pod.namespace}/{pod.name}")
    if unreadable:
        raise CannotCheckError(unreadable)
