"""The parts of Kubernetes objects that only the checks read, kept apart so that no watch decodes them."""

from datetime import datetime
from itertools import pairwise

import msgspec

from firstdone.kube.objects import Container, Meta, ObjectPart


class ConfigMapSource(ObjectPart, frozen=True):
    """The `configMap` of a pod's volume."""

    name: str = ""


class TemplateVolume(ObjectPart, frozen=True):
    """An entry of a pod template's `volumes`."""

    config_map: ConfigMapSource | None = None


class TemplateSpec(ObjectPart, frozen=True):
    """A pod template's `spec`."""

    service_account_name: str = "default"
    containers: tuple[Container, ...] = ()
    volumes: tuple[TemplateVolume, ...] = ()


class Template(ObjectPart, frozen=True):
    """A controller's `spec.template`, from which its pods are made."""

    metadata: Meta = Meta()
    spec: TemplateSpec = TemplateSpec()


class ControllerSpec(ObjectPart, frozen=True):
    """A controller's `spec`. Only a CronJob's has `jobTemplate`."""

    template: Template = Template()
    job_template: "Controller | None" = None


class ControllerStatus(ObjectPart, frozen=True):
    """A Job's or a DaemonSet's `status`."""

    completion_time: datetime | None = None
    desired_number_scheduled: int = 0
    # 0 until its controller has looked at it.
    observed_generation: int = 0


class Controller(ObjectPart, frozen=True):
    """A Job, a Deployment or the like."""

    metadata: Meta = Meta()
    spec: ControllerSpec = ControllerSpec()
    status: ControllerStatus = ControllerStatus()

    def container(self, name: str) -> Container | None:
        return next((each for each in self.spec.template.spec.containers if each.name == name), None)

    def flag(self, container: str, name: str) -> str | None:
        return next(reversed(self.flags(container, name)), None)

    def flags(self, container: str, name: str) -> list[str]:
        """The values that a container is given as `--name=value` or `--name value`."""
        found = self.container(container)
        words = (
            [part for word in (*found.command, *found.args) for part in word.split("=", 1)] if found else []
        )
        return [value for word, value in pairwise(words) if word == name]


class ConfigMap(ObjectPart, frozen=True):
    """The files in a ConfigMap, by name."""

    data: dict[str, str] = msgspec.field(default_factory=dict)


class Version(ObjectPart, frozen=True):
    """The API server's answer at `/version`."""

    git_version: str
