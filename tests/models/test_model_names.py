import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstdone.models.model_names import size_from_name
from tests.models.true_sizes import TRUE_SIZES


def gigabytes(name, engine=None):
    return size_from_name(name, engine).bytes / 1e9


def test_nine_real_names_in_ten_are_sized_within_a_quarter():
    found = [(size_from_name(name, engine), size) for name, engine, size in TRUE_SIZES]
    close = [named for named, size in found if named and abs(named.bytes / size - 1) <= 0.25]
    assert len(close) >= 0.9 * len(TRUE_SIZES)


@pytest.mark.parametrize(
    ("name", "billions"),
    [
        ("Qwen/Qwen2.5-7B-Instruct-1M", 7),
        ("TinyLlama/TinyLlama-1.1B-intermediate-step-1431k-3T", 1.1),
        ("nvidia/Llama-3_3-Nemotron-Super-49B-v1", 49),
        ("stabilityai/stablelm-2-1_6b", 1.6),
        ("bigscience/bloom-7b1", 7.1),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", 0.135),
        ("/models/llama3_8b/", 8),
        ("/models/llama70b/checkpoint-500", 70),
        ("/hf/hub/models--Qwen--Qwen3-8B/snapshots/4b/", 8),
        ("s3://bucket/Llama-3.1-8B", 8),
        ("mistralai/Mixtral-8x7B-Instruct-v0.1", 46.7),
        ("mistralai/Mixtral-8x22B-v0.1", 141),
        ("meta-llama/Llama-4-Scout-17B-16E-Instruct", 109),
        ("/models/deepseek-r1-14b", 14),
        ("inclusionAI/Ling-1T", 1000),
    ],
)
def test_the_count_is_found_among_a_names_other_numbers(name, billions):
    assert gigabytes(name) == pytest.approx(2 * billions, rel=0.1)


@pytest.mark.parametrize(
    ("name", "bits"),
    [
        ("org/Llama-70B-FP8-dynamic", 8),
        ("org/Llama-70B-quantized.w8a8", 8),
        ("org/Llama-70B-GPTQ-Int8", 8),
        ("org/Llama-70B-quantized.w4a16", 4.5),
        ("org/Llama-70B-bnb-4bit", 4.5),
        ("org/Llama-70B-NVFP4", 4.5),
        ("org/Llama-70B-exl2-6.0bpw", 6.3),
        ("org/Llama-70B-fp32", 32),
        ("org/Llama-70B-GGUF", 4.85),
        ("org/Llama-70B-GGUF:UD-Q6_K_XL", 6.6),
        ("/models/Llama-70B/IQ2_XXS/x-00001-of-00002.gguf", 2.4),
        ("llama3:70b-instruct-q8_0", 8.5),
        ("llama3:70b-instruct-fp16", 16),
    ],
)
def test_a_name_gives_its_precision(name, bits):
    assert gigabytes(name) == pytest.approx(70 * bits / 8, rel=0.1)


@pytest.mark.parametrize(
    ("name", "share"), [("Qwen/Qwen3-30B-A3B", 0.1), ("mixtral:8x7b", 0.28), ("openai/gpt-oss-120b", 0.044)]
)
def test_a_mixture_of_experts_reads_a_part_of_its_weights(name, share):
    named = size_from_name(name)
    assert named.active_bytes / named.bytes == pytest.approx(share, rel=0.05)


@pytest.mark.parametrize(
    "name",
    ["9b", "org/chat", "7b-labs/chat", "org/chat-128k", "org/chat-4bit", "org/llama-70b-lora", "/x/3fa47b"],
)
def test_a_label_or_a_name_with_no_count_of_its_own_has_no_size(name):
    assert size_from_name(name) is None


@settings(max_examples=200, deadline=None)
@given(
    st.lists(st.sampled_from([*"0178xabemt-_.:/", "qwen", "q4_k", "iq8", "gguf", "0x", "bit"])).map("".join)
)
def test_any_name_has_a_possible_size_or_none(name):
    named = size_from_name(name)
    assert named is None or 0 < (named.active_bytes or named.bytes) <= named.bytes
