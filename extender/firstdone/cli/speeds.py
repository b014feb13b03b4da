"""`firstdone speeds`: what finished jobs have taught, and ways to copy it or drop it."""

import sys
from collections.abc import Callable
from enum import StrEnum
from itertools import filterfalse
from pathlib import Path
from typing import Annotated, NamedTuple

import typer
import yaml
from msgspec.structs import replace

from firstdone.cli import common
from firstdone.cli.listing import print_table
from firstdone.cluster import config_map
from firstdone.cluster.files import Document, read_documents
from firstdone.estimate.learned.table import merged
from firstdone.formats.speeds import CONFIG_MAP, Entry, Series, Table
from firstdone.formats.versions import UnreadableError
from firstdone.kube.client import Api
from firstdone.kube.keys import NAMESPACE
from firstdone.kube.quantities import BadValueError
from firstdone.models.names import model_keys

app = typer.Typer(add_completion=False)


class Action(StrEnum):
    """The word after `firstdone speeds`."""

    LIST = "list"
    EXPORT = "export"
    IMPORT = "import"
    FORGET = "forget"


class _EntryFilter(NamedTuple):
    """Entries that match all that is given."""

    namespace: str | None
    node: str | None
    model: str | None
    series: str | None

    @property
    def is_all(self) -> bool:
        return all(each is None for each in self)

    def takes(self, entry: Entry | Series) -> bool:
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
            recent=() if self.is_all else table.recent,
        )


@app.command()
def command(
    action: Annotated[Action, typer.Argument(case_sensitive=False)] = Action.LIST,
    file: Annotated[Path | None, typer.Argument(help="To import: an export, or - for stdin.")] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="Only this namespace's jobs. Default: all.")
    ] = None,
    node: Annotated[str | None, typer.Option(metavar="NAME", help="Only this node's.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Only this model's.")] = None,
    series: Annotated[str | None, typer.Option(metavar="NAME", help="Only this series.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Forget everything.")] = False,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    fleet: common.FleetFile = None,
    output: common.Output = common.Format.TABLE,
) -> None:
    """List, export, import or forget what was learned from finished jobs.

    An export is a ConfigMap, which `import` and any `--fleet` file take.
    """
    choice, as_json = _EntryFilter(namespace, node, model, series), output is common.Format.JSON
    with common.refusing_bad_input():
        if fleet and action in (Action.IMPORT, Action.FORGET):
            raise BadValueError(f"{action} changes a cluster, and a --fleet file is only read")
        if file and action is not Action.IMPORT:
            raise BadValueError(f"{action} takes no file: read one with --fleet, and write one with >")
        match action:
            case Action.LIST:
                table = _readable(_stored(kubeconfig, fleet, context), fleet or config_map.NAME)
                print_table(choice.of(table), as_json=as_json)
            case Action.EXPORT:
                _export(
                    _stored(kubeconfig, fleet, context), choice, fleet or config_map.NAME, as_json=as_json
                )
            case Action.IMPORT:
                _import(file, choice, kubeconfig, context, as_json=as_json)
            case Action.FORGET:
                if everything != choice.is_all:
                    raise BadValueError(
                        "say what to forget: --node, --model, --series or --namespace, or else --all"
                    )
                before, after = _change(kubeconfig, context, choice.out_of)
                _report("forgotten", len(_keys(before) - _keys(after)), after, as_json=as_json)


def _in_file(path: Path) -> config_map.Stored:
    for document in reversed(read_documents(path)):
        if config_map.is_speeds(document):
            return config_map.Stored(document)
    raise BadValueError(f"{path} holds no ConfigMap {CONFIG_MAP}; `firstdone speeds export` writes one")


def _stored(kubeconfig: Path | None, fleet: Path | None, context: str | None) -> config_map.Stored:
    source = common.open_source(kubeconfig, fleet, context)
    return _in_file(source) if isinstance(source, Path) else config_map.fetch(source)


def _readable(stored: config_map.Stored, source: Path | str) -> Table:
    try:
        return stored.table()
    except UnreadableError as error:
        raise BadValueError(f"cannot read the speeds in {source}: {error}") from None


def _change(
    kubeconfig: Path | None, context: str | None, edit: Callable[[Table], Table]
) -> tuple[Table, Table]:
    try:
        return config_map.change(Api(kubeconfig, context), edit)
    except UnreadableError as error:
        raise BadValueError(
            f"{config_map.NAME} is left alone, since {error}. To start afresh, keep a copy with "
            f"`firstdone speeds export`, then run `kubectl -n {NAMESPACE} delete configmap {CONFIG_MAP}`"
        ) from None


def _export(stored: config_map.Stored, choice: _EntryFilter, source: Path | str, *, as_json: bool) -> None:
    # A whole export is a copy, so that even an unreadable table can be kept.
    data: Document = {key: stored.document[key] for key in ("data", "binaryData") if key in stored.document}
    if not (data and choice.is_all):
        data = {"data": config_map.as_data(choice.of(_readable(stored, source)))}
    if as_json:
        common.print_json(config_map.empty_document() | data)
    else:
        yaml.safe_dump(config_map.empty_document() | data, sys.stdout, explicit_start=True, sort_keys=False)


def _import(
    file: Path | None, choice: _EntryFilter, kubeconfig: Path | None, context: str | None, *, as_json: bool
) -> None:
    if file is None:
        raise BadValueError("give the file to import, or - for standard input")
    imported = choice.of(_readable(_in_file(file), file))
    before, after = _change(kubeconfig, context, lambda table: merged(table, imported))
    kept = _keys(after)
    if dropped := len((_keys(before) | _keys(imported)) - kept):
        common.warn(f"the table is full, so its {dropped} stalest entries were dropped")
    _report("imported", len(_keys(imported) & kept), after, as_json=as_json)


def _keys(table: Table) -> set[object]:
    return {each.key for each in table.entries} | {each.key for each in table.series}


def _report(what: str, count: int, table: Table, *, as_json: bool) -> None:
    if as_json:
        common.print_json({what: count, "entries": len(_keys(table))})
    else:
        print(f"{count} {'entry' if count == 1 else 'entries'} {what}; the table has {len(_keys(table))}.")
