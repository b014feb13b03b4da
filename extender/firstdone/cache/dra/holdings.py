"""Books GPUs by claim. A claim keeps them until its last pod ends, and a little longer."""

import math
from collections import Counter
from collections.abc import Mapping

from firstdone.cache.dra.asks import gpus_wanted
from firstdone.cache.dra.inventory import DeviceInventory
from firstdone.cache.occupant import Occupant
from firstdone.cache.volumes import Key
from firstdone.estimate.hardware.fleet import Fleet
from firstdone.estimate.learned.lengths import JobKind, Rung
from firstdone.scheduler.pods import RunningPod
from firstdone.scheduler.settings import Settings
from firstdone.scheduler.usage import Usage

# No eviction frees a claim that has no pod.
_ABOVE_ALL_PRIORITIES = 2**31


class Holdings:
    """Keeps the usage in step with the claims, and with the pods that use them."""

    def __init__(
        self,
        inventory: DeviceInventory,
        settings: Settings,
        fleet: Fleet,
        usage: Usage,
        occupants: Mapping[str, Occupant],
    ) -> None:
        self._inventory, self._settings, self._fleet = inventory, settings, fleet
        self._usage, self._occupants = usage, occupants
        self._users: dict[Key, tuple[Occupant, ...]] = {}
        # The resources under which each claim is in the usage.
        self._booked: dict[Key, tuple[str, ...]] = {}
        # When a claim that is still allocated lost its last pod.
        self._left: dict[Key, float] = {}

    def join(self, occupant: Occupant) -> None:
        for key in _claims(occupant):
            self._users[key] = (*self._users.get(key, ()), occupant)
            self._left.pop(key, None)
            self.review(key)

    def leave(self, occupant: Occupant, now: float) -> None:
        for key in _claims(occupant):
            if users := tuple(each for each in self._users.pop(key) if each.pod.uid != occupant.pod.uid):
                self._users[key] = users
            else:
                self._left[key] = now
            self.review(key)

    def review(self, key: Key, now: float = -math.inf) -> None:
        """Book the claim as it is now. `now` is given when the claim itself has just changed."""
        was = [self._usage.remove((key, resource)) for resource in self._booked.pop(key, ())]
        users, (node, gpus) = self._users.get(key, ()), self._gpus(key)
        if not gpus or node not in self._fleet.rows:
            self._left.pop(key, None)
            if was and was[0] and now > -math.inf:
                self._usage.note_ending(was[0].row, now)
            return
        row, left = self._fleet.rows[node], self._left.get(key, -math.inf)
        if users:
            last = max((each.running(row) for each in users), key=self._end)
            held = last._replace(priority=max(each.pod.priority for each in users), loading_until=-math.inf)
        else:
            kind, ends_by = JobKind(key[0], basis=Rung.LEARNED), left if left > -math.inf else math.inf
            held = RunningPod(key, row, _ABOVE_ALL_PRIORITIES, {}, "", kind, max(left, 0), math.inf, ends_by)
        self._booked[key] = tuple(gpus)
        for resource, count in gpus.items():
            self._usage.add(held._replace(key=(key, resource), requests={resource: count}, resource=resource))

    def _end(self, pod: RunningPod) -> float:
        length = self._usage.lengths.of(pod.kind)
        return min(pod.start + pod.seconds * length.factor if length.is_known else math.inf, pod.ends_by)

    def _gpus(self, key: Key) -> tuple[str | None, Counter[str]]:
        users, claim = self._users.get(key), self._inventory.claims.get(key)
        if claim and claim.devices is not None:
            if not users and not self._occupants.keys().isdisjoint(claim.reserved_for):
                # kube-scheduler has made it for an extended resource, which its pod holds meanwhile.
                return None, Counter()
            node, models = self._inventory.allocated(claim)
            return node, Counter(model.resource for model in models if model.exclusive)
        if not users:
            return None, Counter()
        pod = users[0].pod
        gpus: Counter[str] = Counter()
        for ask in gpus_wanted(claim, self._inventory, self._settings) if claim else ():
            gpus[ask.resource] += ask.gpus
        return users[0].node, gpus if claim else Counter(
            {pod.gpu_resource: pod.gpus // len(_claims(users[0]))}
        )


def _claims(occupant: Occupant) -> list[Key]:
    pod = occupant.pod
    return [(pod.namespace, name) for name in pod.ask.claims] if pod.ask else []
