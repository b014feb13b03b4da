"""Whether the nodes have figures, and whether those can be trusted."""

import math
from collections.abc import Iterator

from firstdone.doctor.evidence import Evidence
from firstdone.doctor.findings import CannotCheckError, Finding, problem, warning
from firstdone.estimate.hardware import cards, labels
from firstdone.kube import keys
from firstdone.kube.units import duration
from firstdone.workload.node import Node
from firstdone.workload.resources import gpus_in

# Three missed daily measurements, as in the alert FirstdoneProbeStale.
STALE_S = 3 * 24 * 3600

_LOAD, _DECODE = "load", "decode"
_PROBE_LOG = f"the log of the node's pod in {keys.PROBE_NAMESPACE}"
_DECLARE = f"declare {keys.PREFIX}cold-load-speed and {keys.PREFIX}memory-bandwidth on the node"


def probes_see_the_gpus(evidence: Evidence) -> Iterator[Finding]:
    for node in _nodes(evidence):
        if node.profile is None:
            continue
        for fault in node.profile.problems:
            yield problem(
                f"The probe cannot reach every GPU: {fault}",
                "Run nvidia-smi on the node. If that works, delete the probe's pod: a new one gets the GPUs.",
                node.name,
            )
        if node.profile.problems or cards.gpu_devices(node):
            continue
        if gpus_in(node.allocatable) or node.devices or labels.product(node):
            yield (problem if _missing(node) else warning)(
                "The node has GPUs and its probe sees none, so it measures only the CPU.",
                "Give the probe the GPUs: choose your platform in the chart, or apply its overlay, such as "
                "deploy/overlays/gpu-operator. docs/install.md lists them.",
                node.name,
            )


def nodes_have_figures(evidence: Evidence) -> Iterator[Finding]:
    nodes = _nodes(evidence)
    # Beside GPU nodes the others are there for other work. So are tainted ones, such as a control plane's.
    nodes = [node for node in nodes if cards.has_gpu(node)] or [node for node in nodes if not node.taints]
    gaps = [(node, _missing(node)) for node in nodes]
    lenders = {labels.twin_key(node) for node, missing in gaps if not missing} - {None}
    for node, missing in gaps:
        if not missing:
            continue
        why, fix = _why_unmeasured(node)
        lack, fix = f"There is no {' or '.join(missing)} speed, as {why}.", f"{fix}, or {_DECLARE}."
        if labels.twin_key(node) in lenders:
            yield warning(f"{lack} A twin's figures stand in.", fix, node.name)
        elif cards.has_gpu(node) and _DECODE in missing and cards.labelled_hardware(node).chip.bandwidth > 0:
            yield warning(f"{lack} The data sheet of its card stands in.", fix, node.name)
        else:
            report = problem if missing == [_LOAD, _DECODE] else warning
            yield report(f"{lack} Estimates there rest on a guess.", fix, node.name)


def figures_are_fresh(evidence: Evidence) -> Iterator[Finding]:
    for node in _nodes(evidence):
        for device in node.profile.devices if node.profile else ():
            for collector, error in device.failures.items():
                yield problem(
                    f"The probe's {collector} measurement fails: {error}",
                    f"Read {_PROBE_LOG}. To try again now, give {keys.REMEASURE} a new value on the node.",
                    node.name,
                )
            # Not the oldest figure: the interconnect's waits for as long as the other GPUs are busy.
            measured = [each.measured_at for each in device.collectors.values() if each.measured_at]
            age = evidence.now - max(measured, default=evidence.now)
            if age > STALE_S and not device.skipped and not device.failures:
                yield problem(
                    f"Figures are over {duration(STALE_S)} old, though the probe renews them daily.",
                    f"Check that the node still has a probe, and read {_PROBE_LOG}.",
                    node.name,
                )


def nodes_start_pods(evidence: Evidence) -> Iterator[Finding]:
    for name, failure in evidence.cache.health.failing(evidence.now).items():
        whose = f"the pods of {failure.namespace}" if failure.namespace else "every pod"
        yield problem(
            f"A node has just failed to start pods: {failure.reason}. It ranks last for {whose} until it "
            "starts one, or a pause ends.",
            "`kubectl describe` a failed pod there, for the kubelet's reason. Check the node's device "
            "plugin and driver, and cordon it meanwhile.",
            name,
        )


def node_annotations_are_valid(evidence: Evidence) -> Iterator[Finding]:
    for node in _nodes(evidence):
        for complaint in node.warnings:
            fix = (
                "Run the same release of the probe, the extender and this command, and restart the probe."
                if complaint.startswith(keys.PROBE_PREFIX)
                else "Correct it with `kubectl annotate --overwrite node`. Until then it counts as missing."
            )
            yield problem(complaint, fix, node.name)


def _nodes(evidence: Evidence) -> list[Node]:
    if not evidence.nodes:
        raise CannotCheckError("there are no nodes")
    return evidence.nodes


def _missing(node: Node) -> list[str]:
    hardware = cards.gpu_hardware(node) if cards.has_gpu(node) else cards.cpu_hardware(node)
    known = {
        _LOAD: not math.isnan(hardware.figures.cold_load.value),
        _DECODE: bool(node.declared.decode_speed) or not math.isnan(hardware.chip.bandwidth),
    }
    return [name for name, is_known in known.items() if not is_known]


def _why_unmeasured(node: Node) -> tuple[str, str]:
    if node.profile is None:
        return (
            "no probe has reported",
            "Give a new probe a few minutes. Else check that the DaemonSet firstdone-probe selects the node "
            "and tolerates its taints",
        )
    devices = cards.gpu_devices(node) if cards.has_gpu(node) else node.profile.devices
    if not devices:
        return "the probe sees no GPU", "Let the probe see the GPUs"
    if skipped := next((device.skipped for device in devices if device.skipped), None):
        return f"the probe is waiting ({skipped})", "Leave a GPU free for a few minutes"
    return "the probe has not finished a measurement", f"Give it a few minutes, then read {_PROBE_LOG}"
