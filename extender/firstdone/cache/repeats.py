"""What the past runs of its series make of a pod: one to leave alone, to rank, or to plan."""

from msgspec.structs import replace

from firstdone.estimate.learned.series import PastRuns, agrees
from firstdone.scheduler.settings import Settings
from firstdone.workload.pod import Pod
from firstdone.workload.workload import Workload

DEFAULT_SCHEDULER = "default-scheduler"


def series_work(pod: Pod, cron_job: str | None, settings: Settings) -> Workload | None:
    """The pod's work, under the name of its series if it has one."""
    work = pod.described
    if work is None or "series" not in work.inferred:
        return work
    if not (work.annotated or settings.series_for_all or pod.scheduler != DEFAULT_SCHEDULER):
        return _without_series(work)
    return replace(work, series=cron_job) if cron_job else work


def with_past_runs(pod: Pod, cron_job: str | None, past: PastRuns, settings: Settings) -> Pod:
    if pod.described is None or pod.described.series is None:
        return pod
    work = series_work(pod, cron_job, settings)
    assert work
    if series := past.of(work):
        return replace(
            pod, work=work, ends=(work.ends or agrees(series)) and not (pod.lasting or work.serves)
        )
    ends = work.ends and not (pod.lasting or work.serves)
    return replace(pod, work=None if work.bare else _without_series(work), ends=ends)


def _without_series(work: Workload) -> Workload:
    """A series that was only inferred, and has no runs, is not worth a mention."""
    if "series" not in work.inferred:
        return work
    return replace(work, series=None, inferred=tuple(key for key in work.inferred if key != "series"))
