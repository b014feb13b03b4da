"""The daemon's view of its own node and that node's pods, and its one kind of write."""

import logging
import random
import threading
import time
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

import msgspec

from firstdone.kube.client import Api, Page, WatchEvent
from firstdone.kube.objects import NodeObject, PodObject
from firstdone.workload.resources import is_gpu_resource, pod_requests

log = logging.getLogger(__name__)

Object = TypeVar("Object", NodeObject, PodObject)
Kept = TypeVar("Kept")

REQUEST_S = 20
# The server ends each watch after this long, so a longer silence is a dead connection.
WATCH_S = 300
FIRST_PAUSE_S = 0.5
LONGEST_PAUSE_S = 30


class _Selection(Generic[Object, Kept]):
    """The objects that a field selector picks. `items` is what `keep` makes of each; None while out of touch.

    Not the extender's `Watch`: with a probe on every node, it lists from the cache and backs off far longer.
    """

    def __init__(
        self,
        api: Api,
        resource: str,
        selector: str,
        *,
        schema: type[Object],
        keep: Callable[[Object], Kept | None],
        changed: Callable[[], None],
    ) -> None:
        self.items: dict[str, Kept] | None = None
        self._api, self._resource, self._selector = api, resource, selector
        self._decoder: msgspec.json.Decoder[Object] = msgspec.json.Decoder(schema)
        self._keep: Callable[[Object], Kept | None] = keep
        self._changed = changed
        self._pause_s = FIRST_PAUSE_S
        self._last_error = ""
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        while True:
            try:
                self._list_and_watch()
            except Exception as error:
                cause = str(getattr(error, "status", type(error)))
                if cause != self._last_error:
                    log.warning("cannot watch %s, and will keep trying: %s", self._resource, error)
                self._last_error = cause
                self._set(None)
                self._pause_s = min(self._pause_s * 2, LONGEST_PAUSE_S)
            # Spread out, so that a fleet of probes does not return all at once.
            time.sleep(self._pause_s * random.uniform(0.5, 1))

    def _list_and_watch(self) -> None:
        path = f"/api/v1/{self._resource}"
        # Version 0 is served from the API server's cache, where finding one node's pods is cheap.
        query = {"fieldSelector": self._selector, "resourceVersion": "0"}
        page = msgspec.json.decode(self._api.call("GET", path, query=query, timeout=REQUEST_S), type=Page)
        items: dict[str, Kept] = {}
        for raw in page.items or ():
            items = self._applied(items, raw)
        self._set(items)
        query |= {"resourceVersion": page.metadata.version, "watch": "true", "timeoutSeconds": str(WATCH_S)}
        for lines in self._api.stream(path, query=query, timeout=WATCH_S + REQUEST_S):
            if self._last_error:
                log.info("watching %s again", self._resource)
            self._pause_s, self._last_error = FIRST_PAUSE_S, ""
            for line in lines:
                event = msgspec.json.decode(line, type=WatchEvent)
                if event.type == "ERROR":
                    return
                items = self._applied(items, event.object, deleted=event.type == "DELETED")
                self._set(items)

    def _applied(self, items: dict[str, Kept], raw: msgspec.Raw, *, deleted: bool = False) -> dict[str, Kept]:
        item = self._decoder.decode(raw)
        kept = None if deleted else self._keep(item)
        others = {uid: each for uid, each in items.items() if uid != item.metadata.uid}
        return others if kept is None else others | {item.metadata.uid: kept}

    def _set(self, items: dict[str, Kept] | None) -> None:
        if items != self.items:
            self.items = items
            self._changed()


def _our_annotations(node: NodeObject) -> dict[str, str]:
    return {key: value for key, value in (node.metadata.annotations or {}).items() if "firstdone.dev/" in key}


def _gpus_held(pod: PodObject) -> int | None:
    if pod.status.phase in ("Succeeded", "Failed"):
        return None
    gpus = sum(amount for name, amount in pod_requests(pod.spec).items() if is_gpu_resource(name))
    # What a claim holds is written elsewhere, so take each for a GPU.
    return int(gpus) + len(pod.spec.resource_claims or ()) or None


class OwnNode:
    """The Node that this probe runs on, and its pods that hold GPUs, kept current by two threads."""

    def __init__(self, api: Api, name: str, *, changed: Callable[[], None]) -> None:
        self._api, self._name = api, name
        self._node = _Selection(
            api, "nodes", f"metadata.name={name}", schema=NodeObject, keep=_our_annotations, changed=changed
        )
        self._pods = _Selection(
            api, "pods", f"spec.nodeName={name}", schema=PodObject, keep=_gpus_held, changed=changed
        )

    @property
    def connected(self) -> bool:
        return self._node.items is not None and self._pods.items is not None

    @property
    def annotations(self) -> Mapping[str, str] | None:
        """None while the node cannot be read, or does not exist."""
        return next(iter((self._node.items or {}).values()), None)

    @property
    def gpu_holders(self) -> Mapping[str, int] | None:
        """The GPUs allotted to each pod, by its UID. None while the pods cannot be read."""
        return self._pods.items

    def annotate(self, annotations: Mapping[str, str]) -> None:
        body = {"metadata": {"annotations": dict(annotations)}}
        path = f"/api/v1/nodes/{self._name}"
        self._api.call("PATCH", path, query={"fieldManager": "firstdone-probe"}, body=body, timeout=REQUEST_S)
