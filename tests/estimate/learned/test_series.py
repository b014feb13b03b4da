"""Jobs with no figures at all, which are estimated from their past runs."""

import pytest
from msgspec.structs import replace

from firstdone.cache import pending
from firstdone.estimate.learned.table import learn
from firstdone.formats.speeds import Table
from tests.builders import NOW, job, owned_by, pod, running
from tests.estimate.learned.finishing import WORK, School, predicted
from tests.scheduler.asking import parsed

BARE = dict.fromkeys(WORK)
NODES = predicted("h100", "NVIDIA H100 80GB HBM3"), predicted("t4", "Tesla T4")
OVERLAY = {"spec": {"schedulerName": "default-scheduler"}}


def taught(*seconds, on="h100", cluster=(), settings=None, **options):
    school = School(*NODES, *cluster, **settings or {})
    for each in seconds:
        school.finish(on, each, **BARE | options)
    return school


def asked(school, **options):
    cache = school.cache
    return cache.informed(parsed(pod(**options), scheduler=cache.settings.scheduler))


def why_unplanned(school, **options):
    found = asked(school, **options)
    reason = pending.why_unplanned(school.cache, found, NOW)
    return reason and reason.text


def estimates(school, **options):
    return school.cache.estimator.estimate(asked(school, **options).work)


def width(found, row):
    low, high = found.bounds(row)
    return (high - low) / found.total[row]


def test_a_job_with_no_annotations_is_left_alone_then_ranked_then_planned():
    assert asked(taught()).work is None
    assert why_unplanned(taught(600)).startswith("too few jobs like it have finished")
    assert why_unplanned(taught(600, series="x"), series="x") == "its series has run only once"
    assert why_unplanned(taught(600, 640)) is None


def test_its_time_is_as_it_was_and_is_scaled_to_other_gpus_with_a_wider_range():
    found = estimates(taught(600, 640, 9000, 620))
    assert found.total[0] == 630 and found.total[1] > 3 * 630
    assert width(found, 1) > width(found, 0)


def test_a_run_on_another_gpu_outranks_the_scaling():
    school = taught(600, 600)
    school.finish("t4", 700, **BARE)
    assert estimates(school).total.tolist() == [600, 700]


def test_runs_that_scatter_give_a_wide_range_and_past_a_point_no_plan():
    steady, loose = estimates(taught(590, 600, 610)), estimates(taught(350, 600, 1000))
    assert width(loose, 0) > 3 * width(steady, 0)
    assert why_unplanned(taught(60, 6000)) == "its series has run times that differ too much"


def test_a_lasting_change_is_followed():
    assert estimates(taught(*[600] * 12, *[1200] * 3)).total[0] == 1200


@pytest.mark.parametrize(
    "other",
    [
        {"meta": {"namespace": "other"}},
        {"container": {"args": ["--epochs=9"]}},
        {"container": {"image": "example.com/job:2"}},
        {"gpus": 2},
    ],
    ids=str,
)
def test_another_job_learns_nothing_from_it(other):
    assert asked(taught(600, 600), **other).work is None


def test_a_name_or_a_cron_job_joins_runs_whose_arguments_differ():
    today = {"container": {"args": ["--date=today"]}}
    assert asked(taught(600, 600, series="report"), series="report", **today).ends

    runs = [job(name, cron_job="nightly") for name in ("nightly-1", "nightly-2")]
    school = taught(600, 600, cluster=runs, meta=owned_by("Job", "nightly-1"))
    assert asked(school, meta=owned_by("Job", "nightly-2"), **today).work.series == "nightly"


@pytest.mark.parametrize(
    ("options", "settings", "learns"),
    [
        ({"gpus": 0}, {}, False),
        ({"gpus": 0, "series": "etl"}, {}, True),
        ({"meta": owned_by("ReplicaSet", "web")}, {}, False),
        (OVERLAY, {}, False),
        (OVERLAY, {"scheduler": "default-scheduler"}, False),
        (OVERLAY, {"scheduler": "default-scheduler", "series_for_all": True}, True),
        (OVERLAY | {"model": "9b"}, {"scheduler": "default-scheduler"}, True),
    ],
    ids=str,
)
def test_only_gpu_jobs_that_opted_in_get_a_series_unasked(options, settings, learns):
    school = taught(600, 600, settings=settings, **options)
    assert bool(school.table.series) == asked(school, **options).ends == learns


def test_a_pod_that_is_running_gains_an_end_when_its_series_is_learned():
    school = taught(600, cluster=[running("third", "t4")])
    (uid,) = school.cache.occupants
    assert not school.cache.occupants[uid].pod.ends
    school.finish("h100", 600, **BARE)
    assert school.cache.occupants[uid].pod.ends


def test_no_number_of_one_off_jobs_pushes_out_anything_useful():
    school = taught(600, 600)
    school.finish("h100", 600, **BARE, series="weekly")
    school.finish("h100", 100)
    first = school.lesson("h100", 600, **BARE)
    one_offs = [
        first._replace(mark=str(n), ended=first.ended + n, series=replace(first.series, name=f"job#{n}"))
        for n in range(5000)
    ]

    table, _ = learn(school.table, one_offs)

    assert set(school.table.series) < set(table.series) and len(table.series) < 1000
    assert table.entries == school.table.entries != Table().entries


@pytest.mark.parametrize("runs_each", [1, 12])
@pytest.mark.parametrize("is_crowd_named", [False, True])
@pytest.mark.parametrize("namespaces", [1, 450, 2000])
def test_a_full_table_goes_on_learning(namespaces, is_crowd_named, runs_each):
    school = taught(*[600] * runs_each)
    (old,) = school.table.series
    name = "job-{}" if is_crowd_named else "job#{}"
    keys = (replace(old.key, namespace=f"n{n % namespaces}", name=name.format(n)) for n in range(2000))
    school.use(Table(series=tuple(replace(old, key=key, updated=1000 + n) for n, key in enumerate(keys))))
    for _ in range(5):
        for program in "ab":
            school.finish("h100", 600, **BARE, namespace="n0", container={"args": [program]})
    assert [each.jobs for each in school.table.series if each.updated > NOW] == [5, 5]
    assert min(each.updated for each in school.table.series) > 1000
