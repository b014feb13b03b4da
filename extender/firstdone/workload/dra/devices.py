"""The devices of a ResourceSlice, each reduced to what it has in common with others of its model."""

import re
import sys
from functools import lru_cache
from typing import NamedTuple

from firstdone.workload.dra.schema import SliceDevice, SliceObject
from firstdone.workload.resources import parse_quantity

Value = str | int | float | bool | tuple[int, ...]
# A device's driver, pool and name.
DeviceId = tuple[str, str, str]

# These tell one device from the next. Keeping them for 40,000 GPUs would take 30 MB.
_IDENTIFYING = re.compile(r"uuid|serial|pci|numa|index|minor|address$", re.IGNORECASE)
_VERSION = re.compile(r"v?([0-9]{1,9})(?:\.([0-9]{1,9}))?(?:\.([0-9]{1,9}))?")


class DeviceModel(NamedTuple):
    """What like devices share. Names are qualified, as in `gpu.nvidia.com/memory`."""

    driver: str
    attributes: tuple[tuple[str, Value], ...]
    capacity: tuple[tuple[str, float], ...]
    # False if claims can share it, or if it overlaps others: it may then be free though allocated, or not.
    exclusive: bool = True

    @property
    def name(self) -> str:
        return self._text("productName") or self._text("model")

    @property
    def memory(self) -> float | None:
        return dict(self.capacity).get(f"{self.driver}/memory") or None

    @property
    def partition(self) -> str:
        """Spelt as a device plugin would name it. Empty for a whole card."""
        return (
            f"mig-{self._text('profile')}" if self._text("type") == "mig" else self._text("partitionProfile")
        )

    @property
    def resource(self) -> str:
        return resource_of(self.driver, self._text("type"))

    def _text(self, name: str) -> str:
        return str(dict(self.attributes).get(f"{self.driver}/{name}", ""))


class Slice(NamedTuple):
    """One node's devices of one driver, by name, less those that a taint keeps pods off."""

    node: str
    driver: str
    pool: str
    generation: int
    devices: dict[str, DeviceModel]


def resource_of(driver: str, device_type: str = "") -> str:
    """The name under which a driver's devices are counted: for whole cards, that of the device plugin."""
    return f"{driver.removeprefix('gpu.')}/{device_type if device_type in ('mig', 'vfio') else 'gpu'}"


def is_identifying(attribute: str) -> bool:
    return _IDENTIFYING.search(attribute) is not None


def parse_version(text: str) -> tuple[int, ...]:
    match = _VERSION.match(text)
    return tuple(int(part or 0) for part in match.groups()) if match else ()


def read_slice(source: SliceObject) -> Slice:
    spec, driver = source.spec, sys.intern(source.spec.driver)
    devices = {
        sys.intern(device.name): _shared(_model(driver, device.basic or device))
        for device in spec.devices or ()
        if not any(
            each.effect in ("NoSchedule", "NoExecute") for each in (device.basic or device).taints or ()
        )
    }
    return Slice(
        sys.intern(spec.node_name), driver, sys.intern(spec.pool.name), spec.pool.generation, devices
    )


def _model(driver: str, device: SliceDevice) -> DeviceModel:
    def qualified(name: str) -> str:
        return name if "/" in name else f"{driver}/{name}"

    attributes = {
        qualified(name): _typed(kind, str(value))
        for name, typed in (device.attributes or {}).items()
        for kind, value in typed.items()
        if isinstance(value, str | int | float) and not is_identifying(name)
    }
    capacity = {qualified(name): parse_quantity(each.value) for name, each in (device.capacity or {}).items()}
    exclusive = not (device.consumes_counters or device.allow_multiple_allocations)
    return DeviceModel(driver, tuple(sorted(attributes.items())), tuple(sorted(capacity.items())), exclusive)


def _typed(kind: str, text: str) -> Value:
    """A file's numbers and booleans are read as text."""
    if kind == "int":
        return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else text
    return parse_version(text) if kind == "version" else text.lower() == "true" if kind == "bool" else text


@lru_cache(maxsize=1024)
def _shared(model: DeviceModel) -> DeviceModel:
    """One copy serves all that are equal."""
    return model
