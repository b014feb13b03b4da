"""Whether the API server reaches the webhook, and Prometheus the metrics."""

import re
from collections.abc import Iterator

import msgspec

from firstdone.cache.eligibility import selects
from firstdone.cluster.presence import trial_scheduler
from firstdone.doctor.components import INSTALL
from firstdone.doctor.evidence import Evidence, Object
from firstdone.doctor.findings import CannotCheckError, Finding, problem, warning
from firstdone.kube import keys
from firstdone.kube.objects import LabelSelector, Meta
from firstdone.server.certificates import CONFIGURATION

_SCRAPER = re.compile(r"(.*/)?(prometheus|vmagent)([:@].*)?")


def webhook_routes(evidence: Evidence) -> Iterator[Finding]:
    if evidence.installed_scheduler().container("kube-scheduler") is None:
        return
    labelled = []
    for name, labels in evidence.namespaces.items():
        if (value := labels.get(keys.SCHEDULE, "false").lower()) == "true":
            labelled.append(name)
        elif value != "false":
            yield problem(f"The label {keys.SCHEDULE} is {value!r}, and routes nothing.", "Write true.", name)
    if (found := evidence.get(CONFIGURATION, Object)) is None:
        cause = f"There is no MutatingWebhookConfiguration {keys.WEBHOOKS}, so no pod is routed."
        yield (problem if labelled else warning)(cause, INSTALL, *labelled)
        return
    # The second webhook is there under `routing.enabled`, and takes annotated pods anywhere.
    if not labelled and len(found["webhooks"]) < 2:
        return
    if not all("caBundle" in webhook["clientConfig"] for webhook in found["webhooks"]):
        yield problem(
            "The webhook has no certificate, so new pods go to the default scheduler.",
            "The extender makes one as it starts. If it is running, its log says why not.",
            *labelled,
        )
    elif (taker := evidence.ask(trial_scheduler, [*labelled, evidence.home][0])) != evidence.scheduler_name:
        fix = (
            "The webhook routes only while the scheduler runs. If it does, and the extender logs no warning, "
            "let the API server reach its pods' `webhook` port: look at your firewall and NetworkPolicies."
            if taker == "default-scheduler"
            else "Another webhook or policy names it first. Have that leave these namespaces alone."
        )
        yield problem(f"A trial pod was not routed, so new pods go to {taker}.", fix, *labelled)


def metrics_reach_prometheus(evidence: Evidence) -> Iterator[Finding]:
    scheduler = evidence.installed_scheduler()
    scrapers = [pod for pod in evidence.pods if any(_SCRAPER.fullmatch(c.image) for c in pod.spec.containers)]
    host, _, port = (scheduler.flag("extender", "--metrics-listen") or ":9888").rpartition(":")
    if host == "127.0.0.1":
        raise CannotCheckError("they are served on loopback alone")
    path = f"/apis/networking.k8s.io/v1/namespaces/{evidence.home}/networkpolicies"
    specs = (each["spec"] for each in (evidence.get(path, Object) or {}).get("items", ()))
    ours = scheduler.spec.template.metadata.labels
    policies = [
        each for each in specs if "Ingress" in each["policyTypes"] and _selects(each["podSelector"], ours)
    ]
    rules = [rule for policy in policies for rule in policy.get("ingress", ()) if _opens(rule, int(port))]
    if not policies or not all("from" in rule for rule in rules):
        yield warning(
            "No NetworkPolicy guards the metrics, so any pod can read the names of every team's pods.",
            "Set the chart's networkPolicy.enabled, or apply deploy/base/network-policy.yaml.",
        )
        return
    for pod in scrapers:
        if not any(_admits(peer, pod.metadata, evidence) for rule in rules for peer in rule["from"]):
            yield warning(
                "A NetworkPolicy keeps a Prometheus from reading the extender's metrics.",
                f"If it should read them, add {pod.metadata.namespace} to the chart's "
                "networkPolicy.namespaces, or to deploy/base/network-policy.yaml.",
                f"{pod.metadata.namespace}/{pod.metadata.name}",
            )


def _opens(rule: Object, port: int) -> bool:
    return any(each.get("port", port) in (port, "metrics") for each in rule.get("ports", [{}]))


def _admits(peer: Object, pod: Meta, evidence: Evidence) -> bool:
    """A peer with no selector is a block of addresses, which is meant for what is outside the cluster."""
    if "namespaceSelector" in peer:
        is_near = _selects(peer["namespaceSelector"], evidence.namespaces.get(pod.namespace))
    else:
        is_near = "podSelector" in peer and pod.namespace == evidence.home
    return is_near and _selects(peer.get("podSelector", {}), pod.labels)


def _selects(selector: Object, labels: dict[str, str] | None) -> bool:
    return selects(msgspec.convert(selector, LabelSelector), labels or {})
