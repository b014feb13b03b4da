"""`firstdone report`, on files of pods whose right figures can be worked out by hand."""

import json
import time

import pytest
from msgspec.structs import replace

from firstdone.cluster.config_map import HISTORY, SETTINGS, SPEEDS
from firstdone.cluster.stored_settings import settings_text
from firstdone.formats.history import FirstForecast, PodHistory, packed
from firstdone.formats.speeds import table_text
from firstdone.scheduler.settings import Settings
from tests.builders import node, owned_by, pod, timestamp
from tests.controller.test_learner import GANG
from tests.estimate.learned.finishing import School
from tests.estimate.learned.test_series import BARE
from tests.simulate.finished import DAWN, FAST, SLOW, estimate, firstdone, listed, ran
from tests.simulate.report.stored import history_of, recalled


@pytest.fixture
def report(tmp_path):
    def report(documents, *flags):
        arguments = "report", "--fleet", listed(tmp_path / "fleet.json", *documents), *flags
        text = " ".join(firstdone(*arguments).stdout.split())
        result = firstdone(*arguments, "-o", "json")
        return json.loads(result.stdout) | {"text": text, "warnings": result.stderr}

    return report


def job(name, arrives, starts, ends, *, mode="plan", on="fast", held=0, **options):
    seconds = ends - starts
    placed = options.pop("placed", estimate(seconds, mode, held_s=held))
    return ran(name, on, arrives, starts, ends, tokens=100 * seconds, placed=placed, **options)


REORDERED = [FAST, job("first", 0, 0, 100), job("long", 1, 110, 1110), job("short", 2, 100, 110)]


def in_arrival_order(mode):
    times = {"first": (0, 0, 100), "long": (1, 100, 1100), "short": (2, 1100, 1110)}
    return [FAST, *(job(name, *each, mode=mode) for name, each in times.items())]


def test_it_gives_waits_run_times_gpu_hours_and_the_gain_over_arrival_order(report):
    found = report(REORDERED)
    assert found["wait"] == {"mean_s": 69, "median_s": 98, "p90_s": 109, "longest_s": 109}
    assert (found["run"]["mean_s"], found["gpu_s"], found["pods"]) == (370, 1110, 3)
    (gain,) = found["gains"]
    assert (gain["measured_mean_s"], gain["any_free_mean_s"], gain["expected"]) == (439, 769, False)
    assert found["text"].startswith(
        "With firstdone, jobs took 43% less time than with Kubernetes alone: 7.3 min on average, "
        "waiting included, against 13 min. That is a gain, 1.75×."
    )


def test_in_shadow_mode_the_gain_is_the_one_to_expect(report):
    found = report(in_arrival_order("shadow"))
    (gain,) = found["gains"]
    assert (gain["measured_mean_s"], gain["any_free_mean_s"], gain["plan_mean_s"]) == (769, 769, 439)
    assert found["text"].startswith("With firstdone turned on, jobs would take 43% less time")


def test_the_replay_has_the_extenders_flags_unless_others_are_given(report):
    documents = [*in_arrival_order("shadow"), SETTINGS.document(settings_text(Settings(max_wait=0), DAWN))]
    found = report(documents)
    assert (found["gains"][0]["gain"], found["unplanned"], found["warnings"]) == (1, {}, "")
    assert report(documents, "--default-max-wait=auto")["gains"][0]["gain"] > 1.7


def test_a_loss_is_shown_as_a_loss(report):
    found = report([FAST, job("held-for-nothing", 0, 100, 200, held=100)])
    assert found["gains"][0]["gain"] == 0.5
    assert (
        "100% longer" in found["text"] and "a loss, 0.50×" in found["text"] and "a gain" not in found["text"]
    )


def test_a_gain_that_kubernetes_might_have_had_by_chance_is_said_to_be_so(report):
    assert "may be luck" in report([FAST, SLOW, job("alone", 0, 0, 100)])["text"]
    assert "may be luck" not in report(REORDERED)["text"]


def test_each_mode_of_a_period_has_its_own_gain(report):
    later = [job("a", 5000, 5000, 5100), ran("left-alone", "fast", 6000, 6000, 6100)]
    gains = report([*in_arrival_order("shadow"), *later])["gains"]
    assert [(each["mode"], each["pods"], round(each["gain"], 2)) for each in gains] == [
        ("shadow", 3, 1.75),
        ("plan", 2, 1),
    ]


def test_before_firstdone_is_installed_it_says_what_to_expect(report):
    pods = [
        ran(
            name,
            "fast",
            *times,
            tokens=100 * (times[2] - times[1]),
            spec={"schedulerName": "default-scheduler"},
        )
        for name, times in {"first": (0, 0, 100), "long": (1, 100, 1100), "short": (2, 1100, 1110)}.items()
    ]
    text = report([FAST, *pods])["text"]
    assert "would take 43% less time" in text and "Where Kubernetes alone chose" in text


def test_two_pods_held_beside_one_idle_gpu_count_it_once_and_only_while_it_was_free(report):
    pods = [
        job("first", 0, 0, 100),
        job("a", 10, 100, 150, held=90),
        job("b", 20, 150, 200, held=130),
        job("on-slow", 60, 60, 90, on="slow"),
    ]
    found = report([FAST, SLOW, *pods])
    assert (found["held"], found["idle_gpu_s"]) == (2, 150 - 10 - 30)


def test_a_gpu_that_the_held_pod_could_not_use_was_not_idle_for_it(report):
    pods = [job("first", 0, 0, 100), job("big", 10, 100, 150, held=90, model_size="40Gi")]
    assert report([FAST, SLOW, *pods])["idle_gpu_s"] == 0


def test_the_error_is_of_pods_that_succeeded_with_an_estimate_that_was_no_guess(report):
    pods = [
        job("a", 0, 0, 130, pull=30, placed=estimate(80)),
        job("b", 200, 200, 300, placed=estimate(50)),
        job("c", 400, 400, 500, placed=estimate(110)),
        job("guessed", 600, 600, 700, placed=estimate(1, source="guessed")),
        job("failed", 800, 800, 805, placed=estimate(900), phase="Failed"),
    ]
    found = report([FAST, *pods])
    assert found["estimate_error"] == {"pods": 3, "median": 0.2, "p90": 0.5, "ratio": 1.25}
    assert found["outcomes"] == {"succeeded": 4, "failed": 1, "interrupted": 0}


def test_unplanned_pods_are_counted_by_reason(report):
    evicting = job("evicting", 2000, 2000, 2010, placed=estimate(10, unplanned="preemption"))
    found = report([*REORDERED, evicting, ran("bare", "fast", 3000, 3000, 3010, meta={"namespace": "new"})])
    assert found["unplanned"] == {"preemption": 1, "no-annotations": 1}


def test_the_replay_has_only_the_gpus_that_were_to_be_had(report):
    joined_later = node("new", decode_speed=100)
    joined_later["metadata"]["creationTimestamp"] = timestamp(DAWN + 5000)
    others = [
        *(node(name, decode_speed=100) for name in ("serving", "lent")),
        ran("server", "serving", -50, -50, None, meta=owned_by("ReplicaSet", "chat")),
        ran("theirs", "lent", -50, -50, 2000, spec={"schedulerName": "default-scheduler"}),
        pod("pending"),
    ]
    cordoned_since = FAST | {"spec": {"unschedulable": True}}
    found = report([cordoned_since, *REORDERED[1:], joined_later, *others])
    assert (found["pods"], found["gains"][0]["any_free_mean_s"]) == (3, 769)
    assert "Not counted: 1 pod still running; 1 pod pending; 1 pod of other schedulers" in found["text"]


def test_pods_of_a_node_that_is_gone_are_counted_but_not_replayed(report):
    found = report([*REORDERED, job("elsewhere", 0, 0, 500, on="scaled-down")])
    assert (found["pods"], found["gains"][0]["pods"], found["covers"]["not_replayed"]) == (4, 3, 1)
    assert "leave out 1 pod, whose GPUs are gone" in found["text"]


@pytest.mark.parametrize(
    ("flags", "pods"),
    [
        (["--since", timestamp(DAWN + 105)], 2),
        (["--until", timestamp(DAWN + 105).replace("T", " ").replace("Z", " UTC")], 1),
        (["--since", f"{time.time() - DAWN - 600:.0f}s"], 1),
        (["--since", "1h"], 0),
        (["-n", "default"], 3),
        (["-n", "other"], 0),
    ],
)
def test_a_period_or_a_namespace_picks_the_pods(report, flags, pods):
    assert report(REORDERED, *flags)["pods"] == pods


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--since=yesterday"], "--since is 'yesterday'"), (["--since=1d", "--until=2d"], "is not before")],
)
def test_a_bad_period_is_refused(flags, message):
    assert message in firstdone("report", "--fleet=unread.yaml", *flags, status=2).stderr


def test_with_nothing_finished_it_says_so(report):
    found = report([FAST])
    assert (found["pods"], found["wait"], found["gains"]) == (0, None, [])
    assert "No GPU pod" in found["text"] and "There is no history" in found["text"]


def test_the_history_gives_the_same_report_as_the_pods_and_counts_none_twice(report):
    stored = history_of(*REORDERED)
    reports = [report(REORDERED), report([FAST, stored]), report([*REORDERED, stored])]
    for each in reports:
        del each["covers"], each["text"]
    assert reports[0] == reports[1] == reports[2]


def test_it_says_what_the_history_has_dropped_and_goes_no_further_back(report):
    found = report([*REORDERED, history_of(*REORDERED, dropped_until=DAWN + 100)])
    assert found["pods"] == 2
    assert f"has dropped those that ended by {timestamp(DAWN + 100)}" in found["text"]


def test_a_history_that_cannot_be_read_is_a_warning(report):
    found = report([*REORDERED, history_of(FAST) | {"binaryData": {"history.jsonl.gz": "AAAA"}}])
    assert found["pods"] == 3 and "it is corrupt" in found["warnings"]


@pytest.mark.parametrize(
    "forged",
    [
        {"mode": "turbo"},
        {"unplanned": "turbo"},
        {"total_s": 1e12},
        {"total_s": 1, "terms": {"turbo": {"seconds": 1, "source": "declared"}}},
    ],
    ids=str,
)
def test_an_edited_estimate_does_not_reach_the_report(report, forged):
    found = report([*REORDERED, job("odd", 2000, 2000, 2010, placed=estimate(10) | forged)])
    assert [each["mode"] for each in found["gains"]] == ["plan"]
    assert "turbo" not in json.dumps(found) and found["estimate_error"]["p90"] == 0


def test_the_history_outranks_an_estimate_that_was_written_later(report):
    stored = history_of(*REORDERED, ran("odd", "fast", 2000, 2000, 2010))
    found = report([FAST, stored, ran("odd", "fast", 2000, 2000, 2010, placed=estimate(10, "shadow"))])
    assert [each["mode"] for each in found["gains"]] == ["plan"]


def test_text_from_the_cluster_stays_text(report):
    text = report([FAST, job("odd", 0, 0, 10, meta={"namespace": "[red]\x1b[2J"})])["text"]
    assert "[red]" in text and "\x1b" not in text


def test_it_says_how_far_off_first_forecasts_were_and_how_often_their_range_held(report):
    def told(start, end):
        ranges = {"start_low": start - 5, "start_high": start + 5, "end_low": end - 50, "end_high": end + 50}
        moments = {"made": 0, "start": start, "end": end} | ranges
        return FirstForecast(**{name: DAWN + seconds for name, seconds in moments.items()})

    jobs = [job(name, 0, 100, 1000) for name in "ab"] + [job("c", 0, 100, 200, phase="Failed")]
    forecasts = told(100, 960), told(120, 1200), told(150, 5000)
    pods = [replace(pod, forecast=each) for pod, each in zip(recalled(FAST, *jobs), forecasts, strict=True)]
    found = report([FAST, HISTORY.document(packed(PodHistory(DAWN), pods)[1])])
    assert found["forecast_error"] == {
        "start": {"pods": 3, "median_s": 20, "median": 0.2, "in_range": pytest.approx(1 / 3)},
        "end": {"pods": 2, "median_s": 120, "median": pytest.approx(0.12), "in_range": 0.5},
    }
    assert "forecast ends 2 min (12%) off at the median; the range held for 50% of 2 pods" in found["text"]


def test_a_gang_is_one_job_with_its_nodes_and_each_attempt_is_another(report):
    times = {"fast": (0, 10, 110), "slow": (1, 20, 120)}
    first = [ran(f"a-{on}", on, *each, meta=GANG, phase="Failed") for on, each in times.items()]
    again = [ran(f"b-{on}", on, 200, 200, 500, meta=GANG) for on in times]
    found = report([FAST, SLOW, *first, *again])
    assert (found["pods"], found["jobs"], found["wait"]["mean_s"], found["gpu_s"]) == (4, 2, 10, 800)
    assert [(each["nodes"], each["run_s"]) for each in found["gangs"]] == [
        (["fast", "slow"], 100),
        (["fast", "slow"], 300),
    ]
    assert "default/train: 2 pods waited 20 s, ran 1.7 min on fast, slow" in found["text"]


def test_each_team_has_its_wait_gpu_time_share_and_gain_and_one_that_loses_is_named(report):
    pods = [
        job("first", 0, 0, 100, meta={"namespace": "a"}),
        job("long", 1, 110, 1110, meta={"namespace": "b"}),
        job("short", 2, 100, 110, meta={"namespace": "a"}),
    ]
    found = report([FAST, *pods])
    a, b = (found["namespaces"][name] for name in "ab")
    assert (a["pods"], a["wait"]["mean_s"], a["gpu_s"], a["share"]) == (2, 49, 110, 110 / 1110)
    assert (a["gain"], b["gain"]) == pytest.approx((1208 / 208, 1099 / 1109))
    assert "One team is worse off, b: its jobs take 1% longer." in found["text"]
    assert report([FAST, *pods], "-n", "a")["namespaces"] == {"a": a}


def test_a_gang_is_replayed_whole(report):
    first = job("first", 0, 0, 100)
    gang = [ran(f"member-{on}", on, 1, 100, 300, meta=GANG, duration="200s") for on in ("fast", "slow")]
    (gain,) = report([FAST, SLOW, first, *gang, job("beside", 0, 0, 50, on="slow")], "-n", "default")["gains"]
    assert gain["pods"] == 4 and gain["measured_mean_s"] == pytest.approx((100 + 50 + 299) / 3)
    # Whichever node each of the first two takes, the gang starts when both have ended.
    assert gain["any_free_range_s"][0] == pytest.approx((100 + 50 + 299) / 3)


@pytest.mark.parametrize(("policy", "ends"), [("Never", 120), ("PreemptLowerPriority", 2000)])
def test_a_pod_that_evicts_nobody_is_held_in_the_replay_whatever_its_priority(report, policy, ends):
    nodes = [node("fast", decode_speed=200), node("slow", decode_speed=10)]
    owner = ran("owner", "fast", 0, 0, 60, tokens=12_000, meta={"namespace": "other"})
    spec = {"priority": 10, "preemptionPolicy": policy}
    urgent = ran("urgent", "slow", 40, 40, 2040, tokens=20_000, spec=spec, placed=estimate(2000, "shadow"))
    assert report([*nodes, owner, urgent], "-n", "default")["gains"][0]["plan_mean_s"] == ends


def test_a_job_that_ran_once_is_not_put_down_to_its_series_nor_told_its_own_length(report):
    pods = [
        ran(f"run-{n}", "fast", 0, 100 * n, 100 * n + 100, container={"args": [args]})
        for n, args in enumerate("abb")
    ]
    school = School(FAST)
    for args in "abb":
        school.finish("fast", 100, **BARE, container={"args": [args]})
    learned = SPEEDS.document(table_text(school.table))
    assert report([FAST, *pods, learned])["unplanned"] == {"no-annotations": 3}


def test_it_fits_80_columns(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    days = [
        ran(name, "fast", 0, 10**7 * n, 10**7 * (n + 1), meta={"namespace": name * 63})
        for n, name in enumerate("ab")
    ]
    fleet = listed(tmp_path / "fleet.json", FAST, *days)
    for command in (["report", "--fleet"], ["simulate", "--jobs"]):
        text = firstdone(*command, fleet).stdout
        assert max(map(len, text.splitlines())) <= 80 and "…" not in text and "1.00×" in text
