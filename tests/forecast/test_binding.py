"""What is said, and kept, when a pod is bound."""

import json
from types import SimpleNamespace

import pytest

from firstdone.controller.queue import Queue
from firstdone.controller.reporter import Reporter
from firstdone.server.extender import Extender
from tests.builders import NOW, node, pod, snapshot_of
from tests.scheduler.asking import parsed


def bind(records=None, **work):
    """Its Event's words, and its first forecast."""
    cache, writes, firsts = snapshot_of(node("l4", gpu="NVIDIA L4"), node("h200", gpu="NVIDIA H200")), [], {}
    extender = Extender(cache, clock=lambda: NOW, queue=Queue(cache))
    extender.board.synced = True
    reply = extender.filter(json.dumps({"Pod": pod(**work), "NodeNames": ["l4", "h200"]}).encode())
    Reporter(
        cache,
        extender.queue,
        extender.metrics,
        clock=lambda: NOW,
        write=writes.append,
        learn=lambda pod: None,
        history_writer=SimpleNamespace(
            pod_placed=({} if records is None else records).setdefault, pod_forecast=firsts.setdefault
        ),
    ).pod_bound(parsed(pod(on=json.loads(reply)["NodeNames"][0], **work)))
    return writes[-1].body["message"], firsts.get("default/job")


def test_a_job_with_no_annotations_hears_that_it_took_the_fastest_free_gpu():
    message, first = bind()
    assert message.startswith("it took the fastest free GPU that suits it, on h200") and first is None


def test_the_history_knows_that_firstdone_chose_its_node_although_it_has_no_estimate():
    bind(records := {})
    record = records["default/job"]
    assert (record.node, record.mode, record.unplanned, record.terms) == (
        "h200",
        "plan",
        "no-annotations",
        {},
    )


def test_a_guess_at_its_task_is_said():
    assert "taken to generate its tokens" in bind(model_size="5G", tokens="5k")[0]


def test_one_that_is_bound_at_once_has_a_first_forecast_of_its_end():
    _, first = bind(duration="1h")
    assert (first.start, first.end) == (NOW, pytest.approx(NOW + 3600, abs=1))
    assert first.end_low < first.end < first.end_high
