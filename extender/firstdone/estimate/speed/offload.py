"""What the weights that stay in host memory add to each token. None of this has been fitted to runs."""

import numpy as np

from firstdone.estimate.arrays import Floats
from firstdone.estimate.footprint import host_share_on, layout, loaded_bytes
from firstdone.estimate.hardware.allotment import Allotment
from firstdone.estimate.hardware.chip import TYPICAL_CHIP, Chip
from firstdone.estimate.seconds import Rows
from firstdone.estimate.speed.engines import engine_named
from firstdone.estimate.speed.prediction import CPU_READ_SHARE, requests_at_once, weights_read
from firstdone.workload.workload import Workload

# For a node that no probe has measured: the data sheet's figure for two channels of DDR5.
HOST_BANDWIDTH = 90e9
# A prompt goes through in batches, and the weights cross the link once for each.
PROMPT_BATCH = 512


def decode_seconds(work: Workload, cards: Allotment, rows: Rows) -> Floats | float:
    if not np.any(share := host_share_on(work, cards.card_memory[rows])):
        return 0.0
    requests = requests_at_once(work, cards.chips(rows))
    if not engine_named(work.engine).computes_on_host:
        return share * loaded_bytes(work) / _link_speed(work, cards, rows) / requests
    measured = Chip(*cards.fleet.cpu.chips[:, : len(cards.fleet)]).bandwidth[rows]
    bandwidth: Floats = np.nan_to_num(measured, nan=HOST_BANDWIDTH) * CPU_READ_SHARE
    return share * weights_read(work, requests) / bandwidth / requests


def prefill_seconds(work: Workload, cards: Allotment, rows: Rows) -> Floats | float:
    if not np.any(share := host_share_on(work, cards.card_memory[rows])):
        return 0.0
    return share * loaded_bytes(work) / _link_speed(work, cards, rows) / PROMPT_BATCH


def _link_speed(work: Workload, cards: Allotment, rows: Rows) -> Floats:
    """Under tensor parallel, each GPU fetches its own part over its own link."""
    return np.nan_to_num(cards.chips(rows).link_speed, nan=TYPICAL_CHIP.link_speed) * layout(work).tensor
