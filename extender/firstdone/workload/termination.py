"""How a finished pod ended: how long its work ran, and what it said of itself."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple

import msgspec

from firstdone.kube import keys
from firstdone.kube.objects import ContainerStatus, PodObject
from firstdone.kube.quantities import BadValueError, parse_count, parse_duration
from firstdone.workload.containers import workers

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
# In a termination message, without their case and punctuation.
_TOKEN_KEYS = ("tokens", "generatedtokens", "completiontokens", "outputtokens")
_PROMPT_KEYS = ("prompttokens", "inputtokens")
_LOAD_KEYS = ("loads", "loadseconds", "loadtime", "loadtimes", "loadtimeseconds", "load")


class Result(StrEnum):
    """What came of a finished pod."""

    LEARNED = "learned"
    OUTLIER = "outlier"
    FAILED = "failed"
    # Evicted, preempted or deleted, even if it then exited with 0.
    INTERRUPTED = "interrupted"
    RESTARTED = "restarted"
    TOO_SHORT = "too-short"
    # Its tokens, its times or its node are unknown, or another pod's server did the work.
    UNMEASURABLE = "unmeasurable"


class Report(NamedTuple):
    """What a job said of its own work in its termination message."""

    tokens: float | None = None
    prompt_tokens: float | None = None
    load_s: float | None = None


class Ending(NamedTuple):
    """How long a job ran that succeeded at its first try, and what it said."""

    # From the container's start, so with no wait and no image pull.
    seconds: float
    report: Report


def ended_at(pod: PodObject) -> int:
    """The same whenever it is read, and never before the pod's creation: a node's clock may be behind."""
    ends = [
        each.state.terminated.finished_at for each in pod.status.container_statuses if each.state.terminated
    ]
    return int(
        max((moment.timestamp() for moment in (*ends, pod.metadata.creation_timestamp) if moment), default=0)
    )


def read_ending(pod: PodObject) -> Ending | Result:
    """The ending of a pod that ran once and to its end, or else what went wrong."""
    disrupted = any(
        each.type == "DisruptionTarget" and each.status == "True" for each in pod.status.conditions
    )
    if disrupted or pod.metadata.deletion_timestamp or pod.status.reason == "Evicted":
        return Result.INTERRUPTED
    if pod.status.phase != "Succeeded":
        return Result.FAILED
    worker = _worker(pod)
    run = worker.state.terminated if worker else None
    if not (worker and run and run.started_at and run.finished_at):
        return Result.UNMEASURABLE
    if worker.restart_count:
        return Result.RESTARTED
    if run.exit_code:
        return Result.FAILED
    return Ending((run.finished_at - run.started_at).total_seconds(), read_report(run.message))


def read_report(message: str) -> Report:
    """A termination message is free text, so whatever is not understood counts as unsaid."""
    try:
        said = msgspec.json.decode(message, type=dict[str, object])
    except (msgspec.DecodeError, RecursionError):
        return Report()
    said = {re.sub("[-_ ]", "", key.removeprefix(keys.PREFIX).lower()): value for key, value in said.items()}
    return Report(
        tokens=_first(said, _TOKEN_KEYS, parse_count),
        prompt_tokens=_first(said, _PROMPT_KEYS, parse_count),
        load_s=_first(
            said, _LOAD_KEYS, lambda text: parse_duration(text if text[-1:].isalpha() else f"{text}s")
        ),
    )


def _first(said: Mapping[str, object], names: tuple[str, ...], parse: Callable[[str], float]) -> float | None:
    for name in names:
        if name in said:
            with suppress(BadValueError):
                return parse(str(said[name]))
    return None


def _worker(pod: PodObject) -> ContainerStatus | None:
    """Not a sidecar: the container with the GPUs, else with a report, else kubectl's default."""
    first = next((each.name for each in pod.spec.containers), "")
    default = (pod.metadata.annotations or {}).get(_DEFAULT_CONTAINER) or first

    def claim(status: ContainerStatus) -> tuple[bool, bool]:
        run = status.state.terminated
        return bool(run and read_report(run.message) != Report()), status.name == default

    return max(workers(pod), key=claim, default=None)
