"""Whether what the extender learns and remembers can be kept."""

from collections.abc import Iterator

from firstdone.cluster import config_map
from firstdone.doctor.evidence import Evidence
from firstdone.doctor.findings import Finding, problem, warning
from firstdone.formats.versions import UnreadableError


def speeds_are_readable(evidence: Evidence) -> Iterator[Finding]:
    try:
        evidence.speeds().table()
    except UnreadableError as error:
        yield problem(
            f"The {config_map.SPEEDS} cannot be read, so nothing that is learned is saved: {error}",
            "If a newer release wrote it, run that release. Otherwise "
            f"`kubectl -n {evidence.home} delete configmap {config_map.SPEEDS.name}`, and it starts again.",
        )


def history_is_readable(evidence: Evidence) -> Iterator[Finding]:
    try:
        evidence.history().history()
    except UnreadableError as error:
        yield warning(
            f"The {config_map.HISTORY} cannot be read, so `firstdone report` lacks the deleted pods: {error}",
            "If a newer release wrote it, run that release. Otherwise "
            f"`kubectl -n {evidence.home} delete configmap {config_map.HISTORY.name}`, and it starts again.",
        )
