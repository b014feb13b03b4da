"""Moments as people and programs write them in ISO 8601, and as firstdone prints them."""

import re
from datetime import UTC, datetime

from firstdone.kube.quantities import BadValueError

EXAMPLE = "2026-05-01T09:30:00Z"
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
# Go ends a time with `+0000 UTC`, and BigQuery with `UTC` alone.
_ZONE = re.compile(r"(?<=:\d\d)(?P<fraction>[.,]\d+)?\s*(?:(?P<offset>[+-][\d:]+)(?: [A-Z]+)?|UTC|GMT|Z)$")


def is_moment(text: str) -> bool:
    return _DATE.match(text.strip()) is not None


def parse_moment(text: str) -> datetime:
    """Naive if the text names no zone."""
    tidy = " ".join(text.upper().split())
    tidy = _ZONE.sub(lambda zone: (zone["fraction"] or "") + (zone["offset"] or "Z"), tidy)
    try:
        if (moment := datetime.fromisoformat(tidy)).year >= 1970:
            return moment
    except ValueError:
        pass
    raise BadValueError(f"write a time such as {EXAMPLE}")


def unix_time(moment: datetime) -> float:
    """A time with no zone is in UTC, so that a file means the same everywhere."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
