"""No member of a group that must run together is held alone."""

import pytest

from tests.scheduler.asking import BUSY, outcome

GANG, ALONE = (["slow"], "gang"), ("held", None)
IN_JOB = {"ownerReferences": [{"kind": "Job", "name": "j"}]}
INDEXED = IN_JOB | {"labels": {"batch.kubernetes.io/job-completion-index": "0"}}
JOBSET = {"jobset.sigs.k8s.io/jobset-name": "set"}


def marked(marks, *objects, place="labels", **options):
    meta = IN_JOB | {"annotations": {"firstdone.dev/tokens": "20k"}}
    return outcome(*BUSY, *objects, meta=meta | {place: meta.get(place, {}) | marks}, **options)


def job(**spec):
    return {"kind": "Job", "metadata": {"name": "j"}, "spec": spec}


def group(api, **spec):
    return {"apiVersion": api, "kind": "PodGroup", "metadata": {"name": "g"}, "spec": spec}


def running_script(script, **variables):
    env = [{"name": name, "value": value} for name, value in variables.items()]
    return {"command": ["bash", "-c", script], "env": env}


@pytest.mark.parametrize("place", ["labels", "annotations"])
@pytest.mark.parametrize(
    ("key", "size_key"),
    [
        ("scheduling.x-k8s.io/pod-group", None),
        ("pod-group.scheduling.sigs.k8s.io/name", "pod-group.scheduling.sigs.k8s.io/min-available"),
        ("scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-min-member"),
        ("scheduling.volcano.sh/group-name", "scheduling.volcano.sh/group-min-member"),
        ("pod-group-name", None),
        ("kueue.x-k8s.io/pod-group-name", "kueue.x-k8s.io/pod-group-total-count"),
        ("jobset.sigs.k8s.io/jobset-name", None),
        ("leaderworkerset.sigs.k8s.io/name", "leaderworkerset.sigs.k8s.io/size"),
        ("training.kubeflow.org/job-name", None),
        ("ray.io/cluster", None),
    ],
)
def test_a_mark_counts_unless_the_size_is_one(key, size_key, place):
    assert marked({key: "g"}, place=place) == GANG
    if size_key:
        assert marked({key: "g", size_key: "2"}, place=place) == GANG
        assert marked({key: "g", size_key: "1"}, place=place) == ALONE


@pytest.mark.parametrize(
    ("key", "api"),
    [
        ("scheduling.x-k8s.io/pod-group", "scheduling.x-k8s.io/v1alpha1"),
        ("scheduling.k8s.io/group-name", "scheduling.volcano.sh/v1beta1"),
        ("pod-group-name", "scheduling.run.ai/v2alpha2"),
    ],
)
def test_its_pod_group_may_give_the_size(key, api):
    assert marked({key: "g"}, group(api, minMember=1)) == ALONE
    assert marked({key: "g"}, group(api, minMember=4)) == GANG
    assert marked({key: "g"}, group("scheduling.k8s.io/v1beta1", minMember=1)) == GANG


def test_kubernetes_own_groups():
    def under(settings):
        own = group("scheduling.k8s.io/v1alpha2", schedulingPolicy=settings)
        return outcome(*BUSY, own, spec={"schedulingGroup": {"podGroupName": "g"}})

    assert under({"gang": {"minCount": 2}}) == GANG
    assert under({"gang": {"minCount": 1}}) == under({"basic": {}}) == ALONE
    assert outcome(*BUSY, spec={"workloadRef": {"name": "w", "podGroup": "workers"}}) == GANG


def test_a_jobset_is_alone_only_with_one_job_of_one_pod():
    one_job = JOBSET | {"jobset.sigs.k8s.io/global-replicas": "1"}
    assert marked(one_job, job(parallelism=1)) == ALONE
    assert marked(one_job, job(parallelism=2)) == marked(one_job) == marked(JOBSET, job()) == GANG


def test_a_pytorchjob_of_one_replica_is_alone():
    mark = {"training.kubeflow.org/job-name": "t"}
    assert marked(mark, container=running_script("python train.py", WORLD_SIZE="1")) == ALONE


@pytest.mark.parametrize(
    ("container", "expected"),
    [
        ({"command": ["torchrun", "--nnodes=2", "train.py"]}, GANG),
        ({"command": ["torchrun", "--nnodes", "1:4", "train.py"]}, GANG),
        (
            running_script("pip install x && python -m torch.distributed.run \\\n --nnodes $N t.py", N="4"),
            GANG,
        ),
        (running_script("torchrun --nnodes=$(cat /etc/size) t.py"), GANG),
        (running_script("cat <<EOF >t.py\nprint(1)\nEOF\ntorchrun --nnodes 2 t.py"), GANG),
        (running_script("accelerate launch --num_machines 2 t.py"), GANG),
        (running_script("torchrun t.py", PET_NNODES="2"), GANG),
        (running_script("./launch.sh", MASTER_ADDR="train-0.train"), GANG),
        (running_script("NNODES=4 NODE_RANK=$JOB_COMPLETION_INDEX llamafactory-cli train x.yaml"), GANG),
        (running_script("export MASTER_ADDR=j-0.j RANK=$JOB_COMPLETION_INDEX; python t.py"), GANG),
        (running_script("torchrun --node_rank=$JOB_COMPLETION_INDEX --master_addr j-0.j t.py"), GANG),
        (running_script("python t.py --trainer.num_nodes=4"), GANG),
        (running_script("deepspeed --num_gpus 8 \\\n --num_nodes 2 t.py"), GANG),
        (running_script("python gnn.py --num_nodes 5000"), ALONE),
        (running_script("# or --nnodes=4\ntorchrun t.py"), ALONE),
        (running_script("torchrun --standalone --nnodes=${NNODES:-1} t.py"), ALONE),
        (running_script('N=1; torchrun --nnodes="${N}" --master_addr j-0.j t.py'), ALONE),
        (running_script("torchrun --nnodes=$N t.py", N="1"), ALONE),
        (running_script("cat <<EOF >t.py\nprint(1)\nEOF\ntorchrun --nnodes=1 t.py"), ALONE),
        (running_script("torchrun --standalone --nproc-per-node=8 t.py"), ALONE),
        (running_script("./launch.sh", MASTER_ADDR="localhost"), ALONE),
        (running_script("python embed.py --shard $JOB_COMPLETION_INDEX"), ALONE),
    ],
)
def test_the_pods_of_an_indexed_job_are_a_gang_only_if_they_train_together(container, expected):
    assert outcome(*BUSY, job(parallelism=4, completions=4), meta=INDEXED, container=container) == expected


def test_an_unknown_number_of_nodes_is_one_in_a_job_of_one_pod():
    container = running_script("torchrun --nnodes=${NNODES:-1} t.py")
    assert outcome(*BUSY, job(), meta=IN_JOB, container=container) == ALONE
