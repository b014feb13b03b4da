"""What a collector is given to work on, and how it times things."""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from firstdone.formats.profile import Device, Figure
from firstdone_probe.backend import Backend, Monitor
from firstdone_probe.messages import MeasureTask

RUNS = 3
# Two periods of a cgroup's CPU quota, so that throttling shows; also time for a GPU to raise its clocks.
RUN_S = 0.2
# Beyond this spread something else was using the hardware.
UNSTEADY_SPREAD = 0.5


@dataclass(frozen=True, kw_only=True)
class Bench:
    """The devices of one task, opened and ready to be timed."""

    task: MeasureTask
    # Both by device id.
    backends: dict[str, Backend]
    monitors: dict[str, Monitor]

    @property
    def device(self) -> Device:
        return self.task.devices[0]

    @property
    def backend(self) -> Backend:
        return self.backends[self.device.id]


def summarize(rates: Sequence[float], flags: Iterable[str] = ()) -> Figure:
    median = statistics.median(rates)
    spread = (max(rates) - min(rates)) / median
    unsteady = ["runs disagree"] if spread > UNSTEADY_SPREAD else []
    return Figure(
        value=float(f"{median:.4g}"), spread=round(spread, 3), flags=(*sorted(set(flags)), *unsteady)
    )


def sustained_rate(work: Callable[[], object], *backends: Backend, amount: float) -> Figure:
    """How much a second the backends get through, where each call of `work` queues `amount`."""

    def seconds_each(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        for backend in backends:
            backend.synchronize()
        return (time.perf_counter() - start) / repeats

    # The first call loads kernels, and waits for whatever the set-up left queued.
    seconds_each(1)
    repeats = 1
    while (each := seconds_each(repeats)) * repeats < RUN_S / 4:
        repeats *= 4
    repeats = math.ceil(RUN_S / each)
    return summarize([amount / seconds_each(repeats) for _ in range(RUNS)])
