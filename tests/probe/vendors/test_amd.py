"""AMD's cards in a made-up sysfs, laid out as the kernel's source says. None of this has met the hardware."""

import json
import sys

import pytest
from typer.testing import CliRunner

from firstdone.cli.main import app
from firstdone.formats.profile import Pcie
from firstdone_probe import updates
from firstdone_probe.prober import Prober, reason_to_skip
from firstdone_probe.publication import node_object
from firstdone_probe.scratch import SMALLEST_SIZE
from firstdone_probe.vendors import amd, survey
from tests.probe import simulated_cuda
from tests.probe.machines import GIB, AmdGpu
from tests.probe.vendors.test_nvidia import said

RADEON = {"name": None, "memory": 24 * GIB, "card": (4, 16)}
RYZEN_GRAPHICS = AmdGpu(name=None, bus=0x1A, memory=GIB // 2, pool=32 * GIB, simds=4)
STRIX_HALO = {"name": None, "memory": GIB // 2, "pool": 110 * GIB, "simds": 80}
NODES = "sys/class/kfd/kfd/topology/nodes"


@pytest.fixture
def look(machine):
    def run(*gpus):
        machine.install_amd(*gpus)
        return survey(machine.root)

    return run


class TestAmdDevices:
    def test_a_server_card_knows_its_name_and_memory(self, look):
        found = look(AmdGpu())

        gpu, _ = found.devices
        assert (gpu.kind, gpu.name, gpu.memory_bytes) == ("rocm", "AMD Instinct MI300X OAM", 192 * GIB)
        assert (gpu.bus_id, found.problems) == ("0000:0c:00.0", ())
        assert "amdgpu " in found.driver

    def test_a_radeon_is_named_by_libdrms_list_or_else_by_its_number(self, look, machine):
        assert look(AmdGpu(**RADEON)).devices[0].name == "AMD GPU 744C"

        names = (
            "# List, of IDs\n\n1.0.0\n744C,\tCC,\tAMD Radeon RX 7900 XT\n744C,\tC8,\tAMD Radeon RX 7900 XTX\n"
        )
        machine.write("usr/share/libdrm/amdgpu.ids", names)

        assert survey(machine.root).devices[0].name == "AMD Radeon RX 7900 XTX"

    def test_the_graphics_in_a_processor_are_no_card(self, look):
        assert look(RYZEN_GRAPHICS) == look()

    @pytest.mark.parametrize("set_aside", [0, GIB // 2, 8 * GIB])
    def test_an_apu_has_the_ram_that_kfd_offers_and_no_link(self, look, set_aside):
        apu, _ = look(AmdGpu(**STRIX_HALO | {"memory": set_aside})).devices
        assert (apu.memory_bytes, apu.unified, apu.link) == (110 * GIB, True, None)

    def test_the_link_is_the_slots_and_not_that_of_the_switch_inside_the_card(self, look):
        link = look(AmdGpu(**RADEON, slot=(3, 4))).devices[0].link

        narrow = Pcie(generation=3, width=4)
        assert (link.idle, link.slot, str(link.card), link.upstream) == (narrow, narrow, "PCIe 4.0 x16", ())

    def test_a_card_that_the_containers_cgroup_hides_is_no_problem(self, look, machine):
        look(AmdGpu(bus=1), AmdGpu(bus=2))
        (machine.root / NODES / "1/properties").unlink()

        found = survey(machine.root)

        assert ([device.id for device in found.devices], found.problems) == (["0000:02:00.0", "cpu"], ())

    def test_a_card_whose_device_file_cannot_be_opened_is_a_problem(self, look, machine):
        look(AmdGpu())
        (machine.root / "dev/kfd").unlink()

        found = survey(machine.root)

        assert len(found.devices) == 1
        assert "cannot open /dev/kfd" in found.problems[0]


@pytest.mark.parametrize(
    ("gpu", "reason"),
    [
        pytest.param(AmdGpu(), None, id="idle"),
        pytest.param(AmdGpu(processes=(2**20,)), None, id="a process that works on another card"),
        pytest.param(AmdGpu(processes=(200 * 2**20,)), "it is in use", id="a process"),
        pytest.param(AmdGpu(used=5 * GIB), "it is in use", id="a Vulkan engine"),
        pytest.param(AmdGpu(**STRIX_HALO), None, id="an idle APU"),
        pytest.param(AmdGpu(**STRIX_HALO, pool_used=40 * GIB), "it is in use", id="Vulkan on an APU"),
        pytest.param(AmdGpu(partitions=8), "it is split into partitions", id="partitions"),
    ],
)
def test_a_busy_card_is_skipped(look, gpu, reason):
    found = look(gpu)
    card, _ = found.devices
    assert reason_to_skip(card, found) == reason


@pytest.mark.parametrize(
    ("one", "other", "words"),
    [
        ({"hive": 7}, {"hive": 7}, "use Infinity Fabric"),
        ({"hive": 7, "peers": (2,)}, {"hive": 8, "peers": (1,)}, "use P2P over PCIe"),
        ({"peers": (0, 2)}, {"peers": (0,)}, "use shared host memory"),
    ],
)
def test_the_path_between_two_cards_is_the_kernels(look, one, other, words):
    text = said(look(AmdGpu(bus=1, **one), AmdGpu(bus=2, **other)))
    assert words in text
    assert "NVLink" not in text


def test_a_child_is_shown_its_cards_by_rocms_numbers_which_are_not_in_the_order_of_addresses(machine):
    machine.install_amd(RYZEN_GRAPHICS, AmdGpu(bus=9), AmdGpu(bus=3, partitions=8), AmdGpu(bus=1))

    assert amd.environment(["0000:01:00.0", "0000:09:00.0"], machine.root) == {
        "ROCR_VISIBLE_DEVICES": "10,1",
        "HIP_VISIBLE_DEVICES": "0,1",
    }


def test_a_torch_without_rocm_is_named():
    with pytest.raises(RuntimeError, match="built without ROCm"):
        amd.Rocm(0)


def test_a_card_is_measured_by_every_collector_and_then_ranked(look, machine, disk_dir):
    found = look(AmdGpu(bus=1, hive=7), AmdGpu(bus=2, hive=7))
    prober = Prober(
        size=SMALLEST_SIZE, root=machine.root, command=(sys.executable, simulated_cuda.__file__, "7.2")
    )
    start = updates.with_survey(updates.EMPTY, found)

    *_, profile = prober.measure(start, found.devices[:1], folder=disk_dir, free=found.pairs[0].devices)

    gpu = profile.devices[0]
    assert (gpu.failures, len(gpu.figures), str(gpu.link.loaded)) == ({}, 5, "PCIe 5.0 x16")
    assert profile.pairs[0].bandwidth

    fleet = disk_dir / "node.json"
    fleet.write_text(json.dumps(node_object("n", profile, None, cpus=8, memory=64 * GIB)))
    pod = disk_dir / "pod.json"
    annotations = {"firstdone.dev/model-size": "150G", "firstdone.dev/tokens": "1k"}
    spec = {"containers": [{"name": "c", "resources": {"limits": {"amd.com/gpu": "1"}}}]}
    pod.write_text(json.dumps({"kind": "Pod", "metadata": {"annotations": annotations}, "spec": spec}))
    explained = CliRunner().invoke(app, ["explain", f"--fleet={fleet}", f"-f{pod}", "-ojson"])
    [row] = json.loads(explained.stdout)["nodes"]
    assert (row["fits"], row["load_s"]) == (True, pytest.approx(150e9 / gpu.cold_load.value))
