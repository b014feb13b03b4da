"""Which program a command runs, behind Python and the launchers, and the family of jobs that run it."""

import re
from collections.abc import Iterator, Sequence
from hashlib import blake2s
from itertools import takewhile

from firstdone.kube.objects import Container
from firstdone.models.names import image_key
from firstdone.workload.commandline.inference import command_line
from firstdone.workload.commandline.shell import MOST_CHARACTERS, Reader, Unreadable, program_name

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


def program_of(words: list[str]) -> list[str]:
    """The script, module or program that does the work, then its arguments."""
    start = 0
    while _LAUNCHER.fullmatch(program_name(words[start])):
        found = (index for index in range(start + 1, len(words)) if _is_launched(words, index))
        if (launched := next(found, None)) is None:
            break
        start = launched
    return words[start:]


def _is_launched(words: list[str], index: int) -> bool:
    word = words[index]
    if words[index - 1] in ("-m", "--module"):
        return bool(_MODULE.fullmatch(word))
    is_config = words[index - 1].startswith("--config")
    return not is_config and bool(_SCRIPT.fullmatch(word) or _LAUNCHER.fullmatch(program_name(word)))


def family_of(image: str, command: str) -> str:
    """As `family` gives it for a pod with that image, whose shell runs that command."""
    return family([Container(image=image, command=("sh", "-c", command) if command.strip() else ())])


def family(containers: Sequence[Container]) -> str:
    """Equal for jobs that run the same programs of the same images, whatever their tags and settings."""
    reader = Reader()
    said = [(_repository(each.image), *_programs(each, reader)) for each in containers]
    return blake2s(repr(said).encode(errors="replace"), digest_size=6).hexdigest()


def _repository(image: str) -> str:
    key = image_key(image)
    return key.partition("@")[0] if "@" in key else key.rpartition(":")[0]


def _programs(container: Container, reader: Reader) -> Iterator[str]:
    line = command_line(container)
    try:
        commands = [program_of(each.words) for each in reader.commands(line, container.env)]
    except Unreadable:
        commands = [["sh", "-c", " ".join(line)[:MOST_CHARACTERS]]]
    for program, *arguments in commands:
        name = program_name(program)
        if _LAUNCHER.fullmatch(name):
            # Its program is written out in the command, as after `python -c`.
            yield " ".join(_VALUES.sub("", " ".join(arguments)).split())
        elif not _CHORES.fullmatch(name) and not program.startswith("-"):
            subcommands = takewhile(_SUBCOMMAND.fullmatch, arguments[:_MOST_SUBCOMMANDS])
            yield " ".join([program.removeprefix("./") if _SCRIPT.fullmatch(program) else name, *subcommands])
