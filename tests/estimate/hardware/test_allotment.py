"""What a request gets of a node's cards, however they are named, labelled and shared."""

import pytest
from pytest import approx

from firstdone.estimate.hardware import catalogue
from firstdone.estimate.hardware.cards import gpu_name
from firstdone.estimate.hardware.labels import _INSTANCES
from firstdone.workload.resources import is_gpu_resource
from firstdone.workload.workload import Workload
from tests.builders import GPU, node, snapshot_of
from tests.claims import H100, dra_node

GIB = 2**30
TYPE = "node.kubernetes.io/instance-type"
PRODUCT = "nvidia.com/gpu.product"
AMD = "amd.com/gpu"
KARPENTER = "karpenter.k8s.aws/instance-gpu-"


def allotted(source, resource=GPU, gpus=1):
    return snapshot_of(source).estimator.inputs(Workload(gpus=gpus, gpu_resource=resource)).cards


def gib(source, resource=GPU, gpus=1):
    """The least and the most memory in all."""
    cards = allotted(source, resource, gpus)
    return round(cards.memory[0] / GIB, 1), round(cards.most_memory[0] / GIB, 1)


def bandwidth(source, resource=GPU):
    cards = allotted(source, resource)
    return cards.chips(slice(None)).bandwidth[0] * cards.share.bandwidth[0] if cards.has_chip[0] else None


def probed(*cards, **options):
    devices = [
        {"id": str(index), "kind": "cuda", "name": name, "memory_bytes": memory * GIB}
        | {"memory_bandwidth": {"value": speed * 0.92}, "cold_load": {"value": speed / 1000}}
        for index, (name, memory, speed) in enumerate(cards)
    ]
    return node("n", probe={"profile": {"version": 1, "devices": devices}}, **options)


A100, T4 = ("NVIDIA A100-SXM4-80GB", 80, 2000e9), ("Tesla T4", 15, 320e9)
DISPLAY = "NVIDIA GeForce GT 1030", 2, 48e9


@pytest.mark.parametrize(
    "name",
    [
        "nvidia.com/gpu",
        "nvidia.com/gpu.shared",
        "nvidia.com/a100",
        "nvidia.com/a100.shared",
        "nvidia.com/h100-80gb",
        "nvidia.com/tesla-t4",
        "nvidia.com/rtx4090",
        "nvidia.com/rtx-a6000",
        "nvidia.com/l40s",
        "nvidia.com/gh200",
        "nvidia.com/A10G",
        "nvidia.com/GA102GL_A10",
        "nvidia.com/gpu-large",
        "nvidia.com/4090",
        "nvidia.com/mig-1g.5gb",
        "amd.com/gpu",
        "amd.com/cpx_nps4",
        "amd.com/mi300x",
        "amd.com/7900xtx",
        "nvidia.com/h100pcie",
        "nvidia.com/sharedgpu",
        "nvidia.com/a100-highmem",
        "metax-tech.com/gpu",
        "volcano.sh/vgpu-number",
        "gpu.intel.com/i915",
    ],
)
def test_a_resource_named_for_a_card_is_a_gpu(name):
    assert is_gpu_resource(name)


@pytest.mark.parametrize(
    "name",
    [
        "nvidia.com/hostdev",
        "nvidia.com/rdma_shared_device_a",
        "nvidia.com/mlnxnics",
        "nvidia.com/sriov_p1",
        "nvidia.com/ib0",
        "nvidia.com/roce_gdr",
        "nvidia.com/cx7_p0",
        "nvidia.com/bf3-p0-vfs",
        "nvidia.com/gpumem",
        "nvidia.com/gpu-memory",
        "nvidia.com/gpucores",
        "nvidia.com/priority",
        "nvidia.com/resource_a",
        "amd.com/nic",
        "nvidia.com/p0",
        "nvidia.com/gpu-rail0",
        "nvidia.com/host_dev_p1",
        "nvidia.com/h100_nics",
        "nvidia.com/gpudirect",
        "rdma/hca",
        "example.com/a100",
    ],
)
def test_a_network_device_or_a_count_of_megabytes_is_no_gpu(name):
    assert not is_gpu_resource(name)


@pytest.mark.parametrize(
    ("labels", "memory", "gb_s"),
    [
        ({"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM", "amd.com/gpu.vram": "192G"}, 192, 5300),
        (
            {"beta.amd.com/gpu.product-name.Radeon_RX_7900_XTX": "1", "beta.amd.com/gpu.vram.24G": "1"},
            24,
            960,
        ),
        ({f"{KARPENTER}name": "a10g", f"{KARPENTER}memory": "22888"}, 22.4, 600),
        ({f"{KARPENTER}name": "a100", f"{KARPENTER}memory": "81920", TYPE: "p4de.24xlarge"}, 80, 2039),
        (
            {"eks.amazonaws.com/instance-gpu-name": "l4", "eks.amazonaws.com/instance-gpu-memory": "22888"},
            22.4,
            300,
        ),
        ({TYPE: "p4d.24xlarge"}, 40, 1555),
        ({TYPE: "g6f.2xlarge"}, 5.6, 75),
        ({TYPE: "g6.xlarge"}, 22.5, 300),
        ({TYPE: "g7.2xlarge"}, 32, 800),
        ({TYPE: "p6e-gb200.36xlarge"}, 186, 8000),
        ({TYPE: "g4-standard-6", "cloud.google.com/gke-accelerator": "nvidia-rtx-pro-6000"}, 12, 224),
        ({TYPE: "g4-standard-96"}, 96, 1597),
        ({PRODUCT: "NVIDIA-A10-24Q"}, 22.5, 600),
        ({PRODUCT: "NVIDIA-A10-12Q", "nvidia.com/gpu.memory": "12288"}, 12, 300),
        ({PRODUCT: "NVIDIA-A10-8Q", TYPE: "Standard_NV12ads_A10_v5"}, 8, 200),
        ({PRODUCT: "GRID-A100D-80C"}, 80, 1935),
        ({PRODUCT: "GRID-A100X-20C"}, 20, 778),
        ({PRODUCT: "GRID-A100-3-20C"}, 20, 778),
        ({PRODUCT: "GRID-V100DX-16Q"}, 16, 448),
        ({PRODUCT: "NVIDIA-H100L-94C"}, 94, 3938),
        ({PRODUCT: "NVIDIA-H100XM-40C"}, 40, 1676),
        ({PRODUCT: "GRID-RTX6000-24Q"}, 24, 672),
        ({PRODUCT: "NVIDIA-RTX6000-Ada-24Q"}, 24, 480),
        ({PRODUCT: "NVIDIA-RTX-Pro-6000-Blackwell-DC-48Q"}, 48, 798),
        ({PRODUCT: "NVIDIA-RTX-Pro-6000-Blackwell-DC-2-48Q-MIG-2g.48gb"}, 48, 798),
        ({PRODUCT: "GRID-A100-3-20C-MIG-3g.20gb"}, 20, 778),
        ({f"{AMD}.product-name": "AMD_Instinct_MI308X_OAM"}, 192, 5300),
        ({"karpenter.azure.com/sku-gpu-name": "T4"}, 15, 320),
        ({TYPE: "Standard_NC24ads_A100_v4", "kubernetes.azure.com/accelerator": "nvidia"}, 80, 1935),
        ({TYPE: "Standard_NC40ads_H100_v5"}, 94, 3900),
        ({"cloud.google.com/gke-accelerator": "nvidia-tesla-a100"}, 40, 1555),
        ({"cloud.google.com/gke-accelerator": "nvidia-a100-80gb"}, 80, 2039),
    ],
)
def test_labels_alone_give_a_cards_memory_and_speed(labels, memory, gb_s):
    resource = AMD if any(AMD in key for key in labels) else GPU
    source = node("n", labels=labels, resource=resource)
    assert gib(source, resource) == (memory, memory)
    assert bandwidth(source, resource) == approx(gb_s * 1e9, rel=0.06)


def test_every_instance_type_names_a_card_of_the_catalogue():
    assert [row for row in _INSTANCES if len(catalogue.memories(row["card"])) != 1] == []


def test_a_label_that_covers_two_memories_gives_both():
    assert gib(node("n", gpus=2, labels={f"{KARPENTER}name": "a100"}), gpus=2) == (80, 160)


@pytest.mark.parametrize(
    ("replicas", "strategy"),
    [
        ("nvidia.com/gpu.replicas", "nvidia.com/gpu.sharing-strategy"),
        ("cloud.google.com/gke-max-shared-clients-per-gpu", "cloud.google.com/gke-gpu-sharing-strategy"),
    ],
)
def test_replicas_share_the_speed_but_only_mps_divides_the_memory(replicas, strategy):
    def shared(how, cards=1):
        labels = {replicas: "4"} | ({strategy: how} if how else {})
        return node("n", gpus=4 * cards, labels=labels, gpu_memory="24Gi", memory_bandwidth="1000GB/s")

    assert (gib(shared("time-slicing")), gib(shared(None)), gib(shared("mps"))) == (
        (24, 24),
        (24, 24),
        (6, 6),
    )
    assert bandwidth(shared("time-slicing")) == bandwidth(shared("mps")) == 250e9
    # Two replicas may be of one card.
    assert (gib(shared("time-slicing"), gpus=2), gib(shared("time-slicing", 2), gpus=2)) == (
        (24, 24),
        (24, 48),
    )


@pytest.mark.parametrize(
    ("labels", "resource", "memory", "speed", "compute"),
    [
        ({PRODUCT: "NVIDIA-A100-SXM4-40GB"}, "nvidia.com/mig-3g.20gb", 20, 1 / 2, 3 / 7),
        ({PRODUCT: "NVIDIA-A100-SXM4-40GB-MIG-3g.20gb"}, GPU, 20, 1 / 2, 3 / 7),
        ({"cloud.google.com/gke-gpu-partition-size": "1g.5gb"}, GPU, 5, 1 / 8, 1 / 7),
        ({PRODUCT: "NVIDIA-A30-MIG-2g.12gb"}, GPU, 12, 1 / 2, 1 / 2),
        ({}, "nvidia.com/mig-1g.6gb", 6, 1 / 4, 1 / 4),
        ({PRODUCT: "NVIDIA-A30"}, "nvidia.com/mig-4g.24gb", 24, 1, 1),
        ({"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM"}, "amd.com/cpx_nps4", 24, 1 / 8, 1 / 8),
    ],
)
def test_a_partition_is_a_share_of_its_own_card(labels, resource, memory, speed, compute):
    source = node("n", resource=resource, labels=labels)
    share = allotted(source, resource).share
    assert (gib(source, resource), share.bandwidth[0], share.compute[0]) == ((memory, memory), speed, compute)


def test_a_pod_could_get_the_worst_of_unlike_cards():
    mixed = probed(A100, T4, gpus=2)
    assert (gib(mixed), bandwidth(mixed)) == ((15, 15), approx(320e9))
    assert gib(mixed, gpus=2) == (95, 95)
    assert allotted(mixed, gpus=2).card_memory[0] == 15 * GIB


@pytest.mark.parametrize("labels", [{}, {PRODUCT: "NVIDIA-A100-SXM4-80GB"}])
def test_a_card_that_is_not_offered_counts_for_nothing(labels):
    source = probed(DISPLAY, A100, gpus=1, labels=labels)
    assert (gib(source), bandwidth(source)) == ((80, 80), approx(2000e9))
    assert snapshot_of(source).estimator.inputs(Workload()).hosts.cold_load.seconds[0] == approx(1 / 2e9)


def test_the_label_says_which_card_is_offered_even_if_it_is_the_smaller():
    assert gib(
        probed(T4, A100, gpus=4, labels={PRODUCT: "Tesla-T4-SHARED", "nvidia.com/gpu.replicas": "4"})
    ) == (
        15,
        15,
    )


def test_each_renamed_resource_gets_the_cards_of_its_name():
    offers = {"allocatable": {"nvidia.com/a100": "1", "nvidia.com/t4": "1"}}
    source = probed(A100, T4, DISPLAY, status=offers)
    assert (gib(source, "nvidia.com/a100"), bandwidth(source, "nvidia.com/a100")) == (
        (80, 80),
        approx(2000e9),
    )
    assert (gib(source, "nvidia.com/t4"), bandwidth(source, "nvidia.com/t4")) == ((15, 15), approx(320e9))


def test_amds_labeller_lists_unlike_cards_one_by_one():
    labels = {"amd.com/gpu.vram.16G": "1", "amd.com/gpu.vram.24G": "2"}
    source = node("n", gpus=3, resource="amd.com/gpu", labels=labels)
    assert (gib(source, "amd.com/gpu"), gib(source, "amd.com/gpu", 3)) == ((16, 16), (64, 64))


def offering(source, more):
    source["status"]["allocatable"] |= more
    return source


MI300X = "AMD Instinct MI300X", 192, 5300e9
MI300X_LABEL = {f"{AMD}.product-name": "AMD_Instinct_MI300X_OAM"}
A100_LABEL = {PRODUCT: "NVIDIA-A100-SXM4-80GB"}
MIG = "nvidia.com/mig-3g.40gb"


@pytest.mark.parametrize(
    ("source", "parts"),
    [
        (probed(MI300X, gpus=8, resource=AMD), 8),
        (probed(MI300X, MI300X, gpus=15, resource=AMD), 8),
        (probed(MI300X, MI300X, gpus=4, resource=AMD), 2),
        (probed(MI300X, MI300X, gpus=2, resource=AMD), 1),
        (node("n", gpus=64, resource=AMD, labels=MI300X_LABEL), 8),
        (node("n", gpus=8, resource=AMD, labels=MI300X_LABEL | {f"{AMD}.vram": "24G"}), 8),
        (node("n", gpus=8, resource=AMD, labels=MI300X_LABEL), 1),
    ],
)
def test_an_instinct_card_that_is_counted_several_times_is_partitioned(source, parts):
    assert (gib(source, AMD)[1], allotted(source, AMD).share.bandwidth[0]) == (192 / parts, 1 / parts)


@pytest.mark.parametrize(
    ("source", "resource", "memory"),
    [
        (probed(A100, DISPLAY, gpus=2, resource=MIG), MIG, 40),
        (probed(A100, DISPLAY, gpus=2, labels={PRODUCT: "NVIDIA-A100-SXM4-80GB-MIG-3g.40gb"}), GPU, 40),
        (offering(probed(A100, A100, DISPLAY), {MIG: "2"}), GPU, 80),
        (offering(probed(A100, T4, labels={PRODUCT: "Tesla-T4"}), {MIG: "2"}), MIG, 40),
        (offering(probed(A100, T4, labels={PRODUCT: "Tesla-T4"}), {MIG: "2"}), GPU, 15),
        (offering(probed(A100, DISPLAY), {"gpu.intel.com/i915": "1"}), GPU, 80),
        (probed(A100, DISPLAY, gpus=4), GPU, 80),
    ],
)
def test_slices_and_replicas_are_not_counted_as_the_nodes_other_cards(source, resource, memory):
    assert gib(source, resource) == (memory, memory)


def test_replicas_divide_only_the_resource_that_is_shared():
    labels = A100_LABEL | {"nvidia.com/gpu.replicas": "4", "nvidia.com/gpu.sharing-strategy": "mps"}
    source = offering(node("n", labels=labels), {f"{GPU}.shared": "4", MIG: "2"})
    assert [gib(source, each)[1] for each in (GPU, f"{GPU}.shared", MIG)] == [80, 20, 40]
    sliced = node("n", gpus=8, resource=MIG, labels=A100_LABEL | {f"{MIG}.replicas": "4"})
    assert bandwidth(sliced, MIG) == bandwidth(source, MIG) / 4


def test_labels_speak_only_for_the_cards_of_their_own_maker_and_model():
    t4 = {PRODUCT: "Tesla-T4", "nvidia.com/gpu.memory": "15360"}
    mi210 = {f"{AMD}.product-name": "AMD_Instinct_MI210", f"{AMD}.vram": "64G"}
    both = offering(node("n", labels=t4 | mi210), {AMD: "1"})
    assert (gib(both)[1], gib(both, AMD)[1]) == (15, 64)
    renamed = offering(node("n", resource="nvidia.com/t4", labels=t4), {"nvidia.com/l40s": "1"})
    assert (gib(renamed, "nvidia.com/t4")[1], gib(renamed, "nvidia.com/l40s")[1]) == (15, 45)


def test_an_integrated_radeon_that_is_labelled_and_not_offered_counts_for_nothing():
    assert gib(node("n", labels=A100_LABEL | {f"{AMD}.vram": "1G", f"beta.{AMD}.vram.1G": "1"})) == (80, 80)
    assert gib(node("n", resource=AMD, labels={f"{AMD}.vram.24G": "1", f"{AMD}.vram.1G": "1"}), AMD) == (
        24,
        24,
    )


def test_a_twin_does_not_settle_which_of_two_memories_a_label_means():
    name = {f"{KARPENTER}name": "a100"}
    cache = snapshot_of(node("told", labels=name | {f"{KARPENTER}memory": "40960"}), node("n", labels=name))
    assert cache.estimator.refuses(Workload(model_size=50 * GIB)).tolist() == [True, False]


def test_a_node_keeps_the_name_of_its_learned_speeds_when_it_gains_a_dra_driver():
    cache = snapshot_of(*dra_node("n", H100, labels={"cloud.google.com/gke-accelerator": "nvidia-h100-80gb"}))
    assert gpu_name(cache.node("n")) == "nvidia-h100-80gb"


@pytest.mark.parametrize(
    ("labels", "memory", "speed"),
    [
        ({KARPENTER + "name": "l4", KARPENTER + "memory": "2861"}, 2.8, 300e9 / 8),
        ({PRODUCT: "NVIDIA-A10", "nvidia.com/gpu.memory": "11264"}, 11, 600e9 / 2),
        ({PRODUCT: "NVIDIA-H100-80GB-HBM3-MIG-1g.20gb"}, 20, 3.35e12 / 4),
        ({PRODUCT: "GRID-P100X-8Q"}, 8, 732e9 / 2),
        ({"cloud.google.com/gke-accelerator": "nvidia-tesla-v100"}, 16, 900e9),
        ({TYPE: "ml.g5.xlarge"}, 22.5, 600e9),
        ({TYPE: "a2-highgpu-1g"}, 40, 1555e9),
    ],
)
def test_labels_give_the_part_of_a_card_and_which_of_its_name_it_is(labels, memory, speed):
    source = node("n", labels=labels)
    assert (gib(source)[1], bandwidth(source)) == (memory, approx(speed, rel=0.02))
