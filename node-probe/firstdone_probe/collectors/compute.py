"""Memory bandwidth as decoding uses it, and matrix throughput as prefill and training do."""

from firstdone.formats.profile import Device, Figure
from firstdone_probe.bench import Backend, Bench, sustained_rate
from firstdone_probe.collectors import Collector, Readout
from firstdone_probe.messages import Readings

# The smallest layer, of 128 MiB. An H200 reads it in under 30 µs, of which starting the kernel takes several.
LAYER_SHAPE = (8192, 4096)
LAYER_BYTES = LAYER_SHAPE[0] * LAYER_SHAPE[1] * 4
# A card's bandwidth grows with its memory: this share of it takes any card about 0.3 ms or more to read.
LAYER_SHARE_OF_CARD = 1 / 64
# 2 GiB, which takes even a B300 a quarter of a millisecond.
LARGEST_SCALE = 16
# Together several times the largest cache of a GPU, or of the cores that share one.
MOST_LAYERS = 4
MEMORY_SHARE = 0.25


def collect(bench: Bench) -> Readings:
    backend = bench.backend
    bandwidth = _memory_bandwidth(backend, layer_scale(bench.device))
    backend.release()
    threads = backend.threads if bench.device.kind == "cpu" else None
    return Readings(memory_bandwidth=bandwidth, matmul_flops=_matmul_flops(backend), threads=threads)


def layer_scale(device: Device) -> int:
    """How many times the smallest layer suits the device. The host's RAM is large, and not fast."""
    own_memory = 0 if device.kind == "cpu" or device.unified else device.memory_bytes or 0
    return max(1, min(LARGEST_SCALE, round(own_memory * LAYER_SHARE_OF_CARD / LAYER_BYTES)))


def _memory_bandwidth(backend: Backend, scale: int) -> Figure:
    """One token through a stack of layers reads every weight once. 32-bit, which no device emulates."""
    import torch

    (rows, columns), size = LAYER_SHAPE, LAYER_BYTES * scale
    count = max(1, min(MOST_LAYERS, int(backend.free_bytes() * MEMORY_SHARE / size)))
    layers = [torch.full((rows * scale, columns), 0.01, device=backend.place) for _ in range(count)]
    token = torch.rand(1, columns, device=backend.place)

    def decode() -> None:
        for layer in layers:
            torch.nn.functional.linear(token, layer)

    return sustained_rate(decode, backend, amount=count * size)


def _matmul_flops(backend: Backend) -> Figure:
    import torch

    side, dtype = backend.matmul_side, getattr(torch, backend.matmul_dtype)
    # Random, because a GPU draws less power on constants and so runs faster than it would on a model.
    left, right, product = torch.randn(3, side, side, dtype=dtype, device=backend.place)
    return sustained_rate(lambda: torch.mm(left, right.T, out=product), backend, amount=2 * side**3)


_BANDWIDTH = Readout(
    field="memory_bandwidth",
    title="memory bandwidth",
    metric="memory_bandwidth_bytes_per_second",
    help="Memory bandwidth in a decode-shaped kernel.",
    note=lambda device: f"threads: {device.threads}" if device.threads else "",
)
_FLOPS = Readout(
    field="matmul_flops",
    title="matrix product",
    metric="matmul_flops",
    help="Operations a second in a dense matrix product.",
    unit=lambda device: ("GFLOP/s", 1e9) if device.kind == "cpu" else ("TFLOP/s", 1e12),
)
COLLECTOR = Collector("compute", collect, readouts=[_BANDWIDTH, _FLOPS])
