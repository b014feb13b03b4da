"""What an engine's own flags, and the pod around it, fill in."""

import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict

from firstdone.workload.commandline.inference import infer
from tests.builders import pod
from tests.scheduler.asking import parsed
from tests.workload.commandline.test_inference import LLAMA_IMAGE, QWEN, TGI_IMAGE, container, script

GIB = 2**30
GOOGLES_TGI = (
    "us-docker.pkg.dev/deeplearning-platform-release/gcr.io/"
    "huggingface-text-generation-inference-cu124.2-3.ubuntu2204.py311"
)


def running(line, **more):
    return {"command": shlex.split(line)} | more


def variables(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def work_of(line, *, env=None, **options):
    return parsed(pod(container=running(line, env=variables(**env or {})), **options)).described


@pytest.mark.parametrize(
    ("started", "expected"),
    [
        (
            container(
                f"vllm serve {QWEN} --gpu_memory_utilization=.85 --max-model-len 32K --max-num-seqs 16 "
                "--kv-cache-dtype fp8_e4m3 --cpu-offload-gb 4 -q fp8 --enforce-eager -tp 2 -pp 2"
            ),
            {"memory_share": 0.85, "context": 32_768, "concurrency": 16, "cache_bits": 8, "loaded_bits": 8}
            | {"offloaded_bytes": 4 * GIB, "eager": True, "copy_gpus": 4, "partial": False},
        ),
        (container(f"vllm serve {QWEN} --max-model-len 25.6k"), {"context": 25_600, "whole_context": False}),
        (container(f"vllm serve {QWEN} --max-model-len -1"), {"context": None, "whole_context": False}),
        (container(f"vllm serve {QWEN} -q awq_marlin"), {"stored_bits": 4.15, "whole_context": True}),
        (container(f"vllm serve {QWEN} --dtype float32"), {"loaded_bits": 32}),
        (
            container(f"vllm serve {QWEN} --gpu-memory-utilization .1 --kv-cache-memory-bytes 2G"),
            {"memory_share": None},
        ),
        (container(f"vllm serve {QWEN} --gpu-memory-utilization 90"), {"memory_share": None}),
        (container(f"vllm serve {QWEN} --config more.yaml"), {"partial": True}),
        (script(f"vllm serve {QWEN} $EXTRA"), {"partial": True, "copy_gpus": None}),
        (script("vllm serve $MODEL --api-key $KEY --port=$PORT"), {"partial": False, "copy_gpus": 1}),
        (script(f"vllm serve {QWEN} --enforce-eager $EXTRA"), {"partial": True}),
        (script(f"vllm serve {QWEN} --cpu-offload-gb $GB"), {"spills": True}),
        (container(f"vllm serve {QWEN} --cpu-offload-gb 0"), {"spills": False, "offloaded_bytes": None}),
        (
            container(
                f"python -m sglang.launch_server --model {QWEN} --mem-fraction-static 0.8 "
                "--context-length 8192 --max-running-requests 4"
            ),
            {"memory_share": 0.8, "context": 8192, "concurrency": 4},
        ),
        (
            container(
                args="--quantize bitsandbytes-nf4 --max-batch-size 8",
                image=TGI_IMAGE,
                CUDA_MEMORY_FRACTION="0.5",
                MAX_TOTAL_TOKENS="4096",
            ),
            {"memory_share": 0.5, "context": 4096, "concurrency": 8, "loaded_bits": 4},
        ),
        (
            container("llama serve -m a.gguf -c 16384 -np 4 -ngl 20 -ctk q8_0 --n-cpu-moe 10"),
            {
                "context": 16_384,
                "concurrency": 4,
                "gpu_layers": 20,
                "cache_bits": 12.25,
                "host_expert_layers": 10,
            },
        ),
        (container("llama-server -m a.gguf -c 0 -ngl -1"), {"whole_context": True, "gpu_layers": None}),
        (container("llama-server -m a.gguf -ot exps=CPU"), {"spills": True}),
        (container(image=LLAMA_IMAGE, LLAMA_ARG_CPU_MOE="false"), {"host_expert_layers": None}),
        (container("llama-cli -hf a/b --hf-file b-Q8_0.gguf"), {"stored_bits": 8.5}),
        (
            container(image="ollama/ollama", OLLAMA_CONTEXT_LENGTH="8192", OLLAMA_NUM_PARALLEL="2"),
            {"context": 16_384, "concurrency": 2},
        ),
        (
            container(f"trtllm-serve {QWEN} --max_seq_len 2048 --max_batch_size 64"),
            {"context": 2048, "concurrency": 64},
        ),
    ],
)
def test_each_engines_flags_are_read(started, expected):
    assert asdict(infer([started]).flags).items() >= expected.items()


def test_one_model_started_twice_with_different_flags_keeps_only_its_name():
    found = infer([script(f"vllm serve {QWEN} --max-model-len 9000 || vllm serve {QWEN} --max-model-len 99")])
    assert (found.model, found.flags.context, found.flags.partial) == (QWEN, None, True)


@settings(max_examples=150, deadline=None)
@given(
    st.sampled_from(
        ["--max-model-len", "--max-num-seqs", "--gpu-memory-utilization", "--cpu-offload-gb", "-pp"]
    ),
    st.text("0123456789.kKM-e²", max_size=24),
)
def test_no_value_of_a_flag_gets_a_pod_refused(flag, value):
    assert work_of(f"vllm serve {QWEN} {flag}={value}", tokens=1).model == QWEN


@pytest.mark.parametrize(
    ("flags", "split"), [("", "tensor"), ("--sharded false", "layer"), ("--num-shard 1", "layer")]
)
def test_tgi_shards_over_all_its_gpus_unless_told_not_to(flags, split):
    assert work_of(f"text-generation-launcher --model-id {QWEN} {flags}", gpus=2).multi_gpu == split


def test_a_tensor_size_that_is_worked_out_at_the_start_is_all_its_gpus():
    assert work_of(f"sh -c 'vllm serve {QWEN} -tp $(nvidia-smi -L | wc -l)'", gpus=4).multi_gpu == "tensor"


class TestMoreWaysToStartAnEngine:
    @pytest.mark.parametrize(
        ("started", "engine"),
        [
            ({"image": "lab/vllm:1", "args": ["--model", QWEN, "--executor", "ray"]}, "vllm"),
            (running(f"python batch.py --model {QWEN}", image="vllm/vllm-openai"), "vllm"),
            (running(f"python train.py --model {QWEN}", image="vllm/vllm-openai"), None),
            (running("python render.py", image="vllm/vllm-openai"), None),
            (running("sleep infinity", image="ollama/ollama"), None),
        ],
    )
    def test_an_image_names_the_engine_of_a_program_that_takes_its_flags(self, started, engine):
        assert parsed(pod(container=started, tokens=1)).work.engine == engine

    def test_googles_tgi_image_runs_the_launcher(self):
        found = infer([container(image=GOOGLES_TGI, MODEL_ID=QWEN)])
        assert (found.engine, found.model) == ("tgi", QWEN)

    def test_ollama_serves_the_one_model_that_its_client_asks_for(self):
        assert (
            infer([script("ollama serve & sleep 5; ollama pull qwen3:14b; ollama run qwen3:14b hi")]).model
            == "qwen3:14b"
        )
        assert infer([script("ollama serve & ollama pull qwen3:14b; ollama pull gemma3")]).model is None

    @pytest.mark.parametrize(("policy", "model"), [("Always", QWEN), ("", None)])
    def test_a_native_sidecar_is_read_and_another_init_container_is_not(self, policy, model):
        server = running(
            f"vllm serve {QWEN}", restartPolicy=policy, resources={"limits": {"nvidia.com/gpu": 1}}
        )
        assert work_of("python client.py", gpus=0, tokens=1, spec={"initContainers": [server]}).model == model

    def test_a_sidecar_that_leaves_the_gpu_to_another_container_is_not_the_work(self):
        helper = running("llama-server -m /m/embed.gguf", restartPolicy="Always")
        assert work_of("python render.py", tokens=1, spec={"initContainers": [helper]}).engine is None


class TestDownloads:
    def source(self, line, path=None, volume=None, **env):
        mounts = [{"name": "v", "mountPath": path}] if path else []
        volumes = [{"name": "v"} | (volume or {"hostPath": {"path": "/srv"}})]
        started = running(line, volumeMounts=mounts, env=variables(**env))
        return parsed(pod(container=started, spec={"volumes": volumes})).described.model_source

    @pytest.mark.parametrize(
        ("line", "path", "env"),
        [
            (f"vllm serve {QWEN}", "/root/.cache", {}),
            (f"vllm serve {QWEN}", "/home/vllm/.cache/huggingface", {}),
            (f"vllm serve {QWEN}", "/hf", {"HF_HOME": "/hf"}),
            (f"vllm serve {QWEN} --download-dir /weights/x", "/weights", {}),
            (f"sh -c 'export HF_HOME=/hf; vllm serve {QWEN}'", "/hf", {}),
            (f"text-generation-launcher --model-id {QWEN}", "/data", {}),
            (f"llama-server -hf {QWEN}", "/gguf", {"LLAMA_CACHE": "/gguf"}),
            ("sh -c 'ollama serve & ollama run qwen3'", "/root/.ollama", {}),
        ],
    )
    def test_a_hubs_model_is_fetched_at_every_start_unless_a_lasting_volume_has_its_cache(
        self, line, path, env
    ):
        assert self.source(line, path, **env) == "node"
        assert self.source(line, path, {"emptyDir": {}}, **env) == "download"
        assert self.source(line, "/results", **env) == "download"

    @pytest.mark.parametrize(
        "line", ["vllm serve /models/org/chat", "vllm serve models/chat", "llama-server -m weights2/chat"]
    )
    def test_a_path_is_not_fetched(self, line):
        assert self.source(line) == "node"

    def test_a_pod_that_stays_offline_has_the_model_in_its_image(self):
        assert self.source(f"vllm serve {QWEN}", HF_HUB_OFFLINE="1") == "node"


class TestModelsOverPods:
    @pytest.mark.parametrize(
        ("line", "gpus", "pods"),
        [
            (f"vllm serve {QWEN} -tp 2", 1, 2),
            (f"vllm serve {QWEN} -tp 8 -pp 3", 8, 3),
            (f"vllm serve {QWEN} -tp 2", 2, 1),
            (f"sglang serve {QWEN} --tp 16 --dp 16 --nnodes 2", 8, 2),
        ],
    )
    def test_parallel_sizes_beyond_the_pods_gpus_take_more_pods(self, line, gpus, pods):
        assert work_of(line, gpus=gpus).model_pods == pods

    def test_a_leader_worker_set_gives_its_size_to_a_worker_that_starts_no_engine(self):
        said = {"leaderworkerset.sigs.k8s.io/size": "4", "firstdone.dev/model-size": "1T"}
        assert work_of("ray start --block", meta={"annotations": said}).model_pods == 4

    @pytest.mark.parametrize(("split", "pods"), [("fsdp", 4), ("ddp", 1), (None, 1)])
    def test_a_launchers_nodes_share_a_model_only_if_it_is_sharded(self, split, pods):
        assert work_of("torchrun --nnodes=4 train.py", multi_gpu=split, tokens=1).model_pods == pods
