import json
import sys

import pytest
from matplotlib.image import imread
from typer.testing import CliRunner

from firstdone.cli.main import app
from firstdone.simulate import EXAMPLE_FLEET


def run(*arguments):
    return CliRunner().invoke(app, ["simulate", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def with_jobs(tmp_path):
    def with_jobs(rows, *arguments, fleet=EXAMPLE_FLEET):
        path = tmp_path / "jobs.csv"
        path.write_text("name,arrival_s,model,model_size,tokens,gpus\n" + rows)
        return run("--fleet", fleet, "--jobs", path, *arguments)

    return with_jobs


def test_with_no_arguments_it_compares_the_policies_on_the_example():
    result = run()
    rows = [line.split() for line in result.stdout.splitlines()[3:7]]
    assert [row[0] for row in rows] == ["any-free", "fastest-free", "score", "plan"]
    assert float(rows[-1][-1].removesuffix("×")) > 1.2
    assert "warning" not in result.stderr


def test_json_lists_each_job_in_the_files_order(with_jobs):
    result = with_jobs("late,100,small,6G,1500\nearly,2,small,6G,1500", "--policy", "plan", "-o", "json")
    where = {"namespace": "default", "node": "big", "nodes": ["big"]}
    assert json.loads(result.stdout)["jobs"] == [
        {"name": "late", **where, "arrival_s": 100, "start_s": 100, "finish_s": pytest.approx(122)},
        {"name": "early", **where, "arrival_s": 2, "start_s": 2, "finish_s": pytest.approx(24)},
    ]


def test_a_job_is_planned_by_its_duration_and_takes_its_actual_one(tmp_path):
    (path := tmp_path / "jobs.csv").write_text("name,arrival_s,duration,actual_duration\na,0,2h,\nb,0,2h,1d")
    result = run("--fleet", EXAMPLE_FLEET, "--jobs", path, "--policy", "plan", "-o", "json")
    assert [job["finish_s"] - job["start_s"] for job in json.loads(result.stdout)["jobs"]] == [7200, 86_400]


def test_a_job_that_fits_nowhere_is_named_and_the_rest_run(with_jobs):
    result = with_jobs("huge,0,large,200G,1\nwide,0,small,5G,1,4\na,0,small,5G,1", "-o", "json")
    reply = json.loads(result.stdout)
    assert [[job["name"] for job in each["jobs"]] for each in reply["policies"]] == [["a"]] * 4
    assert [job["name"] for job in reply["unplaced"]] == ["huge", "wide"]
    assert "job huge fits on no node" in result.stderr
    assert "it needs 4 GPUs, and no node has more than 2" in result.stderr


@pytest.mark.parametrize(
    ("rows", "message"),
    [("a,0,small,20,1", "row 2, column model_size is '20'"), ("a,0,large,200G,1", "no job fits on any node")],
)
def test_bad_input_exits_2_with_the_cause(with_jobs, rows, message):
    result = with_jobs(rows)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_node_with_no_figures_makes_the_result_a_guess(with_jobs, tmp_path):
    (fleet := tmp_path / "fleet.yaml").write_text("{kind: Node, metadata: {name: blank}}")
    result = with_jobs("a,0,small,5G,100\nb,1,small,5G,100", fleet=fleet)
    assert result.exit_code == 0
    assert "run times on blank are guesses" in result.stderr


def test_a_misspelt_model_is_named_as_the_cause_of_a_guess(with_jobs):
    assert "job b, with model 'smal'" in with_jobs("a,0,small,5G,100\nb,1,smal,5G,100").stderr


def test_a_name_stays_text_in_the_table(with_jobs):
    assert "[red]a[/b]" in with_jobs("[red]a[/b],0,small,5G,1", "--policy", "score").stdout


def test_the_plot_is_a_picture(with_jobs, tmp_path):
    with_jobs("a,0,small,5G,9000,2", "--policy", "plan", "--plot", tmp_path / "timeline.png")
    pixels = imread(tmp_path / "timeline.png")
    assert 0.01 < (pixels[..., :3] < 0.99).any(axis=2).mean() < 0.9


def test_a_plot_that_cannot_be_made_says_why(with_jobs, tmp_path, monkeypatch):
    arguments = "a,0,small,5G,1", "--policy", "plan", "--plot"
    assert "Format 'doc' is not supported" in with_jobs(*arguments, tmp_path / "a.doc").stderr
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "install firstdone[plot]" in with_jobs(*arguments, tmp_path / "a.png").stderr


def test_json_has_a_gangs_nodes_and_each_namespace(tmp_path):
    (path := tmp_path / "jobs.csv").write_text("namespace,arrival_s,duration,pods\na,0,100s,3\nb,0,10s,1")
    for each in json.loads(run("--fleet", EXAMPLE_FLEET, "--jobs", path, "-o", "json").stdout)["policies"]:
        gang = each["jobs"][0]
        assert (len(gang["nodes"]), gang["node"]) == (3, gang["nodes"][0])
        assert {name: team["gpu_s"] for name, team in each["namespaces"].items()} == {"a": 300, "b": 10}
