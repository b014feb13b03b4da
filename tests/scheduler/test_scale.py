"""The time scale, and the `max-wait` that follows it."""

import math

import pytest
from pytest import approx

from firstdone.cache.holds import max_wait
from firstdone.formats.speeds import Table
from firstdone.scheduler.scale import MAX_WAIT_SCALES, REMEMBERED, time_scale
from firstdone.scheduler.settings import Settings
from tests.builders import NOW, pod, running, snapshot_of
from tests.scheduler.asking import FAST, SLOW, explained, parsed

HOUR, DAY = 3600, 86_400
NIGHTLY = (
    {"kind": "CronJob", "metadata": {"name": "c"}, "spec": {"schedule": "0 3 * * *"}},
    {"kind": "Job", "metadata": {"name": "j", "ownerReferences": [{"kind": "CronJob", "name": "c"}]}},
)
OF_NIGHTLY = {"meta": {"ownerReferences": [{"kind": "Job", "name": "j"}]}}


def test_it_is_the_mean_of_the_latest_and_the_running_jobs():
    assert time_scale([], []) is None
    assert time_scale([10, 20, 0, math.nan], [60, math.inf]) == 30
    assert time_scale([1e9] + [5] * REMEMBERED, []) == 5


def test_only_running_pods_with_an_estimate_count():
    cache = snapshot_of(
        FAST, SLOW, running("job", "fast", tokens="12k"), running("server", "slow", model_size="1Gi")
    )
    cache.rescale()
    assert cache.scale == approx(60)
    cache.remove_pod("default/job")
    cache.rescale()
    assert cache.scale is None


@pytest.mark.parametrize(
    ("recent", "default", "options", "seconds"),
    [
        (1, None, {}, HOUR),
        (DAY, None, {}, MAX_WAIT_SCALES * DAY),
        (DAY, None, {"max_wait": "5m"}, 300),
        (DAY, 300, {}, 300),
        (DAY, None, {"spec": {"activeDeadlineSeconds": 10 * HOUR}}, HOUR),
        (DAY, DAY, {"spec": {"activeDeadlineSeconds": 10 * HOUR}}, HOUR),
        (DAY, None, OF_NIGHTLY, DAY / 10),
        (1, None, OF_NIGHTLY, HOUR),
        (DAY, DAY, OF_NIGHTLY, DAY),
        (DAY, None, OF_NIGHTLY | {"max_wait": "48h"}, 2 * DAY),
    ],
)
def test_auto_follows_it_within_a_deadline_and_a_period(recent, default, options, seconds):
    cache = snapshot_of(FAST, *NIGHTLY)
    cache.settings = Settings(max_wait=default)
    cache.estimator.speeds.use(Table(recent=(recent,)))
    cache.rescale()
    assert max_wait(cache, parsed(pod(tokens=1, **options))).ends - NOW == approx(seconds)


def test_among_long_jobs_a_pod_waits_for_days():
    owner = running("owner", "fast", tokens=200 * 2 * DAY)
    found = explained(FAST, SLOW, owner, tokens=200 * DAY)
    assert (found.passed, found.scale) == ([], approx(2 * DAY))
