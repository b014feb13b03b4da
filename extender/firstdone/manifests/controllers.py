"""The pod that a workload's controller would make from a template.

Controllers add what decides whether a pod is planned: its owner, its restart policy and the marks of its
gang. Only Kubernetes' own Job controller has been run with firstdone; the rest follow their sources.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from firstdone.cluster.files import Document, convert
from firstdone.kube.related import GangJobSpec
from firstdone.manifests import argo
from firstdone.manifests.templates import (
    ARGO_SPECS,
    KUBEFLOW_SPECS,
    VOLCANO_JOB,
    PodTemplate,
    count_at,
    part,
    parts,
)
from firstdone.workload.gangs import JOB_INDEX, RAY_CLUSTER, REPLICA_INDEX, shuts_down
from firstdone.workload.scheduling import KUEUE, KUEUE_LIMIT

# As many as the largest cluster has nodes.
MOST_MEMBERS = 5000


@dataclass
class Made:
    """What applying one template brings about."""

    pod: Document
    # The Job, PodGroup or other object that comes with it.
    beside: list[Document] = field(default_factory=list)
    # How many such pods are to run in all, and how many of them at once.
    completions: int = 1
    parallelism: int = 1
    # How many of those are in one gang, if not all, and the stage of a JobSet in which they start.
    in_a_gang: int | None = None
    stage: str = ""

    def pods(self) -> Iterator[Document]:
        """Each pod of one gang. The first is `pod`."""
        yield self.pod
        metadata, labels = part(self.pod, ("metadata",)), part(self.pod, ("metadata", "labels"))
        for index in range(1, min(self.in_a_gang or self.parallelism, MOST_MEMBERS)):
            own = labels | {key: str(index) for key in (JOB_INDEX, REPLICA_INDEX) if key in labels}
            yield self.pod | {"metadata": metadata | {"name": f"{metadata['name']}-{index}", "labels": own}}

    def mark(self, marks: dict[str, str], under: str = "labels") -> None:
        self.pod["metadata"][under] = part(self.pod, ("metadata", under)) | marks

    def own(self, kind: str, name: str) -> None:
        self.pod["metadata"]["ownerReferences"] = [{"kind": kind, "name": name}]

    def default(self, **fields: Any) -> None:
        self.pod["spec"] = {key: value for key, value in fields.items() if value} | self.pod["spec"]

    def replicate(self, count: int) -> None:
        self.completions = self.parallelism = count


def made_from(document: Document, template: PodTemplate) -> Made:
    """The document is left as it is."""
    if template.kind == "Pod":
        return Made(document)
    source = argo.pod_of(document, template) if template.kind in ARGO_SPECS else part(document, template.path)
    identity = {"name": "-".join(filter(None, [name_of(document), template.role.lower()]))}
    identity |= _namespace(document)
    # A template's own uid would make it a pod that the cluster may have.
    metadata = {key: value for key, value in part(source, ("metadata",)).items() if key != "uid"} | identity
    made = Made({"kind": template.kind, "metadata": metadata, "spec": dict(part(source, ("spec",)))})
    made.own(template.kind, name_of(document))
    if KUEUE + "queue-name" in (labels := part(document, ("metadata", "labels"))):
        made.mark({KUEUE + "podset": template.role.lower() or "main"})
        # The cluster does not have the workload yet, so its pod must tell of the limit.
        made.mark({KUEUE_LIMIT: str(labels[KUEUE_LIMIT])} if KUEUE_LIMIT in labels else {})
    _CONTROLLERS.get(template.kind, _replicas)(made, document, template)
    return made


def name_of(document: Document) -> str:
    metadata = part(document, ("metadata",))
    return str(metadata.get("name") or metadata.get("generateName", "")).removesuffix("-")


def _namespace(document: Document) -> dict[str, str]:
    return {key: value for key, value in part(document, ("metadata",)).items() if key == "namespace"}


def _replicas(made: Made, document: Document, template: PodTemplate) -> None:
    made.replicate(count_at(part(document, template.path[:-1]), "replicas"))


def _in_job(made: Made, job: Document) -> None:
    spec = part(job, ("spec",))
    made.beside.append(job)
    made.own("Job", part(job, ("metadata",)).get("name", ""))
    # A Job may not have a Pod's default of Always.
    made.default(restartPolicy="Never")
    if spec.get("completionMode") == "Indexed":
        made.mark({JOB_INDEX: "0"})
    made.completions = count_at(spec, "completions", count_at(spec, "parallelism"))
    made.parallelism = min(count_at(spec, "parallelism"), made.completions)


def _cron_job(made: Made, document: Document, template: PodTemplate) -> None:
    metadata = part(document, ("metadata",))
    owners = {"ownerReferences": [{"kind": "CronJob", "name": metadata.get("name", "")}]}
    made.beside.append(document)
    _in_job(made, part(document, template.path[:-2]) | {"kind": "Job", "metadata": metadata | owners})


def _job_set(made: Made, document: Document, template: PodTemplate) -> None:
    name, replicas = name_of(document), count_at(part(document, template.path[:3]), "replicas")
    roles = parts(document, "spec.replicatedJobs.*")
    marks = {
        "jobset-name": name,
        "replicatedjob-name": template.role,
        "replicatedjob-replicas": replicas,
        "global-replicas": sum(count_at(each, "replicas") for each in roles),
    }
    made.mark({f"jobset.sigs.k8s.io/{key}": str(value) for key, value in marks.items()})
    own = part(document, template.path[:3])
    in_order = "InOrder" in part(document, ("spec", "startupPolicy")).values()
    made.stage = (
        template.role if in_order else " ".join(str(each.get("name")) for each in parts(own, "dependsOn.*"))
    )
    metadata = {"name": f"{name}-{template.role}-0"} | _namespace(document)
    spec = {"completionMode": "Indexed"} | part(document, template.path[:-1])
    _in_job(made, {"kind": "Job", "metadata": metadata, "spec": spec})
    made.completions, made.parallelism = replicas * made.completions, replicas * made.parallelism


def _kubeflow(made: Made, document: Document, template: PodTemplate) -> None:
    _replicas(made, document, template)
    made.mark({"training.kubeflow.org/job-name": name_of(document), REPLICA_INDEX: "0"})
    # The role's policy replaces the template's.
    policy = part(document, template.path[:-1]).get("restartPolicy")
    made.pod["spec"]["restartPolicy"] = policy if policy in ("Always", "OnFailure") else "Never"
    if template.kind == "MPIJob":
        made.beside.append(document)
    if template.kind == "PyTorchJob":
        pods = sum(count_at(each, "replicas") for each in parts(document, "spec.pytorchReplicaSpecs.*"))
        elastic = part(document, ("spec", "elasticPolicy"))
        least, most = (count_at(elastic, key, pods) for key in ("minReplicas", "maxReplicas"))
        told = {"name": "PET_NNODES", "value": f"{least}:{most}" if least < most else str(pods)}
        made.pod["spec"]["containers"] = [
            each | {"env": [*parts(each, "env.*"), told]} for each in parts(made.pod, "spec.containers.*")
        ]


def _ray(made: Made, document: Document, template: PodTemplate) -> None:
    if template.path[-1] == "submitterPodTemplate":
        made.default(restartPolicy="Never")
        return
    group = part(document, template.path[:-1])
    least = count_at(group, "minReplicas", int(template.role == "head" and "groupName" not in group))
    made.replicate(max(count_at(group, "replicas", 0), least) * count_at(group, "numOfHosts"))
    cluster = part(document, ("status",)).get("rayClusterName") or name_of(document)
    made.mark({RAY_CLUSTER: cluster})
    ending = {key: value for key, value in part(document, ("spec",)).items() if key != "rayClusterSpec"}
    if template.kind == "RayJob" and shuts_down(convert(ending, GangJobSpec)):
        # KubeRay deletes its pods when the job is done, which comes to the same.
        made.pod["spec"]["restartPolicy"] = "OnFailure"
        made.beside.append(document | {"status": {"rayClusterName": cluster}})
    else:
        made.own("RayCluster", cluster)


def _leader_worker_set(made: Made, document: Document, template: PodTemplate) -> None:
    group = part(document, template.path[:-1])
    size = count_at(group, "size")
    # With no template of its own, the leader is made from the workers'.
    pods = 1 if template.role == "leader" else size - ("leaderTemplate" in group)
    made.replicate(pods * count_at(part(document, ("spec",)), "replicas"))
    made.in_a_gang = pods
    made.mark({"leaderworkerset.sigs.k8s.io/name": name_of(document)})
    made.mark({"leaderworkerset.sigs.k8s.io/size": str(size)}, "annotations")
    made.own("StatefulSet", name_of(document))


def _volcano(made: Made, document: Document, template: PodTemplate) -> None:
    _replicas(made, document, template)
    spec, name = part(document, ("spec",)), name_of(document)
    made.default(schedulerName=spec.get("schedulerName", "volcano"))
    made.default(priorityClassName=spec.get("priorityClassName"))
    made.mark({"scheduling.k8s.io/group-name": name}, "annotations")
    pods = sum(count_at(task, "replicas") for task in parts(spec, "tasks.*"))
    made.beside.append(
        {
            "apiVersion": "scheduling.volcano.sh/v1beta1",
            "kind": "PodGroup",
            "metadata": {"name": name} | _namespace(document),
            "spec": {"minMember": count_at(spec, "minAvailable", pods)},
        }
    )


_CONTROLLERS: Mapping[str, Callable[[Made, Document, PodTemplate], None]] = {
    "Job": lambda made, document, _: _in_job(made, document),
    "CronJob": _cron_job,
    "JobSet": _job_set,
    **dict.fromkeys(KUBEFLOW_SPECS, _kubeflow),
    **dict.fromkeys(("RayCluster", "RayJob", "RayService"), _ray),
    "LeaderWorkerSet": _leader_worker_set,
    VOLCANO_JOB: _volcano,
}
