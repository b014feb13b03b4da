"""The checks of `firstdone doctor`, for the faults that Kubernetes hides by scheduling without us.

They are in the order in which one fault causes the next. docs/troubleshooting.md lists them.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from firstdone.doctor import components, configuration, figures, manifests, network, rights
from firstdone.doctor.evidence import Evidence
from firstdone.doctor.findings import CheckResult, Finding, judge


class Check(NamedTuple):
    """One line of doctor's report, and the function that finds what is wrong there."""

    # For scripts, so it never changes.
    name: str
    title: str
    run: Callable[[Evidence], Iterator[Finding]]


CHECKS = (
    Check("access", "nodes and pods can be read", rights.user_may_look),
    Check("scheduler", "the scheduler is running", components.scheduler_runs),
    Check("configuration", "its configuration names the extender", configuration.scheduler_is_configured),
    Check("probes", "the probes are running", components.probes_run),
    Check("versions", "versions agree", configuration.versions_agree),
    Check("rights", "the service accounts have their rights", rights.accounts_have_their_rights),
    Check("webhook", "labelled namespaces are routed", network.webhook_routes),
    Check("metrics", "Prometheus alone can read the metrics", network.metrics_reach_prometheus),
    Check("nodes", "nodes start their pods", figures.nodes_start_pods),
    Check("gpus", "the probes see the GPUs", figures.probes_see_the_gpus),
    Check("figures", "nodes have figures", figures.nodes_have_figures),
    Check("measurements", "measurements succeed and are recent", figures.figures_are_fresh),
    Check("node-annotations", "nodes' annotations are valid", figures.node_annotations_are_valid),
    Check("templates", "annotations are on pod templates", manifests.annotations_are_on_pod_templates),
    Check("pod-annotations", "pods' annotations are valid", manifests.pod_annotations_are_valid),
    Check("routing", "annotated pods name the scheduler", manifests.annotated_pods_name_the_scheduler),
    Check("pending", "pending pods have been tried", manifests.pending_pods_are_tried),
    Check("estimates", "the scheduler calls the extender", manifests.extender_is_called),
    Check("planned", "GPU jobs are planned", manifests.jobs_are_planned),
    Check("speeds", "the learned speeds can be read", components.speeds_are_readable),
    Check("history", "the history of finished pods can be read", components.history_is_readable),
)


def examine(evidence: Evidence) -> dict[Check, CheckResult]:
    return {check: judge(check.run(evidence)) for check in CHECKS}
