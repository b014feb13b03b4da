import pytest

from firstdone.cluster.kinds import period

HOUR, DAY = 3600, 86_400


@pytest.mark.parametrize(
    ("schedule", "seconds"),
    [
        ("* * * * *", 60),
        ("*/7 * * * *", 4 * 60),
        ("0 9,17 * * MON-FRI", 8 * HOUR),
        ("30 2 ? * *", DAY),
        ("CRON_TZ=Asia/Tokyo 0 3 * * 0", 7 * DAY),
        ("@hourly", HOUR),
        ("@monthly", 28 * DAY),
        ("@every 1h30m", 1.5 * HOUR),
    ],
)
def test_the_period_is_the_shortest_gap_between_runs(schedule, seconds):
    assert period(schedule) == seconds


@pytest.mark.parametrize(
    "schedule",
    ["", "often", "61 * * * *", "0 0 31 2 *", "*/0 * * * *", "@every 0s", "@every day", "² * * * *"],
)
def test_a_schedule_that_is_bad_or_never_runs_has_none(schedule):
    assert period(schedule) is None
