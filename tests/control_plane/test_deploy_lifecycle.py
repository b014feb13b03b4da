"""Installing, upgrading and removing firstdone on a real API server, with the speeds kept throughout."""

from pathlib import Path

import pytest

from firstdone.demo.control_plane import ControlPlane
from firstdone.demo.dict_api import path
from firstdone.formats.speeds import CONFIG_MAP, DATA_KEY
from tests.control_plane.checkout import DEPLOY, KUBERNETES_VERSION, ROOT
from tests.control_plane.doctoring import examine
from tests.control_plane.helm import Helm, HelmError

EARLIER_MANIFESTS = Path(__file__).parent / "fixtures/firstdone-6f92bab.yaml"
SPEEDS = {DATA_KEY: (ROOT / "tests/estimate/learned/fixtures/speeds-v1.json").read_text()}


@pytest.fixture(scope="module")
def own_plane():
    with ControlPlane(version=KUBERNETES_VERSION) as plane:
        yield plane


@pytest.fixture
def plane(own_plane):
    """With a namespace firstdone that holds nothing but learned speeds."""
    own_plane.api.create({"kind": "Namespace", "metadata": {"name": "firstdone"}})
    metadata = {"name": CONFIG_MAP, "namespace": "firstdone"}
    own_plane.api.create({"kind": "ConfigMap", "metadata": metadata, "data": SPEEDS})
    yield own_plane
    own_plane.api.delete("ConfigMap", namespace="firstdone")
    own_plane.api.delete("Namespace", "firstdone")
    finish_deleting(own_plane, "firstdone")


def finish_deleting(plane, name):
    """As the namespace controller would, five seconds later."""
    namespace = plane.api.get("Namespace", name)
    assert namespace["status"]["phase"] == "Terminating"
    plane.api.request("PUT", path("Namespace", name, "") + "/finalize", namespace | {"spec": {}})


def pod_of(plane, kind, name):
    return plane.api.get(kind, name, namespace=name)["spec"]["template"]["spec"]


def assert_that_uninstalling_leaves_only_the_namespace_and_the_speeds(plane, helm):
    helm.run("uninstall", "firstdone", "--namespace=firstdone")
    finish_deleting(plane, "firstdone-probe")
    left = plane.kubectl(
        "get", "--ignore-not-found", "--output=name", "--filename", DEPLOY / "firstdone.yaml"
    )
    assert left.split() == ["namespace/firstdone"]
    assert plane.api.get("Namespace", "firstdone")["status"]["phase"] == "Active"
    assert plane.api.get("ConfigMap", CONFIG_MAP, namespace="firstdone")["data"] == SPEEDS


@pytest.mark.parametrize("major", [3, 4])
def test_the_chart_installs_upgrades_and_uninstalls(plane, tmp_path, major):
    helm = Helm(tmp_path, kubeconfig=plane.kubeconfig, major=major)
    namespace = plane.api.get("Namespace", "firstdone")
    assert "in shadow mode" in helm.upgrade("--set=mode=shadow,platform=k3s")
    extender, scheduler = pod_of(plane, "Deployment", "firstdone")["containers"]
    assert "--mode=shadow" in extender["args"]
    assert scheduler["image"].endswith(":" + plane.api.request("GET", "/version")["gitVersion"])
    assert not {"configuration", "rights", "versions"} & set(examine(plane).not_ok)

    helm.upgrade("--set=mode=plan")
    assert "--mode=shadow" not in pod_of(plane, "Deployment", "firstdone")["containers"][0]["args"]
    assert "runtimeClassName" not in pod_of(plane, "DaemonSet", "firstdone-probe")

    assert_that_uninstalling_leaves_only_the_namespace_and_the_speeds(plane, helm)
    assert plane.api.get("Namespace", "firstdone") == namespace


def test_earlier_manifests_upgrade_by_a_plain_apply_and_then_move_to_helm(plane, tmp_path):
    earlier = plane.kubectl("apply", "--output=name", "--filename", EARLIER_MANIFESTS).split()
    uid = plane.api.get("Deployment", "firstdone", namespace="firstdone")["metadata"]["uid"]
    assert examine(plane).not_ok["rights"] == "problem"

    present = plane.kubectl("apply", "--output=name", "--kustomize", DEPLOY / "overlays/k3s").split()
    assert not {"configuration", "rights"} & set(examine(plane).not_ok)
    # Only the scheduler's configuration is named for its content.
    assert all(name.startswith("configmap/firstdone-scheduler-") for name in set(earlier) - set(present))

    helm = Helm(tmp_path, kubeconfig=plane.kubeconfig)
    with pytest.raises(HelmError, match="cannot be imported"):
        helm.upgrade()
    helm.upgrade("--set=platform=k3s,mode=score", "--take-ownership", "--server-side=false")
    scheduler = plane.api.get("Deployment", "firstdone", namespace="firstdone")
    assert scheduler["metadata"]["uid"] == uid
    assert "--mode=score" in scheduler["spec"]["template"]["spec"]["containers"][0]["args"]
    helm.upgrade("--set=platform=generic")
    assert "runtimeClassName" not in pod_of(plane, "DaemonSet", "firstdone-probe")

    assert_that_uninstalling_leaves_only_the_namespace_and_the_speeds(plane, helm)


def test_a_release_in_another_namespace_is_refused(plane, tmp_path):
    with pytest.raises(HelmError, match="give --namespace firstdone"):
        Helm(tmp_path, kubeconfig=plane.kubeconfig).upgrade("--namespace=default")
    assert not plane.api.list("Deployment")
