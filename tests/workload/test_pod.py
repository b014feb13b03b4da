"""What Kueue, kube-scheduler and a namespace say of a pod."""

import msgspec
import pytest

from firstdone.kube.objects import PodObject
from firstdone.workload.pod import read_pod
from tests.builders import NOW, job, owned_by, pod, snapshot_of, timestamp

KUEUE = "kueue.x-k8s.io/"
LIMIT = {KUEUE + "max-exec-time-seconds": "3600"}


def read(now=NOW, previous=None, **options):
    return read_pod(msgspec.convert(pod(**options), PodObject), now=now, previous=previous)


def labelled(labels):
    return {"labels": labels, "creationTimestamp": timestamp(NOW - 100)}


def test_a_pod_that_kueue_admitted_ends_by_its_limit():
    admitted = read(meta=labelled({KUEUE + "podset": "main"} | LIMIT))
    assert (admitted.scheduling.kueue, admitted.ends_by) == (True, NOW + 3500)
    alone = read(meta=labelled(LIMIT))
    assert (alone.scheduling.kueue, alone.ends_by) == (False, None)


def test_a_bare_pod_is_admitted_when_its_gate_is_lifted():
    meta = labelled({KUEUE + "managed": "true"} | LIMIT)
    gated = read(meta=meta, spec={"schedulingGates": [{"name": KUEUE + "admission"}]})
    assert (gated.scheduling.kueue, gated.ends_by) == (False, None)
    admitted = read(NOW + 500, gated, meta=meta)
    assert read(NOW + 700, admitted, meta=meta).scheduling.admitted == NOW + 500
    assert admitted.ends_by == read(NOW + 900, admitted, meta=meta, on="n").ends_by == NOW + 4100


@pytest.mark.parametrize(("own", "deadline"), [(None, 3600), (600, 600), (9000, 3600)])
def test_kueues_limit_on_a_job_is_its_deadline(own, deadline):
    limited = job("j", status={"startTime": timestamp(NOW)}, activeDeadlineSeconds=own)
    limited["metadata"]["labels"] = LIMIT
    limits = snapshot_of(limited).jobs["default", "j"]
    assert (limits.deadline, limits.start) == (deadline, NOW)


@pytest.mark.parametrize(
    ("kind", "api", "labels"),
    [
        ("JobSet", "jobset.x-k8s.io/v1alpha2", {"jobset.sigs.k8s.io/jobset-name": "w"}),
        ("RayJob", "ray.io/v1", {"ray.io/cluster": "w-x7"}),
        ("PyTorchJob", "kubeflow.org/v1", {"scheduling.x-k8s.io/pod-group": "another"}),
        ("MPIJob", "kubeflow.org/v2beta1", {}),
    ],
)
def test_kueues_limit_on_a_gangs_owner_ends_its_pods(kind, api, labels):
    status = {"rayClusterName": "w-x7"} if kind == "RayJob" else {}
    owner = {"apiVersion": api, "kind": kind, "metadata": {"name": "w", "labels": LIMIT}, "status": status}
    meta = labelled({KUEUE + "podset": "main"} | labels) | owned_by(kind, "w")
    cache = snapshot_of(owner, pod("p", meta=meta), pod("p", meta=meta | {"namespace": "other"}))
    assert (cache.pod("default/p").ends_by, cache.pod("other/p").ends_by) == (NOW + 3500, None)


@pytest.mark.parametrize(
    ("refusal", "preempted"),
    [
        (None, False),
        ("0/2 nodes are available: 2 Insufficient nvidia.com/gpu.", True),
        ("0/2 nodes are available. preemption: not eligible due to a terminating pod", True),
        ("0/2 nodes are available. preemption: 0/2 nodes are available: 2 No preemption victims", False),
    ],
)
def test_a_nomination_is_a_preemptions_only_after_a_refusal_that_found_victims(refusal, preempted):
    conditions = [{"type": "PodScheduled", "status": "False", "message": refusal}] if refusal else []
    status = {"nominatedNodeName": "n", "conditions": conditions}
    assert read(status=status).scheduling.nominated is preempted
    assert not read(status=status, spec={"preemptionPolicy": "Never"}).scheduling.nominated


def shares(text):
    meta = {"name": "team", "annotations": {"firstdone.dev/share": text}}
    return snapshot_of({"kind": "Namespace", "metadata": meta}).shares


@pytest.mark.parametrize("text", ["2", " 2.0\n", "+2", '"2"', "2x", "\N{FULLWIDTH DIGIT TWO}"])
def test_a_share_as_people_type_it(text):
    assert shares(text) == {("", "team"): 2}


@pytest.mark.parametrize("text", ["", "0", "-1", "nan", "inf", "1e300", "1,5", "50%", "two"])
def test_a_bad_share_is_a_warning_and_counts_as_one(text, caplog):
    assert shares(text) == {}
    assert "namespace team has a share of 1" in caplog.text


@pytest.mark.parametrize(
    ("text", "since"),
    [(timestamp(NOW - 40), NOW - 40), (timestamp(0), NOW - 100), (timestamp(NOW + 9), NOW), ("soon", None)],
)
def test_the_moment_of_a_first_hold_counts_only_within_the_pods_life(text, since):
    meta = labelled({}) | {"annotations": {"firstdone.dev/held-since": text}}
    assert read(meta=meta).scheduling.held_since == since


@pytest.mark.parametrize(
    ("command", "lasts"),
    [
        (["sleep", "infinity"], True),
        (["/bin/bash", "-lc", "pip install x && exec jupyter lab \\\n --no-browser\n"], True),
        (["sh", "-c", "python train.py; tail -f /dev/null"], True),
        (["python3", "-m", "vllm.entrypoints.openai.api_server"], True),
        (["sleep", "600"], False),
        (["sh", "-c", "python train.py || sleep infinity"], False),
        (["sh", "-c", "vllm serve m & python client.py"], False),
        (["jupyter", "nbconvert", "--execute", "a.ipynb"], False),
    ],
)
def test_a_shell_a_notebook_or_a_server_never_ends_unless_it_says_so(command, lasts):
    assert read(container={"command": command}).lasting is lasts
    assert not read(container={"command": command}, duration="1h").lasting
    worker = {"labels": {"training.kubeflow.org/job-name": "g"}}
    assert not read(container={"command": command}, meta=worker).lasting
