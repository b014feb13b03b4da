"""The two monitoring overlays, applied to a real API server that enforces Pod Security."""

import configparser
import json
import shutil
from pathlib import PurePosixPath

import pytest
import yaml

from firstdone.demo.dict_api import path
from firstdone.demo.patience import wait_until
from firstdone.kube.client import ApiError
from tests.monitoring.shipped import MONITORING, RULES_FILE

GROUP = "monitoring.coreos.com"
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


@pytest.fixture(scope="module")
def operator_kinds(shared_plane, shared_installation):
    """The operator's two kinds, with no schema: the operator itself is not run."""
    api, kinds = shared_plane.api, {"podmonitors": "PodMonitor", "prometheusrules": "PrometheusRule"}
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for plural, kind in kinds.items():
        spec = {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"plural": plural, "kind": kind},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        }
        api.request("POST", DEFINITIONS, {"metadata": {"name": f"{plural}.{GROUP}"}, "spec": spec})
    shared_plane.kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all")
    wait_until(
        lambda: (
            len(shared_plane.kubectl("api-resources", f"--api-group={GROUP}", "-o=name").split())
            == len(kinds)
        ),
        "the kinds to be discovered",
    )
    yield
    for plural in kinds:
        api.request("DELETE", f"{DEFINITIONS}/{plural}.{GROUP}")


def apply(plane, folder):
    options = ("--warnings-as-errors", "--output=json", "--kustomize", folder)
    return json.loads(plane.kubectl("apply", *options))["items"]


@pytest.fixture(scope="module")
def operator(shared_plane, operator_kinds):
    return apply(shared_plane, MONITORING / "operator")


class TestPrometheusOperator:
    def test_each_monitor_selects_its_programs_pods_and_names_its_job(self, api, operator):
        monitors = {
            each["metadata"]["namespace"]: each["spec"] for each in operator if each["kind"] == "PodMonitor"
        }
        for kind, name in (("Deployment", "firstdone"), ("DaemonSet", "firstdone-probe")):
            template, (endpoint,) = (
                api.get(kind, name, namespace=name)["spec"]["template"],
                monitors[name]["podMetricsEndpoints"],
            )
            assert monitors[name]["selector"]["matchLabels"] == template["metadata"]["labels"]
            assert endpoint["port"] == template["spec"]["containers"][0]["ports"][0]["name"]
            assert {"action": "replace", "targetLabel": "job", "replacement": name} in endpoint["relabelings"]

    def test_the_rules_are_those_that_promtool_tests(self, operator):
        (rules,) = (each["spec"] for each in operator if each["kind"] == "PrometheusRule")
        assert rules == yaml.safe_load(RULES_FILE.read_text())

    def test_the_release_label_is_set_in_one_place(self, plane, operator, tmp_path):
        assert {each["metadata"]["labels"]["release"] for each in operator} == {"kube-prometheus-stack"}
        kustomization = shutil.copytree(MONITORING / "operator", tmp_path / "operator") / "kustomization.yaml"
        kustomization.write_text(
            kustomization.read_text().replace("release: kube-prometheus-stack", "release: mine")
        )
        changed = apply(plane, kustomization.parent)
        assert [each["metadata"]["labels"]["release"] for each in changed] == ["mine"] * len(operator)
        assert [each["spec"] for each in changed] == [each["spec"] for each in operator]


@pytest.fixture(scope="module")
def standalone(shared_plane, shared_installation):
    """Its pod, as admitted to the restricted namespace."""
    apply(shared_plane, MONITORING / "standalone")
    shared_plane.kubectl("apply", "--kustomize", MONITORING / "dashboard")
    template = shared_plane.api.get("Deployment", "firstdone-monitoring", namespace="firstdone")["spec"][
        "template"
    ]
    template["metadata"]["name"] = "firstdone-monitoring"
    yield shared_plane.api.request("POST", path("Pod", "", "firstdone") + "?dryRun=All", template)["spec"]
    shared_plane.kubectl("delete", "--kustomize", MONITORING / "standalone")


def mounted(api, pod, name):
    """The container, and the files that a kubelet would put in it."""
    (container,) = (each for each in pod["containers"] if each["name"] == name)
    volumes, files = {volume["name"]: volume for volume in pod["volumes"]}, {}
    for mount in container["volumeMounts"]:
        if source := volumes[mount["name"]].get("configMap"):
            data = api.get("ConfigMap", source["name"], namespace="firstdone")["data"]
            for item in source.get("items") or [{"key": key, "path": key} for key in data]:
                files[f"{mount['mountPath']}/{item['path']}"] = data[item["key"]]
    return container, files


class TestStandalone:
    def test_prometheus_finds_its_configuration_and_the_alerts(self, api, standalone):
        container, files = mounted(api, standalone, "prometheus")
        flags = dict(flag.split("=") for flag in container["args"])
        (rule_file,) = yaml.safe_load(files[flags["--config.file"]])["rule_files"]
        assert files[rule_file] == RULES_FILE.read_text()

    def test_grafana_finds_prometheus_and_the_dashboard_and_listens_only_on_loopback(self, api, standalone):
        container, files = mounted(api, standalone, "grafana")
        environment = {each["name"]: each["value"] for each in container["env"]}
        settings, provisioning = configparser.ConfigParser(), environment["GF_PATHS_PROVISIONING"]
        settings.read_string(files[environment["GF_PATHS_CONFIG"]])
        home = settings["dashboards"]["default_home_dashboard_path"]
        (source,) = yaml.safe_load(files[f"{provisioning}/datasources/firstdone.yaml"])["datasources"]
        (provider,) = yaml.safe_load(files[f"{provisioning}/dashboards/firstdone.yaml"])["providers"]

        assert json.loads(files[home])["uid"] == "firstdone"
        assert provider["options"]["path"] == str(PurePosixPath(home).parent)
        assert (
            f"--web.listen-address={source['url'].removeprefix('http://')}"
            in standalone["containers"][0]["args"]
        )
        assert settings["server"]["http_addr"] == "127.0.0.1"

    def test_it_may_not_list_other_namespaces_pods(self, plane, standalone):
        its_rights = plane.api_for(plane.issue_token(standalone["serviceAccountName"], namespace="firstdone"))
        with pytest.raises(ApiError, match="forbidden"):
            its_rights.list("Pod", namespace="default")

    def test_a_grafana_sidecar_would_find_the_dashboard_too(self, api, standalone):
        (found,) = api.list("ConfigMap", labels="grafana_dashboard=1")
        assert list(found["data"]) == ["firstdone.json"]
