"""What the history believes of a pod: what the extender saw, before what the pod says."""

import json

import msgspec
import pytest

from firstdone.controller.history_writer import HistoryWriter
from firstdone.controller.metrics import Metrics
from firstdone.formats.history import FirstForecast
from firstdone.formats.record import read_record
from firstdone.kube.objects import PodObject
from tests.builders import pod, snapshot_of
from tests.simulate.finished import DAWN, FAST, estimate, ran

UID = "uid-job"


def writer(*cluster, since=DAWN - 1, metrics=None):
    return HistoryWriter(
        snapshot_of(FAST, *cluster), None, metrics or Metrics(), clock=lambda: since, leading=lambda: True
    )


def noted(history, **options):
    history.pod_finished(msgspec.convert(ran("job", "fast", 0, 0, 100, tokens=100, **options), PodObject))
    (found,) = history._unsaved.values()
    return found


def test_the_estimate_that_the_extender_made_outranks_the_annotation():
    history = writer()
    history.pod_placed(UID, read_record(json.dumps(estimate(90) | {"node": "fast"})))
    for _ in range(2):
        found = noted(history, placed=estimate(5, "shadow", unplanned="gang"))
        assert (found.mode, found.estimated_s, found.unplanned) == ("plan", 90, None)


@pytest.mark.parametrize(("since", "mode"), [(DAWN - 1, "plan"), (DAWN + 1, "shadow")])
def test_only_a_pod_from_before_the_extender_started_can_say_the_mode(since, mode):
    assert noted(writer(since=since), placed=estimate(5, "shadow")).mode == mode


def test_another_schedulers_pod_cannot_claim_to_be_ours():
    found = noted(writer(), placed=estimate(5), spec={"schedulerName": "default-scheduler"})
    assert (found.ours, found.mode) == (False, None)


def test_the_first_forecast_and_the_preemption_policy_are_kept():
    history = writer(pod(meta={"uid": UID}))
    first, later = (FirstForecast(made=n, start=n, start_low=n, start_high=n) for n in (1, 2))
    history.pod_forecast(UID, first)
    history.pod_forecast(UID, later)
    found = noted(history, spec={"preemptionPolicy": "Never"})
    assert (found.forecast, found.may_preempt) == (first, False)


def test_a_metric_says_how_far_off_the_first_forecast_was():
    metrics = Metrics()
    history = writer(pod(meta={"uid": UID}), metrics=metrics)
    moments = dict.fromkeys(("made", "start", "start_low", "start_high"), DAWN)
    history.pod_forecast(UID, FirstForecast(**moments, end=DAWN + 130))
    for _ in range(2):
        noted(history)
    value = metrics.registry.get_sample_value
    assert value("firstdone_forecast_error_ratio_sum", {"moment": "end"}) == 0.3
    assert value("firstdone_forecasts_in_range_total", {"moment": "end"}) == 0
    # It was bound at once, so its start was never forecast.
    assert value("firstdone_forecast_error_ratio_count", {"moment": "start"}) == 0
