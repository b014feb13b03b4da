import json

import numpy as np
import pytest

from firstdone.cache.pending import take_snapshot
from firstdone.controller.queue import Queue
from firstdone.demo.lab import Job
from firstdone.scheduler.plan import plan
from firstdone.server.extender import Extender
from tests.builders import NOW, node, pod, snapshot_of
from tests.controller.slow_scheduler import SlowScheduler


@pytest.mark.parametrize(("try_s", "taker"), [(0.1, "nearly"), (0.001, "shortest"), (5, "shortest")])
def test_a_slow_scheduler_need_not_reach_the_very_pod_that_the_plan_named(try_s, taker):
    """Calls that are seconds apart come from a scheduler that is idle, not slow."""
    tokens = {f"long-{n}": 9000 for n in range(30)} | {"nearly": 1050, "shortest": 1000}
    pods = {name: pod(name, tokens=count) for name, count in tokens.items()}
    cache = snapshot_of(node("only", decode_speed=100), *pods.values())
    moments = iter(NOW + try_s * np.arange(len(pods)))
    extender = Extender(cache, clock=lambda: next(moments), queue=Queue(cache))
    extender.board.synced, extender.board.plans = True, plan(take_snapshot(cache, NOW), NOW)

    def passes(name):
        reply = extender.filter(json.dumps({"Pod": pods[name], "NodeNames": ["only"]}).encode())
        return json.loads(reply)["NodeNames"]

    assert next(filter(passes, pods)) == taker


def test_gpus_stay_busy_although_the_scheduler_takes_many_seconds_to_try_every_pod():
    def trials(team, count, seconds, gap):
        return [
            Job(team, f"{team}-{n}", "python run.py", 1, n * gap, {"gpus": seconds}) for n in range(count)
        ]

    jobs = [*trials("sweep", 60, 30, 0), *trials("stream", 40, 10, 6)]
    run = SlowScheduler([node("gpus", gpus=8, labels={"nvidia.com/gpu.product": "L40S"})], jobs, try_s=0.15)
    least = sum(job.seconds["gpus"] for job in jobs) / 8
    assert max(run.run().ends.values()) - NOW < 1.2 * least
