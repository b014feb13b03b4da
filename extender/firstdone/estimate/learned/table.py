"""Adds finished jobs to the table of speeds, and keeps outliers out of it."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from firstdone.estimate.learned.bounds import bounded
from firstdone.estimate.learned.lengths import Lengths, PastJob
from firstdone.estimate.learned.regression import Prior, fit
from firstdone.formats.speeds import (
    MOST_PAST_RUNS,
    MOST_RUNS,
    Entry,
    PastRun,
    Run,
    Sample,
    Series,
    SeriesKey,
    Summary,
    Table,
    Team,
    WorkKind,
)
from firstdone.kube.quantities import LARGEST
from firstdone.models.names import gpu_words
from firstdone.workload.termination import Result

# A real engine can be ten times off its prediction, so a first job is believed up to this factor.
WILD_FIRST_FACTOR = 20.0
# Allowed on top of that, for a start-up that nobody declared.
UNKNOWN_STARTUP_S = 30.0
# A later job is believed within this many spreads of the fit, and always within the share.
WILD_SPREADS = 4.0
USUAL_SHARE = 0.25
# Both ends of a run are rounded to a second.
ROUNDING_S = 1.0
# This many suspects in a row are a lasting change, if their errors are within the factor of each other.
LASTING_RUNS = 3
AGREEING_FACTOR = 2.0


class SpeedLesson(NamedTuple):
    """A finished job whose tokens are known, and what was expected of it."""

    work: WorkKind
    run: Run
    prior: Prior
    # Its estimate with all that has been learned elsewhere, or None if that is a guess.
    expected: float | None
    # The kinds whose entry on the node it starts from, if it has none of its own.
    looser: tuple[WorkKind, ...] = ()


class Lesson(NamedTuple):
    """A pod that has ended. It may teach a speed, the time of its series, and the lengths of jobs like it."""

    mark: str
    ended: int
    node: str = ""
    gpu: str = ""
    gpus: int = 0
    seconds: float = 0
    speed: SpeedLesson | None = None
    series: SeriesKey | None = None
    loose_series: SeriesKey | None = None
    # The mark of its gang, of which only the first member to succeed teaches those three.
    gang: str | None = None
    length: PastJob | None = None
    # Its own GPUs, from its binding to its end.
    use: PastJob | None = None


def learn(table: Table, lessons: Iterable[Lesson]) -> tuple[Table, dict[str, Result]]:
    """The new table, and by mark, what came of each lesson that it had not counted before."""
    entries, series = {entry.key: entry for entry in table.entries}, {each.key: each for each in table.series}
    counted, recent, results = dict(table.counted), list(table.recent), {}
    lengths = lengths_of(table)
    # It shares the lengths and not the use, which each member of a gang is charged for itself.
    uncharged = Lengths(lengths.samples, lengths.declared)
    for lesson in lessons:
        if lesson.mark in results or table.has_counted(lesson.mark, lesson.ended):
            continue
        counted[lesson.mark], results[lesson.mark] = lesson.ended, Result.LEARNED
        if lesson.use:
            lengths.learn(lesson.use)
        if lesson.gang and lesson.length:
            # One that began after that gang had ended is of another, under the same name.
            if counted.get(lesson.gang, 0) > lesson.ended - lesson.length.seconds:
                continue
            counted[lesson.gang] = lesson.ended
        if lesson.length:
            uncharged.learn(lesson.length)
        if lesson.gpus:
            recent.append(lesson.seconds)
        if lesson.series:
            earlier = series.pop(lesson.series, None) or series.get(lesson.loose_series or lesson.series)
            series[lesson.series] = _repeated(earlier, lesson.series, lesson)
        if speed := lesson.speed:
            entry = entries.pop((speed.work, lesson.node), None)
            entry = entry or _inherited(table, speed, lesson.node)
            if entry is None or not same_gpu(entry.gpu, lesson.gpu):
                entry = Entry(work=speed.work, node=lesson.node, exact=True)
            entry = entries[entry.key] = _taught(replace(entry, gpu=lesson.gpu, updated=lesson.ended), speed)
            results[lesson.mark] = Result.OUTLIER if entry.suspects else Result.LEARNED
    grown = replace(
        _with_lengths(table, lengths),
        entries=tuple(entries.values()),
        series=tuple(series.values()),
        counted=counted,
        recent=tuple(recent),
    )
    return bounded(grown), results


def merged(table: Table, imported: Table) -> Table:
    """Whatever is imported replaces what has the same key."""
    return bounded(
        Table(
            entries=tuple({each.key: each for each in (*table.entries, *imported.entries)}.values()),
            series=tuple({each.key: each for each in (*table.series, *imported.series)}.values()),
            samples=tuple({each.key: each for each in (*table.samples, *imported.samples)}.values()),
            teams=tuple({each.key: each for each in (*table.teams, *imported.teams)}.values()),
            counted=table.counted | imported.counted,
            counted_until=max(table.counted_until, imported.counted_until),
            recent=table.recent or imported.recent,
        )
    )


def lengths_of(table: Table) -> Lengths:
    return Lengths(
        samples={each.key: each.seconds for each in table.samples},
        declared={each.namespace: each.declared for each in table.teams if each.declared},
        used={each.namespace: (each.gpu_seconds, each.updated) for each in table.teams},
    )


def _with_lengths(table: Table, lengths: Lengths) -> Table:
    samples = (
        Sample(namespace=namespace, family=family, gpus=gpus, seconds=tuple(map(_rounded, seconds)))
        for (namespace, family, gpus), seconds in lengths.samples.items()
    )
    teams = (
        Team(
            namespace=name,
            gpu_seconds=round(seconds, 1),
            updated=int(when),
            declared=tuple((_rounded(real), _rounded(said)) for real, said in lengths.declared.get(name, ())),
        )
        for name, (seconds, when) in lengths.used.items()
    )
    return replace(table, samples=tuple(samples), teams=tuple(teams))


def _rounded(seconds: float) -> float:
    return min(max(round(seconds, 1), 0.1), LARGEST)


@lru_cache(maxsize=256)
def gpu_type(name: str) -> str:
    """A label and a driver punctuate a card's name differently."""
    return "".join(gpu_words(name))


def same_gpu(then: str, now: str) -> bool:
    """Whether a node may still have the card with which it learned."""
    return not then or not now or gpu_type(then) == gpu_type(now)


def _inherited(table: Table, lesson: SpeedLesson, node: str) -> Entry | None:
    """A copy, since other manifests may have shared the entry."""
    older = [
        each for each in table.entries if each.node == node and each.work in lesson.looser and not each.exact
    ]
    return replace(max(older, key=lambda each: each.updated), work=lesson.work, exact=True) if older else None


def _repeated(series: Series | None, key: SeriesKey, lesson: Lesson) -> Series:
    jobs, runs = (series.jobs, series.runs) if series else (0, ())
    runs = (*runs, PastRun(lesson.seconds, lesson.node, lesson.gpu))[-MOST_PAST_RUNS:]
    return Series(key=key, jobs=jobs + 1, updated=lesson.ended, runs=runs)


def _taught(entry: Entry, lesson: SpeedLesson) -> Entry:
    error, believed = _judged(entry.runs, lesson.run, lesson)
    if believed:
        return _fitted(entry, (*entry.runs, lesson.run)[-MOST_RUNS:], lesson.prior, added=1)
    earlier = [_judged(entry.runs, suspect, lesson)[0] for suspect in entry.suspects]
    agree = all(
        (each > 1) == (error > 1) and max(each / error, error / each) <= AGREEING_FACTOR for each in earlier
    )
    suspects = (*entry.suspects, lesson.run)[-LASTING_RUNS:] if agree else (lesson.run,)
    # A first job may have been the outlier itself, and two outvote it.
    if len(suspects) == LASTING_RUNS or len(suspects) > len(entry.runs) > 0:
        return _fitted(entry, suspects, lesson.prior, added=len(suspects))
    return replace(entry, suspects=suspects)


def _judged(runs: tuple[Run, ...], run: Run, lesson: SpeedLesson) -> tuple[float, bool]:
    """The run's time over the time expected of it, and whether that can be believed."""
    prior = lesson.prior
    if not runs:
        expected = lesson.expected or run.seconds
        believed = (
            expected / WILD_FIRST_FACTOR <= run.seconds <= expected * WILD_FIRST_FACTOR + UNKNOWN_STARTUP_S
        )
        unlearned = prior.startup + prior.cold_load + _on_tokens(run, prior.prompt_token, prior.token)
        return run.seconds / unlearned, believed
    known = fit(runs, prior)
    tokens = _on_tokens(run, _or(known.prompt_token, prior.prompt_token), _or(known.token, prior.token))
    load = run.coldness * prior.cold_load * known.load_factor
    expected = known.startup + tokens + (run.load_s if run.load_s is not None and prior.cold_load else load)
    # Beyond the lengths that were seen, any part of the time might be fixed or might grow with the tokens.
    beyond = max(1.0, tokens / max(known.longest, 1e-9), known.shortest / tokens)
    factor = min((1 + max(USUAL_SHARE, WILD_SPREADS * known.spread)) * beyond, WILD_FIRST_FACTOR)
    believed = expected / factor - ROUNDING_S <= run.seconds <= expected * factor + ROUNDING_S
    return run.seconds / expected, believed


def _on_tokens(run: Run, prompt_token: float, token: float) -> float:
    return max(run.prompt_tokens * prompt_token + run.tokens * token, 1e-9)


def _or(learned: float, expected: float) -> float:
    return expected if math.isnan(learned) else learned


def _fitted(entry: Entry, runs: tuple[Run, ...], prior: Prior, *, added: int) -> Entry:
    found = fit(runs, prior)
    summary = Summary(
        startup_s=found.startup,
        load_s=round(runs[-1].coldness * prior.cold_load * found.load_factor, 3),
        tokens_per_s=_speed(found.token),
        prompt_tokens_per_s=_speed(found.prompt_token),
        spread=round(found.spread, 3),
    )
    return replace(entry, jobs=entry.jobs + added, summary=summary, runs=runs, suspects=())


def _speed(seconds: float) -> float | None:
    return None if math.isnan(seconds) else float(f"{1 / seconds:.5g}")
