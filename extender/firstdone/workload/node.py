"""A node, parsed once: its figures, and what decides which pods may run on it."""

import sys
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

import msgspec

from firstdone.formats.inventory import Inventory, read_inventory
from firstdone.formats.profile import Profile, read_profile
from firstdone.formats.versions import UnreadableError
from firstdone.kube import keys
from firstdone.kube.objects import NodeObject, Taint
from firstdone.kube.quantities import LARGEST
from firstdone.models.names import image_key
from firstdone.workload.annotations import Declared, read_declared
from firstdone.workload.dra.devices import DeviceModel
from firstdone.workload.resources import amounts

T = TypeVar("T")

# Smaller images pull in under a second, and every node lists dozens of them.
SMALLEST_IMAGE = 50_000_000
CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")


class Node(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A machine of the cluster, as far as firstdone cares."""

    name: str
    labels: dict[str, str] = {}
    # Those that keep pods off, with a cordon and unreadiness among them.
    taints: tuple[Taint, ...] = ()
    ready: bool = True
    allocatable: dict[str, float] = {}
    # The GPUs of its ResourceSlices, which the cache adds.
    devices: tuple[DeviceModel, ...] = ()
    declared: Declared = Declared()
    profile: Profile | None = None
    inventory: Inventory | None = None
    # Bytes, by `image_key`.
    images: dict[str, float] = {}
    warnings: tuple[str, ...] = ()
    # Of the annotations that were read, so that a heartbeat does not parse them again.
    fingerprint: int = 0


def read_node(node: NodeObject, previous: Node | None = None) -> Node:
    annotations = {
        key: value for key, value in (node.metadata.annotations or {}).items() if "firstdone" in key
    }
    fingerprint = hash(tuple(annotations.items()))
    if previous is None or previous.fingerprint != fingerprint:
        declared, warnings = read_declared(annotations)
        previous = Node(
            name=node.metadata.name,
            declared=declared,
            profile=_stored(annotations, keys.PROFILE, read_profile, warnings),
            inventory=_stored(annotations, keys.MODELS, read_inventory, warnings),
            warnings=tuple(warnings),
            fingerprint=fingerprint,
        )
    return msgspec.structs.replace(
        previous,
        labels={sys.intern(key): sys.intern(value) for key, value in (node.metadata.labels or {}).items()},
        taints=_taints(node),
        ready=_is_ready(node),
        allocatable=amounts(node.status.allocatable or node.status.capacity),
        images={
            image_key(name): image.size_bytes
            for image in node.status.images
            if SMALLEST_IMAGE <= image.size_bytes <= LARGEST
            for name in image.names or ()
        },
    )


def offers(node: Node) -> dict[str, float]:
    """A device plugin's count outranks the slices', since both are of the same cards."""
    in_slices = Counter(model.resource for model in node.devices)
    offered = node.allocatable | {
        name: float(gpus) for name, gpus in in_slices.items() if not node.allocatable.get(name)
    }
    # A node in a file may have been written with figures alone.
    return offered or {keys.GPU_RESOURCE: 1.0}


def _stored(annotations: dict[str, str], key: str, read: Callable[[str], T], warnings: list[str]) -> T | None:
    try:
        return read(annotations[key]) if key in annotations else None
    except UnreadableError as error:
        warnings.append(f"{key} is ignored: {error}")
        return None


def _is_ready(node: NodeObject) -> bool:
    return all(
        condition.status == "True" for condition in node.status.conditions if condition.type == "Ready"
    )


def _taints(node: NodeObject) -> tuple[Taint, ...]:
    taints = [taint for taint in node.spec.taints or () if taint.effect != "PreferNoSchedule"]
    # The node controller adds these two itself, but only after a delay.
    if node.spec.unschedulable:
        taints.append(CORDON)
    if not _is_ready(node):
        taints.append(Taint(key="node.kubernetes.io/not-ready", effect="NoSchedule"))
    return tuple(dict.fromkeys(taints))
