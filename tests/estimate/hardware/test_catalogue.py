import pytest

from firstdone.estimate.hardware import catalogue
from firstdone.estimate.hardware.catalogue import architecture_by_capability, architecture_by_name, look_up


@pytest.mark.parametrize(
    ("name", "gib", "gb_s"),
    [
        ("NVIDIA GeForce RTX 4090", 24, 1008),
        ("NVIDIA-GeForce-RTX-4090-SHARED", 24, 1008),
        (" rtx4090 ", 24, 1008),
        ("4090", 24, 1008),
        ("RTX 4090 48 GB", 48, 1008),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", 16, 576),
        ("rtx 4070ti super", 16, 672),
        ("NVIDIA A10", 22.5, 600),
        ("NVIDIA A100-PCIE-40GB", 40, 1555),
        ("NVIDIA A100 80GB PCIe", 80, 1935),
        ("NVIDIA-A100-SXM4-40GB-MIG-1g.5gb", 40, 1555),
        ("NVIDIA H100 80GB HBM3", 80, 3352),
        ("NVIDIA H100 PCIe", 80, 2039),
        ("NVIDIA H100 NVL", 94, 3938),
        ("nvidia-h100-mega-80gb", 80, 3352),
        ("NVIDIA GH200 480GB", 144, 4000),
        ("nvidia-tesla-t4", 15, 320),
        ("nvidia-l4", 22.5, 300),
        ("Tesla V100-SXM2-16GB", 16, 897),
        ("Quadro RTX 6000", 24, 672),
        ("NVIDIA RTX A6000", 48, 768),
        ("NVIDIA RTX 6000 Ada Generation", 48, 960),
        ("NVIDIA RTX PRO 6000 Blackwell Workstation Edition", 96, 1792),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", 96, 1597),
        ("NVIDIA P106-100", 6, 192),
        ("NVIDIA B300 SXM6 AC", 269, 8000),
        ("NVIDIA H20", 96, 4000),
        ("NVIDIA-H20-3e", 141, 4800),
        ("H20 141GB", 141, 4800),
        # Karpenter
        ("t4", 15, 320),
        ("a10g", 22.5, 600),
        ("l40s", 45, 864),
        ("h200", 141, 4800),
        ("b200", 180, 7700),
        ("b300", 269, 8000),
        ("rtx-pro-server-6000", 96, 1597),
        ("radeon-pro-v520", 8, 512),
        # GKE
        ("nvidia-tesla-a100", 40, 1555),
        ("nvidia-a100-80gb", 80, 2039),
        ("nvidia-h200-141gb", 141, 4800),
        ("nvidia-gb200", 186, 8000),
        # AMD's driver, labeller and libdrm
        ("AMD_Instinct_MI300X_OAM", 192, 5300),
        ("AMD Instinct MI300X VF", 192, 5300),
        ("AMD_Instinct_MI325_OAM", 256, 6000),
        ("AMD Instinct MI355X", 288, 8000),
        ("AMD INSTINCT MI250 (MCM) OAM AC MBA", 64, 1638),
        ("AMD Instinct MI250X / MI250", 64, 1638),
        ("Instinct MI210", 64, 1638),
        ("AMD Radeon RX 7900 XTX", 24, 960),
        ("AMD_Radeon_RX_7900_XT", 20, 800),
        ("AMD Instinct MI60 / MI50", 32, 1024),
        ("AMD Radeon(TM) RX 6800", 16, 512),
        ("AMD Radeon Pro W7900D", 48, 864),
        ("rx7900xtx", 24, 960),
        ("AMD Radeon PRO W7900 Dual Slot", 48, 864),
        ("AMD Radeon PRO W7800 48GB", 48, 864),
        ("AMD Radeon AI PRO R9700", 32, 645),
    ],
)
def test_a_card_is_found_however_its_name_is_written(name, gib, gb_s):
    facts = look_up(name)
    assert (facts.memory_bytes, facts.bandwidth) == (gib * 2**30, gb_s * 1e9)


@pytest.mark.parametrize(
    ("name", "gib"), [("a100", 80), ("Tesla V100", 32), ("RTX 3060", 12), ("4060 Ti", 16)]
)
def test_a_name_sold_with_several_memories_has_the_largest_so_that_it_refuses_nothing(name, gib):
    assert look_up(name).memory_bytes == gib * 2**30


@pytest.mark.parametrize(
    ("name", "gib"),
    [
        ("a100", (40, 80)),
        ("v100", (16, 32)),
        ("h100", (80, 94)),
        ("RTX 4060 Ti", (8, 16)),
        ("nvidia-tesla-a100", (40,)),
        ("Tesla A100 80GB", (80,)),
        ("l4", (22.5,)),
        ("L4 24GB", (22.5,)),
        ("Voodoo 16GB", ()),
    ],
)
def test_a_name_gives_every_memory_that_it_is_sold_with(name, gib):
    assert catalogue.memories(name) == tuple(size * 2**30 for size in gib)


@pytest.mark.parametrize(
    ("name", "slices"),
    [
        ("NVIDIA-A100-SXM4-40GB-MIG-1g.5gb", 7),
        ("b300", 7),
        ("NVIDIA A30", 4),
        ("rtx-pro-server-6000", 4),
        ("NVIDIA RTX PRO 5000 Blackwell", 2),
        ("RTX 5090", 0),
        ("MI300X", 0),
    ],
)
def test_a_card_says_how_many_slices_mig_cuts_it_into(name, slices):
    assert look_up(name).mig_slices == slices


@pytest.mark.parametrize(
    ("name", "tflops"),
    [("MI210", 181), ("MI300A", 980.6), ("MI300X", 1307.4), ("MI355X", 2516.6), ("RX 9070 XT", 194.6)],
)
def test_an_amd_card_has_the_matrix_rate_of_its_data_sheet(name, tflops):
    assert look_up(name).tensor_flops == pytest.approx(tflops * 1e12, rel=0.005)


@pytest.mark.parametrize(
    "name",
    [
        "",
        "NVIDIA",
        "RTX 6000",
        "RTX 2080 Max-Q",
        "RTX A4000 Laptop GPU",
        "A100 NVL",
        "Radeon RX 5500",
        "AMD Radeon 4090",
        "AMD Radeon Graphics",
        "AMD Instinct MI300",
        "4090 3090",
    ],
)
def test_a_name_that_may_be_another_card_matches_none(name):
    assert look_up(name) is None


@pytest.mark.parametrize(
    ("name", "architecture"),
    [
        ("NVIDIA RTX 3500 Ada Generation Laptop GPU", catalogue.ARCHITECTURES["Ada"]),
        ("NVIDIA RTX A3000 Laptop GPU", catalogue.ARCHITECTURES["Ampere"]),
        ("NVIDIA GeForce RTX 2080 with Max-Q Design", catalogue.ARCHITECTURES["Turing"]),
        ("Quadro P620", catalogue.ARCHITECTURES["Pascal"]),
        ("NVIDIA CMP 170HX", catalogue.ARCHITECTURES["GA100"]),
        ("NVIDIA B100", catalogue.ARCHITECTURES["GB100"]),
        ("AMD Instinct MI310X", catalogue.ARCHITECTURES["CDNA 3"]),
        ("AMD Radeon Pro 5500M", catalogue.ARCHITECTURES["RDNA"]),
        ("AMD Radeon 780M", None),
        ("Intel Arc A770", None),
        ("M2 Ultra", None),
    ],
)
def test_a_card_outside_the_table_has_the_architecture_of_its_family(name, architecture):
    assert look_up(name) is None
    assert architecture_by_name(name) == architecture


def test_the_families_agree_with_the_table():
    for model, variants in catalogue._cards_by_model().items():
        assert {facts.architecture for _, facts in variants} == {architecture_by_name(model)}, model


@pytest.mark.parametrize(
    ("capability", "architecture"),
    [
        (3.7, catalogue.ARCHITECTURES["Kepler"]),
        (8.0, catalogue.ARCHITECTURES["GA100"]),
        (8.7, catalogue.ARCHITECTURES["Ampere"]),
        (13.0, catalogue.ARCHITECTURES["Blackwell"]),
    ],
)
def test_a_compute_capability_gives_the_nearest_older_architecture(capability, architecture):
    assert architecture_by_capability(capability) == architecture
