"""When a placed pod should pass each stage, in seconds from its binding."""

from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

from firstdone.estimate.formula import FORMULA
from firstdone.estimate.seconds import Source
from firstdone.estimate.totals import Estimates
from firstdone.formats.record import Record

# Earlier releases wrote `cpu-only` where they had ranked a GPU by its node's CPU.
_UNTRUSTED = ("cpu-only", Source.GUESSED.word)


class Timing(NamedTuple):
    """The moments at which a placed pod should have its image, have its weights, and end."""

    pull: float
    # 0 for a pod that loads nothing.
    loaded: float
    total: float
    # False if it rests on a guess, and nobody should wait for it.
    trusted: bool


def estimated_timing(estimates: Estimates, row: int) -> Timing:
    seconds = {name: float(term.seconds[row]) for name, term in estimates.terms.items()}
    return _timing(seconds, float(estimates.total[row]), trusted=not estimates.unknown[row])


def recorded_timing(record: Record) -> Timing:
    seconds = {name: term.seconds for name, term in record.terms.items()}
    return _timing(
        seconds, record.total_s, trusted=all(term.source not in _UNTRUSTED for term in record.terms.values())
    )


def _timing(seconds: Mapping[str, float], total: float, *, trusted: bool) -> Timing:
    elapsed = dict(zip(FORMULA, accumulate(seconds.get(name, 0.0) for name in FORMULA), strict=True))
    return Timing(elapsed["pull"], elapsed["load"] if "load" in seconds else 0.0, total, trusted)
