"""What each pod that ends adds to its namespace's lengths and use, and that it outlasts the extender."""

import asyncio

import msgspec
import pytest
from pytest import approx

from firstdone.cluster.config_map import SPEEDS, Store, Stored
from firstdone.controller.learner import Learner
from firstdone.controller.metrics import Metrics
from firstdone.estimate.learned.table import lengths_of
from firstdone.kube.objects import PodObject
from tests.builders import node, snapshot_of
from tests.simulate.finished import DAWN, ran

NODES = node("a100", gpus=8, gpu="NVIDIA A100-SXM4-80GB"), node("t4", gpus=8, gpu="Tesla T4")
END = DAWN + 600
GANG = {
    "labels": {"kueue.x-k8s.io/pod-group-name": "train"},
    "annotations": {"kueue.x-k8s.io/pod-group-total-count": "2"},
}


@pytest.fixture
def extender(monkeypatch):
    """Runs a learner through some endings, and gives the table that it leaves in a ConfigMap in memory."""
    kept = [Stored({})]

    def save(store, api, text, over):
        kept.append(Stored(SPEEDS.document(text) | {"metadata": {"resourceVersion": len(kept)}}))
        return kept[-1]

    monkeypatch.setattr(Store, "fetch", lambda store, api: kept[-1])
    monkeypatch.setattr(Store, "save", save)

    async def run(running, finished, deleted):
        cache = snapshot_of(*NODES, *running, now=END)
        learner = Learner(
            cache, None, Metrics(), clock=lambda: END, synced=lambda: True, leading=lambda: True
        )
        task = asyncio.create_task(learner.run())
        await learner.looked.wait()
        for each in finished:
            learner.pod_finished(msgspec.convert(each, PodObject))
            cache.remove_pod(each["metadata"]["uid"])
        for uid in deleted:
            learner.pod_gone(uid)
        learner.stop()
        await task
        return kept[-1].table()

    return lambda *finished, running=(), deleted=(): asyncio.run(run(running, finished, deleted))


def gpu_seconds(table):
    return {each.namespace: approx(each.gpu_seconds, rel=0.01) for each in table.teams}


def job(name, on="a100", ends=600, **options):
    return ran(name, on, 0, 0, ends, **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"phase": "Failed"},
        {"on": "gone"},
        {"pull": 300},
        {"spec": {"schedulerName": "default-scheduler"}},
    ],
    ids=str,
)
def test_gpu_time_counts_however_a_pod_ends(extender, options):
    assert gpu_seconds(extender(job("a", gpus=2, **options))) == {"default": 1200}


def test_a_deleted_pod_is_charged_and_teaches_no_length(extender):
    table = extender(running=[job("a", ends=None)], deleted=["uid-a"])
    assert (gpu_seconds(table), lengths_of(table).samples) == ({"default": 600}, {})


def test_a_pod_with_no_gpu_leaves_nothing(extender):
    assert not extender(job("a", gpus=0)).counted


def test_the_next_extender_adds_to_the_use_and_counts_no_pod_twice(extender):
    extender(job("a", phase="Failed"), job("b"))
    table = extender(job("a", phase="Failed"), job("b"), job("c", meta={"namespace": "other"}))
    assert gpu_seconds(table) == {"default": 1200, "other": 600}


def test_a_gang_teaches_once_at_its_slowest_members_pace_and_each_member_is_charged(extender):
    def members(ends):
        return [job(on, on, ends, gpus=4, meta=GANG, container={"args": ["train"]}) for on in ("a100", "t4")]

    table = extender(*members(600), running=members(None))
    assert [(run.seconds, run.node) for each in table.series for run in each.runs] == [(600, "t4")]
    assert gpu_seconds(table) == {"default": 8 * 600}
