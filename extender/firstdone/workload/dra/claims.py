"""What claims ask for and hold, and which of them a pod uses."""

import sys
from functools import lru_cache
from typing import NamedTuple

from firstdone.kube.objects import PodObject
from firstdone.workload.dra.devices import DeviceId
from firstdone.workload.dra.schema import (
    ClaimTemplateObject,
    DeviceClassObject,
    DeviceRequest,
    DeviceSelector,
    ResourceClaimObject,
)
from firstdone.workload.resources import MOST_GPUS

# Every class can be asked for as an extended resource under this prefix.
IMPLICIT_PREFIX = "deviceclass.resource.kubernetes.io/"


class DeviceClass(NamedTuple):
    """The selectors that a class stands for, and the extended resource that it serves."""

    selectors: tuple[str, ...]
    extended_resource: str | None
    created: float


class DeviceNeed(NamedTuple):
    """One request of a claim."""

    device_class: str
    selectors: tuple[str, ...] = ()
    devices: int = 1
    # Why the number or the kind of its devices is known only once it is allocated.
    varies: str | None = None
    # Why a node with that many free devices might still not serve it.
    demands: str | None = None
    # Its later choices are of other classes.
    has_other_classes: bool = False


class DeviceClaim(NamedTuple):
    """A ResourceClaim, or a template for one."""

    needs: tuple[DeviceNeed, ...]
    # None until it is allocated.
    devices: tuple[DeviceId, ...] | None = None
    # The uids of its pods.
    reserved_for: tuple[str, ...] = ()


class ClaimUse(NamedTuple):
    """An entry of a pod's `resourceClaims`. One with a template has a claim once Kubernetes has made it."""

    claim: str | None
    template: str | None


def read_device_class(source: DeviceClassObject) -> DeviceClass:
    created = source.metadata.creation_timestamp
    return DeviceClass(
        _expressions(source.spec.selectors),
        source.spec.extended_resource_name,
        created.timestamp() if created else 0.0,
    )


def read_device_claim(source: ResourceClaimObject) -> DeviceClaim:
    asked, allocation = source.spec.devices, source.status.allocation
    devices = tuple(
        (sys.intern(each.driver), sys.intern(each.pool), sys.intern(each.device))
        for each in (allocation.devices.results if allocation else None) or ()
        if not each.admin_access
    )
    return DeviceClaim(
        _needs(asked.requests or (), bool(asked.constraints)),
        devices if allocation else None,
        tuple(consumer.uid for consumer in source.status.reserved_for or ()),
    )


def read_claim_template(source: ClaimTemplateObject) -> DeviceClaim:
    return read_device_claim(source.spec)


def claim_uses(pod: PodObject) -> list[ClaimUse]:
    made = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses or ()}
    return [
        ClaimUse(each.resource_claim_name or made.get(each.name), each.resource_claim_template_name)
        for each in pod.spec.resource_claims or ()
        # A status with no claim's name says that none was needed.
        if each.name not in made or made[each.name]
    ]


@lru_cache(maxsize=1024)
def _needs(requests: tuple[DeviceRequest, ...], constrained: bool) -> tuple[DeviceNeed, ...]:
    """The claims of one template share the result. Admin access, as an exporter has, takes no device."""
    return tuple(_need(each, constrained) for each in requests if not (each.exactly or each).admin_access)


def _need(request: DeviceRequest, constrained: bool) -> DeviceNeed:
    options = request.first_available or (request.exactly or request,)
    first = options[0]
    need = DeviceNeed(
        first.device_class_name,
        _expressions(first.selectors),
        min(max(min(each.count for each in options), 1), MOST_GPUS),
    )
    if len(options) > 1:
        return need._replace(
            selectors=(),
            varies="takes the first available of several choices",
            has_other_classes=any(each.device_class_name != need.device_class for each in options),
        )
    if first.allocation_mode != "ExactCount":
        return need._replace(varies="takes all of a node's devices, not a fixed count")
    if first.tolerations:
        return need._replace(demands="tolerates tainted devices")
    if first.capacity:
        return need._replace(demands="asks for a part of a device's capacity")
    if constrained:
        return need._replace(demands="has constraints among its devices")
    return need


def _expressions(selectors: tuple[DeviceSelector, ...] | None) -> tuple[str, ...]:
    return tuple(sys.intern(each.cel.expression) for each in selectors or ())
