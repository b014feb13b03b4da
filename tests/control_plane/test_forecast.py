"""The forecast on a pod, and the commands with a tenant's rights, on a real API server and scheduler."""

import json
import time

import msgspec
import pytest
import yaml
from typer.testing import CliRunner

from firstdone.cli.main import app
from firstdone.cluster.writer import standing_event
from firstdone.demo.patience import wait_until
from firstdone.forecast.notice import Notice, When
from firstdone.forecast.rows import PodState
from firstdone.kube import keys
from firstdone.workload.pod import Pod
from tests.builders import pod
from tests.control_plane.busy import fast, owner, slow
from tests.control_plane.observing import add_all, event_of, metric


def tenant_of(plane, namespace):
    """A kubeconfig whose context has that namespace, and no rights beyond its pods and Events."""
    plane.kubectl("create", "namespace", namespace)
    for words in (
        "serviceaccount default",
        "role reader --verb=get,list --resource=pods,events",
        f"rolebinding reader --role=reader --serviceaccount={namespace}:default",
    ):
        plane.kubectl("create", *words.split(), f"--namespace={namespace}")
    file = plane.kubeconfig_for(plane.issue_token("default", namespace=namespace))
    config = yaml.safe_load(file.read_text())
    config["contexts"][0]["context"]["namespace"] = namespace
    file.write_text(yaml.safe_dump(config))
    return file


def run(kubeconfig, *words):
    return CliRunner().invoke(app, [*words, f"--kubeconfig={kubeconfig}"])


def as_json(kubeconfig, *words):
    result = run(kubeconfig, *words, "-o", "json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_a_tenant_sees_a_forecast_that_is_kept_current_and_costs_no_retry(plane, api, start_firstdone):
    tenant, extender = tenant_of(plane, "vision"), start_firstdone()
    add_all(api, extender, fast(), slow(decode_speed="1"), owner(tokens=None, duration="1s"))
    # It is held beside a free GPU, so each try of kube-scheduler's reaches filter.
    api.create(pod(tokens="200k", meta={"namespace": "vision"}))

    def event(*, written=1, saying=""):
        events = api.list("Event", namespace="vision", fields="reason=Forecast")
        return next((each for each in events if each["count"] >= written and saying in each["message"]), None)

    def tries():
        version = api.get("Pod", "job", namespace="vision")["metadata"]["resourceVersion"]
        return version, metric(extender, "firstdone_request_duration_seconds_count", verb="filter")

    # The pod ahead overruns, so the forecast moves although no object changes.
    assert "run past its firstdone.dev/duration" in event_of(api, "owner", "Overrun")["message"]
    first, before = wait_until(event, "a forecast"), tries()
    wait_until(lambda: event(written=first["count"] + 1), "the forecast to move")
    assert tries() == before
    api.patch("Pod", "owner", {"metadata": {"annotations": {"firstdone.dev/duration": "3h"}}})
    moved = wait_until(lambda: event(saying="should start on fast in about 3 h"), "the forecast to follow")
    assert moved["metadata"]["uid"] == first["metadata"]["uid"] and "owner" not in str(moved)
    assert "number 1 in the queue" in plane.kubectl("describe", "pod", "job", "--namespace=vision")

    (theirs,), (exact,) = (
        as_json(each, "queue", "-n", "vision")["pods"] for each in (tenant, plane.kubeconfig)
    )
    assert theirs.keys() == exact.keys() and theirs["age_s"] > 0
    assert (theirs["state"], theirs["node"]) == (exact["state"], exact["node"]) == ("held", "fast")
    for key in ("place", "gpus", "start_s", "start_high_s", "finish_s"):
        assert theirs[key] == pytest.approx(exact[key], rel=0.01)
    assert "only what firstdone wrote in vision, up to" in run(tenant, "queue").stdout
    for name in ("job", "pod/job", "vision/job"):
        assert as_json(tenant, "explain", name)["forecast"]["node"] == "fast"
    assert "firstdone wrote that" in run(tenant, "explain", "job").stdout
    for words in (["queue", "-A"], ["queue", "-n", "default"], ["explain", "job", "--tokens=1k"]):
        refused = run(tenant, *words)
        assert (refused.exit_code, refused.stderr.count("\n")) == (1, 1) and "right to list" in refused.stderr


def test_an_administrator_has_the_ends_that_only_logs_tell_and_a_garbled_event_is_passed_over(plane, api):
    api.create(fast(gpus=2))
    now = time.time()
    end = When(now + 600, now + 500, now + 700)
    notice = Notice(made=now, state=PodState.RUNNING, gpus=1, bound=True, end=end, progress="moving")
    for name, text in (("read", msgspec.json.encode(notice).decode()), ("garbled", '{"made": 1e999')):
        made = Pod(
            uid=api.create(pod(name, on="fast", container={"image": name}))["metadata"]["uid"], name=name
        )
        write = standing_event(
            made, reason="Forecast", message="", now=now, annotations={keys.FORECAST: text}
        )
        api.request(write.method, write.path, write.body)
    finishes = {each["name"]: each["finish_s"] for each in as_json(plane.kubeconfig, "queue")["pods"]}
    assert finishes == {"read": pytest.approx(600, abs=60), "garbled": None}
