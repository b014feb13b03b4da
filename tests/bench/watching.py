"""News of pods as it comes, since polling would take the cores that are being measured."""

import queue
import threading
import time
from contextlib import contextmanager

from firstdone.cluster.kinds import PODS
from firstdone.kube.client import Api
from firstdone.kube.watch import Watch


class _Listener:
    def __init__(self):
        self.events = queue.Queue()

    def changed(self, pods):
        for pod in pods:
            self.events.put((time.monotonic(), pod))

    def deleted(self, pods):
        pass

    def listing(self):
        pass

    def listed(self):
        pass


@contextmanager
def pod_events(plane):
    """A queue of each changed pod, with the time at which it was heard of."""
    listener, stop = _Listener(), threading.Event()
    watch = Watch(Api(plane.kubeconfig), PODS, listener, clock=time.monotonic)
    threading.Thread(target=watch.run, args=(stop,), daemon=True).start()
    watch.synced.wait()
    try:
        yield listener.events
    finally:
        stop.set()
        listener.changed = listener.deleted
