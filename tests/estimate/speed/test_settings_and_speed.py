"""How context, offloading, experts and an engine's flags change the time."""

import json

import pytest
from pytest import approx

from tests.builders import node
from tests.estimate.test_estimates import card, on, probed, seconds
from tests.estimate.test_memory import FAST_24, LLAMA, SHAPE, llama_cpp, vllm, with_card

H100 = with_card("n", "H100 80GB HBM3")
HALF = {"model_size": "40G", "gpu_memory_needed": "20G"}


def term(name="decode", there=H100, **job):
    return seconds(on(there, **{"tokens": 1000} | job)[there["metadata"]["name"]], name)


def test_decode_slows_about_fourfold_over_128k_tokens_as_measured_on_an_rtx_4090():
    job = {"there": FAST_24, "model": "Llama-3-8B-Q4_0.gguf", "engine": "llama.cpp"}
    assert term(**job, context_tokens=131_072) / term(**job) == approx(175.43 / 41.66, rel=0.15)


def test_a_models_own_cache_sets_the_slowing():
    job = {"model_size": "16G", "engine": "vllm"}
    short = term(**job)
    whole, half = (
        term(**job, context_tokens="100k", model_shape=json.dumps({"cache_bytes": size})) - short
        for size in (2**17, 2**16)
    )
    assert whole == approx(2 * half) == approx(1000 * 100_000 * 2**17 / 3.35e12, rel=0.1)


def test_a_context_slows_a_declared_speed_too():
    declared = with_card("n", "H100 80GB HBM3", decode_speed=100)
    assert term(there=declared, model=LLAMA) == approx(10)
    assert term(there=declared, model=LLAMA, context_tokens="128k") > 14


def test_an_engines_longest_context_does_not_set_the_speed():
    assert term(**vllm(f"{LLAMA} --max-model-len 128K")) == term(**vllm(LLAMA))


def test_concurrency_from_a_flag_widens_the_range_to_one_request_at_a_time():
    capped, stated, alone = (
        on(H100, tokens="1M", **job)["n"]
        for job in (vllm(f"{LLAMA} --max-num-seqs 32"), vllm(LLAMA) | {"concurrency": 32}, vllm(LLAMA))
    )
    assert capped.total == stated.total
    assert capped.low < stated.low < stated.high < alone.total < capped.high


@pytest.mark.parametrize(
    ("line", "requests"),
    [
        ("vllm run-batch", 256),
        ("python -m vllm.entrypoints.openai.run_batch", 256),
        ("vllm bench throughput", 256),
        ("python -m sglang.bench_offline_throughput", 256),
        ("vllm run-batch --max-num-seqs 8", 8),
        ("vllm serve", 1),
    ],
)
def test_a_program_that_has_all_its_requests_from_the_start_runs_them_together(line, requests):
    job = {"tokens": "1M", "container": {"command": [*line.split(), "--model", LLAMA]}, "model": None}
    assert term(**job) == term(**job, concurrency=requests)
    assert (term(**job) < term(**job, concurrency=1) / 5) == (requests > 1)


def test_experts_are_read_from_the_name_and_a_probes_reading_outranks_that():
    name = "Qwen/Qwen3-30B-A3B"
    listed = with_card("n", "H100 80GB HBM3", {"name": name, "bytes": 60e9, "shape": {"active_bytes": 9e9}})
    job = {"model": name, "model_size": "60G"}
    assert term(**job) == approx(term(**job, active_size="6G"))
    assert term(there=listed, model=name) == approx(term(**job, active_size="9G"))


class TestOffloading:
    def test_llama_cpp_reads_the_rest_at_the_hosts_speed(self):
        hosts = [probed("n", card(), card(kind="cpu", bandwidth=each), gpus=1) for each in (35e9, 140e9)]
        slow, fast = (term(there=each, engine="llama.cpp", **HALF) for each in hosts)
        assert slow - fast == approx(1000 * 20 * (1 / 25 - 1 / 100))
        assert term(there=FAST_24, engine="llama.cpp", **HALF) > 200

    @pytest.mark.parametrize(("name", "passes"), [("decode", 1000), ("prefill", 10)])
    def test_vllm_reads_it_over_the_link(self, name, passes):
        job = vllm("org/chat --cpu-offload-gb 20") | {"model_size": "40G", "prompt_tokens": 5120}
        slow, fast = (
            term(name, with_card("n", "RTX 4090", link_speed=each), **job) for each in ("5GiB/s", "20GiB/s")
        )
        assert slow - fast == approx(passes * (20 / 5 - 20 / 20))

    def test_layers_left_off_the_gpu_count_by_the_models_depth(self):
        job = {"model_size": "40G", "model_shape": json.dumps(SHAPE)}
        assert term(**llama_cpp("/m/a.gguf -ngl 16"), **job) == approx(term(engine="llama.cpp", **job | HALF))
        assert term(**llama_cpp("/m/a.gguf -ngl 33"), **job) == term(**llama_cpp("/m/a.gguf"), **job)

    def test_about_as_many_layers_as_the_name_suggests_are_all_of_them(self):
        assert term(**llama_cpp("/m/qwen2.5-7b.gguf -ngl 29")) == term(**llama_cpp("/m/qwen2.5-7b.gguf"))

    def test_a_declared_speed_is_used_as_given(self):
        assert term(there=node("n", decode_speed=10), **HALF) == approx(100)

    def test_memory_needed_beside_a_size_from_the_name_is_not_taken_for_offloading(self):
        assert term(model=LLAMA, gpu_memory_needed="6G") == term(model=LLAMA)


def test_vllms_start_up_grows_with_the_model_within_what_users_report():
    times = [
        term("startup", engine="vllm", model_size=f"{size}G", gpu_memory_needed="1G")
        for size in (1, 16, 70, 700)
    ]
    assert 59 <= times[0] < times[1] < times[2] < times[3] <= 260
    assert term("startup", **vllm(f"{LLAMA} --enforce-eager")) == 25


def test_with_no_cuda_graphs_the_host_sets_the_pace_and_more_gpus_gain_little():
    eight = with_card("n", "H100 80GB HBM3", gpus=8)
    four_wide, eight_wide = (
        term(there=eight, gpus=gpus, **vllm(f"org/chat-70B -tp {gpus} --enforce-eager")) for gpus in (4, 8)
    )
    # Splitwise measured 33.6 tokens a second on both.
    assert [four_wide, eight_wide] == approx([1000 / 33.6] * 2, rel=0.15)
