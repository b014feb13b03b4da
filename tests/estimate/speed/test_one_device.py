import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstdone.estimate.hardware.chip import STREAMED_SHARE, TYPICAL_CHIP, Chip, describe_chip
from firstdone.estimate.speed.engines import ENGINES, engine_named
from firstdone.estimate.speed.prediction import (
    decode_seconds,
    prefill_seconds,
)
from firstdone.estimate.speed.training import train_seconds
from tests.estimate.speed.chips import gpu, speed, speeds

RTX_4090 = gpu("RTX 4090")
CPU = describe_chip(kind="cpu", measured_bandwidth=12.9e9, measured_flops=62e9)
PREDICTORS = (decode_seconds, prefill_seconds, train_seconds)


class TestDescribingAChip:
    def test_declared_bandwidth_outranks_measured_which_outranks_the_catalogue(self):
        assert gpu("RTX 4090", sheet_bandwidth=500e9, measured_bandwidth=100e9).bandwidth == 500e9
        assert 100e9 < gpu("RTX 4090", measured_bandwidth=100e9).bandwidth < 120e9
        assert RTX_4090.bandwidth == 1008e9

    def test_a_healthy_measured_card_ties_with_its_declared_twin(self):
        measured = gpu("RTX 4090", measured_bandwidth=1008e9 * STREAMED_SHARE["cuda"])
        assert speed(decode_seconds, measured) == pytest.approx(speed(decode_seconds, RTX_4090))

    def test_what_nothing_tells_is_left_for_a_twin_to_fill(self):
        assert math.isnan(gpu("Mystery 9").bandwidth)
        assert math.isnan(gpu(sheet_bandwidth=1e12).flops)
        assert math.isnan(gpu("Mystery 9").peer_bandwidth)

    def test_a_cpu_is_never_taken_for_the_gpu_of_its_name(self):
        assert math.isnan(describe_chip(kind="cpu", name="A10").bandwidth)

    def test_the_typical_chip_is_fully_known(self):
        assert np.isfinite(TYPICAL_CHIP).all()


class TestDecode:
    # From llama.cpp's scoreboard, through LLM Sim Bench by Hotaru Yasuda (CC BY 4.0): Llama 2 7B, Q4_0.
    @pytest.mark.parametrize("engine", ["llama.cpp", None])
    @pytest.mark.parametrize(("name", "measured"), [("RTX 4090", 186), ("A40", 124), ("Tesla P40", 55)])
    def test_it_is_near_a_published_speed(self, name, measured, engine):
        predicted = speed(decode_seconds, gpu(name), model_size=3.823e9, engine=engine)
        assert predicted == pytest.approx(measured, rel=0.1)

    def test_an_old_card_is_slower_than_a_new_one_of_the_same_bandwidth(self):
        old, new = speeds(
            decode_seconds, *(gpu(name, sheet_bandwidth=500e9) for name in ("P100", "RTX 4070"))
        )
        assert new > 1.5 * old

    def test_transformers_gains_little_from_a_faster_card_on_a_small_model(self):
        slow, fast = speeds(decode_seconds, gpu("L4"), gpu("H100"), model_size=1e9, engine="transformers")
        assert slow < fast < 1.2 * slow

    def test_a_mixture_of_experts_runs_nearly_as_fast_as_a_dense_model_of_its_active_size(self):
        experts = speed(decode_seconds, RTX_4090, model_size=60e9, active_size=6e9)
        assert 0.7 < experts / speed(decode_seconds, RTX_4090, model_size=6e9) < 1

    def test_a_batch_gains_less_on_experts_because_it_reads_more_of_them(self):
        def gain(**work):
            return speed(decode_seconds, RTX_4090, concurrency=16, **work) / speed(
                decode_seconds, RTX_4090, **work
            )

        assert 1 < gain(active_size=1.4e9) < gain() / 2

    @pytest.mark.parametrize("chip", [RTX_4090, CPU], ids=["gpu", "cpu"])
    def test_concurrency_raises_throughput_until_arithmetic_is_the_limit(self, chip):
        rates = [speed(decode_seconds, chip, engine="vllm", concurrency=batch) for batch in (1, 8, 64, 4096)]
        assert rates == sorted(rates)
        assert 3 < rates[1] / rates[0] < 8
        assert rates[-1] < speed(prefill_seconds, chip, engine="vllm")


class TestPrefillAndTraining:
    @pytest.mark.parametrize("predict", [prefill_seconds, train_seconds])
    def test_they_follow_the_measured_matrix_rate(self, predict):
        slow, fast = speeds(predict, *(gpu("RTX 4090", measured_flops=rate) for rate in (80e12, 160e12)))
        assert 1.7 < fast / slow < 2.001

    def test_a_parameter_count_in_the_name_makes_the_precision_irrelevant(self):
        full, quantised = (
            speed(prefill_seconds, RTX_4090, engine="vllm", model="Qwen/Qwen2.5-7B", model_size=size)
            for size in (14e9, 4e9)
        )
        assert full == pytest.approx(quantised)

    @pytest.mark.parametrize("model", ["llama-70b", "Mixtral-8x22B", "context-1M", "0b"])
    def test_a_count_that_cannot_be_the_models_is_ignored(self, model):
        assert speed(prefill_seconds, RTX_4090, model=model) == speed(prefill_seconds, RTX_4090)


class TestOnACpu:
    def test_gpt2_is_near_what_one_core_with_these_figures_measured(self):
        work = {"model_size": 0.498e9, "engine": "transformers", "gpus": 0}
        assert 1 / speed(decode_seconds, CPU, **work) == pytest.approx(0.077, rel=0.2)
        assert 1 / speed(prefill_seconds, CPU, **work) == pytest.approx(0.0041, rel=0.2)

    @pytest.mark.parametrize("predict", PREDICTORS)
    def test_cpus_and_gpus_in_one_call_do_not_affect_each_other(self, predict):
        assert list(speeds(predict, CPU, RTX_4090)) == [speed(predict, CPU), speed(predict, RTX_4090)]


def test_only_a_known_engine_has_a_start_up():
    def startup_seconds(engine):
        return engine_named(engine).startup_seconds

    assert startup_seconds(None) == startup_seconds("my-engine") == 0
    assert 0 < startup_seconds("llama.cpp") < 15 <= startup_seconds("vllm") <= 28


figures = st.floats(1, 1e20)
perhaps = figures | st.just(math.nan)


@settings(max_examples=150, deadline=None)
@given(
    chip=st.builds(
        Chip,
        figures,
        perhaps,
        st.sampled_from([1, 30, math.nan]),
        st.sampled_from([0, 1, math.nan]),
        *[perhaps] * 5,
    ),
    model_size=figures,
    active_size=st.none() | figures,
    concurrency=st.integers(1, 10**6),
    gpus=st.integers(0, 64),
    multi_gpu=st.sampled_from(["layer", "tensor", "ddp", "fsdp"]),
    context_tokens=st.none() | st.integers(1, 10**9),
    precision=st.sampled_from([None, "fp8"]),
    method=st.sampled_from([None, "qlora"]),
    engine=st.sampled_from([None, *ENGINES]),
)
def test_a_known_bandwidth_is_enough_for_a_finite_positive_prediction(chip, **work):
    for predict in PREDICTORS:
        assert 0 < speed(predict, chip, **work) < math.inf
