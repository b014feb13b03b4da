"""From seconds to the integers that kube-scheduler adds up."""

import numpy as np

from firstdone.estimate.arrays import Floats, Ints, Mask

TOP_SCORE = 10
# So that an estimate exactly on the tie's edge is inside it, whatever rounding did.
_ROUNDING = 1 + 1e-9


def ties(seconds: Floats, among: Mask, tie: float) -> Mask:
    """The best of those nodes, and each within `tie` of it."""
    return among & (seconds <= _edge(seconds, among, tie))


def scores(seconds: Floats, among: Mask, tie: float) -> Ints:
    """10 within the tie, then in proportion to speed. Nodes outside `among` get 0."""
    if not among.any():
        return np.zeros(len(seconds), np.intp)
    edge = max(_edge(seconds, among, tie), 1e-300)
    return (edge / np.maximum(seconds, edge) * TOP_SCORE).astype(np.intp) * among


def _edge(seconds: Floats, among: Mask, tie: float) -> float:
    return float(seconds.compress(among).min(initial=np.inf)) * (1 + tie) * _ROUNDING
