"""Every alert under promtool: a fault that fires it, and the nearest thing to that which must not."""

import re
from typing import NamedTuple

import pytest

from tests.monitoring.programs import promtool, promtool_test
from tests.monitoring.shipped import ALERTS, MANUAL, RULES_FILE

MINUTES = 90
DAY = 86400
NODE = {"node": "n"}
GPU = {"node": "n", "device": "g"}


class Fires(NamedTuple):
    series: dict
    # And not a minute sooner.
    minute: int
    labels: dict = {}  # noqa: RUF012
    # As the alert's text shows it.
    value: str = ""


def steady(value):
    return f"{value}+0x{MINUTES}"


def rising(each_minute):
    return f"0+{each_minute}x{MINUTES}"


def one(name, values, **labels):
    return {name + "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}": values}


def replicas(name, leader, standby):
    gauges = {"leader": (1, 0), name: (leader, standby)}
    return {
        f'firstdone_{gauge}{{instance="{instance}"}}': steady(value)
        for gauge, values in gauges.items()
        for instance, value in zip("ab", values, strict=True)
    }


def extenders_up(*values):
    return {f'up{{job="firstdone",instance="{n}"}}': steady(value) for n, value in enumerate(values)}


def probe(name, value, **labels):
    return one(f"firstdone_probe_{name}", value if isinstance(value, str) else steady(value), **labels)


def histogram(name, each_minute, **labels):
    """`each_minute` counts the observations at or below each bound."""
    total = max(each_minute.values())
    series = one(f"{name}_count", rising(total), **labels)
    for bound, count in (each_minute | {"+Inf": total}).items():
        series |= one(f"{name}_bucket", rising(count), le=bound, **labels)
    return series


def latency(slow_in_1000):
    return histogram(
        "firstdone_request_duration_seconds", {0.25: 1000 - slow_in_1000, 0.5: 1000}, verb="filter"
    )


def ratios(each_minute):
    return histogram("firstdone_actual_to_estimate_ratio", each_minute)


def measured(days_ago, *, skipped=0, collector="load"):
    success = probe("collector_last_success_timestamp_seconds", -days_ago * DAY, collector=collector, **GPU)
    return success | probe("device_skipped", skipped, **GPU)


def link(metric, **readings):
    return {
        f'firstdone_probe_link_{metric}{{node="n",device="g",reading="{reading}"}}': steady(value)
        for reading, value in readings.items()
    }


def writes(result, values):
    return one("firstdone_writes_total", values, kind="estimate", result=result)


def failing(values, instance):
    return replicas("synced", 1, 1) | one("firstdone_node_failing", values, instance=instance, **NODE)


CASES = {
    "FirstdoneExtenderDown": {
        "both down": Fires(extenders_up(0, 0), 5),
        "no pods at all": Fires(one("up", steady(1), job="other"), 5),
        "one replica left": extenders_up(0, 1),
    },
    "FirstdoneNoLeader": {
        "leader not synced": Fires(replicas("synced", 0, 1), 5),
        "only a standby": Fires({"firstdone_leader": steady(0), "firstdone_synced": steady(1)}, 5),
        "standby not synced": replicas("synced", 1, 0),
    },
    "FirstdoneExtenderSlow": {
        "2% slow": Fires(latency(20), 16, {"verb": "filter"}, "375ms"),
        "0.5% slow": latency(5),
        "idle": histogram("firstdone_request_duration_seconds", {0.25: 0}, verb="filter"),
    },
    "FirstdoneExtenderErrors": {
        "one exception": Fires(one("firstdone_errors_total", "0 0 0 1", stage="plan"), 3, {"stage": "plan"}),
        "none of late": one("firstdone_errors_total", steady(7), stage="plan"),
    },
    "FirstdoneExtenderStale": {
        "leader": Fires(replicas("stale", 1, 0), 10),
        "standby": replicas("stale", 0, 1),
    },
    "FirstdoneWritesFailing": {
        "always": Fires(writes("failed", rising(1)), 16, {"kind": "estimate"}),
        "once": writes("failed", f"0 {steady(1)}"),
        "pods already gone": writes("gone", rising(1)),
    },
    "FirstdonePodHeldTooLong": {
        "past its max-wait": Fires(replicas("longest_overdue_hold_seconds", 3700, 0), 5, value="1h 1m 40s"),
        "within it, whatever an old leader remembers": replicas("longest_overdue_hold_seconds", 0, 9000),
        "long, but within it": replicas("longest_hold_seconds", 90_000, 0),
    },
    "FirstdoneNodeFailing": {
        "paused": Fires(failing(steady(1), instance="a"), 5, NODE),
        "soon working again": failing(f"1x3 {steady(0)}", instance="a"),
        "as an old leader remembers": failing(steady(1), instance="b"),
    },
    "FirstdoneEstimatesDrifting": {
        "too slow": Fires(ratios({1.5: 0, 2: 0, 4: 20}), 61, value="3.0"),
        "too fast": Fires(ratios({0.1: 0, 0.5: 20}), 61, value="0.3"),
        "a third are far out": ratios({0.9: 0, 1.1: 20, 4: 20, 10: 30}),
        "too few pods": ratios({2: 0, 4: 0.1}),
    },
    "FirstdoneSpeedsUnreadable": {
        "unreadable": Fires(replicas("speeds_unreadable", 1, 1), 10),
        "readable": replicas("speeds_unreadable", 0, 0),
    },
    "FirstdoneProbeDown": {
        "down": Fires(one("up", steady(0), job="firstdone-probe", **NODE), 15, NODE),
        "restarted": one("up", f"1 0x9 {steady(1)}", job="firstdone-probe", **NODE),
        "node deleted": one("up", "1 0x9 stale", job="firstdone-probe", **NODE),
    },
    "FirstdoneProbeFailing": {
        "for good": Fires(
            probe("collector_success", 0, collector="load", **GPU), 30, GPU | {"collector": "load"}
        ),
        "a retry works": probe("collector_success", f"0x15 {steady(1)}", collector="load", **GPU),
    },
    "FirstdoneProbeCannotWrite": {
        "no API server": Fires(probe("api_server_up", 0, **NODE), 15, NODE),
        "refused": Fires(probe("node_write_failures_total", rising(6), **NODE), 16, NODE),
        "once": probe("node_write_failures_total", f"0 {steady(1)}", **NODE)
        | probe("api_server_up", 1, **NODE),
    },
    "FirstdoneProbeStale": {
        "four days": Fires(measured(4), 60, GPU, "4d 1h 0m 0s"),
        "two days": measured(2),
        "in use": measured(30, skipped=1),
        "its neighbour is in use": measured(30, collector="interconnect") | measured(1),
    },
    "FirstdoneLinkDegraded": {
        "halved, under a new pod": Fires(
            probe("link_bytes_per_second", "26e9 stale", instance="old", **GPU)
            | probe("link_bytes_per_second", f"_ {steady(13e9)}", instance="new", **GPU),
            16,
            GPU,
            "50%",
        ),
        "noise": probe("link_bytes_per_second", f"26e9 {steady(24e9)}", **GPU),
        "always slow": probe("link_bytes_per_second", 1.69e9, **GPU),
    },
    "FirstdoneLinkBelowMaximum": {
        "lanes": Fires(link("width_lanes", loaded=4, card=16, slot=8), 15, GPU),
        "generation": Fires(link("generation", loaded=3, card=4, slot=4), 15, GPU),
        "a narrow slot": link("width_lanes", loaded=8, card=16, slot=8),
        "saving power": link("generation", idle=1, loaded=4, card=4, slot=5),
    },
}


def expected(rule, case):
    def filled(text):
        text = re.sub(r"\{\{ \$labels\.(\w+) \}\}", lambda match: case.labels[match[1]], text)
        return re.sub(r"\{\{ \$value .*?\}\}", case.value, text)

    annotations = {name: filled(text) for name, text in rule["annotations"].items()}
    return {"exp_labels": rule["labels"] | case.labels, "exp_annotations": annotations}


@pytest.mark.parametrize(("alert", "name"), [(alert, name) for alert in CASES for name in CASES[alert]])
def test_an_alert(tmp_path, alert, name):
    case = CASES[alert][name]
    fires = isinstance(case, Fires)
    series, end = (case.series, f"{case.minute}m") if fires else (case, f"{MINUTES}m")
    minutes_fired = (
        f'sum(count_over_time(ALERTS{{alertname="{alert}", alertstate="firing"}}[1d])) or vector(0)'
    )
    alerts = [expected(ALERTS[alert], case)] if fires else []
    promtool_test(
        tmp_path,
        series,
        rule_files=[RULES_FILE],
        alert_rule_test=[{"alertname": alert, "eval_time": end, "exp_alerts": alerts}],
        promql_expr_test=[{"expr": minutes_fired, "eval_time": end, "exp_samples": [{"value": len(alerts)}]}],
    )


def test_every_alert_is_seen_both_firing_and_quiet():
    outcomes = {alert: {isinstance(case, Fires) for case in cases.values()} for alert, cases in CASES.items()}
    assert outcomes == {alert: {True, False} for alert in ALERTS}


def test_promtool_finds_no_fault_in_the_rules():
    assert f"{len(ALERTS)} rules found" in promtool("check", "rules", "--lint-fatal", RULES_FILE)


def test_the_manual_lists_every_alert():
    assert re.findall(r"^\| `(Firstdone\w+)` \|", MANUAL.read_text(), re.MULTILINE) == list(ALERTS)
