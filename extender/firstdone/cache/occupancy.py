"""The pods that have nodes, kept in the forms that a request can read at once."""

import math
from collections.abc import Iterable

from firstdone.cache.dra.holdings import Holdings
from firstdone.cache.dra.inventory import DeviceInventory
from firstdone.cache.eligibility import Selectors
from firstdone.cache.occupant import Occupant
from firstdone.cache.volumes import Storage
from firstdone.estimate.hardware.fleet import Fleet
from firstdone.scheduler.settings import Settings
from firstdone.scheduler.usage import Usage


class Occupancy:
    """An occupant counts in `usage` only while its node is known."""

    def __init__(self, fleet: Fleet, storage: Storage, devices: DeviceInventory, settings: Settings) -> None:
        self._fleet, self._storage = fleet, storage
        self.occupants: dict[str, Occupant] = {}
        self.usage, self.repelling = Usage(), Selectors()
        self.claims = Holdings(devices, settings, fleet, self.usage, self.occupants)
        # The Ready servers under each model that they hold, by uid.
        self.servers: dict[str, dict[str, Occupant]] = {}
        self.servers_added = 0
        # The uids of those that time alone may change.
        self.changing: set[str] = set()
        self._on_node: dict[str, set[str]] = {}

    def on_node(self, name: str) -> Iterable[Occupant]:
        return [self.occupants[uid] for uid in self._on_node.get(name, ())]

    def put(self, occupant: Occupant) -> None:
        pod = occupant.pod
        self.remove(pod.uid)
        self.occupants[pod.uid] = occupant
        self._on_node.setdefault(occupant.node, set()).add(pod.uid)
        if occupant.is_changing:
            self.changing.add(pod.uid)
        if occupant.node not in self._fleet.rows:
            return
        self.usage.add(occupant.running(self._fleet.rows[occupant.node]))
        self.claims.join(occupant)
        self._storage.mount(pod, occupant.node)
        for selector in pod.repels:
            self.repelling.count(selector, 1)
        for model in pod.work.serves if pod.work and pod.ready else ():
            self.servers.setdefault(model, {})[pod.uid] = occupant
            self.servers_added += 1

    def remove(self, uid: str, now: float = -math.inf) -> None:
        """`now` is given for a pod that has only just ended."""
        if occupant := self.occupants.pop(uid, None):
            self.changing.discard(uid)
            self._on_node[occupant.node].remove(uid)
            if not self._on_node[occupant.node]:
                del self._on_node[occupant.node]
            self.discount(occupant, now)

    def discount(self, occupant: Occupant, now: float = -math.inf) -> None:
        if not self.usage.remove((pod := occupant.pod).uid):
            return
        self.claims.leave(occupant, now)
        self._storage.unmount(pod)
        for selector in pod.repels:
            self.repelling.count(selector, -1)
        for model in self.servers.keys() & (pod.work.serves if pod.work else ()):
            self.servers[model].pop(pod.uid, None)
            if not self.servers[model]:
                del self.servers[model]
