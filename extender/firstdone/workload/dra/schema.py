"""The parts of the objects of resource.k8s.io/v1 that firstdone reads."""

from typing import Any

from firstdone.kube.objects import Meta, ObjectPart, Owner, Taint


class Capacity(ObjectPart, frozen=True):
    """An entry of a device's `capacity`."""

    value: str | int | float = 0


class SliceDevice(ObjectPart, frozen=True):
    """An entry of a ResourceSlice's `devices`."""

    name: str = ""
    # Each value is under the name of its type, such as `string` or `version`.
    attributes: dict[str, dict[str, Any]] | None = None
    capacity: dict[str, Capacity] | None = None
    consumes_counters: tuple[ObjectPart, ...] | None = None
    allow_multiple_allocations: bool | None = None
    taints: tuple[Taint, ...] | None = None
    # Where a file in v1beta1 has all but the name.
    basic: "SliceDevice | None" = None


class SlicePool(ObjectPart, frozen=True):
    """A ResourceSlice's `spec.pool`."""

    name: str = ""
    generation: int = 0


class SliceSpec(ObjectPart, frozen=True):
    """A ResourceSlice's `spec`."""

    driver: str = ""
    node_name: str = ""
    pool: SlicePool = SlicePool()
    devices: tuple[SliceDevice, ...] | None = None


class SliceObject(ObjectPart, frozen=True):
    """A ResourceSlice: some of the devices that a driver has found."""

    metadata: Meta = Meta()
    spec: SliceSpec = SliceSpec()


class Expression(ObjectPart, frozen=True):
    """The `cel` of a selector."""

    expression: str = ""


class DeviceSelector(ObjectPart, frozen=True):
    """An entry of the `selectors` of a class or a request."""

    cel: Expression = Expression()


class DeviceClassSpec(ObjectPart, frozen=True):
    """A DeviceClass's `spec`."""

    selectors: tuple[DeviceSelector, ...] | None = None
    extended_resource_name: str | None = None


class DeviceClassObject(ObjectPart, frozen=True):
    """A DeviceClass: a name for the devices that meet some selectors."""

    metadata: Meta = Meta()
    spec: DeviceClassSpec = DeviceClassSpec()


class ExactRequest(ObjectPart, frozen=True):
    """A request's `exactly`, or an entry of its `firstAvailable`."""

    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] | None = None
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool | None = None
    tolerations: tuple[ObjectPart, ...] | None = None
    capacity: ObjectPart | None = None


class DeviceRequest(ExactRequest, frozen=True):
    """An entry of a ResourceClaim's `requests`. A file in v1beta1 has the fields of `exactly` right here."""

    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] | None = None


class DeviceRequests(ObjectPart, frozen=True):
    """A ResourceClaim's `spec.devices`."""

    requests: tuple[DeviceRequest, ...] | None = None
    constraints: tuple[ObjectPart, ...] | None = None


class ResourceClaimSpec(ObjectPart, frozen=True):
    """A ResourceClaim's `spec`."""

    devices: DeviceRequests = DeviceRequests()


class AllocatedDevice(ObjectPart, frozen=True):
    """An entry of an allocation's `results`."""

    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool | None = None


class AllocatedDevices(ObjectPart, frozen=True):
    """A ResourceClaim's `status.allocation.devices`."""

    results: tuple[AllocatedDevice, ...] | None = None


class Allocation(ObjectPart, frozen=True):
    """A ResourceClaim's `status.allocation`."""

    devices: AllocatedDevices = AllocatedDevices()


class ResourceClaimStatus(ObjectPart, frozen=True):
    """A ResourceClaim's `status`."""

    allocation: Allocation | None = None
    reserved_for: tuple[Owner, ...] | None = None


class ResourceClaimObject(ObjectPart, frozen=True):
    """A ResourceClaim, or the `spec` of a template for one."""

    metadata: Meta = Meta()
    spec: ResourceClaimSpec = ResourceClaimSpec()
    status: ResourceClaimStatus = ResourceClaimStatus()


class ClaimTemplateObject(ObjectPart, frozen=True):
    """A ResourceClaimTemplate, from which Kubernetes makes a claim for each pod."""

    metadata: Meta = Meta()
    spec: ResourceClaimObject = ResourceClaimObject()
