"""Requests in batches: the cache, precision, the host, and models over several GPUs and pods."""

import json

import pytest
from msgspec.structs import replace
from pytest import approx

from tests.builders import pod, snapshot_of
from tests.estimate.test_estimates import on
from tests.estimate.test_memory import LLAMA, SHAPE, vllm, with_card
from tests.scheduler.asking import parsed

H100 = "H100 80GB HBM3"
BATCH = {"model_size": "16G", "model_shape": json.dumps(SHAPE), "tokens": "1M", "concurrency": 256}


def speed(flags="", *, gpu=H100, gpus=1, model=LLAMA, term="decode", memory=None, **job):
    there = with_card("n", gpu, gpus=gpus, gpu_memory=memory)
    found = on(there, **vllm(f"{model} {flags}") | BATCH | {"prompt_tokens": "1M", "gpus": gpus} | job)["n"]
    return 1e6 / found.terms[term].seconds


def test_a_batch_is_no_larger_than_the_cache_has_room_for():
    job = {"context_tokens": 8192, "memory": "24Gi"}
    assert speed(**job) == speed(**job, concurrency=16) > speed(**job, concurrency=4)
    assert speed("--kv-cache-dtype fp8", **job) > 1.7 * speed(**job)
    assert speed("--gpu-memory-utilization 0.75", **job) < 0.7 * speed(**job)


def test_a_request_holds_its_whole_context_only_at_its_end():
    job = {"context_tokens": 4096}
    assert speed(**job, prompt_tokens="1k") > 1.3 * speed(**job, prompt_tokens="100M")


def test_a_long_prompt_adds_attention():
    job = {"term": "prefill", "memory": "200Gi"}
    assert speed(**job, context_tokens="100k") < 0.7 * speed(**job, context_tokens=1000)


@pytest.mark.parametrize(
    ("gpu", "told", "least", "most"),
    [
        (H100, {"model": f"{LLAMA}-FP8"}, 1.4, 2),
        (H100, {"flags": "-q fp8"}, 1.4, 2),
        ("B200", {"model": f"{LLAMA}-NVFP4"}, 2, 4),
        ("A100", {"model": f"{LLAMA}-FP8"}, 1, 1),
        (H100, {"model": f"{LLAMA}-NVFP4"}, 1, 1),
        (H100, {"model": f"{LLAMA}-AWQ"}, 1, 1),
    ],
)
def test_narrow_numbers_are_faster_only_on_a_card_that_computes_in_them(gpu, told, least, most):
    assert least <= speed(gpu=gpu, term="prefill", **told) / speed(gpu=gpu, term="prefill") <= most


def test_the_host_holds_back_a_small_model_under_vllm_more_than_under_tensorrt():
    def gain(engine):
        job = {
            "model_size": "1G",
            "tokens": "1M",
            "concurrency": 512,
            "context_tokens": 128,
            "engine": engine,
        }
        found = on(with_card("a", "A100"), with_card("b", "B200"), **job)
        return found["a"].terms["decode"].seconds / found["b"].terms["decode"].seconds

    assert 1 < gain("vllm") < 1.3 < gain("tensorrt-llm")


def test_tensor_parallel_over_eight_linked_gpus_is_worth_it_and_over_pcie_less_so():
    def gain(gpu):
        job = {"gpu": gpu, "gpus": 8, "model": "org/chat-70B", "model_size": "140G", "term": "prefill"}
        return speed("-tp 8", **job) / speed("-tp 4", **job)

    assert 1.6 < gain(H100) < 2
    assert gain("H100 PCIe") < gain(H100) - 0.15


def test_data_parallel_copies_share_the_requests():
    assert speed("-dp 4", gpus=4) == approx(4 * speed(concurrency=64))
    assert speed("-dp 4", gpus=4, concurrency=1) == speed(concurrency=1)


def test_a_pipeline_is_kept_busy_only_by_several_requests():
    assert speed("-pp 2", gpus=2, term="prefill") == approx(2 * speed(term="prefill"))
    assert speed("-pp 2", gpus=2, concurrency=1) == speed(concurrency=1)
    assert speed("-pp 2", gpus=2) > 1.2 * speed()


def test_gpus_that_the_engine_is_not_told_to_use_add_no_speed():
    assert speed(gpus=4, term="prefill") == speed(term="prefill")


def test_a_gangs_tokens_are_shared_among_its_models():
    cache = snapshot_of(with_card("n", H100))
    work = parsed(pod(**vllm(LLAMA) | BATCH)).work

    def seconds(**sizes):
        return cache.estimator.estimate(replace(work, **sizes)).terms["decode"].seconds[0]

    assert seconds(gang_pods=4) == approx(seconds() / 4)
    assert seconds(gang_pods=4, model_pods=2) == approx(seconds(model_pods=2) / 2)


@pytest.mark.parametrize("job", [vllm(LLAMA) | BATCH, BATCH | {"task": "train"}, {"duration": "a100=9h"}])
def test_the_top_of_a_range_is_at_most_three_times_its_bottom(job):
    found = on(with_card("n", H100), **job | {"tokens": "1000M"})["n"]
    assert 2 < found.high / found.low <= 3


def test_pods_that_share_a_rate_get_what_each_would_alone():
    jobs = [
        parsed(
            pod(**vllm(LLAMA) | BATCH | {"context_tokens": 4096, "prompt_tokens": prompts, "tokens": tokens})
        ).work
        for prompts, tokens in (("1M", "1M"), ("2M", "2M"), ("9M", "1M"), ("1M", "1M"))
    ]
    shared = snapshot_of(with_card("n", H100)).estimator
    alone = [snapshot_of(with_card("n", H100)).estimator.estimate(each).total[0] for each in jobs]
    assert [shared.estimate(each).total[0] for each in jobs] == alone
