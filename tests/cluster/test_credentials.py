"""Passwords that c67bd5b stored are not shown or written again, and their jobs' speeds are kept."""

import gzip

import pytest

from firstdone.cluster.config_map import HISTORY, SPEEDS, Stored
from firstdone.formats.history import packed
from tests.estimate.learned.finishing import School, declared
from tests.estimate.learned.manifests import starts
from tests.formats.test_pinned import FIXTURES
from tests.simulate.finished import firstdone, listed

TABLE = SPEEDS.document((FIXTURES / "speeds-v2-credentials.json").read_text())
PODS = (FIXTURES / "history-v1-credentials.jsonl").read_bytes()


@pytest.mark.parametrize(
    ("command", "jobs"),
    [("llama-cli -mu https://user:NEW@host/m.gguf", 2), ("vllm run-batch --model s3://id:NEW@bucket/m", 1)],
)
def test_the_job_keeps_its_speed_under_any_password(command, jobs):
    school = School(declared("a", 100))
    school.use(Stored(TABLE).table())
    found = school.estimates(model=None, **starts(command))
    assert (found.total[0], found.jobs(0)) == (pytest.approx(500, rel=0.02), jobs)


@pytest.mark.parametrize("action", [["list"], ["list", "-ojson"], ["export"]], ids=" ".join)
def test_no_command_shows_one(tmp_path, action):
    assert "secret" in str(TABLE)
    shown = firstdone("speeds", *action, "--fleet", listed(tmp_path / "fleet.json", TABLE)).stdout
    assert "s3://bucket/m" in shown and "secret" not in shown


def test_the_history_is_written_back_without_them():
    history = Stored(HISTORY.document(gzip.compress(PODS))).history()
    written = gzip.decompress(packed(history)[1]).lower()
    assert PODS.lower().count(b"secret") == 4 and b"secret" not in written
    assert len(history.pods) == 5 and b"https://host/m.gguf" in written
