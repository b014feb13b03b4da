"""What is waiting, until when, which GPUs are idle and why, and how the teams share: now, and over time."""

from deploy.monitoring.dashboard.panels import Colours, Column, Panel, graph, grid, number
from deploy.monitoring.dashboard.scheduling import of_leader
from firstdone.controller.forecaster import MOST_IDLE_NODES, MOST_TIMED, MOST_UNTIMED

_POD = {"workload_namespace": "Namespace", "workload": "Pod", "state": "State", "node": "Node"}
_NOTABLE: Colours = [(None, "green"), (1, "orange")]


def _by(metric: str, *labels: str) -> str:
    return f"{of_leader(metric)} by ({', '.join(labels)})"


_STATES, _IDLE = _by("firstdone_queue_pods", "state"), _by("firstdone_idle_gpus", "reason")
_UNPLANNED = _by("firstdone_unplanned_pods", "reason")


def _moment(title: str) -> Column:
    """Grafana's times are in milliseconds."""
    seconds = _by(f"firstdone_queue_{title.lower()}_timestamp_seconds", *_POD)
    return Column(title, f"1000 * {seconds}", "dateTimeFromNow")


def _of_teams(metric: str) -> str:
    return _by(f"firstdone_namespace_{metric}", "workload_namespace")


def _remaining(order: str) -> str:
    return of_leader(f'firstdone_queue_remaining_seconds{{order="{order}"}}')


def waiting() -> list[Panel]:
    created, start, finish = (_moment(title) for title in ("Created", "Start", "Finish"))
    return [
        number(
            "Waiting pods",
            "Pending pods that ask for a GPU. `firstdone queue` lists them all.",
            f"sum({_STATES})",
        ),
        number(
            "Queue done in",
            "Until the last waiting pod with a known end should finish, if no more come.",
            of_leader("firstdone_queue_drain_seconds"),
            unit="s",
        ),
        number(
            "Idle GPUs",
            "GPUs that are free while a pod that could use them waits.",
            f"sum({_IDLE})",
            colours=_NOTABLE,
        ),
        number(
            "Unplanned pods",
            "Pending pods that take the best free node, and never wait for a better one.",
            f"sum({_UNPLANNED})",
            colours=_NOTABLE,
        ),
        number(
            "Stuck pods",
            "Pending pods that no node can ever take. `firstdone queue` says why.",
            of_leader('firstdone_queue_pods{state="stuck"}'),
            colours=[(None, "green"), (1, "red")],
        ),
        number(
            "The plan's gain for this queue",
            "How much sooner the waiting pods finish in all, by the plan, than if each took the fastest free "
            "node in order of arrival. Those that give way are counted too. Both are forecasts: "
            "`firstdone report` gives the gain for pods that have finished.",
            f"{_remaining('arrival')} - {_remaining('plan')}",
            unit="s",
        ),
        grid(
            "Next to start",
            f"The next {MOST_TIMED} pods to start, and up to {MOST_UNTIMED} whose start is unknown.",
            labels=_POD,
            columns=[created, start, finish],
            # Those with no start come last, oldest first.
            rank=f"{start.query} or 1e15 + {created.query}",
        )
        .span(16)
        .no_value("-"),
        grid(
            "Idle GPUs by node",
            f"Up to {MOST_IDLE_NODES} nodes, while any pod waits. hold: a pod waits for a faster node. "
            "gathering: kept for a wide pod. fragmented: too few for one. resources: the node lacks CPU or "
            "memory. unsuited: no waiting pod fits it or may run on it.",
            labels={"node": "Node", "reason": "Why"},
            columns=[Column("GPUs", _by('firstdone_node_idle_gpus{node=~"$node"}', "node", "reason"))],
            order=["-GPUs"],
        ).span(8),
        grid(
            "Teams",
            "A team is a namespace. Used is its part of recent GPU time, and Share the part that its weight "
            "gives it. One that has used less than its share goes sooner.",
            labels={"workload_namespace": "Namespace"},
            columns=[
                Column("GPUs", _of_teams("gpus")),
                Column("Used", _of_teams("used_ratio"), "percentunit"),
                Column("Share", _of_teams("share_ratio"), "percentunit"),
                Column("Waiting pods", _of_teams("pending_pods")),
                Column("Longest wait", _of_teams("longest_wait_seconds"), "s"),
            ],
            order=["-Used"],
        ).span(16),
    ]


def over_time() -> list[Panel]:
    team = "{{workload_namespace}}"
    counts = [
        graph(
            "Waiting pods by state",
            "A held pod is kept from a free GPU, and a queued one has none.",
            {"{{state}}": _STATES},
        ),
        graph("Idle GPUs by reason", "Those that a waiting pod could use.", {"{{reason}}": _IDLE}),
        graph(
            "Pending pods that are not planned",
            "They take the best free node, and never wait. `firstdone doctor` says what to change.",
            {"{{reason}}": _UNPLANNED},
        ),
    ]
    return [
        *(panel.decimals(0).span(8) for panel in counts),
        graph("GPUs by team", "Those that each namespace's pods hold.", {team: _of_teams("gpus")}).decimals(
            0
        ),
        graph(
            "Longest wait by team",
            "How long each namespace's oldest pending GPU pod has waited.",
            {team: _of_teams("longest_wait_seconds")},
            unit="s",
        ),
    ]
