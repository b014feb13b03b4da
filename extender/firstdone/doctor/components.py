"""Whether firstdone's own pods are there and working."""

from collections.abc import Iterator

from firstdone.cluster.kinds import Kind
from firstdone.doctor.evidence import Evidence
from firstdone.doctor.figures import nodes_have_figures
from firstdone.doctor.findings import CannotCheckError, Finding, problem, warning
from firstdone.doctor.objects import OwnContainerStatus, OwnPod
from firstdone.kube import keys
from firstdone.workload.pod import has_finished

INSTALL = "Run `helm upgrade --install` or `kubectl apply -k deploy`, as docs/install.md shows."
_IMAGE_FAULTS = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")


def scheduler_runs(evidence: Evidence) -> Iterator[Finding]:
    if evidence.scheduler is None:
        yield problem(f"There is no Deployment firstdone in the namespace {evidence.home}.", INSTALL)
        yield from _stranded(evidence)
        return
    kind, controller = evidence.scheduler
    pods = _own_pods(evidence, evidence.home, "scheduler")
    if not pods:
        yield problem(
            "The scheduler has no pod.",
            f"`kubectl -n {evidence.home} describe {kind} firstdone` and the namespace's Events say why.",
        )
    for pod in pods:
        yield from _faults(pod)
    if (lease := controller.flag("extender", "--lease")) and not evidence.lease_is_held(*lease.split("/", 1)):
        if any(pod.ready for pod in pods):
            yield problem(
                f"No scheduler holds the Lease {lease}, so none is placing pods.",
                "Read kube-scheduler's log. Its leaderElection must name that Lease, and it must be allowed "
                "to update it.",
            )
        yield from _stranded(evidence)


def _stranded(evidence: Evidence) -> Iterator[Finding]:
    for pod in evidence.pods:
        if pod.spec.scheduler_name == keys.SCHEDULER_NAME and not (pod.spec.node_name or has_finished(pod)):
            yield problem(
                "Pods wait for firstdone, and no scheduler is running to take them.",
                "Get it running. Or delete them, and make them again without `schedulerName: firstdone`.",
                f"{pod.metadata.namespace}/{pod.metadata.name}",
            )


def probes_run(evidence: Evidence) -> Iterator[Finding]:
    if evidence.probe is None:
        yield warning(
            f"There is no DaemonSet firstdone-probe in the namespace {keys.PROBE_NAMESPACE}, "
            "so nodes have only the figures that you declare.",
            INSTALL,
        )
        return
    pods, wanted = _own_pods(evidence, keys.PROBE_NAMESPACE, "probe"), evidence.probe.status
    selects_none = wanted.observed_generation and not wanted.desired_number_scheduled
    if selects_none and evidence.nodes and not any(nodes_have_figures(evidence)):
        raise CannotCheckError("it selects no node, and no node lacks figures")
    if not pods or len(pods) < wanted.desired_number_scheduled:
        yield problem(
            f"The probe has pods on {len(pods)} nodes, of {wanted.desired_number_scheduled} that it selects.",
            f"`kubectl -n {keys.PROBE_NAMESPACE} describe daemonset firstdone-probe` says why. Look for a "
            "missing RuntimeClass, Pod Security, or a nodeSelector that matches no node.",
        )
    for pod in pods:
        yield from _faults(pod)


def _own_pods(evidence: Evidence, namespace: str, component: str) -> list[OwnPod]:
    ours = {"app.kubernetes.io/name": "firstdone", "app.kubernetes.io/component": component}
    return [
        pod
        for pod in evidence.listed(Kind("pods", f"/api/v1/namespaces/{namespace}/pods", OwnPod))
        if ours.items() <= (pod.metadata.labels or {}).items()
        and pod.metadata.deletion_timestamp is None
        and pod.status.phase not in ("Succeeded", "Failed")
    ]


def _faults(pod: OwnPod) -> Iterator[Finding]:
    kubectl = f"kubectl -n {pod.metadata.namespace}"
    unready = [container for container in pod.status.container_statuses if not container.ready]
    for container in unready:
        yield problem(*_why_unready(container, kubectl), pod.metadata.name)
    if not pod.ready and not unready:
        yield problem("A pod has not started.", f"`{kubectl} describe pod POD` says why.", pod.metadata.name)


def _why_unready(container: OwnContainerStatus, kubectl: str) -> tuple[str, str]:
    name, waiting = container.name, container.state.waiting.reason
    if waiting in _IMAGE_FAULTS:
        return (
            f"The image of the container {name} cannot be pulled.",
            "No image is published: run `deploy/images push REGISTRY`, and install again with those images.",
        )
    if "OOMKilled" in (container.state.terminated.reason, container.last_state.terminated.reason):
        return f"The container {name} ran out of memory.", "Raise its memory limit."
    if waiting == "CrashLoopBackOff":
        return f"The container {name} keeps exiting.", f"Read `{kubectl} logs POD -c {name} --previous`."
    return (
        f"The container {name} is not ready{f' ({waiting})' if waiting else ''}.",
        f"If it stays so, read `{kubectl} describe pod POD` and `{kubectl} logs POD -c {name}`.",
    )
