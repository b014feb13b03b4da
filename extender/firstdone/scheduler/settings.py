"""The settings that decide placement."""

from dataclasses import dataclass
from enum import StrEnum

from firstdone.estimate.estimator import DEFAULT_TIE, DEFAULT_TOKENS
from firstdone.kube.keys import SCHEDULER_NAME
from firstdone.workload.resources import is_gpu_resource

AUTO = "auto"
# `auto` is this many times the pod's own run, so no other pod can lengthen it, and at least an hour.
AUTO_RUNS, LEAST_AUTO_WAIT_S = 36, 3600.0
# With no `max-wait` of its own, a pod is held for at most this share of a deadline, and under `auto` of its
# CronJob's period.
DEADLINE_SHARE = 0.1


class Mode(StrEnum):
    """How much the extender does with what it knows: hold and reorder, only rank, or only record."""

    PLAN = "plan"
    SCORE = "score"
    SHADOW = "shadow"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What the flags of `serve` set. `explain` and `simulate` take the same."""

    mode: Mode = Mode.PLAN
    tie: float = DEFAULT_TIE
    default_tokens: float = DEFAULT_TOKENS
    # None for `auto`.
    max_wait: float | None = None
    # The pending pods that are planned, and whose command lines are read, are this scheduler's.
    scheduler: str = SCHEDULER_NAME
    # Under the cluster's own scheduler, a pod with no annotations never opted in.
    series_for_all: bool = False
    # The resources and DRA drivers that are GPUs, or are not, whatever their names suggest.
    gpu_names: frozenset[str] = frozenset()
    other_names: frozenset[str] = frozenset()

    def is_gpu_resource(self, name: str) -> bool:
        return name in self.gpu_names or (is_gpu_resource(name) and name not in self.other_names)

    def is_gpu_driver(self, name: str) -> bool:
        return name in self.gpu_names or (name.startswith("gpu.") and name not in self.other_names)

    def default_max_wait(self, run: float | None) -> float:
        """For a job that takes so many seconds on its best node."""
        if self.max_wait is not None:
            return self.max_wait
        return max(AUTO_RUNS * (run or 0), LEAST_AUTO_WAIT_S)
