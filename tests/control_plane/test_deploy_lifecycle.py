"""Installing, upgrading and removing firstdone on a real API server, by Helm and by kustomize."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from firstdone.cli.main import app
from firstdone.cluster.config_map import SPEEDS
from firstdone.cluster.presence import scheduler_is_running, trial_scheduler
from firstdone.demo.control_plane import ControlPlane
from firstdone.demo.installation import Installation
from firstdone.demo.patience import wait_until
from firstdone.formats.speeds import read_table
from firstdone.kube import keys
from firstdone.kube.client import Api, ApiError
from firstdone.server.certificates import CONFIGURATION
from tests.builders import node, pod
from tests.control_plane.checkout import DEPLOY, KUBERNETES_VERSION, ROOT, run_script
from tests.control_plane.doctoring import examine
from tests.control_plane.helm import Helm, HelmError

RELEASED = Path(__file__).parent / "fixtures/firstdone-c67bd5b.yaml"
LEARNED = (ROOT / "tests/estimate/learned/fixtures/speeds-v2.json").read_text()
ANNOTATED = {"firstdone.dev/tokens": "5k"}


@pytest.fixture(scope="module")
def own_plane():
    with ControlPlane(version=KUBERNETES_VERSION) as plane:
        plane.start_controllers("namespace-controller", "job-controller")
        yield plane


@pytest.fixture
def plane(own_plane):
    lasting = len(own_plane.nursery.children)
    yield own_plane
    for child in own_plane.nursery.children[lasting:]:
        child.stop()
    own_plane.api.delete("Pod")
    own_plane.api.patch("Namespace", "default", {"metadata": {"labels": {keys.SCHEDULE: None}}})


def learn(plane, namespace):
    """Return what `firstdone speeds` then finds, without being told where."""
    plane.api.create(SPEEDS.document(LEARNED, namespace))
    return speeds(plane)


def speeds(plane):
    result = CliRunner().invoke(app, ["speeds", "export", "-ojson", f"--kubeconfig={plane.kubeconfig}"])
    text = json.loads(result.stdout)["data"][SPEEDS.key]
    assert read_table(text).entries
    return text


def pod_of(plane, kind, name, namespace):
    return plane.api.get(kind, name, namespace=namespace)["spec"]["template"]["spec"]


def trust(plane):
    return plane.api.request("GET", CONFIGURATION)["webhooks"][0]["clientConfig"]["caBundle"]


def uninstall(plane, helm, namespace):
    """Runs the hook's command in place of a kubelet. Returns what it printed, and whether Helm went on."""
    known = plane.api.list("Pod", namespace=namespace)
    with ThreadPoolExecutor() as pool:
        removal = pool.submit(helm.run, "uninstall", "firstdone", f"--namespace={namespace}")
        uids = {each["metadata"]["uid"] for each in known}
        (hook,) = wait_until(
            lambda: [
                p for p in plane.api.list("Pod", namespace=namespace) if p["metadata"]["uid"] not in uids
            ]
        )
        token = plane.issue_token(hook["spec"]["serviceAccountName"], namespace=namespace)
        check = subprocess.run(
            [sys.executable, *hook["spec"]["containers"][0]["command"][1:]],
            env={"KUBECONFIG": str(plane.kubeconfig_for(token)), "PATH": os.defpath},
            capture_output=True,
            text=True,
        )
        ended = {"status": {"phase": "Failed" if check.returncode else "Succeeded"}}
        plane.api.patch("Pod", hook["metadata"]["name"], ended, namespace=namespace, status=True)
        return check.stderr, removal.exception() is None


def wait_for_the_probes_namespace_to_go(plane):
    wait_until(lambda: not plane.api.find("Namespace", "firstdone-probe"), "the namespace to go")


def test_the_chart_works_in_any_namespace_and_its_removal_strands_no_pod(plane, tmp_path):
    api, helm = plane.api, Helm(tmp_path, kubeconfig=plane.kubeconfig)
    flags = "--namespace=gpus", "--create-namespace"
    notes = helm.upgrade(*flags, "--set=mode=shadow,routing.enabled=true,progress.namespaces={default}")
    assert "in shadow mode" in notes and not api.find("Namespace", "firstdone")
    _, scheduler = pod_of(plane, "Deployment", "firstdone", "gpus")["containers"]
    assert scheduler["image"].endswith(":" + api.request("GET", "/version")["gitVersion"])
    learned = learn(plane, "gpus")

    installation = Installation(plane, already_in="gpus")
    installation.start_firstdone(leader_election=True, routing=True)
    wait_until(lambda: trial_scheduler(api, "kube-public") == "firstdone", "annotated pods to be routed")
    assert trial_scheduler(api, "kube-system") == "default-scheduler"
    assert not {"configuration", "rights", "versions", "webhook", "metrics"} & set(examine(plane).not_ok)
    assert scheduler_is_running(Api(plane.kubeconfig), "firstdone", time.time())
    for namespace, answer in (("default", "not found"), ("kube-public", "lacks the right to get pods/log")):
        with pytest.raises(ApiError, match=answer):
            Api(installation.kubeconfig).call("GET", f"/api/v1/namespaces/{namespace}/pods/any/log")

    installation.route("default")
    trusted = trust(plane)
    helm.upgrade(*flags, "--set=mode=plan")
    assert "--mode=shadow" not in pod_of(plane, "Deployment", "firstdone", "gpus")["containers"][0]["args"]
    wait_until(lambda: trial_scheduler(api, "kube-public") == "default-scheduler", "routing.enabled to end")
    assert (trust(plane), trial_scheduler(api, "default")) == (trusted, "firstdone")

    api.create(pod("waiting", spec={"schedulerName": "default-scheduler"}))
    printed, went_on = uninstall(plane, helm, "gpus")
    assert "default/waiting" in printed and "To drain them" in printed and not went_on
    helm.run("rollback", "firstdone", "2", "--namespace=gpus")
    helm.upgrade(*flags)
    assert speeds(plane) == learned

    api.create({"kind": "ConfigMap", "metadata": {"name": "anothers", "namespace": "gpus"}})
    for child in plane.nursery.children[-2:]:
        child.stop()
    removal = run_script(DEPLOY / "uninstall", "--force", plane=plane)
    assert removal.returncode == 0 and "default/waiting" in removal.stderr, removal.stderr
    left = plane.kubectl("get", "-n=gpus", "-o=name", "all,configmaps,secrets,leases,roles,networkpolicies")
    assert left.split() == ["configmap/anothers"]
    assert examine(plane).findings("scheduler")[1]["subjects"] == ["default/waiting"]
    assert scheduler_is_running(Api(plane.kubeconfig), "firstdone", time.time()) is False


def test_the_released_chart_upgrades_and_what_was_learned_outlasts_its_removal(plane, tmp_path):
    (released := tmp_path / "released/templates").mkdir(parents=True)
    (released.parent / "Chart.yaml").write_text("{apiVersion: v2, name: firstdone, version: 0.1.0}")
    objects = list(yaml.safe_load_all(RELEASED.read_text()))
    (released / "all.yaml").write_text(yaml.safe_dump_all(objects[1:]))
    helm = Helm(tmp_path, kubeconfig=plane.kubeconfig, major=3)
    helm.run("install", "firstdone", released.parent, "--namespace=firstdone", "--create-namespace")
    learned = learn(plane, "firstdone")

    helm.upgrade("--reset-then-reuse-values", "--set=platform=k3s")
    assert pod_of(plane, "DaemonSet", "firstdone-probe", "firstdone-probe")["runtimeClassName"] == "nvidia"
    assert not {"configuration", "rights", "versions"} & set(examine(plane).not_ok)

    assert uninstall(plane, helm, "firstdone") == ("", True)
    wait_for_the_probes_namespace_to_go(plane)
    left = plane.kubectl(
        "get", "--ignore-not-found", "--output=name", "--filename", DEPLOY / "firstdone.yaml"
    )
    assert left.split() == ["namespace/firstdone"]
    assert speeds(plane) == learned
    plane.api.delete("ConfigMap", namespace="firstdone")


def test_the_released_manifests_upgrade_move_to_helm_and_leave_only_what_users_wrote(plane, tmp_path):
    api = plane.api
    earlier = plane.kubectl("apply", "--output=name", "--filename", RELEASED).split()
    uid = api.get("Deployment", "firstdone", namespace="firstdone")["metadata"]["uid"]
    learned = learn(plane, "firstdone")
    assert examine(plane).not_ok["rights"] == "problem"

    apply = "apply", "--output=name", "--kustomize", DEPLOY / "overlays/routing"
    # Only the scheduler's configuration is named for its content.
    (left_over,) = set(earlier) - set(plane.kubectl(*apply).split())
    assert left_over.startswith("configmap/firstdone-scheduler-")
    plane.kubectl("apply", "--namespace=default", "--filename", DEPLOY / "progress.yaml")
    assert not {"configuration", "rights"} & set(examine(plane).not_ok)
    installation = Installation(plane, already_in="firstdone")
    extender = installation.start_extender(installation.webhook_flag)
    wait_until(lambda: trial_scheduler(api, "default") == "firstdone", "annotated pods to be routed")
    trusted = trust(plane)
    extender.child.stop()
    plane.kubectl(*apply)
    assert trust(plane) == trusted

    helm = Helm(tmp_path, kubeconfig=plane.kubeconfig)
    with pytest.raises(HelmError, match="cannot be imported"):
        helm.upgrade()
    helm.upgrade("--set=routing.enabled=true", "--take-ownership", "--server-side=false")
    assert api.get("Deployment", "firstdone", namespace="firstdone")["metadata"]["uid"] == uid
    assert (trust(plane), speeds(plane)) == (trusted, learned)

    declared = {"firstdone.dev/gpu": "declared"}
    api.create(node("a", gpu="declared", probe={"summary": "two\nlines", "profile": "{}"}))
    for name, namespace, on in (
        ("placed", "default", "a"),
        ("placed", "kube-public", "a"),
        ("held", "default", ""),
    ):
        written = dict.fromkeys((keys.ESTIMATE, keys.WOKEN, keys.FORECAST, keys.HELD_SINCE), "1")
        api.create(pod(name, on=on, meta={"namespace": namespace, "annotations": ANNOTATED | written}))

    refusal = run_script(DEPLOY / "uninstall", plane=plane)
    assert refusal.returncode == 1 and "default/held" in refusal.stderr and "placed" not in refusal.stderr
    assert trust(plane) == trusted
    api.delete("Pod", "held")
    for _ in range(2):
        removal = run_script(DEPLOY / "uninstall", plane=plane)
        assert removal.returncode == 0, removal.stderr
    assert [each["metadata"]["annotations"] for each in api.list("Node")] == [declared]
    assert [each["metadata"]["annotations"] for each in api.list("Pod")] == [ANNOTATED] * 2
    assert not plane.kubectl("get", "--ignore-not-found", "--kustomize", DEPLOY / "overlays/routing")
    assert "firstdone" not in plane.kubectl("get", "--all-namespaces", "roles,rolebindings")
