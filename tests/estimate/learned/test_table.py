"""The stored formats, the table's bounds, and the commands that read it from a file."""

import json
from pathlib import Path

import msgspec
import pytest
import yaml
from msgspec.structs import replace

from firstdone.cluster.config_map import SPEEDS
from firstdone.estimate.learned.bounds import MOST_COUNTED
from firstdone.estimate.learned.table import learn, merged
from firstdone.formats.record import read_record
from firstdone.formats.speeds import Run, Table, read_table, table_text
from tests.builders import NOW
from tests.diagnosis.commands import run, run_json
from tests.estimate.learned.finishing import School, declared, predicted

FIXTURES = Path(__file__).with_name("fixtures")
TABLE_V1 = (FIXTURES / "speeds-v1.json").read_text()
TABLE_V2 = (FIXTURES / "speeds-v2.json").read_text()
NODES = [predicted("a"), predicted("b")]
FLAGS = ["--model=9b", "--model-size=10GB", "--tokens=10k"]


@pytest.fixture
def fleet_with(tmp_path):
    def write(text=TABLE_V1):
        path = tmp_path / "fleet.yaml"
        path.write_text(yaml.safe_dump_all([*NODES, SPEEDS.document(text)]))
        return path

    return write


def test_a_version_1_table_is_read_and_written_with_nothing_lost():
    table = read_table(TABLE_V1)
    assert table.entries[0].runs[1] == Run(seconds=280, tokens=20_000, prompt_tokens=0, coldness=1, load_s=10)
    added = {"version": 3, "series": [], "recent": [], "samples": [], "teams": []}
    assert json.loads(msgspec.json.encode(table)) == json.loads(TABLE_V1) | added


def test_a_version_2_table_is_read_and_written_with_nothing_lost():
    table = read_table(TABLE_V2)
    assert [run.seconds for run in table.series[0].runs] == [3600, 3900]
    assert (table.entries[0].work.task, table.recent) == ("train", (5000, 3600, 3900, 9000))
    assert json.loads(msgspec.json.encode(table)) == json.loads(TABLE_V2) | {
        "version": 3,
        "samples": [],
        "teams": [],
    }


def test_a_version_1_estimate_annotation_is_read_and_written_with_nothing_lost():
    text = (FIXTURES / "estimate-v1.json").read_text()
    record = read_record(text)
    assert (record.node, record.terms["decode"].source, record.runner_up.node) == ("a", "learned", "b")
    assert json.loads(msgspec.json.encode(record)) == json.loads(text)


def test_a_load_is_judged_as_it_was_expected_at_placement():
    record = json.loads((FIXTURES / "estimate-v1.json").read_text())
    school = School(declared("a", 100))
    assert school.lesson("a", 150, estimate=json.dumps(record)).speed.run.coldness == 0.2
    assert school.lesson("a", 150, estimate=json.dumps(record | {"node": "b"})).speed.run.coldness == 1
    assert school.lesson("a", 150, estimate="{").speed.run.coldness == 1


def test_a_full_table_fits_a_config_map_and_one_namespace_cannot_crowd_out_another():
    kept = read_table(TABLE_V1)
    entry = kept.entries[0]
    greedy = [
        replace(
            entry, work=replace(entry.work, namespace="greedy", model=f"{n:0256}"), updated=int(NOW) * 2 + n
        )
        for n in range(3000)
    ]
    counted = {f"{n:012x}": int(NOW) + n for n in range(3 * MOST_COUNTED)}
    nightly = read_table(TABLE_V2).series[0]
    series = [replace(nightly, key=replace(nightly.key, name=f"{n:0256}"), jobs=n % 3) for n in range(3000)]

    full = Table(entries=tuple(greedy), series=tuple(series), counted=counted, recent=(1234567.0,) * 3000)
    table = merged(kept, full)

    assert len(table_text(table).encode()) < 0.98 * 2**20
    assert {*kept.entries, greedy[-1]} <= set(table.entries) and greedy[0] not in table.entries


def test_pods_too_old_to_be_listed_one_by_one_still_count_once():
    first = School(declared("a", 100)).lesson("a", 10_000)
    lessons = [
        first._replace(mark=str(n), ended=first.ended + n, node=str(n)) for n in range(MOST_COUNTED + 50)
    ]
    table, _ = learn(Table(), lessons)
    assert len(table.counted) == MOST_COUNTED
    assert learn(table, lessons) == (table, {})


def test_explain_shows_what_was_learned_with_its_count_and_range(fleet_with):
    tried, alike = run_json("explain", *FLAGS, fleet=fleet_with())["nodes"]
    assert (tried["learned_from_jobs"], alike["learned_from_jobs"]) == (3, 0)
    assert (tried["sources"]["decode"], alike["sources"]["decode"]) == ("learned", "borrowed")
    assert alike["low_s"] < tried["low_s"] < 155 < tried["high_s"] < alike["high_s"]
    assert tried["total_s"] == pytest.approx(155, abs=2)
    assert "learned, 3 jobs" in run("explain", *FLAGS, fleet=fleet_with()).stdout


def test_speeds_lists_and_filters(fleet_with):
    first, second = run_json("speeds", fleet=fleet_with())["speeds"]
    assert (first["node"], first["model"], first["jobs"], first["outliers"]) == ("a", "9b", 3, 1)
    assert first["tokens_per_s"] == pytest.approx(80, rel=0.03)
    assert run_json("speeds", "list", "-n", "research", fleet=fleet_with())["speeds"] == [second]
    assert run_json("speeds", "--model", "9B", "--node", "a", fleet=fleet_with())["speeds"] == [first]
    assert "3+1?" in run("speeds", fleet=fleet_with()).stdout
    assert run("speeds", "--node", "c", fleet=fleet_with()).stdout == "Nothing has been learned.\n"


def test_speeds_lists_and_filters_series(fleet_with):
    fleet = fleet_with(TABLE_V2)
    nightly, sweep = run_json("speeds", fleet=fleet)["series"]
    assert (nightly["name"], nightly["jobs"], nightly["agrees"], sweep["agrees"]) == (
        "nightly",
        2,
        True,
        False,
    )
    only = run_json("speeds", "--series=nightly", fleet=fleet)
    assert (only["speeds"], only["series"]) == ([], [nightly])
    assert run_json("speeds", "-n", "research", fleet=fleet)["series"] == [sweep]
    assert "nightly" in run("speeds", fleet=fleet).stdout


@pytest.mark.parametrize("text", [TABLE_V1, TABLE_V2], ids=["v1", "v2"])
@pytest.mark.parametrize("form", ["table", "json"])
def test_an_export_is_a_fleet_file(fleet_with, tmp_path, form, text):
    export = tmp_path / "export"
    export.write_text(run("speeds", "export", "-n", "default", "-o", form, fleet=fleet_with(text)).stdout)
    assert run_json("speeds", fleet=export) == run_json("speeds", "-n", "default", fleet=fleet_with(text))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE_V1[:200], "corrupt"),
        ('{"version": 4}', "version 4"),
        (TABLE_V1.replace("280", "-1"), "runs[1]"),
    ],
    ids=["cut short", "newer", "impossible"],
)
def test_an_unreadable_table_is_reported_is_not_used_and_can_still_be_exported(fleet_with, text, cause):
    listing = run("speeds", fleet=fleet_with(text))
    assert listing.exit_code == 2 and cause in listing.stderr
    assert run_json("explain", *FLAGS, fleet=fleet_with(text))["nodes"][0]["sources"]["decode"] == "predicted"
    assert run_json("speeds", "export", fleet=fleet_with(text))["data"] == {"speeds.json": text}


def test_a_file_with_no_table_is_not_taken_for_an_empty_one():
    result = run("speeds")
    assert result.exit_code == 2 and "holds no ConfigMap firstdone-speeds" in result.stderr


@pytest.mark.parametrize("arguments", [["forget", "--all"], ["import", "x"], ["export", "x"]], ids=" ".join)
def test_a_fleet_file_is_never_changed(fleet_with, arguments):
    result = run("speeds", *arguments, fleet=fleet_with())
    assert result.exit_code == 2 and "--fleet" in result.stderr
