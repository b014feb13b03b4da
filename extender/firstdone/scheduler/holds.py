"""Whether a pod may be refused a free GPU, and until when. In uncertainty, it may not.

To kube-scheduler a refused pod is unschedulable, so it looks for victims: pods of lower priority whose
removal would make room on a node that the pod accepts. No hold may give it one.
"""

import math
from collections.abc import Callable

import numpy as np

from firstdone.estimate.arrays import Mask
from firstdone.scheduler.pods import Evicts, PendingPod
from firstdone.scheduler.reasons import Cause, Reason
from firstdone.scheduler.settings import DEADLINE_SHARE
from firstdone.scheduler.snapshot import Snapshot


def may_hold(snapshot: Snapshot, pod: PendingPod, now: float) -> bool:
    """Past its `hold_until`, such a pod still gives way to one that takes the GPU at once."""
    return pod.planned and now < pod.due and not _why_it_could_evict(snapshot, pod)


def hold_until(snapshot: Snapshot, pod: PendingPod) -> float:
    """The end of its `max-wait`. -inf for 0s, which no difference between clocks can change."""
    length, limit = snapshot.length(pod), pod.max_wait
    if limit is None:
        run = pod.least * length.factor if length.is_known and pod.least < math.inf else None
        # Its own deadline runs only once it is bound, so past this it still gives way.
        limit = min(snapshot.settings.default_max_wait(run), pod.deadline * DEADLINE_SHARE)
    return min(pod.created + limit, pod.due) if limit else -math.inf


def next_limit(snapshot: Snapshot, pod: PendingPod, now: float) -> float:
    """When time alone may next end its hold."""
    limits = hold_until(snapshot, pod), pod.due, pod.complete_at
    return min((limit for limit in limits if limit > now), default=math.inf)


def why_unplanned(snapshot: Snapshot, pod: PendingPod, now: float) -> Reason | None:
    """None if the plan orders this pod by its length, and may have it wait beside an idle GPU."""
    if not pod.planned:
        return pod.reason
    if text := _why_it_could_evict(snapshot, pod):
        return Reason(Cause.PREEMPTION, text)
    if pod.reason and not (snapshot.length(pod).is_guess or pod.members or pod.size > 1):
        return pod.reason
    if now >= (ends := hold_until(snapshot, pod)):
        return Reason(Cause.MAX_WAIT, "its max-wait is " + ("0s" if ends == -math.inf else "over"))
    return None


def _why_it_could_evict(snapshot: Snapshot, pod: PendingPod) -> str | None:
    if pod.priority <= snapshot.lowest_priority and pod.evicts is not Evicts.ALREADY:
        return None
    if pod.evicts is Evicts.ALREADY or has_victim(snapshot, pod):
        return "holding it could evict a pod of lower priority"
    if pod.evicts is not Evicts.ANYTHING:
        return None
    # They never ask us, so nothing could keep them from that GPU.
    if snapshot.foreign.get(pod.resource, pod.priority) < pod.priority:
        return "another scheduler's pods of lower priority could take the GPU that it turned down"
    # A gang cannot take the GPU without splitting, so there it is our pod of lower priority that waits.
    waits = pod.size > 1
    wanted = _wanted(
        snapshot,
        "below a gang" if waits else "below",
        pod,
        lambda other: other.priority < pod.priority and not (waits and other.ours),
    )
    if wanted is not None and (wanted & snapshot.open_to(pod)).any():
        return "a pending pod of lower priority could take the GPU that it turned down"
    return None


def has_victim(snapshot: Snapshot, pod: PendingPod) -> bool:
    """It counts a node that the model does not fit: /preempt refuses that, but may not get the chance."""
    usage = snapshot.usage
    if pod.evicts is Evicts.NOTHING or pod.priority <= usage.lowest_priority:
        return False
    kept = pod.resource if pod.evicts is Evicts.OTHERS else None
    evictable = snapshot.remembered(
        ("evictable", pod.priority, kept, pod.requests),
        lambda: usage.has_room_by_evicting(pod.requests, below=pod.priority, but=kept),
    )
    refusing = ~snapshot.room_for(pod) | snapshot.nodes(pod.unoffered)
    return bool((evictable & refusing & snapshot.nodes(pod.accepted)).any())


def turned_down(snapshot: Snapshot, pod: PendingPod) -> Mask | None:
    """The nodes that this pod must leave to a held one, which could otherwise evict it from them.

    That one is held no more once it has a rival, so the wait lasts only until it has been woken. For a gang
    it lasts until the gang starts, so one that never will keeps nothing.
    """

    def could_evict(other: PendingPod) -> bool:
        if other.priority <= pod.priority or not other.held or other.evicts is not Evicts.ANYTHING:
            return False
        return other.size == 1 or snapshot.places_if_empty(other) >= other.size

    return _wanted(snapshot, "above", pod, could_evict)


def _wanted(
    snapshot: Snapshot, side: str, pod: PendingPod, counts: Callable[[PendingPod], bool]
) -> Mask | None:
    """The nodes that some of the other pending pods could take now, if there are such pods."""

    def find() -> Mask | None:
        priorities = snapshot.remembered(
            "priorities", lambda: {each.priority for each in snapshot.pending.values()}
        )
        if priorities <= {pod.priority}:
            return None
        unlike = {
            (other.reach, other.requests, other.unoffered): other
            for other in snapshot.pending.values()
            if other.resource == pod.resource and counts(other)
        }
        # A pod that has let a free node go may yet come for it, but nobody is kept waiting for that.
        nodes = [
            snapshot.open_to(each)
            if side == "above"
            else snapshot.room_for(each) & snapshot.nodes(each.reach)
            for each in unlike.values()
        ]
        return np.logical_or.reduce(nodes) if nodes else None

    return snapshot.remembered((side, pod.priority, pod.resource), find)
