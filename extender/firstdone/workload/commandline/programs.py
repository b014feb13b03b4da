"""Which program a command runs, behind Python and the launchers, and the family of jobs that run it."""

import re
from collections.abc import Iterator, Sequence
from hashlib import blake2s
from itertools import takewhile
from typing import NamedTuple

from firstdone.kube.objects import Container
from firstdone.models.names import image_key
from firstdone.workload.commandline.inference import command_line
from firstdone.workload.commandline.shell import MOST_CHARACTERS, Command, Reader, Unreadable, program_name

# These run a script or a module that is named among their own arguments.
_LAUNCHER = re.compile(
    r"python[\d.]*|(ba|da|a|z)?sh|torchrun|torch\.distributed\.(run|launch)|accelerate(\.commands\.launch|-launch)?"
    r"|deepspeed|mpirun|mpiexec|horovodrun|srun|composer|conda|micromamba|poetry"
)
_SCRIPT = re.compile(r"[^-=][^=\s]*\.(py|sh|ipynb)")
_MODULE = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*")
_SUBCOMMAND = re.compile(r"[a-z]+(-[a-z]+)*")
_MOST_SUBCOMMANDS = 2
_CHORES = re.compile(
    r"cd|ls|cp|mv|rm|ln|mkdir|touch|cat|tee|echo|printf|date|sleep|set|source|\.|test|\[+|wait|exit|fi|done|tar"
    r"|unzip|curl|wget|git|pip3?|apt(-get)?|nvidia-smi|rsync|aws|gsutil|gcloud|hf|huggingface-cli"
)
# What differs between the trials of a sweep, in text that cannot be taken apart.
_VALUES = re.compile(r"(?<!\S)--[\w.-]+(=\S*| +[^-\s]\S*)?|=[^\s(,)]+|\d[\d.e-]*")


class Program(NamedTuple):
    """One command that does some of a container's work."""

    # The script, module or program, and its subcommands.
    name: str
    # With its launcher.
    command: Command
    # Its program is written out in the command, as after `python -c`, and `name` is that text.
    is_inline: bool = False


class Started(NamedTuple):
    """What one container runs."""

    container: Container
    programs: list[Program]


def started_by(containers: Sequence[Container]) -> list[Started]:
    reader = Reader()
    return [Started(each, list(_programs(each, reader))) for each in containers]


def _programs(container: Container, reader: Reader) -> Iterator[Program]:
    line = command_line(container)
    try:
        commands = [
            Command(words, dict(variables)) for words, variables in reader.commands(line, container.env)
        ]
    except Unreadable:
        commands = [Command(["sh", "-c", " ".join(line)[:MOST_CHARACTERS]], {})]
    for command in commands:
        program, *arguments = _behind_launchers(command.words)
        name = program_name(program)
        if _LAUNCHER.fullmatch(name):
            yield Program(" ".join(_VALUES.sub("", " ".join(arguments)).split()), command, is_inline=True)
        elif program.startswith("-"):
            # These are for the image's own program.
            yield Program("", command)
        elif not _CHORES.fullmatch(name):
            subcommands = takewhile(_SUBCOMMAND.fullmatch, arguments[:_MOST_SUBCOMMANDS])
            name = program.removeprefix("./") if _SCRIPT.fullmatch(program) else name
            yield Program(" ".join([name, *subcommands]), command)


def _behind_launchers(words: list[str]) -> list[str]:
    start = 0
    for index in range(1, len(words)):
        if not _LAUNCHER.fullmatch(program_name(words[start])):
            break
        if _is_launched(words, index):
            start = index
    return words[start:]


def _is_launched(words: list[str], index: int) -> bool:
    word = words[index]
    if words[index - 1] in ("-m", "--module"):
        return bool(_MODULE.fullmatch(word))
    is_config = words[index - 1].startswith("--config")
    return not is_config and bool(_SCRIPT.fullmatch(word) or _LAUNCHER.fullmatch(program_name(word)))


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
