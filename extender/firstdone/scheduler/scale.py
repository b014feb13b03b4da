"""The time scale: how long jobs run here. Ageing and the default `max-wait` are multiples of it."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

# The scale follows this many of the latest jobs to finish.
REMEMBERED = 500
# A pod that has waited this many scales counts as half its length. Faster ageing costs mean completion
# time, and slower ageing lets the tail grow past that of first come, first served.
AGEING_SCALES = 12
# By this many, ageing has long since brought all but the very longest jobs to the front.
MAX_WAIT_SCALES = 36


def time_scale(finished: Sequence[float], running: Iterable[float]) -> float | None:
    """The mean of the latest jobs' real times and the running ones' estimates. None until one is seen."""
    seconds = np.array([*finished[-REMEMBERED:], *running], float)
    seconds = seconds[(seconds > 0) & (seconds < math.inf)]
    return float(seconds.mean()) if len(seconds) else None


def ageing_time(scale: float | None) -> float:
    """How long a pod waits before it counts as half its length."""
    return AGEING_SCALES * scale if scale else math.inf
