"""A running pod's end, from its annotation and from what real programs print."""

import re
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from firstdone.cache.progress import Progress
from firstdone.kube.objects import PodObject
from firstdone.workload.pod import Pod, read_pod
from firstdone.workload.progress import parse_progress, read_tail
from tests.builders import NOW, pod
from tests.cache.logs import Container

POD = Pod(uid="u", name="p", node="n", bound=NOW, started=NOW, container="main")
EACH_LINE = {"position": -1}


class Watched(Container):
    """Its log is read every so often, and what is then expected is kept."""

    def __init__(self, every=60, pod=POD, lines=20):
        super().__init__(NOW, self._look)
        self.pod, self.lines = pod, lines
        self.progress, self.every, self.looked, self.found = Progress(), every, NOW, []

    def _look(self):
        if self.now - self.looked >= self.every:
            self.looked = self.now
            self.progress.note_log(
                self.pod, read_tail(self.log(self.lines).decode(errors="replace")), self.now
            )
            self.found.append((self.now, self.expected))

    @property
    def expected(self):
        return self.progress.expected("u", self.now)

    def hang(self, seconds):
        for _ in range(seconds // self.every):
            self.sleep(self.every)

    def assert_foresaw_the_end(self, *, since, within=0.03):
        later = [found for at, found in self.found if at >= NOW + since]
        assert later and all(later)
        for found in later:
            assert found.end == pytest.approx(self.now, abs=within * (self.now - NOW))
            assert found.low <= self.now + self.every and self.now <= found.high and not found.stopped


def annotated(progress, text, at, **changes):
    progress.note(replace(POD, progress=parse_progress(text), **changes), NOW + at)
    return progress.expected("u", NOW + at)


@pytest.mark.parametrize(
    "text",
    [
        *("420/1000", " 420 / 1,000\n", "420 of 1k", "42%", "42.0 %", "42,0%", '"42%"', "42.000%"),
        *("4.2/10", "step 420/1000", "420 out of 1000 steps", "42% done", "\uff14\uff12\uff05"),
    ],
)
def test_the_annotation_as_people_write_it(text):
    assert annotated(Progress(), text, 420).end == pytest.approx(NOW + 1000)


@pytest.mark.parametrize(
    "text", ["", "42", "0.42", "0%", "5/0", "7/5", "120%", "-1/5", "nan%", "1/1e19", "1/1000", "9" * 10**6]
)
def test_an_annotation_that_says_nothing_sure_is_ignored(text):
    assert annotated(Progress(), text, 420) is None


@pytest.mark.parametrize(("first", "start_up"), [(500, 0), (0, 600)])
def test_later_values_see_past_a_checkpoint_and_a_slow_start(first, start_up):
    progress = Progress()
    for step in range(10, 200, 10):
        found = annotated(progress, f"{first + step}/1000", start_up + 10 * step)
    assert found.end == NOW + start_up + 10 * (1000 - first)
    assert not progress.expected("u", NOW + start_up + 2100).stopped
    assert progress.expected("u", NOW + start_up + 2600).stopped


def test_an_annotation_left_from_the_try_before_is_not_believed():
    progress = Progress()
    assert annotated(progress, "90%", 900)
    assert annotated(progress, "90%", 910, started=None) is None
    assert annotated(progress, "90%", 1000, started=NOW + 950) is None
    assert annotated(progress, "10%", 1050, started=NOW + 950).end == NOW + 1950
    progress.forget("u")
    assert not progress.uids


def test_a_pod_that_is_always_about_to_end_is_soon_disbelieved():
    progress = Progress()
    found = [annotated(progress, f"{999_000 + n}/1000000", 600 + 60 * n) for n in range(3)]
    found += [annotated(progress, f"{99 + n % 2 / 2}%", 1000 + 200 * n) for n in range(12)]
    assert found[0] and found[-1] is None


def test_a_bar_that_ends_each_line():
    job = Watched()
    job.sleep(300)
    job.run(1000, 10, **EACH_LINE)
    job.assert_foresaw_the_end(since=400, within=0.01)


def test_a_bare_bar_comes_late_and_is_dated_by_its_own_clock():
    job = Watched(every=300)
    job.sleep(300)
    job.run(1200, 10)
    assert not any(found for at, found in job.found if at < NOW + 2400)
    job.assert_foresaw_the_end(since=4000)


def test_a_bare_bar_that_each_evaluation_releases_is_not_dated_early():
    job = Watched(lines=200)
    bar = job.bar(900)
    for _ in range(8):
        job.steps(bar, 100, 10)
        job.run(10, 3, leave=False)
    job.steps(bar, 100, 10)
    job.assert_foresaw_the_end(since=3000)


def test_a_slow_first_step_is_not_the_pace():
    job = Watched(every=10)
    bar = job.bar(1000, **EACH_LINE)
    job.sleep(900)
    job.steps(bar, 1000, 3)
    assert all(found.end == pytest.approx(job.now, abs=60) for _, found in job.found if found)
    job.assert_foresaw_the_end(since=930)


@pytest.mark.parametrize(
    "options",
    [{"desc": "Training"}, {"unit": "Batch"}, {"desc": "[default0]:Steps"}, {"desc": "(pid=7) train"}],
)
def test_a_bar_with_a_plain_label_its_own_unit_or_its_rank(options):
    job = Watched()
    job.run(100, 10, **EACH_LINE | options)
    job.assert_foresaw_the_end(since=120)


def test_a_bar_within_one_that_has_yet_to_take_a_step_is_not_the_job():
    job = Watched()
    bar = job.bar(600, **EACH_LINE)
    job.run(100, 6, leave=False, **EACH_LINE)
    assert job.found and not any(found for _, found in job.found)
    job.steps(bar, 600, 10)
    job.assert_foresaw_the_end(since=800)


@pytest.mark.parametrize(("start_up", "given_up"), [(3000, 0), (0, 50)])
def test_a_trainers_bar_counts_after_a_long_start_or_a_false_one(start_up, given_up):
    job = Watched()
    job.sleep(start_up)
    job.bar(given_up, **EACH_LINE)
    bar = job.bar(100, **EACH_LINE)
    for _ in range(10):
        job.steps(bar, 10, 10)
        job.write("\n{'loss': 1.2, 'epoch': 0.04}\n")
    job.assert_foresaw_the_end(since=start_up + 400)


def test_a_job_that_resumes_from_a_checkpoint():
    for options, leap in (({"initial": 600}, 0), ({}, 600)):
        job = Watched()
        bar = job.bar(1000, **EACH_LINE | options)
        job.sleep(5)
        bar.update(leap)
        job.steps(bar, 400, 10)
        job.assert_foresaw_the_end(since=300)


def test_loading_and_evaluation_are_not_the_job():
    job = Watched()
    job.run(30, 10, desc="Loading safetensors checkpoint shards", **EACH_LINE)
    job.run(100, 3, unit="B", unit_scale=True, **EACH_LINE)
    assert not any(found for _, found in job.found)
    bar = job.bar(900, **EACH_LINE)
    for _ in range(3):
        job.steps(bar, 300, 10)
        job.run(100, 3, leave=False, **EACH_LINE)
    job.found = [(at, found) for at, found in job.found if at < job.now - 300]
    assert all(found.end > job.now - 1000 and not found.stopped for at, found in job.found if at > NOW + 800)


def test_an_evaluation_is_not_taken_for_the_job_by_a_reader_that_has_just_come():
    job = Watched()
    job.now += 7200
    job.run(100, 5, **EACH_LINE)
    assert job.found and not any(found for _, found in job.found)


@pytest.mark.parametrize(
    ("label", "heading", "doubted_from"),
    [("Epoch 0", "", 0), (None, "Epoch 1/4\n", 0), (None, "", 1100)],
)
def test_a_bar_of_one_epoch(label, heading, doubted_from):
    job = Watched()
    job.sleep(30)
    for _ in range(4):
        job.write(heading)
        job.run(100, 10, desc=label, **EACH_LINE)
    assert not any(found for at, found in job.found if at > NOW + doubted_from)


def started_as(command, **variables):
    document = pod(on="n")
    env = [{"name": name, "value": value} for name, value in variables.items()]
    document["spec"]["containers"][0] |= {"command": command.split(), "env": env}
    return Watched(pod=replace(POD, epochs=read_pod(msgspec.convert(document, PodObject), now=NOW).epochs))


@pytest.mark.parametrize(
    ("flags", "variables"),
    [
        ("--epochs 4", {}),
        ("--num_epochs=4", {}),
        ("trainer.max_epochs=4", {}),
        ("--n-epochs $N", {}),
        ("", {"NUM_EPOCHS": "4"}),
    ],
)
def test_an_unlabelled_bar_is_in_doubt_from_the_start_of_a_job_of_several_epochs(flags, variables):
    job = started_as(f"python train.py {flags}", **variables)
    for _ in range(4):
        job.run(100, 10, **EACH_LINE)
    assert job.found and not any(found for _, found in job.found)


@pytest.mark.parametrize(
    ("flags", "label", "printed"),
    [
        ("--epochs 1 --warmup-epochs 5", None, ""),
        ("--epochs 100", None, ""),
        ("--num_train_epochs 4", None, ""),
        ("--epochs 4", "Steps", ""),
        ("--epochs 4", None, "{'loss': '1.2', 'grad_norm': '0.8', 'epoch': '0.04'}\n"),
    ],
)
def test_a_bar_that_is_seen_to_count_all_the_epochs_is_the_jobs(flags, label, printed):
    job = started_as(f"python train.py {flags}")
    job.write(printed)
    job.run(100, 10, desc=label, **EACH_LINE)
    job.assert_foresaw_the_end(since=120)


@pytest.mark.parametrize(("options", "patience"), [(EACH_LINE, 600), ({}, 4200)])
def test_a_bar_that_stops(options, patience):
    job = Watched()
    bar = job.bar(2000, **options)
    job.steps(bar, 400, 10)
    assert not job.expected.stopped
    job.hang(patience)
    assert job.expected.stopped
    job.steps(bar, 300, 10)
    assert not job.expected.stopped


def test_a_full_bar_that_silence_follows_was_not_the_job():
    job = Watched()
    job.run(100, 3, **EACH_LINE)
    job.hang(600)
    assert job.expected is None


def test_vllms_bars():
    batch = Watched()
    batch.sleep(3000)
    shape = "{desc}: {percentage:3.0f}% Completed | {n_fmt}/{total_fmt} [{elapsed}<{remaining}, {rate_fmt}]\n"
    batch.run(400, 5, desc="Running batch", unit="req", bar_format=shape)
    batch.assert_foresaw_the_end(since=3100)
    offline = Watched()
    offline.run(400, 5, desc="Processed prompts", postfix="est. speed input: 9.00 toks/s", **EACH_LINE)
    offline.assert_foresaw_the_end(since=100)


@pytest.mark.parametrize(
    "line",
    [
        "[rank0]:[titan] {at},123 - root - INFO - \x1b[31mstep: {step:2}  \x1b[32mloss:  2.3  tps: 5,900",
        "[titan] {at},123 - torchtitan.components.metrics - INFO - step: {step:2}  loss:  2.3",
        " [{at}.123456] iteration {step:8}/    1000 | consumed samples: 9 |",
    ],
)
def test_torchtitan_and_megatron_in_any_time_zone(line):
    job = Watched()
    job.sleep(900)
    for step in range(410, 1001, 10):
        job.now += 100
        at = datetime.fromtimestamp(job.now + 8 * 3600, UTC).strftime("%F %T")
        job.write(line.format(at=at, step=step) + "\n")
        job.write(f"[titan] {at},123 - root - INFO - validate step: 1  loss: 2.3\n")
        job.progress.note_log(POD, read_tail(job.log(20).decode(), 1000), job.now)
        job.found.append((job.now, job.expected))
    job.assert_foresaw_the_end(since=1100)


def test_a_real_trainers_log_from_a_quarter_on():
    """Of tests/node/training.py, which evaluates three times."""
    log = (Path(__file__).parents[1] / "workload/fixtures/trainer.txt").read_bytes().decode()
    total = re.search(r" 0/(\d+) ", log)[1]
    ticks = {int(each[1]): each.end() for each in re.finditer(rf"/{total} \[00:(\d\d)<.*\n", log)}
    progress, length = Progress(), max(ticks)
    for second, end in ticks.items():
        now = NOW + 6 + second
        progress.note_log(POD, read_tail(log[:end]), now)
        if second >= length / 4:
            assert progress.expected("u", now).end == pytest.approx(NOW + 6 + length, abs=0.1 * (6 + length))


def test_a_piece_of_a_bar_is_no_bar():
    assert not read_tail(" 42%|██  | 420/1000 [03:30<04:50,  2.00it/s]\r 43%|██  | 430/10").sightings


def test_one_late_line_is_enough():
    progress = Progress()
    progress.note_log(POD, read_tail(" 42%|██| 4.20k/10.0k [1:10:00<1:36:40,  1.00it/s]\n"), NOW + 4300)
    assert progress.expected("u", NOW + 4300).end == NOW + 10_100


NUMBERS = st.sampled_from(["0", "1", "7", "50", "100", "9.9k", "999999999999G"])
SPANS = st.sampled_from(["00:00", "00:05", "09:99", "99999:00:00"])
LINES = st.builds(
    "{}  5%|#| {}/{} [{}<{}, 1it/s]".format, st.sampled_from("\r\n"), NUMBERS, NUMBERS, SPANS, SPANS
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(LINES | st.text(max_size=5), max_size=4), max_size=4))
def test_whatever_a_pod_prints_gives_a_sound_range_or_none(looks):
    progress = Progress()
    for count, lines in enumerate(looks, start=1):
        now = NOW + 50 * count
        progress.note_log(POD, read_tail("".join(lines)), now)
        found = progress.expected("u", now)
        assert found is None or now <= found.low <= found.end <= found.high < NOW + 1e11
