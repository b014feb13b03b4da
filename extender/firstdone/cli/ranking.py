"""An explanation, drawn for a terminal."""

import math
from collections import defaultdict
from collections.abc import Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from firstdone.cli import common
from firstdone.cli.timetable import width_of
from firstdone.controller.account import describe, describe_length, inferred_values
from firstdone.estimate.seconds import Source
from firstdone.explain.inquiry import Answer
from firstdone.explain.node_results import Explanation, NodeResult
from firstdone.forecast.completions import Completions
from firstdone.kube.units import counted, duration, printable, some_of

# The bars give way first when the terminal is narrow, and then a long name is folded.
WIDEST_BAR, NARROWEST_BAR = 20, 6
_EIGHTHS = " ▏▎▍▌▋▊▉"
_COLOURS = {"wait": "red", "pull": "magenta", "startup": "yellow", "load": "cyan", "prefill": "blue"}


def print_answers(answers: Sequence[Answer], *, limit: int) -> None:
    console = common.console()
    console.width, ranked = width_of(console), dict[object, Answer]()
    for answer in answers:
        subject, explanation = answer.subject, answer.explanation
        if answer is not answers[0]:
            console.print()
        if len(answers) > 1 or (subject.exists and subject.kind != "Pod"):
            pod = f", pod {subject.pod.metadata.name}" if subject.pod and subject.exists else ""
            console.print(printable(f"{subject}{pod}"), style="bold reverse")
        _print_what_happened(console, answer)
        if explanation and (first := ranked.setdefault(explanation.gang or id(answer), answer)) is not answer:
            console.print(printable(f"It is in one gang with {first.subject}, above."))
        elif explanation:
            _print_explanation(console, explanation, limit)
        elif not (answer.times or answer.written):
            console.print(printable(f"Not ranked: {answer.skipped}."), style="yellow")
        if answer.completions:
            console.print(_completions(answer.completions), style="bold")
    if len(ranked) > 1:
        console.print("\nEach was ranked as if it were the only one to be added.", style="dim")


def _print_what_happened(console: Console, answer: Answer) -> None:
    times, written = answer.times, answer.written
    if times:
        if times.expected:
            console.print(printable(f"When it was placed: {describe(times.expected)}"))
        console.print(printable(times.words), style="bold")
    elif written:
        console.print(printable(written.words), style="bold")
    if written and written.row.age is not None:
        age = duration(written.row.age)
        console.print(f"firstdone wrote that {age} ago, and rewrites it if it moves.", style="dim")
    if times and answer.explanation:
        console.print("\nIf it were submitted now:\n")


def _completions(job: Completions) -> str:
    pods = f"the {job.pods:,} pods still to complete, {job.parallelism:,} at a time,"
    if job.finish is None:
        return f"It is not known when {pods} will all be done."
    if job.cut_short:
        return f"A deadline would stop some of {pods} before they were done."
    return f"The last of {pods} should be done in {duration(job.finish)}, on {some_of(list(job.nodes))}."


def _print_explanation(console: Console, explanation: Explanation, limit: int) -> None:
    console.print(printable(_work(explanation)), style="bold")
    if inferred := inferred_values(explanation.work):
        console.print(printable("Inferred: " + ", ".join(map(" ".join, inferred.items()))))
    for note in filter(None, [describe_length(explanation.length), *explanation.work.assumptions]):
        console.print(printable(f"{note[0].upper()}{note[1:]}."))
    ranked = [result for result in explanation.nodes if result.reason is None]
    if ranked:
        console.print()
        console.print(_fitted_table(console, ranked[:limit]))
    if len(ranked) > limit:
        console.print(
            f"… and {counted(len(ranked) - limit, 'slower node')} (--limit shows more)", style="dim"
        )
    out: dict[str, list[str]] = defaultdict(list)
    for result in explanation.nodes[len(ranked) :]:
        out[result.reason or ""].append(result.name)
    if out:
        console.print()
    for reason, names in out.items():
        console.print(printable(f"Out: {some_of(names)}: {reason}"), style="yellow")
    console.print()
    if explanation.unplanned and explanation.unplanned.text not in explanation.verdict:
        console.print(f"Not planned: {explanation.unplanned.text}.", style="yellow")
    if explanation.unplanned is None:
        console.print(f"Its max-wait is {duration(explanation.max_wait)}.", style="dim")
    console.print(printable(explanation.verdict), style="bold")


def _work(explanation: Explanation) -> str:
    work, default_tokens = explanation.work, explanation.default_tokens
    gpus = {0: "no GPU", 1: "1 GPU"}.get(work.gpus, f"{work.gpus} GPUs ({work.multi_gpu})")
    if not any(each.terms for each in explanation.nodes) and not work.annotated:
        return f"{gpus}, and no length to go by"
    if work.duration or any("run" in result.terms for result in explanation.nodes):
        times = [f"{duration(time)} on {gpu or 'any GPU'}" for gpu, time in work.duration]
        return ", ".join(filter(None, [work.series and f"a run of {work.series}", *times, gpus]))
    parts = [
        work.model,
        f"{work.model_size / 2**30:.3g} GiB of weights" if work.model_size else "no size given",
        f"{work.prompt_tokens:,.0f} prompt tokens" if work.prompt_tokens else None,
        f"ranked on {default_tokens:,.0f} tokens" if work.tokens is None else f"{work.tokens:,.0f} tokens",
        f"{work.concurrency} at once" if work.concurrency > 1 else None,
        work.engine,
        "training" if work.trains else None,
        gpus,
    ]
    return ", ".join(part for part in parts if part)


def _fitted_table(console: Console, results: list[NodeResult]) -> Table:
    least = console.measure(_table(results, NARROWEST_BAR)).maximum
    return _table(results, min(NARROWEST_BAR + max(console.width - least, 0), WIDEST_BAR))


def _table(results: list[NodeResult], bar_width: int) -> Table:
    table = Table(Column("node", overflow="fold"), box=None, pad_edge=False, header_style="dim")
    for heading in ("score", "done in", "term", "seconds", "", "figure"):
        is_number = heading in ("score", "done in", "seconds")
        table.add_column(heading, justify="right" if is_number else "left", no_wrap=True)
    terms = [_terms(result) for result in results]
    longest = max((seconds for each in terms for _, seconds, _ in each), default=0)
    for result, each in zip(results, terms, strict=True):
        table.add_row(
            Text(printable(result.name), "bold"),
            str(result.score),
            Text.assemble(f"{result.total:,.1f} s\n", (f"{result.low:,.0f}–{result.high:,.0f}", "dim"))
            if result.total < math.inf
            else "?",
            "\n".join(name for name, _, _ in each),
            "\n".join(f"{seconds:,.1f}" for _, seconds, _ in each),
            Text("\n").join(
                Text(_bar(bar_width * seconds / longest), _COLOURS.get(name, "green"))
                for name, seconds, _ in each
            ),
            "\n".join(source for _, _, source in each),
        )
    return table


def _terms(result: NodeResult) -> list[tuple[str, float, str]]:
    wait = [("wait", result.wait, "planned")] if result.wait else []
    words = {Source.LEARNED.word: f"learned, {counted(result.jobs, 'job')}"}
    return wait + [
        (name, term.seconds, words.get(term.source, term.source)) for name, term in result.terms.items()
    ]


def _bar(cells: float) -> str:
    whole, eighths = divmod(max(1, round(cells * 8)), 8)
    return "█" * whole + _EIGHTHS[eighths].strip()
