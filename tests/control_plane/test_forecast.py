"""The forecast on a pod, and the commands with a tenant's rights, on a real API server and scheduler."""

from firstdone.demo.patience import wait_until
from tests.builders import pod
from tests.control_plane.busy import fast, owner
from tests.control_plane.observing import add_all, event_of, refusal_of


def test_a_forecast_is_kept_current_and_never_makes_the_scheduler_retry_the_pod(api, start_firstdone):
    add_all(api, start_firstdone(), fast(), owner(tokens=None, duration="1h"))
    api.create(pod(duration="10m"))
    refusal_of(api, "job", "Insufficient")
    first, version = event_of(api, "job", "Forecast"), api.get("Pod", "job")["metadata"]["resourceVersion"]
    assert "should start on fast in about 60 min" in first["message"]
    api.patch("Pod", "owner", {"metadata": {"annotations": {"firstdone.dev/duration": "3h"}}})
    wait_until(lambda: "in about 3 h" in event_of(api, "job", "Forecast")["message"], "the forecast to move")
    assert event_of(api, "job", "Forecast")["metadata"]["uid"] == first["metadata"]["uid"]
    assert api.get("Pod", "job")["metadata"]["resourceVersion"] == version
