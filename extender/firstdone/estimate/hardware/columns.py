"""The fleet's GPUs, or its CPUs, with the gaps in their figures filled.

A gap is filled from a twin, else from the catalogue. Only a load speed may be the CPU's, since the disk is
the same.
"""

from functools import cached_property

import numpy as np

from firstdone.estimate.arrays import Floats, Ints, Mask
from firstdone.estimate.hardware.cards import Figures
from firstdone.estimate.hardware.chip import TYPICAL_CHIP, Chip
from firstdone.estimate.hardware.fleet import CACHED_COLUMNS, Fleet, Index
from firstdone.estimate.seconds import Source, Term, or_guessed
from firstdone.models.names import known_as
from firstdone.workload.annotations import ANY_MODEL

# Bytes a second, for a fleet in which no node has the figure: a SATA disk, gigabit Ethernet, a good line.
DEFAULT_COLD_LOAD = 500e6
DEFAULT_SHARED_LOAD = 110e6
DEFAULT_DOWNLOAD = 100e6

_BANDWIDTH = Chip._fields.index("bandwidth")
_LINKS = [Chip._fields.index("link_speed"), Chip._fields.index("peer_bandwidth")]


class Columns:
    """One whole device of each node. Valid until the fleet's revision changes."""

    def __init__(self, fleet: Fleet, *, cpu: bool) -> None:
        self.fleet, self.size, self.cpu = fleet, len(fleet), cpu
        self._twin: Ints = fleet.trait("twin").astype(np.intp)
        layer = fleet.cpu if cpu else fleet.gpu
        self._values = layer.values[:, : self.size].copy()
        self._sources = layer.sources[:, : self.size].copy()
        self._chips = layer.chips[:, : self.size].copy()
        self._has_own_chip: Mask = ~np.isnan(self._chips[_BANDWIDTH])
        self.chip_source = np.where(self._has_own_chip, np.int8(Source.PREDICTED), np.int8(Source.NONE))
        self._fill_gaps()
        self.has_chip: Mask = self.chip_source != Source.NONE
        self._chips[:, ~self.has_chip] = np.array(TYPICAL_CHIP)[:, None]
        # What a node says of its own links holds, whichever chip stands in for its own.
        links = layer.chips[_LINKS, : self.size]
        self._chips[_LINKS] = np.where(np.isnan(links), self._chips[_LINKS], links)
        # A typical card stands where `has_chip` is false.
        self.chips: Chip[Floats] = Chip(*self._chips)
        self._speeds: dict[tuple[int, str], Term] = {}

    def figure(self, name: str) -> Term:
        """One of `Figures`, or NaN."""
        line = Figures._fields.index(name)
        return Term(self._values[line], self._sources[line])

    def declared(self, speeds: Index, model: str | None) -> Term | None:
        """Seconds a token on one whole GPU, as a node or its twin declares, or NaN. None if none does."""
        name = known_as(model, speeds.by_name) if model else ANY_MODEL
        key = id(speeds), name if name in speeds.by_name else ANY_MODEL
        if key[1] not in speeds.by_name:
            return None
        if key not in self._speeds:
            if len(self._speeds) >= CACHED_COLUMNS:
                self._speeds.clear()
            named = speeds.column(key[1], self.size)
            own = 1 / np.where(np.isnan(named), speeds.column(ANY_MODEL, self.size), named)
            if self.cpu:
                own[self.fleet.trait("has_gpu") > 0] = np.nan
            seconds = np.where(np.isnan(own) & ~self._has_own_chip, self._twins_mean(own), own)
            self._speeds[key] = Term(
                seconds, np.where(np.isnan(own), Source.BORROWED, Source.DECLARED).astype(np.int8)
            )
        return self._speeds[key]

    def _twins_mean(self, values: Floats) -> Floats:
        known = ~np.isnan(values) & (self._twin > 0)
        groups = int(self._twin.max(initial=0)) + 1
        counts = np.bincount(self._twin[known], minlength=groups)
        sums = np.bincount(self._twin[known], values[known], minlength=groups)
        return (sums / np.where(counts, counts, np.nan))[self._twin]

    def _fill_gaps(self) -> None:
        if self._twin.any():
            self._fill_figures(np.array([self._twins_mean(line) for line in self._values]), Source.BORROWED)
            measured = np.where(self._has_own_chip, self._chips, np.nan)
            twins = np.array([self._twins_mean(line) for line in measured])
            np.copyto(self._chips, twins, where=np.isnan(self._chips))
            self._fill_chips(twins, Source.BORROWED)
        if self.cpu:
            return
        labelled, cpu = self.fleet.labelled, self.fleet.cpu
        self._fill_figures(labelled.values[:, : self.size], Source.PREDICTED)
        self._fill_chips(labelled.chips[:, : self.size], Source.PREDICTED)
        self._fill_figures(cpu.values[:, : self.size], Source.MEASURED)

    def _fill_figures(self, values: Floats, source: Source) -> None:
        gaps = np.isnan(self._values) & ~np.isnan(values)
        self._values[gaps], self._sources[gaps] = values[gaps], source

    def _fill_chips(self, chips: Floats, source: Source) -> None:
        gaps = (self.chip_source == Source.NONE) & ~np.isnan(chips[_BANDWIDTH])
        self._chips[:, gaps], self.chip_source[gaps] = chips[:, gaps], source


class Hosts:
    """Each node's disk and network in seconds a byte, guessed where it has no figure, and its start-up."""

    def __init__(self, columns: Columns) -> None:
        self.fleet, self.size, self._columns = columns.fleet, columns.size, columns
        self.startup = columns.figure("startup")
        self.lists_any_models = bool(self.fleet.trait("lists_all_models").any())

    @cached_property
    def cold_load(self) -> Term:
        cold = self._filled("cold_load", DEFAULT_COLD_LOAD)
        guessed = cold.source >= Source.ASSUMED
        at_least_warm = np.fmax(cold.seconds, self._per_byte("warm_load").seconds)
        return Term(np.where(guessed, at_least_warm, cold.seconds), cold.source)

    @cached_property
    def warm_load(self) -> Term:
        """With no figure of its own, RAM is taken to gain nothing."""
        warm, cold = self._per_byte("warm_load"), self.cold_load
        return Term(np.fmin(warm.seconds, cold.seconds), np.where(warm.source, warm.source, cold.source))

    @cached_property
    def disk_share(self) -> Floats:
        """The seconds a byte that pods loading from one disk compete for."""
        known = self._per_byte("warm_load").source != Source.NONE
        return self.cold_load.seconds - np.where(known, self.warm_load.seconds, 0)

    @cached_property
    def shared_load(self) -> Term:
        return self._filled("shared_load", DEFAULT_SHARED_LOAD)

    @cached_property
    def download(self) -> Term:
        return self._filled("download", DEFAULT_DOWNLOAD)

    def _per_byte(self, name: str) -> Term:
        speed = self._columns.figure(name)
        return Term(1 / speed.seconds, speed.source)

    def _filled(self, name: str, default: float) -> Term:
        figure = self._per_byte(name)
        if figure.source.any():
            return or_guessed(figure, default=1 / default)
        # The same on every node, so it favours none.
        return Term(np.full(self.size, 1 / default), np.full(self.size, Source.ASSUMED, np.int8))
