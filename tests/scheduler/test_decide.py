import pytest

from tests.scheduler.building import INF, decided, job, outcome, overdue, planned, supply, verdicts

FAST, SLOW = 0, 1
FAST_IS_BUSY = supply([0, 1], (FAST, 1, 20))


class TestWithNoPlan:
    def test_the_best_node_and_its_ties_pass(self):
        assert outcome(decided(job("a", [109, 100, 111, INF]), supply([1] * 4))) == ([0, 1], None)

    def test_a_held_job_gets_no_rows_and_learns_each_wait(self):
        decision = decided(job("a", [100, 2000, 1]), supply([0, 1, 0], (FAST, 1, 20)))
        assert outcome(decision) == ([], FAST)
        assert decision.waits.tolist() == [20, 0, INF]

    def test_an_offered_node_has_room_whatever_the_supply_says(self):
        assert outcome(decided(job("a", [100, 2000]), supply([0, 1]), offered=[1, 1])) == ([FAST], None)

    def test_a_free_node_that_the_scheduler_refused_is_not_waited_for(self):
        assert outcome(decided(job("a", [100, 2000]), supply([1, 1]), offered=[0, 1])) == ([SLOW], None)

    def test_a_job_that_fits_nowhere_is_not_held(self):
        assert outcome(decided(job("a", [INF, INF]), FAST_IS_BUSY)) == ([], None)
        assert outcome(decided(job("a", []), supply([]))) == ([], None)


class TestANewJob:
    def test_it_goes_ahead_of_long_held_jobs_and_behind_short_ones(self):
        plan = planned([job("held", [100, 9000])], FAST_IS_BUSY)
        assert decided(job("short", [10, 9000]), FAST_IS_BUSY, plan).waits[FAST] == 20
        assert decided(job("long", [500, 9000]), FAST_IS_BUSY, plan).waits[FAST] == 120

    def test_it_takes_the_slow_node_once_the_queue_is_too_long(self):
        plan = planned([job("held", [100, 9000])], FAST_IS_BUSY)
        new = job("new", [200, 330])
        assert outcome(decided(new, FAST_IS_BUSY)) == ([], FAST)
        assert outcome(decided(new, FAST_IS_BUSY, plan)) == ([SLOW], None)

    def test_it_leaves_alone_a_gpu_that_another_job_is_coming_for(self):
        plan = planned([job("woken", [100, 900])], supply([1, 1]))
        assert outcome(decided(job("new", [10, 50]), supply([1, 1]), plan)) == ([SLOW], None)

    def test_unless_it_has_a_higher_priority(self):
        plan = planned([job("woken", [100, 900])], supply([1, 1]))
        assert outcome(decided(job("new", [10, 50], priority=1), supply([1, 1]), plan)) == ([FAST], None)

    def test_or_may_not_be_held_and_has_no_other(self):
        plan = planned([job("woken", [100], priority=1)], supply([1]))
        assert outcome(decided(job("new", [10]), supply([1]), plan)) == ([], 0)
        assert outcome(decided(job("new", [10], holdable=False), supply([1]), plan)) == ([0], None)

    def test_it_takes_a_kept_gpu_only_if_it_gains_more_than_the_wide_job_loses(self):
        gpus = supply([1], (0, 1, 100))
        plan = planned([job("pair", [50], gpus=2, priority=1)], gpus)
        assert outcome(decided(job("short", [80]), gpus, plan)) == ([0], None)
        assert outcome(decided(job("middling", [240]), gpus, plan)) == ([0], None)
        assert outcome(decided(job("long", [260]), gpus, plan)) == ([], 0)

    def test_or_if_that_is_overdue_only_if_it_ends_in_time(self):
        gpus = supply([1], (0, 1, 100))
        plan = planned([overdue("pair", [50], gpus=2)], gpus)
        assert outcome(decided(job("short", [80]), gpus, plan)) == ([0], None)
        assert outcome(decided(job("long", [120]), gpus, plan)) == ([], 0)


class TestStandingIn:
    @staticmethod
    def asks(first, second, lag, spent=None):
        gpus = supply([1])
        return outcome(decided(second, gpus, planned([first, second], gpus), lag=lag, spent=spent))

    def test_a_job_takes_the_gpu_of_one_that_is_shorter_by_less_than_the_lag(self):
        assert self.asks(job("first", [100]), job("second", [101]), lag=2) == ([0], None)
        assert self.asks(job("first", [100]), job("second", [101]), lag=0.5) == ([], 0)

    @pytest.mark.parametrize("claim", [{"priority": 1}, {"age": 900}, {"holdable": False}])
    def test_never_of_one_with_a_better_claim(self, claim):
        assert self.asks(job("first", [100], **claim), job("second", [100]), lag=2) == ([], 0)

    @pytest.mark.parametrize(("spent", "priority", "passed"), [(91, 0, [0]), (89, 0, []), (91, 1, [])])
    def test_any_job_takes_a_gpu_that_has_stood_idle_for_a_tie_of_its_run(self, spent, priority, passed):
        first = job("first", [100], priority=priority)
        assert self.asks(first, job("second", [900]), lag=0, spent={0: spent})[0] == passed

    def test_nor_when_its_own_wait_ends_sooner(self):
        jobs = [job(f"job-{n}", [100, 450], age=6 - n) for n in range(6)]
        plan = planned(jobs, FAST_IS_BUSY)
        assert any(verdict.starts for verdict in verdicts(plan).values())
        next_for_fast = next(each for each in jobs if verdicts(plan)[each.key].wait == 20)
        assert outcome(decided(next_for_fast, FAST_IS_BUSY, plan, lag=2)) == ([], FAST)


class TestAnOldPlan:
    def test_jobs_that_have_since_started_are_not_counted_twice(self):
        plan = planned([job("a", [100]), job("b", [200])], supply([4]))
        now = supply([2], (0, 1, 100), (0, 1, 200))
        assert outcome(decided(job("new", [300]), now, plan)) == ([0], None)

    def test_gpus_that_came_back_early_are_not_hidden(self):
        plan = planned([job("a", [100])], supply([0], (0, 2, 500)))
        assert outcome(decided(job("new", [300], gpus=2), supply([2]), plan)) == ([], 0)
        assert outcome(decided(job("new", [300]), supply([2]), plan)) == ([0], None)

    def test_only_the_first_in_line_takes_a_node_that_came_free(self):
        first, second = job("first", [10, 9000]), job("second", [100, 9000])
        plan = planned([first, second], FAST_IS_BUSY)
        assert outcome(decided(first, supply([1, 1]), plan)) == ([FAST], None)
        assert outcome(decided(second, supply([1, 1]), plan)) == ([], FAST)

    def test_a_held_job_takes_a_node_added_since(self):
        plan = planned([job("a", [100, 2000])], FAST_IS_BUSY)
        grown = supply([0, 1, 1], (FAST, 1, 20))
        assert outcome(decided(job("a", [100, 2000, 90]), grown, plan)) == ([2], None)

    def test_a_job_is_not_held_for_a_node_that_will_no_longer_come_free(self):
        plan = planned([job("a", [100, 2000])], FAST_IS_BUSY)
        assert outcome(decided(job("a", [100, 2000]), supply([0, 1]), plan)) == ([SLOW], None)
        assert outcome(decided(job("a", [INF, 2000]), FAST_IS_BUSY, plan)) == ([SLOW], None)

    def test_a_hold_ends_with_max_wait_whatever_the_plan_said(self):
        plan = planned([job("a", [100, 2000])], FAST_IS_BUSY)
        assert outcome(decided(job("a", [100, 2000], holdable=False), FAST_IS_BUSY, plan)) == ([SLOW], None)
