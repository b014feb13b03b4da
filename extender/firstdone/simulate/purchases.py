"""The nodes of `--add-node`: those of a file, a copy of one of the fleet's, or a card from the catalogue."""

import os
import re
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from statistics import mode

import numpy as np
from msgspec.structs import replace

from firstdone.cluster.contents import Objects, objects_in_file
from firstdone.estimate.arrays import known_median
from firstdone.estimate.hardware.cards import gpu_hardware
from firstdone.estimate.hardware.catalogue import look_up
from firstdone.kube.keys import GPU_RESOURCE
from firstdone.kube.objects import Meta
from firstdone.kube.quantities import BadValueError, quoted
from firstdone.models.names import gpu_words
from firstdone.simulate.scenario import as_if_well
from firstdone.workload.annotations import Declared
from firstdone.workload.dra.schema import SliceObject
from firstdone.workload.node import Node, read_node
from firstdone.workload.resources import MOST_GPUS, gpus_in

_HOSTNAME = "kubernetes.io/hostname"
# `8xH100`, `H100 x8` and `H100:8`. The space keeps the x of `RTX 4090` and of `MI300X` a letter.
_COUNTED = (
    re.compile(r"(?P<gpus>\d{1,5})\s*[x×*]\s*(?P<card>.+)", re.IGNORECASE),
    re.compile(r"(?P<card>.+?)\s*(?:[:=×*]|(?<=[\s\d])x)\s*(?P<gpus>\d{1,5})", re.IGNORECASE),
)
# Labels that describe the cards or the machine, and so would not be true of a new one.
_HARDWARE_LABEL = re.compile(r"gpu\.|[-/]gpu-|accelerator|instance|hostname|mig\b", re.IGNORECASE)


def added_nodes(nodes: Sequence[Node], known: Objects, wishes: Iterable[str]) -> list[Node]:
    """Each under a name of its own. Their ResourceSlices are added to `known`."""
    names, added = {node.name for node in nodes}, []
    for wish in wishes:
        wished, source = _wished(nodes, known, wish.strip())
        for node in wished:
            numbered = (f"{node.name}-{number}" for number in count(2))
            name = next(each for each in numbered if each not in names) if node.name in names else node.name
            names.add(name)
            added.append(replace(as_if_well(node), name=name, labels=node.labels | {_HOSTNAME: name}))
            _copy_slices(source, node.name, known, name)
    return added


def _copy_slices(source: Objects, old: str, known: Objects, new: str) -> None:
    for kind, objects in list(source.related.items()):
        for each in [
            each for each in objects if isinstance(each, SliceObject) and each.spec.node_name == old
        ]:
            spec = replace(each.spec, node_name=new, pool=replace(each.spec.pool, name=new))
            known.related.setdefault(kind, []).append(
                SliceObject(metadata=Meta(name=f"{new}/{each.metadata.name}"), spec=spec)
            )


def _wished(nodes: Sequence[Node], known: Objects, wish: str) -> tuple[list[Node], Objects]:
    """With the objects that came with them."""
    if copied := [node for node in nodes if node.name == wish]:
        return copied, known
    # `Path.exists` raises on a name that is too long.
    if os.path.exists(wish):  # noqa: PTH110
        objects = objects_in_file(Path(wish))
        return [read_node(node) for node in objects.nodes], objects
    counted = (match for pattern in _COUNTED if (match := pattern.fullmatch(wish)))
    for card, gpus in [(wish, 1), *((match["card"], int(match["gpus"])) for match in counted)]:
        if look_up(card) and 1 <= gpus <= MOST_GPUS:
            return [_with_card(nodes, card, gpus)], Objects()
    raise BadValueError(
        f"--add-node is {quoted(wish)}, which is no file, no node of the fleet and no card of the catalogue; "
        "write a card such as H100 or 8xH100, a node to copy, or a file of nodes"
    )


def _with_card(nodes: Sequence[Node], card: str, gpus: int) -> Node:
    """In a machine that is typical of the fleet, with the labels and taints that all its GPU nodes share."""
    peers = [node for node in nodes if gpus_in(node.allocatable)] or list(nodes)
    figures = [gpu_hardware(node).figures for node in peers]

    def typical(name: str) -> float | None:
        median = float(known_median(np.array([getattr(each, name).value for each in figures])))
        return None if np.isnan(median) else median

    shared = set.intersection(*(set(node.labels.items()) for node in peers))
    resources = [found[0] for node in peers if (found := gpus_in(node.allocatable))]
    return Node(
        name="-".join(["new", *gpu_words(card)]),
        labels={
            key: value for key, value in shared if key.endswith(".present") or not _HARDWARE_LABEL.search(key)
        },
        taints=tuple(taint for taint in peers[0].taints if all(taint in node.taints for node in peers)),
        allocatable={mode(resources or [GPU_RESOURCE]): gpus},
        declared=Declared(
            gpu=card,
            cold_load_speed=typical("cold_load"),
            warm_load_speed=typical("warm_load"),
            shared_load_speed=typical("shared_load"),
            download_speed=typical("download"),
            startup_time=typical("startup"),
        ),
    )
