"""On nodes marked as each platform marks them, the probe and the examples go to those with GPUs."""

import json
import re
import subprocess

import yaml
from typer.testing import CliRunner

from firstdone.cli.main import app
from tests.builders import GPU, bound, node
from tests.claims import H100, T4, device_class, dra_node
from tests.control_plane.checkout import DEPLOY, ROOT
from tests.control_plane.examples import BY_DEVICE_PLUGIN, EXAMPLES, template_in
from tests.control_plane.helm import by_name
from tests.control_plane.observing import add_all, add_storage, node_of, refusal_of

GPU_TAINT = {"key": GPU, "value": "present", "effect": "NoSchedule"}
AKS_TAINT = {"key": "sku", "value": "gpu", "effect": "NoSchedule"}
SPOT_TAINT = {"key": "kubernetes.azure.com/scalesetpriority", "value": "spot", "effect": "NoSchedule"}
GPU_NODES = [
    ("gpu-operator", {"nvidia.com/gpu.present": "true"}, [GPU_TAINT]),
    ("gke", {"cloud.google.com/gke-accelerator": "nvidia-l4"}, [GPU_TAINT]),
    ("eks", {"nvidia.com/gpu.present": "true"}, [GPU_TAINT]),
    ("eks", {"feature.node.kubernetes.io/pci-10de.present": "true"}, []),
    ("eks-bottlerocket", {"karpenter.k8s.aws/instance-gpu-manufacturer": "nvidia"}, [GPU_TAINT]),
    ("eks-bottlerocket", {"eks.amazonaws.com/instance-gpu-manufacturer": "nvidia"}, [GPU_TAINT]),
    ("aks", {"kubernetes.azure.com/accelerator": "nvidia"}, [AKS_TAINT, SPOT_TAINT]),
    ("amd", {"feature.node.kubernetes.io/amd-gpu": "true"}, [GPU_TAINT | {"key": "amd.com/gpu"}]),
]


def linux_node(name, *, labels=None, taints=(), **options):
    return node(
        name, labels={"kubernetes.io/os": "linux"} | (labels or {}), spec={"taints": taints}, **options
    )


def test_each_platforms_probe_goes_only_to_its_gpu_nodes(plane, api, start_scheduler):
    api.create(linux_node("cpu", gpus=0))
    start_scheduler(extender_port=None)
    for number, (platform, labels, taints) in enumerate(GPU_NODES):
        probe = by_name(plane.kubectl("kustomize", DEPLOY / "overlays" / platform))[
            "DaemonSet/firstdone-probe"
        ]
        spec = probe["spec"]["template"]["spec"] | {"schedulerName": "firstdone", "runtimeClassName": None}
        name = f"{platform}-{number}"
        api.create({"kind": "Pod", "metadata": {"name": name}, "spec": spec})
        refusal_of(api, name, "didn't match Pod's node affinity/selector")
        api.delete("Pod", name)
        api.create(linux_node(name, labels=labels, taints=taints))
        api.create({"kind": "Pod", "metadata": {"name": name}, "spec": spec})
        assert node_of(api, name) == name
        api.delete("Node", name)


def test_the_examples_are_placed_on_tainted_gpu_nodes(api, start_firstdone):
    extender = start_firstdone()
    add_storage(api, *bound("models"))
    add_all(
        api, extender, linux_node("a100", gpus=16, taints=[GPU_TAINT, AKS_TAINT], gpu="NVIDIA A100-SXM4-80GB")
    )
    for name, text in BY_DEVICE_PLUGIN.items():
        template = template_in(text)
        api.create(template | {"kind": "Pod", "metadata": template.get("metadata", {}) | {"name": name}})
    assert {node_of(api, name) for name in BY_DEVICE_PLUGIN} == {"a100"}


def test_the_dra_example_is_planned_on_nodes_that_have_only_the_driver(tmp_path):
    fleet = tmp_path / "fleet.yaml"
    fleet.write_text(yaml.safe_dump_all([device_class(), *dra_node("t4", T4), *dra_node("h100", H100)]))
    result = CliRunner().invoke(
        app, ["explain", f"--fleet={fleet}", "-f", f"{DEPLOY}/examples/08-dra-job.yaml", "-ojson"]
    )
    answer = json.loads(result.stdout)
    assert answer["planned"], answer["unplanned_reason"]
    assert [(each["name"], each["fits"]) for each in answer["nodes"]] == [("h100", True), ("t4", True)]


def test_the_examples_look_for_the_driver_where_gkes_probe_does():
    (folder,) = re.findall(
        r"LD_LIBRARY_PATH, value: (.*)}", (DEPLOY / "chart/files/platforms.yaml").read_text()
    )
    for text in EXAMPLES.values():
        (container,) = template_in(text)["spec"]["containers"]
        assert folder in {each["name"]: each["value"] for each in container["env"]}["LD_LIBRARY_PATH"].split(
            ":"
        )


def changed_as_documented(word, example):
    commands = re.findall(r"^(sed '.*') deploy/", (ROOT / "docs/install.md").read_text(), re.MULTILINE)
    (command,) = (each for each in commands if word in each)
    return subprocess.check_output(command, shell=True, input=example, text=True)


def test_the_documented_command_gives_the_examples_the_runtime_of_k3s():
    for text in BY_DEVICE_PLUGIN.values():
        changed = template_in(changed_as_documented("runtimeClassName", text))
        assert changed["spec"] == template_in(text)["spec"] | {"runtimeClassName": "nvidia"}


def test_the_documented_command_has_the_examples_ask_for_amds_gpus():
    for text in EXAMPLES.values():
        changed = changed_as_documented("amd.com", text)
        assert "nvidia.com" not in changed and "vllm-openai" not in changed
        assert "amd.com/gpu" in [each["key"] for each in template_in(changed)["spec"]["tolerations"]]
