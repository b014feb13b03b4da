"""What a scrape says of the queue."""

import pytest

from firstdone.controller import forecaster
from firstdone.scheduler.settings import Mode
from tests.builders import NOW, node, pod, timestamp
from tests.scheduler.asking import BUSY, FAST, owner, parsed
from tests.server.test_verbs import filtered, samples, serving


def values(client, name, label):
    return {each.labels.get(label): each.value for each in samples(client, f"firstdone_{name}")}


def test_a_hold_shows_as_an_idle_gpu_and_a_pod_with_its_times():
    client = serving(Mode.PLAN, *BUSY, pod(tokens="20k"), pod("wide", gpus=9))
    assert values(client, "idle_gpus", "reason") == {
        "hold": 1,
        "gathering": 0,
        "fragmented": 0,
        "resources": 0,
    }
    assert values(client, "node_idle_gpus", "node") == {"slow": 1}
    assert {"held": 1, "stuck": 1, "queued": 0}.items() <= values(client, "queue_pods", "state").items()
    assert values(client, "queue_created_timestamp_seconds", "node") == {"fast": NOW, "unknown": NOW}
    assert values(client, "queue_start_timestamp_seconds", "workload") == {"job": NOW + 20}
    assert values(client, "queue_drain_seconds", "") == {None: 120}

    client.extender.cache.remove_pod("default/job")
    assert not any(values(client, "idle_gpus", "reason").values())
    assert values(client, "queue_start_timestamp_seconds", "workload") == {}


@pytest.mark.parametrize("mode", Mode)
def test_a_long_pod_that_gives_way_is_a_gain_for_the_queue_as_a_whole(mode):
    long = pod("long", tokens="20k", meta={"creationTimestamp": timestamp(NOW - 5)})
    client = serving(mode, FAST, owner(), long, pod("short", tokens="2k"))
    assert values(client, "queue_remaining_seconds", "order") == {"plan": 30 + 130, "arrival": 120 + 130}


def test_a_held_pods_scores_include_the_node_that_it_waits_for():
    idle = [node(f"slow-{n}", decode_speed="10") for n in range(8)]
    client = serving(Mode.PLAN, FAST, owner(), *idle)
    assert filtered(client, pod(tokens="20k"), [f"slow-{n}" for n in range(8)])["NodeNames"] == []
    scores = values(client, "node_score", "node")
    assert (scores.pop("fast"), len(scores), max(scores.values())) == (10, 4, 0)
    terms = [each for each in samples(client, "firstdone_estimate_seconds") if each.labels["node"] == "fast"]
    assert {each.labels["term"]: each.value for each in terms} == {"wait": 20, "decode": 100, "total": 120}


def test_the_series_are_bounded_whatever_the_cluster(monkeypatch):
    monkeypatch.setattr(forecaster, "PATIENCE_S", 60)
    idle = [node(f"slow-{n}", decode_speed="0.01") for n in range(300)]
    pods = [pod(f"job-{n}", gpus=1 if n < 60 else 9, tokens="1k") for n in range(80)]
    client = serving(Mode.PLAN, FAST, owner(), *idle, *pods)
    assert values(client, "idle_gpus", "reason")["hold"] == 300
    assert len(samples(client, "firstdone_node_idle_gpus")) == 50
    assert len(samples(client, "firstdone_queue_created_timestamp_seconds")) == 60


def test_a_forecast_that_fails_costs_only_its_own_metrics(monkeypatch):
    client = serving(Mode.PLAN, *BUSY)
    client.extender.cache.put_pod(parsed(pod(tokens="20k")), NOW)
    monkeypatch.setattr(forecaster, "Forecast", None)
    assert values(client, "errors_total", "stage")["forecast"] == 1
