"""What a name such as `job/train` or `team/my-pod` stands for, in a cluster or a fleet file."""

from collections.abc import Iterable, Mapping
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

import msgspec

from firstdone.cluster.contents import Objects
from firstdone.cluster.files import Document
from firstdone.cluster.kinds import JOBS
from firstdone.kube.client import Api, ApiError
from firstdone.kube.objects import PodObject
from firstdone.kube.quantities import BadValueError
from firstdone.manifests.subject import Finder, Subject, Subjects, among, manifest_of, namespace_of
from firstdone.manifests.templates import KUBEFLOW_SPECS, VOLCANO_JOB, count_at, part, parts
from firstdone.manifests.train_job import RUNTIMES
from firstdone.workload.annotations import pod_values
from firstdone.workload.gangs import JOBSET_NAME, owner_name
from firstdone.workload.pod import has_finished, pod_uid
from firstdone.workload.resources import pod_requests


class _Served(NamedTuple):
    """How kubectl and the API server know a kind of workload."""

    api: str
    short_names: tuple[str, ...] = ()
    # The label that names it on its pods, where it is not their owner.
    label: str = ""
    other_api: str = ""


_KINDS: Mapping[str, _Served] = {
    "Job": _Served("batch/v1"),
    "CronJob": _Served("batch/v1", ("cj",)),
    "Deployment": _Served("apps/v1", ("deploy",)),
    "ReplicaSet": _Served("apps/v1", ("rs",)),
    "StatefulSet": _Served("apps/v1", ("sts",)),
    "DaemonSet": _Served("apps/v1", ("ds",)),
    "JobSet": _Served("jobset.x-k8s.io/v1alpha2", ("js",), JOBSET_NAME),
    **dict.fromkeys(KUBEFLOW_SPECS, _Served("kubeflow.org/v1")),
    "MPIJob": _Served("kubeflow.org/v2beta1", other_api="kubeflow.org/v1"),
    "TrainJob": _Served("trainer.kubeflow.org/v1alpha1", (), JOBSET_NAME),
    **dict.fromkeys(RUNTIMES, _Served("trainer.kubeflow.org/v1alpha1")),
    "RayJob": _Served("ray.io/v1"),
    "RayCluster": _Served("ray.io/v1"),
    "RayService": _Served("ray.io/v1"),
    "LeaderWorkerSet": _Served("leaderworkerset.x-k8s.io/v1", ("lws",), "leaderworkerset.sigs.k8s.io/name"),
    VOLCANO_JOB: _Served("batch.volcano.sh/v1alpha1", ("vcjob", "vj"), "volcano.sh/job-name"),
    "Workflow": _Served("argoproj.io/v1alpha1", ("wf",)),
    "WorkflowTemplate": _Served("argoproj.io/v1alpha1", ("wftmpl",)),
    "CronWorkflow": _Served("argoproj.io/v1alpha1", ("cwf", "cronwf")),
}


def find_named(source: Api | Path, objects: Objects, text: str, namespace: str | None) -> Subjects:
    """A pod in a namespace called `jobs` is still `jobs/NAME`, so a kind is the second reading."""
    prefix, _, name = text.strip().rpartition("/")
    within = namespace if prefix.lower() in ("", "pod", "pods", "po") else prefix
    pods = [
        pod for pod in objects.pods if pod.metadata.name == name and within in (None, pod.metadata.namespace)
    ]
    if not pods and (kind := kind_called(prefix.lower())):
        return _workload(source, objects, kind, name, namespace)
    home = _one_namespace("pod", name, within, (pod.metadata.namespace for pod in pods))
    return Subjects([Subject("Pod", name, home, pod=pods[0], exists=True)], Objects())


def kind_called(word: str) -> str | None:
    """As kubectl takes it: `job`, `jobs`, `job.batch` or a short name."""
    word, _, group = word.partition(".")
    for kind, served in _KINDS.items():
        names = _plural(kind), _plural(kind)[:-1], *served.short_names
        if word in names and kind not in RUNTIMES and group in ("", served.api.partition("/")[0]):
            return kind
    return None


def _plural(kind: str) -> str:
    return "jobs" if kind == VOLCANO_JOB else f"{kind.lower()}s"


def _one_namespace(kind: str, name: str, asked: str | None, found: Iterable[str]) -> str:
    if not (namespaces := sorted(set(found))):
        raise BadValueError(f"there is no {kind} named {name!r}" + (f" in {asked}" if asked else ""))
    if len(namespaces) > 1:
        raise BadValueError(
            f"a {kind} named {name!r} is in each of {', '.join(namespaces)}; choose with --namespace"
        )
    return namespaces[0]


def _workload(source: Api | Path, objects: Objects, kind: str, name: str, namespace: str | None) -> Subjects:
    """By its pods, if it has any. Otherwise by its templates, as if it were about to be applied."""
    find = finder(source, objects)
    by_namespace = {namespace_of(each): each for each in find(kind, name, namespace)}
    pods = _pods_of(objects, kind, name, by_namespace)
    homes = [*by_namespace, *(pod.metadata.namespace for pod in pods)]
    home = _one_namespace(kind, name, namespace, (each for each in homes if namespace in (None, each)))
    document, pods = by_namespace.get(home, {}), [pod for pod in pods if pod.metadata.namespace == home]
    live = [pod for pod in pods if not has_finished(pod)]
    found = Subjects(
        [Subject(kind, name, home, pod=pod, exists=True) for pod in _one_of_each(live or pods)], Objects()
    )
    found = found if pods else manifest_of([document], find)
    if kind != "Job":
        return found
    spec, done = part(document, ("spec",)), count_at(part(document, ("status",)), "succeeded", 0)
    width = count_at(spec, "parallelism", 1 if document else len(live))
    has_ended = any(
        each.get("type") in ("Complete", "Failed") and each.get("status") == "True"
        for each in parts(document, "status.conditions.*")
    )
    left = 0 if has_ended else max(count_at(spec, "completions", width) - done, len(live))
    first, *rest = found.subjects
    first = first._replace(completions=left, parallelism=width, made=tuple(map(pod_uid, live)))
    return found._replace(subjects=[first, *rest])


def finder(source: Api | Path, objects: Objects) -> Finder:
    return partial(among, objects.documents) if isinstance(source, Path) else partial(_fetched, source)


def _fetched(api: Api, kind: str, name: str, namespace: str | None) -> list[Document]:
    within, found = f"namespaces/{namespace}/" if namespace else "", []
    for version in filter(None, [_KINDS[kind].api, _KINDS[kind].other_api]):
        try:
            query = {"fieldSelector": f"metadata.name={name}"}
            listed = api.call("GET", f"/apis/{version}/{within}{_plural(kind)}", query=query)
        except ApiError as error:
            # The cluster may lack the kind, or the user the right. Its pods may still tell.
            if error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
                continue
            raise
        identity = {"apiVersion": version, "kind": "Job" if kind == VOLCANO_JOB else kind}
        found += [each | identity for each in msgspec.json.decode(listed)["items"]]
    return found


def _pods_of(objects: Objects, kind: str, name: str, documents: Mapping[str, Document]) -> list[PodObject]:
    # A CronJob's pods belong to its Jobs, and a RayJob's to its cluster.
    between = {
        (job.metadata.namespace, job.metadata.name)
        for job in objects.related.get(JOBS, ())
        if owner_name(job.metadata, kind) == name
    } | {(home, part(each, ("status",)).get("rayClusterName")) for home, each in documents.items()}

    def is_its(pod: PodObject) -> bool:
        meta, labels = pod.metadata, pod.metadata.labels or {}
        owner = (
            (kind, name)
            if kind != "Deployment"
            else ("ReplicaSet", f"{name}-{labels.get('pod-template-hash')}")
        )
        return labels.get(_KINDS[kind].label) == name or any(
            (each.kind, each.name) == owner or (meta.namespace, each.name) in between
            for each in meta.owner_references or ()
        )

    return list(filter(is_its, objects.pods))


def _one_of_each(pods: Iterable[PodObject]) -> list[PodObject]:
    """Of the pods that ask for the same, one that is pending if there is any, or else the newest."""
    alike: dict[object, PodObject] = {}
    for pod in sorted(pods, key=lambda pod: (not pod.spec.node_name, str(pod.metadata.creation_timestamp))):
        values, _ = pod_values(pod.metadata.annotations or {})
        alike[*sorted(values.items()), *sorted(pod_requests(pod.spec).items())] = pod
    return list(alike.values())
