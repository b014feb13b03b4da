import numpy as np
import pytest

from firstdone.kube.keys import GPU_RESOURCE
from firstdone.kube.objects import Taint
from firstdone.scheduler.order import OVERDUE_RUNS, PASSERS_A_RUN
from firstdone.scheduler.settings import Settings
from firstdone.simulate.joblist import Submission
from firstdone.simulate.scenario import build_scenario
from firstdone.simulate.strategies import Strategy, simulate
from firstdone.workload.annotations import Declared
from firstdone.workload.node import Node
from firstdone.workload.workload import Workload
from tests.simulate import generating

ANY_FREE, FASTEST_FREE, SCORE, PLAN = Strategy


def node(name, speed, *, disk=1e9, memory=80e9, gpus=1, **rest):
    declared = Declared(gpu_memory=memory, cold_load_speed=disk, decode_speed={"": speed})
    return Node(name=name, declared=declared, allocatable={GPU_RESOURCE: gpus}, **rest)


def job(name, arrival, tokens, *, actual=None, priority=0, **work):
    work = Workload(tokens=tokens, **work)
    return Submission(name=name, arrival=arrival, work=work, actual_tokens=actual, priority=priority)


def schedule(nodes, jobs, policy=PLAN):
    scenario = build_scenario(nodes, jobs, Settings())
    return {
        run.job.name: (scenario.nodes[run.rows[0]], round(run.start, 6), round(run.finish, 6))
        for run in simulate(scenario, policy).runs
    }


FAST_AND_SLOW = [node("fast", 100), node("slow", 5)]


class TestTheBaselines:
    def test_fastest_free_looks_at_the_gpu_and_score_at_the_whole_estimate(self):
        nodes = [node("fast-gpu", 100, disk=0.1e9), node("fast-disk", 50, disk=5e9)]
        jobs = [job("a", 3, 1000, model_size=10e9)]
        assert schedule(nodes, jobs, FASTEST_FREE) == {"a": ("fast-gpu", 3, 113)}
        assert schedule(nodes, jobs, SCORE) == {"a": ("fast-disk", 3, 25)}

    def test_a_job_with_no_room_blocks_nobody(self):
        nodes = [node("big", 100), node("small", 100, memory=8e9)]
        jobs = [job("a", 0, 100, model_size=20e9), job("b", 1, 100, model_size=20e9), job("c", 2, 100)]
        assert schedule(nodes, jobs, ANY_FREE)["c"] == ("small", 2, 3)

    @pytest.mark.parametrize("policy", Strategy)
    def test_priority_goes_first(self, policy):
        jobs = [job("a", 0, 1000), job("low", 1, 100), job("high", 2, 1000, priority=1)]
        assert schedule([node("only", 100)], jobs, policy)["high"] == ("only", 10, 20)

    def test_any_free_is_random_and_repeatable(self):
        scenario = generating.scenario(0, jobs=30)
        first, again, other = (simulate(scenario, ANY_FREE, seed=seed).mean for seed in (1, 1, 2))
        assert first == again != other


class TestThePlan:
    def test_a_job_waits_for_the_fast_node(self):
        jobs = [job("a", 0, 2000), job("b", 1, 10_000)]
        assert schedule(FAST_AND_SLOW, jobs)["b"] == ("fast", 20, 120)
        assert schedule(FAST_AND_SLOW, jobs, SCORE)["b"] == ("slow", 1, 2001)

    def test_a_hold_ends_at_max_wait(self):
        jobs = [job("a", 0, 2000), job("b", 1, 10_000, max_wait=5)]
        assert schedule(FAST_AND_SLOW, jobs)["b"] == ("slow", 6, 2006)

    def test_it_cannot_see_an_overrun_coming_but_gives_up_on_one(self):
        jobs = [job("a", 0, 2000, actual=1e6), job("b", 1, 1000)]
        where, start, _ = schedule(FAST_AND_SLOW, jobs)["b"]
        assert where == "slow"
        assert 100 < start < 400

    def test_a_stream_of_short_jobs_does_not_starve_a_long_one(self):
        stream = [job(f"short-{n}", max(0, n - 3) * 25, 5000 + n % 2) for n in range(120)]
        assert schedule([node("only", 100, gpus=2)], [*stream, job("long", 1, 20_000)])["long"][1] < 2000

    @pytest.mark.parametrize("gap", [25, 5], ids=["at full load", "when all are overdue"])
    def test_nor_a_wide_one_past_its_max_wait(self, gap):
        stream = [job(f"short-{n}", n * gap, 5000 + 1000 * (n % 3)) for n in range(600)]
        runs = schedule([node("only", 100, gpus=2)], [*stream, job("wide", 1500, 90_000, gpus=2)])
        ahead = max(finish for name, (_, _, finish) in runs.items() if name == f"short-{1500 // gap}")
        # It is overdue once it has waited an hour, and so many have passed it on these two GPUs.
        assert runs["wide"][1] <= max(1500 + 3600, ahead + OVERDUE_RUNS * PASSERS_A_RUN * 70 / 2 + 1000)

    @pytest.mark.parametrize("slowness", [1.5, 4, 8])
    def test_a_job_that_is_passed_over_again_and_again_takes_under_twice_its_time_on_the_idle_gpu(
        self, slowness
    ):
        nodes = [node("fast", 100, disk=1e15), node("slow", 100 / slowness, memory=8e9)]
        stream = [job(f"short-{n}", n * 9.9, 1000, model_size=20e9) for n in range(200)]
        _, _, finish = schedule(nodes, [*stream, job("long", 1, 10_000)])["long"]
        assert finish < 2 * 100 * slowness

    def test_a_short_wide_job_does_not_keep_seven_gpus_idle_for_long(self):
        jobs = [job("long", 0, 200_000), job("wide", 1, 3000, gpus=8)]
        jobs += [job(f"one-{n}", 2 + n, 210_000) for n in range(7)]
        assert schedule([node("only", 100, gpus=8)], jobs) == schedule(
            [node("only", 100, gpus=8)], jobs, ANY_FREE
        )

    def test_a_job_that_could_evict_is_not_held(self):
        def where(owners):
            return schedule(
                FAST_AND_SLOW, [job("a", 0, 2000, priority=owners), job("b", 1, 10_000, priority=1)]
            )["b"][0]

        assert (where(0), where(1)) == ("slow", "fast")

    def test_it_beats_the_baselines_in_a_burst(self):
        scenario = generating.scenario(0, jobs=120, nodes=5)
        *baselines, plan = (simulate(scenario, policy).mean for policy in Strategy)
        assert plan * 1.3 < min(baselines)


@pytest.mark.parametrize("seed", range(4))
def test_every_job_runs_once_for_its_time_and_no_gpu_is_shared(seed):
    scenario = generating.scenario(
        seed, jobs=90, nodes=2 + seed, node_gpus=(1, 2, 4), job_gpus=(1, 1, 2, 4), load=3, burst=90
    )
    for policy in Strategy:
        runs = simulate(scenario, policy).runs
        assert len(runs) + len(scenario.unplaced) == 90
        for run in runs:
            assert run.start >= run.job.pod.created
            assert scenario.start.nodes(run.job.pod.reach)[run.rows[0]]
            assert run.finish - run.start == pytest.approx(run.job.actual[run.rows[0]])
            beside = [
                each for each in runs if each.rows[0] == run.rows[0] and each.start <= run.start < each.finish
            ]
            assert sum(each.job.pod.gpus for each in beside) <= scenario.gpus[run.rows[0]]


def test_what_a_job_really_generates_changes_nothing_before_it_ends():
    scenario = generating.scenario(1, jobs=60, nodes=3)
    runs = simulate(scenario, PLAN).runs
    longest = max(runs, key=lambda run: run.finish - run.start)
    scenario.jobs[runs.index(longest)] = longest.job._replace(actual=longest.job.actual * 5)

    def before(runs):
        return [(run.job.name, run.rows[0], run.start) for run in runs if run.start < longest.finish]

    assert before(simulate(scenario, PLAN).runs) == before(runs)


def test_the_summary_is_of_completion_times():
    jobs = [job("a", 10, 1000), job("b", 10, 1000), job("c", 45, 500)]
    outcome = simulate(build_scenario([node("only", 100)], jobs, Settings()), SCORE)
    summary = outcome.mean, outcome.median, outcome.p99, outcome.gpu_seconds, outcome.gpu_use
    assert np.allclose(summary, [35 / 3, 10, 20, 25, 25 / 40])


def test_a_cordoned_node_is_left_out_and_a_tainted_one_is_not():
    cordoned = node("fast", 100, taints=(Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule"),))
    tainted = node("slow", 5, taints=(Taint(key=GPU_RESOURCE, effect="NoSchedule"),))
    assert schedule([cordoned, tainted], [job("a", 0, 100)]) == {"a": ("slow", 0, 20)}
