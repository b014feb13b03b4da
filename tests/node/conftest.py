"""A cluster of one real node: containerd, kubelet, kube-proxy and the controllers."""

import json
import os
import shutil
import socket
import subprocess

import pytest

from firstdone.demo.control_plane import ControlPlane
from firstdone.demo.patience import wait_until
from tests.control_plane.checkout import KUBERNETES_VERSION
from tests.node.images import ARCHIVES, BUILT, CHECKOUT, FAILED, PAUSE, SCRATCH

NODE = "firstdone-node"
POD_NETWORK = "10.244.0.0/24"
BUILD_PATIENCE_S = 1200

CONTAINERD = f"""
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{PAUSE}"
  # Root in a sandbox may lack CAP_SYS_RESOURCE.
  restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/usr/lib/cni"
  conf_dir = "{SCRATCH / "cni"}"
"""
BRIDGE = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "type": "bridge",
    "isDefaultGateway": True,
    "ipam": {"type": "host-local", "subnet": POD_NETWORK},
}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    # The host is not this kubelet's to manage.
    "protectKernelDefaults": True,
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "oomScoreAdj": 0,
    "failSwapOn": False,
    "evictionHard": {"memory.available": "1Mi"},
    "imageGCHighThresholdPercent": 100,
    "volumePluginDir": "/var/lib/volume-plugins",
    # Lets `kubectl logs` through without client certificates. Nothing outside this network can connect.
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
}


def write(name, text):
    file = SCRATCH / name
    file.parent.mkdir(exist_ok=True)
    file.write_text(text)
    return file


def shrink_the_probes_test_file():
    """The one change to what is shipped. On a small virtual machine, timing 4 GiB takes minutes."""
    for file in (CHECKOUT / "deploy/base/probe.yaml", CHECKOUT / "deploy/chart/files/platforms.yaml"):
        file.write_text(file.read_text().replace("4Gi", "128Mi"))


def start_runtime(plane):
    write("cni/pods.conf", json.dumps(BRIDGE))
    plane.nursery.start(
        "containerd",
        [shutil.which("containerd"), f"--config={write('containerd.toml', CONTAINERD)}"],
        is_ready=lambda: os.access("/run/containerd/containerd.sock", os.F_OK),
    )


def import_images_as_they_are_built():
    def imported_all():
        if FAILED.exists():
            pytest.exit("the images could not be built", returncode=1)
        was_built = BUILT.exists()
        for archive in ARCHIVES.glob("*.tar"):
            subprocess.run(["ctr", "--namespace=k8s.io", "images", "import", archive], check=True)
            archive.unlink()
        return was_built

    wait_until(imported_all, "the images to be built", timeout_s=BUILD_PATIENCE_S)


def start_kubernetes(plane, address):
    def start(program, *flags):
        plane.nursery.start(program, [plane.programs / program, f"--kubeconfig={plane.kubeconfig}", *flags])

    start("kube-scheduler", "--leader-elect=false", "--secure-port=0")
    start(
        "kube-controller-manager",
        "--leader-elect=false",
        "--secure-port=0",
        f"--root-ca-file={plane.certificate}",
        f"--flex-volume-plugin-dir={KUBELET['volumePluginDir']}",
    )
    start("kubelet", f"--config={write('kubelet.json', json.dumps(KUBELET))}", f"--node-ip={address}")
    # The zeros leave the kernel's connection tracking as it is.
    start(
        "kube-proxy",
        f"--cluster-cidr={POD_NETWORK}",
        "--oom-score-adj=0",
        "--conntrack-max-per-core=0",
        "--conntrack-tcp-timeout-established=0",
        "--conntrack-tcp-timeout-close-wait=0",
    )


@pytest.fixture(scope="session")
def cluster():
    address = os.environ.get("FIRSTDONE_NODE_ADDRESS")
    if not address or socket.gethostname() != NODE:
        pytest.exit("a kubelet may only start in the namespaces that `make test-node` makes", returncode=1)
    flags = ["--kubelet-preferred-address-types=InternalIP"]
    with ControlPlane(version=KUBERNETES_VERSION, address=address, api_flags=flags) as plane:
        start_runtime(plane)
        start_kubernetes(plane, address)
        wait_until(lambda: plane.api.find("Node", NODE), "the kubelet to register")
        plane.kubectl("wait", "--for=condition=Ready", f"node/{NODE}", "--timeout=60s")
        yield plane


@pytest.fixture(scope="session")
def deployed(cluster):
    import_images_as_they_are_built()
    shrink_the_probes_test_file()
    cluster.kubectl("apply", "--kustomize", CHECKOUT / "deploy")


@pytest.fixture
def plane(cluster, request):
    failures = request.session.testsfailed
    yield cluster
    if request.session.testsfailed > failures:
        for child in cluster.nursery.children:
            print(f"--- {child.name}\n{child.log_tail()}")
        print(cluster.kubectl("get", "pods,events", "--all-namespaces"))
        for namespace in ("firstdone", "firstdone-probe"):
            selector = "--selector=app.kubernetes.io/name=firstdone"
            print(
                cluster.kubectl(
                    "logs", "-n", namespace, selector, "--all-containers", "--prefix", "--tail=30"
                )
            )
