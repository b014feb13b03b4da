"""What `once` shows a person: progress on standard error, then figures and the diagnosis."""

import logging
from pathlib import Path

from rich.console import Console
from rich.table import Table

from firstdone.diagnosis.advice import diagnose
from firstdone.formats.inventory import Inventory
from firstdone.formats.profile import Device, Profile
from firstdone_probe import updates
from firstdone_probe.collectors import readouts
from firstdone_probe.models import walk
from firstdone_probe.prober import Prober, reason_to_skip

log = logging.getLogger(__name__)

MOST_MODELS_SHOWN = 10


def measure_with_progress(
    prober: Prober, *, models_dir: Path | None, scratch_dir: Path | None
) -> tuple[Profile, Inventory | None]:
    with Console(stderr=True).status("looking for devices") as spinner:
        # Set up under the spinner, which has taken over standard error to keep lines above itself.
        logging.basicConfig(level=logging.INFO, format="%(message)s")
        try:
            inventory = walk.collect(models_dir)
        except OSError as error:
            log.warning("could not list the models: %s", error)
            inventory = None
        survey = prober.survey()
        for problem in survey.problems:
            log.warning("%s", problem)
        profile = updates.with_survey(updates.EMPTY, survey)
        ready = []
        for device in survey.devices:
            if reason := reason_to_skip(device, survey):
                log.info("not measuring %s: %s", device.label, reason)
                profile = updates.with_skip(profile, [device.id], reason)
            else:
                ready.append(device)
        rounds = prober.measure(
            profile,
            ready,
            folder=scratch_dir or models_dir,
            free=[device.id for device in ready],
            announce=lambda step: spinner.update(f"measuring {step}"),
        )
        return [profile, *rounds][-1], inventory


def print_report(name: str, profile: Profile, inventory: Inventory | None) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for device in profile.devices:
        console.print(f"\n{device.label}", style="bold")
        console.print(_figures(device))
    if inventory and inventory.models:
        console.print("\nModels", style="bold")
        console.print(_models(inventory))
    console.print(f"\nWhat holds {name} back", style="bold")
    for finding in diagnose(profile).findings:
        console.print(f"- {finding}", soft_wrap=True)


def _figures(device: Device) -> Table:
    table = Table(box=None, show_header=False)
    table.add_column(no_wrap=True)
    table.add_column(justify="right", no_wrap=True)
    table.add_column(justify="right", no_wrap=True)
    for name, figure in device.figures.items():
        readout = readouts()[name]
        unit, scale = readout.unit(device)
        spread = f"±{figure.spread / 2:.0%}" if figure.spread is not None else ""
        table.add_row(readout.title, f"{figure.value / scale:,.2f} {unit}", spread, readout.note(device))
    if not table.rows:
        table.add_row("not measured")
    return table


def _models(inventory: Inventory) -> Table:
    table = Table(box=None, show_header=False)
    table.add_column(overflow="fold")
    table.add_column(justify="right", no_wrap=True)
    largest = sorted(inventory.models, key=lambda model: -model.bytes)
    for model in largest[:MOST_MODELS_SHOWN]:
        cached = "share in RAM unknown" if model.cached is None else f"{model.cached:.0%} in RAM"
        table.add_row(model.name, f"{model.bytes / 1e9:,.2f} GB", cached)
    if len(largest) > MOST_MODELS_SHOWN:
        table.add_row(f"and {len(largest) - MOST_MODELS_SHOWN} smaller")
    return table
