"""kubectl's verbs on plain dicts, for the demo, the tests and the benchmarks."""

from typing import Any
from urllib.parse import urlencode

import msgspec

from firstdone.demo.patience import PATIENCE_S
from firstdone.kube.client import Api

Object = dict[str, Any]

# Each kind's collection. Those with a `{}` are in a namespace.
_COLLECTIONS = {
    "ConfigMap": "/api/v1/{}configmaps",
    "CronJob": "/apis/batch/v1/{}cronjobs",
    "DaemonSet": "/apis/apps/v1/{}daemonsets",
    "Deployment": "/apis/apps/v1/{}deployments",
    "DeviceClass": "/apis/resource.k8s.io/v1/deviceclasses",
    "Event": "/api/v1/{}events",
    "Job": "/apis/batch/v1/{}jobs",
    "Lease": "/apis/coordination.k8s.io/v1/{}leases",
    "Namespace": "/api/v1/namespaces",
    "Node": "/api/v1/nodes",
    "PersistentVolume": "/api/v1/persistentvolumes",
    "PersistentVolumeClaim": "/api/v1/{}persistentvolumeclaims",
    "Pod": "/api/v1/{}pods",
    "PriorityClass": "/apis/scheduling.k8s.io/v1/priorityclasses",
    "ResourceClaim": "/apis/resource.k8s.io/v1/{}resourceclaims",
    "ResourceClaimTemplate": "/apis/resource.k8s.io/v1/{}resourceclaimtemplates",
    "ResourceSlice": "/apis/resource.k8s.io/v1/resourceslices",
    "ServiceAccount": "/api/v1/{}serviceaccounts",
    "StorageClass": "/apis/storage.k8s.io/v1/storageclasses",
}


class DictApi(Api):
    """The client, with objects named by their kind in place of their path."""

    def create(self, body: Object) -> Object:
        return self.request(
            "POST", path(body["kind"], "", body["metadata"].get("namespace", "default")), body
        )

    def get(self, kind: str, name: str, *, namespace: str = "default") -> Object:
        return self.request("GET", path(kind, name, namespace))

    def find(self, kind: str, name: str, *, namespace: str = "default") -> Object | None:
        found = self.list(kind, namespace=namespace, fields=f"metadata.name={name}")
        return found[0] if found else None

    def patch(
        self, kind: str, name: str, body: Object, *, namespace: str = "default", status: bool = False
    ) -> Object:
        """Merge `body` into the object, or into its status subresource. None deletes a key."""
        return self.request("PATCH", path(kind, name, namespace) + ("/status" if status else ""), body)

    def delete(self, kind: str, name: str = "", *, namespace: str = "default") -> None:
        """Delete at once, since no kubelet is there to confirm. With no name, delete all of the kind."""
        self.request(
            "DELETE",
            path(kind, name, namespace),
            {"gracePeriodSeconds": 0, "propagationPolicy": "Background"},
        )

    def list(self, kind: str, *, namespace: str = "", fields: str = "", labels: str = "") -> list[Object]:
        """With no namespace, list in all of them."""
        query = urlencode({"fieldSelector": fields, "labelSelector": labels})
        items: list[Object] = self.request("GET", f"{path(kind, '', namespace)}?{query}")["items"]
        return items

    def request(self, method: str, target: str, body: Object | None = None) -> Object:
        return msgspec.json.decode(self.call(method, target, body=body, timeout=PATIENCE_S), type=Object)


def path(kind: str, name: str, namespace: str) -> str:
    collection = _COLLECTIONS[kind].format(f"namespaces/{namespace}/" if namespace else "")
    return f"{collection}/{name}" if name else collection
