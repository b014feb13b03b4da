"""The marks of a pod that is of no use until the rest of its group runs too."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from firstdone.kube.objects import Container, PodObject
from firstdone.kube.related import JobObject, PodGroupObject

COSCHEDULING, VOLCANO, KAI, KUBERNETES = "coscheduling", "Volcano", "KAI", "Kubernetes"
JOB_INDEX = "batch.kubernetes.io/job-completion-index"


class Gang(NamedTuple):
    """One mark on a pod. It counts, unless another object says that the group has a single pod."""

    system: str
    # The PodGroup that may say so.
    group: str | None = None
    # The group is the pod's Job, which may say so.
    is_job: bool = False


class _Mark(NamedTuple):
    """Labels or annotations: which of the two a system uses has changed between its releases."""

    system: str
    keys: tuple[str, ...]
    size_keys: tuple[str, ...] = ()


_LEADERS_GROUP_SIZE = "leaderworkerset.sigs.k8s.io/size"
_MARKS = (
    _Mark(
        COSCHEDULING,
        (
            "scheduling.x-k8s.io/pod-group",
            "pod-group.scheduling.sigs.k8s.io",
            "pod-group.scheduling.sigs.k8s.io/name",
        ),
        ("pod-group.scheduling.sigs.k8s.io/min-available",),
    ),
    _Mark(
        VOLCANO,
        (
            "scheduling.k8s.io/group-name",
            "scheduling.volcano.sh/group-name",
            "scheduling.volcano.sh/group-min-member",
            "volcano.sh/job-name",
        ),
        ("scheduling.volcano.sh/group-min-member",),
    ),
    _Mark(KAI, ("pod-group-name",)),
    _Mark("Kueue", ("kueue.x-k8s.io/pod-group-name",), ("kueue.x-k8s.io/pod-group-total-count",)),
    _Mark(
        "LeaderWorkerSet",
        ("leaderworkerset.sigs.k8s.io/name", "leaderworkerset.sigs.k8s.io/group-key"),
        (_LEADERS_GROUP_SIZE,),
    ),
    _Mark("Ray", ("ray.io/cluster",)),
)
_MARK_KEYS = frozenset(key for mark in _MARKS for key in mark.keys)
_JOBSET, _JOBSET_JOBS = "jobset.sigs.k8s.io/jobset-name", "jobset.sigs.k8s.io/global-replicas"
_KUBEFLOW = "training.kubeflow.org/job-name"

# How torchrun, Accelerate, DeepSpeed, Lightning, vLLM and SGLang are told the number of nodes.
_NODES_FLAG = re.compile(r"(?:--nnodes?|--num[-_]machines|trainer\.num_nodes)[= ]+(\S+)")
# Other programs have this one too, for the nodes of a graph.
_LAUNCHERS_NODES_FLAG = re.compile(r"deepspeed\b[^\n;&|]{0,500}?--num[-_]nodes[= ]+(\S+)")
_NODES_VARIABLES = ("PET_NNODES", "NNODES")
# A script in a file hides that number, but not where its ranks are to meet.
_MEETING_FLAG = re.compile(r"--(?:master[-_]addr|rdzv[-_]endpoint|main[-_]process[-_]ip)[= ]+(\S+)")
_MEETING_VARIABLES = ("MASTER_ADDR", "PET_MASTER_ADDR", "PET_RDZV_ENDPOINT")
_ASSIGNMENT = re.compile(r"(?<![\w-])([A-Z_]\w*+)=([^\s;]+)")
_REFERENCE = re.compile(r"\$[({]?(\w+)[)}]?")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_POD_COUNT = re.compile(r"(?:[0-9]+:)?([1-9][0-9]{0,4})")
_ONE = re.compile(r"1(:1)?")
_NUMBER = re.compile(r"[0-9]+(:[0-9]+)?")


def read_gangs(pod: PodObject) -> tuple[Gang, ...]:
    return tuple(dict.fromkeys(_gangs(pod)))


def pods_of_one_model(pod: PodObject, *, splits: bool) -> int | None:
    """A LeaderWorkerSet's group serves one model. Any other does only if the pod `splits` its model."""
    said = (pod.metadata.labels or {}) | (pod.metadata.annotations or {})
    sizes = [said.get(_LEADERS_GROUP_SIZE, "")]
    if splits:
        sizes += [count for each in pod.spec.containers for count in _node_counts(each, indexed=False)]
        sizes += [said.get(key, "") for mark in _MARKS for key in mark.size_keys]
    # Of a range such as `2:4`, the most pods need the least memory.
    return next((int(found[1]) for size in sizes if (found := _POD_COUNT.fullmatch(size))), None)


def group_size(group: PodGroupObject) -> int | None:
    """How many of its pods must run together."""
    policy = group.spec.scheduling_policy
    return 1 if policy.basic else policy.gang.min_count or group.spec.min_member


def job_width(job: JobObject) -> int:
    """How many of its pods run at once."""
    return min(job.spec.parallelism, job.spec.completions or job.spec.parallelism)


def _gangs(pod: PodObject) -> Iterator[Gang]:
    spec, said = pod.spec, (pod.metadata.labels or {}) | (pod.metadata.annotations or {})
    for system, keys, size_keys in () if _MARK_KEYS.isdisjoint(said) else _MARKS:
        name = next((said[key] for key in keys if said.get(key)), None)
        if name and not any(said.get(key) == "1" for key in size_keys):
            yield Gang(system, name)
    if reference := spec.scheduling_group or spec.workload_ref:
        yield Gang(KUBERNETES, reference.pod_group_name)
    if _JOBSET in said:
        yield Gang("JobSet", is_job=said.get(_JOBSET_JOBS) == "1")
    variables = {each.name: each.value for container in spec.containers for each in container.env}
    if _KUBEFLOW in said and "1" not in (variables.get("PET_NNODES"), variables.get("WORLD_SIZE")):
        yield Gang("Kubeflow")

    for container in (each for each in spec.containers if each.command or each.args or each.env):
        for count in _node_counts(container, indexed=JOB_INDEX in said):
            if not _ONE.fullmatch(count):
                yield Gang("multi-node", is_job=not _NUMBER.fullmatch(count))


def _node_counts(container: Container, *, indexed: bool) -> list[str]:
    """Each number of nodes that the container gives, as text, which need not be a number.

    It is searched for and not parsed, since a script that cannot be followed must not pass for a lone pod.
    """
    text = " ".join(_COMMENT.sub("", each) for each in (*container.command, *container.args)).replace(
        "\\\n", " "
    )
    variables = {each.name: each.value or "" for each in container.env} | dict(_ASSIGNMENT.findall(text))

    def values(flags: list[str], names: tuple[str, ...]) -> list[str]:
        found = [
            each.strip("\"';") for each in flags or [variables[name] for name in names if name in variables]
        ]
        references = ((each, _REFERENCE.fullmatch(each)) for each in found)
        return [variables.get(match[1], each).strip("\"'") if match else each for each, match in references]

    if "--standalone" in text:
        return []
    counts = values(_NODES_FLAG.findall(text) + _LAUNCHERS_NODES_FLAG.findall(text), _NODES_VARIABLES)
    meetings = values(_MEETING_FLAG.findall(text), _MEETING_VARIABLES) if indexed else []
    return counts or ["unknown" for each in meetings if not each.startswith(("localhost", "127."))]
