"""The keys under which a pod's work is found in the table."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from msgspec.structs import replace

from firstdone.formats.speeds import Entry, SeriesKey, WorkKind
from firstdone.kube.keys import GPU_RESOURCE
from firstdone.models.names import model_key
from firstdone.workload.workload import EngineFlags, Workload

_SPEED_FLAGS = (
    "stored_bits",
    "loaded_bits",
    "offloaded_bytes",
    "gpu_layers",
    "host_expert_layers",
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
        context_tokens=work.context_tokens if work.stated("context-tokens") else None,
        model_pods=work.model_pods,
        flags=" ".join(_speed_flags(work.flags)) or None,
    )


def _speed_flags(flags: EngineFlags) -> Iterator[str]:
    for name in _SPEED_FLAGS:
        if (value := getattr(flags, name)) is not None and value is not False:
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


# They saw no GPU in a pod that asked in any other way.
_FORMER_GPU_RESOURCE = re.compile(r"[a-z.]+/gpu(\.shared)?|nvidia\.com/mig-.+|gpu\.intel\.com/(i915|xe)")


def former_kinds(work: Workload) -> tuple[WorkKind, ...]:
    model = None if "model" in work.overlooked else work.model
    if model and model.startswith(("/", "./")):
        model = PurePosixPath(model).name or model
    kind = replace(
        kind_of(work),
        model=model and model.casefold().removesuffix(":latest").removesuffix(".gguf"),
        model_size=work.model_size if work.size_is_sure else None,
        engine=None if "engine" in work.overlooked else work.engine,
        concurrency=work.concurrency if work.stated("concurrency") else 1,
        multi_gpu="layer" if "multi-gpu" in work.overlooked else work.multi_gpu,
        context_tokens=None,
        model_pods=1,
        flags=None,
    )
    if not _may_have_been_unseen(work):
        return (kind,)
    split = work.multi_gpu if work.stated("multi-gpu") else "layer"
    return kind, replace(kind, gpus=0, gpu_resource=GPU_RESOURCE, multi_gpu=split)


def former_series(work: Workload) -> SeriesKey | None:
    if not _may_have_been_unseen(work) or (key := series_of(work)) is None:
        return None
    return replace(key, gpus=0, gpu_resource=GPU_RESOURCE)


def kinds_served(entry: Entry) -> tuple[WorkKind, ...]:
    """The former kinds that find this entry. A named model's size may have been a probe's, and may change."""
    if entry.exact:
        return ()
    work = entry.work
    return (work, replace(work, model_size=None)) if work.model and work.model_size else (work,)


def _may_have_been_unseen(work: Workload) -> bool:
    return bool(
        work.gpus and (work.selection is not None or not _FORMER_GPU_RESOURCE.fullmatch(work.gpu_resource))
    )
