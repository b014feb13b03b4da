"""Panels on what the extender decided, and on how it turned out."""

from deploy.monitoring.dashboard.panels import (
    BAD_ABOVE_ZERO,
    Column,
    Panel,
    bars_by_node,
    graph,
    grid,
    number,
)
from firstdone.controller.recent_scores import BEST_NODES, LIFE_S, MOST_DECISIONS
from firstdone.estimate.formula import FORMULA

_POD = "workload, workload_namespace"
_MOMENT = "firstdone_decision_timestamp_seconds"
_SCORES = 'firstdone_node_score{node=~"$node"}'
_SCORE_COLOURS = [(None, "orange"), (5, "yellow"), (10, "green")]
_QUIET = f"No pod was estimated in the last {LIFE_S / 60:.0f} minutes"


def of_leader(metric: str) -> str:
    """A replica that has lost the lead may still remember what it held."""
    return f"max({metric} and on (instance) firstdone_leader == 1)"


def _decided(series: str) -> str:
    """After a handover both replicas may have estimated a pod, and the later one counts."""
    return f"max by ({_POD}, node) ({series} and on (instance, {_POD}) topk by ({_POD}) (1, {_MOMENT}))"


def _term(name: str) -> str:
    return _decided(f'firstdone_estimate_seconds{{node=~"$node", term="{name}"}}')


def _ratio(quantile: float) -> str:
    buckets = "sum by (le) (rate(firstdone_actual_to_estimate_ratio_bucket[1h]))"
    return f"histogram_quantile({quantile}, {buckets})"


def _by_moment(counter: str, *labels: str) -> str:
    return f"sum by ({', '.join(['moment', *labels])}) (rate(firstdone_{counter}[1d]))"


def decisions() -> list[Panel]:
    moment = f"0 * {_decided(_SCORES)} + on ({_POD}) group_left 1000 * max by ({_POD}) ({_MOMENT})"
    return [
        bars_by_node(
            "Scores by node, for the latest pod",
            "Every node within the tie band of the fastest scores 10. Slower nodes score 0 to 9.",
            f"max by (node) ({_SCORES} and on (instance, {_POD}) topk(1, {_MOMENT}))",
            colours=_SCORE_COLOURS,
        )
        .max(10)
        .span(8)
        .no_value(_QUIET),
        grid(
            "Latest decisions",
            f"Up to {MOST_DECISIONS} pods, each on the best {BEST_NODES} nodes that had room for it. A held "
            "pod has the node that it waits for among them. The total is the sum of the terms to its right.",
            labels={"workload_namespace": "Namespace", "workload": "Pod", "node": "Node"},
            columns=[
                Column("When", moment, "dateTimeFromNow"),
                Column("Score", _decided(_SCORES), colours=_SCORE_COLOURS),
                *(Column(name.capitalize(), _term(name), "s") for name in ("total", "wait", *FORMULA)),
            ],
            order=["-When", "Total"],
        ).height(10),
    ]


def outcomes() -> list[Panel]:
    return [
        number(
            "Held pods",
            "Pods kept from a free node because waiting for a better one should finish them sooner.",
            of_leader("firstdone_held_pods"),
        ).span(6),
        number(
            "Longest hold",
            "How long the oldest held pod has waited. Its max-wait bounds this.",
            of_leader("firstdone_longest_hold_seconds"),
            unit="s",
        ).span(6),
        number(
            "Learned speeds",
            "Entries in the table that finished pods have taught. `firstdone speeds` lists them.",
            of_leader("firstdone_speeds_entries"),
        ).span(6),
        number(
            "Failing nodes",
            "Nodes that have just failed to start pods, and so rank last. `firstdone nodes` names them.",
            f"sum({of_leader('firstdone_node_failing')} by (node)) or vector(0)",
            colours=BAD_ABOVE_ZERO,
        ).span(6),
        graph(
            "Held and pending pods",
            "Pending counts every pod with no node yet, whichever scheduler it is for.",
            {"held": of_leader("firstdone_held_pods"), "pending": of_leader("firstdone_pending_pods")},
        ).decimals(0),
        graph(
            "Time left for the queue",
            "The time until each waiting pod finishes, summed: by the plan, and if each took the fastest "
            "free node in order of arrival. The gap is what planning gains, or would in the other modes.",
            {"{{order}}": f"{of_leader('firstdone_queue_remaining_seconds')} by (order)"},
            unit="s",
        ),
        graph(
            "Pods placed without planning",
            "Annotated pods bound in the hour before each point that could not be held, by why.",
            {"{{reason}}": "sum by (reason) (increase(firstdone_unplanned_placements_total[1h]))"},
        ).decimals(0),
        graph(
            "Scores by node",
            f"Each node's mean score over the recent pods for which it was among the best {BEST_NODES}.",
            {"{{node}}": f"avg by (node) ({_decided(_SCORES)})"},
        ).max(10),
        bars_by_node(
            "Pods placed",
            "Estimated pods bound to each node since the extenders started.",
            'sum by (node) (firstdone_placements_total{node=~"$node"})',
            colours=[(None, "blue")],
        ),
        graph(
            "Predicted against actual",
            "Run time of the pods that finished in the hour before each point, as estimated and as it was.",
            {
                legend: f"sum(increase(firstdone_finished_{name}_seconds_total[1h]))"
                for legend, name in (("predicted", "estimated"), ("actual", "actual"))
            },
            unit="s",
        ),
        graph(
            "Actual over predicted, pod by pod",
            "Of the pods that finished in the hour before each point. Above 100%, they ran longer than "
            "estimated. The lines should close in on 100% as speeds are learned.",
            {"90th percentile": _ratio(0.9), "median": _ratio(0.5), "10th percentile": _ratio(0.1)},
            unit="percentunit",
        ),
        graph(
            "How far off forecasts were",
            "The median error of each pod's first forecast, over the day before each point.",
            {"{{moment}}": f"histogram_quantile(0.5, {_by_moment('forecast_error_ratio_bucket', 'le')})"},
            unit="percentunit",
        ).span(6),
        graph(
            "Forecasts whose range held",
            "The same forecasts. Their ranges are meant to hold about 80% of the time.",
            {
                "{{moment}}": " / ".join(
                    map(_by_moment, ("forecasts_in_range_total", "forecast_error_ratio_count"))
                )
            },
            unit="percentunit",
        ).span(6),
    ]
