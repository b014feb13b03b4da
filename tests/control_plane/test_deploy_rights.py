"""What the shipped service accounts can and cannot do, as a real API server decides it."""

from itertools import product

import pytest
import yaml

from firstdone.cluster.kinds import RELATED
from firstdone.demo.installation import MANIFESTS
from firstdone.demo.patience import wait_until
from firstdone.kube.client import ApiError

SUMMARY = "probe.firstdone.dev/summary"
GROUPS = {
    "leases": "coordination.k8s.io",
    "jobs": "batch",
    "mutatingwebhookconfigurations": "admissionregistration.k8s.io",
    "resourceclaimtemplates": "resource.k8s.io",
    "resourceslices": "resource.k8s.io",
}


def annotations(**changes):
    return {"metadata": {"annotations": changes}}


def refusal(api, node, patch, **options):
    try:
        api.patch("Node", node, patch, **options)
    except ApiError as error:
        assert error.status == 403
        return str(error)
    return None


@pytest.fixture
def probe(plane, api, probe_token):
    for name in ("own", "other"):
        metadata = {"name": name, "labels": {"zone": "a"}, "annotations": {"firstdone.dev/gpu": "declared"}}
        api.create({"kind": "Node", "metadata": metadata})
    probe = plane.api_for(probe_token("own"))
    wait_until(lambda: refusal(probe, "other", annotations(**{SUMMARY: None})), "the policy to be in force")
    return probe


class TestAProbe:
    def test_adds_changes_and_removes_its_own_annotations(self, probe):
        for value in ("first", "second", None):
            node = probe.patch("Node", "own", annotations(**{SUMMARY: value}))
            assert node["metadata"]["annotations"].get(SUMMARY) == value

    def test_annotates_a_node_that_had_no_annotations_or_labels(self, plane, api, probe_token):
        api.create({"kind": "Node", "metadata": {"name": "bare"}})
        assert refusal(plane.api_for(probe_token("bare")), "bare", annotations(**{SUMMARY: "fast"})) is None

    def test_cannot_annotate_another_node(self, probe):
        assert "only the node that its pod runs on" in refusal(
            probe, "other", annotations(**{SUMMARY: "slow"})
        )

    def test_cannot_annotate_with_a_token_that_names_no_node(self, plane, probe):
        unbound = plane.api_for(plane.issue_token("firstdone-probe", namespace="firstdone-probe"))
        assert "only the node that its pod runs on" in refusal(
            unbound, "own", annotations(**{SUMMARY: "fast"})
        )

    def test_cannot_add_change_or_remove_anyone_elses_annotation(self, probe):
        for change in (
            {"firstdone.dev/link-speed": "9GB/s"},
            {"firstdone.dev/gpu": "x"},
            {"firstdone.dev/gpu": None},
        ):
            assert "only annotations under probe.firstdone.dev/" in refusal(
                probe, "own", annotations(**change)
            )

    def test_cannot_change_anything_else_about_its_node(self, probe):
        owner = {"apiVersion": "v1", "kind": "Node", "name": "other", "uid": "1"}
        for patch in (
            {"metadata": {"labels": {"probe.firstdone.dev/fast": "true"}}},
            {"metadata": {"labels": None}},
            {"metadata": {"finalizers": ["example.com/keep"]}},
            {"metadata": {"ownerReferences": [owner]}},
            {"spec": {"unschedulable": True}},
            {"spec": {"taints": [{"key": "mine", "effect": "NoSchedule"}]}},
        ):
            assert "nothing but annotations" in refusal(probe, "own", patch)
        assert refusal(probe, "own", {"status": {"capacity": {"nvidia.com/gpu": "8"}}}, status=True)

    def test_is_the_only_one_that_the_policy_holds(self, api, probe):
        assert refusal(api, "other", {"metadata": {"labels": {"zone": "b"}}}) is None


@pytest.mark.parametrize(
    ("account", "verb", "resource", "namespace", "allowed"),
    [
        ("firstdone", "patch", "pods", "default", True),
        ("firstdone", "update", "configmaps/firstdone-speeds", "firstdone", True),
        ("firstdone", "update", "configmaps/firstdone-settings", "firstdone", True),
        ("firstdone", "update", "configmaps/firstdone-history", "firstdone", True),
        ("firstdone", "update", "configmaps/firstdone-scheduler", "firstdone", False),
        ("firstdone", "create", "configmaps", "default", False),
        ("firstdone", "update", "leases/firstdone", "firstdone", True),
        ("firstdone", "update", "leases/another", "firstdone", False),
        ("firstdone", "watch", "jobs", "", True),
        ("firstdone", "watch", "persistentvolumeclaims", "", True),
        ("firstdone", "delete", "persistentvolumeclaims", "default", False),
        ("firstdone", "watch", "resourceclaimtemplates", "", True),
        ("firstdone", "delete", "resourceslices", "", False),
        ("firstdone", "patch", "nodes", "", False),
        ("firstdone", "create", "pods", "default", False),
        ("firstdone", "get", "secrets", "firstdone", False),
        ("firstdone", "create", "secrets", "firstdone", False),
        ("firstdone", "update", "secrets/firstdone-webhook", "firstdone", True),
        ("firstdone", "update", "mutatingwebhookconfigurations/zz-firstdone", "", True),
        ("firstdone", "update", "mutatingwebhookconfigurations/another", "", False),
        ("firstdone-probe", "watch", "pods", "", True),
        ("firstdone-probe", "patch", "pods", "default", False),
        ("firstdone-probe", "delete", "nodes", "", False),
        ("firstdone-probe", "get", "secrets", "firstdone-probe", False),
    ],
)
def test_each_account_has_the_rights_it_needs_and_no_more(plane, account, verb, resource, namespace, allowed):
    resource, _, name = resource.partition("/")
    group = GROUPS.get(resource, "")
    attributes = {"verb": verb, "group": group, "resource": resource, "name": name, "namespace": namespace}
    review = plane.api_for(plane.issue_token(account, namespace=account)).request(
        "POST",
        "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
        {"spec": {"resourceAttributes": attributes}},
    )
    assert review["status"]["allowed"] is allowed


def test_the_extender_may_watch_just_the_kinds_that_it_does():
    objects = yaml.safe_load_all((MANIFESTS / "scheduler-rbac.yaml").read_text())
    (rules,) = (each["rules"] for each in objects if each["kind"] == "ClusterRole")
    granted = {
        (group, resource, verb)
        for rule in rules
        if "resourceNames" not in rule
        for group, resource, verb in product(rule["apiGroups"], rule["resources"], rule["verbs"])
    }
    watched = {("", "nodes"), ("", "pods"), *((kind.group, kind.plural) for kind in RELATED)}
    written = {("", "pods", "patch"), ("", "events", "create"), ("", "events", "update")}
    assert granted == {(*kind, verb) for kind in watched for verb in ("list", "watch")} | written
