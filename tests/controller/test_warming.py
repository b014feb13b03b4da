"""No request pays for fitting the learned table."""

import asyncio

import pytest

from firstdone.cluster import config_map
from firstdone.controller.learner import Learner, work_of
from firstdone.controller.metrics import Metrics
from firstdone.estimate.learned import corrections
from firstdone.estimate.learned.keys import kind_of
from firstdone.formats.speeds import table_text
from firstdone.workload.workload import EngineFlags, Workload
from tests.builders import NOW
from tests.estimate.learned.finishing import School, declared


@pytest.mark.parametrize(
    "work",
    [
        Workload(),
        Workload(model="a", model_size=5e9, engine="vllm", concurrency=8, context_tokens=4096, model_pods=2),
        Workload(gpus=2, task="train", flags=EngineFlags(offloaded_bytes=4e10, gpu_layers=20, eager=True)),
    ],
)
def test_a_job_can_be_made_of_any_kind(work):
    assert kind_of(work_of(kind_of(work))) == kind_of(work)


@pytest.mark.parametrize("is_standby", [False, True], ids=["after a restart", "on the standby"])
def test_the_first_estimate_fits_nothing(monkeypatch, is_standby):
    fleet = [declared(f"node-{n}", 100 + n) for n in range(5)]
    taught, fresh = School(*fleet), School(*fleet)
    for n in range(5):
        taught.finish(f"node-{n}", 120)
    stored = {"metadata": {"resourceVersion": "1"}, "data": {"speeds.json": table_text(taught.table)}}
    monkeypatch.setattr(config_map.Store, "fetch", lambda store, api: config_map.Stored(stored))
    fitted = []
    monkeypatch.setattr(
        corrections, "fit", lambda *asked, fit=corrections.fit: fitted.append(1) or fit(*asked)
    )

    async def start():
        learner = Learner(
            fresh.cache,
            None,
            Metrics(),
            clock=lambda: NOW,
            synced=lambda: is_standby,
            leading=lambda: False,
        )
        running = asyncio.create_task(learner.run())
        await learner.looked.wait()
        if not is_standby:
            await learner.warm_up()
        while not fitted:
            await asyncio.sleep(0.01)
        learner.stop()
        await running

    asyncio.run(asyncio.wait_for(start(), 30))
    assert len(fitted) == 5
    assert fresh.term("node-0", "decode").source == "learned" and len(fitted) == 5
