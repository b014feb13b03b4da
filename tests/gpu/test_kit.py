"""What `make test-gpu` is made of still works, as far as a machine with no GPU can tell."""

import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from firstdone.formats.profile import Device, Figure, Profile
from firstdone_probe.publication import node_object
from firstdone_probe.vendors.cpu import Cpu
from tests.bench import generation

HERE = Path(__file__).parent
GIB = 2**30
# A module that is None in sys.modules cannot be imported.
WITHOUT = "import sys; sys.modules.update(dict.fromkeys({})); "


def installed_by(lines):
    for needed in map(Requirement, lines):
        if not needed.marker or needed.marker.evaluate({"extra": ""}):
            yield canonicalize_name(needed.name)
            yield from installed_by(metadata.requires(needed.name) or ())


def test_the_listed_packages_are_enough_for_the_probe_and_a_prediction():
    lines = [line for line in (HERE / "requirements.txt").read_text().splitlines() if line[0] != "#"]
    listed = {"firstdone", *installed_by(lines)}
    others = [
        module
        for module, owners in metadata.packages_distributions().items()
        if listed.isdisjoint(map(canonicalize_name, owners)) and module not in sys.stdlib_module_names
    ]
    probe = "import firstdone_probe.cli, firstdone_probe.printout, tests.bench.generation; "
    python, flag, code, verb = generation.EXPLAIN
    gpu = Device(id="a", kind="cuda", name="NVIDIA H200", memory_bandwidth=Figure(value=4.3e12))
    node = node_object("here", Profile(version=1, devices=(gpu,)), None, cpus=8, memory=64 * GIB)

    command = python, flag, WITHOUT.format(others) + probe + code, verb
    predicted = generation.predict(node, 16e9, gpus=1, command=command)

    assert "kubernetes" in others
    assert predicted.decode > generation.TOKENS * 16e9 / 4.8e12
    assert predicted.prefill > 0


def test_a_model_of_random_weights_generates_and_is_timed(monkeypatch):
    monkeypatch.setattr(generation, "PROMPT_TOKENS", 4)
    monkeypatch.setattr(generation, "ROUNDS", 1)
    model, steps = generation.build(generation.Dimensions(1, 16, 32, 2, 1, 64), "cpu"), []
    model.register_forward_hook(lambda *_: steps.append(1))

    real = generation.generate(model, Cpu(0))

    assert len(steps) == 2 + 1 + 1 + generation.TOKENS
    assert real.prefill > 0


@pytest.mark.parametrize(("gib", "sizes"), [(80, ["1b", "8b"]), (16, ["360m", "3b"]), (4, ["135m", "1b"])])
def test_the_two_models_suit_the_card(gib, sizes):
    assert generation.two_sizes(Device(id="a", kind="cuda", name="a", memory_bytes=gib * GIB)) == sizes


def test_a_folder_of_wheels_that_is_not_there_is_named():
    result = subprocess.run(
        [HERE / "run"], env=os.environ | {"WHEELS": "/no/such"}, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (
        1,
        "tests/gpu/run: WHEELS is '/no/such': there is no such folder\n",
    )
