"""One report, put together, and its JSON."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

from firstdone.cluster.contents import Objects
from firstdone.formats.history import Fate, PodHistory
from firstdone.kube.moments import timestamp
from firstdone.scheduler.reasons import Cause
from firstdone.scheduler.settings import Settings
from firstdone.simulate.pods import gather
from firstdone.simulate.report.comparison import Comparison, Gain, compare
from firstdone.simulate.report.figures import EstimateError, Times, estimate_error, gpu_seconds, times
from firstdone.simulate.report.period import Period, choose_period
from firstdone.simulate.scenario import empty_cluster
from firstdone.workload.node import read_node


@dataclass(frozen=True, kw_only=True)
class PeriodReport:
    """What `firstdone report` says. A figure is None where no pod gives it."""

    period: Period
    outcomes: Counter[Fate]
    wait: Times | None
    run: Times | None
    gpu_seconds: float
    held: int
    error: EstimateError | None
    unplanned: Counter[str]
    comparison: Comparison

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
    period = choose_period(gathered, history, since=since, until=until, namespace=namespace)
    pods, comparison = period.counted, compare(period, objects, settings)
    causes = (
        pod.unplanned or pod.obstacle
        if pod.mode
        else comparison.unplanned.get(pod.mark, pod.obstacle or Cause.NO_ANNOTATIONS.value)
        for pod in pods
    )
    return PeriodReport(
        period=period,
        outcomes=Counter(pod.outcome for pod in pods),
        wait=times([pod.bound - pod.created for pod in pods]),
        run=times([pod.ended - pod.bound for pod in pods]),
        gpu_seconds=gpu_seconds(pods),
        held=sum(pod.held_s > 0 for pod in pods),
        error=estimate_error(pods),
        unplanned=Counter(filter(None, causes)),
        comparison=comparison,
    )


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
        "outcomes": {each: report.outcomes[each] for each in Fate if each is not Fate.RUNNING},
        "wait": _times(report.wait),
        "run": _times(report.run),
        "gpu_s": report.gpu_seconds,
        "held": report.held,
        "idle_gpu_s": report.comparison.idle_gpu_seconds,
        "estimate_error": report.error and report.error._asdict(),
        "unplanned": dict(report.unplanned),
        "gains": list(map(_gain, report.comparison.gains)),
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
