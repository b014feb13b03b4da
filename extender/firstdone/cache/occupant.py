"""A pod that has a node's resources, and what is known of when it will give them back."""

import math
from typing import NamedTuple

from firstdone.cache.timing import Timing
from firstdone.workload.pod import Pod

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


class Occupant(NamedTuple):
    """A pod that is bound to a node, or that filter has just sent to one."""

    pod: Pod
    node: str
    # Its binding.
    since: float
    timing: Timing | None
    # When its containers started, if that can be believed.
    started: float | None = None
    # When Kubernetes ends it at the latest.
    ends_by: float = math.inf

    @property
    def start(self) -> float:
        """What its timing counts from: later than its binding if the image was slow to come."""
        return (
            max(self.since, self.started - self.timing.pull) if self.started and self.timing else self.since
        )

    @property
    def is_timed(self) -> bool:
        """Others may wait for its end."""
        return bool(self.pod.ends and self.pod.gpus and self.timing and self.timing.trusted)

    @property
    def seconds(self) -> float:
        """How long it runs from its `start`, or inf."""
        return self.timing.total if self.timing and self.is_timed else math.inf

    @property
    def requests(self) -> dict[str, float]:
        """What it holds in its own name, and not in its claims'."""
        pod = self.pod
        if not (pod.ask and pod.ask.claims):
            return pod.requests
        return {name: amount for name, amount in pod.requests.items() if name != pod.gpu_resource}

    @property
    def leaves(self) -> bool:
        return self.is_timed or self.ends_by < math.inf


def latest_end(pod: Pod, since: float, job: JobLimits | None) -> float:
    """The end of its grace period if it is being deleted, or else of its own deadline or its Job's."""
    job_ends = (job.start or since) + job.deadline if job and job.deadline else math.inf
    return pod.deleted_by or min(since + (pod.deadline or math.inf), job_ends)


def believed(moment: float | None, now: float) -> float | None:
    """A start that is yet to come is from a kubelet whose clock is ahead, and would hide an overrun."""
    return min(moment, now) if moment and moment <= now + _CLOCK_SLACK_S else None
