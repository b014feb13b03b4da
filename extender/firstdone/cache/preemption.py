"""Whether holding a pod could get another evicted.

To kube-scheduler a held pod is unschedulable, so it looks for victims: pods of lower priority whose removal
would make room on a node that the pod accepts.
"""

from itertools import count

import numpy as np

from firstdone.cache.cache import Cache
from firstdone.cache.ledger import NEWS_S
from firstdone.cache.reach import accepting, could_take, unoffered, will_be_tried
from firstdone.estimate.arrays import Mask
from firstdone.workload.pod import Pod

# Bounds the work of one request. Past this many, pending pods are not asked for their volumes or fit.
MOST_RIVALS = 64


def has_victim(cache: Cache, pod: Pod) -> bool:
    """It counts a node that the model does not fit: /preempt refuses that, but may not get the chance."""
    ledger = cache.ledger
    if pod.priority <= ledger.lowest_priority:
        return False
    evictable = cache.remembered(
        ("evictable", pod.priority, *pod.requests.items()),
        lambda: ledger.has_room_by_evicting(pod.requests, below=pod.priority),
    )
    if not evictable.any():
        return False
    refusing = ~ledger.has_room_for(pod.requests) | unoffered(cache, pod)
    return bool((evictable & refusing & accepting(cache, pod)).any())


def would_make_a_victim(cache: Cache, pod: Pod) -> bool:
    """Whether a pending pod of lower priority could take a GPU that this one turned down."""
    wanted = cache.remembered(
        ("wanted", pod.priority, pod.gpu_resource), lambda: _wanted(cache, pod.gpu_resource, pod.priority)
    )
    return bool(wanted.any() and (wanted & could_take(cache, pod)).any())


def came_during_hold(cache: Cache, pod: Pod, victim: str) -> bool:
    """Whether it may be there only because the pod was held. True if its binding has yet to be heard of."""
    held, occupant = cache.history(pod).first_held, cache.occupants.get(victim)
    if held is None:
        return False
    return occupant is None or max(occupant.since, occupant.pod.created) >= held - NEWS_S


def _wanted(cache: Cache, resource: str, priority: int) -> Mask:
    """The nodes that pending pods below this priority could take now."""
    ledger, asked = cache.ledger, count()
    wanted = np.zeros(ledger.size, np.bool_)
    for shape, pods in cache.contenders.items():
        if shape.priority >= priority or shape.gpu_resource != resource:
            continue
        nodes = cache.eligibility.accepted(shape.constraints) & ledger.has_room_for(dict(shape.requests))
        for pod in pods.values() if nodes.any() else ():
            if pod.uid in cache.occupants or cache.history(pod).stuck:
                continue
            if (wanted >= nodes).all():
                break
            if next(asked) >= MOST_RIVALS:
                wanted |= nodes
            elif will_be_tried(cache, pod):
                wanted |= could_take(cache, pod)
    return wanted
