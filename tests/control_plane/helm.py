"""Helm from conda-forge, kept away from the user's own cluster and settings."""

import os
import subprocess

import yaml

from firstdone.demo.programs import fetch
from tests.control_plane.checkout import DEPLOY

CHART = DEPLOY / "chart"
NEWEST = 4


class HelmError(Exception):
    pass


def fetch_helm(major=NEWEST):
    return fetch(f"kubernetes-helm={major}") / "helm"


def helm_homes(folder):
    return {f"HELM_{name}_HOME": str(folder) for name in ("CACHE", "CONFIG", "DATA")}


class Helm:
    def __init__(self, folder, *, kubeconfig=os.devnull, major=NEWEST):
        self._program = fetch_helm(major)
        self._settings = helm_homes(folder) | {"KUBECONFIG": str(kubeconfig), "KUBECACHEDIR": str(folder)}

    def run(self, *arguments, stdin=""):
        result = subprocess.run(
            [self._program, *arguments], env=self._settings, input=stdin, capture_output=True, text=True
        )
        if result.returncode:
            raise HelmError(result.stderr)
        return result.stdout

    def upgrade(self, *flags):
        """As docs/install.md has it."""
        return self.run("upgrade", "--install", "firstdone", CHART, "--namespace=firstdone", *flags)

    def template(self, *flags, chart=CHART, **values):
        command = (
            "template",
            "firstdone",
            chart,
            "--namespace=firstdone",
            "--no-hooks",
            "--values=-",
            *flags,
        )
        return by_name(self.run(*command, stdin=yaml.safe_dump(values)))


def by_name(manifests):
    objects = filter(None, yaml.load_all(manifests, yaml.CSafeLoader))
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}
