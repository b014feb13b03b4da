"""Which cards a request could get, on a node whose cards differ."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

from msgspec.structs import replace

from firstdone.estimate.hardware import cards, labels
from firstdone.estimate.hardware.catalogue import look_up
from firstdone.estimate.hardware.chip import Chip
from firstdone.estimate.hardware.shares import Division, division_of
from firstdone.formats.profile import Device
from firstdone.models.names import gpu_words
from firstdone.workload.dra.cel import meets
from firstdone.workload.dra.devices import DeviceModel
from firstdone.workload.node import Node
from firstdone.workload.resources import ANY_GPUS
from firstdone.workload.workload import Selection

# Pods choose what they ask for, so what is kept for them is bounded.
CACHED_PICKS = 8


class Pick(NamedTuple):
    """The cards of one node that would serve a request."""

    # The worst of them, since a pod could get any.
    chip: Chip[float]
    division: Division
    # Bytes, smallest first.
    memories: list[float]


Picker = Callable[[str, Selection], Pick]


def picker(node: Node) -> Picker:
    """From a resource and a selection to the node's pick, which is kept for the latest requests."""
    return lru_cache(CACHED_PICKS)(partial(_pick, node))


def has_unlike_cards(node: Node) -> bool:
    """A DRA partition counts too, since it is not the card that the probe saw."""
    if node.devices:
        return len(set(node.devices)) > 1 or bool(node.devices[0].partition)
    found = cards.offered_gpus(node) or [
        card for resource in cards.gpu_resources(node) for card in _labelled_cards(node, resource)
    ]
    return len({(card.name, card.memory_bytes) for card in found}) > 1


def _pick(node: Node, resource: str, selection: Selection) -> Pick:
    models = [
        model
        for model in node.devices
        if selection == ANY_GPUS or (model.resource == resource and meets(model, selection.selectors))
    ]
    if models := sorted(models or node.devices, key=lambda model: model.memory or 0):
        picked = [_as_card(node, model) for model in models]
        division = Division(node.declared.gpu or cards.names(picked), models[0].partition)
    else:
        picked = cards.serving(node, cards.offered_gpus(node) or _labelled_cards(node, resource), resource)
        division = division_of(node, node.declared.gpu or cards.names(picked))
    memories = [node.declared.gpu_memory or card.memory_bytes or math.nan for card in picked]
    return Pick(cards.worst_chip(node, picked), division, sorted(memories))


def _as_card(node: Node, model: DeviceModel) -> Device:
    """With the probe's figures, if it has measured a card of that name."""
    probed = (card for card in cards.gpu_devices(node) if gpu_words(card.name) == gpu_words(model.name))
    card = next(probed, None) or _named(model.name)
    return replace(card, memory_bytes=model.memory or card.memory_bytes)


def _labelled_cards(node: Node, resource: str) -> list[Device]:
    """As the labels of the resource's maker have them."""
    own = replace(node, allocatable={resource: 1})
    names, memories = labels.each_card(own)
    count = len(memories) or 1
    found = sorted(map(_named, names or [labels.product(own) or ""] * count), key=cards.by_memory)
    # NVIDIA's labels tell of one model, though each of several may have a resource of its name.
    renamed = resource.partition("/")[2]
    if look_up(renamed) and not cards.named_by(resource, found):
        return [_named(renamed)]
    sizes = sorted(memories) or [labels.memory(own) or found[0].memory_bytes or 0]
    if len(found) != len(sizes):
        return found
    return [replace(card, memory_bytes=size or None) for card, size in zip(found, sizes, strict=True)]


def _named(name: str) -> Device:
    facts = look_up(name)
    return Device(id="", kind="cuda", name=name, memory_bytes=facts.memory_bytes if facts else None)
