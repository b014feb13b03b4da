"""The engine that a pod's command line and environment start, with its model and its settings."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

import msgspec
from msgspec.structs import replace

from firstdone.kube.objects import Container
from firstdone.models.names import is_hub_name, without_credentials
from firstdone.workload.commandline.flags import IMAGES, Syntax
from firstdone.workload.commandline.programs import Started, engine_in, image_name, started_by
from firstdone.workload.commandline.settings import Arguments, is_unknown, read_flags
from firstdone.workload.commandline.shell import Command
from firstdone.workload.workload import EngineFlags


class Inferred(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """What a pod's command line says of its work. None is what it does not say."""

    model: str | None = None
    # The model's argument as it was written, which may be a path that names no model.
    location: str | None = None
    # The engine fetches the model, unless it finds it in its cache.
    from_hub: bool = False
    engine: str | None = None
    # It shares each layer among all its GPUs, however many it has.
    shards: bool = False
    # The pods that the engine is told to run on.
    nodes: int | None = None
    flags: EngineFlags = EngineFlags()
    # A trainer's, as the keys and values of annotations.
    settings: tuple[tuple[str, str], ...] = ()


_MODEL = re.compile(r"[\w./][\w./:@+-]{0,252}", re.ASCII)
_CACHED_SNAPSHOT = re.compile(r".*/models--([\w.-]+?)--([\w.-]+)/snapshots/\w+/?")
# A mount point holds another model in every pod, so it would mix their speeds up.
_NAMELESS = re.compile(r"(.*/)?(\.*|models?|data|weights|mnt|repository|checkpoints?|workspace)(\.gguf)?/*")


def infer(containers: Sequence[Container], sidecars: Sequence[Container] = ()) -> Inferred:
    """What every engine that the pod starts agrees on. Never raises: what cannot be told is None.

    Native sidecars are read only if no other container starts an engine.
    """
    found = _engines_started(containers) or _engines_started(sidecars)
    if len(found) > 1:
        found = set(map(_without_settings, found))
    if len(found) == 1:
        return found.pop()
    engines = {each.engine for each in found}
    return Inferred(engine=engines.pop()) if len(engines) == 1 else Inferred()


def infer_from_image(started: Sequence[Started]) -> Inferred | None:
    """For a GPU's container with a program of its own, which is given the flags of its image's engine."""
    for container, programs in started:
        engines = (syntax for word, syntax in IMAGES.items() if re.search(word, image_name(container)))
        for syntax, program in product(engines, programs):
            command = program.command._replace(words=program.words)
            if not syntax.model or Arguments(command).has(syntax.model):
                # A script may settle the rest in its code.
                return next(_read(syntax, command, is_whole=not program.name), None)
    return None


def _without_settings(found: Inferred) -> Inferred:
    flags = EngineFlags(partial=True, tensor_gpus=found.flags.tensor_gpus)
    return replace(found, location=None, nodes=None, flags=flags)


def _mentions_an_engine(container: Container) -> bool:
    text = " ".join((container.image, *container.command, *container.args))
    # "llm" is in vllm and trtllm, and "llama" in ollama.
    return "llm" in text or "llama" in text or "sglang" in text or "text-generation" in text


def _engines_started(containers: Sequence[Container]) -> set[Inferred]:
    found, pulled = set[Inferred](), set[str]()
    for each in started_by(list(filter(_mentions_an_engine, containers))):
        for name, command, words, _ in each.programs:
            if engine := engine_in(words):
                found.update(_read(engine[0], command._replace(words=engine[1])))
            elif name.startswith(("ollama pull", "ollama run")):
                pulled.add(Arguments(command._replace(words=words[2:])).positional or "")
    # Ollama's server names no model, and its client does.
    if len(pulled) != 1 or not (model := model_name(without_credentials(pulled.pop()))):
        return found
    return {
        replace(each, model=model, location=model, from_hub=True) if each.engine == "ollama" else each
        for each in found
    }


def _read(syntax: Syntax, command: Command, *, is_whole: bool = True) -> Iterator[Inferred]:
    arguments = Arguments(command, syntax)
    arguments.complete &= is_whole
    if arguments.flags.keys() & {"-h", "--help", "--version"}:
        return
    location = arguments.value(syntax.model)
    # After a flag, a word may be a value that was not expected.
    if syntax.positional and (first := arguments.positional) and (first == command.words[0] or not location):
        location = first
    location = without_credentials(location)
    model, flags = model_name(location), read_flags(syntax, arguments)
    size = arguments.value(syntax.tensor_parallel)
    yield Inferred(
        engine=syntax.engine,
        model=model,
        location=location or None,
        from_hub=bool(model) and (arguments.has(syntax.fetched) if syntax.fetched else is_hub_name(location)),
        # A size that is worked out as the pod starts is nearly always the number of its GPUs.
        shards=is_unknown(size) or (bool(syntax.sharded) and not flags.tensor_gpus and not size),
        nodes=arguments.gpus(syntax.nodes),
        flags=flags,
    )


def model_name(text: str) -> str | None:
    if not _MODEL.fullmatch(text):
        return None
    if cache := _CACHED_SNAPSHOT.fullmatch(text):
        return f"{cache[1]}/{cache[2]}"
    return None if _NAMELESS.fullmatch(text) else text
