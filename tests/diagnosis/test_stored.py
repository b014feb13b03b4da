"""What a probe left on a node: read by every later release, and harmless however it was damaged."""

import copy
import json
import math
from pathlib import Path

import msgspec
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from firstdone.diagnosis.advice import diagnose
from firstdone.explain.node_results import explain
from firstdone.formats.inventory import read_inventory
from firstdone.formats.profile import read_profile
from firstdone.formats.versions import UnreadableError
from firstdone.kube import keys
from firstdone.kube.objects import NodeObject, PodObject
from firstdone.workload.node import read_node
from firstdone.workload.pod import read_pod
from firstdone_probe.publication import annotations
from tests.builders import NOW, node, pod, snapshot_of
from tests.diagnosis.commands import run_json

FIXTURE = Path(__file__).with_name("stored-v1.yaml")
TEXTS = yaml.safe_load(FIXTURE.read_text())["metadata"]["annotations"]
STORED = {"profile": json.loads(TEXTS[keys.PROFILE]), "models": json.loads(TEXTS[keys.MODELS])}
READERS = {keys.PROFILE: read_profile, keys.MODELS: read_inventory}
JOB = {"model": "org/in-ram", "tokens": "5k", "prompt_tokens": "1k"}
JOBS = [pod(**JOB), pod(gpus=0, **JOB), pod(gpus=2, multi_gpu="tensor", **JOB)]


@pytest.mark.parametrize("key", READERS)
def test_no_field_of_version_1_is_lost_in_reading(key):
    assert json.loads(msgspec.json.encode(READERS[key](TEXTS[key]))) == json.loads(TEXTS[key])


def test_version_1_is_diagnosed_and_estimated():
    [diagnosed] = run_json("nodes", fleet=FIXTURE)["nodes"]
    [estimated] = run_json("explain", "--model=org/in-ram", "--tokens=5k", fleet=FIXTURE)["nodes"]

    assert (diagnosed["cold_load_gb_s"], diagnosed["warm_bottleneck"]) == (1.4, "link")
    assert "GPU 0000:05:00.0: x4 is the slot's limit; the card can run at x16." in diagnosed["findings"]
    assert estimated["load_s"] == pytest.approx(16 / 2.6)


@pytest.mark.parametrize("read", READERS.values())
def test_a_newer_version_is_named_rather_than_misread(read):
    with pytest.raises(UnreadableError, match="format version 2, and this release reads version 1"):
        read('{"version": 2, "devices": "of another shape"}')


def with_more(*, devices, pairs=()):
    profile = STORED["profile"]
    return profile | {"devices": [*devices, *profile["devices"]], "pairs": [*pairs, *profile["pairs"]]}


def test_a_device_of_an_unknown_kind_is_skipped_with_its_pairs_and_the_rest_is_read():
    newer = with_more(
        devices=[{"id": "new", "kind": "abacus", "link": "of another shape"}],
        pairs=[{"devices": ["new", "GPU-a"], "path": "string"}, {"devices": ["GPU-b", "new"], "path": "shm"}],
    )

    one = read_node(msgspec.convert(node("one", gpus=2, probe={"profile": newer}), NodeObject))

    assert (one.profile, one.warnings) == (read_profile(TEXTS[keys.PROFILE]), ())


def test_a_profile_of_only_unknown_devices_is_empty():
    assert read_profile('{"version": 1, "devices": [{"id": "new", "kind": "abacus"}]}').devices == ()


@pytest.mark.parametrize("device", [{"id": "x"}, {"id": "x", "kind": 7}, {"id": "x", "kind": "cuda"}])
def test_a_damaged_device_is_not_taken_for_one_of_an_unknown_kind(device):
    with pytest.raises(UnreadableError, match="it is corrupt"):
        read_profile(json.dumps(with_more(devices=[{"id": "new", "kind": "abacus"}, device])))


@given(key=st.sampled_from(list(READERS)), junk=st.text(st.characters(), max_size=4), data=st.data())
def test_text_that_is_cut_or_spliced_is_read_or_refused(key, junk, data):
    text = TEXTS[key]
    start = data.draw(st.integers(0, len(text)))
    end = data.draw(st.sampled_from([start, start + 1, start + 20, len(text)]))
    try:
        assert READERS[key](text[:start] + junk + text[end:]).version == 1
    except UnreadableError as error:
        assert str(error).startswith(("it is corrupt", "it has format version"))


def places_in(value):
    """Each (container, key) under a JSON value."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(value[key])


NUMBERS = st.sampled_from([0, 1, -1, 2, 7, 10**6, 1e-300, 1e20, 1e308, 2**63])
WORDS = st.sampled_from(["", "cpu", "cuda", "mps", "nvlink", "p2p", "topology", "GPU-a"]) | st.text()
ANYTHING = NUMBERS | WORDS | st.sampled_from([None, True, [], {}])


@st.composite
def damaged(draw):
    """Mostly with a value of the same type, since those get past the parser."""
    stored = copy.deepcopy(STORED)
    for _ in range(draw(st.integers(1, 4))):
        container, key = draw(st.sampled_from([at for each in stored.values() for at in places_in(each)]))
        alike = WORDS if isinstance(container[key], str) else NUMBERS
        if draw(st.booleans()) or isinstance(container[key], dict | list):
            del container[key]
        else:
            container[key] = draw(alike if draw(st.integers(0, 4)) else ANYTHING)
        if not all(stored.values()):
            break
    return stored


@settings(max_examples=150)
@given(damaged())
def test_any_damage_is_a_warning_or_still_gives_a_diagnosis_and_finite_estimates(stored):
    document = node("one", gpus=2, probe=stored)
    one, cache = read_node(msgspec.convert(document, NodeObject)), snapshot_of(document)

    assert len(one.warnings) == [one.profile, one.inventory].count(None)
    assert diagnose(one.profile).findings
    if republished := annotations(one.profile, None):
        assert read_profile(republished[keys.PROFILE]) == one.profile
    for job in JOBS:
        parsed = read_pod(msgspec.convert(job, PodObject), now=NOW)
        [prospect] = explain(cache, parsed, NOW).nodes
        assert all(math.isfinite(term.seconds) and term.seconds >= 0 for term in prospect.terms.values())
