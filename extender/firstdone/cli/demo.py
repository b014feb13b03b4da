"""`firstdone demo`: the whole path on this machine, through a real kube-scheduler."""

import signal
import sys
from typing import Annotated

import typer

from firstdone.demo.errors import LocalClusterError
from firstdone.demo.programs import DEFAULT_KUBERNETES
from firstdone.demo.screen import Screen
from firstdone.demo.tour import take_tour
from firstdone.kube.client import ApiError

app = typer.Typer(add_completion=False)


@app.command()
def command(
    keep: Annotated[bool, typer.Option("--keep", help="Leave the cluster running until Ctrl-C.")] = False,
    kubernetes: Annotated[
        str, typer.Option(metavar="VERSION", help="The Kubernetes version to fetch from conda-forge.")
    ] = DEFAULT_KUBERNETES,
) -> None:
    """Watch a real kube-scheduler place jobs with firstdone. Needs no cluster, GPU or Docker."""
    # A shell starts a background job with SIGINT ignored, and `kill -INT` should end the demo even then.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    screen = Screen()
    try:
        take_tour(screen, version=kubernetes.strip().lower().removeprefix("v"), keep=keep)
    except (LocalClusterError, ApiError) as error:
        print(f"firstdone: {error}", file=sys.stderr)
        raise typer.Exit(1) from None
    screen.farewell(kept=keep)
