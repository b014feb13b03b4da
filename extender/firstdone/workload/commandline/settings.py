"""What one engine's arguments and variables come to, by its table in `flags`."""

import re
from functools import cache
from itertools import pairwise
from typing import TypeVar

from firstdone.formats.work import Precision
from firstdone.models.model_names import gguf_bits
from firstdone.workload.commandline.flags import CONFIG_FLAGS, NO_VALUE, ONE_VALUE, Groups, Syntax
from firstdone.workload.commandline.shell import UNKNOWN, Command
from firstdone.workload.workload import EngineFlags

T = TypeVar("T")

# More than any model has, which is how people ask for all of them.
ALL_LAYERS = 999

_COUNT = re.compile(r"[0-9]{1,9}")
_GPU_COUNT = re.compile(r"[1-9][0-9]{0,2}")
_DECIMAL = re.compile(r"[0-9]{1,6}(\.[0-9]{0,20})?|\.[0-9]{1,20}")
# For vLLM, `1k` is 1,000 and `1K` is 1,024.
_TOKENS = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,3})?)([kKmM]?)")
_TOKEN_UNITS = {"": 1, "k": 1000, "K": 2**10, "m": 10**6, "M": 2**20}
_OFF = ("0", "false", "off", "no", "none")
# People write these after a flag that takes no value.
_SWITCHES = ("true", "false")

_SPARES_EXPERTS = "nvfp4_weight_only"
# These take the files as they are. Any other that is not listed below may shrink them.
_AS_STORED = re.compile(r"|none|auto|gguf|compressed.tensors|modelopt|quark|.*\.gguf")
_PRECISIONS: dict[str, Precision] = {"weight_only": "fp16", "fp8": "fp8", "nvfp4": "fp4", "mxfp4": "fp4"}
_PRECISIONS |= {"modelopt_fp4": "fp4"}
# Python's programs take the start of a flag for the whole. A shorter start may be another flag.
_SHORTEST_ABBREVIATION = 10

# The first word that a method's name holds gives its bits. These need files that are already quantised…
_STORED_BITS = dict.fromkeys(("awq", "gptq", "marlin", "exl2", "wna16"), 4.15)
_STORED_BITS |= dict.fromkeys(("nvfp4", "modelopt_fp4"), 4.5)
# …and these can convert 16-bit files as they load.
_LOADED_BITS = {"mxfp4": 4.25, _SPARES_EXPERTS: 4.5}
_LOADED_BITS |= dict.fromkeys(("nf4", "fp4", "int4", "bitsandbytes"), 4.0)
_LOADED_BITS |= dict.fromkeys(("fp8", "int8", "eetq"), 8.0)
_DTYPE_BITS = {"half": 16.0, "float16": 16.0, "bfloat16": 16.0, "float": 32.0, "float32": 32.0}
_CACHE_BITS = {"q4": 4.5, "fp4": 4.5, "q5": 5.5, "q8": 8.5, "fp8": 8.0, "int8": 8.0, "f32": 32.0}


class Arguments:
    """One engine's command, looked up by groups of flags and variables."""

    def __init__(self, command: Command, syntax: Syntax | None = None) -> None:
        self._environment = command.environment
        self.flags, self.positional = _parse_flags(command.words, _abbreviations(syntax) if syntax else {})
        # What is unknown may stand for any flags, unless it is where a model or one flag's value goes.
        self.complete = CONFIG_FLAGS.isdisjoint(self.flags) and not any(
            is_unknown(word.partition("=")[0]) and not _takes_a_value(before)
            for before, word in pairwise(["--model" if syntax and syntax.positional else "", *command.words])
        )

    def value(self, groups: Groups) -> str:
        """Empty if it is not set, or set twice in different ways."""
        for group in groups:
            names = group.split()
            values = {value for flag in names for value in self.flags.get(flag, ())}
            values |= {value for name in names if (value := self._environment.get(name))}
            if values:
                return values.pop() if len(values) == 1 else ""
        return ""

    def has(self, groups: Groups) -> bool:
        names = (name for group in groups for name in group.split())
        is_set = any(name in self.flags or self._environment.get(name) for name in names)
        return is_set and not self.is_off(groups)

    def is_off(self, groups: Groups) -> bool:
        return self.value(groups).lower() in _OFF

    def count(self, groups: Groups) -> int | None:
        return int(text) if _COUNT.fullmatch(text := self.value(groups)) else None

    def gpus(self, groups: Groups) -> int | None:
        return int(text) if _GPU_COUNT.fullmatch(text := self.value(groups)) else None

    def decimal(self, groups: Groups) -> float | None:
        return float(text) if _DECIMAL.fullmatch(text := self.value(groups)) else None


def is_unknown(word: str) -> bool:
    """The kubelet leaves a reference to a variable from `envFrom` as it is, here."""
    return UNKNOWN in word or "$(" in word


def read_flags(syntax: Syntax, arguments: Arguments) -> EngineFlags:
    share = None if arguments.has(syntax.cache_size) else arguments.decimal(syntax.memory_share)
    concurrency = arguments.count(syntax.concurrency) or syntax.usual_concurrency
    context = _tokens(arguments.value(syntax.context))
    if context and syntax.context_each:
        context *= concurrency or 1
    method, dtype = (arguments.value(each).lower() for each in (syntax.quantization, syntax.dtype))
    if not method and arguments.value(("--load-format",)) == "bitsandbytes":
        method = "bitsandbytes"
    stored = None if method == _SPARES_EXPERTS else gguf_bits(method) or _look_up(method, _STORED_BITS)
    loaded = None if stored else _look_up(method, _LOADED_BITS) if method else _DTYPE_BITS.get(dtype)
    precision = _look_up(method, _PRECISIONS)
    halves = syntax.cache_type, syntax.value_type or syntax.cache_type
    types = [arguments.value(each).lower() for each in halves]
    cache_bits = [_look_up(each, _CACHE_BITS) for each in types]
    offloaded, gpu_layers = arguments.decimal(syntax.offloaded_gib), arguments.count(syntax.gpu_layers)
    layers_asked = arguments.value(syntax.gpu_layers)
    if gpu_layers is None and (arguments.is_off(syntax.fit) or layers_asked == syntax.all_layers):
        gpu_layers = ALL_LAYERS
    ffn_layers, copies = arguments.count(syntax.host_ffn_layers), arguments.gpus(syntax.data_parallel)
    experts = ALL_LAYERS if arguments.has(syntax.host_experts) else arguments.count(syntax.host_expert_layers)
    unread = (
        (offloaded is None and arguments.has(syntax.offloaded_gib))
        or (experts is None and arguments.has(syntax.host_expert_layers))
        or (ffn_layers is None and arguments.has(syntax.host_ffn_layers))
        or is_unknown(layers_asked)
        or not (stored or loaded or _AS_STORED.fullmatch(method))
    )
    # A kind of cache that is not known here may be smaller than 16 bits.
    odd_cache = any(
        each and not bits and "16" not in each and each != "auto"
        for each, bits in zip(types, cache_bits, strict=True)
    )
    return EngineFlags(
        memory_share=share if share and share <= 1 else None,
        context=context or None,
        whole_context=context == 0
        or (syntax.whole_context and arguments.complete and not arguments.has(syntax.context)),
        concurrency=concurrency,
        stored_bits=stored,
        loaded_bits=loaded,
        cache_bits=sum(bits or 16 for bits in cache_bits) / 2 if any(cache_bits) else None,
        spares_experts=method == _SPARES_EXPERTS,
        precision=precision,
        needs="bf16" if dtype in ("bfloat16", "bf16") else "awq" if "awq" in method else precision,
        offloaded_bytes=offloaded * 2**30 if offloaded else None,
        gpu_layers=gpu_layers,
        host_expert_layers=experts or None,
        host_ffn_layers=ffn_layers or None,
        spills=unread or arguments.has(syntax.other_offload),
        copy_gpus=_copy_gpus(syntax, arguments),
        tensor_gpus=1 if arguments.is_off(syntax.sharded) else arguments.gpus(syntax.tensor_parallel),
        copies=copies if copies != 1 and not arguments.has(syntax.expert_parallel) else None,
        eager=arguments.has(syntax.eager),
        partial=not arguments.complete or odd_cache or is_unknown(method),
    )


def _copy_gpus(syntax: Syntax, arguments: Arguments) -> int | None:
    """None where the experts are spread further, or a size cannot be read."""
    if arguments.has(syntax.data_parallel) and arguments.has(syntax.expert_parallel):
        return None
    gpus = 1
    for groups in (syntax.tensor_parallel, syntax.pipeline_parallel):
        if arguments.has(groups):
            gpus *= arguments.gpus(groups) or 0
    is_told = arguments.has(syntax.tensor_parallel) or arguments.is_off(syntax.sharded)
    is_settled = arguments.has(syntax.data_parallel) or (arguments.complete and (syntax.one_gpu or is_told))
    return gpus if gpus > 1 or (gpus and is_settled) else None


def _tokens(text: str) -> int | None:
    return int(float(found[1]) * _TOKEN_UNITS[found[2]]) if (found := _TOKENS.fullmatch(text)) else None


def _look_up(name: str, table: dict[str, T]) -> T | None:
    return next((value for word, value in table.items() if word in name), None)


def _takes_a_value(word: str) -> bool:
    return word.startswith("-") and "=" not in word and not NO_VALUE.fullmatch(word.replace("_", "-"))


@cache
def _abbreviations(syntax: Syntax) -> dict[str, str]:
    names = " ".join(group for groups in syntax if isinstance(groups, tuple) for group in groups).split()
    starts = {name[:end]: name for name in names for end in range(_SHORTEST_ABBREVIATION, len(name))}
    return starts | {name: name for name in names}


def _parse_flags(words: list[str], spelt_out: dict[str, str]) -> tuple[dict[str, list[str]], str | None]:
    """What follows each flag, and the first word that surely belongs to none."""
    flags: dict[str, list[str]] = {}
    positional, flag, free, last = None, None, True, None
    for word in words:
        if word.startswith("-") and word != "-1":
            name, joined, value = word.partition("=")
            name = spelt_out.get(name := name.replace("_", "-"), name)
            flags.setdefault(name, []).extend([value] if joined else [])
            flag, free = (None, True) if joined or NO_VALUE.fullmatch(name) else (name, False)
            last = None if joined else name
        elif flag:
            flags[flag].append(word)
            flag, free = None, flag in ONE_VALUE
        elif last and word.lower() in _SWITCHES:
            flags[last].append(word)
        elif free and positional is None:
            positional = word
    return flags, positional
