import numpy as np
import pytest

from firstdone.scheduler.capacity import Capacity, remaining
from tests.scheduler.building import INF, supply


def left(seconds, elapsed):
    return float(remaining(seconds=np.array([seconds], float), elapsed=np.array([elapsed], float))[0])


def test_a_pod_on_time_has_its_estimate_less_its_age_to_go():
    assert left(120, 100) == 20


@pytest.mark.parametrize("seconds", [0, 1, 3600])
def test_a_pod_that_is_due_is_not_expected_to_end_at_once(seconds):
    assert left(seconds, seconds) >= 1


def test_the_longer_a_pod_overruns_the_longer_it_is_expected_to_go_on():
    assert left(100, 101) < left(100, 150) < left(100, 1000)
    assert left(100, 1000) >= 900


def test_a_wait_ends_when_enough_gpus_of_one_node_are_back():
    gpus = supply([1, 0, 0], (0, 2, 50), (1, 1, 5), (0, 1, 10))
    assert gpus.waits(1).tolist() == [0, 5, INF]
    assert gpus.waits(2).tolist() == [10, INF, INF]
    assert gpus.waits(4).tolist() == [50, INF, INF]


@pytest.mark.parametrize("size", [1, 2, 3, 8])
def test_waits_for_all_nodes_agree_with_each_nodes_own_times(size):
    random = np.random.default_rng(size)
    gpus = Capacity(
        random.integers(0, 3, 50), random.integers(0, 50, 120), random.integers(1, 4, 120), random.random(120)
    )
    expected = [(gpus.free_times(row) + [INF] * size)[size - 1] for row in range(50)]
    assert gpus.waits(size).tolist() == expected
