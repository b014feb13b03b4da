"""One look at the queue: forecast afresh or, with a tenant's rights, as the extender wrote it."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from firstdone.cache.cache import Cache
from firstdone.cluster.contents import build_cache, objects_of
from firstdone.cluster.presence import scheduler_is_running
from firstdone.cluster.stored_settings import running_policy
from firstdone.controller.forecast_writer import RENEW_S
from firstdone.explain.written import follow_progress, is_forbidden, read_written
from firstdone.forecast.forecast import Forecast, gpus_of
from firstdone.forecast.idle import Idleness
from firstdone.forecast.rows import ForecastRow, PodState, Timetable, in_order, timetable_of
from firstdone.kube.client import Api, ApiError
from firstdone.kube.units import counted, duration, some_of
from firstdone.scheduler.settings import Settings
from firstdone.workload.pod import Pod, pod_uid


class QueueView(NamedTuple):
    """All that `firstdone queue` prints."""

    # The moment from which its seconds count.
    now: float
    timetable: Timetable
    warnings: list[str]
    # For a tenant, whose rows are what the extender wrote. The rest is then not known.
    written_in: str | None = None
    settings: Settings | None = None
    # They are those of the running extender, but for any that a flag overrode.
    settings_read: bool = False
    typical_run: float | None = None

    @property
    def rows(self) -> list[ForecastRow]:
        return [*self.timetable.bound, *self.timetable.pending]


def look_at(
    source: Api | Path,
    overrides: Mapping[str, Any] | None = None,
    namespace: str | None = None,
    *,
    own_namespace: Callable[[], str] | None = None,
) -> QueueView:
    """`overrides` are fields of `Settings`. Without `own_namespace`, a lack of rights is an error."""
    try:
        objects = objects_of(source)
    except ApiError as error:
        if not (is_forbidden(error) and own_namespace and isinstance(source, Api)) or overrides:
            raise
        return _as_written(source, namespace or own_namespace())
    now = time.time()
    running, warnings = running_policy(source, objects, now)
    settings = replace(running or Settings(), **overrides or {})
    preparing = {pod_uid(pod) for pod in objects.pods if pod.status.phase == "Pending"}
    cache = build_cache(objects, settings, now)
    follow_progress(source, cache, now)
    warnings += [f"node {node.name}: {each}" for node in cache.fleet.nodes for each in node.warnings]
    stranded = _stranded(source, cache, now)
    forecast = Forecast(cache, now, pods=lambda: (pod for pod in cache.unplaced() if pod.uid not in stranded))
    bound, pending, idle = timetable_of(forecast, preparing=preparing)
    if stranded:
        why = f"the scheduler {settings.scheduler} is not running"
        pending += [ForecastRow(pod, PodState.STUCK, reason=why) for pod in stranded.values() if gpus_of(pod)]
        idle = [each._replace(reason=why) if each.cause is Idleness.NO_DEMAND else each for each in idle]
        names = some_of([f"{pod.namespace}/{pod.name}" for pod in stranded.values()])
        waiting = f"{counted(len(stranded), 'pod')} will wait until it is ({names})"
        warnings.append(f"{why}, so {waiting}; run `firstdone doctor`")
    bound, pending = (
        [row for row in rows if namespace in (None, row.pod.namespace)] for rows in (bound, pending)
    )
    timetable = Timetable(bound, pending, idle)
    return QueueView(now, timetable, warnings, None, settings, running is not None, cache.typical_run)


def _stranded(source: Api | Path, cache: Cache, now: float) -> dict[str, Pod]:
    """No other scheduler will take them, since a pod's cannot be changed."""
    name = cache.settings.scheduler
    ours = {uid: pod for uid, pod in cache.pending.items() if pod.scheduler == name}
    return (
        ours if ours and isinstance(source, Api) and scheduler_is_running(source, name, now) is False else {}
    )


def _as_written(api: Api, namespace: str) -> QueueView:
    written, now = read_written(api, namespace), time.time()
    rows = list(written.rows(now))
    bound, pending = [row for row in rows if row.pod.node], [row for row in rows if not row.pod.node]
    warnings = list(written.warnings)
    if (oldest := max((row.age or 0 for row in rows), default=0)) > 1.25 * RENEW_S:
        warnings.append(f"a forecast has not been renewed for {duration(oldest)}; firstdone may be down")
    return QueueView(now, Timetable(in_order(bound), in_order(pending), []), warnings, namespace)
