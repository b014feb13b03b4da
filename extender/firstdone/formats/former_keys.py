"""The keys under which earlier releases, which inferred less, stored what they learned of a manifest.

A manifest that has not changed keeps its speeds, so today's key inherits from these.
"""

import re
from pathlib import PurePosixPath

from msgspec.structs import replace

from firstdone.formats.speeds import Entry, SeriesKey, WorkKind, kind_of, series_of
from firstdone.kube.keys import GPU_RESOURCE
from firstdone.workload.workload import Workload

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
