"""Which of a pod's volumes holds its model's weights, and whether a download outlives the pod."""

import posixpath
import re
from collections.abc import Iterator

from firstdone.kube.objects import Container, PodSpec, PodVolume
from firstdone.models.names import is_hub_name

# What people's own scripts call it. An engine's flags are read with more care, by `inference`.
_A_PATH = r"""[= ]+["']?(/[^\s"']*)"""
_PATH_FLAG = re.compile(r"--(?:pretrained.|base.)?model(?:[-_](?:path|dir|id|name|name.or.path))?" + _A_PATH)
_PATH_VARIABLES = ("MODEL_PATH", "MODEL_DIR", "MODEL_NAME_OR_PATH", "MODEL_ID", "MODEL_NAME", "MODEL")
_CACHE_FLAG = re.compile(r"--download[-_]dir" + _A_PATH)
_EXPORT = re.compile(r"""(?<![\w-])([A-Z_]++)=["']?(/[^\s"';]*)""")
# Each variable that moves the Hugging Face cache, strongest first, and where under it the cache is.
_HUB_CACHES = {
    "HF_HUB_CACHE": "",
    "HUGGINGFACE_HUB_CACHE": "",
    "TRANSFORMERS_CACHE": "",
    "HF_HOME": "hub",
    "XDG_CACHE_HOME": "huggingface/hub",
    "HOME": ".cache/huggingface/hub",
}
_CACHES = {
    "llama.cpp": {"LLAMA_CACHE": ""} | _HUB_CACHES,
    "ollama": {"OLLAMA_MODELS": "", "HOME": ".ollama/models"},
}
# Where no variable says: TGI's image sets /data, and an image may run as a user with any home.
_IMAGES_CACHES = {"tgi": "/data"}
_HOME_CACHE = re.compile(r".*/(\.cache(/llama\.cpp)?|\.ollama(/models)?|huggingface(/.*)?)/?")
_OFFLINE = ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")


def weights_volume(spec: PodSpec, model: str | None, engine: str | None = None) -> PodVolume | None:
    """`model` is a path or a name, as an engine's command line or the annotation gives it."""
    volumes = {volume.name: volume for volume in spec.volumes or ()}
    for container in (*spec.containers, *sidecars(spec)):
        if container.volume_mounts and (path := next(_paths(container, model or "", engine), None)):
            inside = posixpath.normpath(path) + "/"
            mounts = [
                mount
                for mount in container.volume_mounts
                if inside.startswith(mount.mount_path.rstrip("/") + "/")
            ]
            if mounts:
                return volumes.get(max(mounts, key=lambda mount: len(mount.mount_path)).name)
    return None


def downloads_again(spec: PodSpec, cache: PodVolume | None) -> bool:
    """For a hub's model: whether no volume keeps it. A pod that stays offline has it in its image."""
    variables = (each for container in (*spec.containers, *sidecars(spec)) for each in container.env)
    if any(each.name in _OFFLINE and (each.value or "").lower() not in ("0", "false") for each in variables):
        return False
    return cache is None or bool(cache.empty_dir or cache.ephemeral)


def sidecars(spec: PodSpec) -> list[Container]:
    """The init containers that keep running."""
    return [each for each in spec.init_containers if each.restart_policy == "Always"]


def _paths(container: Container, model: str, engine: str | None) -> Iterator[str]:
    """Where the weights may be, surest first."""
    if model.startswith(("/", ".")):
        yield posixpath.join(container.working_dir, model)
    text = " ".join((*container.command, *container.args))
    variables = {each.name: each.value for each in container.env if (each.value or "").startswith("/")}
    variables |= _EXPORT.findall(text)
    yield from _PATH_FLAG.findall(text)
    yield from (path for name in _PATH_VARIABLES if (path := variables.get(name)))
    if is_hub_name(model) or engine in _CACHES:
        yield from _CACHE_FLAG.findall(text)
        for name, below in _CACHES.get(engine or "", _HUB_CACHES).items():
            if path := variables.get(name):
                yield posixpath.join(path, below)
        yield from (
            each.mount_path for each in container.volume_mounts if _HOME_CACHE.fullmatch(each.mount_path)
        )
        yield _IMAGES_CACHES.get(engine or "", "/root/.cache/huggingface/hub")
