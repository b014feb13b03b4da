"""Turns a finished pod into a lesson, or says why it teaches nothing."""

import numpy as np
from msgspec.structs import replace

from firstdone.cache.cache import Cache
from firstdone.cache.repeats import series_work
from firstdone.cluster.contents import record_on
from firstdone.estimate.learned.corrections import gpu_used, priors_of
from firstdone.estimate.learned.keys import kind_of, loose_series, series_of
from firstdone.estimate.learned.table import Lesson, SpeedLesson
from firstdone.estimate.totals import Estimates
from firstdone.formats.speeds import Run, pod_mark
from firstdone.kube.objects import PodObject
from firstdone.workload.pod import read_pod
from firstdone.workload.termination import Ending, Result, ended_at, read_ending
from firstdone.workload.workload import Workload

# Kubernetes' timestamps cannot time anything shorter.
SHORTEST_S = 2.0
# A job exited at once if it took at most this long and a quarter of its estimate, or a fiftieth of it.
AT_ONCE_S, AT_ONCE_SHARE = 5.0, 1 / 4
IMPOSSIBLE_SHARE = 1 / 50
# No disk is shared by this many loading pods, so a record that says so is wrong.
MOST_COLDNESS = 1000.0


def review(cache: Cache, source: PodObject, now: float, cron_job: str | None = None) -> Lesson | Result:
    """`cron_job` is as it was known when the pod ended."""
    ending = read_ending(source)
    if isinstance(ending, Result):
        return ending
    pod = cache.with_gpus(read_pod(source, now=now, scheduler=cache.settings.scheduler))
    row = cache.fleet.rows.get(pod.node)
    work = series_work(pod, cron_job or cache.cron_job_of(pod), cache.settings)
    if work is None or row is None or work.reuse_server or work.serves:
        return Result.UNMEASURABLE
    if work.selection and work.selection.vague:
        # Its claim may be gone by now, and only that said which GPUs it had.
        return Result.UNMEASURABLE
    # With no image, the estimate has no pull.
    work, seconds = replace(cache.storage.located(work), images=()), ending.seconds
    series, speed = series_of(work), None if work.bare else _speed(cache, source, work, row, ending)
    if not series and not speed:
        return Result.UNMEASURABLE
    expected = (
        speed.expected if speed else _expected_run(cache.estimator.estimate(work, rows=np.array([row])))
    )
    share = AT_ONCE_SHARE if seconds <= AT_ONCE_S else IMPOSSIBLE_SHARE
    if seconds < max(SHORTEST_S, (expected or 0) * share):
        return Result.TOO_SHORT
    gpu = gpu_used(work, cache.fleet.nodes[row])
    return Lesson(
        pod_mark(pod.uid),
        ended_at(source),
        pod.node,
        gpu,
        work.gpus,
        seconds,
        speed,
        series,
        loose_series(work),
    )


def _expected_run(estimates: Estimates) -> float | None:
    """An estimate on `--default-tokens` only ranks."""
    return float(estimates.total[0]) if "run" in estimates.terms and not estimates.unknown[0] else None


def _speed(cache: Cache, source: PodObject, work: Workload, row: int, ending: Ending) -> SpeedLesson | None:
    seconds, report = ending
    tokens = work.tokens if report.tokens is None else report.tokens
    prompt_tokens = (work.prompt_tokens if report.prompt_tokens is None else report.prompt_tokens) or 0
    if tokens is None or not tokens + prompt_tokens:
        return None
    done = replace(work, tokens=tokens, prompt_tokens=prompt_tokens, duration=())
    estimates = cache.estimator.estimate(done, rows=np.array([row]))
    prior = priors_of(cache.estimator.inputs(done)).at(row)
    coldness = _expected_load(source, estimates, seconds) / prior.cold_load if prior.cold_load else 1
    load_s = round(report.load_s, 3) if report.load_s is not None and report.load_s < seconds else None
    return SpeedLesson(
        work=kind_of(estimates.work),
        run=Run(seconds, tokens, prompt_tokens, round(min(coldness, MOST_COLDNESS), 3), load_s),
        prior=prior,
        looser=cache.estimator.speeds.looser(estimates.work),
        expected=None if estimates.unknown[0] else float(estimates.total[0]),
    )


def _expected_load(source: PodObject, estimates: Estimates, seconds: float) -> float:
    """As it was when the pod was placed, since the pod has itself brought the model into RAM.

    Nothing else is taken from the `estimate` annotation, which may be late, stale or forged.
    """
    record = record_on(source)
    if record and record.node == source.spec.node_name and "load" in record.terms:
        recorded = record.unlearned_load_s or record.terms["load"].seconds
        if recorded < seconds:
            return recorded
    return 0.0 if estimates.unlearned_load is None else float(estimates.unlearned_load[0])
