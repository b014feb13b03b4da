"""Reservations, holds and wakes, on virtual time."""

import asyncio
import json
from unittest.mock import Mock

import msgspec
import numpy as np
import pytest

from firstdone.cache.pending import take_snapshot
from firstdone.controller import replanner
from firstdone.controller.census import Census
from firstdone.controller.queue import (
    PROVISIONING_S,
    REASON_LIFE_S,
    STUCK_S,
    UNCONFIRMED_S,
    Queue,
)
from firstdone.controller.states import CLAIM_S, RESERVATION_S, Backoff
from firstdone.formats.speeds import Table
from firstdone.kube.objects import NodeObject
from firstdone.scheduler.plan import plan
from firstdone.scheduler.usage import NEWS_S
from firstdone.server.extender import SAME_CYCLE_S, Extender
from firstdone.workload.node import read_node
from tests.builders import (
    GPU,
    NOW,
    claim,
    mounting,
    node,
    pod,
    running,
    snapshot_of,
    storage_class,
    timestamp,
)
from tests.scheduler.asking import FAST, SLOW, parsed


class Live:
    def __init__(self, *cluster):
        self.now, self.cache = NOW, snapshot_of(*cluster)
        self.queue = Queue(self.cache)
        self.extender = Extender(self.cache, clock=lambda: self.now, queue=self.queue)
        self.extender.board.synced = True

    def reply(self, name, names, **work):
        asked = pod(name, meta={"uid": name}, **{"tokens": "20k"} | work)
        return json.loads(self.extender.filter(json.dumps({"Pod": asked, "NodeNames": names}).encode()))

    def filter(self, name, names, **work):
        return self.reply(name, names, **work)["NodeNames"]

    def replanner(self, **options):
        board, metrics = self.extender.board, self.extender.metrics
        return replanner.Replanner(
            self.cache, board, metrics, clock=lambda: self.now, queue=self.queue, **options
        )

    def confirm(self, uid):
        self.queue.confirm(self.cache.pending[uid], self.now)

    def tick(self, seconds, *, holds=True):
        """The names of the pods woken."""
        self.now += seconds
        self.queue.expire(self.now)
        self.extender.board.plans = plan(take_snapshot(self.cache, self.now), self.now)
        return [each.name for each in self.queue.due(self.extender.board.plans, self.now, holds=holds)]


def test_a_burst_sees_the_pods_sent_ahead_before_the_watch_does_and_then_forgets_ghosts():
    live = Live(FAST, SLOW)
    assert live.filter("first", ["fast", "slow"]) == ["fast"]
    assert live.filter("second", ["slow"]) == []

    live.tick(RESERVATION_S + 0.1)
    assert live.cache.usage.free(GPU).tolist() == [1, 1]
    live.tick(UNCONFIRMED_S)
    assert (live.cache.pending, live.queue.entries) == ({}, {})


@pytest.mark.parametrize("was_tried", [True, False])
def test_only_a_pod_that_the_scheduler_has_tried_is_woken_for_its_gpu(was_tried):
    status = {"conditions": [{"type": "PodScheduled", "status": "False"}]} if was_tried else None
    live = Live(FAST, pod("job", tokens=100, meta={"uid": "job"}, status=status))
    live.confirm("job")
    assert live.tick(0) + live.tick(1) == ["job"] * was_tried


@pytest.mark.parametrize(("pending", "is_burst"), [(3, False), (30, True)])
def test_among_many_pods_a_short_pause_does_not_end_a_burst(pending, is_burst):
    live = Live(FAST)
    for number in range(pending):
        live.filter(f"job-{number}", ["fast"])
    assert [live.queue.in_burst(NOW + pause) for pause in (0.05, 0.5, 2)] == [True, is_burst, False]


def test_a_free_node_that_the_scheduler_did_not_offer_is_never_waited_for():
    assert Live(FAST, SLOW).filter("job", ["slow"]) == ["slow"]


def test_a_node_that_the_scheduler_has_not_yet_seen_come_free_is_waited_for_but_not_for_long():
    live = Live(FAST, SLOW, running("owner", "fast", tokens="12k"))
    live.cache.remove_pod("default/owner", live.now)
    assert live.filter("job", ["slow"]) == []
    assert live.tick(NEWS_S + 0.1) == ["job"]
    assert live.filter("job", ["slow"]) == ["slow"]


def test_a_gpu_that_changes_hands_leaves_the_other_pods_reasons_as_they_were():
    live = Live(FAST, SLOW, running("owner", "fast", tokens="12k"))
    refused = {"status": {"conditions": [{"type": "PodScheduled", "status": "False"}]}}
    assert live.filter("next", ["slow"], tokens="10k") == []
    live.tick(1)
    before = live.reply("later", ["slow"], **refused)["FailedAndUnresolvableNodes"]

    live.cache.remove_pod("default/owner", live.now)
    live.tick(0.1)
    during = live.reply("later", ["fast", "slow"], **refused)
    assert during["FailedAndUnresolvableNodes"] == before
    assert during["FailedNodes"] == {"fast": f"Insufficient {GPU}"}

    live.now += 2 * NEWS_S
    assert live.reply("later", ["fast", "slow"], **refused) == during

    live.now += REASON_LIFE_S
    after = live.reply("longer", ["fast", "slow"], tokens="200k", **refused)
    assert "a pod that is ahead" in after["FailedAndUnresolvableNodes"]["fast"]
    assert live.filter("later", ["fast", "slow"], **refused) == ["fast"]


def test_a_held_pod_is_woken_once_when_its_gpu_is_free_and_written_off_if_it_does_not_come():
    live = Live(FAST, SLOW, running("owner", "fast", tokens="12k"))
    assert live.filter("job", ["slow"]) == []
    assert live.tick(1) == []

    live.cache.remove_pod("default/owner")
    assert [live.tick(0.1), live.tick(1), live.tick(1)] == [["job"], [], []]
    assert len(live.queue.waiting()) == 1
    live.tick(CLAIM_S)
    assert live.queue.waiting() == []


def test_max_wait_and_a_stale_view_each_end_a_hold_with_one_wake():
    live = Live(FAST, SLOW, running("owner", "fast", tokens="12k"))
    assert live.filter("limited", ["slow"], max_wait="5s") == live.filter("other", ["slow"]) == []
    assert [live.tick(4.9), live.tick(0.1), live.tick(0.1)] == [[], ["limited"], []]
    assert live.tick(0.1, holds=False) == ["other"]
    live.extender.board.is_fresh = lambda: False
    assert live.filter("other", ["slow"]) == ["slow"]


def test_a_pod_whose_wake_is_put_off_past_its_claim_is_still_woken():
    live = Live(FAST, SLOW, running("owner", "fast", tokens="12k"))
    assert live.filter("job", ["slow"]) == []
    live.queue.entries["job"].backoff = Backoff(last=NOW - 1, gap=8)

    live.cache.remove_pod("default/owner")
    assert [live.tick(0.1), live.tick(CLAIM_S + 0.1)] == [[], []]
    assert live.queue.waiting() == []
    assert [live.tick(5), live.tick(60)] == [["job"], []]


def test_a_hold_made_before_a_restart_ends_at_max_wait_although_another_pod_does_not_come():
    refusal = {
        "type": "PodScheduled",
        "status": "False",
        "message": "1 firstdone: waiting about 1 min for fast",
    }
    limited = pod("limited", tokens="20k", max_wait="10s", status={"conditions": [refusal]})
    live = Live(FAST, SLOW, running("owner", "fast", tokens="12k"), limited, pod("ghost", tokens=1))
    for each in live.cache.pending.values():
        live.queue.confirm(each, NOW)

    assert "limited" not in live.tick(0.1) + live.tick(CLAIM_S + 0.1)
    assert live.queue.no_shows == 1
    assert live.tick(7.5) == ["limited"]


def test_when_planning_fails_held_pods_are_woken_and_no_more_are_held(monkeypatch):
    live, woken = Live(FAST, SLOW, running("owner", "fast", tokens="12k")), []
    assert live.filter("job", ["slow"]) == []
    monkeypatch.setattr(replanner, "plan", Mock(side_effect=ZeroDivisionError))
    monkeypatch.setattr(replanner, "REFRESH_S", 0)

    asyncio.run(live.replanner(wake=woken.append).tick())

    assert [each.name for each in woken] == ["job"]
    assert live.filter("job", ["slow"]) == ["slow"]


def test_a_pod_that_fitted_no_node_is_woken_once_when_it_comes_to_fit():
    def resize(memory):
        live.cache.put_node(read_node(msgspec.convert(node("only", gpu_memory=memory), NodeObject)), live.now)

    live = Live(node("only", gpu_memory="8Gi"))
    # A server is in no plan, so nothing else would wake it.
    assert live.filter("server", ["only"], model_size="20Gi", tokens=None) == []
    resize("16Gi")
    assert live.tick(1) == []
    resize("24Gi")
    assert [live.tick(1), live.tick(1)] == [["server"], []]


def test_wakes_of_a_pod_that_keeps_coming_back_refused_grow_further_apart():
    live, woken_at = Live(FAST, SLOW, running("owner", "fast", tokens="12k")), []
    assert live.filter("job", ["slow"]) == []
    live.confirm("job")
    for step in range(40):
        # The GPU is for ever just free, and the scheduler has never heard of it.
        live.cache.remove_pod("default/owner")
        live.cache.usage.note_ending(0, live.now)
        if live.tick(0.125):
            woken_at.append(step * 0.125)
            live.now += 2**-10
            assert live.filter("job", ["slow"]) == []
    assert np.diff(woken_at).tolist() == [0.5, 1, 2]


@pytest.mark.parametrize(("pods", "planned"), [(2, 0), (3, 3)])
def test_in_a_burst_a_plan_is_made_only_when_gpus_are_short(pods, planned):
    live = Live(FAST, SLOW, *(pod(f"job-{number}", tokens="20k") for number in range(pods)))
    for uid in live.cache.pending:
        live.confirm(uid)
    live.filter("cpu-only", ["fast"], gpus=0)

    asyncio.run(live.replanner().tick())

    assert sum(len(each.booked) for each in live.extender.board.plans.values()) == planned


def test_a_hold_ends_once_the_pod_has_idled_for_all_that_it_could_save():
    live = Live(FAST, node("slow", decode_speed=50))
    woken = []
    for second in range(0, 400, 10):
        # The fast GPU is always about to come free.
        live.cache.remove_pod("default/owner")
        live.cache.put_pod(parsed(running("owner", "fast", since=live.now, tokens="4k")), live.now)
        if not second:
            assert live.filter("job", ["slow"]) == live.tick(0) == []
            live.confirm("job")
        if woken := live.tick(10):
            break
    assert (woken, second, live.filter("job", ["slow"])) == (["job"], 300, ["slow"])


@pytest.mark.parametrize("others", [["slow"], []], ids=["another is offered", "none is"])
def test_a_node_that_came_free_and_was_not_offered_is_not_waited_for_again_until_it_is(others):
    owners = running("owner", "fast", tokens="12k"), running("other", "third", tokens="12k")
    live = Live(FAST, SLOW, node("third", decode_speed=100), *owners)
    assert live.filter("job", ["slow"]) == []
    live.cache.remove_pod("default/owner")
    assert live.tick(0.1) == ["job"]
    live.filter("job", others) if others else live.tick(CLAIM_S + 0.1)

    live.cache.put_pod(parsed(running("owner", "fast", since=live.now, tokens="2k")), live.now)
    live.tick(REASON_LIFE_S)
    assert "for third" in live.reply("job", ["slow"])["FailedAndUnresolvableNodes"]["slow"]
    live.cache.remove_pod("default/owner")
    live.tick(0.1)
    assert live.filter("job", ["fast", "slow"]) == ["fast"]


def test_a_pod_is_not_held_if_a_node_with_room_and_a_victim_was_not_offered():
    bystander = running("cache", "third", gpus=0, spec={"priority": -1})
    live = Live(FAST, SLOW, node("third", decode_speed=10), running("owner", "fast", tokens="12k"), bystander)
    assert live.filter("offered", ["slow", "third"]) == []
    assert live.filter("job", ["slow"]) == ["slow"]


def test_a_pod_that_is_not_planned_stops_counting_once_it_does_not_come_and_is_never_written_to():
    ghost = pod("ghost", spec={"schedulerName": "nobody", "nodeSelector": {"kubernetes.io/hostname": "fast"}})
    live = Live(FAST, SLOW, ghost)
    live.queue.confirm(parsed(ghost), NOW)
    assert [live.tick(0.1), live.tick(1)] == [[], []]
    assert len(live.queue.waiting()) == 1
    assert (live.tick(CLAIM_S), live.queue.waiting(), live.queue.no_shows) == ([], [], 0)


def test_a_ghost_takes_with_it_only_the_pods_that_could_have_had_its_gpu():
    elsewhere = pod("elsewhere", spec={"nodeSelector": {"kubernetes.io/hostname": "fast"}})
    live = Live(FAST, SLOW, running("owner", "fast", tokens="12k"), pod("ghost"), pod("ghost-too"), elsewhere)
    for each in live.cache.pending.values():
        live.queue.confirm(each, NOW)
    live.tick(0.1)
    live.tick(CLAIM_S + 0.1)
    assert [each.name for each in live.queue.waiting()] == ["elsewhere"]


def test_a_stuck_pod_of_lower_priority_does_not_prevent_holds_for_ever():
    stuck = pod("stuck", spec={"priority": -1})
    live = Live(FAST, SLOW, running("owner", "fast", tokens="24k"), stuck)
    live.queue.confirm(parsed(stuck), NOW)
    for seconds in (0.1, CLAIM_S + 0.1):
        live.tick(seconds)
    assert live.filter("early", ["slow"]) == ["slow"]
    live.queue.forget("early")
    live.cache.remove_pod("early")
    live.tick(STUCK_S + 1)
    assert live.filter("job", ["slow"]) == []


def test_preempt_spares_a_pod_bound_since_the_hold_even_past_max_wait():
    old = running(
        "old", "slow", gpus=0, since=NOW - 60, meta={"uid": "old", "creationTimestamp": timestamp(NOW - 60)}
    )
    live = Live(FAST, SLOW, running("owner", "fast", tokens="12k"), old)

    def may_evict(*uids):
        victims = {"slow": {"Pods": [{"UID": uid} for uid in uids]}}
        asked = pod("job", meta={"uid": "job"}, tokens="20k", max_wait="10s")
        reply = live.extender.preempt(json.dumps({"Pod": asked, "NodeNameToMetaVictims": victims}).encode())
        return bool(json.loads(reply)["NodeNameToMetaVictims"])

    assert may_evict("unheard-of")
    assert live.filter("job", ["slow"], max_wait="10s") == []
    live.cache.put_pod(parsed(running("new", "slow", meta={"uid": "new"}, spec={"priority": -1})), NOW)
    assert not may_evict("old"), "in the very try in which it turned a GPU down"
    live.now += SAME_CYCLE_S
    assert [may_evict("old"), may_evict("old", "new"), may_evict("unheard-of")] == [True, False, False]
    assert [live.tick(8), live.tick(1), live.tick(1)] == [[], ["job"], []]
    assert not may_evict("new")


def test_a_gpu_stays_reserved_while_the_pods_volume_is_being_made():
    chosen = {"annotations": {"volume.kubernetes.io/selected-node": "twin"}}
    twin, data = node("twin", decode_speed="200"), claim("data", storageClassName="late", meta=chosen)
    live = Live(FAST, twin, storage_class("late"), data)
    assert live.filter("job", ["fast", "twin"], spec=mounting("data")) == ["fast", "twin"]
    live.confirm("job")
    for seconds, free in ((1, [1, 0]), (60, [1, 0]), (PROVISIONING_S, [1, 1])):
        live.tick(seconds)
        assert live.cache.usage.free(GPU).tolist() == free


def test_a_pod_of_lower_priority_leaves_a_turned_down_gpu_to_the_held_pod():
    high = {"spec": {"priority": 100}}
    live = Live(FAST, SLOW, running("owner", "fast", tokens="12k", **high))
    assert live.filter("high", ["slow"], **high) == []
    for work in ({}, {"tokens": None}, {"max_wait": "0s"}, {"spec": {"restartPolicy": "Always"}}):
        refusal = live.reply(f"low-{work}", ["slow"], **work)["FailedAndUnresolvableNodes"]
        assert "goes to a pod of higher priority" in refusal["slow"]
    assert live.tick(0.1) == ["high"]
    assert live.filter("high", ["slow"], **high) == ["slow"]


def test_a_pod_is_not_held_once_another_scheduler_has_bound_one_of_lower_priority():
    high, theirs = {"spec": {"priority": 100}}, {"schedulerName": "default-scheduler"}
    live = Live(
        FAST, SLOW, running("owner", "fast", tokens="12k", **high), running("low", "slow", spec=theirs)
    )
    live.cache.remove_pod("default/low")
    assert live.filter("high", ["slow"], **high) == ["slow"]


def test_preempt_knows_of_a_hold_after_a_restart():
    live = Live(FAST, SLOW, running("low", "slow", meta={"uid": "low"}, spec={"priority": -1}))

    def may_evict(**marks):
        call = {"Pod": pod("job", **marks), "NodeNameToMetaVictims": {"slow": {"Pods": [{"UID": "low"}]}}}
        return bool(json.loads(live.extender.preempt(json.dumps(call).encode()))["NodeNameToMetaVictims"])

    assert [may_evict(), may_evict(held_since=timestamp(NOW - 30))] == [True, False]


def test_a_gpu_that_comes_free_unforeseen_goes_to_the_team_that_has_none():
    def asks(name, namespace):
        meta = {"uid": name, "namespace": namespace, "creationTimestamp": timestamp(NOW - (name != "mine"))}
        return pod(name, meta=meta)

    flood, mine = [asks(f"trial-{n}", "default") for n in range(3)], asks("mine", "thesis")
    live = Live(
        node("pair", gpus=2, decode_speed=100), running("a", "pair"), running("b", "pair"), *flood, mine
    )
    live.tick(0)
    live.cache.remove_pod("default/a", live.now)
    calls = [json.dumps({"Pod": each, "NodeNames": ["pair"]}).encode() for each in (*flood, mine)]
    assert [json.loads(live.extender.filter(call))["NodeNames"] for call in calls] == [[], [], [], ["pair"]]


def test_the_gauges_give_the_typical_run_and_judge_a_hold_by_its_own_limit():
    live = Live(FAST, SLOW, running("owner", "fast", tokens="12k"))
    live.cache.use_speeds(Table(recent=(10, 1000, 1e6)), NOW)
    assert live.filter("job", ["slow"], max_wait="2h") == []
    census = Census(live.cache, live.queue, clock=lambda: live.now)

    def gauge(name, after):
        live.now = NOW + after
        asyncio.run(census.take())
        return next(each for each in census.families() if each.name == f"firstdone_{name}").samples[0].value

    assert gauge("time_scale_seconds", 0) == pytest.approx(1000)
    assert gauge("default_max_wait_seconds", 0) == pytest.approx(36_000)
    assert [gauge("longest_overdue_hold_seconds", after) for after in (7000, 7300)] == [0, 7300]
