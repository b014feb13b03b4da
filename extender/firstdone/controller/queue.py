"""The pending pods: moves each between its `states`, and says which need waking.

kube-scheduler retries a refused pod when a pod or node changes, but never because time has passed or because
our plan has changed. Changing one of the pod's annotations makes it try again.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from firstdone.cache.cache import Cache
from firstdone.cache.choice import Choice
from firstdone.cache.demand import Plans
from firstdone.cache.holds import max_wait
from firstdone.cache.reach import could_take, unoffered
from firstdone.cache.timing import estimated_timing
from firstdone.cache.wait_state import WaitState
from firstdone.controller import states
from firstdone.controller.attempts import Attempts
from firstdone.controller.backoff import Backoff
from firstdone.controller.states import CLAIM_S, Absent, Expected, Held, Queued, Reserved, State, TooBig
from firstdone.estimate.arrays import Mask
from firstdone.estimate.totals import Estimates
from firstdone.scheduler.backlog import Job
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

    history: WaitState
    state: State = field(default_factory=Queued)
    backoff: Backoff = field(default_factory=Backoff)
    # The pod at its last try, and the nodes offered then.
    tried: Pod | None = None
    offered: Mask | None = None
    # The mean run time over the first offer, which is what a choice at random would have cost.
    baseline: float | None = None
    # The reason that it was last given for a hold, and when that was worded.
    reason: tuple[str, float] | None = None


class Queue:
    """Hears of pods from the watch and from filter, and of time passing from the replanner."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self.tickets: dict[str, QueueEntry] = {}
        self.attempts = Attempts(cache)
        self.no_shows = 0
        self._unconfirmed: dict[str, float] = {}
        self._last_due = math.inf

    @property
    def lag(self) -> float:
        """How long the scheduler takes to come to a given pod: a freed GPU makes it try them all in turn."""
        return min(self.attempts.seconds_each * len(self.tickets) / 2, CLAIM_S)

    def in_burst(self, now: float) -> bool:
        """The scheduler is working through pods. Among many, a pause is only a stumble."""
        return now - self.attempts.last < (QUIET_S if len(self.tickets) > MANY_PODS else BUSY_S)

    def waiting(self) -> list[Pod]:
        """The pods for the plan: those that ask for GPUs, have no reservation, and are likely to come."""
        pods = (
            self._cache.pending[uid]
            for uid, each in self.tickets.items()
            if not isinstance(each.state, Absent | Reserved)
        )
        return [pod for pod in pods if pod.gpus and not pod.scheduling.dormant]

    def is_held(self, pod: Pod) -> bool:
        return pod.uid in self.tickets and states.is_held(self.tickets[pod.uid].state)

    # From the watch.

    def confirm(self, pod: Pod, now: float) -> None:
        self._unconfirmed.pop(pod.uid, None)
        if not (pod.gpus or (pod.work and self._cache.is_ours(pod))):
            return
        is_new, ticket, held_since = pod.uid not in self.tickets, self._ticket(pod), pod.scheduling.held_since
        ticket.history.first_held = ticket.history.first_held or held_since
        if is_new and held_since:
            # From before a restart. All that time may have been spent beside an idle GPU.
            ticket.state, ticket.history.idled = Held(), max(now - held_since, 0)

    def forget(self, uid: str) -> QueueEntry | None:
        self._unconfirmed.pop(uid, None)
        return self.tickets.pop(uid, None)

    # From filter.

    def arrive(self, pod: Pod, now: float) -> None:
        """The pod has reached filter, perhaps before the watch, or after a failed binding."""
        self.attempts.begin(pod.uid, now)
        if self._cache.pod(pod.uid) is None and not pod.node:
            self._cache.put_pod(pod, now)
            self._unconfirmed[pod.uid] = now
        if pod.uid in self._cache.pending:
            self._cache.release(pod.uid)
            ticket = self._ticket(pod)
            ticket.state, ticket.offered = Queued(), None
            ticket.history.came, ticket.history.stuck = now, False

    def recall_offer(self, pod: Pod, offered: Mask) -> None:
        """A node that is offered after all may be waited for again."""
        if names := self._cache.history(pod).unoffered:
            rows = self._cache.fleet.rows
            names -= {name for name in names if name not in rows or offered[rows[name]]}

    def note_unoffered(self, pod: Pod, offered: Mask, now: float) -> bool:
        """Remember the nodes that should have been offered and were not. Returns whether any is news."""
        cache = self._cache
        if (ticket := self.tickets.get(pod.uid)) is None:
            return False
        explained = offered | unoffered(cache, pod) | cache.ledger.just_freed(now)
        missing = self.attempts.surely_free(could_take(cache, pod) & ~explained)
        ticket.history.unoffered.update(cache.fleet.nodes[row].name for row in np.flatnonzero(missing))
        return bool(missing.any())

    def attempt(
        self, pod: Pod, estimates: Estimates, offered: Mask, choice: Choice, now: float, *, steers: bool
    ) -> None:
        """Filter has answered. If it does not steer, as in shadow mode, the pod stays queued."""
        cache = self._cache
        if (ticket := self.tickets.get(pod.uid)) is None:
            return
        ticket.tried, ticket.offered = pod, offered
        if ticket.baseline is None and (known := offered & estimates.fits & ~estimates.unknown).any():
            ticket.baseline = float((estimates.total * known).sum()) / np.count_nonzero(known)
        if choice.hold:
            ticket.history.first_held = ticket.history.first_held or now
            ticket.history.held_until = max_wait(cache, pod).ends
        else:
            self.attempts.send(pod.uid, estimates, choice.passed)
        if steers:
            ticket.state = states.tried(
                held=bool(choice.hold),
                passed=bool(choice.passed.any()),
                fit_revision=cache.fit_revision,
                now=now,
            )
        if isinstance(ticket.state, Reserved):
            # Among ties the scheduler may choose another, which the binding will correct.
            row = int(np.where(choice.passed, estimates.total, np.inf).argmin())
            cache.reserve(pod, row, estimated_timing(estimates, row), now)

    def steady_reason(self, pod: Pod, choice: Choice, now: float) -> str | None:
        """The reason for a hold, in the same words as last time unless those are old."""
        if (ticket := self.tickets.get(pod.uid)) is None:
            return choice.hold
        lasts = ticket.reason and (
            choice.changing_hands is not None or now - ticket.reason[1] < REASON_LIFE_S
        )
        if not (choice.hold and lasts):
            ticket.reason = (choice.hold, now) if choice.hold else None
        return ticket.reason[0] if ticket.reason else None

    # From the replanner, many times a second.

    def expire(self, now: float) -> None:
        cache = self._cache
        for uid, ticket in self.tickets.items():
            match ticket.state:
                case Reserved():
                    self._review_reservation(cache.pending[uid], ticket, now)
                case Absent(since) if now - since > STUCK_S and not ticket.history.stuck:
                    ticket.history.stuck = True
                    cache.revision += 1
        for uid in [uid for uid, since in self._unconfirmed.items() if now - since > UNCONFIRMED_S]:
            cache.remove_pod(uid)
            self.forget(uid)

    def due(self, plans: Plans, now: float, *, holds: bool) -> list[Pod]:
        """The pods to wake now. With `holds` false, that is every held pod."""
        starting = {job.key: (job, row) for plan in plans.values() for job, row in plan.starting()}
        self._follow(starting, now)
        passed, self._last_due = max(now - self._last_due, 0), now
        for uid in (uid for plan in plans.values() for uid in plan.patience if uid in self.tickets):
            self.tickets[uid].history.idled += passed
        due = []
        for uid, ticket in self.tickets.items():
            if isinstance(ticket.state, Queued | Reserved):
                continue
            pod = self._cache.pending[uid]
            # One that the scheduler has never tried is still in its active queue.
            is_parked = pod.scheduling.refused or ticket.tried is not None
            kept = is_parked and uid in starting and starting[uid][0].planned
            if states.is_held(ticket.state) and not (holds and self._within_max_wait(pod, now)):
                ticket.state = states.answer_changed(ticket.state, Queued())
            elif not (
                ticket.backoff.allows(now)
                and (_is_owed_a_wake(ticket, kept, now) or self._fits_now(pod, ticket, now))
            ):
                continue
            ticket.backoff.note_wake(now)
            due.append(pod)
        return due

    def _ticket(self, pod: Pod) -> QueueEntry:
        if pod.uid not in self.tickets:
            self.tickets[pod.uid] = QueueEntry(self._cache.histories.setdefault(pod.uid, WaitState()))
        return self.tickets[pod.uid]

    def _review_reservation(self, pod: Pod, ticket: QueueEntry, now: float) -> None:
        cache, node = self._cache, self._cache.storage.provisioning_on(pod)
        if node in cache.fleet.rows and now - ticket.history.came < PROVISIONING_S:
            ticket.state = states.reserved(now)
            if node != (reserved := cache.occupants[pod.uid]).node:
                cache.reserve(pod, cache.fleet.rows[node], reserved.timing, now)
        ticket.state = states.timed_out(ticket.state, now)
        if isinstance(ticket.state, Absent):
            cache.release(pod.uid)

    def _follow(self, starting: dict[str, tuple[Job, int]], now: float) -> None:
        """Expect the pods that the plan starts, and give up on those that do not come."""
        cache, missed, rows = self._cache, math.inf, []
        for uid, ticket in self.tickets.items():
            if uid not in starting and not isinstance(ticket.state, Expected):
                continue
            ticket.state = before = states.planned(ticket.state, has_gpu=uid in starting, now=now)
            if not isinstance(before, Expected):
                continue
            ticket.state = states.timed_out(before, now)
            if isinstance(ticket.state, Absent):
                job, row = starting[uid]
                missed = min(missed, before.since)
                rows.append(row)
                # With no node to offer, the scheduler does not call filter, so this is the only sign.
                ticket.history.unoffered.add(cache.fleet.nodes[row].name)
                self.no_shows += job.planned
        if rows:
            # Whoever could use that GPU has had time to ask. Otherwise each ghost would keep it in turn.
            for pod in self.waiting():
                ticket = self.tickets[pod.uid]
                if ticket.history.came < missed and could_take(cache, pod)[rows].any():
                    ticket.state = states.passed_over(ticket.state, now)
            cache.revision += 1

    def _within_max_wait(self, pod: Pod, now: float) -> bool:
        """A pod that yields to a starving one past its `max-wait` is still tried once when that ends."""
        ends, is_default = max_wait(self._cache, pod)
        history = self._cache.history(pod)
        # By the limit as it was at that try: `auto` may since have fallen to before it.
        return now < ends or (is_default and history.came >= history.held_until)

    def _fits_now(self, pod: Pod, ticket: QueueEntry, now: float) -> bool:
        """The scheduler may have retried it just before our watch heard of the change that lets it fit."""
        answer, revision = states.last_answer(ticket.state), self._cache.fit_revision
        if not isinstance(answer, TooBig) or answer.fit_revision == revision:
            return False
        if pod.work is None or ticket.offered is None:
            return False
        fits = (self._cache.estimate(pod.work, now).fits[: len(ticket.offered)] & ticket.offered).any()
        ticket.state = states.answer_changed(ticket.state, Queued() if fits else TooBig(revision))
        return bool(fits)


def _is_owed_a_wake(ticket: QueueEntry, kept: bool, now: float) -> bool:
    """`kept` says that the plan keeps a GPU for it. One wake serves until the pod has come."""
    unwoken = ticket.backoff.last < ticket.history.came
    match ticket.state:
        case Expected(since, was) if unwoken or ticket.backoff.last < since:
            return isinstance(was, Held) or (kept and now - since >= FIRST_TRY_S)
        case Absent(was=Held()):
            # It lost its GPU while its wake was being put off.
            return unwoken
    return False
