"""Minutes of jobs of mixed priorities on a real kube-scheduler, with the extender killed during holds.

    python -m tests.bench.soak [SECONDS [SEED]]

Kubernetes evicts by right when a pod finds no free GPU. An eviction is a hold's fault if its victim came
to the GPU after the evicting pod had been held. It exits 1 on any such, or a pod never bound.
"""

import queue
import random
import sched
import sys
import time
from contextlib import suppress

from firstdone.demo.control_plane import ControlPlane
from firstdone.demo.installation import Installation
from firstdone.kube import keys
from firstdone.kube.client import ApiError
from tests.bench.watching import pod_events
from tests.builders import node, pod, priority_class, timestamp
from tests.control_plane.observing import settle

SPEEDS = {"fast-0": 1000, "fast-1": 1000, "middling": 400, "slow-0": 150, "slow-1": 150, "slow-2": 150}
PRIORITIES = {"low": 0, "middle": 10, "high": 100}
MEAN_GAP_S = 1.8
# One job in five takes this many times as long as it says.
OVERRUN = 2.5
# A kubelet starts a container again at once, and the next time after ten seconds.
DOWN_S = 0, 10
KILL_GAP_S = 20
# Longer than the scheduler leaves a refused pod untried.
DRAIN_S = 90


class Soak:
    """Creates the pods, stands in for their kubelets, and notes what becomes of them."""

    def __init__(self, api, extender, seed):
        self._api, self._extender, self._random = api, extender, random.Random(seed)
        self._timers = sched.scheduler(time.monotonic)
        self._tokens, self._next_kill = {}, time.monotonic() + KILL_GAP_S / 2
        self.unbound, self.held, self.bound, self.kills = set(), {}, {}, 0

    def run(self, events, seconds):
        arrival, began = 0, time.monotonic()
        while (arrival := arrival + self._random.expovariate(1 / MEAN_GAP_S)) < seconds:
            self._timers.enterabs(began + arrival, 0, self._submit)
        while time.monotonic() < began + seconds + DRAIN_S:
            pause = self._timers.run(blocking=False)
            if time.monotonic() > began + seconds and not self.unbound:
                return
            with suppress(queue.Empty):
                self._changed(*events.get(timeout=min(pause or 1, 1)))

    def evictions(self):
        """Each victim, with the pod that it made room for."""
        for event in self._api.list("Event", fields="reason=Preempted"):
            yield event["involvedObject"]["name"], event["related"]["name"]

    def _submit(self):
        name, tokens = f"job-{len(self._tokens)}", self._random.randint(1000, 4000)
        self._tokens[name] = tokens * (OVERRUN if self._random.random() < 0.2 else 1)
        spec = {"priorityClassName": self._random.choice(list(PRIORITIES))}
        self._api.create(pod(name, tokens=tokens, max_wait=self._random.choice([None, "3s"]), spec=spec))
        self.unbound.add(name)

    def _changed(self, moment, changed):
        name, on = changed.metadata.name, changed.spec.node_name
        if changed.metadata.deletion_timestamp:
            self._remove(name)
        elif on and name in self.unbound:
            self.unbound.remove(name)
            self.bound[name] = moment
            running = {"phase": "Running", "startTime": timestamp(time.time())}
            with suppress(ApiError):
                self._api.patch("Pod", name, {"status": running}, status=True)
            self._timers.enterabs(moment + self._tokens[name] / SPEEDS[on], 0, self._remove, [name])
        elif not on and any(
            keys.REASON_PREFIX + keys.WAITING in c.message for c in changed.status.conditions
        ):
            self.held.setdefault(name, moment)
            if moment > self._next_kill:
                self._kill()

    def _remove(self, name):
        # One that was evicted has gone already.
        with suppress(ApiError):
            self._api.delete("Pod", name)

    def _kill(self):
        self._extender.child.stop()
        self._timers.enter(DOWN_S[self.kills % 2], 0, self._extender.child.start, kwargs={"wait": False})
        self.kills, self._next_kill = self.kills + 1, time.monotonic() + KILL_GAP_S


def main(seconds=180, seed=0):
    with ControlPlane() as plane:
        for name, value in PRIORITIES.items():
            plane.api.create(priority_class(name, value))
        for name, speed in SPEEDS.items():
            plane.api.create(node(name, decode_speed=speed))
        settle(plane.api, extender := Installation(plane).start_firstdone())
        soak = Soak(plane.api, extender, int(seed))
        with pod_events(plane) as events:
            soak.run(events, float(seconds))
        evictions = list(soak.evictions())
    by_holds = [
        (victim, by) for victim, by in evictions if soak.bound[victim] > soak.held.get(by, float("inf"))
    ]
    print(f"{len(soak.bound)} pods bound, {len(soak.held)} of them held; {soak.kills} kills of the extender")
    print(f"{len(evictions)} evictions, {len(by_holds)} of them because of a hold {by_holds or ''}")
    print(f"{len(soak.unbound)} pods stranded {sorted(soak.unbound) or ''}")
    return 1 if by_holds or soak.unbound or not soak.kills else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
