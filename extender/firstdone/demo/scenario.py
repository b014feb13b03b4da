"""The demo's nodes and jobs.

The lab is made up. The two machines after it carry the figures that Ariaki measured on them and published in
October 2026.
"""

from typing import NamedTuple

from firstdone.demo.dict_api import Object
from firstdone.demo.lab import Job
from firstdone.kube import keys

THIS_MACHINE = "this-machine"


def _prefixed(values: dict[str, str]) -> dict[str, str]:
    return {keys.PREFIX + key: value for key, value in values.items()}


def _node(name: str, *, gpus: int, **metadata: dict[str, str]) -> Object:
    resources = {"cpu": "64", "memory": "64Gi", "pods": "110", keys.GPU_RESOURCE: str(gpus)}
    return {"kind": "Node", "metadata": {"name": name, **metadata}, "status": {"capacity": resources}}


# By node: its card, its GPUs, and how many times as long as on an A100 the lab's jobs take there.
LAB_CARDS = {
    "h100": ("NVIDIA-H100-80GB-HBM3", 4, 0.55),
    "a100": ("NVIDIA-A100-SXM4-80GB", 8, 1.0),
    "l4": ("NVIDIA-L4", 8, 3.5),
}
LAB_NODES = [
    _node(name, gpus=gpus, labels={"nvidia.com/gpu.product": card})
    for name, (card, gpus, _) in LAB_CARDS.items()
]


def _jobs(team: str, program: str, *, seconds: float, arrivals: list[float]) -> list[Job]:
    by_node = {name: seconds * pace for name, (*_, pace) in LAB_CARDS.items()}
    return [
        Job(team, f"{program}-{number}", f"python {program}.py --seed {number}", 1, arrives, by_node)
        for number, arrives in enumerate(arrivals, start=1)
    ]


LAB_JOBS = [
    # Three trials, and then the rest of the sweep.
    *_jobs("vision", "trial", seconds=4, arrivals=[0, 0.02, 0.04, *(3.5 + n / 50 for n in range(18))]),
    *_jobs("language", "tune", seconds=4, arrivals=[0.2, 0.22, 0.24]),
    *_jobs("speech", "evaluate", seconds=2, arrivals=[0.4, 0.42, 0.44]),
    *_jobs("robotics", "learn", seconds=3, arrivals=[0.6, 0.62, 0.64]),
]
TEAMS = list(dict.fromkeys(job.team for job in LAB_JOBS))

_RTX4090 = {
    "gpu": "NVIDIA GeForce RTX 4090",
    "gpu-memory": "24Gi",
    "link-speed": "26.36GB/s",
    "warm-load-speed": "4.91GB/s",
    "cold-load-speed": "1.88GB/s",
    "decode-speed": "129",
}
_MINER = {
    "gpu-memory": "64Gi",
    "link-speed": "1.69GB/s",
    "warm-load-speed": "1.43GB/s",
    "cold-load-speed": "0.72GB/s",
    "decode-speed": "146",
}
REFERENCE_NODES = [
    _node("rtx4090", gpus=1, annotations=_prefixed(_RTX4090)),
    _node("miner", gpus=3, annotations=_prefixed(_MINER)),
]


class Example(NamedTuple):
    """A job with the two annotations, and what its placement shows."""

    name: str
    size: str
    tokens: str
    lesson: str = ""
    gpus: int = 1
    # A job that is still running when this one arrives.
    behind: "Example | None" = None

    def pod(self) -> Object:
        pod = Job("default", self.name, "python generate.py", self.gpus, 0, {}).pod()
        pod["metadata"]["annotations"] = _prefixed({"model-size": self.size, "tokens": self.tokens})
        pod["spec"]["schedulerName"] = keys.SCHEDULER_NAME
        return pod


GPU_JOBS = [
    Example("short", "20Gi", "5k", "A short job is won by loading fast"),
    Example("long", "20Gi", "150k", "A long job is won by generating fast"),
    Example("big", "40Gi", "5k", "A model never goes where it cannot fit"),
    Example(
        "patient",
        "12Gi",
        "100",
        "Waiting for a busy GPU can beat starting on a free one",
        behind=Example("nearly-done", "4Gi", "100"),
    ),
]
CPU_JOB = Example("cpu", "1Gi", "200", "A measured node outranks a guess: this job asks for no GPU", gpus=0)

# Written to a file for whoever keeps the cluster running.
YOUR_JOB = Example("mine", "20Gi", "8k")
