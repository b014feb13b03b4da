"""Which nodes a pod fits: what is certain refuses, and what is inferred ranks."""

import json
import shlex

import pytest
from pytest import approx

from tests.builders import NOW, node, running
from tests.estimate.learned.finishing import School
from tests.estimate.test_estimates import card, on, probed, seconds
from tests.scheduler.asking import BUSY, outcome

GIB = 2**30
LLAMA = "meta-llama/Llama-3.1-8B"
SHAPE = {"layers": 32, "cache_bytes": 2**17, "longest_context": 2**17, "cache_heads": 8}


def with_card(name, gpu, *models, **options):
    listed = {"models": {"version": 1, "complete": True, "models": models}} if models else {}
    return node(name, gpu=gpu, probe=listed, **{"cold_load_speed": "2GB/s"} | options)


FAST_24, SLOW_48 = with_card("24", "RTX 4090"), with_card("48", "RTX A6000")
BOTH = FAST_24, SLOW_48
SHAPED = with_card("lister", "Tesla T4", {"name": LLAMA, "bytes": 16e9, "shape": SHAPE})


def vllm(arguments):
    return {"container": {"command": ["vllm", "serve", *shlex.split(arguments)]}, "model_source": "node"}


def llama_cpp(arguments):
    return {"container": {"command": ["llama-server", "-m", *shlex.split(arguments)]}}


def on_24(*others, **job):
    """What comes of the small card, which is the faster."""
    found = on(*BOTH, *others, **{"tokens": "50k"} | job)["24"]
    return "refused" if found.reason else "best" if found.first else "last" if found.tier else "slower"


@pytest.mark.parametrize(("flags", "expected"), [("", "best"), ("--dtype float32", "last")])
def test_vllm_needs_half_of_a_float32_checkpoint_unless_told_to_keep_it(flags, expected):
    lister = with_card("lister", "Tesla T4", {"name": "org/old-7b", "bytes": 28e9})
    assert on_24(lister, **vllm(f"org/old-7b {flags}")) == expected


class TestASizeFromTheName:
    def test_it_ranks_a_card_that_is_too_small_last_and_never_refuses_it(self):
        assert on_24(**vllm("Qwen/Qwen3-14B")) == "last"
        assert on_24(**vllm("Qwen/Qwen3-14B --gpu-memory-utilization 0.5")) == "last"

    @pytest.mark.parametrize(
        "arguments", ["Qwen/Qwen3-14B-AWQ", "Qwen/Qwen3-14B -q fp8", "Qwen/Qwen3-14B -q awq"]
    )
    def test_a_quantised_model_goes_to_the_faster_card(self, arguments):
        assert on_24(**vllm(arguments)) == "best"

    def test_a_probes_figure_outranks_it_and_a_guess_that_annotate_wrote(self):
        lister = with_card("lister", "Tesla T4", {"name": "Qwen/Qwen3-14B", "bytes": 8e9})
        job = {"model": "Qwen/Qwen3-14B", "tokens": 1}
        assert seconds(on(lister, **job)["lister"], "load") == approx(4)
        assert seconds(
            on(lister, **job, model_size="29G", model_size_guessed="true")["lister"], "load"
        ) == approx(4)
        assert on_24(model_size="29G", model_size_guessed="true") == "last"

    @pytest.mark.parametrize("arguments", ["meta-llama/Llama-3.1-70B", "Qwen/Qwen3-14B --max-model-len 128K"])
    def test_where_it_seems_to_fit_nowhere_the_largest_card_is_its_best_chance(self, arguments):
        assert on_24(**vllm(arguments)) == "last"

    @pytest.mark.parametrize("length", [{"tokens": "5k"}, {"tokens": None, "duration": "2h"}])
    def test_a_pod_is_not_held_for_a_larger_card_on_its_word(self, length):
        owner = running("owner", "48", since=NOW - 59, duration="60s")
        assert outcome(*BOTH, owner, model="Qwen/Qwen3-14B", **length)[0] == ["24"]

    def test_a_finished_job_settles_it_for_every_card_of_that_memory(self):
        school = School(*BOTH, with_card("another", "RTX 3090"), with_card("16", "Tesla T4"))
        job = {"model": "Qwen/Qwen3-14B", "model_size": None}
        school.finish("24", 300, **job)
        assert [school.term(on, "load", **job).source == "guessed" for on in ("24", "another", "16")] == [
            False,
            False,
            True,
        ]

    def test_it_leaves_a_node_with_no_load_speed_worth_waiting_for(self):
        nodes = node("fast", decode_speed="200"), node("slow", decode_speed="10")
        owner = running("owner", "fast", since=NOW - 40, tokens="12k")
        assert outcome(*nodes, owner, model="llama-8b")[0] == "held"


class TestNames:
    @pytest.mark.parametrize(
        ("model", "loads"),
        [
            ("/models/org/chat", (8, 328)),
            ("/hf/hub/models--org--chat/snapshots/0a1b", (8, 328)),
            ("/models/other/chat", (328, 8)),
        ],
    )
    def test_a_path_finds_its_own_model_on_a_nodes_disk(self, model, loads):
        nodes = [
            with_card(name, "RTX A6000", {"name": f"{name}/chat", "bytes": 16e9}, download_speed="50MB/s")
            for name in ("org", "other")
        ]
        found = on(*nodes, model=model, tokens=1)
        assert (seconds(found["org"], "load"), seconds(found["other"], "load")) == approx(loads)

    def test_a_path_finds_a_server_of_its_model(self):
        server = running("server", "48", serves="org/chat", model="/models/org/chat", model_size="8G")
        found = on(*BOTH, server, gpus=0, model="/srv/team/org/chat", reuse_server="true", tokens=100)
        assert found["24"].reason
        assert seconds(found["48"], "decode") == seconds(
            on(SLOW_48, model_size="8G", tokens=100)["48"], "decode"
        )

    @pytest.mark.parametrize("declared", ["chat=50", "org/chat=50, chat=1"])
    def test_a_path_finds_a_declared_speed(self, declared):
        assert on(node("n", decode_speed=declared), model="/models/org/chat", tokens=100)[
            "n"
        ].total == approx(2)


class TestContext:
    def test_a_guessed_cache_only_ranks(self):
        assert on_24(model=LLAMA, model_size="16G", context_tokens=8192) == "best"
        assert on_24(model=LLAMA, model_size="16G", context_tokens=131_072) == "last"
        assert on_24(**vllm(f"{LLAMA} --max-model-len 128K"), model_size="16G") == "last"

    def test_it_ranks_nodes_whose_load_speed_is_guessed_anyway(self):
        bare = node("24", gpu="RTX 4090"), node("48", gpu="RTX A6000")
        found = on(*bare, model=LLAMA, model_size="16G", context_tokens=131_072, tokens="50k")
        assert found["48"].tier < found["24"].tier

    def test_one_nodes_reading_of_the_shape_refuses_another_node(self):
        job = {"model": LLAMA, "model_size": "16G", "context_tokens": 131_072, "tokens": 1}
        assert "16 GiB of cache for 131,072 tokens" in on(*BOTH, SHAPED, **job)["24"].reason
        assert on_24(SHAPED, **job | {"model_size": None}) == "last"

    def test_a_shape_on_the_pod_serves_as_a_probes(self):
        job = {"model_size": "16G", "context_tokens": 131_072}
        sliding = {"window_cache_bytes": 2**17, "window": 4096}
        assert on_24(**job, model_shape=json.dumps(SHAPE)) == "refused"
        assert on_24(**job, model_shape=json.dumps(sliding)) == "best"

    @pytest.mark.parametrize(
        ("flags", "result"),
        [
            ("--max-model-len 128K", "refused"),
            ("--max-model-len 128K --config more.yaml", "last"),
            ("--max-model-len 96K --kv-cache-dtype fp8", "best"),
            ("--max-model-len 32K --max-num-seqs 16", "best"),
            ("--max-model-len auto", "best"),
            ("", "last"),
        ],
    )
    def test_vllm_needs_room_for_one_request_of_its_longest_context(self, flags, result):
        assert on_24(**vllm(f"{LLAMA} {flags}"), model_size="16G", model_shape=json.dumps(SHAPE)) == result

    def test_the_requests_that_a_pod_says_it_runs_at_once_each_have_a_cache(self):
        assert on_24(SHAPED, model=LLAMA, model_size="16G", context_tokens=8192, concurrency=16) == "last"


class TestTheEnginesShare:
    def test_a_stated_share_refuses_and_says_so(self):
        found = on(*BOTH, **vllm("org/chat --gpu-memory-utilization=0.7"), model_size="18Gi", tokens=1)
        assert "70% of 24 GiB" in found["24"].reason
        assert found["48"].reason is None

    def test_the_default_share_only_ranks(self):
        assert on_24(**vllm("org/chat"), model_size="22Gi") == "last"
        assert on_24(**vllm("org/chat --gpu-memory-utilization 0.98"), model_size="22Gi") == "best"

    def test_a_share_is_of_the_whole_card_where_mps_divides_it(self):
        labels = {"nvidia.com/gpu.replicas": "2", "nvidia.com/gpu.sharing-strategy": "mps"}
        halves = node("n", gpus=2, gpu_memory="48Gi", decode_speed=10, labels=labels)
        assert (
            on(halves, **vllm("org/chat --gpu-memory-utilization 0.45"), model_size="20Gi")["n"].reason
            is None
        )

    @pytest.mark.parametrize(
        "started",
        [
            vllm("org/chat --cpu-offload-gb 20"),
            vllm("org/chat -q bitsandbytes"),
            llama_cpp("/m/chat.gguf -ngl 20"),
            llama_cpp("/m/chat.gguf -ngl 99 --cpu-moe"),
            llama_cpp("/m/chat.gguf -ot exps=CPU"),
        ],
    )
    def test_flags_that_leave_less_on_the_gpu_lift_a_refusal(self, started):
        assert on_24(**started, model_size="40G") != "refused"

    @pytest.mark.parametrize(
        "started", [vllm("org/chat --cpu-offload-gb 2"), llama_cpp("/m/chat.gguf -ngl 99")]
    )
    def test_flags_that_leave_too_much_do_not(self, started):
        assert on_24(**started, model_size="40G") == "refused"


class TestSeveralGpus:
    UNLIKE = probed("n", card(), card(bandwidth=400e9, memory=8 * GIB))

    @pytest.mark.parametrize(
        ("split", "largest"), [("layer", 29.7), ("tensor", 14.8), ("fsdp", 14.8), ("ddp", 7.4)]
    )
    def test_only_a_layer_split_can_fill_unlike_cards(self, split, largest):
        def reason(size):
            return on(self.UNLIKE, gpus=2, multi_gpu=split, model_size=f"{size}Gi", tokens=1)["n"].reason

        assert reason(largest) is None
        assert "exceed 93%" in reason(largest + 0.2)

    def test_a_name_that_covers_two_memories_refuses_only_what_fits_neither(self):
        either = node("a100", labels={"nvidia.com/gpu.product": "A100"}, cold_load_speed="2GB/s")
        assert on(either, SLOW_48, model_size="42Gi", tokens="50k")["a100"].tier
        assert on(either, model_size="70Gi", tokens=1)["a100"].reason is None
        assert on(either, model_size="76Gi", tokens=1)["a100"].reason

    def test_gpus_that_the_engine_is_not_told_to_use_are_not_counted_on(self):
        nodes = with_card("24", "RTX 4090", gpus=2), with_card("48", "RTX A6000", gpus=2)
        job = {"gpus": 2, "model_size": "30G", "tokens": "50k"}
        assert on(*nodes, **vllm("org/chat"), **job)["24"].tier
        assert on(*nodes, **vllm("org/chat -tp 2"), **job)["24"].first

    def test_each_pod_of_a_model_holds_and_loads_its_share(self):
        eight = with_card("n", "H100 80GB HBM3", gpus=8)
        job = {"gpus": 8, "model_size": "1300G", "tokens": 1}
        assert seconds(on(eight, model_pods=4, **job)["n"], "load") == approx(1300 / 4 / 2)
        assert "in each of 2 pods" in on(eight, model_pods=2, **job)["n"].reason

    def test_tensor_parallel_beyond_the_pods_gpus_shares_the_model(self):
        assert on_24(**vllm("org/chat -tp 2"), model_size="30Gi") == "best"

    @pytest.mark.parametrize("job", [{"model_pods": 2}, vllm("org/chat -tp 2")])
    def test_the_pods_of_one_model_are_a_gang_and_none_is_held_alone(self, job):
        assert outcome(*BUSY, **job, model_size="1G") == (["slow"], "gang")


def in_image(image, line="", args=""):
    return {"container": {"image": image, "command": shlex.split(line), "args": shlex.split(args)}}


@pytest.mark.parametrize(
    "started",
    [
        in_image("ghcr.io/ggml-org/llama.cpp:full-cuda", args="--server -m /m/chat.gguf"),
        in_image("lab/llamacpp", "./main -m chat.gguf"),
        in_image("ollama/ollama", "bash /entry.sh"),
        in_image("lab/agent-ollama"),
        in_image("job", "llama-perplexity -m /m/chat.gguf"),
        in_image("job", "env GGML_CUDA_ENABLE_UNIFIED_MEMORY=1 llama-cli -m /m/chat.gguf -ngl 99"),
        in_image("job", "python generate.py --load_in_4bit"),
        in_image("job", "lm_eval --model_args pretrained=org/chat,load_in_4bit=True"),
        in_image("job", "koboldcpp --gpulayers 20"),
        in_image("job", "python -m sglang.launch_server --model org/chat --torchao-config int4wo-128"),
        in_image("job", "axolotl train lora.yml"),
        vllm("org/chat --load-format bitsandbytes"),
    ],
    ids=str,
)
def test_what_shrinks_or_spills_is_not_refused(started):
    assert on_24(**started, model_size="40G") != "refused"


@pytest.mark.parametrize(
    "started",
    [
        in_image("job", "python generate.py --quantization none"),
        in_image("job", "python generate.py --quantization awq"),
        in_image("job", "python -m llama_cpp.server --model chat.gguf --n_gpu_layers -1"),
        vllm("org/chat --gpu-memory-util 0.5 --api-key $(KEY)") | {"model_size": "18G"},
    ],
    ids=str,
)
def test_what_keeps_it_all_on_the_gpu_is(started):
    assert on_24(**{"model_size": "40G"} | started) == "refused"


@pytest.mark.parametrize(
    ("line", "fits"),
    [
        ("vllm serve Qwen/Qwen3-14B -dp 4 $(MORE)", False),
        ("vllm serve Qwen/Qwen3-30B-A3B -dp 4", True),
        ("sglang serve Qwen/Qwen3-30B-A3B --dp 4", False),
        ("sglang serve Qwen/Qwen3-30B-A3B --tp 4 --dp 4 --enable-dp-attention", True),
    ],
)
def test_only_vllm_divides_experts_among_its_copies_unasked(line, fits):
    found = on(with_card("n", "RTX 4090", gpus=4), **in_image("job", line), gpus=4, model_size="30G")
    assert (found["n"].reason is None) == fits


@pytest.mark.parametrize(
    ("flags", "refused"),
    [
        ("-q fp8 --dtype bfloat16", ["T4", "V100"]),
        ("-q awq", ["V100"]),
        ("-q mxfp4", ["V100"]),
        ("-q gptq", []),
    ],
)
def test_the_most_demanding_number_format_decides_which_cards_are_too_old(flags, refused):
    cards = [with_card(name.lower(), name) for name in ("L4", "T4", "V100")]
    found = on(*cards, **vllm(f"org/chat {flags}"), model_size="4G")
    assert sorted(name.upper() for name in found if found[name].reason) == refused
