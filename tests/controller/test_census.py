"""Each team's share and each failing node, as the gauges and `firstdone nodes` show them."""

import asyncio
import json
import time

import pytest
from typer.testing import CliRunner

from firstdone.cli.main import app
from firstdone.controller.census import MOST_TEAMS, OTHERS, Census
from firstdone.estimate.learned.lengths import JobKind, PastJob
from tests.builders import NOW, node, pod, running, snapshot_of, timestamp


def gauges(cache, name):
    census = Census(cache, None, clock=lambda: NOW)
    asyncio.run(census.take())
    (family,) = (each for each in census.families() if each.name == f"firstdone_{name}")
    return {"".join(sample.labels.values()): sample.value for sample in family.samples}


def of(namespace, waited=0):
    return {"meta": {"namespace": namespace, "creationTimestamp": timestamp(NOW - waited)}}


def refusals(now):
    message = "Allocate failed due to rpc error: code = Unavailable"
    status = {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": message}
    return [pod(f"try-{n}", on="broken", status=status | {"startTime": timestamp(now - 5)}) for n in range(3)]


def test_teams_have_their_gpus_use_share_and_waits():
    double = {"kind": "Namespace", "metadata": {"name": "nlp", "annotations": {"firstdone.dev/share": "3"}}}
    cache = snapshot_of(
        node("n", gpus=2),
        double,
        running("train", "n", gpus=2, since=NOW - 100, **of("vision", 100)),
        pod("old", **of("nlp", 900)),
        pod("new", **of("nlp", 10)),
        pod("web", gpus=0, **of("shop", 5000)),
    )
    cache.usage.lengths.learn(PastJob(JobKind("gone", "", 1), 600, 1, NOW, None, True))

    assert gauges(cache, "namespace_gpus") == {"vision": 2, "nlp": 0, "gone": 0}
    assert gauges(cache, "namespace_used_ratio") == pytest.approx(
        {"vision": 0.25, "nlp": 0, "gone": 0.75}, abs=0.01
    )
    assert gauges(cache, "namespace_share_ratio") == {"vision": 0.25, "nlp": 0.75, "gone": 0}
    assert gauges(cache, "namespace_pending_pods") == {"vision": 0, "nlp": 2, "gone": 0}
    assert gauges(cache, "namespace_longest_wait_seconds") == {"vision": 0, "nlp": 900, "gone": 0}


def test_teams_past_the_limit_are_summed():
    cache = snapshot_of(node("n"), *(pod(**of(f"team-{n:02}", n)) for n in range(MOST_TEAMS + 5)))

    pending = gauges(cache, "namespace_pending_pods")

    assert (len(pending), pending[OTHERS]) == (MOST_TEAMS + 1, 5)
    assert gauges(cache, "namespace_share_ratio")[OTHERS] == 5 / 25
    assert gauges(cache, "namespace_longest_wait_seconds")[OTHERS] == 24


def test_a_node_that_refuses_pods_is_failing(tmp_path):
    assert gauges(snapshot_of(node("broken"), node("sound"), *refusals(NOW)), "node_failing") == {"broken": 1}

    (fleet := tmp_path / "fleet").write_text(
        json.dumps([node("broken"), node("sound"), *refusals(time.time())])
    )
    broken, sound = json.loads(CliRunner().invoke(app, ["nodes", f"--fleet={fleet}", "-ojson"]).stdout)[
        "nodes"
    ]
    assert (broken["failing"], sound["failing"]) == (True, False)
    assert (
        "- It is failing: its kubelet refuses"
        in CliRunner().invoke(app, ["nodes", f"--fleet={fleet}"]).stdout
    )
