"""Why a node would refuse a pod however long it waited, in words."""

from collections.abc import Iterator

import numpy as np

from firstdone.cache.cache import Cache
from firstdone.estimate.arrays import Mask
from firstdone.estimate.memory import misfit_reason
from firstdone.estimate.totals import Estimates
from firstdone.workload.pod import Pod

# A sentence gives this many reasons, those of the most nodes.
MOST_REASONS = 3


def obstacles(cache: Cache, pod: Pod) -> Iterator[tuple[str, Mask]]:
    """Each reason why kube-scheduler would refuse even an empty node, and the nodes it applies to."""
    for reason, kept in (
        *cache.eligibility.rules(pod.scheduling.constraints),
        *cache.rules(pod),
    ):
        yield reason, ~kept
    for resource, amount in pod.requests.items():
        offered = cache.ledger.offered(resource)
        yield f"it offers no {resource}", (offered == 0) & (amount > 0)
        yield f"it offers less {resource} than the pod asks for", offered < amount


def why_stuck(cache: Cache, pod: Pod, estimates: Estimates | None) -> str | None:
    """None if some node could take the pod once it was empty. With `estimates`, the model must fit too."""
    left, counts = cache.fleet.present, {}
    for reason, nodes in obstacles(cache, pod):
        counts[reason] = int(np.count_nonzero(left & nodes))
        left = left & ~nodes
    if left.any():
        if estimates is None or estimates.fits[left].any():
            return None
        # The nodes that are only too small say the most about what to change.
        return f"no node can take it: {misfit_reason(estimates.work, float(estimates.memory[left].max()))}"
    commonest = sorted(filter(counts.__getitem__, counts), key=lambda reason: -counts[reason])[:MOST_REASONS]
    words = [f"{counts[reason]} node{'s' * (counts[reason] > 1)}: {reason}" for reason in commonest]
    return f"no node can take it ({'; '.join(words) or 'there are none'})"
