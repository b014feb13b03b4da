"""Asks one cache about each subject of `explain`, as if it were the only pod to be added."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from firstdone.cache.cache import Cache
from firstdone.cache.gangs import owners_limit
from firstdone.cache.repeats import DEFAULT_SCHEDULER
from firstdone.explain.node_results import Explanation, explain
from firstdone.explain.pod_times import PodTimes, times_of
from firstdone.forecast.completions import Completions, play_job
from firstdone.forecast.forecast import Forecast, gpus_of
from firstdone.forecast.rows import ForecastRow, PodState, timetable_of
from firstdone.kube import keys
from firstdone.kube.objects import PodObject, Resources
from firstdone.kube.priorities import PriorityClasses
from firstdone.kube.quantities import BadValueError
from firstdone.manifests.subject import Subject
from firstdone.workload.annotations import pod_values
from firstdone.workload.node import offers
from firstdone.workload.pod import RESTARTS_FOR_EVER, Pod, as_pending, pod_uid, read_pod
from firstdone.workload.resources import Ask, gpus_in
from firstdone.workload.workload import Selection

LEFT_ALONE = (
    f"firstdone leaves this pod alone, since it has no past runs: add {keys.PREFIX}duration, "
    f"or {keys.PREFIX}model-size and {keys.PREFIX}tokens"
)


class WrittenForecast(NamedTuple):
    """What a tenant is given in place of a ranking."""

    row: ForecastRow
    words: str

    @property
    def unplanned(self) -> str | None:
        return self.row.reason if self.row.state is PodState.UNPLANNED else None


class Answer(NamedTuple):
    """All that `explain` says of one subject."""

    subject: Subject
    # None, with the reason in `skipped`, for a pod that cannot be estimated.
    explanation: Explanation | None = None
    skipped: str | None = None
    times: PodTimes | None = None
    completions: Completions | None = None
    written: WrittenForecast | None = None


@dataclass
class Inquiry:
    """`flags` and `gpus` override what the pods say."""

    cache: Cache
    classes: PriorityClasses
    flags: Mapping[str, str]
    gpus: int | None
    now: float
    warn: Callable[[str], None]

    def answers(self, subjects: Sequence[Subject]) -> list[Answer]:
        """The one that was most likely meant comes first."""
        ranked = sorted(subjects, key=self._interest, reverse=True)
        # Flags are not meant for a launcher or a tidying step, beside the pods that do the work.
        least = min(self._interest(ranked[0]), (False, True))
        prefix = "{}: " if len(subjects) > 1 else ""
        found = [self._answer(each, self._interest(each) >= least, prefix.format(each)) for each in ranked]
        return sorted(found, key=lambda each: (each.explanation is None, each.times is None))

    @cached_property
    def gpu_resource(self) -> str | None:
        """The fleet's, for a pod that names none."""
        is_gpu = self.cache.settings.is_gpu_resource
        nodes = map(self.cache.node, self.cache.fleet.rows)
        offered = {found[0] for node in nodes if node and (found := gpus_in(offers(node), is_gpu))}
        return keys.GPU_RESOURCE if keys.GPU_RESOURCE in offered else min(offered, default=None)

    def _interest(self, subject: Subject) -> tuple[bool, bool]:
        """Whether it has annotations, and whether it asks for GPUs."""
        if (source := subject.pod) is None:
            return False, False
        return bool(pod_values(source.metadata.annotations or {})[0]), bool(gpus_of(self._read(source)))

    def _answer(self, subject: Subject, overridden: bool, prefix: str) -> Answer:
        if (source := subject.pod) is None:
            return Answer(subject, skipped=subject.problem)
        cache, now, uid = self.cache, self.now, pod_uid(source)
        pod = self._read(self.classes.admit(source), overridden=overridden)
        if error := pod.scheduling.error:
            raise BadValueError(prefix + error)
        times = None
        if source.spec.node_name and (subject.exists or source.status.phase != "Pending"):
            times = times_of(source, self._bound_rows.get(uid), now)
        if cache.work_of(pod) is None:
            return Answer(subject, skipped=LEFT_ALONE, times=times)
        for warning in self._warnings(subject, source, pod):
            self.warn(prefix + warning)
        completions = self._completions(subject, pod)
        peers = [self._read(self.classes.admit(each), overridden=overridden) for each in subject.peers]
        return Answer(subject, self._as_if_pending(pod, peers, has_run=bool(times)), None, times, completions)

    def _as_if_pending(self, pod: Pod, peers: Sequence[Pod], *, has_run: bool) -> Explanation:
        """If it is running, its own GPUs count as free. The cache is left as it was."""
        cache, now, was = self.cache, self.now, self.cache.pod(pod.uid)
        if was and not was.node:
            cache.put_pod(pod, now)
        elif was or has_run:
            cache.remove_pod(pod.uid)
            pod = replace(pod, created=now, gang=None)
        added = [each for each in (pod, *peers) if not cache.pod(each.uid)] if peers else []
        for each in added:
            cache.put_pod(each, now)
        explanation = explain(cache, pod, now)
        for each in added:
            cache.remove_pod(each.uid)
        if was:
            cache.put_pod(was, now)
        return explanation

    @cached_property
    def _bound_rows(self) -> dict[str, ForecastRow]:
        return {row.pod.uid: row for row in timetable_of(Forecast(self.cache, self.now, pods=list)).bound}

    def _read(self, source: PodObject, *, overridden: bool = False) -> Pod:
        source, ask = as_pending(source), None
        if self._is_routed(source):
            source = replace(source, spec=replace(source.spec, scheduler_name=self.cache.settings.scheduler))
        if overridden:
            flags = {keys.PREFIX + key: value for key, value in self.flags.items()}
            annotations = (source.metadata.annotations or {}) | flags
            source = replace(source, metadata=replace(source.metadata, annotations=annotations))
        if overridden and self.gpus is not None:
            resource = self.gpu_resource or keys.GPU_RESOURCE
            spec = replace(source.spec, resources=Resources(requests={resource: self.gpus}))
            source = replace(source, spec=spec)
            if self.gpus and not any(node.allocatable.get(resource) for node in self.cache.fleet.nodes):
                ask = Ask(resource, self.gpus, Selection()) if self.cache.devices.models else None
        ends = bool((old := self.cache.pod(pod_uid(source))) and old.gang and not old.lasting)
        scheduler, limit = source.spec.scheduler_name, owners_limit(self.cache, source.metadata)
        pod = read_pod(source, now=self.now, scheduler=scheduler, ask=ask, ends=ends, limit=limit)
        # With no source, the cache keeps the ask that it has been given.
        return self.cache.informed(replace(pod, source=None) if ask else pod)

    def _is_routed(self, source: PodObject) -> bool:
        """A manifest that names no scheduler is explained as in a namespace with the label."""
        has_opted_out = (source.metadata.labels or {}).get(keys.SCHEDULE) == "false"
        return (
            source.spec.scheduler_name == DEFAULT_SCHEDULER and not has_opted_out and not source.metadata.uid
        )

    def _warnings(self, subject: Subject, source: PodObject, pod: Pod) -> Iterator[str]:
        if subject.problem:
            yield subject.problem
        if self.classes.lacks(source):
            name = source.spec.priority_class_name
            yield f"the PriorityClass {name} is not known, so the pod is taken to outrank all others"
        if (named := source.spec.scheduler_name) != (ours := self.cache.settings.scheduler):
            label = f", or label its namespace {keys.SCHEDULE}=true," * (named == DEFAULT_SCHEDULER)
            yield f"the pod goes to {named}; set schedulerName: {ours}{label} to use this"
        if pod.scheduling.restarts_by_mistake:
            yield RESTARTS_FOR_EVER
        yield from pod.scheduling.warnings
        if pod.work and not pod.work.gpus and not pod.work.reuse_server and self.gpu_resource:
            yield "the pod asks for no GPU, so it is estimated on the CPU"

    def _completions(self, subject: Subject, pod: Pod) -> Completions | None:
        """The pods of a gang are no completions: they end together, or never start."""
        if subject.completions < 2 or not (pod.gpus and pod.ends) or subject.peers or self.cache.gang_of(pod):
            return None
        return play_job(
            self.cache,
            pod,
            subject.made,
            count=subject.completions,
            parallelism=subject.parallelism,
            now=self.now,
        )
