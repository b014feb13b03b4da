"""Teams, jobs that say nothing, and scarce GPUs, on virtual time."""

from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest

from firstdone.estimate.learned.lengths import HALF_LIFE_S, MOST_GROUPS, JobKind, Lengths, PastJob, Rung
from firstdone.scheduler.capacity import remaining_by_guess
from firstdone.scheduler.settings import Settings
from firstdone.simulate.scenario import build_scenario
from firstdone.simulate.strategies import Strategy, simulate
from firstdone.simulate.submission import Submission
from firstdone.workload.workload import Workload
from tests.simulate.test_replay import node

MINUTE, HOUR, DAY = 60, 3600, 86_400
FOUR = [node("only", 100, gpus=4)]


def job(name, arrival, seconds, *, says=1.0, **work):
    """It declares that many times its real length, or with None nothing."""
    said = {"bare": True} if says is None else {"duration": (("", seconds * says),)}
    return Submission(
        name=name, arrival=arrival, work=Workload(**said | work), actual_duration=(("", seconds),)
    )


def runs_of(nodes, jobs, shares=None):
    scenario = build_scenario(nodes, jobs, Settings())
    scenario.start.shares.update(shares or {})
    return {run.job.name: run for run in simulate(scenario, Strategy.PLAN).runs}


def waited(run):
    return run.start - run.job.pod.created


@pytest.mark.parametrize("words", [{}, {"says": None}, {"max_wait": 0}, {"max_wait": 1}, {"says": 0.01}])
def test_a_team_with_no_gpu_takes_the_next_one_whatever_a_flood_says(words):
    flood = [job(f"trial-{n}", 0, 10 * MINUTE + n, namespace="sweep", **words) for n in range(40)]
    mine = job("mine", 15 * MINUTE, 3 * HOUR, namespace="thesis", says=words.get("says", 1) and 1)
    assert waited(runs_of(FOUR, [*flood, mine])["mine"]) < 6 * MINUTE


@pytest.mark.parametrize("shape", [{"gpus": 4}, {"gpus": 2, "pods": 2}], ids=["wide", "a gang"])
def test_its_job_gathers_the_next_ones_if_it_needs_several(shape):
    flood = [job(f"trial-{n}", 0, 10 * MINUTE + n, namespace="sweep") for n in range(60)]
    mine = replace(
        job("mine", 15 * MINUTE, 3 * HOUR, namespace="thesis", gpus=shape["gpus"]), pods=shape.get("pods", 1)
    )
    assert waited(runs_of(FOUR, [*flood, mine])["mine"]) < 16 * MINUTE


@pytest.mark.parametrize(("share", "part"), [(1, 1 / 2), (3, 3 / 4)])
def test_two_backlogs_are_served_by_their_shares_however_old_one_is(share, part):
    jobs = [
        job(f"{team}-{n}", at, 10 * MINUTE, namespace=team)
        for team, at in (("a", 0), ("b", 1))
        for n in range(150)
    ]
    runs = runs_of([node("only", 100, gpus=8)], jobs, {"b": share})
    served = [name[0] for name, run in runs.items() if run.start < 3 * HOUR]
    assert served.count("b") / len(served) == pytest.approx(part, abs=0.08)


def test_no_gpu_idles_for_fairness():
    jobs = [
        job("past", 0, DAY, namespace="a"),
        *(job(f"more-{n}", DAY, HOUR, namespace="a") for n in range(3)),
    ]
    runs = runs_of(FOUR, [*jobs, job("other", DAY, HOUR, namespace="b")])
    assert {waited(run) for run in runs.values()} == {0}


@pytest.mark.parametrize("lie", [{"says": 0.1}, {"max_wait": 0}])
def test_a_teams_words_cost_the_other_team_little(lie):
    def mean_of_b(**words):
        random = np.random.default_rng(0)
        times = zip(
            random.exponential(3 * MINUTE, 160).cumsum(), random.lognormal(6.4, 0.9, 160), strict=True
        )
        jobs = [
            job(str(n), *each, namespace="ab"[n % 2], **{} if n % 2 else words)
            for n, each in enumerate(times)
        ]
        return fmean(run.completion for name, run in runs_of(FOUR, jobs).items() if int(name) % 2)

    assert mean_of_b(**lie) < 1.15 * mean_of_b()


@pytest.mark.parametrize("words", [{"max_wait": 0}, {"says": None}])
def test_a_pod_that_will_not_wait_does_not_pass_an_older_one(words):
    others = [job(f"other-{n}", 2 + n, 3 * HOUR, **words) for n in range(5)]
    runs = runs_of([node("only", 100)], [job("first", 0, MINUTE), job("mine", 1, 2 * HOUR), *others])
    assert runs["mine"].start == MINUTE


@pytest.mark.parametrize("neighbour", [14 * DAY, 1000 * DAY])
@pytest.mark.parametrize("arrival", [0, 30], ids=["before it", "and passing it"])
def test_a_long_job_does_not_slow_the_ageing_of_others(neighbour, arrival):
    nodes = [node("a", 100, memory=1e9), node("b", 100)]
    stream = [
        job(f"short-{n}", 1 + max(n - 3, 0) * MINUTE, MINUTE, gpu_memory_needed=2e9) for n in range(200)
    ]
    mine = job("mine", 2, 10 * MINUTE, gpu_memory_needed=2e9)
    assert waited(runs_of(nodes, [*stream, mine, job("long", arrival, neighbour)])["mine"]) < 2 * HOUR


class TestScarceGpus:
    nodes = (node("large", 115), node("small", 100, memory=24e9))

    @staticmethod
    def generating(name, arrival, seconds, size):
        return Submission(name=name, arrival=arrival, work=Workload(tokens=100 * seconds, model_size=size))

    def row_of_a_long_job(self, nodes, large_jobs):
        large = [self.generating(f"large-{n}", n * HOUR, 5 * MINUTE, 40e9) for n in range(large_jobs)]
        return runs_of(nodes, [*large, self.generating("long", 5 * HOUR, DAY, 5e9)])["long"].rows[0]

    def test_a_long_job_that_gains_little_leaves_the_large_card_only_if_others_need_it(self):
        assert [self.row_of_a_long_job(self.nodes, count) for count in (0, 4)] == [0, 1]

    def test_one_that_gains_much_takes_it(self):
        assert self.row_of_a_long_job([node("large", 300), self.nodes[1]], 4) == 0

    def test_narrow_jobs_pack_once_whole_nodes_have_been_needed(self):
        nodes = [node(name, 100, gpus=4) for name in "abc"]
        wide = [job(f"wide-{n}", n, MINUTE, gpus=4) for n in range(3)]
        pinned = [job(f"block-{n}", 2 * MINUTE, MINUTE, gpus=4) for n in range(2)]
        narrow = [job(f"one-{n}", 150 + n * MINUTE, DAY) for n in range(4)]
        runs = runs_of(nodes, wide + pinned + narrow)
        assert {runs[each.name].rows for each in narrow} == {(2,)}


class TestTheLadder:
    SWEEP, OTHER = JobKind("a", "sweep"), JobKind("a", "other")

    @staticmethod
    def after(*jobs):
        lengths = Lengths()
        for kind, seconds in jobs:
            lengths.learn(PastJob(kind, seconds, 2, 0))
        return lengths

    def test_a_sweep_is_known_by_its_fourth_trial_on_the_reference_card(self):
        trials = [(self.SWEEP, seconds) for seconds in (190, 200, 210)]
        assert self.after(*trials[:2]).of(self.SWEEP).rung is Rung.NONE
        assert self.after(*trials).of(self.SWEEP)[:2] == (pytest.approx(100, rel=0.01), Rung.FAMILY)

    def test_a_family_that_scatters_gives_way_to_its_namespace_and_never_to_another(self):
        lengths = self.after(*((self.SWEEP, seconds) for seconds in (10, 200, 9000)))
        assert lengths.of(self.SWEEP).rung is lengths.of(self.OTHER).rung is Rung.NAMESPACE
        assert not lengths.of(JobKind("b", "sweep")).is_known

    def test_its_own_width_comes_first(self):
        wide = self.OTHER._replace(gpus=8)
        lengths = self.after(*[(self.SWEEP, 20)] * 9, *[(wide._replace(family=name), 2000) for name in "xyz"])
        assert lengths.of(wide).factor == pytest.approx(1000)

    def test_a_wide_range_needs_a_larger_saving_before_a_hold(self):
        def row_after(*lengths, team="default"):
            nodes = [node("fast", 100), node("slow", 50)]
            past = [
                job(f"past-{n}", n * 99 * DAY, each, says=None, namespace=team)
                for n, each in enumerate(lengths)
            ]
            late = 999 * DAY
            return runs_of(nodes, [*past, job("owner", late, 1), job("new", late + 0.5, 1, says=None)])[
                "new"
            ].rows

        assert (row_after(900, 1000, 1100), row_after(10, 1000, 100_000)) == ((0,), (1,))
        assert row_after(900, 1000, 1100, team="another") == (1,)

    def test_a_pod_that_has_outlived_its_guess_lasts_as_such_jobs_have(self):
        def left(sigma, elapsed):
            return remaining_by_guess(
                seconds=np.array([100.0]), sigma=np.array([sigma]), elapsed=np.array([elapsed])
            )

        assert left(1, 0) == pytest.approx(100, abs=2)
        assert left(0.1, 100) < 10 < 90 < left(1, 100) < left(1, 500)
        assert left(0.1, 1000) > 800

    def test_one_overstated_job_does_not_hide_a_habit_of_understating(self):
        lengths, kind = Lengths(), JobKind("a", basis=Rung.DECLARED)
        for real, declared in [(1000, 100)] * 3 + [(5, 1e8)]:
            lengths.learn(PastJob(kind, real, 1, 0, declared))
        assert lengths.of(kind).factor == pytest.approx(10, rel=0.05)
        assert lengths.of(kind._replace(namespace="b")).factor == 1

    def test_use_fades_and_failed_jobs_count(self):
        lengths = Lengths()
        lengths.learn(PastJob(self.SWEEP._replace(gpus=4), 100, 1, 0, succeeded=False))
        assert lengths.used_by("a", HALF_LIFE_S) == pytest.approx(200, rel=0.01)
        assert not lengths.samples

    def test_one_namespace_cannot_crowd_out_anothers_lengths(self):
        crowd = [(JobKind("b", str(number)), 10) for number in range(2 * MOST_GROUPS)]
        lengths = self.after(*[(self.SWEEP, 200)] * 3, *crowd)
        assert len(lengths.samples) <= MOST_GROUPS
        assert lengths.of(self.SWEEP).rung is Rung.FAMILY
