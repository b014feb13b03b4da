"""How much sooner or later than forecast each start and end may come, four times in five."""

import math
from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from firstdone.cache.estimates import PACE_ERROR, RANGE_SIGMAS
from firstdone.estimate.learned.lengths import FEWEST_JOBS, JobKind, Lengths, Rung
from firstdone.forecast.forecast import Forecast
from firstdone.scheduler.capacity import remaining_by_guess
from firstdone.scheduler.play import Placement
from firstdone.scheduler.snapshot import Snapshot

LOW_SHARE, HIGH_SHARE = 0.1, 0.9
# Ageing leaves a waiting pod at least the rest of the GPUs' time, however many shorter jobs come.
MOST_PASSING = 0.7
# A job this many times as large may pass it too, from a team that has used less or has no GPU.
PASSING_SIZE = 3
# From the end of one pod's work until the next is bound, at worst.
HANDOVER_S = 4.0


class Margin(NamedTuple):
    """Seconds either side of a moment."""

    sooner: float = 0.0
    later: float = 0.0

    def around(self, seconds: float) -> tuple[float, float]:
        return max(seconds - self.sooner, 0.0), seconds + self.later

    def then(self, other: "Margin") -> "Margin":
        """Of two stretches of time in a row, whose errors have nothing to do with each other."""
        return Margin(math.hypot(self.sooner, other.sooner), math.hypot(self.later, other.later))


def run_sigma(lengths: Lengths, kind: JobKind, uncertainty: float) -> float:
    """Of the logarithm of a run time. An estimate has its own, unless its team's have been further out."""
    length = lengths.of(kind)
    if length.sigma:
        # The middle of a guess is only as sure as its few jobs make it.
        return math.hypot(length.sigma * math.sqrt(1 + 2 / length.jobs), PACE_ERROR)
    own = math.log1p(2 * min(max(uncertainty, 0.01), 1.0)) / RANGE_SIGMAS
    pairs = lengths.declared.get(kind.namespace, ()) if length.rung is Rung.DECLARED else ()
    if len(pairs) < FEWEST_JOBS:
        return own
    misses = [math.log(real / (declared * length.factor)) for real, declared in pairs]
    return max(own, math.hypot(*misses) / math.sqrt(len(misses) - 1))


def run_margin(seconds: float, sigma: float) -> Margin:
    factor = math.exp(RANGE_SIGMAS * sigma)
    return Margin(seconds - seconds / factor, seconds * factor - seconds)


class Ranges:
    """The margins of running pods' ends, by uid, and of placements' starts and ends, by key."""

    def __init__(self, forecast: Forecast) -> None:
        self._forecast, self._lengths = forecast, forecast.snapshot.usage.lengths
        self.starts: dict[str, Margin] = {}
        self.ends = dict(self._of_running_pods())
        newcomers = cache(partial(_Newcomers, forecast.snapshot, forecast.now))
        # A start is as uncertain as the end that made room for it.
        by_moment, chained = {forecast.ends[uid]: margin for uid, margin in self.ends.items()}, Margin()
        for key, placed in forecast.placements.items():
            chained, run = by_moment.get(placed.start, chained), self._of_its_run(placed)
            wait = placed.start - forecast.now
            delay = newcomers(placed.pod.resource).delay(placed, wait) + HANDOVER_S if wait else 0.0
            self.starts[key] = start = chained.then(Margin(0, delay))
            self.ends[key], by_moment[placed.end] = start.then(run), chained.then(run)

    def _of_its_run(self, placed: Placement) -> Margin:
        if not placed.timed:
            return Margin()
        sigma = run_sigma(self._lengths, placed.pod.kind, placed.uncertainty)
        return run_margin(placed.end - placed.start, sigma)

    def _of_running_pods(self) -> Iterator[tuple[str, Margin]]:
        forecast, now = self._forecast, self._forecast.now
        ending = [each for each in forecast.occupants if each.pod.uid in forecast.ends]
        totals = [each.seconds * self._lengths.of(each.kind).factor for each in ending]
        errors = (each.timing.uncertainty if each.timing else math.inf for each in ending)
        quantile = partial(
            remaining_by_guess,
            seconds=np.clip(totals, 1e-3, 1e12),
            sigma=np.array([*map(partial(run_sigma, self._lengths), (e.kind for e in ending), errors)]),
            elapsed=np.maximum([now - each.start for each in ending], 0),
        )
        lows, highs = (quantile(share=share).tolist() for share in (LOW_SHARE, HIGH_SHARE))
        for each, total, low, high in zip(ending, totals, lows, highs, strict=True):
            left = forecast.ends[each.pod.uid] - now
            if each.progress:
                low, high = each.progress.low - now, each.progress.high - now
            elif now > each.start + total:
                # Its estimate has been proved wrong, so says little of the rest.
                low, high = min(low, left / 4), max(high, left * 3)
            yield each.pod.uid, Margin(max(left - low, 0), max(min(high, each.ends_by - now) - left, 0))


class _Newcomers:
    """Jobs will go on coming as they lately have, and the smaller ones will pass a pod that waits."""

    def __init__(self, snapshot: Snapshot, now: float, resource: str) -> None:
        # Those that still run may all have come at once, and show no rate.
        seen = [e for e in snapshot.starts.latest if e.resource == resource and e.at + e.seconds < now]
        self._span = now - min((each.created for each in seen), default=now)
        self._sizes = np.sort([each.seconds * each.gpus for each in seen])
        # The seconds for which each would put the queue off, summed from the smallest up.
        delays = np.append(0, self._sizes / max(snapshot.usage.offered(resource).sum(), 1))
        self._sums, self._squares = delays.cumsum().tolist(), (delays**2).cumsum().tolist()

    def delay(self, placed: Placement, wait: float) -> float:
        """At worst. Those that come during that delay add to it, as in a queue's busy period."""
        size = (placed.end - placed.start) * placed.pod.gpus * placed.pod.size
        smaller, span = int(self._sizes.searchsorted(PASSING_SIZE * size)), max(self._span, wait)
        load = min(self._sums[smaller] / span, MOST_PASSING)
        variance = wait * self._squares[smaller] / span / (1 - load) ** 3
        return float(wait * load / (1 - load) + RANGE_SIGMAS * math.sqrt(variance))
