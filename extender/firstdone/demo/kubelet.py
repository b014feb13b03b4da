"""Says of the demo's pods what their kubelets would, since its nodes have none."""

import time

from firstdone.demo.dict_api import DictApi, Object
from firstdone.kube.keys import NAMESPACE
from firstdone.kube.moments import timestamp


def register_scheduler(api: DictApi, node: str) -> None:
    """The pod that the demo's extender and kube-scheduler stand for, with the version that really runs."""
    version = api.request("GET", "/version")["gitVersion"]
    template = api.get("Deployment", "firstdone", namespace=NAMESPACE)["spec"]["template"]
    for container in template["spec"]["containers"]:
        if container["name"] == "kube-scheduler":
            container["image"] = f"{container['image'].rpartition(':')[0]}:{version}"
    api.patch("Deployment", "firstdone", {"spec": {"template": template}}, namespace=NAMESPACE)
    metadata = template["metadata"] | {"name": "firstdone", "namespace": NAMESPACE}
    api.create({"kind": "Pod", "metadata": metadata, "spec": template["spec"] | {"nodeName": node}})
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    api.patch("Pod", "firstdone", {"status": status}, namespace=NAMESPACE, status=True)


def start(api: DictApi, pod: Object, started: float) -> None:
    _set_state(api, pod, "Running", started, {"running": {"startedAt": timestamp(started)}})


def finish(api: DictApi, pod: Object, started: float, exit_code: int = 0) -> None:
    run = {"startedAt": timestamp(started), "finishedAt": timestamp(time.time()), "exitCode": exit_code}
    _set_state(api, pod, "Failed" if exit_code else "Succeeded", started, {"terminated": run})


def _set_state(api: DictApi, pod: Object, phase: str, started: float, state: Object) -> None:
    containers = [{"name": "main", "state": state}]
    status = {"phase": phase, "startTime": timestamp(started), "containerStatuses": containers}
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    api.patch("Pod", name, {"status": status}, namespace=namespace, status=True)
