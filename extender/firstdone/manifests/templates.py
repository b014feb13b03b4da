"""Where each kind of workload keeps its pod templates.

`explain` reads through this table and `annotate` writes through it, so the two know the same kinds.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from firstdone.cluster.files import Document

# The keys and list positions that lead from the top of a document to one of its parts.
Steps = tuple[str | int, ...]

# Volcano's kind is `Job` too, and is told from Kubernetes' own by its apiVersion.
VOLCANO_JOB = "VolcanoJob"
KUBEFLOW_SPECS = {
    "PyTorchJob": "pytorchReplicaSpecs",
    "TFJob": "tfReplicaSpecs",
    "MPIJob": "mpiReplicaSpecs",
    "XGBoostJob": "xgbReplicaSpecs",
    "PaddleJob": "paddleReplicaSpecs",
    "JAXJob": "jaxReplicaSpecs",
}
ARGO_SPECS = {
    **dict.fromkeys(("Workflow", "WorkflowTemplate", "ClusterWorkflowTemplate"), "spec"),
    "CronWorkflow": "spec.workflowSpec",
}
# An Argo template makes a pod of the user's only if it has one of these.
_ARGO_PODS = frozenset({"container", "script", "containerSet"})
_RAY_GROUPS = ("headGroupSpec.template", "workerGroupSpecs.*.template")
_ARGO_TEMPLATES = ("templates.*", "templates.*.steps.*.*.inline", "templates.*.dag.tasks.*.inline")

# `*` stands for each item of a list, or each value of a mapping.
_PATHS: Mapping[str, tuple[str, ...]] = {
    "Pod": ("",),
    "PodTemplate": ("template",),
    "CronJob": ("spec.jobTemplate.spec.template",),
    **dict.fromkeys(
        ("Job", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Rollout"),
        ("spec.template",),
    ),
    "JobSet": ("spec.replicatedJobs.*.template.spec.template",),
    **{kind: (f"spec.{specs}.*.template",) for kind, specs in KUBEFLOW_SPECS.items()},
    "RayCluster": tuple(f"spec.{group}" for group in _RAY_GROUPS),
    "RayJob": (*(f"spec.rayClusterSpec.{group}" for group in _RAY_GROUPS), "spec.submitterPodTemplate"),
    "RayService": tuple(f"spec.rayClusterConfig.{group}" for group in _RAY_GROUPS),
    "LeaderWorkerSet": tuple(f"spec.leaderWorkerTemplate.{role}Template" for role in ("leader", "worker")),
    VOLCANO_JOB: ("spec.tasks.*.template",),
    **{kind: tuple(f"{spec}.{each}" for each in _ARGO_TEMPLATES) for kind, spec in ARGO_SPECS.items()},
}
# They run pods, but what those look like is written in another object.
_TEMPLATE_ELSEWHERE = ("TrainJob", "InferenceService", "LLMInferenceService", "SparkApplication")
_ROLES = {
    "headGroupSpec": "head",
    "submitterPodTemplate": "submitter",
    "leaderTemplate": "leader",
    "workerTemplate": "worker",
}


class PodTemplate(NamedTuple):
    """One place in a document that describes pods."""

    # As `kind_of` gives it.
    kind: str
    # Which of the workload's templates it is, such as `Worker`. Empty where the kind has only one.
    role: str
    path: Steps

    @property
    def annotations(self) -> Steps:
        """Where its pods' annotations are written. The last two steps may be absent."""
        return *self.path, "metadata", "annotations"

    @property
    def scheduler_name(self) -> Steps:
        """Where its pods' `schedulerName` is written. An Argo template has no `spec`."""
        return *self.path, *(() if self.kind in ARGO_SPECS else ("spec",)), "schedulerName"


def kind_of(document: Document) -> str:
    kind, api = str(document.get("kind")), str(document.get("apiVersion"))
    return VOLCANO_JOB if kind == "Job" and api.startswith("batch.volcano.sh/") else kind


def templates_in(document: Document) -> list[PodTemplate]:
    """In the document's order. There are none in a kind that the table lacks: ask `why_unread`."""
    kind, found = kind_of(document), []
    for pattern in _PATHS.get(kind, ()):
        for path in _matches(document, pattern.split(".") if pattern else []):
            if kind not in ARGO_SPECS or _ARGO_PODS & part(document, path).keys():
                found.append(PodTemplate(kind, _role(document, path, pattern), path))
    return found


def why_unread(document: Document) -> str | None:
    """For an object with no template here that runs pods all the same, and must not be passed over."""
    kind = kind_of(document)
    if templates_in(document):
        return None
    if kind in _PATHS:
        return f"it has no pod template at {_PATHS[kind][0]}"
    if kind in _TEMPLATE_ELSEWHERE:
        return "its pod template is in another object"
    if kind != "CustomResourceDefinition" and _has_containers(document):
        return "firstdone does not know how this kind makes its pods"
    return None


def part(document: Any, path: Steps) -> dict[str, Any]:
    """The mapping at the end of the path, or an empty one."""
    for step in path:
        document = dict(_entries(document)).get(step)
    return document if isinstance(document, dict) else {}


def parts(document: Any, pattern: str) -> list[dict[str, Any]]:
    """Each mapping that a pattern such as `spec.tasks.*` leads to."""
    return [part(document, path) for path in _matches(document, pattern.split("."))]


def count_at(holder: Mapping[str, Any], key: str, default: int = 1) -> int:
    """A placeholder that a tool has yet to fill in counts as the default."""
    text = str(holder.get(key, ""))
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else default


def merged(base: Any, patch: Any) -> Any:
    """As a strategic merge patch does: mappings key by key, and lists of named things by name."""
    if isinstance(base, dict) and isinstance(patch, dict):
        return base | {key: merged(base.get(key), value) for key, value in patch.items()}
    if (
        isinstance(base, list)
        and isinstance(patch, list)
        and all("name" in part(each, ()) for each in base + patch)
    ):
        by_name = [{str(each["name"]): each for each in side} for side in (base, patch)]
        return list(merged(*by_name).values())
    return patch


def dotted(path: Steps) -> str:
    """As in `spec.tasks[0].template`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")


def _entries(value: Any) -> Iterator[tuple[str | int, Any]]:
    yield from (
        value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ())
    )


def _matches(value: Any, pattern: list[str]) -> Iterator[Steps]:
    if not pattern:
        yield from [()] if isinstance(value, dict) else []
        return
    for step, inner in _entries(value):
        if pattern[0] in ("*", step):
            yield from ((step, *rest) for rest in _matches(inner, pattern[1:]))


def _role(document: Document, path: Steps, pattern: str) -> str:
    """The name of the last thing that a `*` stood for."""
    stars = [place for place, step in enumerate(pattern.split(".")) if step == "*"]
    if not stars:
        return next((role for step, role in _ROLES.items() if step in path), "")
    step, item = path[stars[-1]], part(document, path[: stars[-1] + 1])
    return step if isinstance(step, str) else str(item.get("name") or item.get("groupName") or step)


def _has_containers(value: Any) -> bool:
    return any(
        (step == "containers" and isinstance(inner, list)) or _has_containers(inner)
        for step, inner in _entries(value)
    )
