"""All that a term may look at."""

from typing import NamedTuple

import numpy as np

from firstdone.estimate.arrays import Floats
from firstdone.estimate.hardware.allotment import Allotment
from firstdone.estimate.hardware.columns import Hosts
from firstdone.estimate.seconds import ALL_ROWS, Rows, Term
from firstdone.workload.workload import Workload

# Added to a learned spread, up to a limit, for each doubling or halving beyond the lengths of job seen.
_ERROR_BEYOND, _MOST_ERROR_BEYOND = 0.05, 0.25


class Experience(NamedTuple):
    """Of finished jobs on each node, or NaN: their count, spread, and least and most time on tokens."""

    jobs: Floats
    spread: Floats
    shortest: Floats
    longest: Floats

    def at(self, rows: Rows) -> "Experience":
        return Experience(self.jobs[rows], self.spread[rows], self.shortest[rows], self.longest[rows])

    def uncertainty(self, on_tokens: Floats) -> Floats:
        nearest = np.clip(on_tokens, self.shortest, self.longest)
        doublings = np.abs(np.log2(np.maximum(on_tokens, 1e-9) / np.maximum(nearest, 1e-9)))
        return self.spread + np.minimum(doublings * _ERROR_BEYOND, _MOST_ERROR_BEYOND)


class Correction(NamedTuple):
    """What finished jobs have shown of one kind of work, on every node of the fleet."""

    startup: Term
    # Seconds for each.
    prompt_token: Term
    token: Term
    load_factor: Floats
    experience: Experience


class Past(NamedTuple):
    """What the past runs of a pod's series come to, on every node of the fleet."""

    seconds: Term
    experience: Experience


class Inputs(NamedTuple):
    """One pod's work on some nodes. The arrays cover the whole fleet, and a term takes its `rows` of them."""

    work: Workload
    cards: Allotment
    hosts: Hosts
    rows: Rows = ALL_ROWS
    # The work's own, or the number on which a pod that gives none is ranked.
    tokens: float = 0
    learned: Correction | None = None
    past: Past | None = None
