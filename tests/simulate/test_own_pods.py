"""`firstdone simulate` on a cluster's own pods, with what was learned there, and on a changed fleet."""

import json

import numpy as np
import pytest
import yaml

from firstdone.cluster import config_map
from firstdone.formats.speeds import table_text
from firstdone.simulate.strategies import Strategy
from tests.builders import bound, mounting, node, owned_by, pod, timestamp
from tests.claims import H100, claim_template, claiming, device_class, dra_node
from tests.estimate.learned.finishing import WORK, School, declared
from tests.simulate.finished import DAWN, FAST, SLOW, firstdone, listed, ran
from tests.simulate.report.stored import history_of

NOT_INSTALLED = {"schedulerName": "default-scheduler"}


@pytest.fixture
def simulate(tmp_path):
    def simulate(fleet, pods, *flags, policy="plan", status=0):
        files = listed(tmp_path / "fleet.json", *fleet), listed(tmp_path / "pods.json", *pods)
        chosen = [f"--policy={policy}"] if policy else []
        result = firstdone(
            "simulate", "--fleet", files[0], "--jobs", files[1], *chosen, "-ojson", *flags, status=status
        )
        return result.stderr if status else json.loads(result.stdout) | {"warnings": result.stderr}

    return simulate


def runs(reply):
    return {job["name"]: (job["node"], job["start_s"], job["finish_s"]) for job in reply["jobs"]}


def long_then_short(**options):
    """On one GPU, `long` comes just before `short` while `first` runs."""
    times = {"first": (0, 0, 100), "long": (1, 100, 1100), "short": (2, 1100, 1110)}
    is_timed = options.pop("timed", True)
    return [
        ran(name, "fast", *each, tokens=100 * (each[2] - each[1]) if is_timed else None, **options)
        for name, each in times.items()
    ]


def test_pods_with_no_annotations_keep_their_real_arrivals_and_run_times(simulate):
    reply = simulate([FAST], long_then_short(timed=False, spec=NOT_INSTALLED))
    assert runs(reply) == {
        "first": ("fast", 0, 100),
        "long": ("fast", 100, 1100),
        "short": ("fast", 1100, 1110),
    }
    assert [job["arrival_s"] for job in reply["jobs"]] == [0, 1, 2]
    assert (reply["unplanned"], reply["warnings"]) == ({"no-annotations": 3}, "")


def test_pods_that_say_how_long_they_are_get_planned_before_firstdone_is_installed(simulate):
    assert runs(simulate([FAST], long_then_short(spec=NOT_INSTALLED)))["short"] == ("fast", 100, 110)


def test_assuming_durations_shows_what_annotating_would_gain(simulate):
    reply = simulate([FAST], long_then_short(timed=False), "--assume-durations")
    assert (runs(reply)["short"], reply["unplanned"]) == (("fast", 100, 110), {})


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"spec": {"restartPolicy": "Always"}}, "restart-policy"),
        ({"meta": {"labels": {"scheduling.x-k8s.io/pod-group": "trainers"}}}, "gang"),
        ({"container": {"ports": [{"hostPort": 80}]}}, "host-port"),
        ({"max_wait": "0s"}, "max-wait"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_gain_is_promised_to_pods_that_would_not_be_planned(simulate, options, reason):
    reply = simulate([FAST], long_then_short(**options))
    assert (runs(reply)["short"], reply["unplanned"]) == (("fast", 1100, 1110), {reason: 3})


def test_beside_pods_of_firstdones_those_of_another_scheduler_are_left_alone(simulate):
    ours = ran("ours", "fast", 5000, 5000, 5010, tokens=1000)
    reply = simulate([FAST], [*long_then_short(spec=NOT_INSTALLED), ours])
    assert (runs(reply)["short"][1], reply["unplanned"]) == (1100, {"other-scheduler": 3})


def test_pods_that_the_extender_leaves_alone_fare_as_under_kubernetes_in_every_mode(simulate):
    pods = [ran(f"job-{n}", "slow", 40 * n, 40 * n, 40 * n + 10 + n * 37 % 200) for n in range(40)]
    for each in pods:
        each["spec"] |= NOT_INSTALLED
    pods.append(ran("ours", "fast", 9000, 9000, 9010, spec={"nodeSelector": {"pool": "fast"}}))
    results = {each["policy"]: each["jobs"] for each in simulate([FAST, SLOW], pods, policy=None)["policies"]}
    assert results["any-free"] == results["score"] == results["plan"]


def test_an_unplanned_pod_does_not_pass_a_planned_one_that_came_first(simulate):
    pods = [*long_then_short()[:2], ran("bare", "fast", 2, 1100, 1110)]
    assert [start for _, start, _ in runs(simulate([FAST], pods)).values()] == [0, 100, 1100]


def test_a_job_that_repeats_is_planned_from_its_third_run(simulate):
    same = {"container": {"args": ["nightly"]}}
    pods = [ran(f"run-{n}", "fast", 1000 * n, 1000 * n, 1000 * n + 100, **same) for n in range(5)]
    assert simulate([FAST], pods)["unplanned"] == {"no-annotations": 2}


def test_a_run_time_scales_with_the_gpu_but_for_its_pull_and_a_failure_does_not(simulate):
    pods = [
        ran("done", "slow", 0, 0, 420, pull=20, tokens=5000),
        ran("failed", "slow", 1000, 1000, 1040, phase="Failed", tokens=5000),
    ]
    assert runs(simulate([FAST, SLOW], pods)) == {"done": ("fast", 0, 120), "failed": ("fast", 1000, 1040)}


def test_a_pod_of_a_node_that_is_gone_is_timed_from_the_median_node_aloud(simulate):
    reply = simulate([FAST], [ran("a", "scaled-down", 0, 0, 50)])
    assert runs(reply) == {"a": ("fast", 0, 50)} and "such as 'scaled-down'" in reply["warnings"]


def test_the_history_is_replayed_like_the_pods_that_it_holds(simulate):
    pods = long_then_short()
    assert simulate([FAST], [history_of(FAST, *pods)]) == simulate([FAST], pods)


def test_a_nodes_clock_does_not_change_a_run_time(simulate):
    behind = ran("behind", "fast", 100, 40, 90)
    assert runs(simulate([FAST], [behind])) == {"behind": ("fast", 0, 50)}


@pytest.mark.parametrize("policy", Strategy)
def test_a_pod_keeps_to_its_selector_its_tolerations_and_its_volume(simulate, policy):
    tainted = node("fastest", decode_speed=400, spec={"taints": [{"key": "team", "effect": "NoSchedule"}]})
    pods = [
        ran("selects", "slow", 0, 0, 40, tokens=1000, spec={"nodeSelector": {"pool": "slow"}}),
        ran("mounts", "slow", 100, 100, 140, tokens=1000, spec=mounting("disk")),
        ran("intolerant", "slow", 200, 200, 240, tokens=1000),
    ]
    found = runs(simulate([FAST, SLOW, tainted, *bound("disk", on="slow")], pods, policy=policy))
    assert (found["selects"][0], found["mounts"][0]) == ("slow", "slow")
    assert found["intolerant"][0] != "fastest"


def test_a_gain_that_rests_on_volumes_that_are_not_known_comes_with_a_warning(simulate):
    pods = [ran("mounts", "slow", 0, 0, 40, tokens=1000, spec=mounting("disk"))]
    assert "the volumes of 1 pod are not known" in simulate([FAST, SLOW], pods)["warnings"]
    assert simulate([FAST, SLOW, *bound("disk")], pods)["warnings"] == ""


def test_a_server_keeps_its_gpu_and_pods_with_no_run_time_are_left_out_aloud(simulate):
    server = ran("server", "fast", 0, 0, None, meta=owned_by("ReplicaSet", "chat"))
    untimed = pod("untimed", on="slow", status={"phase": "Failed"})
    pods = [server, pod("pending"), pod("cpu", gpus=0), untimed, ran("job", "slow", 10, 10, 50, tokens=1000)]
    reply = simulate([FAST, SLOW], pods)
    assert runs(reply) == {"job": ("slow", 0, 40)}
    for words in ("1 pod still run", "1 pending pod", "1 finished pod"):
        assert words in reply["warnings"]


def test_a_server_does_not_take_the_last_gpu_of_a_job_that_came_before_it(simulate):
    jobs = [
        ran(name, on, 0, 0, 40, tokens=1000) for name, on in (("a", "slow"), ("b", "fast"), ("c", "fast"))
    ]
    reply = simulate([FAST, SLOW], [*jobs, ran("server", "fast", 45, 45, None)], "--remove-node=slow")
    assert max(finish for _, _, finish in runs(reply).values()) == 90


@pytest.mark.parametrize("seed", range(6))
def test_whatever_the_mix_of_pods_every_job_runs_or_is_named(simulate, seed):
    random, pods = np.random.default_rng(seed), []
    for n in range(30):
        arrives, waits, lasts = random.integers(0, 300, 3).tolist()
        options = {
            "gpus": int(random.choice([1, 1, 2])),
            "tokens": random.choice([None, 2000]),
            "spec": {"priority": int(random.integers(2))},
        }
        ends = None if n < 3 else arrives + waits + lasts
        pods.append(
            ran(f"pod-{n}", str(random.choice(["a", "b"])), arrives, arrives + waits, ends, **options)
        )
    reply = simulate(
        [node("a", gpus=4, decode_speed=50), node("b", gpus=2, decode_speed=20)], pods, policy=None
    )
    for each in reply["policies"]:
        assert len(each["jobs"]) + len(reply["unplaced"]) == 27
        assert all(job["arrival_s"] <= job["start_s"] <= job["finish_s"] for job in each["jobs"])


def test_pods_of_unlike_gpu_resources_do_not_compete(simulate):
    amd = {"resource": "amd.com/gpu"}
    pods = [
        ran("a", "fast", 0, 0, 50),
        ran("b", "radeon", 0, 0, 50, **amd),
        ran("c", "radeon", 1, 50, 60, **amd),
    ]
    found = runs(simulate([FAST, node("radeon", **amd)], pods))
    assert found == {"a": ("fast", 0, 50), "b": ("radeon", 0, 50), "c": ("radeon", 50, 60)}


def test_yaml_on_standard_input_with_its_nodes_needs_no_fleet():
    pods = [ran("job", "fast", 0, 0, 50), ran("job", "fast", 60, 60, 70, meta={"namespace": "b", "uid": "b"})]
    text = yaml.safe_dump({"apiVersion": "v1", "items": [FAST, *pods], "kind": "List"})
    reply = json.loads(firstdone("simulate", "--jobs=-", "--policy=plan", "-ojson", stdin=text).stdout)
    assert list(runs(reply)) == ["default/job", "b/job"]


def test_a_file_with_no_finished_gpu_pod_is_refused(simulate):
    assert "holds no pod that had a GPU and has finished" in simulate([FAST], [pod("pending")], status=2)


def test_learned_speeds_are_used(tmp_path):
    school = School(*(fleet := [declared("boaster", 200), declared("honest", 125)]))
    for _ in range(3):
        school.finish("boaster", 110, namespace="team")
    speeds = config_map.SPEEDS.document(table_text(school.table))
    (jobs := tmp_path / "jobs.csv").write_text(
        f"namespace,arrival_s,{','.join(WORK)}\n"
        + "".join(f"{each},{','.join(map(str, WORK.values()))}\n" for each in ("team,0", "other,500"))
    )
    fleet = listed(tmp_path / "fleet.json", *fleet, speeds)
    reply = json.loads(
        firstdone("simulate", "--fleet", fleet, "--jobs", jobs, "--policy=plan", "-ojson").stdout
    )
    assert [job["node"] for job in reply["jobs"]] == ["honest", "boaster"]


def test_a_copy_of_a_node_shortens_the_queue(simulate):
    pods = [ran("a", "fast", 0, 0, 100), ran("b", "fast", 0, 100, 200)]
    reply = simulate([FAST], pods, "--add-node=fast")
    assert (reply["added"], reply["before"]["mean_s"], reply["mean_s"]) == (["fast-2"], 150, 100)


@pytest.mark.parametrize("wish", ["2xH100", "2 × h100", "H100:2", "H100 x2", "h100x2"])
def test_a_card_that_is_bought_runs_at_the_catalogues_speed_in_a_machine_like_the_others(simulate, wish):
    shared = {"labels": {"pool": "gpu", "nvidia.com/gpu.product": "Tesla-T4"}, "cold_load_speed": "1GB/s"}
    options = {"model_size": "10GB", "tokens": 20_000, "spec": {"nodeSelector": {"pool": "gpu"}}}
    pods = [ran(name, "t4", 0, 1000 * n, 1000 * n + 1000, **options) for n, name in enumerate("ab")]
    reply = simulate([node("t4", **shared)], pods, "--add-node", wish)
    assert reply["warnings"] == ""
    for on, start, finish in runs(reply).values():
        assert (on, start) == ("new-h100", 0) and 50 < finish < 300


def test_pods_that_claim_their_gpus_are_replayed_and_a_copy_of_their_node_has_its_devices(simulate):
    fleet = [device_class(), claim_template(), *dra_node("dra", H100), FAST]
    pods = [ran(name, "dra", 0, 100 * n, 100 * n + 100, **claiming()) for n, name in enumerate("ab")]
    # Kubernetes deletes the claim that it made for a pod when the pod ends.
    pods[0]["status"]["resourceClaimStatuses"] = [{"name": "gpu", "resourceClaimName": "a-gpu-x7k2p"}]
    assert runs(simulate(fleet, pods)) == {"a": ("dra", 0, 100), "b": ("dra", 100, 200)}
    assert simulate(fleet, pods, "--add-node=dra")["mean_s"] == 100
    assert "no job can use new-h100" in simulate(fleet, pods, "--add-node=H100")["warnings"]


def test_nodes_are_added_from_a_file(simulate, tmp_path):
    reply = simulate(
        [SLOW], [ran("a", "slow", 0, 0, 400, tokens=9000)], "--add-node", listed(tmp_path / "new.json", FAST)
    )
    assert runs(reply) == {"a": ("fast", 0, 100)}


def test_a_node_that_is_removed_still_says_how_fast_its_pods_were(simulate):
    pods = [ran("a", "fast", 0, 0, 100), ran("big", "fast", 500, 500, 600, model_size="40Gi")]
    reply = simulate([FAST, SLOW], pods, "--remove-node=fast")
    assert (runs(reply), [job["name"] for job in reply["unplaced"]]) == ({"a": ("slow", 0, 400)}, ["big"])


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--add-node=H999", "no file, no node of the fleet and no card"),
        ("--add-node=0xH100", "no file, no node of the fleet and no card"),
        ("--remove-node=fsat", "no node of the fleet; it has fast"),
        ("--remove-node=fast", "no node that is ready and not cordoned offers"),
    ],
)
def test_a_change_that_cannot_be_made_is_refused(simulate, flag, message):
    assert message in simulate([FAST], long_then_short(), flag, status=2)


def test_the_table_shows_the_change_and_who_is_not_planned(tmp_path):
    both = listed(tmp_path / "all.json", FAST, ran("a", "fast", 0, 0, 100), ran("b", "fast", 0, 100, 200))
    text = " ".join(firstdone("simulate", "--jobs", both, "--add-node=fast").stdout.split())
    assert "plan 150.0 s 100.0 s -33%" in text
    assert "2 of the 2 jobs could not be ordered by their length (2 no-annotations)" in text


def test_an_accounting_export_with_iso_times_is_replayed(tmp_path):
    rows = [("a", 0, 5, 405), ("b", 60, 405, 445)]
    (jobs := tmp_path / "jobs.csv").write_text(
        "Name|Submit|Start|End|Node\n"
        + "".join(
            "|".join([name, *(timestamp(DAWN + at) for at in times), "slow\n"]) for name, *times in rows
        )
    )
    fleet = listed(tmp_path / "fleet.json", FAST, SLOW)
    result = firstdone("simulate", "--fleet", fleet, "--jobs", jobs, "--policy=fastest-free", "-ojson")
    assert runs(json.loads(result.stdout)) == {"a": ("fast", 0, 100), "b": ("slow", 60, 100)}
