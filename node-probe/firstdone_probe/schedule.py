"""When each device is next to be measured, whether it may be, and when the probe must restart. Pure."""

import random
from collections.abc import Mapping

from firstdone.formats.profile import Device
from firstdone_probe.messages import Survey
from firstdone_probe.prober import reason_to_skip

PERIOD_S = 24 * 3600
# So that nodes installed together do not all load a shared disk together.
JITTER = 0.1
# After giving way, long enough for the newcomer to load its model. After a failure it doubles each time.
RETRY_S = 300
# One such survey may be a driver restarting.
CUT_OFF_SURVEYS = 3


class Schedule:
    """When each device falls due, by its last attempt and any change of hardware."""

    def __init__(self) -> None:
        # One draw for the node, so that its devices fall due together and share a test file.
        self._period_s = PERIOD_S * random.uniform(1 - JITTER, 1 + JITTER)
        self._due: dict[str, float] = {}
        self._failures: dict[str, int] = {}
        self._hardware: dict[str, object] = {}

    def request_all(self) -> None:
        self._due.clear()
        self._failures.clear()

    def notice(self, survey: Survey) -> None:
        """A device with a new slot, driver or path to another is due at once."""
        for device in survey.devices:
            hardware: object = device.name
            if device.kind != "cpu":
                paths = {(pair.devices, pair.path) for pair in survey.pairs if device.id in pair.devices}
                hardware = (device.bus_id, survey.driver, paths)
            if self._hardware.get(device.id) != hardware and not (
                survey.problems and device.id in self._hardware
            ):
                self._hardware[device.id] = hardware
                self._due.pop(device.id, None)

    def notice_departure(self, devices: tuple[Device, ...]) -> None:
        """The pod that a measurement gave way to may be the one that left."""
        for device in devices:
            if device.skipped:
                self._due.pop(device.id, None)

    def is_due(self, device: Device, now: float) -> bool:
        return now >= self._due.get(device.id, now)

    def record(self, device: Device, now: float) -> None:
        """After an attempt to measure it."""
        if device.skipped:
            wait = float(RETRY_S)
        elif device.failures:
            self._failures[device.id] = self._failures.get(device.id, 0) + 1
            wait = min(RETRY_S * 2 ** (self._failures[device.id] - 1), PERIOD_S)
        else:
            self._failures.pop(device.id, None)
            wait = self._period_s
        self._due[device.id] = now + wait


class GpuAccess:
    """Notices when a new container would reach GPUs that this one cannot.

    A container gets its devices and the driver's libraries as it starts. A reload of systemd can take the
    first away, and a new driver no longer matches the second. Where the GPUs never worked and the driver
    has not changed, a restart would only make a crash loop.
    """

    def __init__(self) -> None:
        self._worked = False
        self._first: Survey | None = None
        self._cut_off_surveys = 0

    def notice(self, survey: Survey) -> None:
        self._first = self._first or survey
        self._worked |= survey.driver is not None and not survey.cut_off
        is_new_driver = survey.kernel_module not in ("", self._first.kernel_module)
        would_help = survey.cut_off and (self._worked or is_new_driver)
        self._cut_off_surveys = self._cut_off_surveys + 1 if would_help else 0

    @property
    def fault(self) -> str | None:
        lost = self._cut_off_surveys >= CUT_OFF_SURVEYS
        return "this container cannot reach the GPUs, and only a restart can help" if lost else None


def reason_to_wait(device: Device, survey: Survey, holders: Mapping[str, int] | None) -> str | None:
    if device.kind == "cpu":
        return None
    if reason := reason_to_skip(device, survey):
        return reason
    if holders is None:
        return "the API server cannot say whether a pod holds it"
    # Kubernetes tells how many GPUs a pod holds, not which. Once that many are at work, the rest are free.
    if sum(holders.values()) > len(survey.in_use):
        return "it may be allotted to a pod"
    return None
