"""The mutating webhook, which gives new pods firstdone's `schedulerName`. It never refuses a pod."""

import asyncio
import ssl
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from tempfile import NamedTemporaryFile
from typing import Any

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route, Router

from firstdone.cache.cache import Cache
from firstdone.cache.dra.asks import ask_of
from firstdone.cluster.presence import Leadership, is_held
from firstdone.controller.pacing import Pacer
from firstdone.kube import keys
from firstdone.kube.client import Api
from firstdone.kube.objects import PodObject
from firstdone.server.certificates import keep_certificates
from firstdone.workload.resources import gpus_in, pod_requests

CERTIFICATE_POLL_S = 5.0
# The API server takes no object over 3 MiB.
LARGEST_REVIEW = 4 * 2**20


class _AdmissionRequest(msgspec.Struct):
    """An AdmissionReview's `request`."""

    uid: str
    object: PodObject


class _AdmissionReview(msgspec.Struct):
    """What the API server sends."""

    request: _AdmissionRequest


class Webhook:
    """The MutatingWebhookConfiguration picks the pods that it sees: see the chart's routing.yaml."""

    def __init__(self, cache: Cache, api: Api, *, clock: Callable[[], float], leadership: Leadership | None):
        self._cache, self._api, self._clock, self._leadership = cache, api, clock, leadership
        self._served = b""
        self._certificates = Pacer("keeping the webhook trusted")
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        wanted = {"gpu": self._asks_for_gpus, "annotated": lambda _: True}
        route = partial(Route, methods=["POST"], max_body_size=LARGEST_REVIEW)
        self.app = Router(
            [route(f"/route/{name}", partial(self._admit, each)) for name, each in wanted.items()]
        )

    async def run(self) -> None:
        await self._certificates.repeat(self._keep_certificate, rest=CERTIFICATE_POLL_S)

    async def _admit(self, is_wanted: Callable[[PodObject], bool], request: Request) -> Response:
        """On any error, the API server admits the pod as it is."""
        try:
            asked = msgspec.json.decode(await request.body(), type=_AdmissionReview).request
        except (msgspec.DecodeError, RecursionError, ClientDisconnect) as error:
            return PlainTextResponse(f"not an AdmissionReview of a pod: {error}\n", 400)
        answer: dict[str, Any] = {"uid": asked.uid, "allowed": True}
        if _is_free_to_route(pod := asked.object) and self._can_schedule(pod) and is_wanted(pod):
            patch = [{"op": "add", "path": "/spec/schedulerName", "value": self._cache.settings.scheduler}]
            answer |= {"patchType": "JSONPatch", "patch": b64encode(msgspec.json.encode(patch)).decode()}
        return JSONResponse(
            {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": answer}
        )

    def _can_schedule(self, pod: PodObject) -> bool:
        """Any replica's scheduler will do. It has none of the feature gates that the cluster's own may have.

        So it would start a PodGroup's members one by one, and before DRA's v1 bind a pod without its devices.
        """
        spec = pod.spec
        if (
            spec.scheduling_group
            or spec.workload_ref
            or (spec.resource_claims and self._cache.devices.trouble())
        ):
            return False
        return self._leadership is None or is_held(self._leadership.lease, self._clock())

    def _asks_for_gpus(self, pod: PodObject) -> bool:
        settings = self._cache.settings
        if ask := ask_of(pod, self._cache.devices, settings, None):
            return ask.gpus > 0
        return gpus_in(pod_requests(pod.spec), settings.is_gpu_resource) is not None

    async def _keep_certificate(self) -> None:
        pem = await asyncio.to_thread(keep_certificates, self._api, self._clock())
        if pem != self._served:
            with NamedTemporaryFile(buffering=0) as file:
                file.write(pem)
                self.tls.load_cert_chain(file.name)
            self._served = pem
        self._certificates.recovered()


def has_opted_out(pod: PodObject) -> bool:
    return (pod.metadata.labels or {}).get(keys.SCHEDULE, "").lower() == "false"


def _is_free_to_route(pod: PodObject) -> bool:
    return pod.spec.scheduler_name == "default-scheduler" and not (pod.spec.node_name or has_opted_out(pod))
