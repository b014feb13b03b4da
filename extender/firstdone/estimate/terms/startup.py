"""From the container's start to the first token, apart from loading the weights."""

import numpy as np

from firstdone.estimate.seconds import Source, Term
from firstdone.estimate.speed.engines import engine_named
from firstdone.estimate.speed.rates import NOMINAL_SIZE
from firstdone.estimate.terms.inputs import Inputs
from firstdone.workload.workload import Workload


def seconds(inputs: Inputs) -> Term | None:
    if inputs.work.reuse_server:
        return None
    if inputs.learned:
        return inputs.learned.startup.at(inputs.rows)
    declared, typical = inputs.hosts.startup.at(inputs.rows), _typical(inputs.work)
    if not typical and not declared.source.any():
        return None
    fallback = np.int8(Source.PREDICTED if typical else Source.NONE)
    known = declared.source != Source.NONE
    return Term(np.where(known, declared.seconds, typical), np.where(known, declared.source, fallback))


def _typical(work: Workload) -> float:
    engine = engine_named(work.engine)
    if engine.compilation is None or work.flags.eager:
        return engine.startup_seconds
    least, per_byte, most = engine.compilation
    return engine.startup_seconds + min(least + per_byte * (work.model_size or NOMINAL_SIZE), most)
