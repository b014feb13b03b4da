"""Which program a command runs, behind Python and the launchers, and the family of jobs that run it."""

import re
from collections.abc import Iterator, Sequence
from hashlib import blake2s
from itertools import takewhile
from typing import NamedTuple

from firstdone.kube.objects import Container
from firstdone.models.names import image_key
from firstdone.workload.commandline.flags import ENTRYPOINTS, PROGRAMS, Syntax
from firstdone.workload.commandline.shell import MOST_CHARACTERS, Command, Reader, Unreadable, program_name

# These run a script or a module that is named among their own arguments.
_LAUNCHER = re.compile(
    r"python[\d.]*|(ba|da|a|z)?sh|torch\.distributed\.(run|launch)|accelerate(\.commands\.launch|-launch)?"
    r"|[\w-]+run|deepspeed|mpiexec|composer|colossalai|ray|conda|(micro)?mamba|poetry|pixi|pipenv|uvx"
    r"|papermill|jupyter|Rscript|julia|numactl|taskset|nice|stdbuf|sudo|gosu"
)
_ENGINE = re.compile("(?:" + "|".join(f"(?P<_{n}>{each})" for n, each in enumerate(PROGRAMS)) + ")(?= |$)")
_TOOL = re.compile(r"trl|axolotl|llamafactory-cli|tune|swift|litgpt")
_SCRIPT = re.compile(r"[^-=][^=\s]*\.(py|sh|ipynb|R|jl)")
# Whatever stands before one of these and its script, such as an entrypoint or a profiler, only wraps it.
_WRAPPED = re.compile(r"python[\d.]*|torchrun|accelerate|deepspeed")
_MODULE = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*")
_SUBCOMMAND = re.compile(r"[a-z]+([-_][a-z]+)*")
# Any other word after a script is a setting, such as a data set or the name of a run.
_VERB = re.compile(
    r"(pre)?train|fit|fine-?tune|sft|dpo|test|eval(uate)?|validate|predict|infer(ence)?|generate|prepare"
)
_MOST_SUBCOMMANDS = 2
_CHORES = re.compile(
    r"cd|ls|cp|mv|rm|ln|mkdir|touch|cat|tee|echo|printf|date|sleep|set|source|\.|test|\[+|wait|exit|fi|done|tar"
    r"|unzip|curl|wget|git|pip3?|apt(-get)?|nvidia-smi|rsync|aws|gsutil|gcloud|hf|huggingface-cli|chmod"
)
# What differs between the trials of a sweep, in text that cannot be taken apart.
_VALUES = re.compile(r"(?<!\S)--[\w.-]+(=\S*| +[^-\s]\S*)?|=[^\s(,)]+|\d[\d.e-]*")


class Program(NamedTuple):
    """One command that does some of a container's work."""

    # The script, module or program, and its subcommands.
    name: str
    # With its launcher.
    command: Command
    # Its own, from its name on.
    words: list[str]
    # Its program is written out in the command, as after `python -c`, and `name` is that text.
    is_inline: bool = False


class Started(NamedTuple):
    """What one container runs."""

    container: Container
    programs: list[Program]


def started_by(containers: Sequence[Container]) -> list[Started]:
    reader = Reader()
    return [Started(each, list(_programs(each, reader))) for each in containers]


def image_name(container: Container) -> str:
    """The last part of its repository, and its tag."""
    repository, _, tag = program_name(container.image).partition("@")[0].partition(":")
    return f"{repository}:{tag}"


def engine_in(words: list[str]) -> tuple[Syntax, list[str]] | None:
    """The engine that these words start, and its arguments."""
    found = _ENGINE.match(" ".join([*map(program_name, words[:1]), *words[1 : 1 + _MOST_SUBCOMMANDS]]))
    if not found:
        return None
    return list(PROGRAMS.values())[int(str(found.lastgroup)[1:])], words[len(found[0].split()) :]


def command_line(container: Container) -> tuple[str, ...]:
    if container.command:
        return container.command + container.args
    if (image := image_name(container)).startswith("ollama:"):
        return ("ollama", *(container.args or ["serve"]))
    entrypoint = next((run for pattern, run in ENTRYPOINTS.items() if pattern.fullmatch(image)), ())
    # Arguments that repeat the entrypoint, or start a shell, were written for an image that has none.
    if container.args and re.fullmatch(r"vllm|serve|python[\d.]*|(ba)?sh", program_name(container.args[0])):
        return container.args
    return entrypoint + container.args


def _programs(container: Container, reader: Reader) -> Iterator[Program]:
    line = command_line(container)
    try:
        commands = [
            Command(words, dict(variables)) for words, variables in reader.commands(line, container.env)
        ]
    except Unreadable:
        commands = [Command(["sh", "-c", " ".join(line)[:MOST_CHARACTERS]], {})]
    for command in commands:
        words = _behind_launchers(command.words)
        program, *arguments = words or ["-"]
        name = program_name(program)
        if program.startswith("-"):
            # These are for the image's own program.
            yield Program("", command, words)
        elif _LAUNCHER.fullmatch(name) or (name in ("cat", "tee") and "\n" in words[-1]):
            text = " ".join(_VALUES.sub("", " ".join(arguments)).split())
            yield Program(text, command, words, is_inline=True)
        elif not _CHORES.fullmatch(name):
            is_subcommand = (_VERB if "." in name else _SUBCOMMAND).fullmatch
            subcommands = takewhile(is_subcommand, arguments[:_MOST_SUBCOMMANDS])
            name = program.removeprefix("./") if _SCRIPT.fullmatch(program) else name
            yield Program(" ".join([name, *subcommands]), command, words)


def _behind_launchers(words: list[str]) -> list[str]:
    if not words or _CHORES.fullmatch(program_name(words[0])):
        return words
    last = max(
        (index for index, word in enumerate(words) if word == "-m" or _SCRIPT.fullmatch(word)), default=0
    )
    start = next((index for index in range(last) if _WRAPPED.fullmatch(program_name(words[index]))), 0)
    for index in range(start + 1, len(words)):
        # Flags come first where they are a wrapper's, as in `uv run --frozen python`.
        if not (is_launcher := _LAUNCHER.fullmatch(program_name(words[start]))) and words[start][:1] != "-":
            break
        if words[index - 1] in ("-m", "--module"):
            start = index if is_launcher and _MODULE.fullmatch(words[index]) else start
        elif not words[index - 1].startswith("--config"):
            # In `--executor ray`, an image's own program is told of a launcher.
            is_launched = is_launcher and _LAUNCHER.fullmatch(program_name(words[index]))
            start = index if is_launched or _is_program(words[index : index + 3]) else start
    return words[start:]


def _is_program(words: list[str]) -> bool:
    is_tool = len(words) > 1 and _TOOL.fullmatch(program_name(words[0])) and not _TOOL.fullmatch(words[1])
    return bool(_SCRIPT.fullmatch(words[0]) or is_tool or engine_in(words))


def family_of(image: str, command: str) -> str:
    """As `family` gives it for a pod with that image, whose shell runs that command."""
    line = ("sh", "-c", command) if command.strip() else ()
    return family(started_by([Container(image=image, command=line)]))


def family(started: Sequence[Started]) -> str:
    """Equal for jobs that run the same programs of the same images, whatever their tags and settings."""
    said = [
        (_repository(each.container.image), *(run.name for run in each.programs if run.name))
        for each in started
    ]
    return blake2s(repr(said).encode(errors="replace"), digest_size=6).hexdigest()


def _repository(image: str) -> str:
    key = image_key(image)
    return key.partition("@")[0] if "@" in key else key.rpartition(":")[0]
