"""What one pod template should gain, and what its user must be told.

An annotation refuses nodes where inference would only rank them. So what the user wrote is never replaced, an
engine's caps are not copied, and a size that is not certain is written with the mark that says so.
"""

from dataclasses import dataclass, field
from decimal import Decimal

import msgspec
from msgspec.structs import replace

from firstdone.kube import keys
from firstdone.kube.objects import PodObject, PodSpec
from firstdone.kube.quantities import BadValueError
from firstdone.manifests.annotating.lookup import Lookup, NotReadError, Reading, Wanted
from firstdone.models.model_names import size_from_name
from firstdone.models.names import is_path, model_key
from firstdone.workload.annotations import pod_values
from firstdone.workload.commandline.inference import Inferred, infer
from firstdone.workload.commandline.programs import started_by
from firstdone.workload.commandline.settings import Arguments, is_unknown
from firstdone.workload.commandline.weights import sidecars
from firstdone.workload.pod import Pod, as_pending, read_pod
from firstdone.workload.workload import Workload

GUESSED = "model-size-guessed"
# A user's size this close to the files' is the same size, rounded or in other units.
CLOSE = 0.1
# What the command line says for certain. Its concurrency and context are caps, and annotations are not.
_FROM_THE_ENGINE = ("model", "engine", "multi-gpu")
_KUBERNETES_SCHEDULER = "default-scheduler"


@dataclass
class Proposal:
    """Empty for a pod that is left alone."""

    scheduler: str | None = None
    # Without their prefix.
    annotations: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # Each key that only the user can supply, and what it is for.
    missing: dict[str, str] = field(default_factory=dict)


def propose(source: PodObject, written: str, lookup: Lookup, scheduler: str) -> Proposal:
    """`written` is its template, with no parameter filled in. Raises BadValueError for a bad annotation."""
    values, warnings = pod_values(source.metadata.annotations or {})
    spec = source.spec
    pod = read_pod(as_pending(source), now=0, scheduler=spec.scheduler_name)
    if pod.scheduling.error:
        raise BadValueError(pod.scheduling.error)
    if not (pod.gpus or spec.resource_claims or pod.work or warnings or spec.scheduler_name == scheduler):
        return Proposal(notes=["left alone: it asks for no GPU, and starts no engine"])
    work, proposal = pod.described or Workload(), Proposal(notes=[*pod.scheduling.warnings])
    if spec.scheduler_name in (scheduler, _KUBERNETES_SCHEDULER, ""):
        proposal.scheduler = scheduler
    else:
        proposal.notes.append(
            f"it keeps its scheduler, {spec.scheduler_name}, whose queues and gangs would be lost; "
            f"for firstdone to place it, set schedulerName: {scheduler}"
        )
    for key in _FROM_THE_ENGINE:
        # That a trainer's GPUs each hold a whole copy is only the usual case.
        if key in work.inferred and (key, work.multi_gpu) != ("multi-gpu", "ddp"):
            proposal.annotations[key] = getattr(work, key.replace("-", "_"))
    found = infer(spec.containers, sidecars(spec))
    if found.model and work.model and "/" in work.model and model_key(found.model) != model_key(work.model):
        proposal.notes.append(f"{keys.PREFIX}model is {work.model}, but it starts {found.model}")
    if "{{" in written and (location := found.location or work.model) and location not in written:
        proposal.annotations.pop("model", None)
        proposal.notes.append("its model is a parameter, which may change, so nothing is written of it")
    # The caller of a server loads nothing.
    elif not work.reuse_server and (candidates := _candidates(spec, found, work)):
        _size(candidates, work, values, lookup, proposal)
    # The guess matters as soon as the user adds the tokens that are asked for.
    proposal.notes += () if pod.lasting else replace(work, tokens=work.tokens or 1).assumptions
    proposal.missing = _missing(pod, work, values | proposal.annotations)
    return proposal


def _candidates(spec: PodSpec, found: Inferred, work: Workload) -> list[Wanted]:
    """The command line says what is loaded. The annotation may be only a label, but may name a bare mount."""
    locations = [found.location] if found.model or is_path(found.location or "") else []
    locations += [] if found.model else [work.model]
    started = started_by((*spec.containers, *sidecars(spec)))
    told = [Arguments(program.command) for each in started for program in each.programs]
    revision, file = (
        next((value for each in told if (value := each.value(names)) and not is_unknown(value)), None)
        for names in (("--revision", "REVISION"), ("-hff --hf-file", "LLAMA_ARG_HF_FILE"))
    )
    return [Wanted(each, work.engine, found.from_hub, revision, file) for each in locations if each]


def _size(
    candidates: list[Wanted], work: Workload, values: dict[str, str], lookup: Lookup, proposal: Proposal
) -> None:
    failures = []
    for wanted in candidates:
        try:
            reading = lookup.read(wanted)
        except NotReadError as error:
            failures.append(f"{wanted.location} {error}")
        else:
            proposal.notes.append(
                f"{wanted.location} is {_rounded(reading.size)}, read from {reading.source}"
            )
            _from_files(reading, work, values, proposal)
            return
    proposal.notes += failures
    named = work.model and size_from_name(work.model, work.engine, work.flags.stored_bits)
    if "model-size" not in values and named:
        size = _spelled(float(f"{named.bytes:.3g}"))
        proposal.annotations |= {"model-size": size, GUESSED: "true"}
        proposal.notes.append(
            f"its size of {size}B is a guess from its name: it ranks nodes, and refuses none"
        )


def _from_files(reading: Reading, work: Workload, values: dict[str, str], proposal: Proposal) -> None:
    size, found = float(reading.size), {}
    if work.model_size and "model-size" in values and not work.model_size_guessed:
        if abs((size := work.model_size) / reading.size - 1) > CLOSE:
            proposal.notes.append(
                f"its {keys.PREFIX}model-size of {_rounded(size)} is kept, although it differs"
            )
    elif not work.active_size or work.active_size <= size:
        proposal.annotations["model-size"] = _spelled(size)
        if reading.is_32_bit or GUESSED in values:
            proposal.annotations[GUESSED] = str(reading.is_32_bit).lower()
        if reading.is_32_bit:
            proposal.notes.append(
                "most engines load 32-bit weights in half that, so the size refuses no node"
            )
    if shape := reading.shape:
        if shape.active_bytes:
            found["active-size"] = _spelled(
                min(float(f"{size * shape.active_bytes / reading.size:.3g}"), size)
            )
        found["model-shape"] = msgspec.json.encode(replace(shape, active_bytes=None)).decode()
    proposal.annotations |= {key: value for key, value in found.items() if key not in values}


def _missing(pod: Pod, work: Workload, values: dict[str, str]) -> dict[str, str]:
    missing, does = {}, "trains on" if work.trains else "generates"
    if not values.keys() & {"model-size", "gpu-memory-needed", "reuse-server"}:
        missing["model-size"] = "the bytes of its weights, so that it goes where they fit"
        if not work.model:
            missing["model"] = "its name on the hub or its path, from which a second run reads the size"
    if not pod.lasting and not values.keys() & {"tokens", "duration", "series"}:
        missing["tokens"] = f"how many it {does} in all, or else duration: how long it runs"
    if work.engine and not work.trains:
        missing["context-tokens"] = "the longest context that a request really has, if that is long"
        missing["concurrency"] = "how many requests it really runs at once, if more than one"
    return {key: purpose for key, purpose in missing.items() if key not in values}


def _spelled(size: float) -> str:
    """Exactly, in the unit that a person would choose."""
    unit, power = ("G", 9) if size >= 1e9 else ("M", 6) if size >= 1e6 else ("k", 3)
    return f"{Decimal(round(size)).scaleb(-power).normalize():f}{unit}"


def _rounded(size: float) -> str:
    return _spelled(float(f"{size:.3g}")) + "B"
