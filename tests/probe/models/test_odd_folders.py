"""Whatever else lies on the models' disk costs only itself."""

import json
import os
from itertools import permutations
from pathlib import Path

import pytest

from firstdone.models.checkpoints import disk
from firstdone_probe.models import search, walk
from tests.probe.models.test_walk import GGUF, SIZE, WEIGHTS, put, put_in_hub, put_in_ollama, sizes

EXPECTED = {"a": SIZE, "org/chat": SIZE, "zz/deep/er": SIZE, "llama3:8b": len(GGUF), "z.gguf": len(GGUF)}


@pytest.fixture
def stocked(models_dir):
    put(models_dir, {"a/model.safetensors": WEIGHTS, "zz/deep/er/model.safetensors": WEIGHTS, "z.gguf": GGUF})
    put_in_hub(models_dir / "zhub", "org/chat", {"model.safetensors": WEIGHTS})
    put_in_ollama(models_dir / "zollama", "registry.ollama.ai/library/llama3/8b")
    return models_dir


@pytest.fixture
def small_budget(monkeypatch):
    """A fiftieth of everything, so that a few hundred folders are more than can be read."""
    monkeypatch.setattr(search, "BUDGET", search.BUDGET // 50)
    monkeypatch.setattr(search, "GLANCE", 16)
    monkeypatch.setattr(search, "LONG_TURN", 64)


def fill(folder, count, name="{}.jpg"):
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        (folder / name.format(index)).write_bytes(b"data")


@pytest.mark.parametrize(
    "place",
    [
        "zhub/models--org--chat/refs/main",
        "zhub/models--org--odd/snapshots/1/model.safetensors",
        "zollama/manifests/registry.ollama.ai/library/llama3/1b",
        "a/config.json",
        "a/model.safetensors.index.json",
        "zz/model_index.json",
        "odd/model.safetensors",
        "odd.gguf",
    ],
)
@pytest.mark.parametrize("kind", ["pipe", "endless device", "link to itself", "folder"])
def test_something_that_is_no_plain_file_is_never_read(stocked, place, kind):
    path = stocked / place
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    {
        "pipe": lambda: os.mkfifo(path),
        "endless device": lambda: path.symlink_to("/dev/zero"),
        "link to itself": lambda: path.symlink_to(path),
        "folder": path.mkdir,
    }[kind]()

    assert sizes(stocked) == EXPECTED


@pytest.mark.parametrize(
    "place",
    [
        "zhub/models--org--chat/refs/main",
        "zollama/manifests/registry.ollama.ai/library/llama3/1b",
        "a/config.json",
        "a/model.safetensors.index.json",
    ],
)
def test_a_terabyte_where_a_small_file_belongs_is_not_read(stocked, place):
    with (stocked / place).open("wb") as file:
        file.truncate(2**40)

    assert sizes(stocked) == EXPECTED


@pytest.mark.parametrize("digest", ["../../z.gguf", "a\0b", "x" * 5000])
def test_a_manifest_that_names_no_blob_hides_no_other(stocked, digest):
    layer = {"mediaType": "application/vnd.ollama.image.model", "digest": digest, "size": len(GGUF)}
    put(stocked, {"zollama/manifests/host/library/odd/1b": json.dumps({"layers": [layer]}).encode()})

    assert sizes(stocked) == EXPECTED


def test_a_data_set_of_2100_folders_is_read_whole(stocked):
    for index in range(2100):
        (stocked / f"data/{index}").mkdir(parents=True)

    assert sizes(stocked) == EXPECTED
    assert walk.collect(stocked).complete


@pytest.mark.parametrize("under", ["data", "zz", "zz/deep/data", "zhub/data"])
def test_more_folders_than_can_be_read_hide_nothing_outside_them(stocked, small_budget, under):
    for index in range(300):
        (stocked / under / f"{index // 20}-set/{index}").mkdir(parents=True)

    assert sizes(stocked) == EXPECTED
    assert not walk.collect(stocked).complete


def test_more_files_than_can_be_read_hide_nothing_outside_them(stocked, small_budget, monkeypatch):
    monkeypatch.setattr(search, "BUDGET", 3000)
    for name in "bcd":
        fill(stocked / name, 1200)

    assert sizes(stocked) == EXPECTED
    assert not walk.collect(stocked).complete


@pytest.mark.parametrize("name", ["{}.jpg", "{}.pt", "{}.safetensors"])
def test_a_crowded_folder_is_listed_without_a_look_at_each_file(stocked, monkeypatch, name):
    fill(stocked, disk.MOST_OF_A_KIND + 500, name)
    looks, real = [], os.stat
    monkeypatch.setattr(os, "stat", lambda path, **options: looks.append(path) or real(path, **options))

    assert sizes(stocked) == EXPECTED
    assert 0 < len(looks) < 200


def test_folders_that_all_link_to_one_another_hide_nothing(stocked):
    names = [f"ring/{index}" for index in range(8)]
    for one, other in permutations(names, 2):
        (stocked / one).mkdir(parents=True, exist_ok=True)
        (stocked / one / Path(other).name).symlink_to(stocked / other)

    assert sizes(stocked) == EXPECTED


def test_each_link_to_a_model_gives_it_a_name(models_dir, tmp_path):
    put(tmp_path, {"volume/v3/model.safetensors": WEIGHTS})
    for alias in ("latest", "stable"):
        (tmp_path / "volume" / alias).symlink_to("v3")
    (models_dir / "chat").symlink_to(tmp_path / "volume")

    assert set(sizes(models_dir)) == {"chat/v3", "chat/latest", "chat/stable"}


def test_a_data_set_of_tensors_does_not_crowd_models_out_of_the_list(stocked):
    put(stocked, {f"data/sample-{index:040}/latents.safetensors": WEIGHTS + b" " for index in range(300)})

    assert sizes(stocked).items() >= EXPECTED.items()


def test_a_stray_file_does_not_hide_the_models_under_its_folder(stocked):
    put(stocked, {"zz/stray.safetensors": WEIGHTS, "zz/deep/model.pt": b"weights"})

    assert sizes(stocked).items() >= EXPECTED.items()


def test_a_thousand_ggufs_are_models_all_the_same(models_dir):
    fill(models_dir, disk.MOST_OF_A_KIND + 5, "{}.gguf")

    assert len(sizes(models_dir)) > 200
