"""The demo: a lab before and after its namespaces are labelled, and then jobs with the two annotations."""

import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial

import msgspec
import yaml

from firstdone.cluster import contents
from firstdone.demo import kubelet, scenario
from firstdone.demo.control_plane import ControlPlane
from firstdone.demo.dict_api import DictApi, Object
from firstdone.demo.installation import Installation
from firstdone.demo.lab import Job, Run, run_jobs
from firstdone.demo.patience import wait_until
from firstdone.demo.scenario import LAB_JOBS, TEAMS, Example
from firstdone.demo.screen import Screen
from firstdone.demo.this_machine import NotMeasuredError, measure_this_machine
from firstdone.explain.node_results import NodeResult, explain
from firstdone.forecast import notice
from firstdone.formats.record import read_record
from firstdone.kube import keys
from firstdone.kube.objects import PodObject
from firstdone.scheduler.settings import Settings
from firstdone.workload.pod import read_pod

# Often enough that an Event seems to follow `kubectl apply` at once.
_FOLLOW_S = 0.3
# The reasons of kube-scheduler's own Events, which say less than firstdone's.
_SCHEDULERS_REASONS = ("Scheduled", "FailedScheduling")


def take_tour(screen: Screen, *, version: str, keep: bool) -> None:
    plane = ControlPlane(version=version)
    screen.title(version)
    nodes, examples, not_measured = list(scenario.REFERENCE_NODES), list(scenario.GPU_JOBS), None
    # The pool is left last, since only the control plane's end cuts its work short.
    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        with screen.console.status("Starting the control plane"):
            api = stack.enter_context(plane).api
            _open_lab(plane)
        with screen.console.status("Running the lab's jobs with Kubernetes alone, and installing firstdone"):
            running = pool.submit(list, run_jobs(api, LAB_JOBS))
            try:
                nodes.append(measure_this_machine())
                examples.append(scenario.CPU_JOB)
            except NotMeasuredError as reason:
                not_measured = str(reason)
            installation = Installation(plane)
            installation.start_firstdone(leader_election=True, routing=True)
            before: list[Run] = running.result()
        with screen.console.status("Labelling the namespaces, and running the same jobs again"):
            _clear_lab(api)
            for team in TEAMS:
                installation.route(team)
            running = pool.submit(list, run_jobs(api, LAB_JOBS))
            forecasts = _first_forecasts(api, until=running.done)
        screen.lab(before, after := running.result())
        if told := [run for run in after if run.job.name in forecasts]:
            # The first that was told of a wait, however well that came true.
            first = min(told, key=lambda run: (forecasts[run.job.name][0] > run.start - 1, run.submitted))
            screen.forecast(first, *forecasts[first.job.name])
        _clear_lab(api)
        api.delete("Node")
        screen.nodes([api.create(node) for node in nodes], not_measured=not_measured)
        for example in examples:
            _place(screen, api, example)
        if keep:
            _keep(screen, plane)


def _open_lab(plane: ControlPlane) -> None:
    plane.start_client("kube-scheduler")
    for each in (*scenario.LAB_NODES, *({"kind": "Namespace", "metadata": {"name": t}} for t in TEAMS)):
        plane.api.create(each)
    # Or the time that it takes to start would count against it.
    plane.api.create(Job("default", "first", "true", 0, 0, {}).pod())
    wait_until(lambda: "nodeName" in plane.api.get("Pod", "first")["spec"], "the stock scheduler")
    plane.api.delete("Pod", "first")


def _clear_lab(api: DictApi) -> None:
    for team in TEAMS:
        api.delete("Pod", namespace=team)


def _first_forecasts(api: DictApi, *, until: Callable[[], bool]) -> dict[str, tuple[float, str]]:
    """By pod: when it was made, and its words. They are caught meanwhile, since later ones replace them."""
    first: dict[str, tuple[float, str]] = {}
    while not until():
        for event in api.list("Event", fields=f"reason={notice.REASON}"):
            made = json.loads(event["metadata"]["annotations"][keys.FORECAST])["made"]
            first.setdefault(event["involvedObject"]["name"], (made, event["message"]))
        time.sleep(_FOLLOW_S)
    return first


def _place(screen: Screen, api: DictApi, example: Example) -> None:
    """A job that is in the way runs for as long as was estimated. The others are ended once placed."""
    if example.behind:
        ahead, started = _bind(api, example.behind), time.time()
        kubelet.start(api, ahead, started)
    expected, pod = _expected(api, example), api.create(example.pod())
    if example.behind:
        seconds = read_record(ahead["metadata"]["annotations"][keys.ESTIMATE]).total_s
        time.sleep(max(started + seconds - time.time(), 0))
        kubelet.finish(api, ahead, started)
    message = _estimated_event(api, example.name)
    screen.placement(example, expected, api.get("Pod", example.name)["spec"]["nodeName"], message)
    kubelet.finish(api, pod, time.time())


def _bind(api: DictApi, example: Example) -> Object:
    api.create(example.pod())
    read = partial(api.get, "Pod", example.name)
    wait_until(lambda: keys.ESTIMATE in read()["metadata"]["annotations"], f"the estimate of {example.name}")
    return read()


def _expected(api: DictApi, example: Example) -> list[NodeResult]:
    """What `firstdone explain` would say of each node, best first."""
    objects, now = contents.objects_in_cluster(api), time.time()
    pod = read_pod(msgspec.convert(example.pod(), PodObject), now=now)
    return explain(contents.build_cache(objects, Settings(), now), pod, now).nodes


def _estimated_event(api: DictApi, pod: str) -> str:
    fields = f"involvedObject.name={pod},reason=Estimated"
    first, *_ = wait_until(lambda: api.list("Event", fields=fields), f"the Event on {pod}")
    return str(first["message"])


def _keep(screen: Screen, plane: ControlPlane) -> None:
    plane.start_controllers("daemonset-controller", "job-controller")
    kubelet.register_scheduler(plane.api, scenario.THIS_MACHINE)
    pod_file = plane.nursery.folder / "pod.yaml"
    pod_file.write_text(yaml.safe_dump(scenario.YOUR_JOB.pod(), sort_keys=False))
    with suppress(KeyboardInterrupt):
        screen.invitation(kubeconfig=plane.kubeconfig, programs=plane.programs, pod_file=pod_file)
        for pod, message in _follow(plane.api):
            screen.event(pod, message)


def _follow(api: DictApi) -> Iterator[tuple[str, str]]:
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


def _events(api: DictApi) -> list[Object]:
    return api.list("Event", fields=",".join(f"reason!={reason}" for reason in _SCHEDULERS_REASONS))
