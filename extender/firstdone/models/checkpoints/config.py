"""A model's config.json, in which each family of models has its own names for the same few numbers."""

import json
from typing import Any

# A few have a list of labels or of quantized modules, and come to about a megabyte.
LONGEST_CONFIG = 4 * 2**20
# No dimension or context comes near this. Above it a number stands for "no limit".
LARGEST = 10**9

# The other names of each setting. `dim`, `n_kv_heads` and their like are in Meta's and Mistral's params.json.
_ALIASES = {
    "num_hidden_layers": ("n_layer", "num_layers", "n_layers", "decoder_layers"),
    "hidden_size": ("n_embd", "d_model", "dim", "n_embed"),
    "num_attention_heads": ("n_head", "n_heads", "num_heads", "decoder_attention_heads", "attention_heads"),
    "num_key_value_heads": (
        *("n_head_kv", "num_kv_heads", "n_kv_heads", "kv_n_heads"),
        *("multi_query_group_num", "num_attention_groups"),
    ),
    "head_dim": ("attention_head_dim", "kv_channels", "d_kv"),
    "intermediate_size": ("ffn_hidden_size", "n_inner", "hidden_dim"),
    "num_experts": ("moe_num_experts", "n_routed_experts", "num_local_experts"),
    "num_experts_per_tok": (
        *("num_experts_per_token", "experts_per_token", "top_k_experts"),
        *("moe_topk", "moe_top_k", "moe_k", "top_k"),
    ),
    "n_shared_experts": ("moe_num_shared_experts", "num_shared_experts", "num_shared_expert"),
    "first_k_dense_replace": ("num_dense_layers", "moe_layer_start_index"),
    "moe_layer_freq": ("decoder_sparse_step", "interleave_moe_layer_step", "expert_layer_period"),
    "sliding_window": ("attention_chunk_size",),
    "sliding_window_pattern": ("_sliding_window_pattern", "global_attn_every_n_layers"),
}
# Where a model of text and images keeps its language model, and DBRX and MPT the parts of theirs.
_NESTED = ("thinker_config", "text_config", "llm_config", "language_config")
_PARTS = ("attn_config", "ffn_config", "moe", "linear_attn_config")
# A nested config leaves out what equals its family's default.
_LLAMA = {"num_hidden_layers": 32, "hidden_size": 4096, "num_attention_heads": 32}
_GEMMA = {"num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256}
_DEFAULTS = {
    "llama": _LLAMA,
    "mistral": _LLAMA | {"num_key_value_heads": 8},
    "gemma": {"head_dim": 256},
    "gemma2": _GEMMA,
    "gemma3_text": _GEMMA | {"sliding_window": 4096, "max_position_embeddings": 131_072},
}


class Config:
    """The settings of a language model. One that is absent, or makes no sense, reads as zero or empty."""

    def __init__(self, settings: dict[str, Any]) -> None:
        # These two describe the files, and so stand outside a nested config.
        self.dtype = str(settings.get("dtype") or settings.get("torch_dtype") or "")
        quantization = settings.get("quantization_config")
        self.quantization = str(quantization.get("quant_method")) if isinstance(quantization, dict) else ""
        defaults: dict[str, int] = {}
        for key in _NESTED:
            if isinstance(inner := settings.get(key), dict):
                settings, defaults = inner, _DEFAULTS.get(str(inner.get("model_type")), {})
        for key in _PARTS:
            if isinstance(inner := settings.get(key), dict):
                settings = inner | settings
        self._settings = defaults | settings
        self.family = str(settings.get("model_type")).replace("-", "_").removesuffix("_text")

    def get(self, name: str) -> Any:
        values = map(self._settings.get, (name, *_ALIASES.get(name, ())))
        return next((value for value in values if value is not None), None)

    def number(self, name: str) -> int:
        """Of one that has a value for each layer, the largest."""
        return max(self.by_layer(name, 1), default=0)

    def by_layer(self, name: str, layers: int) -> list[int]:
        value = self.get(name)
        return list(map(_count, value)) if isinstance(value, list) else [_count(value)] * layers

    def items(self, name: str) -> list[Any]:
        """A list, or a pattern with a letter for each layer."""
        value = self.get(name)
        return list(value) if isinstance(value, list | str) else []


def parse_config(text: bytes) -> Config:
    try:
        # As Transformers reads it. Mamba's hybrids have `Infinity` in theirs, which msgspec would refuse.
        settings = json.loads(text)
    except (ValueError, RecursionError):
        settings = None
    return Config(settings if isinstance(settings, dict) else {})


def _count(value: Any) -> int:
    return int(value) if isinstance(value, int | float) and 1 <= value <= LARGEST else 0
