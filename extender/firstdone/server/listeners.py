"""Runs the listeners and the background work in one event loop, until SIGTERM or Ctrl-C."""

import asyncio
import gc
import signal
import socket
import ssl
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from firstdone.cache.pending import take_snapshot
from firstdone.controller.controller import Controller
from firstdone.controller.replanner import Replanner
from firstdone.controller.settings_writer import SettingsWriter
from firstdone.kube.client import Api
from firstdone.scheduler.plan import plan
from firstdone.server.extender import Extender
from firstdone.server.routes import BODY_TIMEOUT_S, make_apps
from firstdone.server.webhook import Webhook

# Longer than Go's 90 s, so that the scheduler closes an idle connection first and never loses a request.
KEEP_ALIVE_S = 120
# For requests in flight at shutdown.
FINISH_S = BODY_TIMEOUT_S + 1
# Python's default of 5 ms would let a background thread delay each step of a request by that much.
THREAD_SWITCH_S = 0.0002


class _HttpServer(uvicorn.Server):
    """One port."""

    def __init__(self, app: ASGIApp, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                lifespan="off",
                log_config=None,
                log_level="warning",
                access_log=False,
                proxy_headers=False,
                timeout_keep_alive=KEEP_ALIVE_S,
                timeout_graceful_shutdown=FINISH_S,
            )
        )
        # The caller's own context, so that it can change the certificate.
        self.config.load()
        self.config.ssl = tls

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """One handler in `serve` stops them all."""
        yield


async def serve(
    extender: Extender,
    sockets: list[socket.socket],
    api: Api | None,
    lease: tuple[str, str] | None,
) -> None:
    """`sockets` are for the verbs, the metrics and any webhook. With no `api`, the cache is all there is."""
    cache, board, metrics, clock = extender.cache, extender.board, extender.metrics, extender.clock
    controller = settings_writer = None
    if api and extender.queue:
        controller = Controller(cache, board, extender.queue, metrics, api=api, clock=clock, lease=lease)
        settings_writer = SettingsWriter(api, cache.settings, clock=clock, leading=lambda: controller.leading)
    else:
        board.plans, board.synced = plan(take_snapshot(cache, now := clock()), now), True
    listeners = [
        _HttpServer(app) for app in make_apps(extender, controller.forecaster if controller else None)
    ]
    leadership = controller.leadership if controller else None
    if webhook := Webhook(cache, api, clock=clock, leadership=leadership) if api and sockets[2:] else None:
        listeners.append(_HttpServer(webhook.app, webhook.tls))
    sys.setswitchinterval(THREAD_SWITCH_S)
    # What has been imported lives for ever, and a collection that walked it would stall a request.
    gc.freeze()

    def stop() -> None:
        for listener in listeners:
            listener.should_exit = True

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    planning = controller or Replanner(cache, board, metrics, clock=clock)
    background = [asyncio.create_task(each.run()) for each in (planning, settings_writer, webhook) if each]
    await asyncio.gather(*(listener.serve([each]) for listener, each in zip(listeners, sockets, strict=True)))
    for task in background:
        task.cancel()
    if controller and settings_writer:
        await asyncio.gather(controller.drain(), asyncio.to_thread(settings_writer.withdraw))
