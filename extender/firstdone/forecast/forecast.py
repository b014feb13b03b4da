"""The cluster's queue played to its end, if no other pod comes and every estimate is right."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from firstdone.cache.cache import Cache
from firstdone.cache.limits import why_left_out
from firstdone.cache.occupant import Occupant
from firstdone.cache.pending import KEPT_ENTRIES, Reading, take_snapshot
from firstdone.cache.reach import why_stuck
from firstdone.estimate.arrays import Mask
from firstdone.kube.keys import GPU_RESOURCE
from firstdone.scheduler.play import Placement, play
from firstdone.scheduler.pods import PendingPod
from firstdone.scheduler.settings import Mode
from firstdone.workload.node import CORDON
from firstdone.workload.pod import Pod


def gpus_of(pod: Pod) -> int:
    """Those that it runs on, although it may share their claim with other pods."""
    return pod.ask.gpus if pod.ask else pod.gpus


class Forecast:
    """The placements, with what they were made from. It changes nothing in the cache."""

    def __init__(
        self,
        cache: Cache,
        now: float,
        *,
        pods: Callable[[], Iterable[Pod]] | None = None,
        watched: str | None = None,
        kept_entries: int = KEPT_ENTRIES,
        reading: Reading = lambda read: read(),
    ) -> None:
        """`pods` gives the pending ones, in place of the cache's. `watched` is as for `play`."""
        self.now, self._cache, self._reading = now, cache, reading
        copy = partial(self._copy, pods or cache.unplaced)
        self.snapshot = take_snapshot(cache, now, pods=copy, reading=reading, kept_entries=kept_entries)
        # By uid. A pod that no scheduler will bind as things are has none.
        self.entries = {uid: pod for pod in self.snapshot.pending.values() for uid in pod.uids}
        # When each running pod is expected to give back what it has.
        self.ends = self.snapshot.usage.ends(now)
        # An empty read gives way to kube-scheduler for as long as any other would.
        self._pause = partial(reading, lambda: None)
        self.placements = play(self.snapshot, now, watched=watched, pause=self._pause)

    def in_mode(self, mode: Mode) -> dict[str, Placement]:
        settings = replace(self.snapshot.settings, mode=mode)
        if settings == self.snapshot.settings:
            return self.placements
        return play(replace(self.snapshot, settings=settings), self.now, pause=self._pause)

    def why_absent(self, pod: Pod) -> str:
        """Of a pod with no entry: its claim has its GPUs, say, or it is gated."""
        reason = self._reading(partial(why_left_out, self._cache, pod))
        return reason.text if reason else "no scheduler can bind it yet"

    def why_stuck(self, pod: Pod, entry: PendingPod) -> str | None:
        """None if it could start once the nodes were empty."""
        if not entry.reach:
            text: str | None = self._reading(partial(why_stuck, self._cache, pod))
            return text or "no node can take it"
        if entry.size > 1 and (room := self.snapshot.places_if_empty(entry)) < entry.size:
            return f"its gang of {entry.size} can never fit: the nodes that suit it hold {room} such pods"
        return None

    def _copy(self, pods: Callable[[], Iterable[Pod]]) -> Sequence[Pod]:
        """At the same moment as the snapshot's own copy."""
        cache, nodes = self._cache, self._cache.fleet.nodes
        self.pods = {pod.uid: pod for pod in pods() if gpus_of(pod) and not pod.node}
        self.occupants: list[Occupant] = [each for each in cache.occupants.values() if gpus_of(each.pod)]
        everyone = [*self.pods.values(), *(each.pod for each in self.occupants)]
        # The uids of the pods that firstdone has a say in, and the keys of the gangs.
        self.ours = {pod.uid for pod in everyone if cache.is_ours(pod) and cache.work_of(pod)}
        one_each = {pod.gang.key: pod for pod in everyone if pod.gang}
        self.gangs = {key for key, pod in one_each.items() if cache.gang_of(pod)}
        self.names, self.rows = [node.name for node in nodes], dict(cache.fleet.rows)
        self.cordoned: Mask = np.array([CORDON in node.taints for node in nodes], np.bool_)
        offered = filter(cache.settings.is_gpu_resource, set().union(*(node.allocatable for node in nodes)))
        in_slices = {model.resource for node in nodes for model in node.devices}
        self.resources = sorted({GPU_RESOURCE, *offered, *in_slices})
        return list(self.pods.values())
