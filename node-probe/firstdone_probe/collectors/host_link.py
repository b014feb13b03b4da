"""The host-to-device link: its speed from pinned memory, and its generation and width while it works."""

from pathlib import Path

from msgspec.structs import replace

from firstdone.formats.profile import Link
from firstdone_probe.bench import RUN_S, Bench, sustained_rate
from firstdone_probe.collectors import Collector, Readout
from firstdone_probe.host.pci import read_route
from firstdone_probe.messages import Readings

# Large enough to hide the cost of starting a copy. torch rounds pinned memory up to a power of two.
BUFFER_BYTES = 128 * 2**20
SAMPLES = 3


def collect(bench: Bench) -> Readings:
    import torch

    device, backend = bench.device, bench.backend
    source = torch.empty(BUFFER_BYTES, dtype=torch.uint8, pin_memory=True).fill_(1)
    target = torch.empty(BUFFER_BYTES, dtype=torch.uint8, device=backend.place)

    def copy() -> None:
        target.copy_(source, non_blocking=True)

    speed = sustained_rate(copy, backend, amount=BUFFER_BYTES)

    # Sampled apart from the timed runs, since the driver can be slow to answer.
    links = []
    for _ in range(SAMPLES):
        for _ in range(1 + int(speed.value * RUN_S / BUFFER_BYTES)):
            copy()
        loaded = bench.monitors[device.id].current_link()
        upstream = read_route(device.bus_id, Path(bench.task.root)).upstream
        links.append(replace(device.link or Link(), loaded=loaded, upstream=upstream))
        backend.synchronize()
    return Readings(link_speed=speed, link=max(links, key=lambda link: link.loaded.paper_speed or 0))


_SPEED = Readout(
    field="link_speed",
    title="link",
    metric="link_bytes_per_second",
    help="Host-to-device bandwidth from pinned memory.",
    note=lambda device: str(device.link.loaded) if device.link else "",
)
COLLECTOR = Collector("link", collect, needs="link", readouts=[_SPEED])
