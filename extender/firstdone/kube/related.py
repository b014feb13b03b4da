"""The parts that firstdone reads of the other kinds that bear on where pods go, and of a Lease."""

from datetime import datetime

from firstdone.kube.objects import (
    Meta,
    NodeSelector,
    ObjectPart,
    Phase,
    PodObject,
    Present,
    Quantities,
    RemoteSources,
    Requirement,
)


class JobSpec(ObjectPart, frozen=True):
    """A Job's `spec`, less its pod template."""

    parallelism: int = 1
    completions: int | None = None
    active_deadline_seconds: int | None = None


class JobStatus(ObjectPart, frozen=True):
    """A Job's `status`."""

    start_time: datetime | None = None


class JobObject(ObjectPart, frozen=True):
    """A Job of batch/v1, read for its width and its deadline."""

    metadata: Meta = Meta()
    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()


class CronJobSpec(ObjectPart, frozen=True):
    """A CronJob's `spec`."""

    schedule: str = ""


class CronJobObject(ObjectPart, frozen=True):
    """A CronJob of batch/v1, read for how often it runs."""

    metadata: Meta = Meta()
    spec: CronJobSpec = CronJobSpec()


class VolumeAffinity(ObjectPart, frozen=True):
    """A PersistentVolume's `spec.nodeAffinity`: the nodes that can reach it."""

    required: NodeSelector | None = None


class VolumeSpec(RemoteSources, frozen=True):
    """A PersistentVolume's `spec`."""

    access_modes: tuple[str, ...] = ()
    storage_class_name: str = ""
    volume_mode: str = "Filesystem"
    capacity: Quantities | None = None
    # The claim that it is bound to or kept for.
    claim_ref: Meta | None = None
    node_affinity: VolumeAffinity = VolumeAffinity()


class VolumeObject(ObjectPart, frozen=True):
    """A PersistentVolume."""

    metadata: Meta = Meta()
    spec: VolumeSpec = VolumeSpec()
    status: Phase = Phase()


class TopologyTerm(ObjectPart, frozen=True):
    """An entry of a StorageClass's `allowedTopologies`."""

    # These have no operator: it is always `In`.
    match_label_expressions: tuple[Requirement, ...] = ()


class StorageClassObject(ObjectPart, frozen=True):
    """A StorageClass of storage.k8s.io: where and when a claim gets its volume."""

    metadata: Meta = Meta()
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] | None = None


class PriorityClassObject(ObjectPart, frozen=True):
    """A PriorityClass of scheduling.k8s.io."""

    metadata: Meta = Meta()
    value: int = 0
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"


class GangPolicy(ObjectPart, frozen=True):
    """The `schedulingPolicy.gang` of Kubernetes' own PodGroup."""

    min_count: int | None = None


class GroupPolicy(ObjectPart, frozen=True):
    """The `schedulingPolicy` of Kubernetes' own PodGroup: a gang, or pods placed one by one."""

    gang: GangPolicy = GangPolicy()
    basic: Present | None = None


class PodGroupSpec(ObjectPart, frozen=True):
    """A PodGroup's `spec`. Kubernetes' own has `schedulingPolicy`, and the others `minMember`."""

    min_member: int | None = None
    scheduling_policy: GroupPolicy = GroupPolicy()


class PodGroupObject(ObjectPart, frozen=True):
    """A PodGroup of Kubernetes, coscheduling, Volcano or KAI."""

    metadata: Meta = Meta()
    spec: PodGroupSpec = PodGroupSpec()


class Replicas(ObjectPart, frozen=True):
    """Pods made from one template: a role of an MPIJob, or a group of a Ray cluster."""

    replicas: int | None = None
    min_replicas: int = 0
    num_of_hosts: int = 1
    template: PodObject = PodObject()


class JobWithTemplate(JobSpec, frozen=True):
    """A Job's `spec` within a JobSet."""

    template: PodObject = PodObject()


class JobTemplate(ObjectPart, frozen=True):
    """The `template` of a replicated Job."""

    spec: JobWithTemplate = JobWithTemplate()


class ReplicatedJob(ObjectPart, frozen=True):
    """An entry of a JobSet's `replicatedJobs`."""

    replicas: int = 1
    depends_on: tuple[Present, ...] | None = None
    template: JobTemplate = JobTemplate()


class RayClusterSpec(ObjectPart, frozen=True):
    """A RayJob's `rayClusterSpec`."""

    enable_in_tree_autoscaling: bool = False
    head_group_spec: Replicas = Replicas()
    worker_group_specs: tuple[Replicas, ...] | None = None


class GangJobSpec(ObjectPart, frozen=True):
    """The `spec` of a JobSet, an MPIJob or a RayJob."""

    replicated_jobs: tuple[ReplicatedJob, ...] = ()
    startup_policy: dict[str, str] | None = None
    mpi_replica_specs: dict[str, Replicas] | None = None
    ray_cluster_spec: RayClusterSpec | None = None
    shutdown_after_job_finishes: bool = False
    deletion_strategy: dict[str, object] | None = None


class GangJobStatus(ObjectPart, frozen=True):
    """A RayJob's `status`."""

    ray_cluster_name: str = ""


class GangJobObject(ObjectPart, frozen=True):
    """A JobSet, an MPIJob or a RayJob: the kinds whose pods do not say how many they are."""

    metadata: Meta = Meta()
    spec: GangJobSpec = GangJobSpec()
    status: GangJobStatus = GangJobStatus()


class LeaseSpec(ObjectPart, frozen=True):
    """A Lease's `spec`: who leads, and when they last said so."""

    holder_identity: str | None = None
    renew_time: datetime | None = None


class LeaseObject(ObjectPart, frozen=True):
    """A Lease of coordination.k8s.io, by which kube-schedulers elect their leader."""

    spec: LeaseSpec = LeaseSpec()
