"""The `estimate` annotation, which a pod's owner can write too."""

import json

import pytest

from firstdone.estimate.formula import FORMULA
from firstdone.estimate.seconds import Source
from firstdone.formats.record import CAUSES, SOURCES, read_record
from firstdone.formats.settings import MODES
from firstdone.formats.versions import UnreadableError
from firstdone.scheduler.reasons import Cause
from firstdone.scheduler.settings import Mode
from tests.simulate.finished import estimate

HONEST = estimate(100) | {"node": "a"}


def test_every_word_that_the_extender_writes_is_read_back():
    assert {each.word for each in Source} <= SOURCES
    terms = dict.fromkeys(FORMULA, HONEST["terms"]["decode"])
    assert read_record(json.dumps(HONEST | {"terms": terms})).terms.keys() == FORMULA.keys()
    assert set(Cause) <= CAUSES and set(Mode) <= set(MODES)


@pytest.mark.parametrize(
    "forged",
    [
        {"mode": "turbo"},
        {"total_s": 1e12},
        {"held_s": -1},
        {"low_s": 10, "high_s": 1},
        {"terms": {"see me": {"seconds": 1, "source": "declared"}}},
        {"terms": {"run": {"seconds": 1, "source": "oracle"}}},
        {"terms": {"run": {"seconds": 1e12, "source": "declared"}}},
        {"preferred": "\x1b[2J"},
        {"runner_up": {"node": "b" * 300, "total_s": 1}},
        {"inferred": {str(n): "" for n in range(100)}},
    ],
    ids=lambda forged: str(forged)[:50],
)
def test_what_no_release_writes_is_refused(forged):
    assert read_record(json.dumps(HONEST)).total_s == 100
    with pytest.raises(UnreadableError):
        read_record(json.dumps(HONEST | forged))
