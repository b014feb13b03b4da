"""Kubernetes objects from a YAML or JSON file: a List, one object or several documents."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar
from unicodedata import normalize

import msgspec
import yaml

from firstdone.kube.quantities import BadValueError
from firstdone.kube.yaml_limits import read_yaml

T = TypeVar("T")
Document = dict[str, Any]

# Room for `kubectl get nodes,pods -A` on the largest cluster that Kubernetes supports.
LARGEST_FILE = 2**31
_SPACE = re.compile(r"\s*")


class _List(msgspec.Struct):
    """What kubectl prints for several objects, with the items not yet decoded."""

    kind: Literal["List"]
    items: list[msgspec.Raw]


def read_documents(path: Path) -> list[Document]:
    return list(each_document(path))


def each_document(path: Path, data: bytes | None = None) -> Iterator[Document]:
    """Every object in the file, with Lists opened. `-` is standard input. `data` saves reading it."""
    try:
        text = _read_text(path, data)
        # YAML could read one JSON document but not several, and takes several times as long.
        for document in _json_documents(text) if is_json(text) else read_yaml(text, items_first=True):
            yield from _opened(document)
    except OSError as error:
        raise BadValueError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise BadValueError(f"cannot read {path}: save it as UTF-8") from None
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise BadValueError(f"cannot read {path}: {' '.join(str(error).split())}") from None


def is_json(text: str) -> bool:
    return bool(re.match(r'\s*(\[\s*)?\{\s*"', text))


def convert(document: Document, schema: type[T]) -> T:
    try:
        return msgspec.convert(document, schema, strict=False)
    except msgspec.ValidationError as error:
        metadata = document.get("metadata")
        name = metadata.get("name", "") if isinstance(metadata, dict) else ""
        raise BadValueError(f"{document.get('kind', 'object')} {name!r} is malformed: {error}") from None


def _read_text(path: Path, data: bytes | None) -> str:
    if str(path) != "-" and path.stat().st_size > LARGEST_FILE:
        raise BadValueError(f"it is over the limit of {LARGEST_FILE // 2**30} GiB")
    if data is None:
        data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    return data.decode(json.detect_encoding(data)).strip("\r\n")


def _json_documents(text: str) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(parse_int=str, parse_float=str), 0
    with suppress(msgspec.DecodeError):
        # An item at a time, a List of 33 MB takes 0.5 s and 100 MB. All at once it takes 0.8 s and 150 MB.
        items = msgspec.json.decode(text, type=_List).items
        yield from (decoder.decode(str(item, "utf-8")) for item in items)
        return
    # Not msgspec's `decode_lines`, whose errors give a byte where these give a line and a column.
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        document, position = decoder.raw_decode(text, space.end())
        yield document


def _opened(document: Any, kind: str = "") -> Iterator[Document]:
    if isinstance(document, list):
        for item in document:
            yield from _opened(item, kind)
    elif isinstance(document, dict) and str(document.get("kind")).endswith("List"):
        # The items of a NodeList or a PodList do not repeat their kind.
        yield from _opened(document.get("items"), document["kind"].removesuffix("List"))
    elif isinstance(document, dict) and (kind := str(document.get("kind") or kind)):
        # Readers skip the kinds that they do not know, which must not lose a mistyped node in silence.
        if kind != (meant := normalize("NFKC", kind).strip(" .").title()) and meant in ("Node", "Pod", "Job"):
            raise BadValueError(f"it holds an object of kind {kind!r}; write {meant}")
        yield _without_nulls(document) | {"kind": kind}
    elif document is not None:
        raise BadValueError("it holds something with no `kind`, which is not a Kubernetes object")


def _without_nulls(value: Any) -> Any:
    """To Kubernetes, `args:` with nothing after it is absent."""
    if isinstance(value, dict):
        return {
            key: _without_nulls(item)
            for key, item in value.items()
            if item is not None and key != "managedFields"
        }
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
