"""firstdone as a user installs it, in real containers. The tests share a cluster; removal comes last."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import urllib3

from firstdone.cluster.presence import trial_scheduler
from firstdone.demo.patience import wait_until
from firstdone.demo.processes import answers
from firstdone.formats.profile import read_profile
from firstdone.formats.record import read_record
from firstdone.formats.speeds import CONFIG_MAP, DATA_KEY, read_table
from firstdone.kube import keys
from firstdone.kube.client import ApiError
from tests.builders import pod as gpu_pod
from tests.control_plane.checkout import run_script
from tests.control_plane.helm import Helm, HelmError
from tests.node.conftest import NODE
from tests.node.images import CHECKOUT

pytestmark = pytest.mark.usefixtures("deployed")

MODEL_BYTES = 10**9
JOB_S = 6


def annotations(api, kind, name):
    return api.get(kind, name)["metadata"].get("annotations", {})


def pods_of(api, component):
    return api.list("Pod", labels=f"app.kubernetes.io/component={component}")


def extender_image(api):
    return pods_of(api, "scheduler")[0]["spec"]["containers"][0]["image"]


def leader(api):
    lease = api.find("Lease", "firstdone", namespace="firstdone")
    return lease and lease["spec"].get("holderIdentity", "").partition("_")[0]


def roll_out(plane):
    plane.kubectl("rollout", "status", "--namespace=firstdone", "deployment/firstdone", "--timeout=120s")


@pytest.fixture
def cpu(plane):
    """The node's CPU, once the DaemonSet's probe has measured it."""

    def measured():
        profile = annotations(plane.api, "Node", NODE).get(keys.PROFILE)
        devices = read_profile(profile).devices if profile else ()
        return next((each for each in devices if each.cold_load and each.memory_bandwidth), None)

    return wait_until(measured, "the probe to annotate its node", timeout_s=180)


def submit(plane, name, *, tokens, seconds):
    """Return the Job's pod, once the extender has recorded its estimate."""
    work = {"model": "sleeper", "model-size": str(MODEL_BYTES), "tokens": str(tokens)}
    template = {
        "metadata": {"annotations": {keys.PREFIX + key: value for key, value in work.items()}},
        "spec": {
            "schedulerName": "firstdone",
            "restartPolicy": "Never",
            "containers": [
                {"name": "main", "image": extender_image(plane.api), "command": ["sleep", str(seconds)]}
            ],
        },
    }
    job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {"template": template},
    }
    plane.kubectl("apply", "--filename=-", stdin=json.dumps(job))

    def placed():
        pods = plane.api.list("Pod", labels=f"job-name={name}")
        return next((pod for pod in pods if keys.ESTIMATE in pod["metadata"]["annotations"]), None)

    return wait_until(placed, f"{name} to be placed")


def test_two_replicas_start_under_restricted_pod_security(plane):
    roll_out(plane)
    replicas = pods_of(plane.api, "scheduler")
    assert len(replicas) == 2
    assert wait_until(lambda: leader(plane.api)) in [pod["metadata"]["name"] for pod in replicas]


def test_the_scheduling_verbs_cannot_be_reached_from_outside_the_pod(plane):
    address = pods_of(plane.api, "scheduler")[0]["status"]["podIP"]
    assert answers(f"http://{address}:9888/readyz")
    assert urllib3.request("POST", f"http://{address}:9888/filter", json={}).status in (404, 405)
    assert not answers(f"http://{address}:8888/healthz")


def test_the_extenders_image_has_no_torch_and_no_root(plane):
    script = "import importlib.util, os; print(importlib.util.find_spec('torch'), os.getuid())"
    image = extender_image(plane.api)
    plane.kubectl(
        "run", "inspect", f"--image={image}", "--restart=Never", "--command", "--", "python", "-c", script
    )
    plane.kubectl("wait", "pod/inspect", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=60s")
    assert plane.kubectl("logs", "inspect").split() == ["None", "65532"]


def test_the_probe_annotates_its_node_and_serves_its_figures(plane, cpu):
    assert annotations(plane.api, "Node", NODE)[keys.SUMMARY]
    (probe,) = pods_of(plane.api, "probe")
    metrics = urllib3.request("GET", f"http://{probe['status']['podIP']}:9889/metrics").data.decode()
    assert 'firstdone_probe_load_bytes_per_second{cache="cold"' in metrics
    assert probe["status"]["containerStatuses"][0]["restartCount"] == 0


def test_the_probes_own_token_changes_neither_another_node_nor_a_label(plane, cpu):
    name = pods_of(plane.api, "probe")[0]["metadata"]["name"]
    token_file = "/var/run/secrets/kubernetes.io/serviceaccount/token"
    probe = plane.api_for(plane.kubectl("exec", "--namespace=firstdone-probe", name, "--", "cat", token_file))
    summary = {"metadata": {"annotations": {keys.SUMMARY: "written with the probe's token"}}}
    assert probe.patch("Node", NODE, summary)
    with pytest.raises(ApiError, match="nothing but annotations"):
        probe.patch("Node", NODE, {"metadata": {"labels": {"fast": "true"}}})
    plane.api.create({"kind": "Node", "metadata": {"name": "another"}})
    with pytest.raises(ApiError, match="only the node that its pod runs on"):
        probe.patch("Node", "another", summary)
    plane.api.delete("Node", "another")


def test_a_job_is_placed_by_measured_figures_runs_and_teaches_the_speed_table(plane, cpu):
    # Each token reads the model once, so the job lasts about as long as firstdone expects.
    tokens = round(JOB_S * cpu.memory_bandwidth.value / MODEL_BYTES)
    pod = submit(plane, "lesson", tokens=tokens, seconds=JOB_S)
    record = read_record(pod["metadata"]["annotations"][keys.ESTIMATE])
    assert record.node == pod["spec"]["nodeName"] == NODE
    assert record.terms["load"].source == "measured"
    plane.kubectl("wait", "job/lesson", "--for=condition=Complete", "--timeout=60s")

    def entries():
        stored = plane.api.find("ConfigMap", CONFIG_MAP, namespace="firstdone")
        return stored and read_table(stored["data"][DATA_KEY]).entries

    (entry,) = wait_until(entries, "the speed table to gain the job")
    (run,) = entry.runs
    assert (entry.work.model, entry.node, run.tokens) == ("sleeper", NODE, tokens)
    assert run.seconds >= JOB_S - 1


def test_a_labelled_namespace_is_routed_through_the_service(plane):
    plane.kubectl("label", "namespace", "default", f"{keys.SCHEDULE}=true")
    wait_until(lambda: trial_scheduler(plane.api, "default") == "firstdone", "the webhook to route")


def test_the_doctor_finds_no_problem(plane, cpu):
    command = [Path(sys.executable).with_name("firstdone"), "doctor", f"--kubeconfig={plane.kubeconfig}"]
    doctor = subprocess.run(command, capture_output=True, text=True)
    assert doctor.returncode == 0, doctor.stdout + doctor.stderr


def test_deleting_the_leader_hands_over(plane, cpu):
    first = leader(plane.api)
    plane.kubectl("delete", "--namespace=firstdone", "pod", first, "--wait=false")
    wait_until(lambda: leader(plane.api) not in (first, ""), "another replica to lead")
    roll_out(plane)
    pod = submit(plane, "after-handover", tokens=10, seconds=0)
    assert pod["spec"]["nodeName"] == NODE
    wait_until(lambda: trial_scheduler(plane.api, "default") == "firstdone", "the webhook to route again")


def test_helm_names_a_waiting_pod_and_removes_nothing(plane, cpu, tmp_path):
    helm, release = Helm(tmp_path, kubeconfig=plane.kubeconfig), ("firstdone", "--namespace=firstdone")
    helm.run("install", *release, CHECKOUT / "deploy/chart", "--take-ownership", "--server-side=false")
    plane.api.create(gpu_pod("waiting", spec={"schedulerName": "default-scheduler"}))
    with pytest.raises(HelmError, match=r"(?s)default/waiting.*To drain them"):
        helm.run("uninstall", *release)
    assert plane.api.find("Deployment", "firstdone", namespace="firstdone")
    plane.api.delete("Pod", "waiting")


def test_removal_leaves_no_annotation_behind(plane, cpu):
    def written():
        everything = plane.api.list("Node") + plane.api.list("Pod")
        present = {key for each in everything for key in each["metadata"].get("annotations", {})}
        return {
            key for key in present if key.startswith(keys.PROBE_PREFIX) or key in (keys.ESTIMATE, keys.WOKEN)
        }

    assert {keys.PROFILE, keys.ESTIMATE} <= written()
    removal = run_script(CHECKOUT / "deploy/uninstall", plane=plane)
    assert removal.returncode == 0, removal.stderr
    assert not written()
    assert not plane.kubectl("get", "--ignore-not-found", "--kustomize", CHECKOUT / "deploy")
