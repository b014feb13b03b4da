"""A report, drawn for a terminal."""

import math
from collections.abc import Iterator

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from firstdone.kube.moments import timestamp
from firstdone.kube.units import counted, duration, rounded
from firstdone.simulate.report.comparison import Gain
from firstdone.simulate.report.summary import PeriodReport

# Nearer to 1 than this, a gain would be printed as 1.00×.
NO_DIFFERENCE = 0.005
MOST_NAMED = 5


def page(report: PeriodReport) -> RenderableType:
    parts: list[RenderableType] = [_text(_heading(report), "bold")]
    if report.wait and report.run:
        parts += ["", _times(report), "", _figures(report)]
    for gain in report.comparison.gains:
        verdict, style = _verdict(gain)
        parts += ["", _text(verdict, style), _text(_grounds(gain))]
    return Group(*parts, "", _text(" ".join(_coverage(report)), "dim"))


def _text(text: str, style: str = "") -> Text:
    """Names come from the cluster, and must not be able to drive the terminal."""
    return Text("".join(letter if letter.isprintable() else " " for letter in text), style)


def _heading(report: PeriodReport) -> str:
    period, pods = report.period, report.period.counted
    where = f" in {period.namespace}" if period.namespace else ""
    if not pods:
        since = f" since {timestamp(period.since)}" if period.since else ""
        until = f" by {timestamp(period.until)}" if period.until < math.inf else ""
        return f"No GPU pod of firstdone's is known to have finished{where}{since}{until}."
    first, last = min(pod.created for pod in pods), max(pod.ended for pod in pods)
    return f"{counted(len(pods), 'finished GPU pod')}{where}, from {timestamp(first)} to {timestamp(last)}"


def _times(report: PeriodReport) -> Table:
    numbers = [Column(name, justify="right") for name in ("mean", "median", "p90", "longest")]
    table = Table("", *numbers, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_row("wait", *map(duration, report.wait or ()))
    table.add_row("run", *map(duration, report.run or ()))
    return table


def _figures(report: PeriodReport) -> Table:
    error = "no pod that succeeded had an estimate to compare"
    if found := report.error:
        error = (
            f"{found.median:.0%} at the median and {found.p90:.0%} at p90, "
            f"over {counted(found.pods, 'pod')}; runs took {found.ratio:.2f}× their estimates"
        )
    idle = f"{_gpu_time(report.comparison.idle_gpu_seconds)}, with {counted(report.held, 'pod')} held"
    table = Table.grid(padding=(0, 3))
    for name, value in {
        "outcomes": ", ".join(f"{count:,} {outcome}" for outcome, count in report.outcomes.most_common()),
        "GPU time": _gpu_time(report.gpu_seconds),
        "idle for holds": idle,
        "estimates' error": error,
        "unplanned": ", ".join(f"{count:,} {cause}" for cause, count in report.unplanned.most_common())
        or "none",
    }.items():
        table.add_row(name, _text(value))
    return table


def _gpu_time(seconds: float) -> str:
    return (
        f"{seconds / 3600:,.1f} GPU hours"
        if seconds >= 360 or not seconds
        else f"{rounded(seconds)} GPU seconds"
    )


def _verdict(gain: Gain) -> tuple[str, str]:
    where = f"In {gain.mode} mode" if gain.mode else "Where Kubernetes alone chose"
    to_expect = " to expect from plan mode" if gain.plan is not None else ""
    factor = gain.factor
    if factor is None:
        return f"{where}, the pods were too short to compare.", ""
    if abs(factor - 1) < NO_DIFFERENCE:
        return f"{where}: no gain{to_expect}.", "bold"
    if factor > 1:
        return f"{where}: a gain of {factor:.2f}×{to_expect}.", "bold green"
    return f"{where}: a loss{to_expect}, {factor:.2f}×. Pods take {1 / factor - 1:.0%} longer.", "bold red"


def _grounds(gain: Gain) -> str:
    low, high = map(duration, gain.any_free_range)
    luck = f" (from {low} to {high}, as its choices fall)" if low != high else ""
    plan = "" if gain.plan is None else f", and {duration(gain.plan)} under plan"
    is_luck = low != high and gain.any_free_range[0] <= gain.judged <= gain.any_free_range[1]
    return (
        f"From creation to end, {counted(gain.pods, 'pod')} took {duration(gain.measured)} on average. "
        f"Replayed, they take {duration(gain.any_free)} under any-free{luck}{plan}."
        + (" So the difference may be luck." if is_luck else "")
    )


def _coverage(report: PeriodReport) -> Iterator[str]:
    period, history = report.period, report.period.history
    if history.began is None:
        yield "There is no history, so this covers only the finished pods that have not been deleted."
    elif history.dropped_until:
        yield (
            f"The history holds the latest {counted(len(history.pods), 'pod')}, "
            f"and has dropped those that ended by {timestamp(history.dropped_until)}."
        )
    else:
        yield f"The history began at {timestamp(history.began)}, and lacks the pods that were deleted before."
    if period.gathered.supposed and period.jobs:
        yield "No pod was sent to firstdone, so all count as if they had been."
    uncounted = {
        "still running": period.running,
        "pending": period.gathered.pending,
        "of other schedulers, or servers": period.ended_otherwise,
    }
    if any(uncounted.values()):
        counts = (f"{counted(count, 'pod')} {what}" for what, count in uncounted.items() if count)
        yield f"Not counted: {'; '.join(counts)}."
    if report.not_replayed:
        yield (
            f"The gain and the idle time leave out {counted(report.not_replayed, 'pod')}, "
            "whose GPUs are gone or which are past the replay's limit."
        )
    if guessed := report.comparison.guessed:
        more = f" and {len(guessed) - MOST_NAMED:,} more" if guessed[MOST_NAMED:] else ""
        yield f"Run times on {', '.join(guessed[:MOST_NAMED])}{more} are guesses, and so is the replay."
