"""Books GPUs by claim. A claim keeps them until its last pod ends, and a little longer."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

from firstdone.cache.dra.asks import gpus_wanted
from firstdone.cache.dra.inventory import DeviceInventory
from firstdone.cache.ledger import Ledger, Runs
from firstdone.cache.occupant import Occupant
from firstdone.cache.volumes import Key
from firstdone.estimate.hardware.fleet import Fleet
from firstdone.scheduler.settings import Settings

# No eviction frees a claim that has no pod.
_ABOVE_ALL_PRIORITIES = 2**31


class _Holding(NamedTuple):
    """What was booked for one claim, so that it can be undone exactly."""

    row: int
    gpus: tuple[tuple[str, int], ...]
    priority: int
    lasting: bool


class Holdings:
    """Keeps the ledger and the runs in step with the claims, and with the pods that use them."""

    def __init__(
        self,
        inventory: DeviceInventory,
        settings: Settings,
        fleet: Fleet,
        ledger: Ledger,
        runs: Callable[[str], Runs],
        occupants: Mapping[str, Occupant],
    ) -> None:
        self._inventory, self._settings, self._fleet = inventory, settings, fleet
        self._ledger, self._runs, self._occupants = ledger, runs, occupants
        self._users: dict[Key, tuple[Occupant, ...]] = {}
        self._booked: dict[Key, _Holding] = {}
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
        was = self._undo(key)
        users, (node, gpus) = self._users.get(key, ()), self._gpus(key)
        if not gpus or node not in self._fleet.rows:
            self._left.pop(key, None)
            if was and now > -math.inf:
                self._ledger.note_ending(was.row, now)
            return
        left = self._left.get(key, -math.inf)
        lasting = not all(each.leaves for each in users) if users else left == -math.inf
        priority = max((each.pod.priority for each in users), default=_ABOVE_ALL_PRIORITIES)
        row = self._fleet.rows[node]
        self._booked[key] = _Holding(row, tuple(gpus.items()), priority, lasting)
        self._ledger.hold(row, gpus, priority=priority, lasting=lasting)
        if lasting:
            return
        last = max(users, key=lambda each: min(each.start + each.seconds, each.ends_by), default=None)
        start, seconds, ends_by = (last.start, last.seconds, last.ends_by) if last else (left, math.inf, left)
        for resource, count in gpus.items():
            self._runs(resource).add(key, row=row, gpus=count, start=start, seconds=seconds, ends_by=ends_by)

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

    def _undo(self, key: Key) -> _Holding | None:
        if was := self._booked.pop(key, None):
            self._ledger.hold(was.row, dict(was.gpus), priority=was.priority, lasting=was.lasting, sign=-1)
            for resource, _ in () if was.lasting else was.gpus:
                self._runs(resource).remove(key)
        return was


def _claims(occupant: Occupant) -> list[Key]:
    pod = occupant.pod
    return [(pod.namespace, name) for name in pod.ask.claims] if pod.ask else []
