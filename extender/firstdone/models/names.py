"""Names that have several spellings, brought to one."""

import re
import sys
from collections.abc import Container
from functools import lru_cache

from firstdone.kube.quantities import BadValueError

# Room for any Hugging Face id or file path in use, and small enough to store for every learned speed.
LONGEST_NAME = 256

# Folders that hold models, and are no part of their names.
_MOUNT_WORD = re.compile(
    r"(hf[-_])?(models?|llms?|data|weights|mnt|repository|checkpoints?|workspace|\.?cache)([-_](cache|store))?"
)
_HUB_NAME = re.compile(r"(\w[\w.-]*)/[\w.:-]+")
_SUFFIX = re.compile(r"(-[0-9]{5}-of-[0-9]{5})?(\.gguf)?$")
# At the end of a GGUF's name.
QUANTIZATION = re.compile(r"[-_.]((?:ud-)?(?:[it]?q[0-9]\w*|b?f16|f32|mxfp4\w*))$", re.IGNORECASE)
_SNAPSHOT = re.compile(r"^(?:.*/)?models--([\w.-]+?)--([\w.-]+)(?:/snapshots/[\w.-]+)?")

# A secret key may hold a / or an @, so it ends at the last @ before a host. But `hf://org/chat@v2` and
# `oci://host:5000/chat@sha256:…` have no user.
_SECRET = r"(?:(?!://)\S){0,4096}"
_USER = re.compile(
    rf"""(?:^|(?<=^//)|(?<=://)) [^\s/:]*+ :(?!//) {_SECRET} @ (?=[^\s/@]++/|[\w-]++\.[a-z])
       | (?:(?<=^//)|(?<=://)) (?: [^\s/]* | [^\s/:@]*+ :(?![0-9]+/) {_SECRET} ) @""",
    re.VERBOSE,
)
# In an address, any query, fragment or parameter may be a token.
_QUERY = re.compile(r"(\?)(?=[^\s?=]*+=)(\S*)")
_ADDRESS_QUERY = re.compile(r"([?#;])(\S*)")
_HARMLESS = re.compile(
    r"(id|name|model|file|filename|ref|rev|revision|version|versionid)=[\w./-]*", re.IGNORECASE
)


def without_credentials(name: str) -> str:
    """An address less its user and password, and less all of its query that does not say which model."""
    name = without_user(name)
    return (_ADDRESS_QUERY if "://" in name else _QUERY).sub(_harmless_query, name)


def without_user(text: str) -> str:
    return _USER.sub("", text) if "@" in text else text


def _harmless_query(query: re.Match[str]) -> str:
    kept = "&".join(filter(_HARMLESS.fullmatch, re.split("[&#;]", query[2])))
    return kept and query[1] + kept


def parse_name(text: str) -> str:
    name = without_credentials(text.strip())
    if not name or len(name) > LONGEST_NAME or not name.isprintable():
        raise BadValueError(f"write a name of 1 to {LONGEST_NAME} characters, on one line")
    return sys.intern(name)


def is_path(name: str) -> bool:
    return name.startswith(("/", "./", "../")) or "models--" in name


def is_hub_name(name: str) -> bool:
    """Such as `org/chat`, but not a relative path such as `models/chat`."""
    found = _HUB_NAME.fullmatch(name)
    return found is not None and not _MOUNT_WORD.fullmatch(found[1].lower()) and not name.endswith(".gguf")


@lru_cache(maxsize=4096)
def model_key(name: str) -> str:
    """Hubs ignore case, Ollama's default tag goes without saying, and a path starts with a mount."""
    if is_path(name):
        parts = model_parts(name)
        mounts = [index for index, part in enumerate(parts[:-1]) if _MOUNT_WORD.fullmatch(part)]
        skipped = max(mounts, default=0 if name.startswith("/") and len(parts) > 1 else -1) + 1
        name = "/".join(parts if "models--" in name else parts[skipped:])
    return sys.intern(_without_suffix(name))


@lru_cache(maxsize=4096)
def model_keys(name: str) -> tuple[str, ...]:
    """All that a model may be listed as, surest first. Nothing says where in a path its name begins."""
    if not is_path(name):
        return (model_key(name),)
    parts = model_parts(name)
    endings = [_without_suffix("/".join(parts[first:])) for first in range(len(parts))]
    if "models--" not in name:
        return tuple(endings)
    if len(parts) <= 2:
        return (endings[0],)
    # A probe lists each GGUF in a repository under its quantisation, or else under the file's name.
    tagged = (f"{parts[0]}/{parts[1]}:{tag}" for tag in QUANTIZATION.findall(endings[-1]))
    return endings[0], *tagged, endings[-1]


def known_as(name: str, known: Container[str]) -> str:
    """The key under which `known` has the model, or else its own."""
    return next((key for key in model_keys(name) if key in known), None) or model_key(name)


def _without_suffix(name: str) -> str:
    return _SUFFIX.sub("", name.casefold().removesuffix(":latest"))


def model_parts(name: str) -> list[str]:
    """The parts of a path or of a hub's name, in lower case. A snapshot's begin with its repository."""
    text = _SNAPSHOT.sub(r"\1/\2", name.casefold())
    return [part for part in text.split("/") if part not in ("", ".", "..")] or [text]


def gpu_words(name: str) -> list[str]:
    """A driver, a label and a person each punctuate a card's name differently."""
    return re.findall(r"[^\W_]+", name.casefold())


@lru_cache(maxsize=4096)
def image_key(reference: str) -> str:
    """A pod may say `vllm/vllm-openai` where its node says `docker.io/vllm/vllm-openai:latest`."""
    name, at, digest = reference.removeprefix("docker.io/").removeprefix("library/").partition("@")
    path, slash, last = name.rpartition("/")
    repository, _, tag = last.partition(":")
    return sys.intern(f"{path}{slash}{repository}" + (f"@{digest}" if at else f":{tag or 'latest'}"))
