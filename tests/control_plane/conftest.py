"""One real control plane for the whole run, with deploy/base applied, emptied after each test.

No kubelet and no controllers run: a bound pod stays Pending until a test patches its status.
"""

import pytest

from firstdone.demo.control_plane import ControlPlane
from firstdone.demo.installation import Installation
from firstdone.kube.keys import NAMESPACE
from tests.control_plane.busy import fast, owner, slow
from tests.control_plane.checkout import KUBERNETES_VERSION
from tests.control_plane.observing import STORAGE_KINDS, add_all, delete_all
from tests.control_plane.proxy import Proxy
from tests.control_plane.recording import recorder as recorder


@pytest.fixture(scope="session")
def kubernetes_version():
    return KUBERNETES_VERSION


@pytest.fixture(scope="session")
def shared_plane(kubernetes_version):
    with ControlPlane(version=kubernetes_version) as plane:
        yield plane


@pytest.fixture(scope="session")
def shared_installation(shared_plane):
    return Installation(shared_plane)


@pytest.fixture
def plane(shared_plane, shared_installation):
    """The ControlPlane. What a test starts with `plane.nursery.start` is ended, and its log printed."""
    children = shared_plane.nursery.children
    lasting = len(children)
    yield shared_plane
    while len(children) > lasting:
        child = children.pop()
        child.stop()
        print(f"--- {child.name}\n{child.log_tail()}")
    if not shared_plane.api_server.running:
        shared_plane.api_server.start()
    _empty(shared_plane.api)


@pytest.fixture
def api(plane):
    """An administrator's client."""
    return plane.api


@pytest.fixture
def start_extender(plane, shared_installation):
    """`start_extender(*flags, port=None, wait=True)` starts `firstdone serve`, and returns its process."""
    return shared_installation.start_extender


@pytest.fixture
def start_scheduler(plane, shared_installation):
    """`start_scheduler(extender_port=PORT or None, leader_election=False)` returns a Child."""
    return shared_installation.start_scheduler


@pytest.fixture
def start_firstdone(plane, shared_installation):
    """`start_firstdone(*flags)` starts the extender and its scheduler, and returns the ExtenderProcess."""
    return shared_installation.start_firstdone


@pytest.fixture
def busy_fast(api, start_firstdone):
    """The extender, where `fast` is taken for a minute and `slow` is free."""
    extender = start_firstdone()
    add_all(api, extender, fast(), slow(), owner())
    return extender


@pytest.fixture
def proxy(plane):
    proxy = Proxy(plane)
    yield proxy
    proxy.flowing.set()
    proxy.shutdown()


@pytest.fixture
def probe_token(plane):
    """`probe_token(node)` is the token that the DaemonSet's pod on that node would have.

    Pass it to `plane.kubeconfig_for` or `plane.api_for`. The node must exist, and gains a pod.
    """

    def issue(node):
        name = "firstdone-probe"
        spec = {
            "nodeName": node,
            "serviceAccountName": name,
            "containers": [{"name": "probe", "image": name}],
        }
        pod = plane.api.create(
            {"kind": "Pod", "metadata": {"generateName": f"{name}-", "namespace": name}, "spec": spec}
        )
        return plane.issue_token(name, namespace=name, pod=pod["metadata"]["name"])

    return issue


def _empty(api):
    delete_all(api, "CronJob", "Job", "Pod", *STORAGE_KINDS, "Event")
    for item in api.list("PriorityClass"):
        if not item["metadata"]["name"].startswith(("system-", "firstdone-")):
            api.delete("PriorityClass", item["metadata"]["name"])
    api.delete("Node")
    api.delete("Lease", namespace=NAMESPACE)
    for name in ("firstdone-history", "firstdone-speeds"):
        if api.find("ConfigMap", name, namespace=NAMESPACE):
            api.delete("ConfigMap", name, namespace=NAMESPACE)
