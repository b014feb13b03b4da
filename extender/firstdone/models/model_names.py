"""What a model's name says of its weights, for the many pods that name a model and give no size.

A name is a convention and no more, so what is read here ranks nodes and never refuses one.
"""

import re
import tomllib
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from firstdone.models.names import is_path, model_parts

FULL_BITS = 16.0
# Names round down more often than up: a 7B has 6.7 to 7.6 billion parameters, and a 14B about 14.8.
ROUNDED_DOWN = 1.03
# Outside GGUF, quantisation leaves the embeddings in 16 bits. They are about 1 of 14 billion parameters,
# and grow with the root of the count.
EMBEDDINGS_AT_ONE_BILLION = 0.27e9
# In `8x7B`, the experts share the attention and the embeddings, and a token meets two of them.
EXPERT_SHARE, EXPERTS_USED = 0.82, 2

# Bits a weight over a whole GGUF file, with its scales and the tensors that are kept finer.
_GGUF_BITS = {
    "iq1": 1.8, "tq1": 1.9, "tq2": 2.2, "iq2": 2.5, "q2": 3.1, "iq3": 3.4, "q3_k_s": 3.5, "q3": 3.9,
    "iq4": 4.4, "q4_0": 4.55, "q4_k_s": 4.6, "q4": 4.85, "q5": 5.7, "q6": 6.6, "q8": 8.5,
}  # fmt: skip
# What llama.cpp and Ollama fetch when they are told no precision.
USUAL_GGUF = _GGUF_BITS["q4"]
GGUF_ENGINES = ("llama.cpp", "ollama")
# Groups of weights have a scale, and often a zero point.
_SCALE_BITS = 0.15

_START, _END = r"(?<![a-z0-9])", r"(?![a-z0-9])"
_GGUF_TAG = re.compile(rf"{_START}[it]?q([1-8])(?:_(?:[01k]|xxs|xs|xl|nl|s|m|l))*{_END}")
_STATED_BITS = re.compile(
    rf"{_START}(?:(?:int|nf|(?:nv|mx)?fp)([2-8])(?:wo)?|w([2-8])(?:a(?:fp)?[0-9]+|g[0-9]+)?"
    rf"|([1-8])[-_]?bits?|([1-8](?:\.[0-9]{{1,2}})?)bpw){_END}"
)
_FOUR_BITS = re.compile(rf"{_START}(?:awq|gptq|bnb|bitsandbytes|marlin|exl[23]|autoround|hqq){_END}")
_WIDE = re.compile(rf"{_START}(?:bf|fp|f|float|bfloat)(16|32){_END}")

# `7b1` and `1_6b` are 7.1 and 1.6 billion. `a3b` counts the active parameters.
_COUNT = re.compile(
    r"""(?<![0-9])(?<![0-9]\.)
        (?: (?<![a-z]) (?P<mark>a|e|(?P<experts>[1-9][0-9]{0,2})x) | (?<![a-z]) | (?<=[a-z]{3}) )
        (?P<number> (?<![a-z0-9])[01]_[0-9] | [0-9]{1,4}(?:\.[0-9]{1,3})? )
        (?P<unit>[mbt]) (?P<tenths>(?<=[0-9]b)[0-9])? (?![a-z0-9])""",
    re.VERBOSE,
)
_UNITS = {"m": 1e6, "b": 1e9, "t": 1e12}
# Smaller counts are lengths of context, as in `1M`.
_FEWEST = 10e6
# Adapters and draft heads are named for the model that they go with.
_NOT_THE_MODEL = re.compile(rf"{_START}(?:q?lora|adapter|eagle[0-9]?|medusa|mmproj|tiny-random){_END}")


class Family(NamedTuple):
    """The parameters of the models whose names match one pattern."""

    # None where the name always has the count.
    billions: float | None = None
    # For a mixture of experts.
    active_billions: float | None = None
    # The precision in which it is published, if that is not 16 bits.
    bits: float | None = None
    # The count in its name is not its total, or leaves its experts out.
    misnamed: bool = False


_KNOWN = tomllib.loads(Path(__file__).with_name("families.toml").read_text())
_OLLAMA_DEFAULTS: dict[str, str] = _KNOWN["ollama_defaults"]
_FAMILIES = [
    (re.compile(r"(?<![a-z])" + pattern.replace("-", "[-_.:]?") + _END), Family(**figures))
    for pattern, figures in _KNOWN["families"].items()
]


class Parameters(NamedTuple):
    """How many a model has, and how many of them one token meets."""

    total: float
    active: float


class NamedSize(NamedTuple):
    """The bytes of a model's weights, and those that are read for one token."""

    bytes: float
    # None unless it is a mixture of experts.
    active_bytes: float | None


@lru_cache(maxsize=1024)
def size_from_name(name: str, engine: str | None = None, bits: float | None = None) -> NamedSize | None:
    """`bits` is the precision that the engine was told, for a name that does not say its own."""
    text = _own_name(name)
    is_gguf = engine in GGUF_ENGINES or "gguf" in name.casefold() or (":" in text and "://" not in name)
    if not re.search("[a-z]{2}", text) or _NOT_THE_MODEL.search(text):
        # A bare `9b` is a label for declared speeds.
        return None
    bare = "/" not in name and text.removesuffix(":latest")
    if bare in _OLLAMA_DEFAULTS and (engine == "ollama" or bare != text or not _family(text)):
        text, is_gguf = f"{bare}:{_OLLAMA_DEFAULTS[bare]}", is_gguf or engine is None
    if (count := _parameters(text)) is None:
        return None
    if gguf_bits(text) or (is_gguf and not _WIDE.search(text)):
        size = count.total * (gguf_bits(text) or _stated_bits(text) or bits or USUAL_GGUF) / 8
    else:
        bits = _stated_bits(text) or _published_bits(text, count) or bits or FULL_BITS
        embeddings = min(EMBEDDINGS_AT_ONE_BILLION * (count.active / 1e9) ** 0.5, count.total / 2)
        size = ((count.total - embeddings) * bits + embeddings * max(bits, FULL_BITS)) / 8
    size = round(size * ROUNDED_DOWN, -6)
    return NamedSize(size, size * count.active / count.total if count.active < count.total else None)


@lru_cache(maxsize=1024)
def named_parameters(name: str) -> Parameters | None:
    return _parameters(_own_name(name))


def is_quantised(name: str) -> bool:
    text = _own_name(name)
    return (gguf_bits(text) or _stated_bits(text) or FULL_BITS) < FULL_BITS


@lru_cache(maxsize=1024)
def named_precision(name: str) -> Literal["fp8", "fp4"] | None:
    """That of its arithmetic, on a card that has it. AWQ, GPTQ and GGUF compute in 16 bits."""
    text = _own_name(name)
    if "fp4" in text:
        return None if "a16" in text else "fp4"
    family = _family(text)
    return "fp8" if "fp8" in text or (family and family.bits == 8 and not is_quantised(name)) else None


def gguf_bits(text: str) -> float | None:
    """By the quantisation, such as `q4_k_m`, in a lower-case name."""
    if (found := _GGUF_TAG.search(text)) is None:
        return None
    return _GGUF_BITS.get(found[0]) or _GGUF_BITS.get(found[0].partition("_")[0]) or int(found[1]) + 0.5


def _own_name(name: str) -> str:
    """From the last part that has a count, since a file may be named only for its precision."""
    parts = model_parts(name)
    if len(parts) > 1 and not is_path(name) and not name.endswith(".gguf"):
        del parts[0]  # A publisher.
    last = max((index for index, part in enumerate(parts) if _parameters(part)), default=len(parts) - 1)
    return "/".join(parts[last:])


def _family(text: str) -> Family | None:
    return next((family for pattern, family in _FAMILIES if pattern.search(text)), None)


def _parameters(text: str) -> Parameters | None:
    family = _family(text)
    counts = [(found, count) for found in _COUNT.finditer(text) if (count := _number(found)) >= _FEWEST]
    # `3T` after another count is the tokens that it was trained on, so the first one is taken.
    total = next(((found, count) for found, count in counts if found["mark"] not in ("a", "e")), None)
    if family and family.billions and (total is None or family.misnamed):
        return Parameters(family.billions * 1e9, (family.active_billions or family.billions) * 1e9)
    if total is None:
        return None
    found, count = total
    if experts := int(found["experts"] or 0):
        shared = count * (1 - EXPERT_SHARE)
        return Parameters(*(shared + count * EXPERT_SHARE * n for n in (experts, min(experts, EXPERTS_USED))))
    active = next((each for other, each in counts if other["mark"] == "a"), count)
    return Parameters(count, min(active, count))


def _published_bits(text: str, count: Parameters) -> float | None:
    """A small model that is named after a large one does not share its precision."""
    family = _family(text)
    return family.bits if family and count.total >= (family.billions or 0) * 1e9 / 2 else None


def _number(found: re.Match[str]) -> float:
    return (float(found["number"].replace("_", ".")) + int(found["tenths"] or 0) / 10) * _UNITS[found["unit"]]


def _stated_bits(text: str) -> float | None:
    if stated := _STATED_BITS.search(text):
        return float(next(filter(None, stated.groups()))) + _SCALE_BITS
    if _FOUR_BITS.search(text):
        return 4 + _SCALE_BITS
    return float(wide[1]) if (wide := _WIDE.search(text)) else None
