"""The one client of the API server, which the extender, the commands and the probe share.

It calls through the `kubernetes` package, as bytes: the package's models are fifteen times slower, and would
cost a quarter of the probe's memory.
"""

import os
import re
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from firstdone.kube import keys
from firstdone.kube.quantities import BadValueError
from firstdone.kube.yaml_limits import check_yaml

CONNECT_TIMEOUT_S = 3.0
# A page of a list from a loaded API server can take this long.
READ_TIMEOUT_S = 30.0
MERGE_PATCH = "application/merge-patch+json"
HOME_VARIABLE = "FIRSTDONE_NAMESPACE"

T = TypeVar("T")

_DENIAL = re.compile(
    r'User "(?P<user>.*)" cannot (?P<verb>\S+) resource "(?P<resource>\S+)" in API group "(?P<group>\S*)" '
    r'(?:in the namespace "(?P<namespace>\S+)"|at the cluster scope)'
)


class ApiError(Exception):
    """`status` is the HTTP status, or 0 if there was no answer."""

    def __init__(self, status: int, message: str) -> None:
        if denial := _DENIAL.search(message):
            resource = ".".join(filter(None, denial.group("resource", "group")))
            where = f"in the namespace {denial['namespace']}" if denial["namespace"] else "cluster-wide"
            message = f"forbidden: {denial['user']} lacks the right to {denial['verb']} {resource} {where}"
        super().__init__(message)
        self.status = status


class Api:
    """One API server, and the credentials for it. Threads may share it."""

    def __init__(
        self, kubeconfig: Path | None, context: str | None = None, *, save_tokens: bool = True
    ) -> None:
        """With no file and no context: the pod's service account, else the usual kubeconfig."""
        # These take 0.2 s and 15 MB to import, which reading a file should not pay.
        import urllib3
        from kubernetes import client, config

        settings = client.Configuration()
        try:
            if kubeconfig is None and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
                config.load_incluster_config(client_configuration=settings)
            else:
                files = str(kubeconfig or config.KUBE_CONFIG_DEFAULT_LOCATION)
                _check_aliases(files)
                config.load_kube_config(
                    files, context or None, client_configuration=settings, persist_config=save_tokens
                )
        # The loader checks little, so a malformed file can raise anything.
        except Exception as error:
            raise BadValueError(
                f"cannot load {kubeconfig or 'a kubeconfig'}: {' '.join(str(error).split())} "
                "Give --kubeconfig FILE, or --fleet FILE to work offline."
            ) from error
        settings.retries = False
        # Each watch keeps one, and the writers need theirs.
        settings.connection_pool_maxsize = 64
        self._client = client.ApiClient(settings)
        self._no_answer = (urllib3.exceptions.HTTPError, client.ApiException, OSError)
        self.host: str = settings.host

    @cached_property
    def home(self) -> str:
        """The namespace that firstdone is installed in. Unless assigned, its first use asks the cluster."""
        if given := os.environ.get(HOME_VARIABLE, "").strip():
            return parse_namespace(HOME_VARIABLE, given)
        # Only an administrator can write this binding, whereas anybody can put firstdone's labels on a pod.
        if binding := self._peek("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/firstdone-extender"):
            found = {subject.get("namespace") for subject in binding.get("subjects", ())}
        else:
            pods = self._peek(f"/api/v1/pods?labelSelector={keys.SCHEDULER_PODS}").get("items", ())
            found = {pod["metadata"]["namespace"] for pod in pods}
        return (found.pop() if len(found) == 1 else None) or keys.NAMESPACE

    def _peek(self, path: str) -> dict[str, Any]:
        return self.read(path, dict[str, Any], absent=(HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN)) or {}

    def read(self, path: str, schema: type[T], absent: Container[int] = (HTTPStatus.NOT_FOUND,)) -> T | None:
        try:
            return msgspec.json.decode(self.call("GET", path), type=schema)
        except ApiError as error:
            if error.status in absent:
                return None
            raise

    def call(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str | int] | None = None,
        body: Any = None,
        timeout: float = READ_TIMEOUT_S,
    ) -> bytes:
        with self._response(method, path, query, body, timeout) as response:
            return bytes(response.data)

    def stream(self, path: str, *, query: Mapping[str, str | int], timeout: float) -> Iterator[list[bytes]]:
        """The lines of a watch, in batches as they come, the first empty. `timeout` bounds each silence."""
        with self._response("GET", path, query, None, timeout) as response:
            yield []
            rest = b""
            for chunk in response.stream(2**20):
                *lines, rest = (rest + chunk).split(b"\n")
                yield lines

    @contextmanager
    def _response(
        self, method: str, path: str, query: Mapping[str, str | int] | None, body: Any, timeout: float
    ) -> Iterator[Any]:
        headers = {
            "Accept": "application/json",
            "Content-Type": MERGE_PATCH if method == "PATCH" else "application/json",
        }
        try:
            request = self._client.param_serialize(
                method, path, None, list((query or {}).items()), headers, body, auth_settings=["BearerToken"]
            )
            response = self._client.call_api(*request, _request_timeout=(CONNECT_TIMEOUT_S, timeout)).response
            try:
                if response.status >= 300:
                    raise ApiError(response.status, _message(response))
                yield response
            finally:
                response.close()
                response.release_conn()
        except self._no_answer as error:
            raise ApiError(0, f"no answer from {self.host}: {' '.join(str(error).split())}") from None


def parse_namespace(source: str, text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text):
        raise BadValueError(f"{source} is {text!r}: write the name of a namespace")
    return text


def _check_aliases(kubeconfigs: str) -> None:
    for file in (Path(each).expanduser() for each in kubeconfigs.split(os.pathsep)):
        # Not a pipe, which can be read only once.
        if file.is_file():
            with file.open("rb") as text:
                check_yaml(text)


def _message(response: Any) -> str:
    """Kubernetes says why in a Status. A proxy on the way may not."""
    with suppress(msgspec.DecodeError, KeyError):
        return str(msgspec.json.decode(response.data, type=dict[str, Any])["message"])
    return f"status {response.status}"
