"""The history of pods that have had a GPU, as it is stored. The cluster itself forgets them.

It is gzipped JSON, one object a line: a header with the version, then the pods in the order of their ends.
Lines are decoded one by one, so that a thread that does so never keeps a request waiting.
"""

import gzip
import zlib
from collections.abc import Iterable
from contextlib import suppress
from enum import StrEnum
from typing import Annotated, NamedTuple

import msgspec
from msgspec.structs import replace

from firstdone.formats.record import CAUSES
from firstdone.formats.settings import MODES
from firstdone.formats.versions import UnreadableError, decode_versioned
from firstdone.formats.work import StoredConstraints, StoredWork

# Version 2 added a pod's `may_preempt`, `gang` and `forecast`, and its work's `family`.
HISTORY_VERSION = 2
CONFIG_MAP = "firstdone-history"
DATA_KEY = "history.jsonl.gz"

MOST_PODS = 5000
# Half of what a ConfigMap may hold.
MOST_BYTES = 512 * 2**10
MOST_UNPACKED = 8 * 2**20
# So that a few pods with vast selectors cannot push all others out.
LONGEST_LINE = 8 * 2**10

# Unix time, up to the year 9999.
Moment = Annotated[int, msgspec.Meta(ge=0, le=253_402_300_799)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e100)]


class Fate(StrEnum):
    """How a pod's time on its GPUs ended."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    # Evicted, preempted or deleted.
    INTERRUPTED = "interrupted"
    # It has not ended. Such a pod is never stored.
    RUNNING = "running"


class StoredGang(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """The gang of which a pod was a member."""

    # A hash of its key.
    mark: str
    name: str
    # How many had to start together. None if they were only ranked.
    size: Annotated[int, msgspec.Meta(ge=1)] | None


class FirstForecast(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """When a pod was first expected to be bound and to end, each with its range."""

    made: Moment
    start: Moment
    start_low: Moment
    start_high: Moment
    end: Moment | None = None
    end_low: Moment | None = None
    end_high: Moment | None = None


class FinishedPod(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """A pod that has had GPUs: what became of it, and enough of what it asked for to replay it."""

    # Its `pod_mark`.
    mark: str
    namespace: str
    name: str
    node: str
    gpus: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 1
    gpu_resource: str = "nvidia.com/gpu"
    priority: Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)] = 0
    may_preempt: bool = True
    gang: StoredGang | None = None
    # In this order. It has its GPUs from its binding, and has pulled its image by its start.
    created: Moment
    bound: Moment
    started: Moment
    ended: Moment
    outcome: Fate = Fate.SUCCEEDED
    # It was sent to firstdone's scheduler.
    ours: bool = True
    # It is meant to run until it is stopped.
    lasting: bool = False

    # From its `Record`, so a pod that the extender left alone has none of the four.
    mode: str | None = None
    # Without the pull. None if it was a guess, or only ranked the nodes.
    estimated_s: Seconds | None = None
    held_s: Seconds = 0
    unplanned: str | None = None

    forecast: FirstForecast | None = None
    # Under the name of its series, and with any `max-wait` that a deadline gave it.
    work: StoredWork | None = None
    constraints: StoredConstraints = StoredConstraints()
    claims: tuple[str, ...] = ()
    # What would keep it out of the plan even if its length were known.
    obstacle: str | None = None


class _HistoryHeader(msgspec.Struct, frozen=True):
    """The first line."""

    version: int
    began: Moment
    dropped_until: Moment


class PodHistory(NamedTuple):
    """The latest pods, and how far back they are all there."""

    # When an extender first kept it. Of earlier pods it has those that the cluster still had then.
    began: int | None = None
    # Pods that ended at or before this time have been dropped to make room.
    dropped_until: int = 0
    pods: tuple[FinishedPod, ...] = ()


_POD = msgspec.json.Decoder(FinishedPod)


def packed(history: PodHistory, added: Iterable[FinishedPod] = ()) -> tuple[PodHistory, bytes]:
    """With the `added` pods, less the oldest that no longer fit; and its stored form."""
    by_mark = {pod.mark: pod for pod in history.pods}
    for pod in filter(None, map(_storable, added)):
        # Only the replica that made a forecast knows it, and only until the pod is first noted.
        known = by_mark.get(pod.mark, pod)
        by_mark[pod.mark] = replace(pod, forecast=pod.forecast or known.forecast)
    pods = sorted(by_mark.values(), key=lambda pod: (pod.ended, pod.mark))
    lines = [msgspec.json.encode(pod) for pod in pods]
    first = max(len(pods) - MOST_PODS, sum(pod.ended <= history.dropped_until for pod in pods))
    while True:
        dropped_until = max(history.dropped_until, pods[first - 1].ended if first else 0)
        header = _HistoryHeader(HISTORY_VERSION, history.began or 0, dropped_until)
        text = b"\n".join([msgspec.json.encode(header), *lines[first:], b""])
        data = gzip.compress(text, compresslevel=6, mtime=0)
        excess = max(len(data) / MOST_BYTES, len(text) / MOST_UNPACKED)
        if excess <= 1:
            return PodHistory(history.began, dropped_until, tuple(pods[first:])), data
        first = len(pods) - int((len(pods) - first) / excess * 0.98)


def unpacked(data: bytes) -> PodHistory:
    try:
        unzipper = zlib.decompressobj(wbits=31)
        header, *lines = unzipper.decompress(data, MOST_UNPACKED + 1).split(b"\n")
        # First, since a newer version may be larger too.
        found = decode_versioned(header.decode(), _HistoryHeader, version=HISTORY_VERSION)
        if not unzipper.eof:
            raise UnreadableError(f"it is cut short, or unpacks to over {MOST_UNPACKED // 2**20} MiB")
        pods = tuple(_checked(_POD.decode(line)) for line in lines if line)
    except (zlib.error, UnicodeError, msgspec.DecodeError, RecursionError) as error:
        raise UnreadableError(f"it is corrupt: {error}") from error
    if any(not pod.created <= pod.bound <= pod.started <= pod.ended for pod in pods):
        raise UnreadableError("it is corrupt: a pod's times are out of order")
    return PodHistory(found.began or None, found.dropped_until, pods)


def _checked(pod: FinishedPod) -> FinishedPod:
    """Version 1 took these words unread from an annotation."""
    if pod.mode is None or (pod.mode in MODES and pod.unplanned in (None, *CAUSES)):
        return pod
    return replace(pod, mode=None, estimated_s=None, held_s=0, unplanned=None)


def _storable(pod: FinishedPod) -> FinishedPod | None:
    """One line that could not be read back would make the whole history unreadable."""
    for each in (pod, replace(pod, work=None, constraints=StoredConstraints(), claims=(), forecast=None)):
        with suppress(msgspec.DecodeError, UnicodeError):
            if len(line := msgspec.json.encode(each)) <= LONGEST_LINE:
                return _POD.decode(line)
    return None
