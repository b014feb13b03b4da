"""Nodes and pods as the API server would give them. Keyword arguments become `firstdone.dev/` annotations."""

from datetime import UTC, datetime

import msgspec

from firstdone.cluster.contents import build_cache, objects_in
from firstdone.scheduler.settings import Settings

NOW = 1_800_000_000.0
GPU = "nvidia.com/gpu"
ZONE = "topology.kubernetes.io/zone"


def annotations(values):
    return {
        f"firstdone.dev/{key.replace('_', '-')}": str(value)
        for key, value in values.items()
        if value is not None
    }


def timestamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def node(name, *, gpus=1, resource=GPU, cpu="64", labels=None, spec=None, status=None, probe=None, **figures):
    """`probe` maps `profile` or `models` to what the probe would write."""
    offers = {"cpu": cpu, "memory": "512Gi", "pods": "110"} | ({resource: str(gpus)} if gpus else {})
    probed = {
        f"probe.firstdone.dev/{key}": value if isinstance(value, str) else msgspec.json.encode(value).decode()
        for key, value in (probe or {}).items()
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {"kubernetes.io/hostname": name} | (labels or {}),
            "annotations": annotations(figures) | probed,
        },
        "spec": spec or {},
        "status": {
            "capacity": offers,
            "allocatable": offers,
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        | (status or {}),
    }


def rtx4090(**changes):
    figures = {"gpu_memory": "24Gi", "cold_load_speed": "1.88GB/s", "warm_load_speed": "4.91GB/s"}
    return node("rtx4090", **figures | {"link_speed": "26.36GB/s", "decode_speed": "9b=129"} | changes)


def miner(**changes):
    figures = {"gpu_memory": "64Gi", "cold_load_speed": "0.72GB/s", "warm_load_speed": "1.43GB/s"}
    return node(
        "miner", **figures | {"gpus": 3, "link_speed": "1.69GB/s", "decode_speed": "9b=146"} | changes
    )


def pod(
    name="job",
    *,
    gpus=1,
    resource=GPU,
    cpu=None,
    on=None,
    container=None,
    meta=None,
    spec=None,
    status=None,
    **work,
):
    limits = ({resource: str(gpus)} if gpus else {}) | ({"cpu": cpu} if cpu else {})
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "annotations": annotations(work)} | (meta or {}),
        "spec": {
            "schedulerName": "firstdone",
            "restartPolicy": "Never",
            "containers": [
                {"name": "main", "image": "example.com/job", "resources": {"limits": limits}}
                | (container or {})
            ],
        }
        | ({"nodeName": on} if on else {})
        | (spec or {}),
        "status": status or {},
    }


def running(name, on, *, since=NOW, ready=True, **options):
    conditions = [{"type": "Ready", "status": str(ready)}]
    return pod(
        name,
        on=on,
        status={"phase": "Running", "startTime": timestamp(since), "conditions": conditions},
        **options,
    )


def owned_by(kind, name):
    """An object's metadata."""
    return {"ownerReferences": [{"kind": kind, "name": name}]}


def job(name, *, cron_job=None, status=None, **spec):
    meta = {"name": name} | (owned_by("CronJob", cron_job) if cron_job else {})
    return {"kind": "Job", "metadata": meta, "spec": spec, "status": status or {}}


def mounting(*claims):
    """A pod's spec."""
    return {"volumes": [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]}


def ephemeral(**spec):
    template = {"spec": claim("scratch", **spec)["spec"]}
    return {"volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}]}


def claim(name, *, mode="ReadWriteOnce", size="1Gi", meta=None, **spec):
    """One that has no volume yet."""
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": "default"} | (meta or {}),
        "spec": {"accessModes": [mode], "resources": {"requests": {"storage": size}}} | spec,
        "status": {"phase": "Pending"},
    }


def volume(name, *, mode="ReadWriteOnce", size="1Gi", on=None, labels=None, **spec):
    """A free one: a local disk of the node `on`, or else one that any node can attach."""
    source = {"csi": {"driver": "disk.example.com", "volumeHandle": name}}
    if on:
        term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [on]}]}
        source = {"local": {"path": "/mnt/disk"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {"accessModes": [mode], "capacity": {"storage": size}} | source | spec,
        "status": {"phase": "Available"},
    }


def bound(name, *, mode="ReadWriteOnce", **options):
    """A volume and its claim, both of that name."""
    done = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    pair = (
        volume(name, mode=mode, claimRef={"namespace": "default", "name": name}, **options),
        claim(name, mode=mode, meta=done, volumeName=name),
    )
    return [each | {"status": {"phase": "Bound"}} for each in pair]


def storage_class(name, *, late=True, provisioner="disk.example.com", zones=(), default=False):
    topology = {"matchLabelExpressions": [{"key": ZONE, "values": list(zones)}]}
    is_default = {"storageclass.kubernetes.io/is-default-class": str(default).lower()}
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name, "annotations": is_default},
        "provisioner": provisioner,
        "volumeBindingMode": "WaitForFirstConsumer" if late else "Immediate",
        "allowedTopologies": [topology] if zones else [],
    }


def priority_class(name, value, **fields):
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": value,
    } | fields


def preferring(name):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [name]}]}
    preferred = [{"weight": 100, "preference": term}]
    return {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}}


def snapshot_of(*documents, now=NOW, **settings):
    return build_cache(objects_in(documents), Settings(**settings), now)
