"""Takes credentials out of the names in a stored table, history or record, as it is read.

So none is shown, and the next write leaves none behind.
"""

from msgspec.structs import replace

from firstdone.formats.history import FinishedPod, PodHistory
from firstdone.formats.record import Record
from firstdone.formats.speeds import MOST_RUNS, Entry, Series, SeriesKey, Table, WorkKind
from firstdone.models.names import model_key, without_credentials


def scrubbed_table(table: Table) -> Table:
    """Entries that only a password told apart become one."""
    entries: dict[tuple[WorkKind, str], Entry] = {}
    for entry in table.entries:
        if (model := entry.work.model) and (clean := without_credentials(model)) != model:
            entry = replace(entry, work=replace(entry.work, model=model_key(clean)))
        if twin := entries.get(entry.key):
            older, newer = sorted((twin, entry), key=lambda each: each.updated)
            runs = (*older.runs, *newer.runs)[-MOST_RUNS:]
            entry = replace(newer, jobs=older.jobs + newer.jobs, runs=runs)
        entries[entry.key] = entry
    series: dict[SeriesKey, Series] = {}
    for each in table.series:
        key = replace(each.key, name=without_credentials(each.key.name))
        if key not in series or series[key].updated <= each.updated:
            series[key] = replace(each, key=key)
    return replace(table, entries=tuple(entries.values()), series=tuple(series.values()))


def scrubbed_record(record: Record) -> Record:
    return replace(
        record, inferred={key: without_credentials(value) for key, value in record.inferred.items()}
    )


def scrubbed_history(history: PodHistory) -> PodHistory:
    return history._replace(pods=tuple(map(_scrubbed_pod, history.pods)))


def _scrubbed_pod(pod: FinishedPod) -> FinishedPod:
    if (work := pod.work) is None:
        return pod
    model, series = (name and without_credentials(name) for name in (work.model, work.series))
    serves = tuple(map(without_credentials, work.serves))
    return replace(pod, work=replace(work, model=model, series=series, serves=serves))
