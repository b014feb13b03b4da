"""Turns a finished pod into a lesson, or says why it teaches nothing."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from firstdone.cache.cache import Cache
from firstdone.cache.gangs import Gang
from firstdone.cache.occupant import Occupant
from firstdone.cache.repeats import series_work
from firstdone.cluster.contents import record_on
from firstdone.controller.past import moments_of
from firstdone.estimate.learned.corrections import gpu_used, priors_of
from firstdone.estimate.learned.keys import kind_of, loose_series, series_of
from firstdone.estimate.learned.lengths import JobKind, PastJob
from firstdone.estimate.learned.table import Lesson, SpeedLesson
from firstdone.estimate.totals import Estimates
from firstdone.formats.speeds import Run, pod_mark
from firstdone.kube.objects import PodObject
from firstdone.workload.pod import Pod, read_pod
from firstdone.workload.termination import Ending, Result, ended_at, read_ending
from firstdone.workload.workload import Workload

# Kubernetes' timestamps cannot time anything shorter.
SHORTEST_S = 2.0
# A job exited at once if it took at most this long and a quarter of its estimate, or a fiftieth of it.
AT_ONCE_S, AT_ONCE_SHARE = 5.0, 1 / 4
IMPOSSIBLE_SHARE = 1 / 50
# No disk is shared by this many loading pods, so a record that says so is wrong.
MOST_COLDNESS = 1000.0


class Ended(NamedTuple):
    """A pod that has just ended, and what the cache knew of it and will soon forget."""

    pod: Pod
    ended: int
    # None if it was deleted without being seen to end.
    source: PodObject | None
    # None if it was only listed, or reported again, after its end.
    occupant: Occupant | None
    cron_job: str | None
    gang: Gang | None
    # As in `Lesson`, before it is known to have succeeded.
    length: PastJob | None
    use: PastJob | None


def note_end(cache: Cache, source: PodObject | None, occupant: Occupant | None, now: float) -> Ended:
    if occupant and occupant.pod.node:
        pod = occupant.pod
    else:
        assert source
        pod = cache.informed(read_pod(source, now=now, scheduler=cache.settings.scheduler))
    gang, length, use = cache.gang_of(pod), None, None
    # A gang ran at the pace of its slowest member.
    rows, members = cache.fleet.rows, [pod, *cache.members.of(gang.key)] if gang else []
    if pod.described and (nodes := [each.node for each in members if each.node in rows]):
        pace, _ = cache.estimator.pace(pod.described)
        pod = replace(pod, node=max(nodes, key=lambda node: pace[rows[node]]))
    if pod.gpus and pod.node and (moments := moments_of(source, pod, occupant, now)):
        _, bound, started, end = moments
        use = PastJob(JobKind(pod.namespace, gpus=pod.gpus), max(end - bound, 0), 1, end, succeeded=False)
        if cache.work_of(pod):
            length = cache.past_job(pod, seconds=end - started, ended=end, succeeded=True)
    ended = ended_at(source) if source else int(now)
    return Ended(pod, ended, source, occupant, cache.cron_job_of(pod), gang, length, use)


def study(cache: Cache, ended: Ended) -> tuple[Lesson | None, Result | None]:
    """What the pod teaches, if only that it used GPUs; and why not its own time, if it was expected to."""
    source, length = ended.source, ended.length
    lesson, refusal = Lesson(pod_mark(ended.pod.uid), ended.ended), None
    ending = read_ending(source) if source else Result.INTERRUPTED
    if source and may_teach(cache, ended.pod):
        found = ending if isinstance(ending, Result) else _review(cache, source, ended, ending)
        lesson, refusal = (lesson, found) if isinstance(found, Result) else (found, None)
    if isinstance(ending, Result) or refusal is Result.TOO_SHORT or ending.seconds < SHORTEST_S:
        length = length and length._replace(succeeded=False)
    elif length:
        length = length._replace(seconds=ending.seconds)
        lesson = lesson._replace(gang=ended.gang and pod_mark(ended.gang.key))
    return lesson._replace(length=length, use=ended.use) if ended.use or lesson.seconds else None, refusal


def may_teach(cache: Cache, pod: Pod) -> bool:
    work = series_work(pod, None, cache.settings)
    return work is not None and not (work.bare and work.series is None)


def _review(cache: Cache, source: PodObject, ended: Ended, ending: Ending) -> Lesson | Result:
    pod = ended.pod
    row = cache.fleet.rows.get(pod.node)
    work = series_work(pod, ended.cron_job, cache.settings)
    if work is None or row is None or work.reuse_server or work.serves:
        return Result.UNMEASURABLE
    if work.selection and work.selection.vague:
        # Its claim may be gone by now, and only that said which GPUs it had.
        return Result.UNMEASURABLE
    # With no image, the estimate has no pull.
    members, seconds = ended.gang.size if ended.gang else None, ending.seconds
    work = replace(cache.storage.located(work), images=(), gang_pods=members or 1)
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
        ended.ended,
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
