"""What the checks look at: a cluster or a file, read once and only as far as the user's rights go."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import msgspec
from msgspec.structs import replace

from firstdone.cache.cache import Cache
from firstdone.cluster import config_map
from firstdone.cluster.contents import build_cache, objects_in, read_related
from firstdone.cluster.files import Document, convert, read_documents
from firstdone.cluster.kinds import NODES, PODS, Kind
from firstdone.doctor.findings import CannotCheckError
from firstdone.formats.versions import UnreadableError
from firstdone.kube import keys
from firstdone.kube.client import Api, ApiError
from firstdone.kube.objects import Container, Meta, Named, ObjectPart, PodObject
from firstdone.kube.quantities import BadValueError
from firstdone.kube.watch import HasMeta, list_pages
from firstdone.scheduler.settings import Settings
from firstdone.workload.node import Node, read_node

P = ParamSpec("P")
T = TypeVar("T")
Listed = TypeVar("Listed", bound=HasMeta)
# Where only a few fields are read, of objects that the API server has validated.
Object = dict[str, Any]


class TemplateSpec(ObjectPart, frozen=True):
    """A pod template's `spec`."""

    service_account_name: str = "default"
    containers: tuple[Container, ...] = ()
    volumes: tuple[Object, ...] = ()


class Template(ObjectPart, frozen=True):
    """A controller's `spec.template`, from which its pods are made."""

    metadata: Meta = Meta()
    spec: TemplateSpec = TemplateSpec()


class ControllerSpec(ObjectPart, frozen=True):
    """A controller's `spec`. Only a CronJob's has `jobTemplate`."""

    template: Template = Template()
    job_template: "Controller | None" = None


class ControllerStatus(ObjectPart, frozen=True):
    """A Job's or a DaemonSet's `status`."""

    completion_time: datetime | None = None
    desired_number_scheduled: int = 0
    # 0 until its controller has looked at it.
    observed_generation: int = 0


class Controller(ObjectPart, frozen=True):
    """A Job, a Deployment or the like."""

    kind: str = ""
    metadata: Meta = Meta()
    spec: ControllerSpec = ControllerSpec()
    status: ControllerStatus = ControllerStatus()

    def container(self, name: str) -> Container | None:
        return next((each for each in self.spec.template.spec.containers if each.name == name), None)

    def flag(self, container: str, name: str) -> str | None:
        return next(reversed(self.flags(container, name)), None)

    def flags(self, container: str, name: str) -> list[str]:
        """The values that a container is given as `--name=value` or `--name value`."""
        found = self.container(container)
        words = (
            [part for word in (*found.command, *found.args) for part in word.split("=", 1)] if found else []
        )
        return [value for word, value in pairwise(words) if word == name]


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
                self.version = str(msgspec.json.decode(answer, type=Object)["gitVersion"])
            except ApiError as error:
                self.silence = str(error)
            except (msgspec.DecodeError, KeyError):
                self.silence = f"{self._api.host} does not answer as a Kubernetes API server"

    @property
    def home(self) -> str:
        return self.ask(lambda api: api.home) if self._api else keys.NAMESPACE

    @cached_property
    def namespaces(self) -> dict[str, dict[str, str]]:
        """The labels of each."""
        found = self.all("Namespace", Kind("namespaces", "/api/v1/namespaces", Named))
        return {each.metadata.name: each.metadata.labels or {} for each in found}

    @cached_property
    def nodes(self) -> list[Node]:
        """With the GPUs of their ResourceSlices."""
        nodes = [read_node(node) for node in self.all("Node", NODES)]
        with suppress(CannotCheckError):
            gpus_on = self.cache.devices.gpus_on
            nodes = [replace(node, devices=tuple(gpus_on(node.name).values())) for node in nodes]
        return nodes

    def flags(self, name: str) -> list[str]:
        """What the installed extender is given, if that can be read."""
        with suppress(CannotCheckError):
            return self.installed_scheduler().flags("extender", name)
        return []

    @cached_property
    def pods(self) -> list[PodObject]:
        return self.all("Pod", PODS)

    @cached_property
    def scheduler(self) -> Controller | None:
        """What runs the extender: a DaemonSet if it serves the cluster's own scheduler."""
        for kind in ("deployment", "daemonset"):
            if found := self.get(f"/apis/apps/v1/namespaces/{self.home}/{kind}s/firstdone", Controller):
                return found
        return None

    @cached_property
    def probe(self) -> Controller | None:
        path = f"/apis/apps/v1/namespaces/{keys.PROBE_NAMESPACE}/daemonsets/firstdone-probe"
        return self.get(path, Controller)

    @cached_property
    def scheduler_name(self) -> str:
        return self._scheduler_name or [keys.SCHEDULER_NAME, *self.flags("--scheduler-name")][-1]

    def raise_if_forbidden(self) -> None:
        """Hardly anything can be checked without nodes and pods."""
        if self._api and not self.silence:
            for kind in (NODES, PODS):
                self._api.call("GET", kind.path, query={"limit": 1})

    def installed_scheduler(self) -> Controller:
        if self.scheduler is None:
            raise CannotCheckError("the scheduler is not installed")
        return self.scheduler

    def all(self, name: str, kind: Kind[Listed]) -> list[Listed]:
        """Every object of a kind. `name` is what a file calls it."""
        if not self._api:
            return [convert(each, kind.schema) for each in self._documents if each["kind"] == name]
        return self.ask(lambda api: [found for page, _ in list_pages(api, kind) for found in page])

    def get(self, path: str, schema: type[T]) -> T | None:
        return self.ask(Api.read, path, schema)

    @cached_property
    def cache(self) -> Cache:
        """As the extender would have it."""
        objects = objects_in(each for each in self._documents if each["kind"] not in ("Node", "Pod"))
        if self._api:
            self.ask(read_related, objects)
        objects.nodes, objects.pods = self.all("Node", NODES), list(self.pods)
        objects.speeds = config_map.Stored({})
        # Speeds that cannot be read are another check's.
        with suppress(CannotCheckError, UnreadableError):
            (speeds := self.stored(config_map.SPEEDS)).table()
            objects.speeds = speeds
        gpus, others = (
            frozenset(" ".join(self.flags(flag)).replace(",", " ").split())
            for flag in ("--gpu-resource", "--not-gpu-resource")
        )
        settings = Settings(scheduler=self.scheduler_name, gpu_names=gpus, other_names=others)
        return build_cache(objects, settings, self.now)

    def stored(self, store: config_map.Store) -> config_map.Stored:
        return self.ask(store.fetch) if self._api else store.among(self._documents)

    def ask(self, question: Callable[Concatenate[Api, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        if self._api is None:
            raise CannotCheckError("it needs a cluster")
        if self.silence:
            raise CannotCheckError("the API server cannot be asked")
        try:
            return question(self._api, *args, **kwargs)
        except ApiError as error:
            raise CannotCheckError(str(error)) from None
