"""`firstdone doctor` on an installation, whole and then broken in each way, on a real control plane."""

import re

import pytest
import yaml

from firstdone.cluster.presence import scheduler_is_running
from firstdone.demo.dict_api import path
from firstdone.demo.patience import wait_until
from firstdone.demo.processes import free_port
from firstdone.doctor import CHECKS, network
from firstdone.doctor.components import LEASE_LAPSE_S
from firstdone.doctor.manifests import EVENT_S, SETTLE_S
from firstdone.kube.client import Api
from firstdone.server.certificates import CONFIGURATION
from tests.builders import pod, rtx4090
from tests.control_plane.checkout import DEPLOY, ROOT
from tests.control_plane.doctoring import Checkup, examine, lease, own_pod, run_doctor
from tests.control_plane.observing import add_all, estimate_of, event_of, node_of

SCHEDULER = path("Deployment", "firstdone", "firstdone")
PROBE = path("DaemonSet", "firstdone-probe", "firstdone-probe")
RBAC = "/apis/rbac.authorization.k8s.io/v1"
JOB = {"model": "9b", "model_size": "20Gi", "tokens": "5k"}
# Until a pod has been placed.
UNPROVEN = {"estimates": "skipped"}


@pytest.fixture
def edit(api):
    """`edit(path, change)` changes an installed object, or with no change deletes it, for one test."""
    originals = {}

    def edit(target, change=None):
        found = api.request("GET", target)
        originals.setdefault(target, api.request("GET", target))
        if change:
            change(found)
        api.request("PUT" if change else "DELETE", target, found if change else None)

    yield edit
    for target, original in originals.items():
        del original["metadata"]["resourceVersion"], original["metadata"]["uid"]
        if current := api.read(target, dict):
            original["metadata"]["resourceVersion"] = current["metadata"]["resourceVersion"]
        api.request(*(("PUT", target) if current else ("POST", target.rpartition("/")[0])), original)


def retag(name, tag):
    def change(controller):
        (container,) = (c for c in controller["spec"]["template"]["spec"]["containers"] if c["name"] == name)
        container["image"] = f"{container['image'].rpartition(':')[0]}:{tag}"

    return change


@pytest.fixture
def minor(api):
    return int(api.request("GET", "/version")["gitVersion"].split(".")[1])


@pytest.fixture
def deployed(api, edit, minor):
    """As `deploy/images` and a kubelet would leave it."""
    edit(SCHEDULER, retag("kube-scheduler", f"v1.{minor}.0"))
    own_pod(api, "Deployment", "firstdone", on="rtx4090")
    own_pod(api, "DaemonSet", "firstdone-probe", on="rtx4090")


@pytest.fixture
def installed(api, deployed):
    api.create(rtx4090())
    api.create(lease())


def test_a_healthy_installation_reports_nothing_wrong(plane, api, deployed, start_extender, start_scheduler):
    extender = start_extender(wait=False)
    start_scheduler(extender_port=extender.port, leader_election=True)
    extender.child.wait_ready()
    add_all(api, extender, rtx4090())
    api.create(pod(**JOB))
    estimate_of(api, "job")

    assert examine(plane, later=SETTLE_S + 1).not_ok == {}
    printed = run_doctor("--kubeconfig", plane.kubeconfig)
    assert printed.stdout.endswith(f"\n{len(CHECKS)} checks: {len(CHECKS)} ok.\n")


def test_a_scheduler_that_cannot_reach_its_extender_is_found_until_a_pod_gets_an_estimate(
    plane, api, installed, start_extender, start_scheduler
):
    port = free_port()
    start_scheduler(extender_port=port)
    api.create(pod("unasked", gpus=0, **JOB))
    api.create(pod("no-job", gpus=0))
    api.create(pod("unannotated"))
    node_of(api, "unasked"), node_of(api, "no-job"), node_of(api, "unannotated")

    assert examine(plane).not_ok == UNPROVEN
    report = examine(plane, later=SETTLE_S + 1)
    assert report.not_ok == {"estimates": "problem"}
    assert report.only("estimates")["subjects"] == ["default/unannotated", "default/unasked"]
    assert examine(plane, later=EVENT_S + 1).only("estimates")["subjects"] == ["default/unasked"]

    api.delete("Pod", "unannotated")
    start_extender(port=port)
    api.create(pod("asked"))
    event_of(api, "asked", "Estimated")
    assert examine(plane, later=SETTLE_S + 1).not_ok == {}


@pytest.mark.parametrize(
    ("old", "new", "status", "cause"),
    [
        (r"(?s)extenders:.*", "", "problem", "no extender on port 8888"),
        (":8888", ":8889", "problem", "no extender on port 8888"),
        ("filterVerb: filter", "", "problem", "does not call both"),
        ("schedulerName: firstdone", "schedulerName: gpu", "problem", "no profile named firstdone"),
        ("extenders:", "extenders: [", "problem", "malformed"),
        ("extenders:", "x: &x [*x]\nextenders:", "problem", "the alias *x is inside"),
        ("ignorable: true", "", "warning", "no pod is scheduled while it is down"),
        ("Score: 100", "Score: 50", "warning", "the fastest may not be offered"),
    ],
)
def test_a_fault_in_the_schedulers_configuration(plane, api, installed, edit, old, new, status, cause):
    def change(config_map):
        config_map["data"] = {file: re.sub(old, new, text) for file, text in config_map["data"].items()}

    volume, _ = api.request("GET", SCHEDULER)["spec"]["template"]["spec"]["volumes"]
    edit(path("ConfigMap", volume["configMap"]["name"], "firstdone"), change)
    report = examine(plane)
    assert report.not_ok == UNPROVEN | {"configuration": status}
    assert cause in report.only("configuration")["cause"]


@pytest.mark.parametrize(("ahead", "allowed"), [(1, False), (-1, True), (-2, False)])
def test_kube_scheduler_may_be_one_version_behind(plane, installed, edit, minor, ahead, allowed):
    edit(SCHEDULER, retag("kube-scheduler", f"v1.{minor + ahead}.2"))
    causes = [finding["cause"].partition(". ")[0] for finding in examine(plane).findings("versions")]
    assert causes == (
        [] if allowed else [f"kube-scheduler is 1.{minor + ahead} and the API server 1.{minor}"]
    )


def test_a_probe_of_another_release(plane, installed, edit):
    edit(PROBE, retag("probe", "9.9.9-0123abcd"))
    report = examine(plane)
    assert report.not_ok == UNPROVEN | {"versions": "warning"}
    assert "the probe is 9.9.9" in report.only("versions")["cause"]


@pytest.mark.parametrize(
    ("binding", "account", "right"),
    [
        ("clusterrolebindings/firstdone-extender", "firstdone/firstdone", "patch pods"),
        ("clusterrolebindings/firstdone-kube-scheduler", "firstdone/firstdone", "create pods/binding"),
        ("clusterrolebindings/firstdone-probe", "firstdone-probe/firstdone-probe", "patch nodes"),
        (
            "namespaces/firstdone/rolebindings/firstdone",
            "firstdone/firstdone",
            "update configmaps/firstdone-speeds in firstdone",
        ),
    ],
)
def test_a_missing_right_is_named(plane, api, installed, edit, binding, account, right):
    subjects = api.request("GET", f"{RBAC}/{binding}")["subjects"]
    edit(f"{RBAC}/{binding}", lambda found: found.pop("subjects"))

    def lacking():
        findings = examine(plane).findings("rights")
        return [each["cause"] for each in findings if right in each["subjects"]]

    # The server's authorizer learns of a change a moment after it is stored.
    (cause,) = wait_until(lacking, "the right to be missed")
    assert account in cause
    edit(f"{RBAC}/{binding}", lambda found: found.update(subjects=subjects))
    wait_until(lambda: examine(plane).not_ok == UNPROVEN, "the right to be back")


def test_nothing_installed(plane, api, edit):
    edit(SCHEDULER)
    edit(PROBE)
    report = examine(plane)
    assert (report.not_ok["scheduler"], report.not_ok["probes"]) == ("problem", "warning")
    assert "kubectl apply -k deploy" in report.only("scheduler")["mend"]


def test_controllers_with_no_pods(plane):
    report = examine(plane)
    assert report.only("scheduler")["cause"] == "The scheduler has no pod."
    assert "RuntimeClass" in report.only("probes")["mend"]


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"state": {"waiting": {"reason": "ImagePullBackOff"}}}, "deploy/images push"),
        ({"state": {"waiting": {"reason": "CrashLoopBackOff"}}}, "logs POD -c probe --previous"),
        ({"lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}}, "memory limit"),
        ({"state": {"running": {}}}, "describe pod POD"),
    ],
)
def test_a_container_that_does_not_run(plane, api, installed, state, words):
    status = {"containerStatuses": [{"name": "probe", "ready": False} | state]}
    own_pod(api, "DaemonSet", "firstdone-probe", on="other", status=status)
    finding = examine(plane).only("probes")
    assert words in finding["mend"]
    assert finding["subjects"] == ["firstdone-probe-other"]


def test_a_lease_that_nobody_renews(plane, installed):
    assert (
        "No scheduler holds the Lease" in examine(plane, later=LEASE_LAPSE_S + 1).only("scheduler")["cause"]
    )


def test_beside_the_default_scheduler_its_name_and_its_lease_are_the_ones_that_count(
    plane, api, installed, edit, request
):
    overlay = yaml.safe_load_all(plane.kubectl("kustomize", DEPLOY / "overlays/default-scheduler"))
    api.create(next(o for o in overlay if (o["kind"], o["metadata"]["name"]) == ("DaemonSet", "firstdone")))
    request.addfinalizer(lambda: api.delete("DaemonSet", "firstdone", namespace="firstdone"))
    edit(SCHEDULER)
    api.create(pod(spec={"schedulerName": "default-scheduler"}, **JOB))

    report = examine(plane)
    assert report.not_ok == UNPROVEN | {
        "scheduler": "problem",
        "configuration": "skipped",
        "metrics": "skipped",
    }
    assert "Lease kube-system/kube-scheduler" in report.only("scheduler")["cause"]


def test_speeds_from_a_newer_release(plane, api, installed):
    metadata = {"name": "firstdone-speeds", "namespace": "firstdone"}
    api.create({"kind": "ConfigMap", "metadata": metadata, "data": {"speeds.json": '{"version": 99}'}})
    report = examine(plane)
    assert report.not_ok == UNPROVEN | {"speeds": "problem"}
    assert "99" in report.only("speeds")["cause"]


def test_an_account_with_few_rights_is_told_what_was_not_checked(plane, installed, probe_token):
    report = Checkup("--kubeconfig", plane.kubeconfig_for(probe_token("rtx4090")))
    assert report.ok
    assert report.checks["figures"]["status"] == "ok"
    assert "forbidden" in report.checks["rights"]["skipped"]


def test_a_tenant_is_told_the_right_that_it_lacks_in_one_line(plane, api):
    api.create({"kind": "ServiceAccount", "metadata": {"name": "tenant"}})
    kubeconfig = plane.kubeconfig_for(plane.issue_token("tenant", namespace="default"))
    result = run_doctor("--kubeconfig", kubeconfig)
    lack = "system:serviceaccount:default:tenant lacks the right to list nodes cluster-wide"
    assert (result.exit_code, result.output) == (1, f"firstdone: forbidden: {lack}\n")
    assert Api(kubeconfig).home == "firstdone"
    assert scheduler_is_running(Api(kubeconfig), "firstdone", 0) is None
    api.delete("ServiceAccount", "tenant")


def test_the_namespace_is_found_by_its_pods_or_given_in_a_variable(plane, api, probe_token, monkeypatch):
    labels = api.request("GET", SCHEDULER)["spec"]["selector"]["matchLabels"]
    api.create(rtx4090())
    api.create(pod(meta={"labels": labels}))
    may_list_pods = plane.kubeconfig_for(probe_token("rtx4090"))
    assert (Api(plane.kubeconfig).home, Api(may_list_pods).home) == ("firstdone", "default")
    monkeypatch.setenv("FIRSTDONE_NAMESPACE", " gpus ")
    assert Api(plane.kubeconfig).home == "gpus"
    monkeypatch.setenv("FIRSTDONE_NAMESPACE", "a/b")
    assert "write the name of a namespace" in run_doctor("--kubeconfig", plane.kubeconfig).stderr


def test_pods_are_named_while_no_scheduler_runs_even_if_one_has_tried_them(plane, api, installed):
    api.create(pod("held", **JOB))
    tried = {"conditions": [{"type": "PodScheduled", "status": "False"}]}
    api.patch("Pod", "held", {"status": tried}, status=True)
    assert examine(plane).findings("scheduler") == []
    assert examine(plane, later=LEASE_LAPSE_S + 1).findings("scheduler")[1]["subjects"] == ["default/held"]


def test_a_prometheus_that_is_shut_out_and_metrics_that_are_open_to_all(plane, api, installed, edit):
    containers = [{"name": "prometheus", "image": "quay.io/prometheus/prometheus:v3.5.0"}]
    for namespace in ("default", "kube-system"):
        metadata = {"name": "prometheus", "namespace": namespace}
        api.create({"kind": "Pod", "metadata": metadata, "spec": {"containers": containers}})
    finding = examine(plane).only("metrics")
    assert finding["subjects"] == ["default/prometheus"] and "add default to" in finding["mend"]
    edit("/apis/networking.k8s.io/v1/namespaces/firstdone/networkpolicies/firstdone")
    assert "any pod can read" in examine(plane).only("metrics")["cause"]


def test_a_label_that_routes_nothing(plane, installed, edit):
    label = {"firstdone.dev/schedule": "yes"}
    edit(path("Namespace", "default", ""), lambda found: found["metadata"]["labels"].update(label))
    assert examine(plane).only("webhook")["subjects"] == ["default"]


def test_a_label_on_a_namespace_whose_pods_another_webhook_takes(plane, installed, edit, monkeypatch):
    label = {"firstdone.dev/schedule": "true"}
    edit(path("Namespace", "default", ""), lambda found: found["metadata"]["labels"].update(label))
    edit(CONFIGURATION, lambda found: found["webhooks"][0]["clientConfig"].update(caBundle="AAAA"))
    monkeypatch.setattr(network, "trial_scheduler", lambda api, namespace: "hami-scheduler")
    finding = examine(plane).only("webhook")
    assert "go to hami-scheduler" in finding["cause"] and "Another webhook" in finding["mend"]


def test_a_server_that_refuses_the_user_is_one_problem(plane):
    report = Checkup("--kubeconfig", plane.kubeconfig_for("expired"))
    assert "Unauthorized" in report.only("access")["cause"]
    assert list(report.not_ok.values()) == ["problem"] + ["skipped"] * (len(CHECKS) - 1)


def test_the_manual_lists_every_check():
    listed = re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE)
    assert listed == [check.name for check in CHECKS]
