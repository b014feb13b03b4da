"""The running extender's mode and flags, for the commands that must agree with it."""

from typing import Any

import typer

from firstdone.cluster.stored_settings import running_policy
from firstdone.scheduler.settings import Settings

__all__ = ["given_flags", "running_policy"]

# The field of `Settings` that each flag sets.
_FIELDS = {
    "default_max_wait": "max_wait",
    "scheduler_name": "scheduler",
    "gpu_resource": "gpu_names",
    "not_gpu_resource": "other_names",
} | {name: name for name in ("mode", "tie", "default_tokens", "series_for_all")}


def given_flags(invocation: typer.Context, flags: Settings) -> dict[str, Any]:
    """The fields of `flags` that the command line set, which override the extender's."""
    return {
        field: getattr(flags, field)
        for name, field in _FIELDS.items()
        if (origin := invocation.get_parameter_source(name)) and origin.name != "DEFAULT"
    }
