"""Reading pods and nodes."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstdone.formats.inventory import Shape
from firstdone.formats.record import read_record
from firstdone.kube.objects import NodeObject, PodObject
from firstdone.models.names import image_key, model_key
from firstdone.workload.annotations import read_declared
from firstdone.workload.node import read_node
from firstdone.workload.pod import read_pod
from tests.bench.fleets import probed_node
from tests.builders import NOW, annotations, node, pod, snapshot_of


def read(**options):
    return read_pod(msgspec.convert(pod(**options), PodObject), now=NOW)


def test_every_pod_annotation_reaches_the_workload():
    work = read(
        gpus=2, model=" Qwen/Qwen3-30B ", model_size="60G", active_size="6G", tokens="5k", prompt_tokens="1M",
        model_source="Shared", gpu_memory_needed="70G", concurrency="8", engine="LlamaCpp",
        multi_gpu="TENSOR", max_wait="2m", reuse_server="False", serves="A, b,", duration="1d",
        series=" nightly", task="Train", context_tokens="8k", model_pods="4", model_size_guessed="yes",
        model_shape='{"layers": 48}', method="QLoRA", precision="BF16", recompute="yes", step_tokens="8k",
    ).work  # fmt: skip
    assert msgspec.structs.astuple(work)[:24] == (
        "Qwen/Qwen3-30B", 60e9, True, Shape(layers=48), 6e9, 5000, (("", 86_400),), "nightly", "train",
        "qlora", "bf16", True, 8000, 1e6,
        8000, 4, "shared", 70e9, 8, "llama.cpp", "tensor", 120, False, ("a", "b"),
    )  # fmt: skip


def test_a_pod_with_nothing_to_read_is_left_alone():
    assert read().work is None
    assert read(estimate="{}", woken="now").scheduling.warnings == ()


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (
            {"model_size": "20", "tokens": "50.000"},
            "model-size is '20': it needs a unit.*also.*tokens is '50.000'",
        ),
        ({"multi_gpu": "pipeline"}, "one of layer, tensor, ddp, fsdp"),
        ({"concurrency": "0"}, "1 or more"),
        ({"model_size": "1G", "active_size": "2G"}, "more than model-size"),
        ({"reuse_server": "true"}, "add firstdone.dev/model"),
        ({"model": "x" * 300}, "1 to 256 characters"),
        ({"serves": "a," * 10_000}, "list fewer"),
        ({"duration": "120"}, "such as 90s"),
        ({"duration": "0s"}, "more than zero"),
        ({"duration": "1,5h"}, "decimals take a point"),
        ({"duration": "h100=2h, H100=3h"}, "two times for 'h100'"),
        ({"duration": "=2h"}, "name a GPU"),
        ({"duration": ",".join(f"gpu{n}=1h" for n in range(33))}, "over 32 GPUs"),
        ({"task": "embed"}, "one of generate, train"),
    ],
)
def test_one_bad_annotation_voids_them_all(work, message):
    refused = read(**{"engine": "vllm"} | work)
    assert refused.work is None
    with pytest.raises(ValueError, match=message):
        raise ValueError(refused.scheduling.error)


@pytest.mark.parametrize(
    ("key", "advice"),
    [
        ("firstdone.dev/token", "did you mean firstdone.dev/tokens?"),
        ("firstdone.dev/Model_Size", "did you mean firstdone.dev/model-size?"),
        ("firstdone.io/tokens", "did you mean firstdone.dev/tokens?"),
        ("firstdone.dev/decode-speed", "it belongs on a node"),
        ("firstdone.dev/zzz", "the keys are model-size, tokens"),
    ],
)
def test_an_unknown_key_gets_advice_and_the_rest_still_count(key, advice):
    read_back = read(meta={"annotations": {key: "1", "firstdone.dev/model": "9b"}})
    assert advice in read_back.scheduling.warnings[0]
    assert read_back.work.model == "9b"


def test_annotations_outrank_the_command_line_which_is_read_only_for_our_scheduler():
    vllm = {"command": ["vllm", "serve", "org/llama", "--tensor-parallel-size=2"]}

    inferred, annotated = read(gpus=2, container=vllm).work, read(gpus=2, container=vllm, model="mine").work

    assert (inferred.model, inferred.engine, inferred.multi_gpu) == ("org/llama", "vllm", "tensor")
    assert (annotated.model, annotated.inferred) == (
        "mine",
        ("engine", "multi-gpu", "series", "model-source"),
    )
    assert read(container=vllm, spec={"schedulerName": "default-scheduler"}).work is None


def test_servers_do_not_end_whatever_their_tokens_say():
    assert read(tokens="5k").ends
    assert not read(tokens="5k", meta={"ownerReferences": [{"kind": "ReplicaSet"}]}).ends
    assert not read(tokens="5k", serves="9b").ends


def test_requests_count_sidecars_init_containers_and_overhead_as_the_scheduler_does():
    def asking(cpu, **more):
        return {"resources": {"requests": {"cpu": cpu}, "limits": {"cpu": "9", "memory": "1Ki"}}} | more

    spec = {
        "initContainers": [asking("500m", restartPolicy="Always"), asking("4")],
        "containers": [asking("1"), asking("1e0")],
        "overhead": {"cpu": "250m"},
    }
    assert read(spec=spec).requests == {"pods": 1, "cpu": 4.75, "memory": 3072}


@pytest.mark.parametrize(
    ("text", "rates"),
    [
        ("129", {"": 129}),
        ("9b=129, Llama-70b=18.5", {"9b": 129, "llama-70b": 18.5}),
        ("a=129,405b=18,100 tokens/s", {"a": 129, "405b": 18, "": 100}),
        ("a=7,760.16, b = 1.2k", {"a": 7760.16, "b": 1200}),
    ],
)
def test_a_node_declares_token_rates_by_model(text, rates):
    assert read_declared(annotations({"decode_speed": text}))[0].decode_speed == rates


@pytest.mark.parametrize("text", ["9b=129,5", "a=1, a=2", "0", "fast", "", "=5"])
def test_a_bad_figure_on_a_node_is_a_warning_and_only_it_goes_missing(text):
    declared, warnings = read_declared(annotations({"decode_speed": text, "gpu_memory": "24Gi"}))
    assert (declared.decode_speed, declared.gpu_memory) == ({}, 24 * 2**30)
    assert f"firstdone.dev/decode-speed is {text!r}" in warnings[0]


def test_spellings_of_one_name_meet():
    assert image_key("vllm/vllm-openai") == image_key("docker.io/vllm/vllm-openai:latest")
    assert (
        image_key("host:5000/a:1@sha256:ab")
        == image_key("host:5000/a@sha256:ab")
        != image_key("host:5000/a:1")
    )
    assert model_key("Llama3:latest") == model_key("/models/llama3.gguf") == "llama3"


_PROFILE = probed_node(0, gpus=2)["metadata"]["annotations"]["probe.firstdone.dev/profile"]
_ANY = st.sampled_from([None, -1, 0, 1, 1e20, 1e308, "", "x", [], {}, True])


@given(st.data())
def test_a_damaged_profile_is_ignored_with_a_warning_or_gives_finite_estimates(data):
    part = profile = json.loads(_PROFILE)
    while True:
        key = data.draw(st.sampled_from(list(part) if isinstance(part, dict) else range(len(part))))
        if not isinstance(part[key], dict | list) or not data.draw(st.integers(0, 5)):
            break
        part = part[key]
    part[key] = data.draw(_ANY)
    damaged = node("n", gpus=2, probe={"profile": profile})

    parsed = read_node(msgspec.convert(damaged, NodeObject))
    estimates = snapshot_of(damaged).estimator.estimate(
        read(gpus=2, multi_gpu="tensor", model_size="1G", tokens=9).work
    )

    assert (parsed.profile is None) == bool(parsed.warnings)
    assert 0 < estimates.total[0] < float("inf")


def test_an_estimate_of_version_1_opens_whole():
    stored = {
        "version": 1, "node": "a", "mode": "shadow", "total_s": 50.2, "low_s": 45.0, "high_s": 55.0,
        "terms": {"load": {"seconds": 11.4, "source": "measured"}},
        "runner_up": {"node": "b", "total_s": 64.1}, "preferred": "b", "held_s": 3.0,
        "inferred": {"engine": "vllm"},
    }  # fmt: skip
    assert msgspec.to_builtins(read_record(json.dumps(stored))) == stored
