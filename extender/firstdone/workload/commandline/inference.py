"""The engine that a pod's command line and environment start, with its model and its settings."""

import re
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from firstdone.kube.objects import Container
from firstdone.models.names import is_hub_name, without_credentials
from firstdone.workload.commandline.flags import ENTRYPOINTS, PROGRAMS, Syntax
from firstdone.workload.commandline.settings import Arguments, read_flags
from firstdone.workload.commandline.shell import Command, Reader, Unreadable, program_name
from firstdone.workload.workload import EngineFlags


class Inferred(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """What a pod's command line says of its work. None is what it does not say."""

    model: str | None = None
    # The model's argument as it was written, which may be a path that names no model.
    location: str | None = None
    # The engine fetches the model, unless it finds it in its cache.
    from_hub: bool = False
    engine: str | None = None
    tensor_parallel: int | None = None
    # It shares each layer among all its GPUs, however many it has.
    shards: bool = False
    # The pods that the engine is told to run on.
    nodes: int | None = None
    flags: EngineFlags = EngineFlags()
    # A trainer's, as the keys and values of annotations.
    settings: tuple[tuple[str, str], ...] = ()


_MOST_PROGRAM_WORDS = 3
_PYTHON = re.compile(r"python[\d.]*")

_MODEL = re.compile(r"[\w./][\w./:@+-]{0,252}", re.ASCII)
_CACHED_SNAPSHOT = re.compile(r".*/models--([\w.-]+?)--([\w.-]+)/snapshots/\w+/?")
# A mount point holds another model in every pod, so it would mix their speeds up.
_NAMELESS = re.compile(r"(.*/)?(\.*|models?|data|weights|mnt|repository|checkpoints?|workspace)(\.gguf)?/*")


def infer(containers: Sequence[Container], sidecars: Sequence[Container] = ()) -> Inferred:
    """What every engine that the pod starts agrees on. Never raises: what cannot be told is None.

    Native sidecars are read only if no other container starts an engine.
    """
    reader, pulled = Reader(), set[str]()
    try:
        found = set(_engines_started(containers, reader, pulled))
        found = found or set(_engines_started(sidecars, reader, pulled))
    except Unreadable:
        return Inferred()
    agreed = _agreed(found)
    if (
        agreed.engine != "ollama"
        or len(pulled) != 1
        or not (model := model_name(without_credentials(pulled.pop())))
    ):
        return agreed
    return replace(agreed, model=model, location=model, from_hub=True)


def _agreed(found: set[Inferred]) -> Inferred:
    if len(found) > 1:
        found = {replace(each, location=None, nodes=None, flags=EngineFlags(partial=True)) for each in found}
    if len(found) == 1:
        return found.pop()
    engines = {each.engine for each in found}
    return Inferred(engine=engines.pop()) if len(engines) == 1 else Inferred()


def _mentions_an_engine(container: Container) -> bool:
    text = " ".join((container.image, *container.command, *container.args))
    # "llm" is in vllm and trtllm, and "llama" in ollama.
    return "llm" in text or "llama" in text or "sglang" in text or "text-generation" in text


def _engines_started(containers: Sequence[Container], reader: Reader, pulled: set[str]) -> Iterator[Inferred]:
    """Adds to `pulled` the models that Ollama's client asks for, since its server names none."""
    for container in filter(_mentions_an_engine, containers):
        for command in reader.commands(command_line(container), container.env):
            words = _without_python(command.words)
            names = [
                " ".join([program_name(words[0]), *words[1:n]]) for n in range(_MOST_PROGRAM_WORDS, 0, -1)
            ]
            if program := next((name for name in names if name in PROGRAMS), None):
                rest = command._replace(words=words[len(program.split()) :])
                yield from _read(PROGRAMS[program], rest)
            elif names[1] in ("ollama pull", "ollama run"):
                pulled.add(Arguments(command._replace(words=words[2:])).positional or "")


def _image(container: Container) -> str:
    """The last part of its repository, and its tag."""
    repository, _, tag = program_name(container.image).partition("@")[0].partition(":")
    return f"{repository}:{tag}"


def command_line(container: Container) -> tuple[str, ...]:
    if container.command:
        return container.command + container.args
    if (image := _image(container)).startswith("ollama:"):
        return ("ollama", *(container.args or ["serve"]))
    entrypoint = next((run for pattern, run in ENTRYPOINTS.items() if pattern.fullmatch(image)), ())
    # Arguments that repeat the entrypoint, or start a shell, were written for an image that has none.
    if container.args and re.fullmatch(r"vllm|serve|python[\d.]*|(ba)?sh", program_name(container.args[0])):
        return container.args
    return entrypoint + container.args


def _without_python(words: list[str]) -> list[str]:
    """`python -u -m module ...` as `module ...`."""
    if _PYTHON.fullmatch(program_name(words[0])):
        for index, word in enumerate(words[1:-1], start=1):
            if word == "-m":
                return words[index + 1 :]
            if not word.startswith("-"):
                break
    return words


def _read(syntax: Syntax, command: Command) -> Iterator[Inferred]:
    arguments = Arguments(command)
    if arguments.flags.keys() & {"-h", "--help", "--version"}:
        return
    location = arguments.value(syntax.model)
    # After a flag, a word may be a value that was not expected.
    if syntax.positional and (first := arguments.positional) and (first == command.words[0] or not location):
        location = first
    location = without_credentials(location)
    model, flags = model_name(location), read_flags(syntax, arguments)
    yield Inferred(
        engine=syntax.engine,
        model=model,
        location=location or None,
        from_hub=bool(model) and (arguments.has(syntax.fetched) if syntax.fetched else is_hub_name(location)),
        tensor_parallel=flags.tensor_gpus,
        shards=bool(syntax.sharded) and not flags.tensor_gpus and not arguments.has(syntax.tensor_parallel),
        nodes=arguments.gpus(syntax.nodes),
        flags=flags,
    )


def model_name(text: str) -> str | None:
    if not _MODEL.fullmatch(text):
        return None
    if cache := _CACHED_SNAPSHOT.fullmatch(text):
        return f"{cache[1]}/{cache[2]}"
    return None if _NAMELESS.fullmatch(text) else text
