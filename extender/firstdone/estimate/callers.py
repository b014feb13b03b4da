"""The token terms of a pod that calls a server on its node, and so runs on the server's GPUs and engine."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from firstdone.estimate.footprint import active_share
from firstdone.estimate.formula import TOKEN_TERMS, terms_of
from firstdone.estimate.hardware.allotment import Allotments
from firstdone.estimate.seconds import Term
from firstdone.estimate.terms.inputs import Inputs
from firstdone.models.names import model_keys
from firstdone.workload.workload import Workload


def served_terms(inputs: Inputs, servers: Mapping[int, Workload], allotments: Allotments) -> dict[str, Term]:
    """`servers` go by row. A node with none has no seconds."""
    work, fleet = inputs.work, inputs.hosts.fleet
    alike: dict[Workload, list[int]] = {}
    for row, server in servers.items():
        same_model = not server.model or bool({*model_keys(server.model)} & {*model_keys(work.model or "")})
        # A server's own figures outrank what was inferred for its caller.
        sized = server if same_model and server.model_size and not work.size_is_sure else work
        active = (work.stated("active-size") and work.active_size) or (same_model and server.active_size)
        served = replace(
            work,
            model_size=sized.model_size,
            model_size_guessed=sized.model_size_guessed,
            active_size=active or (work.active_size and (sized.model_size or 0) * active_share(work)),
            flags=server.flags,
            gpu_memory_needed=server.gpu_memory_needed if same_model else None,
            model_pods=server.model_pods,
            engine=work.engine or server.engine,
            # A server that asks for no GPU may still use one, where nothing allots them.
            gpus=server.gpus or int(fleet.trait("has_gpu")[row]),
            gpu_resource=server.gpu_resource,
            multi_gpu=server.multi_gpu,
        )
        alike.setdefault(served, []).append(row)
    terms: dict[str, Term] = {}
    for served, rows in alike.items():
        on_server = Inputs(served, *allotments.of(served), rows=np.array(rows), tokens=inputs.tokens)
        for name, term in terms_of(on_server, TOKEN_TERMS).items():
            whole = terms.setdefault(name, Term(np.zeros(len(fleet)), np.zeros(len(fleet), np.int8)))
            whole.seconds[rows], whole.source[rows] = term
    return {name: terms[name].at(inputs.rows) for name in TOKEN_TERMS if name in terms}
