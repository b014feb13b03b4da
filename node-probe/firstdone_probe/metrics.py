"""The daemon's Prometheus metrics and health check. An unknown figure has no series."""

import socket
import threading
from collections.abc import Iterator, Mapping
from http import HTTPStatus
from http.server import ThreadingHTTPServer

from prometheus_client import CollectorRegistry, MetricsHandler, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from firstdone.formats.profile import Device, Outcome
from firstdone_probe.collectors import readouts
from firstdone_probe.daemon import Daemon

PREFIX = "firstdone_probe_"
# A scraper that connects and says nothing must not hold a thread for ever.
REQUEST_TIMEOUT_S = 10

_HELP = {
    "link_paper_bytes_per_second": "What the link's generation and width under load would carry on paper.",
    "link_generation": "PCIe generation under load, at idle, and at most for the card and the slot.",
    "link_width_lanes": "PCIe width under load, at idle, and at most for the card and the slot.",
    "interconnect_bytes_per_second": "One-way bandwidth between two GPUs, over NCCL's path.",
    "figure_flagged": "1 if the figure may be wrong; the profile annotation says why.",
    "device_info": "The device's name and kind.",
    "device_skipped": "1 while a measurement that is due waits, as for a GPU that is in use.",
    "collector_success": "1 if the collector's last attempt succeeded.",
    "collector_duration_seconds": "How long the collector's last attempt took.",
    "collector_last_success_timestamp_seconds": "When the collector's figures were measured.",
    "model_bytes": "Bytes of weights of a model on the node.",
    "model_cached_ratio": "The share of a model's weights that is in the page cache.",
    "api_server_up": "1 while the watches of this node and its pods are working.",
}
_COUNTERS = {
    "node_writes": "Patches of the node's annotations.",
    "node_write_failures": "Patches of the node's annotations that failed.",
}
Sample = tuple[str, Mapping[str, str], float | None]


class _Exposition(Collector):
    """Turns the daemon's state into series at each scrape."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._node = daemon, daemon.node_name

    def collect(self) -> Iterator[Metric]:
        gauges = {each.metric: each.help for each in readouts().values()} | _HELP
        families = {name: GaugeMetricFamily(PREFIX + name, text) for name, text in gauges.items()}
        for name, labels, value in _samples(self._daemon):
            if value is not None:
                families[name].add_sample(PREFIX + name, {"node": self._node, **labels}, float(value))
        yield from families.values()
        for name, text in _COUNTERS.items():
            counter = CounterMetricFamily(PREFIX + name, text, labels=["node"])
            counter.add_metric([self._node], getattr(self._daemon, name))
            yield counter


def _samples(daemon: Daemon) -> Iterator[Sample]:
    yield "api_server_up", {}, daemon.node.connected
    for device in daemon.profile.devices:
        for name, labels, value in _of_device(device):
            yield name, {"device": device.id, **labels}, value
    for pair in daemon.profile.pairs:
        labels = {"device": pair.devices[0], "peer": pair.devices[1], "path": pair.path}
        yield "interconnect_bytes_per_second", labels, pair.bandwidth.value if pair.bandwidth else None
    for collector, outcome in daemon.collectors.copy().items():
        yield from _of_outcome({"device": "", "collector": collector}, outcome)
    inventory = daemon.inventory
    for model in inventory.models if inventory else ():
        yield "model_bytes", {"model": model.name}, model.bytes
        yield "model_cached_ratio", {"model": model.name}, model.cached


def _of_device(device: Device) -> Iterator[Sample]:
    yield "device_info", {"name": device.name, "kind": device.kind}, 1
    yield "device_skipped", {}, device.skipped is not None
    for name, figure in device.figures.items():
        readout = readouts()[name]
        yield readout.metric, readout.labels, figure.value
        yield "figure_flagged", {"figure": name}, bool(figure.flags)
    if device.link:
        yield "link_paper_bytes_per_second", {}, device.link.loaded.paper_speed
        for reading in ("loaded", "idle", "card", "slot"):
            yield "link_generation", {"reading": reading}, getattr(device.link, reading).generation
            yield "link_width_lanes", {"reading": reading}, getattr(device.link, reading).width
    for collector, outcome in device.collectors.items():
        yield from _of_outcome({"collector": collector}, outcome)


def _of_outcome(labels: dict[str, str], outcome: Outcome) -> Iterator[Sample]:
    yield "collector_success", labels, outcome.error is None
    yield "collector_duration_seconds", labels, outcome.duration_s
    yield "collector_last_success_timestamp_seconds", labels, outcome.measured_at


def serve_metrics(host: str, port: int, daemon: Daemon) -> None:
    """Serves from a thread. With no host, on every address."""

    class Handler(MetricsHandler):
        """Answers Prometheus and the kubelet."""

        registry, timeout = CollectorRegistry(), REQUEST_TIMEOUT_S

        def do_GET(self) -> None:
            if self.path.partition("?")[0] != "/healthz":
                super().do_GET()
                return
            fault = daemon.fault
            self.send_response(HTTPStatus.SERVICE_UNAVAILABLE if fault else HTTPStatus.OK)
            self.end_headers()
            self.wfile.write(f"{fault or 'ok'}\n".encode())

    class Server(ThreadingHTTPServer):
        """Prefers an IPv6 socket, which on Linux takes IPv4 too: a cluster may have either."""

        six = ":" in host or (not host and socket.has_dualstack_ipv6())
        address_family = socket.AF_INET6 if six else socket.AF_INET

    Handler.registry.register(_Exposition(daemon))
    ProcessCollector(namespace=PREFIX.removesuffix("_"), registry=Handler.registry)
    threading.Thread(target=Server((host, port), Handler).serve_forever, daemon=True).start()
