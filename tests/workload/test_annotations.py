import pytest

from firstdone.workload.annotations import parse_workload
from tests.builders import pod
from tests.scheduler.asking import parsed


@pytest.mark.parametrize(("text", "seconds"), [("auto", None), (" Auto ", None), ("0s", 0), ("2h", 7200)])
def test_a_max_wait_of_auto_is_left_to_the_default(text, seconds):
    assert parse_workload({"max-wait": text}).max_wait == seconds


SECRET = "https://reader:hunter2@host/chat-8B.gguf"


@pytest.mark.parametrize(
    "job",
    [
        {"model": SECRET},
        {"model": f"https://host/m.gguf?sig={'hunter2' * 99}"},
        {"serves": f"org/chat, {SECRET}"},
        {"serves": "org/chat," + SECRET.replace("hunter2", "hunter2,hunter2")},
        {"series": SECRET},
        {"tokens": SECRET},
        {"model": SECRET.replace("hunter2", "hunter2" * 20) + "x" * 300},
        {"container": {"command": ["llama-cli", "-mu", SECRET]}},
        {"container": {"command": ["ollama", "serve"], "args": []}, "model": SECRET},
        {"container": {"command": ["llama-cli"], "env": [{"name": "LLAMA_ARG_MODEL_URL", "value": SECRET}]}},
    ],
)
def test_no_password_outlives_the_reading_of_a_pod(job):
    found = repr(parsed(pod(**job)))
    assert "host/" in found
    assert "hunter2" not in found


def test_progress_says_nothing_of_the_work():
    before, after = parsed(pod()), parsed(pod(progress="42%"))
    assert (after.fingerprint, after.described) == (before.fingerprint, before.described)
    assert after.scheduling.warnings == ()
