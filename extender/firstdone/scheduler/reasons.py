"""Why a pod is not planned, and why one is held."""

import math
from enum import Enum, StrEnum, auto
from typing import NamedTuple


class Cause(StrEnum):
    """The `reason` label of `firstdone_unplanned_pods`. docs/scheduling.md says what to do about each."""

    NO_ANNOTATIONS = "no-annotations"
    NO_TOKENS = "no-tokens"
    SERIES = "series"
    RESTART_POLICY = "restart-policy"
    SERVER = "server"
    NO_GPU = "no-gpu"
    GATED = "gated"
    GANG = "gang"
    POD_AFFINITY = "pod-affinity"
    HOST_PORT = "host-port"
    RESOURCE_CLAIM = "resource-claim"
    VOLUME = "volume"
    RIGHTS = "rights"
    PREEMPTION = "preemption"
    INFERRED_MODEL = "inferred-model"
    MAX_WAIT = "max-wait"


class Reason(NamedTuple):
    """A cause, with its particulars."""

    cause: Cause
    # For people, such as "its claim data is not known".
    text: str

    @property
    def is_news(self) -> bool:
        """Worth an Event. The rest are what the user asked for."""
        return self.cause not in (Cause.MAX_WAIT, Cause.GATED, Cause.NO_GPU)


class HoldCause(Enum):
    """Why a pod takes none of the free nodes that it fits."""

    # A busy node would finish it sooner.
    FASTER = auto()
    # The free node is dead, or failing, or cannot attach its volume.
    UNSOUND = auto()
    AHEAD = auto()
    # A held pod of higher priority turned the node down, and could evict this one from it.
    PRIORITY = auto()
    # Its gang lacks members, or GPUs for all of them.
    MEMBERS = auto()
    GANG = auto()


class Hold(NamedTuple):
    """A cause, with its particulars. Nodes are rows of the fleet, and times are seconds from now."""

    cause: HoldCause
    # The best node that it turns down, and its time there.
    free: int
    there: float
    # The node that it waits for, if any is expected to have room, and when it would start and end there.
    awaited: int | None = None
    wait: float = math.inf
    done: float = math.inf
