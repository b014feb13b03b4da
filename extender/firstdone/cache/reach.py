"""The nodes that a pending pod could be bound to, and why the others would refuse it."""

from collections.abc import Iterator

import numpy as np

from firstdone.cache.cache import Cache
from firstdone.estimate.arrays import Mask
from firstdone.estimate.memory import misfit_reason
from firstdone.scheduler.reasons import Cause
from firstdone.workload.pod import Pod

# A sentence gives this many reasons, those of the most nodes.
MOST_REASONS = 3


def accepting(cache: Cache, pod: Pod) -> Mask:
    """If they were empty: by labels, taints, volumes, devices and size. Do not write to the result."""
    nodes = cache.eligibility.accepted(pod.scheduling.constraints) & cache.large_enough(pod)
    for _, kept in cache.rules(pod):
        nodes = nodes & kept
    return nodes


def with_room(cache: Cache, pod: Pod) -> Mask:
    """The nodes that kube-scheduler would offer, as far as can be foreseen."""
    return accepting(cache, pod) & cache.usage.has_room_for(tuple(pod.requests.items()))


def could_take(cache: Cache, pod: Pod) -> Mask:
    """Where it would go now if nobody held it."""
    nodes = with_room(cache, pod)
    return nodes & ~cache.estimator.refuses(pod.work) if pod.work and cache.is_ours(pod) else nodes


def unoffered(cache: Cache, pod: Pod) -> Mask:
    return cache.fleet.named(cache.wait_state(pod).unoffered)


def will_be_tried(cache: Cache, pod: Pod) -> bool:
    """False for a pod that no scheduler could bind anywhere as things are, and so takes nobody's GPU."""
    problem = cache.storage.why_unmountable(pod)
    return not pod.scheduling.dormant and not (problem and problem.cause is Cause.VOLUME)


def unsound(cache: Cache, pod: Pod, now: float) -> Iterator[tuple[str, Mask]]:
    """What is said of the Ready nodes that kube-scheduler accepts but that might not start the pod."""
    for name, failure in cache.health.failing(now).items():
        if pod.gpus and failure.applies_to(pod.namespace):
            yield failure.reason, cache.fleet.named([name])
    if pod.claims and (attached := cache.storage.attached(pod)) is not None:
        yield "the pod's ReadWriteOnce claim is mounted on another node", ~attached


def obstacles(cache: Cache, pod: Pod) -> Iterator[tuple[str, Mask]]:
    """Each reason why kube-scheduler would refuse even an empty node, and the nodes it applies to."""
    for reason, kept in (*cache.eligibility.rules(pod.scheduling.constraints), *cache.rules(pod)):
        yield reason, ~kept
    for resource, amount in pod.requests.items():
        offered = cache.usage.offered(resource)
        yield f"it offers no {resource}", (offered == 0) & (amount > 0)
        yield f"it offers less {resource} than the pod asks for", offered < amount


def why_stuck(cache: Cache, pod: Pod) -> str | None:
    """None if some node could take the pod once it was empty. Its model must fit too."""
    left, counts = cache.fleet.present, {}
    for reason, nodes in obstacles(cache, pod):
        counts[reason] = int(np.count_nonzero(left & nodes))
        left = left & ~nodes
    if left.any():
        if (estimates := cache.estimated(pod).estimates).fits[left].any():
            return None
        # The nodes that are only too small say the most about what to change.
        return f"no node can take it: {misfit_reason(estimates.work, float(estimates.memory[left].max()))}"
    commonest = sorted(filter(counts.__getitem__, counts), key=lambda reason: -counts[reason])[:MOST_REASONS]
    words = [f"{counts[reason]} node{'s' * (counts[reason] > 1)}: {reason}" for reason in commonest]
    return f"no node can take it ({'; '.join(words) or 'there are none'})"
