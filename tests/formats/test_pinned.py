"""Every field that a release stored is still read, and reaches the code under its own name."""

import gzip
import json
from dataclasses import fields
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from firstdone.formats import work
from firstdone.formats.history import FinishedPod, unpacked
from firstdone.formats.settings import StoredPolicy, StoredSettings
from firstdone.formats.speeds import read_table
from firstdone.formats.versions import recast
from firstdone.formats.work import StoredConstraints, StoredFlags, StoredWork
from firstdone.scheduler.settings import Settings
from firstdone.workload import workload
from firstdone.workload.scheduling import Constraints
from firstdone.workload.workload import EngineFlags, Workload
from tests.formats.test_history import leaves

# Written by the code of c67bd5b, with no field at its default.
FIXTURES = Path(__file__).with_name("fixtures")
HISTORY = (FIXTURES / "history-v1-every-field.jsonl").read_bytes()
SETTINGS = (FIXTURES / "settings-v1.json").read_text()
SPEEDS = (FIXTURES / "speeds-v2-every-field.json").read_text()

# A new field of the code goes into its stored twin, with a default, or else here.
NOT_STORED = {}
# Stored fields that the code no longer has a use for.
RETIRED = {}


def names(kind):
    return set(getattr(kind, "__struct_fields__", None) or (each.name for each in fields(kind)))


def written(value):
    return leaves(json.loads(msgspec.json.encode(value)))


@pytest.mark.parametrize(
    ("code", "stored"),
    [
        (Workload, StoredWork),
        (EngineFlags, StoredFlags),
        (Constraints, StoredConstraints),
        (Settings, StoredPolicy),
    ],
)
def test_each_field_is_stored_or_is_said_not_to_be(code, stored):
    assert names(code) - NOT_STORED.get(code, set()) == names(stored) - RETIRED.get(stored, set())


def test_every_field_of_history_1_reaches_a_replay():
    (pod,), released = unpacked(gzip.compress(HISTORY)).pods, json.loads(HISTORY.splitlines()[1])
    # It only told which key an earlier release had used.
    del released["work"]["overlooked"]
    assert isinstance(pod, FinishedPod) and written(pod) == leaves(released)
    assert written(recast(pod.work, Workload)) == leaves(released["work"])
    assert written(recast(pod.constraints, Constraints)) == leaves(released["constraints"])


def test_every_field_of_settings_1_reaches_the_commands():
    stored, released = msgspec.json.decode(SETTINGS, type=StoredSettings), json.loads(SETTINGS)
    assert written(stored) >= leaves(released)
    in_use = {
        key: value for key, value in released["policy"].items() if key not in RETIRED.get(StoredPolicy, ())
    }
    assert written(recast(stored.policy, Settings)) >= leaves(in_use)


def test_every_field_of_speeds_2_is_kept():
    changed = leaves(json.loads(SPEEDS)) - written(read_table(SPEEDS))
    assert changed == {(("version",), 2), (("entries", 0, "exact"), True)}


@pytest.mark.parametrize("name", ["ModelSource", "Split", "Task", "Method", "Precision"])
def test_each_word_of_the_code_can_be_stored(name):
    assert set(get_args(getattr(workload, name))) <= set(get_args(getattr(work, name)))


def test_every_field_of_history_2_and_speeds_3_is_kept():
    lines = (FIXTURES / "history-v2.jsonl").read_bytes()
    table = (FIXTURES / "speeds-v3.json").read_text()
    assert written(unpacked(gzip.compress(lines)).pods[0]) == leaves(json.loads(lines.splitlines()[1]))
    assert written(read_table(table)) == leaves(json.loads(table))
