"""Seconds on each node, and where the figure behind each came from."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from firstdone.estimate.arrays import Floats, Ints

Sources = NDArray[np.int8]
# The nodes to estimate: some rows of the fleet, or all of them without a copy.
Rows = Ints | slice
ALL_ROWS = slice(None)

# A figure that nothing supports is taken to be this much slower than a typical one.
PESSIMISM = 2.0


class Source(IntEnum):
    """Where a figure came from. The later, the less it can be trusted."""

    NONE = 0
    DECLARED = 1
    MEASURED = 2
    LEARNED = 3
    PREDICTED = 4
    # Predicted, and scaled by how jobs on other nodes compared with their predictions.
    CARRIED = 5
    # From a twin, or from jobs on the same type of GPU.
    BORROWED = 6
    # A default, such as a typical download speed.
    ASSUMED = 7
    GUESSED = 8

    @property
    def word(self) -> str:
        return self.name.lower()


class Term(NamedTuple):
    """Seconds on each node; for a figure, seconds for one byte or token."""

    seconds: Floats
    source: Sources

    def at(self, rows: Rows) -> "Term":
        return Term(self.seconds[rows], self.source[rows])

    def times(self, amount: float) -> "Term":
        return Term(self.seconds * amount, self.source)


def or_guessed(figure: Term, *, default: Floats | float) -> Term:
    """The figure with each gap filled pessimistically. A guess is the same whatever other nodes there are."""
    missing = np.isnan(figure.seconds)
    if not missing.any():
        return figure
    return Term(
        np.where(missing, default * PESSIMISM, figure.seconds),
        np.where(missing, np.int8(Source.GUESSED), figure.source),
    )
