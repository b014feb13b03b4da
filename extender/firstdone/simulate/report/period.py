"""Which pods a report is about, and what is known of the time that it covers."""

from dataclasses import dataclass

from firstdone.formats.history import Fate, FinishedPod, PodHistory
from firstdone.simulate.pods import Gathered, is_job


@dataclass(frozen=True, kw_only=True)
class Period:
    """The pods that firstdone's scheduler placed and that ended between two moments."""

    since: float
    until: float
    namespace: str | None
    # Of all namespaces, since they compete for the same GPUs. In the order of their arrival.
    jobs: list[FinishedPod]
    # All else that had GPUs.
    others: list[FinishedPod]
    history: PodHistory
    gathered: Gathered

    def concerns(self, pod: FinishedPod) -> bool:
        return self.namespace in (None, pod.namespace)

    @property
    def counted(self) -> list[FinishedPod]:
        return list(filter(self.concerns, self.jobs))

    @property
    def running(self) -> int:
        return sum(pod.outcome is Fate.RUNNING for pod in self.others)

    @property
    def ended_otherwise(self) -> int:
        """Servers that were stopped, and the pods of other schedulers."""
        return sum(
            pod.outcome is not Fate.RUNNING and self.since <= pod.ended <= self.until for pod in self.others
        )


def choose_period(
    gathered: Gathered, history: PodHistory, *, since: float, until: float, namespace: str | None
) -> Period:
    """It never reaches back to where the history has dropped pods: those that are left would mislead."""
    since = max(since, history.dropped_until + 1 if history.dropped_until else 0)
    jobs: list[FinishedPod] = []
    others: list[FinishedPod] = []
    for pod in gathered.pods:
        is_counted = pod.ours and is_job(pod) and since <= pod.ended <= until
        (jobs if is_counted else others).append(pod)
    return Period(
        since=since,
        until=until,
        namespace=namespace,
        jobs=jobs,
        others=others,
        history=history,
        gathered=gathered,
    )
