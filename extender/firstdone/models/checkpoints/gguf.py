"""A GGUF file's header: the model's settings, and where its tensors lie."""

import os
import re
import struct
from functools import lru_cache
from itertools import pairwise
from typing import Any, BinaryIO, NamedTuple

from firstdone.models.checkpoints.folders import File

MAGIC = b"GGUF"
# Vocabularies fill a header, and the largest come to about 15 MB.
LONGEST_HEADER = 64 * 2**20
MOST_ENTRIES = 2**21
MOST_KEYS, MOST_TENSORS, LONGEST_KEY = 4096, 2**16, 2**16
# A list with one value for each layer is kept, and a vocabulary is not.
LONGEST_KEPT = 1024
_STRING, _ARRAY = 8, 9
_CODES = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
# All of a layer's experts in one tensor, or as early files had them, one each.
_EXPERTS = re.compile(rb"_exps\b|\.ffn_(gate|up|down)\.[0-9]+\.")
# Each setting that bears on the shape, by the name that config.json has for it.
_SETTINGS = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "vocab_size": "vocab_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "attention.value_length": "v_head_dim",
    "attention.key_length_swa": "swa_head_dim",
    "attention.value_length_swa": "swa_v_head_dim",
    "attention.sliding_window": "sliding_window",
    "attention.sliding_window_pattern": "sliding_window_pattern",
    "attention.shared_kv_layers": "num_kv_shared_layers",
    "attention.kv_lora_rank": "kv_lora_rank",
    "rope.dimension_count": "qk_rope_head_dim",
    "full_attention_interval": "full_attention_interval",
    "expert_count": "num_experts",
    "expert_used_count": "num_experts_per_tok",
    "expert_shared_count": "n_shared_experts",
    "expert_feed_forward_length": "moe_intermediate_size",
    "leading_dense_block_count": "first_k_dense_replace",
}


class GgufHeader(NamedTuple):
    """What is kept of a header."""

    # As config.json would have them. Only the first of a model's shards has any.
    config: dict[str, Any]
    # Up to the start of the last tensor, whose length depends on a table of quantizations that grows.
    least_size: int
    expert_bytes: int


@lru_cache(maxsize=2048)
def read_header(file: File) -> GgufHeader | None:
    """None for a file in any other form. Cached, since stepping over a vocabulary takes a while."""
    with file.open() as stream:
        try:
            return _header(stream, file.size) if stream.read(len(MAGIC)) == MAGIC else None
        except struct.error:
            # The header itself is cut short.
            return GgufHeader({}, file.size + 1, 0)
        except (ValueError, KeyError):
            return None


def _header(stream: BinaryIO, size: int) -> GgufHeader:
    _number(stream, "I")
    tensors, keys = _number(stream, "Q", most=MOST_TENSORS), _number(stream, "Q", most=MOST_KEYS)
    values = {
        _text(stream).decode(errors="replace"): _value(stream, _number(stream, "I")) for _ in range(keys)
    }
    starts = []
    for _ in range(tensors):
        is_expert = bool(_EXPERTS.search(_text(stream)))
        _skip(stream, 8 * _number(stream, "I", most=8) + 4)
        starts.append((_number(stream, "Q"), is_expert))
    # Each tensor ends where the next begins.
    bounds = [*sorted(starts), (size - stream.tell(), False)]
    expert_bytes = sum(end - start for (start, is_expert), (end, _) in pairwise(bounds) if is_expert)
    family = values.get("general.architecture")
    config = {name: values[key] for own, name in _SETTINGS.items() if (key := f"{family}.{own}") in values}
    return GgufHeader(
        config | {"model_type": family} if config else {},
        stream.tell() + max((start for start, _ in starts), default=0),
        expert_bytes,
    )


def _value(stream: BinaryIO, kind: int) -> Any:
    """None for what is too long to be a setting."""
    if kind == _STRING:
        if (length := _number(stream, "Q")) <= LONGEST_KEPT:
            return _read(stream, f"{length}s")[0].decode(errors="replace")
        _skip(stream, length)
    elif kind == _ARRAY:
        element, count = _number(stream, "I"), _number(stream, "Q", most=MOST_ENTRIES)
        if element == _STRING:
            for _ in range(count):
                _skip(stream, _number(stream, "Q"))
        elif count <= LONGEST_KEPT:
            return list(_read(stream, f"{count}{_CODES[element]}"))
        else:
            _skip(stream, count * struct.calcsize(_CODES[element]))
    else:
        return _read(stream, _CODES[kind])[0]
    return None


def _text(stream: BinaryIO) -> bytes:
    text: bytes = _read(stream, f"{_number(stream, 'Q', most=LONGEST_KEY)}s")[0]
    return text


def _skip(stream: BinaryIO, length: int) -> None:
    if length > LONGEST_HEADER or stream.seek(length, os.SEEK_CUR) > LONGEST_HEADER:
        raise ValueError(length)


def _number(stream: BinaryIO, code: str, *, most: int = 2**64) -> int:
    number: int = _read(stream, code)[0]
    if number > most:
        raise ValueError(number)
    return number


def _read(stream: BinaryIO, code: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{code}", stream.read(struct.calcsize(f"<{code}")))
