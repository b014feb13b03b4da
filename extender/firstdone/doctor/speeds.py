"""Whether what the extender learns and remembers can be kept."""

from collections.abc import Iterator

from firstdone.cluster import config_map
from firstdone.doctor.evidence import Evidence
from firstdone.doctor.findings import Finding, problem, warning
from firstdone.formats import history
from firstdone.formats.speeds import CONFIG_MAP
from firstdone.formats.versions import UnreadableError
from firstdone.kube import keys


def speeds_are_readable(evidence: Evidence) -> Iterator[Finding]:
    try:
        evidence.speeds().table()
    except UnreadableError as error:
        yield problem(
            f"The {config_map.SPEEDS} cannot be read, so nothing that is learned is saved: {error}",
            "If a newer release wrote it, run that release. Otherwise "
            f"`kubectl -n {keys.NAMESPACE} delete configmap {CONFIG_MAP}`, and learning starts again.",
        )


def history_is_readable(evidence: Evidence) -> Iterator[Finding]:
    try:
        evidence.history().history()
    except UnreadableError as error:
        yield warning(
            f"The {config_map.HISTORY} cannot be read, so `firstdone report` lacks the deleted pods: {error}",
            "If a newer release wrote it, run that release. Otherwise "
            f"`kubectl -n {keys.NAMESPACE} delete configmap {history.CONFIG_MAP}`, and it starts again.",
        )
