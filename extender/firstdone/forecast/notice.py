"""One pod's forecast as its owner is told it: an Event's words, and the same as data in its annotation."""

from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple, Self

import msgspec

from firstdone.forecast.forecast import gpus_of
from firstdone.forecast.rows import ForecastRow, GangSummary, PodState
from firstdone.kube.units import duration, some_of
from firstdone.workload.pod import Pod

REASON = "Forecast"
# A moment has moved when it is off by this share of the time left until it, and by more than a binding takes.
MOVED_SHARE, LEAST_MOVE_S = 0.15, 2.0
# Times that are nearer than this are given to the second.
_NEAR_S = 600.0
# In the year 2286. A later moment is no date.
_LAST_MOMENT = 1e10

Moment = Annotated[float, msgspec.Meta(ge=0, le=_LAST_MOMENT)]


class When(NamedTuple):
    """A moment, with the soonest and the latest that it should be."""

    at: Moment
    low: Moment
    high: Moment

    def differs_from(self, old: "When", now: float) -> bool:
        """It has moved by a good part of itself, has left the old range, or is known twice as closely."""
        slack = max(MOVED_SHARE * (max(self.at, old.at) - now), LEAST_MOVE_S)
        is_outside = not old.low - LEAST_MOVE_S <= self.at <= old.high + LEAST_MOVE_S
        is_narrower = old.high - old.low > max(2 * (self.high - self.low), slack)
        return abs(self.at - old.at) > slack or is_outside or is_narrower


class Notice(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """Fields may be added, but none renamed: the commands of other releases read it."""

    made: Moment
    state: PodState
    gpus: int
    bound: bool = False
    node: str | None = None
    start: When | None = None
    end: When | None = None
    place: int | None = None
    reason: str = ""
    gang: GangSummary | None = None
    # Only the extender may read logs, so the commands take this from here.
    progress: Literal["moving", "stopped"] | None = None

    @classmethod
    def of(cls, row: ForecastRow, now: float) -> Self:
        return cls(
            made=now,
            state=row.state,
            gpus=gpus_of(row.pod),
            bound=bool(row.pod.node),
            node=row.node,
            start=when(now, row.start, row.start_range),
            end=when(now, row.finish, row.finish_range),
            place=row.place,
            reason=row.reason,
            gang=row.gang,
            progress=row.progress and ("stopped" if row.progress.stopped else "moving"),
        )

    def row(self, pod: Pod, now: float) -> ForecastRow:
        """As of `now`. What should have happened already is due at once."""
        # Only the extender knows how many GPUs its claims come to.
        found = ForecastRow(msgspec.structs.replace(pod, gpus=self.gpus), self.state, self.node)
        found = found._replace(
            reason=self.reason, place=self.place, gang=self.gang, age=max(now - self.made, 0)
        )
        if self.start:
            start, low, high = (max(each - now, 0.0) for each in self.start)
            found = found._replace(start=start, start_range=(low, high))
        if self.end:
            finish, low, high = (max(each - now, 0.0) for each in self.end)
            found = found._replace(finish=finish, finish_range=(low, high))
        return found

    def is_news_after(self, old: "Notice") -> bool:
        if self._gist != old._gist:
            return True
        if self.place and old.place and abs(self.place - old.place) > 2 * MOVED_SHARE * old.place:
            return True
        pairs = (self.start, old.start), (self.end, old.end)
        return any(new and was and new.differs_from(was, self.made) for new, was in pairs)

    def words(self, now: float) -> str:
        """Each time is by the clock too, since an Event is read long after it was written."""
        who = f"Its gang {self.gang.name}, of {self.gang.pods} pods," if self.gang else "It"
        where = some_of(self.gang.nodes) if self.gang else self.node
        end = self.end and f"end {_in_words(self.end, now)}"
        if self.bound:
            first = f"{who} is on {where}" + (f", and should {end}." if end else ".")
        elif self.start:
            first = f"{who} should start on {where} {_in_words(self.start, now)}"
            first += f", and {end}." if end else "."
        else:
            first = f"{who} {'cannot start' if self.state is PodState.STUCK else 'is waiting'}."
        place = f" It is number {self.place} in the queue." if self.place else ""
        why = f"Why: {self.reason}" if self.bound or self.start else self.reason[:1].upper() + self.reason[1:]
        return f"{first}{place} {why}."

    @property
    def _gist(self) -> object:
        """Without the reason for a wait that has times, whose particulars change with each plan."""
        awaited = self.node if self.state is PodState.HELD and self.place == 1 else None
        gang = self.gang if self.bound else self.gang and self.gang.pods
        return self.state, self.bound, gang, not self.end, awaited if self.start else self.reason


def when(now: float, seconds: float | None, within: tuple[float, float] | None) -> When | None:
    if seconds is None or within is None or now + seconds > _LAST_MOMENT:
        return None
    return When._make(round(min(now + each, _LAST_MOMENT), 1) for each in (seconds, *within))


def _in_words(moments: When, now: float) -> str:
    """Such as "in about 12 min, at 14:05 UTC (13:58 to 14:20)"."""
    today, left = datetime.fromtimestamp(now, UTC).date(), max(moments.at - now, 0)
    dates = [datetime.fromtimestamp(each, UTC) for each in moments]
    form = "%H:%M:%S" if left < _NEAR_S else "%H:%M"
    if any(each.date() != today for each in dates):
        form = f"{'%b %d' if dates[-1].year == today.year else '%Y-%m-%d'} {form}"
    at, low, high = (each.strftime(form) for each in dates)
    return f"in about {duration(left)}, at {at} UTC ({low} to {high})"
