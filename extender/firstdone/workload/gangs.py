"""The marks of a pod that is of no use until the rest of its group runs too."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from firstdone.kube.objects import Container, Meta, PodObject
from firstdone.kube.related import GangJobObject, GangJobSpec, JobSpec, PodGroupObject
from firstdone.workload.containers import has_gpus

COSCHEDULING, VOLCANO, KAI, KUBERNETES = "coscheduling", "Volcano", "KAI", "Kubernetes"
JOB, JOBSET, KUBEFLOW, MPI, RAY = "Job", "JobSet", "Kubeflow", "MPIJob", "Ray"
JOB_INDEX, REPLICA_INDEX = "batch.kubernetes.io/job-completion-index", "training.kubeflow.org/replica-index"
RAY_CLUSTER, JOBSET_NAME = "ray.io/cluster", "jobset.sigs.k8s.io/jobset-name"


class GangMark(NamedTuple):
    """What a pod itself says of its gang."""

    key: str
    # That of the PodGroup, JobSet and so on, which may give the size.
    name: str
    system: str
    # How many pods the group has by its labels, and how many nodes the command line needs at least.
    pods: int | None = None
    nodes: int | None = None
    # It can use more nodes than that. Then the pod's rank tells whether it is needed.
    elastic: bool = False
    rank: int = 0
    # Its replicated Job in a JobSet, and how many Jobs that is.
    role: str = ""
    jobs: int | None = None


class GroupTerms(NamedTuple):
    """What a PodGroup, a JobSet or the like says of its pods."""

    # How many must run together.
    size: int | None
    # The seconds from its admission after which Kueue ends it.
    limit: int | None


class _Mark(NamedTuple):
    """Labels or annotations: which of the two a system uses has changed between its releases."""

    system: str
    keys: tuple[str, ...]
    size_key: str = ""
    # These tell apart the groups that have one name.
    instance_keys: tuple[str, ...] = ()


_JOBSET, _KUBEFLOW, _LEADERS = "jobset.sigs.k8s.io/", "training.kubeflow.org/", "leaderworkerset.sigs.k8s.io/"
_JOBSET_UID, _BATCH = _JOBSET + "jobset-uid", "batch.kubernetes.io/"
_OLD_GROUP, _VOLCANO = "pod-group.scheduling.sigs.k8s.io", "scheduling.volcano.sh/"
# The widest first. Volcano and KAI are last, since they give lone pods a group too.
_MARKS = (
    _Mark("Kueue", ("kueue.x-k8s.io/pod-group-name",), "kueue.x-k8s.io/pod-group-total-count"),
    _Mark(
        COSCHEDULING,
        ("scheduling.x-k8s.io/pod-group", _OLD_GROUP, _OLD_GROUP + "/name"),
        _OLD_GROUP + "/min-available",
    ),
    _Mark(JOBSET, (JOBSET_NAME, _JOBSET_UID), "", (_JOBSET_UID, _JOBSET + "restart-attempt")),
    _Mark(KUBEFLOW, (_KUBEFLOW + "job-name",)),
    _Mark(
        "LeaderWorkerSet",
        (_LEADERS + "name", _LEADERS + "group-key"),
        _LEADERS + "size",
        (_LEADERS + "group-key", _LEADERS + "group-index"),
    ),
    _Mark(RAY, (RAY_CLUSTER,)),
    _Mark(
        VOLCANO,
        ("scheduling.k8s.io/group-name", _VOLCANO + "group-name", "volcano.sh/job-name"),
        _VOLCANO + "group-min-member",
    ),
    _Mark(KAI, ("pod-group-name",)),
)
_MARK_KEYS = frozenset(key for mark in _MARKS for key in mark.keys)
# It has other nodes, and nothing says which pods those are.
_UNTIED = "multi-node"

_VALUE = r"""["']?((?:\$\([^()]{0,80}\)|[^\s"';&)]){1,200})"""
# How torchrun, Accelerate, DeepSpeed, Lightning, vLLM and SGLang are told the number of nodes. Other programs
# have `--num_nodes` too, for those of a graph. With a plain character first, each choice is 10 times quicker.
_NODES = re.compile(
    r"(?:--nnodes?|--num[-_]machines|trainer\.num_nodes|deepspeed\b[^\n;&|]{0,500}?--num[-_]nodes"
    rf"|PET_NNODES(?==)|N(?<!\wN)NODES(?==))[= ]+{_VALUE}"
)
# A file may hide that number, but not where the ranks are to meet, nor which of them this node is.
_PLACE = "master.addr|rdzv.endpoint|main.process.ip|coordinator.address|dist.url|dist.init.addr"
_PEERS = re.compile(rf"(?:--(?:{_PLACE}|node.rank|machine.rank) *|{_PLACE.upper()})(?:=|(?<= )){_VALUE}")
_ITSELF = re.compile(
    r"localhost|127\.0|0\.0\.0\.0|env://|^0$|:-0}|^\$[({]?(hostname( -\w)?|\w*POD_IP)[)}]?(:|$)",
    re.IGNORECASE,
)
_ASSIGNMENT = re.compile(rf"(?<![\w-])([A-Z_]\w*+)={_VALUE}")
_REFERENCE = re.compile(r"\$[({]?(\w+)(?::-[^{}]*}|[)}])?")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_POD_COUNT = re.compile(r"(?:[0-9]+:)?([1-9][0-9]{0,4})")
_ONE = re.compile(r"1(:1)?")
_NUMBER = re.compile(r"[0-9]+(:[0-9]+)?")


def owner_name(meta: Meta, kind: str) -> str | None:
    return next((owner.name for owner in meta.owner_references or () if owner.kind == kind), None)


def job_name(meta: Meta) -> str | None:
    return owner_name(meta, JOB) or (meta.labels or {}).get(_BATCH + "job-name")


def read_mark(pod: PodObject, *, gpus: int) -> GangMark | None:
    """The widest group that the pod is in."""
    meta = pod.metadata
    said = (meta.labels or {}) | (meta.annotations or {})
    group = _group(pod, said)
    if not (group or gpus):
        return None
    indexed = JOB_INDEX in said
    counts = [count for each in pod.spec.containers for count in _node_counts(each, indexed=indexed)]
    if group is None and all(map(_ONE.fullmatch, counts)):
        return None
    variables = {each.name: each.value or "" for container in pod.spec.containers for each in container.env}
    # A controller's variable is right, where a command line may only refer to it.
    counts = [variables.get("PET_NNODES", "")] * bool(group) + sorted(counts, key=lambda each: each == "1")
    least, _, most = next(filter(_NUMBER.fullmatch, counts), "").partition(":")
    mark = group or _own_job(pod, said)
    # `--nnodes=1` on a pod that a controller has grouped says nothing of the others.
    is_told = mark.system != _UNTIED and (least != "1" or most or variables.get("PET_NNODES") == "1")
    return mark._replace(
        pods=1 if mark.system == KUBEFLOW and variables.get("WORLD_SIZE") == "1" else mark.pods,
        nodes=_count(least) if is_told else None,
        elastic=most not in ("", least),
        rank=_count(said.get(JOB_INDEX) or said.get(REPLICA_INDEX, "")) or 0,
        role=said.get(_JOBSET + "replicatedjob-name", ""),
        jobs=_count(
            said.get(_JOBSET + "replicatedjob-replicas") or said.get(_JOBSET + "global-replicas", "")
        ),
    )


def _marked(meta: Meta, system: str, name: str, *instance: str, pods: int | None = None) -> GangMark:
    return GangMark("/".join((meta.namespace, system, name, *instance)), name, system, pods)


def _group(pod: PodObject, said: dict[str, str]) -> GangMark | None:
    meta, owners = pod.metadata, pod.metadata.owner_references or ()
    if reference := pod.spec.scheduling_group or pod.spec.workload_ref:
        return _marked(meta, KUBERNETES, reference.pod_group_name or reference.name)
    for mark in () if _MARK_KEYS.isdisjoint(said) else _MARKS:
        pods = _count(said.get(mark.size_key, ""))
        if pods == 1 or not (name := next(filter(None, map(said.get, mark.keys)), None)):
            continue
        if mark.system != KUBEFLOW:
            return _marked(
                meta, mark.system, name, *(said.get(key, "") for key in mark.instance_keys), pods=pods
            )
        if owner_name(meta, MPI) or said.get(_KUBEFLOW + "job-role") in ("launcher", "worker"):
            return _marked(meta, MPI, name)
        # The pods of a deleted job may linger beside those of a new one with its name.
        return _marked(meta, KUBEFLOW, name, *(each.uid for each in owners))
    return None


def _own_job(pod: PodObject, said: dict[str, str]) -> GangMark:
    """For a pod that only its command line shows to be one of several."""
    meta, name = pod.metadata, job_name(pod.metadata)
    uid = said.get(_BATCH + "controller-uid") or "".join(each.uid for each in meta.owner_references or ())
    is_tied = name or _BATCH + "controller-uid" in said
    return _marked(meta, JOB, name or uid, uid) if is_tied else _marked(meta, _UNTIED, meta.name)


def _count(text: str) -> int | None:
    return int(found[1]) if (found := _POD_COUNT.fullmatch(text.strip())) else None


def pods_of_one_model(pod: PodObject, *, splits: bool) -> int | None:
    """A LeaderWorkerSet's group serves one model. Any other does only if the pod `splits` its model."""
    said = (pod.metadata.labels or {}) | (pod.metadata.annotations or {})
    sizes = [said.get(_LEADERS + "size", "")]
    if splits:
        sizes += [count for each in pod.spec.containers for count in _node_counts(each, indexed=False)]
        sizes += [said.get(mark.size_key, "") for mark in _MARKS]
    # Of a range such as `2:4`, the most pods need the least memory.
    return next(filter(None, map(_count, sizes)), None)


def group_size(group: PodGroupObject) -> int | None:
    """How many of its pods must run together."""
    policy = group.spec.scheduling_policy
    return 1 if policy.basic else policy.gang.min_count or group.spec.min_member


def job_width(job: JobSpec) -> int:
    """How many of its pods run at once."""
    return min(job.parallelism, job.completions or job.parallelism)


def job_set_size(job_set: GangJobObject) -> int | None:
    """None if it starts in stages."""
    jobs = job_set.spec.replicated_jobs
    if any(each.depends_on for each in jobs) or "InOrder" in (job_set.spec.startup_policy or {}).values():
        return None
    return _with_gpus(
        (each.template.spec.template, each.replicas * job_width(each.template.spec)) for each in jobs
    )


def mpi_job_size(job: GangJobObject) -> int:
    roles = (job.spec.mpi_replica_specs or {}).values()
    return _with_gpus((each.template, 1 if each.replicas is None else each.replicas) for each in roles)


def shuts_down(ray_job: GangJobSpec) -> bool:
    deletes = re.search("Delete(Cluster|Workers|Self)", str(ray_job.deletion_strategy))
    return ray_job.shutdown_after_job_finishes or bool(deletes)


def ray_job_size(job: GangJobObject) -> int | None:
    """None unless its cluster is deleted when it ends. One that autoscales needs only its minimum."""
    if not ((cluster := job.spec.ray_cluster_spec) and shuts_down(job.spec)):
        return None
    groups = [(cluster.head_group_spec.template, 1)]
    for each in cluster.worker_group_specs or ():
        wanted = 0 if cluster.enable_in_tree_autoscaling else each.replicas or 0
        groups.append((each.template, max(wanted, each.min_replicas) * each.num_of_hosts))
    return _with_gpus(groups)


def _with_gpus(groups: Iterable[tuple[PodObject, int]]) -> int:
    return sum(count for template, count in groups if any(map(has_gpus, template.spec.containers)))


def _node_counts(container: Container, *, indexed: bool) -> list[str]:
    """Each number of nodes that the container gives, as text, which need not be a number.

    It is searched for and not parsed, since a script that cannot be followed must not pass for a lone pod.
    """
    script = " ".join(_COMMENT.sub("", each) for each in (*container.command, *container.args))
    text = "".join(f"{each.name}={each.value or '?'}\n" for each in container.env) + script.replace(
        "\\\n", " "
    )
    counts, peers = _NODES.findall(text), _PEERS.findall(text) if indexed else []
    if "--standalone" in text or not (counts or peers):
        return []
    variables: dict[str, str] = {}

    def expanded(value: str) -> str:
        return _REFERENCE.sub(lambda found: variables.get(found[1], found[0]), value)[:200]

    for name, value in _ASSIGNMENT.findall(text):
        variables[name] = expanded(value)
    # A default of one says nothing, since `envFrom` may set the variable.
    counts = [each for each in map(expanded, counts) if not each.endswith(":-1}")]
    return counts or [
        "unknown" for each in peers if not (_ITSELF.search(each) or _ITSELF.search(expanded(each)))
    ]
