"""`play` does what the real extender does, and leaves no job waiting for ever."""

import json
import math

import numpy as np
import pytest
from msgspec.structs import replace

from firstdone.cache.pending import take_snapshot
from firstdone.cache.reach import with_room
from firstdone.controller.queue import Queue
from firstdone.estimate.learned.lengths import PastJob
from firstdone.scheduler import play as playing
from firstdone.scheduler.holds import next_limit
from firstdone.scheduler.plan import plan
from firstdone.scheduler.play import play
from firstdone.scheduler.settings import Settings
from firstdone.server.extender import Extender
from firstdone.simulate.scenario import build_scenario
from firstdone.simulate.strategies import Strategy, simulate
from firstdone.simulate.submission import Submission
from firstdone.workload.workload import Workload
from tests.builders import GPU, NOW, node, pod, running, snapshot_of, timestamp
from tests.simulate import generating

TAINT = {"key": "reserved", "effect": "NoSchedule"}


def busy_cluster(seed, pods=12):
    """Nodes of several GPUs, some tainted, and pods of two teams, three priorities and both policies."""
    random, cluster = np.random.default_rng(seed), []
    priorities = [0, 5, 10][: seed % 3 + 1]
    for number in range(4):
        name, gpus = f"node-{number}", int(random.choice([1, 2, 4])) if number else 4
        figures = {
            "decode_speed": random.lognormal(4.5, 0.8),
            "cold_load_speed": f"{random.uniform(1, 3)}GB/s",
        }
        memory, taints = random.choice(["24Gi", "80Gi"]) if number else "80Gi", [TAINT] * (number == 3)
        cluster.append(node(name, gpus=gpus, gpu_memory=memory, spec={"taints": taints}, **figures))
        for gpu in range(random.integers(gpus + 1)):
            spec = {"priority": int(random.choice(priorities))}
            cluster.append(running(f"{name}-{gpu}", name, tokens=random.integers(2000, 30_000), spec=spec))
    for number, age in enumerate(random.permutation(600)[:pods]):
        meta = {"creationTimestamp": timestamp(NOW - age), "namespace": "ab"[random.integers(seed % 2 + 1)]}
        spec = {
            "priority": int(random.choice(priorities)),
            "preemptionPolicy": random.choice(["Never", "PreemptLowerPriority"]).item(),
            "tolerations": [TAINT | {"operator": "Exists"}] * (random.random() < 0.5),
        }
        work = {"tokens": round(random.lognormal(9, 1)), "model_size": random.choice(["5G", "5G", "40G"])}
        if random.random() < 0.15:
            work["max_wait"] = random.choice(["0s", "11m"])
        width, cpu = int(random.choice([1, 1, 1, 2, 4])), str(random.choice([4, 4, 40]))
        cluster.append(pod(f"job-{number}", gpus=width, cpu=cpu, meta=meta, spec=spec, **work))
    for each in cluster:
        each["metadata"]["uid"] = each["metadata"]["name"]
    return cluster


class Scheduler:
    """Calls the real extender for every pod whenever anything changes. It evicts nobody."""

    def __init__(self, cluster):
        self.now, self.cache = NOW, snapshot_of(*cluster)
        self.documents = {each["metadata"]["uid"]: each for each in cluster}
        self.extender = Extender(self.cache, clock=lambda: self.now, queue=Queue(self.cache))
        self.extender.board.synced = True
        self.placed = {}

    def run(self):
        cache = self.cache
        while cache.pending:
            snapshot = take_snapshot(cache, self.now)
            self.extender.board.plans = plans = plan(snapshot, self.now)
            queue = sorted(cache.pending.values(), key=lambda each: (-each.priority, each.created))
            if any(map(self._bind, queue)):
                continue
            ends, patience = cache.usage.ends(self.now), plans[GPU].patience
            limits = [next_limit(snapshot, each, self.now) for each in snapshot.pending.values()]
            until = min(*ends.values(), *limits, self.now + max(min(patience.values(), default=math.inf), 1))
            for uid in patience:
                cache.wait_states[uid].idled += until - self.now
            self.now = until
            for uid in [uid for uid, end in ends.items() if end <= until + 1e-6]:
                ended = cache.occupants[uid]
                cache.usage.lengths.learn(PastJob(ended.kind, until - ended.start, 1, until, succeeded=False))
                cache.remove_pod(uid)
        return self.placed

    def _bind(self, pending):
        cache, names = self.cache, [each.name for each in self.cache.fleet.nodes]
        if not (offered := [names[row] for row in np.flatnonzero(with_room(cache, pending))]):
            return False
        call = {"Pod": self.documents[pending.uid], "NodeNames": offered}
        if not json.loads(self.extender.filter(json.dumps(call).encode()))["NodeNames"]:
            return False
        # Its reservation is on the fastest node that passed.
        on = cache.occupants[pending.uid].node
        self.extender.queue.forget(pending.uid)
        cache.put_pod(replace(pending, node=on), self.now)
        self.placed[pending.uid] = on, pytest.approx(self.now - NOW, abs=0.01)
        return True


@pytest.mark.parametrize("seed", range(24))
def test_each_pod_starts_where_and_when_the_extender_would_have_it(seed):
    cluster = busy_cluster(seed)
    played = play(take_snapshot(snapshot_of(*cluster), NOW), NOW)
    found = {uid: (f"node-{each.rows[0]}", each.start - NOW) for uid, each in played.items()}
    assert len(found) == 12
    assert found == Scheduler(cluster).run()


@pytest.mark.parametrize("seed", range(3))
def test_following_a_plan_for_several_starts_overfills_no_node(monkeypatch, seed):
    for name, value in {"CLOSE_PLANS": 0, "LEAST_CLOSE_PLANS": 0, "FAR_PLANS": 4}.items():
        monkeypatch.setattr(playing, name, value)
    snapshot = take_snapshot(snapshot_of(*busy_cluster(seed, pods=30)), NOW)
    placed = list(play(snapshot, NOW).values())
    assert len(placed) == 30
    for one in placed:
        beside = [each for each in placed if each.rows == one.rows and each.start <= one.start < each.end]
        for resource in (GPU, "cpu"):
            held = sum(dict(each.pod.requests)[resource] for each in beside)
            assert held <= snapshot.usage.offered(resource)[one.rows[0]]


@pytest.mark.parametrize("annotated", [True, False], ids=["with lengths", "with none"])
@pytest.mark.parametrize("seed", range(2))
def test_gangs_start_whole_and_neither_deadlock_nor_starve(seed, annotated):
    """Narrow jobs keep the fleet full, so a gang that only waited for luck would start after them all."""
    random = np.random.default_rng(seed)
    nodes = generating.fleet(random, nodes=2, gpus=(2,), alike=False)

    def submission(name, arrival, seconds, **more):
        said = {"duration": (("", seconds),)} if annotated else {"bare": True}
        work = Workload(namespace=random.choice(["a", "b"]).item(), gpus=more.pop("gpus", 1), **said)
        return Submission(name=name, arrival=arrival, work=work, actual_duration=(("", seconds),), **more)

    jobs = [submission(f"one-{n}", max(n - 8, 0) * 20, random.uniform(60, 100)) for n in range(450)]
    gangs = [submission(f"gang-{n}", 100 + n, 90, gpus=2 - n, pods=2 + n) for n in range(2)]
    runs = simulate(build_scenario(nodes, jobs + gangs, Settings()), Strategy.PLAN).runs

    assert [len(run.rows) for run in runs[-2:]] == [gang.pods for gang in gangs]
    assert max(run.start for run in runs[-2:]) < jobs[-1].arrival
    for run in runs[-2:]:
        beside = [each for each in runs if each.start < run.finish and run.start < each.finish]
        at_its_start = [
            row for each in beside if each.start <= run.start for row in each.rows * each.job.pod.gpus
        ]
        assert np.bincount(at_its_start).max() <= 2
