"""The states of a pending pod, and the transitions between them. docs/architecture.md draws them.

Each transition is a pure function that returns the next state. `queue` decides when one happens.
"""

import math
from dataclasses import dataclass, replace

# A binding reaches the watch in milliseconds. One that has not by now has failed.
RESERVATION_S = 3.0
# How long a free GPU is kept for the pod that the plan gave it to. Enough for a wake and a second's backoff.
CLAIM_S = 2.5
# Between two wakes of one pod, so that one that keeps being refused cannot make them loop.
FIRST_GAP_S, LONGEST_GAP_S = 0.25, 16.0


@dataclass(slots=True)
class Backoff:
    """The gap doubles with each wake, and starts afresh after a quiet spell."""

    last: float = -math.inf
    gap: float = FIRST_GAP_S

    def allows(self, now: float) -> bool:
        return now - self.last >= self.gap

    def note_wake(self, now: float) -> None:
        gap = FIRST_GAP_S if now - self.last > 2 * LONGEST_GAP_S else self.gap
        self.last, self.gap = now, min(2 * gap, LONGEST_GAP_S)


@dataclass(frozen=True, slots=True)
class Queued:
    """It waits for the scheduler to try it, or for a GPU. We have refused it nothing."""


@dataclass(frozen=True, slots=True)
class Held:
    """Filter kept it from a free GPU, so it is ours to wake."""


@dataclass(frozen=True, slots=True)
class TooBig:
    """It fitted none of the nodes on offer."""

    # The cache's, when that was last known to be so.
    fit_revision: int


Waiting = Queued | Held | TooBig


@dataclass(frozen=True, slots=True)
class Expected:
    """The plan gives it a free GPU, and it has yet to come for it."""

    since: float
    was: Waiting


@dataclass(frozen=True, slots=True)
class Absent:
    """It did not take a GPU that it could have, so the plan leaves it out until it reaches filter again."""

    since: float
    was: Waiting


@dataclass(frozen=True, slots=True)
class Reserved:
    """Filter let it through, and it counts as running until the watch tells of its binding."""

    until: float


State = Waiting | Expected | Absent | Reserved


def last_answer(state: State) -> Waiting | Reserved:
    """What filter last made of the pod."""
    return state.was if isinstance(state, Expected | Absent) else state


def is_held(state: State) -> bool:
    return isinstance(last_answer(state), Held)


def reserved(now: float) -> State:
    return Reserved(now + RESERVATION_S)


def planned(state: State, *, has_gpu: bool, now: float) -> State:
    """A plan gives the pod a free GPU, or does not."""
    match state:
        case Expected(was=was) if not has_gpu:
            return was
        case Queued() | Held() | TooBig() if has_gpu:
            return Expected(now, state)
    return state


def timed_out(state: State, now: float) -> State:
    """The pod has not come for its GPU, or its binding has not been heard of."""
    match state:
        case Expected(since, was) if now - since > CLAIM_S:
            return Absent(now, was)
        case Reserved(until) if now > until:
            return Absent(now, Queued())
    return state


def passed_over(state: State, now: float) -> State:
    """A GPU that it could use stood free for another pod. One that we hold was not meant to come for it."""
    was = last_answer(state)
    return Absent(now, was) if isinstance(was, Queued | TooBig) and not isinstance(state, Absent) else state


def answer_changed(state: State, answer: Waiting) -> State:
    """Filter's last answer no longer stands: a hold has ended, say."""
    return replace(state, was=answer) if isinstance(state, Expected | Absent) else answer
