"""A models folder that stops answering. Only root can hang a real mount, so here the system's calls hang."""

import os
import shutil
import sys
import threading
import time
from unittest.mock import Mock

import pytest
from typer.testing import CliRunner

from firstdone_probe import daemon, updates
from firstdone_probe.cli import app
from firstdone_probe.host import volumes
from firstdone_probe.models import walk
from firstdone_probe.prober import Prober
from firstdone_probe.publication import summary
from firstdone_probe.scratch import SMALLEST_SIZE
from firstdone_probe.vendors import survey
from tests.probe.models.test_walk import GGUF

# Reports success for each collector that it is given.
CHILD = """
import json, sys
for name in json.loads(sys.stdin.readline())["collectors"]:
    print(json.dumps({"type": "Collected", "collector": name, "duration_s": 1}))
"""


@pytest.fixture
def hang(monkeypatch):
    """`hang(module, name)` makes that call wait, until the Event that it returns is set."""
    monkeypatch.setattr(volumes, "PATIENCE_S", 0.05)
    answering = threading.Event()

    def start(module, name):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *arguments: answering.wait() and real(*arguments))
        return answering

    yield start
    answering.set()


@pytest.mark.parametrize("call", [(os, "access"), (shutil, "disk_usage")], ids=["opening", "once open"])
def test_all_but_the_load_is_measured_and_the_cause_is_on_the_node(machine, models_dir, hang, call):
    found = survey(machine.root)
    prober = Prober(size=SMALLEST_SIZE, root=machine.root, command=(sys.executable, "-S", "-c", CHILD))
    hang(*call)

    *_, profile = prober.measure(updates.with_survey(updates.EMPTY, found), found.devices, folder=models_dir)

    assert profile.devices[0].collectors["compute"].measured_at
    assert f"could not measure load: {models_dir} does not answer" in summary(profile)


@pytest.mark.parametrize("call", ["statvfs", "scandir"])
def test_listing_fails_with_no_pile_of_threads_and_works_again_with_the_folder(models_dir, hang, call):
    (models_dir / "model.gguf").write_bytes(GGUF)
    answering, threads = hang(os, call), threading.active_count()

    for _ in range(2):
        with pytest.raises(TimeoutError, match="does not answer"):
            walk.collect(models_dir)
    assert threading.active_count() <= threads + 1

    answering.set()
    volumes.PATIENCE_S = 10
    assert [model.name for model in walk.collect(models_dir).models] == ["model.gguf"]


def test_the_command_line_is_read_without_waiting_for_the_folder(models_dir, monkeypatch):
    monkeypatch.setattr(volumes, "PATIENCE_S", 0.05)
    answering, stat = threading.Event(), os.stat

    def hung(path, **options):
        assert str(path) != str(models_dir) or answering.wait(5), "it waited for the folder"
        return stat(path, **options)

    monkeypatch.setattr(os, "stat", hung)
    result = CliRunner().invoke(
        app, ["run", "--node-name=n", f"--models-dir={models_dir}", "--metrics-listen=x"]
    )
    answering.set()

    assert "--metrics-listen is 'x'" in result.stderr


def test_a_loop_that_hangs_all_the_same_fails_the_health_check(monkeypatch):
    monkeypatch.setattr(daemon, "OwnNode", Mock())
    probe = daemon.Daemon(Mock(), "node", Prober(), models_dir=None, scratch_dir=None)
    assert probe.fault is None

    later = time.monotonic() + daemon.STALLED_S + 1
    monkeypatch.setattr(daemon, "time", Mock(monotonic=lambda: later))
    assert "hung" in probe.fault
