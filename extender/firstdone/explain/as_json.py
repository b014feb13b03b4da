"""What `queue` and `explain` print with `-o json`. docs/commands.md lists the keys, which stay stable."""

import math
from collections.abc import Sequence
from typing import Any

import msgspec

from firstdone.controller.account import inferred_values
from firstdone.estimate.formula import FORMULA
from firstdone.explain.inquiry import Answer
from firstdone.explain.node_results import Explanation, NodeResult
from firstdone.explain.pod_times import PodTimes
from firstdone.explain.queue import QueueView
from firstdone.forecast.completions import Completions
from firstdone.forecast.forecast import gpus_of
from firstdone.forecast.rows import ForecastRow

Json = dict[str, Any]


def queue_as_json(view: QueueView) -> Json:
    settings = view.settings
    return {
        "pods": list(map(_row, view.rows)),
        "idle": [each._asdict() for each in view.timetable.idle],
        "written": view.written_in is not None,
        "settings_read": view.settings_read,
        "mode": settings and settings.mode,
        "time_scale_s": view.typical_run,
        "default_max_wait_s": settings and settings.default_max_wait(view.typical_run),
    }


def answers_as_json(answers: Sequence[Answer]) -> Json:
    return _answer(answers[0]) | {"workloads": [_identity(each) | _answer(each) for each in answers]}


def _row(row: ForecastRow) -> Json:
    start_low, start_high = row.start_range or (None, None)
    finish_low, finish_high = row.finish_range or (None, None)
    return {
        "name": row.pod.name,
        "namespace": row.pod.namespace,
        "state": row.state,
        "node": row.node,
        "start_s": row.start,
        "start_low_s": start_low,
        "start_high_s": start_high,
        "finish_s": row.finish,
        "finish_low_s": finish_low,
        "finish_high_s": finish_high,
        "place": row.place,
        "reason": row.reason,
        "gpus": gpus_of(row.pod),
        "gang": row.gang and row.gang._asdict(),
        "age_s": row.age,
    }


def _identity(answer: Answer) -> Json:
    subject = answer.subject
    return {
        "kind": subject.kind,
        "name": subject.name,
        "namespace": subject.namespace,
        "role": subject.role or None,
        "pod": subject.pod.metadata.name if subject.pod and subject.exists else None,
        "skipped": answer.skipped,
    }


def _answer(answer: Answer) -> Json:
    return (_ranking(answer.explanation) if answer.explanation else _no_ranking(answer)) | {
        "placement": answer.times and _placement(answer.times),
        "job": answer.completions and _job(answer.completions),
        "forecast": answer.written and _row(answer.written.row),
    }


def _ranking(explanation: Explanation) -> Json:
    return {
        "nodes": list(map(_node, explanation.nodes)),
        "passed": explanation.passed,
        "verdict": explanation.verdict,
        "planned": explanation.unplanned is None,
        "unplanned_reason": explanation.unplanned and explanation.unplanned.text,
        "time_scale_s": explanation.typical_run,
        "max_wait_s": round(explanation.max_wait, 3),
        "inferred": inferred_values(explanation.work),
        "assumptions": explanation.work.assumptions,
        "length": {"rung": explanation.rung, "jobs": explanation.length.jobs},
        "gang": explanation.gang_nodes,
    }


def _no_ranking(answer: Answer) -> Json:
    unplanned = answer.written.unplanned if answer.written else answer.skipped
    return {
        "nodes": [],
        "passed": [],
        "verdict": answer.written.words if answer.written else answer.skipped,
        "planned": unplanned is None,
        "unplanned_reason": unplanned,
        "time_scale_s": None,
        "max_wait_s": None,
        "inferred": {},
        "assumptions": [],
        "length": None,
        "gang": None,
    }


def _node(result: NodeResult) -> Json:
    terms = {name: result.terms[name].seconds if name in result.terms else 0.0 for name in FORMULA}
    seconds = {"wait": result.wait, **terms, "total": result.total, "low": result.low, "high": result.high}
    return {
        "name": result.name,
        "fits": result.reason is None,
        "reason": result.reason,
        "score": result.score,
        **{f"{name}_s": value if result.total < math.inf else None for name, value in seconds.items()},
        "sources": {name: term.source for name, term in result.terms.items()},
        "learned_from_jobs": result.jobs,
    }


def _placement(times: PodTimes) -> Json:
    return {
        "node": times.node,
        "phase": times.phase,
        "expected": msgspec.to_builtins(times.expected),
        "waited_s": times.waited,
        "ran_s": times.ran,
        "finish_s": times.left,
    }


def _job(job: Completions) -> Json:
    return {
        "completions": job.pods,
        "parallelism": job.parallelism,
        "finish_s": job.finish,
        "cut_short": job.cut_short,
        "pods_by_node": job.nodes,
    }
