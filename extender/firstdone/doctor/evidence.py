"""What the checks look at: a cluster or a file, read once and only as far as the user's rights go."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from firstdone.cache.cache import Cache
from firstdone.cluster import config_map, presence
from firstdone.cluster.contents import Objects, build_cache, objects_in, read_related
from firstdone.cluster.files import Document, convert, read_documents
from firstdone.cluster.kinds import NODES, PODS, Kind
from firstdone.doctor.findings import CannotCheckError
from firstdone.doctor.objects import Controller, Named, OwnPod, Version
from firstdone.kube import keys
from firstdone.kube.client import Api, ApiError
from firstdone.kube.objects import NodeObject, PodObject
from firstdone.kube.quantities import BadValueError
from firstdone.kube.watch import list_pages
from firstdone.scheduler.settings import Settings
from firstdone.workload.node import Node, read_node

# Mostly room for a difference between this machine's clock and the leader's.
LEASE_LAPSE_S = 120

T = TypeVar("T")
Listed = TypeVar("Listed", NodeObject, PodObject, OwnPod, Controller, Named)


class Evidence:
    """Whatever cannot be read raises `CannotCheckError`."""

    def __init__(self, source: Api | Path, *, now: float, scheduler_name: str | None = None) -> None:
        self.now, self._scheduler_name = now, scheduler_name
        self._api = source if isinstance(source, Api) else None
        self._documents: list[Document] = read_documents(source) if isinstance(source, Path) else []
        if not self._api and not self._documents:
            raise BadValueError(f"{source} holds no objects, so there is nothing to check")
        self.version = self.silence = None
        if self._api:
            # Asked first, so that a server that does not answer is waited for only once.
            try:
                answer = self._api.call("GET", "/version")
                self.version = msgspec.json.decode(answer, type=Version).git_version
            except ApiError as error:
                self.silence = str(error)
            except msgspec.DecodeError:
                self.silence = f"{self._api.host} does not answer as a Kubernetes API server"

    @property
    def live(self) -> bool:
        return self._api is not None

    @property
    def home(self) -> str:
        if not self.live:
            return keys.NAMESPACE
        with self._asking() as api:
            return api.home

    @cached_property
    def namespaces(self) -> dict[str, dict[str, str]]:
        """The labels of each."""
        found = self.listed(Kind("namespaces", "/api/v1/namespaces", Named))
        return {each.metadata.name: each.metadata.labels or {} for each in found}

    @cached_property
    def nodes(self) -> list[Node]:
        """With the GPUs of their ResourceSlices."""
        nodes = [read_node(node) for node in self.all("Node", NODES)]
        with suppress(CannotCheckError):
            cache = build_cache(self._related, self._policy, self.now)
            nodes = [
                replace(node, devices=tuple(cache.devices.gpus_on(node.name).values())) for node in nodes
            ]
        return nodes

    @cached_property
    def _related(self) -> Objects:
        objects = objects_in(each for each in self._documents if each["kind"] not in ("Node", "Pod"))
        if self.live:
            with self._asking() as api:
                read_related(api, objects)
        return objects

    @cached_property
    def _policy(self) -> Settings:
        """As far as the installed extender's flags bear on the checks."""
        installed = None
        with suppress(CannotCheckError):
            installed = self.scheduler and self.scheduler[1]

        def names(flag: str) -> frozenset[str]:
            values = installed.flags("extender", flag) if installed else []
            return frozenset(" ".join(values).replace(",", " ").split())

        return Settings(
            scheduler=self.scheduler_name,
            gpu_names=names("--gpu-resource"),
            other_names=names("--not-gpu-resource"),
        )

    @cached_property
    def pods(self) -> list[PodObject]:
        return self.all("Pod", PODS)

    @cached_property
    def scheduler(self) -> tuple[str, Controller] | None:
        """What runs the extender, and its kind: a DaemonSet if it serves the cluster's own scheduler."""
        for kind in ("deployment", "daemonset"):
            if found := self.get(f"/apis/apps/v1/namespaces/{self.home}/{kind}s/firstdone", Controller):
                return kind, found
        return None

    @cached_property
    def probe(self) -> Controller | None:
        path = f"/apis/apps/v1/namespaces/{keys.PROBE_NAMESPACE}/daemonsets/firstdone-probe"
        return self.get(path, Controller)

    @cached_property
    def scheduler_name(self) -> str:
        installed = None
        with suppress(CannotCheckError):
            installed = self.scheduler and self.scheduler[1].flag("extender", "--scheduler-name")
        return self._scheduler_name or installed or keys.SCHEDULER_NAME

    def raise_if_forbidden(self) -> None:
        """Hardly anything can be checked without nodes and pods."""
        if self._api and not self.silence:
            for kind in (NODES, PODS):
                self._api.call("GET", kind.path, query={"limit": 1})

    def installed_scheduler(self) -> tuple[str, Controller]:
        if self.scheduler is None:
            raise CannotCheckError("the scheduler is not installed")
        return self.scheduler

    def all(self, name: str, kind: Kind[Listed]) -> list[Listed]:
        """Every object of a kind. `name` is what a file calls it."""
        if not self.live:
            return [convert(each, kind.schema) for each in self._documents if each["kind"] == name]
        return self.listed(kind)

    def listed(self, kind: Kind[Listed]) -> list[Listed]:
        with self._asking() as api:
            return [found for page, _ in list_pages(api, kind) for found in page]

    def get(self, path: str, schema: type[T]) -> T | None:
        with self._asking() as api:
            try:
                return msgspec.json.decode(api.call("GET", path), type=schema)
            except ApiError as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise
        return None

    @cached_property
    def cache(self) -> Cache:
        """As the extender would have it."""
        objects = dataclasses.replace(self._related, nodes=self.all("Node", NODES), pods=list(self.pods))
        with suppress(CannotCheckError):
            objects.speeds = self.speeds()
        return build_cache(objects, self._policy, self.now)

    def speeds(self) -> config_map.Stored:
        if not self.live:
            return config_map.SPEEDS.among(self._documents)
        with self._asking() as api:
            return config_map.SPEEDS.fetch(api)

    def history(self) -> config_map.Stored:
        if not self.live:
            return self._related.history
        with self._asking() as api:
            return config_map.HISTORY.fetch(api)

    def lease_is_held(self, namespace: str, name: str) -> bool:
        with self._asking() as api:
            return presence.is_held(presence.read_lease(api, namespace, name), self.now, LEASE_LAPSE_S)

    def trial_scheduler(self, namespace: str) -> str:
        with self._asking() as api:
            return presence.trial_scheduler(api, namespace)

    def allows(self, review: dict[str, Any]) -> bool:
        """The answer to a SubjectAccessReview, which stores nothing."""
        with self._asking() as api:
            path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
            return bool(
                msgspec.json.decode(api.call("POST", path, body={"spec": review}))["status"]["allowed"]
            )

    @contextmanager
    def _asking(self) -> Iterator[Api]:
        if self._api is None:
            raise CannotCheckError("it needs a cluster")
        if self.silence:
            raise CannotCheckError("the API server cannot be asked")
        try:
            yield self._api
        except ApiError as error:
            raise CannotCheckError(str(error)) from None
