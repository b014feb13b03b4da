"""How long a pod may be held."""

import json

import pytest
from pytest import approx

from firstdone.cache.pending import held_until
from tests.builders import NOW, pod, running, snapshot_of
from tests.scheduler.asking import BUSY, FAST, SLOW, explained, owner, parsed, waits

HOUR, DAY = 3600, 86_400
NIGHTLY = (
    {"kind": "CronJob", "metadata": {"name": "c"}, "spec": {"schedule": "0 3 * * *"}},
    {"kind": "Job", "metadata": {"name": "j", "ownerReferences": [{"kind": "CronJob", "name": "c"}]}},
)
OF_NIGHTLY = {"meta": {"ownerReferences": [{"kind": "Job", "name": "j"}]}}
ADMITTED = {"meta": {"labels": {"kueue.x-k8s.io/podset": "main"}}}


@pytest.mark.parametrize(
    ("run", "default", "options", "seconds"),
    [
        (1, None, {}, HOUR),
        (DAY, None, {}, 36 * DAY),
        (DAY, None, {"max_wait": "5m"}, 300),
        (DAY, 300, {}, 300),
        (DAY, None, {"spec": {"activeDeadlineSeconds": 10 * HOUR}}, HOUR),
        (DAY, DAY, {"spec": {"activeDeadlineSeconds": 10 * HOUR}}, HOUR),
        (DAY, None, OF_NIGHTLY, DAY / 10),
        (1, None, OF_NIGHTLY, HOUR),
        (DAY, DAY, OF_NIGHTLY, DAY),
        (DAY, None, OF_NIGHTLY | {"max_wait": "48h"}, 2 * DAY),
        (DAY, None, ADMITTED, 600),
        (DAY, None, ADMITTED | {"max_wait": "2h"}, 2 * HOUR),
    ],
)
def test_auto_follows_its_own_length_within_a_deadline_and_a_period(run, default, options, seconds):
    cache = snapshot_of(FAST, *NIGHTLY, max_wait=default)
    assert held_until(cache, parsed(pod(duration=f"{run}s", **options)), NOW) - NOW == approx(seconds)


@pytest.mark.parametrize("label", ["kubernetes_pod_operator", "hub.jupyter.org/username"])
def test_a_pod_whose_maker_soon_gives_up_is_held_only_if_it_asks(label):
    meta = {"labels": {label: "True"}}
    assert [explained(*BUSY, meta=meta, max_wait=limit).passed for limit in (None, "1m")] == [["slow"], []]


def test_a_long_job_waits_for_days():
    assert (
        explained(FAST, SLOW, running("owner", "fast", tokens=200 * 2 * DAY), tokens=200 * DAY).passed == []
    )


def test_no_other_pods_length_changes_it():
    assert explained(FAST, SLOW, running("owner", "fast", duration="1000d")).max_wait == HOUR


@pytest.mark.parametrize("total", [1e12, 1])
def test_nor_does_an_edited_estimate_change_any_wait(total):
    times = {"total_s": total, "low_s": 1, "high_s": total, "terms": {}}
    record = json.dumps({"version": 1, "node": "fast", "mode": "plan"} | times)
    assert waits(FAST, owner(estimate=record)) == {"fast": 20}
