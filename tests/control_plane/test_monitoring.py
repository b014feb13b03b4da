"""A real Prometheus, with the standalone overlay's configuration and rights, scrapes both real programs.

No GPU is here. The probe measures the CPU, and has a GPU's figures from the profile that stood on its node.
"""

import re
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
import urllib3
import yaml
from prometheus_client.parser import text_string_to_metric_families

from firstdone.demo.processes import LOOPBACK, free_port
from firstdone.formats.profile import Device, Figure, Link, Outcome, Pcie, Profile
from tests.builders import miner, node, pod, timestamp
from tests.control_plane.doctoring import READY, own_pod
from tests.control_plane.observing import node_of, refusal_of
from tests.monitoring.grafana import tables
from tests.monitoring.programs import Prometheus, promtool
from tests.monitoring.shipped import ALERTS, DASHBOARD, MANUAL, MONITORING, PANELS, RULES_FILE, queries
from tests.probe.machines import Gpu, Machine

GPU = Gpu(processes=1)
JOB = {"model": "9b", "model_size": "20Gi", "tokens": "5k"}
IMAGE = "example.com/engine:1"
ON_LOOPBACK = READY | {"podIP": LOOPBACK, "podIPs": [{"ip": LOOPBACK}]}


def start_prometheus(plane):
    settings = yaml.safe_load((MONITORING / "standalone/prometheus.yaml").read_text())
    settings |= {"global": {"scrape_interval": "1s"}, "rule_files": [str(RULES_FILE)]}
    token = plane.issue_token("firstdone-monitoring", namespace="firstdone")
    for job in settings["scrape_configs"]:
        job["kubernetes_sd_configs"][0]["kubeconfig_file"] = str(plane.kubeconfig_for(token))
    (file := plane.nursery.new_file("prometheus.yaml")).write_text(yaml.safe_dump(settings))
    return Prometheus(plane.nursery, file)


def probed_rtx4090():
    full = Pcie(generation=4, width=16)
    gpu = Device(
        id=GPU.uuid,
        kind="cuda",
        name=GPU.name,
        bus_id=f"0000:{GPU.bus:02x}:00.0",
        cold_load=Figure(value=1.88e9),
        warm_load=Figure(value=4.91e9),
        link_speed=Figure(value=26.36e9),
        memory_bandwidth=Figure(value=900e9),
        link=Link(loaded=full, idle=Pcie(generation=1, width=16), card=full, slot=full),
        collectors={"load": Outcome(duration_s=9, measured_at=int(time.time()))},
    )
    return node("rtx4090", decode_speed="9b=129", probe={"profile": Profile(version=1, devices=(gpu,))})


def start_probe(plane, port, folder):
    machine = Machine(folder / "machine")
    machine.install(GPU)
    token = plane.issue_token("firstdone-probe", namespace="firstdone-probe", pod="firstdone-probe-rtx4090")
    plane.nursery.start(
        "probe",
        [
            Path(sys.executable).with_name("firstdone-probe"),
            "run",
            "--node-name=rtx4090",
            "--size=16Mi",
            f"--models-dir={folder}",
            f"--kubeconfig={plane.kubeconfig_for(token)}",
            f"--metrics-listen={LOOPBACK}:{port}",
        ],
        environment=machine.environment,
    )


def finish(api, name, *, seconds):
    now = int(time.time())
    run = {"exitCode": 0, "startedAt": timestamp(now - seconds), "finishedAt": timestamp(now)}
    status = {"phase": "Succeeded", "containerStatuses": [{"name": "main", "state": {"terminated": run}}]}
    api.patch("Pod", name, {"status": status}, status=True)


@pytest.fixture
def scraped(plane, api, start_extender, start_scheduler, tmp_path):
    """Prometheus, the extender, and the two programs' metrics addresses."""
    plane.kubectl("apply", "--filename", MONITORING / "standalone/rbac.yaml")
    ports = free_port(), free_port()
    api.create(probed_rtx4090())
    own_pod(api, "Deployment", "firstdone", on="control", status=ON_LOOPBACK, metrics_port=ports[0])
    own_pod(api, "DaemonSet", "firstdone-probe", on="rtx4090", status=ON_LOOPBACK, metrics_port=ports[1])
    start_probe(plane, ports[1], tmp_path)
    # First, since it takes ten seconds to act on what it discovers.
    server = start_prometheus(plane)
    extender = start_extender(f"--metrics-listen={LOOPBACK}:{ports[0]}", wait=False)
    start_scheduler(extender_port=extender.port)
    api.create(miner(gpus=1, status={"images": [{"names": [IMAGE], "sizeBytes": 10**9}]}))
    api.create(node("slow", decode_speed="10", cold_load_speed="1GB/s"))
    server.wait_for("firstdone_nodes == 3 and firstdone_synced == 1")
    server.wait_for('firstdone_probe_load_bytes_per_second{device="cpu"}')
    yield server, [f"http://{LOOPBACK}:{port}/metrics" for port in ports]
    plane.kubectl("delete", "--filename", MONITORING / "standalone/rbac.yaml")


def test_from_a_placed_pod_to_the_dashboard_and_out_of_it_again(api, scraped):
    """One story, since Prometheus is slow to start."""
    server, metrics_urls = scraped
    place_hold_and_finish(api, server)
    check_conventions_and_manual(metrics_urls)
    for check in (check_every_query_gives_data, check_the_figures_shown, check_alerts_read_real_metrics):
        patiently(check, server)
    check_a_failing_node_is_shown(api, server)
    check_what_is_deleted_leaves_no_series(api, server)


def patiently(check, server):
    """On a busy machine a scrape can time out, which hides its series until the next."""
    deadline = time.monotonic() + 20
    while time.monotonic() < deadline:
        with suppress(AssertionError, KeyError):
            return check(server)
        time.sleep(0.5)
    return check(server)


def place_hold_and_finish(api, server):
    """Between them the pods have every term of an estimate."""
    api.create(pod("short", **JOB))
    assert node_of(api, "short") == "rtx4090"
    every_term = {"tokens": "5M", "prompt_tokens": "1k", "engine": "vllm", "container": {"image": IMAGE}}
    api.create(pod("long", **JOB | every_term))
    assert node_of(api, "long") == "miner"

    api.create(pod("patient", **JOB | {"tokens": "50k"}))
    refusal_of(api, "patient", "waiting about")
    server.wait_for(
        f"{queries('Held pods')['Held pods']} == 1 and {queries('Longest hold')['Longest hold']} > 0"
    )
    finish(api, "short", seconds=60)
    assert node_of(api, "patient") == "rtx4090"

    api.create(pod("training", model_size="1Gi", tokens="1k", multi_gpu="ddp", max_wait="0s"))
    assert node_of(api, "training") == "slow"
    server.wait_for("sum(firstdone_placements_total) == 4 and on () firstdone_speeds_entries == 1")

    # The queue that the dashboard is then read with.
    api.create(node("spare", gpus=2, decode_speed="1", cold_load_speed="1GB/s"))
    server.wait_for("firstdone_nodes == 4")
    api.create(pod("timed", duration="1h"))
    assert node_of(api, "timed") == "spare"
    for name, tokens in (("late", "50k"), ("later", "10k")):
        api.create(pod(name, **JOB | {"tokens": tokens}))
        refusal_of(api, name, "waiting about")


def check_every_query_gives_data(server):
    empty = [
        (title, name)
        for title in PANELS
        for name, query in queries(title).items()
        if not server.samples(query)
    ]
    assert not empty
    (selector,) = re.fullmatch(
        r"label_values\((.*), node\)", DASHBOARD["templating"]["list"][1]["query"]
    ).groups()
    assert server.ask("label/node/values", **{"match[]": selector}) == ["miner", "rtx4090", "slow", "spare"]


def check_the_figures_shown(server):
    in_grafana = tables(server)

    def column(title, name, **cells):
        rows = (row for row in in_grafana[title]["rows"] if cells.items() <= row.items())
        return {row["Node"]: row[name] for row in rows if row[name] is not None}

    def shown(title, name=None, **variables):
        found = server.samples(queries(title, **variables)[name or title])
        return {labels.get("node"): value for labels, value in found}

    assert column("Latest decisions", "Total", Pod="short") == pytest.approx(
        {"rtx4090": 50.2, "miner": 64.1, "slow": 521.5}, abs=0.1
    )
    assert column("Latest decisions", "Score", Pod="short")["rtx4090"] == 10
    assert column("Load speeds and bottlenecks", "Cold load", Device=GPU.uuid) == {"rtx4090": 1.88e9}
    assert column("Live against maximum link", "Measured share") == {"rtx4090": pytest.approx(0.84, abs=0.01)}
    assert shown("Pods placed", "{{node}}") == {"rtx4090": 2, "miner": 1, "slow": 1, "spare": 1}
    assert shown("Pods placed", "{{node}}", node="miner") == {"miner": 1}
    assert shown("Waiting pods") == {None: 2} and shown("Idle GPUs") == {None: 1}
    assert column("Idle GPUs by node", "GPUs") == {"spare": 1}
    assert shown("The plan's gain for this queue")[None] > 0
    start, finish = (column("Next to start", name, Pod="late", State="held") for name in ("Start", "Finish"))
    assert start["rtx4090"] > 1000 * time.time() and finish["rtx4090"] > start["rtx4090"]
    assert column("Latest decisions", "Score", Pod="late")["rtx4090"] == 10
    assert column("Latest decisions", "Wait", Pod="late")["rtx4090"] > 0
    assert 1.1 < shown("Actual over predicted, pod by pod", "median")[None] < 1.25
    (team,) = in_grafana["Teams"]["rows"]
    assert (team["Namespace"], team["GPUs"], team["Share"], team["Waiting pods"]) == ("default", 4, 1, 2)


def check_conventions_and_manual(metrics_urls):
    names = set()
    for url in metrics_urls:
        text = urllib3.request("GET", url).data.decode()
        assert promtool("check", "metrics", stdin=text) == ""
        labels = {
            label
            for family in text_string_to_metric_families(text)
            for each in family.samples
            for label in each.labels
        }
        assert not labels & {"pod", "namespace", "instance", "job"}
        names |= set(re.findall(r"^# TYPE (\w+)", text, re.MULTILINE))
    listed = set(re.findall(r"^\| `(firstdone_\w+)` \|", MANUAL.read_text(), re.MULTILINE))
    assert listed == {name for name in names if "_process_" not in name}


def check_alerts_read_real_metrics(server):
    loaded = [rule["name"] for group in server.ask("rules")["groups"] for rule in group["rules"]]
    assert loaded == list(ALERTS)
    for alert, rule in ALERTS.items():
        # All is well, though a busy machine may really be slow.
        assert server.samples(rule["expr"]) == [] or alert == "FirstdoneExtenderSlow", alert
        for selector in re.findall(r"(?:firstdone_\w+|\bup)(?:\{.*?\})?", rule["expr"]):
            assert server.samples(selector) or selector == "firstdone_node_failing", selector


def check_a_failing_node_is_shown(api, server):
    api.create(pod("refused", on="miner"))
    refusal = {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": "Allocate failed"}
    api.patch("Pod", "refused", {"status": refusal}, status=True)
    server.wait_for(f"({queries('Failing nodes')['Failing nodes']}) == 1")
    assert server.samples(ALERTS["FirstdoneNodeFailing"]["expr"]) == [({"node": "miner"}, 1)]


def check_what_is_deleted_leaves_no_series(api, server):
    for selector, delete in {
        '{workload="short"}': lambda: api.delete("Pod", "short"),
        '{node="miner"}': lambda: api.delete("Node", "miner"),
    }.items():
        server.wait_for(selector)
        delete()
        server.wait_for(f"absent({selector}) and on () firstdone_synced")
    for name in ("late", "later"):
        api.delete("Pod", name)
    api.delete("Node", "rtx4090")
    api.delete("Pod", "firstdone-probe-rtx4090", namespace="firstdone-probe")
    server.wait_for('absent({node="rtx4090"}) and on () firstdone_synced')
    server.wait_for('firstdone_placements_total{node="slow"}')
