"""Whether firstdone's scheduler is there, which replica leads, whether pods reach it, and which wait."""

import logging
import threading

import msgspec

from firstdone.cluster.config_map import SETTINGS
from firstdone.kube import keys
from firstdone.kube.client import Api, ApiError
from firstdone.kube.objects import PodObject
from firstdone.kube.related import LeaseObject

log = logging.getLogger(__name__)

# A leader renews every 2 s, and a standby takes over after this long.
LEASE_S = 15.0
_LEASE_PATH = "/apis/coordination.k8s.io/v1/namespaces/{}/leases/{}"
POLL_S = 1.0
# kube-scheduler gives up its own lease after ten seconds without the API server.
TIMEOUT_S = 5.0


def read_lease(api: Api, namespace: str, name: str) -> LeaseObject | None:
    return api.read(_LEASE_PATH.format(namespace, name), LeaseObject)


def is_held(lease: LeaseObject | None, now: float, lapse_s: float = LEASE_S) -> bool:
    """A scheduler that shuts down takes its name off the Lease. One that dies stops renewing it."""
    if lease is None or not lease.spec.holder_identity or lease.spec.renew_time is None:
        return False
    return now - lease.spec.renew_time.timestamp() <= lapse_s


def scheduler_is_running(api: Api, scheduler: str, now: float) -> bool | None:
    """None if it cannot be told: the user lacks the right, or the scheduler is not firstdone's own."""
    if scheduler != keys.SCHEDULER_NAME:
        return None
    try:
        if lease := read_lease(api, api.home, scheduler):
            # With room for a handover, and for this machine's clock.
            return is_held(lease, now, 2 * LEASE_S)
        # One that elects no leader has no Lease, and only its extender shows.
        return None if SETTINGS.content(SETTINGS.fetch(api)) else False
    except ApiError:
        return None


def trial_scheduler(api: Api, namespace: str) -> str:
    """The scheduler that a new, annotated GPU pod would get there. It is a dry run, so nothing is stored."""
    # Pod Security's strictest level admits it.
    container = {
        "name": "trial",
        "image": "trial",
        "resources": {"limits": {keys.GPU_RESOURCE: 1}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    metadata = {"generateName": "firstdone-trial-", "annotations": {keys.PREFIX + "max-wait": "0s"}}
    pod = {"metadata": metadata, "spec": {"containers": [container]}}
    answer = api.call("POST", f"/api/v1/namespaces/{namespace}/pods", query={"dryRun": "All"}, body=pod)
    return msgspec.json.decode(answer, type=PodObject).spec.scheduler_name


class Leadership:
    """`leading` is true while the kube-scheduler on `host` holds its Lease. The extender holds none."""

    def __init__(self, api: Api, *, namespace: str, name: str, host: str) -> None:
        self._api, self._host = api, host
        self._path = _LEASE_PATH.format(namespace, name)
        self.leading = False
        self.lease: LeaseObject | None = None

    def run(self, stop: threading.Event) -> None:
        trouble = None
        while not stop.is_set():
            try:
                answer = self._api.call("GET", self._path, timeout=TIMEOUT_S)
                self.lease = msgspec.json.decode(answer, type=LeaseObject)
                leading, trouble = (self.lease.spec.holder_identity or "").startswith(f"{self._host}_"), None
            except ApiError as error:
                if error.status not in (404, trouble):
                    log.warning("cannot read the scheduler's Lease: %s", error)
                leading, trouble = False, error.status
            if leading != self.leading:
                log.info("this replica %s", "leads" if leading else "no longer leads")
            self.leading = leading
            stop.wait(POLL_S)
