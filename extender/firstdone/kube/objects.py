"""The parts of Pods and Nodes that firstdone reads. Decoding skips the rest without building it."""

from datetime import datetime

import msgspec

Quantities = dict[str, str | int | float]


class ObjectPart(msgspec.Struct, rename="camel", kw_only=True, frozen=True, gc=False):
    """An object or a part of one, as the API spells it: camelCase, with most fields optional."""


class Present(ObjectPart, frozen=True):
    """A part whose presence is all that matters."""


class Owner(ObjectPart, frozen=True):
    """An OwnerReference, or an entry of a ResourceClaim's `reservedFor`."""

    kind: str = ""
    name: str = ""
    uid: str = ""


class Meta(ObjectPart, frozen=True):
    """ObjectMeta, the `metadata` of every object."""

    name: str = ""
    namespace: str = "default"
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: tuple[Owner, ...] | None = None


class Named(ObjectPart, frozen=True):
    """An object of which only the metadata matters."""

    metadata: Meta = Meta()


class EnvVar(ObjectPart, frozen=True):
    """An entry of a container's `env`. One that has `valueFrom` has no value here."""

    name: str = ""
    value: str | None = None


class Resources(ObjectPart, frozen=True):
    """ResourceRequirements, the `resources` of a container, a pod or a claim."""

    requests: Quantities | None = None
    limits: Quantities | None = None
    claims: tuple[Present, ...] | None = None


class Port(ObjectPart, frozen=True):
    """A ContainerPort, which bears on placement only if it takes a port of the host."""

    host_port: int = 0


class VolumeMount(ObjectPart, frozen=True):
    """An entry of a container's `volumeMounts`."""

    name: str = ""
    mount_path: str = ""


class Container(ObjectPart, frozen=True):
    """An entry of a pod's `containers` or `initContainers`."""

    name: str = ""
    image: str = ""
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: tuple[EnvVar, ...] = ()
    ports: tuple[Port, ...] = ()
    resources: Resources = Resources()
    restart_policy: str = ""
    working_dir: str = ""
    volume_mounts: tuple[VolumeMount, ...] = ()


class Requirement(ObjectPart, frozen=True):
    """A NodeSelectorRequirement or a LabelSelectorRequirement: one test of a label or a field."""

    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class NodeSelectorTerm(ObjectPart, frozen=True):
    """An entry of `nodeSelectorTerms`: a node must pass all its tests."""

    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(ObjectPart, frozen=True):
    """The `required` part of a node affinity: a node must match any one term."""

    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class NodeAffinity(ObjectPart, frozen=True):
    """A pod's `affinity.nodeAffinity`, less its preferences, which kube-scheduler weighs."""

    required: NodeSelector | None = msgspec.field(
        default=None, name="requiredDuringSchedulingIgnoredDuringExecution"
    )


class LabelSelector(ObjectPart, frozen=True):
    """The `labelSelector` of an affinity term, or a claim's `selector`."""

    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()


class PodAffinityTerm(ObjectPart, frozen=True):
    """A required term of `podAffinity` or `podAntiAffinity`: the pods that it is about."""

    label_selector: LabelSelector | None = None


class PodAffinity(ObjectPart, frozen=True):
    """A pod's `affinity.podAffinity` or `affinity.podAntiAffinity`."""

    required: tuple[PodAffinityTerm, ...] = msgspec.field(
        default=(), name="requiredDuringSchedulingIgnoredDuringExecution"
    )
    preferred: tuple[Present, ...] = msgspec.field(
        default=(), name="preferredDuringSchedulingIgnoredDuringExecution"
    )


class Affinity(ObjectPart, frozen=True):
    """A pod's `spec.affinity`."""

    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class Toleration(ObjectPart, frozen=True):
    """An entry of a pod's `tolerations`."""

    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class SpreadConstraint(ObjectPart, frozen=True):
    """An entry of a pod's `topologySpreadConstraints`."""

    when_unsatisfiable: str = "DoNotSchedule"


class ClaimSpec(ObjectPart, frozen=True):
    """A PersistentVolumeClaim's `spec`."""

    access_modes: tuple[str, ...] = ()
    # None asks for the default class, and "" for none.
    storage_class_name: str | None = None
    volume_name: str = ""
    volume_mode: str = "Filesystem"
    selector: LabelSelector | None = None
    resources: Resources = Resources()


class Phase(ObjectPart, frozen=True):
    """The `status` of a PersistentVolumeClaim or a PersistentVolume."""

    phase: str = ""


class ClaimObject(ObjectPart, frozen=True):
    """A PersistentVolumeClaim, or an ephemeral volume's template for one."""

    metadata: Meta = Meta()
    spec: ClaimSpec = ClaimSpec()
    status: Phase = Phase()


class ClaimSource(ObjectPart, frozen=True):
    """The `persistentVolumeClaim` of a pod's volume."""

    claim_name: str = ""


class EphemeralSource(ObjectPart, frozen=True):
    """The `ephemeral` of a pod's volume: a claim that is made with the pod."""

    volume_claim_template: ClaimObject = ClaimObject()


class RemoteSources(ObjectPart, frozen=True):
    """The kinds of volume, in a pod or a PersistentVolume, that may be across a network."""

    nfs: Present | None = None
    csi: Present | None = None
    cephfs: Present | None = None
    glusterfs: Present | None = None
    azure_file: Present | None = None
    azure_disk: Present | None = None
    aws_elastic_block_store: Present | None = None
    gce_persistent_disk: Present | None = None
    iscsi: Present | None = None
    rbd: Present | None = None

    @property
    def is_remote(self) -> bool:
        return any(getattr(self, kind) for kind in RemoteSources.__struct_fields__)


class PodVolume(RemoteSources, frozen=True):
    """An entry of a pod's `volumes`."""

    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    empty_dir: Present | None = None


class GroupReference(ObjectPart, frozen=True):
    """A pod's `workloadRef` or `schedulingGroup`, which names its gang."""

    name: str = ""
    pod_group_name: str = ""


class PodClaim(ObjectPart, frozen=True):
    """An entry of `resourceClaims` or `resourceClaimStatuses`, or the claim for an extended resource."""

    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str | None = None


class PodSpec(ObjectPart, frozen=True):
    """A Pod's `spec`."""

    node_name: str = ""
    scheduler_name: str = "default-scheduler"
    restart_policy: str = "Always"
    # The API server fills it in from the class, so only a manifest lacks it.
    priority: int | None = None
    priority_class_name: str = ""
    preemption_policy: str = "PreemptLowerPriority"
    active_deadline_seconds: int | None = None
    host_network: bool = False
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources = Resources()
    overhead: Quantities | None = None
    node_selector: dict[str, str] | None = None
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] | None = None
    topology_spread_constraints: tuple[SpreadConstraint, ...] | None = None
    scheduling_gates: tuple[Present, ...] | None = None
    resource_claims: tuple[PodClaim, ...] | None = None
    volumes: tuple[PodVolume, ...] | None = None
    # Kubernetes 1.35 has the first, and 1.36 the second in its place.
    workload_ref: GroupReference | None = None
    scheduling_group: GroupReference | None = None


class ContainerRun(ObjectPart, frozen=True):
    """A container's `state.waiting`, `state.running` or `state.terminated`."""

    started_at: datetime | None = None
    finished_at: datetime | None = None
    exit_code: int = 0
    reason: str = ""
    message: str = ""


class ContainerState(ObjectPart, frozen=True):
    """The `state` or `lastState` in a container's status."""

    waiting: ContainerRun | None = None
    running: ContainerRun | None = None
    terminated: ContainerRun | None = None


class ContainerStatus(ObjectPart, frozen=True):
    """An entry of a pod's `status.containerStatuses`."""

    name: str = ""
    restart_count: int = 0
    state: ContainerState = ContainerState()
    last_state: ContainerState = ContainerState()


class Condition(ObjectPart, frozen=True):
    """An entry of a Pod's or a Node's `status.conditions`."""

    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class PodStatus(ObjectPart, frozen=True):
    """A Pod's `status`."""

    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    nominated_node_name: str = ""
    start_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodClaim, ...] | None = None
    extended_resource_claim_status: PodClaim | None = None


class PodObject(ObjectPart, frozen=True):
    """A Pod as the API has it. `read_pod` makes the `Pod` that the rest of firstdone uses."""

    metadata: Meta = Meta()
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()


class Taint(ObjectPart, frozen=True):
    """An entry of a Node's `spec.taints`."""

    key: str = ""
    value: str = ""
    effect: str = ""


class NodeSpec(ObjectPart, frozen=True):
    """A Node's `spec`."""

    unschedulable: bool = False
    taints: tuple[Taint, ...] | None = None


class Image(ObjectPart, frozen=True):
    """An entry of a Node's `status.images`: one that needs no pull there."""

    names: tuple[str, ...] | None = None
    size_bytes: int = 0


class NodeStatus(ObjectPart, frozen=True):
    """A Node's `status`."""

    capacity: Quantities | None = None
    allocatable: Quantities | None = None
    conditions: tuple[Condition, ...] = ()
    images: tuple[Image, ...] = ()


class NodeObject(ObjectPart, frozen=True):
    """A Node as the API has it. `read_node` makes the `Node` that the rest of firstdone uses."""

    metadata: Meta = Meta()
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()
