"""The planner has no time scale of its own."""

import numpy as np
import pytest

from firstdone.scheduler.settings import Settings
from firstdone.simulate.scenario import build_scenario
from firstdone.simulate.strategies import simulate
from tests.simulate import generating
from tests.simulate.test_replay import ANY_FREE, PLAN, job, node, schedule

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86_400, 604_800


def lasting(name, arrival, seconds, **more):
    return job(name, arrival, 100 * seconds, **more)


@pytest.mark.parametrize("factor", [60, 3600])
def test_the_gain_is_the_same_with_every_time_longer(factor):
    scenario = generating.scenario(0, jobs=200)
    longer = simulate(generating.stretched(scenario, factor), PLAN)
    assert longer.mean / factor == pytest.approx(simulate(scenario, PLAN).mean, rel=0.05)


def test_an_explicit_default_is_not_scaled():
    nodes, jobs = [node("fast", 100), node("slow", 5)], [lasting("a", 0, DAY), lasting("b", 1, DAY)]
    rows = [
        simulate(build_scenario(nodes, jobs, Settings(max_wait=limit)), PLAN).runs[1].rows[0]
        for limit in (None, HOUR)
    ]
    assert rows == [0, 1]


class TestMinutesAmongWeeks:
    def test_short_jobs_pass_a_backlog_of_long_ones(self):
        weeks = [lasting(f"week-{n}", n, WEEK) for n in range(6)]
        minutes = [lasting(f"minute-{n}", DAY + n, MINUTE) for n in range(30)]
        runs = schedule([node("only", 100, gpus=2)], weeks + minutes)
        assert max(runs[each.name][2] for each in minutes) < WEEK + HOUR
        assert max(runs[each.name][2] for each in weeks) < 3 * WEEK + HOUR

    def test_a_long_job_is_not_starved_by_a_stream_of_short_ones(self):
        stream = [lasting(f"minute-{n}", max(0, n - 4) * MINUTE / 2, MINUTE) for n in range(400)]
        runs = schedule([node("only", 100, gpus=2)], [*stream, lasting("week", 1, WEEK)])
        assert runs["week"][1] < HOUR + 2 * MINUTE

    def test_nor_is_a_middling_one_beside_a_long_one(self):
        stream = [lasting(f"minute-{n}", 1 + max(0, n - 3) * MINUTE, MINUTE) for n in range(200)]
        jobs = [lasting("week", 0, WEEK), *stream, lasting("middling", 2, 10 * MINUTE)]
        assert schedule([node("only", 100, gpus=2)], jobs)["middling"][1] < 2 * HOUR

    @pytest.mark.parametrize("seed", range(3))
    def test_short_jobs_gain_a_great_deal_and_long_ones_hardly_pay_for_it(self, seed):
        random = np.random.default_rng(seed)
        nodes = [node(f"node-{n}", speed) for n, speed in enumerate([100, 100, 50, 50, 25, 25])]
        lengths = random.choice([MINUTE, WEEK], 300, p=[0.85, 0.15])
        arrivals = random.uniform(0, lengths.sum() / 3.5 / 0.8, len(lengths))
        jobs = [lasting(str(n), arrivals[n], int(length)) for n, length in enumerate(lengths)]
        scenario = build_scenario(nodes, jobs, Settings())
        plan, alone = (
            np.array([run.finish for run in simulate(scenario, policy).runs]) - arrivals
            for policy in (PLAN, ANY_FREE)
        )
        for length, most in ((MINUTE, 0.1), (WEEK, 1.1)):
            assert plan[lengths == length].mean() < most * alone[lengths == length].mean()
