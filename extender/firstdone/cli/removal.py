"""What the chart runs before `helm uninstall`: it fails while a pod waits for firstdone."""

import json
import sys

from firstdone.kube import keys
from firstdone.kube.client import Api

_DRAIN = f"""
To drain them, stop the routing of new pods:
  kubectl delete mutatingwebhookconfiguration {keys.WEBHOOKS}
Then take `schedulerName: firstdone` out of your manifests, let these pods start or delete them, and retry.
To remove firstdone anyway, add --no-hooks. To keep it, `helm rollback` to its last revision."""
_UNBOUND = f"spec.schedulerName={keys.SCHEDULER_NAME},spec.nodeName=,status.phase=Pending"

if __name__ == "__main__":
    pods = json.loads(Api(None).call("GET", "/api/v1/pods", query={"fieldSelector": _UNBOUND}))["items"]
    if names := "".join("\n  {namespace}/{name}".format(**pod["metadata"]) for pod in pods):
        sys.exit(f"These pods wait for firstdone, and would never run without it:{names}{_DRAIN}")
