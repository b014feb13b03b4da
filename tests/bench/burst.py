"""One burst through a real kube-scheduler, with and without firstdone, and through the simulator.

    python -m tests.bench.burst [SEED]
    python -m tests.bench.burst forecast [SEED]

Then again through firstdone with a claim and a PriorityClass on every pod. Once all pods have arrived,
`firstdone queue` is asked when each will finish. It takes about six minutes, and exits 1 if firstdone gains
nothing, the simulator or that last run is over 10% off, or the forecast's median error is over 15%.
`forecast` makes only the first run with firstdone, in two minutes.
Run it on a quiet machine: the jobs are so short that a starved scheduler leaves their GPUs visibly idle.
"""

import queue
import sched
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from firstdone.demo.control_plane import ControlPlane
from firstdone.demo.installation import Installation
from firstdone.explain.queue import look_at
from firstdone.kube.keys import NAMESPACE
from firstdone.scheduler.settings import Settings
from firstdone.simulate.scenario import build_scenario
from firstdone.simulate.strategies import Strategy, simulate
from firstdone.simulate.submission import Submission
from tests.bench.watching import pod_events
from tests.builders import bound, mounting, node, pod, priority_class, running, snapshot_of, timestamp
from tests.control_plane.observing import add_storage, metric, settle

JOBS, NODES = 72, 6
ARRIVALS_S = 15
MOST_ERROR = 0.1
MOST_FORECAST_ERROR = 0.15
PATIENCE_S = 300


class Measured(NamedTuple):
    mean: float
    longest: float
    handover: float
    # How far off the forecast was for each pod, as a share of the time that the pod still took.
    errors: list[float] | None


def make_burst(seed):
    """Nodes, pods by name, and their scenario. Every job fits every node, which Kubernetes cannot check."""
    random = np.random.default_rng(seed)
    nodes = [
        node(
            f"node-{number}",
            gpu_memory="48Gi",
            startup_time="1.5s",
            cold_load_speed=f"{random.choice([2, 5, 14, 24])}GB/s",
            decode_speed=f"small={speed:.0f}, large={speed * random.uniform(0.3, 0.45):.0f}",
        )
        for number, speed in enumerate(random.uniform(650, 2000, NODES))
    ]
    pods, submissions = {}, []
    for number, arrival in enumerate(np.sort(random.uniform(0, ARRIVALS_S, JOBS))):
        name, tokens = f"job-{number:02}", round(min(random.lognormal(8.2, 1.1), 30_000))
        model, size = ("large", "18GB") if random.random() < 0.3 else ("small", "5GB")
        pods[name] = pod(name, model=model, model_size=size, tokens=tokens)
        (read,) = snapshot_of(pods[name]).pending.values()
        actual = tokens * random.lognormal(0, 0.3)
        submissions.append(Submission(name=name, arrival=arrival, work=read.work, actual_tokens=actual))
    return nodes, pods, build_scenario(snapshot_of(*nodes).fleet.nodes, submissions, Settings())


class Burst:
    """Creates each pod at its arrival, and stands in for the kubelets: a bound pod runs for its true time."""

    def __init__(self, api, pods, scenario):
        self._api, self._pods, self._nodes = api, pods, scenario.nodes
        self._tasks = {task.name: task for task in scenario.jobs}
        self._timers = sched.scheduler(time.monotonic)
        self._unbound, self._busy = set(pods), set()
        self._freed = {}
        self.completions = []
        self._finished, self._forecast = {}, None
        # From a GPU coming free to its next binding, holds included.
        self.handovers = []

    def run(self, events, asker=None):
        """`asker` is a thread in which to take the forecast, so that no pod ends late for it."""
        self._began = time.monotonic()
        if asker:
            self._timers.enterabs(self._began + ARRIVALS_S + 1, 0, self._ask, [asker])
        for name, task in self._tasks.items():
            self._timers.enterabs(self._began + task.pod.created, 0, self._api.create, [self._pods[name]])
        while (pause := self._timers.run(blocking=False)) is not None or self._unbound:
            assert time.monotonic() < self._began + PATIENCE_S, f"never bound: {sorted(self._unbound)}"
            try:
                moment, changed = events.get(timeout=1 if pause is None else pause)
            except queue.Empty:
                continue
            if changed.spec.node_name and changed.metadata.name in self._unbound:
                self._start(self._tasks[changed.metadata.name], changed.spec.node_name, moment)

    def errors(self):
        view = self._forecast.result()
        assert view.settings_read, view.warnings
        slots = [*view.timetable.bound, *view.timetable.pending]
        left = [(slot.finish, self._finished[slot.pod.name] - view.now) for slot in slots]
        return [abs(said / real - 1) for said, real in left if real > 0]

    def _ask(self, asker):
        self._forecast = asker.submit(look_at, self._api)

    def _start(self, task, on, moment):
        assert on not in self._busy, f"{task.name} was bound to {on}, whose GPU is in use"
        self._unbound.remove(task.name)
        self._busy.add(on)
        if on in self._freed:
            self.handovers.append(moment - self._freed[on])
        started = timestamp(time.time())
        self._report(task, {"running": {"startedAt": started}}, phase="Running", startTime=started)
        end = moment + task.actual[self._nodes.index(on)]
        self._timers.enterabs(end, 0, self._finish, [task, on, started])

    def _finish(self, task, on, started):
        self._busy.remove(on)
        self._freed[on], self._finished[task.name] = time.monotonic(), time.time()
        self.completions.append(time.monotonic() - self._began - task.pod.created)
        ended = {"exitCode": 0, "startedAt": started, "finishedAt": timestamp(time.time())}
        self._report(task, {"terminated": ended}, phase="Succeeded")

    def _report(self, task, state, **status):
        status["containerStatuses"] = [{"name": "main", "state": state}]
        self._api.patch("Pod", task.name, {"status": status}, status=True)


def on_the_cluster(plane, pods, scenario, *, forecast=True):
    burst = Burst(plane.api, pods, scenario)
    with pod_events(plane) as events, ThreadPoolExecutor(1) as asker:
        burst.run(events, asker if forecast else None)
    plane.api.delete("Pod")
    errors = burst.errors() if forecast else None
    return Measured(np.mean(burst.completions), max(burst.completions), np.median(burst.handovers), errors)


def show(name, cells):
    print(f"{name:28}", *(f"{cell:>15}" if isinstance(cell, str) else f"{cell:15.2f}" for cell in cells))


def show_forecast(runs):
    """Returns whether it is good enough."""
    print("The forecast's error in the time until each pod finishes, once all have arrived")
    show("", ["pods", "median", "90th percentile"])
    for name, real in runs.items():
        show(name, [str(len(real.errors)), *(f"{each:.1%}" for each in np.quantile(real.errors, [0.5, 0.9]))])
    return all(np.median(real.errors) <= MOST_FORECAST_ERROR for real in runs.values())


def forecast_alone(seed=0):
    nodes, pods, scenario = make_burst(int(seed))
    with ControlPlane() as plane:
        for each in nodes:
            plane.api.create(each)
        settle(plane.api, Installation(plane).start_firstdone())
        return 0 if show_forecast({"firstdone": on_the_cluster(plane, pods, scenario)}) else 1


def as_people_write_them(api, pods, nodes):
    """Every pod has a volume of its own and outranks a daemon on each node."""
    api.create(priority_class("batch", 1000))
    for name in nodes:
        api.create(running(f"daemon-{name}", name, gpus=0))
    for name in pods:
        add_storage(api, *bound(name))
    more = {"priorityClassName": "batch"}
    return {name: each | {"spec": each["spec"] | mounting(name) | more} for name, each in pods.items()}


def main(seed=0):
    nodes, pods, scenario = make_burst(int(seed))
    with ControlPlane() as plane:
        installation = Installation(plane)
        for each in nodes:
            plane.api.create(each)
        scheduler = installation.start_scheduler(extender_port=None)
        alone = on_the_cluster(plane, pods, scenario, forecast=False)
        scheduler.stop()
        extender = installation.start_firstdone()
        settle(plane.api, extender)
        ours = on_the_cluster(plane, pods, scenario)
        # A new extender, with nothing learned from the first run.
        for child in plane.nursery.children[-2:]:
            child.stop()
        plane.api.delete("ConfigMap", "firstdone-speeds", namespace=NAMESPACE)
        dressed = as_people_write_them(plane.api, pods, scenario.nodes)
        extender = installation.start_firstdone()
        settle(plane.api, extender)
        real_pods = on_the_cluster(plane, dressed, scenario)
        wakes = metric(extender, "firstdone_writes_total", kind="wake")
        no_shows = metric(extender, "firstdone_no_shows_total")
        unplanned = metric(extender, "firstdone_unplanned_placements_total")

    print(f"Completion times of {JOBS} jobs that arrive within {ARRIVALS_S} s on {NODES} GPUs, in seconds")
    show("", ["mean", "longest", "handover", "simulated mean", "its error"])
    any_free = np.mean([simulate(scenario, Strategy.ANY_FREE, seed=each).mean for each in range(5)])
    simulated = any_free, simulate(scenario, Strategy.PLAN).mean
    runs = {"kube-scheduler alone": alone, "firstdone": ours, "with claims and priorities": real_pods}
    for (name, real), mean in zip(runs.items(), (*simulated, simulated[1]), strict=True):
        show(name, [*real[:3], mean, f"{mean / real.mean - 1:+.1%}"])
    for name, real in (("gain", ours), ("gain with those", real_pods)):
        show(name, [alone.mean / real.mean, alone.longest / real.longest, "", simulated[0] / simulated[1]])
    print(f"In the last run: {wakes:.0f} wakes, {no_shows:.0f} no-shows, {unplanned:.0f} pods not planned")
    errors = simulated[1] / ours.mean - 1, ours.mean / real_pods.mean - 1
    foreseen = show_forecast({name: real for name, real in runs.items() if real.errors})
    return 0 if foreseen and ours.mean < alone.mean and max(map(abs, errors)) <= MOST_ERROR else 1


if __name__ == "__main__":
    sys.exit(forecast_alone(*sys.argv[2:]) if sys.argv[1:2] == ["forecast"] else main(*sys.argv[1:]))
