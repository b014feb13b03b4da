"""Start-up time, memory and scrape time as the cluster grows, and memory as pods come and go."""

import asyncio
import time
from pathlib import Path

import msgspec
import urllib3

from firstdone.cache.cache import Cache
from firstdone.cluster.mirror import Mirror
from firstdone.controller.queue import Queue
from firstdone.controller.reporter import Reporter
from firstdone.demo.patience import wait_until
from firstdone.demo.processes import answers
from firstdone.kube.objects import NodeObject, PodObject
from firstdone.server.extender import Extender
from tests.bench.fleets import job, node_name, probed_node
from tests.builders import timestamp

LIFETIMES = 100_000
CHURN_NODES = 500


def megabytes(pid="self", field="VmRSS"):
    line = next(
        line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith(field)
    )
    return int(line.split()[1]) * 1024 / 1e6


def measure(installation, label, before=None):
    """Prints the figures, and their growth since `before`."""
    began = time.monotonic()
    extender = installation.start_extender(wait=False)
    wait_until(lambda: answers(f"{extender.metrics_url}/readyz"), timeout_s=300)
    ready = time.monotonic()
    for _ in range(10):
        urllib3.request("GET", f"{extender.metrics_url}/metrics")
    figures = ready - began, megabytes(extender.child.process.pid, "VmHWM"), (time.monotonic() - ready) * 100
    extender.child.stop()
    growth = (
        [f" ({now / then:.1f}×)" for now, then in zip(figures, before, strict=True)] if before else [""] * 3
    )
    print(
        f"{label}: ready in {figures[0]:.1f} s{growth[0]}, peak {figures[1]:.0f} MB{growth[1]}, "
        f"scrape {figures[2]:.1f} ms{growth[2]}",
        flush=True,
    )
    return figures


async def churn():
    """Each pod is created, filtered, bound, finished and deleted, through the extender's own classes.

    They are fed directly, since an API server on these cores would take an hour over it.
    """
    cache = Cache()
    queue = Queue(cache)
    extender = Extender(cache, clock=time.time, queue=queue)
    mirror = Mirror(
        cache,
        Reporter(
            cache,
            queue,
            extender.metrics,
            clock=time.time,
            write=lambda write: True,
            learn=lambda pod: None,
        ),
        clock=time.time,
        busy=lambda: False,
    )
    extender.board.synced = True
    for number in range(CHURN_NODES):
        mirror.put_node(msgspec.convert(probed_node(number), NodeObject))
    names, marks = [node_name(number) for number in range(CHURN_NODES)], []
    for number in range(1, LIFETIMES + 1):
        pod = job(f"pod-{number}", meta={"uid": f"uid-{number}"})
        mirror.put_pod(msgspec.convert(pod, PodObject))
        reply = extender.filter(msgspec.json.encode({"Pod": pod, "NodeNames": names}))
        pod["spec"]["nodeName"] = msgspec.json.decode(reply)["NodeNames"][0]
        mirror.put_pod(msgspec.convert(pod, PodObject))
        run = {"startedAt": timestamp(time.time() - 600), "finishedAt": timestamp(time.time())}
        pod["status"] = {
            "phase": "Succeeded",
            "containerStatuses": [{"name": "main", "state": {"terminated": run}}],
        }
        mirror.put_pod(msgspec.convert(pod, PodObject))
        mirror.remove_pod(f"uid-{number}")
        if number % (LIFETIMES // 5) == 0:
            marks.append(megabytes())
    sizes = ", ".join(f"{mark:.0f}" for mark in marks)
    print(f"memory after each fifth of {LIFETIMES:,} pod lifetimes: {sizes} MB = {marks[-1] / marks[0]:.2f}×")


if __name__ == "__main__":
    asyncio.run(churn())
