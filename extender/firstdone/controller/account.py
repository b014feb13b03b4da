"""The account of a placement: the pod's `estimate` annotation, and the sentence for its Event."""

from collections.abc import Sequence

import numpy as np

from firstdone.estimate.arrays import Mask
from firstdone.estimate.seconds import Source
from firstdone.estimate.totals import Estimates
from firstdone.formats.record import RECORD_VERSION, Record, RecordedTerm, Rival
from firstdone.kube.units import duration
from firstdone.scheduler.reasons import Reason
from firstdone.workload.node import Node
from firstdone.workload.workload import Workload


def make_record(
    estimates: Estimates, nodes: Sequence[Node], *, row: int, offered: Mask, mode: str, held: float = 0.0
) -> Record:
    rivals = np.where(offered & estimates.fits, estimates.total, np.inf)
    best = int(rivals.argmin()) if np.isfinite(rivals).any() else None
    rivals[row] = np.inf
    second = int(rivals.argmin())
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
        runner_up=Rival(node=nodes[second].name, total_s=float(rivals[second]))
        if rivals[second] < np.inf
        else None,
        preferred=nodes[best].name if mode == "shadow" and best is not None else None,
        held_s=held,
        inferred=inferred_values(estimates.work),
        unlearned_load_s=load if load and load != estimates.terms["load"].seconds[row] else None,
    )


def recorded_terms(estimates: Estimates, row: int) -> dict[str, RecordedTerm]:
    return {
        name: RecordedTerm(seconds=float(term.seconds[row]), source=Source(term.source[row]).word)
        for name, term in estimates.terms.items()
        if term.seconds[row] > 0
    }


def inferred_values(work: Workload) -> dict[str, str]:
    values = {key: getattr(work, key.replace("-", "_")) for key in work.inferred}
    return {key: f"{value:.0f}" if isinstance(value, float) else str(value) for key, value in values.items()}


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
