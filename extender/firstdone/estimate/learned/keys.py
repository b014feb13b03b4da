"""The keys under which a pod's work is found in the table.

A release that infers more from a manifest gives it another key. It keeps its speeds through a looser one.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import asdict, replace

from firstdone.formats.speeds import SeriesKey, WorkKind
from firstdone.kube.keys import GPU_RESOURCE
from firstdone.models.names import model_key, model_keys
from firstdone.workload.workload import EngineFlags, Workload

_NOTHING_READ = WorkKind(namespace="", gpus=0, gpu_resource=GPU_RESOURCE)
# What the first version of the table had no field for, even if a pod stated it.
_LATER_FIELDS: tuple[str, ...] = ("context_tokens", "model_pods", "gang_pods", "flags")
_LATER_FIELDS += ("method", "precision", "recompute", "step_tokens")
_AS_IF_UNSAID = ("copies", 1), ("tensor_gpus", 1)
_PLAIN_GPU = re.compile("/(gpu|mig-)")
_SPEED_FLAGS = (
    "stored_bits",
    "loaded_bits",
    "offloaded_bytes",
    "gpu_layers",
    "host_expert_layers",
    "host_ffn_layers",
    "spares_experts",
    "copies",
    "tensor_gpus",
    "spills",
    "eager",
)


def kind_of(work: Workload) -> WorkKind:
    return WorkKind(
        namespace=work.namespace,
        model=work.model and model_key(work.model),
        model_size=None if work.model_size_guessed else work.model_size,
        active_size=work.active_size if work.stated("active-size") else None,
        # A manifest keeps what was learned for it, whatever is inferred from its volumes or its command.
        model_source="node" if "model-source" in work.inferred else work.model_source,
        engine=work.engine,
        concurrency=work.concurrency,
        gpus=work.gpus,
        gpu_resource=work.gpu_resource,
        multi_gpu=work.multi_gpu,
        task=work.task if "task" not in work.inferred and work.trains != work.splits_training else None,
        method=work.method,
        precision=work.precision,
        recompute=work.recompute,
        step_tokens=work.step_tokens,
        context_tokens=work.context_tokens if work.stated("context-tokens") else None,
        model_pods=work.model_pods,
        gang_pods=work.gang_pods,
        flags=" ".join(_speed_flags(work.flags)) or None,
    )


def _speed_flags(flags: EngineFlags) -> Iterator[str]:
    for name in _SPEED_FLAGS:
        value = getattr(flags, name)
        if value is not None and value is not False and (name, value) not in _AS_IF_UNSAID:
            yield f"{name.replace('_', '-')}={value:g}"


def series_of(work: Workload) -> SeriesKey | None:
    """None unless past runs would give its time: `tokens` outranks them, and `duration` outranks that."""
    if work.series is None or (work.tokens is not None and not work.duration):
        return None
    return SeriesKey(
        namespace=work.namespace,
        name=work.series,
        gpus=work.gpus,
        gpu_resource=work.gpu_resource,
        duration=work.duration,
    )


class LooseKey(NamedTuple):
    """A kind of work, and what a release that inferred less might have made of the same manifest."""

    kind: WorkKind
    # Fields, and other values that each may have had.
    others: frozenset[tuple[str, object]]
    # A named model's size that the pod does not state may have been a probe's, and may change.
    any_size: bool


def loose_key(work: Workload) -> LooseKey:
    unread = {*_LATER_FIELDS, *(key.replace("-", "_") for key in work.inferred)}
    unread |= set() if work.size_is_sure else {"model_size"}
    unread |= {"gpus", "gpu_resource"} if _hides_gpus(work) else set()
    others = {(name, value) for name, value in asdict(_NOTHING_READ).items() if name in unread}
    others |= {("model", key) for key in (model_keys(work.model) if work.model else ())}
    others |= {("task", work.task)} if "multi_gpu" in unread and work.stated("task") else set()
    return LooseKey(kind_of(work), frozenset(others), not work.size_is_sure)


@lru_cache(maxsize=1024)
def closest(key: LooseKey, kinds: frozenset[WorkKind]) -> tuple[WorkKind, ...]:
    """Those of `kinds` that the key finds, and that lack the least of what is known now."""
    wanted, lacking = asdict(key.kind).items(), {}
    for kind in kinds:
        respelt = replace(kind, model=kind.model and model_key(kind.model))
        # A flag may since have been read under another name.
        if kind.flags and _values(kind.flags) <= _values(key.kind.flags or ""):
            respelt = replace(respelt, flags=key.kind.flags)
        if key.any_size and kind.model:
            respelt = replace(respelt, model_size=key.kind.model_size)
        if (differing := asdict(respelt).items() - wanted) <= key.others:
            lacking[kind] = len(differing & asdict(_NOTHING_READ).items())
    least = min(lacking.values(), default=0)
    return tuple(kind for kind, count in lacking.items() if count == least)


def loose_series(work: Workload) -> SeriesKey | None:
    key = series_of(work) if _hides_gpus(work) else None
    return key and replace(key, gpus=0, gpu_resource=GPU_RESOURCE)


def _values(flags: str) -> set[str]:
    """16 bits is also what was read where a flag that quantises was not."""
    return {flag.partition("=")[2] for flag in flags.split() if flag != "loaded-bits=16"}


def _hides_gpus(work: Workload) -> bool:
    """Whether it asks for GPUs in a way that could be taken for asking for none."""
    return bool(work.gpus and (work.selection is not None or not _PLAIN_GPU.search(work.gpu_resource)))
