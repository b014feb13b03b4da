"""The part of the table that a person asks for, to list it, copy it or forget it."""

from itertools import filterfalse
from typing import NamedTuple

from msgspec.structs import replace

from firstdone.formats.speeds import Entry, Sample, Series, Table, Team
from firstdone.models.names import model_keys


class EntryFilter(NamedTuple):
    """Entries that match all that is given."""

    namespace: str | None
    node: str | None
    model: str | None
    series: str | None

    @property
    def is_all(self) -> bool:
        return all(each is None for each in self)

    def takes(self, entry: Entry | Series | Sample | Team) -> bool:
        if isinstance(entry, Sample | Team):
            return self.namespace in (None, entry.namespace) and self._replace(namespace=None).is_all
        if isinstance(entry, Series):
            return (
                self.namespace in (None, entry.namespace)
                and self.series in (None, entry.key.name)
                and self.model is None
                and self.node in (None, *(run.node for run in entry.runs))
            )
        return (
            self.namespace in (None, entry.namespace)
            and self.series is None
            and self.node in (None, entry.node)
            and (self.model is None or entry.work.model in model_keys(self.model))
        )

    def of(self, table: Table) -> Table:
        return replace(
            table,
            entries=tuple(filter(self.takes, table.entries)),
            series=tuple(filter(self.takes, table.series)),
            samples=tuple(filter(self.takes, table.samples)),
            teams=tuple(filter(self.takes, table.teams)),
        )

    def out_of(self, table: Table) -> Table:
        """A series keeps its runs on other nodes."""
        series = [
            replace(each, runs=tuple(run for run in each.runs if self.node not in (None, run.node)))
            if self.takes(each)
            else each
            for each in table.series
        ]
        return replace(
            table,
            entries=tuple(filterfalse(self.takes, table.entries)),
            series=tuple(each for each in series if each.runs),
            samples=tuple(filterfalse(self.takes, table.samples)),
            teams=tuple(filterfalse(self.takes, table.teams)),
            recent=() if self.is_all else table.recent,
        )


def keys_in(table: Table) -> set[object]:
    return {each.key for each in table.entries} | {each.key for each in table.series}
