"""Which nodes a pod could run on, by kube-scheduler's own rules for labels and taints.

The scheduler applies them to free nodes itself. They are repeated here so that no pod waits for a busy node
that would then refuse it.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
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
from firstdone.workload.scheduling import Constraints
from firstdone.workload.storage import ZONE_LABELS

# Pods choose the labels and constraints, so what is kept for them is bounded.
CACHED = 256
CACHED_ANSWERS = 10_000
_INTEGER = re.compile(r"-?[0-9]{1,18}")
# Beside the keys of labels, these name the fields of a `Node` that rules are about.
_NAME, _TAINTS = ("name",), ("taints",)


class Eligibility:
    """Each rule is tried once for each distinct value, not once for each node."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._column, self.accepted = lru_cache(CACHED)(self._read_column), lru_cache(CACHED)(self._accepted)

    def forget(self) -> None:
        """A node came, went, or changed its labels or taints."""
        self._column.cache_clear()
        self.accepted.cache_clear()

    def _accepted(self, constraints: Constraints) -> Mask:
        """Do not write to the result."""
        masks = [mask for _, mask in self.rules(constraints)]
        nodes: Mask = np.logical_and.reduce([self._fleet.present, *masks])
        return nodes

    def rules(self, constraints: Constraints) -> Iterator[tuple[str, Mask]]:
        """What is said of a node that breaks each rule, and the nodes that keep it."""
        for key, value in constraints.node_selector:
            yield f"nodeSelector wants {key}={value}", self._by_label(key, {value: 1}) > 0
        if constraints.node_affinity:
            yield "the required node affinity rules it out", self.selected(constraints.node_affinity)
        ids, taint_sets = self._column(_TAINTS)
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
        ids, values = self._column(key)
        table = np.zeros(len(values), np.intp)
        for value in numbers.keys() & values.keys():
            table[values[value]] = numbers[value]
        return table[ids]

    def _meeting_term(self, term: NodeSelectorTerm) -> Mask:
        masks = [self._meeting(requirement) for requirement in term.match_expressions]
        masks += [self._where(_NAME, field) for field in term.match_fields]
        return np.logical_and.reduce(masks) if masks else self._nowhere()

    def _meeting(self, requirement: Requirement) -> Mask:
        if requirement.operator == "In":
            return self._by_label(requirement.key, dict.fromkeys(requirement.values, 1)) > 0
        return self._where(requirement.key, requirement)

    def _where(self, key: str | tuple[str], requirement: Requirement) -> Mask:
        ids, values = self._column(key)
        return np.array([_meets(requirement, value) for value in values], np.bool_)[ids]

    def _read_column(self, key: str | tuple[str]) -> tuple[Ints, dict[Any, int]]:
        """A number for each node's value, and the number of each distinct value."""
        nodes, seen = self._fleet.nodes, dict[Any, int]()
        values = (node.labels.get(key) if isinstance(key, str) else getattr(node, *key) for node in nodes)
        return np.array([seen.setdefault(value, len(seen)) for value in values], np.intp), seen

    def _nowhere(self) -> Mask:
        return np.zeros(len(self._fleet), np.bool_)


class Selectors:
    """The label selectors of running pods' anti-affinity. Each waiting pod asks many times a second."""

    def __init__(self) -> None:
        self._counts: dict[bytes, tuple[LabelSelector, int]] = {}
        self._answer = lru_cache(CACHED_ANSWERS)(self._any_selects)

    def count(self, selector: LabelSelector, change: int) -> None:
        key = msgspec.json.encode(selector)
        before = self._counts.pop(key, (selector, 0))[1]
        if before + change:
            self._counts[key] = selector, before + change
        if not before or not before + change:
            self._answer.cache_clear()

    def selects(self, labels: Mapping[str, str]) -> bool:
        return bool(self._counts) and self._answer(tuple(labels.items()))

    def _any_selects(self, items: tuple[tuple[str, str], ...]) -> bool:
        labels = dict(items)
        return any(selects(selector, labels) for selector, _ in self._counts.values())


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
