"""Asks one snapshot about each subject of `explain`, as if it were the only pod to be added."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from firstdone.cache.cache import Cache
from firstdone.cache.holds import why_left_out
from firstdone.cli.common import warn
from firstdone.cluster.contents import record_on
from firstdone.explain.node_results import Explanation, explain
from firstdone.explain.pod_times import PodTimes, career_of
from firstdone.forecast.completions import Completions, play_job
from firstdone.forecast.outlook import Outlook, gpus_of
from firstdone.forecast.turns import slot_of
from firstdone.kube import keys
from firstdone.kube.objects import PodObject, Resources
from firstdone.kube.priorities import PriorityClasses
from firstdone.kube.quantities import BadValueError
from firstdone.manifests.subject import Subject
from firstdone.scheduler.reasons import Cause
from firstdone.workload.annotations import pod_values
from firstdone.workload.node import offers
from firstdone.workload.pod import RESTARTS_FOR_EVER, Pod, as_pending, pod_uid, read_asking
from firstdone.workload.resources import Ask, gpus_in
from firstdone.workload.workload import Selection

LEFT_ALONE = (
    f"firstdone leaves this pod alone, since it has no past runs: add {keys.PREFIX}duration, "
    f"or {keys.PREFIX}model-size and {keys.PREFIX}tokens"
)


class Answer(NamedTuple):
    """All that `explain` says of one subject."""

    subject: Subject
    # None, with the reason in `skipped`, for a pod that cannot be estimated.
    explanation: Explanation | None = None
    skipped: str | None = None
    career: PodTimes | None = None
    completions: Completions | None = None


@dataclass
class Inquiry:
    """`flags` and `gpus` override what the pods say."""

    cache: Cache
    classes: PriorityClasses
    flags: Mapping[str, str]
    gpus: int | None
    now: float

    def answers(self, subjects: Sequence[Subject]) -> list[Answer]:
        """The one that was most likely meant comes first."""
        ranked = sorted(subjects, key=self._interest, reverse=True)
        # Flags are not meant for a launcher or a tidying step, beside the pods that do the work.
        least = min(self._interest(ranked[0]), (False, True))
        prefix = "{}: " if len(subjects) > 1 else ""
        found = [self._answer(each, self._interest(each) >= least, prefix.format(each)) for each in ranked]
        return sorted(found, key=lambda each: (each.explanation is None, each.career is None))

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
        career = None
        if source.spec.node_name and (subject.exists or source.status.phase != "Pending"):
            slot = slot_of(self._outlook, cache.occupants[uid]) if uid in cache.occupants else None
            career = career_of(source, slot, now)
        if pod.work is None:
            return Answer(subject, skipped=LEFT_ALONE, career=career)
        for warning in self._warnings(subject, source, pod):
            warn(prefix + warning)
        completions, was = self._completions(subject, pod), cache.pod(uid)
        # It is explained as if it were pending. If it is running, its own GPUs count as free.
        if was and not was.node:
            cache.put_pod(pod, now)
        elif was or career:
            cache.remove_pod(uid)
            pod = replace(pod, created=now)
        assert pod.work
        explanation = explain(cache, pod, pod.work, now)
        if was:
            cache.put_pod(was, now, record_on(source))
        return Answer(subject, explanation, None, career, completions)

    @cached_property
    def _outlook(self) -> Outlook:
        return Outlook(self.cache, self.now, pending=False)

    def _read(self, source: PodObject, *, overridden: bool = False) -> Pod:
        source, ask = as_pending(source), None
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
        pod = read_asking(source, ask, now=self.now, scheduler=source.spec.scheduler_name, previous=None)
        # With no source, the snapshot keeps the ask that it has been given.
        return self.cache.informed(replace(pod, source=None) if ask else pod)

    def _warnings(self, subject: Subject, source: PodObject, pod: Pod) -> Iterator[str]:
        if subject.problem:
            yield subject.problem
        if self.classes.lacks(source):
            name = source.spec.priority_class_name
            yield f"the PriorityClass {name} is not known, so the pod is taken to outrank all others"
        if pod.scheduler != (ours := self.cache.settings.scheduler):
            yield f"the pod goes to {pod.scheduler}; set schedulerName: {ours} to use this"
        if pod.scheduling.restarts_by_mistake:
            yield RESTARTS_FOR_EVER
        yield from pod.scheduling.warnings
        if pod.work and not pod.work.gpus and not pod.work.reuse_server and self.gpu_resource:
            yield "the pod asks for no GPU, so it is estimated on the CPU"

    def _completions(self, subject: Subject, pod: Pod) -> Completions | None:
        """The pods of a gang are no completions: they end together, or never start."""
        left_out = why_left_out(self.cache, pod)
        if (
            subject.completions < 2
            or not (pod.gpus and pod.ends)
            or (left_out and left_out.cause is Cause.GANG)
        ):
            return None
        self.cache.rescale()
        return play_job(
            self.cache,
            pod,
            subject.made,
            count=subject.completions,
            parallelism=subject.parallelism,
            now=self.now,
        )
