"""What was expected of a pod that has been bound, and what has happened since."""

from typing import NamedTuple

from firstdone.cluster.contents import record_on
from firstdone.forecast.rows import ForecastRow
from firstdone.formats.record import Record
from firstdone.kube.objects import PodObject
from firstdone.kube.units import duration, some_of
from firstdone.workload.pod import has_finished, read_pod
from firstdone.workload.termination import Ending, Result, read_ending


class PodTimes(NamedTuple):
    """One bound pod's times, in seconds. Each is None where the pod does not say."""

    node: str
    phase: str
    # The estimate with which it was placed.
    expected: Record | None
    # From its creation to its binding, and from the start of its containers to their end, or to now.
    waited: float | None
    ran: float | None
    # For one that has not ended: how much longer it should go on.
    left: float | None
    words: str


def times_of(source: PodObject, row: ForecastRow | None, now: float) -> PodTimes:
    """`row` is its line in the forecast, if it has one."""
    pod, node, record = read_pod(source, now=now), source.spec.node_name, record_on(source)
    record = record if record and record.node == node else None
    waited = max(pod.bound - pod.created, 0) if pod.bound and source.metadata.creation_timestamp else None
    began = f"It waited {duration(waited)}, and" if waited is not None else "It"
    if has_finished(source):
        ran, ending = _ran(source), read_ending(source)
        how = {Result.INTERRUPTED: "was interrupted", Result.FAILED: "failed"}
        verb = how.get(ending, "succeeded") if isinstance(ending, Result) else "succeeded"
        words = f"{began} {verb} on {node}" + ("" if ran is None else f" after running for {duration(ran)}")
        if record and isinstance(ending, Ending):
            words += _against(record, ending.seconds)
        return PodTimes(node, source.status.phase, record, waited, ran, None, f"{words}.")
    since, left = pod.started or pod.bound, row.finish if row else None
    ran = max(now - since, 0) if since and source.status.phase != "Pending" else None
    verb = "is starting" if source.status.phase == "Pending" else "is running"
    words = f"{began} {verb} on {node}" + ("" if ran is None else f", for {duration(ran)} so far")
    if row and row.gang:
        words += f". Its gang {row.gang.name}, of {row.gang.pods} pods, is on {some_of(row.gang.nodes)}"
    if row and row.finish_range and left is not None:
        low, high = map(duration, row.finish_range)
        words += f". It should end in about {duration(left)} ({low} to {high})"
    if row:
        words += f"; {row.reason}"
    return PodTimes(node, source.status.phase, record, waited, ran, left, f"{words}.")


def _ran(source: PodObject) -> float | None:
    if isinstance(ending := read_ending(source), Ending):
        return ending.seconds
    runs = (each.state.terminated for each in source.status.container_statuses)
    # A container that never started has the time zero.
    times = [
        run.finished_at - run.started_at
        for run in runs
        if run and run.started_at and run.finished_at and run.started_at.timestamp() > 0
    ]
    return max(times).total_seconds() if times else None


def _against(record: Record, ran: float) -> str:
    """A container's time has no image pull in it."""
    pull = record.terms["pull"].seconds if "pull" in record.terms else 0.0
    if (expected := record.total_s - pull) <= 0:
        return ""
    side = "within" if record.low_s <= ran + pull <= record.high_s else "outside"
    return (
        f": {abs(ran / expected - 1):.0%} {'over' if ran > expected else 'under'} its estimate, "
        f"and {side} the expected {duration(record.low_s)} to {duration(record.high_s)}"
    )
