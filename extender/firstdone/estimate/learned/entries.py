"""One kind of work's entries as arrays, so that a change to one node or one entry costs one fit."""

from collections.abc import Mapping, Sequence
from itertools import count, repeat

import numpy as np

from firstdone.estimate.arrays import Floats, Ints, Mask
from firstdone.estimate.learned.regression import Fit, Prior, fit
from firstdone.estimate.learned.table import gpu_type
from firstdone.formats.speeds import Entry

NO_TYPE = 0
NO_ROW = -1


class GpuTypes:
    """A number for each type of GPU, however its name is spelt."""

    def __init__(self) -> None:
        self._numbers = {"": NO_TYPE}

    def number(self, name: str) -> int:
        return self._numbers.setdefault(gpu_type(name), len(self._numbers))


class Entries:
    """One kind of work's entries of the table, each with its latest fit."""

    def __init__(self, entries: Sequence[Entry], types: GpuTypes, earlier: "Entries | None") -> None:
        self.entries = entries
        self.jobs = np.array([entry.jobs for entry in entries], np.float64)
        self._nodes = [entry.node for entry in entries]
        self._types = np.array([types.number(entry.gpu) for entry in entries], np.intp)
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
