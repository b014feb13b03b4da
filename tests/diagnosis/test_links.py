"""Advice on the path between two GPUs suits the cards that it is given to."""

import pytest

from firstdone.diagnosis.advice import diagnose
from firstdone.formats.profile import Device, Figure, Pair, Profile
from firstdone.workload.annotations import Declared


def said(first, second=None, *, path="shm"):
    cards = Device(id="a", kind="cuda", name=first), Device(id="b", kind="cuda", name=second or first)
    pair = Pair(devices=("a", "b"), path=path, bandwidth=Figure(value=3e9))
    return diagnose(Profile(version=1, devices=cards, pairs=(pair,))).findings[-1]


@pytest.mark.parametrize(
    "name",
    [
        "NVIDIA GeForce RTX 3090",
        "NVIDIA GeForce RTX 3090 Ti",
        "rtx2080ti",
        "NVIDIA TITAN RTX",
        "Quadro RTX 8000",
        "NVIDIA RTX A6000",
        "NVIDIA A40",
        "NVIDIA A100 80GB PCIe",
        "NVIDIA A100-PCIE-40GB",
        "NVIDIA H100 NVL",
    ],
)
def test_a_card_with_the_connector_is_told_of_a_bridge(name):
    assert "An NVLink bridge, or P2P, would gain" in said(name)
    assert "a bridge gains only" in said(name, path="p2p")


@pytest.mark.parametrize(
    "name",
    [
        "NVIDIA GeForce RTX 4090",
        "NVIDIA GeForce RTX 3080",
        "NVIDIA RTX 6000 Ada Generation",
        "NVIDIA RTX PRO 6000 Blackwell Server Edition",
        "NVIDIA RTX A4000",
        "NVIDIA RTX A400",
        "NVIDIA RTX A5000 Laptop GPU",
        "NVIDIA L40S",
        "Tesla T4",
        "Tesla V100-PCIE-32GB",
        "NVIDIA A100-SXM4-80GB",
        "AMD Radeon RX 7900 XTX",
    ],
)
def test_any_other_card_is_told_only_of_p2p(name):
    assert ". P2P would gain about 1.3×" in said(name)
    assert "bridge" not in said(name) + said(name, path="p2p")


def test_no_bridge_joins_unlike_cards():
    assert "bridge" not in said("NVIDIA GeForce RTX 3090", "NVIDIA RTX A6000")


@pytest.mark.parametrize(("gpu", "advised"), [("RTX 3090", True), ("RTX 4090", False), (None, False)])
def test_a_node_with_no_probe_is_advised_by_the_card_that_it_declares(gpu, advised):
    findings = diagnose(None, Declared(gpu=gpu, interconnect="shm")).findings
    assert ("bridge" in findings[-1]) == advised
