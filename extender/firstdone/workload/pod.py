"""A pod, parsed once, and small enough to keep for every pod of a large cluster."""

import re
import sys

import msgspec

from firstdone.kube import keys
from firstdone.kube.objects import Container, LabelSelector, PodObject
from firstdone.kube.quantities import BadValueError
from firstdone.workload.annotations import pod_values
from firstdone.workload.commandline.programs import command_line
from firstdone.workload.containers import Stall, Suspicion, has_gpus, read_run, seconds
from firstdone.workload.description import describe_work
from firstdone.workload.gangs import GangMark, job_name, read_mark
from firstdone.workload.progress import epochs_given, parse_progress
from firstdone.workload.resources import Ask, gpus_in, pod_requests
from firstdone.workload.scheduling import KUEUE, Scheduling, is_kueues, kueue_limit, read_scheduling
from firstdone.workload.storage import claim_name
from firstdone.workload.workload import Workload

RESTARTS_FOR_EVER = (
    f"the pod has {keys.PREFIX}tokens or duration, but its restartPolicy is Always (a bare Pod's "
    "default), so it never gives its GPU back and is not planned; set restartPolicy: Never"
)
_USUAL_GPUS = (keys.GPU_RESOURCE, "amd.com/gpu")
# Their pods are meant to run for ever.
_LASTING_OWNERS = (
    "ReplicaSet",
    "StatefulSet",
    "DaemonSet",
    "ReplicationController",
    "Deployment",
    "RayCluster",
)
_BOUND = Scheduling()
# A shell that is kept open, a notebook or a server, which runs until it is deleted.
_ENDLESS = re.compile(
    r"(\S*sh -\w*c )?\s*(exec )?(\S*/)?(sleep inf|tail -f /dev/null|jupyter[ -](lab|notebook)|jupyterhub-"
    r"|(vllm|ollama) serve|python\S* -m \S*\.(api|launch)_server|tritonserver|text-generation-launcher)"
)


class Pod(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A pod of any scheduler that has not ended, as far as firstdone cares."""

    uid: str
    name: str
    namespace: str = "default"
    scheduler: str = keys.SCHEDULER_NAME
    node: str = ""
    priority: int = 0
    created: float = 0.0
    requests: dict[str, float] = {}
    gpus: int = 0
    gpu_resource: str = keys.GPU_RESOURCE
    # The cache works this out from `source`, which is kept only while the answer may change.
    ask: Ask | None = None
    source: PodObject | None = None
    # Those of its volumes.
    claims: tuple[str, ...] = ()
    # Its own `activeDeadlineSeconds`, and the Job that owns it.
    deadline: float | None = None
    job: str | None = None
    # When Kueue ends it, at the latest. A plain Job's label is in that Job's limits instead.
    ends_by: float | None = None
    gang: GangMark | None = None
    # As the pod alone describes it. The cache adds what past runs say, and sets `work` and `ends` anew.
    described: Workload | None = None
    # None for a pod that firstdone leaves alone.
    work: Workload | None = None
    # It is expected to finish, and it is known when.
    ends: bool = False
    # It is run again whenever it exits, or never exits.
    lasting: bool = False
    ready: bool = False
    bound: float | None = None
    # Of the current try of the container with its GPUs.
    started: float | None = None
    # Ask `stall_of`, which weighs both.
    stall: Stall | None = None
    suspicion: Suspicion | None = None
    # The container with its GPUs, and the steps done and in all by its annotation. Only once it is bound.
    container: str = ""
    progress: tuple[float, float] | None = None
    # By its command line.
    epochs: float = 1.0
    # When its grace period ends, if it is being deleted.
    deleted_by: float | None = None
    # Pods with these labels may not run beside it.
    repels: tuple[LabelSelector, ...] = ()
    scheduling: Scheduling = _BOUND
    # Of its annotations and GPUs, so that a change of status does not parse them again.
    fingerprint: int = 0


def pod_uid(pod: PodObject) -> str:
    """A pod in a hand-written file has only its name."""
    return pod.metadata.uid or f"{pod.metadata.namespace}/{pod.metadata.name}"


def has_finished(pod: PodObject) -> bool:
    return pod.status.phase in ("Succeeded", "Failed")


def is_ready(pod: PodObject) -> bool:
    return any(each.type == "Ready" and each.status == "True" for each in pod.status.conditions)


def read_pod(
    pod: PodObject,
    *,
    now: float,
    scheduler: str = keys.SCHEDULER_NAME,
    previous: Pod | None = None,
    ask: Ask | None = None,
    ends: bool = False,
    limit: int | None = None,
) -> Pod:
    """Command lines are read only on pods sent to `scheduler`.

    The last two are from its owner: it will be deleted when done, and Kueue gives it so many seconds.
    """
    ask = ask or (previous.ask if previous else None)
    meta, spec = pod.metadata, pod.spec
    requests = pod_requests(spec)
    may_ask = spec.resource_claims or pod.status.extended_resource_claim_status or _has_odd_resource(requests)
    resource, gpus = (ask.resource, ask.gpus) if ask else gpus_in(requests) or (keys.GPU_RESOURCE, 0)
    selection, taken = ask.selection if ask else None, gpus if ask is None or ask.takes_gpus else 0
    if ask and selection:
        requests.pop(ask.in_place_of or "", None)
        requests |= {resource: taken} if taken else {}
    values, warnings = pod_values(meta.annotations or {})
    gang, said = read_mark(pod, gpus=gpus), (meta.annotations or {}).get(keys.PROGRESS)
    # Only the reader that knows a Ray pod's RayJob can tell that it ends.
    lasting = _is_lasting(pod) and not (ends or (gang and previous and not previous.lasting))
    lasting = lasting or bool(
        gpus and not (values or gang or said) and any(map(_runs_for_ever, spec.containers))
    )
    fingerprint, error = hash((*values.items(), resource, gpus, selection, lasting)), None
    if previous and previous.described and previous.fingerprint == fingerprint:
        work: Workload | None = previous.described
    else:
        try:
            work = describe_work(
                pod, values, resource, gpus, infers=spec.scheduler_name == scheduler, ends=not lasting
            )
        except BadValueError as refusal:
            work, error = None, str(refusal)
        if work and selection:
            work = msgspec.structs.replace(work, selection=selection)
    run, created = read_run(pod), seconds(meta.creation_timestamp) or (previous.created if previous else now)
    # Kueue admits a Job before its pods are made, and a bare pod by lifting its gate, which leaves no date.
    before = previous.scheduling if previous else _BOUND
    admitted = now if before.dormant and not spec.scheduling_gates else before.admitted or created
    repelling = spec.affinity.pod_anti_affinity.required if spec.affinity else ()
    is_timed, scheduling = bool(work and work.ends and not work.serves), _BOUND
    if not spec.node_name:
        mistaken = is_timed and _is_lasting(pod) and not _is_owned_by(pod, _LASTING_OWNERS)
        scheduling = read_scheduling(pod, error, warnings, now, admitted, restarts_by_mistake=mistaken)
    return Pod(
        uid=pod_uid(pod),
        name=meta.name,
        namespace=sys.intern(meta.namespace),
        scheduler=sys.intern(spec.scheduler_name),
        node=sys.intern(spec.node_name),
        priority=spec.priority or 0,
        created=created,
        requests=requests,
        gpus=taken,
        gpu_resource=resource,
        ask=ask,
        source=pod if may_ask else None,
        claims=tuple(name for volume in spec.volumes or () if (name := claim_name(pod, volume))),
        deadline=spec.active_deadline_seconds,
        job=job_name(meta),
        ends_by=(previous.ends_by if previous else None) or _ends_by(pod, limit, admitted, run.bound),
        gang=gang,
        described=work,
        work=None if work and work.bare else work,
        ends=is_timed and not lasting,
        lasting=lasting,
        ready=is_ready(pod) and meta.deletion_timestamp is None,
        bound=run.bound,
        started=run.started,
        stall=run.stall,
        suspicion=run.suspicion,
        container=sys.intern(run.container),
        progress=parse_progress(said) if said and spec.node_name else None,
        epochs=epochs_given(spec) if gpus and spec.node_name else 1.0,
        deleted_by=seconds(meta.deletion_timestamp),
        repels=tuple(term.label_selector for term in repelling if term.label_selector),
        scheduling=scheduling,
        fingerprint=fingerprint,
    )


def as_pending(pod: PodObject) -> PodObject:
    """Much of a pod is read only until it is bound."""
    return msgspec.structs.replace(pod, spec=msgspec.structs.replace(pod.spec, node_name=""))


def _has_odd_resource(requests: dict[str, float]) -> bool:
    """One that a DeviceClass may serve, or that a flag may say is a GPU or is none."""
    return any("/" in name and name not in _USUAL_GPUS for name in requests)


def stall_of(pod: Pod, now: float) -> Stall | None:
    """`Pod.stall`, or one that only the clock shows."""
    doubt = pod.suspicion
    return pod.stall or (doubt.stall if doubt and doubt.since <= now < doubt.until else None)


def _ends_by(pod: PodObject, limit: int | None, admitted: float, bound: float | None) -> float | None:
    limit = limit or kueue_limit(pod.metadata)
    if not limit or pod.spec.scheduling_gates or not is_kueues(pod.metadata):
        return None
    # After a restart, only its binding dates the lifting of its gate.
    was_gated = KUEUE + "managed" in (pod.metadata.labels or {})
    return ((was_gated and bound) or admitted) + limit


def _is_owned_by(pod: PodObject, kinds: tuple[str, ...]) -> bool:
    return any(owner.kind in kinds for owner in pod.metadata.owner_references or ())


def _is_lasting(pod: PodObject) -> bool:
    policies = [container.restart_policy or pod.spec.restart_policy for container in pod.spec.containers]
    return "Always" in policies or _is_owned_by(pod, _LASTING_OWNERS)


def _runs_for_ever(container: Container) -> bool:
    """By its last command, so that a server with a client after it does not count."""
    last = re.split("[;&\n]", " ".join(command_line(container)).replace("\\\n", " ").strip())[-1]
    return bool(_ENDLESS.match(last[:200])) and has_gpus(container)
