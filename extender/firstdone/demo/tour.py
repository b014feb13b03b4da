"""Submits the demo's jobs to the real scheduler, and follows what becomes of them."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import msgspec

from firstdone.cluster import contents
from firstdone.demo import kubelet
from firstdone.demo.control_plane import ControlPlane
from firstdone.demo.dict_api import DictApi, Object
from firstdone.demo.patience import wait_until
from firstdone.demo.scenario import CLAIM, SURROUNDINGS, Example
from firstdone.explain.node_results import NodeResult, explain
from firstdone.formats.record import Record, read_record
from firstdone.kube import keys
from firstdone.kube.objects import PodObject
from firstdone.kube.priorities import PriorityClasses
from firstdone.scheduler.settings import Settings
from firstdone.workload.pod import read_pod

# Often enough that an Event seems to follow `kubectl apply` at once.
_FOLLOW_S = 0.3
# The reasons of kube-scheduler's own Events, which say less than firstdone's.
_SCHEDULERS_REASONS = ("Scheduled", "FailedScheduling")


@dataclass(frozen=True, kw_only=True)
class Placement:
    """What became of one of the demo's jobs."""

    job: Example
    # What firstdone expected of each node when the job arrived, best first.
    prospects: list[NodeResult]
    # Where kube-scheduler bound it.
    node: str
    events: list[str]


def prepare(api: DictApi) -> None:
    for each in SURROUNDINGS:
        api.create(each)
    wait_until(
        lambda: api.get("PersistentVolumeClaim", CLAIM)["status"]["phase"] == "Bound", "the claim to bind"
    )


class Tour:
    """Runs the jobs one by one. Most end as soon as they are placed; those of a hold take their time."""

    def __init__(self, plane: ControlPlane, *, during_hold: Callable[[], None]) -> None:
        self._plane, self._api, self._during_hold = plane, plane.api, during_hold
        # The first moment at which none of the GPU pods that took no time ended.
        self.timed_from = 0
        self._running: list[Callable[[], int]] = []

    def run(self, job: Example) -> Placement:
        """Submit the job, and wait until it is bound and explained."""
        api = self._api
        end_ahead = self._started(_submit(api, job.behind)) if job.behind else None
        prospects, name = _prospects(self._plane, job), _submit(api, job)
        if end_ahead:
            wait_until(lambda: api.get("Pod", name)["status"].get("conditions"), f"the first try of {name}")
            self._during_hold()
            end_ahead()
            self._running.append(self._started(name))
        else:
            _await_placement(api, name)
            ended = kubelet.finish(api, name)
            self.timed_from = ended + 1 if job.gpus else self.timed_from
        node = api.get("Pod", name)["spec"]["nodeName"]
        events = [event["message"] for event in _events(api) if event["involvedObject"]["name"] == name]
        return Placement(job=job, prospects=prospects, node=node, events=events)

    def wait_for_the_rest(self) -> None:
        while self._running:
            self._running.pop()()

    def _started(self, name: str) -> Callable[[], int]:
        """What ends the pod, once it has run for as long as was estimated."""
        seconds = _await_placement(self._api, name).total_s
        return partial(
            kubelet.finish, self._api, name, started=kubelet.start(self._api, name), seconds=seconds
        )


def follow(api: DictApi) -> Iterator[tuple[str, str]]:
    """Yield the pod and the message of each new Event, for ever. Meanwhile, let deleted pods go."""
    seen = {event["metadata"]["uid"] for event in _events(api)}
    while True:
        time.sleep(_FOLLOW_S)
        for event in _events(api):
            if event["metadata"]["uid"] not in seen:
                seen.add(event["metadata"]["uid"])
                yield event["involvedObject"]["name"], event["message"]
        for metadata in (pod["metadata"] for pod in api.list("Pod")):
            if metadata.get("deletionGracePeriodSeconds"):
                api.delete("Pod", metadata["name"], namespace=metadata["namespace"])


def _submit(api: DictApi, job: Example) -> str:
    """The name of its pod."""
    api.create(job.manifest())
    (pod,) = wait_until(lambda: api.list("Pod", labels=f"job={job.name}"), f"the pod of {job.name}")
    return str(pod["metadata"]["name"])


def _prospects(plane: ControlPlane, job: Example) -> list[NodeResult]:
    objects, now = contents.objects_in_cluster(plane.api), time.time()
    source = PriorityClasses(objects.priority_classes, ()).admit(msgspec.convert(job.pod(), PodObject))
    pod = read_pod(source, now=now)
    return explain(contents.build_cache(objects, Settings(), now), pod, now).nodes


def _await_placement(api: DictApi, name: str) -> Record:
    def placed() -> Record | None:
        text = api.get("Pod", name)["metadata"]["annotations"].get(keys.ESTIMATE)
        return read_record(text) if text else None

    record = wait_until(placed, f"the scheduler to place {name}")
    fields = f"involvedObject.name={name},reason=Estimated"
    wait_until(lambda: api.list("Event", fields=fields), f"the Event on {name}")
    return record


def _events(api: DictApi) -> list[Object]:
    return api.list("Event", fields=",".join(f"reason!={reason}" for reason in _SCHEDULERS_REASONS))
