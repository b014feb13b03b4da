"""What a pod asked for, as the history stores it. The names here never change, whatever the code's do."""

from typing import Literal

import msgspec

from firstdone.formats.inventory import Shape
from firstdone.kube.objects import NodeSelector, Toleration

ModelSource = Literal["node", "shared", "download"]
Split = Literal["layer", "tensor", "ddp", "fsdp"]
Task = Literal["generate", "train"]
Method = Literal["full", "lora", "qlora"]
Precision = Literal["fp16", "bf16", "fp8", "fp4"]
# Seconds by the words of a GPU's name. Those with no words are for every GPU that is not named.
Durations = tuple[tuple[str, float], ...]


class StoredFlags(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """An `EngineFlags`."""

    memory_share: float | None = None
    context: int | None = None
    whole_context: bool = False
    concurrency: int | None = None
    stored_bits: float | None = None
    loaded_bits: float | None = None
    cache_bits: float | None = None
    offloaded_bytes: float | None = None
    gpu_layers: int | None = None
    host_expert_layers: int | None = None
    host_ffn_layers: int | None = None
    spares_experts: bool = False
    precision: str | None = None
    needs: str | None = None
    copies: int | None = None
    spills: bool = False
    copy_gpus: int | None = None
    tensor_gpus: int | None = None
    eager: bool = False
    partial: bool = False


class StoredWork(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """A `Workload`."""

    model: str | None = None
    model_size: float | None = None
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
    container_gpus: int | None = None
    prompt_tokens: float | None = None
    context_tokens: int | None = None
    model_pods: int = 1
    gang_pods: int = 1
    family: str | None = None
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
    gpu_resource: str = "nvidia.com/gpu"
    selection: tuple[tuple[str, ...], bool] | None = None
    images: tuple[str, ...] = ()
    weights_claim: str | None = None
    inferred: tuple[str, ...] = ()
    flags: StoredFlags = StoredFlags()
    annotated: bool = True
    bare: bool = False


class StoredConstraints(msgspec.Struct, frozen=True, gc=False):
    """A `Constraints`. Its parts are spelt as Kubernetes spells them."""

    node_selector: tuple[tuple[str, str], ...] = ()
    node_affinity: NodeSelector | None = None
    tolerations: tuple[Toleration, ...] = ()
