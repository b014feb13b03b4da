"""Whether the user, the scheduler and the probe may do what each must."""

import json
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import yaml

from firstdone.demo.installation import MANIFESTS
from firstdone.doctor.components import INSTALL
from firstdone.doctor.evidence import Controller, Evidence
from firstdone.doctor.findings import CannotCheckError, Finding, problem
from firstdone.kube import keys
from firstdone.kube.client import Api

_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"


class Right(NamedTuple):
    """One action that RBAC allows or denies, as a SubjectAccessReview's `resourceAttributes`."""

    verb: str
    resource: str
    group: str = ""
    namespace: str = ""
    name: str = ""
    subresource: str = ""

    def __str__(self) -> str:
        parts = (self.resource, self.subresource, self.name)
        where = f" in {self.namespace}" if self.namespace else ""
        return f"{self.verb} {'/'.join(filter(None, parts))}{where}"


# One from each of Kubernetes' own roles that the scheduler is bound to.
_STOCK_RIGHTS = (
    Right("create", "pods", subresource="binding"),
    Right("list", "storageclasses", group="storage.k8s.io"),
    Right("get", "configmaps", namespace="kube-system", name="extension-apiserver-authentication"),
)


def user_may_look(evidence: Evidence) -> Iterator[Finding]:
    if evidence.silence:
        yield problem(
            f"The API server cannot be asked: {evidence.silence}",
            "Check that `kubectl get nodes` works with the same kubeconfig.",
        )
        return
    for kind in ("nodes", "pods"):
        try:
            getattr(evidence, kind)
        except CannotCheckError as error:
            yield problem(
                f"You cannot list {kind}: {error}",
                "Use an account that may list nodes, and pods in all namespaces.",
            )


def accounts_have_their_rights(evidence: Evidence) -> Iterator[Finding]:
    if evidence.probe:
        yield from _lacking(
            evidence, evidence.probe, keys.PROBE_NAMESPACE, [*_shipped("probe-rbac.yaml", "")]
        )
    scheduler = evidence.installed_scheduler()
    stock = _STOCK_RIGHTS if scheduler.container("kube-scheduler") else ()
    yield from _lacking(
        evidence, scheduler, evidence.home, [*_shipped("scheduler-rbac.yaml", evidence.home), *stock]
    )


def _shipped(file: str, home: str) -> Iterator[Right]:
    """Read from this release's own manifests, which grant nothing that is not needed."""
    for role in yaml.safe_load_all((MANIFESTS / file).read_bytes()):
        namespace = home if role["kind"] == "Role" else ""
        for rule in role.get("rules", ()):
            for resource, verb, group, name in product(
                rule["resources"], rule["verbs"], rule["apiGroups"], rule.get("resourceNames", [""])
            ):
                resource, _, subresource = resource.partition("/")
                yield Right(verb, resource, group, namespace, name, subresource)


def _lacking(evidence: Evidence, owner: Controller, namespace: str, rights: list[Right]) -> Iterator[Finding]:
    account = owner.spec.template.spec.service_account_name
    who = {
        "user": f"system:serviceaccount:{namespace}:{account}",
        "groups": ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}"],
    }
    for right in rights:
        # A review stores nothing.
        review = {"spec": who | {"resourceAttributes": right._asdict()}}
        if not json.loads(evidence.ask(Api.call, "POST", _REVIEWS, body=review))["status"]["allowed"]:
            yield problem(
                f"The service account {namespace}/{account} lacks rights that it needs.",
                f"{INSTALL} That restores its roles and their bindings.",
                str(right),
            )
