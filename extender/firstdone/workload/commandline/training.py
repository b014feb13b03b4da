"""Whether a pod trains, and what a script is told, as Transformers, TRL, Axolotl and their like spell it."""

import re
from collections.abc import Mapping, Sequence

from firstdone.models.names import is_hub_name, without_credentials
from firstdone.workload.commandline.flags import SCRIPT
from firstdone.workload.commandline.inference import Inferred, model_name
from firstdone.workload.commandline.programs import Program, Started
from firstdone.workload.commandline.settings import Arguments, read_flags
from firstdone.workload.commandline.shell import Command, program_name
from firstdone.workload.workload import EngineFlags

_TRAINS = r"(?<!cons)(?<!res)train(?!ed|(ing)?[-_](data|set))|fine.?tun(?!ed)"
_TRAINING = re.compile(
    rf"{_TRAINS}|(?<![a-z])(s?ft|dpo|kto|orpo|q?lora|axolotl|unsloth)(?![a-z])"
    r"|llama.?factory|^(tune( run|\.py)|swift pt|trl reward|run_[cm]lm)| fit$"
)
# In `train_and_eval.py`, the rest of the name changes nothing.
_NAMED_FOR_TRAINING = re.compile(rf"^(run_|pre)?({_TRAINS})\S*")
_GENERATES = re.compile(r"infer|generat(?!\w{0,20}data)|serv(e|ing)")
# Reinforcement learning spends most of its time generating.
_REINFORCES = re.compile(r"grpo|rloo|(?<![a-z])ppo(?![a-z])")
_OTHER_WORK = re.compile(rf"{_GENERATES.pattern}|generat|eval(?!_?step)|predict|bench|(?<![a-z])test| api$")
# A model may as well be trained for these.
_USES = re.compile(r"sampl|chat|complet|embed|transcri")
# What comes before or after either kind of work, and takes no tokens.
_AROUND = re.compile(r"merge|convert|export|download|upload|prep(are|rocess)|setup|install")
_TRAINING_CODE = re.compile(r"\.backward\(|Trainer\(|\.train\(\)|\.fit\(")
_TRAINING_FLAG = re.compile(
    r"--((do-)?train|learning-rate|lr|(n-|num-|max-)?(train-)?epochs|(per-device-)?train-batch-size"
    r"|lora-r(ank)?|warmup-(ratio|steps)|weight-decay|optim(izer)?|gradient-(accumulation-steps|checkpointing))"
)
_GENERATING_FLAGS = {"--prompt", "--prompts", "--max-new-tokens", "--temperature", "--top-p"}
_ONLY_EVALUATES = {"--eval-only", "--do-eval", "--do-predict"}
# As Hydra, torchtune and LLaMA-Factory take them, or in a list with commas.
_OVERRIDE = re.compile(r"(?:^|,)\+*(?:\w++\.)*+(\w++)=([^,]*)")

_DISTRIBUTES = re.compile(r"torchrun|torch\.distributed\..*|accelerate|deepspeed|horovodrun|composer")
_TRAINERS_LABELS = ("training.kubeflow.org/", "trainer.kubeflow.org/")

# As in `flags.py`: the spellings of one setting, and the first group in use wins.
_MODEL = (
    "--model-name-or-path --pretrained-model-name-or-path --base-model",
    "--model-id --model-name --model-path --pretrain",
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
_EIGHT_BITS = ("--load-in-8bit",)
_RECOMPUTE = (
    "--gradient-checkpointing --activation-checkpointing --recompute-activations",
    "--fsdp-activation-checkpointing --enable-activation-checkpointing",
)
_SHARDS = ("--fsdp --use-fsdp --fsdp-config",)
# A file may hold any other setting.
_FILE = re.compile(r"\.(ya?ml|json|toml)$")
_SHARDING_FILE = re.compile(r"fsdp|z(ero)?[-_]?(stage)?[-_]?3", re.IGNORECASE)


def trains(started: Sequence[Started], labels: Mapping[str, str]) -> bool:
    """By its programs, or else by what its images and containers are called and who made the pod.

    Evaluation goes with training. Beside generation, `tokens` would mean two things.
    """
    programs = [program for each in started for program in each.programs]
    verdicts = [_is_training(program) for program in programs]
    if set(verdicts) - {None}:
        others = (run.name for run, verdict in zip(programs, verdicts, strict=True) if verdict is False)
        return any(verdicts) and not any(map(_GENERATES.search, others))
    names = " ".join(f"{program_name(each.container.image)} {each.container.name}" for each in started)
    launchers = (word for run in programs for word in run.command.words[:3])
    variables = (
        f"--{name}".lower().replace("_", "-") for run in programs for name in run.command.environment
    )
    return not _does_other_work(names) and bool(
        _TRAINING.search(names)
        or any(map(_TRAINING_FLAG.fullmatch, variables))
        or any(key.startswith(_TRAINERS_LABELS) for key in labels)
        or any(_DISTRIBUTES.fullmatch(program_name(word)) for word in launchers)
    )


def _does_other_work(name: str) -> bool:
    is_use = _USES.search(name) and not re.search(_TRAINS, name)
    return bool(is_use or _REINFORCES.search(name) or _OTHER_WORK.search(_NAMED_FOR_TRAINING.sub("", name)))


def _is_training(program: Program) -> bool | None:
    if program.is_inline:
        return bool(_TRAINING_CODE.search(program.command.words[-1])) or None
    folder, _, name = program.name.lower().rpartition("/")
    told = _told(program.command)
    mode = told.value(("--mode --stage --action --phase",)).lower()
    if _does_other_work(name) or _does_other_work(mode):
        return False
    if _AROUND.search(name):
        return None
    if any(_TRAINING_FLAG.fullmatch(flag) and not told.is_off((flag,)) for flag in told.flags):
        return True
    if _ONLY_EVALUATES & told.flags.keys():
        return False
    if _TRAINING.search(name) or _TRAINING.search(mode):
        return True
    if _GENERATING_FLAGS & told.flags.keys():
        return False
    recipes = " ".join(filter(_FILE.search, program.words)).lower()
    return bool(_TRAINING.search(f"{folder} {recipes}") and not _does_other_work(recipes)) or None


def _told(command: Command) -> Arguments:
    overrides = [f"--{key}={value}" for word in command.words for key, value in _OVERRIDE.findall(word)]
    return Arguments(command._replace(words=command.words + overrides))


def read_script(started: Sequence[Started]) -> Inferred:
    """What any other program is told that leaves less of the weights on its GPUs."""
    for told in (_told(program.command) for each in started for program in each.programs):
        if bits := 4 if told.has(_FOUR_BITS) else 8 if told.has(_EIGHT_BITS) else None:
            return Inferred(flags=EngineFlags(loaded_bits=bits))
        if told.has(SCRIPT.quantization + SCRIPT.offloaded_gib + SCRIPT.other_offload):
            return Inferred(flags=read_flags(SCRIPT, told))
    return Inferred()


def read_trainer(started: Sequence[Started]) -> Inferred:
    """The settings of a pod that is known to train."""
    programs = [program for each in started for program in each.programs]
    programs = list(filter(_is_training, programs)) or programs
    command = programs[-1].command if programs else Command([], {})
    told, files = _told(command), list(filter(_FILE.search, command.words))
    # A recipe's name tells what it does, as in `lora_finetune_distributed` or `llama3_qlora.yaml`.
    recipes = " ".join([programs[-1].name if programs else "", *files, told.value(("--config",))]).lower()
    is_whole = told.complete and not files
    location = without_credentials(told.value(_MODEL))
    sequence, batch = told.count(_SEQUENCE), told.count(_BATCH)
    accumulation = told.count(_ACCUMULATION) or (is_whole and not told.has(_ACCUMULATION))
    shards = (
        told.has(_SHARDS) or told.value(("--zero-stage",)) == "3" or any(map(_SHARDING_FILE.search, files))
    )
    settings = {
        "method": _method(told, recipes, is_whole=is_whole),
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
            loaded_bits=8 if told.has(_EIGHT_BITS) else None,
            spills=told.has(("--fsdp-offload-params",))
            or "offload" in told.value(_SHARDS)
            or "cpu" in told.value(("--offload-param-device",)),
            partial=not is_whole,
        ),
        settings=tuple((key, str(value)) for key, value in settings.items() if value),
    )


def _method(told: Arguments, recipes: str, *, is_whole: bool) -> str | None:
    named = told.value(_METHOD).lower() or max(re.findall(r"(?<![a-z])q?lora(?![a-z])", recipes), default="")
    if named == "qlora" or told.has(_FOUR_BITS) or told.value(("--quantization-bit --quant-bits",)) == "4":
        return "qlora"
    # TRL's `--lora_r` does nothing without `--use_peft`, but few give it for nothing.
    if named == "lora" or told.has(_LORA):
        return "lora"
    # A script with flags of its own may settle the method in its code.
    return "full" if named == "full" or (is_whole and told.has(_MODEL[:1])) else None


def _precision(told: Arguments) -> str | None:
    named = told.value(("--mixed-precision --precision", "--dtype", "ACCELERATE_MIXED_PRECISION")).lower()
    return next((each for each in ("fp8", "bf16", "fp16") if each in named or told.has((f"--{each}",))), None)
