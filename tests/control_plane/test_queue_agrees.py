"""`firstdone queue` and `explain KIND/NAME` against a real API server, extender and scheduler."""

import json
import signal

import pytest
from typer.testing import CliRunner

from firstdone.cli.main import app
from firstdone.demo.patience import wait_until
from tests.builders import pod
from tests.cli.workloads import batch_job
from tests.control_plane.busy import SOON, fast, owner, slow
from tests.control_plane.observing import add_all, explained, node_of, refusal_of


def queue(kubeconfig):
    result = CliRunner().invoke(app, ["queue", f"--kubeconfig={kubeconfig}", "-o", "json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout), result.stderr


def test_it_takes_the_extenders_flags_and_the_scheduler_then_does_as_it_said(plane, api, start_firstdone):
    extender = start_firstdone("--default-max-wait=20m")
    add_all(api, extender, fast(), slow(), owner())
    for name, tokens in (("long", "20k"), ("short", "10k")):
        api.create(pod(name, tokens=tokens))
        refusal_of(api, name, "waiting about")
    found, warnings = wait_until(
        lambda: (look := queue(plane.kubeconfig))[0]["settings_read"] and look, "them"
    )
    assert (found["default_max_wait_s"], warnings) == (1200, "")
    assert [(each["name"], each["state"]) for each in found["pods"][1:]] == [
        ("short", "held"),
        ("long", "held"),
    ]
    for ahead, each in zip(found["pods"], found["pods"][1:], strict=False):
        api.delete("Pod", ahead["name"])
        assert node_of(api, each["name"], **SOON) == each["node"]

    found, warnings = queue(without_config_maps(plane))
    assert not found["settings_read"] and "could not read" in warnings and "forbidden" in warnings
    api.create(pod("late", gpus=9))
    extender.child.stop(signal.SIGTERM)
    found, warnings = queue(plane.kubeconfig)
    assert not found["settings_read"] and "none says that it is running" in warnings
    # This scheduler elects no leader, so only its extender showed that it was there.
    assert "is not running, so 1 pod will wait until it is (default/late)" in warnings
    assert (found["pods"][-1]["start_s"], found["pods"][-1]["reason"][-14:]) == (None, "is not running")


def test_explain_finds_a_job_by_its_name_and_passes_over_a_kind_that_is_not_installed(plane, api):
    api.create(fast())
    each = pod(tokens="20k")
    api.create(batch_job({"metadata": each["metadata"], "spec": each["spec"]}, "train", completions=3))
    assert explained(plane, "job/train")["job"]["finish_s"] == pytest.approx(300)
    result = CliRunner().invoke(app, ["explain", f"--kubeconfig={plane.kubeconfig}", "jobset/train"])
    assert (result.exit_code, result.stderr) == (2, "firstdone: there is no JobSet named 'train'\n")


def without_config_maps(plane):
    for words in (
        "serviceaccount pod-lister",
        "clusterrole pod-lister --verb=list --resource=nodes,pods",
        "clusterrolebinding pod-lister --clusterrole=pod-lister --serviceaccount=default:pod-lister",
    ):
        plane.kubectl("create", *words.split())
    return plane.kubeconfig_for(plane.issue_token("pod-lister", namespace="default"))
