"""When a GPU really comes back, and who else will want it."""

import pytest

from tests.builders import NOW, job, node, owned_by, pod, running, snapshot_of, timestamp
from tests.scheduler.asking import BUSY, FAST, SLOW, explained, outcome, owner, parsed, waits

ON_FAST = {"nodeSelector": {"kubernetes.io/hostname": "fast"}}

THEIRS = {"schedulerName": "default-scheduler"}


def deleted_in(seconds):
    return {"deletionTimestamp": timestamp(NOW + seconds)}


def test_a_pod_that_restarts_never_gives_its_gpu_back():
    bare = owner()
    del bare["spec"]["restartPolicy"]
    for each in (bare, owner(spec={"restartPolicy": "Always"}), owner(container={"restartPolicy": "Always"})):
        assert waits(FAST, SLOW, each) == {"slow": 0}
    assert waits(FAST, owner(spec={"restartPolicy": "OnFailure"})) == {"fast": 20}


def test_it_is_not_planned_either_and_is_warned_only_if_that_looks_like_a_mistake():
    always = {"restartPolicy": "Always"}
    assert outcome(*BUSY, spec=always) == (["slow"], "restart-policy")
    assert outcome(*BUSY, spec=always, meta={"ownerReferences": [{"kind": "ReplicaSet"}]})[1] == "server"
    assert outcome(*BUSY, spec=always, tokens=None, model="m")[1] == "server"


@pytest.mark.parametrize(
    ("options", "wait"),
    [
        ({"tokens": None, "spec": {"restartPolicy": "Always"}, "meta": deleted_in(30)}, 30),
        ({"tokens": "1M", "meta": deleted_in(30)}, 30),
        ({"meta": deleted_in(300)}, 20),
        ({"meta": deleted_in(-10)}, 11),
    ],
    ids=["a server", "a long job", "a job that ends sooner", "a little late"],
)
def test_any_pod_that_is_being_deleted_gives_it_back_when_its_grace_ends(options, wait):
    assert waits(FAST, owner(**options)) == {"fast": wait}


@pytest.mark.parametrize(
    ("options", "wait"),
    [
        ({"tokens": None, "spec": {"activeDeadlineSeconds": 100}}, 60),
        ({"tokens": None, "meta": owned_by("Job", "limited")}, 250),
        ({"tokens": "10M", "spec": {"activeDeadlineSeconds": 100}}, 60),
        ({"spec": {"activeDeadlineSeconds": 1000}}, 20),
    ],
    ids=["its own", "its Job's", "before its estimate", "after its estimate"],
)
def test_a_running_pod_gives_it_back_by_its_deadline(options, wait):
    limited = job("limited", activeDeadlineSeconds=300, status={"startTime": timestamp(NOW - 50)})
    cluster = FAST, SLOW, limited, owner(**options)
    assert (waits(*cluster)["fast"], outcome(*cluster)) == (wait, ("held", None))


def test_a_dead_node_is_not_waited_for_and_is_taken_only_when_no_other_is_free():
    dead = node("fast", decode_speed=200, status={"conditions": [{"type": "Ready", "status": "Unknown"}]})
    tolerant = {"tolerations": [{"operator": "Exists"}]}
    assert (
        outcome(dead, SLOW, owner(), spec=tolerant) == outcome(dead, SLOW, spec=tolerant) == (["slow"], None)
    )
    assert outcome(dead, spec=tolerant) == (["fast"], None)
    nearly_free = node("live", decode_speed=200), running("other", "live", tokens="4k")
    assert explained(dead, *nearly_free, spec=tolerant).verdict.endswith("it might not start on fast.")


def skewed(lead, *, scheduled):
    """It was bound 1,000 s ago, and should have taken 60."""
    late = owner(since=NOW - 1000 + lead, meta={"creationTimestamp": timestamp(NOW - 1000)})
    state = {"running": {"startedAt": timestamp(NOW - 1000 + lead)}}
    late["status"]["containerStatuses"] = [{"name": "main", "state": state}]
    if scheduled:
        condition = {"type": "PodScheduled", "status": "True", "lastTransitionTime": timestamp(NOW - 1000)}
        late["status"]["conditions"].append(condition)
    return late


@pytest.mark.parametrize(("lead", "scheduled"), [(0, True), (990, True), (7200, True), (7200, False)])
def test_a_kubelets_fast_clock_does_not_hide_an_overrun(lead, scheduled):
    assert waits(FAST, skewed(lead, scheduled=scheduled)) == {"fast": 944}


def test_nor_does_a_change_to_the_pod_once_its_start_time_has_come():
    late = skewed(1100, scheduled=False)
    cache = snapshot_of(FAST, late)
    late["status"]["conditions"] = []
    cache.put_pod(parsed(late), NOW + 200)
    assert cache.usage.capacity("nvidia.com/gpu", NOW + 200).busy_for.round().tolist() == [1144]


class TestPodsThatAreNotPlanned:
    @pytest.mark.parametrize("scheduler", ["firstdone", "default-scheduler"])
    def test_nobody_waits_for_a_gpu_that_one_will_take_for_good(self, scheduler):
        assert outcome(*BUSY, pod("next", spec=ON_FAST | {"schedulerName": scheduler})) == (["slow"], None)

    def test_one_that_ends_is_waited_behind(self):
        member = pod("member", tokens="40k", spec=ON_FAST, meta={"labels": {"ray.io/cluster": "c"}})
        assert waits(*BUSY, member)["fast"] == 220

    @pytest.mark.parametrize(
        "options",
        [
            {"spec": ON_FAST | {"schedulingGates": [{"name": "example.com/quota"}]}},
            {"spec": ON_FAST, "meta": deleted_in(30)},
            {"spec": ON_FAST, "cpu": "1000"},
            {"spec": ON_FAST, "gpus": 2},
            {"spec": ON_FAST | {"priority": -1}},
        ],
        ids=["gated", "being deleted", "too much CPU", "too wide", "of lower priority"],
    )
    def test_one_that_will_not_get_there_first_counts_for_nothing(self, options):
        assert waits(*BUSY, pod("other", **options))["fast"] == 20

    def test_no_gpu_is_kept_for_one(self):
        assert outcome(FAST, pod("other", spec=THEIRS)) == (["fast"], None)
        pair = node("fast", gpus=2, decode_speed=200)
        assert outcome(pair, owner(), pod("wide", gpus=2, spec=THEIRS)) == (["fast"], None)

    def test_a_wide_one_does_not_get_a_gpu_that_a_narrower_pod_can_take_first(self):
        pair, wide = node("fast", gpus=2, decode_speed=200), pod("wide", gpus=2, spec=THEIRS)
        staggered = pair, SLOW, owner(), running("long", "fast", tokens="2M"), wide
        assert outcome(*staggered) == outcome(*staggered, pod("job", tokens="20k")) == ("held", None)
        assert outcome(pair, SLOW, owner(gpus=2), wide) == (["slow"], None)

    def test_the_fastest_free_node_is_not_left_to_one(self):
        assert outcome(FAST, SLOW, pod("other", spec=THEIRS), pod("job", tokens="20k")) == (["fast"], None)

    def test_however_many_there_are_the_others_are_still_planned(self):
        elsewhere = {"nodeSelector": {"kubernetes.io/hostname": "slow"}}
        crowd = [pod(f"other-{number}", spec=elsewhere) for number in range(200)]
        ahead = [pod(f"ahead-{number}", tokens="2k") for number in range(10)]
        assert waits(*BUSY, running("server", "slow"), *crowd, *ahead) == {"fast": 120}
