"""What the Helm chart renders: the same as kustomize, and what each value says."""

import json
import re
import tomllib

import pytest
import yaml

from deploy.generate import copied, generated
from firstdone.cli.flags import read_overrides
from tests.control_plane.checkout import DEPLOY, ROOT
from tests.control_plane.helm import CHART, Helm, HelmError, by_name

SCHEMA = json.loads((CHART / "values.schema.json").read_text())
SCHEDULER, PROBE = "Deployment/firstdone", "DaemonSet/firstdone-probe"
# The chart has no values for the first. Every other overlay is a platform.
OVERLAY_VALUES = {
    "default-scheduler": None,
    "shadow": {"mode": "shadow"},
    "routing": {"routing": {"enabled": True}},
}
OVERLAYS = {
    folder.name: values
    for folder in sorted((DEPLOY / "overlays").iterdir())
    if (values := OVERLAY_VALUES.get(folder.name, {"platform": folder.name}))
}
TEAM = {"key": "team", "operator": "Exists"}
DIGEST = "sha256:" + "a" * 64
HELMS_LABELS = ("app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "helm.sh/chart")
KUSTOMIZED_VERSION = yaml.safe_load((DEPLOY / "base/kustomization.yaml").read_text())["images"][-1]["newTag"]


@pytest.fixture(scope="module")
def helm(tmp_path_factory):
    return Helm(tmp_path_factory.mktemp("helm"))


def comparable(value, key=""):
    """Without Helm's labels, and with the lists whose order means nothing sorted."""
    if isinstance(value, dict):
        return {name: comparable(each, name) for name, each in value.items() if name not in HELMS_LABELS}
    if key in ("env", "volumes", "volumeMounts"):
        return sorted(value, key=lambda each: each["name"])
    return list(map(comparable, value)) if isinstance(value, list) else value


def kustomized(plane, *folders):
    objects = {}
    for folder in folders:
        objects |= by_name(plane.kubectl("kustomize", folder))
    del objects["Namespace/firstdone"]
    return comparable(objects)


def pod_of(objects, name):
    return objects[name]["spec"]["template"]["spec"]


def containers(objects):
    return {each["name"]: each for name in (SCHEDULER, PROBE) for each in pod_of(objects, name)["containers"]}


class TestAgreesWithKustomize:
    @pytest.mark.parametrize("major", [3, 4])
    def test_with_no_values_under_either_helm(self, shared_plane, tmp_path, major):
        rendered = Helm(tmp_path, major=major).template(f"--kube-version={KUSTOMIZED_VERSION}")
        assert comparable(rendered) == kustomized(shared_plane, DEPLOY)

    @pytest.mark.parametrize("name", OVERLAYS)
    def test_on_each_overlay(self, shared_plane, helm, name):
        rendered = helm.template(f"--kube-version={KUSTOMIZED_VERSION}", **OVERLAYS[name])
        assert comparable(rendered) == kustomized(shared_plane, DEPLOY / "overlays" / name)

    def test_on_the_monitors_and_alerts_once_packaged(self, shared_plane, helm, tmp_path):
        helm.run("package", CHART, "--destination", tmp_path)
        (package,) = tmp_path.glob("*.tgz")
        flags = (f"--kube-version={KUSTOMIZED_VERSION}", "--set=monitoring.operator.enabled=true")
        expected = kustomized(shared_plane, DEPLOY, DEPLOY / "monitoring/operator")
        assert comparable(helm.template(*flags, chart=package)) == expected

    def test_and_knows_no_platform_without_an_overlay(self):
        platforms = {values["platform"] for values in OVERLAYS.values() if "platform" in values}
        assert set(SCHEMA["properties"]["platform"]["enum"]) == platforms | {"generic"}


def test_it_passes_lint_and_has_the_projects_version(helm):
    helm.run("lint", "--strict", CHART)
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert (chart["version"], chart["appVersion"]) == (version, version)


@pytest.mark.parametrize(
    ("cluster", "tag"),
    [("v1.30.14-eks-113cf36", "v1.30.14"), ("v1.33.4+k3s1", "v1.33.4"), ("1.32", "v1.32.0")],
)
def test_kube_scheduler_has_the_clusters_version(helm, cluster, tag):
    image = containers(helm.template(f"--kube-version={cluster}"))["kube-scheduler"]["image"]
    assert image == f"registry.k8s.io/kube-scheduler:{tag}"


def test_nothing_is_left_in_the_default_namespace_when_another_is_given(helm):
    values = {"routing": {"enabled": True}, "monitoring": {"operator": {"enabled": True}}}
    rendered = helm.template("--namespace=2024", progress={"namespaces": ["team"]}, **values)
    namespaces = {each["metadata"].get("namespace") for each in rendered.values()}
    assert namespaces == {"2024", "firstdone-probe", "kube-system", "team", None}
    assert not re.search(r"(?i)(namespace[:=] ?|lease=)firstdone(?!-probe)", yaml.safe_dump(rendered))


def test_the_files_for_kustomize_are_in_step_with_the_chart_which_has_no_links():
    stale = [file for file, text in (copied() | generated()).items() if file.read_text() != text]
    assert not stale, "run `make manifests`"
    assert not [file for file in CHART.rglob("*") if file.is_symlink()]


@pytest.mark.parametrize("nothing", ["{}", "null"])
def test_a_list_of_namespaces_can_be_emptied_as_people_type_it(helm, nothing):
    keys = "progress.namespaces", "networkPolicy.namespaces", "networkPolicy.monitoringNamespaces"
    rendered = helm.template(*(f"--set={key}={nothing}" for key in keys))
    (peer,) = rendered["NetworkPolicy/firstdone"]["spec"]["ingress"][0]["from"]
    assert "Role/firstdone-progress" not in rendered and list(peer) == ["podSelector"]


def test_what_helm_template_prints_can_be_applied_again_with_a_new_image(plane, helm):
    for tag in ("old", "new"):
        flags = (
            "--namespace=firstdone",
            "--show-only=templates/removal.yaml",
            f"--set=images.extender.tag={tag}",
        )
        plane.kubectl("apply", "--filename=-", stdin=helm.run("template", "firstdone", CHART, *flags))


def test_the_probe_and_the_dashboard_can_be_left_out(helm):
    monitoring = {"dashboard": {"enabled": False}, "operator": {"enabled": True}}
    rendered = helm.template(probe={"enabled": False}, monitoring=monitoring)
    assert {SCHEDULER, "PodMonitor/firstdone"} <= set(rendered)
    assert not [name for name in rendered if "probe" in name or "dashboard" in name]


@pytest.fixture(scope="module")
def rendered(helm):
    return helm.template(
        platform="aks",
        mode="score",
        defaultMaxWait="1h30m",
        modelsDir="/mnt/fast disk: #1",
        images={
            "extender": {"repository": "example.com:5000/you/extender", "tag": "1.10"},
            "probe": {"tag": f"rocm@{DIGEST}"},
            "kubeScheduler": {"repository": "example.com/kube-scheduler", "tag": "v1.31.1"},
            "pullPolicy": "Always",
            "pullSecrets": [{"name": "mine"}],
        },
        scheduler={"replicas": 1, "tolerations": [TEAM], "podLabels": {"team": "ml"}},
        extender={"resources": {"limits": {"cpu": 2}}, "extraArgs": ["--tie=0.05"]},
        probe={
            "runtimeClassName": "nvidia-cdi",
            "tolerations": [TEAM],
            "nodeSelector": {"pool": "gpu", "kubernetes.azure.com/accelerator": None},
            "podAnnotations": {"note": "{{ stays }} text"},
            "resources": {"limits": {"memory": None}},
            "volumeMounts": [{"name": "models", "mountPath": "/again"}],
            "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "0"}, {"name": "MORE", "value": "1"}],
        },
        monitoring={"operator": {"enabled": True, "labels": {"release": "mine"}}},
        networkPolicy={"namespaces": ["ours"]},
    )


class TestValues:
    def test_name_the_images(self, rendered):
        assert {name: each["image"] for name, each in containers(rendered).items()} == {
            "extender": "example.com:5000/you/extender:1.10",
            "kube-scheduler": "example.com/kube-scheduler:v1.31.1",
            "probe": f"localhost/firstdone-probe:rocm@{DIGEST}",
        }
        assert {each["imagePullPolicy"] for each in containers(rendered).values()} == {"Always"}
        assert [pod_of(rendered, each)["imagePullSecrets"] for each in (SCHEDULER, PROBE)] == [
            [{"name": "mine"}]
        ] * 2

    def test_become_the_extenders_flags(self, rendered):
        flags = containers(rendered)["extender"]["args"]
        assert flags[0] == "serve" and flags[-3:] == [
            "--mode=score",
            "--default-max-wait=1h30m",
            "--tie=0.05",
        ]

    def test_move_the_models_folder(self, rendered):
        models = {"name": "models", "hostPath": {"path": "/mnt/fast disk: #1", "type": "DirectoryOrCreate"}}
        assert models in pod_of(rendered, PROBE)["volumes"]

    def test_add_tolerations_to_those_of_the_platform(self, rendered):
        keys = [
            [each["key"] for each in pod_of(rendered, name)["tolerations"]] for name in (SCHEDULER, PROBE)
        ]
        assert keys == [
            ["nvidia.com/gpu", "team"],
            ["nvidia.com/gpu", "sku", "kubernetes.azure.com/scalesetpriority", "team"],
        ]

    def test_are_merged_into_maps_where_null_removes(self, rendered):
        assert pod_of(rendered, PROBE)["nodeSelector"] == {"kubernetes.io/os": "linux", "pool": "gpu"}
        assert containers(rendered)["extender"]["resources"]["limits"] == {"cpu": 2, "memory": "1Gi"}
        assert containers(rendered)["probe"]["resources"]["limits"] == {}

    def test_are_merged_into_the_environment_by_name(self, rendered):
        env = [(each["name"], each.get("value")) for each in containers(rendered)["probe"]["env"]]
        assert env[2:] == [("NVIDIA_VISIBLE_DEVICES", "0"), ("MORE", "1")]

    def test_can_mount_a_volume_twice(self, rendered):
        mounts = containers(rendered)["probe"]["volumeMounts"]
        assert [each["mountPath"] for each in mounts if each["name"] == "models"] == ["/models", "/again"]

    def test_admit_more_namespaces_to_the_metrics_alone(self, rendered):
        metrics, others = rendered["NetworkPolicy/firstdone"]["spec"]["ingress"]
        ports = {each["name"]: each["containerPort"] for each in containers(rendered)["extender"]["ports"]}
        (admitted,) = metrics["from"][0]["namespaceSelector"]["matchExpressions"]
        assert metrics["ports"] == [{"port": ports["metrics"]}] and {"monitoring", "ours"} < set(
            admitted["values"]
        )
        assert others == {"ports": [{"port": ports["webhook"]}, {"port": 10259}]}

    def test_set_the_rest(self, rendered):
        scheduler, probe = rendered[SCHEDULER]["spec"], rendered[PROBE]["spec"]["template"]
        assert (scheduler["replicas"], scheduler["template"]["metadata"]["labels"]["team"]) == (1, "ml")
        assert probe["spec"]["runtimeClassName"] == "nvidia-cdi"
        assert probe["metadata"]["annotations"] == {"note": "{{ stays }} text"}
        assert rendered["PrometheusRule/firstdone"]["metadata"]["labels"]["release"] == "mine"


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("mode=hold", "'plan', 'score', 'shadow'"),
        ("platform=openshift", "'gke'"),
        ("defaultMaxWait=90", "defaultMaxWait"),
        ("modelsDir=models", "modelsDir"),
        ("probe.runtimeClass=nvidia", "runtimeClass"),
        ("images.probe.repository=example.com/probe:1", "repository"),
        ("probe.nodeSelector.gpu=true", "nodeSelector"),
    ],
)
def test_a_wrong_value_is_refused_by_name(helm, setting, named):
    with pytest.raises(HelmError, match=named):
        helm.template("--set", setting)


@pytest.mark.parametrize(
    "text", ["auto", "0s", "90s", "1h30m", "1.5d", "500ms", "1w", "1,5h", "-1h", "never"]
)
def test_the_schema_takes_a_default_max_wait_only_if_the_extender_does(text):
    try:
        accepted = bool(read_overrides(default_max_wait=text))
    except ValueError:
        accepted = False
    assert bool(re.search(SCHEMA["properties"]["defaultMaxWait"]["pattern"], text)) == accepted
