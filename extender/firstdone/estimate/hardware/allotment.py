"""What a request gets on each node: some of its cards, a share of one, or its CPU."""

import math
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from firstdone.estimate.arrays import Floats
from firstdone.estimate.hardware.catalogue import memories
from firstdone.estimate.hardware.chip import Chip
from firstdone.estimate.hardware.columns import Columns, Hosts
from firstdone.estimate.hardware.fleet import Fleet
from firstdone.estimate.hardware.shares import Share, share_of
from firstdone.estimate.hardware.unlike import Pick
from firstdone.estimate.seconds import ALL_ROWS, Rows, Source, Term
from firstdone.workload.workload import Selection, Workload

# Pods choose what they ask for, so what is kept for them is bounded.
CACHED_REQUESTS, CACHED_RATES = 64, 8
# A driver reports at least this share of the memory that a card is sold with.
_SAME_CARD = 0.75
_WHOLE = Share(1.0, 1.0, math.inf, 1.0, 1.0, 1.0)


class Request(NamedTuple):
    """The devices that a pod asks for. With no GPUs it runs on the CPU."""

    resource: str
    gpus: int
    selection: Selection


class Allotment:
    """One request's devices on every node. Valid until the fleet's revision changes.

    `card_memory` is the bytes of the smallest GPU that it could get, and `memory` those of all its GPUs, or
    NaN. Where a name covers two memories, or a claim is vague, they may be up to `most_card_memory` and
    `most_memory`.
    """

    def __init__(self, columns: Columns, request: Request) -> None:
        self._columns, self.declared = columns, columns.declared
        self._rates: dict[Hashable, Term] = {}
        self.fleet = fleet = columns.fleet
        self.has_chip, self.chip_source = columns.has_chip, columns.chip_source
        self._chips = columns.chips
        picks = {
            row: pick(request.resource, request.selection)
            for row, pick in (fleet.unlike_cards.items() if request.gpus else ())
        }
        numbers, self._division = dict(fleet.divisions), fleet.trait("division").astype(np.intp)
        self._division[list(picks)] = [
            numbers.setdefault(each.division, len(numbers)) for each in picks.values()
        ]
        self._names = [division.card if request.gpus else "" for division in numbers]
        shares = [share_of(division, request.resource) if request.gpus else _WHOLE for division in numbers]
        self.share: Share[Floats] = Share(
            *np.array(shares).reshape(-1, len(_WHOLE)).T.take(self._division, 1)
        )
        for part, figure in (self.share.bandwidth, "bandwidth"), (self.share.compute, "flops"):
            np.divide(part, self.share.virtual, out=part, where=columns.figure(figure).source != Source.NONE)
        self._count_memory(request)
        if picks:
            self._use(picks, request)
        self._chips = self._chips._replace(memory=self.card_memory)
        # Bytes a second between the node and others, or NaN.
        self.network_speed = columns.figure("network").seconds

    def chips(self, rows: Rows) -> Chip[Floats]:
        """Of one whole card, but for its memory, which is the request's."""
        return self._chips if rows is ALL_ROWS else Chip(*(trait[rows] for trait in self._chips))

    def kept(self, key: Hashable, work_out: Callable[[], Term]) -> Term:
        """A rate on every node, which many pods share. Do not write to it."""
        rate = self._rates[key] = self._rates.pop(key) if key in self._rates else work_out()
        if len(self._rates) > CACHED_RATES:
            del self._rates[next(iter(self._rates))]
        return rate

    def by_name(self, value: Callable[[str], float]) -> Floats:
        """On each node, the value for its GPU's name. That is empty if it is not known, or for the CPU."""
        return np.array([value(name) for name in self._names], np.float64)[self._division]

    def _count_memory(self, request: Request) -> None:
        share, (largest, source) = self.share, self._columns.figure("memory")
        least = self.by_name(lambda name: min(memories(name), default=math.nan))
        greatest = self.by_name(lambda name: max(memories(name), default=math.nan))
        smallest = np.where(source == Source.PREDICTED, np.fmin(least, largest), largest)
        # A twin may be the other card of its name, or have its cards cut into partitions.
        is_other = (least < greatest) | (largest < least * _SAME_CARD)
        largest = np.where((source == Source.BORROWED) & is_other, np.fmax(greatest, largest), largest)
        partition = np.where(np.isinf(share.partition_memory), np.nan, share.partition_memory)
        self.card_memory: Floats = np.fmin(smallest, partition) * share.memory
        self.most_card_memory: Floats = np.fmin(largest, partition) * share.memory
        offered = self.fleet.trait("gpus")
        most = np.where(offered > 0, offered, np.inf) if request.selection.vague else request.gpus
        # Time-sliced replicas may all be of one card, or each of another.
        cards = np.where((share.repeats > 1) & (offered > 0), np.ceil(offered / share.repeats), np.inf)
        self.memory: Floats = self.card_memory * np.ceil(request.gpus / share.repeats)
        self.most_memory: Floats = self.most_card_memory * np.minimum(most, cards)

    def _use(self, picks: dict[int, Pick], request: Request) -> None:
        chips, share, vague = np.array(self._chips), self.share, request.selection.vague
        self.has_chip, self.chip_source = self.has_chip.copy(), self.chip_source.copy()
        for row, pick in picks.items():
            if pick.chip.bandwidth > 0:
                chips[:, row], self.has_chip[row], self.chip_source[row] = pick.chip, True, Source.PREDICTED
            # The partition is that of the smallest device, and a vague claim may get any.
            most = math.inf if vague else share.partition_memory[row]
            sizes = [min(each, most) * share.memory[row] for each in pick.memories]
            wanted = math.ceil(request.gpus / share.repeats[row])
            self.card_memory[row], self.most_card_memory[row] = sizes[0], sizes[-1 if vague else 0]
            self.memory[row] = sum(sizes[:wanted]) + sizes[-1] * max(0, wanted - len(sizes))
            self.most_memory[row] = max(self.memory[row], sum(sizes if vague else sizes[: request.gpus]))
        self._chips = Chip(*chips)


class Allotments:
    """Works out each request's allotment once, and again when a node's hardware changes."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._revision = fleet, fleet.revision
        self._devices: dict[bool, tuple[Columns, Hosts]] = {}
        self._allotments: dict[Request, Allotment] = {}

    def of(self, work: Workload) -> tuple[Allotment, Hosts]:
        """The load speeds too, since those into a GPU differ from those into RAM."""
        if self._revision != self._fleet.revision or len(self._allotments) > CACHED_REQUESTS:
            self._devices, self._allotments, self._revision = {}, {}, self._fleet.revision
        if (cpu := not work.gpus) not in self._devices:
            self._devices[cpu] = (columns := Columns(self._fleet, cpu=cpu)), Hosts(columns)
        columns, hosts = self._devices[cpu]
        request = Request(work.gpu_resource, work.gpus, work.selection or Selection())
        if request not in self._allotments:
            self._allotments[request] = Allotment(columns, request)
        return self._allotments[request], hosts
