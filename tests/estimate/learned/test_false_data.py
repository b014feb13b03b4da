"""What must teach nothing, and what a job may say of itself."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstdone.estimate.learned.table import learn
from firstdone.formats.speeds import read_table, table_text
from firstdone.workload.termination import Report, read_report
from tests.builders import GPU, NOW, timestamp
from tests.estimate.learned.finishing import School, container_status, declared, predicted, succeeded


@pytest.fixture
def school():
    return School(declared("a", 100))


@pytest.mark.parametrize(
    ("result", "seconds", "options"),
    [
        ("failed", 60, {"status": {"phase": "Failed"}}),
        ("failed", 60, {"status": succeeded(60, exit_code=1)}),
        ("interrupted", 60, {"status": {"phase": "Failed", "reason": "Evicted"}}),
        ("interrupted", 60, {"status": {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}}),
        ("interrupted", 60, {"meta": {"deletionTimestamp": timestamp(NOW)}}),
        ("restarted", 60, {"status": succeeded(60, restarts=1)}),
        ("too-short", 0, {}),
        ("too-short", -60, {}),
        ("too-short", 4, {}),
        ("too-short", 60, {"tokens": "1M"}),
        ("unmeasurable", 60, {"status": {"containerStatuses": []}}),
        ("unmeasurable", 60, {"tokens": None, "gpus": 0}),
        ("unmeasurable", 60, {"tokens": "50.000"}),
        ("unmeasurable", 60, {"report": {"tokens": 0}}),
        ("unmeasurable", 60, {"reuse_server": "true"}),
        ("outlier", 10_000, {}),
    ],
)
def test_a_bad_ending_changes_no_estimate(school, result, seconds, options):
    assert school.finish("a", seconds, **options) == result
    assert school.total("a") == 110


def test_a_job_on_a_node_that_has_gone_teaches_nothing(school):
    assert school.finish("gone", 60) == "unmeasurable"


def test_a_sidecar_is_not_timed(school):
    containers = [{"name": "proxy"}, {"name": "main", "resources": {"limits": {GPU: "1"}}}]
    statuses = [container_status(900, name="proxy", restarts=2), container_status(150)]
    school.finish("a", 0, spec={"containers": containers}, status={"containerStatuses": statuses})
    assert school.total("a") == pytest.approx(150, abs=1)


def test_outliers_teach_nothing_however_many_come_between_good_jobs(school):
    results = [school.finish("a", seconds) for seconds in (110, 111, 109, 700, 110, 20, 600, 30, 110)]
    assert results.count("outlier") == 4
    assert school.total("a") == pytest.approx(110, abs=1)
    assert school.table.entries[0].jobs == 5


@pytest.mark.parametrize("seconds", [40, 300])
def test_a_lasting_change_is_followed_at_its_third_job(school, seconds):
    totals = []
    for each in [110] * 10 + [seconds] * 3:
        school.finish("a", each)
        totals.append(school.total("a"))
    assert totals[-3:] == pytest.approx([110, 110, seconds], abs=1)


def test_a_slow_drift_is_followed(school):
    for step in range(40):
        assert school.finish("a", seconds := 110 * 1.01**step) == "learned"
    assert school.total("a") == pytest.approx(seconds, rel=0.05)


def test_two_jobs_outvote_a_first_that_was_wrong(school):
    for seconds in (900, 110, 110):
        school.finish("a", seconds)
    assert school.total("a") == pytest.approx(110, abs=1)


def test_a_pod_counts_once_even_after_the_table_is_stored(school):
    lesson = school.lesson("a", 150)
    table, _ = learn(school.table, [lesson, lesson])
    again, results = learn(read_table(table_text(table)), [lesson])
    assert (again, results, table.entries[0].jobs) == (table, {}, 1)


@pytest.mark.parametrize(
    ("message", "report"),
    [
        ('{"tokens": 5000, "prompt_tokens": 20, "load_s": 3.5}', Report(5000, 20, 3.5)),
        (' {"Tokens": "5k", "prompt-tokens": "1,000", "load-time": "1m30s"}\r\n', Report(5000, 1000, 90)),
        ('{"completion_tokens": 12.0, "other": [1]}', Report(12)),
        ('{"tokens": 1234.567}', Report()),
        ('{"tokens": -1, "load_s": 2}', Report(load_s=2)),
        ('{"tokens": true, "load_s": null}', Report()),
        ('{"tokens": 5000', Report()),
        ("Done.", Report()),
        ("[" * 4096, Report()),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_termination_message_says_only_what_is_understood(message, report):
    assert read_report(message) == report


_AMOUNTS = st.sampled_from([0, 1, 7, 5000, 10**7, 10**19])
_JOBS = st.fixed_dictionaries(
    {
        "on": st.sampled_from(["declared", "predicted", "unknown"]),
        "seconds": st.sampled_from([2, 6, 100, 3000, 10**9]),
        "tokens": _AMOUNTS,
        "prompt_tokens": _AMOUNTS,
        "report": st.fixed_dictionaries({}, optional={"load_s": st.sampled_from([0, 1e-3, 1.5, 99])}),
    }
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(_JOBS, min_size=4, max_size=16), st.sampled_from([None, "1MB", "10GB", "1e19"]))
def test_whatever_jobs_say_the_table_stays_readable_and_estimates_finite(jobs, size):
    school = School(
        declared("declared", 100), predicted("predicted"), declared("unknown", None, cold_load_speed=None)
    )
    for job in jobs:
        school.finish(**job, model_size=size)
        estimates = school.estimates(model_size=size, prompt_tokens=100)
        assert all(0 < bound < float("inf") for row in range(3) for bound in estimates.bounds(row))
    assert read_table(table_text(school.table)) == school.table
