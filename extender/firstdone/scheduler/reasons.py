"""Why a pod is not planned."""

from enum import StrEnum
from typing import NamedTuple


class Cause(StrEnum):
    """The `reason` label of `firstdone_unplanned_pods`. docs/holding.md says what to do about each."""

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
