"""The cluster's DRA objects, and which nodes have the devices that some selectors want."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from firstdone.cache.volumes import Key
from firstdone.estimate.arrays import Mask, grown
from firstdone.estimate.hardware.fleet import Fleet
from firstdone.scheduler.settings import Settings
from firstdone.workload.dra.cel import meets
from firstdone.workload.dra.claims import IMPLICIT_PREFIX, DeviceClaim, DeviceClass, DeviceNeed
from firstdone.workload.dra.devices import DeviceId, DeviceModel, Slice
from firstdone.workload.pod import Pod
from firstdone.workload.resources import ANY_GPUS, Ask

# Each is kept up to date as claims come and go.
CACHED_WANTS = 64
# A driver and the name of one of its pools.
Pool = tuple[str, str]


class _Want(NamedTuple):
    """So many devices of one resource, or with None of any."""

    resource: str | None
    gpus: int
    # None if no device of a slice will do.
    selectors: tuple[str, ...] | None
    # A device plugin's GPUs will do too.
    or_plugins: bool


class DeviceInventory:
    """The four kinds as they were read, and the GPUs of each node that follow from them."""

    def __init__(self, fleet: Fleet, settings: Settings) -> None:
        self._fleet, self._settings = fleet, settings
        self.slices: dict[Key, Slice] = {}
        self.classes: dict[Key, DeviceClass] = {}
        self.claims: dict[Key, DeviceClaim] = {}
        self.templates: dict[Key, DeviceClaim] = {}
        # Why the four cannot be relied on just now.
        self.trouble: Callable[[], str | None] = lambda: None
        # How many nodes have each.
        self.models: Counter[DeviceModel] = Counter()
        # What each need comes to, until a class or the models change.
        self.asks: dict[DeviceNeed, Ask | None] = {}
        self._slices_on: dict[str, dict[Key, Slice]] = {}
        self._nodes_of: dict[Pool, str] = {}
        self._claims_in: dict[Pool, set[Key]] = {}
        self._masks: dict[_Want, Mask] = {}

    def slice_changed(self, key: Key, old: Slice | None) -> set[str]:
        """Returns the nodes whose GPUs may have changed."""
        was, now = (each if each and self._has_gpus(each) else None for each in (old, self.slices.get(key)))
        nodes = {each.node for each in (was, now) if each}
        self.asks.clear()
        for node in nodes:
            self._count(node, -1)
        if was:
            del self._slices_on[was.node][key]
        if now:
            self._slices_on.setdefault(now.node, {})[key] = now
        for node in nodes:
            self._count(node, 1)
        return nodes

    def claim_changed(self, key: Key, old: DeviceClaim | None) -> None:
        was, now = _pools(old), _pools(self.claims.get(key))
        for pool in was - now:
            self._claims_in[pool].remove(key)
            if not self._claims_in[pool]:
                del self._claims_in[pool]
        for pool in now:
            self._claims_in.setdefault(pool, set()).add(key)
        for node in {self._nodes_of.get(pool, "") for pool in was | now}:
            self.node_changed(node)

    def node_changed(self, name: str) -> None:
        if (row := self._fleet.rows.get(name)) is not None:
            for want, mask in self._masks.items():
                self._masks[want] = mask = grown(mask, row, False)
                mask[row] = self._serves(name, want)

    def gpus_on(self, node: str) -> dict[DeviceId, DeviceModel]:
        """Only the newest generation of each pool counts."""
        slices = sorted(self._slices_on.get(node, {}).values(), key=lambda each: each.generation)
        newest = {(each.driver, each.pool): each.generation for each in slices}
        return {
            (each.driver, each.pool, name): model
            for each in slices
            if each.generation == newest[each.driver, each.pool]
            for name, model in each.devices.items()
        }

    def claims_on(self, node: str) -> set[Key]:
        pools = {(each.driver, each.pool) for each in self._slices_on.get(node, {}).values()}
        return {key for pool in pools for key in self._claims_in.get(pool, ())}

    def allocated(self, claim: DeviceClaim) -> tuple[str | None, list[DeviceModel]]:
        """The node on which the claim has GPUs, and those."""
        node = next((self._nodes_of[pool] for pool in _pools(claim) if pool in self._nodes_of), None)
        gpus = self.gpus_on(node) if node else {}
        return node, [gpus[device] for device in claim.devices or () if device in gpus]

    def class_serving(self, resource: str) -> str | None:
        """Of two classes with one extended resource, the newer serves it."""
        if resource.startswith(IMPLICIT_PREFIX):
            return resource.removeprefix(IMPLICIT_PREFIX)
        serving = [
            (-each.created, name)
            for (_, name), each in self.classes.items()
            if each.extended_resource == resource
        ]
        return min(serving)[1] if serving else None

    def rules(self, pod: Pod) -> Iterator[tuple[str, Mask]]:
        """What is said of a node that lacks the pod's devices, and the nodes that have them."""
        ask, resource = pod.ask, pod.gpu_resource
        if ask and ask.node:
            yield "the pod's claim has its GPUs on another node", self._fleet.named([ask.node])
        elif ask and ask.selection and ask.settled:
            kind = None if ask.selection == ANY_GPUS else resource
            want = _Want(kind, ask.gpus, ask.selection.selectors, or_plugins=False)
            yield "it has too few GPUs that the pod's claim could get", self._serving(want)
        elif pod.gpus and self.models:
            serving = self.classes.get(("", self.class_serving(resource) or ""))
            want = _Want(resource, pod.gpus, serving.selectors if serving else None, or_plugins=True)
            yield f"its GPUs are offered to claims, and not as {resource}", self._serving(want)

    def _has_gpus(self, source: Slice) -> bool:
        return bool(source.node) and self._settings.is_gpu_driver(source.driver)

    def _count(self, node: str, change: int) -> None:
        for model in set(self.gpus_on(node).values()):
            self.models[model] += change
            if not self.models[model]:
                del self.models[model]
        for each in self._slices_on.get(node, {}).values():
            if change > 0:
                self._nodes_of[each.driver, each.pool] = node
            else:
                self._nodes_of.pop((each.driver, each.pool), None)
        if not self._slices_on.get(node):
            self._slices_on.pop(node, None)

    def _serving(self, want: _Want) -> Mask:
        if want not in self._masks:
            if len(self._masks) >= CACHED_WANTS:
                self._masks.clear()
            self._masks[want] = np.array([self._serves(node.name, want) for node in self._fleet.nodes], bool)
        return self._masks[want][: len(self._fleet)]

    def _serves(self, name: str, want: _Want) -> bool:
        """Now or once busy ones come back. Where only some of its GPUs would do, those must be free now."""
        if not name:
            return False
        node = self._fleet.nodes[self._fleet.rows[name]]
        alike = [model for model in node.devices if want.resource in (None, model.resource)]
        if want.or_plugins and (node.allocatable.get(want.resource or "") or not alike):
            return True
        wanted = {
            model for model in set(alike) if want.selectors is not None and meets(model, want.selectors)
        }
        count = sum(model in wanted for model in alike)
        if want.gpus <= count < len(alike):
            taken = (model for key in self.claims_on(name) for model in self.allocated(self.claims[key])[1])
            count -= sum(model in wanted and model.exclusive for model in taken)
        return count >= want.gpus


def _pools(claim: DeviceClaim | None) -> set[Pool]:
    return {(driver, pool) for driver, pool, _ in claim.devices or ()} if claim else set()
