"""The demo's nodes and jobs.

The two GPU machines carry the figures that Ariaki measured on them and published in October 2026.
"""

from dataclasses import dataclass

from firstdone.demo.dict_api import Object
from firstdone.kube import keys

THIS_MACHINE = "this-machine"


def _prefixed(values: dict[str, str]) -> dict[str, str]:
    return {keys.PREFIX + key: value for key, value in values.items()}


def _node(name: str, *, gpus: int, figures: dict[str, str]) -> Object:
    resources = {"cpu": "16", "memory": "64Gi", "pods": "110", keys.GPU_RESOURCE: str(gpus)}
    return {
        "kind": "Node",
        "metadata": {"name": name, "annotations": _prefixed(figures)},
        "status": {"capacity": resources},
    }


REFERENCE_NODES = (
    _node(
        "rtx4090",
        gpus=1,
        figures={
            "gpu": "NVIDIA GeForce RTX 4090",
            "gpu-memory": "24Gi",
            "link-speed": "26.36GB/s",
            "warm-load-speed": "4.91GB/s",
            "cold-load-speed": "1.88GB/s",
            "decode-speed": "9b=129",
        },
    ),
    _node(
        "miner",
        gpus=3,
        figures={
            "gpu-memory": "64Gi",
            "link-speed": "1.69GB/s",
            "warm-load-speed": "1.43GB/s",
            "cold-load-speed": "0.72GB/s",
            "decode-speed": "9b=146",
        },
    ),
)


CLAIM, PRIORITY_CLASS = "results", "batch"
_SHARED = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
# What a job of a real cluster has beside it. No server is there: the pods are never run.
SURROUNDINGS: tuple[Object, ...] = (
    {"kind": "PriorityClass", "metadata": {"name": PRIORITY_CLASS}, "value": 1000},
    {
        "kind": "PersistentVolume",
        "metadata": {"name": CLAIM},
        "spec": _SHARED | {"capacity": {"storage": "1Ti"}, "nfs": {"server": "nfs.example.com", "path": "/"}},
    },
    {
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": CLAIM},
        "spec": _SHARED | {"resources": {"requests": {"storage": "1Ti"}}},
    },
)
CONTROLLERS = ("daemonset-controller", "job-controller", "persistentvolume-binder-controller")


@dataclass(frozen=True, kw_only=True)
class Example:
    """A job that the demo submits, and what its placement shows."""

    name: str
    annotations: dict[str, str]
    lesson: str = ""
    gpus: int = 1
    prefers: str | None = None
    # A job that is still running when this one arrives.
    behind: "Example | None" = None
    # A batch Job with the claim and the PriorityClass, and not a bare pod.
    is_batch: bool = False

    def manifest(self) -> Object:
        pod = self.pod()
        if not self.is_batch:
            return pod
        template = {"metadata": pod["metadata"], "spec": pod["spec"]}
        return {"kind": "Job", "metadata": {"name": self.name}, "spec": {"template": template}}

    def pod(self) -> Object:
        container = {
            "name": "main",
            "image": "model",
            "resources": {"limits": {keys.GPU_RESOURCE: self.gpus}},
        }
        spec: Object = {
            "schedulerName": keys.SCHEDULER_NAME,
            "restartPolicy": "Never",
            "containers": [container],
        }
        if self.prefers:
            named = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [self.prefers]}]}
            preferences = [{"weight": 100, "preference": named}]
            spec["affinity"] = {
                "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferences}
            }
        if self.is_batch:
            spec["priorityClassName"] = PRIORITY_CLASS
            spec["volumes"] = [{"name": CLAIM, "persistentVolumeClaim": {"claimName": CLAIM}}]
        metadata = {
            "name": self.name,
            "labels": {"job": self.name},
            "annotations": _prefixed(self.annotations),
        }
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _work(size: str, tokens: str) -> dict[str, str]:
    return {"model": "9b", "model-size": size, "tokens": tokens}


GPU_JOBS = (
    Example(name="short", lesson="A short job is won by loading fast", annotations=_work("20Gi", "5k")),
    Example(
        name="long",
        lesson="A long job is won by decoding fast, whatever the pod prefers",
        annotations=_work("20Gi", "150k"),
        prefers="rtx4090",
    ),
    Example(
        name="tie",
        lesson="Within 10% it is a tie, and the pod's preference decides",
        annotations=_work("20Gi", "50k"),
        prefers="rtx4090",
    ),
    Example(
        name="no-size",
        lesson="With no size, only decoding counts",
        annotations={"model": "9b", "tokens": "50k"},
    ),
    Example(name="big", lesson="A model never goes where it cannot fit", annotations=_work("40Gi", "5k")),
    Example(
        name="patient",
        lesson="Waiting for a busy GPU can beat starting on a free one",
        annotations=_work("12Gi", "100"),
        behind=Example(name="nearly-done", annotations=_work("4Gi", "100"), is_batch=True),
        is_batch=True,
    ),
)
CPU_JOB = Example(
    name="cpu",
    lesson="With nothing declared, the probe's measurements give the estimate",
    annotations={"model-size": "1Gi", "tokens": "200"},
    gpus=0,
)
# Written to a file for whoever keeps the cluster running.
YOUR_JOB = Example(name="mine", annotations=_work("20Gi", "8k"))
