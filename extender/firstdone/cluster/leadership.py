"""Whether the kube-scheduler in this pod is the leader. The extender holds no Lease of its own."""

import logging
import threading

import msgspec

from firstdone.kube.client import Api, ApiError
from firstdone.kube.related import LeaseObject

log = logging.getLogger(__name__)

POLL_S = 1.0
# kube-scheduler gives up its own lease after ten seconds without the API server.
TIMEOUT_S = 5.0


class Leadership:
    """Polls kube-scheduler's Lease. `leading` is true while the scheduler on `host` holds it."""

    def __init__(self, api: Api, *, namespace: str, name: str, host: str) -> None:
        self._api, self._host = api, host
        self._path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}"
        self.leading = False

    def run(self, stop: threading.Event) -> None:
        trouble = None
        while not stop.is_set():
            try:
                holder = msgspec.json.decode(
                    self._api.call("GET", self._path, timeout=TIMEOUT_S), type=LeaseObject
                ).spec
                leading, trouble = (holder.holder_identity or "").startswith(f"{self._host}_"), None
            except ApiError as error:
                if error.status not in (404, trouble):
                    log.warning("cannot read the scheduler's Lease: %s", error)
                leading, trouble = False, error.status
            if leading != self.leading:
                log.info("this replica %s", "leads" if leading else "no longer leads")
            self.leading = leading
            stop.wait(POLL_S)
