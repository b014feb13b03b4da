"""What each namespace's finished jobs say of its next ones, and how much GPU time it has used.

A job that gives no length is guessed down a ladder: its series (see `series`), its family, then its
namespace's jobs of that width, or else of any. Lengths are seconds on the reference card of `Estimator.pace`.
"""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, Self, TypeVar

import numpy as np

from firstdone.estimate.arrays import Floats

T = TypeVar("T")
K = TypeVar("K")

# So that a sweep is planned by its fourth trial.
FEWEST_JOBS = 3
# The latest jobs that are kept of a family, and of any wider group.
FAMILY_JOBS, GROUP_JOBS = 10, 40
MOST_GROUPS, MOST_NAMESPACES = 600, 300
# The sigma of log lengths past which a family says no more than its namespace does.
MOST_FAMILY_SIGMA = 0.7
# The scatter that a few jobs may hide, as a sigma. It fades with their number.
HIDDEN_SIGMA = 0.3
# Declared lengths that come true to within this factor are left as they are.
HONEST = 1.25
# GPU time counts half after three days, so that last month's deadline is not held against a team.
HALF_LIFE_S = 3 * 86400.0
# Orders the jobs of a cluster on which none has finished. Only its being the same for all matters.
NOMINAL_S = 3600.0


class Rung(StrEnum):
    """What a job's length rests on."""

    # Its annotations, corrected by how its namespace's have come true.
    DECLARED = "declared"
    # Runs of the same work, which need no correcting.
    LEARNED = "learned"
    FAMILY = "family"
    NAMESPACE = "namespace"
    # Other teams' jobs say when its GPUs may come back, but neither give it a place nor have it wait.
    CLUSTER = "cluster"
    NONE = "none"


class JobKind(NamedTuple):
    """Jobs of one kind share a `Length`."""

    namespace: str
    family: str = ""
    # Of all its members, for a gang.
    gpus: int = 1
    # DECLARED, LEARNED, or NONE for a job that gives no length.
    basis: Rung = Rung.NONE


class Length(NamedTuple):
    """What multiplies a job's own estimate or, if it has none, the pace of a node."""

    factor: float
    rung: Rung
    # Of the logarithm, for a guess. An estimate has its own range.
    sigma: float = 0.0
    jobs: int = 0

    @property
    def is_guess(self) -> bool:
        return self.rung in (Rung.FAMILY, Rung.NAMESPACE)

    @property
    def is_known(self) -> bool:
        return self.rung not in (Rung.CLUSTER, Rung.NONE)


class PastJob(NamedTuple):
    """A pod that has given its GPUs back. Of a gang, one member speaks for all."""

    kind: JobKind
    # Its real time, without the image pull, and the pace of its node.
    seconds: float
    pace: float
    ended: float
    # What its annotations came to on that node, if its basis is DECLARED.
    declared: float | None = None
    # One that failed or was deleted used its GPUs, but says nothing of lengths.
    succeeded: bool = True


# A namespace, a family and a width. "" stands for any, and 0 for any width.
Group = tuple[str, str, int]
_EVERY_JOB: Group = ("", "", 0)


@dataclass
class Lengths:
    """Each table has its stalest key first."""

    samples: dict[Group, tuple[float, ...]] = field(default_factory=dict)
    # By namespace: the real and the declared seconds of its latest jobs that declared any.
    declared: dict[str, tuple[tuple[float, float], ...]] = field(default_factory=dict)
    # By namespace: GPU-seconds, and the moment to which they have been faded.
    used: dict[str, tuple[float, float]] = field(default_factory=dict)
    # The lengths that running jobs' progress points to. They are not stored.
    foreseen: dict[Group, tuple[float, ...]] = field(default_factory=dict)
    _known: dict[JobKind, Length] = field(default_factory=dict, compare=False, repr=False)

    def copy(self) -> Self:
        return type(self)(dict(self.samples), dict(self.declared), dict(self.used), dict(self.foreseen))

    def of(self, kind: JobKind) -> Length:
        if kind not in self._known:
            self._known[kind] = self._work_out(kind)
        return self._known[kind]

    def used_by(self, namespace: str, now: float) -> float:
        seconds, when = self.used.get(namespace, (0.0, now))
        return seconds * math.exp2(-max(now - when, 0) / HALF_LIFE_S)

    def learn(self, job: PastJob) -> None:
        namespace, family, gpus, _ = job.kind
        latest = max(job.ended, self.used.get(namespace, (0, job.ended))[1])
        used = self.used_by(namespace, latest) + gpus * float(faded(np.array(job.seconds)))
        _keep(self.used, namespace, (used, latest), MOST_NAMESPACES)
        self._known.clear()
        # One that failed after outrunning its words has still shown them to be too short.
        if job.declared and job.seconds > (0 if job.succeeded else job.declared):
            pairs = (*self.declared.get(namespace, ()), (job.seconds, job.declared))[-FAMILY_JOBS:]
            _keep(self.declared, namespace, pairs, MOST_NAMESPACES)
        if not job.succeeded or job.seconds <= 0:
            return
        groups = {(namespace, family, gpus): FAMILY_JOBS, (namespace, "", gpus): GROUP_JOBS}
        groups[namespace, "", 0] = GROUP_JOBS
        for group, most in (groups | {_EVERY_JOB: GROUP_JOBS}).items():
            _keep(self.samples, group, (*self.samples.get(group, ()), job.seconds / job.pace)[-most:], None)
        while len(self.samples) > MOST_GROUPS:
            self._drop_a_group()

    def foresee(self, lengths: dict[Group, tuple[float, ...]]) -> None:
        self.foreseen = lengths
        self._known.clear()

    def _work_out(self, kind: JobKind) -> Length:
        if kind.basis is not Rung.NONE:
            pairs = self.declared.get(kind.namespace, ()) if kind.basis is Rung.DECLARED else ()
            return Length(_correction(pairs), kind.basis, jobs=len(pairs))
        family = kind.namespace, kind.family, kind.gpus
        ended, running = self.samples.get(family, ()), self.foreseen.get(family, ())
        own = (
            _guess(ended + running, Rung.FAMILY)
            if kind.family and (running or len(ended) >= FEWEST_JOBS)
            else None
        )
        if own and own.sigma <= MOST_FAMILY_SIGMA:
            return own
        for width in (kind.gpus, 0):
            if len(wider := self.samples.get((kind.namespace, "", width), ())) >= FEWEST_JOBS:
                return _guess(wider, Rung.NAMESPACE)
        if len(every := self.samples.get(_EVERY_JOB, ())) >= FEWEST_JOBS:
            return own or _guess(every, Rung.CLUSTER)
        return own or Length(NOMINAL_S, Rung.NONE)

    def _drop_a_group(self) -> None:
        """The stalest of the namespace that has most, so that no team crowds out another's."""
        counts: dict[str, list[Group]] = {}
        for group in self.samples:
            counts.setdefault(group[0], []).append(group)
        del self.samples[max(counts.values(), key=len)[0]]


def faded(seconds: Floats) -> Floats:
    """What so many seconds of use count for at their end, the first of them having faded meanwhile."""
    life = HALF_LIFE_S / math.log(2)
    return -life * np.expm1(-seconds / life)


def _guess(lengths: tuple[float, ...], rung: Rung) -> Length:
    logs = [math.log(each) for each in lengths]
    middle = sum(logs) / len(logs)
    variance = sum((each - middle) ** 2 for each in logs) / max(len(logs) - 1, 1)
    return Length(math.exp(middle), rung, math.sqrt(variance + HIDDEN_SIGMA**2 / len(logs)), len(logs))


def _correction(pairs: tuple[tuple[float, float], ...]) -> float:
    """Weighed by real time, so that neither many tiny honest jobs nor one overstated job hides the rest."""
    if len(pairs) < FEWEST_JOBS:
        return 1.0
    total = sum(real for real, _ in pairs)
    factor = math.exp(sum(real * math.log(real / declared) for real, declared in pairs) / total)
    return 1.0 if 1 / HONEST <= factor <= HONEST else factor


def _keep(table: dict[K, T], key: K, value: T, most: int | None) -> None:
    table.pop(key, None)
    table[key] = value
    if most and len(table) > most:
        del table[next(iter(table))]
