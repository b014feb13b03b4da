"""Jobs that finish as a kubelet would report them, and a cluster that learns from them."""

import json
from itertools import count

import msgspec

from firstdone.controller.account import recorded_terms
from firstdone.controller.lessons import note_end, study
from firstdone.estimate.learned.table import Lesson, learn
from firstdone.formats.speeds import Table
from firstdone.kube.objects import NodeObject, PodObject
from firstdone.workload.node import read_node
from firstdone.workload.pod import read_pod
from tests.builders import NOW, node, pod, snapshot_of, timestamp

# On a `declared` node this takes 10 s to load, and 100 s at 100 tokens a second.
WORK = {"model": "9b", "model_size": "10GB", "tokens": 10_000}


def declared(name, speed, **changes):
    return node(name, **{"decode_speed": speed, "cold_load_speed": "1GB/s"} | changes)


def predicted(name, gpu="NVIDIA GeForce RTX 4090", **changes):
    return node(name, **{"gpu": gpu, "cold_load_speed": "1GB/s"} | changes)


def container_status(seconds, *, start=NOW, name="main", exit_code=0, restarts=0, report=""):
    run = {
        "startedAt": timestamp(start),
        "finishedAt": timestamp(start + seconds),
        "exitCode": exit_code,
        "message": report if isinstance(report, str) else json.dumps(report),
    }
    return {"name": name, "restartCount": restarts, "state": {"terminated": run}}


def succeeded(seconds, **ending):
    return {"phase": "Succeeded", "containerStatuses": [container_status(seconds, **ending)]}


class School:
    def __init__(self, *cluster, **settings):
        self.cache, self.table, self._numbers = snapshot_of(*cluster, **settings), Table(), count()

    def lesson(self, on, seconds, *, namespace="default", status=None, meta=None, report="", **changes):
        number = next(self._numbers)
        meta = {"namespace": namespace, "uid": f"uid-{number}"} | (meta or {})
        status = succeeded(seconds, start=NOW + number, report=report) | (status or {})
        document = pod(on=on, meta=meta, status=status, **WORK | changes)
        lesson, refusal = study(
            self.cache, note_end(self.cache, msgspec.convert(document, PodObject), None, NOW)
        )
        return refusal or (lesson if lesson and lesson.seconds else "unmeasurable")

    def finish(self, on, seconds, **options):
        """What came of the job."""
        found = self.lesson(on, seconds, **options)
        if not isinstance(found, Lesson):
            return found
        table, results = learn(self.table, [found])
        self.use(table)
        return results[found.mark]

    def use(self, table):
        self.table = table
        self.cache.use_speeds(table, NOW)

    def put(self, document):
        self.cache.put_node(read_node(msgspec.convert(document, NodeObject)), NOW)

    def estimates(self, *, namespace="default", **changes):
        source = msgspec.convert(pod(meta={"namespace": namespace}, **WORK | changes), PodObject)
        read = self.cache.with_gpus(read_pod(source, now=NOW, scheduler="firstdone"))
        return self.cache.estimator.estimate(self.cache.storage.located(read.work))

    def row(self, name):
        return self.cache.fleet.rows[name]

    def total(self, on, **changes):
        return float(self.estimates(**changes).total[self.row(on)])

    def term(self, on, name, **changes):
        return recorded_terms(self.estimates(**changes), self.row(on))[name]

    def winner(self, **changes):
        return min(self.cache.fleet.rows, key=lambda name: self.total(name, **changes))
