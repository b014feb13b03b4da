"""Whether the parts are set up to work together: kube-scheduler's configuration, and their versions."""

import re
from collections.abc import Iterator
from importlib import metadata
from pathlib import PurePosixPath

import msgspec
import yaml

from firstdone.doctor.components import INSTALL
from firstdone.doctor.evidence import Controller, Evidence, Object
from firstdone.doctor.findings import CannotCheckError, Finding, problem, warning
from firstdone.kube.yaml_limits import check_yaml

_RESTORE = "Compare it with deploy/base/scheduler-config.yaml, and apply again."
_DEFAULT_LISTEN = "127.0.0.1:8888"
# The first with ValidatingAdmissionPolicy, and with the node's name in a pod's token.
OLDEST_KUBERNETES = (1, 30)
_REBUILD = "Run `deploy/images push REGISTRY`, and apply again."


class _ExtenderEntry(msgspec.Struct, rename="camel"):
    """An entry of `extenders`: where kube-scheduler calls, and for what."""

    url_prefix: str = ""
    filter_verb: str = ""
    prioritize_verb: str = ""
    ignorable: bool = False


class _Configuration(msgspec.Struct, rename="camel"):
    """A KubeSchedulerConfiguration, the file that kube-scheduler's --config names."""

    profiles: list[Object] | None = None
    extenders: list[_ExtenderEntry] | None = None
    percentage_of_nodes_to_score: int = 0


def scheduler_is_configured(evidence: Evidence) -> Iterator[Finding]:
    scheduler = evidence.installed_scheduler()
    if scheduler.container("kube-scheduler") is None:
        raise CannotCheckError("the cluster's own scheduler keeps its configuration on its hosts")
    text = _configuration_text(evidence, scheduler)
    if text is None:
        yield problem("No ConfigMap of the scheduler's pod holds the file that --config names.", INSTALL)
        return
    try:
        check_yaml(text)
        configuration = msgspec.yaml.decode(text, type=_Configuration)
    except (msgspec.DecodeError, yaml.YAMLError) as error:
        yield problem(f"The scheduler's configuration is malformed: {' '.join(str(error).split())}", _RESTORE)
        return
    names = [profile.get("schedulerName", "default-scheduler") for profile in configuration.profiles or [{}]]
    if evidence.scheduler_name not in names:
        yield problem(
            f"The scheduler's configuration has no profile named {evidence.scheduler_name}, "
            "which is the name that the extender plans for.",
            _RESTORE,
        )
    port = (scheduler.flag("extender", "--listen") or _DEFAULT_LISTEN).rpartition(":")[2]
    extenders = configuration.extenders or []
    ours = next((each for each in extenders if each.url_prefix.rstrip("/").endswith(f":{port}")), None)
    if ours is None:
        yield problem(
            f"The scheduler's configuration has no extender on port {port}, so firstdone is never asked.",
            _RESTORE,
        )
        return
    if (ours.filter_verb, ours.prioritize_verb) != ("filter", "prioritize"):
        yield problem("The scheduler's configuration does not call both filter and prioritize.", _RESTORE)
    if not ours.ignorable:
        yield warning("The extender is not `ignorable`, so no pod is scheduled while it is down.", _RESTORE)
    if configuration.percentage_of_nodes_to_score < 100:
        yield warning(
            "percentageOfNodesToScore is not 100, so above 100 nodes the fastest may not be offered.",
            _RESTORE,
        )


def _configuration_text(evidence: Evidence, scheduler: Controller) -> str | None:
    file = PurePosixPath(scheduler.flag("kube-scheduler", "--config") or "").name
    for volume in scheduler.spec.template.spec.volumes:
        if source := volume.get("configMap"):
            path = f"/api/v1/namespaces/{evidence.home}/configmaps/{source['name']}"
            if file in (files := (evidence.get(path, Object) or {}).get("data", {})):
                return str(files[file])
    return None


def versions_agree(evidence: Evidence) -> Iterator[Finding]:
    scheduler, server = evidence.scheduler, _numbers(evidence.version or "")[:2]
    if server and server < OLDEST_KUBERNETES:
        yield problem(
            f"Kubernetes is {_dotted(server)}, and firstdone needs {_dotted(OLDEST_KUBERNETES)}.",
            "Upgrade the cluster.",
        )
    releases = {
        "the extender": _tag(scheduler, "extender"),
        "the probe": _tag(evidence.probe, "probe"),
        "this command": _numbers(metadata.version("firstdone")),
    }
    known = {part: release for part, release in releases.items() if release}
    if len(set(known.values())) > 1:
        yield warning(
            f"Releases differ: {', '.join(f'{part} is {_dotted(each)}' for part, each in known.items())}.",
            f"Install all from one checkout. {_REBUILD}",
        )
    if scheduler is None or scheduler.container("kube-scheduler") is None:
        return
    ours = _tag(scheduler, "kube-scheduler")[:2]
    if not ours or not server:
        raise CannotCheckError("kube-scheduler's image or the API server gives no version")
    if ours not in (server, (server[0], server[1] - 1)):
        yield problem(
            f"kube-scheduler is {_dotted(ours)} and the API server {_dotted(server)}. A scheduler may be one "
            "minor version older than its API server, and never newer.",
            "Run `helm upgrade`, which follows the cluster's version. With kustomize, run "
            "`deploy/images push REGISTRY` and apply again.",
        )


def _tag(controller: Controller | None, name: str) -> tuple[int, ...]:
    container = controller.container(name) if controller else None
    image = container.image if container else ""
    return _numbers(image.partition("@")[0].rpartition("/")[2].partition(":")[2])


def _numbers(version: str) -> tuple[int, ...]:
    """Of `v1.34.3+k3s1` and the like. Empty for `latest`."""
    match = re.match(r"v?([0-9]+)\.([0-9]+)\.([0-9]+)", version)
    return tuple(map(int, match.groups())) if match else ()


def _dotted(numbers: tuple[int, ...]) -> str:
    return ".".join(map(str, numbers))
