"""When each pod starts and finishes, and why GPUs are idle."""

import pytest

from firstdone.forecast.forecast import Forecast
from firstdone.forecast.rows import timetable_of
from firstdone.scheduler import play
from firstdone.scheduler.settings import Mode
from firstdone.scheduler.snapshot import Start
from tests import claims
from tests.builders import GPU, NOW, job, mounting, node, owned_by, pod, running, snapshot_of, timestamp
from tests.forecast.clusters import busy_cluster, forecast_of, rows
from tests.scheduler.asking import BUSY, FAST, SLOW, owner

WIDE = {"node_gpus": (2, 4), "pod_gpus": (1, 1, 2, 4), "cpus": (4, 4, 40)}


def outline(row):
    return row.state, row.node, *(time and round(time) for time in (row.start, row.finish))


def idle(*cluster, **settings):
    return {each.node: (each.gpus, each.cause) for each in forecast_of(*cluster, **settings).idle}


def made(seconds_ago):
    return {"creationTimestamp": timestamp(NOW - seconds_ago)}


def test_a_held_pod_has_the_node_that_it_waits_for_and_the_idle_gpu_names_it():
    found = forecast_of(*BUSY, pod(tokens="20k"))
    assert outline(found.bound[0]) == ("running", "fast", -40, 20)
    assert outline(found.pending[0]) == ("held", "fast", 20, 120)
    assert "slow is free, but would take 33 min" in found.pending[0].reason
    (free,) = found.idle
    assert (free.node, free.cause, free.reason.split()[0]) == ("slow", "hold", "job")


def test_a_pod_with_a_free_gpu_is_starting_and_one_behind_it_is_queued():
    cluster = FAST, pod("long", tokens="20k"), pod("short", tokens="2k")
    found = rows(*cluster)
    assert outline(found["short"]) == ("starting", "fast", 0, 10)
    assert outline(found["long"]) == ("queued", "fast", 10, 110)
    assert idle(*cluster) == {}


@pytest.mark.parametrize("mode", [Mode.SCORE, Mode.SHADOW])
def test_in_the_other_modes_nothing_is_held_or_reordered(mode):
    pods = pod("first", tokens="20k", meta=made(9)), pod("second", tokens="2k", meta=made(5))
    found = rows(*BUSY, *pods, mode=mode)
    assert outline(found["first"]) == ("starting", "slow", 0, 2000)
    assert outline(found["second"]) == ("queued", "fast", 20, 30)
    assert ("Kubernetes may choose" in found["first"].reason) == (mode is Mode.SHADOW)


def test_times_reach_the_whole_queue():
    found = forecast_of(FAST, owner(), *(pod(f"job-{n}", tokens="20k") for n in range(400)))
    assert [each.start for each in found.pending] == pytest.approx([20 + 100 * n for n in range(400)])


def test_a_crowd_of_newer_unplanned_pods_does_not_go_before_a_planned_one():
    gang = {"annotations": {"scheduling.k8s.io/group-name": "gang", "firstdone.dev/tokens": "2k"}}
    crowd = [pod(f"member-{n}", meta=made(5) | gang) for n in range(80)]
    found = rows(FAST, owner(), pod(tokens="20k", meta=made(9)), *crowd)
    assert outline(found["job"]) == ("queued", "fast", 20, 120)


def test_a_long_pod_that_reaches_its_max_wait_goes_ahead_as_it_would():
    short = [pod(f"short-{n}", tokens="20k") for n in range(6)]
    cluster = FAST, owner(), pod("long", tokens="60k", max_wait="250s"), *short
    assert rows(*cluster)["long"].finish == pytest.approx(620)


@pytest.mark.parametrize("close_plans", [128, 0], ids=["planned closely", "each plan followed"])
@pytest.mark.parametrize("seed", range(3))
def test_no_node_is_given_more_gpus_or_cpus_than_it_has(monkeypatch, seed, close_plans):
    for name, value in {"CLOSE_PLANS": close_plans, "LEAST_CLOSE_PLANS": 0, "FAR_PLANS": 4}.items():
        monkeypatch.setattr(play, name, value)
    cluster = busy_cluster(seed, pods=30, **WIDE)
    offers = {
        each["metadata"]["name"]: each["status"]["allocatable"]
        for each in cluster[:-30]
        if "capacity" in each["status"]
    }
    found = list(rows(*cluster).values())
    for row in found:
        beside = [each for each in found if each.node == row.node and each.start <= row.start < each.finish]
        for resource in ("nvidia.com/gpu", "cpu"):
            assert sum(each.pod.requests.get(resource, 0) for each in beside) <= int(
                offers[row.node][resource]
            )


class TestPodsOfUnknownLength:
    def test_a_pod_behind_one_says_so_and_has_no_times(self):
        found = rows(FAST, running("mystery", "fast"), pod(tokens="20k"))
        assert outline(found["mystery"]) == ("running", "fast", 0, None)
        assert outline(found["job"]) == ("queued", None, None, None)
        assert "behind mystery on fast, which is of unknown length" in found["job"].reason

    def test_one_that_is_pending_has_a_start_and_those_behind_it_have_none(self):
        other = pod("other", meta=made(9), spec={"schedulerName": "default-scheduler"})
        found = rows(FAST, owner(), other, pod(tokens="20k"))
        assert outline(found["other"]) == ("unplanned", "fast", 20, None)
        assert "default-scheduler" in found["other"].reason
        assert found["job"].start is None and "behind other" in found["job"].reason

    def test_one_that_came_later_is_not_in_the_way(self):
        found = rows(FAST, pod(tokens="20k", meta=made(9)), pod("mystery"))
        assert outline(found["job"]) == ("starting", "fast", 0, 100)
        assert outline(found["mystery"]) == ("unplanned", "fast", 100, None)

    def test_a_pod_with_another_node_to_wait_for_has_times_that_may_come_sooner(self):
        row = rows(*BUSY, running("mystery", "slow"), pod(tokens="20k"))["job"]
        assert outline(row) == ("queued", "fast", 20, 120)
        assert "mystery, of unknown length, may leave slow sooner" in row.reason

    def test_a_deadline_bounds_it(self):
        limited = pod("limited", meta=owned_by("Job", "j"))
        first = running("first", "fast", spec={"activeDeadlineSeconds": 50})
        found = rows(FAST, first, job("j", activeDeadlineSeconds=300), limited, pod("next", tokens="20k"))
        assert [round(each.finish) for each in found.values()] == [50, 300, 400]
        assert "deadline" in found["first"].reason and "deadline" in found["limited"].reason

    def test_pods_that_are_shut_out_do_not_keep_those_behind_from_their_times(self):
        pinned = [pod(f"pinned-{n}", tokens="1k", spec={"nodeSelector": {"pool": "a"}}) for n in range(70)]
        cluster = (
            node("a", labels={"pool": "a"}, decode_speed="200"),
            FAST,
            owner(),
            pod("first", spec=pinned[0]["spec"]),
        )
        found = rows(*cluster, *pinned, pod(tokens="20k"))
        assert outline(found["job"]) == ("queued", "fast", 20, 120) and found["pinned-3"].start is None


@pytest.mark.parametrize(
    ("options", "state", "reason"),
    [
        ({"gpus": 2}, "stuck", "1 node: it offers less nvidia.com/gpu"),
        ({"model_size": "40G"}, "stuck", "exceed 93% of 24 GiB"),
        ({"spec": {"nodeSelector": {"pool": "b"}}}, "stuck", "nodeSelector wants pool=b"),
        ({"spec": {"schedulingGates": [{"name": "quota"}]}}, "unplanned", "gated"),
        ({"spec": mounting("data")}, "unplanned", "its claim data is not known"),
    ],
)
def test_a_pod_that_cannot_be_bound_says_why_and_leaves_the_gpu_unwanted(options, state, reason):
    cluster = node("only", gpu_memory="24Gi", decode_speed="10"), pod(tokens="1k", **options)
    row = rows(*cluster)["job"]
    assert outline(row) == (state, None, None, None) and reason in row.reason
    assert idle(*cluster) == {"only": (1, "unsuited")}


def test_a_pod_of_lower_priority_that_waits_for_other_nodes_does_not_drop_a_hold():
    reserved = node("reserved", spec={"taints": [{"key": "team", "effect": "NoSchedule"}]})
    confined = {
        "nodeSelector": {"kubernetes.io/hostname": "reserved"},
        "tolerations": [{"key": "team", "operator": "Exists"}],
    }
    high = {"spec": {"priority": 10}}
    cluster = FAST, SLOW, reserved, owner(since=NOW - 20, **high), running("there", "reserved", **high)
    found = rows(*cluster, pod(tokens="20k", **high), pod("low", tokens="1k", spec=confined))
    assert outline(found["job"]) == ("held", "fast", 40, 140)


def test_a_pod_that_is_going_nowhere_says_why_and_so_does_one_behind_it():
    broken = owner()
    broken["status"]["containerStatuses"] = [
        {"name": "main", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    ]
    found = rows(FAST, broken, pod(tokens="1k"))
    assert (found["owner"].finish, found["owner"].reason) == (None, "going nowhere: it cannot pull its image")
    assert found["job"].start is None and found["job"].reason.endswith(found["owner"].reason)


def test_another_schedulers_pod_is_not_stuck_for_a_resource_that_only_it_knows():
    sliced = {"resources": {"limits": {"nvidia.com/gpu": "1", "nvidia.com/gpumem": "3000"}}}
    found = rows(FAST, pod(container=sliced), pod("theirs", container=sliced, spec={"schedulerName": "hami"}))
    assert (found["job"].state, found["theirs"].state) == ("stuck", "unplanned")


class TestRanges:
    def test_a_start_is_as_unsure_as_the_end_before_it(self):
        found = rows(FAST, owner(tokens=None, duration="10h"), pod(duration="1m"))
        assert found["job"].start_range == pytest.approx(found["owner"].finish_range, rel=0.001)
        assert found["owner"].finish_range[0] < found["owner"].finish < found["owner"].finish_range[1]

    @staticmethod
    def waiting(prepare):
        cache = snapshot_of(FAST, owner(tokens=None, duration="1h"), pod(duration="5h"))
        prepare(cache)
        return timetable_of(Forecast(cache, NOW)).pending[0]

    def test_a_stream_of_short_jobs_puts_off_only_the_latest_start(self):
        def stream(cache):
            for at in range(int(NOW) - 36_000, int(NOW), 1200):
                cache.starts.add(Start(at, 0, at, 600.0, "other", GPU, 1, None))

        quiet, busy = self.waiting(lambda cache: None), self.waiting(stream)
        assert (busy.start, busy.start_range[0]) == (quiet.start, quiet.start_range[0])
        assert quiet.start_range[1] < 1.2 * quiet.start and busy.start_range[1] > 2 * busy.start

    def test_a_team_whose_durations_have_been_far_out_gets_wider_ones(self):
        def sloppy(cache):
            cache.usage.lengths.declared["default"] = ((100.0, 200.0), (100.0, 50.0)) * 2

        exact, wide = self.waiting(lambda cache: None), self.waiting(sloppy)
        assert wide.finish == exact.finish and wide.finish_range[1] > 1.5 * exact.finish_range[1]


def test_a_late_pod_and_one_on_a_dead_node_say_so():
    dead = node(
        "dead", gpus=2, decode_speed="10", status={"conditions": [{"type": "Ready", "status": "Unknown"}]}
    )
    cluster = FAST, dead, owner(since=NOW - 100), running("lost", "dead", tokens="1k")
    found = rows(*cluster)
    assert found["owner"].finish > 40 and found["owner"].reason == "past its estimate of 60 s"
    assert found["lost"].finish is None and idle(*cluster) == {"dead": (1, "not-ready")}


def test_each_cause_of_idleness_is_told_from_the_rest():
    pair, narrow = node("pair", gpus=2, decode_speed="200"), running("narrow", "pair", tokens="4k")
    assert idle(pair, narrow) == {"pair": (1, "no-demand")}
    other = node("other", gpus=2, decode_speed="200"), running("long", "other", tokens="400k")
    wide = pod(gpus=2, tokens="20k")
    assert idle(pair, narrow, *other, wide) == {"pair": (1, "gathering"), "other": (1, "fragmented")}
    hungry = running("hungry", "pair", tokens="4k", cpu="60"), pod(tokens="20k", cpu="8")
    assert idle(pair, *hungry) == {"pair": (1, "resources")}
    assert outline(rows(pair, *hungry)["job"]) == ("queued", "pair", 20, 120)


@pytest.mark.parametrize("waiting", [(), (pod(tokens="1k"),)], ids=["with no demand", "with a pod waiting"])
def test_a_cordoned_nodes_gpus_are_idle_for_that_reason(waiting):
    assert idle(node("drained", spec={"unschedulable": True}), *waiting) == {"drained": (1, "cordoned")}


def test_each_gpu_resource_has_its_own_queue():
    amd = node("amd", resource="amd.com/gpu", decode_speed="100")
    pods = pod("red", resource="amd.com/gpu", tokens="1k"), pod("green", tokens="20k")
    found = rows(amd, FAST, SLOW, owner(), *pods)
    assert [outline(found[name]) for name in ("red", "green")] == [
        ("starting", "amd", 0, 10),
        ("held", "fast", 20, 120),
    ]


def test_gpus_that_claims_hold_come_back_with_their_pods():
    cluster = (
        *claims.dra_node("fast", claims.H100, decode_speed="200"),
        *claims.dra_node("spare", claims.T4, decode_speed="10"),
        claims.device_class(),
        claims.claim_template(),
        claims.resource_claim("owners", on="fast"),
        owner(**claims.claiming("owners")),
        pod(tokens="20k", **claims.claiming()),
    )
    assert [outline(each) for each in rows(*cluster).values()] == [
        ("running", "fast", -40, 20),
        ("held", "fast", 20, 120),
    ]
    assert idle(*cluster) == {"spare": (1, "hold")}
    sharer = rows(*cluster, pod("sharer", tokens="1k", **claims.claiming("owners")))["sharer"]
    assert (sharer.state, sharer.node, sharer.reason) == (
        "unplanned",
        "fast",
        "its claim already has its GPUs",
    )
