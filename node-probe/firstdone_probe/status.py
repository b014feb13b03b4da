"""What the daemon knows at one moment, as its metrics and health check show it."""

import msgspec

from firstdone.formats.inventory import Inventory
from firstdone.formats.profile import Outcome, Profile
from firstdone_probe.messages import Survey

# One such survey may be a driver restarting.
CUT_OFF_SURVEYS = 3


class GpuAccess:
    """Notices when the container loses GPUs that it had, as a reload of systemd can make it."""

    def __init__(self) -> None:
        self._had_gpus = False
        self._cut_off_surveys = 0

    def notice(self, survey: Survey) -> None:
        self._had_gpus |= survey.driver is not None
        self._cut_off_surveys = self._cut_off_surveys + 1 if survey.cut_off else 0

    @property
    def fault(self) -> str | None:
        lost = self._had_gpus and self._cut_off_surveys >= CUT_OFF_SURVEYS
        return "this container has lost its GPUs, and only a restart gets them back" if lost else None


class DaemonStatus(msgspec.Struct, frozen=True, kw_only=True):
    """A copy of the daemon's state that another thread may read."""

    profile: Profile
    inventory: Inventory | None = None
    # Those that belong to no one device: `devices` and `models`.
    collectors: dict[str, Outcome] = {}
    connected: bool = False
    node_writes: int = 0
    node_write_failures: int = 0
    # What only a new container can fix.
    fault: str | None = None
