"""The queue of writes."""

import threading
from unittest.mock import Mock

from firstdone.cluster import writer
from firstdone.kube.client import ApiError


def test_a_write_that_fails_holds_up_no_other():
    sent, stop = [], threading.Event()

    def call(method, path, **_):
        sent.append(path)
        if path == "bad":
            raise ApiError(500, "a webhook is down")
        stop.set()

    queue = writer.Writer(Mock(call=call))
    for path in ("bad", "good"):
        queue.submit(writer.Write("wake", "PATCH", path, {}))
    queue.run(stop)

    assert sent.index("good") <= 2
    assert queue.results["wake", "ok"] == queue.results["wake", "failed"] == 1


def test_the_queue_of_writes_is_bounded_and_counts_what_it_drops():
    sent = []

    class Recorder:
        def call(self, method, path, **_):
            sent.append(path)

    queue, stop = writer.Writer(Recorder()), threading.Event()
    for number in range(writer.MOST_QUEUED + 3):
        queue.submit(writer.Write("event", "POST", str(number), {}))
    stop.set()
    queue.run(stop)

    assert queue.results == {("event", "dropped"): 3, ("event", "ok"): writer.MOST_QUEUED}
    assert sent[0] == "3"
