"""Whether a GPU's link is what it could be, whose limit it is, and what the paths between GPUs cost."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from firstdone.formats.profile import Device, Link, Pair, Pcie
from firstdone.workload.annotations import Declared

FULL_WIDTH = 16
# Packet overhead leaves a healthy link about 84% of its paper rate. Well under that, something is wrong.
HEALTHY_SHARE = 0.84
LOWEST_HEALTHY_SHARE = 0.65

# Two RTX 3090s in PCIe 4.0 x16 slots, as measured in "When is NVLink Worth It?" (2026).
_UNCHANGED = "layer split, DDP and tensor-parallel decode stay within 3%"
_GAINS = "about 1.3× in tensor-parallel prefill and nearly 3× in FSDP training"
# Under half of what such a pair relays through host memory, the gains are clearly larger than theirs.
SLOW_RELAY = 6e9
# The cards with a connector for an NVLink bridge. No GeForce card after the RTX 3090 has one, and a module
# (SXM) has its links in the board.
_BRIDGEABLE = re.compile(
    r"(?<!\d)(3090|2080|2070 ?super)(?!\d)"
    r"|\b(titan rtx|quadro rtx ?[568]000|quadro g[pv]100|(rtx ?)?a(4500|5000|5500|6000)|a[34]0|h[12]00 nvl)\b"
    r"|\b[ah][18]00\b.*\b(pcie|active)\b"
)
_PORTABLE = re.compile(r"laptop|mobile|max q")


def link_findings(device: Device, neighbours: Sequence[Device]) -> Iterator[str]:
    if device.unified:
        yield "it shares the host's memory, so it has no link"
    link = device.link
    if link is None or link.loaded.paper_speed is None:
        return
    loaded, paper = link.loaded, link.loaded.paper_speed
    measured = device.link_speed.value if device.link_speed else None
    if measured and measured > paper:
        yield f"it reports {loaded} but copies faster than that allows, so the reading is a placeholder"
        return
    # A virtual machine makes up its ports, which shows when one is slower than what went through it.
    hops = [hop for hop in link.upstream if hop.paper_speed and (measured or 0) <= hop.paper_speed < paper]
    narrowest = min(hops, key=lambda hop: hop.paper_speed or 0, default=None)
    state = f"{loaded} under load, {paper / 1e9:.1f} GB/s on paper"
    yield f"{state}, and measures {measured / paper:.0%} of that" if measured else state
    if link.idle.paper_speed and link.idle.paper_speed < paper:
        yield f"the drop to {link.idle} at idle only saves power"
    yield from _width(device, link, neighbours)
    yield from _generation(link)
    if narrowest and narrowest.paper_speed:
        yield (
            f"a hop above the slot runs at {narrowest} and is the limit; "
            f"a slot wired to the CPU would carry up to {paper / narrowest.paper_speed:.1f}× as much"
        )
    elif measured and measured / paper < LOWEST_HEALTHY_SHARE:
        yield f"a healthy link measures about {HEALTHY_SHARE:.0%}; look at risers, the IOMMU and NUMA"


def _width(device: Device, link: Link, neighbours: Sequence[Device]) -> Iterator[str]:
    width, card = link.loaded.width or FULL_WIDTH, link.card.width
    slot = _at_least(link.slot.width, width)
    if width >= FULL_WIDTH:
        return
    alike = [
        each.link for each in neighbours if each.name == device.name and each.link and each.link.loaded.width
    ]
    slots = {each.slot.width for each in alike if each.slot.width}
    if len(slots) > 1 and all(each.loaded.width == width for each in alike):
        yield f"x{width} is the card's limit, since it runs so in unlike slots; a wider slot would not help"
    elif slot and slot > width and card == width:
        yield f"x{width} is the card's limit, as its slot has x{slot}; a wider slot would not help"
    elif slot == width and card and card > width:
        yield f"x{width} is the slot's limit; the card can run at x{card}"
    elif slot and slot > width and card and card > width:
        yield (
            f"it runs at x{width} though card and slot both allow x{min(card, slot)}; "
            "look for a riser, a badly seated card or lanes shared with another slot"
        )
    elif slot == width == card:
        yield f"x{width} is the limit of both the card and its slot"
    else:
        yield f"the system does not show whether x{width} is the limit of the card or of its slot"


def _generation(link: Link) -> Iterator[str]:
    running, card = link.loaded.generation, link.card.generation
    if not running or not card or running >= card:
        return
    slot = _at_least(link.slot.generation, running)
    now, best = Pcie(generation=running), Pcie(generation=card)
    if slot == running:
        yield f"{now} is the slot's limit; the card can run at {best}"
    elif slot:
        allowed = Pcie(generation=min(card, slot))
        yield (
            f"it stays at {now} under load though card and slot both allow {allowed}; "
            "look at the riser and at the firmware's PCIe and power settings"
        )
    else:
        yield f"it stays at {now} under load though the card can run at {best}"


def _at_least(claimed: int | None, running: int) -> int | None:
    """A slot that claims less than it is carrying is a virtual one, and says nothing."""
    return claimed if claimed and claimed >= running else None


def pair_findings(pairs: Sequence[Pair], gpus: Sequence[Device], declared: Declared) -> Iterator[str]:
    names = {gpu.id: declared.gpu or gpu.name for gpu in gpus}
    amd = bool(gpus) and all(gpu.kind == "rocm" for gpu in gpus)
    if declared.interconnect and {pair.path for pair in pairs} != {declared.interconnect}:
        bridge = _take_a_bridge([*names.values()] or [declared.gpu or ""])
        path = _path(Pair(devices=("", ""), path=declared.interconnect), bridge=bridge, amd=amd)
        yield f"Its GPUs are declared to use {path}"
        return
    kinds: dict[tuple[bool, object], list[Pair]] = defaultdict(list)
    for pair in pairs:
        bridge = pair.path != "nvlink" and _take_a_bridge([names.get(each, "") for each in pair.devices])
        kinds[bridge, (pair.path, pair.through_switch, pair.p2p_obstacles)].append(pair)
    for (bridge, _), alike in kinds.items():
        slowest = min(alike, key=lambda pair: pair.bandwidth.value if pair.bandwidth else float("inf"))
        who = "Its GPUs" if len(kinds) == 1 else f"Of its {len(pairs)} pairs of GPUs, {len(alike)}"
        verb = "uses" if len(kinds) > 1 and len(alike) == 1 else "use"
        yield f"{who} {verb} {_path(slowest, bridge=bridge, amd=amd)}"


def _take_a_bridge(names: Sequence[str]) -> bool:
    """A bridge joins only cards of one model."""
    words = re.sub(r"[^a-z0-9]+", " ", names[0].lower())
    return len(set(names)) == 1 and bool(_BRIDGEABLE.search(words)) and not _PORTABLE.search(words)


def _path(pair: Pair, *, bridge: bool, amd: bool) -> str:
    speed = f", at {pair.bandwidth.value / 1e9:.1f} GB/s" if pair.bandwidth else ""
    if pair.path == "nvlink":
        link = "Infinity Fabric" if amd else "NVLink"
        return f"{link}{' through a switch' if pair.through_switch else ''}{speed}. No path is faster."
    if pair.path == "p2p":
        gain = " At PCIe 4.0 x16 a bridge gains only in FSDP training, by about 10%." if bridge else ""
        return f"P2P over PCIe{speed}.{gain}"
    causes = {"driver": "the driver disables P2P", "topology": "the topology rules P2P out"}
    why = " and ".join(causes[obstacle] for obstacle in pair.p2p_obstacles)
    if "topology" in pair.p2p_obstacles:
        remedy = "P2P with the cards under one PCIe switch"
    else:
        remedy = "a driver that allows P2P" if why else "P2P"
    remedy = f"An NVLink bridge, or {remedy}," if bridge else remedy[0].upper() + remedy[1:]
    slow = pair.bandwidth and pair.bandwidth.value < SLOW_RELAY
    gains = f"{_GAINS} at PCIe 4.0 x16; {_UNCHANGED}" + (
        ". On a path this slow, it gains more" if slow else ""
    )
    return f"shared host memory{speed}{f', because {why}' if why else ''}. {remedy} would gain {gains}."
