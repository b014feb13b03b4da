"""`firstdone doctor`: the cause and the fix for what goes wrong in silence."""

import textwrap
import time
from collections import Counter
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.text import Text

from firstdone.cli import common
from firstdone.doctor import Check, examine
from firstdone.doctor.evidence import Evidence
from firstdone.doctor.findings import CheckResult, Severity
from firstdone.kube.units import printable, some_of

app = typer.Typer(add_completion=False)

FOUND_A_PROBLEM = 1
# Enough to recognise a pattern. `-o json` has them all.
MOST_SUBJECTS = 8
MOST_FINDINGS = 10
_STYLES = {
    Severity.OK: "green",
    Severity.SKIPPED: "dim",
    Severity.WARNING: "yellow",
    Severity.PROBLEM: "bold red",
}


@app.command()
def command(
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    fleet: common.FleetFile = None,
    output: common.Output = common.Format.TABLE,
    scheduler_name: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The scheduler that calls the extender.",
            show_default="the installed one's, else firstdone",
        ),
    ] = None,
) -> None:
    """Find what keeps firstdone from working, and say how to fix it. It changes nothing."""
    with common.refusing_bad_input():
        source = common.open_source(kubeconfig, fleet, context)
        evidence = Evidence(source, now=time.time(), scheduler_name=scheduler_name)
        if output is common.Format.TABLE:
            evidence.raise_if_forbidden()
        verdicts = examine(evidence)
    healthy = all(verdict.status is not Severity.PROBLEM for verdict in verdicts.values())
    if output is common.Format.JSON:
        common.print_json({"ok": healthy, "checks": [_as_json(*each) for each in verdicts.items()]})
    else:
        _print(verdicts)
    if not healthy:
        raise typer.Exit(FOUND_A_PROBLEM)


def _as_json(check: Check, verdict: CheckResult) -> dict[str, Any]:
    return {
        "name": check.name,
        "title": check.title,
        "status": verdict.status,
        "skipped": verdict.skipped,
        "findings": [
            {"status": status, "cause": cause, "mend": fix, "subjects": subjects}
            for status, cause, fix, subjects in verdict.findings
        ],
    }


def _print(verdicts: dict[Check, CheckResult]) -> None:
    console = Console(highlight=False)

    def line(label: str, style: str, text: str) -> None:
        # A pipe gets whole lines, for grep.
        plain, width = printable(text), max(console.width - len(label), 20)
        lines = textwrap.wrap(plain, width, break_on_hyphens=False) if console.is_terminal else [plain]
        console.print(Text.assemble((label, style), ("\n" + " " * len(label)).join(lines)), soft_wrap=True)

    for check, verdict in verdicts.items():
        skipped = f" (not checked: {verdict.skipped})" if verdict.skipped else ""
        line(f"{verdict.status:<9}", _STYLES[verdict.status], f"{check.name}: {check.title}{skipped}")
        for finding in verdict.findings[:MOST_FINDINGS]:
            line("  cause  ", "bold", finding.cause)
            if finding.subjects:
                line("  where  ", "dim", some_of(finding.subjects, MOST_SUBJECTS))
            line("  fix    ", "dim", finding.fix)
        if len(verdict.findings) > MOST_FINDINGS:
            line("  more   ", "dim", f"{len(verdict.findings) - MOST_FINDINGS} more causes, in `-o json`")
    counts = Counter(verdict.status for verdict in verdicts.values())
    tally = ", ".join(f"{counts[status]} {status}" for status in Severity if counts[status])
    console.print(f"\n{len(verdicts)} checks: {tally}.")
