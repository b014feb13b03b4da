"""The dashboard's structure, and the queries whose arithmetic could be wrong while still giving data."""

from itertools import combinations, product, takewhile

import pytest

from deploy.monitoring.render import rendered
from firstdone.diagnosis.bottleneck import LoadSplit
from tests.monitoring.programs import promtool_test
from tests.monitoring.shipped import DASHBOARD, PANELS, queries


def test_the_generated_files_are_in_step():
    stale = [file.name for file, text in rendered().items() if file.read_text() != text]
    assert not stale, "run `python -m deploy.monitoring.render`, then deploy/render"


@pytest.mark.parametrize("panel", PANELS.values(), ids=PANELS)
def test_a_panel_has_a_description_a_unit_and_the_chosen_data_source(panel):
    assert panel["description"] and panel["targets"]
    assert panel["fieldConfig"]["defaults"]["unit"]
    assert panel["datasource"]["uid"] == "${datasource}"
    assert not any("datasource" in target for target in panel["targets"])


def test_the_variables_are_the_data_source_and_the_node():
    source, node = DASHBOARD["templating"]["list"]
    assert (source["name"], source["type"], source["query"]) == ("datasource", "datasource", "prometheus")
    assert (node["name"], node["datasource"]["uid"]) == ("node", "${datasource}")
    assert not [query for title in PANELS for query in queries(title).values() if "$" in query]


def test_panels_are_distinct_and_do_not_overlap_and_the_queue_comes_first():
    def cells(panel):
        x, y, width, height = (panel["gridPos"][key] for key in "xywh")
        return set(product(range(x, x + width), range(y, y + height)))

    panels = DASHBOARD["panels"]
    assert len({panel["id"] for panel in panels}) == len({panel["title"] for panel in panels}) == len(panels)
    assert not [(a["title"], b["title"]) for a, b in combinations(panels, 2) if cells(a) & cells(b)]
    assert max(x for panel in panels for x, _ in cells(panel)) == 23
    first_row = {panel["title"] for panel in takewhile(lambda each: each["type"] != "row", panels[1:])}
    assert first_row >= {"Waiting pods", "Next to start", "Idle GPUs by node", "Teams", "Latest decisions"}


def expect(query, samples):
    expected = [{"labels": f"{{{labels}}}", "value": value} for labels, value in samples.items()]
    return {"expr": query, "eval_time": "0m", "exp_samples": expected}


def test_bottlenecks_are_those_that_firstdone_nodes_names(tmp_path):
    speeds = [None, 0.5e9, 0.72e9, 1e9, 1.43e9, 2e9, 4.91e9]
    splits = {
        f'node="n{n}",device="g"': LoadSplit(*each)
        for n, each in enumerate(product(speeds, speeds, [None, 1e9, 1.69e9, 2e9, 26.36e9]))
    }
    series = {
        f"firstdone_probe_{name}_bytes_per_second{{{labels}{cache}}}": str(speed)
        for labels, split in splits.items()
        for name, cache, speed in (
            ("load", ',cache="cold"', split.cold),
            ("load", ',cache="warm"', split.warm),
            ("link", "", split.link),
        )
        if speed
    }
    title = "Load speeds and bottlenecks"
    overrides = {
        each["matcher"]["options"]: each["properties"] for each in PANELS[title]["fieldConfig"]["overrides"]
    }
    checks = []
    for column, field in {"Cold bottleneck": "cold_bottleneck", "Warm bottleneck": "warm_bottleneck"}.items():
        codes = {
            word["text"]: int(code) for code, word in overrides[column][-1]["value"][0]["options"].items()
        }
        words = {labels: getattr(split, field) for labels, split in splits.items()}
        checks.append(
            expect(queries(title)[column], {key: codes[word] for key, word in words.items() if word})
        )
    promtool_test(tmp_path, series, promql_expr_test=checks)


def test_after_a_handover_the_later_decision_is_the_one_shown(tmp_path):
    pod = 'workload="job",workload_namespace="default"'
    series = {
        f'firstdone_decision_timestamp_seconds{{instance="old",{pod}}}': "100",
        f'firstdone_decision_timestamp_seconds{{instance="new",{pod}}}': "200",
        f'firstdone_node_score{{instance="old",node="a",{pod}}}': "10",
        f'firstdone_node_score{{instance="old",node="b",{pod}}}': "10",
        f'firstdone_node_score{{instance="new",node="a",{pod}}}': "4",
    }
    checks = [
        expect(queries("Latest decisions")["Score"], {f'node="a",{pod}': 4}),
        expect(queries("Latest decisions")["When"], {f'node="a",{pod}': 200_000}),
        expect(queries("Scores by node, for the latest pod")["{{node}}"], {'node="a"': 4}),
    ]
    promtool_test(tmp_path, series, promql_expr_test=checks)
