"""Whether firstdone's own pods are there and working, and what they store can be read."""

from collections.abc import Iterator
from itertools import filterfalse

from firstdone.cluster import config_map
from firstdone.cluster.presence import is_held, read_lease
from firstdone.doctor.evidence import Evidence
from firstdone.doctor.figures import nodes_have_figures
from firstdone.doctor.findings import CannotCheckError, Finding, problem, warning
from firstdone.formats.versions import UnreadableError
from firstdone.kube import keys
from firstdone.kube.objects import ContainerStatus, PodObject
from firstdone.workload.pod import has_finished, is_ready

INSTALL = "Run `helm upgrade --install` or `kubectl apply -k deploy`, as docs/install.md shows."
_IMAGE_FAULTS = {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}
# Mostly room for a difference between this machine's clock and the leader's.
LEASE_LAPSE_S = 120


def scheduler_runs(evidence: Evidence) -> Iterator[Finding]:
    if (scheduler := evidence.scheduler) is None:
        yield problem(f"There is no Deployment firstdone in the namespace {evidence.home}.", INSTALL)
        yield from _stranded(evidence)
        return
    pods = own_pods(evidence, evidence.home, "scheduler")
    if not pods:
        yield problem(
            "The scheduler has no pod.",
            f"`kubectl -n {evidence.home} describe {scheduler.kind.lower()} firstdone` and the namespace's "
            "Events say why.",
        )
    yield from _faults(pods)
    namespace, _, name = (scheduler.flag("extender", "--lease") or "").partition("/")
    if name and not is_held(evidence.ask(read_lease, namespace, name), evidence.now, LEASE_LAPSE_S):
        if any(map(is_ready, pods)):
            yield problem(
                f"No scheduler holds the Lease {namespace}/{name}, so none is placing pods.",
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
    pods, wanted = own_pods(evidence, keys.PROBE_NAMESPACE, "probe"), evidence.probe.status
    selects_none = wanted.observed_generation and not wanted.desired_number_scheduled
    if selects_none and evidence.nodes and not any(nodes_have_figures(evidence)):
        raise CannotCheckError("it selects no node, and no node lacks figures")
    if not pods or len(pods) < wanted.desired_number_scheduled:
        yield problem(
            f"The probe has pods on {len(pods)} nodes, of {wanted.desired_number_scheduled} that it selects.",
            f"`kubectl -n {keys.PROBE_NAMESPACE} describe daemonset firstdone-probe` says why. Look for a "
            "missing RuntimeClass, Pod Security, or a nodeSelector that matches no node.",
        )
    yield from _faults(pods)


def own_pods(evidence: Evidence, namespace: str, component: str) -> list[PodObject]:
    ours = {"app.kubernetes.io/name": "firstdone", "app.kubernetes.io/component": component}
    return [
        pod
        for pod in evidence.pods
        if pod.metadata.namespace == namespace
        and ours.items() <= (pod.metadata.labels or {}).items()
        and not (pod.metadata.deletion_timestamp or has_finished(pod))
    ]


def _faults(pods: list[PodObject]) -> Iterator[Finding]:
    for pod in filterfalse(is_ready, pods):
        kubectl = f"kubectl -n {pod.metadata.namespace}"
        known = [fault for each in pod.status.container_statuses if (fault := _fault(each, kubectl))]
        advice = (
            f"If it stays so, read `{kubectl} describe pod POD` and `{kubectl} logs POD --all-containers`."
        )
        for cause, fix in known or [("A pod is not ready.", advice)]:
            yield problem(cause, fix, pod.metadata.name)


def _fault(container: ContainerStatus, kubectl: str) -> tuple[str, str] | None:
    runs = container.state.waiting, container.state.terminated, container.last_state.terminated
    name, reasons = container.name, {run.reason for run in runs if run}
    if reasons & _IMAGE_FAULTS:
        return (
            f"The image of the container {name} cannot be pulled.",
            "No image is published: run `deploy/images push REGISTRY`, and install again with those images.",
        )
    if "OOMKilled" in reasons:
        return f"The container {name} ran out of memory.", "Raise its memory limit."
    if "CrashLoopBackOff" in reasons:
        return f"The container {name} keeps exiting.", f"Read `{kubectl} logs POD -c {name} --previous`."
    return None


def speeds_are_readable(evidence: Evidence) -> Iterator[Finding]:
    try:
        evidence.stored(config_map.SPEEDS).table()
    except UnreadableError as error:
        yield problem(
            f"The {config_map.SPEEDS} cannot be read, so nothing that is learned is saved: {error}",
            _start_again(evidence, config_map.SPEEDS),
        )


def history_is_readable(evidence: Evidence) -> Iterator[Finding]:
    try:
        evidence.stored(config_map.HISTORY).history()
    except UnreadableError as error:
        yield warning(
            f"The {config_map.HISTORY} cannot be read, so `firstdone report` lacks the deleted pods: {error}",
            _start_again(evidence, config_map.HISTORY),
        )


def _start_again(evidence: Evidence, store: config_map.Store) -> str:
    delete = f"`kubectl -n {evidence.home} delete configmap {store.name}`"
    return f"If a newer release wrote it, run that release. Otherwise {delete}, and it starts again."
