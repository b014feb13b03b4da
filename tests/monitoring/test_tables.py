"""Known series go into a real Prometheus, and its answers through Grafana's transformations."""

import time
from contextlib import closing

import pytest

from firstdone.demo.processes import Nursery
from tests.monitoring.grafana import TABLES, tables
from tests.monitoring.programs import Prometheus, promtool

NOW = int(time.time()) - 60
# When only pods with no known start waited.
EARLIER = NOW - 3600


def series(name, value, *, at=NOW, instance="leader", **labels):
    named = ",".join(f'{key}="{text}"' for key, text in {"instance": instance, **labels}.items())
    return (
        [] if value is None else [f"{name if name == 'up' else f'firstdone_{name}'}{{{named}}} {value} {at}"]
    )


def waiting(name, created, start=None, finish=None, **options):
    pod = {"workload": name, "workload_namespace": "vision", "state": "queued"}
    pod["node"] = "h100" if start else "unknown"
    for moment, seconds in {"created": created, "start": start, "finish": finish}.items():
        yield from series(f"queue_{moment}_timestamp_seconds", seconds and NOW + seconds, **pod, **options)


def team(name, *figures, **options):
    metrics = ("gpus", "used_ratio", "share_ratio", "pending_pods", "longest_wait_seconds")
    for metric, value in zip(metrics, figures, strict=True):
        yield from series(f"namespace_{metric}", value, workload_namespace=name, **options)


def decided(name, ago, **nodes):
    pod = {"workload": name, "workload_namespace": "vision"}
    yield from series("decision_timestamp_seconds", NOW - ago, **pod)
    for node, (score, seconds) in nodes.items():
        yield from series("node_score", score, node=node, **pod)
        for term in ("total", "decode"):
            yield from series("estimate_seconds", seconds, node=node, term=term, **pod)


def probed(node, link, *, up=1):
    gpu = {"node": node, "device": "g"}
    yield from series("up", up, job="firstdone-probe", node=node)
    yield from series("probe_load_bytes_per_second", 1e9, cache="cold", **gpu)
    yield from series("probe_load_bytes_per_second", 4e9, cache="warm", **gpu)
    yield from series("probe_link_generation", 4, reading="card", **gpu)
    yield from series("probe_link_bytes_per_second", link, **gpu)
    yield from series("probe_link_paper_bytes_per_second", link and 30e9, **gpu)


SERIES = [
    *series("leader", 1, at=EARLIER),
    *waiting("only", -4000, at=EARLIER),
    *series("leader", 1),
    *series("leader", 0, instance="standby"),
    *waiting("a-new-unknown", -10),
    *waiting("b-later", -500, 600),
    *waiting("c-old-unknown", -900),
    *waiting("d-next", -20, 60, 90),
    *waiting("remembered", -20, 1, instance="standby"),
    *series("node_idle_gpus", 1, node="a10", reason="hold"),
    *series("node_idle_gpus", 6, node="t4", reason="unsuited"),
    *team("nlp", 2, 0.25, 0.5, 0, None),
    *team("vision", 6, 0.75, 0.5, 4, 900),
    *team("gone", 1, 1, 1, 1, 1, instance="standby"),
    *decided("before", 100, a10=(10, 50)),
    *decided("latest", 5, a10=(3, 300), h100=(10, 100)),
    *probed("a-unmeasured", None),
    *probed("b-healthy", 24e9),
    *probed("c-riser", 3e9, up=0),
]


@pytest.fixture(scope="module")
def server():
    with closing(Nursery()) as nursery:
        (file := nursery.new_file("prometheus.yaml")).write_text("{}")
        (history := nursery.new_file("series")).write_text("\n".join([*SERIES, "# EOF", ""]))
        promtool("tsdb", "create-blocks-from", "openmetrics", history, file.parent)
        yield Prometheus(nursery, file)


@pytest.fixture(scope="module")
def shown(server):
    return tables(server, at=NOW)


def cells(table, *titles):
    return [tuple(row[title] for title in titles) for row in table["rows"]]


@pytest.mark.parametrize("title", TABLES)
def test_every_column_has_its_title_and_every_figure_its_unit(shown, title):
    panel, units = TABLES[title], shown[title]["units"]
    figures = [each["matcher"]["options"] for each in panel["fieldConfig"]["overrides"]]

    assert shown[title]["rows"]
    assert [column for column, unit in units.items() if unit] == figures
    assert {column for column, unit in units.items() if not unit} <= {
        *("Namespace", "Pod", "State", "Node", "Device", "Why")
    }
    assert {key["displayName"] for key in panel["options"]["sortBy"]} <= units.keys()


def test_the_next_pod_comes_first_and_those_with_no_start_last(shown):
    table = shown["Next to start"]
    assert list(table["units"]) == ["Namespace", "Pod", "State", "Node", "Created", "Start", "Finish"]
    assert cells(table, "Pod", "Start", "Finish") == [
        ("d-next", 1000 * (NOW + 60), 1000 * (NOW + 90)),
        ("b-later", 1000 * (NOW + 600), None),
        ("c-old-unknown", None, None),
        ("a-new-unknown", None, None),
    ]


def test_a_column_with_no_figure_at_all_leaves_the_rest_whole(server):
    table = tables(server, at=EARLIER)["Next to start"]
    assert cells(table, "Pod", "Created", "Start") == [("only", 1000 * (NOW - 4000), None)]


def test_the_node_with_most_idle_gpus_comes_first(shown):
    assert shown["Idle GPUs by node"]["rows"] == [
        {"Node": "t4", "Why": "unsuited", "GPUs": 6},
        {"Node": "a10", "Why": "hold", "GPUs": 1},
    ]


def test_each_team_has_a_row(shown):
    assert cells(shown["Teams"], "Namespace", "GPUs", "Used", "Share", "Waiting pods", "Longest wait") == [
        ("vision", 6, 0.75, 0.5, 4, 900),
        ("nlp", 2, 0.25, 0.5, 0, None),
    ]


def test_the_latest_pod_comes_first_with_its_best_node(shown):
    assert cells(shown["Latest decisions"], "Pod", "Node", "Score", "Total", "Wait") == [
        ("latest", "h100", 10, 100, None),
        ("latest", "a10", 3, 300, None),
        ("before", "a10", 10, 50, None),
    ]


def test_what_is_wrong_with_a_node_comes_before_what_is_unknown(shown):
    assert cells(shown["Live against maximum link"], "Node", "Measured share") == [
        ("c-riser", 0.1),
        ("b-healthy", 0.8),
        ("a-unmeasured", None),
    ]
    assert cells(shown["Probes"], "Node", "Up")[0] == ("c-riser", 0)
