"""One report, put together, and its JSON."""

import math
from collections import Counter
from typing import Any, NamedTuple

from firstdone.cluster.contents import Objects
from firstdone.formats.history import Fate, FinishedPod, PodHistory
from firstdone.kube.moments import timestamp
from firstdone.scheduler.reasons import Cause
from firstdone.scheduler.settings import Settings
from firstdone.simulate.pods import FinishedJob, as_jobs, gather
from firstdone.simulate.report import figures
from firstdone.simulate.report.comparison import Comparison, Gain, compare
from firstdone.simulate.report.figures import Period, Times, gpu_seconds, times
from firstdone.simulate.scenario import empty_cluster
from firstdone.workload.node import read_node


class TeamRow(NamedTuple):
    """One namespace's part of a report."""

    pods: int
    jobs: int
    wait: Times | None
    gpu_seconds: float
    # Of the GPU time of all namespaces' jobs.
    share: float
    # None if none of its jobs was replayed.
    gain: float | None


class PeriodReport:
    """What `firstdone report` says. A figure is None where no pod gives it."""

    def __init__(self, period: Period, comparison: Comparison) -> None:
        self.period, self.comparison, pods = period, comparison, period.counted
        self.jobs = as_jobs(pods)
        self.teams = _teams(period, comparison)
        self.outcomes = Counter(pod.outcome for pod in pods)
        self.wait = _waits(self.jobs)
        self.run = times([whole.ended - whole.bound for whole in (job.whole for job in self.jobs)])
        self.gpu_seconds = gpu_seconds(pods)
        self.held = sum(pod.held_s > 0 for pod in pods)
        self.error = figures.estimate_error(pods)
        self.forecasts = figures.forecast_errors(pods)
        self.unplanned = Counter(filter(None, (_cause(pod, comparison) for pod in pods)))

    @property
    def not_replayed(self) -> int:
        return self.outcomes.total() - sum(gain.pods for gain in self.comparison.gains)


def make_report(
    objects: Objects,
    history: PodHistory,
    settings: Settings,
    now: float,
    *,
    since: float = 0,
    until: float = math.inf,
    namespace: str | None = None,
) -> PeriodReport:
    gathered = gather(empty_cluster(map(read_node, objects.nodes), settings, objects), objects, history, now)
    period = Period(gathered, history, since=since, until=until, namespace=namespace)
    return PeriodReport(period, compare(period, objects, settings))


def _cause(pod: FinishedPod, comparison: Comparison) -> str | None:
    if pod.mode:
        return pod.unplanned or pod.obstacle
    return comparison.unplanned.get(pod.mark, pod.obstacle or Cause.NO_ANNOTATIONS.value)


def _waits(jobs: list[FinishedJob]) -> Times | None:
    return times([whole.bound - whole.created for whole in (job.whole for job in jobs)])


def _teams(period: Period, comparison: Comparison) -> dict[str, TeamRow]:
    """Those that used the most come first."""
    by_name: dict[str, list[FinishedPod]] = {}
    for pod in period.counted:
        by_name.setdefault(pod.namespace, []).append(pod)
    rows, total = {}, gpu_seconds(period.jobs) or 1
    for name, pods in by_name.items():
        jobs, used = as_jobs(pods), gpu_seconds(pods)
        rows[name] = TeamRow(
            len(pods), len(jobs), _waits(jobs), used, used / total, comparison.teams.get(name)
        )
    return dict(sorted(rows.items(), key=lambda row: (-row[1].gpu_seconds, row[0])))


def as_json(report: PeriodReport) -> dict[str, Any]:
    period, pods = report.period, report.period.counted
    return {
        "covers": {
            "since": _moment(period.since),
            "until": _moment(period.until),
            "namespace": period.namespace,
            "first_created": _moment(min((pod.created for pod in pods), default=0)),
            "last_ended": _moment(max((pod.ended for pod in pods), default=0)),
            "history_began": _moment(period.history.began),
            "history_dropped_until": _moment(period.history.dropped_until),
            "history_pods": len(period.history.pods),
            "running": period.running,
            "pending": period.gathered.pending,
            "others": period.ended_otherwise,
            "not_replayed": report.not_replayed,
            "guessed_nodes": report.comparison.guessed,
        },
        "pods": len(pods),
        "jobs": len(report.jobs),
        "outcomes": {each: report.outcomes[each] for each in Fate if each is not Fate.RUNNING},
        "wait": _times(report.wait),
        "run": _times(report.run),
        "gpu_s": report.gpu_seconds,
        "held": report.held,
        "idle_gpu_s": report.comparison.idle_gpu_seconds,
        "estimate_error": report.error and report.error._asdict(),
        "forecast_error": {moment: each._asdict() for moment, each in report.forecasts.items()},
        "unplanned": dict(report.unplanned),
        "gains": list(map(_gain, report.comparison.gains)),
        "namespaces": {name: _team(row) for name, row in report.teams.items()},
        "gangs": [_gang(job) for job in report.jobs if len(job.members) > 1],
    }


def _team(row: TeamRow) -> dict[str, Any]:
    counts = {"pods": row.pods, "jobs": row.jobs, "wait": _times(row.wait), "gpu_s": row.gpu_seconds}
    return counts | {"share": row.share, "gain": row.gain}


def _gang(job: FinishedJob) -> dict[str, Any]:
    whole = job.whole
    return {
        "namespace": whole.namespace,
        "name": whole.name,
        "nodes": [pod.node for pod in job.members],
        "wait_s": whole.bound - whole.created,
        "run_s": whole.ended - whole.bound,
    }


def _moment(seconds: float | None) -> str | None:
    return timestamp(seconds) if seconds and seconds < math.inf else None


def _times(found: Times | None) -> dict[str, float] | None:
    return found and {f"{name}_s": seconds for name, seconds in found._asdict().items()}


def _gain(gain: Gain) -> dict[str, Any]:
    return {
        "mode": gain.mode,
        "pods": gain.pods,
        "gain": gain.factor,
        "expected": gain.plan is not None,
        "measured_mean_s": gain.measured,
        "any_free_mean_s": gain.any_free,
        "any_free_range_s": gain.any_free_range,
        "plan_mean_s": gain.plan,
    }
