"""The time of a job that repeats, from its past runs on each type of GPU, scaled to the other types."""

import math
from collections.abc import Iterable
from functools import lru_cache
from statistics import median

import numpy as np

from firstdone.estimate.arrays import Mask, known_median
from firstdone.estimate.hardware.fleet import CACHED_COLUMNS, Fleet
from firstdone.estimate.learned.keys import loose_series, series_of
from firstdone.estimate.learned.regression import FIRST_SPREAD
from firstdone.estimate.learned.table import gpu_type
from firstdone.estimate.seconds import Source, Term
from firstdone.estimate.terms import run
from firstdone.estimate.terms.inputs import Experience, Inputs, Past
from firstdone.formats.speeds import PastRun, Series, SeriesKey
from firstdone.workload.workload import Workload

# The median of this many follows a lasting change after three runs, and ignores two odd ones.
LATEST_RUNS = 5
# The sigma of log run times up to which they say something of the next: two runs 2.7 times apart.
MOST_SCATTER = 0.7
# With this many repeats, the oddest run is left out of the scatter.
FORGIVING_FROM = 4
# Added where a time is scaled from another type of GPU, since the job may be bound by something else.
SCALING_ERROR = 0.25

# A type of GPU, or else a node that does not name its own.
_Place = tuple[str, str]


class PastRuns:
    """The table's series, as estimates use them."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._revision = fleet, fleet.revision
        self.by_key: dict[SeriesKey, Series] = {}
        self._pasts: dict[Workload, Past | None] = {}

    def use(self, series: Iterable[Series]) -> None:
        self.by_key, self._pasts = {each.key: each for each in series}, {}

    def of(self, work: Workload) -> Series | None:
        if not self.by_key or (key := series_of(work)) is None:
            return None
        return self.by_key.get(key) or self.by_key.get(loose_series(work) or key)

    def past(self, inputs: Inputs) -> Past | None:
        if (series := self.of(inputs.work)) is None:
            return None
        if self._revision != self._fleet.revision or len(self._pasts) >= CACHED_COLUMNS:
            self._pasts, self._revision = {}, self._fleet.revision
        if inputs.work not in self._pasts:
            self._pasts[inputs.work] = self._work_out(series, inputs)
        return self._pasts[inputs.work]

    def _work_out(self, series: Series, inputs: Inputs) -> Past | None:
        is_stated = bool(inputs.work.duration)
        base = run.stated(inputs) if is_stated else run.slowness(inputs)
        seen, jobs = np.full(len(self._fleet), np.nan), np.full(len(self._fleet), np.nan)
        factors: list[tuple[bool, float]] = []
        for place, times in _by_place(series.runs).items():
            if not (nodes := self._nodes(place, inputs)).any():
                continue
            expected = known_median(base.seconds[nodes])
            # What the pod states counts as one run more, until two have gone against it.
            latest = [*times, expected] if is_stated and len(times) == 1 else times[-LATEST_RUNS:]
            seen[nodes], jobs[nodes] = median(latest), len(times)
            factors.append((bool((base.source[nodes] == Source.GUESSED).any()), median(latest) / expected))
        if not factors:
            return None
        is_guess = min(guess for guess, _ in factors)
        factor = median(each for guess, each in factors if guess == is_guess)
        tried = ~np.isnan(seen)
        carried = np.maximum(base.source, np.int8(Source.GUESSED if is_guess else Source.CARRIED))
        sigma = math.hypot(scatter(series.runs), FIRST_SPREAD / math.sqrt(len(series.runs)))
        # So that the range is two sigmas either way.
        spread, none = math.expm1(2 * sigma) / 2, np.zeros(len(seen))
        return Past(
            Term(
                np.where(tried, seen, base.seconds * factor),
                np.where(tried, np.int8(Source.LEARNED), carried),
            ),
            Experience(jobs, np.where(tried, spread, spread + SCALING_ERROR), none, none),
        )

    def _nodes(self, place: _Place, inputs: Inputs) -> Mask:
        gpu, node = place
        return (
            inputs.cards.by_name(lambda name: gpu_type(name) == gpu) > 0 if gpu else self._fleet.named([node])
        )


def agrees(series: Series) -> bool:
    """Whether its runs say enough of the next one for other pods to wait on."""
    return len(series.runs) > 1 and scatter(series.runs) <= MOST_SCATTER


@lru_cache(maxsize=1024)
def scatter(runs: tuple[PastRun, ...]) -> float:
    """The sigma of their logarithms, among runs on like GPUs. 0 if no two were."""
    groups = [np.log(times) for times in _by_place(runs).values()]
    repeats = len(runs) - len(groups)
    if repeats >= FORGIVING_FROM:
        odd = max(
            range(len(groups)), key=lambda index: np.abs(groups[index] - np.median(groups[index])).max()
        )
        groups[odd] = np.delete(groups[odd], np.abs(groups[odd] - np.median(groups[odd])).argmax())
        repeats -= 1
    squares = sum(float(np.square(logs - logs.mean()).sum()) for logs in groups if len(logs))
    return math.sqrt(squares / repeats) if repeats else 0.0


def _by_place(runs: Iterable[PastRun]) -> dict[_Place, list[float]]:
    places: dict[_Place, list[float]] = {}
    for each in runs:
        places.setdefault((gpu_type(each.gpu), "" if each.gpu else each.node), []).append(each.seconds)
    return places
