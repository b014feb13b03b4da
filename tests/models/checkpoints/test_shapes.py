"""A model's shape, held to the tensors that Transformers builds and to files from llama.cpp's library."""

import json

import gguf
import msgspec
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoConfig, AutoModelForCausalLM

from firstdone.formats.inventory import Shape
from firstdone.models.checkpoints.disk import read_folder
from firstdone.models.checkpoints.forms import checkpoint, gguf_files
from firstdone.models.checkpoints.shapes import shape_of

SIZE = 10**9
LLAMA = {"num_hidden_layers": 32, "hidden_size": 4096, "num_attention_heads": 32, "num_key_value_heads": 8}
# One layer of it: a key and a value, in 8 heads of 128 elements, at 2 bytes.
LAYER = 2 * 8 * 128 * 2


def shape_in(folder, config):
    (folder / "config.json").write_bytes(config if isinstance(config, bytes) else json.dumps(config).encode())
    with (folder / "model.safetensors").open("wb") as file:
        file.truncate(SIZE)
    return shape_of(checkpoint(read_folder(folder)))


def write_gguf(path, family, settings, tensors=(), **options):
    writer = gguf.GGUFWriter(path, family, **options)
    for key, value in settings.items():
        (writer.add_array if isinstance(value, list) else writer.add_uint32)(f"{family}.{key}", value)
    writer.add_token_list([f"token {index}" for index in range(2000)])
    writer.add_token_scores([0.0] * 2000)
    for name, size in tensors:
        writer.add_tensor(name, np.zeros(size // 2, np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def only_gguf(folder):
    [weights] = gguf_files(read_folder(folder)).values()
    return weights


@pytest.mark.parametrize(
    "family", ["mixtral", "qwen2_moe", "deepseek_v3", "gpt_oss", "llama4_text", "gemma3n_text"]
)
def test_the_cache_and_the_active_size_are_those_of_the_real_layers(tmp_path, family):
    config = AutoConfig.for_model(family)
    with torch.device("meta"):
        tensors = dict(AutoModelForCausalLM.from_config(config).named_parameters())
    cached = ("k_proj.weight", "v_proj.weight", "kv_a_proj_with_mqa.weight")
    experts = sum(each.numel() for name, each in tensors.items() if ".experts." in name)
    count = next((len(each) for name, each in tensors.items() if ".experts." in name), 1)
    unread = experts * (1 - getattr(config, "num_experts_per_tok", 1) / count)

    shape = shape_in(tmp_path, config.to_json_string().encode())

    assert (shape.cache_bytes or 0) + (shape.window_cache_bytes or 0) == sum(
        2 * len(each) for name, each in tensors.items() if name.endswith(cached)
    )
    assert (shape.active_bytes or SIZE) / SIZE == pytest.approx(
        1 - unread / sum(each.numel() for each in tensors.values()), rel=0.02
    )


@pytest.mark.parametrize(
    ("settings", "full", "windowed"),
    [
        ({}, 32, 0),
        ({"head_dim": 256}, 64, 0),
        ({"head_dim": None, "sliding_window": None}, 32, 0),
        ({"num_key_value_heads": None}, 128, 0),
        ({"multi_query": True}, 4, 0),
        ({"sliding_window": 4096}, 0, 32),
        ({"sliding_window": 0}, 32, 0),
        ({"sliding_window": 4096, "use_sliding_window": False}, 32, 0),
        ({"sliding_window": 4096, "use_sliding_window": True, "max_window_layers": 20}, 20, 12),
        ({"sliding_window": 262_144, "max_position_embeddings": 131_072}, 32, 0),
        ({"sliding_window": 4096, "model_type": "gemma2"}, 16, 16),
        ({"sliding_window": 4096, "sliding_window_pattern": 6}, 5, 27),
        ({"sliding_window": 4096, "layer_types": ["sliding_attention", "full_attention"] * 16}, 16, 16),
        ({"layer_types": (["linear_attention"] * 3 + ["full_attention"]) * 8}, 8, 0),
        ({"full_attention_interval": 4}, 8, 0),
        ({"hybrid_override_pattern": "M-M*" * 8, "time_step_limit": [0, float("inf")]}, 8, 0),
        ({"model_type": "xlm-roberta"}, 0, 0),
    ],
    ids=str,
)
def test_only_layers_that_keep_tokens_count_towards_the_cache(tmp_path, settings, full, windowed):
    shape = shape_in(tmp_path, LLAMA | settings)

    assert (shape.layers, shape.cache_bytes, shape.window_cache_bytes, shape.window) == (
        32,
        full * LAYER or None,
        windowed * LAYER or None,
        4096 if windowed else None,
    )


def test_a_nested_config_has_the_defaults_of_its_family(tmp_path):
    text = {"model_type": "gemma3_text", "hidden_size": 2560, "num_hidden_layers": 34, "sliding_window": 1024}
    real = AutoConfig.for_model(**text)
    layer = 2 * real.num_key_value_heads * real.head_dim * 2

    assert shape_in(tmp_path, {"text_config": text, "vision_config": LLAMA}) == Shape(
        layers=34,
        cache_bytes=layer * real.layer_types.count("full_attention"),
        window_cache_bytes=layer * real.layer_types.count("sliding_attention"),
        window=1024,
        longest_context=real.max_position_embeddings,
        cache_heads=real.num_key_value_heads,
    )


@pytest.mark.parametrize(
    ("settings", "longest"),
    [
        ({"max_position_embeddings": 8192, "seq_length": 2048}, 2048),
        ({"n_positions": 1024, "model_max_length": 4096}, 4096),
        ({"n_positions": 1024, "model_max_length": 10**30}, 1024),
    ],
)
def test_the_longest_context_is_the_one_that_vllm_takes(tmp_path, settings, longest):
    assert shape_in(tmp_path, LLAMA | settings).longest_context == longest


def test_a_config_saved_on_windows_is_read(tmp_path):
    text = json.dumps(LLAMA, indent=2).replace("\n", "\r\n")
    assert shape_in(tmp_path, text.encode("utf-8-sig")).cache_bytes == 32 * LAYER


@pytest.mark.parametrize(
    "text", [b"", b"[]", b"{}", b"\xff", b"[" * 5000, b'{"num_hidden_layers": 1e9}'], ids=len
)
def test_a_config_that_says_nothing_gives_no_shape(tmp_path, text):
    assert shape_in(tmp_path, text) is None


KEYS = [
    *LLAMA,
    *("head_dim", "sliding_window", "sliding_window_pattern", "layer_types", "kv_lora_rank", "text_config"),
    *("num_experts", "num_experts_per_tok", "moe_layer_freq", "intermediate_size", "num_kv_shared_layers"),
]
VALUES = st.sampled_from([None, True, -1, 0, 1, 3, 0.5, 10**9, 10**30, "8", "", [], [0], [[2], "a", 7], {}])


@settings(max_examples=200)
@given(damage=st.dictionaries(st.sampled_from(KEYS), VALUES))
def test_no_config_gives_a_shape_that_the_extender_would_refuse(tmp_path_factory, damage):
    shape = shape_in(tmp_path_factory.mktemp("model"), LLAMA | {"num_experts": 8, "top_k": 2} | damage)
    assert msgspec.json.decode(msgspec.json.encode(shape), type=Shape | None) == shape


class TestGguf:
    LLAMA = (("block_count", 32), ("embedding_length", 4096), ("attention.head_count", 32))

    @pytest.mark.parametrize(
        ("family", "settings", "full", "windowed"),
        [
            ("llama", {"attention.head_count_kv": 8}, 32 * LAYER, None),
            ("llama", {}, 128 * LAYER, None),
            ("jamba", {"attention.head_count_kv": [0, 0, 0, 8] * 8}, 8 * LAYER, None),
            ("qwen3", {"attention.head_count_kv": 8, "attention.key_length": 64}, 16 * LAYER, None),
            (
                "gemma3",
                {"attention.head_count_kv": 8, "attention.sliding_window": 512},
                5 * LAYER,
                27 * LAYER,
            ),
            (
                "gemma4",
                {"attention.head_count_kv": 8, "attention.sliding_window": 512}
                | {"attention.sliding_window_pattern": [True, True, True, False] * 8},
                8 * LAYER,
                24 * LAYER,
            ),
            ("deepseek2", {"attention.kv_lora_rank": 512, "rope.dimension_count": 64}, 32 * 576 * 2, None),
        ],
    )
    def test_the_header_gives_the_cache(self, tmp_path, family, settings, full, windowed):
        write_gguf(tmp_path / "m.gguf", family, dict(self.LLAMA, context_length=8192) | settings, [("a", 64)])

        shape = shape_of(only_gguf(tmp_path))

        assert (shape.layers, shape.longest_context, shape.active_bytes) == (32, 8192, None)
        assert (shape.cache_bytes, shape.window_cache_bytes) == (full, windowed)

    @pytest.mark.parametrize("tensors_a_shard", [0, 1])
    def test_the_experts_are_measured_in_every_shard(self, tmp_path, tensors_a_shard):
        tensors = [
            ("blk.0.ffn_up_exps.weight", 2**17),
            ("output.weight", 2**16),
            ("blk.1.ffn_up_exps.weight", 2**17),
        ]
        settings = dict(self.LLAMA, expert_count=8, expert_used_count=2)
        write_gguf(tmp_path / "m.gguf", "llama", settings, tensors, split_max_tensors=tensors_a_shard)

        weights = only_gguf(tmp_path)

        assert len(weights.files) == (3 if tensors_a_shard else 1)
        assert shape_of(weights).active_bytes == pytest.approx(weights.size - 2**18 * 6 / 8, abs=64)

    @settings(max_examples=100)
    @given(place=st.integers(0, 400), junk=st.binary(min_size=1, max_size=8))
    def test_a_damaged_header_gives_a_readable_shape_or_none(self, tmp_path_factory, place, junk):
        path = tmp_path_factory.mktemp("model") / "m.gguf"
        write_gguf(path, "llama", dict(self.LLAMA), [("a", 64)])
        with path.open("r+b") as file:
            file.seek(place)
            file.write(junk)

        shape = shape_of(only_gguf(path.parent))

        assert msgspec.json.decode(msgspec.json.encode(shape), type=Shape | None) == shape
