"""Whether the API server reaches the webhook, and Prometheus the metrics."""

import re
from collections.abc import Iterator

import msgspec

from firstdone.cache.eligibility import selects
from firstdone.doctor.components import INSTALL
from firstdone.doctor.evidence import Evidence
from firstdone.doctor.findings import CannotCheckError, Finding, problem, warning
from firstdone.kube import keys
from firstdone.kube.objects import LabelSelector, Meta, ObjectPart, PodObject
from firstdone.server.certificates import CONFIGURATION

_SCRAPER = re.compile(r"(.*/)?(prometheus|vmagent)([:@].*)?")


class _ClientConfig(ObjectPart, frozen=True):
    """How the API server calls a webhook."""

    ca_bundle: str = ""


class _Webhook(ObjectPart, frozen=True):
    """An entry of `webhooks`."""

    name: str
    client_config: _ClientConfig


class _Webhooks(ObjectPart, frozen=True):
    """A MutatingWebhookConfiguration."""

    webhooks: tuple[_Webhook, ...] = ()


class _Peer(ObjectPart, frozen=True):
    """An entry of an ingress rule's `from`."""

    namespace_selector: LabelSelector | None = None
    pod_selector: LabelSelector | None = None


class _Ingress(ObjectPart, frozen=True):
    """An ingress rule. With no ports, or no peers, it is for all of them."""

    ports: tuple[dict[str, str | int], ...] = ()
    peers: tuple[_Peer, ...] = msgspec.field(default=(), name="from")


class _PolicySpec(ObjectPart, frozen=True):
    """A NetworkPolicy's `spec`."""

    pod_selector: LabelSelector = LabelSelector()
    policy_types: tuple[str, ...] = ()
    ingress: tuple[_Ingress, ...] = ()


class _Policies(ObjectPart, frozen=True):
    """A NetworkPolicyList."""

    class Item(ObjectPart, frozen=True):
        spec: _PolicySpec

    items: tuple[Item, ...] = ()


def webhook_routes(evidence: Evidence) -> Iterator[Finding]:
    if evidence.installed_scheduler()[1].container("kube-scheduler") is None:
        return
    labelled = []
    for name, labels in evidence.namespaces.items():
        if (value := labels.get(keys.SCHEDULE, "false").lower()) == "true":
            labelled.append(name)
        elif value != "false":
            yield problem(f"The label {keys.SCHEDULE} is {value!r}, and routes nothing.", "Write true.", name)
    if (found := evidence.get(CONFIGURATION, _Webhooks)) is None:
        cause = f"There is no MutatingWebhookConfiguration {keys.WEBHOOKS}, so no pod is routed."
        yield (problem if labelled else warning)(cause, INSTALL, *labelled)
        return
    # The second webhook is there under `routing.enabled`, and takes annotated pods anywhere.
    if not labelled and len(found.webhooks) < 2:
        return
    if not all(webhook.client_config.ca_bundle for webhook in found.webhooks):
        yield problem(
            "The webhook has no certificate, so new pods go to the default scheduler.",
            "The extender makes one as it starts. If it is running, its log says why not.",
            *labelled,
        )
    elif evidence.trial_scheduler([*labelled, evidence.home][0]) == "default-scheduler":
        yield problem(
            "A trial pod was not routed, so new pods go to the default scheduler.",
            "The webhook routes only while the scheduler runs. If it does, let the API server reach the "
            "`webhook` port of its pods: look at your firewall and NetworkPolicies.",
            *labelled,
        )


def metrics_reach_prometheus(evidence: Evidence) -> Iterator[Finding]:
    _, scheduler = evidence.installed_scheduler()
    scrapers = [pod for pod in evidence.pods if any(_SCRAPER.fullmatch(c.image) for c in pod.spec.containers)]
    host, _, port = (scheduler.flag("extender", "--metrics-listen") or ":9888").rpartition(":")
    if host == "127.0.0.1":
        raise CannotCheckError("they are served on loopback alone")
    path = f"/apis/networking.k8s.io/v1/namespaces/{evidence.home}/networkpolicies"
    policies = [
        each.spec
        for each in (evidence.get(path, _Policies) or _Policies()).items
        if "Ingress" in each.spec.policy_types
        and _selected(each.spec.pod_selector, scheduler.spec.template.metadata)
    ]
    rules = [rule for policy in policies for rule in policy.ingress if _opens(rule, int(port))]
    if not policies or not all(rule.peers for rule in rules):
        yield warning(
            "No NetworkPolicy guards the metrics, so any pod can read the names of every team's pods.",
            "Set the chart's networkPolicy.enabled, or apply deploy/base/network-policy.yaml.",
        )
        return
    for pod in scrapers:
        if not any(_admits(peer, pod, evidence) for rule in rules for peer in rule.peers):
            yield warning(
                "A NetworkPolicy keeps a Prometheus from reading the extender's metrics.",
                f"If it should read them, add {pod.metadata.namespace} to the chart's "
                "networkPolicy.namespaces, or to deploy/base/network-policy.yaml.",
                f"{pod.metadata.namespace}/{pod.metadata.name}",
            )


def _opens(rule: _Ingress, port: int) -> bool:
    return not rule.ports or any(each.get("port", port) in (port, "metrics") for each in rule.ports)


def _admits(peer: _Peer, pod: PodObject, evidence: Evidence) -> bool:
    """A peer with no selector is a block of addresses, which is meant for what is outside the cluster."""
    namespace = pod.metadata.namespace
    if peer.namespace_selector is None:
        is_near = peer.pod_selector is not None and namespace == evidence.home
    else:
        is_near = selects(peer.namespace_selector, evidence.namespaces.get(namespace, {}))
    return is_near and _selected(peer.pod_selector or LabelSelector(), pod.metadata)


def _selected(selector: LabelSelector, metadata: Meta) -> bool:
    return selects(selector, metadata.labels or {})
