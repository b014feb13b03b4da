"""The table of learned speeds, as it is stored.

It keeps what jobs took, and not corrections to estimates, so it stays true when a node's figures change.
"""

from hashlib import blake2s
from typing import Annotated

import msgspec
from msgspec.structs import replace

from firstdone.formats.versions import decode_versioned
from firstdone.formats.work import Durations, Method, ModelSource, Precision, Split, Task
from firstdone.kube.quantities import LARGEST

# Each version has only added fields: 2 `series` and `recent`, and 3 `samples` and `teams`.
SPEEDS_VERSION = 3
CONFIG_MAP = "firstdone-speeds"
DATA_KEY = "speeds.json"
# Enough to fit a line through noise, and few enough that a slow drift is followed.
MOST_RUNS = 10
# Enough for a few on each type of GPU.
MOST_PAST_RUNS = 12
Amount = Annotated[float, msgspec.Meta(ge=0, le=LARGEST)]
Length = Annotated[float, msgspec.Meta(gt=0, le=LARGEST)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class WorkKind(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What tells work apart. Jobs of one kind differ only in their numbers of tokens."""

    namespace: str
    model: str | None = None
    model_size: Amount | None = None
    active_size: Amount | None = None
    model_source: ModelSource = "node"
    engine: str | None = None
    concurrency: int = 1
    gpus: int = 1
    gpu_resource: str
    multi_gpu: Split = "layer"
    # Only where it is not what `multi_gpu` implies.
    task: Task | None = None
    method: Method | None = None
    precision: Precision | None = None
    recompute: bool = False
    step_tokens: int | None = None
    context_tokens: int | None = None
    model_pods: int = 1
    gang_pods: int = 1
    # The engine's flags that change its speed, such as `gpu-layers=20`.
    flags: str | None = None


class Run(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One finished job."""

    seconds: Annotated[float, msgspec.Meta(ge=1, le=LARGEST)]
    tokens: Amount
    prompt_tokens: Amount = 0
    # The expected load, as a multiple of a cold one: less with the model in RAM, more on a busy disk.
    coldness: Amount = 1
    # As the job reported it.
    load_s: Amount | None = None


Runs = Annotated[tuple[Run, ...], msgspec.Meta(max_length=MOST_RUNS)]


class Summary(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """The fit when the last job ended, for people. Estimates fit the runs again."""

    startup_s: Amount
    load_s: Amount
    tokens_per_s: float | None = None
    prompt_tokens_per_s: float | None = None
    spread: Amount


class Entry(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What one kind of work has taken on one node."""

    work: WorkKind
    node: str
    # Empty if the node does not name its GPU, or the work uses none.
    gpu: str = ""
    # All that have taught it, of which `runs` are the latest, oldest first.
    jobs: Count = 0
    updated: Count = 0
    summary: Summary | None = None
    runs: Runs = ()
    # The latest jobs, while they disagree with `runs`: outliers, or the start of a lasting change.
    suspects: Runs = ()
    # False if it was begun under an older version, when `work` may have stood for several of today's kinds.
    exact: bool = False

    @property
    def key(self) -> tuple[WorkKind, str]:
        return self.work, self.node

    @property
    def namespace(self) -> str:
        return self.work.namespace


class SeriesKey(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What tells jobs that repeat apart. A new `duration` starts afresh, so as not to be corrected twice."""

    namespace: str
    name: str
    gpus: int = 1
    gpu_resource: str
    duration: Durations = ()


class PastRun(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One finished job of a series."""

    seconds: Annotated[float, msgspec.Meta(ge=1, le=LARGEST)]
    node: str
    # Empty if the node does not name its GPU, or the work uses none.
    gpu: str = ""


class Series(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """What a job that repeats has taken."""

    key: SeriesKey
    # All that have run, of which `runs` are the latest, oldest first.
    jobs: Count
    updated: Count
    runs: Annotated[tuple[PastRun, ...], msgspec.Meta(min_length=1, max_length=MOST_PAST_RUNS)]

    @property
    def namespace(self) -> str:
        return self.key.namespace


class Sample(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """The lengths of the latest jobs of a family, of a namespace, or of the cluster."""

    # Empty or 0 for any.
    namespace: str = ""
    family: str = ""
    gpus: Count = 0
    # On the reference card, oldest first.
    seconds: Annotated[tuple[Length, ...], msgspec.Meta(min_length=1, max_length=100)]

    @property
    def key(self) -> tuple[str, str, int]:
        return self.namespace, self.family, self.gpus


class Team(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What a namespace has used, and how far its word has held."""

    namespace: str
    # With older use counting for less, as of `updated`.
    gpu_seconds: Amount
    updated: Count
    # The real and the declared seconds of its latest jobs that declared any.
    declared: Annotated[tuple[tuple[Length, Length], ...], msgspec.Meta(max_length=100)] = ()

    @property
    def key(self) -> str:
        return self.namespace


class Table(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """All that has been learned, and which pods have taught it."""

    version: int = SPEEDS_VERSION
    entries: tuple[Entry, ...] = ()
    series: tuple[Series, ...] = ()
    # Both with the stalest first.
    samples: tuple[Sample, ...] = ()
    teams: tuple[Team, ...] = ()
    # When each of the latest pods and gangs ended, by `pod_mark`. Forgetting an entry leaves its pods here.
    counted: dict[str, Count] = {}
    # Pods that ended at or before this time have been counted, or never will be.
    counted_until: Count = 0
    # The run times of the latest jobs of any kind, oldest first.
    recent: tuple[Amount, ...] = ()

    def has_counted(self, mark: str, ended: int) -> bool:
        return ended <= self.counted_until or mark in self.counted


def pod_mark(uid: str) -> str:
    """A third of the length of a uid."""
    return blake2s(uid.encode(), digest_size=6).hexdigest()


def read_table(text: str) -> Table:
    table = decode_versioned(text, Table, version=SPEEDS_VERSION)
    if table.version == SPEEDS_VERSION:
        return table
    entries = tuple(replace(each, exact=False) for each in table.entries)
    return replace(table, version=SPEEDS_VERSION, entries=entries)


def table_text(table: Table) -> str:
    return msgspec.json.encode(table).decode()
