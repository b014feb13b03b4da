"""Every Markdown page: its links lead somewhere, and its commands print what it shows.

tests/control_plane/test_walkthrough.py runs the commands that need a cluster.
"""

import re
import shlex

import pytest
import typer
from typer.testing import CliRunner

from firstdone.cli.main import app
from tests.control_plane.checkout import ROOT

FOLDERS = ("deploy", "docs", "examples", "extender", "node-probe", "tests")
PAGES = sorted([*ROOT.glob("*.md"), *(page for each in FOLDERS for page in (ROOT / each).rglob("*.md"))])
FENCED = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
CONSOLE = re.compile(r"^```console\n\$ firstdone (.*?)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Each command that reads its cluster from the repository's files, with the output that its page shows.
SHOWN = {
    command: output
    for page in PAGES
    for command, output in CONSOLE.findall(page.read_text())
    if re.search(r" (docs|examples|tests)/", command)
}


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_walkthrough_can_be_followed_with_no_cluster():
    commands = [command for command, _ in CONSOLE.findall((ROOT / "docs/walkthrough.md").read_text())]
    assert set(commands) <= set(SHOWN)
    assert {command.split()[0] for command in commands} == {"simulate", "explain", "report", "queue"}


@pytest.mark.parametrize("command", SHOWN)
def test_a_page_shows_what_its_command_prints(command, monkeypatch, tmp_path):
    # Some write a plot, which must not land in the checkout.
    for folder in FOLDERS:
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    settings = {"COLUMNS": "110", "KUBECONFIG": str(tmp_path / "none")}
    result = CliRunner().invoke(app, shlex.split(command), env=settings)
    assert (result.exit_code, (result.stdout + result.stderr).split()) == (0, SHOWN[command].split())


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose(page)):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, link))
    assert not broken


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"](docs/{page.name})" not in readme] == []


def test_every_page_that_the_code_names_exists():
    files = [file for each in FOLDERS for file in (ROOT / each).rglob("*") if file.suffix in {".py", ".yaml"}]
    named = {page for file in files for page in re.findall(rb"(?<![\w/])docs/[\w/-]+\.md", file.read_bytes())}
    assert named and [page for page in named if not (ROOT / page.decode()).exists()] == []


def test_every_benchmark_that_is_named_exists():
    rows = re.findall(r"^(?:\| )?`([a-z_]+)[ `]", (ROOT / "docs/benchmarks.md").read_text(), re.MULTILINE)
    assert rows and [name for name in rows if not (ROOT / f"tests/bench/{name}.py").exists()] == []


def test_every_flag_shown_with_a_command_is_one_of_its_own():
    commands, unknown = typer.main.get_command(app), []
    for page in PAGES:
        for name, rest in re.findall(r"\bfirstdone ([a-z]+) ([^`|#\n]*)", page.read_text()):
            if command := commands.get_command(None, name):
                known = {flag for parameter in command.params for flag in parameter.opts}
                shown = re.findall(r"(?<!\S)--?[a-zA-Z][\w-]*", rest)
                unknown += [(page.name, name, flag) for flag in shown if flag not in known]
    assert not unknown
