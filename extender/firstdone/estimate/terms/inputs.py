"""All that a term may look at."""

from typing import NamedTuple

from firstdone.estimate.arrays import Floats
from firstdone.estimate.hardware.allotment import Allotment
from firstdone.estimate.hardware.columns import Hosts
from firstdone.estimate.seconds import ALL_ROWS, Rows, Term
from firstdone.estimate.uncertainty import Experience
from firstdone.workload.workload import Workload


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
