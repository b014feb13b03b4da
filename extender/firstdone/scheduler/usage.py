"""What each node offers, what its pods hold, and when its GPUs come back."""

import copy
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Self

import numpy as np

from firstdone.estimate.arrays import Floats, Ints, Mask, grown
from firstdone.estimate.learned.lengths import JobKind, Length, Lengths, Rung, faded
from firstdone.scheduler.capacity import Capacity, remaining, remaining_by_guess
from firstdone.scheduler.pods import Nodes, Requests, RunningPod, unpacked

# Every real node has these, so one from a hand-written file that omits them has plenty.
_UNIVERSAL = ("cpu", "memory", "pods", "ephemeral-storage")
# Sums of millicores are not exact in floating point.
_ROUNDING = 1e-6
# kube-scheduler's watch may hear of a pod's end this much later than ours.
NEWS_S = 2.0

_OFFERED, _HELD, _LASTING = range(3)
_MOST_PLACES = 64
_NOTHING = np.zeros(0)


class Usage:
    """Amounts of each resource, by row. A change costs the same in a cluster of any size."""

    def __init__(self) -> None:
        self.size, self.any_unready = 0, False
        self.running: dict[Hashable, RunningPod] = {}
        self.lengths = Lengths()
        self._amounts: dict[str, Floats] = {}
        self._last_ending: Floats = np.zeros(0)
        self._ready: Mask = np.zeros(0, np.bool_)
        # What the pods of each priority hold, and how many there are.
        self._by_priority: dict[int, dict[str, Floats]] = {}
        self._priorities: Counter[int] = Counter()
        # Those that have GPUs or will end, by GPU resource, and by kind with the length that they were given.
        self._runs: dict[str, _Runs] = {}
        self._kinds: dict[JobKind, tuple[Length, set[Hashable]]] = {}
        self._teams: dict[str, int] = {}
        # Those that read their weights: how many on each node, and when the first is done.
        self._loading: dict[Hashable, RunningPod] = {}
        self._loaders: Floats = np.zeros(0)
        self._first_loaded = math.inf
        self._places: dict[Hashable, tuple[Mask, int]] = {}

    def copy(self) -> Self:
        other = copy.copy(self)
        other.lengths, other._priorities = self.lengths.copy(), self._priorities.copy()
        other.running, other._loading = dict(self.running), dict(self._loading)
        other._teams, other._places = dict(self._teams), dict(self._places)
        other._amounts, other._by_priority, other._last_ending, other._ready = copy.deepcopy(
            (self._amounts, self._by_priority, self._last_ending, self._ready)
        )
        other._loaders = self._loaders.copy()
        other._runs = {resource: runs.copy() for resource, runs in self._runs.items()}
        other._kinds = {kind: (length, set(keys)) for kind, (length, keys) in self._kinds.items()}
        return other

    def offer(self, row: int, allocatable: Mapping[str, float], *, ready: bool = True) -> None:
        self.size, self._places = max(self.size, row + 1), {}
        self._ready = grown(self._ready, row, True)
        if self._ready[row] != ready:
            self._ready[row] = ready
            self.any_unready = not self._ready.all()
        self._last_ending = grown(self._last_ending, row, -math.inf)
        self._loaders = grown(self._loaders, row, 0)
        for resource in {*self._amounts, *allocatable, *_UNIVERSAL}:
            absent = math.inf if resource in _UNIVERSAL else 0.0
            self._lines(resource)[_OFFERED, row] = allocatable.get(resource, absent)

    def add(self, pod: RunningPod) -> None:
        self.running[pod.key] = pod
        self._hold(pod, 1)
        if pod.loading_until > pod.start:
            self._loading[pod.key] = pod
            self._loaders[pod.row] += 1
            self._first_loaded = min(self._first_loaded, pod.loading_until)
        if _is_a_run(pod):
            length, keys = self._kinds.setdefault(pod.kind, (self.lengths.of(pod.kind), set()))
            keys.add(pod.key)
            team = self._teams.setdefault(pod.kind.namespace, len(self._teams))
            self._runs.setdefault(pod.resource, _Runs()).put(pod, length, team)

    def remove(self, key: Hashable) -> RunningPod | None:
        if pod := self.running.pop(key, None):
            self._hold(pod, -1)
            if self._loading.pop(key, None):
                self._loaders[pod.row] -= 1
            if _is_a_run(pod):
                self._runs[pod.resource].remove(key)
                (keys := self._kinds[pod.kind][1]).remove(key)
                if not keys:
                    del self._kinds[pod.kind]
        return pod

    def use_lengths(self, lengths: Lengths) -> None:
        self.lengths = lengths
        for kind, (old, keys) in self._kinds.items():
            if (length := lengths.of(kind)) != old:
                self._kinds[kind] = length, keys
                for pod in map(self.running.__getitem__, keys):
                    self._runs[pod.resource].put(pod, length, self._teams[kind.namespace])

    def note_ending(self, row: int, now: float) -> None:
        self._last_ending[row] = now

    @property
    def ready(self) -> Mask:
        """Do not write to it."""
        return self._ready[: self.size]

    @property
    def lowest_priority(self) -> float:
        return min(self._priorities, default=math.inf)

    def just_freed(self, now: float) -> Mask:
        """The nodes that kube-scheduler may still take to be full."""
        return self._last_ending[: self.size] > now - NEWS_S

    def offered(self, resource: str) -> Floats:
        return self._line(resource, _OFFERED)

    def free(self, resource: str, *, later: bool = False) -> Floats:
        """`later` is once the pods that are expected to end have ended."""
        return self._line(resource, _OFFERED) - self._line(resource, _LASTING if later else _HELD)

    def has_room(self, resource: str, amount: float, *, later: bool = False) -> Mask:
        return self.free(resource, later=later) >= amount - _ROUNDING

    def has_room_for(self, requests: Requests, *, later: bool = False) -> Mask:
        nodes = np.ones(self.size, np.bool_)
        for resource, amount in requests:
            nodes &= self.has_room(resource, amount, later=later)
        return nodes

    def places_for(
        self, requests: Requests, *, later: bool = False, beside: Iterable[tuple[int, Requests]] = ()
    ) -> Ints:
        """How many such pods each node has room for, `beside` others that are about to start."""
        free = {name: self.free(name, later=later) for name, _ in requests}
        for row, others in beside:
            for name, amount in others:
                if name in free:
                    free[name][row] -= amount
        counts = [(free[name] + _ROUNDING) / amount for name, amount in requests if amount]
        places: Ints = np.maximum(np.min(counts, axis=0), 0).astype(np.intp)
        return places

    def places_among(self, reach: Nodes | None, resource: str, gpus: int) -> tuple[Mask, int]:
        """Those nodes, or all that are large enough, and how many such pods they would hold if empty."""
        if (key := (reach, resource, gpus)) not in self._places:
            offered = self.offered(resource)
            nodes = offered >= gpus if reach is None else unpacked(reach, self.size)
            self._places = self._places if len(self._places) < _MOST_PLACES else {}
            self._places[key] = nodes, int((offered[nodes] // gpus).sum())
        return self._places[key]

    def places_on(self, row: int, requests: Requests) -> int:
        """The same for one node."""
        free = ((self._lines(name)[:, row], amount) for name, amount in requests if amount)
        return int(min((each[_OFFERED] - each[_HELD] + _ROUNDING) / amount for each, amount in free))

    def has_room_by_evicting(self, requests: Requests, *, below: int, but: str | None) -> Mask:
        """The nodes that have pods of lower priority, and would have room with all they hold `but` that."""
        nodes = self._held_below("pods", below) > 0
        for resource, amount in requests:
            freed = 0 if resource == but else self._held_below(resource, below)
            nodes &= self.free(resource) + freed >= amount - _ROUNDING
        return nodes

    def capacity(self, resource: str, now: float) -> Capacity:
        runs = self._runs.get(resource) or _Runs()
        (rows, gpus, _), left = runs.places, runs.left(now)
        returning = (left < np.inf) & (gpus > 0)
        free = np.maximum(self.free(resource), 0).astype(np.intp)
        return Capacity(free, rows[returning], gpus[returning], left[returning])

    def ends(self, now: float, share: float = 0.5) -> dict[Hashable, float]:
        """When each pod should end, if anything says. Of those with a guess, that `share` will have."""
        return {
            key: now + left
            for runs in self._runs.values()
            for key, left in zip(runs.keys, runs.left(now, share).tolist(), strict=True)
            if left < math.inf
        }

    def by_namespace(self, now: float) -> dict[str, tuple[int, float]]:
        """The GPUs that each has now, and the GPU-seconds that its running pods have used."""
        held, used = np.zeros((2, len(self._teams)))
        for runs in self._runs.values():
            _, gpus, teams = runs.places
            held += np.bincount(teams, gpus, len(held))
            used += np.bincount(teams, gpus * faded(np.maximum(now - runs.starts, 0)), len(held))
        return {name: (int(held[team]), float(used[team])) for name, team in self._teams.items()}

    def loaders(self, now: float) -> Floats | None:
        """How many pods are still reading their weights on each node, if any is."""
        if now >= self._first_loaded:
            for pod in [each for each in self._loading.values() if each.loading_until <= now]:
                self._loaders[self._loading.pop(pod.key).row] -= 1
            self._first_loaded = min(
                (each.loading_until for each in self._loading.values()), default=math.inf
            )
        return self._loaders[: self.size].copy() if self._loading else None

    def _hold(self, pod: RunningPod, sign: int) -> None:
        level, row, lasting = self._by_priority.setdefault(pod.priority, {}), pod.row, not pod.leaves
        for resource, amount in pod.requests.items():
            level[resource] = grown(level.get(resource, _NOTHING), row, 0)
            level[resource][row] += sign * amount
            lines = self._lines(resource)
            lines[_HELD, row] += sign * amount
            if lasting:
                lines[_LASTING, row] += sign * amount
        self._priorities[pod.priority] += sign
        if not self._priorities[pod.priority]:
            del self._priorities[pod.priority], self._by_priority[pod.priority]

    def _held_below(self, resource: str, priority: int) -> Floats:
        total = np.zeros(self.size)
        for level, held in self._by_priority.items():
            if level < priority and resource in held:
                total[: len(held[resource])] += held[resource][: self.size]
        return total

    def _line(self, resource: str, line: int) -> Floats:
        return self._lines(resource)[line, : self.size] if resource in self._amounts else np.zeros(self.size)

    def _lines(self, resource: str) -> Floats:
        lines = self._amounts.get(resource)
        if lines is None or lines.shape[1] < self.size:
            lines = self._amounts[resource] = grown(
                np.zeros((3, 0)) if lines is None else lines, self.size, 0
            )
        return lines


def _is_a_run(pod: RunningPod) -> bool:
    return pod.leaves or pod.resource in pod.requests


class _Runs:
    """A column for each pod, so that the time left to thousands is found with no loop."""

    def __init__(self) -> None:
        self.keys: list[Hashable] = []
        self._slots: dict[Hashable, int] = {}
        self._places: Ints = np.zeros((3, 0), np.intp)
        self._times: Floats = np.zeros((4, 0))

    def copy(self) -> Self:
        other = type(self)()
        other.keys, other._slots = list(self.keys), dict(self._slots)
        other._places, other._times = self._places.copy(), self._times.copy()
        return other

    @property
    def places(self) -> Ints:
        """Rows, GPUs and teams."""
        return self._places[:, : len(self.keys)]

    @property
    def starts(self) -> Floats:
        return self._times[0, : len(self.keys)]

    def put(self, pod: RunningPod, length: Length, team: int) -> None:
        if (slot := self._slots.setdefault(pod.key, len(self.keys))) == len(self.keys):
            self.keys.append(pod.key)
            self._places, self._times = grown(self._places, slot, 0), grown(self._times, slot, 0)
        seconds = math.inf if length.rung is Rung.NONE else pod.seconds * length.factor
        self._places[:, slot] = pod.row, pod.requests.get(pod.resource, 0), team
        self._times[:, slot] = pod.start, seconds, length.sigma * (seconds < math.inf), pod.ends_by

    def remove(self, key: Hashable) -> None:
        slot, last = self._slots.pop(key), self.keys.pop()
        if last != key:
            self.keys[slot], self._slots[last] = last, slot
            self._places[:, slot] = self._places[:, len(self.keys)]
            self._times[:, slot] = self._times[:, len(self.keys)]

    def left(self, now: float, share: float = 0.5) -> Floats:
        start, seconds, sigma, ends_by = self._times[:, : len(self.keys)]
        elapsed = np.maximum(now - start, 0)
        left = remaining(seconds=seconds, elapsed=elapsed)
        if len(guessed := sigma.nonzero()[0]):
            left[guessed] = remaining_by_guess(
                seconds=seconds[guessed], sigma=sigma[guessed], elapsed=elapsed[guessed], share=share
            )
        if len(leaving := np.flatnonzero(ends_by < np.inf)):
            # One that outstays that is stuck, whatever its estimate was.
            overstay = now - ends_by[leaving]
            grace = remaining(seconds=np.zeros(len(leaving)), elapsed=overstay)
            left[leaving] = np.where(overstay < 0, np.minimum(left[leaving], grace), grace)
        return left
