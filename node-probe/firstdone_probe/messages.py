"""What the probe asks of a child process, and what the child answers, each as one line of JSON."""

import msgspec

from firstdone.formats.profile import Device, Measurements, Pair


class ScratchFile(msgspec.Struct, frozen=True, kw_only=True):
    """The file that loads are timed on. It has no name, so the child inherits it open."""

    descriptor: int
    size: int
    flags: tuple[str, ...] = ()


class SurveyTask(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    """Asks a child which devices there are."""

    root: str


class MeasureTask(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    """Asks a child to run these collectors, in order."""

    root: str
    # One device, or for the interconnect all those in `pairs`.
    devices: tuple[Device, ...]
    collectors: tuple[str, ...]
    scratch: ScratchFile | None = None
    pairs: tuple[Pair, ...] = ()


class Survey(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    """The devices that are there now, without figures, and which of them may not be measured."""

    devices: tuple[Device, ...] = ()
    pairs: tuple[Pair, ...] = ()
    driver: str | None = None
    in_use: frozenset[str] = frozenset()
    partitioned: frozenset[str] = frozenset()
    problems: tuple[str, ...] = ()
    # NVML does not start, for a cause that may lie in what this container was given.
    cut_off: bool = False
    # The version of NVIDIA's driver that the host has loaded, known without NVML.
    kernel_module: str = ""


class Readings(Measurements, frozen=True, kw_only=True):
    """What one collector measured. Empty where it had no data, which is no error."""

    pairs: tuple[Pair, ...] = ()


class Collected(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    """How one collector's attempt ended."""

    collector: str
    duration_s: float
    readings: Readings = Readings()
    error: str | None = None


class Yielded(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    """The child has stopped because something else wants its GPU."""

    reason: str


Task = SurveyTask | MeasureTask
Reply = Survey | Collected | Yielded
