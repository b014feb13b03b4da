"""A checkpoint's shape: its layers, its cache for a token, and how much of it a token reads."""

from functools import lru_cache

import msgspec

from firstdone.formats.inventory import Shape
from firstdone.models.checkpoints import gguf
from firstdone.models.checkpoints.attention import cache_of, head_size
from firstdone.models.checkpoints.config import LONGEST_CONFIG, Config, parse_config
from firstdone.models.checkpoints.folders import contents
from firstdone.models.checkpoints.forms import Checkpoint

# The deepest models have under 200.
MOST_LAYERS = 1024
_CONTEXTS = (
    *("max_position_embeddings", "n_positions", "seq_length", "max_seq_len"),
    *("max_sequence_length", "max_seq_length", "max_target_positions"),
)
# MXFP4 packs the experts into 4.25 bits a parameter, and leaves all else at 16.
_EXPERT_WEIGHT = {"mxfp4": 4.25 / 16}


@lru_cache(maxsize=1024)
def shape_of(weights: Checkpoint) -> Shape | None:
    """None if the files do not say. Cached, so that each config is read once."""
    config, expert_bytes = _described(weights)
    layers = config.number("num_hidden_layers") or len(config.items("layers_block_type"))
    if not 1 <= layers <= MOST_LAYERS:
        return None
    cache = cache_of(config, layers)
    contexts = filter(None, map(config.number, _CONTEXTS))
    figures = {
        "layers": layers,
        "cache_bytes": cache.full,
        "window_cache_bytes": cache.windowed,
        "window": cache.window,
        "longest_context": config.number("model_max_length") or min(contexts, default=0),
        "active_bytes": _active_bytes(config, layers, weights.size, expert_bytes),
        "cache_heads": cache.heads,
    }
    known = {name: figure for name, figure in figures.items() if figure}
    try:
        # One absurd figure would make a node's whole list unreadable.
        msgspec.convert(known, Shape)
    except msgspec.ValidationError:
        return None
    return Shape(**known)


def config_of(weights: Checkpoint) -> Config:
    return parse_config(contents(weights.config, most=LONGEST_CONFIG))


def _described(weights: Checkpoint) -> tuple[Config, int]:
    """With the bytes of its experts, which only a GGUF gives."""
    if weights.config:
        return config_of(weights), 0
    first = gguf.read_header(weights.files[0]) if weights.is_gguf and weights.files else None
    if first is None:
        return Config({}), 0
    config = Config(first.config)
    headers = map(gguf.read_header, weights.files) if config.number("num_experts") else ()
    return config, sum(header.expert_bytes for header in headers if header)


def _active_bytes(config: Config, layers: int, size: int, expert_bytes: float) -> int:
    experts, used = config.number("num_experts"), config.number("num_experts_per_tok")
    if not 0 < used < experts:
        return 0
    expert_bytes = expert_bytes or size * _expert_share(config, layers)
    return round(size - expert_bytes * (1 - used / experts)) if 0 < expert_bytes <= size else 0


def _expert_share(config: Config, layers: int) -> float:
    """The part of the weights that is routed experts, by counting parameters."""
    number, hidden = config.number, config.number("hidden_size")
    width = number("moe_intermediate_size") or number("intermediate_size")
    if isinstance(flags := config.get("moe_layer_freq"), list):
        sparse = sum(map(bool, flags[:layers]))
    else:
        sparse = max(layers - number("first_k_dense_replace"), 0) // (number("moe_layer_freq") or 1)
    shared = number("shared_expert_intermediate_size") or number("shared_intermediate_size")
    shared = shared or width * (number("n_shared_experts") or config.family == "llama4")
    dense = number("intermediate_size_mlp") or number("intermediate_size")
    # A feed-forward block has a gate, an up and a down matrix, each of its width by the hidden size.
    routed = 3 * sparse * number("num_experts") * width * _EXPERT_WEIGHT.get(config.quantization, 1)
    rest = 3 * (sparse * shared + (layers - sparse) * dense) + layers * _attention_width(config)
    rest += number("vocab_size") * (1 if config.get("tie_word_embeddings") else 2)
    return routed / (routed + rest) if hidden and routed else 0


def _attention_width(config: Config) -> float:
    """One layer's attention parameters, over the hidden size."""
    number, heads = config.number, config.number("num_attention_heads")
    if not (latent := number("kv_lora_rank")):
        return 2 * (heads + (number("num_key_value_heads") or heads)) * head_size(config)
    query, value = (
        heads * (number("qk_nope_head_dim") + number("qk_rope_head_dim")),
        heads * number("v_head_dim"),
    )
    hidden, rank = number("hidden_size") or 1, number("q_lora_rank")
    return (rank + rank * query / hidden if rank else query) + latent + latent * 2 * value / hidden + value
