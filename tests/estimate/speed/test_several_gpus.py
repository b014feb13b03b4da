import pytest

from firstdone.estimate.speed.prediction import decode_seconds, prefill_seconds
from firstdone.estimate.speed.training import train_seconds
from tests.estimate.speed.chips import gpu, speed, speeds

PCIE_4_X16, PCIE_4_X8, PCIE_4_X4 = 26.36e9, 13.2e9, 6.6e9


def gains(predict, split, *, card=None, size=14e9, engine=None):
    """The speeds of two GPUs over NVLink and over P2P, as multiples of shared memory's."""
    chips = [gpu(**card or {"name": "RTX 3090"}, interconnect=path) for path in ("nvlink", "p2p", "shm")]
    nvlink, p2p, shm = speeds(predict, *chips, gpus=2, multi_gpu=split, model_size=size, engine=engine)
    return nvlink / shm, p2p / shm


@pytest.mark.parametrize(
    "rig",
    [
        {},
        {"engine": "vllm", "size": 40e9},
        {"engine": "llama.cpp", "size": 4e9},
        {"engine": "llama.cpp", "size": 40e9},
        {"card": {"name": "RTX 3090", "link_speed": PCIE_4_X16}},
        {"card": {"sheet_bandwidth": 936e9}},
    ],
    ids=str,
)
class TestTwoRtx3090sAgreeWithThePublishedRatios:
    def test_tensor_parallel_prefill_gains_a_third_from_either_direct_path(self, rig):
        nvlink, p2p = gains(prefill_seconds, "tensor", **rig)
        # A narrow model exchanges more for its arithmetic.
        assert 1.2 < nvlink < (1.6 if rig.get("size") == 4e9 else 1.4)
        assert 0.94 * nvlink < p2p < nvlink

    def test_fsdp_nearly_triples_and_p2p_keeps_most_of_that(self, rig):
        nvlink, p2p = gains(train_seconds, "fsdp", **rig)
        assert 2.75 < nvlink < 3
        assert 0.9 * nvlink < p2p < nvlink

    def test_the_rest_barely_depends_on_the_path(self, rig):
        for predict, split in [
            (decode_seconds, "tensor"),
            (decode_seconds, "layer"),
            (prefill_seconds, "layer"),
            (train_seconds, "ddp"),
        ]:
            assert all(1 <= gain <= 1.03 for gain in gains(predict, split, **rig)), split


@pytest.mark.parametrize(("predict", "split"), [(prefill_seconds, "tensor"), (train_seconds, "fsdp")])
class TestThePath:
    def test_a_narrower_slot_widens_the_gap_to_nvlink(self, predict, split):
        x16, x8, x4 = (
            gains(predict, split, card={"name": "RTX 3090", "link_speed": link})[0]
            for link in (PCIE_4_X16, PCIE_4_X8, PCIE_4_X4)
        )
        assert 1.2 * x16 < x8 < x4 / 1.2

    def test_a_measured_copy_outranks_what_the_slot_suggests(self, predict, split):
        measured = gpu("RTX 3090", interconnect="p2p", link_speed=PCIE_4_X16, peer_bandwidth=PCIE_4_X4)
        narrow = gpu("RTX 3090", interconnect="p2p", link_speed=PCIE_4_X4)
        one, other = speeds(predict, measured, narrow, gpus=2, multi_gpu=split)
        assert one == other

    @pytest.mark.parametrize("link", [None, PCIE_4_X4])
    @pytest.mark.parametrize(
        ("name", "usual"),
        [
            *((name, "shm") for name in ("RTX 3090", "RTX 4070 Ti SUPER", "RX 7900 XTX")),
            *((name, "p2p") for name in ("L40S", "H100 PCIe", "RTX 6000 Ada", "MI210")),
            *((name, "nvlink") for name in ("H100 80GB HBM3", "A100-SXM4-40GB", "B200", "MI300X OAM")),
        ],
    )
    def test_a_path_that_nothing_tells_is_the_cards_usual_one(self, predict, split, link, name, usual):
        chips = [gpu(name, interconnect=path, link_speed=link) for path in (None, usual)]
        untold, told = speeds(predict, *chips, gpus=2, multi_gpu=split)
        assert untold == told


@pytest.mark.parametrize(
    ("predict", "split", "gpus", "least", "most"),
    [
        (decode_seconds, "layer", 2, 0.97, 1),
        (prefill_seconds, "layer", 2, 1.2, 1.4),
        (prefill_seconds, "layer", 4, 1.2, 1.4),
        (decode_seconds, "tensor", 2, 1.2, 1.8),
        (train_seconds, "ddp", 4, 3.8, 4),
    ],
)
def test_the_gain_over_one_gpu_depends_on_the_split(predict, split, gpus, least, most):
    chip, work = (
        gpu("A100", interconnect="nvlink"),
        {"model_size": 60e9, "engine": "vllm", "multi_gpu": split},
    )
    assert least <= speed(predict, chip, gpus=gpus, **work) / speed(predict, chip, **work) <= most
