"""The GPU that a cloud's instance type has. Managed node groups of EKS and AKS have no other label for it."""

import re
from functools import lru_cache

# The start of the type's name, and the card as the catalogue knows it. The first match counts.
_CARDS = {
    r"g4dn\.": "T4",
    r"g4ad\.": "Radeon Pro V520",
    r"g5\.": "A10G",
    r"g5g\.": "T4G",
    r"gr?6f?\.": "L4",
    r"g6e\.": "L40S",
    r"g7\.": "RTX PRO 4500 Server",
    r"g7e\.": "rtx-pro-server-6000",
    r"p3\.": "V100 SXM 16GB",
    r"p3dn\.": "V100 SXM 32GB",
    r"p4d\.": "A100 SXM 40GB",
    r"p4de\.": "A100 SXM 80GB",
    r"p5\.": "H100 SXM",
    r"p5en?\.": "H200",
    r"p6-b200\.": "B200",
    r"p6-b300\.": "B300",
    r"p6e-gb200\.|standard_nd\d+isr_ndr_gb200": "GB200",
    r"p6e-gb300\.": "GB300",
    r"g4-standard-": "rtx-pro-server-6000",
    r"standard_nc\d+r?s_v3": "V100 PCIe 16GB",
    r"standard_nd40rs_v2": "V100 SXM 32GB",
    r"standard_nc\d+as_t4_v3": "T4",
    r"standard_nv\d+adm?s_a10_v5": "A10",
    r"standard_nc\d+ads_a100_v4": "A100 PCIe 80GB",
    r"standard_nd96asr_v4": "A100 SXM 40GB",
    r"standard_nd96amsr?_a100_v4": "A100 SXM 80GB",
    r"standard_ncc?\d+adi?s_h100_v5": "H100 NVL",
    r"standard_nd96isr?_h100_v5": "H100 SXM",
    r"standard_nd96isr_h200_v5": "H200",
    r"standard_nd96isr?_mi300x_v5": "MI300X",
}
# The types that have only a part of their card.
_PARTS = {
    r"g6f\.x?large": 1 / 8,
    r"g6f\.2xlarge": 1 / 4,
    r"gr?6f\.4xlarge": 1 / 2,
    r"g4-standard-6$": 1 / 8,
    r"g4-standard-12$": 1 / 4,
    r"g4-standard-24$": 1 / 2,
    r"standard_nv6ads_a10_v5": 1 / 6,
    r"standard_nv12ads_a10_v5": 1 / 3,
    r"standard_nv18ads_a10_v5": 1 / 2,
}


@lru_cache(maxsize=1024)
def card_of(instance_type: str) -> str | None:
    return next((card for start, card in _CARDS.items() if re.match(start, instance_type.lower())), None)


@lru_cache(maxsize=1024)
def part_of_card(instance_type: str) -> float:
    return next((part for start, part in _PARTS.items() if re.match(start, instance_type.lower())), 1.0)
