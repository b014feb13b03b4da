import numpy as np
import pytest

from firstdone.scheduler.order import FRONT, MOST_PLANNED, Order
from tests.scheduler.building import (
    GPU,
    INF,
    NOW,
    Verdict,
    decided,
    job,
    overdue,
    planned,
    snapshot_with,
    starts,
    supply,
    verdicts,
)

FAST, SLOW = 0, 1


def fast_is_busy(seconds):
    return supply([0, 1], (FAST, 1, seconds))


class TestHolding:
    def test_a_job_waits_for_a_busy_node_that_finishes_it_sooner(self):
        assert verdicts(planned([job("a", [100, 2000])], fast_is_busy(20))) == {"a": Verdict(FAST, 20, False)}

    def test_it_does_not_wait_for_a_gain_within_the_tie_and_the_uncertainty(self):
        assert starts([job("a", [100, 137])], fast_is_busy(20)) == {"a": SLOW}
        assert starts([job("a", [100, 139])], fast_is_busy(20)) == {}
        assert starts([job("a", [100, 139], uncertainty=0.3)], fast_is_busy(20)) == {"a": SLOW}

    def test_it_stops_once_it_has_idled_for_all_that_waiting_could_save(self):
        assert planned([job("a", [100, 400], idled=290)], fast_is_busy(20))[GPU].patience == {"a": 10}
        assert starts([job("a", [100, 400], idled=300)], fast_is_busy(20)) == {"a": SLOW}

    def test_giving_way_to_another_job_uses_no_patience(self):
        assert planned([job("a", [100, 400]), job("b", [100, 110])], fast_is_busy(20))[GPU].patience == {}

    def test_a_guess_on_either_side_is_no_reason_to_wait(self):
        assert starts([job("a", [100, 2000], uncertainty=[0.05, INF])], fast_is_busy(20)) == {"a": SLOW}
        assert starts([job("a", [100, 2000], uncertainty=[INF, 0.05])], fast_is_busy(20)) == {"a": SLOW}

    def test_nobody_waits_for_a_pod_that_never_ends(self):
        assert starts([job("a", [100, 2000])], supply([0, 1])) == {"a": SLOW}

    def test_a_job_past_its_max_wait_takes_what_is_free(self):
        assert starts([job("a", [100, 2000], holdable=False)], fast_is_busy(20)) == {"a": SLOW}

    def test_the_queue_for_the_fast_node_spills_onto_the_slow_one(self):
        jobs = [job(f"job-{n}", [100, 450]) for n in range(6)]
        assert starts(jobs[:3], fast_is_busy(20)) == {}
        assert list(starts(jobs, fast_is_busy(20)).values()) == [SLOW]

    def test_a_long_queue_still_waits_for_a_far_faster_node(self):
        jobs = [job(f"job-{n}", [1] + [1000] * 11) for n in range(60)]
        assert starts(jobs, supply([0] + [1] * 11, (FAST, 1, 5))) == {}

    def test_a_job_with_nowhere_to_go_has_no_verdict(self):
        jobs = [job("unfit", [INF, INF]), job("wide", [1, 1], gpus=2), job("a", [5, 9])]
        assert verdicts(planned(jobs, supply([1, 1]))).keys() == {"a"}
        assert verdicts(planned([job("a", [])], supply([]))) == {}


class TestOrder:
    def test_the_shortest_job_takes_a_freed_gpu(self):
        assert starts([job("long", [500], age=60), job("short", [10])], supply([1])) == {"short": 0}

    def test_priority_outranks_length(self):
        assert starts([job("long", [500], priority=1), job("short", [10])], supply([1])) == {"long": 0}

    def test_a_lower_priority_may_have_the_gpu_that_a_higher_one_turns_down(self):
        jobs = [job("high", [100, 2000], priority=1), job("low", [100, 150])]
        assert starts(jobs, fast_is_busy(20)) == {"low": SLOW}

    def test_a_long_job_gets_ahead_once_it_is_old(self):
        assert starts([job("long", [500], age=3000), job("short", [50])], supply([1])) == {"long": 0}

    def test_jobs_that_may_not_be_held_are_not_passed_by_younger_ones(self):
        jobs = [job("new", [1]), job("old", [90], age=9, holdable=False), job("next", [5], holdable=False)]
        assert starts(jobs, supply([1])) == {"old": 0}

    def test_of_identical_jobs_on_identical_nodes_the_oldest_starts(self):
        jobs = [job(f"job-{age}", [60] * 3, age=age) for age in range(3)]
        assert starts(jobs, supply([0, 1, 0], (0, 1, 10), (2, 1, 20))) == {"job-2": 1}

    def test_the_fast_node_goes_to_the_job_that_gains_most_from_it(self):
        assert starts([job("short", [50, 55]), job("long", [100, 400])], supply([1, 1])) == {
            "short": SLOW,
            "long": FAST,
        }


class TestWideJobs:
    one_of_two_is_free = supply([1], (0, 1, 100))
    old_pair = job("pair", [50], gpus=2, age=3000)

    def test_a_node_starts_as_many_jobs_as_it_has_gpus(self):
        assert len(starts([job(f"job-{n}", [10 + n]) for n in range(9)], supply([8]))) == 8

    def test_a_free_gpu_is_kept_for_a_wide_job_only_if_that_lowers_the_total(self):
        found = verdicts(planned([self.old_pair, job("one", [260])], self.one_of_two_is_free))
        assert found == {"pair": Verdict(0, 100, False), "one": Verdict(0, 150, False)}
        found = verdicts(planned([self.old_pair, job("one", [240])], self.one_of_two_is_free))
        assert found == {"pair": Verdict(0, 240, False), "one": Verdict(0, 0, True)}

    def test_several_jobs_overtake_together_where_none_would_alone(self):
        wide, gpus = job("wide", [60], gpus=8), supply([7], (0, 1, 100))
        ones = [job(f"one-{n}", [500]) for n in range(7)]
        assert starts([wide, *ones[:2]], gpus) == {}
        assert len(starts([wide, *ones], gpus)) == 7

    def test_a_gpu_that_the_wide_job_will_not_need_is_not_kept(self):
        jobs = [overdue("wide", [60], gpus=4), job("one", [9000])]
        assert starts(jobs, supply([3], (0, 4, 100))) == {"one": 0}

    def test_it_is_kept_for_an_overdue_job_at_any_cost(self):
        assert starts([overdue("pair", [9000], gpus=2), job("one", [120])], self.one_of_two_is_free) == {}

    @pytest.mark.parametrize(
        ("one", "starts_now"),
        [
            (overdue("one", [500], age=3700), False),
            (overdue("one", [500], age=3700, max_wait=3600), True),
            (overdue("one", [500], age=4100), True),
            (overdue("one", [900], age=3700), True),
        ],
        ids=["by default", "by its own max-wait", "and older", "and long"],
    )
    def test_whether_a_job_that_is_overdue_too_gives_way(self, one, starts_now):
        pair, gpus = overdue("pair", [50], gpus=2), self.one_of_two_is_free
        assert bool(starts([pair, one], gpus)) is starts_now
        plan = planned([pair, one], gpus)
        assert bool(decided(one, gpus, plan).passed.any()) is starts_now

    def test_a_job_that_ends_in_time_borrows_the_kept_gpu(self):
        jobs = [self.old_pair, job("one", [80]), job("other", [900])]
        assert starts(jobs, self.one_of_two_is_free) == {"one": 0}

    def test_a_job_that_may_not_be_held_takes_the_kept_gpu(self):
        jobs = [job("pair", [50], gpus=2, priority=1), job("one", [500], holdable=False)]
        assert starts(jobs, self.one_of_two_is_free) == {"one": 0}

    def test_nothing_is_kept_where_the_other_gpu_never_comes_back(self):
        assert starts([self.old_pair, job("one", [500])], supply([1])) == {"one": 0}


class TestShortlist:
    @staticmethod
    def pending(key, seconds, reach=0, priority=0):
        return job(key, np.where(np.arange(1000) == reach, seconds, INF), priority=priority)

    @staticmethod
    def shortlist(pods):
        return [pod.key for pod in Order(snapshot_with(pods, supply([1] * 1000)), pods, NOW).shortlist()]

    def test_it_holds_the_front_of_the_queue(self):
        pods = [self.pending(f"job-{n}", 1000 - n) for n in range(1000)]
        chosen = self.shortlist([*pods, self.pending("urgent", 1e6, priority=1)])
        assert chosen == ["urgent"] + [f"job-{999 - n}" for n in range(FRONT - 1)]

    def test_a_job_for_the_small_gpus_is_not_crowded_out(self):
        pods = [self.pending(f"big-{n}", 10, reach=n % 60) for n in range(1000)]
        assert "small" in self.shortlist([*pods, self.pending("small", 1e6, reach=60)])

    def test_it_is_bounded_when_every_pod_differs(self):
        pods = [self.pending(f"job-{n}", n + 1, reach=n) for n in range(1000)]
        assert len(self.shortlist(pods)) == MOST_PLANNED


class TestGangs:
    @staticmethod
    def rows(seconds, gpus, size=2, **more):
        own = planned([job("gang", seconds, size=size, **more)], gpus)[GPU].booked.get("gang", ())
        return sorted(each.row for each in own), own and own[0].wait

    def test_it_leaves_a_faster_gpu_unless_all_members_gain(self):
        assert self.rows([10, 40, 41], supply([1, 1, 1])) == ([1, 2], 0)
        assert self.rows([10, 40, 41], supply([2, 1, 1])) == ([0, 0], 0)

    def test_it_takes_the_fewest_nodes(self):
        assert self.rows([10] * 4, supply([1, 3, 8, 1]), size=4) == ([2] * 4, 0)

    def test_it_waits_whole_for_where_it_finishes_first(self):
        gpus = supply([1, 0, 1, 1], (1, 1, 20))
        assert self.rows([100, 100, 900, 900], gpus) == ([0, 1], 20)
        assert self.rows([100, 100, 110, 110], gpus) == ([2, 3], 0)

    def test_only_a_job_that_ends_in_time_borrows_what_it_has_gathered(self):
        gang, gpus = job("gang", [10, 10], size=2), supply([1, 0], (1, 1, 100))
        assert [starts([gang, job("one", [each] * 2)], gpus) for each in (80, 120)] == [{"one": 0}, {}]

    def test_one_that_can_never_fit_gathers_nothing(self):
        assert starts([job("gang", [10, 10], size=3), job("one", [500, INF])], supply([1, 1])) == {"one": 0}

    def test_the_rest_of_one_that_is_partly_bound_come_first_and_keep_to_its_pace(self):
        rest = job("rest", [10, 900], slowest=900.0, members=("rest",))
        assert starts([rest, job("short", [INF, 1])], supply([1, 1])) == {"rest": 1}
