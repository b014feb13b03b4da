"""An explanation, drawn for a terminal."""

import math
from collections import defaultdict
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from firstdone.cli.listing import printable
from firstdone.controller.account import describe, describe_length, inferred_values
from firstdone.estimate.seconds import Source
from firstdone.explain.inquiry import Answer
from firstdone.explain.node_results import Explanation, NodeResult
from firstdone.forecast.completions import Completions
from firstdone.kube.units import counted, duration, some_of

BAR_WIDTH = 20
_EIGHTHS = " ▏▎▍▌▋▊▉"
_COLOURS = {"wait": "red", "pull": "magenta", "startup": "yellow", "load": "cyan", "prefill": "blue"}


def print_answers(answers: Sequence[Answer], *, default_tokens: float, limit: int) -> None:
    # Names come from users, so nothing here is read as markup.
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    for answer in answers:
        subject, explanation, skipped, career, completions = answer
        if len(answers) > 1 or (subject.exists and subject.kind != "Pod"):
            pod = f", pod {subject.pod.metadata.name}" if subject.pod and subject.exists else ""
            console.print(
                "\n" * (answer is not answers[0]) + printable(f"{subject}{pod}"), style="bold reverse"
            )
        if career:
            expected = describe(career.expected) if career.expected else "firstdone recorded no estimate"
            console.print(printable(f"When it was placed: {expected}"))
            console.print(printable(career.words), style="bold")
            console.print("\nIf it were submitted now:\n" * bool(explanation), end="")
        if explanation:
            _print_explanation(console, explanation, default_tokens, limit)
        elif not career:
            console.print(f"Not ranked: {skipped}.", style="yellow")
        if completions:
            console.print(_completions(completions), style="bold")
    if sum(bool(each.explanation) for each in answers) > 1:
        console.print("\nEach was ranked as if it were the only one to be added.", style="dim")


def _completions(job: Completions) -> str:
    pods = f"the {job.pods:,} pods still to complete, {job.parallelism:,} at a time,"
    if job.finish is None:
        return f"It is not known when {pods} will all be done."
    if job.cut_short:
        return f"A deadline would stop some of {pods} before they were done."
    return f"The last of {pods} should be done in {duration(job.finish)}, on {some_of(list(job.nodes))}."


def _print_explanation(console: Console, explanation: Explanation, default_tokens: float, limit: int) -> None:
    console.print(_work(explanation, default_tokens), style="bold")
    if inferred := inferred_values(explanation.work):
        console.print("Inferred: " + ", ".join(f"{key} {value}" for key, value in inferred.items()))
    for note in filter(None, [describe_length(explanation.length)]):
        console.print(printable(f"{note[0].upper()}{note[1:]}."))
    ranked = [prospect for prospect in explanation.nodes if prospect.reason is None]
    if ranked:
        console.print()
        console.print(_table(ranked[:limit]), soft_wrap=False)
    if len(ranked) > limit:
        console.print(
            f"… and {counted(len(ranked) - limit, 'slower node')} (--limit shows more)", style="dim"
        )
    out: dict[str, list[str]] = defaultdict(list)
    for prospect in explanation.nodes[len(ranked) :]:
        out[prospect.reason or ""].append(prospect.name)
    if out:
        console.print()
    for reason, names in out.items():
        console.print(f"Out: {some_of(names)}: {reason}", style="yellow")
    console.print()
    if explanation.unplanned and explanation.unplanned.text not in explanation.verdict:
        console.print(f"Not planned: {explanation.unplanned.text}.", style="yellow")
    if explanation.unplanned is None:
        console.print(f"Its max-wait is {duration(explanation.max_wait)}.", style="dim")
    console.print(explanation.verdict, style="bold")


def _work(explanation: Explanation, default_tokens: float) -> str:
    work = explanation.work
    gpus = {0: "no GPU", 1: "1 GPU"}.get(work.gpus, f"{work.gpus} GPUs ({work.multi_gpu})")
    if not any(each.terms for each in explanation.nodes) and not work.annotated:
        return f"{gpus}, and no length to go by"
    if work.duration or any("run" in prospect.terms for prospect in explanation.nodes):
        times = [f"{duration(time)} on {gpu or 'any GPU'}" for gpu, time in work.duration]
        return ", ".join(filter(None, [work.series and f"series {work.series}", *times, gpus]))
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


def _table(prospects: list[NodeResult]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in ("node", "score", "done in", "term", "seconds", "", "figure"):
        table.add_column(
            heading,
            justify="right" if heading in ("score", "done in", "seconds") else "left",
            overflow="fold",
        )
    terms = [_terms(prospect) for prospect in prospects]
    longest = max((seconds for each in terms for _, seconds, _ in each), default=0)
    for prospect, each in zip(prospects, terms, strict=True):
        table.add_row(
            Text(prospect.name, "bold"),
            str(prospect.score),
            Text.assemble(f"{prospect.total:,.1f} s\n", (f"{prospect.low:,.0f}–{prospect.high:,.0f}", "dim"))
            if prospect.total < math.inf
            else "?",
            "\n".join(name for name, _, _ in each),
            "\n".join(f"{seconds:,.1f}" for _, seconds, _ in each),
            Text("\n").join(
                Text(_bar(seconds / longest), _COLOURS.get(name, "green")) for name, seconds, _ in each
            ),
            "\n".join(source for _, _, source in each),
        )
    return table


def _terms(prospect: NodeResult) -> list[tuple[str, float, str]]:
    wait = [("wait", prospect.wait, "planned")] if prospect.wait else []
    words = {Source.LEARNED.word: f"learned, {prospect.jobs} job{'' if prospect.jobs == 1 else 's'}"}
    return wait + [
        (name, term.seconds, words.get(term.source, term.source)) for name, term in prospect.terms.items()
    ]


def _bar(share: float) -> str:
    whole, eighths = divmod(max(1, round(share * BAR_WIDTH * 8)), 8)
    return "█" * whole + _EIGHTHS[eighths].strip()
