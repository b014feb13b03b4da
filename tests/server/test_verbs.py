"""Filter, prioritize and preempt over HTTP, on a fleet file's snapshot."""

import asyncio
import json
import logging

import httpx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient

from firstdone.controller.recent_scores import MOST_DECISIONS
from firstdone.scheduler.settings import Mode
from firstdone.server import protocol, routes
from firstdone.server.extender import Extender
from firstdone.server.names import Directory, Names
from firstdone.server.offer import Offer
from tests.builders import NOW, bound, miner, mounting, node, pod, rtx4090, running, snapshot_of

FOR_EVER = {"restartPolicy": "Always"}
BOTH = ["miner", "rtx4090"]
SHORT = pod(model="9b", model_size="20Gi", tokens="5k")
BIG = pod(model="9b", model_size="40Gi", tokens="5k")


def serving(mode=Mode.PLAN, *cluster):
    extender = Extender(snapshot_of(*cluster or (rtx4090(), miner()), mode=mode), clock=lambda: NOW)
    extender.board.synced = True
    client, monitoring = map(TestClient, routes.make_apps(extender))
    client.extender, client.monitoring = extender, monitoring
    return client


def filtered(client, asked, names=BOTH):
    return client.post("/filter", json={"Pod": asked, "Nodes": None, "NodeNames": names}).json()


def scored(client, asked, names=BOTH):
    reply = client.post("/prioritize", json={"Pod": asked, "Nodes": None, "NodeNames": names}).json()
    assert all(type(each["Score"]) is int for each in reply)
    return {each["Host"]: each["Score"] for each in reply}


def samples(client, name):
    families = text_string_to_metric_families(client.monitoring.get("/metrics").text)
    return [sample for family in families for sample in family.samples if sample.name == name]


@pytest.mark.parametrize(
    ("mode", "short", "big", "scores"),
    [
        (Mode.PLAN, ["rtx4090"], ["miner"], {"miner": 8, "rtx4090": 10}),
        (Mode.SCORE, BOTH, ["miner"], {"miner": 8, "rtx4090": 10}),
        (Mode.SHADOW, BOTH, BOTH, {}),
    ],
)
def test_each_mode_filters_and_scores_as_documented(mode, short, big, scores):
    client = serving(mode)
    assert filtered(client, BIG)["NodeNames"] == big
    assert filtered(client, SHORT)["NodeNames"] == short
    assert scored(client, SHORT) == scores
    assert {each.value for each in samples(client, "firstdone_node_score")} == {8, 10}


def test_a_refusal_is_unresolvable_and_names_the_way_round():
    reply = filtered(serving(), BIG)
    assert reply["FailedNodes"] == {}
    assert "firstdone.dev/gpu-memory-needed" in reply["FailedAndUnresolvableNodes"]["rtx4090"]


def test_whole_nodes_come_back_whole():
    client, request = serving(), {"Pod": SHORT, "Nodes": {"items": [miner(), rtx4090()]}, "NodeNames": None}
    assert client.post("/filter", json=request).json()["Nodes"]["items"] == [rtx4090()]
    assert client.post("/prioritize", json=request).json()[1] == {"Host": "rtx4090", "Score": 10}


def test_scores_are_among_the_nodes_on_offer_and_one_call_leaves_no_mark_on_the_next():
    client = serving()
    for _ in range(3):
        assert filtered(client, SHORT)["NodeNames"] == ["rtx4090"]
        assert scored(client, SHORT, ["miner"]) == {"miner": 10}


@pytest.mark.parametrize(
    "work", [{}, {"model_size": "7B", "tokens": "5k"}], ids=["no annotations", "a bad one"]
)
def test_a_job_that_says_nothing_takes_the_fastest_gpu_and_such_a_server_is_left_alone(work):
    client = serving(
        Mode.PLAN,
        node("t4", labels={"nvidia.com/gpu.product": "Tesla-T4"}),
        node("h100", labels={"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}),
    )
    both, server = ["t4", "h100"], pod(spec=FOR_EVER, **work)
    assert filtered(client, pod(**work), both)["NodeNames"] == ["h100"]
    assert (filtered(client, server, both)["NodeNames"], scored(client, server, both)) == (both, {})


def test_a_server_is_filtered_on_fit_alone_and_unscored_if_it_asks_to_be_spread():
    client, server = serving(), pod(model="9b", model_size="20Gi", spec=FOR_EVER)
    spread = pod(
        model="9b", model_size="40Gi", spec=FOR_EVER | {"topologySpreadConstraints": [{"maxSkew": 1}]}
    )
    assert (filtered(client, server)["NodeNames"], scored(client, server)) == (
        BOTH,
        {"miner": 10, "rtx4090": 9},
    )
    assert (filtered(client, spread)["NodeNames"], scored(client, spread)) == (["miner"], {})


def test_a_node_that_the_snapshot_lacks_is_used_when_no_known_one_fits():
    client = serving()
    assert scored(client, SHORT, ["new", "miner"]) == {"new": 0, "miner": 10}
    assert filtered(client, SHORT, ["new", "miner"])["NodeNames"] == ["miner"]
    assert filtered(client, BIG, ["new", "rtx4090"])["NodeNames"] == ["new"]
    assert (filtered(client, SHORT, [])["NodeNames"], scored(client, SHORT, [])) == ([], {})


def test_preemption_is_kept_to_nodes_where_the_pod_fits():
    victims = {name: {"Pods": [{"UID": "u"}], "NumPDBViolations": 0} for name in BOTH}
    reply = serving().post("/preempt", json={"Pod": BIG, "NodeNameToMetaVictims": victims}).json()
    assert reply == {"NodeNameToMetaVictims": {"miner": victims["miner"]}}


@pytest.mark.parametrize(("victim", "kept"), [("the-server", []), ("bystander", ["miner"])])
def test_a_caller_never_preempts_its_own_server(victim, kept):
    client = serving(Mode.PLAN, miner(), running("server", "miner", serves="9b", meta={"uid": "the-server"}))
    caller = pod(gpus=0, model="9b", tokens="1k", reuse_server="true")
    victims = {"miner": {"Pods": [{"UID": victim}], "NumPDBViolations": 0}}
    reply = client.post("/preempt", json={"Pod": caller, "NodeNameToMetaVictims": victims}).json()
    assert list(reply["NodeNameToMetaVictims"]) == kept


def test_pending_pods_that_are_not_planned_are_counted_by_reason():
    member = {"labels": {"ray.io/cluster": "c"}}
    pending = [pod(f"ray-{n}", tokens=1, meta=member) for n in range(2)] + [
        pod("bare"),
        pod("fine", tokens=1),
    ]
    others = pod("no-gpu", gpus=0), pod("theirs", spec={"schedulerName": "default-scheduler"})
    counts = samples(serving(Mode.SHADOW, miner(), *pending, *others), "firstdone_unplanned_pods")
    assert {each.labels["reason"]: each.value for each in counts if each.value} == {
        "gang": 2,
        "no-annotations": 1,
    }


def test_scores_favour_the_node_that_has_the_pods_claim_mounted():
    user = running("user", "miner", gpus=0, spec=mounting("data"))
    client = serving(Mode.SCORE, rtx4090(), miner(), *bound("data"), user)
    asked = SHORT | {"spec": SHORT["spec"] | mounting("data")}
    assert (filtered(client, asked)["NodeNames"], scored(client, asked)) == (
        BOTH,
        {"miner": 10, "rtx4090": 0},
    )


def test_a_body_that_never_arrives_is_given_up_on(monkeypatch):
    async def stalled():
        yield b"{"
        await asyncio.Event().wait()

    async def post():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(serving().app)) as client:
            return await client.post("http://extender/filter", content=stalled())

    monkeypatch.setattr(routes, "BODY_TIMEOUT_S", 0.01)
    assert asyncio.run(post()).status_code == 408


def test_an_exception_in_estimating_passes_every_node_and_is_logged_and_counted(monkeypatch, caplog):
    client = serving()
    monkeypatch.setattr(client.extender.cache, "estimate", lambda *_: 1 / 0)
    with caplog.at_level(logging.ERROR):
        assert (filtered(client, BIG)["NodeNames"], scored(client, BIG)) == (BOTH, {})
    assert "ZeroDivisionError" in caplog.text
    assert sum(each.value for each in samples(client, "firstdone_errors_total")) == 2


def test_the_monitoring_port_has_no_scheduling_verbs():
    monitoring = serving().monitoring
    assert [monitoring.get(path).status_code for path in ("/healthz", "/readyz", "/docs")] == [200, 200, 404]
    assert monitoring.post("/filter", json={}).status_code == 404


def test_decision_series_are_bounded_and_keep_names_as_text():
    client, odd = serving(Mode.SCORE, *[node(f"n{n}", decode_speed=n + 1) for n in range(9)]), 'a"b\\\n{x}'
    for name in [*map(str, range(MOST_DECISIONS + 20)), odd]:
        filtered(client, pod(name, tokens=1), [f"n{n}" for n in range(9)])
    series = samples(client, "firstdone_node_score")
    assert len(series) == MOST_DECISIONS * 5
    assert {each.labels["node"] for each in series} == {"n4", "n5", "n6", "n7", "n8"}
    assert series[-1].labels["workload"] == odd
    client.extender.clock = lambda: NOW + 601
    assert samples(client, "firstdone_node_score") == []


def test_requests_past_the_limits_are_refused(monkeypatch):
    client = serving()
    crowd = client.post("/filter", json={"Pod": SHORT, "NodeNames": ["a"] * (protocol.MOST_NODES + 2)})
    assert (crowd.status_code, crowd.text) == (400, "the request is over the limit of 50,000 nodes\n")
    monkeypatch.setattr(routes, "LARGEST_BODY", 100)
    assert client.post("/filter", content=b" " * 101).status_code == 413
    assert client.post("/filter", content=iter([b" " * 60] * 2)).status_code == 413


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["metadata", "name", "items", "spec", "annotations", "containers"]),
            inner,
            max_size=3,
        )
    ),
    max_leaves=6,
)
_CLIENT = serving()


@given(
    st.sampled_from(["filter", "prioritize", "preempt"]),
    st.binary(max_size=20)
    | st.just(b'{"Pod":{},"NodeNames":' + b"[" * 100_000)
    | st.just(b'{"Pod":{},"NodeNames":["\xff"]}')
    | st.fixed_dictionaries(
        {"Pod": st.just(SHORT) | _JSON, "Nodes": _JSON, "NodeNames": st.just(BOTH) | _JSON}
    ).map(json.dumps),
)
def test_no_request_gets_a_5xx_or_an_exception(verb, body):
    reply = _CLIENT.post(f"/{verb}", content=body)
    assert reply.status_code == 400 or (reply.status_code == 200 and reply.json() is not None)
    assert not any(each.value for each in samples(_CLIENT, "firstdone_errors_total"))


_NAMES = st.lists(
    st.text('ab-1", \\é', max_size=20) | st.text("ab", min_size=30, max_size=60), max_size=30, unique=True
)


@given(_NAMES, st.just([]) | _NAMES, st.booleans(), st.randoms(use_true_random=False))
def test_names_as_bytes_behave_as_a_list_and_a_dict_would(known, others, compact, rng):
    # The empty name is that of a vacant row.
    fleet, offered = [*known, "last"], [*known[::2], *others, "last"]
    rng.shuffle(offered)
    names = Names.read(json.dumps(offered, separators=(",", ":") if compact else None).encode())
    offer = Offer(names, Directory(fleet))
    scores = np.array([rng.randint(0, 10) for _ in offered])

    assert offer.in_order(np.arange(len(fleet)), for_unknown_nodes=-1).tolist() == [
        fleet.index(name) if name and name in fleet else -1 for name in offered
    ]
    assert (
        json.loads(offer.keeping(scores > 5))
        == offer.pick(np.flatnonzero(scores > 5))
        == [name for name, score in zip(offered, scores, strict=True) if score > 5]
    )
    kept = offer.narrowed(Names.read(offer.keeping(scores > 5)))
    assert kept.pick(np.arange(np.count_nonzero(scores > 5))) == offer.pick(np.flatnonzero(scores > 5))
    assert json.loads(offer.scored(scores)) == [
        {"Host": name, "Score": score} for name, score in zip(offered, scores, strict=True)
    ]


def test_fifty_thousand_like_names_all_find_their_rows():
    names = [
        f"ip-10-{n // 256 % 256}-{n % 256}-{n % 7}.eu-west-{n % 3}.compute.internal" for n in range(50_000)
    ]
    assert Directory(names).rows(Names.of(names)).tolist() == list(range(len(names)))
