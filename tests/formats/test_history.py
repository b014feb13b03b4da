"""The stored history of finished pods: its bounds, and what later releases must still open."""

import gzip
import random
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from firstdone.formats import history
from firstdone.formats.history import (
    MOST_BYTES,
    MOST_PODS,
    Fate,
    FinishedPod,
    PodHistory,
    packed,
    unpacked,
)
from firstdone.formats.versions import UnreadableError
from firstdone.formats.work import StoredConstraints, StoredWork

VERSION_1 = (Path(__file__).with_name("fixtures") / "history-v1.jsonl").read_bytes()


def past(number, **changes):
    times = dict.fromkeys(("created", "bound", "started", "ended"), 1000 + number)
    return FinishedPod(
        **{"mark": f"{number:012x}", "namespace": "a", "name": "job", "node": "n"} | times | changes
    )


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {(path, value)}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {leaf for key, item in items for leaf in leaves(item, (*path, key))}


def test_version_1_opens_whole():
    found = unpacked(gzip.compress(VERSION_1))
    held, claimed, failed = found.pods
    assert (found.began, found.dropped_until) == (1_750_000_000, 1_749_999_000)
    assert (held.mode, held.held_s, held.estimated_s, held.work.tokens) == ("plan", 30, 95, 5000)
    assert (claimed.gpus, failed.outcome, failed.obstacle) == (1, Fate.FAILED, "gang")
    for line, pod in zip(VERSION_1.splitlines()[1:], found.pods, strict=True):
        assert leaves(msgspec.json.decode(line)) <= leaves(msgspec.json.decode(msgspec.json.encode(pod)))


def test_the_oldest_pods_go_first_and_do_not_come_back():
    kept, data = packed(PodHistory(began=5), map(past, range(MOST_PODS + 10)))
    assert (len(kept.pods), kept.dropped_until, unpacked(data)) == (MOST_PODS, 1009, kept)
    assert packed(kept, [past(3)])[0] == kept


def test_pods_that_do_not_compress_are_held_to_the_limit_in_bytes():
    noise = random.Random(0)
    kept, data = packed(PodHistory(), [past(n, claims=(noise.randbytes(1000).hex(),)) for n in range(700)])
    assert 0.9 * MOST_BYTES < len(data) <= MOST_BYTES and kept.pods[-1].ended == 1699


def test_pods_that_compress_very_well_still_unpack(monkeypatch):
    monkeypatch.setattr(history, "MOST_UNPACKED", 100_000)
    kept, data = packed(PodHistory(), [past(n, claims=("a" * 5000,)) for n in range(100)])
    assert 10 < len(kept.pods) < 20 and unpacked(data) == kept


@pytest.mark.parametrize(
    "odd",
    [
        {"constraints": StoredConstraints(node_selector=(("key", "x" * 10_000),))},
        {"work": StoredWork(model="\ud800")},
        {"work": StoredWork(duration=(("", float("inf")),))},
    ],
    ids=["vast", "not unicode", "infinite"],
)
def test_a_pod_that_cannot_be_stored_whole_keeps_its_times(odd):
    assert unpacked(packed(PodHistory(), [past(1, **odd)])[1]).pods == (past(1),)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (gzip.compress(b'{"version": 3}\n[]'), "it has format version 3"),
        (gzip.compress(VERSION_1)[:-20], "cut short"),
        (gzip.compress(VERSION_1 + b"\n" * 2**24, compresslevel=1), "over 8 MiB"),
        (gzip.compress(VERSION_1 + b"{}"), "corrupt"),
        (gzip.compress(VERSION_1 + msgspec.json.encode(replace(past(1), ended=0))), "out of order"),
        (VERSION_1, "corrupt"),
        (b"", "corrupt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_says_why(data, message):
    with pytest.raises(UnreadableError, match=message):
        unpacked(data)


def test_a_made_up_mode_or_cause_that_version_1_stored_is_dropped():
    forged = VERSION_1.replace(b'"plan"', b'"turbo"').replace(b'"preemption"', b'"hello"')
    assert {(pod.mode, pod.unplanned) for pod in unpacked(gzip.compress(forged)).pods} == {(None, None)}
