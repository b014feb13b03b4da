"""What `simulate` replays: a job list, or pods or the history among Kubernetes objects, and a fleet."""

import json
import re
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from firstdone.cluster import contents, files
from firstdone.cluster.config_map import HISTORY
from firstdone.cluster.contents import Objects, objects_in
from firstdone.formats.versions import UnreadableError
from firstdone.kube.client import Api
from firstdone.kube.quantities import BadValueError, quoted
from firstdone.kube.units import counted
from firstdone.scheduler.settings import Settings
from firstdone.simulate import pods, sheet
from firstdone.simulate.joblist import MOST_JOBS, read_jobs
from firstdone.simulate.scenario import empty_cluster
from firstdone.simulate.submission import Bystander, Submission
from firstdone.workload.node import Node, read_node

_OBJECTS = re.compile(r'\A\s*(\[\s*)?\{\s*"|^[- ]*"?(apiVersion|kind|items|metadata)"?:', re.MULTILINE)
_SNIFFED = 2**16


class Replayed(NamedTuple):
    """The fleet as it is, and the work to put on it."""

    nodes: list[Node]
    # The learned speeds, volumes and so on.
    known: Objects
    jobs: list[Submission]
    bystanders: list[Bystander]


def load_replayed(
    jobs: Path, fleet: Path | Api | None, settings: Settings, warn: Callable[[str], None]
) -> Replayed:
    """With no `fleet`, it is the nodes beside the pods, or else those of the usual kubeconfig's cluster."""
    source = _read_source(jobs)
    has_nodes = isinstance(source, Objects) and source.nodes and fleet in (None, jobs)
    known = source if isinstance(source, Objects) and has_nodes else _fleet(fleet or Api(None))
    nodes = [read_node(node) for node in known.nodes]
    if isinstance(source, Objects):
        given = _from_pods(jobs, source, Replayed(nodes, known, [], []), settings, warn)
    else:
        given = Replayed(nodes, known, source[0], [])
        for warning in source[1]:
            warn(warning)
    names = {"", *(node.name for node in nodes)}
    if gone := [job.ran.node for job in given.jobs if job.ran and job.ran.node not in names]:
        warn(
            f"the fleet lacks the node of {counted(len(gone), 'job')}, such as {quoted(gone[0])}; "
            "the median node's speed stands in"
        )
    return given


def _fleet(source: Path | Api) -> Objects:
    if isinstance(source, Path):
        return contents.objects_in_file(source)
    known = contents.objects_in_cluster(source, pods=False)
    contents.read_related(source, known)
    contents.read_speeds(source, known)
    return known


def _from_pods(
    path: Path, source: Objects, fleet: Replayed, settings: Settings, warn: Callable[[str], None]
) -> Replayed:
    known = fleet.known
    known.related = {
        kind: [*known.related.get(kind, ()), *source.related.get(kind, ())]
        for kind in known.related | source.related
    }
    known.speeds = known.speeds if known.speeds.document else source.speeds
    try:
        history = source.history.history()
    except UnreadableError as error:
        raise BadValueError(f"cannot read the {HISTORY}: {error}") from None
    found = pods.gather(empty_cluster(fleet.nodes, settings, known), source, history, time.time())
    for warning in found.warnings():
        warn(warning)
    if not (jobs := list(filter(pods.is_job, found.pods))):
        raise BadValueError(
            f"{path} holds no pod that had a GPU and has finished; `kubectl get pods -A -o json` writes "
            "those that a cluster still has"
        )
    if len(jobs) > MOST_JOBS:
        raise BadValueError(f"{path} holds {len(jobs):,} finished GPU pods; give at most {MOST_JOBS:,}")
    if others := [pod for pod in found.pods if not pods.is_job(pod)]:
        warn(f"not moved, and not in the figures: {counted(len(others), 'pod')} still running, or servers")
    if found.pending:
        warn(f"left out: {counted(found.pending, 'pending pod')}, with no run time yet")
    origin = jobs[0].created
    submissions = pods.submissions(pods.as_replayed(jobs), origin)
    return fleet._replace(jobs=submissions, bystanders=pods.bystanders(others, origin))


def _read_source(path: Path) -> Objects | tuple[list[Submission], list[str]]:
    """Objects, or else jobs and warnings. Told apart by content, and read once: it may be a pipe."""
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            data = file.read(sheet.LARGEST_FILE + 1)
            if not _OBJECTS.search(data[:_SNIFFED].decode(json.detect_encoding(data), errors="ignore")):
                return read_jobs(path, data)
            if str(path) == "-" or not path.is_file():
                return objects_in(files.each_document(path, data + file.read()))
    except OSError as error:
        raise BadValueError(f"{path}: cannot read it: {error.strerror}") from None
    return objects_in(files.each_document(path))
