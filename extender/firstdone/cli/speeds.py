"""`firstdone speeds`: what finished jobs have taught, and ways to copy it or drop it."""

import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
import yaml

from firstdone.cli import common
from firstdone.cli.listing import print_table
from firstdone.cluster.config_map import SPEEDS, Stored
from firstdone.cluster.files import read_documents
from firstdone.estimate.learned.selection import EntryFilter, keys_in
from firstdone.estimate.learned.table import merged
from firstdone.formats.speeds import Table, table_text
from firstdone.formats.versions import UnreadableError
from firstdone.kube.client import Api
from firstdone.kube.keys import NAMESPACE
from firstdone.kube.quantities import BadValueError

app = typer.Typer(add_completion=False)


class Action(StrEnum):
    """The word after `firstdone speeds`."""

    LIST = "list"
    EXPORT = "export"
    IMPORT = "import"
    FORGET = "forget"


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
    choice, as_json = EntryFilter(namespace, node, model, series), output is common.Format.JSON
    with common.refusing_bad_input():
        if fleet and action in (Action.IMPORT, Action.FORGET):
            raise BadValueError(f"{action} changes a cluster, and a --fleet file is only read")
        if file and action is not Action.IMPORT:
            raise BadValueError(f"{action} takes no file: read one with --fleet, and write one with >")
        match action:
            case Action.LIST:
                table = _readable(_stored(kubeconfig, fleet, context), fleet)
                print_table(choice.of(table), as_json=as_json)
            case Action.EXPORT:
                _export(_stored(kubeconfig, fleet, context), choice, fleet, as_json=as_json)
            case Action.IMPORT:
                _import(file, choice, kubeconfig, context, as_json=as_json)
            case Action.FORGET:
                if everything != choice.is_all:
                    raise BadValueError(
                        "say what to forget: --node, --model, --series or --namespace, or else --all"
                    )
                before, after = _change(Api(kubeconfig, context), choice.out_of)
                _report("forgotten", len(keys_in(before) - keys_in(after)), after, as_json=as_json)


def _in_file(path: Path) -> Stored:
    if not (stored := SPEEDS.among(read_documents(path))).document:
        raise BadValueError(f"{path} holds no {SPEEDS}; `firstdone speeds export` writes one")
    return stored


def _stored(kubeconfig: Path | None, fleet: Path | None, context: str | None) -> Stored:
    source = common.open_source(kubeconfig, fleet, context)
    return _in_file(source) if isinstance(source, Path) else SPEEDS.fetch(source)


def _readable(stored: Stored, file: Path | None) -> Table:
    try:
        return stored.table()
    except UnreadableError as error:
        raise BadValueError(f"cannot read the speeds in {file or SPEEDS}: {error}") from None


def _change(api: Api, edit: Callable[[Table], Table]) -> tuple[Table, Table]:
    """The table as it was, and as it is."""
    before = after = Table()

    def edited(stored: Stored) -> str | None:
        nonlocal before, after
        after = edit(before := stored.table())
        return None if after == before else table_text(after)

    try:
        SPEEDS.change(api, edited)
    except UnreadableError as error:
        raise BadValueError(
            f"{SPEEDS} is left alone, since {error}. To start afresh, keep a copy with "
            f"`firstdone speeds export`, then run `kubectl -n {api.home} delete configmap {SPEEDS.name}`"
        ) from None
    return before, after


def _export(stored: Stored, choice: EntryFilter, file: Path | None, *, as_json: bool) -> None:
    namespace = stored.document.get("metadata", {}).get("namespace", NAMESPACE)
    try:
        document = SPEEDS.document(table_text(choice.of(_readable(stored, file))), namespace)
    except BadValueError:
        if not choice.is_all:
            raise
        # Even an unreadable table can be kept.
        document = stored.document | {"metadata": {"name": SPEEDS.name, "namespace": namespace}}
    if as_json:
        common.print_json(document)
    else:
        yaml.safe_dump(document, sys.stdout, explicit_start=True, sort_keys=False)


def _import(
    file: Path | None, choice: EntryFilter, kubeconfig: Path | None, context: str | None, *, as_json: bool
) -> None:
    if file is None:
        raise BadValueError("give the file to import, or - for standard input")
    imported = choice.of(_readable(_in_file(file), file))
    before, after = _change(Api(kubeconfig, context), lambda table: merged(table, imported))
    kept = keys_in(after)
    if dropped := len((keys_in(before) | keys_in(imported)) - kept):
        common.warn(f"the table is full, so its {dropped} stalest entries were dropped")
    _report("imported", len(keys_in(imported) & kept), after, as_json=as_json)


def _report(what: str, count: int, table: Table, *, as_json: bool) -> None:
    if as_json:
        common.print_json({what: count, "entries": len(keys_in(table))})
    else:
        print(f"{count} {'entry' if count == 1 else 'entries'} {what}; the table has {len(keys_in(table))}.")
