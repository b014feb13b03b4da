"""Where each kind keeps its pod templates, and the pods that its controller makes of them."""

import copy

import pytest
import yaml

from firstdone.cluster.files import convert
from firstdone.kube.objects import PodObject
from firstdone.kube.quantities import BadValueError
from firstdone.manifests.controllers import made_from
from firstdone.manifests.templates import dotted, templates_in, why_unread
from firstdone.workload.pod import read_pod
from tests.builders import NOW
from tests.cli import workloads

EACH = workloads.template(tokens="20k")
KINDS = [
    (workloads.batch_job(EACH, completions=9, parallelism=2), {"": (9, 2)}),
    (workloads.job_set(EACH, replicas=2, completions=3, parallelism=3), {"workers": (6, 6)}),
    (workloads.pytorch_job(EACH, workers=3), {"Master": (1, 1), "Worker": (3, 3)}),
    (workloads.ray_job(EACH), {"head": (1, 1), "gpu": (3, 3)}),
    (workloads.leader_worker_set(EACH), {"leader": (2, 2), "worker": (6, 6)}),
    (workloads.volcano_job(EACH, replicas=2), {"train": (2, 2)}),
    (workloads.workflow(EACH), {"infer": (1, 1)}),
]
FLOW = """
kind: CronWorkflow
metadata: {generateName: nightly-}
spec:
  workflowSpec:
    entrypoint: all
    arguments: {parameters: [{name: model, value: org/chat}]}
    podMetadata: {annotations: {firstdone.dev/tokens: 5k}}
    nodeSelector: {pool: cpu}
    volumes:
    - {name: weights, persistentVolumeClaim: {claimName: weights}}
    - {name: other, persistentVolumeClaim: {claimName: other}}
    templates:
    - name: all
      dag:
        tasks:
        - {name: big, template: serve, arguments: {parameters: [{name: gpus, value: "4"}]}}
        - {name: tidy, inline: {script: {image: bash, source: ls}}}
    - name: serve
      inputs: {parameters: [{name: gpus, default: "1"}]}
      nodeSelector: {pool: gpu}
      schedulerName: firstdone
      podSpecPatch: |
        containers:
        - name: main
          resources: {limits: {nvidia.com/gpu: {{inputs.parameters.gpus}}, cpu: {{item}} }}
      container:
        command: [vllm, serve, "{{ workflow.parameters.model }}"]
        volumeMounts: [{name: weights, mountPath: /weights}]
"""


def pod_of(document, template):
    return read_pod(convert(made_from(document, template).pod, PodObject), now=NOW)


def write(document, path, value):
    for step in path[:-1]:
        document = document[step] if isinstance(step, int) else document.setdefault(step, {})
    document[path[-1]] = value


@pytest.mark.parametrize(("document", "counts"), KINDS, ids=lambda each: each.get("apiVersion", ""))
def test_each_template_is_found_with_its_count_and_can_be_written_through(document, counts):
    before, templates = copy.deepcopy(document), templates_in(document)
    made = {each.role: made_from(document, each) for each in templates}
    assert {role: (each.completions, each.parallelism) for role, each in made.items()} == counts
    assert document == before
    write(before, templates[-1].annotations, {"firstdone.dev/tokens": "7"})
    write(before, templates[-1].scheduler_name, "other")
    pod = pod_of(before, templates[-1])
    assert (pod.work.tokens, pod.scheduler, pod.gpus) == (7, "other", 1)


def test_an_argo_pod_is_put_together_from_parameters_defaults_and_its_patch():
    document = yaml.safe_load(FLOW)
    serve, tidy = templates_in(document)
    assert (
        dotted(tidy.annotations) == "spec.workflowSpec.templates[0].dag.tasks[1].inline.metadata.annotations"
    )
    pod = pod_of(document, serve)
    assert (pod.name, pod.gpus, pod.claims, pod.ends) == ("nightly-serve", 4, ("weights",), True)
    assert (pod.work.model, pod.work.tokens) == ("org/chat", 5000)
    assert pod.scheduling.constraints.node_selector == (("pool", "gpu"),)
    assert pod_of(document, tidy).scheduling.constraints.node_selector == (("pool", "cpu"),)


def test_a_patch_that_cannot_be_read_is_named():
    document = workloads.workflow(EACH, podSpecPatch="{containers: [")
    with pytest.raises(BadValueError, match="podSpecPatch of infer"):
        made_from(document, *templates_in(document))


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        ({"kind": "TrainJob"}, "its pod template is in another object"),
        (
            {"kind": "Notebook", "spec": {"template": EACH}},
            "firstdone does not know how this kind makes its pods",
        ),
        ({"kind": "Job", "spec": {"template": "none"}}, "it has no pod template at spec.template"),
        ({"kind": "Service", "spec": {}}, None),
    ],
)
def test_an_object_that_runs_pods_and_is_not_read_says_why(document, reason):
    assert (templates_in(document), why_unread(document)) == ([], reason)
