"""What each pod that ends adds to its namespace's lengths and use, and that it outlasts the extender."""

import asyncio
import json

import msgspec
import pytest
from pytest import approx

from firstdone.cluster.config_map import SPEEDS, Store, Stored
from firstdone.controller.learner import Learner
from firstdone.controller.metrics import Metrics
from firstdone.estimate.learned.selection import EntryFilter
from firstdone.estimate.learned.table import lengths_of
from firstdone.formats.speeds import table_text
from firstdone.kube.objects import PodObject
from tests.builders import node, pod, snapshot_of
from tests.scheduler.asking import parsed
from tests.simulate.finished import DAWN, firstdone, listed, ran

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
    assert lengths_of(table).samples["default", "", 8][0] < 300
    assert {len(each.seconds) for each in table.samples} == {1}


def after_a_restart(table, **options):
    cache = snapshot_of(*NODES, SPEEDS.document(table_text(table)), now=END)
    return cache, cache.length_of(cache.informed(parsed(pod(**options))))


def trial(number):
    return {"container": {"command": ["python", "train.py", f"--lr=0.{number}"]}}


def test_a_sweep_with_no_annotations_is_known_by_its_fourth_trial_after_a_restart(extender):
    cache, length = after_a_restart(extender(*(job(f"job-{n}", **trial(n)) for n in range(3))), **trial(4))
    assert (length.rung, length.factor) == ("family", approx(600, rel=0.02))
    assert cache.usage.lengths.used_by("default", END) == approx(1800, rel=0.01)


def test_a_pod_whose_annotations_are_refused_has_no_series_and_teaches_a_length(extender):
    table = extender(job("a", tokens="many"))
    assert not table.series and lengths_of(table).samples["default", "", 1] == (approx(600, rel=0.02),)


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_a_team_that_understates_is_corrected_and_no_other_is(extender, phase):
    table = extender(*(job(f"job-{n}", duration="60s", phase=phase) for n in range(3)))
    assert after_a_restart(table, duration="2m")[1].factor == approx(10)
    assert after_a_restart(table, duration="2m", meta={"namespace": "other"})[1].factor == 1


def test_speeds_shows_lengths_and_use_and_a_namespace_narrows_them(extender, tmp_path):
    table = extender(*(job(f"job-{n}", duration="60s") for n in range(3)), job("b", meta={"namespace": "b"}))
    fleet = listed(tmp_path / "fleet.json", SPEEDS.document(table_text(table)))
    found = json.loads(firstdone("speeds", "--fleet", fleet, "-n", "default", "-ojson").stdout)
    assert [(each["namespace"], each["correction"]) for each in found["namespaces"]] == [
        ("default", approx(10))
    ]
    assert {each["namespace"] for each in found["lengths"]} == {"default"}
    assert "× 10" in firstdone("speeds", "--fleet", fleet).stdout
    assert [each.namespace for each in EntryFilter("default", None, None, None).out_of(table).teams] == ["b"]
