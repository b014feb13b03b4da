"""etcd and a real kube-apiserver on free loopback ports, with RBAC on."""

import json
import platform
import secrets
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from firstdone.demo.dict_api import DictApi, Object, path
from firstdone.demo.errors import LocalClusterError
from firstdone.demo.processes import LOOPBACK, Child, Nursery, answers, free_port
from firstdone.demo.programs import DEFAULT_KUBERNETES, fetch_kubernetes

# With no kubelet a node stays tainted as not ready, and with no controllers a pod has no service account.
WITHOUT_KUBELETS = (
    "--disable-admission-plugins=TaintNodesByCondition,ServiceAccount",
    "--endpoint-reconciler-type=none",
)
# Longer than anyone keeps a demo running.
_TOKEN_LIFE_S = 30 * 24 * 3600


class ControlPlane:
    """A context manager. `api` and `kubeconfig` are an administrator's; `api_server` can be restarted."""

    def __init__(
        self,
        *,
        version: str = DEFAULT_KUBERNETES,
        address: str = LOOPBACK,
        api_flags: Sequence[str] = WITHOUT_KUBELETS,
    ) -> None:
        self.programs = fetch_kubernetes(version)
        self._address = address
        self._api_flags = api_flags

    def __enter__(self) -> Self:
        self.nursery = Nursery()
        try:
            self._start_api_server(etcd_url=self._start_etcd())
        except BaseException:
            self.nursery.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.nursery.close()

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        result = subprocess.run(
            [
                self.programs / "kubectl",
                f"--kubeconfig={self.kubeconfig}",
                f"--cache-dir={self.nursery.folder / 'kubectl'}",
                *arguments,
            ],
            input=stdin,
            capture_output=True,
            text=True,
        )
        if result.returncode:
            raise LocalClusterError(f"kubectl {arguments[0]} failed: {result.stderr.strip()}")
        return result.stdout

    def start_controllers(self, *names: str) -> Child:
        """These of kube-controller-manager's, such as `job-controller`. They begin work within seconds."""
        plugins = f"--flex-volume-plugin-dir={self.nursery.folder / 'plugins'}"
        return self.start_client("kube-controller-manager", f"--controllers={','.join(names)}", plugins)

    def start_client(self, program: str, *flags: str) -> Child:
        """One of the control plane's own programs, such as the stock `kube-scheduler`."""
        alone = f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"
        return self.nursery.start(program, [self.programs / program, *alone, *flags])

    def issue_token(self, service_account: str, *, namespace: str, pod: str | None = None) -> str:
        """A token that is bound to a pod also names that pod's node."""
        spec: Object = {"expirationSeconds": _TOKEN_LIFE_S}
        if pod:
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": "Pod", "name": pod}
        target = path("ServiceAccount", service_account, namespace) + "/token"
        return str(self.api.request("POST", target, {"spec": spec})["status"]["token"])

    def api_for(self, token: str) -> DictApi:
        return DictApi(self.kubeconfig_for(token))

    def kubeconfig_for(self, token: str) -> Path:
        file = self.nursery.new_file("kubeconfig")
        self._write_kubeconfig(file, token)
        return file

    def _write_kubeconfig(self, file: Path, token: str) -> None:
        name = "firstdone-local"
        cluster = {"server": self.url, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }
        file.write_text(json.dumps(config))

    def _start_etcd(self) -> str:
        client_url, peer_url = (f"http://{LOOPBACK}:{free_port()}" for _ in range(2))
        self.etcd = self.nursery.start(
            "etcd",
            [
                self.programs / "etcd",
                f"--data-dir={self.nursery.folder / 'etcd'}",
                f"--listen-client-urls={client_url}",
                f"--advertise-client-urls={client_url}",
                f"--listen-peer-urls={peer_url}",
                f"--initial-advertise-peer-urls={peer_url}",
                f"--initial-cluster=default={peer_url}",
                # The data is thrown away, and a lone member need not wait a second to elect itself.
                "--unsafe-no-fsync",
                "--heartbeat-interval=20",
                "--election-timeout=100",
            ],
            # etcd 3.4 runs on Arm only when told to.
            environment={"ETCD_UNSUPPORTED_ARCH": "arm64"} if platform.machine() != "x86_64" else {},
        )
        return client_url

    def _start_api_server(self, *, etcd_url: str) -> None:
        folder, port, token = self.nursery.folder, free_port(), secrets.token_hex()
        self.url = f"https://{self._address}:{port}"
        # The server makes this pair before it reads any key, so the same key can sign tokens.
        self.certificate, key = folder / "apiserver.crt", folder / "apiserver.key"
        self.kubeconfig = folder / "kubeconfig"
        self._write_kubeconfig(self.kubeconfig, token)
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self.api_server = self.nursery.start(
            "kube-apiserver",
            [
                self.programs / "kube-apiserver",
                f"--etcd-servers={etcd_url}",
                f"--bind-address={self._address}",
                f"--advertise-address={self._address}",
                f"--secure-port={port}",
                f"--cert-dir={folder}",
                f"--token-auth-file={folder / 'tokens.csv'}",
                "--authorization-mode=RBAC",
                "--allow-privileged",
                "--service-cluster-ip-range=10.96.0.0/16",
                "--service-account-issuer=https://kubernetes.default.svc",
                f"--service-account-key-file={key}",
                f"--service-account-signing-key-file={key}",
                *self._api_flags,
            ],
            is_ready=lambda: key.exists() and answers(f"{self.url}/readyz", authority=self.certificate),
            # It calls the webhook by a Service's name, which a proxy of the user's would not know.
            environment={"NO_PROXY": "*"},
        )
        self.api = DictApi(self.kubeconfig)
