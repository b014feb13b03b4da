"""The ConfigMaps in which the extender keeps what it has learned, the finished pods, and its settings."""

import base64
from collections.abc import Callable
from http import HTTPStatus
from typing import Literal, NamedTuple

import msgspec

from firstdone.cluster.credentials import scrubbed_history, scrubbed_table
from firstdone.cluster.files import Document
from firstdone.formats import history, speeds
from firstdone.formats.speeds import Table, read_table
from firstdone.formats.versions import UnreadableError
from firstdone.kube.client import Api, ApiError
from firstdone.kube.keys import NAMESPACE

# A read and a write both fit in the time allowed for shutting down.
TIMEOUT_S = 3.5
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
        text = SPEEDS.content(self)
        return Table() if text is None else scrubbed_table(read_table(text))

    def history(self) -> history.PodHistory:
        if (text := HISTORY.content(self)) is None:
            return history.PodHistory()
        try:
            packed = base64.b64decode(text)
        except ValueError:
            raise UnreadableError(f"its {HISTORY.key} is not in base64") from None
        return scrubbed_history(history.unpacked(packed))


class Store(NamedTuple):
    """One key of a ConfigMap, in the namespace that firstdone is installed in."""

    name: str
    key: str
    field: Literal["data", "binaryData"] = "data"

    def __str__(self) -> str:
        return f"ConfigMap {self.name}"

    def matches(self, document: Document) -> bool:
        metadata = document.get("metadata")
        is_named = isinstance(metadata, dict) and metadata.get("name") == self.name
        return document["kind"] == "ConfigMap" and is_named

    def among(self, documents: list[Document]) -> Stored:
        return Stored(next(filter(self.matches, reversed(documents)), {}))

    def content(self, stored: Stored) -> str | None:
        """None if the ConfigMap is absent or empty."""
        if not (stored.document.get("data") or stored.document.get("binaryData")):
            return None
        data = stored.document.get(self.field)
        if not isinstance(data, dict) or not isinstance(text := data.get(self.key), str):
            raise UnreadableError(f"it holds other data, and no {self.key} under {self.field}")
        return text

    def document(self, content: str | bytes, namespace: str = NAMESPACE) -> Document:
        text = content if isinstance(content, str) else base64.b64encode(content).decode()
        metadata = {"name": self.name, "namespace": namespace}
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, self.field: {self.key: text}}

    def fetch(self, api: Api) -> Stored:
        try:
            return _call(api, "GET", self.name)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return Stored({})

    def save(self, api: Api, content: str | bytes, *, over: Stored) -> Stored:
        """Fails with a conflict if another writer has changed the ConfigMap since `over` was fetched."""
        new, old = self.document(content, api.home), over.document
        if not old:
            return _call(api, "POST", "", new)
        return _call(api, "PUT", self.name, old | {self.field: (old.get(self.field) or {}) | new[self.field]})

    def change(self, api: Api, edit: Callable[[Stored], str | bytes | None]) -> Stored:
        """Saves what `edit` makes of the latest, unless that is None. On a conflict it is asked again."""
        tries = 0
        while True:
            stored, tries = self.fetch(api), tries + 1
            try:
                return stored if (content := edit(stored)) is None else self.save(api, content, over=stored)
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT or tries == MOST_TRIES:
                    raise


SPEEDS = Store(speeds.CONFIG_MAP, speeds.DATA_KEY)
HISTORY = Store(history.CONFIG_MAP, history.DATA_KEY, "binaryData")
# Kubernetes' `view` role may read it. A Deployment's arguments say only how an extender is meant to run.
SETTINGS = Store("firstdone-settings", "settings.json")


def _call(api: Api, method: str, name: str, body: Document | None = None) -> Stored:
    path = f"/api/v1/namespaces/{api.home}/configmaps/{name}".removesuffix("/")
    return Stored(msgspec.json.decode(api.call(method, path, body=body, timeout=TIMEOUT_S)))
