"""The pod of an Argo template, which is spread over the template, the workflow's defaults and a patch."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from firstdone.cluster.files import Document
from firstdone.kube.quantities import BadValueError
from firstdone.kube.yaml_limits import check_yaml
from firstdone.manifests.templates import ARGO_SPECS, PodTemplate, merged, part, parts

# A template's own value replaces the workflow's.
_INHERITED = ("schedulerName", "nodeSelector", "affinity", "tolerations", "hostNetwork")
_PARAMETER = re.compile(r"\{\{\s*((?:workflow|inputs)\.parameters\.[\w-]+)\s*\}\}")
_UNFILLED = re.compile(r"\{\{[^{}]*\}\}")
# Parameters may name each other, and so grow without bound.
_LONGEST_VALUE = 2**20


def pod_of(document: Document, template: PodTemplate) -> Document:
    """With the parameters whose values the file gives filled in."""
    workflow = part(document, tuple(ARGO_SPECS[template.kind].split(".")))
    own = merged(part(workflow, ("templateDefaults",)), part(document, template.path))
    values = _parameters(workflow, own)
    shared = _filled({key: value for key, value in workflow.items() if key != "templates"}, values)
    own = _filled(own, values)
    main = [each | {"name": "main"} for key in ("container", "script") if (each := part(own, (key,)))]
    claims = [
        {"name": part(each, ("metadata",)).get("name", ""), "ephemeral": {"volumeClaimTemplate": each}}
        for each in parts(shared, "volumeClaimTemplates.*")
    ]
    spec = {key: source[key] for source in (shared, own) for key in _INHERITED if key in source} | {
        "restartPolicy": "Never",
        "containers": [*main, *parts(own, "containerSet.containers.*"), *parts(own, "sidecars.*")],
        "initContainers": parts(own, "initContainers.*"),
        "priorityClassName": own.get("priorityClassName") or shared.get("podPriorityClassName", ""),
    }
    if str(own.get("activeDeadlineSeconds")).isdigit():
        spec["activeDeadlineSeconds"] = own["activeDeadlineSeconds"]
    # A pod gets only those of the workflow's volumes that it mounts.
    mounts = [*parts(spec, "*.*.volumeMounts.*"), *parts(own, "containerSet.volumeMounts.*")]
    volumes = [*parts(own, "volumes.*"), *parts(shared, "volumes.*"), *claims]
    spec["volumes"] = [each for each in volumes if any(each.get("name") == use.get("name") for use in mounts)]
    for source in (shared, own):
        spec = merged(spec, _patch(source.get("podSpecPatch", ""), template.role))
    return {"metadata": merged(part(shared, ("podMetadata",)), part(own, ("metadata",))), "spec": spec}


def unread_steps(document: Document) -> Iterator[tuple[str, str]]:
    """The name of each step of a workflow that may run pods which no template here describes, and why."""
    workflow = part(document, tuple(ARGO_SPECS.get(document["kind"], "").split(".")))
    for template in parts(workflow, "templates.*"):
        if "containers" in str(part(template, ("resource",)).get("manifest")):
            yield str(template.get("name")), "it makes another object; give that one's manifest by itself"
    for step in _steps(workflow):
        if "templateRef" in step:
            yield str(step.get("name")), "its template is in another object"


def _steps(workflow: Document) -> list[Document]:
    return [*parts(workflow, "templates.*.steps.*.*"), *parts(workflow, "templates.*.dag.tasks.*")]


def _parameters(workflow: Document, template: Document) -> dict[str, str]:
    """An input is what the first step to call the template passes, or else its own default."""

    def named(scope: str, parameters: list[Document], known: Mapping[str, str]) -> dict[str, str]:
        values = {
            f"{scope}.parameters.{each.get('name')}": _filled(str(value), known)
            for each in parameters
            if (value := each.get("value", each.get("default"))) is not None
        }
        return {name: value for name, value in values.items() if not _UNFILLED.search(value)}

    values = named("workflow", parts(workflow, "arguments.parameters.*"), {})
    values |= named("inputs", parts(template, "inputs.parameters.*"), values)
    callers = [workflow | {"template": workflow.get("entrypoint")}, *_steps(workflow)]
    caller = next((each for each in callers if each.get("template") == template.get("name", "")), {})
    return values | named("inputs", parts(caller, "arguments.parameters.*"), values)


def _filled(value: Any, values: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, values) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, values) for item in value]
    if not isinstance(value, str):
        return value
    if sum(len(values.get(name, "")) for name in _PARAMETER.findall(value)) > _LONGEST_VALUE:
        raise BadValueError(f"a workflow's parameters make a value of over {_LONGEST_VALUE:,} characters")
    return _PARAMETER.sub(lambda found: values.get(found[1], found[0]), value)


def _patch(text: Any, role: str) -> Document:
    # Braces that are left would read as YAML's own.
    text = _UNFILLED.sub("unknown", str(text))
    try:
        check_yaml(text)
        return part(yaml.load(text, yaml.CBaseLoader), ())
    except (yaml.YAMLError, RecursionError) as error:
        raise BadValueError(
            f"the podSpecPatch of {role} cannot be read: {' '.join(str(error).split())}"
        ) from None
