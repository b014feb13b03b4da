"""Gangs whose members kube-scheduler tries in turn, through the real extender."""

import json

import numpy as np
import pytest

from firstdone.cache.pending import take_snapshot
from firstdone.cache.reach import with_room
from firstdone.scheduler.plan import plan
from tests.builders import NOW, node, pod, timestamp
from tests.controller.test_queue import Live

NODES = [node(name, gpus=8, decode_speed=100) for name in "xy"]
HIGH = {"priority": 10}


def gang(name, size=2, *, age=0, **options):
    marks = {"kueue.x-k8s.io/pod-group-name": name, "kueue.x-k8s.io/pod-group-total-count": str(size)}
    meta = {"labels": marks, "creationTimestamp": timestamp(NOW - age)}
    options = {"gpus": 8, "duration": "1h"} | options
    return [pod(f"{name}{rank}", meta=meta | {"uid": f"{name}{rank}"}, **options) for rank in range(size)]


class Turns(Live):
    def __init__(self, *pods):
        super().__init__(*NODES, *pods)
        self.pods = {each["metadata"]["uid"]: each for each in pods}
        self.tick(0)

    def placed(self, *uids):
        """Those that filter lets through."""
        return [uid for uid in uids if self._passes(uid)]

    def _passes(self, uid):
        names = ["xy"[row] for row in np.flatnonzero(with_room(self.cache, self.cache.pending[uid]))]
        call = json.dumps({"Pod": self.pods[uid], "NodeNames": names}).encode()
        return names and json.loads(self.extender.filter(call))["NodeNames"]


@pytest.mark.parametrize(
    "options",
    [{}, {"gpus": 4, "cpu": "40"}, {"age": 900, "spec": {"activeDeadlineSeconds": 7200}}],
    ids=["GPUs for one", "CPUs for one", "with deadlines of their own"],
)
def test_of_two_gangs_with_room_for_one_that_one_starts_whole(options):
    live = Turns(*gang("a", **options), *gang("b", **options))
    assert live.placed("a0", "b0", "a1", "b1") == ["a0", "a1"]


def test_a_pending_pod_of_lower_priority_does_not_split_them():
    live = Turns(*gang("a", spec=HIGH), *gang("b", spec=HIGH), pod("low", duration="1h", meta={"uid": "low"}))
    assert live.placed("a0", "b0", "a1", "b1", "low") == ["a0", "a1"]


def test_a_gang_past_its_max_wait_is_let_go_only_if_it_can_never_fit():
    def first_member_passes(size):
        live = Turns(*gang("a", size, age=60, max_wait="1s"))
        live.extender.board.plans = {}
        return bool(live.placed("a0"))

    assert [first_member_passes(size) for size in (2, 3)] == [False, True]


def test_one_that_can_never_fit_does_not_keep_a_lower_priority_from_the_gpus():
    live = Turns(*gang("a", 3, spec=HIGH))
    assert live.placed("a0") == []
    assert live.filter("low", ["x", "y"])


def test_a_plan_that_was_made_before_one_gang_began_starts_no_other():
    live = Turns(*gang("b", duration="2h"))
    other = Turns(*gang("a"), *gang("b", duration="2h"))
    stale = plan(take_snapshot(other.cache, NOW), NOW)
    other.extender.board.plans = live.extender.board.plans
    assert other.placed("b0") == ["b0"]
    other.extender.board.plans = stale
    assert other.placed("a0", "b1", "a1") == ["b1"]
