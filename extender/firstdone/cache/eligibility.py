"""Which nodes a pod could run on, by kube-scheduler's own rules for labels and taints.

The scheduler applies them to free nodes itself. They are repeated here so that no pod waits for a busy node
that would then refuse it.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import msgspec
import numpy as np

from firstdone.estimate.arrays import Ints, Mask
from firstdone.estimate.hardware.fleet import Fleet
from firstdone.kube.objects import (
    LabelSelector,
    NodeSelector,
    NodeSelectorTerm,
    Requirement,
    Taint,
    Toleration,
)
from firstdone.workload.node import Node
from firstdone.workload.pod import Constraints
from firstdone.workload.storage import ZONE_LABELS

# Pods choose the labels and constraints, so what is kept for them is bounded.
CACHED = 256
CACHED_ANSWERS = 10_000
_INTEGER = re.compile(r"-?[0-9]{1,18}")
_NAME, _TAINTS = ("name",), ("taints",)


class Eligibility:
    """Each rule is tried once for each distinct value, not once for each node."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._columns: dict[Hashable, tuple[Ints, dict[Any, int]]] = {}
        self._masks: dict[Constraints, Mask] = {}

    def forget(self) -> None:
        """A node came, went, or changed its labels or taints."""
        self._columns.clear()
        self._masks.clear()

    def accepted(self, constraints: Constraints) -> Mask:
        """Do not write to the result."""
        if constraints not in self._masks:
            if len(self._masks) >= CACHED:
                self._masks.clear()
            masks = [mask for _, mask in self.rules(constraints)]
            self._masks[constraints] = np.logical_and.reduce([self._fleet.present, *masks])
        return self._masks[constraints]

    def rules(self, constraints: Constraints) -> Iterator[tuple[str, Mask]]:
        """What is said of a node that breaks each rule, and the nodes that keep it."""
        for key, value in constraints.node_selector:
            yield (
                f"nodeSelector wants {key}={value}",
                self._meeting(Requirement(key=key, operator="In", values=(value,))),
            )
        if constraints.node_affinity:
            yield "the required node affinity rules it out", self.selected(constraints.node_affinity)
        ids, taint_sets = self._column(_TAINTS, lambda node: node.taints)
        untolerated = [_first_untolerated(taints, constraints.tolerations) for taints in taint_sets]
        for key in sorted({key for key in untolerated if key is not None}):
            yield f"the taint {key} is not tolerated", np.array([each != key for each in untolerated])[ids]

    def selected(self, selector: NodeSelector | None) -> Mask:
        if selector is None:
            return self._fleet.present
        nodes: Mask = np.logical_or.reduce(
            [self._nowhere(), *map(self._meeting_term, selector.node_selector_terms)]
        )
        return nodes

    def count_selecting(self, selectors: Iterable[NodeSelector | None]) -> Ints:
        """How many of them select each node. There may be one for each local disk of a large cluster."""
        counts = np.zeros(len(self._fleet), np.intp)
        by_label: dict[str, Counter[str]] = {}
        for selector, times in Counter(selectors).items():
            match selector:
                case NodeSelector(
                    node_selector_terms=[NodeSelectorTerm(match_expressions=[only], match_fields=[])]
                ) if only.operator == "In":
                    by_label.setdefault(only.key, Counter()).update(dict.fromkeys(only.values, times))
                case _:
                    counts += times * self.selected(selector)
        for key, values in by_label.items():
            counts += self._by_label(key, values)
        return counts

    def in_zones(self, labels: Mapping[str, str]) -> Mask:
        """The nodes that a volume's zone and region labels allow. One with no such label is in all."""
        nodes, unlabelled = ~self._nowhere(), ~self._nowhere()
        for key, successor in ZONE_LABELS.items():
            lacks = self._by_label(key, {None: 1}) > 0
            unlabelled &= lacks
            if key in labels:
                zones = dict.fromkeys(labels[key].split("__"), 1)
                nodes &= np.where(lacks, self._by_label(successor, zones), self._by_label(key, zones)) > 0
        return nodes | unlabelled

    def _by_label(self, key: str, numbers: Mapping[Any, int]) -> Ints:
        """The number for each node's value of the label, or 0. Quick even if no two values are alike."""
        ids, values = self._column(key, lambda node: node.labels.get(key))
        table = np.zeros(len(values), np.intp)
        for value in numbers.keys() & values.keys():
            table[values[value]] = numbers[value]
        return table[ids]

    def _meeting_term(self, term: NodeSelectorTerm) -> Mask:
        masks = [self._meeting(requirement) for requirement in term.match_expressions]
        masks += [
            self._where(_NAME, lambda node: node.name, partial(_meets, field)) for field in term.match_fields
        ]
        return np.logical_and.reduce(masks) if masks else self._nowhere()

    def _meeting(self, requirement: Requirement) -> Mask:
        if requirement.operator == "In":
            return self._by_label(requirement.key, dict.fromkeys(requirement.values, 1)) > 0
        return self._where(
            requirement.key, lambda node: node.labels.get(requirement.key), partial(_meets, requirement)
        )

    def _where(self, key: Hashable, read: Callable[[Node], Hashable], test: Callable[[Any], bool]) -> Mask:
        ids, values = self._column(key, read)
        return np.array([test(value) for value in values], np.bool_)[ids]

    def _column(self, key: Hashable, read: Callable[[Node], Hashable]) -> tuple[Ints, dict[Any, int]]:
        if key not in self._columns:
            if len(self._columns) >= CACHED:
                self._columns.clear()
            seen: dict[Hashable, int] = {}
            ids = [seen.setdefault(read(node), len(seen)) for node in self._fleet.nodes]
            self._columns[key] = np.array(ids, np.intp), seen
        return self._columns[key]

    def _nowhere(self) -> Mask:
        return np.zeros(len(self._fleet), np.bool_)


class Selectors:
    """The label selectors of running pods' anti-affinity. Each waiting pod asks many times a second."""

    def __init__(self) -> None:
        self._counts: dict[bytes, tuple[LabelSelector, int]] = {}
        self._answers: dict[tuple[tuple[str, str], ...], bool] = {}

    def count(self, selector: LabelSelector, change: int) -> None:
        key = msgspec.json.encode(selector)
        before = self._counts.pop(key, (selector, 0))[1]
        if before + change:
            self._counts[key] = selector, before + change
        if not before or not before + change:
            self._answers.clear()

    def selects(self, labels: Mapping[str, str]) -> bool:
        if not self._counts:
            return False
        if (key := tuple(labels.items())) not in self._answers:
            if len(self._answers) >= CACHED_ANSWERS:
                self._answers.clear()
            self._answers[key] = any(selects(selector, labels) for selector, _ in self._counts.values())
        return self._answers[key]


def selects(selector: LabelSelector, labels: Mapping[str, str]) -> bool:
    return selector.match_labels.items() <= labels.items() and all(
        _meets(requirement, labels.get(requirement.key)) for requirement in selector.match_expressions
    )


def _meets(requirement: Requirement, value: str | None) -> bool:
    match requirement.operator, requirement.values:
        case "In", values:
            return value in values
        case "NotIn", values:
            return value not in values
        case "Exists", _:
            return value is not None
        case "DoesNotExist", _:
            return value is None
        case ("Gt" | "Lt") as operator, (bound,) if (
            value and _INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound)
        ):
            return int(value) > int(bound) if operator == "Gt" else int(value) < int(bound)
    return False


def _first_untolerated(taints: tuple[Taint, ...], tolerations: tuple[Toleration, ...]) -> str | None:
    return next(
        (taint.key for taint in taints if not any(_tolerates(each, taint) for each in tolerations)), None
    )


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    return (
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (
            toleration.operator == "Exists"
            or (toleration.operator in ("", "Equal") and toleration.value == taint.value)
        )
    )
