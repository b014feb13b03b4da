"""One pending pod at one moment: the nodes that it may take or wait for, its time on each, and its terms."""

import math
from dataclasses import dataclass

import numpy as np

from firstdone.estimate.arrays import Floats, Mask
from firstdone.estimate.learned.lengths import Rung
from firstdone.scheduler.holds import hold_until, may_hold, turned_down
from firstdone.scheduler.order import Place, Rank
from firstdone.scheduler.pods import PendingPod
from firstdone.scheduler.snapshot import Snapshot

# A dead node may come back, and many file shares let a second node mount a ReadWriteOnce claim. So a pod
# waits to avoid such a node for about its own run time, and no longer.
HANDICAP = 2.0
# A guessed length adds this much uncertainty for each sigma of its range, so a hold must save more.
GUESS_ERROR = 0.3


@dataclass(frozen=True, slots=True, eq=False)
class Candidate:
    """What the plan books, and `decide` answers for."""

    pod: PendingPod
    rank: Rank
    # As in `Place`.
    weight: float | None
    overdue: bool
    # Its run time on each node; inf where it may neither go nor wait. `cost` compares the nodes.
    seconds: Floats
    cost: Floats
    # Relative. inf where no wait can be justified.
    uncertainty: Floats
    # How many times longer it may well run. inf if nobody can count on its end.
    stretch: float
    # It may be refused a GPU that another pod takes at once; and, until then, one that stays idle.
    gives_way: bool
    hold_until: float
    # Even past that, it leaves alone the GPUs that a starving job gathers. Only its own limit says otherwise.
    yields: bool

    @property
    def key(self) -> str:
        return self.pod.key

    @property
    def gpus(self) -> int:
        return self.pod.gpus

    @property
    def is_gang(self) -> bool:
        return self.pod.size > 1 or bool(self.pod.members) or self.pod.slowest is not None

    def may_idle(self, now: float) -> bool:
        return now < self.hold_until

    def occupies(self, row: int) -> float:
        """For how long it would have GPUs of that node."""
        return float(self.seconds[row]) if self.stretch < math.inf else math.inf


def candidate(
    snapshot: Snapshot, pod: PendingPod, place: Place, now: float, offered: Mask | None = None
) -> Candidate:
    """`offered` are the nodes with room for it now, if kube-scheduler has said."""
    times, length = pod.times(), snapshot.length(pod)
    seconds = run_seconds(snapshot, pod, now)
    free, busy = _choices(snapshot, pod, now, offered)
    if pod.unsound or snapshot.usage.any_unready:
        sound = snapshot.usage.ready & ~snapshot.nodes(pod.unsound)
        free, busy = favoured(snapshot, pod, free & (seconds < np.inf)), busy & sound
        seconds = np.where(sound, seconds, HANDICAP * seconds)
    seconds = np.where(free | busy, seconds, np.inf)
    if pod.slowest is not None:
        seconds = np.maximum(seconds, pod.slowest * length.factor)
    gives_way = may_hold(snapshot, pod, now)
    until = hold_until(snapshot, pod) if gives_way and pod.slowest is None else -math.inf
    doubted = GUESS_ERROR * length.sigma if length.is_known else math.inf
    return Candidate(
        pod,
        *place,
        seconds=seconds,
        cost=seconds if times.doubt is None else seconds * times.doubt,
        uncertainty=times.uncertainty + doubted if doubted else times.uncertainty,
        stretch=math.exp(length.sigma) if pod.ends and length.rung is not Rung.NONE else math.inf,
        gives_way=gives_way,
        hold_until=until,
        yields=until > -math.inf and pod.max_wait is None,
    )


def run_seconds(snapshot: Snapshot, pod: PendingPod, now: float) -> Floats:
    """Its expected time on each node. Do not write to the result."""
    times, factor, usage = pod.times(), snapshot.length(pod).factor, snapshot.usage
    seconds = times.seconds if factor == 1 else times.seconds * factor
    if times.per_loader is not None:
        loaders = snapshot.remembered("loaders", lambda: usage.loaders(now))
        if loaders is not None:
            # Where the pod must wait for a GPU, today's loading will be over.
            return seconds + times.per_loader * loaders * usage.has_room(pod.resource, pod.gpus)
    return seconds


def node_costs(snapshot: Snapshot, pod: PendingPod, now: float) -> Floats:
    """What the nodes are compared by, wait apart."""
    seconds, doubt = run_seconds(snapshot, pod, now), pod.times().doubt
    return seconds if doubt is None else seconds * doubt


def favoured(snapshot: Snapshot, pod: PendingPod, nodes: Mask) -> Mask:
    """Those of the nodes on which the pod would really start, unless there are none."""
    is_in_doubt = pod.unsound or snapshot.usage.any_unready
    for sound in (snapshot.usage.ready, ~snapshot.nodes(pod.unsound)) if is_in_doubt else ():
        if (kept := nodes & sound).any():
            nodes = kept
    return nodes


def _choices(snapshot: Snapshot, pod: PendingPod, now: float, offered: Mask | None) -> tuple[Mask, Mask]:
    """The nodes that it may take, and those that it may wait for.

    One that has the GPUs and was not offered has something else against the pod, unless kube-scheduler has
    yet to hear that they are free.
    """
    usage = snapshot.usage

    def returning(news: Mask | bool = False) -> Mask:
        return (~usage.has_room(pod.resource, pod.gpus) | news) & usage.has_room_for(pod.requests, later=True)

    if offered is None:
        free, busy = snapshot.room_for(pod), snapshot.remembered(("busy", pod.requests), returning)
        if pod.ours and (closed := turned_down(snapshot, pod)) is not None:
            free = free & ~closed
    else:
        free, busy = offered, returning(usage.just_freed(now)) & ~offered
    if pod.unoffered:
        missing = snapshot.nodes(pod.unoffered)
        return free & ~missing if offered is None else free, busy & ~missing
    return free, busy
