"""Learning under the real scheduler, and the table's life in a real API server."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from firstdone.cli.main import app
from firstdone.cluster import config_map
from firstdone.demo.installation import MANIFESTS
from firstdone.demo.patience import wait_until
from firstdone.formats.speeds import CONFIG_MAP, table_text
from firstdone.kube.client import Api
from firstdone.kube.keys import NAMESPACE
from tests.builders import pod, running
from tests.control_plane.observing import add_all, estimate_of, metric, node_of, refusal_of, settle
from tests.estimate.learned.finishing import WORK, declared, predicted, succeeded


@pytest.fixture
def firstdone(plane):
    def run(*arguments, status=0):
        result = CliRunner().invoke(app, [*map(str, arguments), f"--kubeconfig={plane.kubeconfig}", "-ojson"])
        assert result.exit_code == status, result.output
        return result.stderr if status else json.loads(result.stdout)

    return run


def finish(api, name, seconds=150):
    api.patch("Pod", name, {"status": succeeded(seconds, start=time.time() - seconds)}, status=True)


def run_on(api, node, *names):
    for name in names:
        api.create(pod(name, on=node, **WORK))
        finish(api, name)


def stored(api):
    return config_map.Stored(api.find("ConfigMap", CONFIG_MAP, namespace=NAMESPACE) or {})


def stored_jobs(api):
    return {entry.node: entry.jobs for entry in stored(api).table().entries}


def wait_for_jobs(api, **expected):
    wait_until(lambda: stored_jobs(api) == expected, f"the table to hold {expected}")


def wait_for_metric(extender, name, value, **labels):
    wait_until(lambda: metric(extender, name, **labels) == value, f"{name} to be {value}")


def test_a_node_declared_twice_as_fast_stops_winning_and_that_survives_apply_and_a_restart(
    api, plane, firstdone, start_firstdone
):
    extender = start_firstdone()
    add_all(api, extender, declared("boaster", 200), declared("honest", 125))
    winners = []
    for number in range(3):
        api.create(pod(name := f"job-{number}", **WORK))
        winners.append(node_of(api, name))
        settle(api, extender)
        finish(api, name, {"boaster": 110, "honest": 90}[winners[-1]])
        wait_for_metric(extender, "firstdone_finished_pods_total", number + 1, result="learned")

    assert winners == ["boaster", "honest", "honest"]
    assert metric(extender, "firstdone_finished_estimated_seconds_total") == pytest.approx(60 + 90 + 90)
    assert metric(extender, "firstdone_finished_actual_seconds_total") == 110 + 90 + 90
    assert metric(extender, "firstdone_actual_to_estimate_ratio_bucket", le="1.05") == 2

    # What the extender has not yet saved, it saves as it stops.
    assert extender.child.stop(signal.SIGTERM) == 0
    assert stored_jobs(api) == {"boaster": 1, "honest": 2}
    plane.kubectl("apply", "--server-side", "--force-conflicts", "--validate=false", "--kustomize", MANIFESTS)
    extender.child.start()

    api.create(pod("afterwards", **WORK))
    estimate = estimate_of(api, "afterwards")
    assert (estimate["node"], estimate["terms"]["decode"]["source"]) == ("honest", "learned")
    assert estimate["runner_up"]["total_s"] == pytest.approx(110, abs=1)
    # The three pods were listed again before this one ended.
    finish(api, "afterwards", 90)
    wait_for_jobs(api, boaster=1, honest=3)
    assert metric(extender, "firstdone_finished_pods_total") == 1
    assert [each["learned_from_jobs"] for each in firstdone("explain", "job-0")["nodes"]] == [3, 1]


def test_a_cron_job_with_no_annotations_is_learned_and_held_at_its_third_run(
    api, plane, firstdone, start_firstdone
):
    extender = start_firstdone()
    plane.start_controllers("job-controller")
    add_all(api, extender, predicted("h100", "NVIDIA H100 80GB HBM3"), predicted("t4", "Tesla T4"))
    template = {"spec": {"template": {"spec": pod()["spec"]}}}
    api.create(
        {
            "kind": "CronJob",
            "metadata": {"name": "nightly"},
            "spec": {"schedule": "0 3 * * *", "jobTemplate": template},
        }
    )

    def start(run):
        plane.kubectl("create", "job", run, "--from=cronjob/nightly")
        return wait_until(lambda: api.list("Pod", labels=f"job-name={run}"))[0]["metadata"]["name"]

    for number in (1, 2):
        name = start(f"nightly-{number}")
        finish(api, name, {"h100": 600, "t4": 6000}[node_of(api, name)])
        # As a history limit of 0 would.
        api.delete("Job", f"nightly-{number}")
        wait_for_metric(extender, "firstdone_finished_pods_total", number, result="learned")
    assert metric(extender, "firstdone_finished_actual_seconds_total") == 0

    add_all(api, extender, running("owner", "h100", since=time.time(), spec={"activeDeadlineSeconds": 120}))
    third = start("nightly-3")
    refusal_of(api, third, "waiting about")
    api.delete("Pod", "owner")
    estimate = estimate_of(api, third)
    assert (estimate["node"], estimate["terms"]["run"]["source"]) == ("h100", "learned")
    wait_until(
        lambda: [(each["name"], each["jobs"]) for each in firstdone("speeds")["series"]] == [("nightly", 2)]
    )


def test_accuracy_leaves_out_an_estimate_that_only_ranked_the_nodes(api, start_firstdone):
    extender = start_firstdone()
    add_all(api, extender, declared("a", 100))
    for number, tokens in enumerate((None, WORK["tokens"]), 1):
        api.create(pod(name := f"job-{number}", **WORK | {"tokens": tokens}))
        estimate_of(api, name)
        finish(api, name, 100 * number)
        wait_for_metric(extender, "firstdone_finished_pods_total", number, result="learned")
    assert metric(extender, "firstdone_finished_actual_seconds_total") == 200


def test_nothing_is_lost_to_refused_writes_a_sigkill_or_a_restart_of_the_api_server(
    api, plane, proxy, start_extender
):
    extender = start_extender(f"--kubeconfig={proxy.kubeconfig}")
    add_all(api, extender, declared("a", 100))

    # Once the pod is deleted, only the extender knows of it.
    proxy.refusal = 403
    run_on(api, "a", "refused")
    api.delete("Pod", "refused")
    wait_for_metric(extender, "firstdone_speeds_unsaved", 1)
    wait_until(lambda: "firstdone-speeds failed" in extender.child.log(), "a refused write")
    plane.api_server.restart()
    proxy.refusal = None
    wait_for_jobs(api, a=1)

    proxy.refusal = 500
    run_on(api, "a", "unsaved")
    wait_for_metric(extender, "firstdone_finished_pods_total", 2)
    extender.child.stop(signal.SIGKILL)
    run_on(api, "a", "unseen")
    assert stored_jobs(api) == {"a": 1}
    proxy.refusal = None
    extender.child.start()
    wait_for_jobs(api, a=3)


def test_two_extenders_and_commands_write_at_once_and_each_pod_counts_once(
    api, firstdone, start_extender, tmp_path
):
    api.create(declared("a", 100))
    api.create(declared("b", 100))
    extenders = [start_extender(wait=False) for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        for extender in extenders:
            extender.child.wait_ready()
        list(pool.map(lambda number: run_on(api, "ab"[number % 2], f"job-{number}"), range(12)))
    wait_for_jobs(api, a=6, b=6)
    export = tmp_path / "export.json"
    export.write_text(json.dumps(firstdone("speeds", "export", "--node=a")))

    assert "say what to forget" in firstdone("speeds", "forget", status=2)
    run_on(api, "b", "during-forget")
    assert firstdone("speeds", "forget", "--node=a") == {"forgotten": 1, "entries": 1}
    wait_for_jobs(api, b=7)
    for extender in extenders:
        wait_for_metric(extender, "firstdone_speeds_entries", 1)

    run_on(api, "b", "during-import")
    assert firstdone("speeds", "import", export) == {"imported": 1, "entries": 2}
    wait_for_jobs(api, a=6, b=8)
    for extender in extenders:
        wait_for_metric(extender, "firstdone_speeds_unsaved", 0)
        assert metric(extender, "firstdone_errors_total") == 0
    assert [each["jobs"] for each in firstdone("speeds")["speeds"]] == [6, 8]


def test_a_writer_that_loses_a_race_starts_again_from_the_winners_table(api, plane):
    client = Api(plane.kubeconfig)

    def count(mark, found):
        table = found.table()
        return table_text(replace(table, counted=table.counted | {mark: 1}))

    # The first race is to create the ConfigMap, and the second to update it.
    rivals = ["first", "second"]

    def overtaken(found):
        if rivals:
            rival = rivals.pop()
            config_map.SPEEDS.change(client, lambda latest: count(rival, latest))
        return count("loser", found)

    config_map.SPEEDS.change(client, overtaken)
    assert stored(api).table().counted.keys() == {"first", "second", "loser"}


def test_an_unreadable_table_is_kept_and_reported_until_it_is_deleted(api, firstdone, start_extender):
    api.create(config_map.SPEEDS.document('{"version": 4, "rows": []}'))
    extender = start_extender()
    add_all(api, extender, declared("a", 100))
    run_on(api, "a", "job")
    wait_for_metric(extender, "firstdone_speeds_unsaved", 1)
    assert metric(extender, "firstdone_speeds_unreadable") == 1
    assert "format version 4" in extender.child.log()
    assert "format version 4" in firstdone("speeds", "forget", "--all", status=2)

    corrupt = api.patch("ConfigMap", CONFIG_MAP, {"data": {"speeds.json": "{"}}, namespace=NAMESPACE)
    wait_until(lambda: "it is corrupt" in extender.child.log(), "the extender to read it")
    run_on(api, "a", "later")
    wait_for_metric(extender, "firstdone_speeds_unsaved", 2)
    assert stored(api).version == corrupt["metadata"]["resourceVersion"]

    api.delete("ConfigMap", CONFIG_MAP, namespace=NAMESPACE)
    wait_for_jobs(api, a=2)
    assert metric(extender, "firstdone_speeds_unreadable") == 0
