"""One look at a cluster, or at a file that stands for one."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from firstdone.cache.cache import Cache
from firstdone.cache.gangs import owners_limit
from firstdone.cluster import config_map, kinds
from firstdone.cluster.credentials import scrubbed_record
from firstdone.cluster.files import Document, convert, each_document
from firstdone.formats.record import Record, read_record
from firstdone.formats.versions import UnreadableError
from firstdone.kube import keys
from firstdone.kube.client import Api, ApiError
from firstdone.kube.objects import NodeObject, PodObject
from firstdone.kube.priorities import PriorityClasses
from firstdone.kube.quantities import BadValueError
from firstdone.kube.related import PriorityClassObject
from firstdone.kube.watch import FORBIDDEN, NOT_FOUND, Watchable, list_pages
from firstdone.scheduler.settings import Settings
from firstdone.workload.gangs import RAY, RAY_CLUSTER
from firstdone.workload.node import read_node
from firstdone.workload.pod import Pod, has_finished, pod_uid, read_pod
from firstdone.workload.storage import read_claim

log = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass
class Objects:
    """What one look found, decoded but not yet parsed."""

    nodes: list[NodeObject] = field(default_factory=list)
    pods: list[PodObject] = field(default_factory=list)
    related: dict[kinds.Related[Any], list[Any]] = field(default_factory=dict)
    priority_classes: list[PriorityClassObject] = field(default_factory=list)
    speeds: config_map.Stored = field(default_factory=lambda: config_map.Stored({}))
    # Only from a file: few commands need it.
    history: config_map.Stored = field(default_factory=lambda: config_map.Stored({}))
    # Only from a file: all but its nodes and pods, as they were written.
    documents: list[Document] = field(default_factory=list)
    # The kinds that the user may not list.
    forbidden: list[Watchable[Any]] = field(default_factory=list)


def objects_in(documents: Iterable[Document]) -> Objects:
    objects = Objects()
    for document in documents:
        if document["kind"] not in ("Node", "Pod"):
            objects.documents.append(document)
        match document["kind"]:
            case "Node":
                objects.nodes.append(convert(document, NodeObject))
            case "Pod":
                objects.pods.append(convert(document, PodObject))
            case "PriorityClass":
                objects.priority_classes.append(convert(document, PriorityClassObject))
            case kind if related := kinds.related_kind(kind, str(document.get("apiVersion"))):
                objects.related.setdefault(related, []).append(convert(document, related.schema))
            case _ if config_map.SPEEDS.matches(document):
                objects.speeds = config_map.Stored(document)
            case _ if config_map.HISTORY.matches(document):
                objects.history = config_map.Stored(document)
    return objects


def objects_in_file(path: Path) -> Objects:
    objects = objects_in(each_document(path))
    if not objects.nodes:
        raise BadValueError(
            f"{path} holds no Node; `kubectl get nodes,pods -A -o yaml` writes a file that does"
        )
    names: set[str] = set()
    for node in objects.nodes:
        if not (name := node.metadata.name) or name in names:
            raise BadValueError(
                f"{path} holds " + (f"two nodes named {name!r}" if name else "a node with no name")
            )
        names.add(name)
    return objects


def objects_of(source: Api | Path, *, pods: bool = True) -> Objects:
    return objects_in_file(source) if isinstance(source, Path) else objects_in_cluster(source, pods=pods)


def objects_in_cluster(api: Api, *, pods: bool = True) -> Objects:
    objects = Objects([node for page, _ in list_pages(api, kinds.NODES) for node in page])
    if pods:
        objects.pods = [pod for page, _ in list_pages(api, kinds.PODS) for pod in page]
        read_related(api, objects)
        read_speeds(api, objects)
    return objects


def read_speeds(api: Api, objects: Objects) -> None:
    try:
        objects.speeds = config_map.SPEEDS.fetch(api)
    except ApiError as error:
        log.warning("estimating without what was learned: %s", error)


def read_related(api: Api, objects: Objects) -> None:
    """Add the kinds that bear on where pods go, as far as the cluster has them and the user may list them."""

    def listed(kind: Watchable[Any]) -> list[Any]:
        try:
            return [found for page, _ in list_pages(api, kind) for found in page]
        except ApiError as error:
            if error.status == FORBIDDEN:
                objects.forbidden.append(kind)
            elif error.status != NOT_FOUND:
                raise
            return []

    objects.related = {kind: listed(kind) for kind in kinds.RELATED}
    objects.priority_classes = listed(kinds.PRIORITY_CLASSES)


def build_cache(objects: Objects, settings: Settings, now: float) -> Cache:
    """Empties `objects` of nodes and pods as it goes, so that a large cluster is not in memory twice."""
    cache = Cache(settings)
    try:
        cache.use_speeds(objects.speeds.table(), now)
    except UnreadableError as error:
        log.warning(
            "estimating without what was learned, since %s cannot be read: %s", config_map.SPEEDS, error
        )
    for node in _taken(objects.nodes):
        cache.put_node(read_node(node), now)
    for kind, sources in objects.related.items():
        for source in sources:
            kind.put(cache, source)
    cache.storage.trouble = _trouble(kinds.STORAGE, objects.forbidden)
    cache.devices.trouble = _trouble(kinds.DRA, objects.forbidden)
    classes = PriorityClasses(objects.priority_classes, objects.pods)
    for pod in map(classes.admit, _taken(objects.pods)):
        cache.health.note(pod, now)
        if not has_finished(pod):
            cache.put_pod(read_in(cache, pod, now), now)
    cache.review(now)
    return cache


def read_in(cache: Cache, source: PodObject, now: float) -> Pod:
    """The pod, in the light of its last version and of its owner. A RayJob has a size if it shuts down."""
    meta, previous = source.metadata, cache.pod(pod_uid(source))
    ray_job = cache.groups[RAY].get((meta.namespace, (meta.labels or {}).get(RAY_CLUSTER, "")))
    ends, limit = bool(ray_job and ray_job.size is not None), owners_limit(cache, meta)
    return read_pod(
        source, now=now, scheduler=cache.settings.scheduler, previous=previous, ends=ends, limit=limit
    )


def add_unmade(cache: Cache, objects: Objects) -> None:
    """As if a manifest were applied. What the cluster has already is as the cluster has it."""
    for kind, sources in objects.related.items():
        for source in sources:
            if (key := kind.key(source)) not in (shelf := kind.shelf(cache)):
                value = read_claim(source, unmade=True) if kind is kinds.CLAIMS else kind.read(source)
                cache.put_related(shelf, key, value)


def _trouble(needed: Iterable[Watchable[Any]], forbidden: list[Watchable[Any]]) -> Callable[[], str | None]:
    unlisted = " or ".join(kind.name for kind in needed if kind in forbidden)
    return lambda: f"you may not list {unlisted}" if unlisted else None


def _taken(items: list[T]) -> Iterator[T]:
    items.reverse()
    while items:
        yield items.pop()


def record_on(pod: PodObject) -> Record | None:
    """The pod's `estimate` annotation. Its owner can edit it, so it must change nothing for others."""
    text = (pod.metadata.annotations or {}).get(keys.ESTIMATE)
    try:
        return scrubbed_record(read_record(text)) if text else None
    except UnreadableError:
        return None
