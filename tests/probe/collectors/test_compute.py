"""The bandwidth test suits the card."""

import pytest

from firstdone.estimate.hardware.catalogue import look_up
from firstdone.formats.profile import Device
from firstdone_probe.collectors.compute import LAYER_BYTES, MOST_LAYERS, layer_scale


@pytest.mark.parametrize(
    "name", ["T4", "RTX 3060", "RTX 5090", "A100 40GB", "H100", "H200", "B300", "MI355X"]
)
def test_a_layer_takes_far_longer_to_read_than_a_kernel_to_start_and_leaves_the_card_nearly_empty(name):
    card = look_up(name)

    size = LAYER_BYTES * layer_scale(Device(id="a", kind="cuda", name=name, memory_bytes=card.memory_bytes))

    assert size / card.bandwidth > 250e-6
    assert size * MOST_LAYERS < card.memory_bytes / 10


@pytest.mark.parametrize(
    "traits",
    [
        {"kind": "cpu", "memory_bytes": 2**40},
        {"kind": "cuda", "memory_bytes": 2**37, "unified": True},
        {"kind": "cuda"},
    ],
)
def test_the_hosts_memory_and_an_unknown_one_get_the_smallest(traits):
    assert layer_scale(Device(id="a", name="a", **traits)) == 1
