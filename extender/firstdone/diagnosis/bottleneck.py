"""Where the seconds of a load go: the disk, the loader and the link."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, Self

from firstdone.formats.profile import Device, Figure
from firstdone.workload.annotations import Declared

Bottleneck = Literal["disk", "loader", "link"]

GB = 1e9
NOTHING_DECLARED = Declared()


class LoadSplit(NamedTuple):
    """Speeds in bytes a second. Shares in seconds a GB, and None where a speed they need is unknown."""

    cold: float | None
    warm: float | None
    link: float | None
    # A CPU, or a GPU with unified memory.
    linkless: bool = False

    @classmethod
    def of(cls, devices: Sequence[Device], declared: Declared = NOTHING_DECLARED) -> Self:
        """What is declared, else the slowest of the devices, since a pod could get any of them."""
        return cls(
            cold=declared.cold_load_speed or lowest(device.cold_load for device in devices),
            warm=declared.warm_load_speed or lowest(device.warm_load for device in devices),
            link=declared.link_speed or lowest(device.link_speed for device in devices),
            linkless=bool(devices) and all(device.kind == "cpu" or device.unified for device in devices),
        )

    @property
    def disk_s(self) -> float | None:
        # On a very fast disk, noise can put cold above warm.
        return max(0.0, GB / self.cold - GB / self.warm) if self.cold and self.warm else None

    @property
    def other_s(self) -> float | None:
        return GB / self.warm if self.warm else None

    @property
    def link_s(self) -> float | None:
        return min(GB / self.link, GB / self.warm) if self.link and self.warm else None

    @property
    def loader_s(self) -> float | None:
        """With no figure for the link, all that is not the disk's."""
        return self.other_s and self.other_s - (self.link_s or 0)

    @property
    def tells_loader_from_link(self) -> bool:
        return self.linkless or self.link is not None

    @property
    def warm_bottleneck(self) -> Bottleneck | None:
        if self.loader_s is None:
            return None
        return "link" if (self.link_s or 0) > self.loader_s else "loader"

    @property
    def cold_bottleneck(self) -> Bottleneck | None:
        if self.disk_s is None:
            return None
        return "disk" if self.disk_s >= max(self.link_s or 0, self.loader_s or 0) else self.warm_bottleneck


def lowest(figures: Iterable[Figure | None]) -> float | None:
    return min((figure.value for figure in figures if figure), default=None)
