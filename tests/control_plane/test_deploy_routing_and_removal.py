"""The routing overlay, and deploy/uninstall, which must undo it too."""

import pytest

from firstdone.demo.control_plane import WITHOUT_KUBELETS, ControlPlane
from firstdone.demo.patience import wait_until
from firstdone.kube import keys
from tests.control_plane.checkout import DEPLOY, run_script

WITH_MUTATING_POLICIES = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)
ANNOTATED = {"firstdone.dev/tokens": "5k"}


def pod(name, annotations, *, namespace="default", **spec):
    metadata = {"name": name, "namespace": namespace, "annotations": annotations}
    return {
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"containers": [{"name": "main", "image": "main"}], **spec},
    }


def scheduler_of(plane, annotations, **spec):
    admitted = plane.api.request(
        "POST", "/api/v1/namespaces/default/pods?dryRun=All", pod("job", annotations, **spec)
    )
    return admitted["spec"]["schedulerName"]


@pytest.fixture(scope="module")
def plane():
    """Always the default version: older ones have no MutatingAdmissionPolicy."""
    with ControlPlane(api_flags=WITHOUT_KUBELETS + WITH_MUTATING_POLICIES) as plane:
        plane.nursery.start(
            "kube-controller-manager",
            [
                plane.programs / "kube-controller-manager",
                f"--kubeconfig={plane.kubeconfig}",
                "--controllers=namespace",
                "--leader-elect=false",
                "--secure-port=0",
            ],
        )
        yield plane


@pytest.fixture
def routing(plane):
    plane.kubectl("apply", "--kustomize", DEPLOY / "overlays/routing")
    wait_until(lambda: scheduler_of(plane, ANNOTATED) == "firstdone", "the policy to be in force")


def test_only_annotated_pods_that_name_no_scheduler_are_routed(plane, routing):
    assert scheduler_of(plane, None) == "default-scheduler"
    assert scheduler_of(plane, {"example.com/tokens": "5k"}) == "default-scheduler"
    assert scheduler_of(plane, ANNOTATED, schedulerName="volcano") == "volcano"


def test_removal_leaves_only_what_users_wrote(plane, routing):
    api, declared = plane.api, {"firstdone.dev/gpu": "declared"}
    measured = {keys.PROFILE: "{}", keys.SUMMARY: "two\nlines", keys.MODELS: "{}"}
    for name, annotations in {"a": declared | measured, "b": measured, "c": None}.items():
        api.create({"kind": "Node", "metadata": {"name": name, "annotations": annotations}})
    api.create(pod("placed", ANNOTATED | {keys.ESTIMATE: "{}"}, nodeName="a"))
    api.create(
        pod(
            "placed",
            ANNOTATED | {keys.ESTIMATE: "{}", keys.WOKEN: "1"},
            namespace="kube-public",
            nodeName="b",
        )
    )
    api.create(pod("held", ANNOTATED | {keys.WOKEN: "1"}))
    api.create({"kind": "ConfigMap", "metadata": {"name": "firstdone-speeds", "namespace": "firstdone"}})

    removal = run_script(DEPLOY / "uninstall", plane=plane)

    assert removal.returncode == 0, removal.stderr
    assert [node["metadata"].get("annotations") for node in api.list("Node")] == [declared, None, None]
    assert [pod["metadata"]["annotations"] for pod in api.list("Pod")] == [ANNOTATED] * 3
    assert not plane.kubectl("get", "--ignore-not-found", "--kustomize", DEPLOY / "overlays/routing")
    stranded = removal.stdout.partition("will wait until")[2]
    assert "held" in stranded and "placed" not in stranded
    again = run_script(DEPLOY / "uninstall", plane=plane)
    assert again.returncode == 0, again.stderr
