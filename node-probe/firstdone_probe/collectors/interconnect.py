"""The bandwidth between each two GPUs, over the path that NCCL would take."""

from msgspec.structs import replace

from firstdone.formats.profile import Figure, Pair
from firstdone_probe.bench import Bench, sustained_rate
from firstdone_probe.collectors import Collector
from firstdone_probe.messages import Readings

# Large enough to hide the cost of starting a copy, even over NVLink.
BUFFER_BYTES = 256 * 2**20


def collect(bench: Bench) -> Readings:
    pairs = (replace(pair, bandwidth=_bandwidth(pair, bench)) for pair in bench.task.pairs)
    return Readings(pairs=tuple(pairs))


def _bandwidth(pair: Pair, bench: Bench) -> Figure:
    import torch

    sender, receiver = (bench.backends[device] for device in pair.devices)
    source = torch.ones(BUFFER_BYTES, dtype=torch.uint8, device=sender.place)
    target = torch.empty(BUFFER_BYTES, dtype=torch.uint8, device=receiver.place)
    if pair.path != "shm":
        return sustained_rate(lambda: target.copy_(source), sender, receiver, amount=BUFFER_BYTES)

    # A direct copy would use P2P wherever the driver allows it, though NCCL would not. So both halves of
    # the trip through host memory run at once, as they do in NCCL's pipeline.
    outgoing, incoming = torch.empty(2, BUFFER_BYTES, dtype=torch.uint8, pin_memory=True).fill_(1)

    def relay() -> None:
        outgoing.copy_(source, non_blocking=True)
        target.copy_(incoming, non_blocking=True)

    return sustained_rate(relay, sender, receiver, amount=BUFFER_BYTES)


COLLECTOR = Collector("interconnect", collect, needs="pairs")
