"""Runs what deploy/base ships on a control plane with no kubelet: its containers become local processes."""

import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from firstdone.demo.control_plane import ControlPlane
from firstdone.demo.dict_api import Object
from firstdone.demo.processes import LOOPBACK, Child, answers, free_port
from firstdone.kube.keys import NAMESPACE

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

    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        plane.kubectl("apply", "--server-side", "--validate=false", "--kustomize", MANIFESTS)
        pod = plane.api.get("Deployment", "firstdone", namespace=NAMESPACE)["spec"]["template"]["spec"]
        self._scheduler_flags = next(c["args"] for c in pod["containers"] if c["name"] == "kube-scheduler")
        self.kubeconfig = plane.kubeconfig_for(
            plane.issue_token(pod["serviceAccountName"], namespace=NAMESPACE)
        )

    def start_firstdone(self, *flags: str, leader_election: bool = False) -> ExtenderProcess:
        """Start the extender with these flags, and its scheduler beside it."""
        extender = self.start_extender(*flags, wait=False)
        self.start_scheduler(extender_port=extender.port, leader_election=leader_election)
        extender.child.wait_ready()
        return extender

    def start_extender(self, *flags: str, port: int | None = None, wait: bool = True) -> ExtenderProcess:
        """Start `firstdone serve`. A flag given here outranks the same flag given by default."""
        port, metrics_address = port or free_port(), f"{LOOPBACK}:{free_port()}"
        child = self._plane.nursery.start(
            "extender",
            [
                *FIRSTDONE,
                "serve",
                f"--kubeconfig={self.kubeconfig}",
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
        config: Object = yaml.safe_load((MANIFESTS / "scheduler-config.yaml").read_bytes())
        config["clientConnection"]["kubeconfig"] = str(self.kubeconfig)
        config["leaderElection"]["leaderElect"] = leader_election
        if extender_port is None:
            del config["extenders"]
        else:
            config["extenders"][0]["urlPrefix"] = f"http://{LOOPBACK}:{extender_port}"
        return config
