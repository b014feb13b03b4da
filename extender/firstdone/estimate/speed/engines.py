"""What each inference engine makes of the hardware. tests.bench.fit gives the costs that are not zero."""

from typing import NamedTuple


class Cost(NamedTuple):
    """Work asked of each part of a GPU."""

    tensor_operations: float = 0
    shader_operations: float = 0
    # Traffic to memory beside the weights.
    bytes_moved: float = 0


class Engine(NamedTuple):
    """The costs of one way of running a model."""

    # Seconds a layer takes in a decode step, however small it is: kernel launches and the host's share.
    layer_seconds: float
    # For each byte of weights in a decode step.
    decode: Cost
    # For each parameter and each token of a prompt.
    prefill: Cost
    # The precision that its models usually have.
    bytes_per_parameter: float
    # From the container's start to the first request, apart from loading the weights.
    startup_seconds: float
    cpu_layer_seconds: float
    cpu_bytes_per_parameter: float
    # For each byte of a request's cache in a decode step, beside reading it. Fitted by tests.bench.context.
    attention: Cost = Cost()
    # What the host takes for each decode step, and for each token of it: scheduling, sampling and replying.
    step_seconds: float = 0
    token_seconds: float = 0
    # With no CUDA graphs, the host takes this long to launch a layer's kernels, and a quicker GPU waits.
    eager_layer_seconds: float = 0
    # The seconds that compiling and capturing CUDA graphs add to start-up: at least, a byte, and at most.
    compilation: tuple[float, float, float] | None = None
    # The share of a GPU's memory that it may keep to when it is told none.
    memory_share: float = 1.0
    # It will not start without room for one request of its longest context.
    checks_context: bool = False
    # Weights in host memory are worked on by the CPU, and not sent to the GPU for each step.
    computes_on_host: bool = False
    # Unless it is told how many layers to put on the GPUs, it leaves on the host what does not fit.
    spills: bool = False
    # Told no precision, it loads a float32 checkpoint in 16 bits.
    halves_float32: bool = False
    # The copies of data parallelism divide one set of experts among them.
    shares_experts: bool = False


# Unpacking quantised weights keeps the shaders busy, and the tensor cores wait for them.
LLAMA_CPP = Engine(
    layer_seconds=36.6e-6,
    decode=Cost(shader_operations=7.8),
    prefill=Cost(shader_operations=0.583, bytes_moved=0.00705),
    bytes_per_parameter=0.6,
    startup_seconds=2,
    cpu_layer_seconds=50e-6,
    cpu_bytes_per_parameter=0.6,
    attention=Cost(shader_operations=12.1),
    computes_on_host=True,
    spills=True,
)
# Tensor cores multiply a whole tile of rows even for one token, and reach three quarters of their rate on a
# prompt. Those two costs are from single requests, and are held while the rest is fitted. So is a layer's,
# which is TensorRT-LLM's: the runs cannot tell it from a step's.
VLLM = Engine(
    layer_seconds=51e-6,
    decode=Cost(tensor_operations=17.0),
    prefill=Cost(tensor_operations=2.63),
    bytes_per_parameter=2,
    # Run:ai measured 15 to 28 s, with a release that compiled nothing.
    startup_seconds=25,
    cpu_layer_seconds=500e-6,
    cpu_bytes_per_parameter=2,
    step_seconds=1.69e-3,
    token_seconds=94.1e-6,
    eager_layer_seconds=366e-6,
)

# Python launches each kernel, which takes longer than the arithmetic does.
TRANSFORMERS = VLLM._replace(
    layer_seconds=0.925e-3,
    decode=Cost(),
    startup_seconds=6,
    cpu_layer_seconds=1.5e-3,
    cpu_bytes_per_parameter=4,
    step_seconds=0,
    eager_layer_seconds=0,
)
# Decode as on the engine measured on the most GPUs, prefill at the rate that the probe measures, and a
# precision halfway (by ratio) between 4 and 16 bits.
GENERIC = LLAMA_CPP._replace(
    prefill=VLLM.prefill,
    bytes_per_parameter=1,
    cpu_bytes_per_parameter=2,
    startup_seconds=0,
    computes_on_host=False,
    spills=False,
)

ENGINES = {
    "llama.cpp": LLAMA_CPP,
    "ollama": LLAMA_CPP._replace(startup_seconds=4),
    # These are built alike, and each alone has been measured on too few GPUs to fit.
    # vLLM's users report start-ups of 59 s for 3.7 GB, 205 s for 70 GB, and at worst 259 s. Its default
    # share of memory is 0.9 to 1, by release.
    "vllm": VLLM._replace(
        compilation=(34, 2e-9, 235),
        memory_share=0.9,
        checks_context=True,
        halves_float32=True,
        shares_experts=True,
    ),
    "sglang": VLLM._replace(halves_float32=True),
    "tgi": VLLM._replace(halves_float32=True),
    "tensorrt-llm": VLLM._replace(
        prefill=Cost(tensor_operations=2.07), step_seconds=0, token_seconds=10.1e-6
    ),
    "transformers": TRANSFORMERS,
}


def engine_named(name: str | None) -> Engine:
    return ENGINES.get(name or "", GENERIC)
