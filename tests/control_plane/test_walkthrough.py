"""The walkthrough's commands for one's own cluster, typed into a shell in order, on a real control plane.

tests/node builds and runs the images. Here the extender and its scheduler are started in their place.
"""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

from firstdone.cluster.presence import trial_scheduler
from firstdone.demo import kubelet
from firstdone.demo.control_plane import ControlPlane
from firstdone.demo.installation import Installation
from firstdone.demo.patience import wait_until
from tests.builders import node, pod
from tests.control_plane.checkout import DEPLOY, KUBERNETES_VERSION, ROOT
from tests.control_plane.helm import fetch_helm, helm_homes

# The first block installs the command itself.
BLOCKS = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/walkthrough.md").read_text(), re.M | re.S)[1:]


def test_the_walkthrough_can_be_followed_on_a_cluster(tmp_path):
    lines = [line for block in BLOCKS for line in block.splitlines() if not line.startswith("deploy/images")]
    (tmp_path / "deploy").symlink_to(DEPLOY)
    with ControlPlane(version=KUBERNETES_VERSION) as plane:
        folders = Path(sys.executable).parent, plane.programs, fetch_helm().parent, os.defpath
        settings = helm_homes(tmp_path) | {
            "PATH": os.pathsep.join(map(str, folders)),
            "KUBECONFIG": str(plane.kubeconfig),
            "KUBECACHEDIR": str(tmp_path / "cache"),
            "COLUMNS": "200",
        }

        def type_next(start, *, status=0):
            line = lines.pop(0)
            assert line.startswith(start)
            result = subprocess.run(
                line, shell=True, cwd=tmp_path, env=settings, capture_output=True, text=True
            )
            assert result.returncode == status, result.stdout + result.stderr
            return result.stdout

        api = plane.api
        plane.start_controllers("job-controller")
        for name, card in (("h100", "NVIDIA-H100-80GB-HBM3"), ("a100", "NVIDIA-A100-SXM4-80GB")):
            api.create(node(name, labels={"nvidia.com/gpu.product": card}))
        earlier = api.create(pod("earlier", on="a100", spec={"schedulerName": "default-scheduler"}))
        time.sleep(1)
        kubelet.finish(api, earlier, time.time() - 1)

        type_next("kubectl get")
        assert "for 1 job on 2 GPUs" in type_next("firstdone simulate")
        assert "for 1 job on 2 GPUs" in type_next("firstdone simulate")

        assert "in shadow mode" in type_next("helm upgrade --install")
        installation = Installation(plane, already_in="firstdone")
        installation.start_firstdone("--mode=shadow", leader_election=True, routing=True)
        type_next("kubectl label")
        wait_until(lambda: trial_scheduler(api, "default") == "firstdone", "the label to route pods")
        # No kubelet runs the Deployment's pods, which is a problem.
        assert re.search(r"^ok +webhook", type_next("firstdone doctor", status=1), re.MULTILINE)

        type_next("kubectl apply")
        wait_until(lambda: any(each["reason"] == "Estimated" for each in api.list("Event")), "its estimate")
        assert "shadow mode would have chosen h100" in type_next("kubectl describe")
        (job,) = (each for each in api.list("Pod") if each["metadata"]["name"].startswith("matrices"))
        kubelet.finish(api, job, time.time())
        assert "1 finished GPU job" in type_next("firstdone report")

        assert "in plan mode" in type_next("helm upgrade")
        api.create(pod("later", spec={"schedulerName": "default-scheduler"}))
        assert re.search(r"^later +starting .* (h|a)100", type_next("firstdone queue"), re.MULTILINE)
    assert not lines
