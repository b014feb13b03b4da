"""Every kustomization and example, applied to a real API server that enforces Pod Security."""

import json
import shutil

import msgspec
import pytest
import yaml

from firstdone.demo.control_plane import ControlPlane
from firstdone.demo.dict_api import path
from firstdone.demo.errors import LocalClusterError
from firstdone.kube.client import ApiError
from firstdone.kube.objects import PodObject
from firstdone.workload.pod import read_pod
from tests.control_plane.checkout import DEPLOY, KUBERNETES_VERSION
from tests.control_plane.examples import BY_DEVICE_PLUGIN, EXAMPLES, template_in

# Those left out have tests of their own.
OVERLAYS = sorted(
    {folder.name for folder in (DEPLOY / "overlays").iterdir()} - {"default-scheduler", "routing"}
)
# It takes a fraction of the time, and refuses an unknown field without kubectl's validation.
ON_THE_SERVER = "--server-side", "--force-conflicts", "--validate=false", "--kustomize"
NVIDIA_RUNTIME = json.dumps(
    {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": "nvidia"},
        "handler": "nvidia",
    }
)


@pytest.fixture(scope="module")
def plane():
    """Not the shared one, since these tests change what is installed."""
    with ControlPlane(version=KUBERNETES_VERSION) as plane:
        plane.kubectl("apply", "--filename=-", stdin=NVIDIA_RUNTIME)
        yield plane


def install(plane, *source):
    """Return the scheduler's and the probe's pods as admitted. A warning from the server is a failure."""
    plane.kubectl("apply", "--warnings-as-errors", *source)
    return admit(plane, "Deployment", "firstdone"), admit(plane, "DaemonSet", "firstdone-probe")


def admit(plane, kind, name, *, into=None):
    template = plane.api.get(kind, name, namespace=name)["spec"]["template"]
    template["metadata"]["name"] = name
    return plane.api.request("POST", path("Pod", "", into or name) + "?dryRun=All", template)["spec"]


@pytest.fixture(scope="module")
def overlay(plane):
    plane.kubectl("apply", *ON_THE_SERVER, DEPLOY)
    # Only the two controllers differ.
    flags = ("--selector=app.kubernetes.io/component", *ON_THE_SERVER)
    return {name: install(plane, *flags, DEPLOY / "overlays" / name) for name in OVERLAYS}


class TestTheRenderedFile:
    def test_is_in_step_with_the_kustomization(self, plane):
        _, _, rendered = (DEPLOY / "firstdone.yaml").read_text().partition("\n")
        assert rendered == plane.kubectl("kustomize", DEPLOY), "run deploy/render"

    def test_installs_a_probe_that_takes_no_gpu_and_no_privilege(self, plane):
        _, probe = install(plane, "--filename", DEPLOY / "firstdone.yaml")
        (container,) = probe["containers"]
        assert "nvidia.com/gpu" not in container["resources"]["limits"]
        assert "nvidia.com/gpu" in [toleration["key"] for toleration in probe["tolerations"]]
        assert container["securityContext"]["capabilities"] == {
            "drop": ["ALL"],
            "add": ["DAC_OVERRIDE", "FOWNER"],
        }

    def test_leaves_the_speeds_to_the_extender_and_labels_everything_for_removal(self):
        objects = [item["metadata"] for item in yaml.safe_load_all((DEPLOY / "firstdone.yaml").read_text())]
        assert "firstdone-speeds" not in [metadata["name"] for metadata in objects]
        assert {metadata["labels"]["app.kubernetes.io/name"] for metadata in objects} == {"firstdone"}


class TestOverlays:
    def test_pod_security_is_enforced(self, plane, overlay):
        with pytest.raises(ApiError, match='violates PodSecurity "restricted'):
            admit(plane, "DaemonSet", "firstdone-probe", into="firstdone")

    def test_an_unknown_field_would_be_refused(self, plane, overlay):
        misspelt = (DEPLOY / "base/probe.yaml").read_text().replace("livenessProbe", "livenesProbe")
        with pytest.raises(LocalClusterError, match="livenesProbe"):
            plane.kubectl("apply", *ON_THE_SERVER[:-1], "--filename=-", stdin=misspelt)

    def test_only_amd_and_gke_are_privileged(self, overlay):
        privileged = [
            name
            for name, (_, probe) in overlay.items()
            if probe["containers"][0]["securityContext"].get("privileged")
        ]
        assert privileged == ["amd", "gke"]

    def test_gke_mounts_the_driver_beside_the_models(self, overlay):
        mounts = overlay["gke"][1]["containers"][0]["volumeMounts"]
        assert {"/usr/local/nvidia", "/models"} <= {mount["mountPath"] for mount in mounts}

    def test_bottlerocket_asks_for_every_gpu_by_a_mount(self, overlay):
        probe = overlay["eks-bottlerocket"][1]
        paths = {volume["name"]: volume.get("hostPath", {}).get("path") for volume in probe["volumes"]}
        mounts = {each["mountPath"]: paths[each["name"]] for each in probe["containers"][0]["volumeMounts"]}
        assert mounts["/var/run/nvidia-container-devices/all"] == "/dev/null"

    def test_the_gpu_operator_and_k3s_use_the_nvidia_runtime(self, overlay):
        runtimes = {
            name: probe["runtimeClassName"]
            for name, (_, probe) in overlay.items()
            if "runtimeClassName" in probe
        }
        assert runtimes == {"gpu-operator": "nvidia", "k3s": "nvidia"}

    def test_cpu_only_hides_the_gpus(self, overlay):
        (container,) = overlay["cpu-only"][1]["containers"]
        assert {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"} in container["env"]
        usual = overlay["k3s"][1]["containers"][0]["args"]
        assert container["args"] == [flag.replace("--size=4Gi", "--size=1Gi") for flag in usual] != usual

    def test_only_shadow_changes_the_mode(self, overlay):
        shadowed = [
            name
            for name, (scheduler, _) in overlay.items()
            if "--mode=shadow" in scheduler["containers"][0]["args"]
        ]
        assert shadowed == ["shadow"]

    def test_beside_the_default_scheduler_only_the_extender_runs_on_the_hosts_loopback(self, plane):
        plane.kubectl("apply", "--warnings-as-errors", *ON_THE_SERVER, DEPLOY / "overlays/default-scheduler")
        pod = admit(plane, "DaemonSet", "firstdone")
        (extender,) = pod["containers"]
        assert pod["hostNetwork"]
        assert "--scheduler-name=default-scheduler" in extender["args"]
        listening = [flag.partition("=")[2] for flag in extender["args"] if "listen" in flag]
        assert listening == ["127.0.0.1:8888", "127.0.0.1:9888"]
        its_rights = plane.api_for(plane.issue_token(pod["serviceAccountName"], namespace="firstdone"))
        with pytest.raises(ApiError, match="not found"):
            its_rights.get("Lease", "kube-scheduler", namespace="kube-system")

    def test_components_combine_and_the_models_folder_moves(self, plane, tmp_path):
        kustomization = shutil.copytree(DEPLOY, tmp_path / "deploy") / "kustomization.yaml"
        text = kustomization.read_text()
        for name in ("gpu-operator", "shadow"):
            text = text.replace(f"# - components/{name}", f"- components/{name}")
        kustomization.write_text(text)
        manifest = kustomization.parent / "base/probe.yaml"
        manifest.write_text(manifest.read_text().replace("/var/lib/models", "/mnt/nvme/models"))
        scheduler, probe = install(plane, *ON_THE_SERVER, kustomization.parent)
        assert "--mode=shadow" in scheduler["containers"][0]["args"]
        assert probe["runtimeClassName"] == "nvidia"
        assert probe["volumes"][0]["hostPath"]["path"] == "/mnt/nvme/models"


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
def test_an_example_applies_and_firstdone_understands_its_pod(plane, example):
    plane.kubectl("apply", "--warnings-as-errors", "--filename=-", stdin=example)
    pod = read_pod(msgspec.convert(template_in(example), PodObject), now=0)
    assert (pod.scheduler, pod.scheduling.error, pod.scheduling.warnings) == ("firstdone", None, ())
    assert pod.described.model_size or pod.described.duration or pod.described.bare
    assert pod.described.gpus or example not in BY_DEVICE_PLUGIN.values()
