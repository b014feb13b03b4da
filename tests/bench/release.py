"""What a request costs here, beside another checkout of firstdone, such as the last release.

    python -m tests.bench.release CHECKOUT

Both watch one real API server, and are called in turn for each pod.
"""

import sys
import uuid
from itertools import chain
from pathlib import Path

from firstdone.demo.control_plane import ControlPlane
from firstdone.demo.installation import Installation
from firstdone.demo.patience import wait_until
from firstdone.demo.processes import answers, free_port
from tests.bench import latency
from tests.bench.fleets import create_all, job, node_name, probed_node
from tests.builders import pod

NODES = 5000
LIKE = {"model": "example/model-3", "model_size": "6.5G", "tokens": "100k"}


def fresh(**work):
    return [pod(uid, meta={"uid": uid}, **work) for uid in (uuid.uuid4().hex for _ in range(latency.PODS))]


KINDS = {"unlike pods": latency.fresh_pods, "like pods": lambda: fresh(**LIKE), "no annotations": fresh}


def serve(plane, checkout):
    port = free_port()
    command = [sys.executable, "-P", "-c", "from firstdone.cli.main import main; main()", "serve"]
    flags = [f"--listen=127.0.0.1:{port}", "--metrics-listen=127.0.0.1:0", f"--kubeconfig={plane.kubeconfig}"]
    plane.nursery.start("extender", command + flags, environment={"PYTHONPATH": f"{checkout}/extender"})
    return port


def main(checkout):
    if not Path(checkout, "extender/firstdone").is_dir():
        sys.exit(f"{checkout} is no checkout of firstdone")
    names = [node_name(number) for number in range(NODES)]
    with ControlPlane() as plane:
        Installation(plane)
        running = (job(f"running-{name}", on=name) for name in names[::2])
        create_all(plane.api, chain(map(probed_node, range(NODES)), running))
        ours, theirs = serve(plane, Path(__file__).parents[2]), serve(plane, checkout)
        wait_until(
            lambda: all(answers(f"http://127.0.0.1:{each}/readyz") for each in (ours, theirs)), timeout_s=300
        )
        for label, make in KINDS.items():
            latency.compare(
                f"filter + prioritize, {NODES} names, {label}",
                port=ours,
                null_port=theirs,
                make_requests=lambda make=make: latency.requests(make(), names),
                verbs=("filter", "prioritize"),
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
