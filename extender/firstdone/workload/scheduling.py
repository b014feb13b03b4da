"""What a pod says that matters only until it is bound: where it may go, and how it has fared so far."""

import re
from typing import Literal

import msgspec

from firstdone.kube import keys
from firstdone.kube.moments import parse_moment, unix_time
from firstdone.kube.objects import Affinity, Meta, NodeSelector, PodObject, PodSpec, Toleration
from firstdone.kube.quantities import LONGEST_QUANTITY, BadValueError
from firstdone.workload.containers import seconds
from firstdone.workload.storage import Claim, claim_name, read_claim

Untracked = Literal["pod-affinity", "host-port"]

KUEUE = "kueue.x-k8s.io/"
KUEUE_LIMIT = KUEUE + "max-exec-time-seconds"
# How kube-scheduler says that it found nobody to evict.
_NO_VICTIMS = re.compile(r"preemption: 0/\d+ nodes")


class Constraints(msgspec.Struct, frozen=True, gc=False):
    """Which nodes a pod accepts, by their labels and taints."""

    node_selector: tuple[tuple[str, str], ...] = ()
    node_affinity: NodeSelector | None = None
    tolerations: tuple[Toleration, ...] = ()


class Scheduling(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """What matters of a pod only until it is bound."""

    constraints: Constraints = Constraints()
    labels: dict[str, str] = {}
    # What else decides where it may run, that firstdone does not follow.
    untracked: Untracked | None = None
    # The claims of its ephemeral volumes, by name. Kubernetes makes them a moment after the pod.
    claim_templates: dict[str, Claim] = {}
    # It says how long it is and is no server, so that is probably an oversight.
    restarts_by_mistake: bool = False
    spreads: bool = False
    may_preempt: bool = True
    # It has evicted pods already, to make room on one node.
    nominated: bool = False
    # Kueue admitted it, and takes that back if it is not ready in time.
    kueue: bool = False
    # When its gates were seen to be lifted, or else its creation.
    admitted: float = 0.0
    # Gated, or being deleted: the scheduler will not try it.
    dormant: bool = False
    # The scheduler has tried it, and found no node.
    refused: bool = False
    # Since when, if that was because an extender held it, perhaps one that has since restarted.
    held_since: float | None = None
    # The annotation that was refused, with the fix.
    error: str | None = None
    warnings: tuple[str, ...] = ()


def kueue_limit(meta: Meta) -> int | None:
    """The seconds from its admission after which Kueue ends a Job or a pod."""
    text = (meta.labels or {}).get(KUEUE_LIMIT, "")
    return int(text) or None if text.isascii() and text.isdigit() and len(text) <= 10 else None


def is_kueues(meta: Meta) -> bool:
    labels = meta.labels or {}
    return KUEUE + "workload" in (meta.annotations or {}) or any(
        KUEUE + key in labels for key in ("podset", "managed", "queue-name")
    )


def read_scheduling(
    pod: PodObject,
    error: str | None,
    warnings: list[str],
    now: float,
    admitted: float,
    *,
    restarts_by_mistake: bool,
) -> Scheduling:
    meta, spec = pod.metadata, pod.spec
    affinity = spec.affinity or Affinity()
    apart = affinity.pod_anti_affinity
    refusals = [
        each for each in pod.status.conditions if each.type == "PodScheduled" and each.status == "False"
    ]
    holds = [each for each in refusals if keys.REASON_PREFIX + keys.WAITING in each.message]
    may_preempt = spec.preemption_policy != "Never"
    # From 1.35 a node is also nominated for a pod that is being bound. Preemption follows a refusal.
    has_preempted = may_preempt and any(not _NO_VICTIMS.search(each.message) for each in refusals)
    return Scheduling(
        constraints=Constraints(
            tuple(sorted((spec.node_selector or {}).items())),
            affinity.node_affinity.required,
            spec.tolerations or (),
        ),
        labels=meta.labels or {},
        untracked=_untracked(spec, affinity),
        claim_templates={
            name: read_claim(volume.ephemeral.volume_claim_template, unmade=True)
            for volume in spec.volumes or ()
            if volume.ephemeral and (name := claim_name(pod, volume))
        },
        restarts_by_mistake=restarts_by_mistake,
        spreads=bool(spec.topology_spread_constraints or apart.required or apart.preferred),
        may_preempt=may_preempt,
        nominated=bool(pod.status.nominated_node_name) and has_preempted,
        admitted=admitted,
        kueue=is_kueues(meta) and not spec.scheduling_gates,
        dormant=bool(spec.scheduling_gates or meta.deletion_timestamp),
        refused=bool(refusals),
        held_since=_held_since(meta, now)
        or ((seconds(holds[0].last_transition_time) or now) if holds else None),
        error=error,
        warnings=tuple(warnings),
    )


def _held_since(meta: Meta, now: float) -> float | None:
    """The pod's owner can edit it, so it counts only within the pod's life."""
    if not (text := (meta.annotations or {}).get(keys.HELD_SINCE)):
        return None
    try:
        moment = unix_time(parse_moment(text[:LONGEST_QUANTITY]))
    except (BadValueError, OverflowError):
        return None
    return min(max(moment, seconds(meta.creation_timestamp) or moment), now)


def _untracked(spec: PodSpec, affinity: Affinity) -> Untracked | None:
    ports = [port for container in (*spec.init_containers, *spec.containers) for port in container.ports]
    spreads = any(
        each.when_unsatisfiable == "DoNotSchedule" for each in spec.topology_spread_constraints or ()
    )
    if affinity.pod_affinity.required or affinity.pod_anti_affinity.required or spreads:
        return "pod-affinity"
    return "host-port" if any(port.host_port or spec.host_network for port in ports) else None
