"""Folding what was just learned into the profile, so that no good figure is lost. Pure."""

from collections.abc import Collection
from typing import Any

from msgspec.structs import asdict, replace

from firstdone.formats.profile import PROFILE_VERSION, Device, Outcome, Pair, Profile
from firstdone_probe.collectors import collectors
from firstdone_probe.messages import Collected, Survey

EMPTY = Profile(version=PROFILE_VERSION)
# An error is for a person to read, and a node's annotations share 256 KiB.
LONGEST_ERROR = 300
_SILENT = "it does not answer"


def with_survey(profile: Profile, survey: Survey) -> Profile:
    """The devices that are there now, each with the figures it had."""
    known = {device.id: device for device in profile.devices}
    devices = [_refreshed(known.pop(seen.id, seen), seen) for seen in survey.devices]
    measured = {(frozenset(pair.devices), pair.path): pair.bandwidth for pair in profile.pairs}
    pairs = [
        replace(pair, bandwidth=measured.get((frozenset(pair.devices), pair.path))) for pair in survey.pairs
    ]
    if survey.problems:
        # A device that does not answer has not been shown to be gone.
        devices += [replace(device, skipped=_SILENT) for device in known.values()]
        pairs += [pair for pair in profile.pairs if known.keys() & pair.devices]
    return Profile(
        version=PROFILE_VERSION,
        devices=tuple(devices),
        pairs=tuple(pairs),
        driver=survey.driver or (profile.driver if survey.problems else None),
        problems=tuple(problem[:LONGEST_ERROR] for problem in survey.problems),
    )


def _refreshed(known: Device, seen: Device) -> Device:
    return replace(
        known,
        name=seen.name,
        memory_bytes=seen.memory_bytes,
        compute_capability=seen.compute_capability,
        bus_id=seen.bus_id,
        unified=seen.unified,
        skipped=None if known.skipped == _SILENT else known.skipped,
        # The idle reading wanders, and would make a write of every survey.
        link=known.link if known.link and known.bus_id == seen.bus_id else seen.link,
    )


def with_result(profile: Profile, device_ids: Collection[str], result: Collected, *, now: float) -> Profile:
    # A failure keeps the last figures, with their age. A success with no data must not pass them off as new.
    replaced = () if result.error else collectors()[result.collector].readouts
    figures: dict[str, Any] = {readout.field: None for readout in replaced}
    figures |= {name: value for name, value in asdict(result.readings).items() if value is not None}
    pairs: dict[tuple[str, str], Pair] = {pair.devices: pair for pair in figures.pop("pairs")}

    def updated(device: Device) -> Device:
        outcome = _outcome(device.collectors.get(result.collector), result, now)
        return replace(device, **figures, collectors=device.collectors | {result.collector: outcome})

    return replace(
        profile,
        devices=tuple(updated(device) if device.id in device_ids else device for device in profile.devices),
        pairs=tuple(pairs.get(pair.devices, pair) for pair in profile.pairs),
    )


def _outcome(last: Outcome | None, result: Collected, now: float) -> Outcome:
    duration_s = round(result.duration_s, 2)
    if result.error is None:
        return Outcome(duration_s=duration_s, measured_at=int(now))
    error = result.error[:LONGEST_ERROR]
    if last and last.error == error:
        # The same failure again is no news, and so no write.
        return last
    return Outcome(duration_s=duration_s, error=error, measured_at=last.measured_at if last else None)


def with_skip(profile: Profile, device_ids: Collection[str], reason: str | None) -> Profile:
    devices = (replace(each, skipped=reason) if each.id in device_ids else each for each in profile.devices)
    return replace(profile, devices=tuple(devices))


def over_stored(profile: Profile, stored: Profile) -> Profile:
    """Fills in, from the profile that an earlier run left on the node, the devices not measured since."""
    measured = {device.id: device for device in profile.devices if device.measured_at and not device.failures}
    devices = {device.id: device for device in (*profile.devices, *stored.devices)} | measured
    return replace(stored, devices=tuple(devices.values()))
