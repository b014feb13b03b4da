"""An unchanged manifest keeps the speeds that an earlier release learned for it."""

import json

import msgspec
import pytest
from pytest import approx

from firstdone.formats.speeds import read_table
from tests.claims import H100, claim_template, claiming, device_class, dra_node
from tests.estimate.learned.finishing import School
from tests.estimate.learned.manifests import MANIFESTS, NODES, SECONDS, job, nodes_of, starts
from tests.estimate.learned.test_table import FIXTURES

RELEASED = (FIXTURES / "speeds-v2-inferred.json").read_text()


@pytest.fixture
def upgraded():
    school = School(*NODES)
    school.use(read_table(RELEASED))
    return school


def jobs(school, on, **options):
    return school.estimates(**options).jobs(school.row(on))


def test_the_table_is_read_and_written_with_nothing_lost():
    assert json.loads(msgspec.json.encode(read_table(RELEASED))) == json.loads(RELEASED) | {
        "version": 3,
        "samples": [],
        "teams": [],
    }


@pytest.mark.parametrize("name", MANIFESTS)
def test_its_estimate_is_what_its_jobs_took(upgraded, name):
    for on in nodes_of(name):
        assert upgraded.total(on, **job(name)) == approx(SECONDS[on], rel=0.02)
        assert jobs(upgraded, on, **job(name)) == 3


@pytest.mark.parametrize("name", MANIFESTS)
def test_its_next_job_adds_to_them_and_the_other_nodes_keep_theirs(upgraded, name):
    first, *others = nodes_of(name)
    assert upgraded.finish(first, SECONDS[first], **job(name)) == "learned"
    assert [jobs(upgraded, on, **job(name)) for on in (first, *others)] == [4, *(3 for _ in others)]


def test_a_series_that_was_stored_as_using_no_gpu_goes_on(upgraded):
    nightly = {"series": "nightly", "tokens": None, "model": None, "model_size": None}
    for _ in range(2):
        upgraded.finish("renamed", 900, gpus=0, **nightly)
    assert upgraded.total("renamed", resource="nvidia.com/a100", **nightly) == approx(900)
    upgraded.finish("renamed", 900, resource="nvidia.com/a100", **nightly)
    assert {each.key.gpus: each.jobs for each in upgraded.table.series} == {0: 2, 1: 3}


def test_a_pod_that_claims_its_gpu_keeps_what_was_stored_as_using_none():
    school = School(device_class(), claim_template(), *dra_node("dra", H100, cold_load_speed="2GB/s"))
    for _ in range(3):
        school.finish("dra", 900, gpus=0)
    stored = json.loads(msgspec.json.encode(school.table))
    school.use(read_table(json.dumps(stored | {"version": 2})))
    assert school.estimates(**claiming()).work.gpus == 1
    assert school.total("dra", **claiming()) == approx(900, rel=0.02)
    assert school.finish("dra", 900, **claiming()) == "learned"
    assert jobs(school, "dra", **claiming()) == 4


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("llama-serve", {"model": "other"}),
        ("sized-by-name", starts("vllm serve Qwen/Qwen3-32B")),
        ("sized-by-name", {"concurrency": 8}),
        ("sized-by-name", {"gpus": 2}),
        ("experts", {"model_size": "20G"}),
        ("renamed", {"resource": "nvidia.com/gpu"}),
    ],
    ids=str,
)
def test_other_work_inherits_nothing(upgraded, name, change):
    assert jobs(upgraded, nodes_of(name)[0], **job(name) | change) == 0


def test_of_the_entries_that_a_loose_key_finds_the_closest_serves():
    school = School(*NODES)
    school.finish("a", 500, model="org/x", engine="vllm")
    school.finish("a", 900, model=None)
    school.use(read_table(json.dumps(msgspec.to_builtins(school.table) | {"version": 2})))
    asked = starts("vllm serve org/x --max-num-seqs 4")
    assert school.total("a", model=None, **asked) == approx(500, rel=0.02)


@pytest.mark.parametrize(
    ("learned", "asked", "is_shared"),
    [
        ("vllm serve /models/org/x", "vllm serve org/x", True),
        ("vllm serve /models/org/x", "vllm serve /models/other/x", False),
        ("vllm serve org/x", "vllm serve org/x --max-model-len 4k", True),
        ("vllm serve org/x", "vllm serve org/x --max-num-seqs 4", False),
        ("llama-server -m /m/x.gguf", "llama-server -m /m/x.gguf -ngl 4", False),
    ],
)
def test_what_is_learned_from_now_on_is_told_apart_by_what_changes_its_speed(learned, asked, is_shared):
    school = School(*NODES)
    school.finish("a", 500, model=None, **starts(learned))
    assert jobs(school, "a", model=None, **starts(asked)) == is_shared


def test_a_speed_outlives_the_reading_of_a_flag_that_quantises():
    school = School(*NODES)
    school.finish("a", 500, model=None, **starts("vllm serve org/x --dtype half"))
    school.use(read_table(json.dumps(msgspec.to_builtins(school.table) | {"version": 2})))
    asked = starts("vllm serve org/x --dtype half --load-format bitsandbytes")
    assert school.total("a", model=None, **asked) == approx(500, rel=0.02)
