"""What each of a model's layers keeps of a token, which decides the size of its cache.

Too large a cache would refuse a node that could run the pod. So where a config is unclear, this takes less.
"""

from typing import Literal, NamedTuple

from firstdone.models.checkpoints.config import Config

Keeps = Literal["all", "window", "nothing"]
# Every so many layers keep all tokens in these families, whose configs and GGUF headers need not say so.
_FULL_EVERY = {"gemma2": 2, "gpt_oss": 2, "gemma3": 6, "gemma3n": 5, "cohere2": 4, "olmo3": 4, "llama4": 4}
_LLAMA4_CHUNK = 8192
# By the words of `layer_types`, and the letters of Nemotron's pattern. Any other layer keeps no token.
_KEEPS: dict[str, Keeps] = {
    **dict.fromkeys(("full_attention", "attention", "hybrid", "*", "1"), "all"),
    **dict.fromkeys(("sliding_attention", "chunked_attention"), "window"),
}
_BYTES_AN_ELEMENT = 2


class Cache(NamedTuple):
    """Bytes for one token at 16 bits, over the layers that keep all tokens, and those that keep a window."""

    full: int = 0
    windowed: int = 0
    window: int = 0
    heads: int = 0


def cache_of(config: Config, layers: int) -> Cache:
    # An encoder has no cache, and a model found by architecture search describes each layer in its own way.
    if "bert" in config.family or config.get("block_configs"):
        return Cache()
    window = _window(config)
    heads = _heads(config, layers)
    # The last layers of a small Gemma read the cache of earlier ones.
    kinds = _layer_kinds(config, layers, window)[: layers - config.number("num_kv_shared_layers")]
    total = dict.fromkeys(("all", "window", "nothing"), 0)
    for keeps, count in zip(kinds, heads, strict=False):
        if keeps == "all" and config.get("attention_k_eq_v"):
            count = config.number("num_global_key_value_heads") or count
        total[keeps] += count * _elements(config, keeps) * _BYTES_AN_ELEMENT
    windowed = total["window"] if window else 0
    most_heads = max(heads, default=0) if total["all"] or windowed else 0
    return Cache(total["all"], windowed, window if windowed else 0, most_heads)


def head_size(config: Config) -> int:
    heads = config.number("num_attention_heads")
    return config.number("head_dim") or (config.number("hidden_size") // heads if heads else 0)


def _elements(config: Config, keeps: Keeps) -> int:
    """Of the key and the value together, in one head."""
    if latent := config.number("kv_lora_rank"):
        return latent + config.number("qk_rope_head_dim")
    if keeps == "window" and (key := config.number("swa_head_dim")):
        return key + (config.number("swa_v_head_dim") or key)
    key = (config.number("global_head_dim") if keeps == "all" else 0) or head_size(config)
    return key + (config.number("v_head_dim") or key)


def _heads(config: Config, layers: int) -> list[int]:
    """A GGUF of a hybrid gives its layers without attention no heads."""
    given = config.get("num_key_value_heads") is not None
    heads = config.by_layer("num_key_value_heads" if given else "num_attention_heads", layers)
    is_one = config.get("multi_query") and not config.get("new_decoder_architecture")
    return [min(count, 1) for count in heads] if is_one or config.number("kv_lora_rank") else heads


def _window(config: Config) -> int:
    if config.get("use_sliding_window") is False:
        return 0
    if config.get("sliding_window") is None and config.family == "llama4":
        return _LLAMA4_CHUNK
    return config.number("sliding_window")


def _layer_kinds(config: Config, layers: int, window: int) -> list[Keeps]:
    for name in ("layer_types", "layers_block_type", "hybrid_override_pattern", "attn_type_list"):
        if words := config.items(name):
            return [_KEEPS.get(str(word), "nothing") for word in words]
    for name in ("attn_layer_indices", "full_attn_idxs", "full_attn_layers"):
        if count := len(config.items(name)):
            return ["all"] * min(count, layers)
    if every := config.number("full_attention_interval") or config.number("attn_layer_period"):
        return _every(every, layers, "nothing")
    if not window or window >= (config.number("max_position_embeddings") or window + 1):
        return ["all"] * layers
    if pattern := config.items("sliding_window_pattern"):
        return ["all" if pattern[layer % len(pattern)] in (0, "G") else "window" for layer in range(layers)]
    if every := config.number("sliding_window_pattern") or _FULL_EVERY.get(config.family, 0):
        return _every(every, layers, "window")
    return ["all" if layer < config.number("max_window_layers") else "window" for layer in range(layers)]


def _every(period: int, layers: int, others: Keeps) -> list[Keeps]:
    return ["all" if layer % period == 0 else others for layer in range(1, layers + 1)]
