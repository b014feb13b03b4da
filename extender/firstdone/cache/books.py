"""What the occupants hold and do, kept in the forms that a request can read at once."""

import math
from collections import defaultdict
from collections.abc import Mapping

from firstdone.cache.dra.holdings import Holdings
from firstdone.cache.dra.inventory import DeviceInventory
from firstdone.cache.eligibility import Selectors
from firstdone.cache.ledger import Ledger, Loads, Runs
from firstdone.cache.occupant import Occupant
from firstdone.cache.volumes import Storage
from firstdone.estimate.hardware.fleet import Fleet
from firstdone.scheduler.settings import Settings


class Books:
    """An occupant is entered when it has a known node, and struck out before it changes."""

    def __init__(
        self,
        fleet: Fleet,
        storage: Storage,
        devices: DeviceInventory,
        settings: Settings,
        occupants: Mapping[str, Occupant],
    ) -> None:
        self._fleet, self._storage = fleet, storage
        self.ledger, self.loads, self.repelling = Ledger(), Loads(), Selectors()
        # By GPU resource.
        self.runs: defaultdict[str, Runs] = defaultdict(Runs)
        self.claims = Holdings(devices, settings, fleet, self.ledger, self.runs.__getitem__, occupants)
        # Both by uid, the servers under each model that they hold.
        self.run_times: dict[str, float] = {}
        self.servers: dict[str, dict[str, Occupant]] = {}
        self.servers_added = 0

    def enter(self, occupant: Occupant, now: float) -> None:
        pod, timing, row = occupant.pod, occupant.timing, self._fleet.rows[occupant.node]
        self.ledger.hold(row, occupant.requests, priority=pod.priority, lasting=not occupant.leaves)
        self.claims.join(occupant)
        self._storage.mount(pod, occupant.node)
        for selector in pod.repels:
            self.repelling.count(selector, 1)
        if _gives_gpus_back(occupant):
            self.runs[pod.gpu_resource].add(
                pod.uid,
                row=row,
                gpus=pod.gpus,
                start=occupant.start,
                seconds=occupant.seconds,
                ends_by=occupant.ends_by,
            )
        if pod.work is None:
            return
        if occupant.is_timed:
            self.run_times[pod.uid] = occupant.seconds
        for model in pod.work.serves if pod.ready else ():
            self.servers.setdefault(model, {})[pod.uid] = occupant
            self.servers_added += 1
        if timing and timing.loaded and self._storage.located(pod.work).model_source == "node":
            self.loads.add(pod.uid, row=row, until=occupant.start + timing.loaded, now=now)

    def strike(self, occupant: Occupant, now: float = -math.inf) -> None:
        """`now` is given for a pod that has only just ended."""
        pod, row = occupant.pod, self._fleet.rows[occupant.node]
        self.ledger.hold(row, occupant.requests, priority=pod.priority, lasting=not occupant.leaves, sign=-1)
        self.claims.leave(occupant, now)
        self._storage.unmount(pod)
        for selector in pod.repels:
            self.repelling.count(selector, -1)
        if _gives_gpus_back(occupant):
            self.runs[pod.gpu_resource].remove(pod.uid)
        if pod.work is None:
            return
        for model in self.servers.keys() & pod.work.serves:
            self.servers[model].pop(pod.uid, None)
            if not self.servers[model]:
                del self.servers[model]
        self.loads.remove(pod.uid)
        self.run_times.pop(pod.uid, None)


def _gives_gpus_back(occupant: Occupant) -> bool:
    return occupant.leaves and occupant.pod.gpus > 0 and occupant.pod.gpu_resource in occupant.requests
