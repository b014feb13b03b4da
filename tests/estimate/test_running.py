"""A pod is never sent where it must fail, nor refused where it would run."""

import shlex

import pytest
from pytest import approx

from firstdone.estimate.totals import Tier
from tests.builders import pod, snapshot_of
from tests.estimate.test_estimates import card, on, probed, seconds
from tests.estimate.test_memory import FAST_24, llama_cpp, vllm, with_card
from tests.scheduler.asking import parsed

FOURS = with_card("24", "RTX 4090", gpus=4), with_card("48", "RTX A6000", gpus=4)


def runs(line):
    return {"container": {"command": shlex.split(line)}, "model_source": "node"}


def fate(*nodes, **job):
    """On the first of the nodes."""
    found = next(iter(on(*nodes, **{"tokens": 1000} | job).values()))
    return "refused" if found.reason else "doubted" if found.tier else "sound"


class TestSpilling:
    @pytest.mark.parametrize(
        "started",
        [
            llama_cpp("/m/a.gguf"),
            llama_cpp("/m/a.gguf -ngl auto"),
            {"container": {"image": "ollama/ollama"}},
            {"engine": "ollama"},
        ],
    )
    def test_what_does_not_fit_stays_on_the_host_and_is_slow(self, started):
        found = on(FAST_24, with_card("48", "RTX A6000"), **started, model_size="42G", tokens=1000)
        assert (found["24"].reason, found["24"].tier) == (None, Tier.SOUND)
        assert seconds(found["24"], "decode") > 300 > 100 > seconds(found["48"], "decode")

    @pytest.mark.parametrize("flags", ["--fit off", "-ngl all", "-ngl 99"])
    def test_unless_it_is_told_to_put_all_on_the_gpu(self, flags):
        assert fate(FAST_24, **llama_cpp(f"/m/a.gguf {flags}"), model_size="42G") == "refused"

    def test_feed_forward_weights_can_be_left_there(self):
        assert fate(FAST_24, **llama_cpp("/m/a.gguf -ngl 99 -ncffn 80"), model_size="42G") == "sound"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("org/chat-27B -q mxfp4", "sound"),
        ("org/chat-27B -q nvfp4_weight_only", "sound"),
        ("org/chat-27B-A3B -q nvfp4_weight_only", "refused"),
        ("org/chat-27B -q torchao", "sound"),
        ("org/chat-27B -q compressed-tensors", "refused"),
        ("org/chat-27B -q mxfp4 --device-memory-utilization 0.5", "refused"),
    ],
)
def test_weights_that_are_quantised_as_they_load(flags, expected):
    assert fate(FAST_24, **vllm(flags), model_size="55G") == expected


@pytest.mark.parametrize(
    ("started", "expected"),
    [
        (vllm("Qwen/Qwen3-14B --data-parallel-size 4"), "refused"),
        (runs("python -m sglang.launch_server --model-path Qwen/Qwen3-14B --dp-size 4"), "refused"),
        (vllm("Qwen/Qwen3-14B -dp 2 -tp 2"), "sound"),
        (vllm("org/chat -dp 4"), "doubted"),
        (vllm("org/chat -dp 4 --enable-expert-parallel"), "sound"),
        (vllm("org/chat-14B-A3B -dp 4"), "sound"),
        (runs("torchrun --nproc_per_node 4 train.py"), "doubted"),
        (runs("torchrun --nproc_per_node 4 train.py --fsdp full_shard"), "sound"),
    ],
)
def test_each_copy_of_a_model_holds_all_its_weights(started, expected):
    assert fate(*FOURS, **started, gpus=4, model_size="29.5G") == expected


def test_a_container_sees_only_its_own_gpus():
    one = {"name": "a", "image": "job", "resources": {"limits": {"nvidia.com/gpu": 1}}}
    job = {"spec": {"containers": [one, one | {"name": "b"}]}, "model_size": "30G", "tokens": 1}
    found = on(*FOURS, **job)
    assert "24 GiB of GPU memory in one container" in found["24"].reason
    assert found["48"].reason is None
    assert fate(*FOURS, **job, multi_gpu="fsdp") == "sound"


@pytest.mark.parametrize(
    ("started", "expected"),
    [
        (vllm("org/chat --dtype bfloat16"), "refused refused sound sound"),
        (vllm("org/chat --dtype half"), "sound sound sound sound"),
        (vllm("org/chat -q fp8"), "refused doubted sound sound"),
        (vllm("org/chat-FP8"), "doubted doubted sound sound"),
        (llama_cpp("/m/chat-MXFP4.gguf"), "sound sound sound sound"),
        (runs("python train.py --bf16"), "doubted doubted sound sound"),
        (runs("accelerate launch --mixed_precision fp8 train.py"), "doubted doubted doubted sound"),
        ({"task": "train", "precision": "fp8"}, "refused refused refused sound"),
    ],
)
def test_a_precision_needs_a_card_that_has_it(started, expected):
    cards = [with_card(gpu.lower(), gpu) for gpu in ("V100", "T4", "A10", "L4")]
    assert [fate(each, **started, model_size="2G") for each in cards] == expected.split()


def test_the_reason_names_the_precision_and_other_cards_are_not_refused():
    job = vllm("org/chat --dtype bfloat16") | {"model_size": "2G", "tokens": 1}
    found = on(with_card("old", "V100"), with_card("amd", "MI210"), with_card("odd", "Acme"), **job)
    assert "bf16" in found["old"].reason
    assert found["amd"].reason is found["odd"].reason is None


@pytest.mark.parametrize(
    ("flags", "size", "expected"),
    [
        ("", "8G", "doubted"),
        ("--use_peft", "16G", "sound"),
        ("--use_peft", "60G", "refused"),
        ("--use_peft --load_in_4bit", "60G", "sound"),
        ("--config recipe.yaml", "60G", "doubted"),
        # No card has room for the optimizer, so that it must be elsewhere.
        ("", "20G", "sound"),
    ],
)
def test_a_trainer_needs_room_by_its_method(flags, size, expected):
    started = runs(f"trl sft --model_name_or_path org/chat {flags}")
    assert fate(FAST_24, with_card("48", "RTX A6000"), **started, model_size=size) == expected


@pytest.mark.parametrize("name", ["NVIDIA A10-12Q", "NVIDIA A10"])
@pytest.mark.parametrize("task", ["generate", "train"])
def test_a_speed_measured_inside_a_vgpu_is_not_divided_again(name, task):
    half = card(bandwidth=276e9, memory=12 * 2**30) | {"name": name, "matmul_flops": {"value": 40e12}}
    kind = {"node.kubernetes.io/instance-type": "Standard_NV18ads_A10_v5"}
    whole = probed("whole", half | {"name": "NVIDIA A10"})
    found = on(probed("n", half, labels=kind), whole, model_size="4G", tokens="10k", task=task)
    assert found["n"].total == approx(found["whole"].total)


@pytest.mark.parametrize("flags", ["--bf16", "--model_name_or_path Qwen/Qwen3-8B --use_peft"])
def test_a_trainer_with_no_annotations_avoids_a_faster_card_that_it_may_not_run_on(flags):
    started = {"container": runs(f"python train.py {flags}")["container"]}
    estimator = snapshot_of(with_card("old", "V100 16GB"), with_card("new", "L4")).estimator
    (old, new), tiers = estimator.pace(parsed(pod(**started)).described)
    assert old < new
    assert list(tiers) == [Tier.SMALL, Tier.SOUND]
