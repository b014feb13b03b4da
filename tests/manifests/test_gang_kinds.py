"""Each kind of gang, read from a file, has the size that its controller's pods would show."""

import json

import pytest
import yaml

from firstdone.cache.gangs import gang_of
from firstdone.cluster.contents import add_unmade, objects_in, read_in
from firstdone.manifests.named import find_named, finder
from firstdone.manifests.subject import manifest_of, read_manifest
from tests.builders import NOW, pod, snapshot_of
from tests.cli.workloads import (
    batch_job,
    job_set,
    leader_worker_set,
    pytorch_job,
    ray_job,
    template,
    workload,
)
from tests.control_plane.checkout import DEPLOY

GPU, CPU = template(), template(gpus=0)
TRAINER = "trainer.kubeflow.org/v1alpha1"


def read(manifest):
    """By role: its pod, and the size of its gang, which is 1 where it is in none."""
    found = {}
    for subject in manifest.subjects:
        cache = snapshot_of()
        add_unmade(cache, manifest.beside)
        pods = [read_in(cache, each, NOW) for each in (subject.pod, *subject.peers)]
        for each in pods:
            cache.put_pod(each, NOW)
        gang = gang_of(cache, pods[0])
        assert len(cache.pending) == len(pods)
        assert not gang or len(cache.members.of(gang.key)) >= (gang.size or 0)
        found[subject.role] = pods[0], gang.size if gang else 1
    return found


def sizes(*documents):
    return {role: size for role, (_, size) in read(manifest_of(documents)).items()}


def with_spec(document, **spec):
    return document | {"spec": document["spec"] | spec}


def replicated(name, each, width=1, **more):
    return {"name": name, "template": {"spec": {"parallelism": width, "template": each}}} | more


def of_roles(kind, api, **roles):
    specs = {role: {"replicas": count, "template": each} for role, (count, each) in roles.items()}
    return workload(api, kind, **{kind.removesuffix("Job").lower() + "ReplicaSpecs": specs})


def in_kueues_group(name, **options):
    group = {"kueue.x-k8s.io/pod-group-name": "g", "kueue.x-k8s.io/pod-group-total-count": "3"}
    return pod(name, meta={"annotations": group}, **options)


AFTER = {"dependsOn": [{"name": "train", "status": "Complete"}]}
COSCHEDULED = GPU | {"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": "w"}}}


@pytest.mark.parametrize(
    ("documents", "expected"),
    [
        ([batch_job(GPU, completionMode="Indexed", completions=4, parallelism=4)], {"": 1}),
        ([job_set(GPU, replicas=2, parallelism=3)], {"workers": 6}),
        (
            [
                with_spec(
                    job_set(GPU),
                    replicatedJobs=[replicated("a", CPU), replicated("b", GPU), replicated("c", GPU, 3)],
                )
            ],
            {"a": 1, "b": 4, "c": 4},
        ),
        (
            [
                with_spec(
                    job_set(GPU),
                    replicatedJobs=[replicated("train", GPU, 3), replicated("test", GPU, **AFTER)],
                )
            ],
            {"train": 3, "test": 1},
        ),
        ([pytorch_job(GPU, workers=3)], {"Master": 4, "Worker": 4}),
        (
            [of_roles("PyTorchJob", "kubeflow.org/v1", Master=(1, CPU), Worker=(3, GPU))],
            {"Master": 1, "Worker": 3},
        ),
        (
            [
                with_spec(
                    of_roles("PyTorchJob", "kubeflow.org/v1", Worker=(4, GPU)),
                    elasticPolicy={"minReplicas": 2},
                )
            ],
            {"Worker": 2},
        ),
        (
            [of_roles("MPIJob", "kubeflow.org/v2beta1", Launcher=(1, CPU), Worker=(2, GPU))],
            {"Launcher": 1, "Worker": 2},
        ),
        ([of_roles("TFJob", "kubeflow.org/v1", Worker=(2, GPU))], {"Worker": None}),
        ([with_spec(ray_job(GPU), shutdownAfterJobFinishes="true")], {"head": 1, "gpu": 3}),
        ([leader_worker_set(GPU)], {"leader": 4, "worker": 4}),
        ([in_kueues_group("driver", gpus=0), in_kueues_group("a"), in_kueues_group("b")], {"": 2}),
        (
            [
                workload("scheduling.x-k8s.io/v1alpha1", "PodGroup", minMember=3),
                batch_job(COSCHEDULED, parallelism=3),
            ],
            {"": 3},
        ),
    ],
)
def test_the_size_of_each_kind(documents, expected):
    assert sizes(*documents) == expected


def test_the_example_is_a_gang_with_no_annotations():
    ((member, size),) = read(read_manifest(DEPLOY / "examples/10-gang-job.yaml", None)).values()
    assert (size, member.lasting) == (2, False)


@pytest.mark.parametrize("shuts_down", [True, False])
def test_a_rayjob_ends_if_it_shuts_down(shuts_down):
    document = with_spec(ray_job(template(duration="1h")), shutdownAfterJobFinishes=shuts_down)
    worker, _ = read(manifest_of([document]))["gpu"]
    assert (worker.ends, worker.scheduling.restarts_by_mistake) == (shuts_down, False)


def test_a_workload_in_one_of_kueues_queues_has_pods_that_kueue_admitted():
    document = batch_job(GPU) | {"metadata": {"name": "w", "labels": {"kueue.x-k8s.io/queue-name": "q"}}}
    assert read(manifest_of([document]))[""][0].scheduling.kueue


@pytest.mark.parametrize("make", [job_set, pytorch_job, ray_job])
def test_kueues_limit_in_a_manifest_ends_its_pods(make):
    labels = {"kueue.x-k8s.io/queue-name": "q", "kueue.x-k8s.io/max-exec-time-seconds": "600"}
    found = read(manifest_of([make(GPU) | {"metadata": {"name": "w", "labels": labels}}]))
    assert {each.ends_by for each, _ in found.values()} == {NOW + 600}


def runtime(kind="ClusterTrainingRuntime", **policy):
    node = template(gpus=0, container={"name": "node", "env": [{"name": "A", "value": "1"}]})
    jobs = [replicated("fetch", CPU), replicated("node", node, dependsOn=[{"name": "fetch"}])]
    policy = {"numNodes": 2} | (policy or {"torch": {}})
    return workload(TRAINER, kind, "torch", mlPolicy=policy, template={"spec": {"replicatedJobs": jobs}})


def train_job(reference=(), **spec):
    trainer = {"image": "mine:1", "resourcesPerNode": {"limits": {"nvidia.com/gpu": 4}}} | spec.pop(
        "trainer", {}
    )
    return workload(
        TRAINER, "TrainJob", runtimeRef={"name": "torch", **dict(reference)}, trainer=trainer, **spec
    )


def test_a_trainjob_changes_its_runtime():
    assert sizes(runtime(), train_job()) == {"fetch": 1, "node": 2}
    assert sizes(runtime(mpi={}), train_job(trainer={"numNodes": 5})) == {"fetch": 1, "node": 5}
    node = manifest_of([train_job(), runtime()]).subjects[1]
    (container,) = node.pod.spec.containers
    assert (str(node), container.image) == ("TrainJob w (node)", "mine:1")
    assert {each.name: each.value for each in container.env} == {"A": "1", "PET_NNODES": "2"}


CHANGE = {
    "metadata": {"annotations": {"firstdone.dev/duration": "1h"}},
    "spec": {"nodeSelector": {"pool": "a"}},
}
TARGET = {"targetJobs": [{"name": "node"}]}
PATCHED = {"replicatedJobs": [{"name": "node", "template": {"spec": {"template": CHANGE}}}]}


@pytest.mark.parametrize(
    "spec",
    [
        {"runtimePatches": [{"manager": "me", "trainingRuntimeSpec": {"template": {"spec": PATCHED}}}]},
        {"podTemplateOverrides": [TARGET | CHANGE]},
        {"podSpecOverrides": [TARGET | CHANGE["spec"]]},
    ],
)
def test_each_releases_way_of_changing_the_pods(spec):
    found = read(manifest_of([runtime(), train_job(**spec)]))
    selectors = {role: each.scheduling.constraints.node_selector for role, (each, _) in found.items()}
    assert selectors == {"fetch": (), "node": (("pool", "a"),)}
    assert "podSpecOverrides" in spec or found["node"][0].work.duration


class Cluster:
    """Serves one object of a custom kind."""

    def __init__(self, path, document):
        self.path, self.document = path, document

    def call(self, method, path, query):
        return json.dumps({"items": [self.document] * (path == self.path)})


def test_the_runtime_may_be_in_the_cluster_or_the_fleet_file(tmp_path):
    file, local = tmp_path / "job.yaml", train_job({"kind": "TrainingRuntime"})
    file.write_text(yaml.safe_dump(local))
    cluster = Cluster(f"/apis/{TRAINER}/namespaces/team/trainingruntimes", runtime("TrainingRuntime"))
    assert read(read_manifest(file, "team", finder(cluster, objects_in([]))))["node"][1] == 2
    (lacking,) = read_manifest(file, "other", finder(cluster, objects_in([]))).subjects
    assert "the TrainingRuntime 'torch'; add that to the file" in lacking.problem
    fleet = objects_in([runtime(), train_job()])
    assert read(find_named(file, fleet, "trainjob/w", None))["node"][1] == 2
