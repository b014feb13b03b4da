"""Which models a node has, how large they are, and how much of each is in RAM."""

import json
import os
import struct
from pathlib import Path

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace
from safetensors.numpy import save

from firstdone.formats.inventory import Shape, read_inventory
from firstdone_probe.host import pagecache
from firstdone_probe.models import walk

MIB = 2**20
WEIGHTS = save({"weight": np.ones(1000, np.float32)}, metadata={"format": "pt"})
SIZE = len(WEIGHTS)
CONFIG = (
    b'{"num_hidden_layers": 32, "hidden_size": 4096, "num_attention_heads": 32, "num_key_value_heads": 8}'
)
SHAPE = Shape(layers=32, cache_bytes=131_072, cache_heads=8)


def gguf():
    """Two tensors of 1,024 bytes, after a vocabulary."""

    def string(text):
        return struct.pack("<Q", len(text)) + text

    header = b"GGUF" + struct.pack("<IQQ", 3, 2, 2)
    header += string(b"general.alignment") + struct.pack("<II", 4, 32)
    header += string(b"tokenizer.ggml.tokens") + struct.pack("<IIQ", 9, 8, 2) + string(b"a") + string(b"bc")
    for index in range(2):
        header += string(b"weight") + struct.pack("<IQIQ", 1, 256, 0, index * 1024)
    return header + bytes(-len(header) % 32 + 2048)


GGUF = gguf()


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def put_in_hub(cache, name, files, *, revision="a1", main=True):
    repository = cache / f"models--{name.replace('/', '--')}"
    for index, (file, content) in enumerate(files.items()):
        put(repository, {f"blobs/{revision}{index}": content})
        link = repository / "snapshots" / revision / file
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(repository / f"blobs/{revision}{index}", link.parent))
    if main:
        put(repository, {"refs/main": revision.encode()})
    return repository


def put_in_ollama(store, path, *, on_disk=GGUF):
    digest = f"{abs(hash(path)):064x}"
    layers = [
        {"mediaType": "application/vnd.ollama.image.model", "digest": f"sha256:{digest}", "size": len(GGUF)},
        {"mediaType": "application/vnd.ollama.image.license", "digest": "sha256:00", "size": 7},
    ]
    put(
        store,
        {f"manifests/{path}": json.dumps({"layers": layers}).encode(), f"blobs/sha256-{digest}": on_disk},
    )


def sizes(folder):
    return {model.name: model.bytes for model in walk.collect(folder).models}


class TestTheHubCache:
    def test_weights_kept_in_several_forms_count_once(self, models_dir):
        files = {
            "model-00001-of-00002.safetensors": WEIGHTS,
            "model-00002-of-00002.safetensors": WEIGHTS,
            "consolidated.safetensors": WEIGHTS,
            "pytorch_model.bin": WEIGHTS,
            "original/consolidated.00.pth": WEIGHTS,
            "tokenizer.json": b"{}",
        }
        put_in_hub(models_dir / "huggingface/hub", "org/some-model", files)

        assert sizes(models_dir) == {"org/some-model": 2 * SIZE}

    def test_the_revision_is_the_one_that_main_names(self, models_dir):
        put_in_hub(models_dir, "org/name", {"model.safetensors": WEIGHTS})
        put_in_hub(models_dir, "org/name", {"pytorch_model.bin": b"other"}, revision="b2", main=False)

        assert sizes(models_dir) == {"org/name": SIZE}

    def test_each_quantization_is_named_as_llama_cpp_would_ask_for_it(self, models_dir):
        put_in_hub(models_dir, "org/two", {"m-Q4_K_M.gguf": GGUF, "Q8_0/m-Q8_0.gguf": GGUF})
        put_in_hub(models_dir, "org/one", {"m.F16.gguf": GGUF, "mmproj-F16.gguf": GGUF})

        assert set(sizes(models_dir)) == {"org/two:Q4_K_M", "org/two:Q8_0", "org/one:F16", "org/one"}

    def test_an_unfinished_download_does_not_count(self, models_dir):
        index = json.dumps({"weight_map": {"a": "part-a.safetensors", "b": "part-b.safetensors"}}).encode()
        put_in_hub(models_dir, "org/by-name", {"model-00001-of-00002.safetensors": WEIGHTS})
        put_in_hub(
            models_dir, "org/by-index", {"model.safetensors.index.json": index, "part-a.safetensors": WEIGHTS}
        )
        put_in_hub(models_dir, "org/config-only", {"config.json": b"{}"})
        blob = put_in_hub(models_dir, "org/dangling", {"model.safetensors": WEIGHTS}) / "blobs/a10"
        blob.rename(blob.with_suffix(".incomplete"))

        assert sizes(models_dir) == {}

    def test_with_no_folder_given_the_usual_place_is_read_but_absence_means_nothing(
        self, tmp_path, monkeypatch
    ):
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
        put_in_hub(tmp_path, "org/name", {"model.safetensors": WEIGHTS})

        inventory = walk.collect(None)

        assert "org/name" in [model.name for model in inventory.models]
        assert not inventory.complete


def test_ollamas_models_have_the_names_that_ollama_shows(models_dir):
    store = models_dir / ".ollama/models"
    for path in (
        "registry.ollama.ai/library/llama3/8b",
        "registry.ollama.ai/me/mine/latest",
        "hf.co/org/name/Q4",
    ):
        put_in_ollama(store, path)
    put_in_ollama(store, "registry.ollama.ai/library/half/8b", on_disk=GGUF[:100])
    put(store, {"manifests/registry.ollama.ai/library/junk/.DS_Store": b"\xff"})

    assert sizes(models_dir) == dict.fromkeys(("llama3:8b", "me/mine:latest", "hf.co/org/name:Q4"), len(GGUF))


def test_a_model_that_ollama_keeps_as_tensors_counts_them_all_and_has_a_shape(models_dir):
    blobs = [
        ("tensor", "a", b"1" * 100),
        ("tensor; dtype=F16", "b", b"2" * 50),
        ("json", "config.json", CONFIG),
    ]
    layers = [
        {"mediaType": f"application/vnd.ollama.image.{kind}", "name": name, "digest": f"sha256:{len(data)}"}
        | {"size": len(data)}
        for kind, name, data in blobs
    ]
    put(models_dir, {f"blobs/sha256-{len(data)}": data for _, _, data in blobs})
    put(models_dir, {"manifests/registry.ollama.ai/library/m/mlx": json.dumps({"layers": layers}).encode()})

    [model] = walk.collect(models_dir).models
    assert (model.name, model.bytes, model.shape) == ("m:mlx", 150, SHAPE)

    (models_dir / "blobs/sha256-50").unlink()
    assert sizes(models_dir) == {}


@pytest.mark.parametrize(
    ("weights", "beside"),
    [
        ("consolidated.00.pth consolidated.01.pth", "params.json"),
        ("model.fp16.safetensors", "model.non_ema.safetensors"),
        ("diffusion_pytorch_model.bin", "config.json"),
        (
            "pytorch_model-00001-of-00002.bin pytorch_model-00002-of-00002.bin",
            "optimizer.pt training_args.bin",
        ),
        ("model.onnx model.onnx_data", "model_int8.onnx"),
        ("model.bin", "vocabulary.json"),
        ("model.pt", "optimizer.pt"),
        ("rank0.engine rank1.engine", "config.json"),
        ("model-rank-0-part-0.safetensors model-rank-1-part-0.safetensors", "config.json"),
        ("tf_model.h5", "flax_model.msgpack"),
        ("my-own-name.pth", "config.json rng_state.pth"),
        ("model.safetensors", "model.onnx pytorch_model.bin original/consolidated.00.pth onnx/model.onnx"),
        (
            "model-00001-of-00002.safetensors model-00002-of-00002.safetensors",
            "model-00001-of-00003.safetensors",
        ),
    ],
)
def test_each_usual_form_of_weights_is_counted_once(models_dir, weights, beside):
    files = dict.fromkeys(weights.split(), WEIGHTS) | dict.fromkeys(beside.split(), b"{}")
    put(models_dir / "plain", files)
    put_in_hub(models_dir, "org/name", files)

    assert sizes(models_dir) == dict.fromkeys(("plain", "org/name"), SIZE * len(weights.split()))


@pytest.mark.parametrize("file", ["parakeet.nemo", "onnx/model.onnx"])
def test_a_repository_with_one_file_of_weights_is_that_model(models_dir, file):
    put_in_hub(models_dir, "org/name", {file: WEIGHTS})
    assert sizes(models_dir) == {"org/name": SIZE}


class TestShapes:
    def test_a_folder_and_a_snapshot_have_the_shape_in_their_config(self, models_dir):
        files = {"model.safetensors": WEIGHTS, "config.json": CONFIG}
        put(models_dir / "plain", files)
        put_in_hub(models_dir, "org/name", files)

        assert [model.shape for model in walk.collect(models_dir).models] == [SHAPE] * 2

    def test_a_shape_that_comes_to_be_known_is_worth_a_write(self, models_dir):
        put(models_dir, {"m/model.safetensors": WEIGHTS})
        old = walk.collect(models_dir)
        put(models_dir, {"m/config.json": CONFIG})

        assert walk.differs(walk.collect(models_dir), old)

    @pytest.mark.parametrize(("count", "is_complete"), [(150, True), (400, False)])
    def test_within_the_bound_names_come_first_and_the_largest_have_shapes(
        self, models_dir, count, is_complete
    ):
        for index in range(count):
            put(
                models_dir / f"org/model-{index}",
                {"model.safetensors": WEIGHTS + bytes(index), "config.json": CONFIG},
            )

        inventory = walk.collect(models_dir)
        has_shape = [bool(each.shape) for each in sorted(inventory.models, key=lambda each: -each.bytes)]

        assert 0.99 < len(msgspec.json.encode(inventory)) / walk.MOST_ANNOTATION_BYTES <= 1
        assert inventory.complete == is_complete
        assert 40 < sum(has_shape) < 150 <= len(has_shape)
        assert has_shape == sorted(has_shape, reverse=True)


class TestPlainFolders:
    def test_folders_and_files_have_their_own_names(self, models_dir):
        files = {
            "my model/model.safetensors": WEIGHTS,
            "org/name/weights.safetensors": WEIGHTS,
            "gguf/small.gguf": GGUF,
            "gguf/large-00001-of-00002.gguf": GGUF,
            "gguf/large-00002-of-00002.gguf": GGUF,
            "pipeline/model_index.json": b'{"unet": [], "text_encoder": []}',
            "pipeline/unet/diffusion_pytorch_model.safetensors": WEIGHTS,
            "pipeline/text_encoder/model.safetensors": WEIGHTS,
            "pipeline/vae_decoder/model.onnx": WEIGHTS,
            "whisper/large-v3.pt": WEIGHTS,
            "whisper/ggml-base.bin": WEIGHTS,
            "notes/README.md": b"no weights",
            "notes/tokens.bin": b"no weights",
        }
        put(models_dir, files)

        assert sizes(models_dir) == {
            "my model": SIZE,
            "org/name": SIZE,
            "small.gguf": len(GGUF),
            "large.gguf": 2 * len(GGUF),
            "pipeline": 2 * SIZE,
            "large-v3.pt": SIZE,
            "ggml-base.bin": SIZE,
        }
        assert walk.collect(models_dir).complete

    @pytest.mark.parametrize(
        ("name", "content"),
        [
            ("cut/model.safetensors", WEIGHTS[:-1]),
            ("cut/model.safetensors", WEIGHTS[:20]),
            ("empty/model.safetensors", b""),
            ("cloned/model.safetensors", b"version https://git-lfs.github.com/spec/v1\n"),
            ("cut.gguf", GGUF[:-1500]),
            ("cut.gguf", GGUF[:60]),
            ("half-00001-of-00002.gguf", GGUF),
            ("fetching.gguf.part", GGUF),
        ],
        ids=lambda value: value if isinstance(value, str) else len(value),
    )
    def test_a_file_that_is_not_all_there_does_not_count(self, models_dir, name, content):
        put(models_dir, {name: content})
        assert sizes(models_dir) == {}

    @pytest.mark.parametrize(
        "index",
        [b"", b"[]", b'{"weight_map": {"a": "\xff"}}', b'{"weight_map": {"a": "/bin/sh", "b": "../x.bin"}}'],
    )
    def test_an_index_that_names_no_file_beside_it_is_passed_over(self, models_dir, index):
        put(
            models_dir,
            {"m/model.safetensors.index.json": index, "m/model.safetensors": WEIGHTS, "x.bin": b"x"},
        )
        assert sizes(models_dir) == {"m": SIZE}

    def test_links_are_followed_but_not_in_circles(self, models_dir, tmp_path):
        put(tmp_path, {"elsewhere/model.safetensors": WEIGHTS})
        (models_dir / "linked").symlink_to(tmp_path / "elsewhere")
        (models_dir / "circle").symlink_to(models_dir)

        assert sizes(models_dir) == {"linked": SIZE}

    def test_a_tree_too_deep_to_read_whole_is_not_called_complete(self, models_dir):
        (models_dir / "/".join("abcdefgh")).mkdir(parents=True)
        assert not walk.collect(models_dir).complete

    def test_the_annotation_is_bounded_and_keeps_the_largest(self, models_dir):
        put(models_dir, {f"{'long-name-' * 8}{index}.gguf": GGUF + bytes(index) for index in range(300)})

        inventory = walk.collect(models_dir)
        text = msgspec.json.encode(inventory).decode()

        assert 0.9 * walk.MOST_ANNOTATION_BYTES < len(text) <= walk.MOST_ANNOTATION_BYTES
        assert max(model.bytes for model in read_inventory(text).models) == len(GGUF) + 299
        assert not inventory.complete


class TestThePageCache:
    @pytest.fixture
    def quarter_cached(self, disk_dir):
        path = disk_dir / "model.gguf"
        path.write_bytes(GGUF + os.urandom(16 * MIB))
        with path.open("rb", buffering=0) as file:
            pagecache.evict(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
            file.read(4 * MIB)
        return path

    def test_the_cached_share_is_seen_and_looking_does_not_change_it(self, quarter_cached):
        shares = [walk.collect(quarter_cached.parent).models[0].cached for _ in range(3)]
        assert shares == [0.25] * 3

    def test_a_large_file_is_sampled_evenly(self, quarter_cached, monkeypatch):
        monkeypatch.setattr(pagecache, "MOST_STRIPES", 4)
        assert pagecache.cached_share(quarter_cached) == 0.25

    def test_a_file_of_another_owner_is_unknown_rather_than_wholly_cached(self, quarter_cached):
        """The kernel tells such a caller that every page is in RAM."""
        if os.geteuid() != 0:
            assert pagecache.cached_share(Path("/bin/sh")) is None
            return
        quarter_cached.parent.chmod(0o755)
        os.setresuid(65534, 65534, 0)
        try:
            [model] = walk.collect(quarter_cached.parent).models
        finally:
            os.setresuid(0, 0, 0)
        assert model.cached is None

    def test_only_a_real_change_in_the_share_is_worth_a_write(self, quarter_cached):
        old = walk.collect(quarter_cached.parent)

        def with_share(share):
            return replace(old, models=(replace(old.models[0], cached=share),))

        assert [walk.differs(with_share(share), old) for share in (0.3, 0.5, None)] == [False, True, True]
