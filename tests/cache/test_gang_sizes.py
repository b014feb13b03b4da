"""Which gang a pod is in, and how many of its members must start together."""

import pytest

from firstdone.cache.gangs import gang_of
from tests.builders import NOW, job, node, owned_by, pod, snapshot_of

INDEX, SET = "batch.kubernetes.io/job-completion-index", "jobset.sigs.k8s.io/"
KUBEFLOW = {"training.kubeflow.org/job-name": "g"}
GPU = {"spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": 1}}}]}}
NO_GPU = {"spec": {"containers": [{}]}}


def member(name="p", labels=None, *, script=None, env=None, owner=("Job", "j"), meta=None, **options):
    container = {"env": [{"name": key, "value": value} for key, value in (env or {}).items()]}
    container |= {"command": ["bash", "-c", script]} if script else {}
    meta = (owned_by(*owner) if owner else {}) | {"labels": labels or {}} | (meta or {})
    return pod(name, container=container, meta=meta, **options)


def gangs(*documents):
    cache = snapshot_of(node("n"), *documents)
    pods = [each["metadata"] for each in documents if each["kind"] == "Pod"]
    return [gang_of(cache, cache.pod(f"{meta['namespace']}/{meta['name']}")) for meta in pods]


def sizes(*documents):
    """1 for a pod that is in no gang."""
    return [gang.size if gang else 1 for gang in gangs(*documents)]


def named_g(kind, api, **spec):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": "g"}, "spec": spec}


@pytest.mark.parametrize(
    ("script", "size"),
    [
        ("torchrun --nnodes=4 t.py", 4),
        ("pip install x && N=4; python -m torch.distributed.run \\\n --nnodes $N t.py", 4),
        ("torchrun --nnodes=$(cat /etc/size) t.py", 4),
        ("cat <<EOF >t.py\nprint(1)\nEOF\ntorchrun --nnodes 4 t.py", 4),
        ("accelerate launch --num_machines 4 t.py", 4),
        ("NNODES=4 NODE_RANK=$JOB_COMPLETION_INDEX llamafactory-cli train x.yaml", 4),
        ("export MASTER_ADDR=j-0.j RANK=$JOB_COMPLETION_INDEX; python t.py", 4),
        ("torchrun --node_rank=$JOB_COMPLETION_INDEX --master_addr j-0.j t.py", 4),
        ("python t.py --trainer.num_nodes=4", 4),
        ("deepspeed --num_gpus 8 \\\n --num_nodes 4 t.py", 4),
        ("accelerate launch --config_file c.yaml --machine_rank $JOB_COMPLETION_INDEX t.py", 4),
        ("deepspeed --no_ssh --node_rank=$JOB_COMPLETION_INDEX --hostfile hosts t.py", 4),
        ("python t.py --dist-url tcp://j-0.j:23456", 4),
        ("JAX_COORDINATOR_ADDRESS=${HOSTNAME%-*}-0.j:1234 python t.py", 4),
        ("if [ $I != 0 ]; then MASTER_ADDR=j-0.j; else MASTER_ADDR=$(hostname); fi; python t.py", 4),
        ("torchrun --nnodes=${NNODES:-1} --master_addr j-0.j t.py", 4),
        ("NNODES=3; NNODES=${NNODES:-1}; torchrun --nnodes=$NNODES t.py", 3),
        ("LEAST=2 MOST=4; torchrun --nnodes=$LEAST:$MOST t.py", 2),
        ("torchrun --nnodes=${NNODES:-1} --node_rank=${RANK:-0} --master_addr=${ADDR:-localhost} t.py", 1),
        ("export MASTER_ADDR=$(hostname -i); torchrun --master_addr $MASTER_ADDR t.py", 1),
        ("torchrun --master_addr $POD_IP --node_rank 0 t.py", 1),
        ("torchrun --rdzv_endpoint=0.0.0.0:0 t.py --dist-url env://", 1),
        ("(python t.py --nnodes 1)", 1),
        ("torchrun --nnodes=5 t.py", None),
        ("torchrun --nnodes=1:4 t.py", None),
        ("python gnn.py --num_nodes 5000", 1),
        ("# or --nnodes=4\ntorchrun t.py", 1),
        ("torchrun --standalone --nnodes=${NNODES:-1} t.py", 1),
        ('N=1; torchrun --nnodes="${N}" --master_addr j-0.j t.py', 1),
        ("MASTER_ADDR=localhost ./launch.sh", 1),
        ("python embed.py --shard $JOB_COMPLETION_INDEX", 1),
    ],
)
def test_an_indexed_job_is_a_gang_only_if_its_pods_train_together(script, size):
    assert sizes(job("j", parallelism=8, completions=4), member("p", {INDEX: "0"}, script=script)) == [size]


def test_an_unknown_number_of_nodes_is_one_in_a_job_of_one_pod():
    assert sizes(job("j"), member(script="torchrun --nnodes=${NNODES:-1} t.py")) == [1]


@pytest.mark.parametrize("label", ["batch.kubernetes.io/job-name", SET + "jobset-uid"])
def test_one_label_is_enough_to_tie_pods_together(label):
    first, second = gangs(*(member(name, {label: "j"}, env={"PET_NNODES": "2"}, owner=None) for name in "ab"))
    assert first == second and first.size == 2


def test_pods_that_nothing_ties_together_are_only_ranked():
    assert sizes(member(script="torchrun --nnodes=2 t.py", owner=None)) == [None]


def test_an_elastic_job_needs_only_its_minimum():
    pods = [member(f"p{n}", {INDEX: str(n)}, script="torchrun --nnodes=2:4 t.py") for n in range(4)]
    assert sizes(job("j", parallelism=4), *pods) == [2, 2, None, None]


def test_a_bound_member_shares_the_key_and_another_namespace_or_attempt_does_not():
    def of_set(name, attempt="0", **options):
        labels = {SET + "jobset-name": "g", SET + "jobset-uid": "u", SET + "restart-attempt": attempt}
        return member(name, labels, env={"PET_NNODES": "2"}, **options)

    first, bound, *others = gangs(
        of_set("a"), of_set("b", on="n"), of_set("c", "1"), of_set("d", meta={"namespace": "other"})
    )
    assert first == bound and first[1:] == ("g", "JobSet", 2)
    assert len({gang.key for gang in (first, *others)}) == 3


@pytest.mark.parametrize(
    ("env", "size"),
    [
        ({"PET_NNODES": "3", "WORLD_SIZE": "24"}, 3),
        ({"PET_NNODES": "1"}, 1),
        ({"WORLD_SIZE": "1"}, 1),
        ({}, None),
    ],
)
def test_a_pytorchjob(env, size):
    assert sizes(member("p", KUBEFLOW, env=env, script="torchrun --nnodes=$(WORLD_SIZE) t.py")) == [size]


def test_members_with_no_gpu_do_not_count_while_they_exist():
    master, worker = (member(name, KUBEFLOW, env={"PET_NNODES": "3"}, gpus=n) for n, name in enumerate("mw"))
    assert sizes(master, worker) == [1, 2]
    cache = snapshot_of(master, worker)
    cache.remove_pod("default/m", NOW)
    assert gang_of(cache, cache.pod("default/w")).size == 3


def test_kueues_pod_group():
    def of_group(name, count, **options):
        meta = {"annotations": {"kueue.x-k8s.io/pod-group-total-count": count}}
        return member(name, {"kueue.x-k8s.io/pod-group-name": "g"}, meta=meta, owner=None, **options)

    assert sizes(of_group("driver", "5", gpus=0), of_group("worker", "5")) == [1, 4]
    assert sizes(of_group("p", "1")) == [1]


@pytest.mark.parametrize(
    ("key", "api"),
    [
        ("scheduling.x-k8s.io/pod-group", "scheduling.x-k8s.io/v1alpha1"),
        ("scheduling.k8s.io/group-name", "scheduling.volcano.sh/v1beta1"),
        ("pod-group-name", "scheduling.run.ai/v2alpha2"),
    ],
)
def test_a_pod_group_gives_the_size(key, api):
    marked = member("p", {key: "g"})
    assert [sizes(marked, named_g("PodGroup", api, minMember=n)) for n in (1, 4)] == [[1], [4]]
    assert (
        sizes(marked)
        == sizes(marked, named_g("PodGroup", "scheduling.k8s.io/v1beta1", minMember=1))
        == [None]
    )
    theirs = member("p", {key: "g"}, spec={"schedulerName": "volcano"})
    assert sizes(theirs, named_g("PodGroup", api, minMember=4)) == [None]


def test_kubernetes_own_groups_are_only_ranked():
    def under(**policy):
        group = named_g("PodGroup", "scheduling.k8s.io/v1alpha2", schedulingPolicy=policy)
        return sizes(group, member(spec={"schedulingGroup": {"podGroupName": "g"}}))

    assert under(gang={"minCount": 2}) == sizes(member(spec={"workloadRef": {"name": "w"}})) == [None]
    assert under(gang={"minCount": 1}) == under(basic={}) == [1]


def test_a_jobset_counts_the_pods_of_its_jobs_that_have_gpus():
    def replicated(replicas, width, template, **more):
        return {
            "replicas": replicas,
            "template": {"spec": {"parallelism": width, "template": template}},
        } | more

    def job_set(*jobs):
        return named_g("JobSet", "jobset.x-k8s.io/v1alpha2", replicatedJobs=list(jobs))

    def of_role(role, replicas, **options):
        labels = {"jobset-name": "g", "replicatedjob-name": role, "replicatedjob-replicas": replicas}
        return member(
            role, {SET + key: value for key, value in labels.items()}, owner=("Job", role), **options
        )

    leader, workers = of_role("leader", "1"), of_role("workers", "2")
    jobs = job("leader"), job("workers", parallelism=3)
    assert sizes(leader, job_set(replicated(1, 1, GPU), replicated(2, 3, GPU), replicated(1, 1, NO_GPU))) == [
        7
    ]
    assert sizes(*jobs, leader, workers, of_role("driver", "1", gpus=0)) == [7, 7, 1]
    staged = job_set(replicated(2, 3, GPU), replicated(1, 1, GPU, dependsOn=[{"name": "workers"}]))
    assert sizes(*jobs, workers, staged) == [6]
    assert sizes(workers) == [None]


def test_an_mpijob_counts_its_workers():
    roles = {"Launcher": {"template": NO_GPU}, "Worker": {"replicas": 4, "template": GPU}}
    worker = member("w", KUBEFLOW, owner=("MPIJob", "g"))
    by_role = member("r", KUBEFLOW | {"training.kubeflow.org/job-role": "worker"}, owner=None)
    assert sizes(worker, by_role, named_g("MPIJob", "kubeflow.org/v2beta1", mpiReplicaSpecs=roles)) == [4, 4]
    assert sizes(worker) == [None]


@pytest.mark.parametrize(
    ("spec", "autoscales", "size", "lasting"),
    [
        ({"shutdownAfterJobFinishes": True}, False, 6, False),
        ({"shutdownAfterJobFinishes": True}, True, 2, False),
        ({"deletionStrategy": {"onSuccess": {"policy": "DeleteWorkers"}}}, False, 6, False),
        ({}, False, None, True),
    ],
)
def test_a_rayjob_that_shuts_down_ends_whatever_its_restart_policy(spec, autoscales, size, lasting):
    cluster = {
        "enableInTreeAutoscaling": autoscales,
        "headGroupSpec": {"template": NO_GPU},
        "workerGroupSpecs": [{"replicas": 3, "minReplicas": 1, "numOfHosts": 2, "template": GPU}],
    }
    ray_job = named_g("RayJob", "ray.io/v1", rayClusterSpec=cluster, **spec) | {
        "status": {"rayClusterName": "g-x"}
    }
    worker = member(
        "w", {"ray.io/cluster": "g-x"}, owner=("RayCluster", "g-x"), spec={"restartPolicy": "Always"}
    )
    assert sizes(ray_job, worker) == [size]
    assert snapshot_of(ray_job, worker).pod("default/w").lasting is lasting


def test_the_pods_of_a_deleted_job_are_no_members_of_its_namesake():
    def of_job(name, uid, **meta):
        owners = {"ownerReferences": [{"kind": "PyTorchJob", "name": "g", "uid": uid}]}
        return member(name, KUBEFLOW, env={"PET_NNODES": "2"}, meta=owners | meta)

    leaving = of_job("leaving", "2", deletionTimestamp="2030-01-01T00:00:00Z")
    cache = snapshot_of(of_job("old", "1"), of_job("new", "2"), leaving)
    assert [each.name for each in cache.members.of(cache.pod("default/new").gang.key)] == ["new"]
