"""The webhook, as a real API server calls it: by its Service's name, and checking its certificate."""

import signal
import ssl
import time
from base64 import b64decode
from datetime import UTC, datetime

import pytest
import urllib3
from cryptography import x509

from firstdone.cluster.presence import scheduler_is_running, trial_scheduler
from firstdone.demo.installation import MANIFESTS
from firstdone.demo.patience import wait_until
from firstdone.demo.processes import LOOPBACK, free_port
from firstdone.kube import keys
from firstdone.server import certificates
from firstdone.server.certificates import CONFIGURATION, LIFE, OVERLAP
from tests.builders import GPU, node, pod
from tests.claims import claim_template, claiming, device_class
from tests.control_plane.doctoring import examine
from tests.control_plane.observing import add_all, node_of

DEFAULT = "default-scheduler"
SECRET = "/api/v1/namespaces/firstdone/secrets/firstdone-webhook"


@pytest.fixture
def installation(api, shared_installation):
    yield shared_installation
    api.patch("Namespace", "default", {"metadata": {"labels": {keys.SCHEDULE: None}}})
    api.request("PATCH", SECRET, {"data": None})


def scheduler_of(api, *, namespace="default", labels=None, limits=None, **spec):
    container = {
        "name": "main",
        "image": "main",
        "resources": {"limits": {GPU: 1} if limits is None else limits},
    }
    body = {"metadata": {"name": "trial", "labels": labels}, "spec": {"containers": [container]} | spec}
    return api.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", body)["spec"][
        "schedulerName"
    ]


def calls(plane):
    """How often the API server has called the webhook."""
    counter = "apiserver_admission_webhook_request_total{"
    lines = plane.api.call("GET", "/metrics").decode().splitlines()
    return sum(int(line.split()[-1]) for line in lines if line.startswith(counter))


def test_a_label_routes_a_namespaces_gpu_pods_while_the_scheduler_runs(plane, api, installation):
    extender = installation.start_firstdone(
        "--gpu-resource=example.com/tpu", leader_election=True, routing=True
    )
    scheduler = plane.nursery.children[-1]
    installation.route("default")
    add_all(api, extender, node("gpu"))
    api.create(pod("unchanged", spec={"schedulerName": DEFAULT}))
    assert node_of(api, "unchanged") == "gpu"
    assert examine(plane).findings("webhook") == []
    assert scheduler_is_running(api, "firstdone", time.time())

    for resource in ("amd.com/gpu", "nvidia.com/mig-1g.10gb", "example.com/tpu"):
        assert scheduler_of(api, limits={resource: 1}) == "firstdone"
    early = {"name": "early", "image": "early", "resources": {"limits": {GPU: 1}}}
    assert scheduler_of(api, limits={}, initContainers=[early]) == "firstdone"
    assert scheduler_of(api, limits={"rdma/hca": 1}) == scheduler_of(api, limits={GPU: 0}) == DEFAULT

    before = calls(plane)
    assert scheduler_of(api, limits={"cpu": 1}) == scheduler_of(api, limits={}) == DEFAULT
    assert scheduler_of(api, namespace="kube-public") == DEFAULT
    assert scheduler_of(api, labels={keys.SCHEDULE: "false"}) == DEFAULT
    assert scheduler_of(api, nodeName="gpu") == DEFAULT
    assert scheduler_of(api, schedulerName="volcano") == "volcano"
    assert calls(plane) == before > 0

    scheduler.stop(signal.SIGTERM)
    wait_until(lambda: scheduler_of(api) == DEFAULT, "routing to stop with the scheduler")
    assert scheduler_is_running(api, "firstdone", time.time()) is False
    assert "not routed" in examine(plane).only("webhook")["cause"]
    scheduler.start(wait=False)
    wait_until(lambda: scheduler_of(api) == "firstdone", "routing to start again")
    extender.child.stop()
    assert scheduler_of(api) == DEFAULT


def test_a_claim_is_routed_if_it_is_for_a_gpu(api, installation, request):
    network = claim_template("network")
    network["spec"]["spec"]["devices"]["requests"][0]["exactly"]["deviceClassName"] = "nic.example.com"
    for each in (device_class(), claim_template(), network):
        api.create(each)
        request.addfinalizer(lambda each=each: api.delete(each["kind"], each["metadata"]["name"]))
    installation.start_extender(installation.webhook_flag)
    installation.route("default")
    assert scheduler_of(api, limits={}, resourceClaims=claiming()["spec"]["resourceClaims"]) == "firstdone"
    nic = [{"name": "nic", "resourceClaimTemplateName": "network"}]
    assert scheduler_of(api, limits={}, resourceClaims=nic) == DEFAULT

    port = installation.webhook_flag.rpartition(":")[2]
    with (
        pytest.warns(urllib3.exceptions.InsecureRequestWarning),
        urllib3.PoolManager(cert_reqs="NONE") as pool,
    ):
        for body, status in ((b"{}", 400), (b"\xff", 400), (b" " * (4 * 2**20 + 1), 413)):
            assert pool.request("POST", f"https://{LOOPBACK}:{port}/route/gpu", body=body).status == status


def test_two_replicas_renew_their_certificate_and_miss_no_pod(plane, api, installation):
    ports = free_port(), free_port()
    names = frozenset([x509.DNSName("firstdone-webhook.firstdone.svc")])

    def serial(port):
        text = ssl.get_server_certificate((LOOPBACK, port))
        return x509.load_pem_x509_certificate(text.encode()).serial_number

    def bundle():
        (webhook,) = api.request("GET", CONFIGURATION)["webhooks"]
        return x509.load_pem_x509_certificates(b64decode(webhook["clientConfig"]["caBundle"]))

    # As it is after eleven months: overdue for renewal, and a few seconds from being replaced.
    aged = certificates.renewed({}, names, datetime.fromtimestamp(time.time() + 5, UTC) - LIFE + OVERLAP)
    api.request("PATCH", SECRET, {"data": certificates.stored(aged)})
    replicas = [
        installation.start_extender(f"--webhook-listen={LOOPBACK}:{port}", wait=False) for port in ports
    ]
    installation.send_webhook_to(ports[0])
    installation.route("default")
    old, new = bundle()
    assert old == aged[0].certificate

    def replaced():
        assert trial_scheduler(api, "default") == "firstdone"
        return serial(ports[0]) == new.serial_number

    plane.kubectl("apply", "--server-side", "--validate=false", "--filename", MANIFESTS / "routing.yaml")
    wait_until(replaced, "the new one to be served")
    replicas[1].child.wait_ready()
    installation.send_webhook_to(ports[1])
    replicas[0].child.stop()
    installation.route("default")
    wait_until(lambda: serial(ports[1]) == new.serial_number, "the other replica to serve it")
    assert bundle() == [old, new]
