"""A fast node that is busy for 20 s and a slow one that is free, and what firstdone says of a pod there."""

import msgspec

from firstdone.explain.node_results import explain
from firstdone.kube.objects import PodObject
from firstdone.workload.pod import read_pod
from tests.builders import NOW, node, pod, running, snapshot_of

FAST, SLOW = node("fast", decode_speed="200"), node("slow", decode_speed="10")


def owner(**options):
    return running("owner", "fast", **{"since": NOW - 40, "tokens": "12k"} | options)


OWNER = owner()
BUSY = FAST, SLOW, OWNER


def parsed(document, **options):
    return read_pod(msgspec.convert(document, PodObject), now=NOW, **options)


def explained(*cluster, **job):
    """The pod takes 100 s on `fast` and 2,000 s on `slow`."""
    asked = parsed(pod(**{"tokens": "20k"} | job))
    return explain(snapshot_of(*cluster), asked, NOW)


def outcome(*cluster, **job):
    """The nodes that it may take, or "held"; and why it is not planned."""
    found = explained(*cluster, **job)
    return "held" if found.verdict.startswith(
        "Held"
    ) else found.passed, found.unplanned and found.unplanned.cause


def waits(*cluster, **job):
    return {each.name: round(each.wait) for each in explained(*cluster, **job).nodes if not each.reason}
