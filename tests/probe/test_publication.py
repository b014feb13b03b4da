"""The one line that `kubectl describe node` shows."""

from firstdone.formats.profile import Device, Figure, Outcome, Profile
from firstdone_probe.publication import summary

FAST = Figure(value=2e9)
HUNG = dict.fromkeys(("compute", "load"), Outcome(duration_s=1, error="it hung"))


def line(*cards):
    devices = (
        Device(id=f"GPU-{bus}", kind="cuda", name="L4", bus_id=f"0000:0{bus}:00.0", **card)
        for bus, card in enumerate(cards, 1)
    )
    return summary(Profile(version=1, devices=tuple(devices)))


def test_a_card_that_failed_shows_beside_the_figures_of_one_that_did_not():
    text = line({"cold_load": FAST, "warm_load": FAST}, {"collectors": HUNG}, {"skipped": "it is in use"})

    assert text.startswith("3× L4: loads 2.00 GB/s cold")
    assert "could not measure compute, load on GPU 0000:02:00.0: it hung" in text
    assert "waiting to measure on GPU 0000:03:00.0: it is in use" in text


def test_what_all_cards_have_is_said_once():
    assert line(*[{"collectors": HUNG}] * 8) == "8× L4: could not measure compute, load: it hung"


def test_a_figure_that_is_flagged_is_marked():
    flagged = Figure(value=300e9, flags=("runs disagree",))
    assert line({}, {"memory_bandwidth": flagged}) == "2× L4: memory 300 GB/s (flagged)"
