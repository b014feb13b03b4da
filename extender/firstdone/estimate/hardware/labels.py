"""What a node says of its cards with no probe: in its ResourceSlices, and in makers' and clouds' labels."""

import re
from functools import lru_cache

from firstdone.estimate.hardware.catalogue import table
from firstdone.kube.keys import GPU_RESOURCE
from firstdone.workload.node import Node

_NVIDIA, _AMD = "nvidia.com/", "amd.com/"
_AMD_NAME, _AMD_MEMORY = "amd.com/gpu.product-name", "amd.com/gpu.vram"
_PRODUCT = ("nvidia.com/gpu.product", _AMD_NAME, f"beta.{_AMD_NAME}", "cloud.google.com/gke-accelerator")
# These say `a100` for either memory and either form, so the instance type is asked first.
_FAMILY = (
    "karpenter.k8s.aws/instance-gpu-name",
    "eks.amazonaws.com/instance-gpu-name",
    "karpenter.azure.com/sku-gpu-name",
    "gpu.nvidia.com/model",
)
_MEMORY = (
    "nvidia.com/gpu.memory",
    _AMD_MEMORY,
    f"beta.{_AMD_MEMORY}",
    "karpenter.k8s.aws/instance-gpu-memory",
    "eks.amazonaws.com/instance-gpu-memory",
)
_REPLICAS = ("nvidia.com/gpu.replicas", "cloud.google.com/gke-max-shared-clients-per-gpu")
_STRATEGY = ("nvidia.com/gpu.sharing-strategy", "cloud.google.com/gke-gpu-sharing-strategy")
_GKE_PARTITION = "cloud.google.com/gke-gpu-partition-size"
_AMD_PARTITION = ("amd.com/gpu.compute-memory-partition", "amd.com/compute-memory-partition")
_INSTANCE_TYPE = ("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type")
# Managed node groups of EKS and AKS have no other label for their GPU. Each row has the start of a type's
# name, its card as the catalogue knows it, and the parts that the cloud cuts that into. The first counts.
_INSTANCES = table("instances.csv")

_COUNT = re.compile(r"[1-9][0-9]{0,3}")
# MiB, or AMD's whole GiB.
_SIZE = re.compile(r"([1-9][0-9]{0,8})(G?)")


def product(node: Node) -> str | None:
    return (
        " + ".join(sorted({model.name for model in node.devices if model.name}))
        or product_label(node)
        or " + ".join(sorted(set(_each_card(node, _AMD_NAME))))
        or _instance(_label(node, _INSTANCE_TYPE)).get("card")
        or _label(node, _FAMILY)
        or None
    )


def product_label(node: Node) -> str:
    return _label(node, _PRODUCT)


def memory(node: Node) -> float | None:
    """Bytes, of the smallest GPU as a pod would see it."""
    sizes = [model.memory for model in node.devices] or [
        _bytes(text) for text in (_label(node, _MEMORY), *_each_card(node, _AMD_MEMORY))
    ]
    return min(filter(None, sizes), default=None)


def each_card(node: Node) -> tuple[list[str], list[float]]:
    """The names and the memories, in no order, where AMD's labeller lists them for cards that may differ."""
    return _each_card(node, _AMD_NAME), list(filter(None, map(_bytes, _each_card(node, _AMD_MEMORY))))


def replicas(node: Node) -> dict[str, float]:
    """For each resource that is shared, how many pods may have one card or slice by time-slicing or MPS."""
    offered = [name for name, amount in node.allocatable.items() if amount and name.startswith(_NVIDIA)]
    texts = {
        name: _label(node, (f"{name.removesuffix('.shared')}.replicas",) if "/mig-" in name else _REPLICAS)
        for name in offered or ([] if node.devices else [GPU_RESOURCE])
        # Beside its replicas, a resource stands for the cards that are not shared.
        if f"{name}.shared" not in offered
    }
    return {name: float(text) for name, text in texts.items() if _COUNT.fullmatch(text)}


def uses_mps(node: Node) -> bool:
    return _label(node, _STRATEGY).lower() == "mps"


def partition(node: Node) -> str:
    """A name that holds the profile, if the node offers partitions as if they were cards."""
    gke = node.labels.get(_GKE_PARTITION)
    return f"mig-{gke}" if gke else _label(node, _AMD_PARTITION) or product_label(node)


def part_of_card(node: Node) -> float:
    return 1 / int(_instance(_label(node, _INSTANCE_TYPE)).get("parts", 1))


def twin_key(node: Node) -> tuple[str, str] | None:
    """Equal on nodes that are built alike."""
    name = product(node)
    return (name, _label(node, _INSTANCE_TYPE)) if name else None


@lru_cache(maxsize=1024)
def _instance(instance_type: str) -> dict[str, str]:
    # SageMaker's types, and those of an UltraServer, are EC2's with a prefix.
    name = re.sub(r"^(ml\.|u-)", "", instance_type.lower())
    return next((row for row in _INSTANCES if re.match(row["pattern"], name)), {})


def _label(node: Node, keys: tuple[str, ...]) -> str:
    return next((node.labels[key] for key in keys if node.labels.get(key) and _applies(node, key)), "")


def _applies(node: Node, key: str) -> bool:
    """A maker labels its cards even where only the other's are offered, as beside an integrated Radeon."""
    offered = {name.partition("/")[0] + "/" for name, amount in node.allocatable.items() if amount}
    makers = offered & {_NVIDIA, _AMD}
    return not makers or not any(maker in key for maker in {_NVIDIA, _AMD} - makers)


def _each_card(node: Node, key: str) -> list[str]:
    """From labels of the form `KEY.VALUE=COUNT`."""
    counts = {
        label.partition(f"{key}.")[2]: int(count)
        for label, count in node.labels.items()
        if label.startswith((f"{key}.", f"beta.{key}.")) and _COUNT.fullmatch(count)
    }
    return [value for value, count in counts.items() if _applies(node, key) for _ in range(count)]


def _bytes(text: str) -> float | None:
    size = _SIZE.fullmatch(text)
    return float(size[1]) * 2 ** (30 if size[2] else 20) if size else None
