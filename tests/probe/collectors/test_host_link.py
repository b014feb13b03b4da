"""From NVML's and sysfs's answers, through the link collector, to the diagnosis."""

import pytest
from msgspec.structs import replace

from firstdone.diagnosis.advice import diagnose
from firstdone.formats.profile import Figure, Pcie
from firstdone_probe import updates
from firstdone_probe.bench import Bench
from firstdone_probe.collectors import host_link
from firstdone_probe.messages import Collected, MeasureTask
from firstdone_probe.vendors import survey
from firstdone_probe.vendors.nvidia import Cuda
from firstdone_probe.vendors.nvidia.nvml import open_cards
from tests.probe.machines import GIB, Gpu, mining_card
from tests.probe.simulated_cuda import simulated_cuda


@pytest.fixture
def probe(machine, monkeypatch):
    """The links are read for real. The speeds, in GB/s, are what such hardware would have measured."""

    def run(*gpus, link_speed, cold=1.0, warm=1.0):
        machine.install(*gpus)
        profile = updates.with_survey(updates.EMPTY, survey(machine.root))
        cards = {card.uuid: card for card in open_cards()[0]}
        speeds = {"link_speed": link_speed, "cold_load": cold, "warm_load": warm}
        for device in profile.devices[:-1]:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", device.id)
            task = MeasureTask(root=str(machine.root), devices=(device,), collectors=("link",))
            with simulated_cuda():
                found = host_link.collect(Bench(task=task, backends={device.id: Cuda(0)}, monitors=cards))
            found = replace(found, **{name: Figure(value=speed * 1e9) for name, speed in speeds.items()})
            result = Collected(collector="link", duration_s=1, readings=found)
            profile = updates.with_result(profile, [device.id], result, now=1)
        return profile

    return run


def said(profile):
    return "\n".join(diagnose(profile).findings)


def test_the_reference_4090_is_held_back_by_its_disk_and_loader(probe):
    profile = probe(Gpu(), link_speed=26.36, cold=1.88, warm=4.91)

    gpu, split = profile.devices[0], diagnose(profile).split
    assert (gpu.memory_bytes, gpu.compute_capability, gpu.bus_id) == (24 * GIB, 8.9, "0000:0a:00.0")
    assert (split.cold_bottleneck, split.warm_bottleneck) == ("disk", "loader")
    assert "PCIe 4.0 x16 under load, 31.5 GB/s on paper, and measures 84% of that" in said(profile)
    assert "uses 19% of its link" in said(profile)
    assert "Keeping weights in RAM gains 2.6×" in said(profile)


def test_the_reference_miners_equal_links_in_unlike_slots_are_the_cards_limit(probe):
    cards = mining_card(1, slot_width=8), mining_card(2, slot_width=8), mining_card(3, slot_width=4)
    profile = probe(*cards, link_speed=1.69, cold=0.72, warm=1.43)

    split = diagnose(profile).split
    assert (split.cold_bottleneck, split.warm_bottleneck) == ("disk", "link")
    assert "All 3 GPUs: PCIe 2.0 x4 under load, 2.0 GB/s on paper" in said(profile)
    assert "All 3 GPUs: x4 is the card's limit" in said(profile)
    assert "slot's limit" not in said(profile)


def test_generation_1_at_idle_is_not_a_fault(probe):
    profile = probe(Gpu(idle=(1, 8), loaded=(4, 16)), link_speed=26)

    link = profile.devices[0].link
    assert (link.idle, link.loaded) == (Pcie(generation=1, width=8), Pcie(generation=4, width=16))
    assert "only saves power" in said(profile)
    assert "look " not in said(profile)


def test_generation_1_under_load_is_a_fault(probe):
    text = said(probe(Gpu(idle=(1, 16), loaded=(1, 16)), link_speed=3.3))

    assert "stays at PCIe 1.0 under load though card and slot both allow PCIe 4.0" in text
    assert "saves power" not in text


def test_a_narrow_hop_above_a_wide_slot_is_found(probe):
    profile = probe(Gpu(hops=((4, 16), (3, 4))), link_speed=3.3)

    assert [str(hop) for hop in profile.devices[0].link.upstream] == ["PCIe 4.0 x16", "PCIe 3.0 x4"]
    assert "a hop above the slot runs at PCIe 3.0 x4 and is the limit" in said(profile)
    assert "up to 8.0×" in said(profile)


def test_a_virtual_port_slower_than_what_crossed_it_is_not_blamed(probe):
    text = said(probe(Gpu(slot=(1, 1), hops=((1, 1),)), link_speed=26))

    assert "limit" not in text


@pytest.mark.parametrize(
    ("gpu", "speed", "finding"),
    [
        (Gpu(loaded=(4, 4), slot=(4, 4)), 6.6, "x4 is the slot's limit; the card can run at x16"),
        (Gpu(loaded=(4, 8), card=(4, 8)), 13, "x8 is the card's limit, as its slot has x16"),
        (Gpu(loaded=(4, 1)), 1.6, "x1 though card and slot both allow x16; look for a riser"),
        (Gpu(loaded=(3, 16), slot=(3, 16)), 13, "PCIe 3.0 is the slot's limit; the card can run at PCIe 4.0"),
        (
            Gpu(loaded=(4, 4), slot=None),
            6.6,
            "does not show whether x4 is the limit of the card or of its slot",
        ),
        (Gpu(), 12, "a healthy link measures about 84%"),
        (Gpu(name="NVIDIA GH200", loaded=(4, 1)), 370, "the reading is a placeholder"),
    ],
)
def test_a_slow_link_is_put_down_to_its_cause(probe, gpu, speed, finding):
    assert finding in said(probe(gpu, link_speed=speed))


def test_a_link_that_nvml_cannot_read_still_has_its_measured_speed(probe):
    profile = probe(Gpu(idle=None, loaded=None, card=None, slot=None), link_speed=20, warm=5)

    assert profile.devices[0].link.loaded == Pcie()
    assert "uses 25% of its link" in said(profile)
