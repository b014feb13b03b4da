"""Each pod's estimate, kept for the pods like it, and put in the engine's terms."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from firstdone.estimate.arrays import Floats, Mask, known_median
from firstdone.estimate.estimator import Estimator
from firstdone.estimate.formula import FORMULA
from firstdone.estimate.learned.lengths import Length, Rung
from firstdone.estimate.seconds import ALL_ROWS, Rows, Source, Term
from firstdone.estimate.terms.inputs import Experience
from firstdone.estimate.totals import Estimates, Tier
from firstdone.scheduler.pods import Nodes, RunTimes, packed
from firstdone.workload.workload import Workload

# How far a job of which nothing is known may be from its nodes' pace.
PACE_ERROR = 0.1
# So many sigmas either way hold four jobs in five.
RANGE_SIGMAS = 1.28
# Estimates are kept until their arrays have this many entries. At 5,000 nodes each takes 300 kB.
KEPT_ENTRIES, FEWEST_KEPT, MOST_KEPT = 160_000, 32, 1024
MOST_REACHES = 8


@dataclass
class Estimated:
    """One kind of work on some nodes, before any other pod's loading or any team's record is counted."""

    estimates: Estimates
    basis: Rung
    pace: Floats
    tie: float
    _by_reach: dict[Nodes, RunTimes] = field(default_factory=dict)

    @cached_property
    def seconds(self) -> Floats:
        """For a job that gives no length they only compare the nodes, and are on the scale of `pace`."""
        total = self.estimates.total
        if self.basis is not Rung.NONE or not self.estimates.terms:
            return total
        scale = known_median(np.where(self.estimates.unknown, np.nan, total / self.pace))
        return total / scale if scale > 0 else self.pace

    def on(self, nodes: Mask) -> tuple[Nodes, RunTimes]:
        if (reach := packed(nodes)) not in self._by_reach:
            if len(self._by_reach) >= MOST_REACHES:
                self._by_reach.clear()
            estimates, seconds = self.estimates, np.where(nodes, self.seconds, np.inf)
            uncertainty, per_loader, loaded = np.where(estimates.unknown, np.inf, PACE_ERROR), None, None
            if self.basis is not Rung.NONE:
                uncertainty, per_loader, loaded = estimates.uncertainty, estimates.per_loader, self.loaded
            self._by_reach[reach] = RunTimes(seconds, uncertainty, self.pace, self._doubt, per_loader, loaded)
        return reach, self._by_reach[reach]

    @cached_property
    def loaded(self) -> Floats | None:
        """Seconds from its binding until it has read its weights, if it reads them from the node's disk."""
        terms, names = self.estimates.terms, list(FORMULA)
        if self.estimates.per_loader is None or "load" not in terms:
            return None
        before = names[: names.index("load") + 1]
        return sum((terms[name].seconds for name in before if name in terms), np.zeros(len(self.pace)))

    def shown(self, length: Length, loaders: Floats | None) -> Estimates:
        """As users see it: corrected by its team's record, or with the length that was guessed."""
        estimates = self.estimates
        if length.is_guess:
            seconds, none = self.seconds * length.factor, np.zeros(len(self.pace))
            spread = np.expm1(RANGE_SIGMAS * np.hypot(length.sigma, PACE_ERROR)) / 2
            run = Term(seconds, np.where(estimates.unknown, Source.GUESSED, Source.LEARNED).astype(np.int8))
            seen = Experience(none + length.jobs, none + spread, none, none)
            return Estimates(
                estimates.work, {"run": run}, seconds, estimates.fits, estimates.memory, estimates.tier, seen
            )
        if length.rung is Rung.DECLARED and length.factor != 1:
            terms = {name: term.times(length.factor) for name, term in estimates.terms.items()}
            estimates = replace(estimates, terms=terms, total=estimates.total * length.factor)
        return estimates if loaders is None else estimates.beside(loaders)

    @cached_property
    def _doubt(self) -> Floats | None:
        tier, seconds = self.estimates.tier, self.seconds
        if not len(tier) or tier.min() == tier.max():
            return None
        # Enough that the best node of one tier is no tie for the worst of the tier before.
        step = (1 + 2 * self.tie) * 1.01 * seconds.max() / max(seconds.min(), 1e-9)
        doubt: Floats = step ** (tier - tier.min())
        return doubt


class KeptEstimates:
    """They last until the nodes or the learned speeds change."""

    def __init__(self, estimator: Estimator) -> None:
        self._estimator, self._revision = estimator, -1
        self._kept: dict[tuple[Workload, Rung | None], Estimated] = {}

    def forget(self) -> None:
        self._kept.clear()

    def of(self, work: Workload, basis: Rung | None) -> Estimated:
        """`basis` is None for work that says how long it is, and its estimate then settles it."""
        if (found := self._find(work, basis)) is None:
            found = self._kept[work, basis] = self._work_out(work, basis, ALL_ROWS)
            most = min(max(KEPT_ENTRIES // max(len(found.pace), 1), FEWEST_KEPT), MOST_KEPT)
            if len(self._kept) > most:
                del self._kept[next(iter(self._kept))]
        return found

    def at(self, work: Workload, basis: Rung | None, row: int) -> tuple[Estimated, int]:
        """With the node's place in its arrays. It estimates no other node."""
        found = self._find(work, basis)
        return (found, row) if found else (self._work_out(work, basis, np.array([row])), 0)

    def _find(self, work: Workload, basis: Rung | None) -> Estimated | None:
        if self._revision != (revision := self._estimator.fleet.revision):
            self._kept, self._revision = {}, revision
        if found := self._kept.pop((work, basis), None):
            self._kept[work, basis] = found
        return found

    def _work_out(self, work: Workload, basis: Rung | None, rows: Rows) -> Estimated:
        estimator = self._estimator
        paces, tiers = estimator.pace(work)
        pace, tier = paces[rows], tiers[rows]
        if work.bare and not work.series:
            nodes = len(pace)
            estimates = Estimates(work, {}, pace, np.ones(nodes, np.bool_), np.full(nodes, np.nan), tier)
        else:
            estimates = estimator.estimate(work, rows=rows)
        if basis is Rung.NONE and estimates.unknown.all():
            # Its model says nothing of the nodes' speeds, and may still say where it fits.
            estimates.tier = np.where(estimates.tier > Tier.GUESSED, estimates.tier, tier)
            return Estimated(replace(estimates, terms={}, total=pace), basis, pace, estimator.tie)
        basis = basis or (Rung.LEARNED if estimates.experience else Rung.DECLARED)
        return Estimated(estimates, basis, pace, estimator.tie)
