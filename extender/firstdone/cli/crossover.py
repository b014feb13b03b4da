"""`firstdone crossover`: the number of tokens at which two nodes trade places."""

import difflib
import time
from collections.abc import Iterator
from typing import Annotated

import numpy as np
import typer

from firstdone.cli import common
from firstdone.cli.flags import annotation_flags
from firstdone.cluster.contents import build_cache, objects_of
from firstdone.estimate.crossover import Crossover, Line, find_crossover, line_of
from firstdone.estimate.hardware.cards import gpus_offered, has_gpu
from firstdone.estimate.hardware.fleet import Fleet
from firstdone.estimate.memory import misfit_reason
from firstdone.estimate.seconds import Source
from firstdone.estimate.totals import Estimates
from firstdone.kube import keys
from firstdone.kube.quantities import BadValueError, quoted
from firstdone.kube.units import duration
from firstdone.scheduler.settings import Settings
from firstdone.workload.annotations import parse_workload
from firstdone.workload.node import offers
from firstdone.workload.resources import MOST_GPUS, gpus_in

app = typer.Typer(add_completion=False)

# From here on, the 10% by which a known speed may be off moves the crossover by half.
SENSITIVE = 5


@app.command()
@annotation_flags(
    *("model", "model-size", "prompt-tokens", "model-source", "gpu-memory-needed"),
    *("concurrency", "active-size", "engine", "multi-gpu"),
)
def command(
    annotations: dict[str, str],
    nodes: Annotated[tuple[str, str], typer.Argument(metavar="NODE NODE", show_default=False)],
    gpus: Annotated[
        int | None, typer.Option(min=0, max=MOST_GPUS, help="Default: 1, or 0 if neither node has any.")
    ] = None,
    plot: common.Plot = None,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    fleet: common.FleetFile = None,
    output: common.Output = common.Format.TABLE,
    tie: common.Tie = "0.1",
) -> None:
    """Find the number of tokens at which two nodes trade places, and the edges of the tie.

    The flags that describe the job are named as a pod's annotations. Both nodes are taken to be free.
    """
    with common.refusing_bad_input():
        settings = Settings(tie=common.parse_tie(tie))
        objects = objects_of(common.open_source(kubeconfig, fleet, context), pods=False)
        cache = build_cache(objects, settings, time.time())
        rows = _rows(nodes, cache.fleet)
        pair = [cache.fleet.nodes[row] for row in rows]
        common.warn_of_nodes(pair)
        resource = next(
            (found[0] for node in pair if (found := gpus_in(node.allocatable))), keys.GPU_RESOURCE
        )
        gpus = int(any(map(has_gpu, pair))) if gpus is None else gpus
        work = parse_workload(annotations | {"tokens": "1M"}, prefix="--", gpus=gpus, gpu_resource=resource)
        estimates = cache.estimator.estimate(work, rows=np.array(rows))
        lines = [line_of(name, estimates, index) for index, name in enumerate(nodes)]

        out = {}
        for index, node in enumerate(pair):
            if not estimates.fits[index]:
                out[node.name] = misfit_reason(estimates.work, float(estimates.memory[index]))
            elif gpus > (offers(node).get(resource) or gpus_offered(node) or has_gpu(node)):
                out[node.name] = f"the job asks for {gpus} of {resource}, and it has fewer"
        if out:
            winner = next((name for name in nodes if name not in out), None)
            result = Crossover(short=winner, long=winner)
            notes = [f"The job cannot run on {name}: {reason}." for name, reason in out.items()]
        elif notes := list(_unknowns(nodes, estimates)):
            result = Crossover()
        else:
            result = find_crossover(*lines, tie=settings.tie)

        if plot and notes:
            raise BadValueError(f"there is nothing to plot. {' '.join(notes)}")
        if plot:
            from firstdone.cli.chart import draw

            draw(plot, lines, result, work=estimates.work, tie=settings.tie)
    if output is common.Format.JSON:
        for note in notes:
            common.warn(note)
        common.print_json(result._asdict())
    else:
        print("\n".join(notes or [*_lines(lines, estimates), "", *_verdict(result, settings.tie)]))


def _rows(names: tuple[str, str], fleet: Fleet) -> list[int]:
    if names[0] == names[1]:
        raise BadValueError(f"both nodes are {quoted(names[0])}: name two different ones")
    for name in names:
        if name not in fleet.rows:
            close = difflib.get_close_matches(name.lower(), fleet.rows, n=1)
            fix = f"did you mean {close[0]}?" if close else "`firstdone nodes` lists them"
            raise BadValueError(f"there is no node named {quoted(name)}; {fix}")
    return [fleet.rows[name] for name in names]


def _unknowns(nodes: tuple[str, str], estimates: Estimates) -> Iterator[str]:
    """A guess serves to rank a node last, but a crossover made from one would mean nothing."""
    for index, node in enumerate(nodes):
        if guessed := [
            name for name, term in estimates.terms.items() if term.source[index] == Source.GUESSED
        ]:
            fix = "run the probe there or declare it" if estimates.work.model_size else "give --model-size"
            yield f"The nodes cannot be compared: {node} has no figure for {' or '.join(guessed)}; {fix}."


def _lines(lines: list[Line], estimates: Estimates) -> Iterator[str]:
    width = max(len(line.node) for line in lines)
    for index, line in enumerate(lines):
        sources = ", ".join(
            f"{name} {Source(term.source[index]).word}" for name, term in estimates.terms.items()
        )
        speed = f"{1 / line.token_s:,.1f} tokens/s"
        yield f"{line.node:{width}}  {duration(line.fixed_s)} to start, then {speed} ({sources})"


def _verdict(result: Crossover, tie: float) -> Iterator[str]:
    if result.tokens is not None:
        winners = f"{result.short} wins below, {result.long} above"
        yield f"They trade places at {result.tokens:,.0f} tokens: {winners}."
    elif result.short:
        yield f"They never trade places: {result.short} wins at any number of tokens."
    else:
        yield "They take the same time at any number of tokens."
    if result.ties:
        start = f"{result.tie_from:,.0f}" if result.tie_from else "the first token"
        span = f"to {result.tie_until:,.0f} tokens" if result.tie_until else "on"
        yield f"From {start} {span} they are within {tie * 100:g}%, a tie that other criteria decide."
    if result.sensitivity and result.sensitivity >= SENSITIVE:
        yield (
            "Their speeds are close, so the crossover is sensitive: "
            f"1% of error in either speed moves it by about {result.sensitivity:.0f}%."
        )
