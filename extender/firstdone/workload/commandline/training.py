"""Whether a pod's command line shows that it trains. A launcher alone does not: they run inference too."""

import re
from collections.abc import Sequence

from firstdone.kube.objects import Container
from firstdone.workload.commandline.shell import Reader, Unreadable, program_name

_LAUNCHERS = ("torchrun", "torch.distributed.run", "torch.distributed.launch", "accelerate", "deepspeed")
# Programs whose first argument says so.
_TRAINERS = {
    "axolotl": ("train",),
    "llamafactory-cli": ("train",),
    "trl": ("sft", "dpo"),
    "swift": ("sft", "pt"),
}
_SUSPECT = re.compile("|".join(map(re.escape, (*_LAUNCHERS, *_TRAINERS))))
_SCRIPT = re.compile(r".*\.py|[a-z_]\w*(\.[a-z_]\w*)+|lm_eval")
_TRAINING_SCRIPT = re.compile(r"train(?!ed)|fine.?tun(?!ed)|(?<![a-z])(sft|dpo)(?![a-z])")
# Reinforcement learning spends most of its time generating.
_OTHER_SCRIPT = re.compile(
    r"eval|infer|generat|predict|bench|test|serve|sampl|merge|convert|grpo|ppo(?![a-z])"
)
_TRAINING_FLAG = re.compile(r"--(do.train|learning.rate|num.train.epochs)(=.*)?")


def trains(containers: Sequence[Container]) -> bool:
    """True only if everything that the pod launches is training, since `tokens` would mean two things."""
    reader, verdicts = Reader(), set()
    try:
        for container in containers:
            if _SUSPECT.search(" ".join(arguments := container.command + container.args)):
                verdicts |= {
                    _is_training(command.words) for command in reader.commands(arguments, container.env)
                }
    except Unreadable:
        return False
    return verdicts - {None} == {True}


def _is_training(words: list[str]) -> bool | None:
    """None for a command that launches nothing, such as `pip install accelerate`."""
    if program_name(words[0]).startswith("python") and "-m" in words[1:3]:
        words = words[words.index("-m") + 1 :] or words
    program, rest = program_name(words[0]), words[1:]
    if program in _TRAINERS:
        return rest[0] in _TRAINERS[program] if rest else None
    if program not in _LAUNCHERS or (program == "accelerate" and rest[:1] != ["launch"]):
        return None
    names = (program_name(word).lower() for word in rest if not word.startswith("-"))
    script = next(
        (name for name in names if _SCRIPT.fullmatch(name) and not name.endswith((".yaml", ".yml", ".json"))),
        "",
    )
    if any(map(_TRAINING_FLAG.fullmatch, rest)):
        return not _OTHER_SCRIPT.search(script)
    only_evaluates = any(
        word.startswith(("--eval-only", "--eval_only", "--do_eval", "--do_predict")) for word in rest
    )
    return bool(_TRAINING_SCRIPT.search(script)) and not (only_evaluates or _OTHER_SCRIPT.search(script))
