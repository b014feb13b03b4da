"""Whatever breaks, every pod ends up bound."""

import signal
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import urllib3

from firstdone.demo import installation
from firstdone.demo.patience import wait_until
from firstdone.demo.processes import answers
from tests.builders import node, pod, preferring
from tests.control_plane.busy import SOON, WORTH_WAITING, fast, owner, slow
from tests.control_plane.observing import (
    add_all,
    estimate_of,
    event_of,
    metric,
    node_of,
    place,
    refusal_of,
    settle,
)


def create_at_once(api, pods):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(api.create, pods))


def bindings(api):
    return {each["metadata"]["name"]: each["spec"].get("nodeName") for each in api.list("Pod")}


def test_a_silent_watch_stops_holds_and_a_pod_deleted_while_the_api_server_restarts_frees_its_gpu(
    api, plane, proxy, start_firstdone
):
    extender = start_firstdone(f"--kubeconfig={proxy.kubeconfig}")
    add_all(api, extender, fast(), slow(), owner(tokens="40k"))
    api.create(pod("patient", **WORTH_WAITING))
    refusal_of(api, "patient", "waiting about")

    proxy.silence()
    wait_until(lambda: metric(extender, "firstdone_stale"), "the extender to notice the silence")
    assert place(api, pod("newcomer", **WORTH_WAITING)) == "slow"

    # A restarted API server has no history, so the watch's version gets a real 410.
    api.delete("Pod", "owner")
    assert node_of(api, "patient") in ("fast", "slow")
    api.delete("Pod", "patient")
    plane.api_server.restart()
    proxy.flowing.set()

    wait_until(lambda: not metric(extender, "firstdone_stale"), "the watch to recover")
    assert proxy.lists == 2
    assert metric(extender, "firstdone_running_pods") + metric(extender, "firstdone_pending_pods") == 0
    api.create(pod("afterwards", **WORTH_WAITING, spec=preferring("slow")))
    assert estimate_of(api, "afterwards")["node"] == "fast"


def test_a_burst_is_bound_although_the_extender_hangs_and_is_then_killed(api, start_firstdone):
    extender = start_firstdone()
    add_all(api, extender, fast(gpus=50), slow(gpus=50))

    extender.child.process.send_signal(signal.SIGSTOP)
    assert place(api, pod("during-the-hang", tokens="1k", spec=preferring("slow"))) == "slow"
    extender.child.process.send_signal(signal.SIGCONT)

    create_at_once(api, [pod(f"early-{number}", tokens="1k") for number in range(40)])
    extender.child.stop()
    create_at_once(api, [pod(f"late-{number}", tokens="1k") for number in range(40)])
    wait_until(lambda: all(bindings(api).values()), "every pod to be bound")


def test_an_extender_with_a_slow_list_has_no_opinion_until_it_is_synced(
    api, proxy, start_extender, start_scheduler
):
    api.create(fast())
    api.create(slow())
    proxy.flowing.clear()
    extender = start_extender(f"--kubeconfig={proxy.kubeconfig}", wait=False)
    start_scheduler(extender_port=extender.port)
    wait_until(lambda: answers(f"{extender.url}/healthz"))

    assert urllib3.request("GET", f"{extender.url}/readyz").status == 503
    assert place(api, pod("early", tokens="1k", spec=preferring("slow"))) == "slow"
    assert metric(extender, "firstdone_request_duration_seconds_count", verb="filter") == 1

    proxy.flowing.set()
    extender.child.wait_ready()
    assert place(api, pod("late", tokens="1k", spec=preferring("slow"))) == "fast"


def test_refused_writes_are_counted_and_scheduling_goes_on(api, proxy, start_firstdone):
    extender = start_firstdone(f"--kubeconfig={proxy.kubeconfig}")
    add_all(api, extender, fast(gpus=8), slow())

    proxy.refusal = 403
    api.create(pod("forbidden", tokens="1k"))
    assert node_of(api, "forbidden") == "fast"
    wait_until(lambda: metric(extender, "firstdone_writes_total", result="failed") == 2)

    for status in (409, 429):
        retried, proxy.refusal = metric(extender, "firstdone_writes_total", result="retried"), status
        api.create(pod(f"refused-{status}", tokens="1k"))
        assert node_of(api, f"refused-{status}") == "fast"
        wait_until(
            lambda before=retried: metric(extender, "firstdone_writes_total", result="retried") > before
        )
        proxy.refusal = None
        assert estimate_of(api, f"refused-{status}")["node"] == "fast"
        event_of(api, f"refused-{status}", "Estimated")


def test_nodes_may_go_come_back_lose_their_gpus_or_carry_a_profile_that_cannot_be_read(api, start_firstdone):
    extender = start_firstdone()
    add_all(api, extender, fast(), slow(), owner())

    api.create(pod("removed", **WORTH_WAITING))
    refusal_of(api, "removed", "waiting about")
    api.delete("Node", "fast")
    assert node_of(api, "removed", **SOON) == "slow"
    api.delete("Pod", "removed")

    # Its pod is still bound to it, so it comes back busy.
    add_all(api, extender, fast())
    api.create(pod("lost-gpus", **WORTH_WAITING))
    refusal_of(api, "lost-gpus", "waiting about")
    api.patch("Node", "fast", {"status": {"allocatable": {"nvidia.com/gpu": "0"}}}, status=True)
    assert node_of(api, "lost-gpus", **SOON) == "slow"

    add_all(
        api,
        extender,
        node("corrupt", probe={"profile": "{"}),
        node("newer", probe={"profile": {"version": 99}}),
    )
    api.create(pod("one", tokens="1k"))
    api.create(pod("two", tokens="1k"))
    assert {node_of(api, "one", **SOON), node_of(api, "two", **SOON)} == {"corrupt", "newer"}
    assert "format version 99" in event_of(api, "newer", "BadAnnotation")["message"]
    assert metric(extender, "firstdone_errors_total") == 0


def test_a_fast_node_whose_kubelet_refuses_every_pod_gets_no_more_than_without_firstdone(
    api, start_extender, start_scheduler
):
    refused = {
        "phase": "Failed",
        "reason": "UnexpectedAdmissionError",
        "message": "Allocate failed: rpc error",
    }

    def failures(extender_port):
        scheduler, failed = start_scheduler(extender_port=extender_port), 0
        for number in range(20):
            api.create(pod(name := f"try-{number}", **WORTH_WAITING))
            if is_refused := node_of(api, name, **SOON) == "fast":
                api.patch("Pod", name, {"status": refused}, status=True)
            else:
                api.delete("Pod", name)
            failed += is_refused
            settle(api, extender)
        scheduler.stop()
        api.delete("Pod")
        return failed

    extender = start_extender()
    add_all(api, extender, fast(), slow())
    assert 1 == failures(extender.port) <= failures(None)


def test_fifty_pods_at_once_share_six_gpus_down_to_the_last(api, start_firstdone):
    extender = start_firstdone()
    add_all(api, extender, fast(gpus=2), node("middling", gpus=3, decode_speed="150"), slow())

    create_at_once(api, [pod(f"job-{number}", tokens=100 + 10 * number) for number in range(50)])

    while now := bindings(api):
        running = wait_until(
            lambda: {name: on for name, on in bindings(api).items() if on}, "a binding", **SOON
        )
        assert Counter(running.values()) <= Counter(fast=2, middling=3, slow=1), now
        for name in running:
            api.delete("Pod", name)
    settle(api, extender)
    assert metric(extender, "firstdone_placements_total") == 50
    assert metric(extender, "firstdone_errors_total") + metric(extender, "firstdone_pending_pods") == 0


def test_when_two_want_the_last_gpu_and_the_winners_bind_fails_the_other_gets_it(api, plane, start_firstdone):
    plane.kubectl("apply", "--filename=-", stdin=_REFUSE_TO_BIND)
    extender = start_firstdone()
    add_all(api, extender, fast())
    doomed = api.create(pod("doomed", tokens="100"))
    try:
        wait_until(lambda: api.list("Event", fields="involvedObject.name=doomed,reason=FailedScheduling"))
        api.create(pod("other", tokens="100k"))
        assert node_of(api, "other", timeout_s=25) == "fast"
    finally:
        plane.kubectl("delete", "--filename=-", stdin=_REFUSE_TO_BIND)

    api.delete("Pod", "other")
    assert node_of(api, doomed["metadata"]["name"]) == "fast"


def test_an_exception_in_estimating_leaves_the_pod_to_kubernetes(api, start_firstdone, monkeypatch):
    broken = (
        "from firstdone.estimate.estimator import Estimator; Estimator.estimate = None; "
        "from firstdone.cli.main import main; main()"
    )
    monkeypatch.setattr(installation, "FIRSTDONE", [sys.executable, "-c", broken])
    extender = start_firstdone()
    add_all(api, extender, fast(), slow())

    assert place(api, pod("job", tokens="1k", spec=preferring("slow"))) == "slow"

    assert metric(extender, "firstdone_errors_total", stage="filter") == 1
    assert "TypeError" in extender.child.log_tail()


def test_sigterm_writes_what_is_queued_and_exits_cleanly(api, start_firstdone):
    extender = start_firstdone()
    add_all(api, extender, fast(gpus=30))
    create_at_once(api, [pod(f"job-{number}", tokens="1k") for number in range(30)])
    wait_until(lambda: metric(extender, "firstdone_placements_total") == 30)

    assert extender.child.stop(signal.SIGTERM) == 0

    assert all("firstdone.dev/estimate" in each["metadata"]["annotations"] for each in api.list("Pod"))


_REFUSE_TO_BIND = """
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: doomed}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding]}]
  validations: [{expression: "object.metadata.name != 'doomed'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: doomed}
spec: {policyName: doomed, validationActions: [Deny]}
"""
