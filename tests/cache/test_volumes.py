"""Pods with volumes are planned, on the nodes that can mount them."""

import pytest
from pytest import approx

from firstdone.estimate.learned.keys import kind_of
from tests.builders import NOW, bound, claim, ephemeral, mounting, node, pod, running, snapshot_of, volume
from tests.cache.volume_cases import CASES, DATA, NODES
from tests.scheduler.asking import BUSY, FAST, SLOW, explained, outcome, owner, parsed, waits

NFS = {"nfs": {"server": "nfs.example.com", "path": "/"}}


@pytest.mark.parametrize(("objects", "spec", "nodes"), CASES.values(), ids=CASES)
def test_a_pod_gets_the_nodes_that_can_mount_its_volumes(objects, spec, nodes):
    found = explained(*NODES, *objects, spec=spec)
    assert "".join(found.passed) == "".join(each.name for each in found.nodes if not each.reason) == nodes
    assert not nodes or found.unplanned is None


def test_it_waits_only_for_a_node_that_can_mount_them():
    assert outcome(*BUSY, *bound("data", mode="ReadWriteMany"), spec=DATA) == ("held", None)
    assert outcome(*BUSY, *bound("data", on="slow"), spec=DATA) == (["slow"], None)


@pytest.mark.parametrize(
    ("objects", "spec", "text"),
    [
        ([], DATA, "its claim data is not known"),
        ([claim("data", meta={"namespace": "other"})], DATA, "its claim data is not known"),
        (bound("data")[1:], DATA, "the volume data of its claim data is not known"),
        (
            [],
            ephemeral(storageClassName="gone"),
            "the storage class gone of its claim job-scratch is not known",
        ),
    ],
)
def test_with_something_unknown_it_is_ranked_but_not_planned(objects, spec, text):
    found = explained(*BUSY, *objects, spec=spec)
    assert (found.passed, found.unplanned) == (["slow"], ("volume", text))


class TestAReadWriteOnceClaimInUse:
    @staticmethod
    def used_on(name, **options):
        return *bound("data", **options), running("user", name, gpus=0, spec=DATA)

    def test_the_pod_joins_its_user_although_a_faster_node_is_free_or_nearly(self):
        assert outcome(FAST, SLOW, *self.used_on("slow"), spec=DATA) == (["slow"], None)
        assert outcome(*BUSY, *self.used_on("slow"), spec=DATA) == (["slow"], None)

    def test_it_may_wait_for_that_node_and_for_no_other(self):
        assert outcome(FAST, SLOW, owner(spec=DATA), *bound("data"), spec=DATA) == ("held", None)
        assert outcome(*BUSY, node("cpu", gpus=0), *self.used_on("cpu"), spec=DATA) == (["slow"], None)

    @pytest.mark.parametrize(("tokens", "expected"), [("12k", "held"), ("100k", ["twin"])])
    def test_it_waits_a_little_for_that_node_although_its_twin_is_free(self, tokens, expected):
        cluster = FAST, node("twin", decode_speed=200), owner(tokens=tokens), *self.used_on("fast")
        assert outcome(*cluster, spec=DATA) == (expected, None)

    def test_a_claim_for_many_nodes_ties_it_to_none(self):
        assert outcome(FAST, SLOW, *self.used_on("slow", mode="ReadWriteMany"), spec=DATA) == (["fast"], None)

    def test_the_tie_ends_with_its_user(self):
        cache = snapshot_of(FAST, SLOW, *self.used_on("slow"))
        asked = parsed(pod(spec=DATA))
        assert cache.storage.attached(asked).tolist() == [False, True]
        cache.remove_pod("default/user")
        assert cache.storage.attached(asked) is None


def test_a_pending_pod_is_demand_only_where_its_volume_is():
    def behind(*objects):
        return waits(*BUSY, running("server", "slow"), *objects, pod("ahead", tokens="2k", spec=DATA))["fast"]

    assert behind(*bound("data", on="fast")) == 30
    assert behind(*bound("data", on="slow")) == behind() == 20


class TestWeightsOnAVolume:
    MACHINE = node("a", cold_load_speed="5GB/s", shared_load_speed="100MB/s", decode_speed=100)
    SHARED, OWN_DISK = approx(200), approx(4)

    def work(self, *objects, spec=DATA, command="vllm serve /models/chat", env=(), mounts=(), **annotations):
        container = {
            "command": ["sh", "-c", command],
            "env": [{"name": name, "value": value} for name, value in env],
            "volumeMounts": [{"name": "data", "mountPath": "/models/"}, *mounts],
        }
        return explained(
            self.MACHINE, *objects, spec=spec, container=container, model_size="20G", **annotations
        )

    def load(self, *objects, **options):
        return self.work(*objects, **options).nodes[0].terms["load"].seconds

    @pytest.mark.parametrize(
        "options",
        [
            {},
            {"command": "vllm serve /models"},
            {"command": "python batch.py --model_name_or_path=/models/chat"},
            {"command": "python batch.py", "env": [("MODEL_PATH", "/models/chat")]},
            {"command": "python batch.py", "model": "/models/chat"},
            {"command": "vllm serve org/chat", "env": [("HF_HOME", "/models/hf")]},
            {"spec": {"volumes": [{"name": "data"} | NFS]}},
            {"spec": {"volumes": [{"name": "data", "csi": {"driver": "gcsfuse.csi.storage.gke.io"}}]}},
        ],
    )
    def test_they_load_at_the_shared_speed_from_a_network(self, options):
        assert self.load(*bound("data", mode="ReadWriteMany"), **options) == self.SHARED

    @pytest.mark.parametrize(
        "options",
        [
            {"model_source": "node"},
            {"command": "vllm serve /models-local/chat"},
            {"command": "python batch.py --output /models/out"},
            {"mounts": [{"name": "other", "mountPath": "/models/chat"}]},
            {"spec": {"volumes": [{"name": "data", "hostPath": {"path": "/models"}}]}},
        ],
    )
    def test_and_not_if_they_are_elsewhere_or_the_pod_says_so(self, options):
        assert self.load(*bound("data", mode="ReadWriteMany"), **options) == self.OWN_DISK

    def test_a_download_to_the_containers_own_disk_is_made_at_every_start(self):
        options = {"command": "vllm serve org/chat --download-dir /tmp", "env": [("HF_HOME", "/models")]}
        assert self.work(*bound("data", mode="ReadWriteMany"), **options).work.model_source == "download"

    def test_a_claim_on_the_nodes_own_disk_is_not_shared_even_through_csi(self):
        assert self.load(*bound("data", on="a")) == self.OWN_DISK
        pinned = volume("x", on="a")["spec"]["nodeAffinity"]
        assert self.load(*bound("data", nodeAffinity=pinned)) == self.OWN_DISK

    def test_a_running_pod_is_timed_at_the_shared_speed_too(self):
        container = {"args": ["--model=/m/x"], "volumeMounts": [{"name": "data", "mountPath": "/m"}]}
        reader = running(
            "reader", "a", since=NOW, model_size="20G", tokens=100, spec=DATA, container=container
        )
        assert waits(self.MACHINE, *bound("data"), reader) == {"a": 201}

    def test_the_manifest_keeps_the_key_of_its_learned_speeds(self):
        assert kind_of(self.work(*bound("data")).work) == kind_of(self.work(model_source="node").work)
        assert kind_of(self.work(model_source="shared").work).model_source == "shared"


def test_many_local_disks_are_matched_by_node():
    names = [f"n{number}" for number in range(50)]
    disks = [volume(name, on=name, storageClassName="local") for name in names[::7]]
    objects, *_ = CASES["free disks"]
    found = explained(*map(node, names), objects[0], objects[-1], *disks, spec=mounting("data"))
    assert set(found.passed) == set(names[::7])
