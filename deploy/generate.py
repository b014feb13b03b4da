"""`python -m deploy.generate` writes the files for kustomize from the chart, which is their one source."""

import os
import re
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

import yaml

from deploy.monitoring.render import rendered as monitoring_files
from firstdone.demo.programs import fetch

HERE = Path(__file__).parent
CHART = HERE / "chart"
NOTICE = (
    "# Written by `make manifests` from deploy/chart. A change that is made here lasts until that is run.\n"
)

_BASE = ("scheduler-rbac", "scheduler", "routing", "network-policy", "probe-rbac", "probe-policy", "probe")
# The names that base/kustomization.yaml replaces.
_IMAGES = [f"images.{name}.repository=firstdone-{name}" for name in ("extender", "probe")]
# Helm's own labels, and what the kustomizations add by themselves.
_HELMS_PART = re.compile(
    r"^ *(app\.kubernetes\.io/(instance|managed-by)|helm\.sh/chart|release): .*\n"
    r"|(?<=name: firstdone-scheduler)-\w{10}\b",
    re.MULTILINE,
)
# The lists that a strategic merge patch merges, and the key by which.
_MERGED_BY = dict.fromkeys(("containers", "env", "volumes", "webhooks"), "name") | {
    "volumeMounts": "mountPath"
}


def generated() -> dict[Path, str]:
    plain = _templates("monitoring.operator.enabled=true", "progress.namespaces={any}")
    files = {f"base/{name}.yaml": plain[name] for name in _BASE}
    files["monitoring/operator/monitors.yaml"] = plain["monitors"]
    files["progress.yaml"] = plain["progress-rbac"].replace('  namespace: "any"\n', "")
    platforms = yaml.safe_load((CHART / "files/platforms.yaml").read_text()).keys() - {"generic"}
    changes = {name: ("probe", f"platform={name}") for name in platforms}
    for name, (template, setting) in (changes | {"routing": ("routing", "routing.enabled=true")}).items():
        files[f"components/{name}/kustomization.yaml"] = _component(
            plain[template], _templates(setting)[template]
        )
    # With no notice, since its ConfigMap is named for its content.
    config = {
        HERE / "base" / name: text for name, text in yaml.safe_load(plain["scheduler-config"])["data"].items()
    }
    return config | {HERE / name: NOTICE + text for name, text in files.items()}


def copied() -> dict[Path, str]:
    """A chart can read only what is inside it."""
    sources = HERE / "monitoring/dashboard/firstdone.json", HERE / "monitoring/alerts/rules.yaml"
    return {CHART / "files" / source.name: source.read_text() for source in sources}


def _templates(*settings: str) -> dict[str, str]:
    """What each template comes to, by its name."""
    command = [fetch("kubernetes-helm=4") / "helm", "template", "firstdone", CHART, "--namespace=firstdone"]
    flags = ["--no-hooks", *(f"--set={each}" for each in (*_IMAGES, *settings))]
    output = subprocess.check_output([*command, *flags], env={"KUBECONFIG": os.devnull}, text=True)
    parts = re.split(r"^---\n# Source: .*/(.*)\.yaml\n", output, flags=re.MULTILINE)
    documents = defaultdict(list)
    for name, text in zip(parts[1::2], parts[2::2], strict=True):
        untagged = re.sub(r"(?m)^( *image: [^:\n]+):.*", r"\1", text)
        documents[name].append(_HELMS_PART.sub("", untagged).strip() + "\n")
    return {name: "---\n".join(texts) for name, texts in documents.items()}


def _component(before: str, after: str) -> str:
    pairs = zip(yaml.safe_load_all(before), yaml.safe_load_all(after), strict=True)
    ((old, new),) = (pair for pair in pairs if pair[0] != pair[1])
    names = {key: value for key, value in new["metadata"].items() if key != "labels"}
    patch = {"apiVersion": new["apiVersion"], "kind": new["kind"], "metadata": names} | _difference(old, new)
    lines = yaml.safe_dump(patch, sort_keys=False, width=200).splitlines(keepends=True)
    head = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\npatches:\n  - patch: |-\n"
    return head + "".join(" " * 6 + line for line in lines)


def _difference(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """As a strategic merge patch."""
    patch: dict[str, Any] = dict.fromkeys(key for key in old if key not in new)
    for key, value in new.items():
        if value == (was := old.get(key)):
            continue
        if was and isinstance(value, dict):
            value = _difference(was, value)
        elif was and (name := _MERGED_BY.get(key)):
            earlier = {each[name]: each for each in was}
            changed = (each for each in value if each not in was)
            value = [{name: each[name]} | _difference(earlier.get(each[name], {}), each) for each in changed]
        patch[key] = value
    return patch


if __name__ == "__main__":
    for step in (monitoring_files, copied, generated):
        for file, text in step().items():
            file.write_text(text)
