"""PCIe links as sysfs shows them, which is the only place to learn of the slot and what lies above it."""

import re
from pathlib import Path
from typing import Literal

from firstdone.formats.profile import Link, Pcie
from firstdone_probe.host import read_int, read_text

_GENERATIONS = {"2.5": 1, "5": 2, "8": 3, "16": 4, "32": 5, "64": 6}
_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
# A port with no link reads 0 or 255.
_WIDTHS = range(1, 33)
# The ports of AMD's processors and chipsets have another.
_AMD_GRAPHICS = "0x1002"


def sysfs_address(nvml_bus_id: str) -> str | None:
    """NVML pads the domain to eight digits and writes upper case. For a device it cannot see, all is F."""
    domain, _, rest = nvml_bus_id.lower().partition(":")
    address = f"{domain.lstrip('0').zfill(4)}:{rest}"
    return address if _ADDRESS.fullmatch(address) and not rest.startswith("ff:ff") else None


def read_route(bus_id: str | None, root: Path) -> Link:
    """The card's and the slot's maximum, and the present state of each link above the slot."""
    if bus_id is None:
        return Link()
    card = _edge_of_card(bus_id, root)
    ports = [port for port in card.parents if _ADDRESS.fullmatch(port.name)]
    return Link(
        card=_read_port(card, "max"),
        slot=_read_port(ports[0], "max") if ports else Pcie(),
        # A switch is two ports, and only the one that faces the CPU is on a new link.
        upstream=tuple(_read_port(port, "current") for port in ports[1::2]),
    )


def read_link(bus_id: str, root: Path) -> Pcie:
    """The present state of the link between the card and its slot."""
    return _read_port(_edge_of_card(bus_id, root), "current")


def _edge_of_card(bus_id: str, root: Path) -> Path:
    """AMD's cards have a switch inside, below which the link always reads as perfect."""
    port = (root / "sys/bus/pci/devices" / bus_id).resolve()
    while read_text(port.parent / "vendor") == _AMD_GRAPHICS:
        port = port.parent
    return port


def _read_port(port: Path, which: Literal["max", "current"]) -> Pcie:
    transfers = read_text(port / f"{which}_link_speed").partition(" ")[0].removesuffix(".0")
    width = read_int(port / f"{which}_link_width")
    return Pcie(generation=_GENERATIONS.get(transfers), width=width if width in _WIDTHS else None)
