"""`firstdone demo`: the whole path on this machine, through a real kube-scheduler."""

import signal
import sys
import time
from contextlib import ExitStack, suppress
from typing import Annotated

import typer
import yaml
from rich.text import Text

from firstdone.cli.queue import View, look_at
from firstdone.cli.timetable import timetable
from firstdone.cluster import config_map
from firstdone.cluster.contents import objects_in_cluster
from firstdone.demo.control_plane import ControlPlane
from firstdone.demo.errors import LocalClusterError
from firstdone.demo.installation import Installation
from firstdone.demo.kubelet import register_scheduler
from firstdone.demo.programs import DEFAULT_KUBERNETES
from firstdone.demo.scenario import CONTROLLERS, CPU_JOB, GPU_JOBS, REFERENCE_NODES, YOUR_JOB
from firstdone.demo.screen import Screen
from firstdone.demo.this_machine import NotMeasuredError, measure_this_machine
from firstdone.demo.tour import Tour, follow, prepare
from firstdone.kube.client import ApiError
from firstdone.kube.moments import timestamp
from firstdone.scheduler.settings import Settings
from firstdone.simulate.report.page import page
from firstdone.simulate.report.summary import make_report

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
        _run(screen, version=kubernetes.strip().lower().removeprefix("v"), keep=keep)
    except (LocalClusterError, ApiError) as error:
        print(f"firstdone: {error}", file=sys.stderr)
        raise typer.Exit(1) from None
    screen.farewell(kept=keep)


def _run(screen: Screen, *, version: str, keep: bool) -> None:
    plane = ControlPlane(version=version)
    screen.title(version)
    nodes, jobs, not_measured = list(REFERENCE_NODES), list(GPU_JOBS), None
    # Before the control plane starts, which would slow what is measured.
    with screen.console.status("Measuring this machine"):
        try:
            nodes.append(measure_this_machine())
            jobs.append(CPU_JOB)
        except NotMeasuredError as reason:
            not_measured = str(reason)

    with ExitStack() as stack:
        with screen.console.status("Starting the control plane and the extender"):
            stack.enter_context(plane)
            plane.start_controllers(*CONTROLLERS)
            registered = [plane.api.create(node) for node in nodes]
            Installation(plane).start_firstdone(leader_election=True)
            register_scheduler(plane.api, plane.api.request("GET", "/version")["gitVersion"])
            prepare(plane.api)
        screen.nodes(registered, not_measured=not_measured)
        screen.legend()
        queues: list[View] = []
        tour = Tour(plane, during_hold=lambda: queues.append(look_at(plane.api)))
        for number, job in enumerate(jobs, start=1):
            screen.outcome(number, tour.run(job))
            if job.behind:
                view = queues.pop()
                screen.output("The queue, while that job was held", "queue", _as_lines(view))
        with screen.console.status("Waiting for the job that was held to end"):
            tour.wait_for_the_rest()
        _report(screen, plane, since=tour.timed_from)
        if keep:
            _keep(screen, plane)


def _as_lines(view: View) -> Text:
    """Wrapped, where `queue` leaves long reasons to the terminal."""
    text = timetable(view.forecast, view.settings)
    text.no_wrap, text.overflow = False, "fold"
    return text


def _report(screen: Screen, plane: ControlPlane, *, since: int) -> None:
    history = config_map.fetch_history(plane.api).history()
    report = make_report(objects_in_cluster(plane.api), history, Settings(), time.time(), since=since)
    screen.output(
        "Was the hold worth it?",
        f"report --since {timestamp(since)}",
        page(report),
        note="Its two jobs were ended when their estimates said, so the error below shows nothing.",
    )


def _keep(screen: Screen, plane: ControlPlane) -> None:
    pod_file = plane.nursery.folder / "pod.yaml"
    pod_file.write_text(yaml.safe_dump(YOUR_JOB.pod(), sort_keys=False))
    with suppress(KeyboardInterrupt):
        screen.invitation(kubeconfig=plane.kubeconfig, programs=plane.programs, pod_file=pod_file)
        for pod, message in follow(plane.api):
            screen.event(pod, message)
