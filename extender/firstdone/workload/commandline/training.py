"""Whether a pod trains, and how, as Transformers, TRL, Accelerate, Axolotl and their like are told."""

import re
from collections.abc import Mapping, Sequence

from firstdone.models.names import is_hub_name, without_credentials
from firstdone.workload.commandline.inference import Inferred, model_name
from firstdone.workload.commandline.programs import Program, Started
from firstdone.workload.commandline.settings import Arguments
from firstdone.workload.commandline.shell import Command, program_name
from firstdone.workload.workload import EngineFlags

_TRAINING = re.compile(
    r"(?<!cons)(?<!res)train(?!ed)|fine.?tun(?!ed)|(?<![a-z])(sft|dpo|kto|orpo|q?lora|axolotl|unsloth)(?![a-z])"
    r"|llama.?factory|^(tune run|swift pt|trl reward)| fit$"
)
# Reinforcement learning spends most of its time generating.
_OTHER_WORK = re.compile(
    r"eval(?!\w*step)|infer|generat|predict|bench|(?<![a-z])test|serv(e|ing)|sampl|chat|complet|embed|transcri|grpo"
    r"|rloo|ppo(?![a-z])"
)
# What comes before or after either kind of work, and takes no tokens.
_AROUND = re.compile(r"merge|convert|export|download|upload|prep(are|rocess)|setup|install")
_TRAINING_CODE = re.compile(r"\.backward\(|Trainer\(|\.train\(\)|\.fit\(")
_TRAINING_FLAG = re.compile(
    r"--(do-train|learning-rate|lr|(num-|max-)?(train-)?epochs|(per-device-)?train-batch-size|lora-r(ank)?)"
)
_ONLY_EVALUATES = {"--eval-only", "--do-eval", "--do-predict"}
_DISTRIBUTES = re.compile(r"torchrun|torch\.distributed\..*|accelerate|deepspeed|horovodrun|composer")
_TRAINERS_LABELS = ("training.kubeflow.org/", "trainer.kubeflow.org/")

# As in `flags.py`: the spellings of one setting, and the first group in use wins.
_MODEL = (
    "--model-name-or-path --pretrained-model-name-or-path --base-model",
    "--model-id --model-name --model-path",
    "--model",
    "MODEL_NAME_OR_PATH BASE_MODEL",
    "MODEL_ID MODEL_NAME",
)
_SEQUENCE = (
    "--max-length --max-seq-length --max-seq-len --model-max-length --sequence-len --cutoff-len",
    "--block-size --seq-length --seq-len",
)
_BATCH = ("--per-device-train-batch-size --micro-batch-size",)
_ACCUMULATION = ("--gradient-accumulation-steps",)
_LORA = ("--use-peft --use-lora --lora", "--lora-r --lora-rank --lora-alpha")
_METHOD = ("--adapter --finetuning-type --train-type",)
_FOUR_BITS = ("--load-in-4bit --use-4bit --use-4bit-quantization --q-lora --qlora",)
_RECOMPUTE = (
    "--gradient-checkpointing --activation-checkpointing --recompute-activations",
    "--fsdp-activation-checkpointing",
)
_SHARDS = ("--fsdp --use-fsdp --fsdp-config",)
_OFFLOADS = ("--fsdp-offload-params",)
# A file may hold any other setting.
_FILE = re.compile(r"\.(ya?ml|json|toml)$")
_SHARDING_FILE = re.compile(r"fsdp|z(ero)?[-_]?(stage)?[-_]?3", re.IGNORECASE)


def trains(started: Sequence[Started], labels: Mapping[str, str]) -> bool:
    """By its programs, or else by what its images and containers are called and who made the pod.

    All that it runs must agree, since `tokens` would otherwise mean two things.
    """
    verdicts = {_is_training(program) for each in started for program in each.programs} - {None}
    if verdicts:
        return verdicts == {True}
    names = " ".join(f"{program_name(each.container.image)} {each.container.name}" for each in started)
    launchers = (word for each in started for run in each.programs for word in run.command.words[:3])
    return not _OTHER_WORK.search(names) and bool(
        _TRAINING.search(names)
        or any(key.startswith(_TRAINERS_LABELS) for key in labels)
        or any(_DISTRIBUTES.fullmatch(program_name(word)) for word in launchers)
    )


def _is_training(program: Program) -> bool | None:
    if program.is_inline:
        return bool(_TRAINING_CODE.search(program.command.words[-1])) or None
    folder, _, name = program.name.lower().rpartition("/")
    if _OTHER_WORK.search(name):
        return False
    if _AROUND.search(name):
        return None
    flags = Arguments(program.command).flags
    if any(map(_TRAINING_FLAG.fullmatch, flags)):
        return True
    if _ONLY_EVALUATES & flags.keys():
        return False
    return bool(_TRAINING.search(name) or _TRAINING.search(folder)) or None


def read_trainer(started: Sequence[Started]) -> Inferred:
    """The settings of a pod that is known to train."""
    programs = [program for each in started for program in each.programs]
    programs = list(filter(_is_training, programs)) or programs
    variables = {name.name: name.value or "" for each in started for name in each.container.env}
    command = programs[-1].command if programs else Command([], variables)
    told = Arguments(command)
    files = list(filter(_FILE.search, command.words))
    is_whole = told.complete and not files
    location = without_credentials(told.value(_MODEL))
    sequence, batch = told.count(_SEQUENCE), told.count(_BATCH)
    accumulation = told.count(_ACCUMULATION) or (is_whole and not told.has(_ACCUMULATION))
    shards = (
        told.has(_SHARDS) or told.value(("--zero-stage",)) == "3" or any(map(_SHARDING_FILE.search, files))
    )
    settings = {
        "method": _method(told, is_whole=is_whole),
        "precision": _precision(told),
        "recompute": told.has(_RECOMPUTE) and "true",
        "context-tokens": sequence,
        "step-tokens": sequence and batch and accumulation and min(sequence * batch * accumulation, 10**9),
        "multi-gpu": "fsdp" if shards else "ddp",
    }
    return Inferred(
        model=model_name(location),
        location=location or None,
        from_hub=is_hub_name(location),
        flags=EngineFlags(
            loaded_bits=8 if told.has(("--load-in-8bit",)) else None,
            spills=told.has(_OFFLOADS)
            or "offload" in told.value(_SHARDS)
            or "cpu" in told.value(("--offload-param-device",)),
            partial=not is_whole,
        ),
        settings=tuple((key, str(value)) for key, value in settings.items() if value),
    )


def _method(told: Arguments, *, is_whole: bool) -> str | None:
    named = told.value(_METHOD).lower()
    if named == "qlora" or told.has(_FOUR_BITS) or told.value(("--quantization-bit --quant-bits",)) == "4":
        return "qlora"
    # TRL's `--lora_r` does nothing without `--use_peft`, but few give it for nothing.
    if named == "lora" or told.has(_LORA):
        return "lora"
    # A script with flags of its own may settle the method in its code.
    return "full" if named == "full" or (is_whole and told.has(_MODEL[:1])) else None


def _precision(told: Arguments) -> str | None:
    named = told.value(("--mixed-precision --precision", "ACCELERATE_MIXED_PRECISION")).lower()
    return next((each for each in ("fp8", "bf16", "fp16") if each in named or told.has((f"--{each}",))), None)
