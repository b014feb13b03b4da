"""What a pod asks of a node, counted as kube-scheduler counts it."""

import re
import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

from firstdone.kube.objects import PodSpec, Quantities, Resources
from firstdone.kube.quantities import LARGEST
from firstdone.workload.workload import Selection

_QUANTITY = re.compile(
    r"\+?([0-9]{1,30}(?:\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,2})?([numkMGTPE]|[KMGTPE]i)?"
)
_SUFFIXES = {
    **{suffix: 1000.0**power for power, suffix in enumerate("num kMGTPE", start=-3)},
    **{suffix + "i": 1024.0**power for power, suffix in enumerate("KMGTPE", start=1)},
}
# Whole cards, time-sliced replicas and partitions.
_GPU_RESOURCE = re.compile(
    r"[^/]+/v?gpu(\.shared|-count|-number)?|nvidia\.com/mig-.+|amd\.com/[sdtqc]px_nps[0-9]"
    r"|gpu\.intel\.com/(i915|xe)"
)
# A maker's device plugin can be told to name a resource after the card, as in `nvidia.com/a100`.
_RENAMED = re.compile(
    r"(nvidia|amd)\.com/(.*[._-])?"
    r"([a-z]*gpu|[rg]tx|tesla|geforce|quadro|titan|radeon|instinct|([abhklmprtvw]|g[bh]|mi|rx|pro)[0-9]{2}"
    r"|(a2|[lpt]4)(?![0-9])|[1-9][0-9]{2}0).*",
    re.IGNORECASE,
)
# The same makers' network devices, and resources that count a GPU's megabytes or cores.
_NOT_A_GPU = re.compile(
    r"sriov|rdma|roce|ml[nx]|host-?dev|connectx|infiniband|direct|network|fabric|(?<!high)mem|(?<!tensor-)core"
    r"|\b(ib|nics?|net|eth|[pv]fs?|cx|bf|dpu|efa|rail)[0-9]*\b",
    re.IGNORECASE,
)
# More than any node has, time-slicing included.
MOST_GPUS = 10_000
# For claims that could get devices of any kind, whole or not.
ANY_GPUS = Selection(vague=True)


class Ask(NamedTuple):
    """The GPUs that a pod asks for, where that takes more than its requests to tell."""

    resource: str
    gpus: int
    # None for a device plugin's.
    selection: Selection | None = None
    # False if it needs no free ones: its claim has them already, or shares them with others.
    takes_gpus: bool = True
    # The claims under which they are booked, and the node on which a pending pod's claim has them.
    claims: tuple[str, ...] = ()
    node: str | None = None
    # The extended resource by which it asked, if they are counted under another.
    in_place_of: str | None = None
    # Why it is never held.
    caveat: str | None = None
    # False while one of its claims is not known.
    settled: bool = True


@lru_cache(maxsize=4096)
def parse_quantity(value: str | float) -> float:
    """A Kubernetes quantity, in which `m` is milli. The API server admits no bad ones, so those are 0."""
    # `kubernetes.utils` has this too, but importing it adds 0.2 s and 15 MB to a command that reads a file.
    match = _QUANTITY.fullmatch(str(value))
    return min(float(match[1] + (match[2] or "")) * _SUFFIXES[match[3] or " "], LARGEST) if match else 0.0


def amounts(quantities: Quantities | None) -> dict[str, float]:
    return {sys.intern(name): parse_quantity(value) for name, value in (quantities or {}).items()}


@lru_cache(maxsize=256)
def is_gpu_resource(name: str) -> bool:
    is_renamed = _RENAMED.fullmatch(name) and not _NOT_A_GPU.search(name.replace("_", "-"))
    return bool(is_renamed or _GPU_RESOURCE.fullmatch(name))


def gpus_in(
    resources: Mapping[str, float], is_gpu: Callable[[str], bool] = is_gpu_resource
) -> tuple[str, int] | None:
    """The GPU resource among these, and how many of it."""
    for name, amount in resources.items():
        if amount >= 1 and is_gpu(name):
            return name, min(int(amount), MOST_GPUS)
    return None


def _asked(resources: Resources) -> dict[str, float]:
    return amounts(resources.limits) | amounts(resources.requests)


def _add(total: dict[str, float], more: Mapping[str, float]) -> None:
    for name, amount in more.items():
        total[name] = total.get(name, 0.0) + amount


def pod_requests(spec: PodSpec) -> dict[str, float]:
    """The most the pod holds at once of each resource, its own place among the node's `pods` included."""
    total = {"pods": 1.0}
    peak: dict[str, float] = {}
    for container in spec.init_containers:
        asked = _asked(container.resources)
        if container.restart_policy == "Always":
            _add(total, asked)
        else:
            for name, amount in asked.items():
                peak[name] = max(peak.get(name, 0.0), amount + total.get(name, 0.0))
    for container in spec.containers:
        _add(total, _asked(container.resources))
    for name, amount in peak.items():
        total[name] = max(total.get(name, 0.0), amount)
    total |= amounts(spec.resources.requests)
    _add(total, amounts(spec.overhead))
    return total
