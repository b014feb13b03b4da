"""The pending pods: moves each between its `states`, and says which need waking.

kube-scheduler retries a refused pod when a pod or node changes, but never because time has passed or because
our plan has changed. Changing one of the pod's annotations makes it try again.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from firstdone.cache.cache import Cache
from firstdone.cache.pending import held_until
from firstdone.cache.reach import could_take, unoffered
from firstdone.cache.wait_state import WaitState
from firstdone.controller import states
from firstdone.controller.attempts import Attempts
from firstdone.controller.states import (
    CLAIM_S,
    Absent,
    Backoff,
    Expected,
    Held,
    Queued,
    Reserved,
    State,
    TooBig,
)
from firstdone.estimate.arrays import Mask
from firstdone.scheduler.decide import Lag
from firstdone.scheduler.plan import Booking, Plans
from firstdone.scheduler.settings import Mode
from firstdone.workload.pod import Pod

# How long kube-scheduler keeps a pod's place while a volume is made for it.
PROVISIONING_S = 600.0
# Well past any scheduler's backoff, after which a pod that has not come for a free GPU is not going to.
STUCK_S = 60.0
# A pod that only a request has told us of is forgotten if the watch never confirms it.
UNCONFIRMED_S = 30.0
# A scheduler that called this recently is busy, and one that has not for the longer time is not about to.
BUSY_S, QUIET_S = 0.1, 1.0
MANY_PODS = 20
# A pod that the scheduler is about to try anyway needs no wake.
FIRST_TRY_S = 0.5
# kube-scheduler writes a pod's status whenever its reasons change, which takes ten times as long as a try.
REASON_LIFE_S = 20.0


@dataclass(slots=True)
class QueueEntry:
    """One pending pod's place in the queue."""

    waited: WaitState
    state: State = field(default_factory=Queued)
    backoff: Backoff = field(default_factory=Backoff)
    # The pod at its last try, and the nodes offered then.
    tried: Pod | None = None
    offered: Mask | None = None
    # The reason that it was last given for a hold, and when that was worded.
    reason: tuple[str, float] | None = None


class Queue:
    """Hears of pods from the watch and from filter, and of time passing from the replanner."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self.entries: dict[str, QueueEntry] = {}
        self.attempts = Attempts(cache)
        self.no_shows = 0
        # By row: since when each of its free GPUs has been meant for some pod, the earliest first.
        self._kept_since: dict[int, list[float]] = {}
        self._unconfirmed: dict[str, float] = {}
        self._last_due = math.inf

    def lag(self, now: float) -> Lag:
        spent = {row: now - since[0] for row, since in self._kept_since.items() if now - since[0] > CLAIM_S}
        return Lag(min(self._round_s / 2, CLAIM_S), spent)

    def changing_hands(self, now: float) -> list[int]:
        return [row for row, since in self._kept_since.items() if now - since[-1] < REASON_LIFE_S]

    @property
    def _round_s(self) -> float:
        """A freed GPU makes the scheduler try every pending pod in turn."""
        return self.attempts.seconds_each * len(self.entries)

    def in_burst(self, now: float) -> bool:
        """The scheduler is working through pods. Among many, a pause is only a stumble."""
        return now - self.attempts.last < (QUIET_S if len(self.entries) > MANY_PODS else BUSY_S)

    def waiting(self) -> list[Pod]:
        """The pods for the plan: those that ask for GPUs, have no reservation, and are likely to come."""
        pods = (
            self._cache.pending[uid]
            for uid, each in self.entries.items()
            if not isinstance(each.state, Absent | Reserved)
        )
        return [pod for pod in pods if pod.gpus and not pod.scheduling.dormant]

    def is_held(self, pod: Pod) -> bool:
        return pod.uid in self.entries and states.is_held(self.entries[pod.uid].state)

    # From the watch.

    def confirm(self, pod: Pod, now: float) -> None:
        self._unconfirmed.pop(pod.uid, None)
        if not (pod.gpus or (pod.work and self._cache.is_ours(pod))):
            return
        is_new, entry, held_since = pod.uid not in self.entries, self._entry(pod), pod.scheduling.held_since
        entry.waited.first_held = entry.waited.first_held or held_since
        if is_new and held_since:
            # From before a restart. All that time may have been spent beside an idle GPU.
            entry.state, entry.waited.idled = Held(), max(now - held_since, 0)
            entry.waited.supposed_idled = entry.waited.idled
            entry.waited.held_until = held_until(self._cache, pod, now)

    def forget(self, uid: str) -> QueueEntry | None:
        self._unconfirmed.pop(uid, None)
        self.attempts.arrived(uid)
        return self.entries.pop(uid, None)

    # From filter.

    def arrive(self, pod: Pod, now: float) -> None:
        """The pod has reached filter, perhaps before the watch, or after a failed binding."""
        self.attempts.begin(pod.uid, now)
        if self._cache.pod(pod.uid) is None and not pod.node:
            self._cache.put_pod(pod, now)
            self._unconfirmed[pod.uid] = now
        if pod.uid in self._cache.pending:
            self._cache.release(pod.uid)
            entry = self._entry(pod)
            entry.state, entry.offered = Queued(), None
            entry.waited.came, entry.waited.stuck = now, False

    def recall_offer(self, pod: Pod, offered: Mask) -> None:
        """A node that is offered after all may be waited for again."""
        if names := self._cache.wait_state(pod).unoffered:
            rows = self._cache.fleet.rows
            names -= {name for name in names if name not in rows or offered[rows[name]]}

    def note_unoffered(self, pod: Pod, offered: Mask, now: float) -> bool:
        """Remember the nodes that should have been offered and were not. Returns whether any is news."""
        cache = self._cache
        if (entry := self.entries.get(pod.uid)) is None:
            return False
        explained = offered | unoffered(cache, pod) | cache.usage.just_freed(now)
        missing = self.attempts.surely_free(could_take(cache, pod) & ~explained)
        entry.waited.unoffered.update(cache.fleet.nodes[row].name for row in np.flatnonzero(missing))
        return bool(missing.any())

    def held(self, pod: Pod, offered: Mask, until: float, now: float) -> None:
        """Filter has kept it from a GPU. At `until`, time alone may change that answer."""
        if entry := self._tried(pod, offered):
            entry.waited.first_held, entry.waited.held_until = entry.waited.first_held or now, until
            entry.state = Held()

    def answered(self, pod: Pod, offered: Mask, passed: Mask, row: int | None, now: float) -> None:
        """`row` is the node that it will most likely get. Among ties, the binding may correct that."""
        if (entry := self._tried(pod, offered)) is None:
            return
        entry.reason = None
        self.attempts.send(pod.uid, passed)
        if self._cache.settings.mode is Mode.SHADOW:
            return
        entry.state = TooBig(self._cache.fit_revision) if row is None else states.reserved(now)
        if row is not None:
            self._cache.reserve(pod, row, now)

    def steady_reason(self, pod: Pod, reason: Callable[[], str], now: float, *, keep: bool) -> str:
        """The reason for a hold, in the same words as last time unless those are old and need not be kept."""
        if (entry := self.entries.get(pod.uid)) is None:
            return reason()
        if not (entry.reason and (keep or now - entry.reason[1] < REASON_LIFE_S)):
            entry.reason = reason(), now
        return entry.reason[0]

    # From the replanner, many times a second.

    def expire(self, now: float) -> None:
        cache = self._cache
        for uid, entry in self.entries.items():
            match entry.state:
                case Reserved():
                    self._review_reservation(cache.pending[uid], entry, now)
                case Absent(since) if now - since > STUCK_S and not entry.waited.stuck:
                    entry.waited.stuck = True
                    cache.revision += 1
        for uid in [uid for uid, since in self._unconfirmed.items() if now - since > UNCONFIRMED_S]:
            cache.remove_pod(uid)
            self.forget(uid)

    def due(self, plans: Plans, now: float, *, holds: bool) -> list[Pod]:
        """The pods to wake now. With `holds` false, that is every held pod."""
        starting = {
            uid: booking
            for plan in plans.values()
            for own in plan.booked.values()
            if own[0].starts
            for uid, booking in zip(own[0].job.pod.uids, own, strict=False)
        }
        self._follow(starting, now)
        self._note_kept_gpus(starting, now)
        passed, self._last_due = max(now - self._last_due, 0), now
        idling = (plan.booked[key][0].job.pod for plan in plans.values() for key in plan.patience)
        for uid in (uid for pod in idling for uid in pod.uids if uid in self.entries):
            self.entries[uid].waited.idled += passed
        due = []
        for uid, entry in self.entries.items():
            if isinstance(entry.state, Queued | Reserved):
                continue
            pod = self._cache.pending[uid]
            # One that the scheduler has never tried is still in its active queue.
            is_parked = pod.scheduling.refused or entry.tried is not None
            kept = is_parked and uid in starting and starting[uid].job.pod.planned
            if states.is_held(entry.state) and not (holds and now < entry.waited.held_until):
                entry.state = states.answer_changed(entry.state, Queued())
            elif not (
                entry.backoff.allows(now)
                and (_is_owed_a_wake(entry, kept, now) or self._fits_now(pod, entry))
            ):
                continue
            entry.backoff.note_wake(now)
            due.append(pod)
        return due

    def _tried(self, pod: Pod, offered: Mask) -> QueueEntry | None:
        if entry := self.entries.get(pod.uid):
            entry.tried, entry.offered = pod, offered
        return entry

    def _entry(self, pod: Pod) -> QueueEntry:
        if pod.uid not in self.entries:
            self.entries[pod.uid] = QueueEntry(self._cache.wait_states.setdefault(pod.uid, WaitState()))
        return self.entries[pod.uid]

    def _review_reservation(self, pod: Pod, entry: QueueEntry, now: float) -> None:
        cache, node = self._cache, self._cache.storage.provisioning_on(pod)
        if node in cache.fleet.rows and now - entry.waited.came < PROVISIONING_S:
            entry.state = states.reserved(now)
            if node != cache.occupants[pod.uid].node:
                cache.reserve(pod, cache.fleet.rows[node], now)
        entry.state = states.timed_out(entry.state, now)
        if isinstance(entry.state, Absent):
            cache.release(pod.uid)

    def _follow(self, starting: dict[str, Booking], now: float) -> None:
        """Expect the pods that the plan starts, and give up on those that do not come."""
        cache, missed, rows = self._cache, math.inf, []
        for uid, entry in self.entries.items():
            if uid not in starting and not isinstance(entry.state, Expected):
                continue
            entry.state = before = states.planned(entry.state, has_gpu=uid in starting, now=now)
            if not isinstance(before, Expected):
                continue
            entry.state = states.timed_out(before, now - (self._round_s if self.in_burst(now) else 0))
            if isinstance(entry.state, Absent):
                job, row, *_ = starting[uid]
                missed = min(missed, before.since)
                rows.append(row)
                # With no node to offer, the scheduler does not call filter, so this is the only sign.
                entry.waited.unoffered.add(cache.fleet.nodes[row].name)
                self.no_shows += job.pod.planned
        if rows:
            # Whoever could use that GPU has had time to ask. Otherwise each ghost would keep it in turn.
            for pod in self.waiting():
                entry = self.entries[pod.uid]
                if entry.waited.came < missed and could_take(cache, pod)[rows].any():
                    entry.state = states.passed_over(entry.state, now)
            cache.revision += 1

    def _note_kept_gpus(self, starting: dict[str, Booking], now: float) -> None:
        kept = Counter[int]()
        for uid, booking in starting.items():
            if uid in self.entries and not isinstance(self.entries[uid].state, Reserved):
                kept[booking.row] += booking.job.gpus
        # Those that have been taken are the ones that were kept longest.
        since = {row: self._kept_since.get(row, [])[-gpus:] for row, gpus in kept.items()}
        self._kept_since = {row: old + [now] * (kept[row] - len(old)) for row, old in since.items()}

    def _fits_now(self, pod: Pod, entry: QueueEntry) -> bool:
        """The scheduler may have retried it just before our watch heard of the change that lets it fit."""
        answer, revision = states.last_answer(entry.state), self._cache.fit_revision
        if not isinstance(answer, TooBig) or answer.fit_revision == revision:
            return False
        if pod.work is None or entry.offered is None:
            return False
        fits = (self._cache.estimated(pod).estimates.fits[: len(entry.offered)] & entry.offered).any()
        entry.state = states.answer_changed(entry.state, Queued() if fits else TooBig(revision))
        return bool(fits)


def _is_owed_a_wake(entry: QueueEntry, kept: bool, now: float) -> bool:
    """`kept` says that the plan keeps a GPU for it. One wake serves until the pod has come."""
    unwoken = entry.backoff.last < entry.waited.came
    match entry.state:
        case Expected(since, was) if unwoken or entry.backoff.last < since:
            return isinstance(was, Held) or (kept and now - since >= FIRST_TRY_S)
        case Absent(was=Held()):
            # It lost its GPU while its wake was being put off.
            return unwoken
    return False
