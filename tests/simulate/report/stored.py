"""The history that the extender would keep of some pods."""

from firstdone.cluster import config_map
from firstdone.cluster.contents import objects_in, record_on
from firstdone.controller.past import as_it_asked, recall, with_record
from firstdone.formats.history import PodHistory, packed
from tests.builders import NOW, snapshot_of
from tests.simulate.finished import DAWN


def recalled(*documents):
    cache = snapshot_of(*documents)
    return [
        with_record(recall(cache, pod, as_it_asked(cache, pod, NOW), NOW), record_on(pod))
        for pod in objects_in(documents).pods
    ]


def history_of(*documents, dropped_until=0):
    return config_map.HISTORY.document(packed(PodHistory(DAWN, dropped_until), recalled(*documents))[1])
