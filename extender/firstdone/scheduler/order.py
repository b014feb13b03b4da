"""The order of the queue: by priority, then a team that has no GPU, then the shortest job.

A job counts as shorter the longer it has been passed over, and the less its team has used for its share.
"""

import math
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from firstdone.estimate.arrays import Floats, Ints, Mask
from firstdone.estimate.learned.lengths import JobKind, Rung
from firstdone.scheduler.holds import hold_until, may_hold
from firstdone.scheduler.pods import Nodes, PendingPod
from firstdone.scheduler.settings import LEAST_AUTO_WAIT_S
from firstdone.scheduler.snapshot import REMEMBERED, Snapshot

# A pod counts as half its length once it has waited this many times as long as the jobs that pass it run.
# Faster ageing costs mean completion time, and slower lets the tail grow past that of arrival order.
AGEING_RUNS = 20
# Steep, so that ageing costs nothing in a short queue and is felt in a long one.
AGEING_POWER = 3
# By this many it is overdue: it goes first in its team, and gathers GPUs at any cost to others.
OVERDUE_RUNS = 54
# A run counts only if this many jobs passed in it. A pod that waits behind long jobs is not being starved.
PASSERS_A_RUN = 1.5
# A passing job counts as at most this many times as long as nine in ten are, so no one job sets the pace.
LONGEST_PASSER = 5
# A team that has used four times as much as another has its jobs count about twice as long. Strictly equal
# shares cost a tenth of the mean, and do not help the team that gains least.
SHARE_POWER = 0.5
# Every team is taken to have used this part of the mean as well, so that an idle one's weight is bounded.
LEAST_USE = 0.1
# Once a pod with a guessed length has waited this share of it beside an idle GPU, other teams no longer pass
# it, nor take the GPUs that it gathers. Otherwise their short jobs keep the fast GPUs for good.
IDLED_SHARE = 0.1

# Planning further down the queue than this gains nothing measurable.
FRONT = 64
# From behind the front, a few pods for each set of nodes, so that GPUs the front cannot use still get work.
EACH_REACH = 4
MOST_PLANNED = 2 * FRONT


class Tier(IntEnum):
    """Compared before any length."""

    # The rest of a gang that is partly bound.
    STRANDED = 0
    # One pod of a team, that is overdue although none of that team's older pods has started meanwhile.
    STARVED = 1
    # The first pod of a team that has no GPU.
    UNSERVED = 2
    # It has waited beside an idle GPU for `IDLED_SHARE` of its run.
    IDLED = 3
    USUAL = 4


class Rank(NamedTuple):
    """Lower goes first."""

    minus_priority: int
    tier: int
    # Its GPU-seconds as they count against other teams' pods, and against its own team's.
    length: float
    own_length: float
    created: float
    key: str


class Place(NamedTuple):
    """Where one pod stands."""

    rank: Rank
    # How many times shorter it counts than it is. None if its length is not what puts it there.
    weight: float | None
    overdue: bool


class Order:
    """Of the pods that ask for one GPU resource."""

    def __init__(self, snapshot: Snapshot, pods: Sequence[PendingPod], now: float) -> None:
        self.pods, self._snapshot, self._now = pods, snapshot, now
        self._index = {pod.key: index for index, pod in enumerate(pods)}
        self._length_of = cache(partial(_factor_and_whether_known, snapshot))
        self._in_use = snapshot.usage.by_namespace(now)
        self._teams = {name: team for team, name in enumerate(dict.fromkeys(pod.namespace for pod in pods))}
        self._mean_use = sum(map(self._use, self._teams)) / max(len(self._teams), 1)
        facts = np.fromiter(chain.from_iterable(map(self._facts, pods)), float).reshape(-1, 8).T
        priority, self._created, run, self._size = facts[:4]
        holdable, in_turn, known, limited = facts[4:].astype(np.bool_)

        team = np.array([self._teams[pod.namespace] for pod in pods], np.intp)
        fair = self._size * np.array([*map(self._weight, self._teams)])[team]
        scale = self._passers()
        waited = np.maximum(now - self._created, 0)
        starved = _is_overdue(waited, scale)
        self._overdue = starved | limited
        self._own = np.where(starved, 0, fair / _ageing(waited, scale))
        self._settled = ~(in_turn | starved)
        self._keep_turns(priority, in_turn, known)
        self._own[[not pod.ours for pod in pods]] = 0

        self._length = self._own.copy()
        self._tier = np.array([Tier.USUAL if pod.slowest is None else Tier.STRANDED for pod in pods])
        if len(self._teams) > 1:
            self._share_out(priority, team, holdable & (fair < np.inf), limited & known, fair, scale)
            idled = [(pod.idled - pod.supposed_idled) * (pod.kind.basis is Rung.NONE) for pod in pods]
            has_idled = np.array(idled) > IDLED_SHARE * run
            self._promote(has_idled, Tier.IDLED)
            # Neither is overtaken while it gathers: a backlog always gains more in all than one job loses.
            self._overdue |= (has_idled | (self._tier == Tier.UNSERVED)) & (self._size > run)
        # Those that had nowhere to go come last, and ties go to the older and then to the earlier key.
        keys = np.array([pod.key for pod in pods]).argsort().argsort()
        columns = keys, self._created, self._own, self._length, self._tier, -priority, run == np.inf
        self.sequence: list[int] = np.lexsort(columns).tolist()

    def place(self, pod: PendingPod) -> Place:
        if (at := self._index.get(pod.key)) is None:
            return self._of_a_newcomer(pod)
        length, own = float(self._length[at]), float(self._own[at])
        rank = Rank(-pod.priority, int(self._tier[at]), length, own, pod.created, pod.key)
        weight = float(self._size[at]) / length if self._settled[at] and 0 < length < math.inf else None
        return Place(rank, weight, bool(self._overdue[at]) or pod.slowest is not None)

    def shortlist(self) -> list[PendingPod]:
        """Those worth planning. Pods that are only demand have their own, so that they crowd nobody out."""
        queue = [self.pods[index] for index in self.sequence]
        if len(queue) <= FRONT:
            return queue
        return [
            pod for planned in (True, False) for pod in _front([p for p in queue if p.planned is planned])
        ]

    def _facts(self, pod: PendingPod) -> tuple[float, ...]:
        snapshot, (factor, is_known) = self._snapshot, self._length_of(pod.kind)
        run, holdable = pod.least * factor, may_hold(snapshot, pod, self._now)
        has_limit = pod.max_wait is not None or snapshot.settings.max_wait is not None or pod.due < math.inf
        limited = has_limit and pod.planned and self._now >= hold_until(snapshot, pod)
        known = is_known and pod.ends
        in_turn = limited or not (holdable and known)
        return pod.priority, pod.created, run, run * pod.gpus * pod.size, holdable, in_turn, known, limited

    def _use(self, namespace: str) -> float:
        running, snapshot = self._in_use.get(namespace, (0, 0.0))[1], self._snapshot
        used = running + snapshot.usage.lengths.used_by(namespace, self._now)
        return (used + 1) / snapshot.shares.get(namespace, 1)

    def _weight(self, namespace: str) -> float:
        return float(((self._use(namespace) / self._mean_use + LEAST_USE) / (1 + LEAST_USE)) ** SHARE_POWER)

    def _passers(self) -> Floats:
        """For each pod, the mean run of the younger jobs that have started on its nodes; inf if none has."""
        scale, oldest = np.full(len(self.pods), np.inf), self._created.min(initial=np.inf)
        starts = self._snapshot.starts.latest
        if not (
            younger := [(each.created, each.row, each.seconds) for each in starts if each.created > oldest]
        ):
            return scale
        created, rows, seconds = np.array(sorted(younger)).T
        # A job of unknown length counts for as long as it has existed.
        seconds = np.where(seconds < np.inf, seconds, self._now - created)
        seconds = np.clip(
            seconds, 1e-3, LONGEST_PASSER * np.sort(seconds)[(len(seconds) - 1) * 9 // 10] + 1e-3
        )
        # In a busy cluster most of a pod's passers are forgotten, so the rest count against a shorter time.
        known_from = starts[0].at if len(starts) >= REMEMBERED else -math.inf
        alike: dict[Nodes, list[int]] = {}
        for index, pod in enumerate(self.pods):
            alike.setdefault(pod.reach, []).append(index)
        for reach, pods in alike.items():
            there = self._snapshot.nodes(reach)[rows.astype(np.intp)]
            first = created[there].searchsorted(self._created[pods], side="right")
            sums, counts = np.append(seconds[there][::-1].cumsum()[::-1], 0)[first], there.sum() - first
            runs = np.maximum(sums, PASSERS_A_RUN * (self._now - np.maximum(self._created[pods], known_from)))
            scale[pods] = np.where(counts > 0, runs / np.maximum(counts, 1), np.inf)
        return scale

    def _keep_turns(self, priority: Floats, in_turn: Mask, known: Mask) -> None:
        """A pod that cannot wait, or has no length, is passed only while an older pod is still waiting."""
        for level in set(priority[in_turn].tolist()):
            (pods,) = (priority == level).nonzero()
            pods = pods[np.lexsort((in_turn[pods], self._created[pods]))]
            own = self._own[pods]
            older = np.maximum.accumulate(np.where(in_turn[pods] | (own == np.inf), 0, own))
            turn = np.where(known[pods] | (own == 0), np.minimum(own, older), older)
            self._own[pods] = np.where(in_turn[pods], turn, own)

    def _share_out(
        self, priority: Floats, team: Ints, holdable: Mask, limited: Mask, fair: Floats, scale: Floats
    ) -> None:
        """Age moves a pod to the front of its team, and past others only while its team's line stands still.

        Otherwise a backlog, which grows old by waiting for itself, would soon go before everybody.
        """
        started: dict[str, list[tuple[float, float]]] = {}
        for each in self._snapshot.starts.latest:
            started.setdefault(each.namespace, []).append((each.created, each.at))
        unserved: list[tuple[int, float]] = []
        for name, number in self._teams.items():
            (pods,) = (holdable & (team == number)).nonzero()
            created, at = np.array(sorted([(-np.inf, -np.inf), *started.get(name, ())])).T
            for level in set(priority[pods].tolist()):
                peers = pods[priority[pods] == level]
                peers = peers[np.lexsort((self._created[peers], self._own[peers]))]
                moved = np.maximum.accumulate(at)[created.searchsorted(self._created[peers], "right") - 1]
                waited = np.maximum(self._now - np.maximum(self._created[peers], moved), 0)
                front = fair[peers].min() / _ageing(waited, scale[peers]).max()
                # A pod past its `max-wait` has its turn in its team, and its true length against other teams.
                least = np.where(limited[peers], fair[peers] / _ageing(waited, scale[peers]), front)
                self._length[peers] = np.maximum.accumulate(np.maximum(self._own[peers], least))
                if len(starved := peers[_is_overdue(waited, scale[peers])]):
                    self._promote(starved[:1], Tier.STARVED)
                elif not self._in_use.get(name, (0, 0))[0]:
                    unserved.append((peers[0], at.max()))
        self._take_turns(priority, unserved)

    def _take_turns(self, priority: Floats, unserved: Sequence[tuple[int, float]]) -> None:
        """Of first pods and their teams' latest starts. A team served while another waited is not next."""
        for pod, served in unserved:
            if not any(
                max(last, self._created[other]) < served and priority[other] == priority[pod]
                for other, last in unserved
            ):
                self._promote(np.array([pod]), Tier.UNSERVED)

    def _promote(self, pods: Ints | Mask, tier: Tier) -> None:
        self._tier[pods] = np.minimum(self._tier[pods], tier)

    def _of_a_newcomer(self, pod: PendingPod) -> Place:
        *_, size, _, in_turn, known, limited = self._facts(pod)
        length = size * self._weight(pod.namespace) if self.pods else size
        if in_turn:
            last = float(self._length.max(where=self._length < np.inf, initial=0))
            length = min(length, last) if known else last
        is_unserved = pod.namespace not in self._teams and not self._in_use.get(pod.namespace, (0, 0))[0]
        tier = Tier.STRANDED if pod.slowest is not None else Tier.UNSERVED if is_unserved else Tier.USUAL
        rank = Rank(-pod.priority, tier, length, length, pod.created, pod.key)
        return Place(rank, None if in_turn else size / length if length else 1.0, bool(limited))


def _factor_and_whether_known(snapshot: Snapshot, kind: JobKind) -> tuple[float, bool]:
    length = snapshot.usage.lengths.of(kind)
    return length.factor, length.is_known


def _ageing(waited: Floats, scale: Floats) -> Floats:
    return 1 + (waited / (AGEING_RUNS * scale)) ** AGEING_POWER


def _is_overdue(waited: Floats, scale: Floats) -> Mask:
    return waited >= np.maximum(OVERDUE_RUNS * scale, LEAST_AUTO_WAIT_S)


def _front(queue: Sequence[PendingPod]) -> list[PendingPod]:
    seen = Counter((pod.reach, pod.gpus) for pod in queue[:FRONT])
    extra: list[list[PendingPod]] = [[] for _ in range(EACH_REACH)]
    for pod in queue[FRONT:]:
        if (count := seen[reach := (pod.reach, pod.gpus)]) < EACH_REACH:
            extra[count].append(pod)
            seen[reach] += 1
    # Every reach gets its first pod before any gets a second.
    return [*queue[:FRONT], *(pod for turn in extra for pod in turn)][:MOST_PLANNED]
