"""What users write under `firstdone.dev/`: the work on a pod, and declared figures on a node."""

import difflib
import re
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any, get_args

import msgspec

from firstdone.formats.inventory import parse_shape
from firstdone.formats.profile import Interconnect
from firstdone.formats.work import Durations, Method, ModelSource, Precision, Split, Task
from firstdone.kube import keys
from firstdone.kube.quantities import (
    BadValueError,
    parse_choice,
    parse_count,
    parse_duration,
    parse_rate,
    parse_size,
    parse_speed,
    quoted,
)
from firstdone.models.names import gpu_words, model_key, parse_name, without_credentials, without_user
from firstdone.workload.workload import Workload

# For `serves`, `decode-speed` and `prefill-speed`: hundreds of models.
LONGEST_LIST = 16_384
# More kinds of GPU than any fleet has. Each is stored with what is learned.
MOST_DURATIONS = 32
# One Event lists them all, and suggesting a key is slow.
MOST_UNKNOWN_KEYS = 5
# In a table of rates, the entry for every model that is not named.
ANY_MODEL = ""

_ENGINE_SPELLINGS = {
    "llamacpp": "llama.cpp",
    "llama-cpp": "llama.cpp",
    "llama_cpp": "llama.cpp",
    "trtllm": "tensorrt-llm",
    "trt-llm": "tensorrt-llm",
    "text-generation-inference": "tgi",
}
# A comma parts entries, unless it groups the digits of a number such as 7,760.16.
_BETWEEN_RATES = re.compile(r"[;\n]|(?<![0-9]),|,(?![0-9]+(?:\.[0-9]*)?\s*(?:[,;\n]|$))")


def _entries(text: str, separator: re.Pattern[str]) -> list[str]:
    if len(text) > LONGEST_LIST:
        raise BadValueError(f"that is over {LONGEST_LIST} characters long; list fewer")
    # First, since a password may hold a comma.
    return [entry for entry in separator.split(without_user(text)) if entry.strip()]


def _parse_models(text: str) -> tuple[str, ...]:
    return tuple(model_key(parse_name(name)) for name in _entries(text, re.compile(r"[,\n]")))


def _parse_rates(text: str) -> dict[str, float]:
    rates: dict[str, float] = {}
    for entry in _entries(text, _BETWEEN_RATES) or [""]:
        name, equals, number = entry.rpartition("=")
        model = model_key(parse_name(name)) if equals else ANY_MODEL
        rate = parse_rate(number)
        if rates.setdefault(model, rate) != rate:
            raise BadValueError(
                f"it gives two speeds for {quoted(model) if model else 'any model'}; keep one"
            )
    return rates


def parse_durations(text: str) -> Durations:
    durations: dict[str, float] = {}
    if re.search(r"[0-9],[0-9]+\s*[a-z]+\s*(?:[,;]|$)", text):
        raise BadValueError("decimals take a point; write a duration such as 1.5h")
    for entry in _entries(text, re.compile(r"[,;\n]")) or [""]:
        name, equals, time = entry.rpartition("=")
        gpu = " ".join(gpu_words(parse_name(" ".join(name.split())))) if name.strip() else ""
        if equals and not gpu:
            raise BadValueError("name a GPU before each =, as in h100=2h, a100=5h")
        if not (seconds := parse_duration(time)):
            raise BadValueError("it must be more than zero; write a duration such as 2h")
        if durations.setdefault(gpu, seconds) != seconds:
            raise BadValueError(f"it gives two times for {quoted(gpu) if gpu else 'any GPU'}; keep one")
    if len(durations) > MOST_DURATIONS:
        raise BadValueError(
            f"it names over {MOST_DURATIONS} GPUs; the rest are scaled from those that you name"
        )
    return tuple(sorted(durations.items()))


def _parse_engine(text: str) -> str:
    engine = parse_name(text).lower()
    return sys.intern(_ENGINE_SPELLINGS.get(engine, engine))


def _parse_positive_count(text: str) -> int:
    if (count := parse_count(text)) < 1:
        raise BadValueError("write 1 or more")
    return count


def _parse_flag(text: str) -> bool:
    return parse_choice(text, ("true", "false", "yes", "no")) in ("true", "yes")


POD_KEYS: Mapping[str, Callable[[str], Any]] = {
    "model-size": parse_size,
    "tokens": parse_count,
    "duration": parse_durations,
    "series": parse_name,
    "task": lambda text: parse_choice(text, get_args(Task)),
    "method": lambda text: parse_choice(text, get_args(Method)),
    "precision": lambda text: parse_choice(text, get_args(Precision)),
    "recompute": _parse_flag,
    "step-tokens": _parse_positive_count,
    "prompt-tokens": parse_count,
    "context-tokens": _parse_positive_count,
    "model": parse_name,
    "model-pods": _parse_positive_count,
    "model-source": lambda text: parse_choice(text, get_args(ModelSource)),
    "gpu-memory-needed": parse_size,
    "concurrency": _parse_positive_count,
    "active-size": parse_size,
    "engine": _parse_engine,
    "multi-gpu": lambda text: parse_choice(text, get_args(Split)),
    "max-wait": lambda text: None if text.strip().lower() == "auto" else parse_duration(text),
    "reuse-server": _parse_flag,
    "serves": _parse_models,
}
# With those that `firstdone annotate` writes, which have no flag and no column.
ALL_POD_KEYS = {**POD_KEYS, "model-size-guessed": _parse_flag, "model-shape": parse_shape}
# These change while a pod waits or runs, and say nothing of its work.
_NOT_THE_WORK = (keys.ESTIMATE, keys.WOKEN, keys.PROGRESS, keys.FORECAST, keys.HELD_SINCE)

NODE_KEYS: Mapping[str, Callable[[str], Any]] = {
    "gpu": parse_name,
    "gpu-memory": parse_size,
    "memory-bandwidth": parse_speed,
    "cold-load-speed": parse_speed,
    "warm-load-speed": parse_speed,
    "link-speed": parse_speed,
    "shared-load-speed": parse_speed,
    "download-speed": parse_speed,
    "network-speed": parse_speed,
    "models-dir": parse_name,
    "decode-speed": _parse_rates,
    "prefill-speed": _parse_rates,
    "startup-time": parse_duration,
    "interconnect": lambda text: parse_choice(text, get_args(Interconnect)),
}


class Declared(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """One field for each node annotation, in bytes and seconds, for one GPU."""

    gpu: str | None = None
    gpu_memory: float | None = None
    memory_bandwidth: float | None = None
    cold_load_speed: float | None = None
    warm_load_speed: float | None = None
    link_speed: float | None = None
    shared_load_speed: float | None = None
    download_speed: float | None = None
    network_speed: float | None = None
    models_dir: str | None = None
    decode_speed: dict[str, float] = {}
    prefill_speed: dict[str, float] = {}
    startup_time: float | None = None
    interconnect: Interconnect | None = None


def parse_workload(values: Mapping[str, str], *, prefix: str = "", **spec: Any) -> Workload:
    """The work that `values` describe, by the keys of `ALL_POD_KEYS`. Errors put `prefix` before a key."""
    fields, errors = _parse_fields(values, ALL_POD_KEYS, prefix)
    if errors:
        raise BadValueError("; also, ".join(errors))
    work = Workload(**fields, **spec)
    if work.active_size and work.model_size and work.active_size > work.model_size:
        raise BadValueError(
            f"{prefix}active-size is {quoted(values['active-size'])}: that is more than model-size; "
            "write the bytes read for one token"
        )
    if work.reuse_server and work.model is None:
        raise BadValueError(
            f"{prefix}reuse-server is {quoted(values['reuse-server'])}: add {prefix}model to name the server"
        )
    return work


def pod_values(annotations: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """A pod's annotations without their prefix, and a warning for each key that means nothing."""
    return _own_values(annotations, ALL_POD_KEYS, also=_NOT_THE_WORK)


def read_declared(annotations: Mapping[str, str]) -> tuple[Declared, list[str]]:
    """A node's figures, and warnings. A bad figure counts as missing."""
    values, warnings = _own_values(annotations, NODE_KEYS, also=(keys.REMEASURE,))
    fields, errors = _parse_fields(values, NODE_KEYS, keys.PREFIX)
    return Declared(**fields), errors + warnings


def _parse_fields(
    values: Mapping[str, str], parsers: Mapping[str, Callable[[str], Any]], prefix: str
) -> tuple[dict[str, Any], list[str]]:
    fields, errors = {}, []
    for key, text in values.items():
        try:
            fields[key.replace("-", "_")] = parsers[key](text)
        except BadValueError as error:
            errors.append(f"{prefix}{key} is {quoted(without_credentials(text))}: {error}")
    return fields, errors


def _own_values(
    annotations: Mapping[str, str], known: Collection[str], *, also: Collection[str]
) -> tuple[dict[str, str], list[str]]:
    values: dict[str, str] = {}
    warnings: list[str] = []
    for key, value in annotations.items():
        if not key.startswith(("firstdone.", "firstdone/")) or key in also:
            continue
        if (name := key.removeprefix(keys.PREFIX)) in known:
            values[name] = value
        elif len(warnings) < MOST_UNKNOWN_KEYS:
            warnings.append(f"{quoted(key)} is ignored: {_suggestion(key, known)}")
    return values, warnings


def _suggestion(key: str, known: Collection[str]) -> str:
    name = key.rpartition("/")[2][:64].lower()
    if name not in known and (name in ALL_POD_KEYS or name in NODE_KEYS):
        return f"it belongs on a {'pod' if name in ALL_POD_KEYS else 'node'}"
    close = difflib.get_close_matches(name, known, n=1, cutoff=0.5)
    return f"did you mean {keys.PREFIX}{close[0]}?" if close else f"the keys are {', '.join(known)}"
