"""Which devices there are, which are free, and how GPUs reach each other."""

import re
from itertools import permutations
from pathlib import Path
from unittest.mock import Mock

import pynvml
import pytest
import torch

from firstdone.diagnosis.advice import diagnose
from firstdone.formats.profile import Link, Pcie
from firstdone_probe import updates
from firstdone_probe.prober import reason_to_skip
from firstdone_probe.vendors import survey
from firstdone_probe.vendors.nvidia import Cuda
from firstdone_probe.vendors.nvidia.nvml import open_cards
from tests.probe.machines import GIB, LOST, Gpu, mining_card, rtx3090

MIB = 2**20
P2P_OK = pynvml.NVML_P2P_STATUS_OK
ACROSS_THE_HOST = pynvml.NVML_TOPOLOGY_HOSTBRIDGE


@pytest.fixture
def look(machine):
    def run(*gpus, **host):
        machine.install(*gpus, **host)
        return survey(machine.root)

    return run


def said(found):
    return "\n".join(diagnose(updates.with_survey(updates.EMPTY, found)).findings)


class TestNvidiaDevices:
    def test_a_machine_with_no_gpu_has_its_cpu(self, look):
        [cpu] = look().devices
        assert (cpu.kind, cpu.name, cpu.memory_bytes) == ("cpu", "Test CPU", 64 * GIB)

    def test_unlike_cards_come_out_the_same_in_any_order(self, look):
        cards = Gpu(bus=0x41), rtx3090(0x01), mining_card(0xAB, slot_width=8)

        first, *others = (look(*order) for order in permutations(cards))

        assert all(other == first for other in others)
        assert [(each.name, each.memory_bytes / GIB, str(each.link.slot)) for each in first.devices[:3]] == [
            ("NVIDIA GeForce RTX 3090", 24, "PCIe 4.0 x16"),
            ("NVIDIA GeForce RTX 4090", 24, "PCIe 4.0 x16"),
            ("NVIDIA CMP 170HX", 64, "PCIe 3.0 x8"),
        ]

    @pytest.mark.parametrize(
        ("name", "memory"), [("NVIDIA GB10", None), ("NVIDIA GB10", 64 * GIB), ("New", None)]
    )
    def test_a_gb10s_placeholder_is_not_taken_for_a_link(self, look, name, memory):
        found = look(Gpu(name=name, memory=memory, idle=(1, 1), loaded=(1, 1), card=(1, 1)))

        gpu = found.devices[0]
        assert (gpu.unified, gpu.link, gpu.memory_bytes) == (True, None, 64 * GIB)
        assert "it has no link" in said(found)

    def test_a_card_on_a_one_lane_riser_has_a_link(self, look):
        gpu = look(Gpu(idle=(1, 1), loaded=(1, 1))).devices[0]
        assert not gpu.unified
        assert gpu.link.idle == Pcie(generation=1, width=1)

    def test_what_is_not_supported_is_unknown_and_never_zero(self, look):
        mute = dict.fromkeys(("name", "memory", "processes", "capability", "idle", "card", "slot", "p2p"))

        found = look(Gpu(bus=1, **mute), Gpu(bus=2, answers={"bus_id": None}, ancestor=None, **mute))

        for gpu in found.devices[:2]:
            assert (gpu.memory_bytes, gpu.compute_capability, gpu.unified, gpu.link) == (
                None,
                None,
                False,
                Link(),
            )
        assert (found.pairs[0].path, found.pairs[0].p2p_obstacles, found.problems) == ("shm", (), ())

    @pytest.mark.parametrize("call", ["uuid", "memory"])
    def test_a_lost_gpu_is_reported_and_the_others_are_still_found(self, look, call):
        found = look(Gpu(bus=1, answers={call: LOST}), Gpu(bus=2))

        assert [device.id for device in found.devices] == [Gpu(bus=2).uuid, "cpu"]
        assert "GPU is lost" in found.problems[0]

    def test_a_gpu_given_to_another_container_is_no_problem(self, look):
        found = look(Gpu(answers={"uuid": f"error {pynvml.NVML_ERROR_NO_PERMISSION}"}))
        assert (len(found.devices), found.problems) == (1, ())

    @pytest.mark.parametrize(
        ("code", "cause"), [(999, "Unknown Error"), (18, "version mismatch"), (9, "Driver Not Loaded")]
    )
    def test_a_container_cut_off_from_the_driver_knows_it(self, machine, code, cause):
        machine.answer("count", f"error {code}")
        machine.write("sys/module/nvidia/version", "590.48.01\n")
        found = survey(machine.root)
        assert (found.cut_off, found.kernel_module) == (True, "590.48.01")
        assert cause in found.problems[0]


BUSY = {
    "a process": Gpu(processes=1),
    "the memory of a hidden process": Gpu(used=20 * GIB),
    "the mere context of a hidden process": Gpu(used=300 * MIB, answers={"display": 0}),
    "a process on a GH200": Gpu(name="NVIDIA GH200 480GB", processes=1),
    "a hidden process at work on a GH200": Gpu(name="NVIDIA GH200 480GB", answers={"utilization": 90}),
    "a hidden process at work on a GB10": Gpu(name="NVIDIA GB10", memory=None, answers={"utilization": 90}),
    "a GB200 whose driver keeps its memory": Gpu(name="NVIDIA GB200", used=20 * GIB),
}
IDLE = {
    "only a desktop": Gpu(used=GIB // 2, answers={"mig": 0, "display": 1}),
    "what may be a desktop": Gpu(used=GIB // 2),
    "a driver that is waking": Gpu(used=4 * MIB, answers={"display": 0, "utilization": 100}),
    "the driver's reserve": Gpu(used=600 * MIB, answers={"display": 0, "used_as_reserve_mib": 596}),
    "page cache in a GH200": Gpu(name="NVIDIA GH200 480GB", used=20 * GIB, answers={"utilization": 0}),
    "page cache in a GB200": Gpu(name="NVIDIA GB200", used=20 * GIB, answers={"numa_node": 2}),
}


@pytest.mark.parametrize(
    ("gpu", "reason"),
    [
        *(pytest.param(gpu, "it is in use", id=name) for name, gpu in BUSY.items()),
        *(pytest.param(gpu, None, id=name) for name, gpu in IDLE.items()),
        pytest.param(Gpu(answers={"mig": 1}), "it is split by MIG", id="MIG"),
    ],
)
def test_a_busy_gpu_is_skipped(look, gpu, reason):
    found = look(gpu)
    assert reason_to_skip(found.devices[0], found) == reason


class TestTheChildsWatch:
    @pytest.mark.parametrize(
        ("listed", "own_mib", "used_mib", "torch_mib", "newcomer"),
        [
            pytest.param(1, 6600, 6610, 6000, False, id="the child alone"),
            pytest.param(2, 6600, 6610, 6000, True, id="a driver that lists every process"),
            pytest.param(1, 6600, 6910, 6000, True, id="a driver that lists only the pod's own"),
            pytest.param(1, None, 7000, 6000, False, id="the child alone, of unknown size"),
            pytest.param(0, None, 7000, 6000, False, id="the child alone, and not listed"),
            pytest.param(0, None, 3000, 0, True, id="neither listed"),
        ],
    )
    def test_it_tells_its_own_memory_from_a_newcomers(
        self, machine, listed, own_mib, used_mib, torch_mib, newcomer
    ):
        answers = {"process_mib": own_mib, "display": 0}
        machine.install(Gpu(processes=listed, used=used_mib * MIB, answers=answers))

        [card], _ = open_cards()

        assert card.usage().has_newcomer(torch_mib * MIB) == newcomer


class TestABuildOfTorchThatCannotServe:
    @pytest.fixture
    def failure(self, machine, monkeypatch):
        def run(*, driver, cuda, error):
            machine.install(Gpu())
            machine.answer("driver", driver)
            open_cards()
            monkeypatch.setattr(torch.version, "cuda", cuda)
            monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
            monkeypatch.setattr(torch, "ones", Mock(side_effect=RuntimeError(error)))
            with pytest.raises(RuntimeError) as raised:
                Cuda(0)
            return str(raised.value)

        return run

    def test_a_driver_too_old_for_its_cuda_is_named(self, failure):
        text = failure(driver="550.54.15", cuda="13.0", error="The NVIDIA driver on your system is too old")
        assert "driver 550.54.15 is too old" in text
        assert "(CUDA 13.0) needs 580 or later" in text

    def test_a_card_too_old_for_its_cuda_is_named(self, failure):
        text = failure(driver="580.95.05", cuda="13.0", error="CUDA error: no kernel image is available")
        assert "has no kernels for this card" in text

    def test_a_driver_that_is_new_enough_is_not_blamed(self, failure):
        assert failure(driver="550.54.15", cuda="12.6", error="out of memory") == "out of memory"

    def test_the_image_takes_the_torch_that_is_tested(self):
        checkout = Path(__file__).parents[3]
        [pinned] = re.findall(r"^torch==.*", (checkout / "constraints.txt").read_text(), re.MULTILINE)
        assert f"ARG TORCH={pinned}\n" in (checkout / "Dockerfile").read_text()


class TestPaths:
    def test_two_3090s_with_a_bridge_use_nvlink(self, look):
        link = {"p2p": P2P_OK, "ancestor": ACROSS_THE_HOST}
        found = look(rtx3090(1, nvlinks=(2,) * 4, **link), rtx3090(2, nvlinks=(1,) * 4, **link))

        assert [(pair.path, pair.through_switch) for pair in found.pairs] == [("nvlink", False)]

    def test_two_3090s_with_a_patched_driver_use_p2p(self, look):
        cards = (rtx3090(bus, p2p=P2P_OK, ancestor=ACROSS_THE_HOST) for bus in (1, 2))
        found = look(*cards, vendor="AuthenticAMD")

        assert found.pairs[0].path == "p2p"
        assert "a bridge gains only in FSDP training" in said(found)

    def test_two_3090s_with_neither_are_held_to_shared_memory_by_the_driver(self, look):
        found = look(rtx3090(1), rtx3090(2))

        assert (found.pairs[0].path, found.pairs[0].p2p_obstacles) == ("shm", ("driver",))
        assert "the driver disables P2P" in said(found)
        assert "1.3× in tensor-parallel prefill and nearly 3× in FSDP" in said(found)

    @pytest.mark.parametrize(("vendor", "count"), [("GenuineIntel", 2), ("AuthenticAMD", 3)])
    def test_nccl_does_not_cross_the_host_bridge_though_the_driver_would(self, look, vendor, count):
        cards = (rtx3090(bus, p2p=P2P_OK, ancestor=ACROSS_THE_HOST) for bus in range(count))
        found = look(*cards, vendor=vendor)

        assert {(pair.path, pair.p2p_obstacles) for pair in found.pairs} == {("shm", ("topology",))}
        assert "because the topology rules P2P out" in said(found)

    def test_both_obstacles_are_named_where_a_new_driver_alone_would_not_help(self, look):
        found = look(*(rtx3090(bus, ancestor=ACROSS_THE_HOST) for bus in (1, 2)))
        assert found.pairs[0].p2p_obstacles == ("driver", "topology")

    def test_a_chipset_that_refuses_a_data_centre_card_is_topology(self, look):
        found = look(*(Gpu(name="NVIDIA L40S", bus=bus) for bus in (1, 2)))
        assert found.pairs[0].p2p_obstacles == ("topology",)

    @pytest.mark.parametrize("end", ["switch", "hidden"])
    def test_an_nvswitch_joins_every_pair(self, look, end):
        found = look(*(Gpu(name="NVIDIA H100", bus=bus, p2p=P2P_OK, nvlinks=(end,) * 18) for bus in range(8)))

        assert [(pair.path, pair.through_switch) for pair in found.pairs] == [("nvlink", True)] * 28
        assert "NVLink through a switch" in said(found)

    def test_a_bridge_joins_only_the_cards_it_is_on(self, look):
        found = look(rtx3090(1, nvlinks=(2,), p2p=P2P_OK), rtx3090(2, nvlinks=(1,), p2p=P2P_OK), rtx3090(3))

        assert [pair.path for pair in found.pairs] == ["nvlink", "p2p", "p2p"]
        assert "Of its 3 pairs of GPUs, 1 uses NVLink" in said(found)
