"""Which logs are read, how much of them, and what is kept."""

import asyncio
import logging
import pickle
from collections import Counter

from firstdone.controller import log_reader
from firstdone.controller.log_reader import MOST_BYTES, READS_A_ROUND, LogReader
from firstdone.kube.client import ApiError
from tests.builders import NOW, node, pod, snapshot_of, timestamp
from tests.cache.logs import Container

SECRET = "hf_not_for_anyone"


def started(name, namespace="open", **options):
    state = {"running": {"startedAt": timestamp(NOW)}}
    status = {"phase": "Running", "containerStatuses": [{"name": "main", "state": state}]}
    return pod(name, on="n", meta={"namespace": namespace}, status=status, **options)


class Logs:
    """The log API of a cluster whose pods all print the same. tests/node reads a real kubelet's."""

    def __init__(self, *pods):
        self.cache, self.container = snapshot_of(node("n", gpus=64), *pods), Container(NOW)
        self.asked, self.changed = [], set()
        self.reader = LogReader(
            self.cache,
            self,
            clock=lambda: self.container.now,
            leading=lambda: True,
            changed=lambda uid, now: self.changed.add(uid),
        )

    def call(self, method, path, *, query, timeout):
        namespace, name = path.split("/")[4:7:2]
        self.asked.append((namespace, name))
        if namespace != "open":
            raise ApiError(403, SECRET)
        assert query["container"] == "main" and query["limitBytes"] <= MOST_BYTES
        return self.container.log(query.get("tailLines"), query["limitBytes"])

    def rounds(self, count=1):
        async def read():
            for _ in range(count):
                self.container.sleep(log_reader.ROUND_S)
                await self.reader.read_round()

        asyncio.run(read())
        return self.cache.progress.expected("open/p", self.container.now)


def test_only_numbers_are_kept_and_a_refusal_is_not_repeated(caplog):
    caplog.set_level(logging.DEBUG)
    logs = Logs(started("p"), *(started(f"q{n}", "closed") for n in range(5)))
    logs.container.write(f"export HF_TOKEN={SECRET}\n")
    logs.container.steps(logs.container.bar(100, position=-1, postfix=SECRET), 25, 10)
    assert abs(logs.rounds(5).end - (NOW + 1000)) < 20
    assert logs.changed == {"open/p"}
    assert sum(namespace == "closed" for namespace, _ in logs.asked) == 1
    assert SECRET.encode() not in pickle.dumps(logs.cache.progress) and SECRET not in caplog.text


def test_the_newest_text_is_read_though_a_bare_bar_is_long():
    logs = Logs(started("p"))
    logs.container.steps(logs.container.bar(9000), 6000, 1)
    assert len(logs.container.log()) > MOST_BYTES
    found = logs.rounds()
    assert found.low < NOW + 9000 < found.high and abs(found.end - (NOW + 9000)) < 300


def test_torchtitans_total_is_read_once_from_the_head():
    logs = Logs(started("p"))
    logs.container.write("Trainer is initialized with total steps 600 (warmup 20)\n")
    for step in range(1, 301):
        logs.container.sleep(10)
        at = timestamp(logs.container.now).replace("T", " ")[:-1]
        logs.container.write(f"[titan] {at},123 - root - INFO - step: {step}  loss:  2.3\n")
    assert abs(logs.rounds().end - (NOW + 6000)) < 20
    logs.container.sleep(1000)
    logs.rounds()
    assert len(logs.asked) == 3


def test_reads_are_bounded_and_favour_pods_that_others_wait_for():
    awaited = [started(f"awaited{n}") for n in range(20)]
    others = [started(f"other{n}", resource="amd.com/gpu") for n in range(20)]
    never = started("cpu", gpus=0), started("server", spec={"restartPolicy": "Always"})
    logs = Logs(*others, *awaited, *never, pod("waiting"))
    logs.rounds(60)
    reads = Counter(name.rstrip("0123456789") for _, name in logs.asked)
    assert len(logs.asked) <= 60 * READS_A_ROUND and len(set(logs.asked)) == 40
    assert reads["awaited"] > 2 * reads["other"]
