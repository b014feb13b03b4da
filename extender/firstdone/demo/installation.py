"""Runs what deploy/base ships on a control plane with no kubelet: its containers become local processes."""

import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from firstdone.cluster.presence import trial_scheduler
from firstdone.demo.control_plane import ControlPlane
from firstdone.demo.dict_api import Object
from firstdone.demo.patience import wait_until
from firstdone.demo.processes import LOOPBACK, Child, answers, free_port
from firstdone.kube import keys
from firstdone.server.certificates import CONFIGURATION

# A link to deploy/base in a checkout, and a copy of it in a wheel.
MANIFESTS = Path(__file__).with_name("manifests").resolve()
# Works wherever the installer put the `firstdone` script, on PATH or not.
FIRSTDONE = (sys.executable, "-P", "-c", "from firstdone.cli.main import main; main()")


@dataclass(frozen=True, kw_only=True)
class ExtenderProcess:
    """A running `firstdone serve`, and where it listens."""

    child: Child
    port: int
    metrics_url: str

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"


class Installation:
    """Applies deploy/base, and starts its programs with the rights of its service account."""

    def __init__(self, plane: ControlPlane, *, already_in: str | None = None) -> None:
        """With `already_in`, it runs what Helm or kubectl has installed in that namespace."""
        self._plane, self._home = plane, already_in or keys.NAMESPACE
        if not already_in:
            plane.kubectl("apply", "--server-side", "--validate=false", "--kustomize", MANIFESTS)
        api, home = plane.api, self._home
        pod = api.get("Deployment", "firstdone", namespace=home)["spec"]["template"]["spec"]
        self._scheduler_flags = next(c["args"] for c in pod["containers"] if c["name"] == "kube-scheduler")
        self._config = api.get("ConfigMap", pod["volumes"][0]["configMap"]["name"], namespace=home)["data"]
        self.kubeconfig = plane.kubeconfig_for(plane.issue_token(pod["serviceAccountName"], namespace=home))
        # No kube-proxy runs, so the webhook's Service leads straight to this machine.
        local = {"spec": {"type": "ExternalName", "externalName": LOOPBACK}}
        api.request("PATCH", f"/api/v1/namespaces/{home}/services/firstdone-webhook", local)
        self.send_webhook_to(free_port())

    def send_webhook_to(self, port: int) -> None:
        configuration = self._plane.api.request("GET", CONFIGURATION)
        for webhook in configuration["webhooks"]:
            webhook["clientConfig"]["service"]["port"] = port
        self._plane.api.request("PATCH", CONFIGURATION, {"webhooks": configuration["webhooks"]})
        self.webhook_flag = f"--webhook-listen={LOOPBACK}:{port}"

    def start_firstdone(
        self, *flags: str, leader_election: bool = False, routing: bool = False
    ) -> ExtenderProcess:
        """Start the extender with these flags, and its scheduler beside it. `routing` adds the webhook."""
        if routing:
            flags = self.webhook_flag, *([f"--lease={self._home}/firstdone"] * leader_election), *flags
        extender = self.start_extender(*flags, wait=False)
        self.start_scheduler(extender_port=extender.port, leader_election=leader_election)
        extender.child.wait_ready()
        return extender

    def route(self, namespace: str) -> None:
        """Label a namespace as a user would, and wait until its GPU pods come to firstdone."""
        self._plane.api.patch("Namespace", namespace, {"metadata": {"labels": {keys.SCHEDULE: "true"}}})
        wait_until(lambda: trial_scheduler(self._plane.api, namespace) == keys.SCHEDULER_NAME, "the webhook")

    def start_extender(self, *flags: str, port: int | None = None, wait: bool = True) -> ExtenderProcess:
        """Start `firstdone serve`. A flag given here outranks the same flag given by default."""
        port, metrics_address = port or free_port(), f"{LOOPBACK}:{free_port()}"
        child = self._plane.nursery.start(
            "extender",
            [
                *FIRSTDONE,
                "serve",
                f"--kubeconfig={self.kubeconfig}",
                f"--namespace={self._home}",
                f"--listen={LOOPBACK}:{port}",
                f"--metrics-listen={metrics_address}",
                *flags,
            ],
            is_ready=lambda: answers(f"http://{metrics_address}/readyz"),
            wait=wait,
        )
        return ExtenderProcess(child=child, port=port, metrics_url=f"http://{metrics_address}")

    def start_scheduler(
        self, *, extender_port: int | None, leader_election: bool = False, wait: bool = True
    ) -> Child:
        """Start kube-scheduler as it is shipped. With no port it has no extender, which makes a baseline."""
        config_file, port = self._plane.nursery.new_file("scheduler-config.yaml"), free_port()
        config_file.write_text(yaml.safe_dump(self._scheduler_config(extender_port, leader_election)))
        return self._plane.nursery.start(
            "kube-scheduler",
            [
                self._plane.programs / "kube-scheduler",
                *self._scheduler_flags,
                f"--config={config_file}",
                # What a pod would get from its own token and its own network.
                f"--authentication-kubeconfig={self.kubeconfig}",
                f"--authorization-kubeconfig={self.kubeconfig}",
                f"--bind-address={LOOPBACK}",
                f"--secure-port={port}",
                f"--cert-dir={self._plane.nursery.folder}",
            ],
            is_ready=lambda: answers(
                f"https://{LOOPBACK}:{port}/healthz",
                authority=self._plane.nursery.folder / "kube-scheduler.crt",
            ),
            wait=wait,
        )

    def _scheduler_config(self, extender_port: int | None, leader_election: bool) -> Object:
        config: Object = yaml.safe_load(self._config["scheduler-config.yaml"])
        config["clientConnection"]["kubeconfig"] = str(self.kubeconfig)
        config["leaderElection"]["leaderElect"] = leader_election
        if extender_port is None:
            del config["extenders"]
        else:
            config["extenders"][0]["urlPrefix"] = f"http://{LOOPBACK}:{extender_port}"
        return config
