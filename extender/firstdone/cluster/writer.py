"""Writes to the API server, made by a thread of their own so that no request waits for one."""

import logging
import threading
import time
from bisect import insort
from collections import Counter, deque
from collections.abc import Callable
from hashlib import blake2s
from operator import itemgetter
from typing import Any, NamedTuple

from firstdone.kube.client import Api, ApiError
from firstdone.kube.keys import SCHEDULER_NAME
from firstdone.kube.moments import timestamp
from firstdone.workload.pod import Pod

log = logging.getLogger(__name__)

# Two for each pod of a burst of 5,000, in about 15 MB. Past that the oldest are dropped.
MOST_QUEUED = 10_000
# Together they outlast a restart of the API server.
RETRY_S = (0.1, 0.3, 1.0, 2.0, 4.0, 8.0, 8.0)
# Spares an API server that is struggling, and bounds the writes that wait for a retry at a few hundred.
AFTER_FAILURE_S = 0.1
POLL_S = 0.02
TIMEOUT_S = 5.0
# A write gives way to a burst of scheduling for at most this long.
LONGEST_DEFERRAL_S = 15.0
# The API server's limit.
LONGEST_MESSAGE = 1024
_WARN_EVERY_S = 60.0


class Write(NamedTuple):
    """One request that can wait its turn, and can safely be sent twice."""

    # For the metric: `estimate`, `event`, `forecast` or `wake`.
    kind: str
    method: str
    path: str
    body: dict[str, Any]


class _Retry(NamedTuple):
    """A write that failed, and when to send it again."""

    due: float
    tries: int
    write: Write


def annotate(kind: str, pod: Pod, key: str, value: str) -> Write:
    # The uid makes the patch fail on a later pod of the same name.
    body = {"metadata": {"uid": pod.uid, "annotations": {key: value}}}
    return Write(kind, "PATCH", f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}", body)


def pod_event(pod: Pod, *, reason: str, message: str, warning: bool = False, now: float) -> Write:
    return _event(_subject(pod), reason, message, warning, now)


def standing_event(
    pod: Pod,
    *,
    reason: str,
    message: str,
    now: float,
    warning: bool = False,
    since: float | None = None,
    count: int = 1,
    annotations: dict[str, str] | None = None,
) -> Write:
    """The pod's one Event with this reason. A PUT replaces it, or makes it if it is new or has expired."""
    _, _, path, body = _event(_subject(pod), reason, message, warning, now)
    name = _event_name(_subject(pod), reason)
    body["metadata"] = {"name": name, "annotations": annotations or {}}
    body |= {"firstTimestamp": timestamp(since or now), "count": count}
    return Write("forecast", "PUT", f"{path}/{name}", body)


def node_warning(node: str, *, reason: str, message: str, now: float) -> Write:
    # `kubectl describe node` looks for Events whose uid is the node's name.
    return _event({"kind": "Node", "name": node, "uid": node}, reason, message, True, now)


def _subject(pod: Pod) -> dict[str, str]:
    return {"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}


def _event_name(subject: dict[str, str], content: str) -> str:
    digest = blake2s(f"{subject['uid']} {content}".encode(), digest_size=8).hexdigest()
    return f"{subject['name'][:200].rstrip('.-')}.{digest}"


def _event(subject: dict[str, str], reason: str, message: str, warning: bool, now: float) -> Write:
    moment = timestamp(now)
    body = {
        # Named by its content, so that a retry or a restart does not say the same thing twice.
        "metadata": {"name": _event_name(subject, f"{reason} {message}")},
        "involvedObject": {"apiVersion": "v1", **subject},
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message.encode()[:LONGEST_MESSAGE].decode(errors="ignore"),
        "source": {"component": SCHEDULER_NAME},
        "firstTimestamp": moment,
        "lastTimestamp": moment,
        "count": 1,
    }
    return Write("event", "POST", f"/api/v1/namespaces/{subject.get('namespace', 'default')}/events", body)


class Writer:
    """A bounded queue. While `defer` is true, writes wait, to leave the API server to the scheduler."""

    def __init__(self, api: Api, *, defer: Callable[[], bool] = lambda: False) -> None:
        self._api, self._defer = api, defer
        # By kind and result.
        self.results: Counter[tuple[str, str]] = Counter()
        self._queue: deque[tuple[float, Write]] = deque(maxlen=MOST_QUEUED)
        self._retries: list[_Retry] = []
        self._arrived = threading.Event()
        self._warned = -_WARN_EVERY_S

    def __len__(self) -> int:
        return len(self._queue) + len(self._retries)

    def submit(self, write: Write) -> None:
        if len(self._queue) == MOST_QUEUED:
            self.results[write.kind, "dropped"] += 1
        self._queue.append((time.monotonic(), write))
        self._arrived.set()

    def run(self, stop: threading.Event) -> None:
        """Once `stop` is set, tries what is queued once each, and returns."""
        while len(self) or not stop.is_set():
            now, stopping = time.monotonic(), stop.is_set()
            if self._retries and (stopping or self._retries[0].due <= now):
                _, tries, write = self._retries.pop(0)
                self._try(write, tries, stop)
            elif self._queue and (
                stopping or not self._defer() or now - self._queue[0][0] >= LONGEST_DEFERRAL_S
            ):
                self._try(self._queue.popleft()[1], 0, stop)
            elif len(self):
                stop.wait(POLL_S)
            else:
                self._arrived.wait(0.2)
                self._arrived.clear()

    def _try(self, write: Write, tries: int, stop: threading.Event) -> None:
        """A write that fails waits apart, so that it holds up no other."""
        result = self._send(write)
        if result == "retried" and (tries == len(RETRY_S) or stop.is_set()):
            result = "failed"
        self.results[write.kind, result] += 1
        if result == "retried":
            insort(
                self._retries, _Retry(time.monotonic() + RETRY_S[tries], tries + 1, write), key=itemgetter(0)
            )
            stop.wait(AFTER_FAILURE_S)

    def _send(self, write: Write) -> str:
        try:
            self._api.call(write.method, write.path, body=write.body, timeout=TIMEOUT_S)
        except ApiError as error:
            if error.status == 404 or "metadata.uid" in str(error) or "UID in" in str(error):
                return "gone"
            if error.status != 409 or "already exists" not in str(error):
                self._warn(write, error)
                return "retried" if error.status in (0, 409, 429) or error.status >= 500 else "failed"
        return "ok"

    def _warn(self, write: Write, error: ApiError) -> None:
        if time.monotonic() - self._warned >= _WARN_EVERY_S:
            self._warned = time.monotonic()
            log.warning("cannot write to %s (scheduling goes on): %s", write.path, error)
