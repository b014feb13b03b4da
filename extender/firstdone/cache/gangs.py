"""Which gang a pod belongs to, and how many of its members must start together."""

from typing import TYPE_CHECKING, NamedTuple

from firstdone.kube.objects import Meta
from firstdone.workload import gangs
from firstdone.workload.gangs import GangMark, owner_name
from firstdone.workload.pod import Pod

if TYPE_CHECKING:
    from firstdone.cache.cache import Cache


class Gang(NamedTuple):
    """Pods that are of no use until enough of them run."""

    # Unique in the cluster, and for each attempt.
    key: str
    name: str
    system: str
    # How many members with GPUs must start together, even if there are more. None: they are only ranked.
    size: int | None


class Members:
    """The pods, pending or bound, that bear each gang's mark and are not being deleted."""

    def __init__(self) -> None:
        # By the gang's key, then by role, which is None for those with no GPU, then by uid.
        self._pods: dict[str, dict[str | None, dict[str, Pod]]] = {}

    def add(self, pod: Pod) -> None:
        if pod.gang and not pod.deleted_by:
            self._pods.setdefault(pod.gang.key, {}).setdefault(_role(pod), {})[pod.uid] = pod

    def remove(self, pod: Pod) -> None:
        if pod.gang and not pod.deleted_by:
            roles, role = self._pods[pod.gang.key], _role(pod)
            del roles[role][pod.uid]
            if not roles[role]:
                del roles[role]
            if not roles:
                del self._pods[pod.gang.key]

    def of(self, key: str) -> list[Pod]:
        """Those with GPUs."""
        return [
            pod for role, pods in self._pods.get(key, {}).items() if role is not None for pod in pods.values()
        ]

    def without_gpus(self, key: str) -> list[Pod]:
        return list(self._pods.get(key, {}).get(None, {}).values())

    def one_of_each_role(self, key: str) -> dict[str | None, Pod]:
        roles = self._pods.get(key, {})
        return {role: next(iter(pods.values())) for role, pods in roles.items() if role is not None}


def gang_of(cache: "Cache", pod: Pod) -> Gang | None:
    if (mark := pod.gang) is None or _role(pod) is None:
        return None
    size = _size(cache, pod, mark)
    if size == 1 and not mark.elastic:
        return None
    # kube-scheduler starts the members of its own PodGroups together, and undoes trials without a word.
    is_theirs = not cache.is_ours(pod) or (
        mark.system == gangs.KUBERNETES and _declared(cache, pod, mark) != 1
    )
    is_spare = mark.elastic and size is not None and (size == 1 or mark.rank >= size)
    return Gang(mark.key, mark.name, mark.system, None if is_theirs or is_spare else size)


def owners_limit(cache: "Cache", meta: Meta) -> int | None:
    """Kueue's time limit on the workload that made a pod, which no controller copies to the pod."""
    labels = meta.labels or {}
    for system, name in (
        (gangs.JOBSET, labels.get(gangs.JOBSET_NAME)),
        (gangs.RAY, labels.get(gangs.RAY_CLUSTER)),
        (gangs.MPI, owner_name(meta, "MPIJob")),
        (gangs.KUBEFLOW, owner_name(meta, "PyTorchJob")),
    ):
        if name and (terms := cache.groups[system].get((meta.namespace, name))):
            return terms.limit
    return None


def _role(pod: Pod) -> str | None:
    return pod.gang.role if pod.gang and (pod.gpus or (pod.ask and pod.ask.gpus)) else None


def _declared(cache: "Cache", pod: Pod, mark: GangMark) -> int | None:
    terms = cache.groups.get(mark.system, {}).get((pod.namespace, mark.name))
    return terms.size if terms else None


def _size(cache: "Cache", pod: Pod, mark: GangMark) -> int | None:
    declared, idle = _declared(cache, pod, mark), cache.members.without_gpus(mark.key)
    if mark.system in (gangs.JOBSET, gangs.MPI, gangs.RAY):
        if declared and not mark.elastic:
            return declared
        if mark.system == gangs.JOBSET and not mark.elastic:
            return _size_by_jobs(cache, pod, mark) or mark.nodes
        return mark.nodes
    if mark.system == gangs.JOB:
        if not (job := cache.job_of(pod)):
            return mark.nodes
        # With more nodes than the Job has pods, the rest are in a Job that nothing ties to this one.
        return None if (mark.nodes or 0) > job.width else mark.nodes or job.width or None
    # These count a launcher or a master, whether or not it has a GPU.
    pods, ranks = declared or mark.pods, sum(bool(each.gang and each.gang.nodes) for each in idle)
    sizes = [count - spared for count, spared in ((pods, len(idle)), (mark.nodes, ranks)) if count]
    return max(1, *sizes) if sizes else None


def _size_by_jobs(cache: "Cache", pod: Pod, mark: GangMark) -> int | None:
    """For a JobSet that is not watched, or that starts in stages: the Jobs whose pods have been seen."""
    size = 0
    for member in (cache.members.one_of_each_role(mark.key) | {mark.role: pod}).values():
        if not (member.gang and member.gang.jobs and (job := cache.job_of(member))):
            return None
        size += member.gang.jobs * job.width
    return max(size, mark.nodes or 0)
