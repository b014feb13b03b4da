"""The GPUs that are free now, and when the others are expected back."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from firstdone.estimate.arrays import Floats, Ints

# A pod that is only just late still needs some time: this share of its estimate, and a second to exit.
LATE_SHARE = 0.05
LATE_SECONDS = 1.0
# Past this many sigmas, the jobs that a guess rests on say nothing more.
RARE_SIGMAS = 2.0


@dataclass(frozen=True, slots=True)
class Capacity:
    """Free GPUs on each node, then one entry for each running pod that will end."""

    free: Ints
    busy_row: Ints
    busy_gpus: Ints
    busy_for: Floats

    def waits(self, gpus: int) -> Floats:
        """Seconds until each node has this many GPUs free, if nothing else starts; inf if it never will."""
        waits = np.where(self.free >= gpus, 0.0, np.inf)
        if gpus == 1:
            np.minimum.at(waits, self.busy_row, self.busy_for)
            return waits
        # By node, then by time. Two plain sorts take a third as long as lexsort.
        order = self.busy_for.argsort()
        order = order[(self.busy_row[order] * len(order) + np.arange(len(order))).argsort()]
        rows = self.busy_row[order]
        held = np.bincount(self.busy_row, self.busy_gpus, minlength=len(self.free))
        given_back = self.busy_gpus[order].cumsum() - (held.cumsum() - held)[rows]
        enough = self.free[rows] + given_back >= gpus
        np.minimum.at(waits, rows[enough], self.busy_for[order][enough])
        return waits

    def free_times(self, row: int) -> list[float]:
        """Seconds until each GPU of one node is free, soonest first."""
        here = self.busy_row == row
        busy: list[float] = np.repeat(self.busy_for[here], self.busy_gpus[here]).tolist()
        return [0.0] * int(self.free[row]) + sorted(busy)


def remaining(*, seconds: Floats, elapsed: Floats) -> Floats:
    """How much longer pods with an estimate should go on. A late one overruns by as much again."""
    left = seconds - elapsed
    return np.where(left > 0, left, LATE_SECONDS + elapsed - (1 - LATE_SHARE) * seconds)


def remaining_by_guess(*, seconds: Floats, sigma: Floats, elapsed: Floats, share: float = 0.5) -> Floats:
    """Until that `share` of like jobs have ended, among those that lasted as long as these have.

    Their lengths are taken to be log-normal. One that has outlasted nearly all overruns by as much again.
    """
    outlasted = np.minimum(np.log(np.maximum(elapsed / seconds, 1e-9)) / sigma, RARE_SIGMAS)
    reached = seconds * np.exp(sigma * outlasted)
    end = seconds * np.exp(-sigma * ndtri(ndtr(-outlasted) * (1 - share)))
    left: Floats = np.maximum(end - np.minimum(elapsed, reached), elapsed - reached)
    return left + LATE_SECONDS
