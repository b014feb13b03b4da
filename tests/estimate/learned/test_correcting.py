"""What finished jobs do to later estimates."""

import random

import pytest

from tests.builders import NOW
from tests.estimate.learned.finishing import School, declared, predicted, succeeded

RTX3060 = "NVIDIA GeForce RTX 3060"


def near(value, share=0.03):
    return pytest.approx(value, rel=share)


@pytest.mark.parametrize("gpu", [None, "NVIDIA GeForce RTX 4090"])
@pytest.mark.parametrize("tokens", [2_000, 10_000, 500_000])
def test_a_node_declared_twice_as_fast_as_it_is_stops_winning(gpu, tokens):
    school = School(declared("boaster", 200, gpu=gpu), declared("honest", 130, gpu=gpu))
    real, noise, winners = {"boaster": 100, "honest": 130}, random.Random(0), []
    for _ in range(8):
        winners.append(on := school.winner(tokens=tokens))
        school.finish(on, (10 + tokens / real[on]) * noise.uniform(0.97, 1.03), tokens=tokens)
    assert winners == ["boaster"] + ["honest"] * 7


@pytest.mark.parametrize(
    ("real", "expected"),
    [({"a": 500, "b": 750}, "aaabbbbb"), ({"a": 500, "b": 375}, "aaabaaaa")],
    ids=["a wrong bandwidth", "a slow engine"],
)
def test_one_job_elsewhere_tells_a_wrong_bandwidth_from_a_slow_engine(real, expected):
    def cluster(**speeds):
        return School(*(predicted(name, None, memory_bandwidth=f"{gb}GB/s") for name, gb in speeds.items()))

    school, truth, winners = cluster(a=1000, b=750), cluster(**real), ""
    for _ in expected:
        winners += (on := school.winner())
        school.finish(on, truth.total(on))
    assert winners == expected


class TestJobsWhoseTokensAreAGuess:
    @staticmethod
    def school(make=lambda name: declared(name, 100)):
        """Twenty nodes are as expected: on each, one job took a fifth more and one a fifth less."""
        school = School(*map(make, ["other", *(f"node-{n}" for n in range(20))]))
        usual = school.total("other")
        for n in range(20):
            for factor in (1.2, 1 / 1.2):
                school.finish(f"node-{n}", usual * factor)
        return school, usual

    def test_one_that_is_no_odder_than_the_rest_leaves_a_declared_speed_alone(self):
        school, usual = self.school()
        school.finish("other", 1.25 * usual)
        assert school.total("other") == near(usual)

    def test_a_node_declared_twice_as_fast_still_stands_out_at_once_and_is_known_after_five(self):
        school, usual = self.school()
        school.finish("other", 2 * usual)
        assert school.total("other") > 1.5 * usual
        for _ in range(4):
            school.finish("other", 2 * usual)
        assert school.total("other") == near(2 * usual, 0.01)

    def test_a_prediction_has_no_such_weight(self):
        school, usual = self.school(predicted)
        school.finish("other", 1.25 * usual)
        assert school.total("other") == near(1.25 * usual)


def test_jobs_of_several_lengths_split_fixed_time_from_time_a_token():
    school = School(declared("a", 100))
    for tokens in (2_000, 8_000, 4_000, 12_000, 1_000):
        assert school.finish("a", 45 + 10 + tokens / 80, tokens=tokens) == "learned"

    assert school.term("a", "startup").seconds == near(45, 0.1)
    assert school.total("a", tokens=100) == near(56.25, 0.08)
    assert school.total("a", tokens=1_000_000) == near(12_555, 0.05)


def test_prompt_and_generated_tokens_each_learn_their_own_speed():
    school = School(declared("a", 100, prefill_speed=2000))
    for prompt, tokens in [(100, 5), (20, 8), (200, 2), (50, 10), (150, 4), (10, 3)]:
        seconds = 10 + prompt * 1000 / 1000 + tokens * 1000 / 100
        school.finish("a", seconds, prompt_tokens=f"{prompt}k", tokens=f"{tokens}k")

    assert school.term("a", "prefill", prompt_tokens="100k").seconds == near(100, 0.1)
    assert school.term("a", "decode").seconds == near(100, 0.1)


def test_training_is_learned_too():
    school, work = School(predicted("a", gpus=2)), {"gpus": 2, "multi_gpu": "fsdp", "tokens": "10M"}
    seconds = 2 * school.total("a", **work)
    school.finish("a", seconds, **work)
    assert school.total("a", **work) == near(seconds)
    assert school.term("a", "train", **work).source == "learned"


def test_reported_tokens_and_load_time_outrank_the_annotations_and_the_estimate():
    school = School(declared("a", 100))
    school.finish("a", 40 + 50, report={"tokens": 5000, "load_s": 40})
    assert school.term("a", "load").seconds == near(40)
    assert school.term("a", "decode").seconds == near(100)


def test_the_image_pull_is_not_learned():
    image = {"names": ["example.com/job:latest"], "sizeBytes": 20 * 10**9}
    school = School(declared("lacks", 100), declared("has", 100, status={"images": [image]}))
    assert school.term("lacks", "pull").seconds == 200

    # The pod started, and its container did so only after a long pull.
    school.finish(
        "lacks", 110, status=succeeded(110, start=NOW + 900) | {"startTime": "2027-01-15T08:00:00Z"}
    )

    assert school.term("lacks", "pull").seconds == 200
    assert school.total("lacks") == near(310, 0.001)


def test_the_range_narrows_with_jobs_that_agree_and_widens_for_unseen_lengths():
    def width(**changes):
        low, high = school.estimates(**changes).bounds(0)
        return high / low

    school = School(predicted("a"))
    widths = [width()]
    for _ in range(6):
        school.finish("a", 200)
        widths.append(width())

    assert widths == sorted(widths, reverse=True) and widths[-1] < 1.3
    assert width(tokens="1M") > 1.5 * width()
    assert school.estimates().jobs(0) == 6


def test_the_range_holds_nine_noisy_jobs_in_ten():
    school, noise, inside = School(predicted("a")), random.Random(0), []
    for _ in range(100):
        tokens = noise.randint(2_000, 20_000)
        seconds = (25 + tokens / 60) * noise.lognormvariate(0, 0.08)
        low, high = school.estimates(tokens=tokens).bounds(0)
        inside.append(low <= seconds <= high)
        school.finish("a", seconds, tokens=tokens)
    assert sum(inside) >= 90


@pytest.mark.parametrize("factor", [1 / 3, 3])
def test_a_lesson_goes_to_the_same_gpu_type_and_carries_to_predictions_for_others(factor):
    school = School(
        predicted("tried"), predicted("alike", "NVIDIA-GeForce-RTX-4090"), predicted("other", RTX3060)
    )
    before = {name: school.term(name, "decode").seconds for name in ("tried", "alike", "other")}

    school.finish("tried", 10 + before["tried"] * factor)

    after = [school.term(name, "decode") for name in before]
    assert [term.source for term in after] == ["learned", "borrowed", "carried"]
    assert [term.seconds for term in after] == near([seconds * factor for seconds in before.values()])


def test_the_first_node_tried_does_not_win_for_ever_with_a_fast_engine():
    school = School(predicted("slow", RTX3060), predicted("fast"))
    school.finish("slow", school.total("slow") / 5)
    assert school.winner() == "fast"


def test_a_nodes_own_jobs_outrank_those_of_its_type():
    school = School(predicted("healthy"), predicted("throttled"))
    school.finish("healthy", 140)
    school.finish("throttled", 280)
    assert (school.total("healthy"), school.total("throttled")) == near((140, 280))


def test_what_a_node_learned_outlives_it_on_its_type_and_not_on_a_new_card():
    school = School(predicted("old"), predicted("new"))
    school.finish("old", 400)

    school.put(predicted("old", RTX3060))
    assert school.term("old", "decode").source == "carried"
    school.cache.remove_node("old")
    assert (school.total("new"), school.term("new", "decode").source) == (near(400), "borrowed")
    school.cache.remove_node("new")
    school.put(declared("newcomer", 100))
    assert school.total("newcomer") == 110


def test_fixing_a_declaration_does_not_correct_the_node_twice():
    school = School(declared("a", 200))
    school.finish("a", 110)
    assert school.total("a") == near(110)
    school.put(declared("a", 100))
    assert school.total("a") == near(110)
    assert school.total("a", tokens="1M") == near(10_010)


@pytest.mark.parametrize(
    "other",
    [
        {"namespace": "other"},
        {"model": "8b"},
        {"model_size": "11GB"},
        {"active_size": "2GB"},
        {"engine": "vllm"},
        {"concurrency": 8},
        {"gpus": 1},
        {"multi_gpu": "tensor"},
        {"model_source": "shared"},
    ],
    ids=str,
)
def test_unlike_work_never_shares_a_figure(other):
    school = School(predicted("a", gpus=2))
    before = school.total("a", **{"gpus": 2} | other)
    school.finish("a", 600, gpus=2)

    assert school.total("a", gpus=2, model="9B") == near(600)
    assert school.total("a", **{"gpus": 2} | other) == before
