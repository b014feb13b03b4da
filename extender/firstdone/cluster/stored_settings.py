"""How the leading extender says that it runs, so that `firstdone queue` and the rest can do the same."""

from pathlib import Path

import msgspec

from firstdone.cluster.config_map import SETTINGS
from firstdone.cluster.contents import Objects
from firstdone.formats.settings import RENEW_S, SETTINGS_VERSION, StoredPolicy, StoredSettings
from firstdone.formats.versions import UnreadableError, decode_versioned, recast
from firstdone.kube.client import Api, ApiError
from firstdone.kube.units import duration
from firstdone.scheduler.settings import Settings

# Several renewals, and room for clocks that differ.
SILENT_S = 4 * RENEW_S


def settings_text(settings: Settings, now: float) -> str:
    stored = StoredSettings(version=SETTINGS_VERSION, renewed=now, policy=recast(settings, StoredPolicy))
    return msgspec.json.encode(stored).decode()


def announced(source: Api | Path, objects: Objects) -> StoredSettings | None:
    """None if no extender has run, or the last has stopped. Raises `ApiError` and `UnreadableError`."""
    stored = SETTINGS.among(objects.documents) if isinstance(source, Path) else SETTINGS.fetch(source)
    text = SETTINGS.content(stored)
    return decode_versioned(text, StoredSettings, version=SETTINGS_VERSION) if text else None


def running_policy(source: Api | Path, objects: Objects, now: float) -> tuple[Settings | None, list[str]]:
    """None if it cannot be read. Then the warnings that a person should see."""
    try:
        found = announced(source, objects)
        why = f"the file has no {SETTINGS}" if isinstance(source, Path) else "none says that it is running"
    except (ApiError, UnreadableError) as error:
        found, why = None, f"{SETTINGS}: {error}"
    if found is None:
        assumed = "this assumes the defaults of `serve`, and any flags given here"
        return None, [f"could not read the extender's mode and flags ({why}); {assumed}"]
    settings, silence = recast(found.policy, Settings), now - found.renewed
    if isinstance(source, Api) and silence > SILENT_S:
        return settings, [
            f"the extender has not renewed its settings for {duration(silence)}; run `firstdone doctor`"
        ]
    return settings, []
