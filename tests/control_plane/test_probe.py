"""`firstdone-probe run` against a real API server, with the rights that deploy/ gives it."""

import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

from firstdone.demo.patience import wait_until
from firstdone.demo.processes import free_port
from firstdone.formats.inventory import read_inventory
from firstdone.formats.profile import read_profile
from firstdone.kube import keys
from firstdone.kube.client import Api
from firstdone_probe.cluster import OwnNode
from firstdone_probe.daemon import WRITE_PAUSE_S
from tests.builders import pod
from tests.claims import claiming, request, resource_claim
from tests.control_plane.observing import delete_all
from tests.probe.machines import LOST, Gpu, Machine
from tests.probe.models.test_walk import GGUF

NODE = "probed"
STORED = """{"version": 1, "devices": [{"id": "%s", "kind": "cuda", "name": "GPU",
    "cold_load": {"value": 2e9}, "collectors": {"load": {"duration_s": 9, "measured_at": 1000}}}]}"""


class Probe:
    def __init__(self, plane, token, folder):
        self.plane, self.api, self.token, self.port = plane, plane.api, token, free_port()
        self.machine = Machine(folder / "machine")
        self.models = folder / "models"
        self.models.mkdir()

    def start(self):
        self.child = self.plane.nursery.start(
            "probe",
            [
                Path(sys.executable).with_name("firstdone-probe"),
                "run",
                "--size=16Mi",
                f"--models-dir={self.models}",
                f"--kubeconfig={self.plane.kubeconfig_for(self.token)}",
                f"--metrics-listen=127.0.0.1:{self.port}",
            ],
            environment={"NODE_NAME": NODE, **self.machine.environment},
            is_ready=lambda: self.get("/healthz"),
        )

    def get(self, route):
        with suppress(OSError), urlopen(f"http://127.0.0.1:{self.port}{route}") as response:
            return response.read().decode()

    def metric(self, name, **labels):
        wanted = {"node": NODE, **labels}.items()
        for family in text_string_to_metric_families(self.get("/metrics")):
            for sample in family.samples:
                if sample.name == f"firstdone_probe_{name}" and wanted <= sample.labels.items():
                    return sample.value
        return None

    def annotate(self, annotations):
        self.api.patch("Node", NODE, {"metadata": {"annotations": annotations}})

    @property
    def annotations(self):
        return self.api.get("Node", NODE)["metadata"].get("annotations", {})

    def device(self, identifier, condition):
        """Waits for the device to be on the node, and to meet the condition."""

        def found():
            profile = read_profile(self.annotations.get(keys.PROFILE, '{"version": 1}'))
            return next((each for each in profile.devices if each.id == identifier and condition(each)), None)

        return wait_until(found, f"{identifier} in the profile")

    def model_names(self):
        return [each.name for each in read_inventory(self.annotations[keys.MODELS]).models]


@pytest.fixture
def probe(plane, api, probe_token, tmp_path):
    api.create({"kind": "Node", "metadata": {"name": NODE}})
    return Probe(plane, probe_token(NODE), tmp_path)


def gpu_pod(api, name):
    container = {"name": "job", "image": "job", "resources": {"limits": {keys.GPU_RESOURCE: "1"}}}
    api.create(
        {"kind": "Pod", "metadata": {"name": name}, "spec": {"nodeName": NODE, "containers": [container]}}
    )


def test_it_publishes_what_it_measures_writes_only_on_change_and_measures_again_on_request(probe):
    (probe.models / "first.gguf").write_bytes(GGUF)
    (probe.models / "more").mkdir()
    (probe.models / "more/second.gguf").write_bytes(GGUF)
    probe.start()

    cpu = probe.device("cpu", lambda cpu: cpu.cold_load)
    assert "GB/s cold" in probe.annotations[keys.SUMMARY]
    assert probe.model_names() == ["first.gguf", "second.gguf"]
    assert probe.metric("load_bytes_per_second", device="cpu", cache="cold") == cpu.cold_load.value
    assert probe.metric("collector_success", device="cpu", collector="load") == 1
    assert probe.metric("link_bytes_per_second") is None
    assert "torch" not in Path(f"/proc/{probe.child.process.pid}/maps").read_text()

    time.sleep(WRITE_PAUSE_S)
    writes = probe.metric("node_writes_total")
    probe.annotate({"firstdone.dev/startup-time": "20s"})
    time.sleep(WRITE_PAUSE_S)
    assert probe.metric("node_writes_total") == writes

    summary = probe.annotations[keys.SUMMARY]
    probe.annotate({keys.SUMMARY: None})
    wait_until(lambda: probe.annotations.get(keys.SUMMARY) == summary, "the summary to be put back")

    probe.annotate({keys.REMEASURE: "now"})
    probe.device("cpu", lambda again: again.measured_at > cpu.measured_at)

    probe.annotate({keys.MODELS_DIR: "more"})
    wait_until(lambda: probe.model_names() == ["second.gguf"], "the other folder to be listed")
    assert probe.child.stop(signal.SIGTERM) == 0


def test_it_keeps_a_gpus_figures_across_a_restart_and_stays_off_it_while_a_pod_has_it(probe, api):
    gpu = Gpu()
    probe.machine.install(gpu)
    probe.annotate({keys.PROFILE: STORED % gpu.uuid})
    gpu_pod(api, "starting")
    probe.start()

    waiting = probe.device(gpu.uuid, lambda device: device.skipped)
    assert (waiting.skipped, waiting.cold_load.value, waiting.measured_at) == (
        "it may be allotted to a pod",
        2e9,
        1000,
    )
    assert probe.metric("device_skipped", device=gpu.uuid) == 1

    gpu_pod(api, "arriving")
    probe.device("cpu", lambda cpu: cpu.skipped == "a pod that asks for a GPU arrived")

    api.patch("Pod", "starting", {"status": {"phase": "Succeeded"}}, status=True)
    api.delete("Pod", "arriving")
    # CUDA does not know the double's GPU, so the attempt shows as a failure.
    wait_until(
        lambda: probe.metric("collector_success", device=gpu.uuid, collector="load") == 0, "an attempt"
    )
    assert probe.metric("load_bytes_per_second", device=gpu.uuid, cache="cold") == 2e9
    assert probe.metric("collector_last_success_timestamp_seconds", device=gpu.uuid, collector="load") == 1000


def test_a_claim_counts_as_the_gpus_that_it_holds(probe, plane, api):
    claims = {
        "eight": (request(count=8), {"devices": [f"gpu-{number}" for number in range(8)]}),
        "exporter": (request(allocationMode="All", adminAccess=True), {"adminAccess": True}),
        "network": (request(of="dranet"), {"driver": "dra.net"}),
    }
    may_watch = {"resource.kubernetes.io/admin-access": "true"}
    api.patch("Namespace", "default", {"metadata": {"labels": may_watch}})
    node = OwnNode(Api(plane.kubeconfig_for(probe.token)), NODE, changed=lambda: None)
    for name, (asked, result) in claims.items():
        claim = resource_claim(name, asked, on=NODE, **result)
        api.create(claim)
        api.patch("ResourceClaim", name, {"status": claim["status"]}, status=True)
    for name, claim in (*zip(claims, claims, strict=True), ("sharing", "eight")):
        api.create(pod(name, **claiming(claim) | {"spec": claiming(claim)["spec"] | {"nodeName": NODE}}))
    gpu_pod(api, "last")

    wait_until(lambda: 1 in (held := node.gpu_holders or {}).values() and len(held) > 8, "the last pod")
    assert sum(node.gpu_holders.values()) == 8 + 1
    api.delete("Pod", "eight")
    api.delete("Pod", "last")
    wait_until(lambda: sum(node.gpu_holders.values()) == 8, "the shared claim alone")
    api.delete("Pod", "sharing")
    wait_until(lambda: node.gpu_holders == {}, "no GPU to be held")
    node.close()
    delete_all(api, "Pod", "ResourceClaim")


def test_it_outlasts_an_absent_api_server_and_a_lost_gpu(probe, plane):
    gpu = Gpu(answers={"uuid": LOST})
    probe.machine.install(gpu)
    probe.annotate({keys.PROFILE: STORED % gpu.uuid})
    plane.api_server.stop()
    probe.start()

    wait_until(lambda: "watching nodes failed" in probe.child.log(), "a line in the log")
    assert probe.metric("api_server_up") == 0
    plane.api_server.start()

    lost = probe.device(gpu.uuid, lambda device: device.skipped == "it does not answer")
    assert lost.cold_load.value == 2e9
    assert "GPU is lost" in probe.child.log()
    assert probe.metric("collector_success", collector="devices") == 0
    wait_until(lambda: probe.metric("api_server_up") == 1, "both watches to return")
    assert probe.get("/healthz") == "ok\n"
