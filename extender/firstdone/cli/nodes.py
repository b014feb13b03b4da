"""`firstdone nodes`: where each node's load time goes, and what would help."""

import time
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table

from firstdone.cache.health import Failure, NodeHealth
from firstdone.cli import common
from firstdone.cluster.contents import Objects, objects_in_cluster, objects_in_file
from firstdone.cluster.kinds import PODS
from firstdone.diagnosis.advice import Diagnosis, diagnose
from firstdone.diagnosis.bottleneck import GB
from firstdone.estimate.hardware.cards import gpu_name
from firstdone.kube.client import Api, ApiError
from firstdone.kube.quantities import BadValueError, quoted
from firstdone.kube.units import duration
from firstdone.kube.watch import list_pages
from firstdone.workload.node import Node, read_node

app = typer.Typer(add_completion=False)

_HEADINGS = ("cold\nGB/s", "warm\nGB/s", "link\nGB/s", "disk\ns/GB", "loader\ns/GB", "link\ns/GB")


@app.command()
def command(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NODE]...", help="Default: all.")] = None,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    fleet: common.FleetFile = None,
    output: common.Output = common.Format.TABLE,
) -> None:
    """Split each node's load time among disk, loader and link, and say what would help."""
    now = time.time()
    with common.refusing_bad_input():
        source = common.open_source(kubeconfig, fleet, context)
        objects = objects_in_file(source) if isinstance(source, Path) else _nodes_and_any_pods(source)
        nodes = {node.name: node for node in map(read_node, objects.nodes)}
        common.warn_of_nodes(nodes.values())
        if missing := [name for name in names or () if name not in nodes]:
            raise BadValueError(f"there is no node named {quoted(missing[0])}")
    health = NodeHealth()
    for pod in objects.pods:
        health.note(pod, now)
    failing, diagnosed = health.failing(now), []
    for node in map(nodes.__getitem__, names or sorted(nodes)):
        split, findings = diagnose(node.profile, node.declared)
        trouble = [_described(failing[node.name], now)] if node.name in failing else []
        diagnosed.append((node, Diagnosis(split, (*trouble, *findings))))
    if output is common.Format.JSON:
        rows = [
            _as_json(node, diagnosis) | {"failing": node.name in failing} for node, diagnosis in diagnosed
        ]
        common.print_json({"nodes": rows})
    else:
        _print(diagnosed, now)


def _nodes_and_any_pods(api: Api) -> Objects:
    """Pods only tell which nodes are failing, so the right to list them is not needed."""
    objects = objects_in_cluster(api, pods=False)
    try:
        objects.pods = [pod for page, _ in list_pages(api, PODS) for pod in page]
    except ApiError as error:
        common.warn(f"cannot tell which nodes fail to start pods: {error}")
    return objects


def _described(failure: Failure, now: float) -> str:
    whose = f" for the pods of {failure.namespace}" if failure.namespace else ""
    return (
        f"It is failing: {failure.reason}, {failure.pods} of late. It ranks last{whose} until it starts one, "
        f"or for {duration(failure.until - now)} more."
    )


def _as_json(node: Node, diagnosis: Diagnosis) -> dict[str, Any]:
    split = diagnosis.split
    return {
        "name": node.name,
        "cold_load_gb_s": split.cold and split.cold / GB,
        "warm_load_gb_s": split.warm and split.warm / GB,
        "link_gb_s": split.link and split.link / GB,
        "disk_s_per_gb": split.disk_s,
        "other_s_per_gb": split.other_s,
        "loader_s_per_gb": split.loader_s,
        "link_s_per_gb": split.link_s,
        "cold_bottleneck": split.cold_bottleneck,
        "warm_bottleneck": split.warm_bottleneck,
        "findings": diagnosis.findings,
    }


def _print(diagnosed: list[tuple[Node, Diagnosis]], now: float) -> None:
    console = common.console()
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("node", overflow="fold")
    for heading in _HEADINGS:
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("held back by\ncold, warm", no_wrap=True)
    # Nodes that are declared alike have the same findings, which are printed once.
    alike: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for node, (split, findings) in diagnosed:
        speeds = (speed and speed / GB for speed in (split.cold, split.warm, split.link))
        cells = (
            "-" if value is None else f"{value:.2f}"
            for value in (*speeds, split.disk_s, split.loader_s, split.link_s)
        )
        table.add_row(node.name, *cells, f"{split.cold_bottleneck or '-'}, {split.warm_bottleneck or '-'}")
        alike[_description(node, now), findings].append(node.name)
    console.print(table if diagnosed else "There are no nodes.")
    for (description, findings), names in alike.items():
        console.print(f"\n{', '.join(names)} ({description})", style="bold", soft_wrap=True)
        for finding in findings:
            console.print(f"- {finding}", soft_wrap=True)


def _description(node: Node, now: float) -> str:
    """The card, and where its figures came from."""
    declared = {
        "cold": node.declared.cold_load_speed,
        "warm": node.declared.warm_load_speed,
        "link": node.declared.link_speed,
    }
    times = [
        device.measured_at for device in (node.profile.devices if node.profile else ()) if device.measured_at
    ]
    parts = [
        gpu_name(node) or ("the probe sees no GPU" if node.profile else None),
        f"{', '.join(name for name, speed in declared.items() if speed)} declared"
        if any(declared.values())
        else None,
        f"measured {duration(max(0, now - min(times)))} ago" if times else "not measured by a probe",
    ]
    return "; ".join(part for part in parts if part)
