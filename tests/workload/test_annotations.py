import pytest

from firstdone.workload.annotations import parse_workload


@pytest.mark.parametrize(("text", "seconds"), [("auto", None), (" Auto ", None), ("0s", 0), ("2h", 7200)])
def test_a_max_wait_of_auto_is_left_to_the_default(text, seconds):
    assert parse_workload({"max-wait": text}).max_wait == seconds
