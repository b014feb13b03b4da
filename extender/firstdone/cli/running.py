"""The running extender's mode and flags, for the commands that must agree with it."""

from pathlib import Path
from typing import Any

import typer

from firstdone.cluster import stored_settings
from firstdone.cluster.contents import Objects
from firstdone.formats.versions import UnreadableError
from firstdone.kube.client import Api, ApiError
from firstdone.kube.units import duration
from firstdone.scheduler.settings import Settings

# Several renewals, and room for clocks that differ.
SILENT_S = 4 * stored_settings.RENEW_S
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


def running_policy(source: Api | Path, objects: Objects, now: float) -> tuple[Settings | None, list[str]]:
    """None if it cannot be read. Then the warnings that a person should see."""
    try:
        in_file = next(filter(stored_settings.is_settings, objects.documents), {})
        found = stored_settings.settings_in(
            in_file if isinstance(source, Path) else stored_settings.fetch(source)
        )
        why = (
            f"the file has no {stored_settings.NAME}"
            if isinstance(source, Path)
            else "none says that it is running"
        )
    except (ApiError, UnreadableError) as error:
        found, why = None, f"{stored_settings.NAME}: {error}"
    if found is None:
        assumed = "this assumes the defaults of `serve`, and any flags given here"
        return None, [f"could not read the extender's mode and flags ({why}); {assumed}"]
    if isinstance(source, Api) and now - found.renewed > SILENT_S:
        silence = duration(now - found.renewed)
        return found.settings, [
            f"the extender has not renewed its settings for {silence}; run `firstdone doctor`"
        ]
    return found.settings, []
