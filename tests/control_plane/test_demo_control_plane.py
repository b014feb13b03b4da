import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from firstdone.demo.errors import LocalClusterError
from firstdone.demo.patience import wait_until
from firstdone.kube.client import ApiError

OWNER_OF_A_NURSERY = """
import time
from firstdone.demo.processes import Nursery
nursery = Nursery()
print(nursery.folder, nursery.start("sleeper", ["sleep", "600"]).process.pid, flush=True)
time.sleep(600)
"""


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.startswith("Z")


def test_the_shipped_scheduler_binds_a_pod_with_its_own_rights_and_lease(api, start_scheduler):
    api.create({"kind": "Node", "metadata": {"name": "only"}, "status": {"allocatable": {"pods": "10"}}})
    start_scheduler(extender_port=None, leader_election=True)
    spec = {"schedulerName": "firstdone", "containers": [{"name": "main", "image": "main"}]}
    api.create({"kind": "Pod", "metadata": {"name": "job"}, "spec": spec})
    assert wait_until(lambda: api.get("Pod", "job")["spec"].get("nodeName")) == "only"
    assert api.get("Lease", "firstdone", namespace="firstdone")["spec"]["holderIdentity"]


def test_objects_and_tokens_outlast_a_restart_of_the_api_server(plane, api):
    api.create({"kind": "Node", "metadata": {"name": "kept"}})
    extender = plane.api_for(plane.issue_token("firstdone", namespace="firstdone"))
    plane.api_server.restart()
    assert [node["metadata"]["name"] for node in extender.list("Node")] == ["kept"]
    with pytest.raises(ApiError) as refusal:
        extender.delete("Node", "kept")
    assert refusal.value.status == 403


def test_a_program_that_cannot_start_is_reported_with_its_last_words(plane):
    with pytest.raises(LocalClusterError, match="etcd exited with status 3:\nno room"):
        plane.nursery.start("etcd", ["sh", "-c", "echo no room; exit 3"], is_ready=lambda: False)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_a_parent_that_is_killed(ending):
    with subprocess.Popen(
        [sys.executable, "-c", OWNER_OF_A_NURSERY], stdout=subprocess.PIPE, text=True
    ) as parent:
        folder, pid = parent.stdout.readline().split()
        assert is_alive(pid)
        os.kill(parent.pid, ending)
    wait_until(lambda: not is_alive(pid) and not Path(folder).exists(), "the janitor", timeout_s=20)
