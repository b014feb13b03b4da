"""Fits the learned table before a request needs it.

The first estimate for a kind of work fits all its entries, which takes a third of a second for the most
that a table holds. Asking for that estimate ahead of time leaves the fits behind.
"""

import asyncio
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from firstdone.cache.cache import Cache
from firstdone.formats.speeds import WorkKind
from firstdone.workload.workload import EngineFlags, Workload

# Between two kinds, so that hundreds of them do not slow the scheduler.
REST_S = 0.001


async def warm(cache: Cache, kinds: Iterable[WorkKind]) -> None:
    for kind in kinds:
        if len(cache.fleet):
            cache.estimator.estimate(work_of(kind), rows=np.array([0]), doubts_fit=False)
        await asyncio.sleep(REST_S)


def work_of(kind: WorkKind) -> Workload:
    """A job of this kind."""
    flags = (flag.partition("=") for flag in (kind.flags or "").split())
    told = msgspec.convert(
        {name.replace("-", "_"): value for name, _, value in flags}, EngineFlags, strict=False
    )
    fields: dict[str, Any] = msgspec.structs.asdict(kind) | {"flags": told}
    return Workload(**fields, tokens=1)
