"""The JobSet that Kubeflow Trainer makes of a TrainJob and its runtime."""

from firstdone.cluster.files import Document
from firstdone.manifests.templates import count_at, merged, part, parts

RUNTIMES = ("ClusterTrainingRuntime", "TrainingRuntime")
# Where a TrainJob can change what its runtime says of the JobSet.
PATCH = "spec.runtimePatches[].trainingRuntimeSpec.template"


def runtime_named(train_job: Document) -> tuple[str, str, str | None]:
    """Its kind, name and namespace."""
    reference = part(train_job, ("spec", "runtimeRef"))
    is_local = reference.get("kind") == RUNTIMES[1]
    namespace = str(part(train_job, ("metadata",)).get("namespace", "default")) if is_local else None
    return RUNTIMES[is_local], str(reference.get("name", "")), namespace


def as_job_set(train_job: Document, runtime: Document) -> Document:
    spec = part(runtime, ("spec", "template", "spec"))
    for patch in parts(train_job, "spec.runtimePatches.*.trainingRuntimeSpec.template.spec"):
        spec = merged(spec, patch)
    jobs = [
        _job(each, train_job, part(runtime, ("spec", "mlPolicy"))) for each in parts(spec, "replicatedJobs.*")
    ]
    return {
        "kind": "JobSet",
        "metadata": part(train_job, ("metadata",)),
        "spec": spec | {"replicatedJobs": jobs},
    }


def _job(job: Document, train_job: Document, policy: Document) -> Document:
    trainer, template = part(train_job, ("spec", "trainer")), part(job, ("template", "spec", "template"))
    for override in _overrides(train_job):
        if any(each.get("name") == job.get("name") for each in parts(override, "targetJobs.*")):
            template = merged(template, {key: part(override, (key,)) for key in ("metadata", "spec")})
    nodes = count_at(trainer, "numNodes", count_at(policy, "numNodes"))
    launches_as_node = str(part(policy, ("mpi",)).get("runLauncherAsNode")).lower() == "true"
    told: Document = {key: trainer[key] for key in ("image", "command", "args") if key in trainer}
    told["env"] = parts(trainer, "env.*") + [{"name": "PET_NNODES", "value": str(nodes)}] * (
        "torch" in policy
    )
    resources = {"resources": each} if (each := part(trainer, ("resourcesPerNode",))) else {}
    containers = [
        merged(each, told) | resources
        if each.get("name") in ("node", launches_as_node and "launcher")
        else each
        for each in parts(template, "spec.containers.*")
    ]
    spec = part(job, ("template", "spec")) | {
        "template": template | {"spec": part(template, ("spec",)) | {"containers": containers}}
    }
    step = part(job, ("template", "metadata", "labels")).get("trainer.kubeflow.org/trainjob-ancestor-step")
    if job.get("name") == "node" or (step == "trainer" and "mpi" not in policy):
        spec |= dict.fromkeys(("parallelism", "completions"), max(nodes - launches_as_node, 1))
    return job | {"template": {"spec": spec}}


def _overrides(train_job: Document) -> list[Document]:
    """What Trainer 2.0 and 2.1 have in place of patches."""
    inline = parts(train_job, "spec.podSpecOverrides.*")
    return [*(each | {"spec": each} for each in inline), *parts(train_job, "spec.podTemplateOverrides.*")]
