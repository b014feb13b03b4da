"""`firstdone serve`: the scheduler extender."""

import logging
import re
import socket
import time
from typing import Annotated

import typer
import uvloop

from firstdone.cache.cache import Cache
from firstdone.cli import common
from firstdone.cli.flags import Overrides, settings_flags
from firstdone.cluster.contents import build_cache, objects_of
from firstdone.controller.queue import Queue
from firstdone.kube.client import Api, parse_namespace
from firstdone.kube.quantities import BadValueError
from firstdone.scheduler.settings import Settings
from firstdone.server.extender import Extender
from firstdone.server.listeners import serve

app = typer.Typer(add_completion=False)
log = logging.getLogger("firstdone")


@app.command()
@settings_flags()
def command(
    overrides: Overrides,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="For kube-scheduler. It has no authentication.")
    ] = "127.0.0.1:8888",
    metrics_listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="For /metrics, /healthz and /readyz alone.")
    ] = ":9888",
    webhook_listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="For the API server, which has pods routed here.")
    ] = None,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    fleet: common.FleetFile = None,
    namespace: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Where firstdone is installed. Default: found in the cluster."),
    ] = None,
    lease: Annotated[
        str | None,
        typer.Option(
            metavar="NAMESPACE/NAME", help="Write only while this pod's scheduler holds this Lease."
        ),
    ] = None,
) -> None:
    """Answer kube-scheduler's filter, prioritize and preempt calls."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    with common.refusing_bad_input():
        settings = Settings(**overrides)
        lease_name = _parse_lease(lease) if lease else None
        api = None
        if fleet and webhook_listen:
            raise BadValueError("--webhook-listen needs a cluster: leave out --fleet")
        if fleet:
            objects = objects_of(common.open_source(kubeconfig, fleet, context))
            cache = build_cache(objects, settings, time.time())
            common.warn_of_nodes(cache.fleet.nodes)
        else:
            api, cache = Api(kubeconfig, context), Cache(settings)
            if namespace:
                api.home = parse_namespace("--namespace", namespace)
        sockets = [_listen("--listen", listen), _listen("--metrics-listen", metrics_listen)]
        if webhook_listen:
            sockets.append(_listen("--webhook-listen", webhook_listen))
    extender = Extender(cache, clock=time.time, queue=Queue(cache) if api else None)
    log.info("in %s mode on %s, with metrics on %s", settings.mode, listen, metrics_listen)
    uvloop.run(serve(extender, sockets, api, lease_name))


def _parse_lease(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"([a-z0-9.-]+)/([a-z0-9.-]+)", text)):
        raise BadValueError(f"--lease is {text!r}: write NAMESPACE/NAME, such as firstdone/firstdone")
    return match[1], match[2]


def _listen(flag: str, address: str) -> socket.socket:
    match = re.fullmatch(r"\[?(.*?)\]?:([0-9]{1,5})", address.strip())
    if not match or int(match[2]) > 65535:
        raise BadValueError(f"{flag} is {address!r}: write HOST:PORT or :PORT")
    host, port = match[1], int(match[2])
    both = not host and socket.has_dualstack_ipv6()
    try:
        return socket.create_server(
            (host, port),
            family=socket.AF_INET6 if both or ":" in host else socket.AF_INET,
            dualstack_ipv6=both,
        )
    except OSError as error:
        raise BadValueError(f"{flag} is {address!r}: {error.strerror}") from None
