from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstdone.scheduler.capacity import Capacity
from tests.scheduler.building import (
    GPU,
    NOW,
    TIE,
    decided,
    outcome,
    planned,
    random_jobs,
    random_supply,
    starts,
    verdicts,
)
from tests.scheduler.building import job as make_job


@st.composite
def backlogs(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    nodes = draw(st.integers(1, 20))
    gpus = random_supply(
        random,
        nodes=nodes,
        most_gpus=draw(st.sampled_from([1, 4, 8])),
        busy_share=draw(st.sampled_from([0.9, 0.6, 0.2])),
    )
    jobs = random_jobs(
        random,
        draw(st.sampled_from([1, 4, 12, 30, 80])),
        nodes=nodes,
        sizes=draw(st.sampled_from([(1,), (1, 1, 2, 4)])),
        priorities=draw(st.integers(1, 2)),
        holdable_share=draw(st.sampled_from([1, 0.8])),
    )
    return jobs, gpus


def on_rows(job, rows):
    return make_job(
        job.key,
        job.times().seconds[rows],
        gpus=job.gpus,
        age=NOW - job.created,
        priority=job.priority,
        due=job.due,
    )


def could_start(job, gpus):
    return np.isfinite(job.times().seconds[gpus.free >= job.gpus]).any()


def left_free(jobs, gpus, plan):
    free = gpus.free.copy()
    for job in jobs:
        if (verdict := verdicts(plan).get(job.key)) and verdict.starts:
            free[verdict.row] -= job.gpus
    return free


@given(backlogs())
def test_no_gpu_is_given_twice(backlog):
    jobs, gpus = backlog
    assert (left_free(jobs, gpus, planned(jobs, gpus)) >= 0).all()


@given(backlogs())
def test_every_job_that_fits_somewhere_is_meant_for_a_node_that_it_fits(backlog):
    jobs, gpus = backlog
    found = verdicts(plans := planned(jobs, gpus))
    for job in (each.pod for each in plans[GPU].queue):
        possible = np.isfinite(job.times().seconds + gpus.waits(job.gpus))
        assert possible[found[job.key].row] if possible.any() else job.key not in found


@given(backlogs(), st.randoms())
def test_the_plan_does_not_depend_on_the_order_of_nodes_or_jobs(backlog, random):
    jobs, gpus = backlog
    old_row = np.array(random.sample(range(len(gpus.free)), len(gpus.free)))
    moved = Capacity(gpus.free[old_row], old_row.argsort()[gpus.busy_row], gpus.busy_gpus, gpus.busy_for)
    shuffled = [on_rows(job, old_row) for job in random.sample(jobs, len(jobs))]
    again = verdicts(planned(shuffled, moved))
    assert {key: v._replace(row=old_row[v.row]) for key, v in again.items()} == verdicts(planned(jobs, gpus))


@given(backlogs())
def test_a_job_is_kept_from_a_gpu_that_nobody_wants_only_for_a_clear_gain(backlog):
    jobs, gpus = backlog
    plan = planned(jobs, gpus)
    free = left_free(jobs, gpus, plan)
    waiting = [(job, v) for job in jobs if (v := verdicts(plan).get(job.key)) and not v.starts]
    unwanted = ~np.isin(np.arange(len(free)), [v.row for job, v in waiting if job.gpus > 1])
    for job, verdict in waiting:
        room = (free >= job.gpus) & np.isfinite(job.times().seconds)
        if job.due <= NOW:
            assert not room.any()
        finish = verdict.wait + job.times().seconds[verdict.row]
        assert (
            finish * (1 + TIE + job.times().uncertainty[verdict.row]) < job.times().seconds[room & unwanted]
        ).all()


@given(backlogs())
def test_deciding_alone_agrees_with_planning_alone(backlog):
    (job, *_), gpus = backlog
    verdict, decision = verdicts(planned([job], gpus)).get(job.key), decided(job, gpus)
    if verdict and verdict.starts:
        assert decision.passed[verdict.row]
    else:
        assert outcome(decision) == ([], verdict.row if could_start(job, gpus) else None)
    assert not decision.hold or decision.waits[verdict.row] == verdict.wait


@given(backlogs())
@settings(max_examples=60)
def test_filter_does_what_the_plan_says(backlog):
    jobs, gpus = backlog
    plan = planned(jobs, gpus)
    for job in jobs:
        verdict, decision = verdicts(plan).get(job.key), decided(job, gpus, plan)
        if verdict and verdict.starts:
            # One that may not be refused takes the fastest free node, whoever that was meant for.
            assert decision.passed[verdict.row] if job.due > NOW else decision.passed.any()
        elif verdict and job.due > NOW and could_start(job, gpus):
            assert outcome(decision) == ([], verdict.row)


@given(backlogs())
def test_a_job_that_may_not_be_held_always_gets_a_node(backlog):
    (job, *others), gpus = backlog
    decision = decided(replace(job, due=NOW), gpus, planned(others, gpus))
    assert decision.passed.any() == could_start(job, gpus)


@given(backlogs())
def test_a_moment_later_the_same_jobs_start(backlog):
    jobs, gpus = backlog
    moment = 1e-3
    later = planned(jobs, gpus, NOW + moment)
    assert {key: v.row for key, v in verdicts(later).items() if v.starts} == starts(jobs, gpus)


@pytest.mark.parametrize("seed", range(10))
def test_a_small_backlog_gets_the_best_schedule_there_is(seed):
    random = np.random.default_rng(seed)
    gpus = random_supply(random, nodes=3, most_gpus=1, busy_share=1)
    jobs = [replace(job, created=NOW) for job in random_jobs(random, 4, nodes=3)]
    jobs = [job for job in jobs if np.isfinite(job.times().seconds).any()]

    def total(order, rows):
        clock, total = gpus.waits(1), 0
        for job, row in zip(order, rows, strict=True):
            clock[row] += job.times().seconds[row]
            total += clock[row]
        return total

    best = min(
        total(order, rows) for order in permutations(jobs) for rows in product(range(3), repeat=len(jobs))
    )
    found = verdicts(planned(jobs, gpus))
    reached = sum(found[job.key].wait + job.times().seconds[found[job.key].row] for job in jobs)
    assert reached == pytest.approx(best, rel=1e-3)
