"""How well a real Transformers training is forecast from its log, on a real kubelet, with no annotations.

Run as root: tests/node/run tests/node/bench_progress.py -k bench_progress -s
The node has one GPU in name only, and the training runs on the CPU.
"""

import json
import re
import time
from importlib import metadata
from pathlib import Path

import msgspec

from firstdone.cluster.presence import trial_scheduler
from firstdone.demo.patience import wait_until
from firstdone.forecast.notice import REASON, Notice
from firstdone.kube import keys
from firstdone.kube.moments import parse_moment
from tests.builders import pod
from tests.node.conftest import NODE
from tests.node.images import CHECKOUT
from tests.node.test_deployed import extender_image, roll_out

TRAINING_S = 80


def submit(api, name, namespace, command, *, spec=None, **container):
    """It names no scheduler of its own."""
    container |= {"image": extender_image(api), "command": command}
    spec = {"schedulerName": "default-scheduler"} | (spec or {})
    api.create(pod(name, meta={"namespace": namespace}, spec=spec, container=container))


def train(api):
    """No image here has Transformers, so it borrows this environment's packages."""
    packages = {"path": str(metadata.distribution("torch").locate_file(""))}
    variables = {"PYTHONPATH": "/packages", "TQDM_POSITION": "-1", "HOME": "/tmp", "USER": "researcher"}
    submit(
        api,
        "training",
        "vision",
        ["python3", "-c", Path(__file__).with_name("training.py").read_text(), str(TRAINING_S)],
        env=[{"name": name, "value": value} for name, value in variables.items()],
        volumeMounts=[{"name": "packages", "mountPath": "/packages", "readOnly": True}],
        spec={"volumes": [{"name": "packages", "hostPath": packages}]},
    )


def routed_tenant(plane, namespace):
    """A client that may only read that namespace's pods and Events."""
    within = f"--namespace={namespace}"
    plane.kubectl("create", "namespace", namespace)
    plane.kubectl("label", "namespace", namespace, f"{keys.SCHEDULE}=true")
    plane.kubectl("create", within, "serviceaccount", "tenant")
    plane.kubectl(
        "create",
        within,
        "rolebinding",
        "tenant",
        "--clusterrole=view",
        f"--serviceaccount={namespace}:tenant",
    )
    wait_until(lambda: plane.api.find("ServiceAccount", "default", namespace=namespace))
    wait_until(lambda: trial_scheduler(plane.api, namespace) == keys.SCHEDULER_NAME, "the webhook")
    return plane.api_for(plane.issue_token("tenant", namespace=namespace))


def forecast(api, namespace):
    """The Event's words, and its data."""
    for event in api.list("Event", namespace=namespace, fields=f"reason={REASON}"):
        return event["message"], msgspec.json.decode(
            event["metadata"]["annotations"][keys.FORECAST], type=Notice
        )
    return "", None


def run_of(api, name, namespace):
    """When its container started and ended, once it has."""
    statuses = api.get("Pod", name, namespace=namespace)["status"].get("containerStatuses", [])
    for run in filter(None, (each["state"].get("terminated") for each in statuses)):
        assert run["exitCode"] == 0, run
        return [parse_moment(run[key]).timestamp() for key in ("startedAt", "finishedAt")]
    return None


def test_its_end_is_known_at_a_quarter_and_another_tenant_sees_a_start(plane, deployed):
    api, capacity = plane.api, {"status": {"capacity": {keys.GPU_RESOURCE: "1"}}}
    roll_out(plane)
    plane.kubectl("patch", "node", NODE, "--subresource=status", "--patch", json.dumps(capacity))
    lab, guest = routed_tenant(plane, "vision"), routed_tenant(plane, "guests")
    plane.kubectl("apply", "--namespace=vision", "--filename", CHECKOUT / "deploy/progress.yaml")

    train(api)
    plane.kubectl("wait", "--namespace=vision", "pod/training", "--for=condition=Ready", "--timeout=60s")
    submit(api, "behind", "guests", ["true"])
    seen = {}
    while not (run := run_of(api, "training", "vision")):
        done = re.findall(
            r"(\d+)%\|.*\| \d+/\d{3,} ", plane.kubectl("logs", "--namespace=vision", "training", "--tail=5")
        )
        for percent in (25, 50, 75):
            if done and int(done[-1]) >= percent and percent not in seen:
                seen[percent] = forecast(lab, "vision"), forecast(guest, "guests")
        time.sleep(1)
    (start, end), (next_start, _) = run, wait_until(lambda: run_of(api, "behind", "guests"))

    print(f"\nThe training ran for {end - start:.0f} s. Errors are shares of that.")
    errors = {}
    for percent, ((_, own), (words, behind)) in seen.items():
        errors[percent] = [
            (at - real) / (end - start) for at, real in ((own.end.at, end), (behind.start.at, next_start))
        ]
        print("{}% done: its end {:+.1%}, the start behind it {:+.1%}".format(percent, *errors[percent]))
        print(f"  the other tenant reads: {words}")
        assert "vision" not in words and "training" not in words
    assert abs(errors[25][0]) <= 0.1
