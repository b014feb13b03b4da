"""The reference jobs, through the real kube-scheduler with the configuration and rights of deploy/."""

import subprocess
import sys

import pytest

from firstdone.demo.installation import FIRSTDONE
from firstdone.demo.patience import wait_until
from tests.builders import miner, node, pod, preferring, rtx4090, running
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


@pytest.fixture
def reference(api, start_firstdone):
    def start(*flags):
        api.create(rtx4090(gpus=20))
        api.create(miner(gpus=20))
        return start_firstdone(*flags)

    return start


def job(name, tokens, size="20Gi", **options):
    return pod(name, model="9b", model_size=size, tokens=tokens, **options)


@pytest.mark.parametrize("mode", ["plan", "score"])
def test_each_reference_job_goes_where_it_finishes_first(api, reference, mode):
    extender = reference(f"--mode={mode}")

    def goes_to(*arguments, **options):
        settle(api, extender)
        return place(api, job(*arguments, **options))

    assert goes_to("short", "5k", spec=preferring("miner")) == "rtx4090"
    assert goes_to("long", "150k", spec=preferring("rtx4090")) == "miner"
    assert goes_to("tie-a", "50k", spec=preferring("rtx4090")) == "rtx4090"
    assert goes_to("tie-b", "50k", spec=preferring("miner")) == "miner"
    assert goes_to("sizeless", "50k", size=None, spec=preferring("rtx4090")) == "miner"


def test_a_vllm_job_with_only_a_scheduler_name_goes_to_a_card_that_holds_its_model(api, start_firstdone):
    cards = (
        node("fast-24", gpu="RTX 4090", gpus=2),
        node("slow-48", gpu="RTX A6000", memory_bandwidth="400GB/s", gpus=2),
    )
    add_all(api, start_firstdone(), *cards)

    def goes_to(name, model, preferred):
        vllm = {"image": "vllm/vllm-openai", "command": ["vllm", "run-batch", "--model", model]}
        return place(api, pod(name, container=vllm, spec=preferring(preferred)))

    assert goes_to("whole", "Qwen/Qwen3-14B", "fast-24") == "slow-48"
    assert goes_to("quantised", "Qwen/Qwen3-14B-AWQ", "slow-48") == "fast-24"


def test_a_placed_pod_is_explained_in_an_annotation_an_event_and_metrics(api, plane, reference):
    extender = reference()

    api.create(job("short", "5k"))

    estimate = estimate_of(api, "short")
    assert (estimate["version"], estimate["node"], estimate["runner_up"]["node"]) == (1, "rtx4090", "miner")
    assert estimate["terms"]["load"] == {"seconds": pytest.approx(11.4, abs=0.1), "source": "declared"}
    message = event_of(api, "short", "Estimated")["message"]
    assert message.startswith(
        "rtx4090 in 50 s: load 11 s + decode 39 s; next best miner, 64 s; it is taken to"
    )
    # One node passed filter, so the scheduler never asked for scores.
    assert metric(extender, "firstdone_request_duration_seconds_count", verb="prioritize") == 0
    assert metric(extender, "firstdone_node_score", workload="short", node="miner") == 8
    assert metric(extender, "firstdone_placements_total", node="rtx4090") == 1
    explained = subprocess.run(
        [*FIRSTDONE, "explain", "short", f"--kubeconfig={plane.kubeconfig}"], capture_output=True, text=True
    )
    assert "When it was placed: rtx4090 in 50 s" in explained.stdout

    api.delete("Pod", "short")
    api.delete("Node", "rtx4090")
    wait_until(
        lambda: not metric(extender, "firstdone_node_score") + metric(extender, "firstdone_placements_total")
    )


def test_a_model_too_big_for_the_free_card_waits_and_evicts_nobody_there(api, start_firstdone):
    api.create({"kind": "PriorityClass", "metadata": {"name": "fit-test"}, "value": 100})
    extender = start_firstdone()
    important = {"priorityClassName": "fit-test"}
    add_all(api, extender, rtx4090(), miner(gpus=1), running("owner", "miner", spec=important))

    api.create(job("big", "5k", size="40Gi", spec=preferring("rtx4090")))
    assert "firstdone.dev/gpu-memory-needed" in refusal_of(api, "big", "firstdone")

    add_all(api, extender, running("humble", "rtx4090"))
    api.create(job("big-and-important", "5k", size="40Gi", spec=important))
    refusal_of(api, "big-and-important", "Insufficient")
    assert metric(extender, "firstdone_request_duration_seconds_count", verb="preempt") > 0
    assert "deletionTimestamp" not in api.get("Pod", "humble")["metadata"]

    api.delete("Pod", "big-and-important")
    api.delete("Pod", "owner")
    assert node_of(api, "big") == "miner"


def test_what_the_probe_measures_here_changes_a_placement(api, plane, start_firstdone, probe_token, tmp_path):
    extender = start_firstdone()
    add_all(
        api,
        extender,
        node("here", gpus=0),
        node("crawler", gpus=0, cold_load_speed="1MB/s", decode_speed="0.01"),
    )
    work = {"gpus": 0, "model_size": "1Gi", "tokens": "1k"}
    assert place(api, pod("before", **work)) == "crawler"

    flags = [f"--kubeconfig={plane.kubeconfig_for(probe_token('here'))}", "--metrics-listen=127.0.0.1:0"]
    probe = [sys.executable, "-c", "from firstdone_probe.cli import main; main()", "run", "--node-name=here"]
    plane.nursery.start(
        "probe", [*probe, f"--models-dir={tmp_path}", "--size=32Mi", *flags], is_ready=lambda: True
    )
    wait_until(lambda: "memory_bandwidth" in str(api.get("Node", "here")["metadata"].get("annotations")))

    api.create(pod("after", **work, spec=preferring("crawler")))
    estimate = estimate_of(api, "after")
    assert estimate["node"] == "here"
    assert {name: term["source"] for name, term in estimate["terms"].items()} == {
        "load": "measured",
        "decode": "predicted",
    }


def test_bad_annotations_are_named_in_warnings_and_the_pod_still_runs(api, reference):
    reference()

    api.create(job("bad", "5k", size="7B", spec=preferring("miner")))
    api.create(pod("misspelt", model="9b", tokens="5k", modelsize="20Gi"))
    api.create(node("odd", cold_load_speed="fast"))

    assert node_of(api, "bad") == "miner"
    warning = event_of(api, "bad", "BadAnnotation")
    assert warning["type"] == "Warning"
    assert "firstdone.dev/model-size is '7B': that reads as a parameter count" in warning["message"]
    assert node_of(api, "misspelt")
    assert (
        "did you mean firstdone.dev/model-size?" in event_of(api, "misspelt", "UnknownAnnotation")["message"]
    )
    assert "cold-load-speed is 'fast'" in event_of(api, "odd", "BadAnnotation")["message"]


def test_shadow_mode_changes_nothing_and_records_its_choice(api, reference):
    reference("--mode=shadow")

    api.create(job("short", "5k", spec=preferring("miner")))

    estimate = estimate_of(api, "short")
    assert (estimate["node"], estimate["preferred"]) == ("miner", "rtx4090")
    assert event_of(api, "short", "Estimated")["message"].startswith("shadow mode would have chosen rtx4090")


def test_pods_still_schedule_with_the_extender_killed(api, reference):
    reference().child.stop()

    assert place(api, job("orphan", "5k", spec=preferring("miner"))) == "miner"


def test_a_caller_waits_for_its_server_to_be_ready_and_joins_it(api, reference):
    extender = reference()
    add_all(api, extender, running("server", "rtx4090", serves="9b"))

    api.create(pod("caller", gpus=0, model="9b", tokens="1290", reuse_server="true"))
    refusal_of(api, "caller", "no Ready pod")
    api.patch("Pod", "server", {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}, status=True)

    assert node_of(api, "caller", timeout_s=20) == "rtx4090"
    assert estimate_of(api, "caller")["total_s"] == pytest.approx(10)
