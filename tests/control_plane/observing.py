"""What a user would look at: where a pod went, what was said of it, and the extender's metrics."""

import json
from functools import partial

import urllib3
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from firstdone.cli.main import app
from firstdone.demo.patience import wait_until

STORAGE_KINDS = "PersistentVolumeClaim", "PersistentVolume", "StorageClass"


def bound_node(api, name):
    return api.get("Pod", name)["spec"].get("nodeName")


def node_of(api, name, **patience):
    return wait_until(lambda: bound_node(api, name), f"{name} to be bound", **patience)


def place(api, pod):
    """Where the pod goes. It is then deleted, to leave the cluster as it was."""
    name = api.create(pod)["metadata"]["name"]
    node = node_of(api, name)
    api.delete("Pod", name)
    return node


def annotation(api, name, key):
    return api.get("Pod", name)["metadata"].get("annotations", {}).get(f"firstdone.dev/{key}")


def estimate_of(api, name):
    return json.loads(wait_until(lambda: annotation(api, name, "estimate"), f"an estimate on {name}"))


def event_of(api, name, reason):
    fields = f"involvedObject.name={name},reason={reason}"
    return wait_until(lambda: api.list("Event", fields=fields), f"a {reason} Event for {name}")[0]


def refusal_of(api, name, containing=""):
    """The message that `kubectl describe pod` shows for a pod that is not scheduled."""

    def message():
        pod = api.get("Pod", name)
        assert "nodeName" not in pod["spec"], f"{name} was bound to {pod['spec']['nodeName']}"
        text = "".join(condition.get("message", "") for condition in pod["status"].get("conditions", []))
        return containing in text and text

    return wait_until(message, f"{name} to be refused with {containing!r}")


def metric(extender, name, **labels):
    """The sum of the matching samples."""
    text = urllib3.request("GET", f"{extender.metrics_url}/metrics").data.decode()
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


def add_all(api, extender, *documents):
    """Create nodes and bound pods, and wait until the extender's watches have them."""
    for document in documents:
        api.create(document)
    settle(api, extender)


def add_storage(api, *documents):
    """Create claims, volumes and classes, each with the status that the controllers would give it."""
    for document in documents:
        api.create(document)
        if "status" in document:
            api.patch(
                document["kind"], document["metadata"]["name"], {"status": document["status"]}, status=True
            )


def delete_all(api, *kinds):
    """No controller is there to take their finalizers off."""
    for kind in kinds:
        items = [item["metadata"] for item in api.list(kind)]
        for metadata in filter(lambda each: each.get("finalizers"), items):
            unprotected = {"metadata": {"finalizers": None}}
            api.patch(kind, metadata["name"], unprotected, namespace=metadata.get("namespace", ""))
        for namespace in {metadata.get("namespace", "") for metadata in items}:
            api.delete(kind, namespace=namespace)


def explained(plane, *arguments, manifest=None):
    """`firstdone explain -o json`, on the live cluster."""
    words = [
        "explain",
        f"--kubeconfig={plane.kubeconfig}",
        "-o",
        "json",
        *arguments,
        *(["-f", "-"] if manifest else []),
    ]
    result = CliRunner().invoke(app, words, input=json.dumps(manifest))
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def settle(api, extender):
    pods = [pod for pod in api.list("Pod") if pod["status"]["phase"] not in ("Succeeded", "Failed")]
    expected = len(api.list("Node")), sum("nodeName" in pod["spec"] for pod in pods)
    wait_until(
        lambda: (metric(extender, "firstdone_nodes"), metric(extender, "firstdone_running_pods")) == expected,
        "the extender to catch up",
    )


def replanned(extender):
    """Waits for a plan that knows all that the extender knows now. The next may have begun already."""
    plans = partial(metric, extender, "firstdone_plan_duration_seconds_count")
    before = plans()
    wait_until(lambda: plans() >= before + 2, "a new plan")
