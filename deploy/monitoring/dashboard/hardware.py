"""Panels on what the probes measured."""

from deploy.monitoring.dashboard.panels import Column, Panel, grid
from firstdone.diagnosis.links import HEALTHY_SHARE, LOWEST_HEALTHY_SHARE

_LABELS = {"node": "Node", "device": "Device"}
_BOTTLENECKS = {1: "disk", 2: "loader", 3: "link"}


def _of_device(metric: str, **labels: str) -> str:
    matchers = "".join(f', {name}="{value}"' for name, value in labels.items())
    return f'max by (node, device) (firstdone_probe_{metric}{{node=~"$node"{matchers}}})'


def nodes() -> list[Panel]:
    cold, warm = (_of_device("load_bytes_per_second", cache=cache) for cache in ("cold", "warm"))
    link, paper = _of_device("link_bytes_per_second"), _of_device("link_paper_bytes_per_second")
    # firstdone.diagnosis.bottleneck in PromQL. A test holds the two to the same answers.
    disk_s = f"clamp_min(1e9 / {cold} - 1e9 / {warm}, 0)"
    link_s = f"(1e9 / ({link} > {warm} or {warm} and {link}) or 0 * {warm})"
    loader_s = f"(1e9 / {warm} - {link_s})"
    warm_bottleneck = f"(2 + (2 * {warm} > bool {link}) or 2 + 0 * {warm})"
    cold_bottleneck = f"1 + 0 * ({disk_s} >= {link_s} >= {loader_s}) or {warm_bottleneck} and {cold}"
    any_link = " or ".join(map(_of_device, ("link_generation", "link_width_lanes")))
    return [
        grid(
            "Load speeds and bottlenecks",
            "Cold loads read the disk, warm ones the page cache. The bottleneck is whichever of the disk, "
            "the loader and the link takes most of a load. These are the probe's figures: "
            "`firstdone nodes` adds those that an operator has declared.",
            labels=_LABELS,
            columns=[
                Column("Cold load", cold, "Bps"),
                Column("Warm load", warm, "Bps"),
                Column("Link", link, "Bps"),
                Column("Cold bottleneck", cold_bottleneck, words=_BOTTLENECKS),
                Column("Warm bottleneck", warm_bottleneck, words=_BOTTLENECKS),
                Column("Disk, per GB", disk_s, "s"),
                Column("The rest, per GB", f"1e9 / {warm}", "s"),
                Column("Memory bandwidth", _of_device("memory_bandwidth_bytes_per_second"), "Bps"),
            ],
            order=["Node"],
        ),
        grid(
            "Live against maximum link",
            "The PCIe link during a copy, beside the most that the card and its slot allow. "
            f"A healthy link measures about {HEALTHY_SHARE:.0%} of its rate on paper.",
            labels=_LABELS,
            columns=[
                *(
                    Column(f"{title} {quantity}", _of_device(metric, reading=reading), unit)
                    for quantity, metric, unit in (
                        ("generation", "link_generation", "none"),
                        ("width", "link_width_lanes", "prefix:x"),
                    )
                    for title, reading in (("Live", "loaded"), ("Card's", "card"), ("Slot's", "slot"))
                ),
                Column("On paper", paper, "Bps"),
                Column(
                    "Measured share",
                    f"{link} / {paper}",
                    "percentunit",
                    colours=[(None, "red"), (LOWEST_HEALTHY_SHARE, "green")],
                ),
            ],
            rank=f"{link} / {paper} or 2 + 0 * ({any_link})",
        ),
    ]
