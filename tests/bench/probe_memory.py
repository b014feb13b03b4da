"""The daemon's peak memory, beside that of a process that has only imported torch.

    python -m tests.bench.probe_memory

The daemon runs against a real local API server, with 110 pods on its node and 300 models on its disk,
through two rounds of measurement and 200 scrapes.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from firstdone.demo.control_plane import ControlPlane
from firstdone.demo.installation import Installation
from firstdone.kube import keys
from tests.control_plane.test_probe import NODE, Probe
from tests.probe.models.test_walk import WEIGHTS, put_in_hub

GOAL_MB = 100


def peak_mb(status):
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024 / 1e6


def daemon_status(plane, folder):
    plane.api.create({"kind": "Node", "metadata": {"name": NODE}})
    name = keys.PROBE_NAMESPACE
    spec = {"nodeName": NODE, "serviceAccountName": name, "containers": [{"name": "main", "image": "main"}]}
    for index in range(110):
        plane.api.create(
            {"kind": "Pod", "metadata": {"name": f"pod-{index}", "namespace": name}, "spec": spec}
        )
    probe = Probe(plane, plane.issue_token(name, namespace=name, pod="pod-0"), folder)
    for index in range(300):
        put_in_hub(probe.models, f"org/model-{index}", {"model.safetensors": WEIGHTS})
    probe.start()
    first = probe.device("cpu", lambda cpu: cpu.cold_load)
    probe.annotate({keys.REMEASURE: "now"})
    probe.device("cpu", lambda cpu: cpu.measured_at > first.measured_at)
    for _ in range(200):
        probe.get("/metrics")
    return Path(f"/proc/{probe.child.process.pid}/status").read_text()


def main():
    with ControlPlane() as plane, tempfile.TemporaryDirectory() as folder:
        Installation(plane)
        daemon = peak_mb(daemon_status(plane, Path(folder)))
    code = "import torch; print(open('/proc/self/status').read())"
    torch = peak_mb(
        subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    )
    print(f"daemon {daemon:.0f} MB at its peak; importing torch {torch:.0f} MB; ratio {daemon / torch:.2f}")
    sys.exit(f"that is over {GOAL_MB} MB" if daemon > GOAL_MB else 0)


if __name__ == "__main__":
    main()
