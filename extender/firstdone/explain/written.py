"""The forecasts that the extender has written: all that a tenant can see, and what only logs could tell."""

import os
from collections.abc import Iterator, KeysView
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

import msgspec

from firstdone.cache.cache import Cache
from firstdone.cache.progress import Expected, Progress
from firstdone.cluster.kinds import Kind
from firstdone.forecast.notice import REASON, Notice
from firstdone.forecast.rows import ForecastRow, PodState
from firstdone.kube import keys
from firstdone.kube.client import Api, ApiError, parse_namespace
from firstdone.kube.objects import Meta, PodObject
from firstdone.kube.quantities import BadValueError
from firstdone.kube.watch import list_pages
from firstdone.workload.pod import has_finished, read_pod

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class _Reference(msgspec.Struct):
    """The object that an Event is about."""

    uid: str = ""


class _Event(msgspec.Struct, rename="camel"):
    """As much of an Event as carries a forecast."""

    metadata: Meta
    involved_object: _Reference


class Written(NamedTuple):
    """A namespace's pods, and the forecasts for them, by uid."""

    pods: list[PodObject]
    notices: dict[str, Notice]
    warnings: tuple[str, ...] = ()

    def rows(self, now: float) -> Iterator[ForecastRow]:
        return filter(None, (self.row(pod, now) for pod in self.pods))

    def notice(self, source: PodObject) -> Notice | None:
        """One from before the pod was bound says nothing of it now."""
        found = self.notices.get(source.metadata.uid or "")
        is_current = found and found.bound == bool(source.spec.node_name) and not has_finished(source)
        return found if is_current else None

    def row(self, source: PodObject, now: float) -> ForecastRow | None:
        """None for a pod that has no GPU, and waits for none."""
        pod, notice = read_pod(source, now=now), self.notice(source)
        if has_finished(source) or not (notice or pod.gpus):
            return None
        if notice:
            row = notice.row(pod, now)
        elif pod.node or pod.scheduler == keys.SCHEDULER_NAME:
            row = ForecastRow(pod, PodState.QUEUED, reason="no forecast for it was found", age=None)
        else:
            row = ForecastRow(pod, PodState.UNPLANNED, reason=f"it goes to {pod.scheduler}", age=None)
        if not pod.node:
            return row
        state = PodState.STARTING if source.status.phase == "Pending" else PodState.RUNNING
        return row._replace(state=state, node=pod.node, start=min((pod.bound or pod.created) - now, 0))


class _ToldProgress(Progress):
    """What the extender has watched outranks what one look at the pods can tell."""

    def __init__(self, seen: Progress, told: dict[str, Expected]) -> None:
        self._tries, self._told = seen._tries, told

    @property
    def uids(self) -> KeysView[str]:
        return (self._tries | self._told).keys()

    def expected(self, uid: str, now: float) -> Expected | None:
        return self._told.get(uid) or super().expected(uid, now)


def is_forbidden(error: ApiError) -> bool:
    return error.status == HTTPStatus.FORBIDDEN


def read_written(api: Api, namespace: str) -> Written:
    within = f"/api/v1/namespaces/{parse_namespace('the namespace', namespace)}"
    pods = [pod for page, _ in list_pages(api, Kind("pods", f"{within}/pods", PodObject)) for pod in page]
    try:
        return Written(pods, _notices(api, within))
    except ApiError as error:
        if not is_forbidden(error):
            raise
        return Written(pods, {}, (f"the forecasts are in Events; {error}",))


def follow_progress(source: Api | Path, cache: Cache, now: float) -> None:
    """Gives running pods the ends that the extender has from their progress, which it has watched."""
    if isinstance(source, Api):
        with suppress(ApiError):
            told = dict(_ends_by_progress(_notices(source, "/api/v1"), now))
            cache.progress = _ToldProgress(cache.progress, told)
    cache.review(now)


def _ends_by_progress(notices: dict[str, Notice], now: float) -> Iterator[tuple[str, Expected]]:
    for uid, notice in notices.items():
        if notice.progress == "stopped":
            yield uid, Expected(now, now, now, stopped=True)
        elif notice.progress and notice.end and now < notice.end.high:
            yield uid, Expected(max(notice.end.at, now), max(notice.end.low, now), notice.end.high)


def _notices(api: Api, within: str) -> dict[str, Notice]:
    notices = {}
    for page, _ in list_pages(api, Kind("events", f"{within}/events", _Event), f"reason={REASON}"):
        for event in page:
            # Anybody in the namespace may write an Event.
            with suppress(msgspec.DecodeError):
                text = (event.metadata.annotations or {}).get(keys.FORECAST, "")
                notices[event.involved_object.uid] = msgspec.json.decode(text, type=Notice)
    return notices


def context_namespace(kubeconfig: Path | None, context: str | None) -> str:
    """The one that kubectl would use."""
    # As in `Api`, it is slow to import.
    from kubernetes import config

    if kubeconfig is None and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
        return _OWN_NAMESPACE.read_text().strip()
    try:
        contexts, current = config.list_kube_config_contexts(kubeconfig and str(kubeconfig))
    except config.ConfigException:
        raise BadValueError("your rights are for some namespaces only: name one with --namespace") from None
    chosen = next((each for each in contexts if each["name"] == context), current)
    return str(chosen["context"].get("namespace") or "default")
