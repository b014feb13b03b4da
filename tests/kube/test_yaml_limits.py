"""YAML that is short to write and ruinous to load, in each kind of file that a command reads."""

import time

import pytest
import yaml
from typer.testing import CliRunner

from firstdone.cli.main import app
from firstdone.cluster.files import read_documents
from firstdone.kube.yaml_limits import check_yaml, read_yaml
from tests.builders import miner


def nested(first, form):
    """Nine levels, each of which names the one before nine times."""
    levels = [f"a{n + 1}: &a{n + 1} " + form % ", ".join([f"*a{n}"] * 9) for n in range(9)]
    return "\n".join([f"a0: &a0 {first}", *levels])


RUINOUS = {
    "lists": (nested("[x]", "[%s]"), "aliases repeat over 1,000,000 values"),
    "empty lists": (nested("[]", "[%s]"), "aliases repeat"),
    "merge keys": (nested("{k: v}", "{<<: [%s]}"), "aliases repeat"),
    "a long string": (f"a: &a {'x' * 64_000}\nb: [{'*a, ' * 2000}]", "line 3: its aliases repeat"),
    "a list in itself": ("a: &a [*a]", "line 2: the alias *a is inside what it names"),
    "a merge of itself": ("a: &a {b: {<<: *a}}", "the alias *a is inside"),
}


@pytest.mark.parametrize(("text", "message"), RUINOUS.values(), ids=RUINOUS)
@pytest.mark.parametrize(
    "command",
    [
        "nodes --fleet {file}",
        "doctor --fleet {file}",
        "explain --fleet {fleet} -f {file}",
        "speeds import {file} --kubeconfig {missing}",
        "nodes --kubeconfig {file}",
    ],
)
def test_it_is_refused_with_status_2_and_one_line(tmp_path, command, text, message):
    paths = {name: tmp_path / name for name in ("file", "fleet", "missing")}
    paths["file"].write_text(f"kind: Node\n{text}\n")
    paths["fleet"].write_text(yaml.safe_dump(miner()))

    result = CliRunner().invoke(app, [word.format(**paths) for word in command.split()])

    assert (result.exit_code, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert message in line and str(paths["file"]) in line


def test_the_limit_is_for_the_file_and_not_for_each_document():
    document = "\n".join(nested("[x]", "[%s]").splitlines()[:6])
    check_yaml(document)
    start = time.process_time()
    with pytest.raises(yaml.YAMLError, match="aliases repeat"):
        check_yaml("\n---\n".join([document] * 1000))
    assert time.process_time() - start < 0.5


def test_a_large_fleet_may_be_made_from_one_template(tmp_path):
    labels = {f"label-{number}": "yes" for number in range(50)}
    nodes = [f"- {{<<: *node, metadata: {{name: n{number}, labels: *labels}}}}" for number in range(5000)]
    (path := tmp_path / "fleet.yaml").write_text(
        "\n".join([f"- &node {{kind: Node, metadata: {{labels: &labels {labels}}}}}", *nodes])
    )

    documents = read_documents(path)

    assert len(documents) == 5001
    assert documents[-1] == {"kind": "Node", "metadata": {"name": "n4999", "labels": labels}}


@pytest.mark.parametrize(
    "text",
    [
        "a: ~\nb:\nc: 'null'\nd: [Null, '']\ne: |\n  two\n  lines\nf: !!str null",
        "a: &a {x: a, y: a}\nb: &b {y: b, z: b}\nc: {z: c, <<: [*a, *b]}\nd: {<<: *a}",
        "---\n---\n- &a text\n- *a\n...\n---\n{a: {}, b: [], a: last}",
    ],
    ids=["scalars", "merges", "documents"],
)
def test_it_reads_as_pyyaml_does(text):
    assert list(read_yaml(text)) == list(yaml.safe_load_all(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: &a x\n---\nb: *a", r"line 3: the alias \*a names nothing"),
        ("a:\n  b: {{ .Values.b }}", "line 2: .* template"),
        ("a: {<<: text}", "merges only mappings"),
    ],
)
def test_what_has_no_meaning_is_refused_with_its_line(text, message):
    with pytest.raises(yaml.YAMLError, match=message):
        check_yaml(text)


def test_the_items_of_a_list_come_as_they_are_read_and_in_order(tmp_path):
    first = next(read_yaml("items:\n- {kind: Pod, cpu: 1.50}\n- {broken\n", items_first=True))
    assert first == {"kind": "Pod", "cpu": "1.50"}

    (path := tmp_path / "file").write_text(
        "items: [{kind: Pod, n: a}, {n: b}, {kind: Pod, n: c}]\nkind: PodList\n---\n"
        "kind: Shelf\nn: d\nitems: [{kind: Book}]"
    )
    assert [(each["kind"], each["n"]) for each in read_documents(path)] == [
        *(("Pod", name) for name in "abc"),
        ("Shelf", "d"),
    ]
