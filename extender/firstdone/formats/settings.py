"""How the leading extender runs, as it is stored for `firstdone queue` and the other commands."""

from typing import Literal, get_args

import msgspec

SETTINGS_VERSION = 1
# So that a reader can tell an extender that runs from one that died.
RENEW_S = 30.0

ModeName = Literal["plan", "score", "shadow"]
MODES = get_args(ModeName)


class StoredPolicy(msgspec.Struct, frozen=True, kw_only=True):
    """A `Settings`. The names here never change, whatever the code's do."""

    mode: ModeName = "plan"
    tie: float = 0.1
    default_tokens: float = 1e6
    max_wait: float | None = None
    scheduler: str = "firstdone"
    series_for_all: bool = False
    gpu_names: frozenset[str] = frozenset()
    other_names: frozenset[str] = frozenset()


class StoredSettings(msgspec.Struct, frozen=True, kw_only=True):
    """An extender's mode and flags, and when it last said so."""

    version: int
    renewed: float
    policy: StoredPolicy
