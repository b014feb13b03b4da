"""Every node's figures as columns, so that one pod is estimated on thousands of nodes in a few array steps.

A node keeps its row for life, and a removed node's row goes to the next one added.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from firstdone.estimate.arrays import Floats, Mask, grown
from firstdone.estimate.hardware import cards, labels
from firstdone.estimate.hardware.cards import Figures, Hardware
from firstdone.estimate.hardware.chip import Chip
from firstdone.estimate.hardware.shares import Division, division_of
from firstdone.estimate.hardware.unlike import Picker, has_unlike_cards, picker
from firstdone.formats.inventory import StoredModel
from firstdone.models.names import model_key
from firstdone.workload.node import Node

# Lookups by model or image are cached, up to this many for each index.
CACHED_COLUMNS = 64


class HardwareTable:
    """One `Hardware` for each node. Each array has a line for each field, and a column for each row."""

    def __init__(self) -> None:
        self.values = np.empty((len(Figures._fields), 0))
        self.sources = np.empty((len(Figures._fields), 0), np.int8)
        self.chips = np.empty((len(Chip._fields), 0))

    def put(self, row: int, hardware: Hardware) -> None:
        self.values = grown(self.values, row, np.nan)
        self.sources = grown(self.sources, row, 0)
        self.chips = grown(self.chips, row, np.nan)
        self.values[:, row], self.sources[:, row] = zip(*hardware.figures, strict=True)
        self.chips[:, row] = hardware.chip


class Index:
    """For each name, a value on the few nodes that have one."""

    def __init__(self, *, absent: float = np.nan) -> None:
        self._absent = absent
        self.by_name: dict[str, dict[int, float]] = {}
        self._columns: dict[str, Floats] = {}

    def replace(self, row: int, old: Mapping[str, float], new: Mapping[str, float]) -> None:
        if old == new:
            return
        for name in old.keys() - new.keys():
            del self.by_name[name][row]
            if not self.by_name[name]:
                del self.by_name[name]
        for name, value in new.items():
            self.by_name.setdefault(name, {})[row] = value
        for name in old.keys() | new.keys():
            self._columns.pop(name, None)

    def column(self, name: str, size: int) -> Floats:
        """The value on each node. Do not write to it."""
        column = self._columns.get(name)
        if column is None or len(column) != size:
            if len(self._columns) >= CACHED_COLUMNS:
                self._columns.clear()
            values = self.by_name.get(name, {})
            column = self._columns[name] = np.full(size, self._absent, np.float64)
            column[list(values)] = list(values.values())
        return column


class Fleet:
    """The cluster's nodes, each with its own figures as it gave them. `Columns` fills the gaps."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self.rows: dict[str, int] = {}
        # By row. A vacant row holds a node with no name and no figures.
        self.nodes: list[Node] = []
        # Changes whenever a layer, or what decides how it is borrowed or shared, does.
        self.revision = 0
        # Changes whenever a row is given or taken back.
        self.membership = 0
        self.gpu, self.labelled, self.cpu = HardwareTable(), HardwareTable(), HardwareTable()
        self.decode_speeds, self.prefill_speeds = Index(), Index()
        self.model_sizes, self.cached_shares, self.image_sizes = Index(), Index(absent=0), Index()
        # The place of each model in a node's inventory, where that gives its shape.
        self._shaped = Index()
        self.unlike_cards: dict[int, Picker] = {}
        self._traits = np.empty((len(_TRAITS), 0))
        # A number for each that has been seen, which the trait `division` holds.
        self.divisions: dict[Division, int] = {}
        self._twin_ids: dict[tuple[str, str] | None, int] = {None: 0}
        self._vacant: list[int] = []
        for node in nodes:
            self.put(node)

    def __len__(self) -> int:
        return len(self.nodes)

    def trait(self, name: str) -> Floats:
        return self._traits[_TRAITS.index(name), : len(self)]

    @property
    def present(self) -> Mask:
        return self.trait("present") > 0

    def named(self, names: Iterable[str]) -> Mask:
        nodes = np.zeros(len(self), np.bool_)
        for name in self.rows.keys() & names:
            nodes[self.rows[name]] = True
        return nodes

    def shaped(self, key: str) -> StoredModel | None:
        """The model as some node lists it with its shape, which serves every other node too."""
        for row, place in self._shaped.by_name.get(key, {}).items():
            return _models(self.nodes[row])[int(place)]
        return None

    def put(self, node: Node) -> int:
        """Add or update a node, and return its row."""
        if node.name not in self.rows:
            if not self._vacant:
                self._vacant.append(len(self.nodes))
                self.nodes.append(_VACANT)
            self.rows[node.name] = self._vacant.pop()
            self.membership += 1
        self._write(self.rows[node.name], node)
        return self.rows[node.name]

    def remove(self, name: str) -> None:
        self._vacant.append(self.rows.pop(name))
        self.membership += 1
        self._write(self._vacant[-1], _VACANT)

    def _write(self, row: int, node: Node) -> None:
        old, self.nodes[row] = self.nodes[row], node
        self.image_sizes.replace(row, old.images, node.images)
        if old.inventory != node.inventory:
            self.model_sizes.replace(row, _sizes(old), _sizes(node))
            self.cached_shares.replace(row, _cached_shares(old), _cached_shares(node))
            self._shaped.replace(row, _shaped(old), _shaped(node))
        if _hardware_inputs(old) == _hardware_inputs(node):
            return
        self.revision += 1
        self.gpu.put(row, cards.gpu_hardware(node))
        self.labelled.put(row, cards.labelled_hardware(node))
        self.cpu.put(row, cards.cpu_hardware(node))
        self.decode_speeds.replace(row, old.declared.decode_speed, node.declared.decode_speed)
        self.prefill_speeds.replace(row, old.declared.prefill_speed, node.declared.prefill_speed)
        self.unlike_cards.pop(row, None)
        if has_unlike_cards(node):
            self.unlike_cards[row] = picker(node)
        self._traits = grown(self._traits, row, 0)
        self._traits[:, row] = (
            node is not _VACANT,
            self._twin_ids.setdefault(labels.twin_key(node), len(self._twin_ids)),
            self.divisions.setdefault(division_of(node, cards.offered_name(node)), len(self.divisions)),
            cards.gpus_offered(node),
            cards.has_gpu(node),
            bool(node.inventory and node.inventory.complete),
        )


_VACANT = Node(name="")
_TRAITS = ("present", "twin", "division", "gpus", "has_gpu", "lists_all_models")


def _hardware_inputs(node: Node) -> tuple[object, ...]:
    complete = node.inventory and node.inventory.complete
    return node.name, node.declared, node.profile, node.labels, node.allocatable, node.devices, complete


def _models(node: Node) -> tuple[StoredModel, ...]:
    return node.inventory.models if node.inventory else ()


def _sizes(node: Node) -> dict[str, float]:
    return {model_key(model.name): model.bytes for model in _models(node)}


def _cached_shares(node: Node) -> dict[str, float]:
    return {model_key(model.name): model.cached for model in _models(node) if model.cached}


def _shaped(node: Node) -> dict[str, float]:
    return {model_key(model.name): place for place, model in enumerate(_models(node)) if model.shape}
