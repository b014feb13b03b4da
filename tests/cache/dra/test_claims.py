"""Pods that ask for GPUs through DRA get all that a device plugin's GPUs get."""

import json
import math

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from firstdone.cache.reach import accepting
from firstdone.cli.main import app
from firstdone.cluster.kinds import related_kind
from firstdone.explain.node_results import explain
from firstdone.kube.objects import NodeObject
from firstdone.scheduler.reasons import Cause
from firstdone.workload.node import read_node
from tests.builders import GPU, NOW, node, pod, running, snapshot_of
from tests.claims import (
    API,
    ATTRIBUTES,
    H100,
    T4,
    claim_template,
    claiming,
    device,
    device_class,
    dra_node,
    request,
    resource_claim,
    resource_slice,
    selectors,
)
from tests.scheduler.asking import parsed

BASICS = device_class(), claim_template()
UNLIKE = (*dra_node("t4", T4), *dra_node("h100", H100))
FAST, SLOW = dra_node("fast", H100, decode_speed="200"), dra_node("slow", T4, decode_speed="10")
PLAIN = {"gpus": 1, "spec": None, "container": None}
NICS = device_class("dranet", "device.driver == 'dra.net'")
ANY_T4 = f"{ATTRIBUTES}.productName == 'Tesla T4'"


def user(name="owner", claim="owners", **options):
    """It ends in 20 s."""
    return running(name, "fast", **{"since": NOW - 40, "tokens": "12k"} | claiming(claim) | options)


BUSY = (*BASICS, *FAST, *SLOW, resource_claim("owners", on="fast"), user())


def ask(cache, **job):
    asked = cache.informed(parsed(pod(**{"tokens": "20k"} | claiming() | job)))
    return explain(cache, asked, NOW)


def outcome(*cluster, settings=None, **job):
    found = ask(snapshot_of(*cluster, **settings or {}), **job)
    return "held" if found.verdict.startswith(
        "Held"
    ) else found.passed, found.unplanned and found.unplanned.text


def fitting(*cluster, **job):
    cache = snapshot_of(*cluster)
    asked = cache.informed(parsed(pod(**{"tokens": "20k"} | claiming() | job)))
    nodes = accepting(cache, asked) & cache.estimate(asked, NOW).fits
    return [name for name, row in cache.fleet.rows.items() if nodes[row]]


def put(cache, document, now=NOW):
    if document["kind"] == "Pod":
        cache.put_pod(parsed(document), now)
    elif document["kind"] == "Node":
        cache.put_node(read_node(msgspec.convert(document, NodeObject)), now)
    else:
        kind = related_kind(document["kind"], API)
        kind.put(cache, msgspec.convert(document, kind.schema), now)


def remove(cache, document, now=NOW):
    name = document["metadata"]["name"]
    if document["kind"] == "Pod":
        cache.remove_pod(f"default/{name}", now)
    elif document["kind"] == "Node":
        cache.remove_node(name)
    else:
        kind = related_kind(document["kind"], API)
        kind.remove(cache, kind.key(msgspec.convert(document, kind.schema)), now)


def gpus(cache, name="fast", now=NOW):
    """How many are free, and when each of the others is due."""
    supply, row = cache.usage.capacity(GPU, now), cache.fleet.rows[name]
    return int(cache.usage.free(GPU)[row]), sorted(supply.busy_for[supply.busy_row == row].round().tolist())


def test_slices_alone_give_fit_and_speed():
    assert fitting(*BASICS, *UNLIKE, model_size="40Gi") == ["h100"]
    h100, t4 = ask(snapshot_of(*BASICS, *UNLIKE), model_size="8Gi").nodes
    assert (h100.name, h100.terms["decode"].source) == ("h100", "predicted")
    assert t4.terms["decode"].seconds > 4 * h100.terms["decode"].seconds


def test_amds_driver_is_read_too():
    card = device("gpu-0-128", ("AMD_Instinct_MI300X_OAM", "192Gi"), type="amdgpu")
    amd = node("amd", gpus=0), resource_slice("amd", card, driver="gpu.amd.com")
    asking = (
        device_class("gpu.amd.com", "device.driver == 'gpu.amd.com'"),
        claim_template("one-gpu", request(of="gpu.amd.com")),
    )
    (best, *_) = ask(snapshot_of(*asking, *amd, *UNLIKE), model_size="100Gi").nodes
    assert (best.name, best.terms["decode"].source) == ("amd", "predicted")


def test_a_pod_is_held_for_a_claimed_gpu_that_comes_back():
    assert outcome(*BUSY) == ("held", None)
    assert outcome(*BUSY, resource_claim("mine"), **claiming("mine")) == ("held", None)


def test_a_priority_does_not_forbid_that_hold_since_nobody_is_evicted_for_a_device():
    assert outcome(*BUSY, spec=claiming()["spec"] | {"priority": 1000}) == ("held", None)

    plugins = node("fast", decode_speed="200"), node("slow", decode_speed="10"), user(**PLAIN)
    assert outcome(*plugins, **PLAIN | {"spec": {"priority": 1000}})[0] == ["slow"]


def test_it_waits_only_for_a_gpu_that_its_selector_accepts():
    assert outcome(*BUSY, claim_template("one-gpu", request(ANY_T4))) == (["slow"], None)


def test_the_count_of_all_its_requests_is_its_gpus():
    template = claim_template("one-gpu", request(count=2), request(name="more"))
    nodes = (*dra_node("two", T4, T4), *dra_node("three", T4, T4, T4))
    assert fitting(device_class(), template, *nodes, model_size="40Gi") == ["three"]


def test_on_a_node_of_unlike_cards_it_gets_those_that_it_selects_while_they_are_free():
    big = claim_template("one-gpu", request(f"!({ANY_T4})"))
    cluster = device_class(), big, *dra_node("mixed", T4, H100)
    assert fitting(*cluster, model_size="40Gi") == ["mixed"]
    assert fitting(*cluster, resource_claim("other", on="mixed", devices=["gpu-0"])) == ["mixed"]
    assert fitting(*cluster, resource_claim("other", on="mixed", devices=["gpu-1"])) == []


def test_a_mig_device_is_a_share_of_its_card():
    mig = [
        device(size, H100, memory=f"{size}Gi", type="mig", profile=f"{g}g.{size}gb")
        for g, size in ((1, "10"), (3, "40"))
    ]
    cluster = device_class("mig.nvidia.com", f"{ATTRIBUTES}.type == 'mig'"), *dra_node("cut", *mig), *UNLIKE

    def decode(profile, **job):
        template = claim_template(
            "one-gpu", request(f"{ATTRIBUTES}.profile == '{profile}'", of="mig.nvidia.com")
        )
        best = ask(snapshot_of(*cluster, template), **job).nodes[0]
        return best.reason is None and (best.name, best.terms["decode"].seconds)

    small, large = decode("1g.10gb", model_size="8Gi"), decode("3g.40gb", model_size="8Gi")
    assert (small[0], small[1] / large[1]) == ("cut", pytest.approx(4))
    assert decode("3g.40gb", model_size="30Gi") and not decode("1g.10gb", model_size="30Gi")


@pytest.mark.parametrize(
    ("requests", "why"),
    [
        ([request(f"{ATTRIBUTES}.uuid != ''")], "has a selector that firstdone cannot follow"),
        ([request(allocationMode="All")], "takes all of a node's devices"),
        ([request(tolerations=[{"operator": "Exists"}])], "tolerates tainted devices"),
        (
            [{"name": "gpu", "firstAvailable": [request(ANY_T4)["exactly"], request()["exactly"]]}],
            "first available",
        ),
        ([request(), request(name="nic", of="dranet")], "devices other than GPUs"),
    ],
)
def test_what_cannot_be_followed_is_ranked_and_never_held(requests, why):
    template = claim_template("one-gpu", *requests)
    passed, reason = outcome(*BUSY, NICS, template)
    assert passed == ["slow"] and why in reason
    assert outcome(device_class(), NICS, template, *UNLIKE, model_size="40Gi")[0] == ["h100"]


@pytest.mark.parametrize(
    ("known", "why"),
    [([device_class()], "ResourceClaimTemplate one-gpu is not known"), ([claim_template()], "DeviceClass")],
)
def test_with_an_object_missing_it_is_still_ranked_by_gpu(known, why):
    passed, reason = outcome(*known, *UNLIKE, model_size="8Gi")
    assert passed == ["h100"] and why in reason


def test_a_claim_for_all_of_a_nodes_gpus_is_not_refused_for_the_size_of_one():
    template = claim_template("one-gpu", request(allocationMode="All"))
    assert fitting(
        device_class(), template, *dra_node("four", *[T4] * 4), *dra_node("one", T4), model_size="40Gi"
    ) == ["four"]


def test_without_the_rights_it_is_unplanned_and_says_so():
    cache = snapshot_of(*BUSY)
    cache.devices.trouble = lambda: "you may not list resourceslices"
    assert (ask(cache).passed, ask(cache).unplanned.cause) == (["slow"], Cause.RIGHTS)


def test_a_claim_for_other_devices_is_no_gpu():
    channel = "compute-domain-default-channel.nvidia.com"
    cluster = (
        device_class(channel, "device.driver == 'compute-domain.nvidia.com'"),
        claim_template("one-gpu", request(of=channel)),
        node("n", gpus=2),
        resource_slice("n", {"name": "channel-0"}, driver="compute-domain.nvidia.com"),
    )
    assert ask(snapshot_of(*cluster)).work.gpus == 0
    beside = ask(snapshot_of(*cluster), gpus=2, container=None)
    assert (beside.work.gpus, beside.passed, beside.unplanned.cause) == (2, ["n"], Cause.RESOURCE_CLAIM)


def test_pods_that_share_a_claim_hold_one_gpu_until_the_last_ends():
    two = dra_node("fast", H100, H100, decode_speed="200")
    cache = snapshot_of(
        *BASICS, *two, resource_claim("owners", on="fast"), user(), user("later", tokens="20k")
    )
    assert gpus(cache) == (1, [60])
    put(cache, user("server", tokens=None))
    assert gpus(cache) == (1, [])


def test_a_pod_whose_claim_has_its_gpu_goes_there_at_once():
    assert outcome(*BUSY, **claiming("owners")) == (["fast"], "its claim already has its GPUs")


def test_pending_pods_that_share_a_claim_are_not_held():
    cluster = *BUSY, resource_claim("ours"), pod("first", tokens="20k", **claiming("ours"))
    assert outcome(*cluster, **claiming("ours"))[1] == "it shares its claim with another pending pod"


def test_a_gpu_is_due_at_once_while_its_claim_outlives_its_pod_and_free_only_after():
    cache = snapshot_of(*BUSY)
    remove(cache, user())
    free, (due,) = gpus(cache)
    assert free == 0 and due < 5 and ask(cache).verdict.startswith("Held")
    assert gpus(cache, now=NOW + 3600)[1][0] > 1000

    remove(cache, resource_claim("owners"), NOW + 10)
    assert gpus(cache) == (1, [])
    assert cache.usage.just_freed(NOW + 11)[cache.fleet.rows["fast"]]


def test_a_claim_with_no_pod_keeps_its_gpu_unless_it_is_for_admin_access():
    assert gpus(snapshot_of(*FAST, resource_claim("idle", on="fast"))) == (0, [])
    watcher = resource_claim("owners", request(adminAccess=True), on="fast", adminAccess=True)
    assert gpus(snapshot_of(*BASICS, *FAST, watcher, user())) == (1, [])


def test_admin_access_asks_for_no_gpu_alone_or_beside_a_request_that_does():
    watching = request(name="all", adminAccess=True, allocationMode="All")
    watcher = resource_claim("owners", watching, on="fast", adminAccess=True)
    exporter = snapshot_of(*BASICS, *FAST, watcher).informed(parsed(user()))
    assert (exporter.gpus, exporter.ask.gpus) == (0, 0)

    both = snapshot_of(device_class(), claim_template("one-gpu", watching, request(count=2)), *FAST)
    job = both.informed(parsed(pod(**claiming())))
    assert (job.gpus, job.ask.caveat) == (2, None)


def test_only_the_newest_untainted_devices_count():
    tainted = device("gpu-1", H100) | {"taints": [{"key": "xid", "effect": "NoSchedule"}]}
    cluster = *dra_node("fast", *[T4] * 4), resource_slice("fast", H100, tainted, generation=2)
    assert gpus(snapshot_of(*cluster)) == (1, [])
    assert fitting(*BASICS, *cluster, model_size="40Gi") == ["fast"]


class TestExtendedResources:
    SERVING = device_class(extendedResourceName=GPU)

    def test_a_class_lets_a_plain_request_use_slices_and_plugins_alike(self):
        cluster = *UNLIKE, node("plugin", gpu="A100 80GB")
        assert fitting(self.SERVING, *cluster, model_size="40Gi", **PLAIN) == ["h100", "plugin"]
        assert fitting(*BASICS, *cluster, model_size="40Gi", **PLAIN) == ["plugin"]
        assert fitting(*BASICS, *cluster, model_size="40Gi") == ["h100"]

    def test_a_pod_that_shows_its_gpu_as_a_request_and_as_a_claim_holds_one(self):
        owner = user(**PLAIN)
        owner["status"]["extendedResourceClaimStatus"] = {"resourceClaimName": "made"}
        cluster = self.SERVING, *FAST, *SLOW, resource_claim("made", on="fast"), owner
        assert gpus(snapshot_of(*cluster)) == (0, [20])
        assert outcome(*cluster, **PLAIN) == ("held", None)

    def test_its_claim_is_not_counted_again_while_it_is_being_bound(self):
        cache = snapshot_of(self.SERVING, *FAST, pod(tokens="20k"))
        cache.reserve(cache.pending["default/job"], 0, NOW)
        put(cache, resource_claim("made", on="fast", reserved_for=["default/job"]))
        assert gpus(cache)[0] == 0

    @pytest.mark.parametrize("name", ["example.com/small", "deviceclass.resource.kubernetes.io/small"])
    def test_any_other_name_of_a_class_asks_for_its_devices(self, name):
        small = device_class("small", selectors=selectors(ANY_T4), extendedResourceName="example.com/small")
        assert outcome(small, *UNLIKE, resource=name, **PLAIN) == (["t4"], None)


def test_a_flag_says_which_resources_and_drivers_are_gpus():
    def counted(resource, **settings):
        cache = snapshot_of(node("n", resource=resource), **settings)
        return ask(cache, resource=resource, **PLAIN).work.gpus

    assert (counted("acme.io/fast"), counted("acme.io/fast", gpu_names={"acme.io/fast"})) == (0, 1)
    assert (counted("nvidia.com/p4"), counted("nvidia.com/p4", other_names={"nvidia.com/p4"})) == (1, 0)
    cluster = (
        device_class("acme", "device.driver == 'npu.acme.io'"),
        claim_template("one-gpu", request(of="acme")),
        node("n", gpus=0),
        resource_slice("n", T4, driver="npu.acme.io"),
    )
    assert [ask(snapshot_of(*cluster, gpu_names=names)).work.gpus for names in ((), {"npu.acme.io"})] == [
        0,
        1,
    ]


def test_another_schedulers_pod_is_not_stuck_for_a_resource_that_only_that_scheduler_knows(tmp_path):
    limits = {"resources": {"limits": {GPU: "1", "nvidia.com/gpumem": "3000"}}}
    pods = [pod(name, container=limits, spec={"schedulerName": name}) for name in ("hami", "firstdone")]
    (fleet := tmp_path / "fleet").write_text(json.dumps([node("n"), *pods]))

    listed = json.loads(CliRunner().invoke(app, ["queue", f"--fleet={fleet}", "-ojson"]).stdout)["pods"]

    assert {each["name"]: each["state"] == "stuck" for each in listed} == {"hami": False, "firstdone": True}


WATCHED = [
    *BASICS,
    *dra_node("fast", H100, H100, H100, decode_speed="200"),
    resource_claim("owners", on="fast"),
    resource_claim("idle", on="fast", devices=["gpu-1"]),
    user(),
    user("second"),
    pod("waiting", tokens=100, **claiming()),
]


@settings(max_examples=60)
@given(st.permutations(WATCHED), st.lists(st.sampled_from(WATCHED), unique_by=id), st.permutations(WATCHED))
def test_the_books_come_out_the_same_in_whatever_order_the_watches_speak(order, flapping, leaving):
    cache = snapshot_of()
    for each in order:
        put(cache, each)
    for change in (remove, put):
        for each in flapping:
            change(cache, each)
    free, due = gpus(cache)
    assert (free, len(due)) == (1, 1) and due[0] < math.inf
    waiting = cache.pending["default/waiting"]
    assert (waiting.gpus, waiting.ask.caveat) == (1, None)

    for each in leaving:
        remove(cache, each)
    assert not cache.usage.free(GPU).any() and not len(cache.usage.capacity(GPU, NOW).busy_row)
    assert cache.usage.lowest_priority == math.inf
    assert not cache.claimants.uids and not cache.devices.models


def test_a_constraint_between_two_requests_of_one_gpu_each_is_never_held():
    same_root = [{"matchAttribute": "resource.kubernetes.io/pcieRoot"}]
    template = claim_template("one-gpu", request(name="a"), request(name="b"), constraints=same_root)
    assert "constraints" in outcome(device_class(), template, *dra_node("n", T4, T4))[1]


MIGS = device_class("mig.nvidia.com", f"{ATTRIBUTES}.type == 'mig'")
CUT = dra_node("cut", device("mig-0", H100, memory="10Gi", type="mig", profile="1g.10gb"), H100)


@pytest.mark.parametrize("first", [request(count=2), request(of="mig.nvidia.com")])
def test_a_node_that_serves_only_a_later_choice_is_not_refused(first):
    choices = {"name": "gpu", "firstAvailable": [first["exactly"], request()["exactly"]]}
    cluster = device_class(), MIGS, claim_template("one-gpu", choices), node("cpu", gpus=0)
    assert outcome(*cluster, *UNLIKE, model_size="40Gi")[0] == ["h100"]
    assert outcome(*cluster, *CUT, model_size="40Gi")[0] == ["cut"]


def test_a_claim_for_a_slice_and_a_whole_card_gets_the_memory_of_both():
    template = claim_template("one-gpu", request(name="slice", of="mig.nvidia.com"), request())
    assert outcome(device_class(), MIGS, template, *CUT, model_size="40Gi")[0] == ["cut"]


def test_a_file_in_v1beta1_is_read_as_the_api_server_would_convert_it():
    template = claim_template("one-gpu", {"name": "gpu"} | request(count=2)["exactly"])

    def old(name, *models):
        devices = [{"name": f"gpu-{at}", "basic": device("", each)} for at, each in enumerate(models)]
        return dra_node(name, *devices)

    cluster = device_class(), template, *old("one", H100), *old("two", H100, H100), *old("small", T4, T4)
    assert outcome(*cluster, model_size="40Gi") == (["two"], None)
