"""`firstdone nodes`."""

import time

import msgspec
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from firstdone.diagnosis.advice import diagnose
from firstdone.formats.profile import Device, Figure, Outcome, Profile
from firstdone.kube import keys
from firstdone.workload.annotations import Declared
from tests.diagnosis.commands import declared, fleet_of, run, run_json


def gpu(cold, warm, link=None, **fields):
    speeds = {"cold_load": cold, "warm_load": warm, "link_speed": link}
    figures = {name: Figure(value=speed * 1e9) for name, speed in speeds.items() if speed}
    return Device(**{"id": "GPU-1", "kind": "cuda", "name": "Some GPU", **figures, **fields})


def probed(*devices):
    return {keys.PROFILE: msgspec.json.encode(Profile(version=1, devices=devices)).decode()}


def only_node(folder, annotations):
    [node] = run_json("nodes", fleet=fleet_of(folder, one=annotations))["nodes"]
    return node


def test_the_reference_nodes_split_as_their_author_found():
    miner, rtx4090 = run_json("nodes")["nodes"]

    assert (miner["disk_s_per_gb"], miner["other_s_per_gb"]) == approx((0.69, 0.70), abs=0.005)
    assert (rtx4090["disk_s_per_gb"], rtx4090["other_s_per_gb"]) == approx((0.33, 0.20), abs=0.005)
    assert (miner["cold_bottleneck"], miner["warm_bottleneck"]) == ("disk", "link")
    assert (rtx4090["cold_bottleneck"], rtx4090["warm_bottleneck"]) == ("disk", "loader")
    assert [rtx4090[f"{name}_gb_s"] for name in ("cold_load", "warm_load", "link")] == [1.88, 4.91, 26.36]


def test_it_says_what_would_help_and_by_how_much():
    rtx4090, miner = (run("nodes", name).stdout for name in ("rtx4090", "miner"))

    assert "A wider slot gains nothing worth having: this node uses 19% of its link" in rtx4090
    assert "Keeping weights in RAM gains 2.6×" in rtx4090
    assert "A link twice as fast gains 1.7× warm and 1.3× cold" in miner
    assert "loader twice" not in miner


def test_a_declared_figure_outranks_the_probes(tmp_path):
    node = only_node(tmp_path, probed(gpu(1, 5, 25)) | declared(cold_load_speed="4.5GB/s"))

    assert (node["cold_load_gb_s"], node["warm_load_gb_s"], node["cold_bottleneck"]) == (4.5, 5, "loader")


def test_a_node_is_judged_by_its_slowest_gpu_and_not_by_its_cpu(tmp_path):
    devices = gpu(2, 5, 25), gpu(1.4, 1.5, 1.6, id="GPU-2"), gpu(0.1, 0.2, id="cpu", kind="cpu")
    node = only_node(tmp_path, probed(*devices))

    assert (node["cold_load_gb_s"], node["link_gb_s"], node["cold_bottleneck"]) == (1.4, 1.6, "link")


def test_a_mac_has_no_link_and_its_unreliable_figure_is_flagged(tmp_path):
    cold = Figure(value=6.13e9, flags=("probably high: the cache could not be dropped",))
    node = only_node(tmp_path, probed(gpu(None, 6.0, kind="mps", unified=True, cold_load=cold)))

    assert (node["link_gb_s"], node["disk_s_per_gb"], node["cold_bottleneck"]) == (None, 0, "loader")
    assert "there is no link" in node["findings"][0]
    assert "cold load is unreliable (probably high" in node["findings"][-1]


def test_with_no_figure_for_the_link_the_loader_is_not_blamed_alone(tmp_path):
    findings = only_node(tmp_path, declared(cold_load_speed="1GB/s", warm_load_speed="4GB/s"))["findings"]

    assert "The disk holds back cold loads, and the loader or link warm ones." in findings
    assert not any("loader twice" in finding for finding in findings)


def test_what_is_unknown_is_null_and_a_bad_figure_is_a_warning(tmp_path):
    fleet = fleet_of(tmp_path, bare=declared(cold_load_speed="fast") | {keys.PROFILE: "{"})

    [node] = run_json("nodes", fleet=fleet)["nodes"]
    result = run("nodes", fleet=fleet)

    assert {value for key, value in node.items() if key not in ("name", "findings")} - {False} == {None}
    assert "cold-load-speed is 'fast'" in result.stderr
    assert "There is no figure for cold and warm loads" in result.stdout


def test_it_shows_the_age_of_the_figures_and_takes_no_name_for_markup(tmp_path):
    outcome = Outcome(duration_s=1, measured_at=int(time.time()) - 3 * 3600)
    fleet = fleet_of(tmp_path, one=probed(gpu(1, 2, name="[red]GPU[/]", collectors={"load": outcome})))

    assert "one ([red]GPU[/]; measured 3 h ago)" in run("nodes", fleet=fleet).stdout


def test_a_node_that_does_not_exist_is_refused():
    result = run("nodes", "rtx5090")
    assert (result.exit_code, result.stderr) == (2, "firstdone: there is no node named 'rtx5090'\n")


speeds = st.none() | st.floats(1, 1e20)


@given(cold=speeds, warm=speeds, link=speeds)
def test_any_figures_give_shares_that_add_up(cold, warm, link):
    split, findings = diagnose(None, Declared(cold_load_speed=cold, warm_load_speed=warm, link_speed=link))

    assert findings
    if cold and warm:
        shares = split.disk_s, split.loader_s, split.link_s or 0
        assert min(shares) >= 0
        assert sum(shares) == approx(1e9 / min(cold, warm))
