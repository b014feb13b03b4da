"""The entry point. A subcommand's module is imported only when it runs, which keeps start-up short."""

import codecs
import io
import sys
from importlib import import_module, metadata
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

COMMANDS = (
    "demo",
    "queue",
    "annotate",
    "explain",
    "nodes",
    "crossover",
    "simulate",
    "report",
    "speeds",
    "doctor",
    "serve",
)
# For an output that is not UTF-8. Each is one character, so that columns stay in line.
_PLAIN = dict(zip("×–−…→±·░▒█▉▊▋▌▍▎▏", "x--.>~.:=#####   ", strict=True))


def _plainly(error: Any) -> tuple[str, int]:
    return _PLAIN.get(error.object[error.start], "?"), error.start + 1


class _LazyCommands(TyperGroup):
    """The subcommands, each found in the module of its name when it is asked for."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        codecs.register_error("plainly", _plainly)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="plainly")
        return super().main(*arguments, **options)

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        command = typer.main.get_command(import_module(f"firstdone.cli.{cmd_name}").app)
        command.name = cmd_name
        return command


app = typer.Typer(
    cls=_LazyCommands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"firstdone {metadata.version('firstdone')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Send each GPU pod to the node where it will finish first."""


def main() -> None:
    app()
