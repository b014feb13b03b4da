"""The work a pod does, as far as it decides how long the pod takes."""

from typing import NamedTuple

import msgspec

from firstdone.formats.inventory import Shape
from firstdone.formats.work import Durations, Method, ModelSource, Precision, Split, Task
from firstdone.kube.keys import GPU_RESOURCE, PREFIX


class Selection(NamedTuple):
    """Which of a node's GPUs a pod gets through DRA."""

    # The CEL of its class and its request.
    selectors: tuple[str, ...] = ()
    # Which ones, or how many, cannot be told for certain.
    vague: bool = False


class EngineFlags(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What an engine was told of its memory and its precision. None is what it was not told."""

    # The share of each GPU's memory that it may take.
    memory_share: float | None = None
    # The tokens of cache that it makes room for as it starts: a number, or the model's longest context.
    context: int | None = None
    whole_context: bool = False
    # The most requests at once.
    concurrency: int | None = None
    # Bits a weight in the files, and on the GPU where it converts them as it loads.
    stored_bits: float | None = None
    loaded_bits: float | None = None
    cache_bits: float | None = None
    # It converts all but the experts.
    spares_experts: bool = False
    # That of its arithmetic.
    precision: Precision | None = None
    # Of the number formats that it was told, the one that the fewest cards have.
    needs: str | None = None
    # What stays in host memory: bytes for each GPU, all but some layers, or a part of some layers.
    offloaded_bytes: float | None = None
    gpu_layers: int | None = None
    host_expert_layers: int | None = None
    host_ffn_layers: int | None = None
    # It was told to offload or to shrink the weights, and how much cannot be read.
    spills: bool = False
    # The GPUs that hold one copy of the model, and those of them that share each layer.
    copy_gpus: int | None = None
    tensor_gpus: int | None = None
    # The copies that data parallelism makes, if more than one.
    copies: int | None = None
    # It compiles nothing, and captures no CUDA graphs.
    eager: bool = False
    # Some argument could not be read, and may undo any of those above.
    partial: bool = False


class Workload(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One field for each pod annotation, in bytes, tokens and seconds, then what the pod's spec adds."""

    model: str | None = None
    model_size: float | None = None
    # Only a name says so. The estimator sets this too, and adds the shape that a probe read.
    model_size_guessed: bool = False
    model_shape: Shape | None = None
    active_size: float | None = None
    tokens: float | None = None
    duration: Durations = ()
    series: str | None = None
    task: Task | None = None
    method: Method | None = None
    precision: Precision | None = None
    recompute: bool = False
    step_tokens: int | None = None
    prompt_tokens: float | None = None
    context_tokens: int | None = None
    model_pods: int = 1
    model_source: ModelSource = "node"
    gpu_memory_needed: float | None = None
    concurrency: int = 1
    engine: str | None = None
    multi_gpu: Split = "layer"
    max_wait: float | None = None
    reuse_server: bool = False
    serves: tuple[str, ...] = ()

    namespace: str = "default"
    gpus: int = 1
    gpu_resource: str = GPU_RESOURCE
    # The most that one container has, where several divide them.
    container_gpus: int | None = None
    # None unless it asks for them through a claim.
    selection: Selection | None = None
    # The members of its gang, itself included. Its `duration` and its `tokens` are those of them all.
    gang_pods: int = 1
    images: tuple[str, ...] = ()
    # A hash that is equal for jobs that run one program of one image, whatever its settings.
    family: str | None = None
    # The claim whose volume holds the weights, where no annotation says how they are loaded.
    weights_claim: str | None = None
    # The annotations whose values were read from the command line instead, without the prefix.
    inferred: tuple[str, ...] = ()
    flags: EngineFlags = EngineFlags()
    annotated: bool = True
    # Nothing but past runs could say what it does.
    bare: bool = False

    @property
    def trains(self) -> bool:
        return self.task == "train" if self.task else self.splits_training

    def stated(self, key: str) -> bool:
        """False if firstdone filled this annotation in."""
        return key not in self.inferred

    @property
    def size_is_sure(self) -> bool:
        return self.model_size is not None and self.stated("model-size") and not self.model_size_guessed

    @property
    def splits_training(self) -> bool:
        return self.multi_gpu in ("ddp", "fsdp")

    @property
    def ends(self) -> bool:
        """It says how long it is."""
        return self.tokens is not None or bool(self.duration)

    @property
    def assumptions(self) -> tuple[str, ...]:
        """The guesses that its time rests on and that may be far out, each with its remedy."""
        if not self.tokens or self.duration or self.reuse_server:
            return ()
        if not self.stated("task"):
            return (f"it seems to train; if it generates its tokens, set {PREFIX}task: generate",)
        if not (self.task or self.engine or self.trains):
            return (f"it is taken to generate its tokens; if it trains on them, set {PREFIX}task: train",)
        return ()
