"""Time and memory to read a dump of a cluster as YAML, beside the same dump as JSON.

    python -m tests.bench.files [PODS]

Both are laid out as kubectl writes them. It exits 1 past five times the time or twice the memory.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from tests.bench.fleets import probed_node, running_job

NODES, PODS = 500, 20_000
MOST_TIME, MOST_MEMORY = 5, 2
# The quickest counts.
RUNS = 3
READER = """
import sys, time
from pathlib import Path
from firstdone.cluster.contents import objects_in_file
start = time.process_time()
pods = len(objects_in_file(Path(sys.argv[1])).pods)
print(pods, time.process_time() - start, Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


def as_stored(pod):
    """With the bulk of what the API server and the kubelet add."""
    since = {"lastProbeTime": None, "lastTransitionTime": "2026-01-01T00:00:00Z", "status": "True"}
    kinds = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    pod.setdefault("status", {})["conditions"] = [since | {"type": kind} for kind in kinds]
    pod["spec"]["tolerations"] = [
        {
            "effect": "NoExecute",
            "key": f"node.kubernetes.io/{key}",
            "operator": "Exists",
            "tolerationSeconds": 300,
        }
        for key in ("not-ready", "unreachable")
    ]
    pod["spec"]["containers"][0]["env"] = [{"name": f"SETTING_{n}", "value": str(n)} for n in range(12)]
    return pod


def read(path, pods):
    runs = (subprocess.check_output([sys.executable, "-c", READER, path]).split() for _ in range(RUNS))
    found, seconds, peak_kb = min(runs, key=lambda run: float(run[1]))
    assert int(found) == pods
    print(f"{path.suffix[1:]}: {path.stat().st_size / 1e6:.0f} MB in {float(seconds):.1f} s, ", end="")
    print(f"with {int(peak_kb) * 1024 / 1e6:.0f} MB at the peak")
    return float(seconds), int(peak_kb)


def main(pods=PODS):
    items = [
        *map(probed_node, range(NODES)),
        *(as_stored(running_job(n, nodes=NODES)[-1]) for n in range(pods)),
    ]
    text = json.dumps({"apiVersion": "v1", "items": items, "kind": "List"}, indent=4)
    with tempfile.TemporaryDirectory() as folder:
        (as_json := Path(folder, "dump.json")).write_text(text)
        (as_yaml := Path(folder, "dump.yaml")).write_text(
            yaml.dump(json.loads(text), Dumper=yaml.CSafeDumper)
        )
        (json_s, json_kb), (yaml_s, yaml_kb) = read(as_json, pods), read(as_yaml, pods)
    print(f"YAML takes {yaml_s / json_s:.1f} times the time, and {yaml_kb / json_kb:.2f} times the memory")
    return int(yaml_s > MOST_TIME * json_s or yaml_kb > MOST_MEMORY * json_kb)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
