"""The ConfigMap in which the leading extender says how it runs, so that `firstdone queue` can do the same.

Kubernetes' `view` role may read it. A Deployment's arguments would say only how an extender is meant to run.
"""

from http import HTTPStatus
from typing import NamedTuple

import msgspec

from firstdone.cluster.config_map import TIMEOUT_S
from firstdone.cluster.files import Document
from firstdone.formats.settings import StoredPolicy, StoredSettings
from firstdone.formats.versions import decode_versioned, recast
from firstdone.kube.client import Api, ApiError
from firstdone.kube.keys import NAMESPACE
from firstdone.scheduler.settings import Settings

CONFIG_MAP, DATA_KEY, VERSION = "firstdone-settings", "settings.json", 1
NAME = f"ConfigMap {NAMESPACE}/{CONFIG_MAP}"
# So that a reader can tell an extender that runs from one that died.
RENEW_S = 30.0
_COLLECTION = f"/api/v1/namespaces/{NAMESPACE}/configmaps"


class Announced(NamedTuple):
    """An extender's mode and flags, and when it last said so."""

    settings: Settings
    renewed: float


def is_settings(document: Document) -> bool:
    metadata = document.get("metadata")
    return (
        document["kind"] == "ConfigMap" and isinstance(metadata, dict) and metadata.get("name") == CONFIG_MAP
    )


def settings_in(document: Document) -> Announced | None:
    """None if there is no ConfigMap, or its extender has stopped. Raises `UnreadableError`."""
    data = document.get("data")
    text = data.get(DATA_KEY) if isinstance(data, dict) else None
    found = decode_versioned(str(text), StoredSettings, version=VERSION) if text else None
    return found and Announced(recast(found.policy, Settings), found.renewed)


def fetch(api: Api) -> Document:
    try:
        return dict(msgspec.json.decode(api.call("GET", f"{_COLLECTION}/{CONFIG_MAP}", timeout=TIMEOUT_S)))
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        return {}


def document_for(settings: Settings, now: float) -> Document:
    text = msgspec.json.encode(
        StoredSettings(version=VERSION, renewed=now, policy=recast(settings, StoredPolicy))
    ).decode()
    metadata = {"name": CONFIG_MAP, "namespace": NAMESPACE}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {DATA_KEY: text}}


def store(api: Api, document: Document) -> Document:
    """As the API server has it then. One with a `resourceVersion` conflicts with any later write."""
    try:
        answer = api.call("PUT", f"{_COLLECTION}/{CONFIG_MAP}", body=document, timeout=TIMEOUT_S)
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        answer = api.call("POST", _COLLECTION, body=document, timeout=TIMEOUT_S)
    return dict(msgspec.json.decode(answer))
