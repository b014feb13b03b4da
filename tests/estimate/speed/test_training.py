"""What a trainer's method, sequence, step and gang do to its time."""

import pytest
from msgspec.structs import replace
from pytest import approx

from tests.builders import node, pod, snapshot_of
from tests.estimate.test_memory import with_card
from tests.scheduler.asking import parsed

H100 = "NVIDIA H100 80GB HBM3"
GANG = {"gpus": 4, "multi_gpu": "fsdp", "gang": 2}


def seconds(there=None, *, gpu=H100, gang=1, **job):
    there = there or with_card("n", gpu, gpus=job.get("gpus", 1))
    work = parsed(pod(**{"model_size": "16G", "tokens": "100M", "task": "train"} | job)).work
    found = snapshot_of(there).estimator.estimate(replace(work, gang_pods=gang))
    return found.terms["run" if work.duration else "train"].seconds[0]


@pytest.mark.parametrize(
    ("job", "least", "most"),
    [
        ({"method": "lora"}, 0.65, 0.9),
        ({"method": "qlora"}, 0.9, 1.2),
        ({"recompute": "true"}, 1.3, 1.34),
        ({"precision": "fp8"}, 0.6, 0.8),
        ({"context_tokens": "32k"}, 1.3, 1.8),
        ({"model_size": "160G", "active_size": "16G"}, 1.8, 2.3),
    ],
)
def test_how_it_trains_changes_its_time(job, least, most):
    assert least < seconds(**job) / seconds() < most


def test_large_steps_make_a_slow_path_cheap():
    job = {"gpu": "RTX 4090", "gpus": 4, "multi_gpu": "fsdp"}
    ideal = seconds(gpu="RTX 4090") / 4
    assert seconds(**job) > 3 * ideal
    assert seconds(**job, step_tokens="128k") == approx(ideal, rel=0.01)


def test_lora_has_next_to_no_gradients_to_exchange():
    job = {"gpu": "RTX 4090", "multi_gpu": "ddp", "step_tokens": 512}
    assert seconds(**job, gpus=4) > seconds(**job)
    assert seconds(**job, gpus=4, method="lora") == approx(seconds(**job, method="lora") / 4)


@pytest.mark.parametrize("path", [None, "nvlink"])
def test_a_card_that_a_label_names_has_its_own_nvlink(path):
    labelled = node("n", gpus=8, labels={"nvidia.com/gpu.product": H100.replace(" ", "-")}, interconnect=path)
    job = {"gpus": 8, "multi_gpu": "fsdp"}
    assert seconds(labelled, **job) == seconds(**job) == approx(seconds() / 8, rel=0.05)
    assert seconds(with_card("n", H100, gpus=8, interconnect="shm"), **job) > 3 * seconds(**job)


class TestAGang:
    def test_its_duration_is_not_divided(self):
        assert seconds(**GANG, duration="2h") == 7200

    def test_on_one_node_it_is_as_fast_as_one_pod_of_all_its_gpus(self):
        slow_network = with_card("n", H100, gpus=8, network_speed="1GB/s")
        assert seconds(slow_network, **GANG) == seconds(gpus=8, multi_gpu="fsdp")

    def test_over_two_nodes_it_exchanges_at_their_networks_speed(self):
        slow, usual, declared, fast = (
            seconds(with_card("n", H100, gpus=4, network_speed=speed), **GANG)
            for speed in ("5GB/s", None, "50GB/s", "400GB/s")
        )
        assert slow > 3 * usual
        assert usual == declared > fast == seconds(gpus=8, multi_gpu="fsdp")

    def test_pods_of_one_gpu_share_the_tokens_with_no_split_stated(self):
        assert seconds(gang=4, step_tokens="100k") == approx(seconds() / 4, rel=0.02)

    def test_a_pod_that_is_not_known_to_be_of_one_gives_its_own_tokens(self):
        job = {"gpus": 4, "multi_gpu": "fsdp"}
        assert seconds(**job, model_pods=2) == seconds(**job)
