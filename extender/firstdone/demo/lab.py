"""A lab's jobs, which say nothing to firstdone, run in real time on nodes that have only labels."""

import json
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from statistics import mean
from typing import NamedTuple

from firstdone.demo import kubelet
from firstdone.demo.dict_api import DictApi, Object, path
from firstdone.demo.patience import PATIENCE_S
from firstdone.kube.client import ApiError
from firstdone.kube.keys import GPU_RESOURCE

# A sweep's hundred connections, all opened at once, would time out.
_CALLS_AT_ONCE = 3


class Job(NamedTuple):
    """Its pod shows only the first four. `seconds` is the truth, by node."""

    team: str
    name: str
    command: str
    gpus: int
    arrives: float
    seconds: Mapping[str, float]
    exit_code: int = 0

    def pod(self) -> Object:
        container = {"name": "main", "image": f"lab/{self.team}", "command": self.command.split()}
        limits = {"resources": {"limits": {GPU_RESOURCE: self.gpus, "cpu": 4 * self.gpus}}}
        metadata = {"name": self.name, "namespace": self.team}
        spec = {"restartPolicy": "Never", "containers": [container | limits]}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


class Run(NamedTuple):
    """Where and when a job ran."""

    job: Job
    node: str
    submitted: float
    start: float
    end: float


def run_jobs(api: DictApi, jobs: Sequence[Job]) -> Iterator[Run]:
    """Submit each at its time, and end it when it has run. Yields each as it starts, until all have ended."""
    began, unbound, unfinished = time.time(), {job.name: job for job in jobs}, {job.name for job in jobs}
    timers, failures = list[threading.Timer](), list[ApiError]()
    # By action, so that no job ends late for a sweep that is being submitted.
    few = defaultdict[object, threading.Semaphore](lambda: threading.Semaphore(_CALLS_AT_ONCE))

    def call(action: Callable[..., object], *arguments: object) -> None:
        try:
            with few[action]:
                action(*arguments)
        except ApiError as error:
            failures.append(error)

    def after(seconds: float, action: Callable[..., object], *arguments: object) -> None:
        timers.append(timer := threading.Timer(seconds, call, (action, *arguments)))
        timer.daemon = True
        timer.start()

    def start(pod: Object, run: Run) -> None:
        kubelet.start(api, pod, run.start)
        after(run.end - time.time(), kubelet.finish, api, pod, run.start, run.job.exit_code)

    longest = max(max(job.seconds.values()) for job in jobs)
    bound = {"watch": "true", "fieldSelector": "spec.nodeName!="}
    try:
        for job in jobs:
            after(began + job.arrives - time.time(), api.create, job.pod())
        for line in chain.from_iterable(
            api.stream(path("Pod", "", ""), query=bound, timeout=PATIENCE_S + longest)
        ):
            pod, now = json.loads(line)["object"], time.time()
            if (name := pod["metadata"]["name"]) in unbound:
                job, node = unbound.pop(name), pod["spec"]["nodeName"]
                # In a thread, so that the next binding is heard of at once.
                after(0, start, pod, run := Run(job, node, began + job.arrives, now, now + job.seconds[node]))
                yield run
            elif pod["status"]["phase"] in ("Succeeded", "Failed"):
                unfinished.discard(name)
            if failures:
                raise failures[0]
            if not unfinished:
                return
    finally:
        for timer in timers:
            timer.cancel()


def mean_completion(runs: Iterable[Run], team: str | None = None) -> float:
    """Seconds from submitting a job to its end."""
    return mean(run.end - run.submitted for run in runs if team in (None, run.job.team))
