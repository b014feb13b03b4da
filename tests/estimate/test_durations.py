"""Jobs that give their whole time, and jobs that train."""

import pytest

from firstdone.estimate.learned.keys import kind_of
from firstdone.workload.workload import Workload
from tests.builders import node, pod, running
from tests.estimate.learned.finishing import WORK, School, predicted
from tests.scheduler.asking import outcome, parsed

NO_TOKENS = dict.fromkeys(WORK)
HOUR = 3600
GPUS = {
    "h100": "NVIDIA H100 80GB HBM3",
    "a100": "NVIDIA A100-SXM4-80GB",
    "a100-small": "NVIDIA-A100-PCIE-40GB",
    "a10": "NVIDIA A10",
    "rtx": "NVIDIA GeForce RTX 4090",
}


@pytest.fixture
def school():
    return School(*(predicted(name, gpu) for name, gpu in GPUS.items()))


def hours(school, duration, **work):
    return {name: school.total(name, **NO_TOKENS | work, duration=duration) / HOUR for name in GPUS}


def test_a_bare_duration_is_the_whole_time_on_every_node_and_outranks_tokens(school):
    assert hours(school, "2h") == hours(school, "2h", **WORK) == dict.fromkeys(GPUS, 2)


@pytest.mark.parametrize("duration", ["h100=2h, a100=5h", "A100 = 5h; H100 = 120m;", "h100=2h\na100=5h\n"])
def test_a_gpu_that_is_not_named_is_scaled_by_its_speed(school, duration):
    found = hours(school, duration)
    assert (found["h100"], found["a100"], found["a100-small"]) == (2, 5, 5)
    # An A10 has under a third of an A100's bandwidth.
    assert 8 < found["a10"] < 20
    assert school.term("a10", "run", duration=duration).source == "predicted"
    assert school.term("a100", "run", duration=duration).source == "declared"


def test_a_key_matches_whole_words_and_the_longest_wins(school):
    found = hours(school, "a10=9h, a100=5h, a100\u00a040gb=6h, rtx4090=7h, 1d")
    assert found == {"a10": 9, "a100": 5, "a100-small": 6, "rtx": 7, "h100": 24}


def test_a_gpu_that_the_fleet_lacks_still_gives_the_scale(school):
    found = hours(school, "t4=10h")
    assert found["h100"] < found["a100"] < found["a10"] < 10


def test_a_time_for_an_unheard_of_gpu_is_only_a_guess(school):
    assert school.term("a100", "run", duration="abacus=1h").source == "guessed"


def paces(*nodes):
    cache = School(*nodes).cache
    ratios, tiers = cache.estimator.pace(Workload())
    return {name: (ratios[row], tiers[row]) for name, row in cache.fleet.rows.items()}


def test_the_pace_of_any_job_is_what_carries_a_duration_and_does_not_depend_on_the_fleet(school):
    found = paces(*(predicted(name, gpu) for name, gpu in GPUS.items()))
    assert {name: ratio for name, (ratio, _) in found.items()} == pytest.approx(
        hours(school, "a100 sxm4 80gb=1h")
    )
    assert paces(predicted("a10", GPUS["a10"]))["a10"] == found["a10"]


def test_the_host_holds_back_part_of_any_job():
    vast = node("vast", memory_bandwidth="1000TB/s")
    assert 0.05 < paces(vast)["vast"][0] < 0.3


def test_a_node_with_no_figures_has_the_median_pace_and_a_declared_speed_is_a_figure():
    old = [predicted(gpu, f"Tesla-{gpu}") for gpu in ("V100", "P100", "K80")]
    found = paces(*old, node("bare"))
    assert found["V100"] < found["P100"] < found["K80"]
    assert found["bare"] == (found["P100"][0], 1)
    fast, slow = paces(node("fast", decode_speed=200), node("slow", decode_speed=10)).values()
    assert slow == (pytest.approx(20 * fast[0]), 0)


def test_a_duration_is_enough_to_plan_a_pod():
    nodes = predicted("h100", GPUS["h100"]), predicted("a10", GPUS["a10"])
    cluster = *nodes, running("owner", "h100", duration="10m")
    assert outcome(*cluster, tokens=None, duration="2h") == (["a10"], None)
    assert outcome(*cluster, tokens=None, duration="h100=2h") == ("held", None)


def test_finished_jobs_correct_a_duration_until_it_is_rewritten(school):
    for _ in range(2):
        school.finish("h100", 3 * HOUR, **NO_TOKENS, duration="h100=2h, a100=5h")
    found = hours(school, "h100=2h, a100=5h")
    assert (found["h100"], found["a100"]) == pytest.approx((3, 7.5))
    assert hours(school, "h100=3h, a100=6h")["a100"] == 6


def test_a_fine_tune_on_one_gpu_takes_hours_and_decodes_nothing(school):
    tune = {"model_size": "16G", "tokens": "30M", "task": "train"}
    assert "decode" not in school.estimates(**tune).terms
    assert 1 * HOUR < school.term("a100", "train", **tune).seconds < 5 * HOUR


def shell(script):
    return {"command": ["/bin/bash", "-c"], "args": [script]}


def test_a_manifest_keeps_the_key_that_it_had_before_its_task_was_inferred():
    inferred = parsed(pod(container=shell("torchrun train.py"), **WORK)).work
    assert kind_of(inferred) == kind_of(parsed(pod(**WORK)).work)
    assert kind_of(inferred) != kind_of(parsed(pod(task="train", **WORK)).work)
