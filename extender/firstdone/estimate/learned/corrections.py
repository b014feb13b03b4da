"""Corrects estimates with what was learned: on the node itself, else on its GPU type, else on any node."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import count, repeat
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from firstdone.estimate.arrays import Floats, Ints, Mask, known_median
from firstdone.estimate.hardware.allotment import Allotment
from firstdone.estimate.hardware.cards import gpu_name
from firstdone.estimate.hardware.fleet import CACHED_COLUMNS, Fleet
from firstdone.estimate.learned.keys import closest, kind_of, loose_key
from firstdone.estimate.learned.regression import Fit, Prior, fit, less_luck
from firstdone.estimate.learned.series import PastRuns
from firstdone.estimate.learned.table import gpu_type
from firstdone.estimate.seconds import ALL_ROWS, Source, Term
from firstdone.estimate.speed.rates import predicted_rates, prefill_rate, token_rate
from firstdone.estimate.terms import load
from firstdone.estimate.terms.inputs import Correction, Experience, Inputs
from firstdone.formats.speeds import Entry, Table, WorkKind
from firstdone.workload.node import Node
from firstdone.workload.workload import Workload

# One node's slow jobs cannot tell a slow engine from a wrong `memory-bandwidth`. Their slowness is carried
# until this many have run there and none elsewhere: by then only trying another node will tell.
UNRIVALLED_JOBS = 3
SAME_BANDWIDTH = 0.1
MOST_VARIANTS = 8
NO_TYPE, NO_ROW = 0, -1

# A kind of work, then any that its loose key finds.
_Kinds = tuple[WorkKind, ...]


class Priors(NamedTuple):
    """The fields of a `Prior`, on every node."""

    startup: Term
    cold_load: Term
    prompt_token: Term
    token: Term

    def at(self, row: int) -> Prior:
        return Prior(*(float(term.seconds[row]) for term in self))


def priors_of(inputs: Inputs) -> Priors:
    work, size = inputs.work, inputs.hosts.size
    # With no name, the model is in no node's RAM.
    cold = Inputs(replace(work, model=None), inputs.cards, inputs.hosts)
    nothing = Term(np.zeros(size), np.zeros(size, np.int8))
    return Priors(
        load.startup(cold) or nothing,
        load.seconds(cold) or nothing,
        prefill_rate(work, inputs.cards, ALL_ROWS),
        token_rate(work, inputs.cards, ALL_ROWS),
    )


def gpu_used(work: Workload, node: Node) -> str:
    return (gpu_name(node) or "") if work.gpus else ""


class Entries:
    """One kind of work's entries as arrays, so that a change to one node or one entry costs one fit."""

    def __init__(
        self, entries: Sequence[Entry], number: Callable[[str], int], earlier: "Entries | None"
    ) -> None:
        self.entries = entries
        self.jobs = np.array([entry.jobs for entry in entries], np.float64)
        self._nodes = [entry.node for entry in entries]
        self._types = np.array([number(entry.gpu) for entry in entries], np.intp)
        # Each entry's latest fit, and the prior from which it was made.
        self._priors = np.full((len(entries), len(Prior._fields)), np.nan)
        self._fits = np.full((len(entries), len(Fit._fields)), np.nan)
        if earlier:
            was = dict(zip(earlier._nodes, count(), strict=False))
            old = np.array([was.get(node, 0) for node in self._nodes])
            same = np.array(
                [earlier.entries[at].runs == new.runs for at, new in zip(old, entries, strict=True)]
            )
            self._priors[same], self._fits[same] = earlier._priors[old[same]], earlier._fits[old[same]]

    def places(self, rows: Mapping[str, int], types: Ints) -> tuple[Ints, Mask]:
        """Each entry's row, and whether it is its own: once its node is gone, one of its type stands in."""
        named = np.fromiter(map(rows.get, self._nodes, repeat(NO_ROW)), np.intp)
        now = types[named]
        own = (named != NO_ROW) & ((now == self._types) | (now == NO_TYPE) | (self._types == NO_TYPE))
        if own.all():
            return named, own
        present, first = np.unique(types, return_index=True)
        stand_in = np.full(max(present.max(), self._types.max()) + 1, NO_ROW)
        stand_in[present], stand_in[NO_TYPE] = first, NO_ROW
        return np.where(own, named, stand_in[self._types]), own

    def fits(self, which: Ints, priors: Floats) -> Fit[Floats]:
        """`priors` has a line for each of `which`."""
        stale = (self._priors[which] != priors).any(axis=1)
        for index, prior in zip(which[stale].tolist(), priors[stale].tolist(), strict=True):
            self._fits[index], self._priors[index] = fit(self.entries[index].runs, Prior(*prior)), prior
        return Fit(*self._fits[which].T)


class Speeds:
    """The table, as estimates use it."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._types = fleet, {"": NO_TYPE}
        self._by_kind: dict[WorkKind, list[Entry]] = {}
        # By namespace, the kinds that a loose key may find.
        self._inexact: dict[str, frozenset[WorkKind]] = {}
        self._evidence: dict[_Kinds, Entries] = {}
        # Pods of one kind may differ in what was inferred of them.
        self._corrections: dict[_Kinds, dict[Hashable, Correction | None]] = {}
        self._revision = fleet.revision
        self.series = PastRuns(fleet)
        self.recent: tuple[float, ...] = ()

    def use(self, table: Table) -> None:
        self.recent = table.recent
        self.series.use(table.series)
        self._by_kind, inexact = {}, defaultdict(set)
        for entry in table.entries:
            if entry.runs:
                self._by_kind.setdefault(entry.work, []).append(entry)
                if not entry.exact:
                    inexact[entry.namespace].add(entry.work)
        self._inexact = {namespace: frozenset(kinds) for namespace, kinds in inexact.items()}
        earlier, self._evidence = self._evidence, {}
        for kinds, evidence in earlier.items():
            # Any number of kinds may inherit from one entry, so only those in use are kept.
            if len(kinds) > 1 and kinds not in self._corrections:
                continue
            if (entries := self._entries(kinds)) != evidence.entries:
                self._corrections.pop(kinds, None)
                if not entries:
                    continue
                evidence = Entries(entries, self._type_number, evidence)
            self._evidence[kinds] = evidence

    def looser(self, work: Workload) -> tuple[WorkKind, ...]:
        kinds = self._inexact.get(work.namespace)
        return closest(loose_key(work), kinds) if kinds else ()

    def correction(self, inputs: Inputs) -> Correction | None:
        work = inputs.work
        if not self._by_kind or not len(self._fleet):
            return None
        kinds = kind_of(work), *self.looser(work)
        if kinds not in self._evidence:
            if not (entries := self._entries(kinds)):
                return None
            self._evidence[kinds] = Entries(entries, self._type_number, None)
        if self._revision != self._fleet.revision:
            self._corrections, self._revision = {}, self._fleet.revision
        if kinds not in self._corrections and len(self._corrections) >= CACHED_COLUMNS:
            del self._corrections[next(iter(self._corrections))]
        variants = self._corrections.setdefault(kinds, {})
        sizes = work.model_size, work.model_shape, work.gpu_memory_needed, work.context_tokens
        variant = work.model_source, work.trains, *sizes
        if variant not in variants:
            if len(variants) >= MOST_VARIANTS:
                variants.clear()
            variants[variant] = self._correct(inputs, self._evidence[kinds])
        return variants[variant]

    def _type_number(self, gpu: str) -> int:
        """The same however its name is spelt."""
        return self._types.setdefault(gpu_type(gpu), len(self._types))

    def _entries(self, kinds: _Kinds) -> list[Entry]:
        """One for each node: the kind's own, or else the latest of a looser kind."""
        own = self._by_kind.get(kinds[0], [])
        if len(kinds) == 1:
            return own
        older = [each for kind in kinds[1:] for each in self._by_kind.get(kind, ()) if not each.exact]
        older.sort(key=lambda each: each.updated)
        return list({each.node: each for each in (*older, *own)}.values())

    def _correct(self, inputs: Inputs, evidence: Entries) -> Correction | None:
        work, cards, size = inputs.work, inputs.cards, len(self._fleet)
        types = cards.by_name(self._type_number).astype(np.intp)
        rows, own = evidence.places(self._fleet.rows, types)
        placed = np.flatnonzero(rows != NO_ROW)
        if not len(placed):
            return None
        rows, own, priors = rows[placed], own[placed], priors_of(inputs)
        expected = np.column_stack([term.seconds[rows] for term in priors])
        declared = priors.token.source == Source.DECLARED
        fits = less_luck(
            evidence.fits(placed, expected),
            expected,
            jobs=evidence.jobs[placed],
            declared=declared[rows] & own,
        )
        spreading = _Spreading(rows, own, types, cards.has_chip)
        prompt_token, token = predicted_rates(work, cards)
        # A wrong declaration is one node's fault. Were its correction shared, it would never stop winning.
        kept = declared
        if len(rows) == 1 and evidence.jobs[placed[0]] >= UNRIVALLED_JOBS and fits.token[0] > token[rows[0]]:
            kept = declared | self._rivals(int(rows[0]), cards)
        fixed = declared | (priors.startup.source == Source.DECLARED)
        return Correction(
            startup=spreading.spread(fits.startup, np.ones(size), priors.startup, kept=fixed),
            prompt_token=spreading.spread(
                fits.prompt_token,
                prompt_token,
                priors.prompt_token,
                kept=kept | (priors.prompt_token.source == Source.DECLARED),
            ),
            token=spreading.spread(fits.token, token, priors.token, kept=kept),
            load_factor=spreading.own_only(fits.load_factor, elsewhere=1),
            experience=Experience(
                *(
                    spreading.own_only(each, elsewhere=np.nan)
                    for each in (evidence.jobs[placed], fits.spread, fits.shortest, fits.longest)
                )
            ),
        )

    def _rivals(self, row: int, cards: Allotment) -> Mask:
        """The nodes that deserve a try, if this one's declared bandwidth may be why it was slow."""
        if self._fleet.nodes[row].declared.memory_bandwidth is None:
            return np.zeros(len(self._fleet), np.bool_)
        bandwidth = cards.chips(ALL_ROWS).bandwidth
        alike: Mask = np.isclose(bandwidth, bandwidth[row], rtol=SAME_BANDWIDTH)
        return ~alike


class _Spreading(NamedTuple):
    """Takes figures from the entries that learned them to the nodes of the fleet."""

    # By entry.
    rows: Ints
    own: Mask
    # By row.
    types: Ints
    predictable: Mask

    def own_only(self, learned: Floats, *, elsewhere: float) -> Floats:
        values = np.full(len(self.types), elsewhere, np.float64)
        values[self.rows[self.own]] = learned[self.own]
        return values

    def spread(self, learned: Floats, predicted: Floats, prior: Term, *, kept: Mask) -> Term:
        """`predicted` is how the nodes compare by their hardware. Those `kept` take nothing from others."""
        seconds, source = prior.seconds.copy(), prior.source.copy()
        predicted = np.where(self.predictable, predicted, np.nan)
        factors, teachers = learned / predicted[self.rows], self.types[self.rows]

        def put(values: Floats | float, where: Mask, how: Source) -> None:
            where = where & ~np.isnan(values)
            np.copyto(seconds, values, where=where)
            source[where] = how

        put(predicted * known_median(factors), ~kept, Source.CARRIED)
        for each in set(np.unique(teachers).tolist()) - {NO_TYPE}:
            alike = ~kept & (self.types == each)
            put(known_median(learned[teachers == each]), alike, Source.BORROWED)
            put(predicted * known_median(factors[teachers == each]), alike, Source.BORROWED)
        put(self.own_only(learned, elsewhere=np.nan), np.ones_like(kept), Source.LEARNED)
        return Term(seconds, source)
