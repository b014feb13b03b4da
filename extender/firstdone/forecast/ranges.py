"""How much sooner or later than forecast each start and end may come, four times in five."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from firstdone.cache.estimates import PACE_ERROR, RANGE_SIGMAS
from firstdone.estimate.learned.lengths import Length
from firstdone.forecast.forecast import Forecast
from firstdone.scheduler.capacity import remaining_by_guess

LOW_SHARE, HIGH_SHARE = 0.1, 0.9


class Margin(NamedTuple):
    """Seconds either side of a moment."""

    sooner: float = 0.0
    later: float = 0.0

    def around(self, seconds: float) -> tuple[float, float]:
        return max(seconds - self.sooner, 0.0), seconds + self.later

    def then(self, other: "Margin") -> "Margin":
        """Of two stretches of time in a row, whose errors have nothing to do with each other."""
        return Margin(math.hypot(self.sooner, other.sooner), math.hypot(self.later, other.later))


def run_sigma(length: Length, uncertainty: float) -> float:
    """Of the logarithm of a run time. An estimate's range is that of `Estimates.bounds`."""
    if length.sigma:
        return math.hypot(length.sigma, PACE_ERROR)
    return math.log1p(2 * min(max(uncertainty, 0.01), 1.0)) / RANGE_SIGMAS


def run_margin(seconds: float, sigma: float) -> Margin:
    factor = math.exp(RANGE_SIGMAS * sigma)
    return Margin(seconds - seconds / factor, seconds * factor - seconds)


class Ranges:
    """The margins of running pods' ends, by uid, and of placements' starts and ends, by key."""

    def __init__(self, forecast: Forecast) -> None:
        self._forecast = forecast
        self.starts: dict[str, Margin] = {}
        self.ends = dict(self._of_running_pods())
        # A start is as uncertain as the end that made room for it.
        by_moment, start = {forecast.ends[uid]: margin for uid, margin in self.ends.items()}, Margin()
        for key, placed in forecast.placements.items():
            self.starts[key] = start = by_moment.get(placed.start, start)
            if placed.end == math.inf:
                continue
            own = Margin()
            if placed.timed:
                uncertainty = float(placed.pod.times().uncertainty[placed.rows[0]])
                sigma = run_sigma(forecast.snapshot.length(placed.pod), uncertainty)
                own = run_margin(placed.end - placed.start, sigma)
            self.ends[key] = by_moment[placed.end] = start.then(own)

    def _of_running_pods(self) -> Iterator[tuple[str, Margin]]:
        forecast, now = self._forecast, self._forecast.now
        ending = [each for each in forecast.occupants if each.pod.uid in forecast.ends]
        runs = []
        for each in ending:
            length = forecast.snapshot.usage.lengths.of(each.kind)
            sigma = run_sigma(length, each.timing.uncertainty if each.timing else math.inf)
            runs.append((min(max(each.seconds * length.factor, 1e-3), 1e12), sigma, max(now - each.start, 0)))
        seconds, sigmas, elapsed = np.array(runs).reshape(-1, 3).T
        lows, highs = (
            (now + remaining_by_guess(seconds=seconds, sigma=sigmas, elapsed=elapsed, share=share)).tolist()
            for share in (LOW_SHARE, HIGH_SHARE)
        )
        for each, low, high in zip(ending, lows, highs, strict=True):
            end = forecast.ends[each.pod.uid]
            if each.progress:
                low, high = each.progress.low, each.progress.high
            elif now > each.start + each.seconds * forecast.snapshot.usage.lengths.of(each.kind).factor:
                # Its estimate has been proved wrong, so says little of the rest.
                low, high = min(low, now + (end - now) / 4), max(high, now + (end - now) * 3)
            yield each.pod.uid, Margin(max(end - low, 0), max(min(high, each.ends_by) - end, 0))
