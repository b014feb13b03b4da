"""Fills in what a pod leaves unsaid of its model: from any node's probe, or else from the model's name."""

import numpy as np
from msgspec.structs import replace

from firstdone.estimate.hardware.fleet import Fleet
from firstdone.models.model_names import size_from_name
from firstdone.models.names import known_as
from firstdone.workload.workload import Workload


def with_model_known(work: Workload, fleet: Fleet) -> Workload:
    if not work.model:
        return work
    key, named = (
        known_as(work.model, fleet.model_sizes.by_name),
        size_from_name(work.model, work.engine, work.flags.stored_bits),
    )
    if not work.size_is_sure and key in fleet.model_sizes.by_name:
        work = _sized(work, float(np.nanmax(fleet.model_sizes.column(key, len(fleet)))), guessed=False)
    elif named and work.model_size is None:
        work = _sized(work, named.bytes, guessed=True)

    stored = fleet.shaped(key)
    if stored and stored.shape:
        work = replace(work, model_shape=work.model_shape or stored.shape)
    # Experts are the same share of the weights at any precision.
    if stored and stored.shape and stored.shape.active_bytes:
        active = stored.shape.active_bytes / stored.bytes
    else:
        active = named.active_bytes / named.bytes if named and named.active_bytes else 1
    if work.active_size or not work.model_size or active >= 1:
        return work
    return replace(work, active_size=work.model_size * active, inferred=(*work.inferred, "active-size"))


def _sized(work: Workload, size: float, *, guessed: bool) -> Workload:
    inferred = (*work.inferred, "model-size") if work.stated("model-size") else work.inferred
    return replace(work, model_size=size, model_size_guessed=guessed, inferred=inferred)
