"""The ConfigMaps in which the extender keeps the learned speeds, and the history of finished pods."""

import base64
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from firstdone.cluster.files import Document
from firstdone.formats import history
from firstdone.formats.speeds import CONFIG_MAP, DATA_KEY, Table, read_table
from firstdone.formats.versions import UnreadableError
from firstdone.kube.client import Api, ApiError
from firstdone.kube.keys import NAMESPACE

NAME = f"ConfigMap {NAMESPACE}/{CONFIG_MAP}"
HISTORY = f"ConfigMap {NAMESPACE}/{history.CONFIG_MAP}"
_COLLECTION = f"/api/v1/namespaces/{NAMESPACE}/configmaps"
# A read and a write both fit in the time allowed for shutting down.
TIMEOUT_S = 3.5
NOT_FOUND, CONFLICT = 404, 409
# A command that loses this many races in a row is not losing to an extender, which writes once a second.
MOST_TRIES = 10


class Stored(NamedTuple):
    """A ConfigMap as it was read, kept whole so that a save loses nothing else in it."""

    # Empty if there is no ConfigMap.
    document: Document

    @property
    def version(self) -> str:
        return str(self.document.get("metadata", {}).get("resourceVersion", ""))

    def table(self) -> Table:
        data: Any = self.document.get("data") or {}
        if not data and not self.document.get("binaryData"):
            return Table()
        if not isinstance(data, dict) or not isinstance(text := data.get(DATA_KEY), str):
            raise UnreadableError(f"it holds other data, and no {DATA_KEY}")
        return read_table(text)

    def history(self) -> history.PodHistory:
        data: Any = self.document.get("binaryData") or {}
        if not data and not self.document.get("data"):
            return history.PodHistory()
        try:
            packed = base64.b64decode(data[history.DATA_KEY])
        except (KeyError, TypeError, ValueError):
            raise UnreadableError(f"it has no {history.DATA_KEY} in base64 under binaryData") from None
        return history.unpacked(packed)


def is_speeds(document: Document) -> bool:
    return _is_named(document, CONFIG_MAP)


def is_history(document: Document) -> bool:
    return _is_named(document, history.CONFIG_MAP)


def empty_document(name: str = CONFIG_MAP) -> Document:
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": NAMESPACE}}


def as_data(table: Table) -> dict[str, str]:
    return {DATA_KEY: msgspec.json.encode(table).decode()}


def fetch(api: Api, name: str = CONFIG_MAP) -> Stored:
    try:
        return Stored(msgspec.json.decode(api.call("GET", f"{_COLLECTION}/{name}", timeout=TIMEOUT_S)))
    except ApiError as error:
        if error.status != NOT_FOUND:
            raise
        return Stored({})


def fetch_history(api: Api) -> Stored:
    return fetch(api, history.CONFIG_MAP)


def save(api: Api, table: Table, *, over: Stored) -> Stored:
    return _put(api, CONFIG_MAP, "data", as_data(table), over)


def save_history(api: Api, packed: bytes, *, over: Stored) -> Stored:
    data = {history.DATA_KEY: base64.b64encode(packed).decode()}
    return _put(api, history.CONFIG_MAP, "binaryData", data, over)


def change(api: Api, edit: Callable[[Table], Table]) -> tuple[Table, Table]:
    """Edit the stored table, and return it as it was and as it is. An unreadable one is left alone."""
    tries = 0
    while True:
        stored, tries = fetch(api), tries + 1
        before = stored.table()
        try:
            if (after := edit(before)) != before:
                save(api, after, over=stored)
            return before, after
        except ApiError as error:
            if error.status != CONFLICT or tries == MOST_TRIES:
                raise


def _is_named(document: Document, name: str) -> bool:
    metadata = document.get("metadata")
    return document["kind"] == "ConfigMap" and isinstance(metadata, dict) and metadata.get("name") == name


def _put(api: Api, name: str, field: str, data: dict[str, str], over: Stored) -> Stored:
    """Fails with a conflict if another writer has changed the ConfigMap since `over` was fetched."""
    document = over.document or empty_document(name)
    body = document | {field: (document.get(field) or {}) | data}
    method, path = ("PUT", f"{_COLLECTION}/{name}") if over.document else ("POST", _COLLECTION)
    return Stored(msgspec.json.decode(api.call(method, path, body=body, timeout=TIMEOUT_S)))
