"""What jobs took under c67bd5b still gives the estimate, although the prediction for them has changed."""

import shlex
from pathlib import Path

import pytest

from firstdone.formats.speeds import read_table
from tests.builders import node
from tests.estimate.learned.finishing import School

# That release learned it from three runs of each manifest on each node, in a namespace named for it.
RELEASED = Path(__file__).with_name("speeds-c67bd5b.json")
NODES = [
    node(name, gpus=4, labels={"nvidia.com/gpu.product": gpu}, cold_load_speed="2GB/s")
    for name, gpu in (("h100", "NVIDIA-H100-80GB-HBM3"), ("l40s", "NVIDIA-L40S"))
]
SECONDS = {"h100": 3000, "l40s": 7000}
MANIFESTS = {
    "taken-to-generate": ("python finetune.py", {"tokens": "200k"}),
    "names-its-model": ("trl sft --model_name_or_path Qwen/Qwen3-8B --use_peft --bf16", {"model_size": None}),
    "copies": ("torchrun train.py --gradient_checkpointing --max_length 512", {"gpus": 4}),
    "stated": ("python main.py --load_in_4bit --fsdp full_shard", {"gpus": 4, "task": "train"}),
    "sharded": ("python main.py", {"gpus": 4, "multi_gpu": "fsdp"}),
    "batches": (
        "vllm run-batch --model org/chat -tp 4 -q fp8",
        {"gpus": 4, "concurrency": 256, "tokens": "9M"},
    ),
    "data-parallel": ("vllm run-batch --model org/chat -dp 2 -q mxfp4", {"gpus": 2, "tokens": "200k"}),
    "tgi": ("text-generation-launcher --model-id org/chat", {"gpus": 2, "tokens": "200k"}),
    "all-layers": ("llama-cli -m /m/chat.gguf -ngl all", {"tokens": "200k"}),
    "nightly": ("python train.py --bf16", {"tokens": None, "model_size": None, "gpus": 2}),
}


def job(name):
    line, more = MANIFESTS[name]
    usual = {"namespace": name, "model": None, "model_size": "16G", "tokens": "30M", "model_source": "node"}
    return usual | more | {"container": {"command": shlex.split(line)}}


@pytest.mark.parametrize("name", MANIFESTS)
def test_an_unchanged_manifest_is_estimated_at_what_it_took(name):
    school = School(*NODES)
    school.use(read_table(RELEASED.read_text()))
    assert {on: school.total(on, **job(name)) for on in SECONDS} == pytest.approx(SECONDS, rel=0.02)
