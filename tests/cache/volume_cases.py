"""Pods with volumes, and the nodes that can mount them. A real kube-scheduler is given the same cases."""

from tests.builders import ZONE, bound, claim, ephemeral, mounting, node, running, storage_class, volume

BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
NODES = [
    node("a", gpus=2, decode_speed=100, labels={ZONE: "one"}),
    node("b", gpus=2, decode_speed=100, labels={ZONE: "two"}),
    node("c", gpus=2, decode_speed=100),
]
DATA = mounting("data")
LOCAL = storage_class("local", provisioner="kubernetes.io/no-provisioner")
IN_ZONE_TWO = {
    "required": {
        "nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["two"]}]}]
    }
}


def disk(name, on, **options):
    return volume(name, on=on, **{"storageClassName": "local"} | options)


def local_claim(name="data", **options):
    return claim(name, storageClassName="local", **options)


# The objects, the pod's spec, and the nodes.
CASES = {
    "shared": (bound("data", mode="ReadWriteMany"), DATA, "abc"),
    "local": (bound("data", on="b"), DATA, "b"),
    "zonal": (bound("data", nodeAffinity=IN_ZONE_TWO), DATA, "b"),
    "zone label": (bound("data", labels={ZONE: "one"}), DATA, "ac"),
    "two zones": (bound("data", labels={ZONE: "one__two"}), DATA, "abc"),
    "beta zone label": (bound("data", labels={BETA_ZONE: "two"}), DATA, "bc"),
    "two volumes apart": ([*bound("data", on="a"), *bound("more", on="b")], mounting("data", "more"), ""),
    "inline csi": ([], {"volumes": [{"name": "bucket", "csi": {"driver": "bucket.example.com"}}]}, "abc"),
    "unbound, binds at once": (
        [storage_class("now", late=False), claim("data", storageClassName="now")],
        DATA,
        "",
    ),
    "unbound, no class": ([claim("data", storageClassName="")], DATA, ""),
    "provisioned anywhere": ([storage_class("late"), claim("data", storageClassName="late")], DATA, "abc"),
    "provisioned in a zone": (
        [storage_class("late", zones=["one"]), claim("data", storageClassName="late")],
        DATA,
        "a",
    ),
    "being provisioned": (
        [
            storage_class("late"),
            claim(
                "data",
                storageClassName="late",
                meta={"annotations": {"volume.kubernetes.io/selected-node": "b"}},
            ),
        ],
        DATA,
        "b",
    ),
    "free disks": ([LOCAL, disk("x", "a"), disk("y", "c"), local_claim()], DATA, "ac"),
    "disks that do not suit": (
        [
            LOCAL,
            disk("small", "a", size="1Mi"),
            disk("block", "a", volumeMode="Block"),
            disk("other-class", "b", storageClassName="other"),
            disk("read-only", "b", mode="ReadOnlyMany"),
            disk("taken", "b", claimRef={"namespace": "default", "name": "another"}),
            disk("right", "c"),
            local_claim(),
        ],
        DATA,
        "c",
    ),
    "a selector": (
        [
            LOCAL,
            disk("x", "a"),
            disk("y", "b", labels={"k": "v"}),
            local_claim(selector={"matchLabels": {"k": "v"}}),
        ],
        DATA,
        "b",
    ),
    "a disk kept for it": (
        [
            LOCAL,
            disk("x", "a"),
            disk("y", "b", claimRef={"namespace": "default", "name": "data"}),
            local_claim(),
        ],
        DATA,
        "b",
    ),
    "a disk for each claim": (
        [LOCAL, disk("x", "a"), disk("y", "b"), disk("z", "b"), local_claim(), local_claim("more")],
        mounting("data", "more"),
        "b",
    ),
    "ephemeral": ([storage_class("late", zones=["two"], default=True)], ephemeral(), "b"),
    "once a pod, free": (bound("data", mode="ReadWriteOncePod"), DATA, "abc"),
    "once a pod, in use": (
        [*bound("data", mode="ReadWriteOncePod"), running("user", "a", gpus=0, spec=DATA)],
        DATA,
        "",
    ),
}
