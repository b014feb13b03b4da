"""firstdone-probe: `once` for a person at a terminal, and `run` for the DaemonSet."""

import io
import json
import logging
import re
import signal
import socket
import sys
from contextlib import suppress
from enum import StrEnum
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, NoReturn

import typer
import yaml

from firstdone.kube.quantities import BadValueError, parse_named, parse_size, quoted
from firstdone_probe.host.volumes import answer_of
from firstdone_probe.prober import Prober
from firstdone_probe.scratch import SMALLEST_SIZE

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

BAD_INPUT, NOTHING_MEASURED = 2, 1
_NODE_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


class Output(StrEnum):
    """The forms in which `once` can print."""

    table = "table"
    json = "json"
    yaml = "yaml"


# Each has a parser, since typer's own would look at a folder that may hang.
ModelsDir = Annotated[
    Path | None,
    typer.Option(
        parser=Path,
        metavar="DIR",
        help="Where models are kept. Loads are timed on its disk.",
        show_default="the Hugging Face cache and Ollama's store",
    ),
]
ScratchDir = Annotated[
    Path | None,
    typer.Option(
        parser=Path, metavar="DIR", help="Where to time loads, if the models folder cannot be written."
    ),
]
Size = Annotated[
    str,
    typer.Option(
        "--size", metavar="SIZE", help="Of the test file. Less is used where disk or memory is short."
    ),
]


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"firstdone-probe {metadata.version('firstdone')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Measure how fast this machine really loads and runs a model, and say what holds it back."""


@app.command()
def once(
    models_dir: ModelsDir = None,
    size: Size = "4Gi",
    scratch_dir: ScratchDir = None,
    node_name: Annotated[
        str | None, typer.Option(metavar="NAME", help="For the Node object.", show_default="the host name")
    ] = None,
    output: Annotated[
        Output,
        typer.Option(
            "--output", "-o", case_sensitive=False, help="json and yaml print a Node, usable with --fleet."
        ),
    ] = Output.table,
) -> None:
    """Measure this machine and print the diagnosis. Needs no cluster."""
    from firstdone_probe import printout
    from firstdone_probe.host.limits import read_memory, usable_cpus
    from firstdone_probe.publication import node_object

    prober = _prober(size)
    models_dir, scratch_dir = _folder("--models-dir", models_dir), _folder("--scratch-dir", scratch_dir)
    name = _node_name(node_name) if node_name is not None else socket.gethostname().lower()
    profile, inventory = printout.measure_with_progress(
        prober, models_dir=models_dir, scratch_dir=scratch_dir
    )
    node = node_object(name, profile, inventory, cpus=usable_cpus(), memory=read_memory().limit)
    if output is Output.table:
        printout.print_report(name, profile, inventory)
    else:
        typer.echo(
            json.dumps(node, indent=2) if output is Output.json else yaml.safe_dump(node, sort_keys=False)
        )
    if not any(device.measured_at for device in profile.devices):
        _fail("nothing could be measured", NOTHING_MEASURED)


@app.command()
def run(
    node_name: Annotated[str, typer.Option(metavar="NAME", envvar="NODE_NAME", help="The node to annotate.")],
    models_dir: ModelsDir = None,
    size: Size = "4Gi",
    scratch_dir: ScratchDir = None,
    kubeconfig: Annotated[
        Path | None, typer.Option(metavar="FILE", show_default="in-cluster, else the usual kubeconfig")
    ] = None,
    context: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The kubeconfig's context.", show_default="its current one"),
    ] = None,
    metrics_listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Serves /metrics and /healthz.")
    ] = ":9889",
) -> None:
    """Keep this node's annotations and metrics up to date. This is the DaemonSet's loop."""
    from firstdone.kube.client import Api
    from firstdone_probe.daemon import Daemon
    from firstdone_probe.metrics import serve_metrics

    prober, name = _prober(size), _node_name(node_name)
    models_dir, scratch_dir = _folder("--models-dir", models_dir), _folder("--scratch-dir", scratch_dir)
    host, _, port = metrics_listen.strip().rpartition(":")
    if not re.fullmatch(r"[0-9]{1,5}", port):
        _fail(
            f"--metrics-listen is {quoted(metrics_listen)}: write an address such as :9889 or 127.0.0.1:9889"
        )
    try:
        api = Api(kubeconfig, context, save_tokens=False)
    except BadValueError as error:
        _fail(f"cannot use {kubeconfig or 'the usual kubeconfig'}: {error.__cause__}")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    daemon = Daemon(api, name, prober, models_dir=models_dir, scratch_dir=scratch_dir)
    try:
        serve_metrics(host.strip("[]"), int(port), daemon)
    except (OSError, OverflowError) as error:
        _fail(f"cannot listen on {metrics_listen}: {error}")
    # As a container's first process it would otherwise ignore the signal.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    daemon.run()


def _prober(size: str) -> Prober:
    try:
        size_bytes = parse_named("--size", size, parse_size)
    except BadValueError as error:
        _fail(str(error))
    if size_bytes < SMALLEST_SIZE:
        _fail(f"--size is {quoted(size)}: that is too small to time; write {SMALLEST_SIZE >> 20}Mi or more")
    if missing := [name for name in ("torch", "safetensors", "pynvml") if not find_spec(name)]:
        _fail(f"cannot import {', '.join(missing)}; install firstdone with its `probe` extra")
    return Prober(size=int(size_bytes))


def _folder(flag: str, path: Path | None) -> Path | None:
    # One that hangs or fails is there. The probe says so, and measures what it can without it.
    with suppress(OSError):
        if path and not answer_of(Path.is_dir, path.expanduser(), folder=path):
            _fail(f"{flag} is {quoted(str(path))}: there is no such folder")
    return path and path.expanduser()


def _node_name(text: str) -> str:
    name = text.strip().lower()
    if not _NODE_NAME.fullmatch(name):
        _fail(f"--node-name is {quoted(text)}: a node's name has only letters, digits, dots and hyphens")
    return name


def _fail(message: str, status: int = BAD_INPUT) -> NoReturn:
    typer.echo(f"firstdone-probe: {message}", err=True)
    raise typer.Exit(status)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    app()
