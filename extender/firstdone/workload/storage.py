"""Claims, volumes and storage classes, parsed down to what decides where a pod can mount them."""

import msgspec

from firstdone.kube.objects import (
    ClaimObject,
    LabelSelector,
    NodeSelector,
    NodeSelectorTerm,
    PodObject,
    PodVolume,
    Requirement,
)
from firstdone.kube.related import StorageClassObject, VolumeObject
from firstdone.workload.resources import amounts

# A volume's zone and region labels, each with the key that a node may have in its place.
ZONE_LABELS = {
    "topology.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region": "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
MANY_NODES = frozenset({"ReadWriteMany", "ReadOnlyMany"})

_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
_DEFAULT_CLASS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)
_NO_PROVISIONER = "kubernetes.io/no-provisioner"


class Claim(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A PersistentVolumeClaim: a request for a volume."""

    # The volume that it names, if any. That is not enough to be `bound`.
    volume: str
    bound: bool
    # It is only in a manifest or a template as yet, so it may be expected to bind once it is made.
    unmade: bool
    # Being deleted, or its volume is gone.
    lost: bool
    # None for the default class.
    storage_class: str | None
    modes: frozenset[str]
    volume_mode: str
    size: float
    selector: LabelSelector | None
    # Where its volume is being provisioned.
    selected_node: str | None


class Volume(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A PersistentVolume."""

    labels: dict[str, str]
    affinity: NodeSelector | None
    storage_class: str
    modes: frozenset[str]
    volume_mode: str
    size: float
    # The namespace and name of the claim that it is kept for.
    claim: tuple[str, str] | None
    available: bool
    on_network: bool


class StorageClass(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """How a claim that has no volume gets one."""

    # `WaitForFirstConsumer`: the pod's node is chosen first.
    binds_late: bool
    provisions: bool
    topology: NodeSelector | None
    # Of several defaults, the newest counts. None if it is not one.
    default_since: float | None


def claim_name(pod: PodObject, volume: PodVolume) -> str | None:
    if volume.ephemeral:
        return f"{pod.metadata.name}-{volume.name}"
    return volume.persistent_volume_claim.claim_name if volume.persistent_volume_claim else None


def read_claim(claim: ClaimObject, *, unmade: bool = False) -> Claim:
    spec, phase, annotations = claim.spec, claim.status.phase, claim.metadata.annotations or {}
    return Claim(
        volume=spec.volume_name,
        # One written by hand has neither the annotation nor a status.
        bound=bool(spec.volume_name) and (_BIND_COMPLETED in annotations or phase != "Pending"),
        unmade=unmade,
        lost=phase == "Lost" or claim.metadata.deletion_timestamp is not None,
        storage_class=annotations.get(_BETA_CLASS, spec.storage_class_name),
        modes=frozenset(spec.access_modes),
        volume_mode=spec.volume_mode,
        size=amounts(spec.resources.requests).get("storage", 0),
        selector=spec.selector,
        selected_node=annotations.get(_SELECTED_NODE),
    )


def read_volume(volume: VolumeObject) -> Volume:
    meta, spec, affinity = volume.metadata, volume.spec, volume.spec.node_affinity.required
    return Volume(
        labels=meta.labels or {},
        affinity=affinity,
        storage_class=(meta.annotations or {}).get(_BETA_CLASS, spec.storage_class_name),
        modes=frozenset(spec.access_modes),
        volume_mode=spec.volume_mode,
        size=amounts(spec.capacity).get("storage", 0),
        claim=(spec.claim_ref.namespace, spec.claim_ref.name) if spec.claim_ref else None,
        available=volume.status.phase in ("Available", "") and meta.deletion_timestamp is None,
        on_network=spec.is_remote and not _names_a_node(affinity),
    )


def read_storage_class(source: StorageClassObject) -> StorageClass:
    annotations, created = source.metadata.annotations or {}, source.metadata.creation_timestamp
    terms = tuple(
        NodeSelectorTerm(
            match_expressions=tuple(
                Requirement(key=each.key, operator="In", values=each.values)
                for each in term.match_label_expressions
            )
        )
        for term in source.allowed_topologies or ()
    )
    is_default = any(annotations.get(key) == "true" for key in _DEFAULT_CLASS)
    return StorageClass(
        binds_late=source.volume_binding_mode == "WaitForFirstConsumer",
        provisions=source.provisioner not in ("", _NO_PROVISIONER),
        topology=NodeSelector(node_selector_terms=terms) if terms else None,
        default_since=(created.timestamp() if created else 0.0) if is_default else None,
    )


def _names_a_node(affinity: NodeSelector | None) -> bool:
    """CSI drivers for a node's own disks pin each volume by a label such as `topology.topolvm.io/node`."""
    return any(
        each.key.endswith(("hostname", "node", "nodename", "nodeid"))
        for term in (affinity.node_selector_terms if affinity else ())
        for each in term.match_expressions
    )
