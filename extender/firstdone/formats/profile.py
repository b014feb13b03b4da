"""The `profile` annotation: what the probe measured on a node, in base units. Unknown is None, never 0."""

from typing import Annotated, Any, Literal, get_args

import msgspec

from firstdone.formats.versions import decode_versioned

PROFILE_VERSION = 1

# Bounded so that no arithmetic on a corrupt profile can overflow.
Positive = Annotated[float, msgspec.Meta(ge=1, le=1e20)]
Count = Annotated[int, msgspec.Meta(ge=1, le=1_000_000)]
# One for each maker in the probe's `vendors`, in the order in which a profile lists them.
DeviceKind = Literal["cuda", "rocm", "mps", "cpu"]
DEVICE_KINDS: tuple[DeviceKind, ...] = get_args(DeviceKind)
# "nvlink" also stands for AMD's Infinity Fabric.
Interconnect = Literal["nvlink", "p2p", "shm"]
P2PObstacle = Literal["driver", "topology"]

# Bytes a second on one lane, after line coding.
_LANE_SPEED = {1: 0.25e9, 2: 0.5e9, 3: 0.9846e9, 4: 1.969e9, 5: 3.938e9, 6: 7.563e9}


class Figure(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A measured rate, and how far to trust it."""

    value: Positive
    # (highest - lowest) / median, over the runs.
    spread: float | None = None
    # Why the value may be wrong, in a few words.
    flags: tuple[str, ...] = ()


class Pcie(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The generation and lanes of one hop, as far as they are known."""

    generation: Count | None = None
    width: Count | None = None

    @property
    def paper_speed(self) -> float | None:
        return _LANE_SPEED.get(self.generation or 0, 0) * (self.width or 0) or None

    def __str__(self) -> str:
        generation = f" {self.generation}.0" if self.generation else ""
        width = f" x{self.width}" if self.width else ""
        return f"PCIe{generation}{width}"


class Link(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The way from the host to a card: what it runs at, and what each part could."""

    # Cards slow their link to save power, so only the reading taken during a copy says what it can do.
    loaded: Pcie = Pcie()
    idle: Pcie = Pcie()
    # The most that each end supports.
    card: Pcie = Pcie()
    slot: Pcie = Pcie()
    # The links between the slot's switch or chipset and the CPU, nearest first.
    upstream: tuple[Pcie, ...] = ()


class Loader(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How the load figures were taken."""

    name: str
    file_bytes: Positive
    runs: Count


class Outcome(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A collector's last attempt. After a failure the figures are still those of `measured_at`."""

    duration_s: float
    error: str | None = None
    # The last success, in Unix time.
    measured_at: Annotated[int, msgspec.Meta(ge=0, le=2**40)] | None = None


class Measurements(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The part of a device that the probe's collectors fill in."""

    # Bytes a second.
    cold_load: Figure | None = None
    warm_load: Figure | None = None
    link_speed: Figure | None = None
    memory_bandwidth: Figure | None = None
    # Operations a second in a dense matrix product: 16-bit on a GPU, 32-bit on a CPU.
    matmul_flops: Figure | None = None
    link: Link | None = None
    loader: Loader | None = None
    # The threads that a CPU's figures were measured with.
    threads: Count | None = None


# Not kw_only, so that its own fields come first in the JSON.
class Device(Measurements, frozen=True, omit_defaults=True):
    """A GPU or the CPU: what it is, what it measured, and how the last attempts went."""

    id: str
    kind: DeviceKind
    name: str
    memory_bytes: Positive | None = None
    compute_capability: float | None = None
    bus_id: str | None = None
    # An accelerator that shares the host's memory, and so has no link.
    unified: bool = False
    collectors: dict[str, Outcome] = {}
    # Why a measurement that is due has not been taken.
    skipped: str | None = None

    @property
    def label(self) -> str:
        return f"{self.name} at {self.bus_id}" if self.bus_id else self.name

    @property
    def figures(self) -> dict[str, Figure]:
        """Those that are known, by field name."""
        fields = msgspec.structs.asdict(self)
        return {name: value for name, value in fields.items() if isinstance(value, Figure)}

    @property
    def failures(self) -> dict[str, str]:
        """The error of each collector whose last attempt failed."""
        return {name: outcome.error for name, outcome in self.collectors.items() if outcome.error}

    @property
    def errors(self) -> dict[str, list[str]]:
        """The collectors that failed, by their error."""
        failures = self.failures
        return {error: [name for name in failures if failures[name] == error] for error in failures.values()}

    @property
    def measured_at(self) -> int | None:
        """When the oldest of its figures was measured."""
        return min((each.measured_at for each in self.collectors.values() if each.measured_at), default=None)


class Pair(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The path that NCCL would take between two GPUs."""

    devices: tuple[str, str]
    path: Interconnect
    # Bytes a second, one way.
    bandwidth: Figure | None = None
    through_switch: bool = False
    # Why the path is shared memory. Empty where the driver does not say.
    p2p_obstacles: tuple[P2PObstacle, ...] = ()


class Profile(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """All that the probe knows of one node's hardware."""

    version: int
    devices: tuple[Device, ...] = ()
    pairs: tuple[Pair, ...] = ()
    driver: str | None = None
    # What kept the probe from seeing every GPU.
    problems: tuple[str, ...] = ()


class _DeviceOutline(msgspec.Struct):
    """All that can be assumed of a device of any kind."""

    id: str
    kind: str


class _PairOutline(msgspec.Struct):
    """All that can be assumed of a path between devices of any kind."""

    devices: tuple[str, str]


class _ProfileOutline(msgspec.Struct):
    """Enough of a profile to tell which of its parts this release can read."""

    devices: tuple[_DeviceOutline, ...] = ()
    pairs: tuple[_PairOutline, ...] = ()


def read_profile(text: str) -> Profile:
    """Leaves out a device of a kind that only a newer probe knows, and the pairs that name it."""
    outline = decode_versioned(text, _ProfileOutline, version=PROFILE_VERSION)
    if unknown := {device.id for device in outline.devices if device.kind not in DEVICE_KINDS}:
        stored = decode_versioned(text, dict[str, Any], version=PROFILE_VERSION)
        stored["devices"] = [each for each in stored["devices"] if each["kind"] in DEVICE_KINDS]
        stored["pairs"] = [each for each in stored.get("pairs", ()) if unknown.isdisjoint(each["devices"])]
        text = msgspec.json.encode(stored).decode()
    return decode_versioned(text, Profile, version=PROFILE_VERSION)
