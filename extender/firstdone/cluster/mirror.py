"""Keeps the cache in step with the watches.

The watches read in threads, and hand each change to the event loop. Only the loop touches the cache, so
nothing is locked and a request never sees half a change.
"""

import asyncio
import logging
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from queue import Queue
from typing import Any, Generic, Protocol, TypeVar

from firstdone.cache.cache import Cache
from firstdone.cache.volumes import Key
from firstdone.cluster.contents import read_in
from firstdone.cluster.kinds import RELATED, Related
from firstdone.kube.objects import NodeObject, PodObject
from firstdone.workload.node import Node, read_node
from firstdone.workload.pod import Pod, has_finished, pod_uid

log = logging.getLogger(__name__)
T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

# Objects applied between two chances for a request to be answered: well under a millisecond's work.
STRIDE = 4
# In a burst, events are gathered for this long: several in a row cost little more than one.
GATHER_S = 0.1
MOST_POSTED = 500


class Observer(Protocol):
    """Whoever must hear of each change to the cache."""

    def node_changed(self, node: Node, old: Node | None) -> None: ...
    def node_gone(self, name: str) -> None: ...
    def pod_pending(self, pod: Pod) -> None: ...
    def pod_bound(self, pod: Pod) -> None:
        """Called before the cache has the binding."""

    def pod_finished(self, pod: PodObject) -> None: ...
    def pod_gone(self, uid: str) -> None: ...


class Feed(Generic[T, K]):
    """A watch's listener, which applies what it hears on the loop, and never runs far ahead of it."""

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        *,
        key: Callable[[T], K],
        known: Callable[[], Iterable[K]],
        put: Callable[[T], None],
        remove: Callable[[K], None],
        busy: Callable[[], bool] = lambda: False,
    ) -> None:
        self._loop, self._key, self._known, self._put, self._remove = loop, key, known, put, remove
        self._listed: set[K] | None = None
        self._busy = busy
        self._posted: Queue[Callable[[], None]] = Queue(MOST_POSTED)
        self._called = False
        self._failure: Exception | None = None

    def changed(self, objects: list[T]) -> None:
        if self._listed is None:
            self._post(self._put, objects)
        else:
            self._listed.update(map(self._key, objects))
            self._apply(self._put, lambda: objects)

    def deleted(self, objects: list[T]) -> None:
        self._post(self._remove, map(self._key, objects))

    def listing(self) -> None:
        self._posted.join()
        self._listed, self._failure = set(), None

    def listed(self) -> None:
        listed, self._listed = self._listed or set(), None
        self._apply(self._remove, lambda: [key for key in self._known() if key not in listed])

    def _post(self, change: Callable[..., None], subjects: Iterable[object]) -> None:
        """Waiting for each event would cost as much as applying it. The next one tells of a failure."""
        failure, self._failure = self._failure, None
        if failure:
            raise failure
        for subject in subjects:
            self._posted.put(partial(change, subject))
            if not self._called:
                self._called = True
                self._loop.call_soon_threadsafe(self._gather)

    def _gather(self) -> None:
        if self._busy():
            self._loop.call_later(GATHER_S, self._take_posted)
        else:
            self._take_posted()

    def _take_posted(self) -> None:
        self._called = False
        for _ in range(min(STRIDE, self._posted.qsize())):
            try:
                self._posted.get()()
            except Exception as error:
                log.exception("a change could not be applied, so the next one brings a new list")
                self._failure = error
            self._posted.task_done()
        if not self._posted.empty():
            self._called = True
            self._loop.call_soon(self._take_posted)

    def _apply(self, change: Callable[..., None], subjects: Callable[[], Iterable[object]]) -> None:
        async def apply() -> None:
            for count, subject in enumerate(subjects(), start=1):
                change(subject)
                if count % STRIDE == 0:
                    await asyncio.sleep(0)

        asyncio.run_coroutine_threadsafe(apply(), self._loop).result()


class Mirror:
    """A feed for each watch, and what each change does to the cache."""

    def __init__(
        self, cache: Cache, observer: Observer, *, clock: Callable[[], float], busy: Callable[[], bool]
    ) -> None:
        """`busy` says whether the scheduler is in the middle of a burst of bindings."""
        self._cache, self._observer, self._clock = cache, observer, clock
        loop = asyncio.get_running_loop()
        self.nodes: Feed[NodeObject, str] = Feed(
            loop,
            key=lambda node: node.metadata.name,
            known=lambda: cache.fleet.rows,
            put=self.put_node,
            remove=self.remove_node,
        )
        self.pods: Feed[PodObject, str] = Feed(
            loop,
            key=pod_uid,
            known=lambda: cache.pending.keys() | cache.occupants.keys(),
            put=self.put_pod,
            remove=self.remove_pod,
            busy=busy,
        )
        self.related = {kind: self._feed(kind, loop) for kind in RELATED}

    def _feed(self, kind: Related[Any], loop: asyncio.AbstractEventLoop) -> Feed[Any, Key]:
        cache, clock = self._cache, self._clock
        return Feed(
            loop,
            key=kind.key,
            known=kind.shelf(cache).keys,
            put=lambda source: kind.put(cache, source, clock()),
            remove=lambda key: kind.remove(cache, key, clock()),
        )

    def put_node(self, source: NodeObject) -> None:
        old = self._cache.node(source.metadata.name)
        node = read_node(source, old)
        self._cache.put_node(node, self._clock())
        self._observer.node_changed(node, old)

    def remove_node(self, name: str) -> None:
        self._cache.remove_node(name)
        self._cache.health.forget(name)
        self._observer.node_gone(name)

    def put_pod(self, source: PodObject) -> None:
        cache, now, uid = self._cache, self._clock(), pod_uid(source)
        if cache.health.note(source, now):
            cache.revision += 1
        if has_finished(source):
            self._observer.pod_finished(source)
            cache.remove_pod(uid, now)
            return
        old = cache.pod(uid)
        pod = cache.informed(read_in(cache, source, now))
        if pod.node and not (old and old.node):
            cache.release(uid)
            if old:
                self._observer.pod_bound(pod)
        cache.put_pod(pod, now)
        if not pod.node:
            self._observer.pod_pending(pod)

    def remove_pod(self, uid: str) -> None:
        self._observer.pod_gone(uid)
        self._cache.remove_pod(uid, self._clock())
