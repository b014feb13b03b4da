"""From what `explain` was given to its answers: reads the cluster, and finds the pods that are meant."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from firstdone.cluster.contents import (
    Objects,
    add_unmade,
    build_cache,
    objects_of,
)
from firstdone.cluster.stored_settings import running_policy
from firstdone.explain.inquiry import Answer, Inquiry, WrittenForecast
from firstdone.explain.pod_times import times_of
from firstdone.explain.written import Written, follow_progress, is_forbidden, read_written
from firstdone.kube.client import Api, ApiError
from firstdone.kube.objects import Meta, PodObject, PodSpec
from firstdone.kube.priorities import PriorityClasses
from firstdone.manifests.named import find_named, finder, kind_called
from firstdone.manifests.subject import Subject, Subjects, read_manifest
from firstdone.scheduler.settings import Mode, Settings
from firstdone.workload.annotations import POD_KEYS


@dataclass(frozen=True, kw_only=True)
class Request:
    """A name, a file, or neither. `flags` and `gpus` override the pod, and `overrides` the settings."""

    name: str | None
    filename: Path | None
    namespace: str | None
    flags: Mapping[str, str]
    gpus: int | None
    overrides: Mapping[str, Any]
    own_namespace: Callable[[], str]
    warn: Callable[[str], None]

    def answers(self, source: Api | Path) -> list[Answer]:
        try:
            objects = objects_of(source)
        except ApiError as error:
            asks_what_if = self.flags or self.overrides or self.gpus is not None
            if not (is_forbidden(error) and self.name and isinstance(source, Api)) or asks_what_if:
                raise
            return self._as_written(source, self.name, error)
        now = time.time()
        running, _ = running_policy(source, objects, now)
        if running and running.mode is not Mode.PLAN:
            self.warn(f"the extender is in {running.mode} mode; this is what plan mode would do")
        settings = replace(running or Settings(), mode=Mode.PLAN, **self.overrides)
        subjects, beside = self._subjects(source, objects, settings)
        classes = PriorityClasses([*beside.priority_classes, *objects.priority_classes], objects.pods)
        cache = build_cache(objects, settings, now)
        follow_progress(source, cache, now)
        for node in cache.fleet.nodes:
            for warning in node.warnings:
                self.warn(f"node {node.name}: {warning}")
        add_unmade(cache, beside)
        inquiry = Inquiry(cache, classes, self.flags, self.gpus, now, self.warn)
        calls_a_server = POD_KEYS["reuse-server"](self.flags.get("reuse-server", "false"))
        if self.gpus is None and not (self.name or self.filename or calls_a_server):
            inquiry.gpus = 1 if inquiry.gpu_resource else 0
        return inquiry.answers(subjects)

    def _subjects(self, source: Api | Path, objects: Objects, settings: Settings) -> Subjects:
        if self.filename:
            return read_manifest(self.filename, self.namespace, finder(source, objects))
        if self.name:
            return find_named(source, objects, self.name, self.namespace)
        # Flags alone describe a job that ends.
        meta = Meta(namespace=self.namespace or "default")
        pod = PodObject(
            metadata=meta, spec=PodSpec(scheduler_name=settings.scheduler, restart_policy="Never")
        )
        return Subjects([Subject("Pod", "", meta.namespace, pod=pod)], Objects())

    def _as_written(self, api: Api, name: str, refusal: ApiError) -> list[Answer]:
        prefix = name.strip().rpartition("/")[0]
        names_a_namespace = (
            prefix and prefix.lower() not in ("pod", "pods", "po") and not kind_called(prefix.lower())
        )
        namespace = prefix if names_a_namespace else self.namespace or self.own_namespace()
        written = read_written(api, namespace)
        subjects = find_named(api, Objects(pods=written.pods), name, namespace).subjects
        answers = [_written_answer(each, written, str(refusal)) for each in subjects]
        if not any(each.times or each.written for each in answers):
            raise refusal
        for warning in written.warnings:
            self.warn(warning)
        return answers


def _written_answer(subject: Subject, written: Written, refusal: str) -> Answer:
    if subject.pod is None or not subject.exists:
        return Answer(subject, skipped=refusal)
    now, source = time.time(), subject.pod
    row, notice = written.row(source, now), written.notice(source)
    times = times_of(source, row, now) if source.spec.node_name else None
    found = row and WrittenForecast(row, notice.words(now) if notice else f"It is waiting; {row.reason}.")
    return Answer(subject, skipped=refusal, times=times, written=found)
