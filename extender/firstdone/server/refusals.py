"""Why nodes are refused. `kubectl describe pod` counts equal reasons together, so none names its node."""

import numpy as np

from firstdone.estimate.arrays import Mask
from firstdone.estimate.memory import misfit_reason
from firstdone.estimate.totals import Estimates
from firstdone.kube.keys import REASON_PREFIX
from firstdone.server.offer import Offer
from firstdone.workload.workload import Workload

# kube-scheduler shows the reasons only when no node passes. Otherwise a few serve a person, and many
# only cost time.
MOST_REASONS = 100


def refusals(offer: Offer, estimates: Estimates, passed: Mask, hold: str | None) -> dict[str, str]:
    """`passed` is in the request's order."""
    positions = np.flatnonzero(~passed)
    if MOST_REASONS < len(positions) < len(passed):
        return {}
    fits = offer.in_order(
        estimates.fits, positions, for_unknown_nodes=not estimates.work.reuse_server
    ).tolist()
    memories = np.fmax(offer.in_order(estimates.memory, positions, for_unknown_nodes=0), 0).tolist()
    # The node's memory where it is too small, and None where it is not.
    causes = [None if fit else memory for fit, memory in zip(fits, memories, strict=True)]
    otherwise = hold or "another node would finish it sooner"
    reasons = {
        memory: REASON_PREFIX + (otherwise if memory is None else misfit_reason(estimates.work, memory))
        for memory in set(causes)
    }
    return dict(zip(offer.pick(positions), map(reasons.__getitem__, causes), strict=True))


def as_full(offer: Offer, work: Workload, nodes: Mask) -> dict[str, str]:
    """For GPUs that are about to go to another pod: the words that kube-scheduler had for them a moment ago.

    A freed GPU makes it try every waiting pod in turn. If each got a new reason, it would write each one's
    status, and the GPU would stand idle until it came to the right pod.
    """
    positions = np.flatnonzero(offer.in_order(nodes, for_unknown_nodes=False))
    return dict.fromkeys(offer.pick(positions), f"Insufficient {work.gpu_resource}")
