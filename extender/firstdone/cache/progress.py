"""When running pods will end, by how far they say they have come. In doubt it says nothing."""

import math
from collections.abc import KeysView
from dataclasses import dataclass
from typing import NamedTuple

from firstdone.workload.pod import Pod
from firstdone.workload.progress import Point, Sighting, Tail

# Logs count in whole seconds, so a pace needs a few of them.
_SHORTEST_SPAN_S = 4.0
# Progress has stopped after a silence of so many of its longest gaps, and of this share of its time so far,
# which leaves room for a checkpoint.
_SILENT_GAPS, _SILENT_SHARE = 5, 0.1
# After its last step a job may save its work, and its kubelet takes a moment to say that it has ended.
_SAVING_SHARE, _EXITING_S = 0.03, 5.0
# A pod that is always about to end would be waited for without end.
_MOST_OVERRUNS = 3
# Past this, an end is no date.
_LONGEST_S = 1e9


class Expected(NamedTuple):
    """When a pod should end, with a range."""

    end: float
    low: float
    high: float
    # It has made no progress for long, by its own pace.
    stopped: bool = False


@dataclass(slots=True)
class _Counter:
    """One counter of a pod's steps, over all the looks at it."""

    seen: Sighting
    # Our time less its clock's. No line is seen before it is written, so the least is the truest.
    offset: float
    # When it, or a bar within it, was last seen to move, and when it was last seen at all.
    moved: float
    looked: float
    is_first: bool = True

    def is_continued_by(self, new: Sighting) -> bool:
        old = self.seen
        return new.total == old.total and new.last.done >= old.last.done and new.last.clock >= old.last.clock

    def yields_to(self, new: Sighting, now: float) -> bool:
        """The job's bar is the one that has run longest, until it is full or has begun again."""
        old = self.seen
        is_over = _is_full(old) or (old.total == new.total and self.looked < now)
        # Before its first step a bar shows no time, though whole bars may come and go within it.
        ran = old.last.clock if old.last.done else math.inf
        is_longer = (new.is_whole, new.last.clock) > (old.is_whole, ran)
        return is_longer or (is_over and not _is_full(new))

    def extend(self, new: Sighting, now: float) -> None:
        old, self.looked = self.seen, now
        if new.last.done > old.last.done:
            self.moved, self.offset = now, min(self.offset, now - new.last.clock - new.lag[0])
            # An annotation shows one point at a time.
            unseen = 0 if new.gap else new.first.clock - old.last.clock
            first = old.first if old.first.done else new.first
            self.seen = new._replace(first=first, gap=max(old.gap, new.gap, unseen))

    def paces(self) -> tuple[float, float] | None:
        """The likely seconds a step, and another that is as slow or slower."""
        seen, (done, clock) = self.seen, self.seen.last
        steps, span = done - seen.first.done, clock - seen.first.clock
        # It has the pauses of the whole run in it, but is far too quick for a job that has resumed.
        mean = clock / done if seen.from_zero and done else 0.0
        if steps > 0 and span >= _SHORTEST_SPAN_S:
            slowest = max(span / steps, mean)
            return span / steps if 2 * span > clock or 2 * steps > done else slowest, slowest
        # The first few steps have the warming up in them.
        if mean and done >= min(seen.total / 100, 10) and clock >= 4 * (span + _SHORTEST_SPAN_S):
            return (max(seen.pace or 0, mean),) * 2
        return None

    def expected(self, now: float, looked: float) -> Expected | None:
        if (paces := self.paces()) is None:
            return None
        seen, at, (pace, slower) = self.seen, self.offset + self.seen.last.clock, paces
        steps, span = seen.total - seen.last.done, seen.last.clock - seen.first.clock
        ran = seen.last.clock if seen.from_zero else span
        step = max(seen.gap, min(pace, ran), 1.0)
        # One value of an annotation does not say how often it is written.
        gap = step if seen.gap or seen.pace else max(step, ran / _SILENT_GAPS)
        stopped = looked - self.moved > seen.lag[1] + max(_SILENT_GAPS * gap, _SILENT_SHARE * ran)
        # A pause that has been seen puts the rest off.
        at = max(at, looked - seen.lag[1] - gap)
        left = steps * pace
        # The less of it has been watched, the less its pace says of the rest.
        doubt = min(0.05 + 0.03 * math.sqrt(left / max(span, 0.1 * ran)) + 2 / max(span, ran), 0.6)
        high = at + max(left * (1 + doubt), steps * slower) + step + _SAVING_SHARE * ran + _EXITING_S
        if left > _LONGEST_S or (stopped and not steps and not seen.is_whole) or (now > high and not stopped):
            return None
        return Expected(
            max(at + left, now), max(at + left / (1 + doubt) - seen.lag[0], now), max(high, now), stopped
        )


@dataclass(slots=True)
class _Try:
    """What one run of a pod's container has said."""

    started: float
    # The annotation as last seen, which may be left over from the try before.
    said: tuple[float, float] | None = None
    annotated: _Counter | None = None
    logged: _Counter | None = None
    # The other bars at the last look, and whether its plain bars are known to be of single epochs.
    others: tuple[Point, ...] = ()
    by_epochs: bool = False
    # Of several epochs, an unlabelled bar may count one. None once it is known to count them all.
    epochs: float | None = None
    # The moment by which it should have ended whatever befell it, and how many such it has outlived.
    promised: float = math.inf
    overruns: int = 0

    def read(self, tail: Tail, now: float) -> None:
        counter, others = self.logged, list(tail.sightings)
        if counter and (same := next(filter(counter.is_continued_by, others), None)):
            counter.extend(same, now)
            others.remove(same)
        points, self.others = self.others, tuple(each.last for each in others)
        self.by_epochs |= tail.by_epochs
        self.epochs = None if tail.by_trainer else self.epochs
        if not others:
            return
        outer = next((each for each in others[:-1] if not each.last.done), None)
        new = max(
            others, key=lambda each: (each.is_whole, each is outer, not _is_full(each), each.last.clock)
        )
        # A Trainer that prints its loss has taken a step, so it has given up a bar that shows none.
        if counter is None or counter.yields_to(new, now) or (tail.by_trainer and not counter.seen.last.done):
            earliest = self.started if new.from_zero else -math.inf
            self.logged = _Counter(
                new, max(now - new.last.clock - new.lag[0], earliest), now, now, not counter
            )
        else:
            counter.moved, counter.looked = counter.moved if points == self.others else now, now


class Progress:
    """By pod uid. The annotation outranks the log."""

    def __init__(self) -> None:
        self._tries: dict[str, _Try] = {}

    @property
    def uids(self) -> KeysView[str]:
        """The pods of which `expected` may say something."""
        return self._tries.keys()

    def note(self, pod: Pod, now: float) -> None:
        """For each version of a bound pod."""
        if not (pod.progress or pod.uid in self._tries) or not (run := self._try(pod, now)):
            return
        if pod.progress == run.said:
            return
        run.said = pod.progress
        if pod.progress is None:
            run.annotated = None
            return
        point = Point(pod.progress[0], now - run.started)
        new = Sighting(pod.progress[1], point, point)
        if run.annotated and run.annotated.is_continued_by(new):
            run.annotated.extend(new, now)
        else:
            run.annotated = _Counter(new, run.started, now, now)
        self._count_overrun(pod.uid, now)

    def note_log(self, pod: Pod, tail: Tail, now: float) -> None:
        if not (tail.sightings or tail.by_epochs or tail.by_trainer) or not (run := self._try(pod, now)):
            return
        run.read(tail, now)
        self._count_overrun(pod.uid, now)

    def forget(self, uid: str) -> None:
        self._tries.pop(uid, None)

    def expected(self, uid: str, now: float) -> Expected | None:
        if (run := self._tries.get(uid)) is None or run.overruns >= _MOST_OVERRUNS:
            return None
        if run.annotated:
            return run.annotated.expected(now, looked=now)
        if not (counter := run.logged) or not (found := counter.expected(now, counter.looked)):
            return None
        if not counter.seen.is_labelled and run.epochs not in (None, 1, counter.seen.total):
            return None
        # A bar that is shorter than all that came before it is an evaluation's, or a later epoch's.
        is_a_part = run.by_epochs or found.end - counter.offset < counter.offset - run.started
        is_whole = counter.seen.is_whole or (counter.is_first and run.epochs is None)
        return None if is_a_part and not is_whole else found

    def _try(self, pod: Pod, now: float) -> _Try | None:
        """A hand-written pod may say when it was bound, and nothing of its containers."""
        old, started = self._tries.get(pod.uid), pod.started or (None if pod.container else pod.bound)
        if started is None or started > now:
            if old:
                self._tries[pod.uid] = _Try(math.inf, pod.progress)
            return None
        if old is None or old.started != started:
            self._tries[pod.uid] = _Try(started, old.said if old else None, epochs=pod.epochs)
        return self._tries[pod.uid]

    def _count_overrun(self, uid: str, now: float) -> None:
        run = self._tries[uid]
        if now > run.promised:
            run.overruns, run.promised = run.overruns + 1, math.inf
        if found := self.expected(uid, now):
            slack = found.high - now + _SILENT_SHARE * (now - run.started)
            run.promised = min(run.promised, found.high + slack)


def _is_full(seen: Sighting) -> bool:
    return seen.last.done >= seen.total
