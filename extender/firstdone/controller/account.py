"""The account of a placement: the pod's `estimate` annotation, and the sentences for people."""

import math
from collections.abc import Sequence

import numpy as np

from firstdone.estimate.arrays import Mask
from firstdone.estimate.learned.lengths import Length
from firstdone.estimate.seconds import Source
from firstdone.estimate.totals import Estimates
from firstdone.forecast.rows import guessed_from
from firstdone.formats.record import RECORD_VERSION, Record, RecordedTerm, Rival
from firstdone.kube.keys import WAITING
from firstdone.kube.units import duration
from firstdone.scheduler.reasons import Hold, HoldCause, Reason
from firstdone.workload.node import Node
from firstdone.workload.workload import Workload


def make_record(
    estimates: Estimates, nodes: Sequence[Node], *, row: int, offered: Mask, mode: str, held: float = 0.0
) -> Record:
    rivals = offered & estimates.fits
    best = _best(estimates, rivals)
    second = _best(estimates, rivals & (np.arange(len(rivals)) != row))
    low, high = estimates.bounds(row)
    load = None if estimates.unlearned_load is None else float(estimates.unlearned_load[row])
    return Record(
        version=RECORD_VERSION,
        node=nodes[row].name,
        mode=mode,
        total_s=float(estimates.total[row]),
        low_s=low,
        high_s=high,
        terms=recorded_terms(estimates, row),
        runner_up=None
        if second is None
        else Rival(node=nodes[second].name, total_s=float(estimates.total[second])),
        preferred=nodes[best].name if mode == "shadow" and best is not None else None,
        held_s=held,
        inferred=inferred_values(estimates.work),
        unlearned_load_s=load if load and load != estimates.terms["load"].seconds[row] else None,
    )


def _best(estimates: Estimates, nodes: Mask) -> int | None:
    if not nodes.any():
        return None
    least_doubted = nodes & (estimates.tier == estimates.tier[nodes].min())
    return int(np.where(least_doubted, estimates.total, np.inf).argmin())


def recorded_terms(estimates: Estimates, row: int) -> dict[str, RecordedTerm]:
    return {
        name: RecordedTerm(seconds=float(term.seconds[row]), source=Source(term.source[row]).word)
        for name, term in estimates.terms.items()
        if term.seconds[row] > 0
    }


def inferred_values(work: Workload) -> dict[str, str]:
    values = {key: getattr(work, key.replace("-", "_")) for key in work.inferred}
    return {key: _as_annotation(value) for key, value in values.items()}


def _as_annotation(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.0f}" if isinstance(value, float) else str(value)


def describe_hold(hold: Hold, nodes: Sequence[Node]) -> str:
    """It begins with `WAITING`, by which a restarted extender knows a hold in a pod's status."""
    free, waiting = nodes[hold.free].name, f"{WAITING} for its turn"
    if hold.awaited is not None and hold.wait < math.inf:
        waiting = f"{WAITING} about {duration(hold.wait)} for {nodes[hold.awaited].name}"
        waiting += f": done in {duration(hold.done)}" if hold.done < math.inf else ""
    taken = f"{free} goes" if hold.free != hold.awaited else "that goes first"
    return {
        HoldCause.FASTER: f"{waiting}, against {duration(hold.there)} on {free}",
        HoldCause.UNSOUND: f"{waiting}; it might not start on {free}",
        HoldCause.AHEAD: f"{waiting}; {taken} to a pod that is ahead in the plan",
        HoldCause.PRIORITY: f"{waiting}; {taken} to a pod of higher priority",
        HoldCause.MEMBERS: f"{WAITING} for the rest of its gang to be made",
        HoldCause.GANG: f"{waiting}; its gang starts together, once there are GPUs for all",
    }[hold.cause]


def describe_length(length: Length) -> str | None:
    """What the pod's own words do not show of where its time came from."""
    if length.is_guess:
        return f"its length is {guessed_from(length)}, {length.jobs} seen"
    if length.is_known and length.factor != 1:
        return f"its times are corrected: its namespace's jobs run {length.factor:.2g} times as long as said"
    return None


def describe(record: Record, *, ends: bool = True, unplanned: Reason | None = None) -> str:
    """Such as "rtx4090 in 50 s: load 11 s + decode 39 s; next best miner, 64 s"."""
    parts = " + ".join(
        f"{name} {duration(term.seconds)}" + (" (guessed)" if term.source == Source.GUESSED.word else "")
        for name, term in record.terms.items()
    )
    text = f"{record.node} in {duration(record.total_s)}: {parts or 'nothing to do'}"
    if rival := record.runner_up:
        relation = "next best" if rival.total_s >= record.total_s else "fastest was"
        text += f"; {relation} {rival.node}, {duration(rival.total_s)}"
    if record.held_s:
        text += f"; held for {duration(record.held_s)}"
    if unplanned and unplanned.is_news:
        text += f"; not planned: {unplanned.text}"
    if not ends and "run" not in record.terms:
        text += "; these times only rank the nodes"
    if record.preferred:
        text = f"shadow mode would have chosen {record.preferred}; Kubernetes chose {text}"
    return text
