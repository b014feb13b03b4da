"""A report, drawn for a terminal."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from firstdone.kube.moments import timestamp
from firstdone.kube.units import counted, duration, printable, rounded, some_of
from firstdone.simulate.report.comparison import Gain
from firstdone.simulate.report.summary import PeriodReport

# Nearer to 1 than this, a gain would be printed as 1.00×.
NO_DIFFERENCE = 0.005
MOST_NAMED = 5


def page(report: PeriodReport) -> RenderableType:
    parts: list[RenderableType] = []
    for gain in reversed(gains := report.comparison.gains):
        verdict, style = _verdict(gain)
        parts.append(_text(f"{gain.mode} mode: {verdict}" if gains[1:] else verdict, style))
    parts += [_text(sentence) for sentence in (_fairness(report), _heading(report)) if sentence]
    if report.wait and report.run:
        parts += ["", _teams(report), "", _figures(report)]
    for gain in reversed(gains):
        parts += ["", _text(_grounds(gain))]
    return Group(*parts, "", _text(" ".join(_coverage(report)), "dim"))


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _heading(report: PeriodReport) -> str:
    period, pods = report.period, report.period.counted
    where = f" in {period.namespace}" if period.namespace else ""
    if not pods:
        since = f" since {timestamp(period.since)}" if period.since else ""
        until = f" by {timestamp(period.until)}" if period.until < math.inf else ""
        return f"No GPU pod of firstdone's is known to have finished{where}{since}{until}."
    first, last = min(pod.created for pod in pods), max(pod.ended for pod in pods)
    jobs = counted(len(report.jobs), "finished GPU job")
    return f"This covers {jobs}{where}, from {timestamp(first)} to {timestamp(last)}."


def _teams(report: PeriodReport) -> Table:
    numbers = [
        Column(name, justify="right", no_wrap=True)
        for name in ("jobs", "mean wait", "longest", "GPU hours", "share", "gain")
    ]
    table = Table(Column("team", overflow="fold"), *numbers, box=None, pad_edge=False, header_style="dim")
    for name, row in report.teams.items():
        waits = map(duration, (row.wait.mean, row.wait.longest) if row.wait else (0, 0))
        used, gain = f"{row.gpu_seconds / 3600:,.1f}", "-" if row.gain is None else f"{row.gain:.2f}×"
        table.add_row(_text(name), f"{row.jobs:,}", *waits, used, f"{row.share:.0%}", gain)
    return table


def _figures(report: PeriodReport) -> Table:
    rows = [
        (name, ", ".join(f"{word} {duration(seconds)}" for word, seconds in times._asdict().items()))
        for name, times in (("wait", report.wait), ("run", report.run))
        if times
    ]
    idle = f"{_gpu_time(report.comparison.idle_gpu_seconds)}, with {counted(report.held, 'pod')} held"
    rows += [("outcomes", _counts(report.outcomes)), ("GPU time", _gpu_time(report.gpu_seconds))]
    rows += [("idle for holds", idle), ("unplanned", _counts(report.unplanned) or "none")]
    if found := report.error:
        off = f"{found.median:.0%} off at the median and {found.p90:.0%} at p90"
        rows += [
            ("estimates", f"{off}, over {counted(found.pods, 'pod')}; runs took {found.ratio:.2f}× as long")
        ]
    for moment, error in report.forecasts.items():
        off = f"{duration(error.median_s)} ({error.median:.0%}) off at the median"
        held = f"the range held for {error.in_range:.0%} of {counted(error.pods, 'pod')}"
        rows += [(f"forecast {moment}s", f"{off}; {held}")]
    gangs = [job for job in report.jobs if len(job.members) > 1]
    for job in gangs[-MOST_NAMED:]:
        whole, nodes = job.whole, ", ".join(dict.fromkeys(pod.node for pod in job.members))
        ran = f"waited {duration(whole.bound - whole.created)}, ran {duration(whole.ended - whole.bound)}"
        rows += [("gang", f"{whole.namespace}/{whole.name}: {len(job.members)} pods {ran} on {nodes}")]
    if earlier := gangs[:-MOST_NAMED]:
        rows += [("", f"and {counted(len(earlier), 'earlier gang')}, which -o json lists")]
    table = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for name, value in rows:
        table.add_row(name, _text(value))
    return table


def _counts(counts: Counter[Any]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())


def _gpu_time(seconds: float) -> str:
    if 0 < seconds < 360:
        return f"{rounded(seconds)} GPU seconds"
    return f"{seconds / 3600:,.1f} GPU hours"


def _verdict(gain: Gain) -> tuple[str, str]:
    """The conclusion, and its style."""
    if (factor := gain.factor) is None:
        return "The jobs were too short to tell what firstdone gains.", ""
    took = "With firstdone, jobs took" if gain.plan is None else "With firstdone turned on, jobs would take"
    if abs(factor - 1) < NO_DIFFERENCE:
        return f"{took} as long as with Kubernetes alone: no gain.", "bold"
    change = f"{1 - 1 / factor:.0%} less time" if factor > 1 else f"{1 / factor - 1:.0%} longer"
    low, high = gain.any_free_range
    luck = ", though it may be luck" if duration(low) != duration(high) and low <= gain.judged <= high else ""
    word, style = ("gain", "bold green") if factor > 1 else ("loss", "bold red")
    return (
        f"{took} {change} than with Kubernetes alone: {duration(gain.judged)} on average, waiting included, "
        f"against {duration(gain.any_free)}. That is a {word}, {factor:.2f}×{luck}.",
        style,
    )


def _fairness(report: PeriodReport) -> str:
    gains = {name: row.gain for name, row in report.teams.items() if row.gain}
    if len(gains) < 2:
        return ""
    if not (losers := [name for name, gain in gains.items() if gain < 1 - NO_DIFFERENCE]):
        return "No team is worse off."
    worst = min(losers, key=gains.__getitem__)
    who = (
        f"{len(losers)} of {len(gains)} teams are worse off, and {worst} most"
        if losers[1:]
        else f"One team is worse off, {worst}"
    )
    return f"{who}: its jobs take {1 / gains[worst] - 1:.0%} longer."


def _grounds(gain: Gain) -> str:
    where = f"In {gain.mode} mode" if gain.mode else "Where Kubernetes alone chose"
    low, high = map(duration, gain.any_free_range)
    luck = f" (from {low} to {high}, as its choices fall)" if low != high else ""
    plan = "" if gain.plan is None else f", and {duration(gain.plan)} under firstdone's plan"
    return (
        f"{where}, {counted(gain.pods, 'pod')} took {duration(gain.measured)} from creation to end, "
        f"on average. Replayed, they take {duration(gain.any_free)} under Kubernetes alone{luck}{plan}."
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
        yield f"Run times on {some_of(guessed, MOST_NAMED)} are guesses, and so is the replay."
