"""How long a job really takes on each node. Only the replay knows this: no policy does."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from firstdone.cache.cache import Cache
from firstdone.controller.lessons import SHORTEST_S
from firstdone.estimate.arrays import Floats, Mask, known_median
from firstdone.estimate.learned.corrections import gpu_used
from firstdone.estimate.learned.keys import series_of
from firstdone.estimate.learned.series import PastRuns
from firstdone.estimate.learned.table import Lesson, learn
from firstdone.estimate.seconds import Source
from firstdone.estimate.terms.run import slowness
from firstdone.formats.speeds import SeriesKey, Table
from firstdone.simulate.submission import RealRun, Submission
from firstdone.workload.workload import Workload


class RunTimes(NamedTuple):
    """Seconds on each node of the fleet, and the nodes on which that is a guess."""

    seconds: Floats
    guessed: Mask


def run_times(cache: Cache, job: Submission) -> RunTimes:
    work = replace(cache.storage.located(job.work), images=(), gang_pods=job.pods)
    if job.actual_tokens is not None:
        work = replace(work, tokens=job.actual_tokens)
    if job.actual_duration:
        work = replace(work, duration=job.actual_duration, series=None)
    if job.ran:
        return _scaled(cache, work, job.ran)
    estimates = cache.estimator.estimate(work, doubts_fit=False)
    return RunTimes(estimates.total, estimates.unknown)


def _scaled(cache: Cache, work: Workload, ran: RealRun) -> RunTimes:
    """Its real time on its own node, and in proportion on the others. With no figures, the same time.

    A series' past runs are left out of the proportion, or their scatter would pass for a difference in speed.
    """
    if work.ends:
        estimates = cache.estimator.estimate(replace(work, series=None), doubts_fit=False)
        pace, unknown = estimates.total, estimates.unknown
    else:
        pace, source = slowness(cache.estimator.inputs(work))
        unknown = source == Source.GUESSED
    pace = np.where(unknown | ~(pace > 0), np.nan, pace)
    own = cache.fleet.named([ran.node, *ran.others])
    ratio = pace / (pace[own].max() if own.any() else known_median(pace))
    guessed = np.isnan(ratio) & ~own
    return RunTimes(ran.fixed + (ran.finish - ran.start - ran.fixed) * np.nan_to_num(ratio, nan=1), guessed)


class Lessons:
    """What the extender would know of each job's series: what is stored, or else its runs so far."""

    def __init__(self, cache: Cache, jobs: Sequence[Submission]) -> None:
        self._cache, self._stored = cache, PastRuns(cache.fleet)
        self._tables: dict[SeriesKey, Table] = {}
        runs = [(job.ran, job.work) for job in jobs if job.ran and job.ran.succeeded]
        # One that has no runs but these would tell each job its own length before it had run.
        replayed, stored = Counter(series_of(work) for _, work in runs), cache.estimator.speeds.series.by_key
        self._stored.use(each for key, each in stored.items() if each.jobs > replayed[key])
        self._unlearned = sorted(runs, key=lambda run: -run[0].finish)

    def teach(self, job: Submission) -> None:
        """Give the cache that series. Jobs must come in the order of their real starts."""
        while job.ran and self._unlearned and self._unlearned[-1][0].finish <= job.ran.start:
            self._learn(*self._unlearned.pop())
        if key := series_of(job.work):
            known = (
                [stored] if (stored := self._stored.of(job.work)) else self._tables.get(key, Table()).series
            )
            self._cache.use_series(known)

    def _learn(self, ran: RealRun, work: Workload) -> None:
        key, seconds = series_of(work), ran.finish - ran.start - ran.fixed
        node = self._cache.node(ran.node)
        if key and not self._stored.of(work) and node and seconds >= SHORTEST_S:
            lesson = Lesson("", 1, node.name, gpu_used(work, node), work.gpus, seconds, None, key)
            earlier = Table(series=self._tables.get(key, Table()).series)
            self._tables[key] = learn(earlier, [lesson])[0]
