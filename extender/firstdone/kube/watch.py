"""Listing and watching one kind of object, for ever, whatever the API server does."""

import logging
import random
import threading
from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import msgspec

from firstdone.kube.client import Api, ApiError
from firstdone.kube.objects import Meta

log = logging.getLogger(__name__)

# Bounds the memory that a list takes, whatever the size of the cluster.
PAGE = 500
FORBIDDEN, NOT_FOUND, GONE = 403, 404, 410
# A kind that the cluster does not have, such as another scheduler's PodGroup, is looked for this often.
ABSENT_S = 60.0


class HasMeta(Protocol):
    """Any Kubernetes object."""

    @property
    def metadata(self) -> Meta: ...


T = TypeVar("T", bound=HasMeta)
T_co = TypeVar("T_co", bound=HasMeta, covariant=True)


class Watchable(Protocol[T_co]):
    """A collection that the API server lists and watches."""

    @property
    def name(self) -> str: ...
    @property
    def path(self) -> str: ...
    @property
    def schema(self) -> type[T_co]: ...


class Pace(NamedTuple):
    """How often a watch turns to the API server."""

    # The server ends each watch after this long.
    watch_s: int
    # One that lasts this long has gone silent, which nothing else shows.
    silence_s: float
    # The longest pause after each failure in a row.
    retry_s: tuple[float, ...]


PROMPT = Pace(10, 13, (0.2, 0.5, 1, 2, 2, 2, 5))
# For a program that runs on every node.
SPARING = Pace(300, 320, (1, 2, 4, 8, 16, 30))


class ListMeta(msgspec.Struct):
    """Where a list has got to: the version from which to watch, and the token for the next page."""

    version: str = msgspec.field(default="", name="resourceVersion")
    rest: str = msgspec.field(default="", name="continue")


class Page(msgspec.Struct):
    """A list, or one page of it, with its objects not yet decoded."""

    metadata: ListMeta
    items: list[msgspec.Raw] | None = None


class WatchEvent(msgspec.Struct):
    """One line of a watch, with its object not yet decoded."""

    type: str
    object: msgspec.Raw


class WatchListener(Protocol[T]):
    """Whatever keeps a copy of the objects that a `Watch` follows."""

    def changed(self, objects: list[T]) -> None: ...
    def deleted(self, objects: list[T]) -> None: ...
    def listing(self) -> None:
        """A list begins."""

    def listed(self) -> None:
        """The list is whole: what it did not mention is gone."""


def list_pages(api: Api, kind: Watchable[T], selector: str = "") -> Iterator[tuple[list[T], str]]:
    """Each page's objects, and the version from which to watch."""
    query: dict[str, Any] = {"limit": PAGE}
    if selector:
        # Version 0 is served from the API server's cache, where finding one node's pods is cheap.
        query |= {"fieldSelector": selector, "resourceVersion": "0"}
    while True:
        page = msgspec.json.decode(api.call("GET", kind.path, query=query), type=Page)
        yield [found for raw in page.items or () if (found := _decoded(raw, kind))], page.metadata.version
        if not page.metadata.rest:
            return
        query["continue"] = page.metadata.rest


def _decoded(raw: msgspec.Raw, kind: Watchable[T]) -> T | None:
    """One odd object must not blind the watch to all the others."""
    try:
        return msgspec.json.decode(raw, type=kind.schema)
    except msgspec.ValidationError as error:
        log.warning("skipping one of the %s: %s", kind.name, error)
        return None


class Watch(Generic[T]):
    """Tells a listener of every change to one kind, and knows whether it is up to date."""

    def __init__(
        self,
        api: Api,
        kind: Watchable[T],
        listener: WatchListener[T],
        *,
        clock: Callable[[], float],
        selector: str = "",
        pace: Pace = PROMPT,
        caught_up: Callable[[], None] = lambda: None,
    ) -> None:
        """`selector` is a field selector. `caught_up` is called when the watch becomes fresh."""
        self._selector, self._pace, self._caught_up = selector, pace, caught_up
        self.kind, self._api, self._listener, self._clock = kind, api, listener, clock
        self.synced = threading.Event()
        # The cluster does not have the kind.
        self.absent = False
        self.failures = 0
        self.forbidden = False
        self._version = ""
        self._failures_in_a_row = 0
        self._heard = 0.0

    @property
    def fresh(self) -> bool:
        is_heard = self._clock() - self._heard < self._pace.silence_s
        return self.synced.is_set() and not self._failures_in_a_row and is_heard

    @property
    def tried(self) -> bool:
        return self.synced.is_set() or self.absent or self.failures > 0

    @property
    def trouble(self) -> str | None:
        """Why its objects cannot be relied on just now."""
        name = self.kind.name
        if self.forbidden:
            return f"the extender lacks the right to list and watch {name}; apply its manifests again"
        if self.absent:
            return f"the cluster does not serve {self.kind.path.removeprefix('/apis/')}"
        return None if self.fresh else f"the extender's watch of {name} is failing"

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                if not self._version:
                    self._list()
                self._watch()
            except Exception as error:
                if stop.is_set():
                    return
                # Every cluster has the core kinds.
                if isinstance(error, ApiError) and error.status == NOT_FOUND and "/apis/" in self.kind.path:
                    self._absent()
                    stop.wait(ABSENT_S)
                    continue
                self._failed(error)
                # Spread out, so that many watches do not return all at once.
                stop.wait(self._pace.retry_s[: self._failures_in_a_row][-1] * random.uniform(0.5, 1))

    def _failed(self, error: Exception) -> None:
        expected = isinstance(error, ApiError)
        if not self._failures_in_a_row or not expected:
            log.warning(
                "watching %s failed, and will be retried: %s", self.kind.name, error, exc_info=not expected
            )
        self.failures += 1
        self.forbidden = isinstance(error, ApiError) and error.status == FORBIDDEN
        self._failures_in_a_row += 1
        # A version that has expired, or that a restored API server has not reached, needs a new list.
        if not isinstance(error, ApiError) or error.status in (GONE, 504):
            self._version = ""

    def _absent(self) -> None:
        self._listener.listing()
        self._listener.listed()
        self._version, self._failures_in_a_row, self.absent = "", 0, True

    def _list(self) -> None:
        self._listener.listing()
        latest = ""
        for objects, version in list_pages(self._api, self.kind, self._selector):
            self._listener.changed(objects)
            latest = version
        self._listener.listed()
        self._version, self.absent = latest, False
        self._alive()

    def _watch(self) -> None:
        query: dict[str, Any] = {"watch": "true", "allowWatchBookmarks": "true"}
        query |= {"resourceVersion": self._version, "fieldSelector": self._selector}
        # After a failure, a short watch soon proves that the view is whole again.
        query["timeoutSeconds"] = 1 if self._failures_in_a_row else self._pace.watch_s
        for lines in self._api.stream(self.kind.path, query=query, timeout=self._pace.silence_s):
            for line in lines:
                self._take(msgspec.json.decode(line, type=WatchEvent))
            self._heard = self._clock()
        self._alive()

    def _take(self, event: WatchEvent) -> None:
        if event.type == "ERROR":
            status = msgspec.json.decode(event.object)
            raise ApiError(status.get("code", 0), status.get("message", ""))
        if event.type == "BOOKMARK":
            # The rest of it is an empty object, which need not be a valid one.
            self._version = msgspec.json.decode(event.object, type=Page).metadata.version
        elif found := _decoded(event.object, self.kind):
            (self._listener.deleted if event.type == "DELETED" else self._listener.changed)([found])
            self._version = found.metadata.resource_version

    def _alive(self) -> None:
        if self._failures_in_a_row:
            log.info("watching %s again", self.kind.name)
        was_fresh = self.fresh
        self._failures_in_a_row, self._heard, self.forbidden = 0, self._clock(), False
        self.synced.set()
        if not was_fresh:
            self._caught_up()
