"""Whether users' pods reach firstdone, carry annotations that it can read, and are planned."""

import difflib
import math
from collections.abc import Iterator
from contextlib import suppress

from firstdone.cache.pending import why_unplanned
from firstdone.cluster.kinds import Kind
from firstdone.controller.past import as_it_asked
from firstdone.doctor.components import own_pods
from firstdone.doctor.evidence import Controller, Evidence, Object
from firstdone.doctor.findings import CannotCheckError, Finding, problem, warning
from firstdone.kube import keys
from firstdone.kube.objects import Meta, PodObject
from firstdone.scheduler.reasons import Cause
from firstdone.server.webhook import has_opted_out
from firstdone.workload.annotations import pod_values
from firstdone.workload.pod import as_pending, has_finished, read_pod

# A scheduler tries a pod, and the extender records a binding, within seconds. A handover takes 15 more.
SETTLE_S = 60
# What ended this long ago is past fixing. What ended since may be why the user is asking.
RECENT_S = 3600
# Half of the time for which Kubernetes keeps an Event by default.
EVENT_S = 1800

_CONTROLLERS = {
    "Job": "batch",
    "CronJob": "batch",
    "Deployment": "apps",
    "StatefulSet": "apps",
    "DaemonSet": "apps",
}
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


def annotations_are_on_pod_templates(evidence: Evidence) -> Iterator[Finding]:
    refusal = None
    for kind, group in _CONTROLLERS.items():
        plural = f"{kind.lower()}s"
        try:
            controllers = evidence.all(kind, Kind(plural, f"/apis/{group}/v1/{plural}", Controller))
        except CannotCheckError as error:
            refusal = error
            continue
        for controller in controllers:
            ended = controller.status.completion_time
            if ended and evidence.now - ended.timestamp() > RECENT_S:
                continue
            # A CronJob's Jobs repeat its mistake, and it is the one to fix.
            if not any(owner.kind == "CronJob" for owner in controller.metadata.owner_references or ()):
                yield from _misplaced(kind, controller)
    if refusal:
        raise refusal


def _misplaced(kind: str, controller: Controller) -> Iterator[Finding]:
    job = controller.spec.job_template
    outer = _values(controller.metadata).keys() | (_values(job.metadata).keys() if job else set())
    # A key that is on the template as well, as Helm's common annotations are, does no harm.
    if lost := outer - _values((job or controller).spec.template.metadata).keys():
        yield problem(
            f"Annotations on the {kind} itself never reach its pods: "
            f"{', '.join(keys.PREFIX + key for key in sorted(lost))}.",
            f"Move them to {'spec.jobTemplate.' if job else ''}spec.template.metadata.annotations.",
            _name(controller.metadata),
        )


def pod_annotations_are_valid(evidence: Evidence) -> Iterator[Finding]:
    for pod in recent_pods(evidence):
        if not any(pod_values(pod.metadata.annotations or {})):
            continue
        # Complaints are kept only for a pod that is not bound yet.
        scheduling = read_pod(as_pending(pod), now=evidence.now).scheduling
        fix = "Correct it in the pod's template."
        if scheduling.error:
            yield problem(
                scheduling.error,
                f"{fix} Until then all the pod's annotations are ignored.",
                _name(pod.metadata),
            )
        for complaint in scheduling.warnings:
            yield problem(complaint, fix, _name(pod.metadata))


def annotated_pods_name_the_scheduler(evidence: Evidence) -> Iterator[Finding]:
    ours = evidence.scheduler_name
    for pod in recent_pods(evidence):
        # A server's `serves` is read whichever scheduler placed it.
        is_annotated = _values(pod.metadata).keys() - {"serves", "progress"}
        if pod.spec.scheduler_name != ours and is_annotated and not has_opted_out(pod):
            yield problem(
                f"Annotated pods go to {pod.spec.scheduler_name}, which does not ask firstdone.",
                f"Set `schedulerName: {ours}` in the pod's spec"
                + (f", or label its namespace {keys.SCHEDULE}=true." if ours == keys.SCHEDULER_NAME else "."),
                _name(pod.metadata),
            )


def pending_pods_are_tried(evidence: Evidence) -> Iterator[Finding]:
    """A pod that a scheduler has tried has a PodScheduled condition, even while it is held or gated."""
    ours = evidence.scheduler_name
    for pod in evidence.pods:
        name, created = pod.spec.scheduler_name, pod.metadata.creation_timestamp
        tried = pod.spec.node_name or any(each.type == "PodScheduled" for each in pod.status.conditions)
        if tried or has_finished(pod) or not created or evidence.now - created.timestamp() < SETTLE_S:
            continue
        if name == ours:
            fix = "Get the scheduler running: see the checks above, and its log."
        elif _values(pod.metadata) or difflib.get_close_matches(name.lower(), [keys.SCHEDULER_NAME]):
            fix = f"Make them again with `schedulerName: {ours}`."
        else:
            continue
        yield problem(
            f"Pods wait for a scheduler named {name}, and none has tried them.", fix, _name(pod.metadata)
        )


def extender_is_called(evidence: Evidence) -> Iterator[Finding]:
    """Judged on the pods since the last one that got an estimate, so that a fixed fault is not reported."""
    told, since = _estimated_events(evidence)
    ours = (pod for pod in evidence.pods if pod.spec.scheduler_name == evidence.scheduler_name)
    last, lacking = 0.0, []
    for pod in ours:
        if keys.ESTIMATE in (pod.metadata.annotations or {}) or pod.metadata.uid in told:
            last = max(last, _bound_at(pod))
        elif _bound_at(pod) < evidence.now - SETTLE_S:
            lacking.append(pod)

    def is_owed_one(pod: PodObject) -> bool:
        if _values(pod.metadata):
            return bool(read_pod(pod, now=evidence.now).work)
        return _bound_at(pod) >= since and evidence.cache.is_a_job(
            as_it_asked(evidence.cache, pod, evidence.now)
        )

    if missed := [_name(pod.metadata) for pod in lacking if _bound_at(pod) > last and is_owed_one(pod)]:
        yield problem(
            "The latest jobs were bound with no estimate, so the scheduler is placing them without the "
            "extender. It ignores an extender that fails, and says nothing.",
            "Check that the scheduler's configuration names the extender, and that the leader's extender is "
            "ready and may patch pods. This clears when a new pod gets an estimate.",
            *missed,
        )
    elif not last:
        raise CannotCheckError(f"it needs a job that was bound over {SETTLE_S} s ago")


def _estimated_events(evidence: Evidence) -> tuple[set[str], float]:
    """The uids of their pods, and since when every job has had one. One of unknown length gets no more."""
    with suppress(CannotCheckError):
        if "shadow" not in evidence.flags("--mode"):
            events = evidence.get("/api/v1/events?fieldSelector=reason=Estimated", Object) or {}
            # Before these, it may have been in shadow mode.
            made = (pod.metadata.creation_timestamp for pod in own_pods(evidence, evidence.home, "scheduler"))
            since = max([evidence.now - EVENT_S, *(each.timestamp() for each in made if each)])
            return {event["involvedObject"].get("uid") for event in events.get("items", ())}, since
    return set(), math.inf


def recent_pods(evidence: Evidence) -> Iterator[PodObject]:
    for pod in evidence.pods:
        changes = [each.last_transition_time for each in pod.status.conditions]
        ages = [
            evidence.now - each.timestamp() for each in (pod.metadata.creation_timestamp, *changes) if each
        ]
        if not has_finished(pod) or min(ages, default=0) < RECENT_S:
            yield pod


def _bound_at(pod: PodObject) -> float:
    for each in pod.status.conditions:
        if (each.type, each.status) == ("PodScheduled", "True") and each.last_transition_time:
            return each.last_transition_time.timestamp()
    return 0


def _values(metadata: Meta) -> dict[str, str]:
    return pod_values(metadata.annotations or {})[0]


def _name(metadata: Meta) -> str:
    return f"{metadata.namespace}/{metadata.name}"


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
