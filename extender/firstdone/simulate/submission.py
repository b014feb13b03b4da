"""What a replay is given: the jobs to place, and the GPUs that other pods have meanwhile."""

from dataclasses import dataclass
from typing import NamedTuple

from firstdone.formats.work import Durations
from firstdone.workload.scheduling import Constraints
from firstdone.workload.workload import Workload

# Beside the reasons of `firstdone_unplanned_pods`, which counts only the pods that are sent to firstdone.
OTHER_SCHEDULER = "other-scheduler"


class RealRun(NamedTuple):
    """Where and when a job really had its GPUs."""

    # Empty if that is not known.
    node: str
    start: float
    finish: float
    # The part of it that no GPU would shorten: pulling its image, or all of a run that was cut short.
    fixed: float = 0.0
    succeeded: bool = True
    # The nodes of a gang's other members.
    others: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Submission:
    """A job as its owner described it, and when it arrives."""

    name: str
    arrival: float
    work: Workload
    # What the job really generates or takes, which no policy sees.
    actual_tokens: float | None = None
    actual_duration: Durations = ()
    ran: RealRun | None = None
    priority: int = 0
    may_preempt: bool = True
    # The members of a gang, each with the GPUs of `work`.
    pods: int = 1
    # None for a row of a job list, which accepts any node.
    constraints: Constraints | None = None
    claims: tuple[str, ...] = ()
    # What keeps it out of the plan even if its length is known.
    obstacle: str | None = None


class Bystander(NamedTuple):
    """A pod that no policy moves: a server, say, or one that still runs and so has no length yet."""

    start: float
    # inf if it has not ended.
    end: float
    node: str
    gpu_resource: str
    gpus: int
