"""The demo, drawn for a terminal."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.style import StyleType
from rich.table import Table
from rich.text import Text

from firstdone.demo.dict_api import Object
from firstdone.demo.lab import Run, mean_completion
from firstdone.demo.scenario import GPU_JOBS, LAB_CARDS, TEAMS, THIS_MACHINE, Example
from firstdone.estimate.seconds import Source
from firstdone.explain.node_results import NodeResult
from firstdone.formats.profile import Figure
from firstdone.kube import keys
from firstdone.kube.objects import NodeObject
from firstdone.kube.units import rounded
from firstdone.workload.node import Node, read_node

# With the other columns, this fits a terminal of 80.
BAR_WIDTH, TEAM_BAR_WIDTH = 32, 14
# Each term has its own shade, so that the bars read without colour too.
_SHADES = {"wait": ("·", "red"), "load": ("▒", "cyan"), "decode": ("█", "green")}
_OTHER_TERMS = ("░", "yellow")
_INDENT = 3


class Screen:
    """The terminal, with a method for each step of the demo."""

    def __init__(self) -> None:
        self.console = Console(markup=False, highlight=False, emoji=False)

    def title(self, version: str) -> None:
        self.console.print("firstdone sends each GPU job to where it will finish first.", style="bold")
        self.console.print(
            f"This is a real Kubernetes {version} control plane on this machine. Its GPUs are pretend: "
            "a job is really scheduled, and then only holds its GPU for a set time."
        )

    def lab(self, before: Sequence[Run], after: Sequence[Run]) -> None:
        self._heading(Text("1. Label a namespace, and change no manifest", "bold"))
        fleet = ", ".join(f"{gpus} × {name.upper()}" for name, (_, gpus, _) in LAB_CARDS.items())
        scene = f"Four made-up teams share {fleet}. Their {len(before)} jobs, of a few seconds each,"
        self._indented(Text(f"{scene} ran once with Kubernetes alone, and once after:"))
        self._command(f"kubectl label namespace {TEAMS[0]} {keys.SCHEDULE}=true   # and so on")
        means = {team: [mean_completion(runs, team) for runs in (before, after)] for team in (*TEAMS, None)}
        longest = max(map(max, means.values()))
        table = Table(
            "mean time to finish", "Kubernetes alone", "with firstdone", "", box=None, pad_edge=False
        )
        for team, (old, new) in means.items():
            bars = (
                Text.assemble(f"{seconds:4.1f} s ", ("█" * round(seconds / longest * TEAM_BAR_WIDTH), colour))
                for seconds, colour in ((old, "red"), (new, "green"))
            )
            change = f"{abs(new / old - 1):4.0%} {'less' if new < old else 'more'}"
            table.add_row(team or "all jobs", *bars, change, style="" if team else "bold")
        self.console.print()
        self._indented(table)

    def forecast(self, run: Run, told: float, message: str) -> None:
        self._heading(Text("2. A job that waits is told when it will run", "bold"))
        self._command(f"kubectl describe pod {run.job.name} -n {run.job.team}")
        self.event("Forecast", message)
        waited, took = run.start - told, run.end - told
        self._indented(Text(f"It started on {run.node} {waited:.1f} s later, and ended after {took:.1f} s."))

    def nodes(self, nodes: Sequence[Object], *, not_measured: str | None) -> None:
        self._heading(Text("3. With two annotations, a job's time on each node is known beforehand", "bold"))
        table = Table("node", "hardware", "loads at", "generates at", "figures", box=None, pad_edge=False)
        for node in nodes:
            table.add_row(*_node_row(read_node(msgspec.convert(node, NodeObject))))
        self._indented(table)
        if not_measured:
            self._indented(Text(f"This machine is not measured: {not_measured}.", "yellow"))
        shades = [Text.assemble((shade * 3, colour), f" {term}") for term, (shade, colour) in _SHADES.items()]
        self.console.print()
        self._indented(Text("   ").join([*shades, Text("→ where the job went")]))

    def placement(self, job: Example, expected: Sequence[NodeResult], node: str, message: str) -> None:
        self.console.print()
        self._indented(Text(job.lesson, "bold"))
        self._indented(
            Text(f"{keys.PREFIX}model-size: {job.size}   {keys.PREFIX}tokens: {job.tokens}", "dim")
        )
        longest = max(each.total for each in expected if each.reason is None)
        table = Table.grid(padding=(0, 2))
        for each in (each for each in expected if not job.gpus or each.name != THIS_MACHINE):
            arrow, style = ("→", "bold") if each.name == node else (" ", "")
            name = Text(f"{arrow} {each.name:<12}", style)
            if each.reason is None:
                table.add_row(name, _bar(each, longest) + _figures(each, style=name.style))
            else:
                table.add_row(name, Text(f"out: {each.reason}", "dim"))
        self._indented(table)
        # For the others it would only repeat the bars.
        if job is GPU_JOBS[0] or job.behind:
            self.event("Event", message)

    def invitation(self, *, kubeconfig: Path, programs: Path, pod_file: Path) -> None:
        self._heading(Text("The cluster is yours until Ctrl-C. In another terminal:", "bold"))
        for command in (
            f"export KUBECONFIG={kubeconfig} PATH={programs}:$PATH",
            f"kubectl apply -f {pod_file}",
            "kubectl describe pod short",
            "firstdone explain --model-size 20Gi --tokens 30k",
            "firstdone nodes",
            "firstdone queue",
            "firstdone doctor",
        ):
            self.console.print(" " * _INDENT + command, soft_wrap=True)
        self._heading(Text("New Events appear here. A pod keeps its GPU until you delete it.", "dim"))

    def event(self, label: str, message: str) -> None:
        self._indented(Text.assemble((f"{label}: ", "dim"), message))

    def farewell(self, *, kept: bool) -> None:
        hint = "" if kept else " To play with it, run: firstdone demo --keep"
        self._heading(Text(f"The cluster is gone.{hint}", "dim"))

    def _command(self, line: str) -> None:
        self._indented(Text(f"$ {line}", "cyan"))

    def _heading(self, text: Text) -> None:
        self.console.print()
        self.console.print(text)

    def _indented(self, item: RenderableType) -> None:
        self.console.print(Padding.indent(item, _INDENT))


def _node_row(node: Node) -> tuple[str, ...]:
    if node.profile:
        device = node.profile.devices[0]
        bandwidth = f"memory {_measured(device.memory_bandwidth)}"
        return node.name, device.name, _measured(device.cold_load), bandwidth, "measured"
    figures = node.declared
    assert figures.gpu_memory and figures.cold_load_speed
    hardware = f"{node.allocatable[keys.GPU_RESOURCE]:.0f} × {figures.gpu_memory / 2**30:.0f} GiB GPU"
    (rate,) = figures.decode_speed.values()
    return node.name, hardware, _speed(figures.cold_load_speed), f"{rounded(rate)} tokens/s", "declared"


def _measured(figure: Figure | None) -> str:
    return _speed(figure.value) if figure else "unknown"


def _speed(bytes_per_second: float) -> str:
    return f"{bytes_per_second / 1e9:.3g} GB/s"


def _figures(result: NodeResult, *, style: StyleType) -> Text:
    guessed = any(term.source == Source.GUESSED.word for term in result.terms.values())
    return Text.assemble(
        (f" {result.total:>7,.1f} s", style),
        ("  guessed" if guessed else "", "yellow"),
    )


def _bar(result: NodeResult, longest: float) -> Text:
    terms = {"wait": result.wait} | {name: term.seconds for name, term in result.terms.items()}
    bar, elapsed = Text(), 0.0
    for name, seconds in terms.items():
        elapsed += seconds
        shade, colour = _SHADES.get(name, _OTHER_TERMS)
        cells = round(elapsed / longest * BAR_WIDTH) - len(bar)
        # A term that takes any time at all stays visible.
        bar.append(shade * max(cells, int(seconds > 0)), colour)
    bar.align("left", BAR_WIDTH)
    return bar
