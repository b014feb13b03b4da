"""The HTTP routes. The scheduling verbs are on one port only, which listens on loopback."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import Metric
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from firstdone.controller.census import Census
from firstdone.controller.forecaster import Forecaster
from firstdone.controller.metrics import VERBS, gauge
from firstdone.server.extender import Extender
from firstdone.server.protocol import LARGEST_BODY, BadRequestError

# kube-scheduler's own default, after which nobody is waiting for the answer.
BODY_TIMEOUT_S = 5


def make_apps(extender: Extender, forecaster: Forecaster | None = None) -> tuple[ASGIApp, ASGIApp]:
    """The app for `--listen`, and the one for `--metrics-listen`. A controller has its own `forecaster`."""
    extender.metrics.at_scrape(lambda: _state(extender))
    census = Census(extender.cache, extender.queue, clock=extender.clock)
    forecaster = forecaster or Forecaster(
        extender.cache, extender.queue, extender.metrics, clock=extender.clock
    )
    extender.metrics.at_scrape(census.families)
    extender.metrics.at_scrape(forecaster.families)
    monitoring = _monitoring(extender, census, forecaster)
    verbs = [Route(f"/{verb}", _verb_route(extender, verb), methods=["POST"]) for verb in VERBS]
    return Router([*verbs, *monitoring], redirect_slashes=False), Router(monitoring)


def _verb_route(extender: Extender, verb: str) -> Callable[[Request], Awaitable[Response]]:
    answer, latency = getattr(extender, verb), extender.metrics.latency.labels(verb)

    async def route(request: Request) -> Response:
        try:
            if (body := await _body(request)) is not None:
                began = time.perf_counter()
                reply = answer(body)
                latency.observe(time.perf_counter() - began)
                return Response(reply, media_type="application/json")
            status, problem = 413, f"the body is over the limit of {LARGEST_BODY // 2**20} MiB"
        except TimeoutError:
            status, problem = 408, f"the body did not arrive within {BODY_TIMEOUT_S} s"
        except (BadRequestError, ClientDisconnect) as error:
            status, problem = 400, str(error)
        extender.metrics.bad_requests.inc()
        return PlainTextResponse(f"{problem}\n", status)

    return route


async def _body(request: Request) -> bytes | None:
    """None if it is too large."""
    if int(request.headers.get("content-length", 0)) > LARGEST_BODY:
        return None
    chunks, size = [], 0
    async with asyncio.timeout(BODY_TIMEOUT_S):
        async for chunk in request.stream():
            if (size := size + len(chunk)) > LARGEST_BODY:
                return None
            if chunk:
                chunks.append(chunk)
    return b"".join(chunks)


def _monitoring(extender: Extender, census: Census, forecaster: Forecaster) -> list[Route]:
    async def healthz(_: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def readyz(_: Request) -> Response:
        is_ready = extender.board.synced
        return PlainTextResponse("ok\n") if is_ready else PlainTextResponse("not synced yet\n", 503)

    async def metrics(_: Request) -> Response:
        await asyncio.gather(census.take(), forecaster.refresh())
        # In a thread, so that a long scrape holds up no pod.
        text = await asyncio.to_thread(generate_latest, extender.metrics.registry)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return [Route("/healthz", healthz), Route("/readyz", readyz), Route("/metrics", metrics)]


def _state(extender: Extender) -> Iterator[Metric]:
    cache = extender.cache
    yield from extender.metrics.decisions.families(exists=cache.fleet.rows.__contains__, now=extender.clock())
    synced, nodes = extender.board.synced, cache.fleet.nodes.copy()
    yield gauge("mode_info", "The mode that the extender runs in.", {extender.mode: 1}, "mode")
    yield gauge("synced", "1 once the extender has seen the whole cluster.", synced)
    yield gauge(
        "stale", "1 while a watch fails, and no pod is held.", synced and not extender.board.is_fresh()
    )
    yield gauge("nodes", "Nodes that it knows.", len(cache.fleet.rows))
    warned = sum(bool(node.warnings) for node in nodes)
    yield gauge("nodes_with_warnings", "Nodes with a bad annotation or an unreadable profile.", warned)
    yield gauge("running_pods", "Bound pods that have not ended.", len(cache.occupants))
    yield gauge("pending_pods", "Unbound pods, of any scheduler.", len(cache.pending))
