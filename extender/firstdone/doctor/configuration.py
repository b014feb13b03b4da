"""Whether kube-scheduler is told to call the extender."""

from collections.abc import Iterator
from pathlib import PurePosixPath

import msgspec
import yaml

from firstdone.doctor.components import INSTALL
from firstdone.doctor.evidence import Evidence
from firstdone.doctor.findings import CannotCheckError, Finding, problem, warning
from firstdone.doctor.objects import ConfigMap, Controller
from firstdone.kube.yaml_limits import check_yaml

_RESTORE = "Compare it with deploy/base/scheduler-config.yaml, and apply again."
_DEFAULT_LISTEN = "127.0.0.1:8888"


class _ExtenderEntry(msgspec.Struct, rename="camel"):
    """An entry of `extenders`: where kube-scheduler calls, and for what."""

    url_prefix: str = ""
    filter_verb: str = ""
    prioritize_verb: str = ""
    ignorable: bool = False


class _SchedulerProfile(msgspec.Struct, rename="camel"):
    """An entry of `profiles`: a scheduler's name that pods may ask for."""

    scheduler_name: str = "default-scheduler"


class _Configuration(msgspec.Struct, rename="camel"):
    """A KubeSchedulerConfiguration, the file that kube-scheduler's --config names."""

    profiles: list[_SchedulerProfile] | None = None
    extenders: list[_ExtenderEntry] | None = None
    percentage_of_nodes_to_score: int = 0


def scheduler_is_configured(evidence: Evidence) -> Iterator[Finding]:
    _, scheduler = evidence.installed_scheduler()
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
    names = [profile.scheduler_name for profile in configuration.profiles or [_SchedulerProfile()]]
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
        if volume.config_map:
            path = f"/api/v1/namespaces/{evidence.home}/configmaps/{volume.config_map.name}"
            if (found := evidence.get(path, ConfigMap)) and file in found.data:
                return found.data[file]
    return None
