"""The history of finished pods, in a real API server."""

import asyncio
import json
import signal
import time

import msgspec

from firstdone.cluster import config_map
from firstdone.controller.history_writer import HistoryWriter
from firstdone.controller.metrics import Metrics
from firstdone.demo import kubelet
from firstdone.demo.patience import wait_until
from firstdone.formats.history import CONFIG_MAP
from firstdone.kube.keys import NAMESPACE
from firstdone.kube.objects import PodObject
from tests.builders import pod, snapshot_of
from tests.control_plane.doctoring import examine
from tests.control_plane.observing import add_all, estimate_of, metric, node_of, settle
from tests.simulate.finished import FAST, estimate, firstdone, ran


def names(api):
    return sorted(each.name for each in config_map.HISTORY.fetch(api).history().pods)


def version(api):
    return config_map.HISTORY.fetch(api).version


class Replica:
    """An extender's historian, with the extender's rights."""

    def __init__(self, plane, *, leading):
        api = plane.api_for(plane.issue_token("firstdone", namespace=NAMESPACE))
        self.leading, self.metrics = leading, Metrics()
        self.history_writer = HistoryWriter(
            snapshot_of(FAST), api, self.metrics, clock=time.time, leading=lambda: self.leading
        )

    def sees(self, *pods):
        for each in pods:
            self.history_writer.pod_finished(msgspec.convert(each, PodObject))

    def sync(self):
        """Returns how many pods are still unsaved."""
        asyncio.run(self.history_writer.sync())
        return self.metrics.registry.get_sample_value("firstdone_history_unsaved")


def job(name, **options):
    return ran(name, "fast", 0, 0, 100, **options)


def test_pods_are_reported_after_they_are_deleted_and_the_extender_has_restarted(api, plane, start_firstdone):
    extender = start_firstdone()
    add_all(api, extender, FAST)
    api.create(pod("timed", tokens=100))
    estimate_of(api, "timed")
    kubelet.finish(api, api.get("Pod", "timed"), time.time())
    wait_until(lambda: names(api) == ["timed"], "the first pod to be saved")

    api.create(pod("untimed", model="a"))
    assert estimate_of(api, "untimed")["unplanned"] == "no-tokens"
    kubelet.finish(api, api.get("Pod", "untimed"), time.time())
    api.create(pod("killed", tokens=100))
    node_of(api, "killed")
    settle(api, extender)
    api.delete("Pod", "killed")
    api.delete("Pod", "untimed")
    wait_until(lambda: metric(extender, "firstdone_history_unsaved") or len(names(api)) == 3, "both noted")
    settle(api, extender)
    assert extender.child.stop(signal.SIGTERM) == 0
    assert names(api) == ["killed", "timed", "untimed"]

    saved = version(api)
    extender.child.start()
    assert (metric(extender, "firstdone_history_unsaved"), version(api)) == (0, saved)
    api.delete("Pod")
    report = json.loads(firstdone("report", f"--kubeconfig={plane.kubeconfig}", "-ojson").stdout)
    assert report["outcomes"] == {"succeeded": 2, "failed": 0, "interrupted": 1}
    assert (report["unplanned"], report["gains"][0]["mode"]) == ({"no-tokens": 1}, "plan")


def test_the_next_leader_saves_what_the_last_had_not(api, plane):
    leader, standby = Replica(plane, leading=True), Replica(plane, leading=False)
    for each in (leader, standby):
        each.sees(job("a"))
    assert (standby.sync(), names(api)) == (1, [])
    assert (leader.sync(), standby.sync(), names(api)) == (0, 0, ["a"])

    standby.sees(job("a"), job("b"))
    standby.leading = True
    assert (standby.sync(), names(api)) == (0, ["a", "b"])
    leader.sees(job("c"))
    assert (leader.sync(), names(api)) == (0, ["a", "b", "c"])


def test_a_stream_of_pods_is_written_seldom_and_once_more_at_the_end(api, plane, monkeypatch):
    monkeypatch.setattr("firstdone.controller.history_writer.TICK_S", 0.001)
    monkeypatch.setattr("firstdone.controller.history_writer.SAVE_S", 3600)
    leader = Replica(plane, leading=True)

    async def stream():
        running = asyncio.create_task(leader.history_writer.run())
        await leader.history_writer.looked.wait()
        leader.sees(job("first"))
        while not names(api):
            await asyncio.sleep(0.01)
        for number in range(20):
            leader.sees(job(f"job-{number}"))
            await asyncio.sleep(0.01)
        assert names(api) == ["first"]
        leader.history_writer.stop()
        await running

    asyncio.run(asyncio.wait_for(stream(), 60))
    assert len(names(api)) == 21


def test_an_estimate_that_is_written_after_the_pod_ended_is_kept_and_a_deletion_changes_nothing(api, plane):
    leader = Replica(plane, leading=True)
    leader.sees(job("saved", tokens=100))
    leader.sync()
    leader.sees(job("unsaved", tokens=100))
    leader.sees(*(job(name, tokens=100, placed=estimate(90)) for name in ("saved", "unsaved")))
    leader.sync()
    saved = version(api)
    leader.sees(
        job("saved", tokens=100, placed=estimate(90), meta={"deletionTimestamp": "2026-01-01T00:00:00Z"})
    )
    assert (leader.sync(), version(api)) == (0, saved)
    assert [each.estimated_s for each in config_map.HISTORY.fetch(api).history().pods] == [90, 90]


def test_a_history_that_cannot_be_read_is_left_alone_and_what_waits_for_it_is_bounded(
    api, plane, monkeypatch
):
    monkeypatch.setattr("firstdone.controller.history_writer.MOST_PODS", 10)
    api.create(config_map.HISTORY.document(b"from the future"))
    leader, before = Replica(plane, leading=True), version(api)
    leader.sees(*(ran(f"job-{n:02}", "fast", 0, 0, n) for n in range(40)))
    assert (leader.sync(), version(api)) == (10, before)
    assert "delete configmap firstdone-history" in examine(plane).only("history")["mend"]

    api.delete("ConfigMap", CONFIG_MAP, namespace=NAMESPACE)
    assert (leader.sync(), names(api)) == (0, [f"job-{n}" for n in range(30, 40)])
    assert config_map.HISTORY.fetch(api).history().dropped_until
