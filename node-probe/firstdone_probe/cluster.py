"""The daemon's view of its own node and that node's pods, and its one kind of write."""

import threading
import time
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from firstdone.kube.client import Api
from firstdone.kube.objects import NodeObject, PodObject
from firstdone.kube.watch import SPARING, T, Watch
from firstdone.workload.dra.claims import DeviceClaim, claim_uses, read_device_claim
from firstdone.workload.dra.schema import ResourceClaimObject
from firstdone.workload.resources import is_gpu_resource, pod_requests

V = TypeVar("V")

# Kubernetes serves the first from 1.34.
_DRA_VERSIONS = ("v1", "v1beta1")


class _Selection(Generic[T, V]):
    """The objects that a field selector picks, each reduced by `keep` to a few entries."""

    def __init__(
        self,
        api: Api,
        name: str,
        selector: str,
        *,
        schema: type[T],
        keep: Callable[[T], dict[str, V]],
        notify: Callable[[], None],
    ) -> None:
        self.name, self.path, self.schema = name, f"/api/v1/{name}", schema
        self._keep, self._notify = keep, notify
        # By uid. Replaced and never changed, since other threads read it.
        self._kept: dict[str, dict[str, V]] = {}
        self._watch = Watch(
            api, self, self, clock=time.monotonic, selector=selector, pace=SPARING, caught_up=notify
        )
        self.stop = threading.Event()
        threading.Thread(target=self._watch.run, args=(self.stop,), daemon=True).start()

    @property
    def items(self) -> list[dict[str, V]] | None:
        """None while out of touch."""
        return list(self._kept.values()) if self._watch.fresh else None

    def changed(self, objects: list[T]) -> None:
        self._set(self._kept | {each.metadata.uid: self._keep(each) for each in objects})

    def deleted(self, objects: list[T]) -> None:
        gone = {each.metadata.uid for each in objects}
        self._set({uid: kept for uid, kept in self._kept.items() if uid not in gone})

    def listing(self) -> None:
        self._kept = {}

    def listed(self) -> None:
        pass

    def _set(self, kept: dict[str, dict[str, V]]) -> None:
        if kept != self._kept:
            self._kept = kept
            self._notify()


def _our_annotations(node: NodeObject) -> dict[str, str]:
    return {key: value for key, value in (node.metadata.annotations or {}).items() if "firstdone.dev/" in key}


class OwnNode:
    """The Node that this probe runs on, and its pods that hold GPUs, kept current by two threads."""

    def __init__(self, api: Api, name: str, *, changed: Callable[[], None]) -> None:
        self._api, self._name = api, name
        self._node = _Selection(
            api, "nodes", f"metadata.name={name}", schema=NodeObject, keep=_our_annotations, notify=changed
        )
        self._pods = _Selection(
            api, "pods", f"spec.nodeName={name}", schema=PodObject, keep=self._gpus_held, notify=changed
        )

    def close(self) -> None:
        self._node.stop.set()
        self._pods.stop.set()

    @property
    def connected(self) -> bool:
        return self._node.items is not None and self._pods.items is not None

    @property
    def annotations(self) -> Mapping[str, str] | None:
        """None while the node cannot be read, or does not exist."""
        return next(iter(self._node.items or ()), None)

    @property
    def gpu_holders(self) -> Mapping[str, int] | None:
        """The GPUs allotted to pods. None while the pods cannot be read."""
        pods = self._pods.items
        return None if pods is None else {key: gpus for pod in pods for key, gpus in pod.items() if gpus}

    def annotate(self, annotations: Mapping[str, str]) -> None:
        body = {"metadata": {"annotations": dict(annotations)}}
        self._api.call(
            "PATCH", f"/api/v1/nodes/{self._name}", query={"fieldManager": "firstdone-probe"}, body=body
        )

    def _gpus_held(self, pod: PodObject) -> dict[str, int]:
        """A claim's go under their own names, since pods can share them. The rest go under the pod's uid."""
        if pod.status.phase in ("Succeeded", "Failed"):
            return {}
        uid, names = pod.metadata.uid, [use.claim for use in claim_uses(pod)]
        held = {uid: int(sum(gpus for name, gpus in pod_requests(pod.spec).items() if is_gpu_resource(name)))}
        if in_place_of_requests := pod.status.extended_resource_claim_status:
            held[uid], names = 0, [*names, in_place_of_requests.resource_claim_name]
        for name in names:
            if not (claim := self._claim(pod.metadata.namespace, name)):
                held[uid] += 1
            elif claim.devices is None:
                held[uid] += sum(need.devices for need in claim.needs)
            else:
                held |= {"/".join(device): 1 for device in claim.devices if device[0].startswith("gpu.")}
        return held

    def _claim(self, namespace: str, name: str | None) -> DeviceClaim | None:
        """Any failure but absence fails the watch of pods, so that no GPU is measured on a guess."""
        for version in _DRA_VERSIONS if name else ():
            path = f"/apis/resource.k8s.io/{version}/namespaces/{namespace}/resourceclaims/{name}"
            if claim := self._api.read(path, ResourceClaimObject):
                return read_device_claim(claim)
        return None
