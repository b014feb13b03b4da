"""Child processes and a scratch folder that never outlive this process."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from http import HTTPStatus
from pathlib import Path

import urllib3

from firstdone.demo.errors import LocalClusterError
from firstdone.demo.patience import PATIENCE_S, wait_until

LOOPBACK = "127.0.0.1"
# Enough of a log to show why a program stopped.
_TAIL_LINES = 15
_HEALTH_TIMEOUT_S = 2.0


def free_port() -> int:
    """A connection is left in TIME_WAIT there, so that for a minute the kernel gives the port to no other."""
    with socket.create_server((LOOPBACK, 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()
        return int(server.getsockname()[1])


def answers(url: str, *, authority: Path | None = None) -> bool:
    with urllib3.PoolManager(ca_certs=authority and str(authority), retries=False) as pool:
        try:
            return pool.request("GET", url, timeout=_HEALTH_TIMEOUT_S).status == HTTPStatus.OK
        except urllib3.exceptions.HTTPError:
            return False


class Child:
    """A program that can be ended and started again with the same command line."""

    def __init__(
        self,
        command: Sequence[str | Path],
        *,
        log_file: Path,
        group: int,
        is_ready: Callable[[], bool],
        environment: Mapping[str, str],
    ) -> None:
        self.name = log_file.stem
        self.command = list(command)
        self._log_file = log_file
        self._group = group
        self._is_ready = is_ready
        self._environment = environment
        self.start(wait=False)

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def start(self, *, wait: bool = True) -> None:
        with self._log_file.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **self._environment},
                process_group=self._group,
            )
        if wait:
            self.wait_ready()

    def wait_ready(self) -> None:
        try:
            wait_until(lambda: not self.running or self._is_ready(), f"{self.name} to be ready")
        except LocalClusterError as error:
            raise LocalClusterError(f"{error}:\n{self.log_tail()}") from None
        if not self.running:
            raise LocalClusterError(
                f"{self.name} exited with status {self.process.returncode}:\n{self.log_tail()}"
            )

    def stop(self, how: signal.Signals = signal.SIGKILL) -> int:
        """End the program, and return its exit status."""
        self.process.send_signal(how)
        return self.process.wait(PATIENCE_S)

    def restart(self) -> None:
        self.stop()
        self.start()

    def log(self) -> str:
        return self._log_file.read_text(errors="replace")

    def log_tail(self) -> str:
        return "\n".join(self.log().splitlines()[-_TAIL_LINES:])


class Nursery:
    """Starts children in a process group of their own, out of reach of the terminal's Ctrl-C."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="firstdone-"))
        self.children: list[Child] = []
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("janitor.py"), self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    def start(
        self,
        name: str,
        command: Sequence[str | Path],
        *,
        is_ready: Callable[[], bool] = lambda: True,
        environment: Mapping[str, str] | None = None,
        wait: bool = True,
    ) -> Child:
        child = Child(
            command,
            log_file=self.new_file(f"{name}.log"),
            group=self._janitor.pid,
            is_ready=is_ready,
            environment=environment or {},
        )
        self.children.append(child)
        if wait:
            child.wait_ready()
        return child

    def new_file(self, name: str) -> Path:
        """Return a path with this name that nothing else has."""
        return Path(tempfile.mkdtemp(dir=self.folder)) / name

    def close(self) -> None:
        for child in self.children:
            child.stop()
        shutil.rmtree(self.folder)
        # Last, so that the janitor finishes the job if a second Ctrl-C cuts this short.
        os.killpg(self._janitor.pid, signal.SIGKILL)
        self._janitor.communicate()
