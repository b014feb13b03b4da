"""What is written for each pod, and how often, on virtual time."""

import re
from collections import Counter

import msgspec
import pytest

from firstdone.controller.forecast_writer import RENEW_S, WRITES_A_SECOND, ForecastWriter
from firstdone.forecast.forecast import Forecast
from firstdone.forecast.notice import Notice
from firstdone.forecast.rows import timetable_of
from firstdone.kube import keys
from tests.builders import NOW, pod, running, snapshot_of, timestamp
from tests.scheduler.asking import BUSY, FAST, owner, parsed


class Telling:
    def __init__(self, *cluster):
        self.cache, self.firsts = snapshot_of(*cluster), {}
        self.writer = ForecastWriter(self.cache, keep_first=self.firsts.setdefault)

    def forecast(self, now):
        forecast = Forecast(self.cache, now)
        self.writer.take(self.writer.changes(forecast, timetable_of(forecast, private=True)))

    def events(self, after=0, reason="Forecast"):
        """By pod, all that one forecast leads to."""
        self.forecast(NOW + after)
        bodies = []
        while writes := self.writer.next_writes(NOW + after):
            bodies += [each.body for each in writes if each.body["reason"] == reason]
        return {each["involvedObject"]["name"]: each for each in bodies}

    def put(self, document):
        self.cache.put_pod(parsed(document), NOW)


def notice_in(event):
    return msgspec.json.decode(event["metadata"]["annotations"][keys.FORECAST], type=Notice)


def test_a_waiting_pod_is_told_its_times_its_place_and_why_and_a_running_one_its_end():
    telling = Telling(*BUSY, pod(tokens="20k"), pod("theirs", spec={"schedulerName": "other"}, gpus=2))
    events = telling.events()
    assert events.keys() == {"job", "owner"}
    assert re.sub(r"\(.*?\)", "(…)", events["job"]["message"]) == (
        "It should start on fast in about 20 s, at 08:00:20 UTC (…), and end in about 2 min, at 08:02:00 UTC "
        "(…). It is number 1 in the queue. Why: slow is free, but would take 33 min."
    )
    assert events["owner"]["message"].startswith("It is on fast, and should end in about 20 s, at 08:00:20")
    notice = notice_in(events["job"])
    assert notice.start.low < notice.start.at < notice.start.high < notice.end.high
    assert (telling.firsts["default/job"].start, telling.firsts["default/job"].end) == (NOW + 20, NOW + 120)


def test_a_time_on_another_day_has_its_date_and_one_beyond_all_dates_is_left_out():
    events = Telling(FAST, owner(tokens=None, duration="3d"), pod(duration="1h")).events()
    assert "at Jan 18 07:59 UTC (Jan " in events["job"]["message"]
    events = Telling(FAST, owner(tokens="100000000M"), pod(duration="1h")).events()
    assert events["job"]["message"].startswith("It is waiting. It is number 1")


def test_it_is_rewritten_when_it_has_moved_by_a_good_part_and_before_it_expires():
    telling = Telling(FAST, owner(tokens=None, duration="10h"), pod(duration="1h"))
    first = telling.events()["job"]
    telling.put(owner(tokens=None, duration="10.5h"))
    assert telling.events(60) == {}
    telling.put(owner(tokens=None, duration="13h"))
    moved = telling.events(120)["job"]
    assert (moved["metadata"]["name"], moved["count"]) == (first["metadata"]["name"], 2)
    assert telling.events(RENEW_S) == {}
    assert telling.events(RENEW_S + 200).keys() == {"job", "owner"}


@pytest.mark.parametrize("status", [{}, {"waiting": {"reason": "ImagePullBackOff"}}], ids=["runs", "stalls"])
def test_no_other_namespace_is_named_nor_its_pods(status):
    secret = running("merger", "fast", meta={"namespace": "finance"})
    secret["status"]["containerStatuses"] = [{"name": "main", "state": status}]
    events = Telling(FAST, secret, pod(tokens="1k"), pod("kin", meta={"namespace": "finance"})).events()
    assert "behind merger" in events["kin"]["message"]
    assert "behind another team's pod on fast" in events["job"]["message"]
    assert not re.search("merger|finance|kin\\b|image", str(events["job"]))


def test_behind_pods_of_unknown_length_each_still_has_its_place():
    waiting = [pod(f"job-{n}", meta={"creationTimestamp": timestamp(NOW - 9 + n)}) for n in range(3)]
    events = Telling(FAST, running("mystery", "fast"), *waiting).events()
    assert {name: notice_in(each).place for name, each in events.items()} == {
        "job-0": 1,
        "job-1": 2,
        "job-2": 3,
    }


def test_the_front_comes_first_and_cannot_use_up_the_budget_of_the_back():
    telling = Telling(FAST, owner(), *(pod(f"job-{n:02}", tokens=1000 + n) for n in range(40)))
    told = Counter()
    for second in range(14):
        telling.put(owner(tokens=12_000 * 10 ** (second % 2)))
        telling.forecast(NOW + second)
        names = [each.body["involvedObject"]["name"] for each in telling.writer.next_writes(NOW + second)]
        assert names[0] == "job-00" and len(set(names)) == len(names) == WRITES_A_SECOND < 10
        told.update(names)
    assert len(told) == 41


def test_a_pod_that_overruns_its_duration_is_told_once():
    telling = Telling(FAST, owner(tokens=None, duration="100s"))
    assert telling.events(60, "Overrun") == {}
    (late,) = telling.events(80, "Overrun").values()
    assert late["type"] == "Warning" and "duration, which comes to 1.7 min on fast" in late["message"]
    assert telling.events(900, "Overrun") == Telling(FAST, owner()).events(900, "Overrun") == {}


def test_a_pod_that_was_bound_meanwhile_is_not_told_that_it_waits():
    telling = Telling(*BUSY, pod(tokens="20k"))
    telling.forecast(NOW)
    telling.put(running("job", "slow", tokens="20k"))
    assert [each.body["involvedObject"]["name"] for each in telling.writer.next_writes(NOW)] == ["owner"]
