"""A pod that has a node's resources, and what is known of when it will give them back."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from firstdone.cache.estimates import Estimated
from firstdone.cache.progress import Expected
from firstdone.estimate.learned.lengths import JobKind, Rung
from firstdone.scheduler.pods import RunningPod
from firstdone.workload.containers import Stall
from firstdone.workload.pod import Pod, stall_of

# The API server's clock may be this far ahead of ours.
_CLOCK_SLACK_S = 5.0


class JobLimits(NamedTuple):
    """What a Job means for its pods."""

    # How many run at once.
    width: int
    # Its `activeDeadlineSeconds`, which run from its start, while its pods are pending too.
    deadline: float | None
    start: float | None
    cron_job: str | None


class Timing(NamedTuple):
    """Seconds from its binding until a placed pod should have its image, have its weights, and end."""

    pull: float
    # 0 for a pod that reads nothing from the node's disk.
    loaded: float
    # As `RunTimes.seconds`.
    total: float
    # Relative. inf if the node's figures are guessed, and nobody should wait for it.
    uncertainty: float

    @property
    def trusted(self) -> bool:
        return self.uncertainty < math.inf


def timing_on(found: Estimated, at: int, loaders: float) -> Timing:
    """`at` is the node's place in the arrays, and `loaders` counts the other pods that read its disk."""
    estimates = found.estimates
    if found.basis is Rung.NONE:
        return Timing(0.0, 0.0, float(found.pace[at]), 0.0)
    more = 0.0 if estimates.per_loader is None else float(estimates.per_loader[at]) * loaders
    return Timing(
        float(estimates.terms["pull"].seconds[at]) if "pull" in estimates.terms else 0.0,
        0.0 if found.loaded is None else float(found.loaded[at]) + more,
        float(estimates.total[at]) + more,
        math.inf if estimates.unknown[at] else float(estimates.spread[at]),
    )


class Occupant(NamedTuple):
    """A pod that is bound to a node, or that filter has just sent to one."""

    pod: Pod
    node: str
    # Its binding.
    since: float
    kind: JobKind
    timing: Timing | None
    # When its containers started, if that can be believed.
    started: float | None = None
    # When Kubernetes ends it at the latest.
    ends_by: float = math.inf

    # The rest change with time, and with the other members of its gang. `reviewed` sets them.
    stall: Stall | None = None
    progress: Expected | None = None
    # What its timing counts from: later than its binding if the image was slow to come.
    start: float = 0.0
    # As `RunningPod.seconds`.
    seconds: float = math.inf

    @property
    def is_changing(self) -> bool:
        """Time alone may change what is expected of it."""
        pod = self.pod
        return bool(pod.gpus and (pod.suspicion or (pod.container and not pod.started and not pod.stall)))

    def reviewed(self, progress: Expected | None, now: float) -> "Occupant":
        pod, timing, stall = self.pod, self.timing, stall_of(self.pod, now)
        began = self.started or (now if pod.container and not pod.started else None)
        start = max(self.since, began - timing.pull) if began and timing else self.since
        if stall or not pod.gpus or is_server(pod) or (progress and progress.stopped):
            seconds = math.inf
        elif progress:
            seconds = max(progress.end - start, 0)
        else:
            seconds = timing.total if timing and timing.trusted else math.inf
        return self._replace(stall=stall, progress=progress, start=start, seconds=seconds)

    def running(self, row: int) -> RunningPod:
        """With what it holds in its own name, and not in its claims'."""
        pod, requests, loaded = self.pod, self.pod.requests, self.timing.loaded if self.timing else 0.0
        if pod.ask and pod.ask.claims:
            requests = {name: amount for name, amount in requests.items() if name != pod.gpu_resource}
        kind = self.kind._replace(basis=Rung.LEARNED) if self.progress else self.kind
        ends_by = math.inf if self.stall is Stall.TERMINATING else self.ends_by
        times = self.start, self.seconds, ends_by, self.start + loaded
        return RunningPod(pod.uid, row, pod.priority, requests, pod.gpu_resource, kind, *times)


def is_server(pod: Pod) -> bool:
    return pod.lasting or bool(pod.work and pod.work.serves)


def together(members: Sequence[Occupant], *, whole: bool) -> list[Occupant]:
    """A gang ends with its slowest member. One rank's progress is that of all, and so is one's stall."""
    start = max(each.start for each in members)
    progress = next((each.progress for each in members if each.progress), None)
    stall = next((each.stall for each in members if each.stall), None)
    if stall or not whole or (progress and progress.stopped):
        seconds = math.inf
    else:
        seconds = max(progress.end - start, 0) if progress else max(each.seconds for each in members)
    return [each._replace(stall=stall, progress=progress, start=start, seconds=seconds) for each in members]


def latest_end(pod: Pod, since: float, job: JobLimits | None) -> float:
    """The end of its grace period if it is being deleted, or else of its own deadline or its Job's."""
    job_ends = (job.start or since) + job.deadline if job and job.deadline else math.inf
    return pod.deleted_by or min(since + (pod.deadline or math.inf), job_ends, pod.ends_by or math.inf)


def believed(moment: float | None, now: float) -> float | None:
    """A start that is yet to come is from a kubelet whose clock is ahead, and would hide an overrun."""
    return min(moment, now) if moment and moment <= now + _CLOCK_SLACK_S else None
