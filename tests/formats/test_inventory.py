"""Lists of models cross releases in both directions, since probes and extenders are upgraded apart."""

import json
from pathlib import Path

import msgspec

from firstdone.formats.inventory import INVENTORY_VERSION, read_inventory
from firstdone.formats.versions import decode_versioned

WITH_SHAPES = (Path(__file__).parent / "fixtures/models-v1-shapes.json").read_text()


class FirstModel(msgspec.Struct):
    name: str
    bytes: float
    cached: float | None = None


class FirstInventory(msgspec.Struct):
    version: int
    models: tuple[FirstModel, ...] = ()
    complete: bool = False


def test_no_field_of_a_shape_is_lost_in_reading():
    assert json.loads(msgspec.json.encode(read_inventory(WITH_SHAPES))) == json.loads(WITH_SHAPES)


def test_a_release_that_knows_no_shapes_reads_all_the_rest():
    written = msgspec.structs.replace(read_inventory(WITH_SHAPES), version=INVENTORY_VERSION)

    read = decode_versioned(msgspec.json.encode(written).decode(), FirstInventory, version=1)

    assert read.complete
    assert read.models == tuple(FirstModel(each.name, each.bytes, each.cached) for each in written.models)
