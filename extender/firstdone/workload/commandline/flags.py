"""One table for each engine: the programs that start it, and the flags that firstdone reads."""

import re
from typing import NamedTuple

# Flags, and variables in capitals, with spaces between the spellings of one. The first group in use wins.
Groups = tuple[str, ...]


class Syntax(NamedTuple):
    """Where an engine is told each thing. `settings.py` says what each means."""

    engine: str
    model: Groups = ()
    tensor_parallel: Groups = ()
    # The model may be the first argument, and then outranks the flags.
    positional: bool = False
    # Those groups of `model` that always name something to fetch. With none, a name such as `org/chat` does.
    fetched: Groups = ()
    pipeline_parallel: Groups = ()
    data_parallel: Groups = ()
    # With one of these, the copies of data parallelism share one set of experts.
    expert_parallel: Groups = ()
    # Unless one of these turns it off, it shares each layer among all its GPUs.
    sharded: Groups = ()
    nodes: Groups = ()
    # With no parallel size it uses one GPU, however many it has.
    one_gpu: bool = False
    memory_share: Groups = ()
    # With one of these, the share is ignored.
    cache_size: Groups = ()
    context: Groups = ()
    # With no `context`, it makes room for the model's longest.
    whole_context: bool = False
    # It makes room for `context` once for each request of `concurrency`.
    context_each: bool = False
    concurrency: Groups = ()
    # The requests that it runs at once when it is told no `concurrency`, if it has them all from the start.
    usual_concurrency: int | None = None
    quantization: Groups = ()
    dtype: Groups = ()
    # Of keys and values alike, unless the values have their own.
    cache_type: Groups = ()
    value_type: Groups = ()
    offloaded_gib: Groups = ()
    gpu_layers: Groups = ()
    host_expert_layers: Groups = ()
    host_experts: Groups = ()
    host_ffn_layers: Groups = ()
    # The value of `gpu_layers` that means every one.
    all_layers: str = "all"
    # Turned off, it leaves no layer on the host unless it is told to.
    fit: Groups = ()
    other_offload: Groups = ()
    eager: Groups = ()


_VLLM = Syntax(
    "vllm",
    model=("--model",),
    tensor_parallel=("--tensor-parallel-size -tp",),
    pipeline_parallel=("--pipeline-parallel-size -pp",),
    data_parallel=("--data-parallel-size -dp",),
    expert_parallel=("--enable-expert-parallel -ep",),
    nodes=("--nnodes -n",),
    one_gpu=True,
    memory_share=("--gpu-memory-utilization --device-memory-utilization",),
    cache_size=("--kv-cache-memory-bytes --kv-cache-memory",),
    context=("--max-model-len",),
    whole_context=True,
    concurrency=("--max-num-seqs",),
    quantization=("--quantization -q", "--quantization-config"),
    dtype=("--dtype",),
    cache_type=("--kv-cache-dtype",),
    offloaded_gib=("--cpu-offload-gb",),
    other_offload=("--offload-group-size",),
    eager=("--enforce-eager",),
)
# This is vLLM's default on most cards, and the least on any.
_VLLM_BATCH = _VLLM._replace(usual_concurrency=256)
_SGLANG = Syntax(
    "sglang",
    model=("--model-path --model",),
    tensor_parallel=("--tp --tp-size --tensor-parallel-size",),
    pipeline_parallel=("--pp --pp-size --pipeline-parallel-size",),
    data_parallel=("--dp --dp-size --data-parallel-size",),
    expert_parallel=("--enable-dp-attention",),
    nodes=("--nnodes",),
    one_gpu=True,
    memory_share=("--mem-fraction-static",),
    context=("--context-length",),
    concurrency=("--max-running-requests",),
    quantization=("--quantization", "--torchao-config"),
    dtype=("--dtype",),
    cache_type=("--kv-cache-dtype",),
    offloaded_gib=("--cpu-offload-gb",),
    other_offload=("--offload-group-size --kt-weight-path",),
)
_TGI = Syntax(
    "tgi",
    model=("--model-id", "MODEL_ID"),
    tensor_parallel=("--num-shard", "NUM_SHARD"),
    sharded=("--sharded", "SHARDED"),
    memory_share=("--cuda-memory-fraction", "CUDA_MEMORY_FRACTION"),
    context=("--max-total-tokens", "MAX_TOTAL_TOKENS"),
    concurrency=(
        *("--max-batch-size", "MAX_BATCH_SIZE"),
        *("--max-concurrent-requests", "MAX_CONCURRENT_REQUESTS"),
    ),
    quantization=("--quantize", "QUANTIZE"),
    dtype=("--dtype", "DTYPE"),
    cache_type=("--kv-cache-dtype", "KV_CACHE_DTYPE"),
)
_LLAMA_CPP_FETCHES = (
    *("-hf -hfr --hf-repo", "LLAMA_ARG_HF_REPO", "-dr --docker-repo", "LLAMA_ARG_DOCKER_REPO"),
    *("-mu --model-url", "LLAMA_ARG_MODEL_URL"),
)
_LLAMA_CPP = Syntax(
    "llama.cpp",
    # With a repository or an address, `--model` is only where the download is put.
    model=(*_LLAMA_CPP_FETCHES, "-m --model", "LLAMA_ARG_MODEL"),
    fetched=_LLAMA_CPP_FETCHES,
    context=("-c --ctx-size", "LLAMA_ARG_CTX_SIZE"),
    concurrency=("-np --parallel", "LLAMA_ARG_N_PARALLEL"),
    quantization=("-hff --hf-file", "LLAMA_ARG_HF_FILE"),
    cache_type=("-ctk --cache-type-k", "LLAMA_ARG_CACHE_TYPE_K"),
    value_type=("-ctv --cache-type-v", "LLAMA_ARG_CACHE_TYPE_V"),
    gpu_layers=("-ngl --gpu-layers --n-gpu-layers", "LLAMA_ARG_N_GPU_LAYERS"),
    host_expert_layers=("-ncmoe --n-cpu-moe", "LLAMA_ARG_N_CPU_MOE"),
    host_experts=("-cmoe --cpu-moe", "LLAMA_ARG_CPU_MOE"),
    host_ffn_layers=("-ncffn --n-cpu-ffn", "LLAMA_ARG_N_CPU_FFN"),
    fit=("-fit --fit", "LLAMA_ARG_FIT"),
    other_offload=(
        "-ot --override-tensor --rpc -nkvo --no-kv-offload",
        "LLAMA_ARG_OVERRIDE_TENSOR LLAMA_ARG_RPC GGML_CUDA_ENABLE_UNIFIED_MEMORY",
    ),
)
_LLAMA_CPP_PYTHON = Syntax(
    "llama.cpp",
    model=("--model", "MODEL"),
    fetched=("--hf-model-repo-id",),
    context=("--n-ctx", "N_CTX"),
    gpu_layers=("--n-gpu-layers", "N_GPU_LAYERS"),
    all_layers="-1",
)
_OLLAMA = Syntax(
    "ollama",
    context=("OLLAMA_CONTEXT_LENGTH",),
    context_each=True,
    concurrency=("OLLAMA_NUM_PARALLEL",),
    cache_type=("OLLAMA_KV_CACHE_TYPE",),
)
# Its `--kv_cache_free_gpu_memory_fraction` is a share of what the weights leave, so it limits no model.
_TENSORRT = Syntax(
    "tensorrt-llm",
    model=("--model --model-path",),
    tensor_parallel=("--tp --tp-size --tensor-parallel-size",),
    positional=True,
    pipeline_parallel=("--pp --pp-size --pipeline-parallel-size",),
    one_gpu=True,
    context=("--max-seq-len",),
    concurrency=("--max-batch-size",),
    cache_type=("--kv-cache-dtype",),
)
# What people's own scripts, and engines that are not known here, usually call these.
SCRIPT = Syntax(
    "",
    quantization=("--quantization --quantize --quant",),
    offloaded_gib=("--cpu-offload-gb",),
    other_offload=("--offload --cpu-offload --offload-folder -ngl --gpulayers --n-gpu-layers",),
)

# Clients such as `vllm chat`, `vllm bench serve` and `ollama run` are absent: the model runs elsewhere.
PROGRAMS = {
    r"vllm(\.entrypoints\.cli\.main)? serve": _VLLM._replace(positional=True),
    r"vllm (run-batch|bench throughput)|vllm\.entrypoints\.openai\.run_batch": _VLLM_BATCH,
    r"vllm bench latency|vllm\.entrypoints\.(openai\.)?api_server|dynamo\.vllm": _VLLM,
    r"sglang serve": _SGLANG._replace(positional=True),
    r"sglang(_router)?\.launch_server|dynamo\.sglang": _SGLANG,
    r"sglang\.bench_offline_throughput": _SGLANG._replace(usual_concurrency=_VLLM_BATCH.usual_concurrency),
    r"text-generation-launcher|tgi-entrypoint\.sh": _TGI,
    r"llama[- ](server?|(mtmd-)?cli|completion|(batched-)?bench|batched|parallel|perplexity)": _LLAMA_CPP,
    r"llama_cpp\.server": _LLAMA_CPP_PYTHON,
    r"ollama (serve|start)": _OLLAMA,
    r"trtllm-serve( serve)?": _TENSORRT,
    r"trtllm-bench|dynamo\.trtllm": _TENSORRT._replace(positional=False),
}
# The engine in an image, by a word of its name, for a GPU container that starts none of those.
IMAGES = {"ollama": _OLLAMA, "llama.?cpp": _LLAMA_CPP, "vllm": _VLLM, "sglang": _SGLANG, r"\btgi\b": _TGI}
# A file that may hold any other setting.
CONFIG_FLAGS = frozenset({"--config", "--config-file", "--extra-llm-api-options", "--hf-overrides"})
# What an image runs when the pod gives no command, by the last part of its repository, and its tag.
ENTRYPOINTS = {
    re.compile(r"vllm-openai[\w-]*:.*"): ("vllm", "serve"),
    re.compile(r"(huggingface-)?text-generation-inference[\w.-]*:.*"): ("text-generation-launcher",),
    re.compile(r"llama\.cpp:server.*"): ("llama-server",),
    re.compile(r"llama\.cpp:light.*"): ("llama-cli",),
}
# A positional model may follow a flag only if it is known how many values that takes.
NO_VALUE = re.compile(
    r"--(trust-remote-code|enforce-eager|async-scheduling|headless|skip-tokenizer-init|verbose|nowordwrap"
    r"|insecure|(enable|disable|no)-(?!access-log-for).+)"
)
# Not those that take a list, such as `--served-model-name`.
ONE_VALUE = {
    *("--host", "--port", "--dtype", "--max-model-len", "--tensor-parallel-size", "-tp", "--nnodes", "-n"),
    *("--gpu-memory-utilization", "--device-memory-utilization"),
    *("--pipeline-parallel-size", "-pp", "--data-parallel-size", "-dp", "--tp", "--tp-size", "--pp-size"),
    *("--max-num-seqs", "--max-num-batched-tokens", "--max-batch-size", "--max-num-tokens", "--max-seq-len"),
    *("--quantization", "-q", "--kv-cache-dtype", "--cpu-offload-gb", "--swap-space", "--download-dir"),
    *("--tokenizer", "--revision", "--load-format", "--seed", "--backend", "--chat-template"),
    *("--tool-call-parser", "--reasoning-parser", "--keepalive", "--format"),
}
