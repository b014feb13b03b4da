"""Lines of a watch that a real API server sends only now and then."""

from unittest.mock import Mock

import msgspec
import pytest

from firstdone.cluster import kinds
from firstdone.kube import watch

BOOKMARK = (
    b'{"type":"BOOKMARK","object":{"kind":"Pod","apiVersion":"v1",'
    b'"metadata":{"resourceVersion":"712"},"spec":{"containers":null},"status":{}}}'
)


def test_a_bookmark_moves_the_watch_on_although_it_holds_no_valid_pod(caplog):
    listener = Mock()
    pods = watch.Watch(None, kinds.PODS, listener, clock=lambda: 0.0)

    pods._take(msgspec.json.decode(BOOKMARK, type=watch.WatchEvent))

    assert pods._version == "712"
    assert not listener.mock_calls
    assert not caplog.records


@pytest.mark.parametrize(("code", "lists"), [(410, 2), (500, 1)])
def test_only_a_version_that_has_expired_brings_a_new_list(code, lists):
    api, stop = Mock(), Mock()
    api.call.return_value = b'{"metadata":{"resourceVersion":"7"},"items":[]}'
    api.stream.side_effect = [[[b'{"type":"ERROR","object":{"code":%d}}' % code]], []]
    stop.is_set = lambda: api.stream.call_count == 2

    watch.Watch(api, kinds.PODS, Mock(), clock=lambda: 0.0).run(stop)

    assert api.call.call_count == lists
