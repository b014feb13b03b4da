"""Output that is not UTF-8, as in a Windows pipe or under LANG=C."""

import json

import pytest
from typer.testing import CliRunner

from firstdone.cli.main import app
from tests.builders import miner, node, pod


@pytest.mark.parametrize("charset", ["ascii", "cp1252"])
@pytest.mark.parametrize("command", ["explain --fleet {fleet} -f {pod}", "nodes --fleet {fleet}"])
def test_a_command_prints_what_it_would_in_utf8_but_for_its_symbols(tmp_path, charset, command):
    paths = {name: tmp_path / name for name in ("fleet", "pod")}
    paths["fleet"].write_text(json.dumps([miner(), node("slow", decode_speed="10")]))
    paths["pod"].write_text(json.dumps(pod("job", model="9b", model_size="20Gi", tokens="5k")))
    words = [word.format(**paths) for word in command.split()]

    usual, plain = (CliRunner(charset=each).invoke(app, words) for each in ("utf-8", charset))

    assert not usual.stdout.isascii()
    assert (plain.exit_code, plain.stdout.count("?")) == (0, usual.stdout.count("?"))
    assert list(filter(str.isdigit, plain.stdout)) == list(filter(str.isdigit, usual.stdout))
