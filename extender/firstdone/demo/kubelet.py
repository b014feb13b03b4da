"""Says of the demo's pods what their kubelets would, since its nodes have none."""

import math
import time
from datetime import datetime

from firstdone.demo.dict_api import DictApi, Object
from firstdone.demo.scenario import THIS_MACHINE
from firstdone.kube.keys import NAMESPACE
from firstdone.kube.moments import timestamp


def register_scheduler(api: DictApi, version: str) -> None:
    """The pod that the demo's extender and kube-scheduler stand for, with the version that really runs."""
    template = api.get("Deployment", "firstdone", namespace=NAMESPACE)["spec"]["template"]
    for container in template["spec"]["containers"]:
        if container["name"] == "kube-scheduler":
            container["image"] = f"{container['image'].rpartition(':')[0]}:{version}"
    api.patch("Deployment", "firstdone", {"spec": {"template": template}}, namespace=NAMESPACE)
    metadata = template["metadata"] | {"name": "firstdone", "namespace": NAMESPACE}
    api.create({"kind": "Pod", "metadata": metadata, "spec": template["spec"] | {"nodeName": THIS_MACHINE}})
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    api.patch("Pod", "firstdone", {"status": status}, namespace=NAMESPACE, status=True)


def start(api: DictApi, name: str) -> int:
    """Start a bound pod as of its binding, and return that time."""
    conditions = api.get("Pod", name)["status"]["conditions"]
    bound = next(each["lastTransitionTime"] for each in conditions if each["type"] == "PodScheduled")
    _set_state(api, name, "Running", {"running": {"startedAt": bound}})
    return int(datetime.fromisoformat(bound).timestamp())


def finish(api: DictApi, name: str, *, started: int | None = None, seconds: float = 0) -> int:
    """End the pod once it has run that long, and return when. One that was never started takes no time."""
    time.sleep(max(0, (started or 0) + round(seconds) - time.time()))
    ended = math.floor(time.time())
    run = {"startedAt": timestamp(started or ended), "finishedAt": timestamp(ended), "exitCode": 0}
    _set_state(api, name, "Succeeded", {"terminated": run})
    return ended


def _set_state(api: DictApi, name: str, phase: str, state: Object) -> None:
    status = {"phase": phase, "containerStatuses": [{"name": "main", "state": state}]}
    api.patch("Pod", name, {"status": status}, status=True)
