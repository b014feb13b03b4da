"""Seconds on each node, from declared, measured, borrowed and missing figures."""

from typing import NamedTuple

import msgspec
import pytest
from pytest import approx

from firstdone.estimate.hardware import cards
from firstdone.estimate.memory import misfit_reason
from firstdone.estimate.seconds import Source
from firstdone.estimate.totals import Tier
from firstdone.kube.objects import NodeObject, PodObject
from firstdone.workload.node import read_node
from firstdone.workload.pod import read_pod
from tests.bench.fleets import probed_node
from tests.builders import NOW, miner, node, pod, rtx4090, running, snapshot_of

TWINS = {"nvidia.com/gpu.product": "Acme-X1", "node.kubernetes.io/instance-type": "big"}


class Part(NamedTuple):
    seconds: float
    source: str


class OnNode(NamedTuple):
    terms: dict[str, Part]
    total: float
    low: float
    high: float
    tier: int
    # Why it is refused.
    reason: str | None
    # No node that it fits has a lower tier, or the same tier and fewer seconds.
    first: bool


def on(*cluster, **job):
    """The job's estimate on each node."""
    parsed, cache = read_pod(msgspec.convert(pod(**job), PodObject), now=NOW), snapshot_of(*cluster)
    found = cache.estimate(parsed, NOW)
    ranks = list(zip(~found.fits, found.tier, found.total, strict=True))
    return {
        name: OnNode(
            {
                key: Part(term.seconds[row], Source(term.source[row]).word)
                for key, term in found.terms.items()
            },
            found.total[row],
            *found.bounds(row),
            found.tier[row],
            None if found.fits[row] else misfit_reason(found.work, found.memory[row]),
            ranks[row] == min(ranks),
        )
        for name, row in cache.fleet.rows.items()
    }


def seconds(prospect, term):
    return prospect.terms[term].seconds if term in prospect.terms else 0


def card(*, bandwidth=900e9, cold=2e9, warm=5e9, memory=24 * 2**30, kind="cuda"):
    figures = {"cold_load": cold, "warm_load": warm, "memory_bandwidth": bandwidth}
    return {"id": f"{bandwidth}", "kind": kind, "name": "Acme", "memory_bytes": memory} | {
        name: {"value": value} for name, value in figures.items()
    }


def probed(name, *cards, models=None, complete=False, **options):
    probe = {"profile": {"version": 1, "devices": list(cards or [card()])}}
    if models is not None:
        probe["models"] = {"version": 1, "models": models, "complete": complete}
    return node(name, probe=probe, **{"gpus": max(1, len(cards))} | options)


@pytest.mark.parametrize(
    ("job", "totals"),
    [
        ({"tokens": "50k"}, (342.5, 387.6)),
        ({"tokens": "50k", "model_size": "20Gi"}, (372.3, 399.0)),
        ({"tokens": "5k", "model_size": "20Gi"}, (64.1, 50.2)),
    ],
)
def test_the_reference_estimates(job, totals):
    found = on(rtx4090(), miner(), model="9b", **job)
    assert (found["miner"].total, found["rtx4090"].total) == approx(totals, abs=0.05)


def test_the_terms_add_up():
    declared = node("n", cold_load_speed="2GB/s", decode_speed="50", prefill_speed="1000", startup_time="7s")
    found = on(declared, model_size="10G", tokens=500, prompt_tokens="3k")["n"]
    assert {name: term.seconds for name, term in found.terms.items()} == approx(
        {"startup": 7, "load": 5, "prefill": 3, "decode": 10}
    )
    assert found.low < found.total == approx(25)


def test_two_annotations_and_probe_data_give_a_full_estimate():
    found = on(probed("quick"), probed("halved", card(bandwidth=450e9)), model_size="20Gi", tokens="5k")
    assert {name: term.source for name, term in found["quick"].terms.items()} == {
        "load": "measured",
        "decode": "predicted",
    }
    # No engine can read the weights faster than the memory gives them.
    assert 1 < seconds(found["quick"], "decode") / (5000 * 20 * 2**30 / 900e9) < 1.5
    assert 1.7 < seconds(found["halved"], "decode") / seconds(found["quick"], "decode") <= 2


def test_what_is_declared_outranks_the_probe():
    found = on(probed("n", cold_load_speed="1GB/s", gpu_memory="80Gi"), model_size="40G", tokens=1)["n"]
    assert (seconds(found, "load"), found.terms["load"].source) == (approx(40), "declared")


@pytest.mark.parametrize(
    ("job", "fits"),
    [
        ({"model_size": "92G"}, True),
        ({"model_size": "94G"}, False),
        ({"model_size": "180G", "gpus": 2}, True),
        ({"model_size": "94G", "gpus": 2, "multi_gpu": "ddp"}, False),
        ({"model_size": "500G", "gpu_memory_needed": "100G"}, True),
        ({"model_size": "1G", "gpu_memory_needed": "101G"}, False),
        ({"model_size": "500G", "gpus": 0}, True),
    ],
)
def test_the_fit_rule(job, fits):
    reason = on(node("n", gpus=2, gpu_memory="100G"), tokens=1, **job)["n"].reason
    assert reason is None if fits else "gpu-memory-needed" in reason


def test_a_node_with_no_figures_is_usable_and_ranks_after_a_known_one():
    partly = node("partly", decode_speed="10000")
    found = on(rtx4090(), miner(), node("bare"), partly, model="9b", model_size="20Gi", tokens="500k")
    assert [each.tier for each in found.values()] == [Tier.SOUND, Tier.SOUND, Tier.GUESSED, Tier.GUESSED]
    assert found["partly"].total == approx(sum(term.seconds for term in found["partly"].terms.values()))
    assert found["bare"].terms["decode"].source == "guessed"
    assert on(rtx4090(), node("bare"), model="9b", model_size="40Gi", tokens="5k")["bare"].first


def test_a_guess_takes_the_same_seconds_whichever_slow_nodes_there_are():
    slow = node("slow", decode_speed="0.5", cold_load_speed="1MB/s")
    job = {"model_size": "10G", "tokens": "5k"}
    fleet = node("bare"), node("quick", decode_speed="100", cold_load_speed="1GB/s")
    assert on(*fleet, slow, **job)["bare"] == on(*fleet, **job)["bare"]


def test_a_card_that_seems_too_small_ranks_after_a_guess_and_keeps_its_seconds():
    small, large = (node(gpu, gpu=gpu, cold_load_speed="1GB/s") for gpu in ("A10", "A40"))
    job = {"model": "Qwen/Qwen3-14B", "tokens": "5k"}
    found = on(small, large, node("bare"), **job)
    assert [each.tier for each in found.values()] == [Tier.SMALL, Tier.SOUND, Tier.GUESSED]
    assert found["A10"].total == on(small, **job)["A10"].total


def test_a_node_borrows_from_its_twin_and_from_no_other():
    other = TWINS | {"node.kubernetes.io/instance-type": "small"}
    fleet = probed("measured", labels=TWINS), node("twin", labels=TWINS), node("cousin", labels=other)
    found = on(*fleet, model_size="10G", tokens="5k")
    assert found["twin"].total == approx(found["measured"].total)
    assert {term.source for term in found["twin"].terms.values()} == {"borrowed"}
    assert found["cousin"].tier > Tier.SOUND
    assert on(*fleet, model_size="30G", tokens="5k")["twin"].reason


def test_a_declared_speed_carries_its_factor_to_the_predicted_nodes():
    known = node("known", memory_bandwidth="500GB/s", decode_speed="9b=400")
    same, better = node("same", memory_bandwidth="500GB/s"), node("better", memory_bandwidth="1000GB/s")
    found = on(known, same, better, model="9b", tokens="4k")
    assert found["known"].total == approx(found["same"].total) == 10
    assert 5 <= found["better"].total < 7


def test_a_node_known_only_by_name_is_predicted_from_the_catalogue():
    fleet = node("a", gpu="NVIDIA GeForce RTX 4090"), node("b", labels={"nvidia.com/gpu.product": "Tesla-T4"})
    found = on(*fleet, tokens="5k")
    assert found["b"].total > 2 * found["a"].total
    assert "of 15 GiB" in on(*fleet, model_size="20Gi", tokens=1)["b"].reason


def test_load_is_cold_warm_blended_or_downloaded_by_the_inventory():
    def holding(name, cached):
        return probed(name, models=[{"name": "org/m", "bytes": 10e9, "cached": cached}])

    lacking = probed("lacking", models=[], complete=True, download_speed="100MB/s")
    fleet = holding("cold", 0), holding("half", 0.5), holding("warm", 1), lacking, probed("unsure", models=[])
    loads = {name: seconds(each, "load") for name, each in on(*fleet, model="Org/M", tokens=1).items()}
    assert loads == approx({"cold": 5, "half": 3.5, "warm": 2, "lacking": 102, "unsure": 5})


def test_a_name_that_is_only_a_label_is_not_downloaded():
    found = on(probed("n", models=[], complete=True), model="9b", model_size="10G", tokens=1)
    assert seconds(found["n"], "load") == approx(5)


def test_a_size_that_a_probe_saw_ranks_a_small_card_last_and_refuses_nothing():
    big = probed("big", card(memory=80e9, bandwidth=100e9), models=[{"name": "m", "bytes": 40e9}])
    found = on(big, probed("small"), model="m", tokens="5k")
    assert (found["big"].first, found["small"].reason) == (True, None)
    assert found["small"].tier > Tier.SOUND


@pytest.mark.parametrize(("source", "load"), [("node", 5), ("shared", 25), ("download", 52)])
def test_the_model_source_chooses_the_speed(source, load):
    declared = probed("n", shared_load_speed="400MB/s", download_speed="200MB/s")
    assert seconds(on(declared, model_size="10G", tokens=1, model_source=source)["n"], "load") == approx(load)


@pytest.mark.parametrize(("began", "load"), [(NOW - 1, 8), (NOW - 60, 5)])
def test_a_pod_that_is_still_loading_shares_the_disk(began, load):
    neighbour = running("other", "n", since=began, model_size="10G", tokens="1M")
    assert seconds(
        on(probed("n", card(), card()), neighbour, model_size="10G", tokens=1)["n"], "load"
    ) == approx(load)


def test_a_node_that_lacks_the_image_pulls_it():
    images = {"images": [{"names": ["example.com/job:latest"], "sizeBytes": 6 * 10**9}]}
    found = on(probed("has", status=images), probed("lacks", download_speed="200MB/s"), tokens=1)
    assert (seconds(found["has"], "pull"), seconds(found["lacks"], "pull")) == (0, approx(30))


def test_the_snapshot_keeps_all_of_a_profile_that_estimates_read():
    source = probed_node(1)
    whole = read_node(msgspec.convert(source, NodeObject))
    kept = snapshot_of(source).node(whole.name)

    assert len(kept.profile.pairs) == 1 < len(whole.profile.pairs)
    for hardware in (cards.gpu_hardware, cards.cpu_hardware, cards.gpu_name):
        assert repr(hardware(kept)) == repr(hardware(whole))


def test_a_node_of_unknown_memory_ranks_below_one_where_the_model_is_known_to_fit():
    job, vague = {"model": "9b", "model_size": "40Gi", "tokens": "5k"}, rtx4090(gpu_memory=None)
    found = on(vague, miner(), **job)
    assert (found["miner"].first, found["rtx4090"].reason) == (True, None)
    assert found["rtx4090"].tier > Tier.SOUND
    assert (
        on(node("slow", decode_speed="1", cold_load_speed="1GB/s"), miner(), **job)["slow"]
        .terms["load"]
        .source
        == "declared"
    )
    for other in (miner(gpu_memory=None), miner(gpu_memory="8Gi")):
        assert on(vague, other, **job)["rtx4090"].total == approx(61.6, abs=0.1)


def test_a_pod_with_no_gpu_is_estimated_on_the_cpu():
    both = probed("n", card(), card(kind="cpu", bandwidth=30e9), decode_speed="500")
    assert on(both, gpus=0, model_size="3G", tokens=100)["n"].total > 100 * 3e9 / 30e9


def test_a_pod_that_asks_for_a_gpu_is_never_ranked_by_the_cpu():
    blind = [probed(name, card(kind="cpu", bandwidth=speed)) for name, speed in (("a", 30e9), ("b", 300e9))]
    found = on(*blind, model_size="3G", tokens=100)
    assert found["a"].terms["decode"].source == "guessed"
    assert found["a"].total == found["b"].total


def test_a_caller_goes_only_where_its_server_is_ready_and_runs_at_that_gpus_speed():
    servers = running("up", "miner", serves="9b"), running("starting", "rtx4090", serves="9b", ready=False)
    found = on(
        rtx4090(),
        miner(startup_time="9s"),
        *servers,
        gpus=0,
        model="9b",
        model_size="900G",
        tokens=146,
        reuse_server=True,
    )
    assert found["miner"].total == approx(1)
    assert "no Ready pod" in found["rtx4090"].reason


def test_a_caller_goes_nowhere_else_even_where_a_probe_has_seen_its_model():
    fleet = [probed(name, models=[{"name": "9b", "bytes": 9e9}]) for name in ("with", "without")]
    found = on(*fleet, running("up", "with", serves="9b"), gpus=0, model="9b", tokens=1, reuse_server=True)
    assert (found["with"].reason, found["without"].reason[:12]) == (None, "no Ready pod")


def test_batching_interconnect_and_training_scale_even_a_node_that_declares_only_speeds():
    fleet = [
        node(path, gpus=2, decode_speed="100", prefill_speed="2000", interconnect=path)
        for path in ("nvlink", "shm")
    ]
    assert (
        on(*fleet, tokens=1000, model_size="14G", concurrency=8)["shm"].total
        < on(*fleet, tokens=1000, model_size="14G")["shm"].total
    )
    trained = on(*fleet, gpus=2, multi_gpu="fsdp", model_size="14G", tokens="1M")
    assert 2.5 < seconds(trained["shm"], "train") / seconds(trained["nvlink"], "train") < 3.1
    assert "decode" not in trained["shm"].terms
