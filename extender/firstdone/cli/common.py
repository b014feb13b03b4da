"""What the subcommands share: their options, where the cluster comes from, and how they fail."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer
from rich.console import Console

from firstdone.kube.client import Api, ApiError
from firstdone.kube.quantities import BadValueError
from firstdone.workload.node import Node

BAD_INPUT = 2
UNREACHABLE = 1


class Format(StrEnum):
    """What `--output` takes: text for people, or JSON for scripts."""

    TABLE = "table"
    JSON = "json"


Kubeconfig = Annotated[
    Path | None,
    typer.Option("--kubeconfig", metavar="FILE", help="Default: in-cluster, else the usual kubeconfig."),
]
Context = Annotated[
    str | None,
    typer.Option("--context", metavar="NAME", help="The kubeconfig's context. Default: its current one."),
]
FleetFile = Annotated[
    Path | None,
    typer.Option("--fleet", metavar="FILE", help="Nodes and pods in YAML or JSON, in place of a cluster."),
]
Output = Annotated[Format, typer.Option("--output", "-o", case_sensitive=False)]
Tie = Annotated[
    str,
    typer.Option("--tie", metavar="SHARE", help="Estimates this close to the best all score 10: 0.1 or 10%."),
]
SchedulerName = Annotated[str, typer.Option(metavar="NAME", help="The scheduler that calls the extender.")]


@contextmanager
def refusing_bad_input() -> Iterator[None]:
    """A line on standard error, and exit status 2 for bad input or 1 for a cluster that fails."""
    try:
        yield
    except (BadValueError, ApiError) as error:
        print(f"firstdone: {error}", file=sys.stderr)
        raise typer.Exit(UNREACHABLE if isinstance(error, ApiError) else BAD_INPUT) from None


def _with_matplotlib(file: Path | None) -> Path | None:
    with refusing_bad_input():
        if file and not find_spec("matplotlib"):
            raise BadValueError("--plot needs matplotlib; install firstdone[plot]")
    return file


Plot = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Draw it, as .png, .svg or .pdf.", callback=_with_matplotlib),
]


def warn(message: str) -> None:
    print(f"firstdone: warning: {message}", file=sys.stderr)


def warn_of_nodes(nodes: Iterable[Node]) -> None:
    for node in nodes:
        for warning in node.warnings:
            warn(f"node {node.name}: {warning}")


def print_json(value: Any) -> None:
    # The standard library indents in Python, which takes several times as long.
    print(msgspec.json.format(json.dumps(value, allow_nan=False), indent=2))


def parse_tie(text: str) -> float:
    try:
        tie = float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        tie = -1
    if not 0 <= tie <= 1:
        raise BadValueError(f"--tie is {text!r}: write a share from 0 to 1, such as 0.1 or 10%")
    return tie


def open_source(kubeconfig: Path | None, fleet: Path | None, context: str | None = None) -> Api | Path:
    if fleet and (kubeconfig or context):
        raise BadValueError(f"give {'--kubeconfig' if kubeconfig else '--context'} or --fleet, not both")
    return fleet or Api(kubeconfig, context)


def console() -> Console:
    """Names come from users, so nothing is read as markup."""
    return Console(markup=False, highlight=False, emoji=False)
