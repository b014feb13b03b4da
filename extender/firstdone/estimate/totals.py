"""One pod's estimate on many nodes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache, cached_property

import numpy as np

from firstdone.estimate.arrays import Floats, Ints, Mask
from firstdone.estimate.formula import FORMULA, TOKEN_TERMS
from firstdone.estimate.seconds import Source, Term
from firstdone.estimate.terms.inputs import Experience
from firstdone.workload.workload import Workload

# The relative error to expect of a term, by the source of its figure.
_ERROR = {
    Source.NONE: 0.0,
    Source.DECLARED: 0.05,
    Source.MEASURED: 0.15,
    Source.LEARNED: 0.1,
    Source.BORROWED: 0.2,
    Source.ASSUMED: 0.5,
    Source.GUESSED: 1.0,
}
# Added to that of decode where an engine's flag gave the concurrency, which the pod may never reach.
CAP_ERROR = 0.5


class Tier(IntEnum):
    """How far a node is doubted. It ranks after every node of a lower tier, whatever their seconds."""

    SOUND = 0
    # Nothing supports one of its figures, its memory among them.
    GUESSED = 1
    # The model may not fit: with its cache, or even without.
    TIGHT = 2
    SMALL = 3


@dataclass
class Estimates:
    """Each array has one entry for each node that was estimated."""

    # With what a probe or its name says of the model.
    work: Workload
    # Only those that apply, in the order of the formula.
    terms: dict[str, Term]
    # The run itself, without any wait for a GPU.
    total: Floats
    fits: Mask
    # The most that the pod could use of the GPUs that it asks for, or NaN.
    memory: Floats
    # Each node's `Tier`, to be compared before its seconds.
    tier: Ints
    experience: Experience | None = None
    # The load by the nodes' figures alone, against which a finished job is judged.
    unlearned_load: Floats | None = None
    # Set where the concurrency is only an engine's cap. It is worked out when a range is asked for.
    batch_gain: Callable[[], Floats] | None = None
    # The seconds that each other pod reading weights from the node's disk adds, and the same unlearned.
    per_loader: Floats | None = None
    unlearned_per_loader: Floats | None = None

    def beside(self, loaders: Floats) -> "Estimates":
        """While that many other pods read weights on each node."""
        if self.per_loader is None or self.unlearned_per_loader is None or self.unlearned_load is None:
            return self
        load, more = self.terms["load"], self.per_loader * loaders
        return replace(
            self,
            terms=self.terms | {"load": Term(load.seconds + more, load.source)},
            total=self.total + more,
            unlearned_load=self.unlearned_load + self.unlearned_per_loader * loaders,
        )

    @cached_property
    def spread(self) -> Floats:
        """The relative error to expect of `total`."""
        none = np.zeros_like(self.total)
        is_batched = self.work.concurrency > 1
        errors = {
            name: term.seconds * _errors(name, is_batched).take(term.source)
            for name, term in self.terms.items()
        }
        error = sum(errors.values(), none)
        if self.batch_gain:
            error += self.terms["decode"].seconds * CAP_ERROR
        if self.experience:
            on_tokens = sum((self.terms[name].seconds for name in TOKEN_TERMS if name in self.terms), none)
            run = sum((term.seconds for name, term in self.terms.items() if name != "pull"), none)
            seen = run * self.experience.uncertainty(on_tokens) + errors.get("pull", 0)
            error = np.where(np.isnan(seen), error, seen)
        return error / np.maximum(self.total, 1e-9)

    @cached_property
    def unknown(self) -> Mask:
        """Nodes whose total ranks them, but says nothing of how long the pod would really take."""
        return self.tier > Tier.SOUND.value

    @property
    def uncertainty(self) -> Floats:
        return np.where(self.unknown, np.inf, self.spread)

    def jobs(self, row: int) -> int:
        """How many jobs like this one the node has learned from."""
        return int(np.nan_to_num(self.experience.jobs[row])) if self.experience else 0

    def bounds(self, row: int) -> tuple[float, float]:
        """The range in which the run should end."""
        factor = 1 + 2 * float(self.spread[row])
        total = float(self.total[row])
        return total / factor, total * factor + float(self._if_unbatched[row])

    @cached_property
    def _if_unbatched(self) -> Floats:
        """The seconds that are added if the pod sends its requests one by one."""
        if self.batch_gain is None:
            return np.zeros_like(self.total)
        return self.terms["decode"].seconds * np.maximum(self.batch_gain() - 1, 0)


@cache
def _errors(term: str, is_batched: bool) -> Floats:
    """By source."""
    predicted = (is_batched and FORMULA[term].batched_error) or FORMULA[term].error
    return np.array([_ERROR.get(source, predicted) for source in Source])
