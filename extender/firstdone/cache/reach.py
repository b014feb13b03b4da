"""The nodes that a pending pod could be bound to: now, and once busy GPUs come back."""

from collections.abc import Iterator

import numpy as np

from firstdone.cache.cache import Cache
from firstdone.estimate.arrays import Floats, Mask
from firstdone.scheduler.reasons import Cause
from firstdone.workload.pod import Pod

# A dead node may come back, and many file shares let a second node mount a ReadWriteOnce claim. So a pod
# waits to avoid such a node for about its own run time, and no longer.
HANDICAP = 2.0


def accepting(cache: Cache, pod: Pod) -> Mask:
    """Whatever runs there: by labels, taints, volumes and devices. Do not write to the result."""
    nodes = cache.eligibility.accepted(pod.scheduling.constraints)
    for _, kept in cache.rules(pod):
        nodes = nodes & kept
    return nodes


def with_room(cache: Cache, pod: Pod) -> Mask:
    """The nodes that kube-scheduler would offer, as far as can be foreseen."""
    return accepting(cache, pod) & cache.ledger.has_room_for(pod.requests)


def could_take(cache: Cache, pod: Pod) -> Mask:
    """Where it would go now if nobody held it."""
    nodes = with_room(cache, pod)
    return nodes & ~cache.estimator.refuses(pod.work) if pod.work and cache.is_ours(pod) else nodes


def could_run(cache: Cache, pod: Pod) -> Mask:
    """The nodes that would take the pod now, or when GPUs that are in use come back."""
    ledger = cache.ledger
    must_wait = ~ledger.has_room(pod.gpu_resource, pod.gpus)
    nodes = accepting(cache, pod) & ledger.ready
    for resource, amount in pod.requests.items():
        nodes &= ledger.will_have_room(resource, amount) & (ledger.has_room(resource, amount) | must_wait)
    return nodes & ~unoffered(cache, pod)


def unoffered(cache: Cache, pod: Pod) -> Mask:
    return cache.fleet.named(cache.history(pod).unoffered)


def will_be_tried(cache: Cache, pod: Pod) -> bool:
    """False for a pod that no scheduler could bind anywhere as things are, and so takes nobody's GPU."""
    problem = cache.storage.why_unmountable(pod)
    return not pod.scheduling.dormant and not (problem and problem.cause is Cause.VOLUME)


def favoured(cache: Cache, pod: Pod, nodes: Mask) -> Mask:
    """Those of the nodes on which the pod would really start, unless there are none."""
    for sound in _sound(cache, pod):
        if (kept := nodes & sound).any():
            nodes = kept
    return nodes


def handicapped(cache: Cache, pod: Pod, seconds: Floats) -> Floats:
    """Longer where the pod may not start, so that a short wait for a sound node is worth making."""
    for sound in _sound(cache, pod):
        seconds = np.where(sound, seconds, HANDICAP * seconds)
    return seconds


def choices(cache: Cache, pod: Pod, *, free: Mask, busy: Mask) -> Mask:
    """The free nodes that the pod may take, and the busy ones that it may wait for."""
    attached = cache.storage.attached(pod)
    return favoured(cache, pod, free) | (busy if attached is None else busy & attached)


def _sound(cache: Cache, pod: Pod) -> Iterator[Mask]:
    """kube-scheduler may bind a pod to a dead node, or to one that cannot attach its claim."""
    if cache.ledger.any_unready:
        yield cache.ledger.ready
    if pod.claims and (attached := cache.storage.attached(pod)) is not None:
        yield attached
