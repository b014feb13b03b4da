import pytest

from firstdone.kube.quantities import BadValueError
from firstdone.simulate.joblist import MOST_JOBS, read_jobs

HEADER = "name,arrival_s,model_size,tokens"
CLEAN = f"{HEADER}\na,0,4.918G,5000\nb,1025.5,16.5G,18531\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "jobs.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_jobs(path)

    return read


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";"),
        "Jobs for May,,,\n,,,\n" + CLEAN.replace("\n", ",,\n\n"),
        'Name, Arrival (s), firstdone.dev/model-size, TOKENS\na, 0, 4918 MB, 5k\nb,"1,025.5", 16.5G,"18,531"',
        "tokens;name;model_size;arrival_s\n5000.0;a;4.918G;0,0\n18 531;b;16.5G;1.025,5",
    ],
    ids=["clean", "windows", "unicode text", "decimal commas", "semicolons", "title", "typed", "grouped"],
)
def test_a_list_reads_the_same_however_it_was_saved(read, saved):
    jobs, warnings = read(saved)
    assert [(job.name, job.arrival, job.work.model_size, job.work.tokens) for job in jobs] == [
        ("a", 0, 4.918e9, 5000),
        ("b", 1025.5, 16.5e9, 18531),
    ]
    assert warnings == []


def test_optional_columns_are_named_as_the_annotations(read):
    (full, bare), _ = read(
        "arrival_s,tokens,actual_tokens,gpus,priority,multi-gpu,max_wait\n0,10,12,2,-5,tensor,90s\n1,10,,,,,"
    )
    assert (full.actual_tokens, full.priority) == (12, -5)
    assert (full.work.gpus, full.work.multi_gpu, full.work.max_wait) == (2, "tensor", 90)
    assert (bare.name, bare.actual_tokens, bare.work.gpus, bare.work.max_wait) == ("row-3", None, 1, None)


def test_a_team_is_one_however_it_was_typed(read):
    jobs, _ = read("arrival_s,tokens,namespace\n0,1,vision\n0,1,Vision\n0,1,vision.\n0,1,\uff56ision")
    assert {job.work.namespace for job in jobs} == {"vision"}


def test_a_job_gives_tokens_or_a_duration(read):
    (timed, counted), _ = read('arrival_s,tokens,duration,actual_duration\n0,,"h100=2h, a100=5h",3d\n1,10,,')
    assert timed.work.duration == (("a100", 18_000), ("h100", 7200))
    assert (timed.actual_duration, counted.work.tokens) == ((("", 259_200),), 10)


@pytest.mark.parametrize(
    ("heading", "first", "second"),
    [
        ("arrival_s", "2026-03-29T00:59:30Z", "2026-03-29T01:01:00.5Z"),
        ("Arrival", "2026-03-29T01:59:30+01:00", "2026-03-29T03:01:00.500000000+02:00"),
        ("Submit time", "2026-03-29 00:59:30", "2026-03-29 01:01:00.5"),
        ("created_at", "2026-03-29 00:59:30 UTC", "2026-03-29 03:01:00.5 +0200 CEST"),
        ("submit", "2026-03-29t00:59:30z", "2026-03-29T01:01:00,5Z"),
    ],
)
def test_iso_times_count_from_the_first_arrival(read, heading, first, second):
    jobs, warnings = read(f"name;{heading};tokens\nlate;{second};1\nearly;{first};1")
    assert ([job.arrival for job in jobs], warnings) == ([90.5, 0], [])


@pytest.mark.parametrize(
    "rows", ["arrival_s,tokens\n46143.5,1", "submit,tokens\n46143.5,1\n0,1", "submit,tokens\n46143.5s,1"]
)
def test_seconds_that_only_resemble_a_serial_date_are_read(read, rows):
    assert read(rows)[0][0].arrival == 46143.5


def test_image_and_command_say_which_jobs_are_alike_and_pods_makes_a_gang(read):
    (a, b, other), warnings = read(
        "arrival_s,actual_duration,image,command,pods,gpus\n0,1h,lab/x:1,python train.py --lr 0.1,2,4\n"
        "0,1h,lab/x:2,python train.py --lr 0.2,,\n0,1h,lab/x:1,python eval.py,,"
    )
    assert a.work.family == b.work.family != other.work.family
    assert (a.pods, a.work.gpus, b.pods, warnings) == (2, 4, 1, [])


def test_a_start_with_no_finish_is_ignored_aloud(read):
    (job,), (warning,) = read("arrival_s,tokens,start\n0,1,whenever")
    assert job.ran is None and "'start' is ignored without both start and finish" in warning


def test_a_misspelt_column_gets_a_suggestion(read):
    _, (warning,) = read("arrival_s,tokens,promt_tokens\n0,1,2")
    assert "'promt_tokens' is ignored; did you mean prompt_tokens?" in warning


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "\nc,5,7B,1", "row 5, column model_size is '7B': that reads as a parameter count"),
        (CLEAN + "c,5,1G,50.000", "row 4, column tokens is '50.000'"),
        (CLEAN + "c,-5,1G,1", "row 4, column arrival_s is '-5'"),
        (CLEAN + "c,nan,1G,1", "row 4, column arrival_s is 'nan'"),
        (CLEAN + "c,5,1G,", "row 4, column tokens is empty"),
        (CLEAN + "c,5,1G,5,000", "row 4 has more cells"),
        (CLEAN + "a,5,1G,1", "row 4, column name is 'a', as in row 2"),
        (CLEAN + "Total,1025.5,21G,23531", "row 4, column name is 'Total', which reads as a sum"),
        ("arrival_s;tokens;model_size\n0;1;4,918G", "row 2, column model_size is '4,918G': the mark could"),
        ("arrival_s;tokens\n138;1\n1.232;1", "row 3, column arrival_s is '1.232': the mark could"),
        ("arrival_s;tokens\n0,5;1\n1.025;1", "row 3, column arrival_s is '1.025': the mark could"),
        ("arrival_s,tokens,gpus\n0,1,0", "row 2, column gpus is '0'"),
        ("arrival_s,tokens,Tokens\n0,1,2", "two columns are named 'Tokens'"),
        ("name,tokens\na,1", "no row names the column arrival_s"),
        ("name,arrival_s\na,1", "it needs a column tokens or duration"),
        ("arrival_s,tokens,duration\n0,,", "row 2, column tokens is empty; every job needs it or duration"),
        ("arrival_s,duration\n0,90", "row 2, column duration is '90'"),
        ("arrival,tokens\n01/02/2026 10:00,1", "or a time such as 2026-05-01T09:30:00Z"),
        ("arrival,tokens\n2026-02-30,1", "row 2, column arrival is '2026-02-30'"),
        ("arrival,tokens\n2026-02-03,1\n5,1", "row 3, column arrival is in seconds, and the first"),
        ("arrival,tokens\n2026-02-03 10:00,1\n2026-02-03 10:00Z,1", "write all times alike"),
        ("arrival,start,end\n0,9,5", "row 2, column end is before its start"),
        ("submit,start,finish\n46143.3958,46143.4,46143.5", "'46143.3958', which looks like a spreadsheet's"),
        ("Submit;tokens\n46143,3958;1\n46144;1", "serial date"),
        ("arrival_s,tokens,pods\n0,1,0", "row 2, column pods is '0'"),
        (HEADER, "it has 0 jobs"),
        ("arrival_s,tokens\n" + "0,1\n" * (MOST_JOBS + 1), "list 1 to 20,000"),
        (CLEAN.replace("a,0", "é,0").encode("cp1252"), "save it as CSV UTF-8"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_bad_list_is_refused_with_the_place_and_the_cause(read, content, message):
    with pytest.raises(BadValueError, match=r"jobs\.csv: ") as refusal:
        read(content)
    assert message in str(refusal.value)
