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
from firstdone.demo.scenario import Example
from firstdone.demo.tour import Placement
from firstdone.estimate.seconds import Source
from firstdone.explain.node_results import NodeResult
from firstdone.formats.profile import Figure
from firstdone.kube import keys
from firstdone.kube.objects import NodeObject
from firstdone.kube.units import rounded
from firstdone.workload.node import Node, read_node

# With the other columns, this fits a terminal of 80.
BAR_WIDTH = 32
# Each term has its own shade, so that the bars read without colour too.
_SHADES = {"wait": ("·", "red"), "load": ("▒", "cyan"), "decode": ("█", "green")}
_OTHER_TERMS = ("░", "yellow")
_INDENT = 3


class Screen:
    """The terminal, with a method for each step of the demo."""

    def __init__(self) -> None:
        self.console = Console(markup=False, highlight=False, emoji=False)
        self._refusals: set[tuple[str, str]] = set()

    def title(self, version: str) -> None:
        self.console.print(
            "firstdone sends each GPU pod to the node where it will finish first.", style="bold"
        )
        self.console.print(
            f"This is a real Kubernetes {version} control plane on loopback, with the scheduler and the "
            "extender that a cluster would get. Its nodes have no kubelet, so pods are placed but never run."
        )

    def nodes(self, nodes: Sequence[Object], *, not_measured: str | None) -> None:
        self._heading(Text("The nodes", "bold"))
        table = Table("node", "hardware", "cold load", "decoding", "figures", box=None, pad_edge=False)
        for node in nodes:
            table.add_row(*_node_row(read_node(msgspec.convert(node, NodeObject))))
        self._indented(table)
        if not_measured:
            self._indented(Text(f"This machine is not measured: {not_measured}.", "yellow"))

    def outcome(self, number: int, outcome: Placement) -> None:
        self._heading(Text(f"{number}. {outcome.job.lesson}", "bold"))
        self._indented(Text(_request(outcome.job), "dim"))
        longest = max(prospect.total for prospect in outcome.prospects if prospect.reason is None)
        table = Table.grid(padding=(0, 2))
        for prospect in outcome.prospects:
            chosen = prospect.name == outcome.node
            name = Text(f"{'→' if chosen else ' '} {prospect.name:<12}", "bold" if chosen else "")
            if prospect.reason is None:
                table.add_row(name, _bar(prospect, longest) + _figures(prospect, style=name.style))
            # Why a node is out is worth reading once.
            elif (prospect.name, prospect.reason) not in self._refusals:
                self._refusals.add((prospect.name, prospect.reason))
                table.add_row(name, Text(f"out: {prospect.reason}", "dim"))
        self._indented(table)
        for message in outcome.events:
            self._indented(Text.assemble(("Event: ", "dim"), message))

    def output(self, heading: str, command: str, printed: RenderableType, *, note: str = "") -> None:
        """What one of firstdone's commands says of the demo's cluster."""
        self._heading(Text(heading, "bold"))
        if note:
            self._indented(Text(note, "dim"))
        self._indented(Text(f"$ firstdone {command}", "dim"))
        self._indented(printed)

    def legend(self) -> None:
        shades = [Text.assemble((shade * 3, colour), f" {term}") for term, (shade, colour) in _SHADES.items()]
        self.console.print()
        self._indented(Text("   ").join([*shades, Text("→ where kube-scheduler bound the pod")]))

    def invitation(self, *, kubeconfig: Path, programs: Path, pod_file: Path) -> None:
        self._heading(Text("The cluster is yours until Ctrl-C. In another terminal:", "bold"))
        for command in (
            f"export KUBECONFIG={kubeconfig} PATH={programs}:$PATH",
            f"kubectl apply -f {pod_file}",
            "kubectl describe pod short",
            "firstdone explain --model 9b --model-size 20Gi --tokens 30k",
            "firstdone nodes",
            "firstdone queue",
            "firstdone doctor",
        ):
            self.console.print(" " * _INDENT + command, soft_wrap=True)
        self._heading(Text("New Events appear here. A pod keeps its GPU until you delete it.", "dim"))

    def event(self, pod: str, message: str) -> None:
        self._indented(Text.assemble((f"{pod}: ", "bold"), message))

    def farewell(self, *, kept: bool) -> None:
        hint = "" if kept else " To play with it, run: firstdone demo --keep"
        self._heading(Text(f"The cluster is gone.{hint}", "dim"))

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
    rates = ", ".join(f"{model}: {rounded(rate)} tokens/s" for model, rate in figures.decode_speed.items())
    return node.name, hardware, _speed(figures.cold_load_speed), rates, "declared"


def _measured(figure: Figure | None) -> str:
    return _speed(figure.value) if figure else "unknown"


def _speed(bytes_per_second: float) -> str:
    return f"{bytes_per_second / 1e9:.3g} GB/s"


def _request(job: Example) -> str:
    extras = (
        "" if job.gpus else "asks for no GPU",
        job.prefers and f"prefers {job.prefers}",
        "a Job with a PersistentVolumeClaim and a PriorityClass" if job.is_batch else "",
        "arrives just after another job" if job.behind else "",
    )
    annotations = ", ".join(f"{key}: {value}" for key, value in job.annotations.items())
    return "; ".join([annotations, *filter(None, extras)])


def _figures(prospect: NodeResult, *, style: StyleType) -> Text:
    guessed = any(term.source == Source.GUESSED.word for term in prospect.terms.values())
    return Text.assemble(
        (f" {prospect.total:>7,.1f} s  score {prospect.score:>2}", style),
        ("  guessed" if guessed else "", "yellow"),
    )


def _bar(prospect: NodeResult, longest: float) -> Text:
    terms = {"wait": prospect.wait} | {name: term.seconds for name, term in prospect.terms.items()}
    bar, elapsed = Text(), 0.0
    for name, seconds in terms.items():
        elapsed += seconds
        shade, colour = _SHADES.get(name, _OTHER_TERMS)
        cells = round(elapsed / longest * BAR_WIDTH) - len(bar)
        # A term that takes any time at all stays visible.
        bar.append(shade * max(cells, int(seconds > 0)), colour)
    bar.align("left", BAR_WIDTH)
    return bar
