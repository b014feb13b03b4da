"""What `simulate` replays: its jobs and its fleet, from whichever files and cluster it is given."""

import time
from pathlib import Path
from typing import NamedTuple

from firstdone.cli import common
from firstdone.cluster import config_map, contents
from firstdone.cluster.contents import Objects
from firstdone.formats.history import PodHistory
from firstdone.formats.versions import UnreadableError
from firstdone.kube.quantities import BadValueError, quoted
from firstdone.kube.units import counted
from firstdone.scheduler.settings import Settings
from firstdone.simulate import pods
from firstdone.simulate.joblist import MOST_JOBS
from firstdone.simulate.scenario import empty_cluster
from firstdone.simulate.sources import read_source
from firstdone.simulate.submission import Bystander, Submission
from firstdone.workload.node import Node, read_node

# Of the pods whose annotations are refused.
MOST_WARNINGS = 5


class Replayed(NamedTuple):
    """The fleet as it is, and the work to put on it."""

    nodes: list[Node]
    # The learned speeds, volumes and so on.
    known: Objects
    jobs: list[Submission]
    bystanders: list[Bystander]


def load_replayed(
    jobs: Path, settings: Settings, *, kubeconfig: Path | None, fleet: Path | None, context: str | None
) -> Replayed:
    """A file of pods that has nodes too needs no fleet."""
    source = read_source(jobs)
    if isinstance(source, Objects) and source.nodes and fleet in (None, jobs) and not (kubeconfig or context):
        known = source
    else:
        known = _fleet(kubeconfig, fleet, context)
    nodes = [read_node(node) for node in known.nodes]
    common.warn_of_nodes(nodes)
    if isinstance(source, Objects):
        given = _from_pods(jobs, source, nodes, known, settings)
    else:
        given = Replayed(nodes, known, source[0], [])
        for warning in source[1]:
            common.warn(warning)
    names = {"", *(node.name for node in nodes)}
    if gone := [job.ran.node for job in given.jobs if job.ran and job.ran.node not in names]:
        common.warn(
            f"the fleet lacks the node of {counted(len(gone), 'job')}, such as {quoted(gone[0])}; "
            "the median node's speed stands in"
        )
    return given


def _readable(stored: config_map.Stored) -> PodHistory:
    try:
        return stored.history()
    except UnreadableError as error:
        raise BadValueError(f"cannot read the {config_map.HISTORY}: {error}") from None


def warn_of_pods(found: pods.Gathered) -> None:
    for warning in found.warnings[:MOST_WARNINGS]:
        common.warn(f"{warning}. It counts as having no annotations")
    if found.warnings[MOST_WARNINGS:]:
        common.warn(f"annotations are refused on {counted(len(found.warnings) - MOST_WARNINGS, 'more pod')}")
    if found.untimed:
        common.warn(
            f"left out: {counted(found.untimed, 'finished pod')} with no time for any container's end"
        )
    if found.loose:
        common.warn(
            f"the volumes of {counted(found.loose, 'pod')} are not known, so any node is taken to mount "
            "them; if they are local, the gain is too high. `kubectl get pvc,pv -A -o json` lists them"
        )


def _fleet(kubeconfig: Path | None, fleet: Path | None, context: str | None) -> Objects:
    source = common.open_source(kubeconfig, fleet, context)
    if isinstance(source, Path):
        return contents.objects_in_file(source)
    known = contents.objects_in_cluster(source, pods=False)
    contents.read_related(source, known)
    contents.read_speeds(source, known)
    return known


def _from_pods(
    path: Path, source: Objects, nodes: list[Node], known: Objects, settings: Settings
) -> Replayed:
    known.related = {
        kind: [*known.related.get(kind, ()), *source.related.get(kind, ())]
        for kind in known.related | source.related
    }
    known.speeds = known.speeds if known.speeds.document else source.speeds
    cache = empty_cluster(nodes, settings, known)
    found = pods.gather(cache, source, _readable(source.history), time.time())
    warn_of_pods(found)
    jobs, others = (
        [pod for pod in found.pods if pods.is_job(pod)],
        [p for p in found.pods if not pods.is_job(p)],
    )
    if not jobs:
        raise BadValueError(
            f"{path} holds no pod that had a GPU and has finished; `kubectl get pods -A -o json` writes "
            "those that a cluster still has"
        )
    if len(jobs) > MOST_JOBS:
        raise BadValueError(f"{path} holds {len(jobs):,} finished GPU pods; give at most {MOST_JOBS:,}")
    if others:
        common.warn(
            f"not moved, and not in the figures: {counted(len(others), 'pod')} still running, or servers"
        )
    if found.pending:
        common.warn(f"left out: {counted(found.pending, 'pending pod')}, with no run time yet")
    origin = jobs[0].created
    return Replayed(nodes, known, pods.submissions(jobs, origin), pods.bystanders(others, origin))
