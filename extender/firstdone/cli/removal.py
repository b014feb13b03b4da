"""What the chart runs before `helm uninstall`: it fails while a pod waits for firstdone."""

import sys

from firstdone.cluster.presence import waiting_for_firstdone
from firstdone.kube import keys
from firstdone.kube.client import Api

_DRAIN = f"""
To drain them, stop the routing of new pods:
  kubectl delete mutatingwebhookconfiguration {keys.WEBHOOKS}
Then take `schedulerName: firstdone` out of your manifests, let these pods start or delete them, and retry.
To remove firstdone anyway, add --no-hooks. To keep it, `helm rollback` to its last revision."""

if __name__ == "__main__" and (pods := waiting_for_firstdone(Api(None))):
    sys.exit("\n  ".join(["These pods wait for firstdone, and would never run without it:", *pods]) + _DRAIN)
