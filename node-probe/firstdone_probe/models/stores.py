"""Where the Hugging Face cache and Ollama's store are, and what Ollama's manifests say."""

import os
import re
from pathlib import Path

import msgspec

from firstdone.models.checkpoints.disk import DiskFile, plain_file
from firstdone.models.checkpoints.folders import contents
from firstdone.models.checkpoints.forms import Checkpoint

# A manifest with a layer for each tensor has a few thousand.
LONGEST_MANIFEST = 4 * 2**20
_OLLAMA_TYPE = "application/vnd.ollama.image."
# A model is one GGUF, or a blob for each tensor. The other two are loaded with it.
_OLLAMA_WEIGHTS = ("model", "tensor", "projector", "adapter")
_DIGEST = re.compile(r"\w{1,16}[:-]\w{1,128}")


class _OllamaLayer(msgspec.Struct, rename="camel"):
    """A blob that a model needs: weights, a config, a template or a licence."""

    media_type: str
    digest: str
    size: int
    name: str = ""

    @property
    def kind(self) -> str:
        return self.media_type.partition(";")[0].strip().removeprefix(_OLLAMA_TYPE)


class _OllamaManifest(msgspec.Struct):
    """What one tag of a model is made of."""

    layers: list[_OllamaLayer]


def usual_folders() -> list[Path]:
    """Where the user who runs the probe would have models, of the places that exist."""
    setting, home = os.environ.get, Path("~").expanduser()
    hub_home = setting("HF_HOME") or Path(setting("XDG_CACHE_HOME") or home / ".cache") / "huggingface"
    places = (
        setting("HF_HUB_CACHE") or setting("HUGGINGFACE_HUB_CACHE") or Path(hub_home) / "hub",
        setting("OLLAMA_MODELS") or home / ".ollama/models",
        "/usr/share/ollama/.ollama/models",
    )
    return [folder for place in places if os.access(folder := Path(place).expanduser(), os.R_OK)]


def ollama_name(manifest: Path) -> str:
    name = "/".join(manifest.parts[-4:-1]).removeprefix("registry.ollama.ai/").removeprefix("library/")
    return f"{name}:{manifest.name}"


def ollama_model(store: Path, manifest: Path) -> Checkpoint:
    try:
        text = contents(plain_file(manifest), most=LONGEST_MANIFEST)
        layers = msgspec.json.decode(text, type=_OllamaManifest).layers
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return Checkpoint(())
    weights = [layer for kind in _OLLAMA_WEIGHTS for layer in layers if layer.kind == kind]
    blobs = tuple(blob for layer in weights if (blob := _blob(store, layer)))
    config = next((_blob(store, layer) for layer in layers if layer.name == "config.json"), None)
    return Checkpoint(blobs if len(blobs) == len(weights) else (), config, is_gguf=config is None)


def _blob(store: Path, layer: _OllamaLayer) -> DiskFile | None:
    blob = _DIGEST.fullmatch(layer.digest) and plain_file(store / "blobs" / layer.digest.replace(":", "-"))
    return blob if blob and blob.size == layer.size else None
